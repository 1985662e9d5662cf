"""GapImputer and its methods."""
