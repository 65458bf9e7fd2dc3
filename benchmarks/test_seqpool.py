"""Pooling the rows of one sequence, or of each in a ragged batch."""

import pytest

import kernbench as kb


@pytest.mark.kernbench(kernel="seqpool")
def test_seqpool(race, tensors, case):
    params = {"pool_type": case.pool}
    if case.sequences == 1:
        x, shape = tensors.uniform((case.h, case.w), -2, 2, dtype=case.dtype), (case.w,)
    else:
        # Lengths from 0 to h, in no order.
        lengths = [37 * s % (case.h + 1) for s in range(case.sequences)]
        x, params["offsets"] = tensors.ragged(lengths, case.w, dtype=case.dtype)
        shape = (case.sequences, case.w)
    into = tensors.empty(shape, dtype=case.dtype)
    race(kb.kernels.seqpool, x, **params, into=into)
