"""Samplers that add rows to the smaller classes."""
