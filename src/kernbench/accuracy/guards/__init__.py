"""Watching the memory that a kernel must leave alone."""
