"""Prints docs/reference.md, generated from the commands' help. Run `make docs` to save it."""

import click

from resample_cli.cli.root import root
from resample_cli.cli.sample import SAMPLER_SECTION
from resample_cli.runtime.warnings import WARNING_NAMES
from resample_cli.samplers.registry import REGISTRY

EXAMPLE_SAMPLER = "smote"  # the only sampler whose help is shown in full


def format_help(command_name=None):
    """Return the help of `command_name`, or of `resample` itself, wrapped at 80 columns."""
    context = click.Context(root, info_name="resample", terminal_width=80, **root.context_settings)
    if command_name is None:
        return context.get_help()
    return click.Context(root.get_command(context, command_name), context, command_name).get_help()


def format_sampler_help(sampler_name):
    """Return the summary and options of `sampler_name`, without the sections that all share."""
    _usage, summary, *paragraphs = format_help(sampler_name).split("\n\n")
    options = [text for text in paragraphs if text.startswith(f"{SAMPLER_SECTION}:")]
    return "\n\n".join([summary, *options])


def reference():
    """Return the Markdown of docs/reference.md."""
    help_by_title = {"resample": format_help()}
    for name in [*root.commands, EXAMPLE_SAMPLER]:
        help_by_title[f"resample {name}"] = format_help(name)
    for name in REGISTRY:
        if name != EXAMPLE_SAMPLER:
            help_by_title[f"resample {name}"] = format_sampler_help(name)
    parts = [
        "# Command reference\n\nGenerated from `--help` by `make docs`. Every sampler takes the "
        f"options shown under `{EXAMPLE_SAMPLER}`,\nexcept for those in the Sampler section, which "
        "differ by sampler.\n",
        *(f"\n## {title}\n\n```text\n{text}\n```\n" for title, text in help_by_title.items()),
        "\n## Warnings\n\n| Name | Meaning |\n| --- | --- |\n",
        *(f"| `{name}` | {meaning} |\n" for name, meaning in WARNING_NAMES.items()),
    ]
    return "".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
