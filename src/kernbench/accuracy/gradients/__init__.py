"""The gradients of a NumPy reference, which has no autograd."""
