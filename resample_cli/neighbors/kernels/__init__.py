"""The search algorithms. Each runs one `SearchTask`, on a thread or a Dask worker.

`brute_force`, `kd_tree` and `inverted_file` return identical results. Their fast arithmetic only
rules out pairs, and exact distances then rank the remaining candidates.
"""
