"""Finds the rules between columns that every train row satisfies, and so synthetic rows must.

A constraint refers to columns by feature index. A matrix of `values` has a row for each feature
index and a column for each synthetic row, and `base_values` holds their base rows in that shape.
Both are scaled: each value is multiplied by its column's `scale_factor`.
"""
