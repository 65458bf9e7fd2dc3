"""Building blocks of the Numba implementations. Importing its modules imports Numba."""
