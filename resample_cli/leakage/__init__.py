"""Detection of what makes held-out scores too high: duplicates, entity ids and target leakage."""
