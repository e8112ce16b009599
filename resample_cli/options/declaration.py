"""The types that declare an option, and the functions that build an options object from them.

An options class is a dataclass whose fields are created by `CommandOption.declare`. The flag, its
help, the Python keyword, the parsing and the conflict checks all follow from that one field.

Both interfaces parse their input into `Arguments`, which `build_options` turns into an instance.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import timedelta
from numbers import Real
from typing import Any

from resample_cli.exceptions import UsageError
from resample_cli.messages import MessageLike, Parameter
from resample_cli.utils.text import quote_text

MAX_INTEGER = 2**62 - 1  # the sum of two such values still fits in an int64

type Arguments = Mapping[str, Any]  # the parsed value of each option that the user gave, by name


@dataclass(frozen=True)
class ValueType:
    """The values that an option accepts. `parse` and `convert` raise `ValueError` for any other."""

    metavar: str
    description: MessageLike  # completes the sentence "The option must be ..."
    parse: Callable[[str], Any]
    choices: tuple[str, ...] = ()  # for shell completion
    is_numeric: bool = False  # if so, a Python keyword rejects a string
    # Handles a value that is not a string. By default, that value's text goes to `parse`.
    convert: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Option:
    """A named setting of a sampler or a command."""

    name: str
    value_type: ValueType
    default: Any
    help: str
    repeatable: bool = False

    def parse(self, value: Any, display_name: MessageLike | None = None) -> Any:
        """Return the parsed `value`, which is a string or a Python object.

        An invalid value raises a `UsageError` that names `display_name`, or else this option.
        """
        value_type = self.value_type
        try:
            if value_type.convert is None or isinstance(value, str):
                return value_type.parse(_convert_to_string(value))
            return value_type.convert(value)
        except UsageError:  # a ValueError too, but it has a more specific message
            raise
        except ValueError:
            subject = display_name or Parameter(self.name)
            shown_value = quote_text(value) if isinstance(value, str) else value
            raise UsageError(
                t"{subject} must be {value_type.description}, not {shown_value}."
            ) from None

    def split_values(self, values: Any) -> list[Any]:
        """Return `values`, a scalar or a collection, as one item per use of a repeatable option."""
        if self.value_type.convert is None or values is None:
            return convert_to_strings(values)
        return list(values) if isinstance(values, list | tuple) else [values]


@dataclass(frozen=True, kw_only=True)
class CommandOption(Option):
    """An option of a command. Its `name` is also the keyword of the matching Python function."""

    section: str  # the heading under which --help lists it
    field_name: str = ""  # in its options class
    custom_flags: tuple[str, ...] = ()  # these replace the flag that is derived from `name`
    conflicts: Mapping[str, str] = field(default_factory=dict)  # the reason, by option name
    requires: str | None = None  # the name of an option that must be given with this one
    is_required: bool = False
    is_cli_only: bool = False  # Python has no such keyword
    python_equivalent: Parameter | None = None  # what Python passes in place of a CLI-only switch

    @classmethod
    def declare(
        cls,
        section: str,
        value_type: ValueType,
        help: str,
        default: Any = None,
        **attributes: Any,
    ) -> Any:
        """Return a dataclass field that declares an option, for `collect_options` to find.

        `attributes` are the option's other attributes. `name` defaults to the field's name. Without
        a `default`, a switch is False and a repeatable option is empty.
        """
        if value_type is SWITCH:
            default = False
        elif default is None and attributes.get("repeatable"):
            default = ()
        attributes |= {"section": section, "value_type": value_type, "help": help}

        def create_option(field_name: str) -> CommandOption:
            return cls(**{"name": field_name, **attributes}, default=default, field_name=field_name)

        return field(default=default, metadata={"create_option": create_option})

    @property
    def flags(self) -> tuple[str, ...]:
        return self.custom_flags or (derive_flag(self.name),)

    @property
    def flag(self) -> str:
        """The first long flag, which messages show."""
        return next(flag for flag in self.flags if flag.startswith("--"))

    def check_combination(self, arguments: Arguments) -> None:
        """Raise `UsageError` if `arguments` has a conflicting option, or lacks a required one."""
        parameter = self.python_equivalent or Parameter(self.name, arguments[self.name])
        for other_name, reason in self.conflicts.items():
            if other_name in arguments:
                other = Parameter(other_name, arguments[other_name])
                raise UsageError(t"{parameter} cannot be used with {other}: {reason}. Keep one.")
        if self.requires and self.requires not in arguments:
            required = Parameter(self.requires)
            raise UsageError(t"{parameter} has no effect without {required}. Add {required}.")


SWITCH = ValueType("", "true or false", bool, convert=bool)


def derive_flag(name: str) -> str:
    """Return the default flag of the option `name`: `--test-size` for `test_size`."""
    return f"--{name.replace('_', '-')}"


def collect_options(options_class: type[Any]) -> dict[str, Any]:
    """Return the options that the fields of the dataclass `options_class` declare, by name."""
    options = [
        class_field.metadata["create_option"](class_field.name)
        for class_field in fields(options_class)
        if "create_option" in class_field.metadata
    ]
    return {option.name: option for option in options}


def build_options[Options](
    options_class: type[Options], arguments: Arguments, **other_fields: Any
) -> Options:
    """Return an `options_class` with the values that `arguments` has for its options.

    `arguments` may include options of other classes, which count only in conflict checks.
    `other_fields` set the fields that declare no option.
    """
    field_values = {}
    for name, option in collect_options(options_class).items():
        if name in arguments:
            option.check_combination(arguments)
            field_values[option.field_name] = arguments[name]
    return options_class(**field_values, **other_fields)


def convert_to_strings(values: Any) -> list[str]:
    """Return `values` as the strings that a repeated flag would receive.

    None gives no string, a scalar one, a collection one per item, and a dict `key=value` pairs.
    """
    if isinstance(values, dict):
        return [
            f"{key}={text}" for key, value in values.items() for text in convert_to_strings(value)
        ]
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        return [str(value) for value in values]
    return [] if values is None else [str(values)]


def _convert_to_string(value: Any) -> str:
    """Return `value` as it is written on the command line."""
    return f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value)


def build_text_type(metavar: str) -> ValueType:
    """Return a type that accepts any string, and that the help shows as `metavar`."""
    return ValueType(metavar, "text", str)


def build_choice_type(*choices: str | int) -> ValueType:
    """Return a type that accepts one of `choices`."""
    names = tuple(map(str, choices))

    def parse_choice(text: str) -> str | int:
        return choices[names.index(text)]

    return ValueType("|".join(names), " or ".join(names), parse_choice, names)


def build_integer_type(minimum: int = 1, maximum: int = MAX_INTEGER) -> ValueType:
    """Return a type that accepts an integer from `minimum` to `maximum`, both included."""
    upper_bound = "" if maximum == MAX_INTEGER else f" to {maximum:,}"
    description = f"an integer from {minimum}{upper_bound}"
    return build_number_type("N", description, lambda number: minimum <= number <= maximum, int)


def build_number_type(
    metavar: str,
    description: str,
    is_allowed: Callable[[Any], bool],
    parse_number: Callable[[str], Any] = float,
) -> ValueType:
    """Return a type that reads a number with `parse_number`, and accepts it if `is_allowed`."""

    def check_number(number: Any) -> Any:
        if not (isinstance(number, Real) and is_allowed(number)):
            raise ValueError(number)
        return number

    def parse_text(text: str) -> Any:
        return check_number(parse_number(text.strip()))

    # An integer goes through its text, which rejects 3.0. Any other number is kept as it is, since
    # the text of a float32 parses to a different float64.
    convert = None if parse_number is int else check_number
    return ValueType(metavar, description, parse_text, is_numeric=True, convert=convert)
