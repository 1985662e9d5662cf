"""What the benchmarks have in common: the data, the clock and the printing."""

import os
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterable, Sequence
from io import BytesIO
from pathlib import Path
from time import perf_counter

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("GAPFIT_DATA", ROOT.parent / "shared" / "data"))
RELEASE = "3f677b1"  # 0.3.0, which also needs clevercsv and charset-normalizer.


def data_file(name: str) -> Path:
    if not (DATA / name).exists():
        sys.exit(f"{DATA / name} is absent: set GAPFIT_DATA to the folder of real data.")
    return DATA / name


def released_source(folder: Path) -> Path:
    """The last release's `src`, taken from git and put in this folder."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def sensors(rows: int, rate: float = 0.1, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """52 simulated columns from ten hidden factors and unequal noise: whole, and with gaps."""
    plant, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    loadings, noise = plant.normal(size=(10, 52)), plant.uniform(0.3, 2, 52)
    truth = rng.normal(size=(rows, 10)) @ loadings + rng.normal(size=(rows, 52)) * noise + 100
    return truth, np.where(rng.random(truth.shape) < rate, np.nan, truth)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least time of several runs."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, a row as soon as it is known."""
    print("|", " | ".join(header), "|")
    print("|" + "---|" * len(header))
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
