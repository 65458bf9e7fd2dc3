import os

# JAX would otherwise take three quarters of the GPU's memory from CuPy and PyTorch.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
