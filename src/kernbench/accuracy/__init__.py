"""Judging a result against its reference. docs/accuracy.md explains the method."""
