"""gapfit predict."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfit.cli.options import Columns, Json, Output, Reading, check_no_clash
from gapfit.cli.printing import figure, say, say_json, say_table
from gapfit.errors import GapfitError, counted, listed

if TYPE_CHECKING:
    import polars as pl

    from gapfit.latent.pls import PLS
    from gapfit.predict.estimators import GapPredictor

_USUAL_LEVEL = 0.9
_MOST_LISTED = 10


def predict(
    model: Path,
    data: Path,
    /,
    *,
    output: Output,
    keep: Columns = (),
    lost: Columns = (),
    level: float | None = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Predict for each row of a table, gaps and all.

    Parameters
    ----------
    model
        A model file from gapfit fit or gapfit pls.
    data
        A CSV, TSV, Parquet or xlsx file with the model's columns, in any order.
    output
        The table to write: the prediction, its bounds or probabilities, and what the row lacks.
    keep
        A column to copy to the output, such as an id. May be repeated.
    lost
        A column that is out of service. Whatever it holds is ignored. May be repeated.
    level
        The share of true values that the bounds are to cover. The default is 0.9.
    """
    import polars as pl

    from gapfit.latent.pls import PLS
    from gapfit.predict.estimators import GapPredictor, GapRegressor
    from gapfit.store.archive import load
    from gapfit.tables.outputs import check_destination
    from gapfit.tables.writing import output_format, write_table

    check_destination(output, [model, data])
    output_format(output)
    predictor = load(model)
    if not isinstance(predictor, GapPredictor | PLS):
        raise GapfitError(f"{model} predicts nothing: make a model with gapfit fit or gapfit pls.")
    if level is not None and not isinstance(predictor, GapRegressor):
        raise GapfitError(
            f"{model} gives no bounds: --level is for a model of a number from gapfit fit."
        )
    lost_names = predictor.schema_.names_of(lost, "--lost")
    kept = list(dict.fromkeys(keep))
    source = reading.read(data, predictor, names=kept, unused=lost_names)

    findings: dict[str, Any] = {}
    if isinstance(predictor, PLS):
        results = _from_sensors(predictor, source.table, lost_names)
    else:
        results, findings = _from_table(predictor, source.table, lost_names, level)
    check_no_clash(kept, results.columns)
    table = results.select(*(source.table[name] for name in kept), pl.all())
    write_table(table, output, source, copied=kept)
    summary = {"rows": len(table), "columns": table.columns, **findings, "output": str(output)}
    (say_json if json else _describe)(summary)


def _from_sensors(model: "PLS", table: "pl.DataFrame", lost: list[str]) -> "pl.DataFrame":
    import polars as pl

    emptied = table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in set(lost))
    names = [f"prediction_{name}" for name in model.target_rsd_]
    predicted = model.predict(emptied).reshape(len(table), len(names))
    return pl.DataFrame(predicted, names if len(names) > 1 else ["prediction"], orient="row")


def _from_table(
    model: "GapPredictor", table: "pl.DataFrame", lost: list[str], level: float | None
) -> tuple["pl.DataFrame", dict[str, Any]]:
    from dataclasses import asdict

    import polars as pl

    from gapfit.predict.estimators import GapClassifier, receive
    from gapfit.tables.cells import spelling
    from gapfit.tables.results import table_of_columns

    arrival = receive(model, table, lost)
    if isinstance(model, GapClassifier):
        chances, labels = arrival.predicted, model.classes_.tolist()
        results = {"prediction": pl.Series(labels).gather(chances.argmax(axis=1))}
        results |= {f"p_{spelling(c)}": pl.Series(chances[:, j]) for j, c in enumerate(labels)}
    else:
        results = {"prediction": pl.Series(arrival.predicted[:, 0])}
        if level is not None or model.outlook_ is not None:
            level = _USUAL_LEVEL if level is None else level
            lower, upper = arrival.bounds(level).T
            results |= {"lower": pl.Series(lower), "upper": pl.Series(upper)}
    checks = table_of_columns(arrival.checks, "polars").with_columns(
        pl.col(pl.String).replace("", None)
    )
    return pl.DataFrame(results).hstack(checks), {"level": level, **asdict(arrival.findings())}


def _describe(summary: dict[str, Any]) -> None:
    rows = counted(summary["rows"], "row")
    say(f"Wrote {listed(summary['columns'], 12)} for {rows} to {summary['output']}.")
    if summary.get("level"):
        say(f"The bounds are to cover {100 * summary['level']:g}% of the true values.")
    if "rows_with_gaps" not in summary:
        return
    say(
        f"Rows with gaps: {summary['rows_with_gaps']:,}. "
        f"With unfamiliar ones: {summary['rows_with_unfamiliar_gaps']:,}. "
        f"With unseen categories: {summary['rows_with_unseen_levels']:,}. "
        f"Too empty to beat the base rate: {summary['rows_too_empty']:,}."
    )
    if surprises := summary["surprises"]:
        shown = ([s["column"], s["cause"], f"{s['rows']:,}"] for s in surprises[:_MOST_LISTED])
        say_table(["column", "what is new", "rows"], shown, alignment="<<>")
    if surprises and (cost := summary["cost"]):
        rise = f" ({cost['ratio'] - 1:+.0%})" if cost["ratio"] else ""
        say(
            f"Expected cost: the {cost['metric']} goes from {figure(cost['usual'])} to about "
            f"{figure(cost['expected'])}{rise}."
        )
