"""Made-up records, for the code that only reads them."""

from kernbench.results.record import Record


def record(time=1e-6, **fields):
    defaults = {
        **{"kernel": "scale", "case": "scale[8]", "device": "cpu", "implementation": "mine"},
        **{"timer": "wall", "clock": "wall", "cache": "warm", "threads": 1, "seed": 0},
        **{"environment": "here", "error": 0.0, "checked_calls": 9, "redrawn": ["x"]},
        **{"shapes": [[8]], "dtypes": ["float32"], "bytes": 8000, "first_call": 1e-3},
        **{"time": time, "wall": time, "device_time": None, "spread": 0.01, "warmup_calls": 9},
        "samples": {"wall": [time] * 9, "device": []},
        "roofline": {"bound": None, "fraction": None, "in_cache": True},
    }
    return Record(**defaults | fields).as_json()
