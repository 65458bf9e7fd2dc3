"""Kernels that reduce a whole array to one number."""

from kernbench.kernels.support.family import ARRAY_LIBRARIES, assemble

hsum = assemble(__name__, "hsum", widened=ARRAY_LIBRARIES)
hmax = assemble(__name__, "hmax")
