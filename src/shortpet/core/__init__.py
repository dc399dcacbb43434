"""The types that every other layer passes around."""
