"""Parses the columns of a table and infers their types, once for all later stages."""
