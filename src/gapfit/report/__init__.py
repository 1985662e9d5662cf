"""Reports: one self-contained HTML page, with the conclusion first and then the evidence."""
