"""Telling a change from noise. Numbers come in and verdicts go out."""
