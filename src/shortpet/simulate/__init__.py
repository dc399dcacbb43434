"""Patients and scanners with known truth."""
