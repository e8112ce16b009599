"""The registry of file formats, and how to recognize one from a file's name or first bytes.

`--help` imports this module, so it imports no NumPy, and loads readers and writers on demand.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple
lazy import shlex

from resample_cli.exceptions import DataError, UsageError


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """The registry entry of one file format.

    Attributes:
        name: The identifier that options and reports use.
        display_name: The name that messages use.
        suffixes: The file name suffixes, the preferred one first.
        reader: The dotted path, in this package, of the function
            `(sources, source_name, options) -> Table`.
        writer: The same for the function `(request, sink) -> None`; None for a read-only format.
        is_typed: Whether the format has column types. If not, every value is a string.
        is_text: Whether it is read sequentially, and so may be piped or compressed.
        signature: A regular expression for the first bytes of every such file, if there is one.
        supports_partitions: Whether directory names such as `year=2024` are read as columns.
        supports_infinity: Whether it can store an infinite float.
    """

    name: str
    display_name: str
    suffixes: tuple[str, ...]
    reader: str
    writer: str | None
    is_typed: bool
    is_text: bool
    signature: bytes | None = None
    supports_partitions: bool = False
    supports_infinity: bool = True

    def load_function(self, operation: Literal["read", "write"]) -> Any:
        """Import and return this format's reader or writer, as `operation` selects."""
        dotted_path = self.reader if operation == "read" else self.writer
        assert dotted_path is not None, f"{self.display_name} is a read-only format"
        module_name, _, function_name = dotted_path.rpartition(".")
        return getattr(import_module(f"{__package__}.{module_name}"), function_name)

    def matches_signature(self, head: bytes) -> bool:
        """Return whether `head`, the first bytes of a file, has this format's signature."""
        return bool(self.signature and re.match(self.signature, head))


ARFF_SIGNATURE = rb"(?i)(\xef\xbb\xbf)?(\s|%.*\n)*+@relation\s"
# What KEEL adds to an ARFF header: @inputs, @outputs, or the range of a numeric attribute.
KEEL_EXTENSION = rb"(?s:.*?)\n[ \t]*@(inputs?\s|outputs?\s|attribute[^\n{]*(real|integer)[ \t]*\[)"

CSV = FileFormat(
    name="csv",
    display_name="CSV",
    suffixes=(".csv",),
    reader="delimited.read.read_csv",
    writer="delimited.write.write_csv",
    is_typed=False,
    is_text=True,
)
TSV = FileFormat(
    name="tsv",
    display_name="TSV",
    suffixes=(".tsv", ".tab"),
    reader=CSV.reader,
    writer=CSV.writer,
    is_typed=False,
    is_text=True,
)
PARQUET = FileFormat(
    name="parquet",
    display_name="Parquet",
    suffixes=(".parquet", ".pq"),
    reader="parquet.read.read_parquet",
    writer="parquet.write.write_parquet",
    is_typed=True,
    is_text=False,
    # A CSV header may start with a column named PAR1, but not with a Thrift field after it.
    signature=rb"PAR1\x15",
    supports_partitions=True,
)
ARROW = FileFormat(
    name="arrow",
    display_name="Arrow",
    suffixes=(".arrow", ".feather", ".ipc"),
    reader="arrow_ipc.read_arrow",
    writer="arrow_ipc.write_arrow",
    is_typed=True,
    is_text=False,
    signature=rb"ARROW1\0\0|\xff{4}",  # the file format, or the stream format
)
JSONL = FileFormat(
    name="jsonl",
    display_name="JSON Lines",
    suffixes=(".jsonl", ".ndjson"),
    reader="jsonl.read.read_jsonl",
    writer="jsonl.write.write_jsonl",
    is_typed=True,
    is_text=True,
    signature=rb'(\xef\xbb\xbf)?\s*\{\s*"[^"]*"\s*:',
    supports_infinity=False,
)
ARFF = FileFormat(
    name="arff",
    display_name="ARFF",
    suffixes=(".arff",),
    reader="arff.read_arff",
    writer="arff.write_arff",
    is_typed=False,
    is_text=True,
    signature=ARFF_SIGNATURE,
)
KEEL = FileFormat(
    name="keel",
    display_name="KEEL",
    suffixes=(),  # its suffix, .dat, is shared by many other formats
    reader=ARFF.reader,
    writer=ARFF.writer,
    is_typed=False,
    is_text=True,
    signature=ARFF_SIGNATURE + KEEL_EXTENSION,
)
EXCEL = FileFormat(
    name="xlsx",
    display_name="Excel",
    suffixes=(".xlsx",),
    reader="excel.read_excel",
    writer=None,
    is_typed=False,
    is_text=False,
    signature=rb"(?s)PK\x03\x04.*?xl/(workbook|worksheets|theme|styles|_rels)",
)

# KEEL precedes ARFF, since a KEEL file matches both signatures.
FORMATS = {entry.name: entry for entry in (CSV, TSV, PARQUET, ARROW, JSONL, KEEL, ARFF, EXCEL)}
# The formats in which any table can be written.
GENERAL_FORMATS = {entry.name: entry for entry in (CSV, TSV, PARQUET, ARROW, JSONL)}
FORMAT_DISPLAY_NAMES = ", ".join(entry.display_name for entry in FORMATS.values())
IN_MEMORY_FORMAT = PARQUET  # stands for a data frame, which is typed and binary too
COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
UNWRITABLE_SUFFIXES = {".xlsx", ".xls", ".json", ".zip", ".xz", ".pkl"}


class _Conversion(NamedTuple):
    """How to load a file of an unsupported format with pandas."""

    description: str
    expression: str  # Python that evaluates to a data frame, for the path `f`
    extra_import: str | None = None
    needs_pyreadstat: bool = False


CONVERSIONS_BY_SIGNATURE = {
    rb"\$FL[23]": _Conversion("an SPSS file", "pd.read_spss(f)", needs_pyreadstat=True),
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": _Conversion("a Stata file", "pd.read_stata(f)"),
    rb"\0{12}\xc2\xea\x81\x60": _Conversion(
        "a SAS file", "pd.read_sas(f, format='sas7bdat', encoding='infer')"
    ),
    rb"HEADER RECORD\*{7}LIB": _Conversion(
        "a SAS transport file",
        "pyreadstat.read_xport(f)[0]",
        extra_import="import pyreadstat",
        needs_pyreadstat=True,
    ),
    rb"\x93NUMPY": _Conversion("a NumPy array", "pd.DataFrame(np.load(f))"),
    rb"(?s)PK\x03\x04.{26}(indices|row)\.npy": _Conversion(
        "a SciPy sparse matrix",
        "pd.DataFrame(scipy.sparse.load_npz(f).toarray())",
        extra_import="import scipy",
    ),
    rb"(?s)PK\x03\x04.{26}[\w -]+\.npy": _Conversion(
        "a NumPy archive",
        "pd.concat([pd.DataFrame(a).add_prefix(k) for k, a in np.load(f).items()], axis=1)",
    ),
    rb"(#.*\n)*+([-+.,\de]+( +\w+:[-+.\deE]+)+ *(#.*)?\r?\n){2}": _Conversion(
        "a libsvm file",
        "pd.DataFrame((data := load_svmlight_file(f))[0].toarray()).assign(label=data[1])",
        extra_import="from sklearn.datasets import load_svmlight_file",
    ),
}
# The other unsupported formats: what each is, and what to do with it.
ADVICE_BY_SIGNATURE = {
    rb"PK\x03\x04": "a zip archive. Extract it first",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as .xlsx, with no password",
    rb"\xfd7zXZ": "an xz archive. Decompress it first, as with xz -dc",
    rb"FEA1\0": "a Feather file of version 1. Save it again with a current pandas or Arrow",
    rb"SQLite format 3\0": "a SQLite database. Export the table as CSV first",
    rb"Obj\x01": "an Avro file. Save it as CSV or Parquet first",
    rb"\x80[\x02-\x05]": "a Python pickle. Save it as CSV or Parquet first",
    rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"': "a JSON array. Convert it to JSON Lines with jq -c '.[]'",
}


def infer_compression(path: str) -> str | None:
    """Return the compression that the last suffix of `path` denotes, or None."""
    return COMPRESSION_BY_SUFFIX.get(Path(path).suffix.lower())


def infer_format(path: str, fallback: str | None = None) -> FileFormat | None:
    """Return the format that the suffix of `path` denotes, else the one named `fallback`."""
    format_suffix, _ = _split_suffixes(path)
    suffix = format_suffix.lower()
    matches = (file_format for file_format in FORMATS.values() if suffix in file_format.suffixes)
    return next(matches, FORMATS.get(fallback or ""))


def detect_format(path: str, head: bytes) -> FileFormat:
    """Return the format of the input `path`, whose first bytes are `head`.

    A signature outranks the suffix. Any other file is treated as CSV, whose reader detects the
    delimiter. The signature of an unsupported format raises an error that says how to convert it.
    """
    suffix_format = infer_format(path)
    # A workbook is also a zip archive, which is unsupported, so it is recognized first.
    if head.startswith(b"PK") and (suffix_format is EXCEL or EXCEL.matches_signature(head)):
        return EXCEL
    _reject_unsupported_format(path, head)
    candidates = [entry for entry in FORMATS.values() if entry.signature and entry is not EXCEL]
    for file_format in candidates:
        if file_format.matches_signature(head):
            return file_format
    return next((file_format for file_format in candidates if file_format is suffix_format), CSV)


def check_output_suffix(path: str) -> None:
    """Raise if the suffixes of the output `path` denote a format that cannot be written."""
    file_format = infer_format(path)
    format_suffix, compression_suffix = _split_suffixes(path)
    is_compressed_binary = file_format and not file_format.is_text and compression_suffix
    if format_suffix.lower() in UNWRITABLE_SUFFIXES or is_compressed_binary:
        writable = GENERAL_FORMATS.values()
        text_suffixes = ", ".join(entry.suffixes[0] for entry in writable if entry.is_text)
        binary_suffixes = ", ".join(entry.suffixes[0] for entry in writable if not entry.is_text)
        raise UsageError(
            f"Cannot write {path}: unsupported suffix. End the name in {text_suffixes} (optionally "
            f"followed by {', '.join(COMPRESSION_BY_SUFFIX)}), or in {binary_suffixes}."
        )


def derive_sibling_path(path: str, infix: str) -> str:
    """Return `path` with `infix` before its suffixes: `out.csv.gz` becomes `out.test.csv.gz`."""
    suffixes = "".join(_split_suffixes(path))
    return f"{path.removesuffix(suffixes)}.{infix}{suffixes}"


@cache
def _split_suffixes(path: str) -> tuple[str, str]:
    """Return the format suffix and the compression suffix of `path`. Either may be empty."""
    name = Path(path)
    if infer_compression(path):
        return Path(name.stem).suffix, name.suffix
    return name.suffix, ""


def _reject_unsupported_format(path: str, head: bytes) -> None:
    """Raise if `head`, the first bytes of `path`, has the signature of an unsupported format."""
    for signature, conversion in CONVERSIONS_BY_SIGNATURE.items():
        if re.match(signature, head):
            prerequisite = ", after pip install pyreadstat" if conversion.needs_pyreadstat else ""
            command = _format_conversion_command(conversion, path)
            raise DataError(
                f"{path} is {conversion.description}. To convert it{prerequisite}: {command}"
            )
    for signature, advice in ADVICE_BY_SIGNATURE.items():
        if re.match(signature, head):
            raise DataError(f"{path} is {advice}.")


def _format_conversion_command(conversion: _Conversion, path: str) -> str:
    """Return a shell command that loads `path` by `conversion`, and saves it as CSV."""
    statements = [
        "import sys, numpy as np, pandas as pd",
        conversion.extra_import,
        "f = sys.argv[1]",
        f"{conversion.expression}.to_csv(f + '.csv', index=False)",
    ]
    script = "; ".join(filter(None, statements))
    return f'python -c "{script}" {shlex.quote(path)}'
