"""The operations in which the scoreboard's problems are written, in each framework and style.

A problem is a function of an `Operations` and its arrays. With plain operations it is a
reference, with a `Style` it is a right kernel, and with a `Mutation` it is a wrong one.
"""

import math
from collections import Counter
from dataclasses import dataclass

import ml_dtypes
import numpy as np

NARROWER = {"float32": np.float16, "float16": ml_dtypes.bfloat16, "bfloat16": ml_dtypes.float8_e5m2}


class Operations:
    """As NumPy and JAX spell them."""

    def __init__(self, xp):
        self.xp = xp

    def __getattr__(self, name):
        return getattr(self.xp, name)

    def constant(self, value):
        """Marks a number that a kernel could get wrong."""
        return value

    def step(self, x):
        """Marks a result that a kernel may store in the dtype of its inputs."""
        return x

    def fine(self, x):
        """Marks a result that a kernel must keep in float32."""
        return x

    def single(self, x):
        return x.astype(self.xp.promote_types(x.dtype, "float32"))

    def like(self, x, other):
        return x.astype(other.dtype)

    def count(self, n, like):
        return self.xp.arange(n, dtype=like.dtype)

    def sum(self, x):
        return x.sum(-1, keepdims=True)

    def mean(self, x):
        return self.sum(x) / self.constant(x.shape[-1])

    def largest(self, x):
        return x.max(-1, keepdims=True)

    def matmul(self, a, b):
        return a @ b

    def divide(self, a, b):
        return a / b

    def sigmoid(self, x):
        return 1 / (1 + self.exp(-x))

    def relu(self, x):
        return self.xp.where(x > 0, x, 0)

    def shifted(self, x, shift, scale):
        return (x - shift) * scale

    def scaled_product(self, a, b, scales):
        return self.matmul(a, b) * scales

    def normalised_exp(self, x):
        e = self.exp(self.shifted(x, self.largest(x), 1))
        return self.divide(e, self.sum(e))


class TorchOperations(Operations):
    def single(self, x):
        return x.float()

    def like(self, x, other):
        return x.to(other.dtype)

    def count(self, n, like):
        return self.xp.arange(n, dtype=like.dtype, device=like.device)

    def largest(self, x):
        return x.amax(-1, keepdim=True)

    def sigmoid(self, x):
        return x.sigmoid()

    def normalised_exp(self, x):
        return x.softmax(-1)


@dataclass(frozen=True)
class Style:
    """How a right kernel computes. All of them compute in float32."""

    stores_steps: bool = False
    order: str = "library"
    """Of its sums: 'library', 'running' or 'ascending'."""
    is_fast: bool = False
    """Whether it takes the usual short cuts: exp2, reciprocals, folded scales and shifts."""


@dataclass(frozen=True)
class Mutation:
    rule: str
    site: int = 0
    """Which of the places that the rule applies to, in the order in which they are met."""
    amount: float = 0

    def __str__(self):
        return f"{self.rule} {self.site}" + f" by {self.amount:g}" * bool(self.amount)


class KernelOperations(Operations):
    """NumPy in float32, where the order of every sum can be dictated."""

    def __init__(self, dtype, style, mutation=None):
        super().__init__(np)
        self.dtype, self.style, self.mutation = np.dtype(dtype), style, mutation
        self.sites = Counter()

    def run(self, problem, arrays):
        y = problem(self, *(a.astype("float32") if a.dtype.kind != "i" else a for a in arrays))
        if y.dtype.kind == "i":
            return y
        y = np.array(y, "float32")
        if self._is_hit("gain"):
            y *= np.float32(1 + self.mutation.amount)
        if self._is_hit("zeroed tail"):
            y.reshape(-1)[-3:] = 0
        return y.astype(self.dtype)

    def constant(self, value):
        return value * self.mutation.amount if self._is_hit("wrong constant") else value

    def step(self, x):
        if self._is_hit("narrower step"):
            return _through(x, NARROWER[self.dtype.name])
        return _through(x, self.dtype) if self.style.stores_steps else x

    def fine(self, x):
        narrow = self.dtype if self.dtype.itemsize == 2 else np.float16
        return _through(x, narrow) if self._is_hit("narrower step") else x

    def like(self, x, other):
        return x

    def sum(self, x):
        x = x[..., :-1] if self._is_hit("dropped term") else x
        if self.style.order == "library":
            return super().sum(x)
        ordered = np.sort(x) if self.style.order == "ascending" else x
        # One running sum is promised up to 4096 terms. Beyond that there is one for each lane.
        lanes = 4 if x.shape[-1] > 4096 else 1
        sums = (np.cumsum(ordered[..., at::lanes], -1, dtype="float32") for at in range(lanes))
        return sum(each[..., -1:] for each in sums)

    def matmul(self, a, b):
        if self._is_hit("dropped term"):
            a, b = a[..., :-1], b[..., :-1, :]
        if self.style.stores_steps:
            a, b = _through(a, self.dtype), _through(b, self.dtype)
        if self.style.order == "library":
            return a @ b
        return sum(a[..., k, None] * b[..., None, k, :] for k in range(a.shape[-1]))

    def divide(self, a, b):
        return a * (1 / b) if self.style.is_fast else a / b

    def exp(self, x):
        return np.exp2(x * np.float32(math.log2(math.e))) if self.style.is_fast else np.exp(x)

    def tanh(self, x):
        return 1 - 2 / (np.exp(2 * x) + 1) if self.style.is_fast else np.tanh(x)

    def sigmoid(self, x):
        return 0.5 + 0.5 * np.tanh(0.5 * x) if self.style.is_fast else super().sigmoid(x)

    def shifted(self, x, shift, scale):
        if not self.style.is_fast:
            return super().shifted(x, shift, scale)
        return (x.astype("float64") * scale - shift * scale).astype("float32")

    def scaled_product(self, a, b, scales):
        if not self.style.is_fast:
            return super().scaled_product(a, b, scales)
        return self.matmul(a, _through(b * scales, self.dtype))

    def normalised_exp(self, x):
        if not self.style.is_fast:
            return super().normalised_exp(x)
        top = self.largest(x)
        return self.exp(x - (top + np.log(self.sum(self.exp(x - top)))))

    def _is_hit(self, rule):
        self.sites[rule] += 1
        mutation = self.mutation
        return mutation and (mutation.rule, mutation.site) == (rule, self.sites[rule] - 1)


def _through(x, dtype):
    return x.astype(dtype).astype("float32")
