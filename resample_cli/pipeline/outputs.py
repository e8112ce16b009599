"""Builds the writer of each output table: the partitions, the origins and the removed rows."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from resample_cli.io.atomic_writes import Writer, get_free_bytes
from resample_cli.io.formats import CSV, FileFormat, infer_compression, infer_format
from resample_cli.io.table import RowOrigins, Table, WriteRequest, normalize_column_name
from resample_cli.io.write import build_table_writer
from resample_cli.pipeline.assembly import RowAssembler
from resample_cli.pipeline.dataset import Dataset
from resample_cli.pipeline.resampling import ResampleResult
from resample_cli.pipeline.weight_column import add_weight_column
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.sample_set import StepResult
from resample_cli.schema.output_types.inference import OutputTypes, infer_output_types
from resample_cli.schema.profile.parser import ColumnParser
from resample_cli.utils.arrays import IntArray, build_string_array, combine_chunks, to_arrow
from resample_cli.utils.text import format_list, quote_text
lazy from resample_cli.io.jsonl.values import has_infinity
lazy from resample_cli.schema.split_columns.keys import format_key_column

# Each column of a batch costs a few Python calls, so a wide table needs larger batches.
DEFAULT_TEXT_BATCH_ROWS = 2048
MIN_BATCH_ROWS = 256
MIN_TEXT_BATCH_BYTES = 2**21
MAX_TEXT_BATCH_BYTES = 2**24
ROW_GROUP_BYTES = 24 * 2**20  # a batch of a binary format is one row group
ROW_GROUP_THREAD_COUNT = 2  # row groups are sized for so many threads; more share the same memory
BATCH_MEMORY_FACTOR = 4  # building a batch takes this many times its size

# A batch of rows in scattered order reads every block of the input, so there should be few.
MIN_SCATTERED_FRACTION = 0.1  # of the rows, which precede the previous row; half do in a shuffle
SCATTERED_BATCH_COUNT = 24  # still enough to build them in parallel
MAX_SCATTERED_BATCH_BYTES = 2**27

# These make the estimate of an output row's size a lower bound.
CELL_OVERHEAD_BYTES = 3  # a text cell has a 4-byte offset in memory, and a 1-byte delimiter on disk
MIN_TEXT_ROW_BYTES = 2  # one character and a line break
MAX_COMPRESSION_RATIO = 10


class OutputWriters:
    """Builds the writers of the partitions, the folds and the row listings of one result."""

    def __init__(self, result: ResampleResult, default_format: str | None) -> None:
        """Prepare to write `result`. `default_format` is for paths whose suffix names no format."""
        self._result = result
        self._table = result.dataset.table
        self._default_format = default_format
        key = result.dataset.options.key
        self._key_index = None if key is None else self._table.find_column(key)
        for message in self._table.metadata.type_loss_warnings:
            issue_warning("type-lost", message)

    def build_writers(self, paths: Mapping[str, str]) -> list[tuple[str, Writer]]:
        """Return each of `paths` with its writer.

        The keys of `paths` are "train", "valid", "test", "origin" and "removed", and for each fold
        "fold1", "fold1.valid" and so on.
        """
        result = self._result
        builders: dict[str, Callable[[str], Writer]] = {
            "train": partial(self._build_train_writer, result),
            "valid": partial(self._build_held_out_writer, result.dataset.split.valid),
            "test": partial(self._build_held_out_writer, result.dataset.test_indices),
            "origin": self._build_origin_writer,
            "removed": self._build_removed_writer,
        }
        for number, fold in enumerate(result.folds, 1):
            builders[f"fold{number}"] = partial(self._build_train_writer, fold)
            builders[f"fold{number}.valid"] = partial(
                self._build_held_out_writer, fold.dataset.split.valid
            )
        data_paths = (path for name, path in paths.items() if name not in ("origin", "removed"))
        if not all(self._resolve_format(path).supports_infinity for path in data_paths):
            self._warn_about_infinities()
        return [(path, builders[name](path)) for name, path in paths.items()]

    def _build_train_writer(self, result: ResampleResult, path: str) -> Writer:
        """Return the writer of the resampled rows of `result` to `path`, with any weight column."""
        rows = result.resampled
        # If the weights replace an input column, no row can be copied verbatim.
        replaces_weights = result.weight_name is not None and (
            normalize_column_name(result.weight_name)
            in map(normalize_column_name, self._table.names)
        )

        def get_origins(row_slice: slice) -> RowOrigins:
            source_indices = rows.source_indices[row_slice]
            is_generated = rows.features.ids[row_slice] != source_indices
            return RowOrigins(source_indices, is_generated | replaces_weights)

        request, batch_slices = self._build_request(
            path,
            rows.source_indices,
            build_cells=RowAssembler(result, self._resolve_output_types(path)).assemble_cells,
            get_origins=get_origins,
            first_synthetic_position=int(rows.is_synthetic.argmax()),
        )
        if result.weight_name is not None:
            request = add_weight_column(request, result, batch_slices)
        return partial(_write_file, request)

    def _build_held_out_writer(self, row_indices: IntArray, path: str) -> Writer:
        """Return the writer of the input rows at `row_indices`, unchanged, to `path`."""
        take_cells = (self._resolve_output_types(path) or self._table).take

        def get_origins(row_slice: slice) -> RowOrigins:
            source_indices = row_indices[row_slice]
            return RowOrigins(source_indices, np.zeros(len(source_indices), bool))

        request, _ = self._build_request(
            path,
            row_indices,
            build_cells=lambda row_slice: take_cells(row_indices[row_slice]),
            get_origins=get_origins,
        )
        return partial(_write_file, request)

    def _build_origin_writer(self, path: str) -> Writer:
        """Return the writer, to `path`, of each train row's source row and synthetic indicator."""
        rows = self._result.resampled
        row_numbers = self._table.compute_row_numbers(rows.source_indices)
        columns = [to_arrow(row_numbers), to_arrow(rows.is_synthetic.view(np.int8))]
        table = pa.Table.from_arrays(columns, ["row", "synthetic"])
        return build_table_writer(table, path, infer_format(path) or CSV)

    def _build_removed_writer(self, path: str) -> Writer:
        """Return the writer, to `path`, of the list of rows that were removed from train."""
        table = build_removed_table(self._result)
        return build_table_writer(table, path, infer_format(path) or CSV)

    def _build_request(
        self,
        path: str,
        source_indices: IntArray,
        build_cells: Callable[[slice], pa.Table],
        get_origins: Callable[[slice], RowOrigins],
        first_synthetic_position: int = 0,
    ) -> tuple[WriteRequest, list[slice]]:
        """Return the request to write rows to `path` in batches, and the rows of each batch.

        The rows stem from the input rows at `source_indices`. `build_cells` and `get_origins` take
        the slice of a batch. A text file starts a new batch at `first_synthetic_position`.
        """
        table = self._table
        file_format = self._resolve_format(path)
        output_types = self._resolve_output_types(path)
        converts_to_text = file_format.is_text and not table.file_format.is_text

        def build_batch(row_slice: slice) -> pa.Table:
            cells = build_cells(row_slice)
            if output_types:
                return output_types.convert_rows(cells)
            if self._key_index is not None and converts_to_text:
                return format_key_column(cells, self._key_index, keeps_numbers=file_format.is_typed)
            return cells

        batch_bytes = self._choose_batch_bytes(file_format, source_indices)
        batch_slices = table.slice_by_bytes(source_indices, batch_bytes)
        if file_format.is_text and 0 < first_synthetic_position < len(source_indices):
            # A batch that mixes real and synthetic rows is slower to build.
            starts = {first_synthetic_position, *(row_slice.start for row_slice in batch_slices)}
            bounds = [*sorted(starts), len(source_indices)]
            batch_slices = [slice(start, stop) for start, stop in pairwise(bounds)]
        request = WriteRequest(
            file_format=file_format,
            compression=infer_compression(path),
            source_table=table,
            schema=output_types.schema if output_types else table.output_schema or table.schema,
            batch_builders=[partial(build_batch, row_slice) for row_slice in batch_slices],
            batch_peak_bytes=BATCH_MEMORY_FACTOR * batch_bytes,
            origin_builders=[partial(get_origins, row_slice) for row_slice in batch_slices],
            path=path,
        )
        return request, batch_slices

    def _choose_batch_bytes(self, file_format: FileFormat, source_indices: IntArray) -> int:
        """Return the size of a batch for writing the rows at `source_indices` as `file_format`.

        A binary batch is a row group, which shows in the file. Its size therefore must not depend
        on the number of threads.
        """
        context = get_context()
        row_bytes = self._table.mean_row_bytes
        if file_format.is_text:
            thread_count = context.thread_count
            batch_bytes = max(DEFAULT_TEXT_BATCH_ROWS * row_bytes, MIN_TEXT_BATCH_BYTES)
            batch_bytes = max(min(batch_bytes, MAX_TEXT_BATCH_BYTES), MIN_BATCH_ROWS * row_bytes)
            # Even a short output should give every thread a batch.
            bytes_per_thread = len(source_indices) * row_bytes // thread_count + 1
            batch_bytes = min(batch_bytes, max(bytes_per_thread, MIN_TEXT_BATCH_BYTES))
        else:
            thread_count = ROW_GROUP_THREAD_COUNT
            batch_bytes = max(ROW_GROUP_BYTES, MIN_BATCH_ROWS * row_bytes)
        available_bytes = context.budget.output_batch_bytes // thread_count
        descent_count = np.count_nonzero(source_indices[1:] < source_indices[:-1])
        if descent_count > MIN_SCATTERED_FRACTION * len(source_indices):
            scattered_bytes = min(
                self._table.byte_count // SCATTERED_BATCH_COUNT, MAX_SCATTERED_BATCH_BYTES
            )
            return min(max(batch_bytes, scattered_bytes), 2 * available_bytes)
        return min(batch_bytes, available_bytes)

    def _warn_about_infinities(self) -> None:
        """Warn about the columns with an infinite value, which JSON cannot represent."""
        table = self._table
        if table.is_typed:
            infinite_indices = [
                index
                for index in range(len(table.names))
                if any(
                    has_infinity(chunk)
                    for block in table.iter_column_blocks(index)
                    for chunk in block.chunks
                )
            ]
        else:
            labeled_indices = self._result.dataset.labels.labeled_indices
            infinite_indices = [
                index
                for index, column in self._output_types.float_columns.items()
                if np.isinf(column.scaled_values.take(labeled_indices)).any()
            ]
        if infinite_indices:
            names = (quote_text(table.get_display_name(i)) for i in sorted(infinite_indices))
            issue_warning(
                "type-lost",
                f"JSON has no infinity, so {format_list(names)} will hold null instead. "
                "To keep infinite values, write to .parquet or .csv.",
            )

    def _resolve_format(self, path: str) -> FileFormat:
        """Return the format that `path` or the default format names, or else the input's."""
        return infer_format(path, self._default_format) or self._table.file_format

    def _resolve_output_types(self, path: str) -> OutputTypes | None:
        """Return the inferred column types if `path` has a typed format and the input does not.

        Calling this while the writers are built issues its warnings before any file is written.
        """
        if self._resolve_format(path).is_typed and not self._table.is_typed:
            return self._output_types
        return None

    @cached_property
    def _output_types(self) -> OutputTypes:
        """The types of the input's text columns, inferred from the rows of all partitions."""
        dataset = self._result.dataset
        self._table.require_known_encoding("a format with types")
        row_indices = np.sort(np.concatenate(list(dataset.split.by_name.values())))
        return infer_output_types(ColumnParser(dataset.profile, row_indices), dataset.labels)


def _write_file(request: WriteRequest, sink: BinaryIO) -> None:
    """Write the batches of `request` to `sink`, and report that as a stage of the run."""
    get_context().start_stage(f"Writing {request.path}")
    request.file_format.load_function("write")(request, sink)


def estimate_max_output_rows(table: Table, path: str, default_format: str | None) -> float:
    """Return an upper estimate of how many rows of `table` fit in the free disk space at `path`.

    It serves to refuse a sampling strategy whose output cannot fit. `default_format` applies if the
    suffix of `path` names no format.
    """
    file_format = infer_format(path, default_format) or table.file_format
    if table.is_typed or file_format.is_typed or infer_compression(path):
        return get_free_bytes(path) / (table.mean_row_bytes / MAX_COMPRESSION_RATIO)
    text_row_bytes = table.mean_row_bytes - CELL_OVERHEAD_BYTES * len(table.names)
    return get_free_bytes(path) / max(text_row_bytes, MIN_TEXT_ROW_BYTES)


PROBABILITY_DECIMAL_PLACES = 4  # more would overstate the precision of the pilot models


def build_removed_table(result: ResampleResult) -> pa.Table:
    """Return the row number, the step and the label of each real row that `result` removed.

    The rows are ordered by step, and then as in the input. A step that looks for label errors adds
    their probability and a suggested label, and lists the most probable error first.
    """
    label_cells = _build_label_cells(result.dataset)
    tables = [
        _build_step_table(step_result, result.dataset, label_cells)
        for step_result in result.step_results
    ]
    return pa.concat_tables(tables, promote_options="default").combine_chunks()


def _build_step_table(step_result: StepResult, dataset: Dataset, label_cells: pa.Array) -> pa.Table:
    """Return the rows of `dataset` that `step_result` removed, with their `label_cells`."""
    row_indices = step_result.removed_real_indices
    issue_columns = {}
    if issues := step_result.label_issues:
        positions = np.searchsorted(issues.indices, row_indices)
        positions = positions[np.argsort(-issues.error_probabilities[positions], kind="stable")]
        row_indices = issues.indices[positions]
        probabilities = issues.error_probabilities[positions].round(PROBABILITY_DECIMAL_PLACES)
        issue_columns["chance"] = to_arrow(probabilities)
        issue_columns["suggested"] = label_cells.take(to_arrow(issues.suggested_labels[positions]))
    sampler_name = build_string_array([step_result.step.sampler.name])[0]
    columns = {
        "row": to_arrow(dataset.table.compute_row_numbers(row_indices)),
        "step": pa.repeat(sampler_name, len(row_indices)),
        "label": label_cells.take(to_arrow(dataset.labels.codes[row_indices])),
        **issue_columns,
    }
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _build_label_cells(dataset: Dataset) -> pa.Array:
    """Return a cell for each class of `dataset`: its value in a typed target, or else its name."""
    labels = dataset.labels
    if not (dataset.table.is_typed and labels.names_are_cell_values):
        return build_string_array(labels.names)
    example_indices = np.empty(len(labels.names), np.int64)  # any one row of each class
    example_indices[labels.codes[labels.labeled_indices]] = labels.labeled_indices
    cells = combine_chunks(dataset.table.take(example_indices, [dataset.target_index]).column(0))
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
