"""Batch processes: multiway PCA, with forecasts and verdicts for a batch in progress."""
