"""Write two simulated tables with gaps: past loans with their outcome, and new applicants.

Usage: python simulate_loans.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl


def simulate(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    job = rng.choice(["employed", "freelance", "retired"], rows, p=[0.6, 0.25, 0.15])
    age = np.where(job == "retired", rng.normal(69, 4, rows), rng.uniform(21, 64, rows))
    income = np.exp(rng.normal(10.2 + 0.012 * age - 0.7 * (job == "retired"), 0.3))
    home_value = income * rng.lognormal(1.6, 0.2, rows)
    amount = home_value * rng.uniform(0.1, 0.5, rows)
    debt_ratio = rng.beta(4, 8, rows)
    risk = -2.2 + 9 * (debt_ratio - 0.33) + 1.2 * (amount / income - 1.5) + (job == "freelance")
    defaults = rng.logistic(size=rows) < risk
    table = pl.DataFrame(
        {
            "loan_id": rng.choice(900_000, rows, replace=False) + 100_000,
            "age": age.astype(int),
            "job": job,
            "income": income.round(-2).astype(int),
            "home_value": home_value.round(-3).astype(int),
            "amount": amount.round(-2).astype(int),
            "debt_ratio": debt_ratio.round(3),
            "outcome": np.where(defaults, "default", "repaid"),
        }
    )
    chance_of_a_gap = {
        "job": 0.05,
        "home_value": 0.15,
        "income": np.where(job == "freelance", 0.4, 0.05),  # It depends on another column.
        "debt_ratio": np.where(debt_ratio > 0.45, 0.7, 0.03),  # It depends on the value itself.
    }
    return table.with_columns(
        table[name].set(pl.Series(rng.random(rows) < chance), None)
        for name, chance in chance_of_a_gap.items()
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    loans = simulate(2200, np.random.default_rng(0))
    loans.head(2000).write_csv(folder / "loans.csv")
    loans.tail(200).drop("outcome").write_csv(folder / "applicants.csv")
    print(f"Wrote simulated loans.csv and applicants.csv to {folder}.")
