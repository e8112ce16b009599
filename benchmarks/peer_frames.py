"""The data frame operations of the peer, with one interface for pandas and Polars.

A backend imports its library when it is created, so that a run pays for only one of them.
"""

from pathlib import Path

import numpy as np

POLARS_FORMAT_BY_SUFFIX = {".parquet": "parquet", ".arrow": "ipc", ".jsonl": "ndjson"}


def is_directory(source):
    """Return whether `source`, a path string or a file object, is a directory."""
    return isinstance(source, str) and Path(source).is_dir()


class PandasBackend:
    """Reads, converts and writes pandas DataFrames."""

    def __init__(self):
        import pandas

        self.pandas = pandas

    def build_frame(self, columns):
        """Return a frame of `columns`, a dict of arrays by name."""
        return self.pandas.DataFrame(columns)

    def read_frame(self, source, suffix, has_header):
        """Return the frame in `source`, in the format of `suffix`. `has_header` applies to CSV."""
        if suffix == ".parquet":
            return self.pandas.read_parquet(source)
        if is_directory(source):
            paths = sorted(Path(source).iterdir())
            frames = [self.read_frame(path, suffix, has_header) for path in paths]
            return self.pandas.concat(frames, ignore_index=True)
        if suffix == ".arff":
            from scipy.io import arff

            records, _ = arff.loadarff(source)
            return self.pandas.DataFrame(records)
        if suffix == ".xlsx":
            return self.pandas.read_excel(source)
        if suffix == ".arrow":
            return self.pandas.read_feather(source)
        if suffix == ".jsonl":
            return self.pandas.read_json(source, lines=True, engine="pyarrow")
        return self.pandas.read_csv(source, engine="pyarrow", header=0 if has_header else None)

    def write_frame(self, frame, destination, suffix):
        """Write `frame` to `destination`, a path or a file object, in the format of `suffix`."""
        if suffix == ".arrow":
            frame.reset_index(drop=True).to_feather(destination, compression="uncompressed")
        elif suffix == ".jsonl":
            frame.to_json(destination, orient="records", lines=True)
        elif suffix == ".parquet":
            frame.to_parquet(destination, index=False)
        else:
            frame.to_csv(destination, index=False)

    def is_text(self, column):
        """Return whether `column` has a non-numeric type."""
        return column.dtype.kind not in "iuf"

    def encode_categories(self, column):
        """Return the integer codes of `column` and its categories, which include missing."""
        return self.pandas.factorize(column, use_na_sentinel=False)

    def take_rows(self, frame, row_indices):
        """Return the rows of `frame` at `row_indices`."""
        return frame.iloc[row_indices]

    def to_matrix(self, vector_column):
        """Return `vector_column` as a 2-D array with a row per vector."""
        return np.stack(vector_column.to_numpy())

    def to_vector_column(self, matrix):
        """Return the rows of `matrix` as a column for `build_frame`."""
        return list(matrix)

    def print_summary(self, frame, target):
        """Print the counts of `target` classes, and of missing, distinct and duplicate values."""
        feature_names = [name for name in frame.columns if name != target]
        print(frame[target].value_counts(), frame.isna().sum(), frame.nunique())
        print(frame.duplicated().sum(), frame.duplicated(feature_names).sum())


class PolarsBackend:
    """Reads, converts and writes Polars DataFrames."""

    def __init__(self):
        import polars

        self.polars = polars

    def build_frame(self, columns):
        """Return a frame of `columns`, a dict of arrays by name."""
        return self.polars.DataFrame(columns)

    def read_frame(self, source, suffix, has_header):
        """Return the frame in `source`, in the format of `suffix`. `has_header` applies to CSV."""
        if is_directory(source):
            source += "/*"
        if suffix in POLARS_FORMAT_BY_SUFFIX:
            return getattr(self.polars, f"read_{POLARS_FORMAT_BY_SUFFIX[suffix]}")(source)
        frame = self.polars.read_csv(source, has_header=has_header, infer_schema_length=1000)
        has_trailing_blank_line = set(frame.row(-1)) == {None}
        return frame[:-1] if has_trailing_blank_line else frame

    def write_frame(self, frame, destination, suffix):
        """Write `frame` to `destination`, a path or a file object, in the format of `suffix`."""
        getattr(frame, f"write_{POLARS_FORMAT_BY_SUFFIX.get(suffix, 'csv')}")(destination)

    def is_text(self, column):
        """Return whether `column` has a non-numeric type."""
        return not column.dtype.is_numeric()

    def encode_categories(self, column):
        """Return the integer codes of `column` and its categories, which include missing."""
        column = column.cast(str).fill_null("")
        return column.rank("dense").to_numpy().astype(int) - 1, column.unique().sort()

    def take_rows(self, frame, row_indices):
        """Return the rows of `frame` at `row_indices`."""
        return frame[row_indices]

    def to_matrix(self, vector_column):
        """Return `vector_column` as a 2-D array with a row per vector."""
        return vector_column.to_numpy()

    def to_vector_column(self, matrix):
        """Return the rows of `matrix` as a column for `build_frame`."""
        return matrix

    def print_summary(self, frame, target):
        """Print the counts of `target` classes, and of missing, distinct and duplicate values."""
        distinct_counts = frame.select(self.polars.all().n_unique())
        print(frame[target].value_counts(), frame.null_count(), distinct_counts)
        print(frame.n_unique(), frame.drop(target).n_unique())


BACKENDS = {"pandas": PandasBackend, "polars": PolarsBackend}
