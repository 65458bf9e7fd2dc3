import pytest

from kernbench.timing.host_speed import HostSpeed


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes a speedometer on a scripted machine, where `speed(now)` is the probe's time."""
    monkeypatch.setenv("KERNBENCH_CACHE_DIR", str(tmp_path))

    def start(speed):
        now = [0.0]

        def read():
            now[0] += 0.001
            return speed(now[0])

        return HostSpeed(read, lambda: now[0]), now

    return start


def test_it_waits_out_a_slow_spell_known_from_an_earlier_run(machine):
    machine(lambda _: 1.0)[0].wait_for_full_speed()
    speedometer, now = machine(lambda now: 2.0 if now < 3 else 1.1)
    assert speedometer.wait_for_full_speed()
    assert now[0] == pytest.approx(3, abs=0.1)


def test_a_machine_that_stays_slow_is_waited_for_only_once(machine):
    speedometer, now = machine(lambda _: 2.0)
    speedometer.note(1.0)
    assert not any(speedometer.wait_for_full_speed() for _ in range(10))
    assert now[0] == pytest.approx(8, abs=0.5)
