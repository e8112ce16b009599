"""Assigns each column a role, which decides how it counts in distances and in synthetic rows."""
