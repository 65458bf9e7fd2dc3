"""Reading and writing the arrays of NumPy, CuPy, PyTorch and JAX in one way."""
