"""The `compare` job: cross-validates sampler chains against no resampling, and recommends one.

A candidate is a chain. The baseline is the candidate `none`, and a candidate's gain on a fold is
its PR-AUC minus the baseline's.
"""
