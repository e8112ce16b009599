"""The options that define what a decision threshold optimizes."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter
from resample_cli.options.declaration import (
    CommandOption,
    ValueType,
    build_number_type,
    collect_options,
)

THRESHOLD_SECTION = "Threshold"
DEFAULT_COSTS = {"fn": 1, "fp": 1}  # of a false negative and of a false positive
SINGLE_OBJECTIVE_REASON = "a threshold has one objective"

type Cost = float | str  # a constant, or the name of the column that has each row's cost


def _parse_costs(text: str) -> dict[str, Cost]:
    """Return the costs in a `text` such as `fn=50,fp=1`. A column name may contain commas."""
    costs: dict[str, Cost] = {}
    for assignment in re.split(r",(?=\s*\w+\s*=)", text):
        name, equals_sign, cost = map(str.strip, assignment.partition("="))
        if not equals_sign or name.lower() in costs:
            raise ValueError(text)
        try:
            costs[name.lower()] = float(cost)
        except ValueError:
            costs[name.lower()] = cost
    return _complete_costs(costs)


def _complete_costs(costs: Any) -> dict[str, Cost]:
    """Return the mapping `costs`, checked, with the default for a cost that it omits."""
    if not isinstance(costs, Mapping):
        raise ValueError(costs)
    if not (costs.keys() <= DEFAULT_COSTS.keys() and all(map(_is_valid_cost, costs.values()))):
        raise UsageError(
            t"{Parameter('cost', costs)} is invalid. {Parameter('cost')} takes fn, the cost of a "
            t"false negative, and fp, that of a false positive, each above 0 or a column name."
        )
    return {**DEFAULT_COSTS, **costs}


def _is_valid_cost(cost: Any) -> bool:
    """Return whether `cost` is a non-empty column name or a positive finite number."""
    if isinstance(cost, str):
        return bool(cost)
    return isinstance(cost, Real) and 0 < float(cost) < math.inf


RATE = build_number_type("X", "above 0 and at most 1", lambda rate: 0 < rate <= 1)
COSTS = ValueType(
    "fn=X,fp=Y",
    t"one cost per error type, as in {Parameter('cost', {'fn': 50, 'fp': 1})}",
    _parse_costs,
    convert=_complete_costs,
)


@dataclass(frozen=True)
class ThresholdObjective:
    """What a decision threshold optimizes. If no field is set, it maximizes F1."""

    min_precision: float | None = CommandOption.declare(
        THRESHOLD_SECTION,
        RATE,
        "Maximize recall at a precision of at least X.",
        conflicts=dict.fromkeys(["min_recall", "cost"], SINGLE_OBJECTIVE_REASON),
    )
    min_recall: float | None = CommandOption.declare(
        THRESHOLD_SECTION,
        RATE,
        "Maximize precision at a recall of at least X.",
        conflicts={"cost": SINGLE_OBJECTIVE_REASON},
    )
    cost: Mapping[str, Cost] | None = CommandOption.declare(
        THRESHOLD_SECTION,
        COSTS,
        "Minimize the cost of false negatives and false positives; each is a number or a column.",
    )

    @property
    def is_given(self) -> bool:
        return self != ThresholdObjective()


THRESHOLD_OPTIONS: dict[str, CommandOption] = collect_options(ThresholdObjective)
