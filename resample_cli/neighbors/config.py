"""The settings that choose among the search's code paths."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SearchConfig:
    """Selects the search kernel and the pruning passes. It affects speed, and never a result.

    A `FeatureMatrix` carries it to every task. The defaults are measured break-even points, and
    other values force a path that only pays on a large table.
    """

    # "auto" picks the kernel with the lowest estimated cost. Brute force serves whatever the
    # requested kernel cannot: farthest rows, and high-cardinality categories for "kd_tree".
    algorithm: Literal["auto", "brute_force", "kd_tree", "inverted_file"] = "auto"
    # The clusters in an inverted file index of the reference rows. None estimates the best number.
    cluster_count: int | None = None

    # From this many rows on, a pruning pass with a fixed set-up cost can pay.
    min_rows_for_setup: int = 4096
    # Up to this many coordinates in all other-class rows, bounding the distances to them twice
    # costs less than loading the queries twice.
    max_central_pass_coordinates: int = 2**15
    # Prune without a trial where the pruning radii cost at most this fraction of the full search.
    max_untested_cost_fraction: float = 1 / 16
    # Prune by k-NN radii whatever their estimated cost.
    force_knn_radii: bool = False

    # The rows near the mean of a class that are tried first as same-class neighbors.
    central_row_count: int = 2048
    # An inverted file index of a class pays only above this size and this number of queries.
    min_class_size_for_index: int = 2**14
    min_queries_for_index: int = 2**12
    # Loading that index once more pays only above this number of unresolved queries.
    min_queries_for_probing: int = 2**10


DEFAULT_SEARCH_CONFIG = SearchConfig()
