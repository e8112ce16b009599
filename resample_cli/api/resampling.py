"""The `resample` function and its result."""

from dataclasses import dataclass
from typing import Any

from resample_cli.api.calls import (
    Frame,
    Target,
    build_table_options,
    document_keywords,
    export_report,
    get_warnings,
    open_python_run,
    parse_keywords,
    select_keyword_options,
)
from resample_cli.api.frames import FrameAdapter, build_input_table, create_frame_adapter
from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter
from resample_cli.options.declaration import build_options, convert_to_strings
from resample_cli.options.run import RESOURCE_OPTIONS, TRAIN_OUTPUT_OPTIONS, TrainOutputOptions
from resample_cli.options.table import TABLE_OPTIONS, WEIGHT_COLUMN_NAME
from resample_cli.pipeline.outputs import build_removed_table
from resample_cli.pipeline.reports.resample import build_resample_report
from resample_cli.pipeline.resampling import ResampleOptions, ResampleResult, resample_table
from resample_cli.samplers.syntax import has_weighting_step, parse_chain

RESAMPLE_KEYWORDS = select_keyword_options(TABLE_OPTIONS, TRAIN_OUTPUT_OPTIONS, RESOURCE_OPTIONS)


@dataclass(frozen=True)
class Result:
    """The output of `resample`. Each frame has the type of the input frame.

    Attributes:
        train: The resampled train rows.
        test: The test rows, unchanged.
        report: The JSON report, as `--report x.json` writes it.
        origin: Per train row, `row` (its 1-based input position, or that of its base row) and
            `synthetic`.
        weights: A column with one `sample_weight` per train row, or None if there are no weights.
        valid: The validation rows, unchanged. It is empty without `valid_size`.
        folds: One `Fold` per cross-validation fold. It is empty without `cv`.
        removed: Per real row that was removed from train, `row` (1-based), `step` and `label`.
    """

    train: Frame
    test: Frame
    report: dict[str, Any]
    origin: Frame
    weights: Any
    valid: Frame
    folds: list[Fold]
    removed: Frame


@dataclass(frozen=True)
class Fold:
    """One fold: its resampled `train` rows, their `weights` or None, and unchanged `valid` rows."""

    train: Frame
    valid: Frame
    weights: Any


@document_keywords(RESAMPLE_KEYWORDS)
def resample(frame: Frame, target: Target, sampler: str, **options: Any) -> Result:
    """Split `frame`, and resample only its train rows.

    Args:
        frame: A pandas or Polars DataFrame, or an Arrow table. It is not modified.
        target: The name of the target column, or a list of binary label columns.
        sampler: A sampler's name, or a chain such as `"smote:k=7+enn"`.
        **options: The command's flags as keywords. A repeatable flag takes a list.
            `test_size=None` holds out no test set, `labels` is `--class`, `add_weight` is True or
            False, `jobs` may be None or -1 for all cores, and `memory` is in bytes. Any other
            keyword goes to the sampler, as in `k=7` or `count={"fraud": 500}`.

    Returns:
        A `Result` with frames of the input's type and dtypes. Real rows keep their index labels.

    Raises:
        ResampleError: If the data or an argument is invalid.
    """
    if isinstance(add_weight := options.get("add_weight"), str):
        raise UsageError(
            t"{Parameter('add_weight', add_weight)} must be True or False: the weights are "
            t"returned in the result's `weights`, and not in a named column."
        )
    keywords = {name: options.pop(name) for name in RESAMPLE_KEYWORDS if name in options}
    sampler_options = {
        name.replace("_", "-"): convert_to_strings(value) for name, value in options.items()
    }
    steps = parse_chain(sampler, sampler_options)
    arguments = parse_keywords(keywords, RESAMPLE_KEYWORDS, frame)
    table_options = build_table_options(target, arguments)
    train_options = build_options(TrainOutputOptions, arguments)
    if not train_options.cv:
        table_options.reject_unused_options()
    weight_name = train_options.resolve_weight_name(has_weighting_step(steps))
    resample_options = ResampleOptions(steps, train_options.shuffle, weight_name, train_options.cv)

    with open_python_run(arguments) as context:
        adapter = create_frame_adapter(frame)
        table = build_input_table(adapter.to_arrow())
        result = resample_table(table, table_options, resample_options)
        full_split = _build_fold(adapter, result)
        folds = [_build_fold(adapter, fold_result) for fold_result in result.folds]
        removed = adapter.convert_table(build_removed_table(result))
        report = export_report(build_resample_report(result, get_warnings(context), {}), table)
    origin_columns = {
        "row": result.resampled.source_indices + 1,
        "synthetic": result.resampled.is_synthetic,
    }
    return Result(
        train=full_split.train,
        test=adapter.take_rows(result, result.dataset.test_indices),
        report=report,
        origin=adapter.build_aligned_frame(full_split.train, origin_columns),
        weights=full_split.weights,
        valid=full_split.valid,
        folds=folds,
        removed=removed,
    )


def _build_fold(adapter: FrameAdapter, result: ResampleResult) -> Fold:
    """Return the train rows, validation rows and weights of `result` as frames of `adapter`."""
    train = adapter.build_train(result)
    valid = adapter.take_rows(result, result.dataset.split.valid)
    weights = result.resampled.weights
    if weights is None:
        return Fold(train, valid, weights=None)
    stale_index = _find_stale_weight_column(result)
    if stale_index is not None:
        train = adapter.replace_column(train, stale_index, weights)
    weight_frame = adapter.build_aligned_frame(train, {WEIGHT_COLUMN_NAME: weights})
    return Fold(train, valid, weight_frame[WEIGHT_COLUMN_NAME])


def _find_stale_weight_column(result: ResampleResult) -> int | None:
    """Return the index of the input's weight column if it has the name of the new weights.

    Its values are out of date after resampling, and a user would fit with them.
    """
    table = result.dataset.table
    input_weight_name = result.dataset.options.weight
    if not (result.weight_name and input_weight_name):
        return None
    index = table.find_column(input_weight_name)
    return index if index in table.find_matching_columns(result.weight_name) else None
