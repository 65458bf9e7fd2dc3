"""Counting instructions and cache misses under Valgrind's callgrind."""
