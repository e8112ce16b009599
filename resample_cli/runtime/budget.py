"""How the memory limit is divided. All work that is done in blocks takes its sizes from here."""

INDEX_BYTES = 80  # per row, at the peak of a sampler step
MATRIX_CELL_BYTES = 16  # per row and class, with the temporaries of arithmetic
BYTES_PER_CELL = 64  # while a column is parsed and measured


class MemoryBudget:
    """Size limits derived from `total_bytes`. Those in use at one time fit in 1.5 times that."""

    def __init__(self, total_bytes: int) -> None:
        self.total_bytes = total_bytes
        self.resident_bytes = 0.3 * total_bytes  # stored cells and values; any more go to disk
        self.in_flight_bytes = total_bytes // 3  # the items that threads are processing
        self.block_bytes = min(max(total_bytes // 128, 2**12), 2**22)  # one item; it fits a cache

        # Reading and storing a table.
        self.column_block_cells = self.block_bytes // 16  # of the columns processed as one matrix
        self.text_chunk_bytes = total_bytes // 128  # a few rows of a wide file exceed a block
        self.decoded_batch_bytes = 4 * self.block_bytes  # from a binary file
        self.row_block_bytes = min(total_bytes // 32, 2**26)  # of a table's stored rows
        self.stored_columns_bytes = total_bytes // 16  # of the columns read from disk together
        self.vector_bytes = total_bytes // 8  # of an embedding's coordinates, transposed at once

        # Resampling.
        self.synthetic_block_bytes = 4 * self.block_bytes  # of the rows generated at once
        self.packed_features_bytes = 8 * self.block_bytes  # of the rows made contiguous at once
        self.neighbor_list_bytes = total_bytes // 8
        self.cluster_bounds_bytes = total_bytes // 32  # of the bounds between pairs of clusters
        self.search_task_bytes = total_bytes // 6  # of all threads together

        # Writing. Building a batch takes four times its size.
        self.output_batch_bytes = total_bytes // 24  # of all threads together
