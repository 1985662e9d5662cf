"""Write simulated logs of a reactor: normal operation, a day with faults, and a week of drift.

On that day, counting rows from 0, flow_in is lost from row 40, coolant is frozen in rows 60
to 99, and temp_mid reads 3 too high from row 120.

In that week coolant creeps up by 8, and pressure reads 1 too high in rows 1,600 to 1,699.

Usage: python simulate_plant.py FOLDER
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

# Each sensor's usual value, its response to the load, the feed and the weather, and its noise.
SENSORS = {
    "flow_in": (120, [6, 0, 0], 0.6),
    "flow_out": (118, [6, 1, 0], 0.6),
    "temp_in": (60, [0, 0.5, 2], 0.2),
    "temp_mid": (140, [2, 2, 1], 0.3),
    "temp_out": (155, [2.5, 3, 1], 0.3),
    "pressure": (8, [0.3, 0.2, 0], 0.03),
    "coolant": (35, [2, 2, 2.5], 0.3),
    "power": (410, [20, -4, 0], 3),
    "level": (50, [0, 0, 0], 2),
    "purity": (97, [-0.3, 0.5, 0], 0.1),
}


def simulate(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    causes = lfilter([0.6], [1, -0.8], rng.normal(size=(rows, 3)), axis=0)
    times = [datetime(2024, 1, 1) + timedelta(minutes=5 * row) for row in range(rows)]
    readings = {
        name: (usual + causes @ response + rng.normal(0, noise, rows)).round(2)
        for name, (usual, response, noise) in SENSORS.items()
    }
    return pl.DataFrame({"time": times} | readings)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    log, row = simulate(1200, np.random.default_rng(0)), pl.int_range(pl.len())
    later = log.tail(200).with_columns(
        flow_in=pl.when(row < 40).then("flow_in"),
        coolant=pl.when(~row.is_between(60, 99)).then("coolant").forward_fill(),
        temp_mid=(pl.col("temp_mid") + 3 * (row >= 120)).round(2),
    )
    week = simulate(7 * 288, np.random.default_rng(1))
    fouling = week.with_columns(
        time=pl.col("time") + timedelta(days=5),
        coolant=(pl.col("coolant") + 8 * row / len(week)).round(2),
        pressure=(pl.col("pressure") + row.is_between(1600, 1699).cast(pl.Float64)).round(2),
    )
    for name, table in (("normal", log.head(1000)), ("later", later), ("fouling", fouling)):
        table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    print(f"Wrote simulated normal.csv, later.csv and fouling.csv to {folder}.")
