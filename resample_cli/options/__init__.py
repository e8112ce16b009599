"""Option declarations, from which the command line and the Python keywords are derived.

Nothing here imports NumPy, so that `--help` starts quickly.
"""
