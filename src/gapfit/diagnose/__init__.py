"""Seeing where the gaps are and what they go with, and making gaps on purpose."""
