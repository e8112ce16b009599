"""The same input, options and seed give the same bytes, from one commit to the next.

A change that alters these outputs needs an upgrade step in CHANGELOG.md, and new digests here.
"""

import hashlib
from pathlib import Path

import pytest

EXPECTED_DIGESTS = {
    "none customers.csv -t churned --valid-size 0.1 --cv 3 -o out.csv": "f5e922b6b878e307",
    "random-under customers.csv -t churned --key customer_id -o out.jsonl": "c9aebbe08d96d00f",
    "random-over customers.csv -t churned -t autopay --shuffle -o out.csv": "e1d8a29f5fa3dbb5",
    "smote+enn customers.csv -t churned --seed 1 --origin out.o.csv -o out.csv": "3e2d4850d098b767",
    "smote:categories=vote customers.parquet -t churned --by plan -o out.jsonl": "4770fc02286ef815",
    "borderline-smote customers.csv -t churned --time signed_up -o out.tsv": "946d30efc8e1641a",
    "adasyn+tomek customers.csv -t total_paid --above 95% -o out.csv": "76c2da9164d2b32d",
    "rose customers.csv -t churned --add-weight weight -o out.csv": "4ce326db94b5d730",
    "nearmiss-3 customers.csv -t churned --stratify plan -o out.csv": "1db51ceecb1f7fac",
    "oss customers.csv -t churned --removed out.removed.csv -o out.csv": "da97b8b0dd39a690",
}


@pytest.mark.parametrize("command", EXPECTED_DIGESTS)
def test_seeded_command_writes_the_recorded_bytes(samples, cli, command):
    cli(command)
    content = b"".join(path.read_bytes() for path in sorted(Path().glob("out.*")))
    assert hashlib.sha256(content).hexdigest()[:16] == EXPECTED_DIGESTS[command]
