"""How true a race's speed-up is.

python benchmarks/race_trials.py same | planted | sustained [--device cuda] [--races 300]
"""

import argparse
from statistics import median
from time import perf_counter

import numpy as np

import kernbench as kb

# Short, in the cache, and far beyond it.
SIZES = {"cpu": (1000, 100_000, 8_000_000), "cuda": (1000, 2_000_000, 50_000_000)}


def races(tensors, count, extra_work):
    """The same function under two names, of which the second may do more work."""
    xp, sizes = tensors.device.xp, SIZES[tensors.device.kind]

    def repeated(times):
        def kernel(x, y):
            for _ in range(times):
                xp.multiply(x, x, out=y)

        return kernel

    def on_the_first(length):
        return lambda x, y: xp.multiply(x[:length], x[:length], out=y[:length])

    for size in sizes:
        race = dict.fromkeys("ab", repeated(1))
        if extra_work and size == sizes[0]:
            race = {"a": repeated(20), "b": repeated(21)}
        elif extra_work:
            race = {"a": on_the_first(size * 20 // 21), "b": on_the_first(size)}
        arrays = tensors.normal(size), tensors.scratch(size)
        for clock in ("wall", "device") if xp is not np else ("wall",):
            results = [
                kb.bench(race, *arrays, reference=None, clock=clock)["b"] for _ in range(count)
            ]
            yield f"{size:,} elements, {clock}", results


def same(tensors, count):
    for kind, results in races(tensors, count // 3, extra_work=False):
        errors = [abs(result.speedup - 1) for result in results]
        ties = sum(result.interval[0] <= 1 <= result.interval[1] for result in results)
        within = f"{sum(error <= 0.02 for error in errors)} within 2%"
        print(f"{kind}: of {len(results)}, {within}, {ties} ties; worst {max(errors):.1%}")


def planted(tensors, count):
    for kind, results in races(tensors, count // 3, extra_work=True):
        slower = sum(result.interval[1] < 1 for result in results)
        read = median(1 / result.speedup - 1 for result in results)
        print(f"{kind}: of {len(results)}, {slower} called slower; read as {read:.1%}")


def sustained(tensors, _):
    import torch

    a, b = (tensors.using("torch").normal((4096, 4096), dtype="bfloat16") for _ in "ab")
    options = {"reference": torch.matmul, "flops": 2 * 4096**3}
    burst, held = (kb.bench(torch.matmul, a, b, sustained=s, **options) for s in (False, True))
    start, calls = perf_counter(), 0
    while perf_counter() - start < 5:
        for _ in range(100):
            torch.matmul(a, b)
        torch.cuda.synchronize()
        calls += 100
    loop = (perf_counter() - start) / calls
    print(
        burst, held, f"a 5 s loop: {loop * 1e6:.0f} us; ours {held.time / loop - 1:+.1%}", sep="\n"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (same, planted, sustained)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--races", type=int, default=300)
    given = parser.parse_args()
    parts[given.part](kb.Tensors.on(given.device), given.races)
