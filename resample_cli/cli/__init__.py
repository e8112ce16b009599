"""The command line, built on Click. NumPy and Arrow are imported only once a command runs."""
