"""The path of `Sampler` in a pickle from version 0.3.0."""

from resample_cli.api.estimator import Sampler

__all__ = ["Sampler"]
