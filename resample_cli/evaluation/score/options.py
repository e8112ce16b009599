"""The options and requirements of `score`. This imports no NumPy, so that `--help` is quick."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter
from resample_cli.metrics.rounding import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE
from resample_cli.options.declaration import (
    Arguments,
    CommandOption,
    ValueType,
    build_options,
    build_text_type,
    collect_options,
)
from resample_cli.options.table import (
    FORMAT_SECTION,
    INPUT_SECTION,
    OUTPUT_SECTION,
    TABLE_OPTIONS,
    TARGET_SECTION,
    TableOptions,
)
from resample_cli.options.threshold import THRESHOLD_OPTIONS, THRESHOLD_SECTION, ThresholdObjective
from resample_cli.options.value_types import COLUMN, FINITE_NUMBER, LABEL, parse_percentile
from resample_cli.utils.text import quote_text, suggest_names

INTERVALS_SECTION = "Intervals"
COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
METRICS_WITH_INTERVALS = ("pr_auc", "roc_auc", "precision", "recall", "f1", "fpr", "brier", "gain")
REQUIREMENT_METRICS = (
    "cost",
    *(name + suffix for suffix in ("", "_low", "_high") for name in METRICS_WITH_INTERVALS),
)
# A metric name, a comparison operator and a number.
REQUIREMENT_PATTERN = r"\s*([\w-]+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*"


class Requirement(NamedTuple):
    """A bound that a metric must satisfy, such as `pr_auc>=0.6`."""

    metric_name: str  # one of `REQUIREMENT_METRICS`
    comparison: str  # a key of `COMPARISONS`
    bound: float

    @classmethod
    def from_text(cls, text: str) -> Requirement:
        """Return the requirement that `text` states, or raise `UsageError`."""
        match = re.fullmatch(REQUIREMENT_PATTERN, text.lower())
        if not match:
            raise UsageError(
                t"{Parameter('require')} must be a metric and its bound, as in 'pr_auc>=0.6', not "
                t"{quote_text(text)}. In a shell, quote it."
            )
        metric_name, comparison, bound = match.groups()
        metric_name = metric_name.replace("-", "_")
        if metric_name not in REQUIREMENT_METRICS:
            raise UsageError(
                t"{Parameter('require', text)} names the unknown metric {quote_text(metric_name)}. "
                t"{suggest_names(metric_name, REQUIREMENT_METRICS)}"
            )
        return cls(metric_name, comparison, float(bound))

    def is_met_by(self, value: float) -> bool:
        """Return whether `value` satisfies the bound. Within rounding error, they are equal."""
        is_tie = math.isclose(
            value, self.bound, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE
        )
        return bool(COMPARISONS[self.comparison](self.bound if is_tie else value, self.bound))

    def __str__(self) -> str:
        return f"{self.metric_name}{self.comparison}{self.bound:.15g}"


SCORE_COLUMN = build_text_type("[LABEL=]COL")
REQUIREMENT = ValueType("CONDITION", "a metric and its bound", Requirement.from_text)


@dataclass(frozen=True)
class ScoreOptions:
    """The options of `score`, apart from the table's. Each field's help describes it."""

    score_columns: Sequence[str] = CommandOption.declare(
        INPUT_SECTION,
        SCORE_COLUMN,
        "Column of predicted scores; repeatable, with one per class.  [default: probability]",
        name="probability",
        repeatable=True,
        custom_flags=("-p", "--probability"),
    )
    against: Sequence[str] = CommandOption.declare(
        INPUT_SECTION,
        SCORE_COLUMN,
        "Column of a second model's scores, to compare with; repeatable.",
        repeatable=True,
    )
    positive: str | None = CommandOption.declare(
        INPUT_SECTION, LABEL, "The positive class.  [default: the minority, or all]"
    )
    threshold: float | None = CommandOption.declare(
        THRESHOLD_SECTION,
        FINITE_NUMBER,
        "Predict positive at a score of X or more.  [default: 0.5]",
    )
    objective: ThresholdObjective = field(default_factory=ThresholdObjective)
    by: Sequence[str] = CommandOption.declare(
        INPUT_SECTION, COLUMN, "Also score each value of COLUMN; repeatable.", repeatable=True
    )
    requirements: Sequence[Requirement] = CommandOption.declare(
        OUTPUT_SECTION,
        REQUIREMENT,
        "Exit with status 3 unless a condition such as 'pr_auc>=0.6' holds; repeatable. Takes "
        f"cost, {', '.join(METRICS_WITH_INTERVALS)}, and interval bounds such as recall_low.",
        name="require",
        repeatable=True,
    )

    @classmethod
    def from_arguments(cls, arguments: Arguments, has_valid: bool) -> ScoreOptions:
        """Return the checked options for the parsed `arguments`.

        `has_valid` is whether there are validation predictions on which to tune the threshold.
        """
        objective = build_options(ThresholdObjective, arguments)
        options = build_options(cls, arguments, objective=objective)
        if has_valid and options.threshold is not None:
            raise UsageError(
                t"{Parameter('valid')} tunes the threshold, and "
                t"{Parameter('threshold', options.threshold)} fixes it. Keep one."
            )
        only_reports_cost = objective.cost is not None and options.threshold is not None
        if objective.is_given and not (has_valid or only_reports_cost):
            name = next(name for name in THRESHOLD_OPTIONS if name in arguments)
            raise UsageError(
                t"{Parameter(name, arguments[name])} needs validation rows: a threshold is never "
                t"tuned on the rows being scored. Pass {Parameter('valid')} with the model's "
                t"predictions for other rows, or only {Parameter('threshold')}."
            )
        return options


SCORE_OPTIONS: dict[str, CommandOption] = collect_options(ScoreOptions) | THRESHOLD_OPTIONS
# The table options that `score` takes. It makes no split, so `group` and `seed` affect intervals.
SCORE_TABLE_OPTIONS: dict[str, CommandOption] = {
    "group": replace(
        TABLE_OPTIONS["group"],
        section=INTERVALS_SECTION,
        help="Bootstrap rows with the same value of COLUMN as one cluster; repeatable.",
    ),
    "seed": replace(TABLE_OPTIONS["seed"], section=INTERVALS_SECTION),
    **{
        name: option
        for name, option in TABLE_OPTIONS.items()
        if option.section in (TARGET_SECTION, FORMAT_SECTION) or name in ("labels", "weight")
    },
}


def reject_quantile_ranges(options: TableOptions) -> None:
    """Raise `UsageError` if `options` defines the target's classes by quantiles.

    Quantiles of the scored rows would give other classes than the model was trained on.
    """
    for name, bound in (("above", options.above), ("below", options.below)):
        if bound is not None and parse_percentile(bound) is not None:
            raise UsageError(
                t"{Parameter(name, bound)} would take a new percentile from the scored rows, not "
                t"that of train. Give {Parameter(name)} the value that the report of the split "
                t"shows."
            )
    if options.bins is not None and options.bins.isdigit():
        raise UsageError(
            t"{Parameter('bins', int(options.bins))} would take new quantiles from the scored "
            t"rows, not those of train. Give {Parameter('bins')} the edge values that the report "
            t"of the split shows, as in {Parameter('bins', '10,25.5')}."
        )
