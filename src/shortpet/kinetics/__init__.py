"""Tracer kinetics: no files, no printing."""
