"""Measuring a kernel. docs/timing.md explains the method."""
