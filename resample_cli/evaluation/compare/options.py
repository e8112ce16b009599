"""The options and candidates of `compare`. This imports no NumPy, so that `--help` is quick."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter
from resample_cli.models.registry import DEFAULT_MODEL, MODEL_FAMILIES, get_model_family
from resample_cli.options.declaration import (
    SWITCH,
    Arguments,
    CommandOption,
    ValueType,
    build_integer_type,
    build_number_type,
    build_options,
    collect_options,
)
from resample_cli.options.table import INPUT_SECTION
from resample_cli.options.threshold import THRESHOLD_OPTIONS, ThresholdObjective
from resample_cli.options.value_types import LABEL
from resample_cli.samplers.registry import REGISTRY
from resample_cli.samplers.syntax import Step, has_weighting_step, parse_chain

MODEL_SECTION = "Model"
SCORING_SECTION = "Scoring"

# The names of the two baselines.
NO_RESAMPLING = "none"
CLASS_WEIGHT = "class-weight"

DEFAULT_SAMPLERS = ("random-under", "random-over", "smote", "tomek", "enn")
DEFAULT_KEPT_FRACTIONS = (0.1, 0.3)  # of the majority, for weighted-under and hard-under
SMALLEST_KEPT_FRACTION = 0.03
# The smallest fraction is tried only if it keeps this many rows per minority row. With fewer, it
# almost never stays within the tolerance.
MIN_KEPT_PER_MINORITY_ROW = 4
DEFAULT_FOLD_COUNT = 5
DEFAULT_TOLERANCE = 0.02
# Each fold or draw fits every candidate, so a count above these limits is most likely a typo.
MAX_FOLD_COUNT = 1000
MAX_REPEAT_COUNT = 1000
MAX_BOOTSTRAP_COUNT = 10_000
PYTHON_CONSTANTS = {"true": True, "false": False, "none": None}


def _parse_model_option(text: str) -> dict[str, Any]:
    """Return `KEY=VALUE` as a dict. The value is a Python literal if possible, or else a string."""
    key, equals_sign, value = text.partition("=")
    key, literal = key.strip(), value.strip()
    if not (equals_sign and key):
        raise ValueError(text)
    if literal.lower() in PYTHON_CONSTANTS:
        return {key: PYTHON_CONSTANTS[literal.lower()]}
    try:
        return {key: ast.literal_eval(literal)}
    except ValueError, SyntaxError:
        return {key: value}


def _check_estimator(estimator: Any) -> Any:
    """Return `estimator`. None is rejected, since it would silently select the default model."""
    if estimator is None:
        raise ValueError(estimator)
    return estimator


def _convert_model_options(model_options: Any) -> dict[str, Any]:
    if not isinstance(model_options, Mapping):
        raise ValueError(model_options)
    return dict(model_options)


def _merge_model_options(mappings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the union of `mappings`, and reject a key that has two different values."""
    merged: dict[str, Any] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            if key in merged and merged[key] != value:
                raise UsageError(
                    t"{Parameter('model_options')} gives {key} two values, {merged[key]!r} and "
                    t"{value!r}. Keep one."
                )
            merged[key] = value
    return merged


def _parse_fraction(text: str) -> float:
    """Return 0.05 for the `text` 0.05 or 5%."""
    return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)


SAMPLER_CHAIN = ValueType("SAMPLER", "a sampler or a chain", str, tuple(REGISTRY))
MODEL = ValueType("MODEL", "a model name or an estimator", str, convert=_check_estimator)
MODEL_OPTION = ValueType(
    "K=V",
    t"KEY=VALUE pairs, as in {Parameter('model_options', {'max_depth': 4})}",
    _parse_model_option,
    convert=_convert_model_options,
)
TOLERANCE = build_number_type(
    "FRACTION",
    "a fraction from 0 and below 1, such as 0.05",
    lambda fraction: 0 <= fraction < 1,
    _parse_fraction,
)


@dataclass(frozen=True)
class CompareOptions:
    """The options of `compare`, apart from the table's. Each field's help describes it."""

    samplers: Sequence[str] = CommandOption.declare(
        INPUT_SECTION,
        SAMPLER_CHAIN,
        f"A candidate sampler or chain; repeatable.  [default: {', '.join(DEFAULT_SAMPLERS)}, and "
        "weighted-under or hard-under at two or three fractions]",
        repeatable=True,
        custom_flags=("-s", "--sampler"),
    )
    model: Any = CommandOption.declare(  # Python also takes an estimator
        MODEL_SECTION, MODEL, f"{', '.join(MODEL_FAMILIES)} or module:Class.", DEFAULT_MODEL
    )
    model_options: Mapping[str, Any] = CommandOption.declare(
        MODEL_SECTION,
        MODEL_OPTION,
        "Set a parameter of the model; repeatable.",
        frozendict(),
        repeatable=True,
        custom_flags=("--model-option",),
    )
    folds: int | None = CommandOption.declare(
        SCORING_SECTION,
        build_integer_type(2, MAX_FOLD_COUNT),
        f"Number of cross-validation folds.  [default: {DEFAULT_FOLD_COUNT}]",
    )
    repeats: int | None = CommandOption.declare(
        SCORING_SECTION,
        build_integer_type(1, MAX_REPEAT_COUNT),
        "Repeat the cross-validation N times.  "
        "[default: 1; without --folds, up to 4 for a small minority]",
    )
    bootstrap: int | None = CommandOption.declare(
        SCORING_SECTION,
        build_integer_type(2, MAX_BOOTSTRAP_COUNT),
        "Use N bootstrap samples, scored out of bag, instead of folds.",
        conflicts={
            "folds": "bootstrap samples replace the folds",
            "repeats": "bootstrap samples replace the folds",
            "time": "bootstrap samples ignore the time order",
        },
    )
    positive: str | None = CommandOption.declare(
        SCORING_SECTION, LABEL, "The positive class.  [default: the minority, or all]"
    )
    objective: ThresholdObjective = field(default_factory=ThresholdObjective)
    no_race: bool = CommandOption.declare(
        SCORING_SECTION, SWITCH, "Disable racing: fit every candidate on all folds and rows."
    )
    tolerance: float = CommandOption.declare(
        SCORING_SECTION,
        TOLERANCE,
        "Fraction of the baseline's PR-AUC that a smaller train set may lose.",
        DEFAULT_TOLERANCE,
    )

    @classmethod
    def from_arguments(cls, arguments: Arguments) -> CompareOptions:
        """Return the checked options for the parsed `arguments`, which include the table's."""
        model_options = _merge_model_options(arguments.get("model_options", ()))
        options = build_options(
            cls,
            {**arguments, "model_options": model_options},
            objective=build_options(ThresholdObjective, arguments),
        )
        if "time" in arguments and (options.repeats or 1) > 1:
            raise UsageError(
                t"{Parameter('repeats', options.repeats)} has no effect with "
                t"{Parameter('time', arguments['time'])}: folds by time are the same in each "
                t"repeat. Drop {Parameter('repeats')}."
            )
        return options

    def __post_init__(self) -> None:
        # Both raise for an invalid name, so that the error comes before the input is read.
        get_model_family(self.model)
        build_candidates(self.samplers)


COMPARE_OPTIONS: dict[str, CommandOption] = collect_options(CompareOptions) | THRESHOLD_OPTIONS


@dataclass(frozen=True)
class Candidate:
    """A sampler chain or a baseline that `compare` scores."""

    name: str
    steps: list[Step]
    uses_class_weights: bool = False  # whether class weights give every class the same total weight

    @property
    def needs_weights(self) -> bool:
        return self.uses_class_weights or has_weighting_step(self.steps)


def choose_default_chains(
    rows_per_minority_row: float, is_forest: bool, takes_weights: bool
) -> list[str]:
    """Return the chains to compare if the user names none.

    `is_forest` and `takes_weights` describe the model, and select the under-samplers.
    `rows_per_minority_row`, the imbalance, decides whether the smallest fraction is tried.
    """
    fractions = list(DEFAULT_KEPT_FRACTIONS)
    if SMALLEST_KEPT_FRACTION * rows_per_minority_row >= MIN_KEPT_PER_MINORITY_ROW:
        fractions.insert(0, SMALLEST_KEPT_FRACTION)
    under_samplers = []
    if not is_forest:  # a forest loses more on a weighted sample than on a uniform one
        under_samplers.append("weighted-under")
    if is_forest or not takes_weights:
        under_samplers.append("hard-under")
    chains = [f"{name}:share={fraction}" for name in under_samplers for fraction in fractions]
    return [*DEFAULT_SAMPLERS, *chains]


def build_candidates(chains: Iterable[str]) -> list[Candidate]:
    """Return the two baselines, `none` first, and then a candidate for each distinct chain."""
    candidates = [
        Candidate(NO_RESAMPLING, []),
        Candidate(CLASS_WEIGHT, [], uses_class_weights=True),
    ]
    for chain in dict.fromkeys(map(str.strip, chains)):
        if chain not in (NO_RESAMPLING, CLASS_WEIGHT):
            candidates.append(Candidate(chain, parse_chain(chain)))
    return candidates
