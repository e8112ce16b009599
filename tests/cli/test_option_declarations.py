"""One declaration gives an option's flag, its Python keyword, its checks and its error text."""

import ast
import inspect
import pickle
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import CUSTOMERS, ROOT, make_blobs, read_rows

import resample_cli
from resample_cli import ResampledClassifier, ResampleError, Sampler
from resample_cli.api.calls import parse_keywords
from resample_cli.api.evaluation import COMPARE_KEYWORDS, INSPECT_KEYWORDS, SCORE_KEYWORDS
from resample_cli.api.resampling import RESAMPLE_KEYWORDS
from resample_cli.cli.command import DeclaredCommand
from resample_cli.cli.root import root
from resample_cli.cli.sample import build_sampler_command
from resample_cli.cli.spelling import format_option
from resample_cli.exceptions import UsageError
from resample_cli.messages import Parameter, format_keyword
from resample_cli.options.declaration import (
    CommandOption,
    build_integer_type,
    build_options,
    collect_options,
)
from resample_cli.samplers.registry import REGISTRY

FRAME = make_blobs((60, 20))
COMMANDS = [*root.commands.values(), *map(build_sampler_command, REGISTRY)]


def find_parameter_names():
    """Return each literal name that the source passes to `Parameter`, with one file that does."""
    names = {}
    for path in (ROOT / "resample_cli").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            is_parameter = isinstance(node, ast.Call) and ast.unparse(node.func) == "Parameter"
            if is_parameter and node.args and isinstance(node.args[0], ast.Constant):
                names[node.args[0].value] = path.name
    return names


def test_every_parameter_in_the_source_names_an_option_or_a_keyword():
    known_names = {parameter.name for command in COMMANDS for parameter in command.params}
    for function in (Sampler, Sampler.fit_resample, ResampledClassifier):
        known_names.update(inspect.signature(function).parameters)
    used_names = find_parameter_names()
    assert {"test_size", "model_options"} <= used_names.keys()
    assert {name: used_names[name] for name in used_names.keys() - known_names} == {}


def test_every_option_is_formatted_as_one_of_its_flags():
    options = [
        parameter
        for command in COMMANDS
        for parameter in command.params
        if parameter.param_type_name == "option"
    ]
    assert len(options) > 100
    assert [
        option.name
        for option in options
        if format_option(Parameter(option.name)) not in option.opts
    ] == []


@pytest.mark.parametrize(
    ("parameter", "option_text", "keyword_text"),
    [
        (Parameter("test_size"), "--test-size", "`test_size`"),
        (Parameter("test_size", 0.2), "--test-size 0.2", "test_size=0.2"),
        (Parameter("test_size", None), "--no-split", "test_size=None"),
        (Parameter("no_group", True), "--no-group", "no_group=True"),
        (Parameter("time", "signed up"), "--time 'signed up'", "time='signed up'"),
        (Parameter("labels", ["a", "b"]), "--class a --class b", "labels=['a', 'b']"),
        (Parameter("samplers", ["enn"]), "--sampler enn", "samplers=['enn']"),
        (Parameter("delimiter", "\t"), "--delimiter tab", "delimiter='\\t'"),
        (Parameter("cost", {"fn": 5, "fp": 1}), "--cost fn=5,fp=1", "cost={'fn': 5, 'fp': 1}"),
        (
            Parameter("model_options", {"a": 1, "b": 2}),
            "--model-option a=1 --model-option b=2",
            "model_options={'a': 1, 'b': 2}",
        ),
    ],
)
def test_each_interface_formats_a_parameter_in_its_syntax(parameter, option_text, keyword_text):
    assert format_option(parameter) == option_text
    assert format_keyword(parameter) == keyword_text


def test_error_exposes_its_parameters_and_survives_pickling():
    with pytest.raises(ResampleError) as caught:
        resample_cli.resample(FRAME, "y", "none", gap="3d")
    restored = pickle.loads(pickle.dumps(caught.value))
    for error in (caught.value, restored):
        assert type(error) is UsageError
        assert error.parameters == [Parameter("gap", "3d"), Parameter("time"), Parameter("time")]
        assert str(error).startswith("gap='3d' has no effect without `time`.")
        assert error.message.render(format_option).startswith(
            "--gap 3d has no effect without --time"
        )


@pytest.mark.parametrize(
    ("name", "value", "expected_text"),
    [
        ("folds", 1, "an integer from 2 to 1,000, not"),
        ("folds", 1001, "an integer from 2 to 1,000, not"),
        ("folds", 2.5, "an integer from 2 to 1,000, not"),
        ("repeats", 0, "an integer from 1 to 1,000, not"),
        ("bootstrap", 10_001, "an integer from 2 to 10,000, not"),
        ("tolerance", 1, "a fraction from 0 and below 1"),
        ("min_recall", 0, "above 0 and at most 1"),
        ("jobs", -2, "an integer from 1 to 1,024"),
        ("memory", 0, "a number of bytes"),
    ],
)
def test_both_interfaces_apply_the_same_bounds(refusal, name, value, expected_text):
    flag = f"--{name.replace('_', '-')}"
    error = refusal(f"compare {CUSTOMERS} -t churned {flag}={value}", 2)
    assert f"{flag} must be {expected_text}" in error
    with pytest.raises(ResampleError, match=re.escape(f"`{name}` must be {expected_text}")):
        resample_cli.compare(FRAME, "y", **{name: value})


@pytest.mark.parametrize(
    ("keywords", "expected_text"),
    [
        ({"bootstrap": 5, "folds": 3}, "bootstrap=5 cannot be used with folds=3"),
        ({"bootstrap": 5, "repeats": 2}, "bootstrap=5 cannot be used with repeats=2"),
        ({"bootstrap": 5, "time": "x0"}, "bootstrap=5 cannot be used with time='x0'"),
        ({"repeats": 2, "time": "x0"}, "repeats=2 has no effect with time='x0'"),
        ({"min_recall": 0.5, "cost": {"fn": 2}}, "min_recall=0.5 cannot be used with cost="),
        ({"cost": 5}, "as in cost={'fn': 50, 'fp': 1}, not 5"),
        ({"model_options": 5}, "as in model_options={'max_depth': 4}, not 5"),
        ({"fold": 3}, "There is no argument 'fold'. Did you mean 'folds'"),
        ({"delimiter": ";"}, "There is no argument 'delimiter'"),
    ],
)
def test_compare_rejects_invalid_keywords(keywords, expected_text):
    with pytest.raises(ResampleError, match=re.escape(expected_text)):
        resample_cli.compare(FRAME, "y", **keywords)


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (resample_cli.resample, RESAMPLE_KEYWORDS),
        (resample_cli.compare, COMPARE_KEYWORDS.keys() - INSPECT_KEYWORDS.keys()),
        (resample_cli.score, SCORE_KEYWORDS),
    ],
    ids=["resample", "compare", "score"],
)
def test_docstring_names_every_keyword(function, keywords):
    undocumented = [
        name for name in keywords if not re.search(f"`{name}`|{name}:", function.__doc__)
    ]
    assert undocumented == []


@pytest.mark.parametrize("sampler", REGISTRY)
def test_sampler_option_has_no_flag_of_another_option(sampler):
    flags = [flag for parameter in build_sampler_command(sampler).params for flag in parameter.opts]
    assert len(flags) == len(set(flags))


def test_one_field_declares_a_flag_and_a_keyword():
    @dataclass(frozen=True)
    class TreeOptions:
        max_depth: int = CommandOption.declare("Tree", build_integer_type(1, 9), "Depth limit.", 3)

    declared = collect_options(TreeOptions)
    received = []
    command = DeclaredCommand(
        "tree", received.append, help="", examples=[], options=declared.values(), reads_input=False
    )
    command.main([], standalone_mode=False)
    command.main(["--max-depth", "5"], standalone_mode=False)
    received.append(parse_keywords({"max_depth": 7}, declared, frame=None))
    assert [build_options(TreeOptions, arguments).max_depth for arguments in received] == [3, 5, 7]


def test_typed_values_in_a_default_map_equal_their_flags(cli):
    flags = "--test-size 0.3 --seed 2 --carry age --shuffle --memory 1GB --k 3 --count yes=200"
    cli(f"smote {CUSTOMERS} -t churned -o flags.csv {flags} --add-weight sample_weight")
    default_map = {
        "target": "churned",
        "test_size": 0.3,
        "seed": 2,
        "carry": ["age"],
        "shuffle": True,
        "memory": "1GB",
        "k": 3,
        "count": {"yes": 200},
        "add_weight": True,
    }
    build_sampler_command("smote").main(
        [str(CUSTOMERS), "-o", "typed.csv"], standalone_mode=False, default_map=default_map
    )
    assert read_rows("typed.csv")[0][-1] == "sample_weight"
    assert Path("typed.csv").read_bytes() == Path("flags.csv").read_bytes()
