"""The pages on batches: a model of them, and its verdicts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from gapfit import plot
from gapfit.latent.batch.estimator import BatchPCA
from gapfit.report.page import Page, Section
from gapfit.tables.batches import BATCH

_MOST_SENSORS, _MOST_BATCHES, _MOST_FORECASTS = 12, 3, 4


def model_page(name: str, conclusions: Sequence[str], model: BatchPCA, table: pl.DataFrame) -> Page:
    sensors = _by_weight(model)
    text = "The weightiest sensors in the components come first. A stray line may be an odd batch."
    if len(sensors) > _MOST_SENSORS:
        text += f" These are {_MOST_SENSORS} of {len(sensors):,}."
    plots = [partial(plot.trajectories, model, table, own) for own in sensors[:_MOST_SENSORS]]
    shares = [
        {"component": a, "share_of_variance": f"{share:.1%}"}
        for a, share in enumerate(model.explained_variance_ratio_, start=1)
    ]
    sections = [
        Section("The components", rows=shares),
        Section("The aligned batches", text, (), plots),
    ]
    return Page(f"A model of the batches in {name}", conclusions, sections)


def monitor_page(
    name: str,
    conclusions: Sequence[str],
    model: BatchPCA,
    readings: pl.DataFrame,
    verdicts: pl.DataFrame,
    batches: list[dict[str, Any]],
) -> Page:
    """`batches` sums up each one, the worst first."""
    column = model.schema_.with_role(BATCH) or ""
    ids = (
        verdicts[column].cast(pl.String) if column in verdicts else pl.Series([""] * len(verdicts))
    )
    text = (
        "T² is high when a batch has run far from the usual course, and SPE when its latest row "
        "does not fit the course so far. Each step has its own limits, which allow for lost "
        "sensors."
    )
    alarmed = [batch for batch in batches if batch["alarms"]]
    latest = [batch for batch in batches if batch["batch"] == ids.drop_nulls().last()]
    sections = [Section("The batches with alarms" if alarmed else "The tests", text, rows=alarmed)]
    worst = alarmed[:_MOST_BATCHES]
    for batch in worst + [batch for batch in latest if batch not in worst]:
        own = ids == batch["batch"]
        rows, judged = readings.filter(own), verdicts.filter(own)
        plots = [partial(plot.chart, judged, statistic) for statistic in ("t2", "spe")]
        if batch["alarms"]:
            to: Any = "spe" if (judged["spe"] > judged["spe_limit"]).any() else "t2"
            parts = model.contributions(rows, to).filter(judged["status"] == "alarm")
            plots.append(partial(plot.contributions, parts))
        sections.append(Section(f"Batch {batch['batch']}".strip(), plots=plots))
    last = readings.filter(ids == ids.drop_nulls().last()) if batches else readings.clear()
    if len(last) and len(model.forecast(last)) > model.n_steps_ // 20:
        plots = [
            partial(plot.forecast, model, last, s) for s in _by_weight(model)[:_MOST_FORECASTS]
        ]
        sections.append(Section("The rest of the last batch", "The bounds are for 90%.", (), plots))
    return Page(f"Verdicts on {name}", conclusions, sections)


def _by_weight(model: BatchPCA) -> list[str]:
    weights = model.explained_variance_ratio_ @ np.sum(model.components_**2, axis=1)
    return [model.schema_.used_names[j] for j in np.argsort(-weights, kind="stable")]
