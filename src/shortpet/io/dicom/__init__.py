"""DICOM readers."""
