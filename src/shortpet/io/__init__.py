"""Readers and writers. LPS and nibabel's axis order stay in here."""
