"""The magnitude of a table's numbers does not change which rows a sampler keeps."""

import pytest
from support import find_kept_indices, make_blobs


@pytest.mark.parametrize("sampler", ["enn", "tomek", "nearmiss-2"])
@pytest.mark.parametrize("factor", [1e-140, 1e-30, 1e30, 1e140])
@pytest.mark.parametrize("scale", ["standard", "none"])
def test_magnitudes_beyond_float32_keep_the_same_rows(sampler, factor, scale):
    frame = make_blobs((200, 40), apart=0.5)
    rescaled = (frame * factor).assign(y=frame["y"])
    expected = find_kept_indices(frame, sampler, scale=scale)
    assert find_kept_indices(rescaled, sampler, scale=scale) == expected
