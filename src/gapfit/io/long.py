"""A long export as a wide table, with a row for each step and a column for each tag.

The cells are moved before they are typed, so that each tag is read as any file's column is.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from gapfit.errors import GapfitError, counted, for_user, listed
from gapfit.io import limits, numbers, words
from gapfit.io.block import Block, RawColumn
from gapfit.io.chunk import Chunk
from gapfit.io.evidence import Evidence
from gapfit.io.formats import TableFile
from gapfit.io.inference import infer_plan
from gapfit.io.long_columns import FILLED, LongColumns, as_it_stands, as_text, is_time_name
from gapfit.io.long_times import MICROSECONDS, as_numbers, as_times, time_cells, time_name, times_of
from gapfit.io.options import Declared, ReadOptions
from gapfit.io.plan import Kind, Plan, untyped_columns
from gapfit.io.quality import are_good
from gapfit.io.reading import ParsedFile, open_file, parse, surveyed
from gapfit.io.steps import Steps
from gapfit.io.text import TextFile
from gapfit.notices import Code, collected_notices, issue, warn
from gapfit.numerics.threads import in_threads
from gapfit.tables.conventions import Conventions, Declaration
from gapfit.tables.nulls import nulled

# A wide table may have so many cells, or else so many for each sample, so that its memory stays
# within a few times the export's own.
_CELLS_ALWAYS_ALLOWED, _MOST_CELLS_A_SAMPLE = 20_000_000, 20
_SLOW = 0.6  # A tag that is in fewer of the rows is named. At half the rate, it is in 0.5.
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True, eq=False)
class WideFile(TableFile):
    """The `cells` of an `export`: the time, then the tags. Those without a sample are locked.

    `samples` has each one's `place` among the export's data rows, the `row` and the `column` of
    its cell, and whether it `has_value`.
    """

    export: ParsedFile
    columns: LongColumns
    cells: Block
    samples: pl.DataFrame

    def block(self, number: int) -> Block:
        return self.cells

    def first_row(self, number: int) -> int:
        return self.export.file.first_row(0)

    @property
    def origin(self) -> TableFile:
        return self.export.file


def parse_whole(path: Path, options: ReadOptions) -> ParsedFile:
    """Any table in one chunk, reshaped if it is a long export."""
    options = options.checked()
    file = open_file(path, options)
    return parse_long(file, options) or parse(file, options)


def parse_long(
    file: TableFile, options: ReadOptions, for_fills: bool = False, in_chunks: bool = False
) -> ParsedFile | None:
    """The wide table, in one chunk, or None if the file is no long export."""
    names = _names(file, options)
    if (columns := LongColumns.among(names, options, file.path)) is None:
        return None
    # A large panel shows in its first block, and is then not read whole.
    if not options.long and len(file) > 1:
        first = dict(zip(names, file.block(0).columns, strict=True))
        if not columns.has_one_measurement(first):
            return None
    with collected_notices() as notices:
        export = parse(file.in_one_block(), _for_export(options, columns))
    columns = LongColumns.among(export.plan.names, options, file.path)  # Empty ones have gone.
    if not (columns and (options.long or _is_export(export.chunk(0), columns, options))):
        return None
    if in_chunks:
        raise GapfitError(
            f"{file.path} is a long export, which is reshaped in one piece: leave out --chunk-rows "
            f"and --scheduler, or take it as it stands with {as_it_stands()}."
        )
    times = times_of(export.chunk(0), columns, options, notices)
    for notice in notices:  # What is said of the values is said anew for each tag.
        if notice.code is not Code.GAP_WORDS and set(notice.columns) <= {columns.time}:
            issue(notice)
    return _reshaped(export, columns, times, options, for_fills)


def warn_if_long(parsed: ParsedFile) -> None:
    """For a table that was read as it stands, though nobody asked for that."""
    columns = LongColumns.among(parsed.plan.names, ReadOptions(), parsed.file.path)
    if columns and _is_export(parsed.chunk(0), columns, parsed.options):
        warn(Code.LOOKS_LONG, where=parsed.file.path, names=listed(columns.names))


def cells_of(chunk: Chunk) -> dict[str, RawColumn]:
    return {name: chunk.block.columns[plan.position] for name, plan in chunk.plans.items()}


def _names(file: TableFile, options: ReadOptions) -> list[str]:
    layout = file.layout
    return options.respelt(layout.names([*range(layout.width)]) if layout else file.stored_names)


def _for_export(options: ReadOptions, columns: LongColumns) -> ReadOptions:
    """Less all that is about the tags, which are no columns yet."""

    def of_the_time(conventions: Conventions) -> Conventions:
        spelt = conventions.spelt_as([columns.time])
        missing = tuple(pair for pair in spelt.missing if pair[0] == columns.time)
        return replace(conventions, missing=missing, not_missing=())

    given, remembered = of_the_time(options.given), of_the_time(options.remembered)
    return ReadOptions(
        given, header=options.header, remembered=remembered, names=options.names, writes_back=True
    )


def _is_export(chunk: Chunk, columns: LongColumns, options: ReadOptions) -> bool:
    cells = cells_of(chunk)
    if not (columns.holds_samples(cells, options) and columns.has_one_measurement(cells)):
        return False
    time, tags = chunk.table[columns.time], as_text(cells[columns.tag])
    if not (time.dtype.is_numeric() or time.dtype.is_temporal()):
        return bool(as_text(cells[columns.time]).str.contains(r"\d[-/.:]").any())
    if tags.is_in(list(options.levels)).any():
        return True
    # Tags are sampled side by side. What follows one after another is runs or batches.
    samples = pl.DataFrame({"tag": tags, "time": time.to_physical()}).drop_nulls()
    spans = samples.group_by("tag").agg(start=pl.min("time"), end=pl.max("time")).sort("start")
    return len(spans) == 1 or bool((spans["start"] <= spans["end"].cum_max().shift()).any())


def _reshaped(
    export: ParsedFile,
    columns: LongColumns,
    times: pl.Series,
    options: ReadOptions,
    for_fills: bool,
) -> ParsedFile:
    chunk, path = export.chunk(0), export.file.path
    cells = cells_of(chunk)
    options = _for_tags(options, columns, chunk.plan.names)
    is_good = _are_readings(cells, columns, options)
    values = cells[columns.value].raw
    values = values if values.dtype.is_numeric() else values.cast(pl.String)
    values = nulled(values, ~is_good) if not is_good.all() else values
    samples = pl.DataFrame(
        {"tag": as_text(cells[columns.tag]), "time": as_numbers(times)}
        | {"has_value": _have_values(values, options)}
    ).with_row_index("place")
    samples = samples.filter(pl.col("tag").is_not_null(), pl.col("time").is_finite())
    tags = samples["tag"].unique(maintain_order=True).to_list()
    if not tags:
        raise GapfitError(f"No row of {path} has both a tag in {columns.tag!r} and a time.")
    limits.check_width(path, len(tags) + 1)
    written = [time_name(columns.time, options), *tags]
    if written[0] in tags:
        raise GapfitError(f"A tag of {path} is named {written[0]!r}, as its time is: rename one.")
    names = options.respelt(written)
    options.given.check_columns([*names, *columns.names])

    # A tag that a model does not use must not change the step that it was fitted at.
    used = [j for j, name in enumerate(names) if j and name in options.levels]
    samples = samples.with_columns(
        tag=pl.col("tag").cast(pl.Enum(tags)).to_physical().cast(int) + 1
    )
    samples = samples.with_columns(leads=pl.col("tag").is_in(used) | (not used))
    steps = Steps.of(samples, MICROSECONDS if times.dtype.is_temporal() else 1)
    _check_size(len(steps.times), len(tags), len(samples), path)
    samples = samples.with_columns(row=steps.rows, column="tag")
    chosen = _one_for_each_cell(samples, steps)
    block = _block(chunk, columns, as_times(steps.times, times), values, chosen)
    file = WideFile(
        path, None, export, columns, block, samples.select("place", "row", "column", "has_value")
    )

    sampled = dict(chosen.group_by("column").len().iter_rows())
    counts = {name: sampled[j] for j, name in enumerate(names) if j}
    _warn_of_reshaping(file, steps, times, int((~is_good).sum()), counts)
    if unused := len(samples) - len(chosen):
        crowded = samples.filter(pl.struct("row", "column").is_duplicated())["column"].unique()
        warn(Code.SAMPLES_SHARE_A_STEP, count=unused, tags=listed(names[j] for j in crowded.sort()))
    return _with_true_counts(
        surveyed(file, _plan(file, written, options), options, for_fills), counts
    )


def _for_tags(options: ReadOptions, columns: LongColumns, names: list[str]) -> ReadOptions:
    """What is declared of the column of values holds for every tag."""

    def general(pairs: tuple[Declaration, ...]) -> tuple[Declaration, ...]:
        return tuple((None if name == columns.value else name, token) for name, token in pairs)

    given = options.given.spelt_as(names)
    given = replace(given, missing=general(given.missing), not_missing=general(given.not_missing))
    return replace(options, given=given)


def _are_readings(
    cells: dict[str, RawColumn], columns: LongColumns, options: ReadOptions
) -> pl.Series:
    """Neither of bad quality, nor marked as an earlier fill."""
    is_good = pl.repeat(True, len(cells[columns.tag].raw), eager=True)
    if (name := columns.quality) is not None:
        told = options.conventions.spelt_as([*cells])
        # A code that is declared for the whole file, such as 0, is one of the values'.
        missing, kept = ((p for p in each if p[0]) for each in (told.missing, told.not_missing))
        declared = Declared.of(Conventions(tuple(missing), tuple(kept)), name)
        is_good = are_good(as_text(cells[name]), name, declared)
    if FILLED in cells:
        is_good &= as_text(cells[FILLED]).str.to_lowercase().ne_missing("true")
    return is_good


def _have_values(values: pl.Series, options: ReadOptions) -> pl.Series:
    """As far as shows before the tags have types. It only ranks the samples of one step."""
    tokens = pl.Series([token for _, token in options.conventions.missing], dtype=pl.String)
    is_stored = values.dtype.is_numeric()
    text = values if is_stored else RawColumn(values).text
    plain = values.cast(pl.Float64) if is_stored else numbers.parse_plain(text, ".")
    is_gap = plain.is_in(numbers.parse_plain(tokens, ".").implode()) | plain.is_nan()
    if not is_stored:
        others = text.filter(plain.is_null()).unique()
        is_word = others.str.contains(words.MARKER.pattern) | others.str.contains(
            words.STATUS.pattern
        )
        is_gap |= text.is_in([*others.filter(is_word), *tokens])
    return text.is_not_null() & ~is_gap.fill_null(False)


def _check_size(rows: int, tags: int, samples: int, where: object) -> None:
    if rows * tags > max(_CELLS_ALWAYS_ALLOWED, _MOST_CELLS_A_SAMPLE * samples):
        raise GapfitError(
            f"The {samples:,} samples of {where} would make {rows:,} rows of {tags:,} tags, nearly "
            "all empty: export fewer tags, or export them at one interval. If it is no long "
            f"export, say {as_it_stands()}."
        )


def _one_for_each_cell(samples: pl.DataFrame, steps: Steps) -> pl.DataFrame:
    """A reading if there is one: the nearest to the row's time, and of those the last written.

    A mean would be no value that was read, and wrong for levels, angles and running totals.
    """
    ranked = samples.with_columns(distance=(samples["time"] - steps.times[steps.rows]).abs()).sort(
        "has_value", "distance", "place", descending=[True, False, True]
    )
    return ranked.unique(["row", "column"], keep="first").select("row", "column", "place")


def _block(
    chunk: Chunk, columns: LongColumns, times: pl.Series, values: pl.Series, chosen: pl.DataFrame
) -> Block:
    places = chosen.sort("column").pivot("column", index="row", values="place")
    places = places.sort("row").drop("row")
    formulas = chunk.block.locked.get(chunk.plans[columns.value].position)
    is_locked = pl.Series(np.zeros(len(values), bool) if formulas is None else formulas)
    locked = {j: is_locked.gather(c).fill_null(True).to_numpy() for j, c in enumerate(places, 1)}
    firsts = chosen.group_by("row").agg(pl.min("place")).sort("row")["place"].to_numpy()
    cells = [time_cells(times), *(RawColumn(values.gather(column)) for column in places)]
    return Block(cells, chunk.block.places[firsts], len(times), locked=locked)


def _plan(file: WideFile, written: list[str], options: ReadOptions) -> Plan:
    (time, *tags), cells = untyped_columns(written, options), file.cells.columns
    # A model remembers the export's order of day and month, under which ISO dates read too.
    order = next((column.order for column in file.export.plan.columns if column.order), None)
    kind = Kind.DATETIME if cells[0].raw.dtype == pl.String else Kind.STORED
    time = replace(time, kind=kind, declared=Declared(), order=order)
    if cells[1].raw.dtype != pl.String:
        return Plan([time, *(replace(tag, kind=Kind.STORED) for tag in tags)])
    evidence = in_threads(
        lambda tag: Evidence.of(
            tag.uncensored(cells[tag.position]), tag.declared, tag.name in options.copied
        ),
        tags,
    )
    separator = file.origin.dialect.separator if isinstance(file.origin, TextFile) else None
    plan = infer_plan(tags, evidence, options, separator)
    return replace(plan, columns=[time, *plan.columns])


def _with_true_counts(parsed: ParsedFile, sampled: dict[str, int]) -> ParsedFile:
    """The survey takes a locked cell for one that holds something, but these have no sample."""
    columns, rows = dict(parsed.survey.columns), parsed.survey.lengths[0]
    for name, count in sampled.items():
        columns[name] = replace(columns[name], kept=columns[name].kept - (rows - count))
    return replace(parsed, survey=replace(parsed.survey, columns=columns))


def _warn_of_reshaping(
    file: WideFile, steps: Steps, times: pl.Series, bad: int, sampled: dict[str, int]
) -> None:
    rows, names = len(steps.times), file.export.plan.names
    apart = ""
    if steps.length is not None:
        is_temporal = times.dtype.is_temporal()
        span = (
            _in_words(timedelta(microseconds=steps.length)) if is_temporal else f"{steps.length:g}"
        )
        apart = f", at steps of {span}"
    unused = [name for name in names if name not in (*file.columns.names, FILLED)]
    unused = [name for name in unused if not is_time_name(name)]
    warn(
        Code.READ_AS_LONG,
        count=rows,
        where=file.path,
        names=listed(file.columns.names),
        tags=counted(len(sampled), "tag"),
        apart=apart,
        bad=f" Taken as gaps for their quality: {counted(bad, 'sample')}." * bool(bad),
        unused=f" Not used: {listed(unused)}." * bool(unused),
        advice=as_it_stands(),
    )
    if unplaced := len(times) - len(file.samples):
        warn(Code.SAMPLES_UNPLACED, count=unplaced, where=file.path)
    if absent := rows * len(sampled) - sum(sampled.values()):
        slow = [name for name, count in sampled.items() if count < _SLOW * rows]
        mostly = f", as between the samples of the slower {listed(slow)}" * bool(slow)
        unwritten = for_user("", ", and fill adds no row for them")
        warn(Code.NOT_SAMPLED, count=absent, mostly=mostly, unwritten=unwritten)


def _in_words(span: timedelta) -> str:
    """In the largest unit that divides it.

    >>> _in_words(timedelta(seconds=120)), _in_words(timedelta(seconds=0.25))
    ('2 minutes', '0.25 seconds')
    """
    for unit, size in _UNITS.items():
        if (count := span.total_seconds() / size).is_integer():
            return counted(int(count), unit)
    return f"{span.total_seconds():.4g} seconds"
