"""The resampling job: split a table, encode train, run the samplers, and assemble the outputs."""
