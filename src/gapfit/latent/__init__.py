"""PCA and PLS models: replacing sensors, and monitoring while they are out."""
