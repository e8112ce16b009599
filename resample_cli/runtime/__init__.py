"""The execution context of a run: its memory budget, storage, workers and warnings."""
