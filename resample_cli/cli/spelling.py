"""Formats parameters and their values as command-line options."""

import shlex
from collections.abc import Mapping
from typing import Any

from resample_cli.evaluation.compare.options import COMPARE_OPTIONS
from resample_cli.evaluation.score.options import SCORE_OPTIONS
from resample_cli.messages import Parameter
from resample_cli.options.declaration import CommandOption, derive_flag
from resample_cli.options.run import RESOURCE_OPTIONS, TRAIN_OUTPUT_OPTIONS
from resample_cli.options.table import TABLE_OPTIONS

# The options that have a Python keyword. The flag of any other is derived from its name.
DECLARED_OPTIONS: dict[str, CommandOption] = {
    **RESOURCE_OPTIONS,
    **TRAIN_OUTPUT_OPTIONS,
    **COMPARE_OPTIONS,
    **SCORE_OPTIONS,
    **TABLE_OPTIONS,
}


def format_option(parameter: Parameter) -> str:
    """Return `parameter` as a flag, followed by its shell-quoted value if it has one."""
    return shlex.join(build_option_words(parameter))


def build_option_words(parameter: Parameter) -> list[str]:
    """Return the command-line words that set `parameter`, such as `["--test-size", "0.2"]`."""
    for switch in DECLARED_OPTIONS.values():
        if switch.python_equivalent == parameter:
            return [switch.flag]
    option = DECLARED_OPTIONS.get(parameter.name)
    flag = option.flag if option else derive_flag(parameter.name)
    if not parameter.has_value or parameter.value is True:
        return [flag]
    texts = _format_values(parameter.value)
    if option is None or not option.repeatable:  # as in --cost fn=50,fp=1
        texts = [",".join(texts)]
    return [word for text in texts for word in (flag, text)] or [flag]


def _format_values(value: Any) -> list[str]:
    """Return the text of each item of `value`, which is a scalar, a sequence or a mapping."""
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    items = value if isinstance(value, list | tuple) else [value]
    return ["tab" if item == "\t" else str(item) for item in items]
