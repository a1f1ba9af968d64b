"""Recording by time: rotation, history, start-at and stop-at, and {time} in names."""

import datetime
import itertools
import struct
from pathlib import Path

import pytest
import wire
from launch import Launch, free_port, has, numbered, read_frames, run
from recordings import NOON, SECOND, send, timed, written
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")
SINK = "! filesink-gds location=a.raw"
NAMED = "! filesink-gds location=a-{time}.raw"
UNTIMED = {"sensor-time": None}


def recorded(pattern="a*.raw"):
    """The indexes of the frames in each file."""
    paths = sorted(Path().glob(pattern))
    return {path.name: [frame["index"] for frame in read_frames(path)] for path in paths}


@pytest.mark.parametrize(
    ("untimed", "lengths"), [((), [4, 4, 2]), ((2, 5, 6), [4, 4, 2]), ((0, 1), [6, 4])]
)
def test_rotation_goes_by_the_sensors_time(untimed, lengths):
    lines = timed(10, **{f"f{i}": UNTIMED for i in untimed})
    run(written(lines), SINK, "max-file-duration=400000000")
    assert [len(indexes) for indexes in recorded().values()] == lengths


def test_one_wrong_time_begins_no_file():
    lines = timed(10, f2={"sensor-time": NOON + 3600 * SECOND})
    run(written(lines), SINK, "max-file-duration=400000000")
    assert [len(indexes) for indexes in recorded().values()] == [4, 4, 2]


@pytest.mark.parametrize(("untimed", "first"), [(0, 5), (9, 0)])
def test_history_goes_by_the_sensors_time(untimed, first):
    daqiri = pytest.importorskip("gst_daqiri", reason="this build has no python")
    from gi.repository import Gst

    def trigger(pad, probe):
        if probe.get_event().type == Gst.EventType.EOS:
            pad.get_parent().emit("start-recording")
        return Gst.PadProbeReturn.OK

    source = written(timed(10, **{f"f{i}": UNTIMED for i in range(untimed)}))
    pipeline = daqiri.Pipeline(f"{source} {SINK} name=s wait-for-start=true pre-trigger-ms=350")
    pad = pipeline.element("s").get_static_pad("sink")
    pad.add_probe(Gst.PadProbeType.EVENT_DOWNSTREAM, trigger)
    with pipeline:
        pipeline.wait()
    assert recorded() == {"a.raw": list(range(first, 10))}


@pytest.mark.parametrize(
    ("span", "first", "end"),
    [
        ("start-at=2026-03-01T12:00:00.25Z stop-at=2026-03-01T12:00:00.65Z", 2, 7),
        ("start-at=20260301T130000.3+01 stop-at=2026-03-01T11:30:00.600000000-00:30", 3, 6),
        ("start-at=2026-03-01T12:00:00.299999999 stop-at=2026-03-01T12:00:00.600000001", 2, 7),
        ("start-at=2026-03-01 stop-at=2026-03-02", 0, 10),
        ("start-at=2026-03-01T12:00:00.8", 8, 10),
        ("stop-at=2026-03-01T12:00:00.1", 0, 1),
    ],
)
def test_the_frames_that_overlap_the_span(span, first, end, monkeypatch):
    monkeypatch.setenv("TZ", "EST5")
    result = run(written(timed(10, f4=UNTIMED)), SINK, span)
    assert recorded() == {"a.raw": list(range(first, end))}
    has(result.stats("filesinkgds"), frames=end - first, skipped=first + (end < 10))
    assert not result.warnings()


def test_without_a_sensors_time_the_span_goes_by_arrival():
    span = "start-at=2026-03-01T14:38:00.002 stop-at=2026-03-01T14:38:00.005"
    run(written([{}] * 10, rate=1e6), SINK, span)
    assert recorded() == {"a.raw": [2, 3, 4]}


SPAN = "start-at=2026-03-01T12:00:00.2 stop-at=2026-03-01T12:00:00.7"
HOUR = 3600 * SECOND


@pytest.mark.parametrize("time", [0, NOON - HOUR, NOON + HOUR, 2**63 - 1])
@pytest.mark.parametrize("frame", [0, 1, 2, 4, 6, 7])
def test_one_wrong_time_does_not_change_the_span(frame, time):
    lines = timed(10, **{f"f{frame}": {"sensor-time": time}})
    run(written(lines), SINK, SPAN)
    found = [(f["index"], f["sensor-time"], f["data"][0]) for f in read_frames("a.raw")]
    assert found == [(i, lines[i]["sensor-time"], i + 1) for i in range(2, 7)]


@pytest.mark.parametrize(("frame", "untimed"), [(0, {}), (4, {}), (2, {"f3": UNTIMED})])
def test_a_wrong_time_without_a_neighbour_is_recorded(frame, untimed):
    lines = timed(5, **{f"f{frame}": {"sensor-time": NOON + HOUR}}, **untimed)
    run(written(lines), SINK, "stop-at=2026-03-01T12:01:00")
    assert recorded() == {"a.raw": list(range(5))}


@pytest.mark.parametrize(("untimed", "count"), [({}, 4), ({"f5": UNTIMED, "f7": UNTIMED}, 6)])
def test_a_confirmed_jump_ends_the_recording(untimed, count):
    jumped = {f"f{i}": {"sensor-time": NOON + HOUR + i * SECOND // 10} for i in range(4, 8)}
    run(written(timed(10, **jumped | untimed)), SINK, "stop-at=2026-03-01T12:01:00")
    assert recorded() == {"a.raw": list(range(count))}


def test_frames_far_apart_are_no_glitches():
    lines = [{"sensor-time": NOON + i * HOUR} for i in range(6)]
    run(written(lines), SINK, "start-at=2026-03-01T14:00:00 stop-at=2026-03-01T17:00:00")
    assert recorded() == {"a.raw": [2, 3, 4]}


@pytest.mark.parametrize("untimed", [1, 3])
def test_first_frames_without_a_time_do_not_end_the_stream(untimed):
    lines = timed(10, **{f"f{i}": UNTIMED for i in range(untimed)})
    run(written(lines), SINK, "stop-at=2026-03-01T12:00:00.7")
    assert recorded() == {"a.raw": list(range(untimed, 7))}


@pytest.mark.parametrize(("step", "skipped"), [(SECOND, 3), (0, 1000)])
def test_a_stream_that_never_has_a_time_still_ends(step, skipped):
    lines = [{"time": NOON + i * step} for i in range(1100)]
    result = run(written(lines), SINK, "stop-at=2026-01-01")
    has(result.stats("filesinkgds"), frames=0, skipped=skipped)
    assert result.warnings("had nothing from start-at up to stop-at")


def test_packets_go_by_their_own_arrival():
    seconds = [1, 2, 3, 1, 4, 5, 4]
    packets = [wire.frame(numbered(i, bytes(60))) for i in range(len(seconds))]
    wire.pcap(Path("in.pcap"), packets, times=seconds)  # After 2023-11-14T22:13:20.
    span = "start-at=2023-11-14T22:13:22 stop-at=2023-11-14T22:13:25"
    run("daqirisrc location=in.pcap ! filesink-gds location={time}.pcap", span)
    records = Path("20231114T221322Z.pcap").read_bytes()[24:]
    found = struct.iter_unpack(f"16x{len(packets[0])}s", records)
    assert [packet for (packet,) in found] == [packets[i] for i in (1, 2, 4)]


@pytest.mark.parametrize("between", ["", "! queue"])
def test_stop_at_ends_an_endless_stream(between):
    stop = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=3)
    port = free_port()
    source = f"daqirisrc uri=udp://127.0.0.1:{port} ! cudareorder sequence=u32be@0 payload-offset=4"
    line = f"{source} packets-per-frame=3 {between} {SINK} stop-at={stop.isoformat()}"
    with start(saved(line)) as tool:
        sequences = itertools.takewhile(lambda _: tool.process.poll() is None, range(20000))
        send(port, sequences, pause=0.002)
        tool.exits()
    frames = read_frames("a.raw")
    assert frames[-1]["time"] < stop.timestamp() * SECOND
    assert frames[-1]["offset"] + frames[-1]["size"] == Path("a.raw").stat().st_size


@pytest.mark.parametrize("between", ["", "! queue"])
@pytest.mark.parametrize(("other", "count"), [("", 10), ("stop-at=2026-03-01T12:00:00.7", 7)])
def test_stop_at_leaves_the_other_branches_of_a_tee_alone(between, other, count):
    first = f"! tee name=t {between} {SINK} stop-at=2026-03-01T12:00:00.2"
    run(written(timed(10)), first, f"t. {between} ! filesink-gds location=ab.raw {other}")
    assert recorded() == {"a.raw": [0, 1], "ab.raw": list(range(count))}


@pytest.mark.parametrize("span", ["start-at=2027-01-01", "stop-at=2026-01-01"])
def test_a_span_without_data_says_so_and_leaves_files_alone(span):
    assert len(run(written(timed(3)), SINK, span).warnings("Nothing was recorded")) == 1
    assert not list(Path().glob("a*"))
    Path("a.raw").write_text("old")
    run(written(timed(3)), SINK, span, "overwrite=true")
    assert Path("a.raw").read_text() == "old"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("location=a start-at=noon", "start-at=noon is no ISO 8601"),
        ("location=a stop-at=2026-02-30", "stop-at=2026-02-30 is no ISO 8601"),
        ("location=a stop-at=2026-03-01T24:30", "is no ISO 8601"),
        ("location=a stop-at=9999-01-01", "is no ISO 8601"),
        ("location=a start-at=2026-03-02 stop-at=2026-03-01", "is not after start-at"),
        ("location={time}/a", "in a folder's name"),
        ("location={time} format=packets", "numbers its files"),
    ],
)
def test_check_names_a_bad_setting(settings, cause):
    tool = Tool("check", saved(f"fakesrc ! filesink-gds {settings}"))
    with tool:
        assert tool.process.wait(60) != 0
    assert cause in tool.err


def test_each_file_is_named_by_its_first_data():
    run(written(timed(25)), NAMED, "max-file-duration=1000000000 start-at=2026-03-01T12:00:00.4")
    assert recorded() == {
        "a-20260301T120000Z.raw": list(range(4, 14)),
        "a-20260301T120001Z.raw": list(range(14, 24)),
        "a-20260301T120002Z.raw": [24],
    }
    assert len(list(Path().glob("a*"))) == 6


def test_a_name_by_arrival_with_a_number():
    run(written([{}] * 3), "! filesink-gds location=a-{time}-%02d.raw max-file-size=800")
    assert recorded() == {"a-20260301T143800Z-00.raw": [0, 1], "a-20260301T143800Z-01.raw": [2]}


@pytest.mark.parametrize("overwrite", [False, True])
def test_files_of_one_second_all_stay(overwrite):
    run(written(timed(3)), NAMED, f"max-file-size=400 overwrite={overwrite}")
    ends = ["", "_0001", "_0002"]
    assert recorded() == {f"a-20260301T120000Z{end}.raw": [i] for i, end in enumerate(ends)}


def test_an_earlier_run_is_replaced_only_with_overwrite():
    run(written(timed(1)), NAMED)
    assert run(written(timed(2)), NAMED).warnings("exists")
    assert list(recorded().values()) == [[0], [0, 1]]
    run(written(timed(3)), NAMED, "overwrite=true")
    assert list(recorded().values()) == [[0, 1, 2], [0, 1]]


def test_max_files_keeps_the_last_of_the_run():
    Path("a-20260301T115959Z.raw").write_text("earlier")
    run(written(timed(40)), NAMED, "max-file-duration=1000000000 max-files=2")
    assert sorted(path.name[11:17] for path in Path().glob("a*.raw")) == [
        "115959",
        "120002",
        "120003",
    ]


def test_a_missing_folder_is_an_error_before_any_data():
    assert "absent/" in Launch("fakesrc num-buffers=0 ! filesink-gds location=absent/{time}").error
    run("fakesrc num-buffers=0", NAMED)
    assert not list(Path().iterdir())
