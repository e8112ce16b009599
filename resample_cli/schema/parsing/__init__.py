"""Parses arrays of text cells as numbers and dates."""
