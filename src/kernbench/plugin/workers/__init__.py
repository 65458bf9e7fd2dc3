"""Running tests in other processes: for isolation, for counting, and under pytest-xdist."""
