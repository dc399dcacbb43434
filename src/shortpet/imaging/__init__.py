"""Calculations on images: no files, no printing."""
