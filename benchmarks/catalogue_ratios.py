"""Print how much faster the catalogue's tuned code ran than its fastest peer, as Markdown.

Usage: python benchmarks/catalogue_ratios.py RUN.json ..., with files from --benchmark-json.
"""

import json
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

TUNED = {"numba", "cuda"}
SIZE_AXES = {"n", "d", "h", "w", "k", "m", "rows"}
SMALL = 1000
DTYPES = ("float32", "float16", "bfloat16")
# Below this, the time of a kernel on a GPU is that of its launch.
LAUNCH_SECONDS = 2e-6


@dataclass
class Race:
    case: str
    sizes: list[int]
    tuned: float
    peers: dict[str, float]
    ratio: float
    """From the race's paired rounds, which a change in the machine's speed does not disturb."""
    bandwidth: float | None
    """The share of the device's copy bandwidth, where the data does not fit the cache."""
    wall_over_torch: float | None

    @property
    def is_small(self):
        return bool(self.sizes) and max(self.sizes) <= SMALL


def read_races(paths):
    """By device, then by kernel."""
    records = defaultdict(dict)
    runs = (json.loads(Path(path).read_text(encoding="utf-8")) for path in paths)
    for row in (row for run in runs for row in run["benchmarks"]):
        record = row["extra_info"].get("kernbench")
        if record and record["implementation"] != "target":
            kernel = re.match(r"test_(\w+)", row["name"])[1]
            key = record["device"], kernel, record["case"].partition("[")[2].rstrip("]")
            records[key][record["implementation"]] = record
    races = defaultdict(lambda: defaultdict(list))
    for (device, kernel, case), rows in records.items():
        sizes = [int(size) for axis, size in re.findall(r"(\w+)=(\d+)", case) if axis in SIZE_AXES]
        peers = {name: row["time"] for name, row in rows.items() if name not in TUNED}
        for name in TUNED & rows.keys() if peers else ():
            tuned, roofline = rows[name], rows[name]["roofline"]
            ratio = min(speedup_over(tuned, rows[peer]) for peer in peers)
            bandwidth = roofline["fraction"] if roofline["bound"] == "memory" else None
            wall = tuned["wall"] / rows["torch"]["wall"] if "torch" in rows else None
            races[device][kernel].append(
                Race(case, sizes, tuned["time"], peers, ratio, bandwidth, wall)
            )
    return races


def speedup_over(tuned, peer):
    if tuned["baseline"] and tuned["baseline"] == peer["baseline"]:
        return tuned["speedup"] / peer["speedup"]
    return peer["time"] / tuned["time"]


def print_table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(cells)} |")
    print()


def print_cases(kernels):
    def cells(kernel, race):
        peers = ", ".join(f"{name} {time * 1e6:,.2f}" for name, time in race.peers.items())
        shares = (
            f"{x:.2f}" if x else "" for x in (race.ratio, race.bandwidth, race.wall_over_torch)
        )
        return [kernel, race.case, f"{race.tuned * 1e6:,.2f}", peers, *shares]

    rows = [cells(kernel, race) for kernel, races in kernels.items() for race in races]
    shares = ["ratio", "of the bandwidth", "wall time over PyTorch's"]
    print_table(["kernel", "case", "tuned, us", "peers, us", *shares], rows)


def print_summary(kernels):
    rows, means = [], []
    for kernel, races in kernels.items():
        lowest = min(races, key=lambda race: race.ratio)
        cells = ["", ""]
        if small := [race for race in races if race.is_small]:
            means.append(geometric_mean(race.ratio for race in small))
            at_limit = [race for race in small if race.sizes[-1] == SMALL]
            first = min(at_limit, key=lambda race: (race.sizes, race.ratio), default=None)
            cells = [f"{means[-1]:.2f}", f"{first.ratio:.2f}" if first else ""]
        rows.append([kernel, *cells, f"{lowest.ratio:.2f}", lowest.case])
    header = ["kernel", f"mean, sizes 1 to {SMALL}", f"one row of {SMALL}", "lowest", "at"]
    print_table(header, rows)
    if means:
        print(f"Geometric mean of the {len(means)} kernels' means: {geometric_mean(means):.2f}\n")


def print_lowest_by_dtype(kernels):
    def lowest(races, dtype):
        of_dtype = (race for race in races if dtype in race.case.split("-"))
        ratios = [race.ratio for race in of_dtype if race.tuned > LAUNCH_SECONDS]
        return f"{min(ratios):.2f}" if ratios else ""

    rows = [[name, *(lowest(races, d) for d in DTYPES)] for name, races in sorted(kernels.items())]
    print_table(["lowest ratio above 2 us", *DTYPES], rows)


def main(paths):
    for device, kernels in read_races(paths).items():
        print(f"## {device}\n")
        print_cases(kernels)
        (print_summary if device == "cpu" else print_lowest_by_dtype)(kernels)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
