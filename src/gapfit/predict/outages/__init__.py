"""Surviving gaps that training never saw, and saying what they cost."""
