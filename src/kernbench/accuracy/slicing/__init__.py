"""Checking a call in slices, where its float64 reference does not fit in memory."""
