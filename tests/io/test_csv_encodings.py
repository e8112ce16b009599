"""Unicode encodings are detected. A guessed code page is used only to copy bytes."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import format_csv, write_file, write_rows

WESTERN_NAME_LISTS = [
    ["Genève", "créée", "L’Haÿ", "Gießen"],
    ["Conceição", "AÇÃO", "Hämeenlinna", "Pääjärvi", "Þórður"],
    ["€5", "12\xa0€", "£7", "25°C", "±0.5", "µg/m³", "Ø12-A", "Acme™", "“so”", "–"],
    ["é"],
]


def format_city_csv(names, row_count=600):
    """Return CSV in which every fiftieth city is one of `names`, and the others are "Leeds"."""
    rows = [["city", "x", "y"]]
    for index in range(row_count):
        city = names[index // 50 % len(names)] if index % 50 == 49 else "Leeds"
        rows.append([city, index / 8, index % 2])
    return format_csv(rows)


def test_late_non_ascii_byte_determines_the_encoding(cli):
    rows = [["name", "y"], *([f"n{i}", "ab"[i % 2]] for i in range(5000)), ["é€", "ü"]]
    write_rows("in.csv", rows, "cp1252")
    assert "ü" in cli("none in.csv -t y -o out.csv --no-split --memory 100KB").err
    assert Path("out.csv").read_bytes() == Path("in.csv").read_bytes()


@pytest.mark.parametrize("memory", ["1GB", "100KB"])
@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        *((names, encoding) for names in WESTERN_NAME_LISTS for encoding in ("utf-8", "utf-16")),
        *(([name], "utf-8") for name in ("成都", "👍🏽", "Ж", "✓", "Ã©")),
    ],
)
def test_unicode_encoding_is_detected_without_an_option(cli, names, encoding, memory):
    write_file("in.csv", format_city_csv(names).encode(encoding))
    cli(f"none in.csv -t y -o out.parquet --no-split --memory {memory}")
    assert set(pq.read_table("out.parquet")["city"].to_pylist()) == {"Leeds", *names}


@pytest.mark.parametrize("memory", ["1GB", "100KB"])
@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        *((names, "cp1252") for names in WESTERN_NAME_LISTS),
        (["Šťastný", "Řehoř"], "cp1250"),
        (["Тверь", "Самара"], "cp1251"),
        (["да", "нет"], "cp1251"),
        (["成都", "南京"], "gbk"),
        (["男", "女"], "gbk"),
        (["Βόλος", "Λάρισα"], "cp1253"),
        (["대전", "광주"], "euc_kr"),
    ],
)
def test_guessed_encoding_is_used_only_to_copy_bytes(cli, refusal, names, encoding, memory):
    write_file("in.csv", format_city_csv(names).encode(encoding))
    cli(f"none in.csv -t y -o out.csv --no-split --memory {memory}")
    assert Path("out.csv").read_bytes() == Path("in.csv").read_bytes()
    assert "--encoding" in refusal("none in.csv -t y -o keyed.csv --key city")
    command = f"none in.csv -t y -o out.parquet --no-split --memory {memory}"
    assert "--encoding" in refusal(command)
    cli(f"{command} --encoding {encoding}")
    assert set(pq.read_table("out.parquet")["city"].to_pylist()) == {"Leeds", *names}


@pytest.mark.parametrize("memory", ["1GB", "100KB"])
@pytest.mark.parametrize("line_index", [1, 2500, 5001])
@pytest.mark.parametrize("name", ["Nîmes", "Conceição"])
def test_utf8_file_with_one_cp1252_row_is_rejected(refusal, name, line_index, memory):
    lines = format_city_csv(["Malmö"], 5000).encode().splitlines(keepends=True)
    lines.insert(line_index, f"{name},1,0\n".encode("cp1252"))
    write_file("in.csv", b"".join(lines))
    assert "--encoding" in refusal(f"none in.csv -t y -o out.parquet --memory {memory}")
