"""Kernels that reduce a whole array to one number."""

from kernbench.kernels.support.family import assemble

hsum = assemble(__name__, "hsum", sums=True)
hmax = assemble(__name__, "hmax")
