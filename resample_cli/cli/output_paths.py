"""The paths that a sampler's command writes, and the checks on those derived from `-o`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from resample_cli.cli.options import FILE_FORMAT, FILE_FORMAT_HELP, OUTPUT_FLAGS
from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.atomic_writes import is_stream
from resample_cli.io.formats import check_output_suffix, derive_sibling_path
from resample_cli.io.manifest import Manifest, build_manifest_path, read_digests
from resample_cli.options.declaration import CommandOption
from resample_cli.options.run import MAX_FOLD_COUNT
from resample_cli.options.table import OUTPUT_SECTION, TableOptions
from resample_cli.options.value_types import FILE
from resample_cli.utils.text import format_list

MAX_LISTED_PATH_COUNT = 30  # in one error message
# By output role: the alternatives to -o FILE, for rows whose path would be derived from it.
ALTERNATIVE_OPTIONS = {
    "valid": " or --valid-out FILE",
    "test": " or --test-out FILE, or --no-split if the input is already a train split",
}


@dataclass(frozen=True)
class OutputFileOptions:
    """The files that a sampler's command writes. Each field's help describes it."""

    output: str | None = CommandOption.declare(
        OUTPUT_SECTION,
        FILE,
        "Resampled train rows.  [default: standard output]",
        custom_flags=OUTPUT_FLAGS,
    )
    test_out: str | None = CommandOption.declare(
        OUTPUT_SECTION, FILE, "Test rows.  [default: out.test.csv for out.csv]"
    )
    valid_out: str | None = CommandOption.declare(
        OUTPUT_SECTION, FILE, "Validation rows.  [default: out.valid.csv]"
    )
    format: str | None = CommandOption.declare(OUTPUT_SECTION, FILE_FORMAT, FILE_FORMAT_HELP)
    origin: str | None = CommandOption.declare(
        OUTPUT_SECTION, FILE, "Each train row's input row, and whether it is synthetic."
    )
    removed: str | None = CommandOption.declare(
        OUTPUT_SECTION, FILE, "The real rows removed from train, and the step that removed each."
    )

    def get_explicit_path(self, role: str) -> str | None:
        """Return the path that --valid-out or --test-out gives for the output `role`, or None."""
        return {"valid": self.valid_out, "test": self.test_out}.get(role)


def resolve_output_paths(
    options: OutputFileOptions, table_options: TableOptions, fold_count: int | None
) -> dict[str, str]:
    """Return the path of every output by its role, such as "train", "test" or "fold1.valid".

    `table_options` and `fold_count` determine the roles. A path that `options` does not give is
    derived from the train path.
    """
    if options.valid_out and not table_options.valid_size:
        raise UsageError(
            f"--valid-out {options.valid_out} has no validation rows to write. Add --valid-size."
        )
    if options.test_out and table_options.no_split:
        raise UsageError("--no-split holds out no test rows. Drop --test-out.")
    roles = []
    if table_options.valid_size:
        roles.append("valid")
    if not table_options.no_split:
        roles.append("test")
    roles += _list_fold_roles(fold_count or 0)

    train_path = options.output or "-"
    paths = {"train": train_path}
    for role in roles:
        explicit_path = options.get_explicit_path(role)
        if explicit_path is None and is_stream(train_path):
            alternatives = ALTERNATIVE_OPTIONS.get(role, "")
            raise UsageError(f"The {role} rows have no output path. Give -o FILE{alternatives}.")
        paths[role] = explicit_path or derive_sibling_path(train_path, role)
    if options.origin:
        paths["origin"] = options.origin
    if options.removed:
        paths["removed"] = options.removed
    for path in paths.values():
        check_output_suffix(path)
    return paths


def load_manifest(paths: Mapping[str, str], options: OutputFileOptions) -> Manifest | None:
    """Return the manifest of the train file, or None if no file in `paths` has a derived name.

    A file whose derived name is explicit in `options` is recorded too, so a rerun may omit it.
    """
    derived_paths = {
        role: paths[role]
        for role, derived_path in _derive_all_paths(paths["train"]).items()
        if role in paths and not is_stream(paths[role])
        if os.path.abspath(paths[role]) == os.path.abspath(derived_path)
    }
    if not derived_paths:
        return None
    protected_paths = {
        path: f"--{role}-out" if role in ALTERNATIVE_OPTIONS else "-o"
        for role, path in derived_paths.items()
        if not options.get_explicit_path(role)
    }
    manifest_path = build_manifest_path(paths["train"])
    previous_digests = read_digests(manifest_path)
    return Manifest(
        manifest_path, previous_digests, frozenset(derived_paths.values()), protected_paths
    )


def reject_stale_files(paths: Mapping[str, str]) -> None:
    """Raise `DataError` if a file with a derived name exists and is not among `paths`.

    It would be mistaken for a partition of this run.
    """
    written_paths = set(map(os.path.realpath, paths.values()))
    stale_paths = [
        path
        for path in _derive_all_paths(paths["train"]).values()
        if os.path.exists(path) and os.path.realpath(path) not in written_paths
    ]
    if stale_paths:
        raise DataError(
            f"This run would not write {format_list(stale_paths, MAX_LISTED_PATH_COUNT)}, whose "
            f"rows could overlap {paths['train']} and be mistaken for part of its split. Choose "
            "another -o, or move each such file away."
        )


def _derive_all_paths(train_path: str) -> dict[str, str]:
    """Return, by role, every path that any run can derive from `train_path`."""
    if is_stream(train_path):
        return {}
    roles = ["valid", "test", *_list_fold_roles(MAX_FOLD_COUNT)]
    return {role: derive_sibling_path(train_path, role) for role in roles}


def _list_fold_roles(fold_count: int) -> list[str]:
    """Return "fold1", "fold1.valid", "fold2" and so on, for `fold_count` folds."""
    fold_numbers = range(1, fold_count + 1)
    return [f"fold{number}{suffix}" for number in fold_numbers for suffix in ("", ".valid")]
