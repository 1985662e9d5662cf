"""gapfit pca."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from gapfit.cli import batches, sensors
from gapfit.cli.options import (
    Column,
    Columns,
    Json,
    Needs,
    Output,
    Reading,
    Report,
    Use,
    check_report,
    pick_inputs,
)
from gapfit.cli.printing import set_aside_unwarned
from gapfit.cli.streaming import Streaming
from gapfit.errors import GapfitError, listed

if TYPE_CHECKING:
    from gapfit.latent.pca import PCA


def pca(
    data: Path | None = None,
    /,
    *,
    output: Output,
    components: sensors.Components = None,
    method: Literal["conditional", "projection"] | None = None,
    scale: sensors.Scale = True,
    loadings: Path | None = None,
    batch: Column = None,
    progress: Column = None,
    steps: Annotated[int | None, Parameter(metavar="N")] = None,
    drop: Columns = (),
    use: Use = (),
    together: sensors.Together = (),
    report: Report = None,
    json: Json = False,
    reading: Reading = Reading(),
    streaming: Streaming = Streaming(),
) -> None:
    """Model normal operation by PCA, and say how well each sensor can be replaced.

    Parameters
    ----------
    data
        Readings from normal operation, in time order. They may have gaps.
    output
        The model file to write, for gapfit monitor and gapfit fill --model.
    method
        How to estimate lost sensors. The default is conditional.
    loadings
        A model made elsewhere: a table with a row for each sensor, its name first, then the columns
        mean and scale, and one for each component. DATA, if given, supplies the limits.
    batch
        The column that names the batch. The model is then one of whole batches.
    progress
        With --batch, a column that rises or falls through each. Without one they are resampled.
    steps
        With --batch, the steps to align to. The default is the usual length.
    drop
        A column to leave out. May be repeated.
    """
    from gapfit.latent.batch.estimator import BatchPCA
    from gapfit.latent.pca import PCA
    from gapfit.store.archive import save
    from gapfit.tables.outputs import check_destination
    from gapfit.tables.passes import Sample

    check_destination(output, [path for path in (data, loadings) if path])
    check_report(report, [data, loadings, output])
    if batch is not None:
        if data is None or loadings or method or together or not scale:
            raise GapfitError(
                "--batch takes a DATA file, and none of --loadings, --method, --together and "
                "--no-scale."
            )
        roles = [batch, *filter(None, [progress])]
        needs = Needs(names=[*roles, *drop, *use], unused=[batch, *drop], labels=[batch])
        with (
            streaming.open(data, reading, needs, output, "--batch") as source,
            set_aside_unwarned(),
        ):
            names, counters = pick_inputs(source.first.table, data, drop, [*roles, *use])
            rows: Any = source.for_fitting(names)
            batch_model = BatchPCA(components, steps).fit(rows, batch, progress)
        batch_model.gap_markers_ = reading.markers
        save(batch_model, output)
        batches.announce(batch_model, (data, rows), counters, output, report, json)
        return
    if progress or steps:
        raise GapfitError("--progress and --steps align batches: name their column with --batch.")
    set_aside: dict[str, str] = {}
    if loadings is not None:
        if components or method == "conditional" or not scale or drop:
            raise GapfitError(
                "--loadings fixes the sensors, the scales and the components, and fills by "
                "projection: leave out the options for those."
            )
    elif data is None:
        raise GapfitError("Give a DATA file of normal operation, or --loadings, or both.")
    model = _from_file(loadings) if loadings else PCA(components, scale, method or "conditional")
    count, table = 0, None
    if data is not None:
        needs = Needs(model) if loadings else Needs(names=[*drop, *use], unused=drop)
        with streaming.open(data, reading, needs, output) as source, set_aside_unwarned():
            if loadings:
                model.calibrate(normal := source.for_fitting(source.names))
            else:
                names, set_aside = pick_inputs(source.first.table, data, drop, use)
                model.fit(normal := source.for_fitting(names))
            count = sum(source.lengths)
            table = Sample.of(normal).frame if report else None
    model.gap_markers_ = reading.markers

    summary = sensors.summarise(model, count, set_aside, together, output)
    explained = float(model.explained_variance_ratio_.sum()) if count else None
    save(model, output)
    remark = "Loadings alone can fill gaps. To monitor too, give DATA from normal operation."
    if explained is not None:
        remark = f"It explains {explained:.0%} of the variance."
    summary["explained_variance"] = explained
    sensors.announce(summary, "PCA", [remark], (data or loadings or output, table), report, json)


def _from_file(path: Path) -> "PCA":
    import polars as pl

    from gapfit.latent.pca import PCA
    from gapfit.tables.markers import GapMarkers
    from gapfit.tables.reading import Reader

    source = Reader(GapMarkers()).read(path)
    source.findings.report(path, used=())
    names, numbers = source.cells.to_series(0).cast(pl.String), source.table.get_columns()[1:]
    if source.table.dtypes[0].is_float() or names.has_nulls() or not numbers:
        raise GapfitError(
            f"The first column of {path} must name the sensors, and the rest be numbers."
        )
    if broken := [c.name for c in numbers if not c.dtype.is_numeric() or c.has_nulls()]:
        raise GapfitError(f"{listed(broken)} in {path} must have a number for every sensor.")
    columns = {column.name.lower(): column.to_numpy() for column in numbers}
    # Under any other name, a mean or a scale would pass for a component.
    if not {"mean", "scale"} < columns.keys():
        raise GapfitError(
            f"{path} needs the columns 'mean' and 'scale' (ones, if the model is not scaled), and "
            f"one for each component, but it has {listed(columns)}."
        )
    mean, scale = columns.pop("mean"), columns.pop("scale")
    loadings = list(zip(*columns.values(), strict=True))
    return PCA.from_loadings(loadings, mean, scale, names.str.strip_chars().to_list())
