"""Write two simulated logs of a fermenter: 40 normal batches, and one that is still running.

In the running batch, the pH probe is lost from row 21, and oxygen reads 4 too low from row 36.

Usage: python simulate_batches.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl


def simulate(name: str, rng: np.random.Generator) -> pl.DataFrame:
    done = np.linspace(0, 1, rng.integers(72, 89))
    feed, vigour = 1 + rng.normal(0, [0.06, 0.05])
    grown = 1 / (1 + np.exp(4.5 - 9 * vigour * done))
    rate = 4 * grown * (1 - grown) * feed * vigour
    readings = {
        "biomass": (20 * feed * grown, 0.1),
        "sugar": (60 * feed * (1.05 - grown), 0.3),
        "oxygen": (90 - 50 * rate, 0.6),
        "off_gas": (0.2 + 4 * rate, 0.05),
        "ph": (6.8 - 1.2 * feed * grown, 0.02),
        "jacket": (30 - 6 * rate, 0.2),
    }
    columns = {key: rng.normal(mean, noise).round(2) for key, (mean, noise) in readings.items()}
    return pl.DataFrame({"batch": name} | columns)


if __name__ == "__main__":
    folder, rng, row = Path(sys.argv[1]), np.random.default_rng(0), pl.int_range(pl.len())
    folder.mkdir(parents=True, exist_ok=True)
    pl.concat(simulate(f"B{n}", rng) for n in range(1, 41)).write_csv(folder / "batches.csv")
    simulate("B41", rng).head(45).with_columns(
        ph=pl.when(row < 20).then("ph"), oxygen=(pl.col("oxygen") - 4 * (row >= 35)).round(2)
    ).write_csv(folder / "running.csv")
    print(f"Wrote simulated batches.csv and running.csv to {folder}.")
