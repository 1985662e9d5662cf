"""`read_table` against `polars.read_csv`, on clean simulated files of 200 MB."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import print_table, seconds

import gapfit

SIZE = 200e6


def tables(rng, rows=20_000):
    readings = pl.DataFrame(rng.normal(100, 20, (rows, 50)).round(4))
    gaps = readings.select(c.set(pl.Series(rng.random(rows) < 0.1), None) for c in readings)
    yield "50 columns of readings", readings
    yield "the same with gaps", gaps
    mixed = {
        "at": np.datetime64("2024-01-01", "ms") + 60_000 * np.arange(rows),
        "job": rng.choice(["clerk", "nurse", "self-employed"], rows),
        "city": rng.choice(["Oslo", "Lima", "Pune", "Accra"], rows),
        "count": rng.integers(0, 1000, rows),
    }
    yield "times, text, counts and readings", pl.DataFrame(mixed).hstack(gaps[:, :12])


def rows(path):
    for name, table in tables(np.random.default_rng(0)):
        copies = round(SIZE / len(table.write_csv()))
        table = pl.concat([table] * copies)
        table.with_columns(pl.col(pl.Datetime) + pl.duration(seconds=pl.row_index())).write_csv(
            path
        )
        readers = partial(pl.read_csv, path), partial(gapfit.read_table, path)
        theirs, ours = np.min([[seconds(reader) for reader in readers] for _ in range(5)], axis=0)
        yield name, f"{theirs:.2f} s", f"{ours:.2f} s", f"**{ours / theirs:.1f}**"


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        header = "file", "`polars.read_csv`", "`read_table`", "ratio"
        print_table(header, rows(Path(folder, "clean.csv")))
