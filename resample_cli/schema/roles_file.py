"""Reads and writes the roles file, in which a user can edit and commit what was inferred.

Users store this format. A file of version 1 must open in every later release, so its keys and role
names are written out here, and do not follow the names in the code.
"""

import json
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
lazy import tomllib

from resample_cli.exceptions import DataError
from resample_cli.io.table import Table
from resample_cli.messages import Parameter
from resample_cli.utils.text import format_list, quote_text

VERSION = 1
ROLES = ("continuous", "discrete", "category", "vector", "carried")
FORCED_ROLES = ("continuous", "category")  # the roles whose entry may set `forced`
# The keys of a column's entry, in the order of writing, with their fields in `RoleOverride`.
FIELD_BY_KEY = {
    "role": "role",
    "reason": "reason",
    "gaps": "sentinels",
    "fixed_by": "determinant_name",
    "forced": "is_forced",
}
MAX_SENTINEL_MAGNITUDE = 1e300  # excludes infinity, and integers that overflow a float
HEADER = f"""# Edit a role, and pass this file as the `roles` option.
# The roles are {", ".join(ROLES)}.
# `gaps` are numbers that stand for a missing value, and a column is copied with its `fixed_by`.
version = {VERSION}
"""


class RoleOverride(NamedTuple):
    """The entry of one column in the roles file."""

    role: str  # one of `ROLES`
    reason: str = "the roles file"
    sentinels: Sequence[float] = ()
    determinant_name: str | None = None
    is_forced: bool = False  # as by `number` or `category`: no quantizer or constraint applies


@dataclass(frozen=True)
class RolesFile:
    """The content of a roles file."""

    entity_id_names: list[str] | None  # the names of the entity id columns; None has them inferred
    overrides: dict[int, RoleOverride]  # by column index


def build_unique_names(table: Table) -> list[str]:
    """Return the display names of the columns of `table`, with a repeated one numbered: `x (2)`."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in map(table.get_display_name, range(len(table.names))):
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique_names


def format_roles_file(table: Table, roles_file: RolesFile) -> str:
    """Return `roles_file` as TOML, with the column names of `table`. Empty fields are omitted."""
    names = build_unique_names(table)
    lines = []
    if roles_file.entity_id_names is not None:
        lines.append(f"split_by = {_format_value(roles_file.entity_id_names)}")
    lines += ["", "[columns]"]
    for index, override in roles_file.overrides.items():
        entry = {key: getattr(override, field) for key, field in FIELD_BY_KEY.items()}
        members = (f"{key} = {_format_value(value)}" for key, value in entry.items() if value)
        lines.append(f"{_format_value(names[index])} = {{ {', '.join(members)} }}")
    return HEADER + "\n".join(lines) + "\n"


def _format_value(value: object) -> str:
    """Return `value` as TOML. JSON's syntax is valid there, except that DEL must be escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def read_roles_file(path: str, table: Table, optional_indices: set[int]) -> RolesFile:
    """Return the roles file at `path`, validated against `table`.

    Each entry must name a column, and each column except `optional_indices` must have an entry.
    """
    document = _load_document(path)
    index_by_name = {name: index for index, name in enumerate(build_unique_names(table))}
    overrides = {}
    for name, entry in document["columns"].items():
        if name in index_by_name:
            matches = [index_by_name[name]]
        else:
            matches = table.find_matching_columns(name)
        if len(matches) != 1:
            raise DataError(
                f"{table.source_name} has no column {quote_text(name)}, which {path} names. Remove "
                "that line if the column was dropped on purpose."
            )
        location = f"{path}, column {quote_text(name)}"
        overrides[matches[0]] = _parse_entry(entry, location, index_by_name)
    unlisted_names = [
        quote_text(name)
        for name, index in index_by_name.items()
        if index not in overrides and index not in optional_indices
    ]
    if unlisted_names:
        raise DataError(
            t"{path} gives no role to {format_list(unlisted_names)}. Add a line for each, or "
            t"write the file again with inspect {Parameter('roles_out')}."
        )
    return RolesFile(document.get("split_by"), overrides)


def _load_document(path: str) -> dict[str, Any]:
    """Return the TOML document at `path`, after checking its version and its top-level keys."""
    try:
        document = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise DataError(
            t"Cannot read {path}: {error.strerror}. Write it with inspect {Parameter('roles_out')}."
        ) from error
    except ValueError as error:
        raise DataError(f"{path} is not valid TOML in UTF-8 ({error}). Correct it.") from error
    if document.get("version") != VERSION:
        raise DataError(
            f"{path} must have version = {VERSION}. If it has a later one, upgrade resample."
        )
    if not (
        document.keys() <= {"version", "split_by", "columns"}
        and isinstance(document.get("columns"), dict)
        and _is_typed_list(document.get("split_by", []), str)
    ):
        raise DataError(
            f"{path} must hold only version, split_by (a list of names) and [columns]. Correct it."
        )
    return document


def _parse_entry(entry: Any, location: str, column_names: Container[str]) -> RoleOverride:
    """Return `entry`, a role name or a TOML table, as an override. Errors start with `location`."""
    if isinstance(entry, str):
        entry = {"role": entry}
    is_known_table = isinstance(entry, dict) and entry.keys() <= FIELD_BY_KEY.keys()
    if not is_known_table or entry.get("role") not in ROLES:
        optional_keys = ", ".join(key for key in FIELD_BY_KEY if key != "role")
        raise DataError(
            f"{location} needs a role from {', '.join(ROLES)}, and may have {optional_keys}."
        )
    sentinels = entry.get("gaps", [])
    if not _is_typed_list(sentinels, int | float) or any(
        abs(value) > MAX_SENTINEL_MAGNITUDE for value in sentinels
    ):
        raise DataError(f"{location}: gaps must be a list of numbers, as in [-999].")
    override = RoleOverride(**{FIELD_BY_KEY[key]: value for key, value in entry.items()})
    is_forced = override.is_forced
    if not isinstance(is_forced, bool) or (is_forced and override.role not in FORCED_ROLES):
        raise DataError(
            f"{location}: forced must be true or false, and true needs a "
            f"{' or '.join(FORCED_ROLES)} role."
        )
    determinant_name = override.determinant_name
    if determinant_name is not None and str(determinant_name) not in column_names:
        raise DataError(
            f"{location}: fixed_by must name a column, and "
            f"{quote_text(str(determinant_name))} does not."
        )
    return override._replace(reason=str(override.reason))


def _is_typed_list(value: Any, item_type: Any) -> bool:
    """Return whether `value` is a list whose items are all instances of `item_type`."""
    return isinstance(value, list) and all(isinstance(item, item_type) for item in value)
