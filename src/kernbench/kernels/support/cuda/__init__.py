"""Building blocks of the CUDA implementations."""
