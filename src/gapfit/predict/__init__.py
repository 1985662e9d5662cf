"""Predicting in spite of gaps."""
