"""Checking and timing one call. Nothing here knows of pytest."""
