"""Split and resample class-imbalanced tables."""

# These imports are lazy, so that the command starts without pandas and scikit-learn.
lazy from resample_cli.api.classifier import ResampledClassifier
lazy from resample_cli.api.estimator import Sampler
lazy from resample_cli.api.evaluation import compare, inspect, score
lazy from resample_cli.api.resampling import Result, resample
lazy from resample_cli.exceptions import ResampleError

__version__ = "0.3.0"
__all__ = [
    "ResampleError",
    "ResampledClassifier",
    "Result",
    "Sampler",
    "__version__",
    "compare",
    "inspect",
    "resample",
    "score",
]
