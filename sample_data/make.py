"""Generates the sample tables in this directory. Run it with `make samples`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

OUTPUT_DIRECTORY = Path(__file__).parent
BASE_FEE_BY_PLAN = {"basic": 19.0, "plus": 39.0, "premium": 79.0}
PLAN_FREQUENCIES = [0.5, 0.35, 0.15]
REGIONS = ["North", "South", "East", "West", "Côte, Sud"]  # the last needs UTF-8 and CSV quoting
MISSING_FRACTION_BY_COLUMN = {"age": 0.06, "region": 0.03}
SNAPSHOT_DATE = pd.Timestamp("2026-06-30")
NUMERIC_TABLE_OPTIONS = [
    "--rows=2000",
    "--features=10",
    "--minority=0.03",
    "--informative=3",
    "--redundant=3",
    "--separation=1",
]


def generate_customers(row_count=1500, seed=0):
    """Return `row_count` fictional subscribers, drawn with `seed`. The target is `churned`.

    Churn is more probable with a short tenure, a high fee, many support calls and no autopay.
    """
    rng = np.random.default_rng(seed)
    tenure_months = rng.integers(1, 73, row_count)
    plans = rng.choice(list(BASE_FEE_BY_PLAN), row_count, p=PLAN_FREQUENCIES)
    base_fees = np.array([BASE_FEE_BY_PLAN[plan] for plan in plans])
    monthly_fees = base_fees + rng.gamma(2, 4, row_count)
    call_counts = rng.poisson(1.2, row_count).clip(max=7)
    has_autopay = rng.random(row_count) < 0.55
    log_odds = (
        -3.1 - 0.06 * tenure_months + 0.025 * monthly_fees + 0.8 * call_counts - 1.2 * has_autopay
    )
    churn_probabilities = 1 / (1 + np.exp(-log_odds))
    tenures = pd.to_timedelta(30 * tenure_months - rng.integers(0, 30, row_count), "D")
    nominal_totals = monthly_fees * tenure_months
    customers = pd.DataFrame(
        {
            "customer_id": 100_000 + rng.choice(900_000, row_count, replace=False),
            "signed_up": (SNAPSHOT_DATE - tenures).date,
            "plan": plans,
            "region": rng.choice(REGIONS, row_count),
            "autopay": has_autopay.astype(int),
            "support_calls": call_counts,
            "age": pd.array(rng.integers(18, 85, row_count), "Int64"),
            "monthly_fee": monthly_fees.round(2),
            "total_paid": (nominal_totals * rng.uniform(0.95, 1.05, row_count)).round(2),
            "churned": np.where(rng.random(row_count) < churn_probabilities, "yes", "no"),
        }
    )
    for name, missing_fraction in MISSING_FRACTION_BY_COLUMN.items():
        customers[name] = customers[name].mask(rng.random(row_count) < missing_fraction)
    return customers


def main():
    """Write numeric.csv, customers.csv and customers.parquet."""
    command = [sys.executable, "-m", "resample_cli", "generate", *NUMERIC_TABLE_OPTIONS]
    subprocess.run([*command, "-o", OUTPUT_DIRECTORY / "numeric.csv"], check=True)
    customers = generate_customers()
    customers.to_csv(OUTPUT_DIRECTORY / "customers.csv", index=False, float_format="%.2f")
    customers.to_parquet(OUTPUT_DIRECTORY / "customers.parquet", index=False)


if __name__ == "__main__":
    main()
