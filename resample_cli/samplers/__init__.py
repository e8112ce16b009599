"""The samplers, their registry, and the chains that run them.

A sampler is a function `(features, labels, strategy, rng, *, options) -> SamplerResult` on arrays.
"""
