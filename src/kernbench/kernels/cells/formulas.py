"""The cells in operations that NumPy, CuPy and PyTorch all have."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernbench.kernels.support.arrays import Array


@dataclass(frozen=True)
class Cells:
    """`library` has `tanh`, `add` and `multiply`."""

    library: Any
    sigmoid: Callable[[Array], Array]

    def lstm_ctht(
        self,
        gates: Array,
        c_prev: Array,
        wp: Array = None,
        *,
        use_peephole: bool = False,
        into: Any = None,
    ) -> tuple[Array, Array]:
        xp, d = self.library, c_prev.shape[0]
        c_out, h_out = into or (None, None)
        if use_peephole:
            opened = self.sigmoid(
                gates[d : 3 * d].reshape(2, d) + wp[: 2 * d].reshape(2, d) * c_prev
            )
            i, f = opened[0], opened[1]
        else:
            opened = self.sigmoid(gates[d:])
            i, f = opened[:d], opened[d : 2 * d]
        c = xp.add(i * xp.tanh(gates[:d]), f * c_prev, out=c_out)
        o = self.sigmoid(gates[3 * d :] + wp[2 * d :] * c) if use_peephole else opened[2 * d :]
        return c, xp.multiply(o, xp.tanh(c), out=h_out)

    def lstm_c1h1(
        self, gates: Array, wp: Array = None, *, use_peephole: bool = False, into: Any = None
    ) -> tuple[Array, Array]:
        xp, d = self.library, gates.shape[0] // 4
        c_out, h_out = into or (None, None)
        c = xp.multiply(self.sigmoid(gates[d : 2 * d]), xp.tanh(gates[:d]), out=c_out)
        o = gates[3 * d :] + wp[2 * d :] * c if use_peephole else gates[3 * d :]
        return c, xp.multiply(self.sigmoid(o), xp.tanh(c), out=h_out)

    def gru_h1(self, gates: Array, *, into: Array = None) -> Array:
        xp, d = self.library, gates.shape[0] // 3
        return xp.multiply(self.sigmoid(gates[:d]), xp.tanh(gates[2 * d :]), out=into)

    def gru_ht_part1(self, gates: Array, h_prev: Array, *, into: Array = None) -> Array:
        d = h_prev.shape[0]
        return self.library.multiply(self.sigmoid(gates[d : 2 * d]), h_prev, out=into)

    def gru_ht_part2(self, gates: Array, h_prev: Array, *, into: Array = None) -> Array:
        xp, d = self.library, h_prev.shape[0]
        u = self.sigmoid(gates[:d])
        return xp.add(u * xp.tanh(gates[2 * d :]), (1 - u) * h_prev, out=into)
