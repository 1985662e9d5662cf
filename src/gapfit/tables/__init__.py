"""Frames to arrays and back, whole or in partitions. `files` reads and writes the frames."""
