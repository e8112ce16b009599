"""Proofs that a row is surrounded by its own class, and so needs no search.

`pruner.prune_queries` is the entry point. Pruning affects speed, and never a result.
"""
