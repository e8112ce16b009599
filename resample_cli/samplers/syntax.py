"""Parses a chain, `name:key=value,key=value+name`, into steps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter
from resample_cli.options.declaration import Option
from resample_cli.samplers.registry import REGISTRY
from resample_cli.samplers.spec import SamplerSpec, SamplerType
from resample_cli.utils.text import quote_text, suggest_names

SIZE_OPTIONS = ("ratio", "share", "max", "min", "count", "per-row")


@dataclass(frozen=True)
class Step:
    """One sampler of a chain, with the options that the user gave it."""

    sampler: SamplerSpec
    given_options: dict[str, Any] = field(default_factory=dict)

    @property
    def options(self) -> dict[str, Any]:
        """All of the sampler's options, with defaults. None leaves the choice to the sampler."""
        return {
            name: option.default for name, option in self.sampler.options.items()
        } | self.given_options

    def set_option(self, name: str, text: str) -> None:
        """Parse `text` as the option `name`. Raises `UsageError` if it conflicts with another."""
        option = _get_option(self.sampler, name)
        value = option.parse(text, f"{self.sampler.name}: {name}")
        if option.repeatable:
            self.given_options.setdefault(name, []).append(value)
            if name == "count" and len(set(self.given_options[name])) > len(
                dict(self.given_options[name])
            ):
                raise UsageError(
                    f"{self.sampler.name}: class {quote_text(value[0])} has two counts. Keep one."
                )
        elif self.given_options.setdefault(name, value) != value:
            raise UsageError(f"{self.sampler.name}: {name} is given twice. Keep one.")
        for first, second in combinations(
            [name for name in SIZE_OPTIONS if name in self.given_options], 2
        ):
            if second == "per-row" or (first, second) == ("ratio", "share"):
                raise UsageError(f"{self.sampler.name}: give {first} or {second}, not both.")


def parse_chain(
    text: str, separate_options: Mapping[str, Sequence[str]] | None = None
) -> list[Step]:
    """Return the steps of the chain `text`.

    `separate_options` were given apart from the chain, and each goes to the one step that takes it.
    """
    # A plus sign in 1e+3, or at the end of a label, starts no step.
    steps = [_parse_step(part) for part in re.split(r"\+(?=\s*[A-Za-z])", text)]
    for name, values in (separate_options or {}).items():
        accepting_steps = [step for step in steps if name in step.sampler.options] or steps[:1]
        if values and len(accepting_steps) > 1:
            raise UsageError(
                t"{Parameter(name.replace('-', '_'))} applies to several steps. Put it in the "
                t"chain, as in {accepting_steps[0].sampler.name}:{name}={values[0]}."
            )
        for value in values:
            accepting_steps[0].set_option(name, value)
    return steps


def has_weighting_step(steps: Sequence[Step]) -> bool:
    """Return whether any of `steps` returns weights, without which its rows are biased."""
    return any(step.sampler.returns_weights for step in steps)


def needs_calibration(steps: Sequence[Step]) -> bool:
    """Return whether any of `steps` distorts probabilities beyond a prior correction."""
    return any(step.sampler.needs_calibration for step in steps)


def _parse_step(text: str) -> Step:
    """Return the step in `text`, which has the form `name:key=value,key=value`."""
    name, _, settings = text.strip().partition(":")
    sampler = REGISTRY.get(name.lower())
    if sampler is None:
        raise UsageError(f"There is no sampler {quote_text(name)}. {suggest_names(name, REGISTRY)}")
    step = Step(sampler)
    for setting in filter(None, re.split(r",(?=\s*[A-Za-z_-]+=)", settings)):
        key, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"{name}: write options as key=value, not {quote_text(setting)}.")
        step.set_option(key.strip().replace("_", "-"), value)
    return step


def _get_option(sampler: SamplerSpec, name: str) -> Option:
    """Return the option `name` of `sampler`, or raise a `UsageError` that suggests another."""
    if name in sampler.options:
        return sampler.options[name]
    if name in SIZE_OPTIONS and sampler.sampler_type is SamplerType.CLEAN:
        raise UsageError(
            f"{sampler.name} is a cleaner: the data decides how many rows it removes, so it takes "
            f"no {name}. Chain it, as in {sampler.name}+random-under:ratio=0.5."
        )
    advice = suggest_names(name, sampler.options) if sampler.options else "It takes none."
    raise UsageError(f"{sampler.name} has no option {quote_text(name)}. {advice}")
