"""Every `resample` command in a code block of the manual runs, on generated inputs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, make_blobs

from resample_cli.models.registry import MODEL_FAMILIES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OUTPUT_OPTIONS = {"-o", "--report", "--test-out", "--removed", "--roles-out", ">"}


def extract_commands(page):
    """Yield each command or shell pipeline that calls `resample`, on one line.

    Recipes in `make` blocks need make's variables, so `test_docs.py` runs them with make.
    """
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language != "make":
            for line in re.sub(r"\\\n|(?<=[^:] \|)\n", " ", code).splitlines():
                if re.search(r"(^|\|)\s*resample ", line):
                    yield " ".join(line.partition(" # ")[0].split())


COMMANDS = list(dict.fromkeys(command for page in PAGES for command in extract_commands(page)))


def write_example_inputs():
    shutil.copytree(ROOT / "sample_data", "sample_data")
    shutil.copy("sample_data/customers.csv", ".")
    Path("scratch").mkdir()

    fraud = (
        make_blobs((120, 40), apart=1.5).round(3).set_axis(["V1", "V2", "Amount", "Class"], axis=1)
    )
    for name in ("fraud.csv", "train.csv", "train.csv.gz"):
        fraud.to_csv(name, index=False)
    Path("transactions").mkdir()
    for name in ("fraud.parquet", "transactions/part-0.parquet"):
        fraud.to_parquet(name)

    reviews = fraud[["Class"]].rename(columns={"Class": "label"})
    reviews["embedding"] = fraud.drop(columns="Class").to_numpy().tolist()
    reviews.to_json("reviews.jsonl", orient="records", lines=True)

    names = ["predictions", "test", "valid", "test_predictions", "valid_predictions"]
    for seed, name in enumerate(names):
        frame = make_blobs((120, 40), apart=2, seed=seed)
        probability = 1 / (1 + np.exp(1 - frame["x0"]))
        frame[[]].assign(
            **dict.fromkeys(["Class", "churned"], frame["y"]),
            **dict.fromkeys(["probability", "risk", "new"], probability),
            old=np.random.default_rng(seed).random(len(frame)),
        ).to_csv(f"{name}.csv", index=False)


def localize_command(command):
    """Replace the example's cluster address and absolute paths with local ones."""
    return re.sub(r"(?<= )/\S+", "scratch", re.sub(r"\w+://\S+", "local", command))


def run_in_shell(command):
    # A real `head` closes the pipe early, which would make the exit status depend on timing.
    script = f"head() {{ sed -n 1,10p; }}; {command}"
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    arguments = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.run(arguments, env=environment, check=True, stdout=subprocess.PIPE).stdout


def test_commands_are_extracted_from_every_type_of_code_block():
    assert "resample inspect fraud.csv -t Class" in COMMANDS  # without its comment
    assert any(command.startswith("zcat") for command in COMMANDS)  # help text
    assert any("--report resample.md" in command for command in COMMANDS)  # YAML
    assert any("| jq" in command for command in COMMANDS)  # continued lines


@pytest.mark.parametrize("command", COMMANDS)
def test_manual_command_succeeds_and_writes_its_outputs(cli, monkeypatch, command):
    monkeypatch.setitem(MODEL_FAMILIES["boosting"].default_parameters, "max_iter", 3)  # for speed
    write_example_inputs()
    command = localize_command(command)
    words = shlex.split(command)
    if "--roles" in words:
        cli("inspect customers.csv -t churned --roles-out roles.toml")
    outputs = [Path(name) for option, name in pairwise(words) if option in OUTPUT_OPTIONS]
    outputs = [path for path in outputs if path.name != "-"]
    for path in outputs:  # train.csv is another command's input
        path.unlink(missing_ok=True)
    if {"|", "<", ">"} & set(words):
        stdout = run_in_shell(command)
    else:
        stdout = cli(command.removeprefix("resample ")).out
    assert outputs or stdout
    assert all(path.stat().st_size for path in outputs)
