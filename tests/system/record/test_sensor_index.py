"""The sensor's times, header values and retunes in the index, and through a replay."""

import numpy
import pytest
from launch import Launch, read_frames, run
from recordings import TOLD, retune, timed, told, written

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("location", ["out.raw", "out.npy"])
def test_a_replay_restores_them(location):
    run(written(TOLD), f"! filesink-gds location={location}")
    assert told(read_frames(location)) == told(TOLD)
    run(f"filesrc-gds location={location} ! filesink-gds location=again.raw")
    assert told(read_frames("again.raw")) == told(TOLD)


def test_npy_takes_new_rates_frequencies_and_slots():
    lines = timed(4, f1={"rate": 5, "frequency": 7}, f2={"slots": 10, "holes": [[9, 1]]})
    run(written(lines, rate=0, frequency=0), "! filesink-gds location=a.npy")
    assert numpy.array_equal(numpy.load("a.npy"), numpy.fromfile("in.raw", "<i2").reshape(4, -1, 2))
    assert [frame["slots"] for frame in read_frames("a.npy")] == [4, 4, 10, 10]


@pytest.mark.parametrize(
    "damage",
    [
        *({"sensor-time": time} for time in (-1, 2**63, 0.5, "noon")),
        *({"fields": {"a": [value]}} for value in (-1, 2**64, 0.5, "7", [])),
        {"fields": [1]},
        {"fields": {"a": []}},
        {"fields": {"a": [1], "b": [1, 2]}},
        {"fields": {'a"': [1]}},
        {"fields": {"a" * 64: [1]}},
        {"fields": {name: [1] for name in "abcdefghi"}},
        {"retunes": {}},
        {"retunes": [{"sample": 1}]},
        {"retunes": [retune(1, 1, -1)]},
        {"retunes": [retune(2, 1), retune(1, 1)]},
        {"retunes": [retune(1, 1)] * 1025},
    ],
    ids=lambda damage: str(damage)[:50],
)
def test_a_damaged_line_is_named(damage):
    assert "Line 4 of" in Launch(written([{}, damage]), "! fakesink").error
