"""The sensor's time, its retunes and its header values in SigMF, as the sigmf package reads it."""

from pathlib import Path

import numpy
import pytest
from launch import Launch, read_frames, read_index, run
from recordings import NOON, SECOND, retune, timed, validated, written

pytestmark = pytest.mark.usefixtures("here")
SINK = "! filesink-gds location=a.sigmf-data"
MS = 10**6


def captures(name="a"):
    """The sample, the milliseconds after noon and the frequency of each."""
    found = []
    for capture in validated(f"{name}.sigmf-data").get_captures():
        time = int(numpy.datetime64(capture["core:datetime"][:-1], "ns").astype("i8"))
        found.append(
            (capture["core:sample_start"], (time - NOON) / MS, capture.get("core:frequency"))
        )
    return found


def rates(name="a"):
    recording = validated(f"{name}.sigmf-data")
    marks = [capture.get("daqiri:sample_rate") for capture in recording.get_captures()]
    return recording.get_global_field("core:sample_rate"), marks


def replay_alone():
    Path("a.sigmf-data.index.jsonl").unlink()
    run("filesrc-gds location=a.sigmf-data ! filesink-gds location=out.raw")
    assert Path("out.raw").read_bytes() == Path("in.raw").read_bytes()
    return read_frames("out.raw")


@pytest.mark.parametrize("start", [NOON + 1, 0])
def test_the_time_is_the_sensors_and_comes_back_without_the_index(start):
    times = [start + i * 100 * MS for i in range(4)]
    run(written([{"sensor-time": time} for time in times]), SINK)
    assert captures() == [(0, (start - NOON) / MS, 1e9)]
    assert [frame["sensor-time"] for frame in replay_alone()] == times


def test_a_time_of_arrival_never_comes_back_as_the_sensors():
    run(written(timed(3, f0={"sensor-time": None})), SINK)
    assert captures() == [(0, 9480_000, 1e9), (100, 100, 1e9)]
    times = [frame.get("sensor-time") for frame in replay_alone()]
    assert times == [None, NOON + 100 * MS, NOON + 200 * MS]


def test_a_step_of_the_clock_begins_a_capture_and_jitter_does_not():
    run(written([{"sensor-time": NOON + ms * MS} for ms in (0, 101, 199, 5300, 5400)]), SINK)
    assert captures() == [(0, 0, 1e9), (300, 5300, 1e9)]


RETUNED = timed(
    8,
    f1={"retunes": [retune(30, 2e9), retune(70, 3e9)]},
    f2={"frequency": 3e9},
    f3={"frequency": 4e9, "retunes": [retune(0, 4e9)]},
    f6={"frequency": 6e9, "retunes": [retune(-150, 5e9), retune(-1, 6e9)]},
)
RETUNED_AT = [(0, 1e9), (130, 2e9), (170, 3e9), (300, 4e9), (450, 5e9), (599, 6e9)]


def test_each_retune_begins_a_capture_at_its_sample():
    assert not run(written(RETUNED), SINK).warnings()
    assert captures() == [(sample, sample, frequency) for sample, frequency in RETUNED_AT]
    for capture in validated("a.sigmf-data").get_captures():
        assert capture["core:global_index"] == capture["core:sample_start"]
    frames = replay_alone()
    assert all(frame["sensor-time"] == NOON + frame["offset"] // 4 * MS for frame in frames)
    assert [frame.get("discont", False) for frame in frames] == [True] + [False] * (len(frames) - 1)
    found = [(frame["offset"] // 4, frame["retunes"]) for frame in frames if "retunes" in frame]
    assert found == [(sample, [retune(0, frequency)]) for sample, frequency in RETUNED_AT[1:]]


@pytest.mark.parametrize(
    ("back", "expected"),
    [
        (350, [(0, 0, 1e9), (150, 150, 2e9), (200, 400, 2e9)]),
        (250, [(0, 0, 1e9), (200, 400, 2e9)]),
        (9999, [(0, 0, 2e9), (200, 400, 2e9)]),
    ],
)
def test_a_late_retune_counts_the_frames_that_were_lost(back, expected):
    lines = timed(6, f4={"index": 4}, f5={"index": 5, "frequency": 2e9})
    lines[5]["retunes"] = [retune(-back, 2e9)]
    run(written(lines[:2] + lines[4:]), SINK)
    assert captures() == expected


@pytest.mark.parametrize("sample", [-250, 0, 40, None])
def test_context_that_comes_last_is_filled_in(sample):
    last = {"rate": 1000, "frequency": 1e9} if (sample or 0) <= 0 else {}
    last["retunes"] = None if sample is None else [retune(sample, 1e9)]
    lines = timed(4, f1={"discont": True}, f3=last)
    assert not run(written(lines, rate=0, frequency=0), SINK).warnings()
    assert captures() == [(0, 0, 1e9), (100, 100, 1e9)]
    assert rates() == (1000, [None, None])


def faster(sample):
    """The rate doubles at that sample of frame 2."""
    change, lines = 200 + sample, []
    for i in range(5):
        time = NOON + min(i * 100, change) * MS + max(i * 100 - change, 0) * MS // 2
        lines.append({"sensor-time": time, "rate": 2000 if i * 100 >= change else 1000})
    lines[2]["retunes"] = [retune(sample, 1e9, 2000)]
    return lines


@pytest.mark.parametrize("sample", [-20, 0, 20])
def test_a_new_rate_is_marked_in_a_single_file(sample):
    assert len(run(written(faster(sample)), SINK).warnings("1000 Hz to 2000 Hz")) == 1
    change = 200 + sample
    assert captures() == [(0, 0, 1e9), (change, change, 1e9)]
    assert rates() == (1000, [None, 2000])
    last = replay_alone()[-1]
    assert last["sensor-time"] == NOON + change * MS + (last["offset"] // 4 - change) * MS // 2
    assert (
        "rate=(double)2000"
        in [line for line in read_index("out.raw") if "caps" in line][-1]["caps"]
    )
    run("filesrc-gds location=a.sigmf-data ! filesink-gds location=b.sigmf-data")
    assert rates("b")[0] == 1000
    assert rates("b")[1][-1] == 2000


@pytest.mark.parametrize(("sample", "count"), [(-20, 2), (0, 2), (20, 3)])
def test_a_new_rate_begins_the_next_file_of_a_series(sample, count):
    result = run(written(faster(sample)), SINK, "max-file-size=1000000")
    assert len(result.warnings()) == (sample != 0)
    assert rates("a.00000") == (1000, [None, 2000] if sample else [None])
    assert rates("a.00001") == (2000, [None])
    assert [len(read_frames(f"a.0000{i}.sigmf-data")) for i in (0, 1)] == [count, 5 - count]


def test_a_rate_that_nothing_announces_is_refused():
    assert "does not fit" in Launch(written(timed(3, f2={"rate": 2000})), SINK).error


def test_a_retune_among_skipped_frames_still_announces_the_rate():
    lines = faster(20)
    for i in (1, 2):  # One such time alone would count as a glitch.
        lines[i]["sensor-time"] -= 10 * SECOND
    run(written(lines), SINK, "start-at=2026-03-01T12:00")
    assert rates() == (1000, [None, 2000])


def notes(label):
    return [n for n in validated("a.sigmf-data").get_annotations() if n["core:label"] == label]


def test_runs_of_equal_header_values():
    values = [7, 7, None, 2**64 - 1, 2**64 - 1]
    lines = [{"fields": {"bunch": [value]}, "holes": [[1, 1]]} for value in values]
    run(written(lines), SINK)
    found = [
        (note["core:sample_start"], note["core:sample_count"], *note["daqiri:fields"]["bunch"])
        for note in notes("fields")
    ]
    assert found == [(0, 200, 7), (200, 100, None), (300, 200, 2**64 - 1)]
    assert [frame["holes"] for frame in replay_alone()] == [[[1, 1]]] * 5


def test_many_header_values_leave_the_holes_verified():
    lines = [{"fields": {"count": [i] * 600}} for i in range(700)]
    lines[-1]["holes"] = [[0, 1]]
    run(written(lines), SINK)
    annotations = validated("a.sigmf-data").get_annotations()
    *listed, rest, hole = annotations
    assert 300 < len(listed) < 699
    assert (rest["core:label"], hole["core:label"]) == ("fields-unlisted", "missing")
    assert (rest["core:sample_start"], rest["core:sample_count"]) == (
        len(listed) * 100,
        (700 - len(listed)) * 100,
    )
    assert hole["core:sample_start"] == 69900


def test_appending_rebuilds_the_same_metadata():
    first = [line | {"fields": {"n": [2**64 - 1 - i // 3]}} for i, line in enumerate(RETUNED)]
    first[0] |= {"rate": 0, "frequency": 0}
    first[1] |= {"rate": 1000, "frequency": 1e9}
    second = [line | {"index": i} for i, line in enumerate(faster(20))]
    second[0] |= {"frequency": 1e9, "discont": True}
    run(written(first + second), "! filesink-gds location=whole.sigmf-data")
    for part in (first, second):
        run(written(part), SINK, "append=true")
    assert Path("a.sigmf-meta").read_text() == Path("whole.sigmf-meta").read_text()
    assert len(captures()) == len(RETUNED_AT) + 2
    assert len(list(Path().glob("a.*"))) == 3
