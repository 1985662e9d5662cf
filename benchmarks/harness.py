"""What the benchmarks have in common: the data, the clock and the printing."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from time import perf_counter

DATA = Path(os.environ.get("GAPFIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_file(name: str) -> Path:
    if not (DATA / name).exists():
        sys.exit(f"{DATA / name} is absent: set GAPFIT_DATA to the folder of real data.")
    return DATA / name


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
