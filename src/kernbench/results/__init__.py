"""Rows and runs, as they are written and read."""
