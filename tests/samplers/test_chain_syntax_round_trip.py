"""A random chain parses to the steps that it was built from. Set `SEEDS=500` to try more."""

import os
import random

import pytest

from resample_cli.samplers.registry import SAMPLER_SPECS
from resample_cli.samplers.spec import SamplerType
from resample_cli.samplers.syntax import SIZE_OPTIONS, parse_chain


def generate_step(rng, sampler):
    """Return the text of one step of `sampler` with random options, and their parsed values."""
    options = {}
    assignments = []
    for option in sampler.own_options:
        if option.name in (*SIZE_OPTIONS, "classes"):
            continue
        number_text = "2" if option.value_type.metavar == "N" else "0.1e+0"
        text = rng.choice(option.value_type.choices or [number_text])
        options[option.name] = option.value_type.parse(text)
        assignments.append(f"{option.name}={text}")
    if sampler.sampler_type in (SamplerType.OVER, SamplerType.UNDER):
        label = rng.choice(["yes", "50+", ">=5", "x:y", "é 1"])
        options["count"] = [(label, 7)]
        assignments.append(f"count={label}=7")
    return f"{sampler.name}:{','.join(rng.sample(assignments, len(assignments)))}", options


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 15))))
def test_random_chain_parses_to_its_samplers_and_options(seed):
    rng = random.Random(seed)
    samplers = rng.choices(SAMPLER_SPECS, k=rng.randrange(1, 4))
    texts, expected_options = zip(*(generate_step(rng, spec) for spec in samplers), strict=True)
    steps = parse_chain("+".join(texts))
    assert [step.sampler for step in steps] == samplers
    assert [step.given_options for step in steps] == list(expected_options)
