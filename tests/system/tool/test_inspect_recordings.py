"""What `gst-daqiri inspect` says about a recording."""

import json
import os
from pathlib import Path

import pytest
import sensors
import wire
from recordings import retune, timed, written
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")


def record(location, packets, more=""):
    times = [i / 1000 for i in range(len(packets))]
    wire.pcap(Path("in.pcap"), map(wire.frame, packets), times=times)
    line = f"""daqirisrc uri=in.pcap ! cudareorder sequence=u32be@0 payload-offset=8 {more}
        packets-per-frame=10 input-format=s16le complex=true sample-rate=16000 frequency=1e9
        ! filesink-gds location={location}"""
    start(saved(line)).exits()


@pytest.mark.parametrize(
    ("location", "named"),
    [
        ("out.raw", "out.raw"),
        ("out.bin", "out.bin.index.jsonl"),
        ("out.npy", "out.npy"),
        ("out.sigmf-data", "out.sigmf-data"),
        ("out.sigmf-data", "out.sigmf-meta"),
    ],
)
def test_frames_runs_holes_and_times(location, named):
    first = sensors.counted(200, first=1000)
    record(location, first[:23] + first[26:] + sensors.counted(100, seed=1))
    text = Tool("inspect", named).exits().out
    for words in (
        "a recording of 30 frames, with 19.2 kB of samples",
        "complex s16",
        "16000 samples a second, at 1000000000 Hz",
        "duration   0.3 s",
        "runs       2\n",
        "run 1: 20 frames, from 100 to 119",
        "run 2: 10 frames, from ",
        "holes      1, in 1 frame: 3 of 300 slots are missing",
        "frame 102 of run 1: 3 slots from slot 3",
        "arrival    2023-11-14T22:13:20.000000000Z to 2023-11-14T22:13:20.287000000Z",
    ):
        assert words in text


def test_a_whole_recording_and_one_with_many_holes():
    record("whole.raw", sensors.counted(200))
    text = Tool("inspect", "whole.raw").exits().out
    assert "holes      none in 200 slots" in text
    assert "sensor     no time is recorded" in text
    record("holes.raw", [p for i, p in enumerate(sensors.counted(200)) if i % 10 != 5])
    assert "and 12 more" in Tool("inspect", "holes.raw").exits().out


def test_the_sensors_time_and_header_values():
    record("out.raw", sensors.counted(30))
    index = Path("out.raw.index.jsonl")
    lines = [json.loads(line) for line in index.read_text().splitlines()]
    frames = [line for line in lines if "holes" in line]
    for frame, values in zip(frames, ([7, 9], [2**64 - 1, None], [3, 8]), strict=True):
        frame["fields"] = {"bunch": values}
    frames[0]["sensor-time"], frames[2]["sensor-time"] = 0, 86400 * 10**9 + 5
    index.write_text("".join(json.dumps(line) + "\n" for line in lines))
    text = Tool("inspect", "out.raw").exits().out
    assert "1970-01-01T00:00:00.000000000Z to 1970-01-02T00:00:00.000000005Z, for 2 of" in text
    assert f"bunch: first 7, last 8, least 3, greatest {2**64 - 1}, 1 missing" in text


@pytest.mark.parametrize(
    ("changes", "count"),
    [
        ({}, 0),
        ({"f2": {"retunes": [retune(0, 1e9)]}}, 0),
        ({"f2": {"retunes": [retune(0, 2e9)], "frequency": 2e9}}, 1),
        ({"f0": {"retunes": [retune(0, 1e9), retune(5, 2e9), retune(9, 1e9)]}}, 2),
        ({"f0": {"frequency": 0}, "f1": {"retunes": [retune(0, 1e9)], "frequency": 1e9}}, 0),
    ],
)
def test_only_a_change_is_a_retune(changes, count):
    written(timed(3, **{"f0": {"retunes": [retune(0, 1e9)]}} | changes))
    lines = Tool("inspect", "in.raw").exits().out.splitlines()
    assert [line for line in lines if "retunes" in line] == [f"  retunes    {count}"] * (count > 0)


def test_other_peoples_sigmf():
    Path("in.sigmf-data").write_bytes(bytes(4000))
    described = {"core:datatype": "ci16_le", "core:version": "1.2.0", "core:sample_rate": 1e6}
    meta = {"global": described, "captures": [{"core:sample_start": 0}], "annotations": []}
    text = Tool("inspect", saved(json.dumps(meta), "in.sigmf-meta")).exits().out
    assert "4 kB of samples" in text
    assert "duration   0.001 s" in text


def test_a_recording_that_is_cut_off():
    record("out.raw", sensors.counted(200))
    os.truncate("out.raw", 640 * 7 + 5)
    tool = Tool("inspect", "out.raw").exits(1)
    assert "a recording of 7 frames" in tool.out
    assert "is cut off" in tool.err


def test_files_that_tell_nothing():
    assert "out.raw.index.jsonl" in Tool("inspect", saved(bytes(100), "out.raw")).exits(1).err
    assert "bad.npy" in Tool("inspect", saved(bytes(100), "bad.npy")).exits(1).err
    assert "absent.sigmf" in Tool("inspect", "absent.sigmf-meta").exits(1).err


def test_a_capture_with_the_name_of_a_recording():
    file = wire.pcap(Path("in.raw"), map(wire.frame, sensors.counted(20)))
    assert "20 packets in 1 flow" in Tool("inspect", file).exits().out
