"""Pooling the rows of a sequence, or of each sequence in a ragged batch."""

from kernbench.kernels.support.family import assemble

seqpool = assemble(__name__, "seqpool", sums=True)
