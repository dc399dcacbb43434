"""Inputs with known answers, built without the code under test."""
