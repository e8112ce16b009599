"""The text report of `plot`."""

from resample_cli.pipeline.dataset import Dataset
from resample_cli.pipeline.reports.base import summarize_warnings
from resample_cli.pipeline.reports.dataset import summarize_target
from resample_cli.reporting.common_blocks import build_range_blocks, build_warning_blocks
from resample_cli.reporting.document import Block, TextBlock
from resample_cli.runtime.warnings import RenderedWarning


def build_plot_blocks(dataset: Dataset, path: str, warnings: list[RenderedWarning]) -> list[Block]:
    """Return the blocks that say that a figure of `dataset` is at `path`, and any `warnings`."""
    return [
        *build_range_blocks(summarize_target(dataset.profile, dataset.labels)),
        TextBlock(f"Wrote {path}"),
        *build_warning_blocks(summarize_warnings(warnings)),
    ]
