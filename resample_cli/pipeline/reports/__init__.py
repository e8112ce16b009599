"""The dataclasses that define the public JSON reports, and the functions that build them."""
