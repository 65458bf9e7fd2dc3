"""Softmax over the last axis. `into` may be the input."""

from kernbench.kernels.support.family import ARRAY_LIBRARIES, assemble

softmax = assemble(__name__, "softmax", widened=ARRAY_LIBRARIES)
