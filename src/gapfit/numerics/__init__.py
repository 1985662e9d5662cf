"""Arrays in, arrays out: no frames, names, files or printing. NaN marks a gap."""
