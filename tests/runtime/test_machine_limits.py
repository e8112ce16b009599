"""The system limits that set the defaults, and platforms that lack the Unix-only APIs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import CUSTOMERS

from resample_cli.runtime import machine

SCRIPT_WITHOUT_UNIX_APIS = """
import os, signal, sys
for name in "SIGPIPE SIGHUP SIGALRM setitimer pthread_sigmask".split():
    delattr(signal, name)
del os.sysconf, os.sched_getaffinity
os.process_cpu_count = os.cpu_count
sys.modules["resource"] = None
from resample_cli.cli.entry import main
main()
"""
# In both versions only an ancestor of the process's cgroup has limits: 3 cores and 600 MB.
CGROUP_V2_FILES = {
    "proc_self_cgroup": "0::/slurm/job/step",
    "slurm/cpu.max": "250000 100000",
    "slurm/job/memory.max": "600000000",
    "slurm/job/step/cpu.max": "max 100000",
    "slurm/job/step/memory.max": "max",
}
CGROUP_V1_FILES = {
    "proc_self_cgroup": "4:memory:/job/step\n2:cpu,cpuacct:/job/step",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "300000",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/job/step/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/job/step/cpu.cfs_period_us": "100000",
    "memory/job/memory.limit_in_bytes": "600000000",
}


@pytest.mark.parametrize("cgroup_files", [CGROUP_V2_FILES, CGROUP_V1_FILES], ids=["v2", "v1"])
def test_defaults_follow_the_limits_of_ancestor_cgroups(monkeypatch, cgroup_files):
    for name, content in cgroup_files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content + "\n")
    monkeypatch.setattr(machine, "CGROUP_ROOT", Path())
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("proc_self_cgroup"))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert machine.count_usable_cores() == 3
    assert machine.get_default_memory() == 300_000_000


def test_default_memory_is_a_quarter_of_the_address_space_limit():
    limit_kibibytes = 1_000_000
    script = "from resample_cli.runtime import machine; print(machine.get_default_memory())"
    command = f'ulimit -v {limit_kibibytes}; "{sys.executable}" -c "{script}"'
    assert int(subprocess.check_output(command, shell=True)) == limit_kibibytes * 1024 // 4


def test_command_runs_without_the_apis_that_windows_lacks(cli):
    command = f"smote {CUSTOMERS} -t churned"
    cli(f"{command} -o expected.csv")
    for arguments in ("--help", f"{command} -o out.csv"):
        subprocess.run(
            [sys.executable, "-c", SCRIPT_WITHOUT_UNIX_APIS, *arguments.split()], check=True
        )
    assert Path("out.csv").read_bytes() == Path("expected.csv").read_bytes()
