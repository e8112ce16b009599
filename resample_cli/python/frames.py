"""The paths of `Result` and `Fold` in a pickle from version 0.3.0."""

from resample_cli.api.resampling import Fold, Result

__all__ = ["Fold", "Result"]
