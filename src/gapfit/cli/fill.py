"""gapfit fill."""

from pathlib import Path
from typing import Any, Literal

from gapfit.cli.options import Json, Output, Reading
from gapfit.cli.printing import say, say_json, say_table
from gapfit.errors import GapfitError, counted, warn


def fill(
    data: Path,
    /,
    *,
    output: Output,
    model: Path | None = None,
    save: Path | None = None,
    method: Literal["auto", "gaussian", "pls"] | None = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Fill a table's gaps from the other values in each row.

    Parameters
    ----------
    data
        A CSV, TSV, Parquet or xlsx file.
    output
        The filled table to write. Its extension picks the format.
    model
        Fill with a model from --save, gapfit pca or gapfit pls, and learn nothing from DATA.
    save
        Also save the model, to fill later tables with.
    method
        How to estimate the gaps. The default is auto.
    """
    from gapfit.impute.imputer import GapImputer
    from gapfit.latent.estimator import LatentEstimator
    from gapfit.store import archive
    from gapfit.tables.frames import as_table, gap_mask
    from gapfit.tables.outputs import check_destination
    from gapfit.tables.writing import output_format, write_table

    if model and method:
        raise GapfitError("A saved model has its own method: give --model or --method, not both.")
    inputs = [data, model] if model else [data]
    check_destination(output, inputs)
    output_format(output)
    if save:
        check_destination(save, [*inputs, output])

    imputer = archive.load(model) if model else None
    if imputer is not None and not isinstance(imputer, GapImputer | LatentEstimator):
        raise GapfitError(f"{model} predicts a target and fills nothing: use gapfit predict.")
    source = reading.read(data, imputer)
    if imputer is None:
        imputer = GapImputer(method or "auto").fit(source.table)
        imputer.gap_markers_ = reading.markers
    filled = imputer.fill(source.table)
    write_table(filled, output, source, source.header)
    if save:
        archive.save(imputer, save)

    before, after = gap_mask(as_table(source.table)), gap_mask(as_table(filled))
    used = set(imputer.schema_.used_names)
    known = [name in used for name in filled.columns]
    if empty := int((before[:, known].all(axis=1) & ~after[:, known].all(axis=1)).sum()):
        warn(f"With nothing to go on, {counted(empty, 'row')} got only the typical values.")
    counts = zip(
        filled.columns, before.sum(axis=0).tolist(), after.sum(axis=0).tolist(), strict=True
    )
    summary = {
        "rows": len(filled),
        "columns": [
            {"column": name, "filled": gaps - left, "left": left}
            for name, gaps, left in counts
            if gaps
        ],
        "output": str(output),
        "model": str(save) if save else None,
    }
    (say_json if json else _describe)(summary)


def _describe(summary: dict[str, Any]) -> None:
    columns = summary["columns"]
    filled, left = (sum(column[key] for column in columns) for key in ("filled", "left"))
    rest = f", and left {left:,}" if left else ""
    say(f"Filled {counted(filled, 'gap')} in {counted(summary['rows'], 'row')}{rest}.")
    if columns:
        rows = ([c["column"], f"{c['filled']:,}", f"{c['left']:,}"] for c in columns)
        say_table(["column", "filled", "left"], rows, alignment="<>>")
    say(f"Wrote the table to {summary['output']}.")
    if summary["model"]:
        say(f"Saved the model to {summary['model']}.")
