"""Each way of saving a table as text gives the rows of the clean file, in the input's dialect."""

import csv
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CUSTOMER_ROWS, format_csv, read_rows, write_file, write_rows

DATE_COLUMNS = [1]
AMOUNT_COLUMNS = [7, 8]


def format_converted(rows, column_indices, convert, **dialect):
    """Return `rows` as CSV, with `convert` applied to the data fields in `column_indices`."""
    header, *data_rows = rows
    converted_rows = [
        [convert(field) if index in column_indices else field for index, field in enumerate(row)]
        for row in data_rows
    ]
    return format_csv([header, *converted_rows], **dialect)


def build_column_formatter(column_indices, convert, **dialect):
    """Return a function of `rows` that calls `format_converted` with these arguments."""
    return partial(format_converted, column_indices=column_indices, convert=convert, **dialect)


def build_date_formatter(datetime_format):
    return build_column_formatter(
        DATE_COLUMNS, lambda field: date.fromisoformat(field).strftime(datetime_format)
    )


def format_decimal_comma(field):
    return field.replace(".", ",")


def format_german_number(field):
    return f"{float(field):,.2f}".translate(str.maketrans(",.", ".,"))


def format_french_number(field):
    return format_german_number(field).replace(".", "\u00a0")


def format_padded_csv(rows):
    return "".join(
        ", ".join(f'"{field}"' if "," in field else field for field in row) + "\n" for row in rows
    )


# Each function formats rows in a way that the output must have too.
PRESERVED_VARIANTS = {
    "semicolons": lambda rows: format_csv(rows, delimiter=";"),
    "tabs": lambda rows: format_csv(rows, delimiter="\t"),
    "pipes": lambda rows: format_csv(rows, delimiter="|"),
    "decimal commas": build_column_formatter(AMOUNT_COLUMNS, format_decimal_comma, delimiter=";"),
    "quoted decimal commas": build_column_formatter(AMOUNT_COLUMNS, format_decimal_comma),
    "thousands": build_column_formatter(AMOUNT_COLUMNS, lambda field: f"{float(field):,.2f}"),
    "german": build_column_formatter(AMOUNT_COLUMNS, format_german_number, delimiter=";"),
    "french": build_column_formatter(AMOUNT_COLUMNS, format_french_number, delimiter=";"),
    "exponents": build_column_formatter(AMOUNT_COLUMNS, lambda field: f"{float(field):.8E}"),
    "integers as floats": build_column_formatter([6], lambda field: field and f"{field}.0"),
    "bom": lambda rows: format_csv(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: format_csv(rows, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda rows: ("\ufeff" + format_csv(rows)).encode("utf-16-be"),
    "cp1252": lambda rows: format_csv(rows).encode("cp1252"),
    "crlf": lambda rows: format_csv(rows, lineterminator="\r\n"),
    "cr": lambda rows: format_csv(rows, lineterminator="\r"),
    "space after the delimiter": format_padded_csv,
    "line breaks": build_column_formatter([2], lambda field: f'{field}\r\n"plan"\n'),
    "trailing delimiter": lambda rows: format_csv([[*row, ""] for row in rows]),
    "trailing delimiter in rows": lambda rows: format_csv(
        [rows[0], *([*row, ""] for row in rows[1:])]
    ),
    "trailing delimiter in header": lambda rows: format_csv([[*rows[0], ""], *rows[1:]]),
    "upper-case names": lambda rows: format_csv([[name.upper() for name in rows[0]], *rows[1:]]),
    "names with spaces": lambda rows: format_csv([[f" {name} " for name in rows[0]], *rows[1:]]),
    "duplicate and empty names": lambda rows: format_csv(
        [[rows[0][0], "a", "a", "", "", *rows[0][5:]], *rows[1:]]
    ),
    "other NA value": build_column_formatter([3, 6], lambda field: field or "#N/A"),
    "true and false": build_column_formatter([4], lambda field: str(field == "1").upper()),
    "day first": build_date_formatter("%d/%m/%Y"),
    "month first": build_date_formatter("%m/%d/%y"),
    "dotted dates": build_date_formatter("%d.%m.%Y %H:%M"),
    "month names": build_date_formatter("%b %d, %Y"),
    "compact dates": build_date_formatter("%Y%m%d"),
}
# Each function adds something that is not data, and that the output must not have.
NORMALIZED_VARIANTS = {
    "quotes everywhere": lambda rows: format_csv(rows, quoting=csv.QUOTE_ALL).replace(',""', ","),
    "empty rows": lambda rows: f"\n{format_csv(rows[:9])}\n \n{format_csv(rows[9:])}\n\n",
    "only delimiters": lambda rows: format_csv(
        [rows[0], [""] * 10, *rows[1:], [""] * 10, [""] * 3]
    ),
    "title that fills a row": lambda rows: format_csv(
        [[f"Part {letter}" for letter in "abcdefghij"], *rows]
    ),
    "no final newline": lambda rows: format_csv(rows)[:-1],
    "sep line": lambda rows: "sep=,\n" + format_csv(rows),
    "comments": lambda rows: '# a "draft\n# target, churned\n' + format_csv(rows),
    "title": lambda rows: "Customers who churned, 2026\n\n" + format_csv(rows),
    "title that is the target": lambda rows: format_csv([["Churned", *[""] * 9], *rows]),
}
ALL_VARIANTS = PRESERVED_VARIANTS | NORMALIZED_VARIANTS
CLEAN_OUTPUT_CACHE = {}  # file content by name, so that one run serves every test


@pytest.fixture
def expected_rows(cli):
    """Write clean.csv and its SMOTE outputs, expected*.csv. Return their rows by partition."""
    write_rows("clean.csv", CUSTOMER_ROWS)
    if not CLEAN_OUTPUT_CACHE:
        cli("smote clean.csv -t churned -o expected.csv")
        CLEAN_OUTPUT_CACHE.update(
            {path.name: path.read_bytes() for path in Path().glob("expected*")}
        )
    for name, content in CLEAN_OUTPUT_CACHE.items():
        write_file(name, content)
    return {"train": read_rows("expected.csv"), "test": read_rows("expected.test.csv")}


@pytest.mark.parametrize("memory", ["1GB", "100KB"])
@pytest.mark.parametrize("variant", ALL_VARIANTS)
def test_variant_gives_the_result_of_the_clean_file(cli, expected_rows, variant, memory):
    write_file("in.csv", ALL_VARIANTS[variant](CUSTOMER_ROWS))
    cli(f"smote in.csv -t churned -o out.csv --strict --memory {memory}")
    format_output = PRESERVED_VARIANTS.get(variant, format_csv)
    for path, partition in [("out.csv", "train"), ("out.test.csv", "test")]:
        write_file("formatted", format_output(expected_rows[partition]))
        assert Path(path).read_bytes() == Path("formatted").read_bytes()


@pytest.mark.usefixtures("expected_rows")
@pytest.mark.parametrize("suffix", ["gz", "zst", "bz2"])
def test_compressed_input_and_output_have_the_clean_content(cli, suffix):
    with pa.output_stream(f"in.csv.{suffix}") as stream:
        stream.write(format_csv(CUSTOMER_ROWS).encode())
    cli(f"smote in.csv.{suffix} -t churned -o out.csv.{suffix}")
    for infix in ("", ".test"):
        content = pa.input_stream(f"out{infix}.csv.{suffix}").read()
        assert content == Path(f"expected{infix}.csv").read_bytes()


def test_output_suffix_selects_tabs_or_commas(cli, expected_rows):
    cli("smote clean.csv -t churned -o out.tsv")
    assert read_rows("out.tsv", delimiter="\t") == expected_rows["train"]
    cli("none out.tsv -t churned -o back.csv --no-split")
    assert read_rows("back.csv") == expected_rows["train"]


def test_headerless_file_gives_the_clean_rows_without_a_header(cli, expected_rows):
    write_rows("in.csv", CUSTOMER_ROWS[1:])
    cli("smote in.csv -t 10 --no-header --carry 1 -o out.csv")
    assert read_rows("out.csv") == expected_rows["train"][1:]


def test_format_options_override_detection(cli):
    rows = [["値", "y"], *([f"{i},{i:03}", "ab"[i % 2]] for i in range(1, 30))]
    write_file("in.txt", ("y^y\nnote\n" + format_csv(rows, delimiter="^")).encode("shift_jis"))
    options = "--delimiter ^ --encoding shift_jis --skip-rows 2 --decimal ,"
    cli(f"none in.txt -t y -o out.txt --no-split {options}")
    assert read_rows("out.txt", "shift_jis", delimiter="^") == rows


def test_doubled_carriage_return_is_one_line_ending(cli, expected_rows):
    write_file("in.csv", format_csv(CUSTOMER_ROWS, lineterminator="\r\r\n"))
    cli("smote in.csv -t churned -o out.csv --strict")
    expected_text = format_csv(expected_rows["train"], lineterminator="\r\n")
    assert Path("out.csv").read_bytes() == expected_text.encode()


@pytest.mark.parametrize("field", ["word", '"two, words"'])
def test_empty_string_and_null_remain_distinct(cli, field):
    write_file("in.csv", f'note,x,y\n"",1.5,a\n,2.5,b\n{field},,a\n"",4.5,b\n')
    cli("none in.csv -t y -o out.csv --no-split")
    cli("none in.csv -t y -o out.parquet --no-split")
    cli("none out.parquet -t y -o back.csv --no-split")
    assert pq.read_table("out.parquet")["note"].to_pylist() == ["", None, field.strip('"'), ""]
    assert Path("out.csv").read_text() == Path("back.csv").read_text() == Path("in.csv").read_text()


def test_quoted_empty_string_is_a_missing_value_like_a_blank(cli, expected_rows):
    write_file("in.csv", format_csv(CUSTOMER_ROWS, quoting=csv.QUOTE_ALL))
    cli("smote in.csv -t churned -o out.csv --strict")
    assert read_rows("out.csv") == expected_rows["train"]
    assert ',"",' in Path("out.csv").read_text()
    for stem in ("in", "clean"):
        cli(f"none {stem}.csv -t churned -o {stem}.parquet")
    assert pq.read_schema("in.parquet") == pq.read_schema("clean.parquet")
