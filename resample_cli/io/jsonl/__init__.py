"""Reads and writes JSON Lines, in which each line is one JSON object."""
