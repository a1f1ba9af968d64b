"""Rotation, the ring of files, and recording on a trigger."""

import signal
import time
from pathlib import Path

import numpy
import pytest
import wire
from launch import Launch, filling, free_port, has, numbered, read_frames, run, wait_until
from recordings import expected, frames, send
from tool import saved, start

pytestmark = pytest.mark.usefixtures("here")
SMALL = "! cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=1"


def indexes(pattern):
    return [
        [frame["index"] for frame in read_frames(file)] for file in sorted(Path().glob(pattern))
    ]


@pytest.mark.parametrize("ending", ["raw", "npy", "sigmf-data"])
def test_rotation_by_size(backend, ending):
    sink = f"! filesink-gds location=run-%03d.{ending} max-file-size=35000"
    result = run(frames(47, backend=backend), "input-format=s8", sink)
    files = sorted(Path().glob(f"run-*.{ending}"))
    read = (lambda file: numpy.load(file).tobytes()) if ending == "npy" else Path.read_bytes
    assert [file.name for file in files] == [f"run-00{i}.{ending}" for i in range(5)]
    assert all(35000 - 3000 < file.stat().st_size <= 35000 for file in files[:-1])
    assert b"".join(map(read, files)) == expected(frames(47))
    assert numpy.concatenate(indexes(f"run-*.{ending}")).tolist() == list(range(47))
    has(result.stats("filesinkgds"), files=5, frames=47)


def test_rotation_by_time():
    packets = (wire.frame(numbered(n)) for n in range(10))
    wire.pcap(Path("in.pcap"), packets, times=[0.3 * n for n in range(10)])
    sink = "! filesink-gds location=a.raw max-file-duration=1000000000"
    run("daqirisrc location=in.pcap", SMALL, sink)
    assert indexes("a.0000?.raw") == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_a_frame_larger_than_a_file_is_kept_whole():
    run(frames(3), "! filesink-gds location=a.raw max-file-size=10")
    assert indexes("a.*.raw") == [[0], [1], [2]]


def test_the_ring_keeps_the_last_files():
    Path("a.notes.raw").write_text("Not of the series.")
    sink = "input-format=s8 ! filesink-gds location=a.sigmf-data max-file-size=6000 max-files=3"
    run(frames(19), sink)
    endings = "sigmf-data", "sigmf-data.index.jsonl", "sigmf-meta"
    kept = {f"a.0000{number}.{ending}" for number in (7, 8, 9) for ending in endings}
    assert {file.name for file in Path().iterdir()} == kept | {"a.notes.raw"}
    assert indexes("a.*-data") == [[14, 15], [16, 17], [18]]


def test_an_earlier_series():
    sink = "! filesink-gds location=a.raw max-file-size=6000"
    run(frames(6), sink)
    assert "overwrite=true" in Launch(frames(2), sink).error
    run(frames(2), sink, "append=true")
    assert indexes("a.*.raw") == [[0, 1], [2, 3], [4, 5], [0, 1]]
    run(frames(3), sink, "overwrite=true")
    assert indexes("a.*.raw") == [[0, 1], [2]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("location=a.raw max-files=3", "max-files"),
        ("location=a%d-%d.raw max-file-size=9", "several places"),
        ("location=absent/a.raw max-file-size=9", "absent"),
    ],
)
def test_wrong_settings(settings, cause):
    assert cause in Launch(frames(2), "! filesink-gds", settings).error


def test_a_trigger_reaches_back(backend):
    port = free_port()
    sink = "! filesink-gds location=event-%d.raw wait-for-start=true pre-trigger-ms=400"
    file = saved(f"daqirisrc uri=udp://127.0.0.1:{port} {SMALL} backend={backend} {sink}")
    with start(file, "--interval=0.02").running() as tool:

        def order(number, count, sent):
            wait_until(lambda: tool.stats("cudareorder")["frames"] == sent)
            seen = len(tool.reports)
            wait_until(lambda: len(tool.reports) > seen + 10)
            tool.send_signal(number)
            wait_until(lambda: tool.err.count("-recording goes to 1") == count)

        send(port, range(100), 0.01)
        order(signal.SIGUSR1, 1, 100)
        send(port, range(100, 110))
        order(signal.SIGUSR2, 2, 110)
        time.sleep(0.05)
        send(port, range(110, 210), 0.01)
        order(signal.SIGUSR1, 3, 210)
        send(port, range(210, 220))
        wait_until(lambda: tool.stats("cudareorder")["placed"] == 220)
        tool.terminate()
        tool.exits()
    events = [read_frames(f"event-{number}.raw") for number in range(2)]
    for event, trigger in zip(events, (100, 210), strict=True):
        first, last = event[0]["index"], event[-1]["index"]
        assert [frame["data"] for frame in event] == [filling(n) for n in range(first, last + 1)]
        assert event[0]["discont"]
        assert last == trigger + 9
        reach = event[trigger - 1 - first]["time"]
        assert reach - event[1]["time"] < 0.4e9
        assert reach - event[0]["time"] >= 0.4e9
    stats = tool.stats("filesinkgds")
    has(stats, frames=sum(map(len, events)), skipped=220 - sum(map(len, events)))


def test_the_history_is_bounded():
    sink = "! filesink-gds location=a.raw wait-for-start=true pre-trigger-ms=1000"
    result = run(frames(100), sink, "pre-trigger-size=20000")
    assert result.warnings("pre-trigger-size=20000 holds only")
    has(result.stats("filesinkgds"), frames=0, skipped=100)


@pytest.mark.parametrize("settings", ["overwrite=true", "append=true max-files=1"])
def test_a_series_that_is_being_recorded_is_left_alone(settings):
    port, sink = free_port(), "! filesink-gds location=a.pcap max-file-size=100"
    with Launch(f"daqirisrc uri=udp://127.0.0.1:{port}", sink).playing():
        send(port, range(3))
        wait_until(lambda: Path("a.00002.pcap").exists() and Path("a.00002.pcap").stat().st_size)
        assert "being recorded" in Launch("daqiritestsrc num-packets=1", sink, settings).error
    assert len(list(Path().iterdir())) == 3


@pytest.mark.parametrize("name", ["a.npy", "b.npy", "a%d.npy"])
def test_without_a_trigger_no_file_changes(name):
    run(frames(2), "! filesink-gds location=a.npy")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    run(frames(3), f"! filesink-gds location={name} wait-for-start=true overwrite=true")
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_the_debug_log_follows_a_series_and_its_replay():
    line = frames(6), "! filesink-gds location=a.raw max-file-size=9000 max-files=1"
    assert "Opened" not in run(*line).text
    result = run(*line, "overwrite=true", prefix=["env", "GST_DEBUG=filesink-gds:4"])
    for sentence in [
        'Opened "a.00000.raw" as raw',
        f'Writing "a.00000.raw" with {result.stats("filesinkgds")["io"]}, because',
        "Rotating after 9000 bytes, because",
        'Closed "a.00001.raw" with 9000 bytes',
        'Removing "a.00000.raw"',
    ]:
        assert sentence in result.text
    debug = ["env", "GST_DEBUG=filesrc-gds:4"]
    text = run("filesrc-gds location=a.00001.raw ! fakesink", prefix=debug).text
    assert 'Reading "a.00001.raw" with pread' in text
    assert "because downstream takes the recorded caps" in text
