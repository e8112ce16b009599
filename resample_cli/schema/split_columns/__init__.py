"""Reads the columns that control a split: groups, strata, keys, times and weights."""
