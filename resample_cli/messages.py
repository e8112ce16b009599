"""Messages that name parameters, and leave their spelling to the interface that shows them.

Write one as a template string: `t"Lower {Parameter('test_size', 0.2)}."`. The command line renders
that as `--test-size 0.2`, and Python as `test_size=0.2`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from string.templatelib import Template, convert


class _Unset(Enum):
    UNSET = "unset"


@dataclass(frozen=True)
class Parameter:
    """A parameter by its Python keyword, optionally with a value."""

    name: str
    value: object = _Unset.UNSET

    @property
    def has_value(self) -> bool:
        return self.value is not _Unset.UNSET


type ParameterFormatter = Callable[[Parameter], str]
type MessageLike = str | Template | Parameter | Message


def format_keyword(parameter: Parameter) -> str:
    """Return `parameter` as Python spells it: `test_size=0.2`, or its name in backticks."""
    return f"{parameter.name}={parameter.value!r}" if parameter.has_value else f"`{parameter.name}`"


@dataclass(frozen=True)
class Message:
    """A sequence of text and parameters. Unlike a template, it compares by value."""

    parts: tuple[str | Parameter, ...]

    @classmethod
    def from_text(cls, text: MessageLike) -> Message:
        """Return `text` as a message, with any templates and messages inside it flattened."""
        return cls(tuple(_iter_parts(text)))

    @property
    def parameters(self) -> list[Parameter]:
        return [part for part in self.parts if isinstance(part, Parameter)]

    def render(self, format_parameter: ParameterFormatter) -> str:
        """Return the text, with each parameter spelled by `format_parameter`."""
        return "".join(
            part if isinstance(part, str) else format_parameter(part) for part in self.parts
        )

    def __str__(self) -> str:
        return self.render(format_keyword)


def _iter_parts(text: MessageLike) -> Iterator[str | Parameter]:
    if isinstance(text, Message):
        yield from text.parts
    elif not isinstance(text, Template):
        yield text
    else:
        for item in text:
            if isinstance(item, str):
                yield item
            elif isinstance(item.value, Template | Parameter | Message):
                yield from _iter_parts(item.value)
            else:
                yield format(convert(item.value, item.conversion), item.format_spec)
