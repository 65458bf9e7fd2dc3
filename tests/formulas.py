"""Plain formulas that serve as references, and as kernels for NumPy and CuPy alike."""

import numpy as np


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layer_norm(x, ddof=0):
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).sum(-1, keepdims=True) / (x.shape[-1] - ddof)
    return centred / np.sqrt(variance + 1e-5)


def attention(q, k, v):
    return softmax(q @ k.T / q.shape[-1] ** 0.5) @ v


def gelu(x):
    """As it is usually typed: the NumPy constant lifts a float32 input to float64."""
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def double(x):
    return 2 * x


def affine(x):
    return 2 * x + 3


def row_sums(x):
    return x.sum(-1)


def row_dots(x, y):
    return (x * y).sum(-1)


def on_host(device, fn):
    """A kernel that computes on the host, where the order of additions can be dictated."""
    return lambda *args: device.xp.asarray(fn(*device.to_host(args)))


def running_sum(terms):
    return np.cumsum(terms, axis=-1, dtype=terms.dtype)[..., -1]


def rounded(x, dtype):
    return x.astype(dtype).astype(x.dtype)


def beyond(xp, array, offset):
    """The one element at `offset` from the start of a contiguous array, wherever that is."""
    if xp is np:
        import ctypes

        address = array.ctypes.data + offset * array.itemsize
        return np.frombuffer((ctypes.c_char * array.itemsize).from_address(address), array.dtype)
    return xp.ndarray((1,), array.dtype, array.data + offset * array.itemsize)


def clipped(x):
    return x * min(1, 200 / np.linalg.norm(x))
