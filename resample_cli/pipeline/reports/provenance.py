"""Adds the command line, the inputs and the library versions to a report."""

import platform
import sys
from dataclasses import replace
from functools import cache
lazy from importlib import metadata

from resample_cli.io.table import Table
from resample_cli.pipeline.reports.base import InputSummary, Provenance, Report

REQUIRED_LIBRARIES = ("numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
OPTIONAL_MODEL_LIBRARIES = ("lightgbm", "xgboost")  # each is also the name of its model


def attach_provenance(report: Report, table: Table, command: str | None) -> Report:
    """Return a copy of `report` with `command`, the inputs of `table` and the library versions.

    A report that has a command keeps it: that of `compare` is the recommended one.
    """
    versions = {"python": platform.python_version(), **_read_library_versions()}
    model_name = report.model_name
    if model_name is not None and model_name in OPTIONAL_MODEL_LIBRARIES:
        versions[model_name] = sys.modules[model_name].__version__
    inputs = [
        InputSummary(name=file.name, row_count=file.rows, sha256=file.sha256)
        for file in table.input_files
    ]
    return replace(
        report,
        command=report.command or command,
        provenance=Provenance(inputs=inputs, library_versions=versions),
    )


@cache
def _read_library_versions() -> dict[str, str]:
    """Return the installed version of each required library, without importing it."""
    return {name: metadata.version(name) for name in REQUIRED_LIBRARIES}
