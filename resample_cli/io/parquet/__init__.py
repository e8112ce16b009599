"""Reads and writes Parquet files, and reads Hive-partitioned directories of them."""
