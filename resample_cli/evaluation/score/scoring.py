"""Scores a model's predictions, at a threshold that was not tuned on them."""

from dataclasses import dataclass, replace

import numpy as np

from resample_cli.evaluation.costs import read_error_costs
from resample_cli.evaluation.score.options import ScoreOptions, reject_quantile_ranges
from resample_cli.evaluation.score.overlap import refuse_shared_rows
from resample_cli.evaluation.score.reading import (
    PredictionTable,
    ScoreColumns,
    is_compare_output,
    parse_score_columns,
    read_compare_positive,
)
from resample_cli.exceptions import DataError, UsageError
from resample_cli.io.table import Table
from resample_cli.messages import Parameter
from resample_cli.metrics.intervals import BayesianBootstrap, ScoreDraws
from resample_cli.metrics.scores import DEFAULT_THRESHOLD, Prediction, Scorer
from resample_cli.metrics.thresholds import choose_threshold
from resample_cli.options.table import TableOptions
from resample_cli.options.threshold import ThresholdObjective
from resample_cli.runtime.context import get_context
from resample_cli.runtime.warnings import issue_warning
from resample_cli.samplers.classes import find_class
from resample_cli.schema.split_columns.groups import find_subgroups
from resample_cli.utils.arrays import FloatArray, IntArray
from resample_cli.utils.random_streams import RandomStream, create_rng
from resample_cli.utils.text import format_list, quote_text

NEGATIVE, POSITIVE = range(2)  # the labels of a binary prediction
RANDOM_ROC_AUC = 0.5
MAX_SUBGROUP_COUNT = 1000  # per column, since each subgroup needs a bootstrap of its own
# The limits of the warning that the scores are those of the predicted label.
MIN_CHECKED_ROW_COUNT = 20  # fewer scores may all be high by coincidence
MAX_RATE_EXCESS = 0.1  # of the mean score over the observed rate
MAX_FLOOR_DISTANCE = 0.05  # of a score from 1 / class count
MIN_NEAR_FLOOR_COUNT = 6  # the tail of a dominant class often ends there with fewer scores


@dataclass(frozen=True)
class ModelEvaluation:
    """One model's predictions for a set of rows."""

    columns: ScoreColumns
    prediction: Prediction
    threshold: float | None  # None for a macro average, or for raw scores without a given one
    has_probabilities: bool  # all its scores are between 0 and 1
    draws: ScoreDraws | None = None  # None if the rows lack positives or negatives


@dataclass(frozen=True)
class SubgroupEvaluation:
    """The models' predictions for the rows that have one `value` in one `column`."""

    column: str
    value: str
    models: list[ModelEvaluation]


@dataclass(frozen=True)
class TargetEvaluation:
    """The models' predictions for a target, or for one label of a multilabel target."""

    data: PredictionTable
    options: ScoreOptions
    positive: str | None  # None for a macro average over all classes
    scorer: Scorer
    threshold_source: str | None  # "valid", "given" or "default"; None without a threshold
    costs: FloatArray | None  # of misclassifying each row
    models: list[ModelEvaluation]  # the second, if any, is that of `options.against`
    subgroups: list[SubgroupEvaluation]
    label_count: int | None = None  # of a multilabel target, including labels without scores


def score_predictions(
    table: Table, valid: Table | None, table_options: TableOptions, options: ScoreOptions
) -> list[TargetEvaluation]:
    """Return the evaluation of the predictions in `table`: one per label if it is multilabel.

    `table_options` name the target, and `options` the scores. If there is a table of `valid`
    predictions, the thresholds are tuned on it.
    """
    reject_quantile_ranges(table_options)
    get_context().start_stage("Scoring")
    data = PredictionTable.from_table(table, table_options)
    model_columns = [parse_score_columns(table, options.score_columns)]
    if options.against:
        model_columns.append(parse_score_columns(table, options.against))
    valid_data = None
    if valid is not None:
        valid_data = PredictionTable.from_table(valid, replace(table_options, group=()))

    if data.labels.label_sets is not None:
        label_names = data.labels.label_sets.names
        return _evaluate_labels(data, valid_data, label_names, model_columns, options)
    if len(model_columns[0]) > 2:
        data = data.add_absent_classes(filter(None, model_columns[0]))
    options = replace(options, positive=options.positive or read_compare_positive(table))
    return [_evaluate_target(data, valid_data, model_columns, options)]


def _evaluate_labels(
    data: PredictionTable,
    valid_data: PredictionTable | None,
    label_names: list[str],
    model_columns: list[ScoreColumns],
    options: ScoreOptions,
) -> list[TargetEvaluation]:
    """Evaluate as a binary target each of the `label_names` that the first model has scores for.

    If `options.positive` names a label, only that one is evaluated.
    """
    requested = [options.positive] if options.positive else list(filter(None, model_columns[0]))
    if not requested:
        raise UsageError(
            t"The target has several labels per row. Name the scores of each label in "
            t"{Parameter('probability')}, as LABEL=COLUMN."
        )
    evaluations = []
    for requested_name in requested:
        name = label_names[find_class(label_names, requested_name)]
        label_columns: list[ScoreColumns] = [
            {None: _find_positive_column(label_names, columns, name)} for columns in model_columns
        ]
        evaluation = _evaluate_target(
            data.select_label(name),
            None if valid_data is None else valid_data.select_label(name),
            label_columns,
            replace(options, positive=name),
        )
        evaluations.append(replace(evaluation, label_count=len(label_names)))
    return evaluations


def _evaluate_target(
    data: PredictionTable,
    valid_data: PredictionTable | None,
    model_columns: list[ScoreColumns],
    options: ScoreOptions,
) -> TargetEvaluation:
    """Evaluate each model of `model_columns` on the main rows of `data`, and on each subgroup."""
    positive = _choose_positive_class(data, model_columns[0], options)
    if positive:
        _require_positive_rows(data, positive)
        scorer = Scorer([NEGATIVE, POSITIVE], POSITIVE)
        models = [
            _read_binary_model(data, valid_data, columns, positive, options)
            for columns in model_columns
        ]
    else:
        _refuse_multiclass_threshold(valid_data is not None, options.threshold)
        scorer = Scorer(list(range(len(data.labels.names))), positive=None)
        models = [_read_multiclass_model(data, columns) for columns in model_columns]

    subgroup_indices = _find_subgroup_indices(data, options)
    main_models, *subgroup_models = get_context().map(
        lambda row_indices: _bootstrap_models(data, models, scorer, row_indices),
        [data.main_indices, *subgroup_indices.values()],
    )
    _warn_if_reversed(main_models[0])
    return TargetEvaluation(
        data=data,
        options=options,
        positive=positive,
        scorer=scorer,
        threshold_source=_get_threshold_source(models[0], valid_data is not None, options),
        costs=_read_costs(data, models[0].prediction, options.objective),
        models=main_models,
        subgroups=[
            SubgroupEvaluation(column, value, evaluations)
            for (column, value), evaluations in zip(subgroup_indices, subgroup_models, strict=True)
        ],
    )


def _choose_positive_class(
    data: PredictionTable, columns: ScoreColumns, options: ScoreOptions
) -> str | None:
    """Return the name of the one class to score, or None to average over all classes.

    It is the first of: `options.positive`, the class of the only entry of `columns`, the rare range
    of a numeric target, and the minority of two classes.
    """
    class_names = data.labels.names
    column_class = next(iter(columns)) if len(columns) == 1 else None
    requested_name = options.positive or column_class or data.labels.rare_range
    if requested_name is not None:
        return class_names[find_class(class_names, requested_name)]
    if len(class_names) == 2:
        counts = dict(zip(class_names, np.bincount(data.labels.codes).tolist(), strict=True))
        # A tie goes to the name that sorts last, such as "1" or "yes".
        return min(sorted(class_names, reverse=True), key=counts.__getitem__)
    if len(columns) == 1:
        raise UsageError(
            t"There are {len(class_names):,} classes ({format_list(map(quote_text, class_names))}),"
            t" and one column of scores. Name its class with {Parameter('positive')}, or give each "
            t"class a column, as LABEL=COLUMN."
        )
    return None


def _require_positive_rows(data: PredictionTable, positive: str) -> None:
    """Raise `DataError` if no row of `data` is of the class `positive`."""
    if not (data.labels.codes == data.labels.names.index(positive)).any():
        raise DataError(
            t"{data.table.source_name} has no row of class {quote_text(positive)}. Choose another "
            t"class with {Parameter('positive')}."
        )


def _refuse_multiclass_threshold(has_valid: bool, threshold: float | None) -> None:
    """Raise `UsageError` if a `threshold` is given, or would be tuned since `has_valid`."""
    if has_valid or threshold is not None:
        parameter = Parameter("valid") if has_valid else Parameter("threshold", threshold)
        raise UsageError(
            t"{parameter} sets the threshold of one class, but all classes are scored. Name one "
            t"with {Parameter('positive')}."
        )


def _read_multiclass_model(data: PredictionTable, columns: ScoreColumns) -> ModelEvaluation:
    """Return the model whose scores for every class are in `columns` of `data`."""
    prediction = data.read_multiclass_prediction(columns)
    has_probabilities = _is_in_unit_interval(prediction.probabilities)
    return ModelEvaluation(columns, prediction, threshold=None, has_probabilities=has_probabilities)


def _read_binary_model(
    data: PredictionTable,
    valid_data: PredictionTable | None,
    columns: ScoreColumns,
    positive: str,
    options: ScoreOptions,
) -> ModelEvaluation:
    """Return the model whose scores for the class `positive` are among `columns` of `data`.

    Its threshold is tuned on `valid_data`, or given in `options`, or the default for probabilities.
    """
    column = _find_positive_column(data.labels.names, columns, positive)
    prediction = data.read_binary_prediction(column, positive)
    has_probabilities = _is_in_unit_interval(prediction.probabilities[:, POSITIVE])
    if has_probabilities:
        _warn_if_predicted_label_scores(prediction, column, positive, len(data.labels.names))

    threshold: float | None
    if valid_data is not None:
        valid_prediction = valid_data.read_binary_prediction(column, positive)
        refuse_shared_rows(data.table, prediction, valid_data.table, valid_prediction)
        threshold = _tune_threshold(valid_data, valid_prediction, column, options.objective)
    elif options.threshold is not None:
        threshold = data.convert_threshold(column, options.threshold)
    else:
        threshold = DEFAULT_THRESHOLD if has_probabilities else None
    return ModelEvaluation({positive: column}, prediction, threshold, has_probabilities)


def _find_positive_column(class_names: list[str], columns: ScoreColumns, positive: str) -> str:
    """Return the entry of `columns` for `positive`, which is one of `class_names`."""
    column_by_class = {
        positive if name is None else class_names[find_class(class_names, name)]: column
        for name, column in columns.items()
    }
    if positive not in column_by_class:
        raise UsageError(
            f"Class {quote_text(positive)} is scored, but has no column of scores. Name one, as "
            "LABEL=COLUMN."
        )
    return column_by_class[positive]


def _is_in_unit_interval(scores: FloatArray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def _tune_threshold(
    valid_data: PredictionTable, prediction: Prediction, column: str, objective: ThresholdObjective
) -> float:
    """Return the best threshold for `objective` on `prediction`, from `column` of `valid_data`."""
    costs = _read_costs(valid_data, prediction, objective)
    main_prediction = prediction.take(valid_data.main_indices)
    threshold = choose_threshold(main_prediction, POSITIVE, objective, costs)
    if not threshold.meets_objective:
        issue_warning(
            "goal-missed",
            t"No threshold on {quote_text(column)} reaches "
            t"{Parameter('min_precision', objective.min_precision)}, so the one with the highest "
            t"precision is used.",
        )
    return threshold.value


def _get_threshold_source(
    model: ModelEvaluation, has_valid: bool, options: ScoreOptions
) -> str | None:
    """Return where the threshold of `model` came from, or None if it has no threshold."""
    if model.threshold is None:
        return None
    if has_valid:
        return "valid"
    return "default" if options.threshold is None else "given"


def _read_costs(
    data: PredictionTable, prediction: Prediction, objective: ThresholdObjective
) -> FloatArray | None:
    """Return each row's cost of an error per unit of `data.weights`, if `objective` has costs."""
    costs = read_error_costs(data.parser, objective, prediction.labels, POSITIVE)
    return None if costs is None else costs * data.weight_scale


def _find_subgroup_indices(
    data: PredictionTable, options: ScoreOptions
) -> dict[tuple[str, str], IntArray]:
    """Return the row indices of each (column, value) pair of the columns in `options.by`.

    In the output of `compare`, each candidate is a subgroup too, and those come first.
    """
    table = data.table
    sampler_indices = [table.find_column("sampler")] if is_compare_output(table) else []
    subgroup_indices = {}
    for column_index in dict.fromkeys([*sampler_indices, *map(table.find_column, options.by)]):
        is_sampler_column = column_index in sampler_indices
        row_indices = data.labels.labeled_indices if is_sampler_column else data.main_indices
        subgroups = find_subgroups(data.parser.profile, [column_index], row_indices)
        column = table.get_display_name(column_index)
        if len(subgroups) > MAX_SUBGROUP_COUNT:
            raise DataError(
                t"{Parameter('by', column)} has {len(subgroups):,} distinct values, and the limit "
                t"is {MAX_SUBGROUP_COUNT:,}. Choose a column with fewer."
            )
        for (value,), positions in subgroups.items():
            subgroup_indices[column, value] = row_indices[positions]
    return subgroup_indices


def _bootstrap_models(
    data: PredictionTable, models: list[ModelEvaluation], scorer: Scorer, row_indices: IntArray
) -> list[ModelEvaluation]:
    """Return `models` restricted to `row_indices` of `data`, with paired bootstrap draws."""
    group_ids = np.unique(data.group_ids[row_indices], return_inverse=True)[1]
    rng = create_rng(data.parser.options.seed, RandomStream.INTERVALS)
    bootstrap = BayesianBootstrap(group_ids, rng)
    evaluations = []
    for model in models:
        prediction = model.prediction.take(row_indices)
        draws = None
        if scorer.find_scored_classes(prediction):
            draws = bootstrap.draw_scores(scorer, prediction, model.threshold)
        evaluations.append(replace(model, prediction=prediction, draws=draws))
    return evaluations


def _warn_if_reversed(model: ModelEvaluation) -> None:
    """Warn if the ROC-AUC of `model` is significantly below that of random scores."""
    if model.draws is None:
        return
    _, upper_bound = model.draws.metrics["roc_auc"].compute_interval()
    if upper_bound < RANDOM_ROC_AUC:
        issue_warning(
            "scores-reversed",
            t"The scores rank the rows worse than random scores would. If they are those of "
            t"another class, name it with {Parameter('positive')}.",
        )


def _warn_if_predicted_label_scores(
    prediction: Prediction, column: str, positive: str, class_count: int
) -> None:
    """Warn if `column` seems to hold the probability of each row's predicted label.

    That probability is never below 1 / `class_count`. Nor may that of a dominant `positive` class
    be, but then its mean matches the class's rate, and it does not stop abruptly at that floor.
    """
    scores = prediction.probabilities[:, POSITIVE]
    floor = 1 / class_count
    if len(scores) < MIN_CHECKED_ROW_COUNT or scores.min() < floor:
        return
    if np.median(scores) <= DEFAULT_THRESHOLD:
        return
    predicted_rate = prediction.compute_predicted_rate(POSITIVE)
    rate_excess = predicted_rate - prediction.compute_observed_rate(POSITIVE)
    near_floor_count = np.count_nonzero(scores < floor + MAX_FLOOR_DISTANCE)
    if rate_excess > MAX_RATE_EXCESS or near_floor_count >= MIN_NEAR_FLOOR_COUNT:
        issue_warning(
            "predicted-label-score",
            f"No score in {quote_text(column)} is below {floor:.3g}, so it may be the probability "
            "of each row's predicted label, and the metrics would be wrong. Give the probability "
            f"of class {quote_text(positive)}: with two classes, 1 - score where the other class "
            "is predicted.",
        )
