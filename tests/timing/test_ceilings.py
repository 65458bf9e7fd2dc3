"""The ceilings of a device: measuring, keeping, and placing a row under them."""

import pytest

from kernbench.devices.cpu import HOST
from kernbench.timing.ceilings import cpu, roofline, store


@pytest.mark.parametrize(
    ("flops", "in_cache", "bound", "fraction"),
    [
        (None, False, "memory", 0.5),
        (900, False, "compute", 0.9),
        (100, True, "compute", 0.1),
        (None, True, None, None),
    ],
)
def test_the_nearer_ceiling_is_the_bound(flops, in_cache, bound, fraction):
    placed = roofline.place(1.0, 50, flops, 100, 1000, in_cache)
    peaks = {"bandwidth": 100, "peak_flops": 1000}
    assert placed == {"bound": bound, "fraction": fraction, "in_cache": in_cache} | peaks


@pytest.mark.parametrize(
    "damage", ["", "[]", '{"bandwidth": NaN, "flops": {}}', '{"bandwidth": 1}']
)
def test_ceilings_are_measured_once_unless_their_file_is_damaged(tmp_path, monkeypatch, damage):
    def in_a_new_process(threads=1):
        monkeypatch.setattr(store, "_known", {})
        return store.of(HOST, threads).bandwidth

    monkeypatch.setattr(store, "_was_busy", lambda *_: False)
    readings = iter([1.0, 2.0, 3.0])
    monkeypatch.setenv("KERNBENCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cpu, "measure", lambda *_: (next(readings), {"float32": 9.0}))
    assert [in_a_new_process(), in_a_new_process(), in_a_new_process(threads=2)] == [1, 1, 2]
    store.cache_file(HOST, 1).write_text(damage)
    assert in_a_new_process() == 3


@pytest.mark.parametrize(("share_of_core", "is_kept"), [(1.0, True), (0.5, False)])
def test_a_ceiling_from_a_busy_machine_is_not_kept(tmp_path, monkeypatch, share_of_core, is_kept):
    now = [0.0]

    def measure(*_):
        now[0] += 1
        return 1.0, {"float32": 9.0}

    monkeypatch.setenv("KERNBENCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cpu, "measure", measure)
    monkeypatch.setattr(store, "monotonic", lambda: now[0])
    monkeypatch.setattr(store, "process_time", lambda: now[0] * share_of_core)
    assert store.of(HOST, 1).bandwidth == 1
    assert store.cache_file(HOST, 1).exists() == is_kept
