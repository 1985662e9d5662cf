"""gapfit predict."""

from pathlib import Path

from gapfit.cli.options import Columns, Json, Output, Reading, check_columns, check_no_clash
from gapfit.cli.printing import say, say_json
from gapfit.errors import GapfitError, counted, listed


def predict(
    model: Path,
    data: Path,
    /,
    *,
    output: Output,
    keep: Columns = (),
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
        The table to write: the prediction and, for classes, the probability of each.
    keep
        A column to copy to the output, such as an id. May be repeated.
    """
    import polars as pl

    from gapfit.latent.pls import PLS
    from gapfit.predict.estimators import GapClassifier, GapPredictor
    from gapfit.store.archive import load
    from gapfit.tables.cells import spelling
    from gapfit.tables.outputs import check_destination
    from gapfit.tables.writing import output_format, write_table

    check_destination(output, [model, data])
    output_format(output)
    predictor = load(model)
    if not isinstance(predictor, GapPredictor | PLS):
        raise GapfitError(f"{model} fills gaps and predicts nothing: use gapfit fill --model.")
    source, kept = reading.read(data, predictor), list(dict.fromkeys(keep))
    check_columns(kept, source.table.columns, data)

    if isinstance(predictor, GapClassifier):
        chances, labels = predictor.predict_proba(source.table), predictor.classes_.tolist()
        results = {"prediction": pl.Series(labels).gather(chances.argmax(axis=1))}
        results |= {f"p_{spelling(c)}": pl.Series(chances[:, j]) for j, c in enumerate(labels)}
    elif isinstance(predictor, PLS) and len(targets := predictor.target_rsd_) > 1:
        columns = zip(targets, predictor.predict(source.table).T, strict=True)
        results = {f"prediction_{name}": pl.Series(values) for name, values in columns}
    else:
        results = {"prediction": pl.Series(predictor.predict(source.table).ravel())}
    check_no_clash(kept, list(results))
    table = pl.DataFrame({name: source.table[name] for name in kept} | results)
    write_table(table, output, source.only(kept))

    if json:
        say_json({"rows": len(table), "columns": table.columns, "output": str(output)})
    else:
        say(f"Wrote {listed(table.columns)} for {counted(len(table), 'row')} to {output}.")
