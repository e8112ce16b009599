"""Infers Arrow types for the columns of a text input, when the output format has types."""
