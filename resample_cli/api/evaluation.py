"""The `compare`, `inspect` and `score` functions, which return their commands' JSON reports."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from resample_cli.api.calls import (
    ColumnNames,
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
from resample_cli.api.frames import convert_frame
from resample_cli.evaluation.compare.comparison import compare_candidates
from resample_cli.evaluation.compare.options import COMPARE_OPTIONS, CompareOptions
from resample_cli.evaluation.compare.report import build_compare_report
from resample_cli.evaluation.inspection import (
    build_inspect_report,
    build_roles_file,
    inspect_dataset,
)
from resample_cli.evaluation.score.options import SCORE_OPTIONS, SCORE_TABLE_OPTIONS, ScoreOptions
from resample_cli.evaluation.score.report import build_score_report
from resample_cli.evaluation.score.scoring import score_predictions
from resample_cli.models.registry import allow_local_imports
from resample_cli.options.run import RESOURCE_OPTIONS
from resample_cli.options.table import TABLE_OPTIONS, TableOptions
from resample_cli.pipeline.dataset import split_table

COMPARE_KEYWORDS = select_keyword_options(COMPARE_OPTIONS, TABLE_OPTIONS, RESOURCE_OPTIONS)
INSPECT_KEYWORDS = select_keyword_options(TABLE_OPTIONS, RESOURCE_OPTIONS)
SCORE_KEYWORDS = select_keyword_options(
    SCORE_OPTIONS, SCORE_TABLE_OPTIONS, {"jobs": RESOURCE_OPTIONS["jobs"]}
)


@document_keywords(COMPARE_KEYWORDS)
def compare(
    frame: Frame, target: Target, samplers: str | Sequence[str] = (), **options: Any
) -> dict[str, Any]:
    """Cross-validate samplers on the train split, to find the best and the smallest adequate one.

    Args:
        frame: A pandas or Polars DataFrame, or an Arrow table.
        target: The name of the target column.
        samplers: The candidate samplers or chains. By default, a standard set is compared. The
            baselines `none` and `class-weight` are always included.
        **options: The flags of `resample compare` as keywords. `model` may also be an estimator
            with `predict_proba`, `model_options` is a dict of its parameters, and `cost` is a dict
            such as `{"fn": 50, "fp": 1}`. The keywords for the table are as for `resample`.

    Returns:
        The JSON report as a dict. The commands that it recommends are calls of `resample`.

    Raises:
        ResampleError: If the data or an argument is invalid.
    """
    arguments = parse_keywords({"samplers": samplers, **options}, COMPARE_KEYWORDS, frame)
    table_options = build_table_options(target, arguments)
    compare_options = CompareOptions.from_arguments(arguments)
    format_call = partial(_format_resample_call, target, options, table_options)
    with allow_local_imports(compare_options.model), open_python_run(arguments) as context:
        table = convert_frame(frame)
        comparison = compare_candidates(
            split_table(table, table_options, for_folds=True), compare_options
        )
        return export_report(
            build_compare_report(comparison, format_call, get_warnings(context)), table
        )


def _format_resample_call(
    target: Target, keywords: Mapping[str, Any], table_options: TableOptions, chain: str
) -> str:
    """Return the source of a `resample` call with `chain` and the table options in `keywords`."""
    call_arguments = ["frame", repr(target), repr(chain)]
    for name, value in keywords.items():
        if name in TABLE_OPTIONS and not table_options.is_option_unused(TABLE_OPTIONS[name]):
            call_arguments.append(f"{name}={value!r}")
    return f"resample_cli.resample({', '.join(call_arguments)})"


@document_keywords(INSPECT_KEYWORDS)
def inspect(
    frame: Frame, target: Target, *, roles_out: str | Path | None = None, **options: Any
) -> dict[str, Any]:
    """Describe the classes, column roles, missing values, duplicates and leakage of `frame`.

    Args:
        frame: A pandas or Polars DataFrame, or an Arrow table.
        target: The name of the target column, or a list of binary label columns.
        roles_out: A path to write the inferred roles to, for editing and passing as `roles`.
        **options: The split, target, column and resource keywords of `resample`.

    Returns:
        The JSON report as a dict.

    Raises:
        ResampleError: If the data or an argument is invalid.
    """
    arguments = parse_keywords(options, INSPECT_KEYWORDS, frame)
    table_options = build_table_options(target, arguments)
    with open_python_run(arguments) as context:
        table = convert_frame(frame)
        inspection = inspect_dataset(split_table(table, table_options))
        if roles_out is not None:
            Path(roles_out).write_bytes(build_roles_file(inspection))
        return export_report(build_inspect_report(inspection, get_warnings(context)), table)


@document_keywords(SCORE_KEYWORDS)
def score(
    frame: Frame,
    target: Target,
    probability: ColumnNames | Mapping[Hashable, Hashable] = (),
    *,
    valid: Frame = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a model's predictions, with confidence intervals.

    Args:
        frame: The true labels and the scores, for rows that the model was not trained on.
        target: The name of the target column, or a list of binary label columns.
        probability: The name of the score column, or a dict from each label to its column.
        valid: A frame of predictions for other rows, on which the threshold is tuned.
        **options: The flags of `resample score` as keywords. `against` names a second model's
            columns as `probability` does, `cost` is a dict such as `{"fn": 50, "fp": 1}`, and
            `require` takes conditions such as `"pr_auc>=0.6"`.

    Returns:
        The JSON report as a dict. An unmet requirement raises nothing, and makes `passed` false.

    Raises:
        ResampleError: If the data or an argument is invalid.
    """
    arguments = parse_keywords({"probability": probability, **options}, SCORE_KEYWORDS, frame)
    # The `by` of `score` is not the table option of that name.
    table_arguments = {name: arguments[name] for name in SCORE_TABLE_OPTIONS if name in arguments}
    table_options = build_table_options(target, table_arguments)
    score_options = ScoreOptions.from_arguments(arguments, has_valid=valid is not None)
    with open_python_run(arguments) as context:
        table = convert_frame(frame)
        valid_table = None if valid is None else convert_frame(valid)
        result = score_predictions(table, valid_table, table_options, score_options)
        return export_report(build_score_report(result, get_warnings(context)), table)
