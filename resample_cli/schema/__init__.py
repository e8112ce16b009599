"""Infers what the columns of a table hold: their types, their roles and the target's classes."""
