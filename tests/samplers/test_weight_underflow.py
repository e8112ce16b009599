"""Under-sampling preserves the total weight of a class, even if most of its weights are tiny."""

import pytest
from support import count_train_classes, make_blobs, run_sampler

SMALLEST_FLOAT = 5e-324


@pytest.mark.parametrize("sampler", ["random-under", "nearmiss-1", "weighted-under:share=0.01"])
@pytest.mark.parametrize("first_weight", [1, 1e-140])
def test_class_total_is_preserved_with_subnormal_weights(sampler, first_weight):
    weights = [first_weight] + [SMALLEST_FLOAT] * 599 + [1] * 6
    frame = make_blobs((600, 6)).sort_values("y").assign(w=weights)
    result = run_sampler(frame, sampler, weight="w", add_weight=True)
    assert count_train_classes(result) == {0: 6, 1: 6}
    class_totals = result.weights.groupby(result.train["y"]).sum().tolist()
    assert class_totals == pytest.approx([first_weight, 6], abs=0)
