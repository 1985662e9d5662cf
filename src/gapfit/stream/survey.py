"""A first pass over a file's parts, for what no single part shows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from pathlib import Path

import numpy as np
import polars as pl

from gapfit.numerics.arrays import Floats
from gapfit.numerics.codes import could_be_code
from gapfit.stream.notices import kind_of
from gapfit.stream.parts import Parts
from gapfit.stream.workers import Workers
from gapfit.tables.files.code_doubts import code_doubts
from gapfit.tables.files.findings import Findings
from gapfit.tables.files.markers import GapMarkers
from gapfit.tables.files.reading import TableFile
from gapfit.tables.files.slips import level_counts, slip_doubts, slips_in
from gapfit.tables.files.spelling import Precision
from gapfit.tables.frames import as_table, gap_mask

_MOST_CORRECTIONS = 30
_VALUES_KEPT, _EXTREMES_KEPT = 20_000, 12


@dataclass(frozen=True, eq=False)
class Survey:
    """The parts' `lengths`, each column's `gaps`, and how its numbers are written.

    `digests` hold a few of each column's numbers, and its extremes, in which to look for codes.
    `levels` counts the spellings in each column of text that has few.
    """

    lengths: list[int]
    gaps: Counter[str]
    precisions: dict[str, Precision]
    digests: dict[str, Floats]
    levels: dict[str, Counter[str]]
    findings: Findings

    @classmethod
    def of(cls, part: TableFile, values_kept: int, for_fills: bool) -> "Survey":
        table = part.table
        counts = gap_mask(as_table(table)).sum(axis=0).tolist() if for_fills else []
        texts = [c.name for c in table if values_kept and part.placement and c.dtype == pl.String]
        return cls(
            [len(table)],
            Counter(dict(zip(table.columns, counts, strict=False))),
            {name: part.precision_of(name) for name in table.columns if for_fills},
            {
                c.name: _digest(c, values_kept)
                for c in table
                if values_kept and c.dtype.is_numeric()
            },
            {name: own for name in texts if (own := level_counts(table[name])) is not None},
            part.findings,
        )

    @classmethod
    def total(cls, surveys: list["Survey"], markers: GapMarkers) -> "Survey":
        """Of all the parts. Its findings have the doubts about codes."""
        each, first = [survey.findings for survey in surveys], surveys[0]
        names = [name for name in first.digests if all(name in own.digests for own in surveys)]
        digests = {name: np.concatenate([own.digests[name] for own in surveys]) for name in names}
        doubts = {(d.columns, d.grave): d for own in reversed(each) for d in own.doubts}
        notes = {kind_of(note): note for own in reversed(each) for note in own.notes}
        columns = [pl.Series(name, values) for name, values in digests.items()]
        findings = Findings(
            _summed(own.gaps for own in each),
            list(notes.values()),
            [*doubts.values(), *code_doubts(columns, markers, is_whole=False)],
        )
        precisions = {
            name: reduce(or_, (own.precisions[name] for own in surveys))
            for name in first.precisions
        }
        lengths = [length for own in surveys for length in own.lengths]
        levels = {
            name: _summed(own.levels[name] for own in surveys)
            for name in first.levels
            if all(name in own.levels for own in surveys)
        }
        gaps = _summed(own.gaps for own in surveys)
        return cls(lengths, gaps, precisions, digests, levels, findings)


def survey(parts: Parts, workers: Workers, path: Path, for_fills: bool) -> tuple[Parts, Survey]:
    """The parts, corrected until they all read alike, and their survey."""
    surveys: dict[int, Survey] = {}
    start = 0
    for corrections in range(_MOST_CORRECTIONS + 1):
        # After a correction, the parts that it comes from are the likeliest to need another.
        numbers = [*range(start, len(parts)), *range(start)]
        work = partial(_survey_part, parts, for_fills, corrections < _MOST_CORRECTIONS)
        results = workers.map(work, numbers, f"Surveying {path.name}")
        for number, result in zip(numbers, results, strict=True):
            if isinstance(result, bytes):
                parts, start = parts.corrected(result), number
                break
            surveys[number], markers = result
        else:
            break
    whole, reader = Survey.total([surveys[n] for n in range(len(parts))], markers), parts.reader
    levels = {name: own for name, own in whole.levels.items() if name not in reader.labels}
    slips = {name: slips_in(own, reader.known.get(name, ())) for name, own in levels.items()}
    whole.findings.doubts += [d for name, own in slips.items() for d in slip_doubts(name, own)]
    return replace(parts, reader=replace(reader, slips=slips)), whole


def _survey_part(
    parts: Parts, for_fills: bool, may_correct: bool, number: int
) -> tuple[Survey, GapMarkers] | bytes:
    part = parts.read(number)
    if may_correct and (lines := parts.correction(number, part)):
        return lines
    return Survey.of(part, 1 + _VALUES_KEPT // len(parts), for_fills), part.markers


def _summed(counters: Iterable[Counter[str]]) -> Counter[str]:
    """Unlike `sum`, this does not copy the total for each part."""
    total = Counter[str]()
    for counter in counters:
        total.update(counter)
    return +total


def _digest(column: pl.Series, count: int) -> Floats:
    values = column.alias("cell").cast(pl.Float64).drop_nulls().drop_nans().to_numpy()
    if len(values) <= count + 2 * _EXTREMES_KEPT:
        return values.copy()
    if not any(map(could_be_code, ends := [float(values.min()), float(values.max())])):
        return np.append(values[:: 1 + len(values) // count], ends)
    parted = np.partition(values, [_EXTREMES_KEPT, -_EXTREMES_KEPT])
    low, rest, high = np.split(parted, [_EXTREMES_KEPT, -_EXTREMES_KEPT])
    return np.concatenate([low, rest[:: 1 + len(rest) // count], high])
