"""Exact nearest-neighbor queries on a `FeatureMatrix`, and k-means.

Samplers call `search` for the nearest rows, `class_queries` for the classes of those rows, and
`kmeans`. A query first skips the rows that `pruning/` proves irrelevant. `planning` then picks one
of the `kernels/` and divides the search into tasks, so that the same code runs in memory, from disk
and on Dask.

Queries and results name rows by their index in the `FeatureMatrix`. The *query rows* are those
whose neighbors are sought, among the *reference rows*. A row is never its own neighbor, and of two
equally distant rows, the one with the lower tie-break rank is nearer.
"""
