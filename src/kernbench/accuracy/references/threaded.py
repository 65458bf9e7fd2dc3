"""Running a large NumPy reference on slices side by side, since NumPy itself uses one core."""

from __future__ import annotations

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from kernbench.accuracy.references import splitting
from kernbench.accuracy.references.base import Answer, Reference
from kernbench.accuracy.references.splitting import Split
from kernbench.arrays import compute
from kernbench.devices import threads
from kernbench.support.limits import usable_cores

_FEWEST_ELEMENTS, _FEWEST_THREADS, _MOST_THREADS = 1 << 23, 4, 16
# Each thread widens its own copy of an input that is not sliced.
_LARGEST_UNSLICED_SHARE = 1 / 50


def answer(reference: Reference) -> Answer:
    """The same as `reference.exact()`."""
    inputs, count = reference.arguments.inputs, min(_MOST_THREADS, usable_cores())
    sizes = {slot: compute.size(reference.values(slot)) for slot in inputs}
    is_worthwhile = count >= _FEWEST_THREADS and sum(sizes.values()) >= _FEWEST_ELEMENTS
    # Numba's default pool of threads aborts when it is entered twice.
    if is_worthwhile and reference.framework == "numpy" and "numba" not in sys.modules:
        largest = reference.values(max(sizes, key=sizes.__getitem__))
        for _, split in splitting.candidates(reference, largest.shape):
            unsliced = sum(size for slot, size in sizes.items() if slot not in split.axes)
            if split.length >= count and unsliced <= _LARGEST_UNSLICED_SHARE * sum(sizes.values()):
                return _in_slices(reference, split, count) or reference.exact()
    return reference.exact()


def _in_slices(reference: Reference, split: Split, count: int) -> Answer | None:
    """None unless a span across two others, and of another length, gives what they give."""
    edges = [split.length * part // count for part in range(count + 1)]
    across = slice(edges[1] - 1, edges[1] + (2 if edges[1] == 2 else 1))
    spans = [across, *(slice(*ends) for ends in pairwise(edges))]
    try:
        with threads.fixed(1), warnings.catch_warnings(), ThreadPoolExecutor(len(spans)) as pool:
            trial, *parts = pool.map(lambda span: split.of(reference, span).on_this_thread(), spans)
        arrays = []
        for seen, *pieces in zip(trial.arrays, *(part.arrays for part in parts), strict=True):
            [axis] = np.flatnonzero(np.not_equal(seen.shape, pieces[0].shape)).tolist()
            arrays.append(np.concatenate(pieces, axis))
            is_alike = splitting.alike(seen, compute.take(arrays[-1], axis, across))
            if not is_alike or arrays[-1].shape[axis] != split.length:
                return None
    except Exception:  # noqa: BLE001 - the test never promised that it takes slices
        return None
    return Answer(arrays, trial.outline)
