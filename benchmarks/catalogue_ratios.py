"""Print how much faster the catalogue's tuned code ran than its fastest peer, as Markdown.

Usage: python benchmarks/catalogue_ratios.py RUN.json, with a file from --benchmark-json.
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


@dataclass
class Race:
    case: str
    sizes: list[int]
    tuned: float
    peers: dict[str, float]
    ratio: float
    """From the race's paired rounds, which a change in the machine's speed does not disturb."""

    @property
    def is_small(self):
        return bool(self.sizes) and max(self.sizes) <= SMALL


def read_races(path):
    """By device, then by kernel."""
    records = defaultdict(dict)
    for row in json.loads(Path(path).read_text(encoding="utf-8"))["benchmarks"]:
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
            ratio = min(speedup_over(rows[name], rows[peer]) for peer in peers)
            races[device][kernel].append(Race(case, sizes, rows[name]["time"], peers, ratio))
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
        return [kernel, race.case, f"{race.tuned * 1e6:,.2f}", peers, f"{race.ratio:.2f}"]

    rows = [cells(kernel, race) for kernel, races in kernels.items() for race in races]
    print_table(["kernel", "case", "tuned, us", "peers, us", "ratio"], rows)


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


def main(path):
    for device, kernels in read_races(path).items():
        print(f"## {device}\n")
        print_cases(kernels)
        print_summary(kernels)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
