"""The jobs that evaluate rather than resample: `compare`, `score`, `inspect` and `plot`."""
