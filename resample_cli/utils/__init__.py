"""Helpers for arrays, hashes, random streams and text, which know nothing of resampling."""
