"""Corrupt, oversized and unusually quoted files give either the correct fields or one error."""

import bz2
import gzip
import random
import re
from pathlib import Path

import pytest
from io_support import BLOB_CSV, select_string_id
from support import CUSTOMER_ROWS, CUSTOMERS, format_csv, read_rows, write_file, write_rows

from resample_cli.cli.entry import run_command

CUSTOMER_CSV = format_csv(CUSTOMER_ROWS).encode()
CUSTOMER_PARQUET = CUSTOMERS.with_suffix(".parquet").read_bytes()
FIELD_FRAGMENTS = [
    *",;\t|\"'\n\r \\#é漢😀\x1b\x00\ufeff\u2028-.",
    *["\r\n", "007", "1e3", "NA", "0.420", "2024-01-02", "a"],
]


@pytest.mark.parametrize("memory", ["1GB", "100KB"])
@pytest.mark.parametrize(
    ("invalid_line", "expected_message"),
    [
        ("1,2\n", "line 305: 2 fields where 10 are expected"),
        (",".join("abcdefghijk") + "\n", "line 305: 11 fields where 10 are expected"),
        (",".join("abcdefghi") + ',"no\n', "line 305: a quote opens a field and is not closed"),
        ('"a"b,' + ",".join("bcdefghij") + "\n", "line 305: a quote opens a field"),
    ],
)
def test_invalid_record_is_reported_with_its_line(refusal, invalid_line, expected_message, memory):
    multiline_row = [*CUSTOMER_ROWS[1][:2], "two\nlines", *CUSTOMER_ROWS[1][3:]]
    preceding_text = "Title\n" + format_csv([*CUSTOMER_ROWS[:300], multiline_row]) + "\n"
    write_file("in.csv", preceding_text + invalid_line + format_csv(CUSTOMER_ROWS[300:]))
    error = refusal(f"none in.csv -t churned -o out.csv --memory {memory}")
    assert f"in.csv, {expected_message}" in error


def test_unclosed_quote_in_last_column_is_rejected(refusal):
    write_file("in.csv", 'y,note\na,x\nb,"open\na,z\nb,w\n')
    assert "line 3" in refusal("none in.csv -t y -o out.csv")


def test_quote_inside_unquoted_field_is_literal(cli):
    write_file("in.csv", "y,size\na,5\" screen\nb,it's\na,7\"\nb,o'clock\n")
    cli("none in.csv -t y -o out.csv --no-split")
    assert read_rows("out.csv") == read_rows("in.csv")


def test_no_quotes_option_makes_leading_quotes_literal(cli, refusal):
    write_file("in.tsv", 'y\tsays\na\t"Go" now\nb\t"open\na\tx\nb\tz\n')
    assert "--no-quotes" in refusal("none in.tsv -t y -o out.tsv")
    cli("none in.tsv -t y -o out.tsv --no-split --no-quotes")
    assert Path("out.tsv").read_bytes() == Path("in.tsv").read_bytes()


def test_backslash_escaped_quote_is_named_in_the_error(refusal):
    write_file("in.csv", 'y,says\na,"a \\"b\\" c"\nb,x\n')
    assert 'as \\"' in refusal("none in.csv -t y -o out.csv")


def test_stray_quotes_that_merge_rows_issue_a_warning(cli):
    write_file("in.csv", 'y,size,n\na,"5,1\nb,6,2\na,7",3\nb,8,4\n')
    assert "line 2: a quoted field spans" in cli("none in.csv -t y -o out.csv --no-split").err


@pytest.mark.parametrize(
    ("path", "content", "expected_message"),
    [
        ("in.csv", b"", "is empty"),
        ("in.csv", b"\n\n", "is empty"),
        ("in.csv", b"x,y\n", "no data rows"),
        ("in.csv", b"x,y\n1,a\n2,a\n", "only one class, 'a'"),
        ("in.csv", b"x,y\n1,\n2,NA\n", "no labels"),
        ("in.csv", b"x,yy\n1,a\n2,b\n", "Did you mean 'yy'?"),
        ("in.csv", b"y,y\n1,a\n2,b\n", "both named"),
        ("in.csv", b"id,k,y\n1,c,a\n2,c,b\n3,c,a\n4,c,a\n5,c,b\n", "no column is usable"),
        ("in.csv", b"x;y\n1,234;a\n2,500;b\n3;a\n4,001;a\n", "--decimal"),
        ("in.csv", "x,y\n1,a\n2,b\n".encode("utf-16-le"), "--encoding utf-16-le"),
        ("in.csv", b"PK\x03\x04rest", "zip archive"),
        ("in.csv.gz", gzip.compress(CUSTOMER_CSV)[:-40], "truncated or corrupt"),
        ("in.csv.bz2", bz2.compress(CUSTOMER_CSV)[:-40], "truncated or corrupt"),
        ("in.parquet", CUSTOMER_PARQUET[:-40], "truncated or corrupt"),
    ],
    ids=select_string_id,
)
def test_unusable_file_is_rejected_with_the_cause(refusal, path, content, expected_message):
    write_file(path, content)
    assert expected_message in refusal(f"smote {path} -t y -o out.csv")


def test_missing_file_is_reported_with_its_path(refusal):
    assert "nowhere.csv: No such file" in refusal("smote nowhere.csv -t y -o out.csv")


@pytest.mark.parametrize(
    ("first_line", "options", "status", "expected_message"),
    [
        (b"", "--memory 8", 2, "10 KB"),
        (b"", "--no-quotes --add-weight a,b", 1, "without quotes"),
        (b"", "--encoding cp1252 --add-weight вес", 1, "which lacks 'в'"),
        ("sep=§\n".encode(), "", 1, "must be an ASCII character"),
    ],
)
def test_unsatisfiable_settings_are_rejected(
    refusal, first_line, options, status, expected_message
):
    write_file("in.csv", first_line + BLOB_CSV)
    assert expected_message in refusal(f"none in.csv -t y -o out.csv {options}", status)


def test_target_over_the_class_limit_is_rejected(refusal):
    write_rows("in.csv", [["x", "y"], *([index, index / 7] for index in range(1001))])
    assert "probably continuous" in refusal("none in.csv -t y -o out.csv")


def test_table_over_the_column_limit_is_rejected(refusal):
    write_rows("in.csv", [[*(f"c{index}" for index in range(20_000)), "y"], [1] * 20_001])
    assert "20,001 columns" in refusal("none in.csv -t y -o out.csv")


@pytest.mark.parametrize("size_option", ["per-row=1000000000000", "count=yes=100000000000"])
def test_output_too_large_for_memory_is_rejected(refusal, size_option):
    assert "fewer rows" in refusal(f"smote:{size_option} {CUSTOMERS} -t churned -o out.csv")


def test_field_over_the_size_limit_is_rejected(refusal):
    write_rows("in.csv", [["x", "y"], [1, "a"], ["x" * (2**24 + 1), "b"]])
    error = refusal("none in.csv -t y -o out.csv")
    assert "line 3: a field is longer than the limit of 16 MB" in error


def test_large_multiline_field_under_the_size_limit_round_trips(cli):
    write_rows("in.csv", [["x", "y"], [1, "a"], ["x\n" * 2**22, "b"], [2, "a"]])
    cli("none in.csv -t y -o out.csv --no-split")
    assert Path("out.csv").read_bytes() == Path("in.csv").read_bytes()


@pytest.mark.parametrize("seed", range(60))
def test_random_field_text_round_trips(cli, seed):
    rng = random.Random(seed)

    def generate_field():
        return "".join(rng.choices(FIELD_FRAGMENTS, k=rng.randrange(5)))

    rows = [["a", "b", "y"]]
    for index in range(rng.choice([2, 30, 600])):
        rows.append([generate_field(), generate_field(), "pq"[index % 2]])
    dialect = {"delimiter": rng.choice(",;\t|"), "lineterminator": "\r\n"}
    memory = rng.choice(["1GB", "50KB"])
    write_rows("in.csv", rows, **dialect)
    cli(f"none in.csv -t y -o out.csv --no-split --decimal . --memory {memory}")
    assert read_rows("out.csv", **dialect) == rows


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_randomly_corrupted_file_gives_a_result_or_one_error(cli, capfd, suffix):
    write_rows("clean.csv", CUSTOMER_ROWS[:120])
    cli(f"none clean.csv -t churned --no-split -o valid.{suffix}")
    content = Path(f"valid.{suffix}").read_bytes()
    rng = random.Random(0)
    for _ in range(30):
        start = rng.randrange(len(content))
        replacement = rng.choice([b"", b'"', b"\n", b",", rng.randbytes(3)])
        end = rng.choice([start, start + len(replacement), start + 40, len(content)])
        write_file(f"in.{suffix}", content[:start] + replacement + content[end:])
        status = run_command(["smote", f"in.{suffix}", "-t", "churned", "-o", "out.csv", "--quiet"])
        error = capfd.readouterr().err
        assert status == 0 or (status == 1 and re.fullmatch(r"Error: .*\n", error))
