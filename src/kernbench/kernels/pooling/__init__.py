"""Pooling the rows of a sequence, or of each sequence in a ragged batch."""

from kernbench.kernels.support.family import ARRAY_LIBRARIES, assemble

seqpool = assemble(__name__, "seqpool", widened=ARRAY_LIBRARIES)
