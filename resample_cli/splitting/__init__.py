"""Index arrays for every type of train/test split and cross-validation fold.

`splitter.Splitter` is the entry point. It needs only arrays with one entry per row.
"""
