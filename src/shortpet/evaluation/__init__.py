"""Segment measures and image comparison: no files, no printing."""
