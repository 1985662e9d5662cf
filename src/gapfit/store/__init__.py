"""Model files: a zip of JSON, arrays and LightGBM text, with no pickle."""
