"""From a race's rounds to a change and its interval. Changes are log ratios."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median, stdev

Block = Sequence[float]

STUDENTS_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45}
"""At 97.5%, by degrees of freedom."""
# Half an interval this wide keeps 99 in 100 races within 2%, even where it is a lucky estimate.
_SHARP = 0.006


def change(base: Block, head: Block) -> tuple[float, float, float]:
    """The median change over the rounds that both took part in, and its 95% interval."""
    changes = sorted(math.log(h / b) for b, h in zip(base, head, strict=False))
    count, middle = len(changes), median(changes)
    if count < 2:
        return middle, -math.inf, math.inf
    if count - 1 in STUDENTS_T:
        half = STUDENTS_T[count - 1] * stdev(changes) / math.sqrt(count)
        return middle, middle - half, middle + half
    # The sign test's, which assumes nothing of the noise. Ranks are interpolated.
    rank = (count - 1) / 2 - 0.98 * math.sqrt(count)
    below, share = int(rank), rank % 1
    low = changes[below] + share * (changes[below + 1] - changes[below])
    return middle, low, changes[-1 - below] + share * (changes[-2 - below] - changes[-1 - below])


def is_sharp(base: Block, head: Block) -> bool:
    """Whether more rounds would be wasted. Nobody needs the third digit of a large ratio."""
    middle, low, high = change(base, head)
    return (high - low) / 2 <= max(_SHARP, abs(middle) / 25)
