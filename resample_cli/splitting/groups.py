"""Combines several id columns into groups of rows that a split must keep together."""

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from resample_cli.utils.arrays import IntArray

NO_ID = 0  # the code of a missing id; the other codes are positive


def link_groups(id_columns: list[IntArray]) -> IntArray:
    """Return a group id per row, equal for rows that a chain of shared ids connects.

    Each of `id_columns` has one code per row. The groups are the connected components of a
    bipartite graph of rows and ids. `NO_ID` links no rows, and a row without any id gets `NO_ID`.
    """
    if len(id_columns) == 1:
        return id_columns[0]
    row_count = len(id_columns[0])
    node_count = row_count  # the rows are the first nodes, and each column's ids follow
    row_nodes, id_nodes = [], []
    for codes in id_columns:
        indices_with_id = np.flatnonzero(codes != NO_ID)
        row_nodes.append(indices_with_id)
        id_nodes.append(node_count + codes[indices_with_id].astype(np.int64))
        node_count += int(codes.max()) + 1
    sources, targets = np.concatenate(row_nodes), np.concatenate(id_nodes)
    graph = coo_array(
        (np.ones(len(sources), bool), (sources, targets)), shape=(node_count, node_count)
    )
    component_of_row: IntArray = connected_components(graph, directed=False)[1][:row_count]
    has_id = np.zeros(row_count, bool)
    has_id[sources] = True
    return np.where(has_id, component_of_row + 1, NO_ID)
