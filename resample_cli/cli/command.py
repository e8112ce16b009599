"""Builds Click commands from option declarations, with examples and sections in their help."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, override

import click

from resample_cli.exceptions import UsageError
from resample_cli.options.declaration import SWITCH, Arguments, CommandOption, ValueType
from resample_cli.options.run import RUN_SECTION
from resample_cli.options.value_types import FILE
from resample_cli.utils.text import quote_text

COMMAND_LINE_KEY = "resample.command_line"  # in Click's `Context.meta`: the unparsed arguments
FLAG_COLUMN_WIDTH = 22  # the same in every section, so that the descriptions are aligned
DIRECTORY = ValueType("DIRECTORY", "a directory", Path)
# Click's own path types complete file names in the shell.
FILE_PARAMETER_TYPE = click.Path(allow_dash=True, readable=False)
DIRECTORY_PARAMETER_TYPE = click.Path(exists=True, file_okay=False, path_type=Path)


class DeclaredType(click.ParamType[Any]):
    """A Click type that parses with the declaration `option`."""

    name = "text"

    def __init__(self, option: CommandOption) -> None:
        self.option = option

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self.option.parse(value, self.option.flag)


class DeclaredOption(click.Option):
    """The Click option for the declaration `option`. An empty help string hides it.

    Click is not given the default, so that an option has a value only if the user gave one.
    """

    def __init__(self, option: CommandOption) -> None:
        self.option = option
        settings: dict[str, Any] = {"help": option.help, "hidden": not option.help}
        if option.value_type is SWITCH:
            settings["is_flag"] = True
        else:
            settings |= {
                "type": _choose_parameter_type(option),
                "metavar": option.value_type.metavar,
                "multiple": option.repeatable,
                "required": option.is_required,
            }
            if option.default is not None and not option.repeatable:
                settings["help"] += f"  [default: {option.default}]"
        if option.value_type.choices:
            settings["shell_complete"] = self._complete_choice
        super().__init__([*option.flags, option.name], **settings)

    def _complete_choice(
        self, ctx: click.Context, param: click.Parameter, prefix: str
    ) -> list[str]:
        return [choice for choice in self.option.value_type.choices if choice.startswith(prefix)]

    @override
    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        if self.multiple:  # a `default_map` may hold a scalar or a dict, and Click needs a list
            value = self.option.split_values(value)
        return super().type_cast_value(ctx, value)

    @override
    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        if self.is_flag:
            super().add_to_parser(parser, ctx)
        else:  # collect every occurrence, where Click would silently keep the last
            parser.add_option(obj=self, opts=self.opts, dest=self.name, action="append")

    @override
    def handle_parse_result(
        self, ctx: click.Context, opts: Mapping[str, Any], args: list[str]
    ) -> tuple[Any, list[str]]:
        occurrences = opts.get(self.option.name)
        if isinstance(occurrences, list) and not self.multiple:
            if not ctx.resilient_parsing:
                self._reject_different_values(occurrences, ctx)
            opts = {**opts, self.option.name: occurrences[0]}
        return super().handle_parse_result(ctx, opts, args)

    def _reject_different_values(self, texts: list[str], ctx: click.Context) -> None:
        """Raise `UsageError` unless all `texts` of this single-valued option parse to one value."""
        first, *others = texts
        for other in others:
            if self.type(other, self, ctx) != self.type(first, self, ctx):
                raise UsageError(
                    f"{self.option.flag} takes one value, and is given both {quote_text(first)} "
                    f"and {quote_text(other)}. Keep one."
                )


def _choose_parameter_type(option: CommandOption) -> click.ParamType[Any]:
    if option.value_type is FILE:
        return FILE_PARAMETER_TYPE
    if option.value_type is DIRECTORY:
        return DIRECTORY_PARAMETER_TYPE
    return DeclaredType(option)


class DeclaredCommand(click.Command):
    """A command that calls `run` with the arguments that the user gave for `options`.

    Its help shows `help`, `examples`, and then `options` by section. If it `reads_input`, the
    paths of its positional arguments are passed as `sources`.
    """

    def __init__(
        self,
        name: str,
        run: Callable[[Arguments], None],
        *,
        help: str,
        examples: Sequence[str],
        options: Iterable[CommandOption],
        reads_input: bool = True,
    ) -> None:
        parameters: list[click.Parameter] = [DeclaredOption(option) for option in options]
        if reads_input:
            sources = click.Argument(
                ["sources"], metavar="INPUT...", type=FILE_PARAMETER_TYPE, nargs=-1, required=True
            )
            parameters.insert(0, sources)

        def run_with_given_arguments(**values: Any) -> None:
            run({name: value for name, value in values.items() if _is_given(value)})

        super().__init__(name, callback=run_with_given_arguments, params=parameters, help=help)
        self.examples = examples

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, self.examples)
        rows_by_section: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                flags, description = record
                # Click's own --help is the one option without a declaration.
                section = (
                    parameter.option.section
                    if isinstance(parameter, DeclaredOption)
                    else RUN_SECTION
                )
                row = flags.ljust(FLAG_COLUMN_WIDTH), description
                rows_by_section.setdefault(section, []).append(row)
        for section, rows in rows_by_section.items():
            with formatter.section(section):
                formatter.write_dl(rows, col_max=FLAG_COLUMN_WIDTH)


def _is_given(value: Any) -> bool:
    """Return whether `value` differs from Click's value for an absent option. Zero is given."""
    return value is not None and value is not False and value != ()


def write_examples(formatter: click.HelpFormatter, examples: Sequence[str]) -> None:
    """Write the command lines in `examples` to `formatter`, without wrapping them."""
    with formatter.section("Examples"):
        for example in examples:
            formatter.write(f"  {example}\n")
