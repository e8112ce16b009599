"""Polars columns whose types Arrow lacks are passed through, or rejected by name."""

import polars as pl
import pyarrow as pa
import pytest
from support import make_blobs

from resample_cli import ResampleError, resample

OBJECTS = [object() for _ in range(60)]


@pytest.fixture
def frame():
    blobs = pl.DataFrame(pa.table(make_blobs((50, 10))))
    return blobs.with_columns(payload=pl.Series(OBJECTS, dtype=pl.Object))


def test_object_column_is_copied_from_the_base_row(frame):
    result = resample(frame, "y", "smote")
    assert result.train["payload"].to_list() == [OBJECTS[row - 1] for row in result.origin["row"]]


def test_int128_column_is_rejected(frame):
    with pytest.raises(ResampleError, match=r"'big'.*128"):
        resample(frame.with_columns(big=pl.lit(1, pl.Int128)), "y", "smote")
