"""The roles file replaces inference, and a table that no longer fits it is refused."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import CUSTOMERS

import resample_cli

VERSION_1_FILE = Path(__file__).parents[1] / "stored" / "roles-1.toml"
SMOTE_COMMAND = "smote in.csv -t y -o out.csv --roles roles.toml"


@pytest.fixture
def patients():
    rng = np.random.default_rng(0)
    ward = rng.integers(3, size=300)
    frame = pd.DataFrame(
        {
            "clinic": rng.integers(30, size=300),
            "age": np.where(rng.random(300) < 0.05, -1, rng.integers(40, 90, 300)),
            "ward": np.array(["a", "b", "c"])[ward],
            "ward size": np.array([12, 40, 25])[ward],
            "dose": rng.random(300).round(4),
            "y": (rng.random(300) < 0.2).astype(int),
        }
    )
    frame.to_csv("in.csv", index=False)
    shutil.copy(VERSION_1_FILE, "roles.toml")
    return frame


def test_every_key_of_a_version_1_file_is_applied(report, patients):
    record = report(SMOTE_COMMAND)
    train, test = pd.read_csv("out.csv"), pd.read_csv("out.test.csv")
    roles = [column["role"] for column in record["columns"] if column["name"] != "y"]
    assert roles == ["carried", "continuous", "category", "discrete", "discrete"]
    assert not set(train["clinic"]) & set(test["clinic"])
    assert set(train["dose"]) <= set(patients["dose"])
    assert not train["age"].between(0, 39).any()
    assert (train.groupby("ward")["ward size"].nunique() == 1).all()


@pytest.mark.parametrize("source", ["in.csv", CUSTOMERS, CUSTOMERS.with_suffix(".parquet")])
def test_unedited_file_reproduces_the_output_of_inference(cli, patients, source):
    arguments = f"{source} -t {'y' if source == 'in.csv' else 'churned'}"
    cli(f"inspect {arguments} --roles-out inferred.toml")
    cli(f"smote+enn {arguments} -o inferred.csv")
    cli(f"smote+enn {arguments} -o from_file.csv --roles inferred.toml")
    for suffix in ("csv", "test.csv"):
        assert Path(f"from_file.{suffix}").read_bytes() == Path(f"inferred.{suffix}").read_bytes()


def test_python_writes_and_reads_the_same_file(cli, patients):
    cli("inspect in.csv -t y --roles-out command.toml")
    resample_cli.inspect(patients, "y", roles_out="python.toml")
    assert Path("python.toml").read_text() == Path("command.toml").read_text()
    result = resample_cli.resample(patients, "y", "smote", roles=Path("roles.toml"))
    assert set(result.train["dose"]) <= set(patients["dose"])


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda frame: frame.assign(extra=frame["dose"]), "'extra'"),
        (lambda frame: frame.drop(columns="dose"), "'dose'"),
        (lambda frame: frame.assign(age=frame["ward"]), "'age'"),
    ],
)
def test_changed_table_is_refused_with_the_column_name(refusal, patients, change, name):
    change(patients).to_csv("in.csv", index=False)
    assert name in refusal(SMOTE_COMMAND)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "upgrade"),
        ('"dose" = "discrete"', '"dose" = "other"', "'dose' needs a role"),
        ("[-1.0]", '"-1"', "list of numbers"),
        ('fixed_by = "ward"', 'fixed_by = "wing"', "'wing'"),
        ("[columns]", "[columns", "not valid TOML"),
    ],
)
def test_invalid_file_is_refused(refusal, patients, old, new, cause):
    Path("roles.toml").write_text(VERSION_1_FILE.read_text().replace(old, new))
    assert cause in refusal(SMOTE_COMMAND)


@pytest.mark.parametrize("options", ["--no-split", "--group patient_id"])
def test_file_written_without_id_inference_does_not_disable_it(cli, report, patients, options):
    patient = np.arange(300) % 60
    patients.assign(patient_id=patient, y=patient % 4 == 0).to_csv("in.csv", index=False)
    cli(f"inspect in.csv -t y --roles-out inferred.toml {options}")
    record = report("smote in.csv -t y -o out.csv --roles inferred.toml")
    assert record["split"]["groups"] == ["patient_id"]


def test_number_option_is_recorded_in_the_file(cli, patients):
    cli("inspect in.csv -t y --number 'ward size' --roles-out forced.toml")
    cli("smote in.csv -t y -o from_option.csv --number 'ward size'")
    cli("smote in.csv -t y -o from_file.csv --roles forced.toml")
    assert Path("from_file.csv").read_bytes() == Path("from_option.csv").read_bytes()


def test_category_that_has_become_continuous_is_refused(refusal, patients):
    patients.assign(ward=patients["dose"] * 3).to_csv("in.csv", index=False)
    assert "'ward' no longer reads as category" in refusal(SMOTE_COMMAND)


def test_number_that_has_become_a_vector_is_refused(refusal, patients):
    patients.assign(age=[[dose, 1.0] for dose in patients["dose"]]).to_parquet("in.parquet")
    assert "'age' no longer reads as continuous" in refusal(
        SMOTE_COMMAND.replace("in.csv", "in.parquet")
    )


def test_summary_attributes_the_split_to_the_roles_file(cli, patients):
    assert "the roles file" in " ".join(cli(SMOTE_COMMAND).err.split())


def test_unlisted_id_that_now_determines_the_label_gets_a_warning(cli, report, patients):
    patients.assign(zper=patients.index * 3).to_csv("in.csv", index=False)
    cli("inspect in.csv -t y --roles-out new.toml")
    later = patients.assign(
        zper=patients.index // 3, y=patients["y"][patients.index // 3].to_numpy()
    )
    later.to_csv("in.csv", index=False)
    assert "shared-id" in report("none in.csv -t y -o out.csv --roles new.toml")["warning_names"]


@pytest.mark.parametrize(("listed", "expected_sentinels"), [("[55]", [55]), ("[]", [])])
def test_only_listed_sentinels_are_masked(report, patients, listed, expected_sentinels):
    patients.replace({"age": {-1: -999}}).to_csv("in.csv", index=False)
    Path("roles.toml").write_text(VERSION_1_FILE.read_text().replace("[-1.0]", listed))
    (age,) = (column for column in report(SMOTE_COMMAND)["columns"] if column["name"] == "age")
    assert age["markers"] == expected_sentinels


def test_dependent_is_copied_with_its_listed_determinant(cli, patients):
    cli(SMOTE_COMMAND.replace("smote", "smote:categories=vote,k=40") + " --origin origin.csv")
    train = pd.read_csv("out.csv")
    source_indices = pd.read_csv("origin.csv")["row"] - 1
    assert (train["ward"] != patients["ward"][source_indices].to_numpy()).any()
    assert train["ward size"].equals(train["ward"].map({"a": 12, "b": 40, "c": 25}))
