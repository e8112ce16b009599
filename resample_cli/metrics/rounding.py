"""The tolerance within which two metrics are equal. This imports no NumPy, for `--help`."""

# Above the rounding error of a sum of millions of weights, and below the effect of one row.
RELATIVE_TOLERANCE = 1e-10
ABSOLUTE_TOLERANCE = 1e-12  # for a difference of metrics, which may be 0
