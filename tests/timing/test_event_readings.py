"""Judging CUDA events, on readings from an H100 that four processes shared."""

import pytest

from kernbench.timing.cuda.event_readings import EventReading, why_unfit

# Microseconds: the wall time, an empty pair, and the readings.
FIT = {
    "the shortest kernel": (32.2, 1.25, [(3.1, 16.4, 3.0), (3.07, 9.8, 2.8), (3.1, 12.2, 2.8)]),
    "it, after a wait for the card": (2086, 1.25, [(3.1, 10.4, 2.8), (3.1, 8.5, 2.0)]),
    "200 us, after a wait for the card": (463, 1.79, [(203.2, 35.5, 16.3), (203.2, 23.8, 14.2)]),
}
ESCAPED = {
    "all on a side stream": (215, 1.25, [(1.25, 12.4, 195.0), (1.25, 8.5, 194.4)]),
    "most on a side stream": (255, 1.25, [(8.06, 33.1, 185.3), (8.1, 23.7, 188.2)]),
    "that, after a wait for the card": (630, 1.25, [(8.06, 71.0, 189.1), (8.1, 55.4, 186.4)]),
}
IDLE = {
    "a quiet moment": (1.5, 1.25, [(1.25, 0.15, 1.9), (1.28, 0.14, 1.65)]),
    "a busy moment": (1.4, 1.28, [(1.28, 0.2, 3.0), (2.24, 0.2, 4.8), (2.4, 0.1, 2.5)]),
}


def judge(wall, empty_pair, readings):
    in_seconds = [EventReading(*(1e-6 * value for value in reading)) for reading in readings]
    return why_unfit(in_seconds, 1e-6 * empty_pair, 1e-6 * wall)


@pytest.mark.parametrize("name", FIT)
def test_work_on_the_current_stream_is_read(name):
    assert judge(*FIT[name]) is None


@pytest.mark.parametrize("name", ESCAPED)
def test_work_on_another_stream_is_noticed(name):
    assert "another stream" in judge(*ESCAPED[name])


@pytest.mark.parametrize("name", IDLE)
def test_a_call_without_work_is_noticed(name):
    assert "no work" in judge(*IDLE[name])


def test_a_slow_wait_that_the_wall_time_does_not_bear_out_is_no_escape():
    _, empty_pair, readings = ESCAPED["most on a side stream"]
    assert judge(40, empty_pair, readings) is None
