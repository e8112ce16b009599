"""Samplers that reduce the larger classes to a requested size."""
