"""Reads and writes delimited text, such as CSV and TSV, and keeps each field as it was written."""
