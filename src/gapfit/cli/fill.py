"""gapfit fill."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gapfit.cli.fill_summary import conclusions, describe, summarise
from gapfit.cli.options import (
    Column,
    Columns,
    Json,
    Output,
    Reading,
    Report,
    check_no_clash,
    check_report,
)
from gapfit.cli.printing import say_json, warned_already
from gapfit.errors import GapfitError, check_level

if TYPE_CHECKING:
    import polars as pl


_MOST_DRAWS = 1000


def fill(
    data: Path,
    /,
    *,
    output: Output,
    model: Path | None = None,
    save: Path | None = None,
    method: Literal["auto", "gaussian", "trees", "pls"] | None = None,
    time: Column = None,
    group: Column = None,
    drop: Columns = (),
    ordered: bool = False,
    unordered: bool = False,
    level: float | None = None,
    mask: Path | None = None,
    draws: int | None = None,
    report: Report = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Fill a table's gaps from the other values in each row, and from neighbours in time.

    Parameters
    ----------
    data
        A CSV, TSV, Parquet or xlsx file.
    output
        The filled table to write. Its extension picks the format.
    model
        Fill with a model from --save, gapfit pca or gapfit pls, and check that it still holds.
    save
        Also save the model, to fill later tables with.
    method
        How to estimate the gaps. The default is auto.
    time
        The column of dates or numbers that orders the rows. One that is in order is found unasked.
    group
        The column of units or batches. Nothing is carried from one to another.
    drop
        A column to leave as it is, and not to fill from. May be repeated.
    ordered
        Use the neighbouring rows, even with no time column or no clear gain.
    unordered
        Never use the neighbouring rows.
    level
        Add bounds that cover this share of the true values, such as 0.9.
    mask
        Also write a table that says which cells were filled.
    draws
        Write this many random completions, one below another, for multiple imputation.
    """
    from gapfit.store import archive
    from gapfit.tables.outputs import check_destination
    from gapfit.tables.writing import output_format, write_table

    if model and (method or time or group or drop or ordered or unordered):
        raise GapfitError(
            "A saved model has its own method and order: with --model, leave out --method, --time, "
            "--group, --drop, --ordered and --unordered."
        )
    if (ordered and unordered) or (level is not None and draws is not None):
        pair = "--ordered or --unordered" if ordered and unordered else "--level or --draws"
        raise GapfitError(f"Give {pair}, not both.")
    if draws is not None and not 1 <= draws <= _MOST_DRAWS:
        raise GapfitError(f"--draws must be from 1 to {_MOST_DRAWS:,}, not {draws}.")
    check_level(0.9 if level is None else level)
    taken = [data, model] if model else [data]
    for path in filter(None, (output, mask, save)):
        check_destination(path, taken)
        taken.append(path)
    check_report(report, taken)
    for path in filter(None, (output, mask)):
        output_format(path)

    imputer = _opened(model, draws) if model else None
    source = reading.read(data, imputer, names=[time, group, *drop], unused=[group, *drop])
    source = source.with_words_kept(drop)
    given = source.table
    if imputer is None:
        order = True if ordered else False if unordered else None
        inputs = given[:, [j for j, name in enumerate(given.columns) if name not in drop]]
        imputer = _fitted(inputs, method or "auto", order, time, group)
        imputer.gap_markers_ = source.markers

    filled = _rounded(imputer.fill(given), given)
    was_filled = _was_filled(given, filled)
    summary = summarise(imputer, given, was_filled, is_saved=model is not None)
    if draws:
        write_table(_draws(imputer, given, draws), output, source, given.columns)
    else:
        bounds = [] if level is None else _bounds(imputer, given, was_filled, level)
        write_table(filled.hstack(bounds), output, source, given.columns, in_place=True)
    if mask:
        write_table(was_filled, mask, source)
    if save:
        archive.save(imputer, save)
    if report:
        from gapfit.report.tables import fill_page

        with warned_already():
            sides = imputer.interval(given) if summary["ordered"] else ()
        done, cautions = conclusions(summary)
        fill_page(data.name, done + cautions, summary["columns"], given, filled, sides).write(
            report
        )
    paths = {"output": output, "mask": mask, "model": save}
    summary |= {"level": level, "draws": draws} | {k: p and str(p) for k, p in paths.items()}
    (say_json if json else describe)(summary)


def _opened(path: Path, draws: int | None) -> Any:
    from gapfit.impute.imputer import GapImputer
    from gapfit.latent.estimator import LatentEstimator
    from gapfit.store.archive import load

    model = load(path)
    if not isinstance(model, GapImputer | LatentEstimator):
        raise GapfitError(
            f"{path} fills nothing here: make a model with gapfit fill --save, pca or pls."
        )
    if draws and not isinstance(model, GapImputer):
        raise GapfitError(f"{path} makes no draws: use a model from gapfit fill --save, or none.")
    return model


def _fitted(
    table: "pl.DataFrame", method: str, ordered: bool | None, time: str | None, group: str | None
) -> Any:
    from gapfit.impute.imputer import GapImputer
    from gapfit.tables.times import time_column

    if time is None and ordered is not False:
        time = time_column(table, group)
    if ordered is None:
        return GapImputer(method, "auto" if time or group else False, time, group).fit(table)
    return GapImputer(method, ordered, time, group).fit(table)


def _was_filled(table: "pl.DataFrame", filled: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    from gapfit.tables.frames import as_table, gap_mask

    cells = gap_mask(as_table(table)) & ~gap_mask(as_table(filled))
    return pl.DataFrame(cells, table.columns, orient="row")


def _rounded(table: "pl.DataFrame", given: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    from gapfit.tables.spelling import rounded_like

    return pl.DataFrame(map(rounded_like, table, given))


def _draws(imputer: Any, given: "pl.DataFrame", count: int) -> "pl.DataFrame":
    import numpy as np
    import polars as pl

    check_no_clash(given.columns, ["draw"])
    with warned_already():
        stacked = _rounded(pl.concat(imputer.sample(given, count), how="vertical_relaxed"), given)
    return stacked.insert_column(0, pl.Series("draw", np.arange(1, count + 1).repeat(len(given))))


def _bounds(
    imputer: Any, given: "pl.DataFrame", was_filled: "pl.DataFrame", level: float
) -> list["pl.Series"]:
    with warned_already():
        lower, upper = (_rounded(side, given) for side in imputer.interval(given, level))
    numbers = {column.name for column in imputer.schema_.used if not column.levels}
    bounds = [
        side[name].alias(f"{name}_{suffix}")
        for name in given.columns
        if name in numbers and was_filled[name].any()
        for side, suffix in ((lower, "lower"), (upper, "upper"))
    ]
    check_no_clash(given.columns, [column.name for column in bounds])
    return bounds
