"""The `resample` command group, and its two listings of the samplers: `--help` and `list`."""

from typing import override

import click

from resample_cli import __version__
from resample_cli.cli.command import COMMAND_LINE_KEY, write_examples
from resample_cli.cli.compare import COMPARE_COMMAND
from resample_cli.cli.generate import GENERATE_COMMAND
from resample_cli.cli.inspect import INSPECT_COMMAND
from resample_cli.cli.plot import PLOT_COMMAND
from resample_cli.cli.sample import build_sampler_command
from resample_cli.cli.score import SCORE_COMMAND
from resample_cli.exceptions import UsageError
from resample_cli.samplers.registry import REGISTRY, SAMPLER_SPECS
from resample_cli.samplers.spec import SamplerType
from resample_cli.utils.text import quote_text, suggest_names

EXAMPLES = (
    "resample smote fraud.csv -t Class -o train.csv --test-out test.csv",
    "resample smote:k=7,ratio=0.5+enn fraud.parquet -t Class -o train.parquet",
    "zcat train.csv.gz | resample tomek - -t Class --no-split | head",
    "resample compare fraud.csv -t Class -s smote -s enn",
)
SAMPLER_TYPE_TITLES = {
    SamplerType.OVER: "Over-samplers (add rows to the minority classes)",
    SamplerType.UNDER: "Under-samplers (reduce the majority classes to a target size)",
    SamplerType.CLEAN: "Cleaners (the data determines how many rows are removed)",
    SamplerType.SPLIT: "No resampling",
}
SAMPLER_NAME_WIDTH = max(map(len, REGISTRY))
MAX_SUMMARY_LENGTH = 66  # of a command, so that its line fits in 80 columns


class RootGroup(click.Group):
    """A group of fixed commands that also builds a command for any sampler or chain."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[COMMAND_LINE_KEY] = list(args)
        return super().parse_args(ctx, args)

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *REGISTRY]

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        try:
            return build_sampler_command(cmd_name)
        except UsageError:
            if ctx.resilient_parsing:  # shell completion must not fail
                return None
            is_chain_syntax = "+" in cmd_name or ":" in cmd_name
            if is_chain_syntax or cmd_name.startswith("-"):
                raise
            suggestion = suggest_names(cmd_name, self.list_commands(ctx))
            raise UsageError(
                f"There is no sampler or command {quote_text(cmd_name)}. {suggestion}"
            ) from None

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, EXAMPLES)
        command_rows = [
            (name, command.get_short_help_str(MAX_SUMMARY_LENGTH))
            for name, command in self.commands.items()
        ]
        with formatter.section("Commands"):
            formatter.write_dl(command_rows)
        for sampler_type, title in SAMPLER_TYPE_TITLES.items():
            sampler_rows = [
                (sampler.name.ljust(SAMPLER_NAME_WIDTH), sampler.summary)
                for sampler in SAMPLER_SPECS
                if sampler.sampler_type is sampler_type
            ]
            with formatter.section(title):
                formatter.write_dl(sampler_rows)
        # `click.Group.format_options` would list the commands a second time.
        click.Command.format_options(self, ctx, formatter)


@click.command("list")
def list_samplers() -> None:
    """List the samplers with their types and options."""
    for sampler in SAMPLER_SPECS:
        padded_name = sampler.name.ljust(SAMPLER_NAME_WIDTH)
        click.echo(f"{padded_name}  {sampler.sampler_type:<7}{sampler.summary}")
        options = " ".join(
            name if option.default is None else f"{name}={option.default}"
            for name, option in sampler.options.items()
        )
        if options:
            click.echo(f"{'':<{SAMPLER_NAME_WIDTH}}    {options}")


@click.group(
    cls=RootGroup,
    commands=[
        INSPECT_COMMAND,
        COMPARE_COMMAND,
        SCORE_COMMAND,
        PLOT_COMMAND,
        GENERATE_COMMAND,
        list_samplers,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
    subcommand_metavar="SAMPLER|COMMAND [ARGS]...",
    epilog="Chain samplers with +, and set their options as name:key=value,key=value. "
    "'resample SAMPLER --help' lists them. Exit status: 0 success, 1 data or I/O error, 2 usage "
    "error, 3 unmet --require, 130 interrupted, 141 broken pipe.",
)
@click.version_option(__version__, message="resample %(version)s")
def root() -> None:
    """Split a class-imbalanced table, and resample only its train rows."""
