"""`Table`, the readers and writers of each file format, and atomic writes of several outputs."""
