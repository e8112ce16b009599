"""The jobs that run.py times, each with the speedup over the peer that it must reach."""

import re
from dataclasses import dataclass

DEFAULT_MIN_SPEEDUP = 2
PYTHON_INTERFACES = ("frame", "estimator", "array", "forest")  # see in_python.py
NEIGHBOR_SEARCH_SAMPLERS = re.compile("enn|tomek|ncr|allknn|oss|cnn|nearmiss|adasyn|borderline")
TABLE_SPEC_HELP = "PATH:TARGET, or PATH:COLUMN_NUMBER:no-header for a file without a header"


@dataclass(frozen=True)
class Job:
    """One task on one table, and the interface through which it is timed."""

    # A sampler chain, `inspect`, `score`, `labels` (a multilabel split) or
    # `compare MODEL SAMPLER...`.
    task: str
    table: str  # a path, or a key of `tables.TABLE_BUILDERS` with a file suffix
    min_speedup: float | None = DEFAULT_MIN_SPEEDUP  # None if the job has no peer
    is_quick: bool = False  # whether the quick tier includes it
    interface: str = "files"  # "files", "pipes" or one of `PYTHON_INTERFACES`
    output_suffix: str | None = None  # None for the suffix of the input
    target: str = "class"
    has_header: bool = True

    @property
    def name(self):
        """The name that results show and that --only matches."""
        name = f"{self.task} {self.table.rpartition('/')[2]}"
        if self.output_suffix:
            name += f" to {self.output_suffix}"
        if self.interface != "files":
            name += f" ({self.interface})"
        return name

    @property
    def is_python_call(self):
        """Whether the job times a call of the Python API instead of the command."""
        return self.interface in PYTHON_INTERFACES

    @property
    def is_neighbor_search(self):
        """Whether a neighbor search, which scikit-learn-intelex accelerates, dominates the peer."""
        if self.task.startswith("compare"):
            return False
        return NEIGHBOR_SEARCH_SAMPLERS.search(self.task) is not None


def build_jobs(table, tasks, **fields):
    """Return a `Job` on `table` for each of the space-separated `tasks`, with the same `fields`."""
    return [Job(task, table, **fields) for task in tasks.split()]


def build_csv_jobs(table_names, tasks, **fields):
    """Return the jobs of `build_jobs(..., tasks, **fields)` on each of `table_names`, as CSV."""
    return [job for name in table_names for job in build_jobs(f"{name}.csv", tasks, **fields)]


def parse_table_spec(table_spec):
    """Return (path, target, has_header) from a `table_spec` of the form PATH:TARGET[:no-header]."""
    path, target, *modifiers = table_spec.split(":")
    return path, target, not modifiers


def build_user_jobs(table_spec):
    """Return the quick-tier jobs for the user's table that `table_spec` names."""
    path, target, has_header = parse_table_spec(table_spec)
    fields = {"target": target, "has_header": has_header, "is_quick": True}
    return [
        *build_jobs(path, "smote", **fields),
        *build_jobs(path, "enn tomek", min_speedup=5, **fields),
    ]


LOW_DIMENSIONAL_TABLES = ("3-columns", "3-columns-40%", "8-columns", "8-columns-40%")
# Each varies one property of the data, so that a slow special case shows.
EDGE_CASE_TABLES = (
    "100-columns",
    "500-columns",
    "0.1%",
    "40%",
    "noise",
    "heavy-tails",
    "10-classes",
    "5000-levels",
    "duplicates",
    "quoted-text",
)
BOOSTING_COMPARISON = "compare boosting random-under random-over smote tomek enn"

# Further requirements: our peak memory must stay below the peer's. On trips, `enn` may take 3 times
# as long as on fraud, and `smote+enn` 1.5 times. large.py and compare_in_fits.py have their own.
JOBS = [
    *build_jobs("fraud.csv", "enn tomek", min_speedup=60, is_quick=True),
    *build_jobs("fraud.csv", "ncr oss", min_speedup=60),
    *build_jobs("fraud.csv", "renn allknn", min_speedup=40),
    *build_jobs("fraud.csv", "cnn", min_speedup=None, is_quick=True),
    *build_jobs("mid.csv", "cnn", min_speedup=100),
    *build_jobs("fraud.csv", "cluster-centroids", min_speedup=20),
    *build_jobs("fraud.csv", "nearmiss-2", min_speedup=5),
    *build_jobs("fraud.csv", "random-under nearmiss-1", min_speedup=2.5, is_quick=True),
    *build_jobs("fraud.csv", "weighted-under", min_speedup=1.2, is_quick=True),
    *build_jobs("fraud.csv", "label-errors"),
    *build_jobs("mid.parquet", "hard-under", min_speedup=3, interface="forest"),
    *build_jobs("fraud.csv", "smote", min_speedup=3, is_quick=True),
    *build_jobs("fraud.csv", "adasyn borderline-smote kmeans-smote", min_speedup=3),
    *build_jobs("fraud.csv", "rose random-over nearmiss-3 none inspect"),
    *build_jobs("fraud.parquet", "smote", is_quick=True),
    *build_jobs("fraud.parquet", "random-under"),
    *build_jobs("fraud.jsonl", "smote", min_speedup=2.5),
    *build_jobs("fraud.jsonl", "random-under"),
    *build_jobs("mixed-types.jsonl", "smote", min_speedup=1),
    *build_jobs("fraud.arrow", "smote random-under"),
    *build_jobs("fraud.csv", "smote", output_suffix=".parquet"),
    *build_jobs("fraud.arff", "smote", output_suffix=".csv"),
    *build_jobs("mid.xlsx", "smote", output_suffix=".csv"),
    Job("labels", "100-labels.csv", min_speedup=3, target="label0"),
    *build_jobs("savetxt.csv", "smote none", output_suffix=".parquet"),
    *build_jobs("17-digits.csv", "none", output_suffix=".parquet"),
    *build_jobs("500-files.csv", "smote", min_speedup=2.5),
    *build_jobs("500-files.parquet", "smote"),
    *build_jobs("384-vectors.parquet", "smote enn"),
    *build_jobs("768-vectors.parquet", "smote enn"),
    *build_jobs("fraud.csv", "smote", interface="pipes"),
    *build_jobs("fraud.parquet", "smote", interface="frame"),
    *build_jobs("fraud.parquet", "smote", min_speedup=1.5, interface="estimator"),
    *build_jobs("fraud.parquet", "smote", min_speedup=1.5, interface="array"),
    *build_jobs("mid.parquet", "smote+enn", interface="frame"),
    *build_jobs("mid.parquet", "smote+enn", interface="estimator"),
    *build_jobs("mid.csv", "smote+enn smote+tomek", min_speedup=7, is_quick=True),
    *build_jobs("fraud.csv", "smote+enn smote+tomek", min_speedup=40),
    *build_jobs("small.csv", "smote enn", min_speedup=4, is_quick=True),
    *build_jobs("small.csv", "random-under nearmiss-1 cnn cluster-centroids", min_speedup=4),
    *build_jobs("fraud.csv", "svm-smote", min_speedup=1),
    *build_jobs("mid.csv", "instance-hardness", min_speedup=1.1),
    Job("score", "predictions.csv", min_speedup=10),
    Job(BOOSTING_COMPARISON, "fraud.csv", min_speedup=10),
    Job(BOOSTING_COMPARISON, "mid.csv", min_speedup=3),
    Job("compare forest random-under smote", "small.csv"),
    Job("compare forest smote", "mid.csv"),
    Job("compare forest enn tomek cnn", "small.csv"),
    Job("compare logistic enn tomek", "0.1%.csv", min_speedup=3),
    *build_csv_jobs(["mixed", "trips", "flags"], "enn", min_speedup=5),
    *build_jobs("trips.csv", "tomek smote+enn", min_speedup=None),
    *build_csv_jobs(LOW_DIMENSIONAL_TABLES, "smote"),
    *build_csv_jobs(LOW_DIMENSIONAL_TABLES, "enn", min_speedup=3),
    *build_csv_jobs(["3-columns", "3-columns-40%"], "tomek", min_speedup=3),
    *build_csv_jobs(["3-columns", "8-columns"], "smote+enn", min_speedup=3),
    *build_csv_jobs(EDGE_CASE_TABLES, "smote enn"),
    *build_jobs("noise.csv", "tomek"),
    *build_jobs("8000-columns.csv", "smote"),
    *build_jobs("20000-columns.csv", "smote"),
    *build_jobs("million.csv", "smote+tomek"),
    *build_jobs("fraud-x10.csv", "smote nearmiss-1"),
    *build_jobs("fraud-x10.csv", "enn tomek cnn", min_speedup=None),
]
