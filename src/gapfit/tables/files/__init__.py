"""Files to frames, and frames back to files that are written as the first ones were."""
