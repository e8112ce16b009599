"""Times `resample` and the peer script as separate processes, and prints a Markdown table.

This process imports no data library, because a child's peak memory starts from its parent's.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import psutil
from jobs import JOBS, TABLE_SPEC_HELP, build_user_jobs

BENCHMARK_DIRECTORY = Path(__file__).parent
TABLE_DIRECTORY = BENCHMARK_DIRECTORY.parent / "out" / "benchmark-tables"
RESAMPLE_EXECUTABLE = Path(sys.executable).with_name("resample")
PEER_PYTHON = Path(sys.prefix) / "bench" / "bin" / "python"  # created by `make bench`
# Without cached bytecode, every run would include the time to compile its modules.
CHILD_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
}

# An implementation is ours, or the peer with a data frame library, such as "polars+intelex".
OURS = "ours"
OUR_TIMEOUT_SECONDS = 1800
DEFAULT_PEER_TIMEOUT_SECONDS = 100
PEER_TIMEOUT_MARGIN = 1.25  # the peer may run this multiple of the time that proves `min_speedup`
MAX_REPEATED_SECONDS = 4  # shorter runs are noisy, so they are repeated and the fastest counts
REPEAT_COUNT = 3
MAX_IO_BOUND_SECONDS = 45  # in a longer peer run, the choice of data frame library is negligible
MEMORY_POLL_SECONDS = 0.25
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
LABEL_COLUMN_COUNT = 100  # in the table of the `labels` task

RESULT_COLUMNS = (
    "Job",
    "Ours, s",
    "Peer, s",
    "Ratio",
    "Required",
    "Peer",
    "Ours, MB",
    "Peer, MB",
    "Memory",
)


@dataclass(frozen=True, order=True)
class Measurement:
    """The wall time and peak memory of one run. Measurements are ordered by time."""

    seconds: float
    peak_megabytes: float
    timed_out: bool = False


class MemoryMonitor(threading.Thread):
    """Polls the total resident memory of process `pid` and its descendants, and keeps the peak."""

    def __init__(self, pid):
        super().__init__()
        self.pid = pid
        self.peak_bytes = 0
        self.stop_event = threading.Event()

    def run(self):
        """Update `peak_bytes` until `stop_event` is set."""
        with suppress(psutil.Error):
            parent = psutil.Process(self.pid)
            while not self.stop_event.wait(MEMORY_POLL_SECONDS):
                with suppress(psutil.Error):  # a worker may exit during the poll
                    processes = [parent, *parent.children(recursive=True)]
                    total_bytes = sum(process.memory_info().rss for process in processes)
                    self.peak_bytes = max(self.peak_bytes, total_bytes)


def ensure_table(table, generator_script="tables.py"):
    """Return the path of `table`, which is a path or the file name of a generated table.

    A generated table that does not exist yet is written by `generator_script`.
    """
    if "/" in table:
        return Path(table)
    path = TABLE_DIRECTORY / table
    if not path.exists():
        TABLE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, BENCHMARK_DIRECTORY / generator_script, path], check=True)
    return path


def build_command(job, implementation, output_directory):
    """Return the command that runs `job` with `implementation` and writes to `output_directory`."""
    input_path = ensure_table(job.table)
    if job.is_python_call:
        python = sys.executable if implementation == OURS else PEER_PYTHON
        script = BENCHMARK_DIRECTORY / "in_python.py"
        return [python, script, implementation, job.interface, job.task, input_path, job.target]

    source = "-" if job.interface == "pipes" else input_path
    output_path = output_directory / f"train{job.output_suffix or input_path.suffix}"
    if implementation == OURS:
        command = build_resample_command(job, source, output_path)
    else:
        script = BENCHMARK_DIRECTORY / "peer.py"
        command = [PEER_PYTHON, script, implementation, job.task, source, job.target, output_path]
    if not job.has_header:
        command.append("--no-header")
    if job.interface == "pipes":
        return ["bash", "-c", 'set -o pipefail; cat "$0" | "$@" | cat', input_path, *command]
    return command


def build_resample_command(job, source, output_path):
    """Return the `resample` command for `job`, with the input `source` and `output_path`."""
    subcommand, *task_arguments = job.task.split()
    if subcommand == "compare":
        model, *samplers = task_arguments
        options = ["--model", model, "--folds=5", *(f"--sampler={name}" for name in samplers)]
    elif subcommand in ("inspect", "score"):
        options = []
    elif job.interface == "pipes":
        options = ["--test-out", output_path.with_name("test.csv")]
    else:
        options = ["-o", output_path]
    if subcommand == "labels":
        subcommand = "none"
        options += [f"--target=label{index}" for index in range(1, LABEL_COLUMN_COUNT)]
    return [RESAMPLE_EXECUTABLE, subcommand, source, "-t", job.target, *options]


def measure_command(command, output_directory, timeout):
    """Run `command`, kill it after `timeout` seconds, and return its `Measurement`.

    Its output goes to the files `stdout` and `stderr` in `output_directory`. If it fails before
    the timeout, raise RuntimeError with the last line of `stderr`.
    """
    stderr_path = output_directory / "stderr"
    with open(output_directory / "stdout", "w") as stdout, open(stderr_path, "w") as stderr:
        start_time = time.perf_counter()
        child = subprocess.Popen(
            command, stdout=stdout, stderr=stderr, env=CHILD_ENVIRONMENT, process_group=0
        )
        kill_timer = threading.Timer(timeout, os.killpg, (child.pid, signal.SIGKILL))
        kill_timer.start()
        monitor = MemoryMonitor(child.pid)
        monitor.start()
        try:
            _, wait_status, usage = os.wait4(child.pid, 0)
        except KeyboardInterrupt:  # the child has its own process group, so Ctrl-C misses it
            os.killpg(child.pid, signal.SIGKILL)
            raise
        finally:
            kill_timer.cancel()
            monitor.stop_event.set()
        seconds = time.perf_counter() - start_time
    has_failed = wait_status != 0
    if has_failed and seconds < timeout:
        raise RuntimeError(stderr_path.read_text().strip().rpartition("\n")[2])
    # `ru_maxrss` is exact but covers one process. The monitor covers the workers too.
    peak_bytes = max(usage.ru_maxrss * MAXRSS_UNIT_BYTES, monitor.peak_bytes)
    return Measurement(seconds, peak_bytes / 1e6, timed_out=has_failed)


def measure_job(job, implementation, timeout):
    """Return the `Measurement` of one run of `job` with `implementation`, or None if it fails.

    The run is killed after `timeout` seconds.
    """
    with tempfile.TemporaryDirectory() as directory_name:
        output_directory = Path(directory_name)
        command = build_command(job, implementation, output_directory)
        try:
            measurement = measure_command(command, output_directory, timeout)
        except RuntimeError as error:
            print(f"{implementation} failed on {job.name}: {error}", file=sys.stderr)
            return None
        prints_call_time = job.is_python_call or (job.task == "labels" and implementation != OURS)
        if prints_call_time and not measurement.timed_out:
            return replace(measurement, seconds=float((output_directory / "stdout").read_text()))
        return measurement


def repeat_short_run(first_measurement, job, implementation, timeout):
    """Return the fastest of `REPEAT_COUNT` runs of `job`, including `first_measurement`.

    A long or failed (None) first run is returned as it is. `implementation` and `timeout` are
    passed to `measure_job`.
    """
    if first_measurement is None or first_measurement.seconds > MAX_REPEATED_SECONDS:
        return first_measurement
    repeats = [measure_job(job, implementation, timeout) for _ in range(REPEAT_COUNT - 1)]
    return min([first_measurement, *filter(None, repeats)])


@cache
def has_intelex():
    """Return whether scikit-learn-intelex can be imported in the peer's environment."""
    process = subprocess.run([PEER_PYTHON, "-c", "import sklearnex"], capture_output=True)
    return process.returncode == 0


def list_peer_implementations(job):
    """Return the peer implementations that can run `job`, the probably fastest one first."""
    needs_pandas = job.is_python_call or job.table.endswith((".arff", ".xlsx"))
    implementations = ["pandas"] if needs_pandas else ["polars", "pandas"]
    if job.is_neighbor_search and has_intelex():
        implementations.insert(0, f"{implementations[0]}+intelex")
    return implementations


def measure_fastest_peer(job, timeout):
    """Return the fastest peer implementation of `job` and its `Measurement`, or (None, None).

    The first run is killed after `timeout` seconds, and a later one once it is slower than the
    best so far.
    """
    best_implementation = None
    best = None
    for implementation in list_peer_implementations(job):
        if best and best.seconds > MAX_IO_BOUND_SECONDS:
            break
        # The time of a Python call excludes start-up, so it cannot limit a process.
        run_timeout = best.seconds if best and not job.is_python_call else timeout
        measurement = measure_job(job, implementation, run_timeout)
        if measurement and (best is None or (measurement < best and not measurement.timed_out)):
            best_implementation = implementation
            best = measurement
    return best_implementation, repeat_short_run(best, job, best_implementation, timeout)


def mark_if_missed(text, is_missed):
    """Return the table cell `text`, followed by "missed" if `is_missed`."""
    return f"{text} missed" if is_missed else text


def benchmark_job(job, min_peer_timeout, skip_peer):
    """Measure `job`, and return its table cells by their names in `RESULT_COLUMNS`.

    Unless `skip_peer` is set, the peer runs too, with a timeout of at least `min_peer_timeout`.
    """
    first_measurement = measure_job(job, OURS, OUR_TIMEOUT_SECONDS)
    ours = repeat_short_run(first_measurement, job, OURS, OUR_TIMEOUT_SECONDS)
    if ours is None or ours.timed_out:
        sys.exit(f"resample failed or exceeded {OUR_TIMEOUT_SECONDS} s on the job {job.name}.")
    cells = {
        "Job": job.name,
        "Ours, s": f"{ours.seconds:.2f}",
        "Ours, MB": f"{ours.peak_megabytes:.0f}",
    }
    if skip_peer or job.min_speedup is None:
        return cells

    peer_timeout = max(min_peer_timeout, PEER_TIMEOUT_MARGIN * job.min_speedup * ours.seconds)
    implementation, peer = measure_fastest_peer(job, peer_timeout)
    if peer is None:
        return cells
    speedup = peer.seconds / ours.seconds
    memory_ratio = ours.peak_megabytes / peer.peak_megabytes
    lower_bound_prefix = ">" if peer.timed_out else ""
    return cells | {
        "Peer, s": f"{lower_bound_prefix}{peer.seconds:.2f}",
        "Ratio": f"{lower_bound_prefix}{speedup:.1f}×",
        "Required": mark_if_missed(f"{job.min_speedup}×", speedup < job.min_speedup),
        "Peer": implementation,
        "Peer, MB": f"{peer.peak_megabytes:.0f}",
        "Memory": mark_if_missed(f"{memory_ratio:.2f}", memory_ratio > 1),
    }


def select_jobs(tier, name_patterns, table_specs):
    """Return the jobs whose name matches one of `name_patterns`, or else all the jobs of `tier`.

    The jobs on the user's `table_specs` are candidates too.
    """
    jobs = list(JOBS)
    for table_spec in table_specs:
        jobs += build_user_jobs(os.path.abspath(table_spec))
    if name_patterns:
        return [job for job in jobs if any(re.search(regex, job.name) for regex in name_patterns)]
    return [job for job in jobs if job.is_quick or tier == "full"]


def main():
    """Run the jobs that the command line selects, and print a row for each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tier", choices=["quick", "full"], default="quick")
    parser.add_argument(
        "--only", action="append", help="run the jobs of any tier whose name matches this regex"
    )
    parser.add_argument("--table", action="append", default=[], help=TABLE_SPEC_HELP)
    parser.add_argument(
        "--cutoff",
        type=float,
        default=DEFAULT_PEER_TIMEOUT_SECONDS,
        help="the peer's timeout in seconds, extended if the required speedup needs more",
    )
    parser.add_argument("--alone", action="store_true", help="do not run the peer")
    arguments = parser.parse_args()

    print(f"| {' | '.join(RESULT_COLUMNS)} |")
    print("| --- |" + " ---: |" * (len(RESULT_COLUMNS) - 1))
    for job in select_jobs(arguments.tier, arguments.only, arguments.table):
        cells = benchmark_job(job, arguments.cutoff, skip_peer=arguments.alone)
        print(f"| {' | '.join(cells.get(name, '') for name in RESULT_COLUMNS)} |", flush=True)


if __name__ == "__main__":
    main()
