"""Three-way arrays with gaps: PARAFAC, and its refit to new samples."""
