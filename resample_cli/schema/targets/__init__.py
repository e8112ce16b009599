"""Converts a target to classes, whether it is categorical, numeric or multilabel."""
