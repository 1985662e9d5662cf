"""Plots of gaps, models and sensors. Each draws on the Axes `ax`, or new ones, and returns them."""

from gapfit.plot.gaps import matrix, patterns, scatter
from gapfit.plot.models import comparison, outages, rsd
from gapfit.plot.sensors import chart, contributions, corrmap, trace

__all__ = [
    "chart",
    "comparison",
    "contributions",
    "corrmap",
    "matrix",
    "outages",
    "patterns",
    "rsd",
    "scatter",
    "trace",
]
