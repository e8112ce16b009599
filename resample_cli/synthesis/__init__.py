"""Rounds, quantizes, constrains and formats synthetic values to match the real rows of a table."""
