"""The pages on sensors: a model of them, and its verdicts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from gapfit import plot
from gapfit.latent.estimator import LatentEstimator
from gapfit.report.page import Page, Section
from gapfit.report.tables import RSD

_MOST_ALARMS = 2000


def model_page(
    name: str,
    conclusions: Sequence[str],
    verdicts: list[dict[str, Any]],
    sensors: pl.DataFrame | None,
) -> Page:
    """A model from loadings alone has no `sensors` to show."""
    sections = []
    if sensors is not None:
        table = pl.DataFrame(verdicts, infer_schema_length=None).cast({"rsd": pl.Float64})
        sections = [
            Section(
                "Which sensors can be replaced",
                RSD,
                plots=[partial(plot.rsd, table)],
                rows=verdicts,
            ),
            Section(
                "Why",
                "A sensor is estimated from those that move with it (red) or against it (blue).",
                plots=[partial(plot.corrmap, sensors)],
            ),
        ]
    return Page(f"A model of {name}", conclusions, sections)


def monitor_page(
    name: str,
    conclusions: Sequence[str],
    model: LatentEstimator,
    readings: pl.DataFrame,
    verdicts: pl.DataFrame,
) -> Page:
    sections, alarms = [], (verdicts["status"] == "alarm").arg_true()
    if len(verdicts):
        text = (
            "T² is high when the process is far from its usual state, and SPE when the sensors no "
            "longer agree. The sensor test looks at one at a time. The limits allow for lost "
            "sensors."
        )
        charts = [partial(plot.chart, verdicts, own) for own in ("t2", "spe", "sensor_test")]
        sections.append(Section("The three tests", text, plots=charts))
    if len(alarms):
        parts = model.contributions(readings[alarms.gather_every(1 + len(alarms) // _MOST_ALARMS)])
        rows = verdicts.with_row_index("row")[alarms[:100]].select("row", "cause", "bad_sensors")
        text = "How much of the alarms replacing each sensor would explain. Rows count from 0."
        sections.append(
            Section(
                "Which sensors are to blame",
                text,
                plots=[partial(plot.contributions, parts)],
                rows=rows.to_dicts(),
            )
        )
    if len(readings) and any(readings.null_count().row(0)):
        sections.append(Section("Lost readings", plots=[partial(plot.matrix, readings)]))
    return Page(f"Verdicts on {name}", conclusions, sections)
