"""Softmax over the last axis. `into` may be the input."""

from kernbench.kernels.support.family import assemble

softmax = assemble(__name__, "softmax", sums=True)
