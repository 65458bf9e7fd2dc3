"""Plumbing that knows nothing of kernels: files, units and JSON."""
