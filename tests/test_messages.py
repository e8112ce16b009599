"""Messages keep their parameters as values, so that each interface renders its own syntax."""

import pickle

import pytest

from resample_cli.cli.spelling import format_option
from resample_cli.exceptions import DataError
from resample_cli.messages import Message, Parameter

TEST_SIZE = Parameter("test_size", 0.2)


@pytest.mark.parametrize(
    ("parameter", "python_text", "command_text"),
    [
        (TEST_SIZE, "test_size=0.2", "--test-size 0.2"),
        (Parameter("test_size"), "`test_size`", "--test-size"),
        (Parameter("test_size", None), "test_size=None", "--no-split"),
        (Parameter("seed", 0), "seed=0", "--seed 0"),
        (Parameter("shares", [0.9, 0.1]), "shares=[0.9, 0.1]", "--shares 0.9,0.1"),
        (Parameter("no_group", True), "no_group=True", "--no-group"),
        (Parameter("group", "patient id"), "group='patient id'", "--group 'patient id'"),
    ],
)
def test_each_interface_renders_a_parameter_in_its_syntax(parameter, python_text, command_text):
    message = Message.from_text(t"Pass {parameter}.")
    assert str(message) == f"Pass {python_text}."
    assert message.render(format_option) == f"Pass {command_text}."


def test_other_interpolations_are_formatted_as_in_an_f_string():
    message = Message.from_text(t"{12345:,} rows, {0.256:.0%} of {'y'!r:>5}")
    assert str(message) == "12,345 rows, 26% of   'y'"
    assert message.parameters == []


@pytest.mark.parametrize("text", ["--test-size", "test_size=0.2", "`seed`", "{name}"])
def test_text_that_resembles_a_parameter_is_not_rewritten(text):
    for message in (Message.from_text(text), Message.from_text(t"{text}")):
        assert str(message) == message.render(format_option) == text


def test_nested_templates_and_messages_keep_their_parameters():
    advice = t"lower {TEST_SIZE}"
    inner = Message.from_text(t"{advice}, or change {Parameter('seed')}")
    message = Message.from_text(t"In fold {1}: {inner}.")
    assert message.parameters == [TEST_SIZE, Parameter("seed")]
    assert message.render(format_option) == "In fold 1: lower --test-size 0.2, or change --seed."


def test_messages_compare_by_value():
    def build_message(test_size):
        return Message.from_text(t"Lower {Parameter('test_size', test_size)}.")

    assert build_message(0.2) == build_message(0.2)
    assert build_message(0.2) != build_message(0.3)


def test_error_exposes_its_parameters_and_renders_them_for_python():
    error = DataError(t"Cannot hold out {TEST_SIZE}.")
    assert str(error) == "Cannot hold out test_size=0.2."
    assert error.parameters == [TEST_SIZE]


def test_error_keeps_its_parameters_when_pickled_by_a_worker_process():
    error = DataError(t"Lower {TEST_SIZE}, or change {Parameter('seed')}.")
    restored = pickle.loads(pickle.dumps(error))
    assert restored.message.render(format_option) == "Lower --test-size 0.2, or change --seed."
    assert str(restored) == str(error)


@pytest.mark.parametrize("arguments", [(), (3,), (OSError("disk full"),)])
def test_error_takes_any_message_as_a_value_error_does(arguments):
    assert str(DataError(*arguments)) == str(ValueError(*arguments))
