"""The path of `ResampledClassifier` in a pickle from version 0.3.0."""

from resample_cli.api.classifier import ResampledClassifier

__all__ = ["ResampledClassifier"]
