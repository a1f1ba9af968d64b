"""The sensor's time, header values, and values from context packets."""

import json
import struct
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
import wire
from launch import Launch, has, read_frames, read_index, run

SECOND = 10**9
STREAM = "sequence=u16be@0 time=u64be@2 payload-offset=10 packets-per-frame=4"


def stamped(count, ticks):
    return struct.pack(">HQ", count, ticks) + b"data"


def times(result):
    return [frame.get("sensor-time") for frame in result.frames]


def nanoseconds(text):
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * SECOND


def test_a_frame_has_the_time_of_its_first_sample_also_when_that_is_lost(reorder):
    kept = [n for n in range(2, 40) if n not in (8, 12, 13, 14, 20, 21, 22, 23)]
    settings = f"{STREAM} time-unit=1/48000 time-epoch=2026-03-01T12:00:00.5Z"
    result = reorder([stamped(n, 96000 + 48 * n) for n in kept], settings)
    start = nanoseconds("2026-03-01T12:00:02") + SECOND // 2
    assert times(result) == [start + 4 * 10**6 * i for i in range(10)]


def test_a_timestamp_of_zero_is_a_time(reorder):
    result = reorder([stamped(n, 5 * n) for n in range(8)], f"{STREAM} time-unit=1e-6")
    assert times(result) == [0, 20_000]


def test_a_timestamp_goes_on_through_its_wraps(reorder):
    stream = [stamped(n, (60_000 + 1000 * n) % 2**16) for n in range(200)]
    result = reorder(stream, f"{STREAM} time=u16be@8 time-unit=0.001")
    assert times(result) == [(60 + 4 * i) * SECOND for i in range(50)]


def test_numbered_frames_count_the_wraps_of_an_outage(tmp_path):
    images = [*range(50), *range(100, 120)]
    stream = [struct.pack(">HH", n, (60_000 + 1000 * n) % 2**16) + b"data" for n in images]
    wire.pcap(tmp_path / "in.pcap", map(wire.frame, stream), times=[9 + n / 100 for n in images])
    settings = "frame=u16be@0 time=u16be@2 time-unit=1e-5 payload-offset=4 packets-per-frame=1"
    source = f"daqirisrc location={tmp_path}/in.pcap"
    run(source, "! cudareorder", settings, f"! filesink-gds location={tmp_path}/a.raw")
    found = {each["index"]: each.get("sensor-time") for each in read_frames(tmp_path / "a.raw")}
    assert [found[n] for n in images] == [(60 + n) * 10**7 for n in images]


@pytest.mark.parametrize("bad", [80, 83])
def test_one_bad_timestamp_is_no_frames_time(reorder, bad):
    kept = [n for n in range(120) if n != 84]
    stream = [stamped(n, 1000 * n + (2**40 if n == bad else 0)) for n in kept]
    assert times(reorder(stream, f"{STREAM} time-unit=1e-9")) == [4000 * i for i in range(30)]


def test_picoseconds_since_1970_keep_their_nanoseconds(reorder):
    first = 1_800_000_000 * 10**12 - 3 * 720_001_000
    ticks = [first + n * 720_001_000 for n in range(12) if n != 4]
    stream = [struct.pack(">IQ", *divmod(tick, 10**12)) + b"data" for tick in ticks]
    clock = "u32be@0*1000000000000+u64be@4"
    settings = f"sequence={clock} time={clock} sequence-step=720001000 time-unit=1e-12"
    result = reorder(stream, f"{settings} origin=first payload-offset=12 packets-per-frame=4")
    assert times(result) == [first // 1000 + 4 * 720_001 * i for i in range(3)]


def count_since(epoch, instant):
    """The seconds between two instants in UTC with their leap seconds, as `date` counts them."""
    command = ["env", "TZ=right/UTC", "date", "+%s", "-f", "-"]
    lines = subprocess.check_output(command, input=f"{epoch}\n{instant}\n", text=True).split()
    return int(lines[1]) - int(lines[0])


@pytest.mark.parametrize("instant", ["2009-02-03 04:05:06", "2016-12-31 23:59:59", "2017-01-01"])
@pytest.mark.parametrize(
    ("scale", "epoch", "lead"),
    [("tai", "1970-01-01", 10), ("gps", "1980-01-06", 0), ("elapsed", "2000-07-01", 0)],
)
def test_leap_seconds(reorder, instant, scale, epoch, lead):
    ticks = count_since(epoch, instant) + lead
    assert ticks > (nanoseconds(instant) - nanoseconds(epoch)) // SECOND
    settings = f"{STREAM} time-unit=1 time-scale={scale} time-epoch={epoch}"
    assert times(reorder([stamped(0, ticks)], settings)) == [nanoseconds(instant)]


def test_without_leap_seconds_the_cause_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("TZDIR", str(tmp_path))
    line = f"daqiritestsrc ! cudareorder {STREAM} time-unit=1 time-scale=gps ! fakesink"
    assert "Install the package tzdata" in Launch(line).error


def test_a_header_may_move_the_epoch_by_months(reorder):
    stream = [struct.pack(">HQB", 0, count_since("2016-07-01", "2017-03-04"), 33) + b"data"]
    settings = "time-unit=1 time-scale=elapsed time-epoch=2000-01-01+u8@10*P6M payload-offset=11"
    assert times(reorder(stream, f"{STREAM} {settings}")) == [nanoseconds("2017-03-04")]


def test_a_time_out_of_range_is_reported(reorder):
    result = reorder([stamped(0, 2**63)], f"{STREAM} time-unit=1")
    assert times(result) == [None]
    assert result.warnings("gets no sensor time")


def test_numbered_frames_keep_header_values_for_each_lane(reorder):
    stream = [
        struct.pack(
            ">BBBQI", frame, place, lane, 2**64 - 1 - frame - 10 * lane, 1000 * frame + 7 * place
        )
        + b"d"
        for frame in (0, 1, 3)
        for place in range(3)
        for lane in range(2)
        if (frame, lane) != (1, 1) and (frame, place) != (3, 0)
    ]
    settings = "frame=u8@0 sequence=u8@1 lane=u8@2 lanes=0-1 payload-offset=15 packets-per-frame=3"
    result = reorder(
        stream, f"{settings} keep=bunch:u64be@3,place:u8@1 time=u32be@11 time-unit=1e-9"
    )
    assert times(result) == [0, 1000, None, 3000]
    top = 2**64 - 1
    assert [frame["fields"] for frame in result.frames] == [
        {"bunch": [top, top - 10], "place": [0, 0]},
        {"bunch": [top - 1, None], "place": [0, None]},
        {"bunch": [None, None], "place": [None, None]},
        {"bunch": [top - 3, top - 13], "place": [1, 1]},
    ]


def test_a_lost_frame_has_its_time_where_that_numbers_the_frames(reorder):
    stream = [stamped(0, 500 * n) for n in (2, 3, 5)]
    settings = "frame=u64be@2 frame-step=500 time=u64be@2 time-unit=1e-3 packets-per-frame=1"
    assert times(reorder(stream, f"{settings} payload-offset=10")) == [
        n * SECOND // 2 for n in range(2, 6)
    ]


def test_frames_that_are_cut_by_bytes_have_the_times_of_their_first_bytes(reorder):
    stream = [stamped(4 * n, 1000 + 40 * n) for n in range(15) if n != 5]
    settings = "byte-offset=u16be@0 time=u64be@2 time-unit=1e-9 payload-offset=10 frame-size=10"
    assert times(reorder(stream, settings)) == [1000 + 100 * i for i in range(6)]


START = 1_700_000_000 * 10**6
RADIO = (
    "match=u8@0=1 sequence=u64be@1 sequence-step=10 time=u64be@1 time-unit=1e-6 payload-offset=9 "
    "packets-per-frame=4 input-format=s8 complex=true context-match=u8@0=4 "
    "frequency-from=u32be@9*1000 sample-rate-from=u32be@13/16"
)


def data(n):
    """Ten samples, at a million a second."""
    return struct.pack(">BQ", 1, START + 10 * n) + bytes([n + 1]) * 20


def context(sample, megahertz):
    return struct.pack(">BQII", 4, START + sample, 1000 * megahertz, 16 * 10**6)


def record(stream, path, tmp_path, settings=""):
    capture, out = (
        wire.pcap(tmp_path / "in.pcap", map(wire.frame, stream)),
        tmp_path / "a.sigmf-data",
    )
    source = ["daqirisrc burst-size=3", {"location": capture}, path[1]]
    result = run(
        *source, "! cudareorder", path[0], RADIO, settings, f"! filesink-gds location={out}"
    )
    meta = json.loads(Path(out.with_suffix(".sigmf-meta")).read_text())
    captures = [
        (each["core:sample_start"], each.get("core:frequency")) for each in meta["captures"]
    ]
    assert out.read_bytes() == b"".join(packet[9:] for packet in stream if packet[0] == 1)
    return result, meta, captures


@pytest.mark.parametrize("when", ["early", "late", "last"])
def test_a_retune_takes_effect_at_its_own_sample(path, tmp_path, when):
    stream = [data(n) for n in range(120)]
    contexts = [context(0, 100), context(400, 100), context(855, 200), context(900, 200)]
    for packet, index in reversed([*zip(contexts, (0, 30, 75, 80), strict=True)]):
        stream.insert({"early": index, "late": index + 30, "last": 120}[when], packet)
    result, meta, captures = record(stream, path, tmp_path)
    assert meta["global"]["core:sample_rate"] == 1e6
    assert captures == [(0, 100e6), (855, 200e6)]
    assert [each["core:datetime"][11:] for each in meta["captures"]] == [
        "22:13:20.000000000Z",
        "22:13:20.000855000Z",
    ]
    assert not result.warnings()


def test_a_setting_holds_until_the_first_context(path, tmp_path):
    stream = [context(400, 200), *map(data, range(120))]
    _, _, captures = record(stream, path, tmp_path, "frequency=50e6 sample-rate=1e6")
    assert captures == [(0, 50e6), (400, 200e6)]
    caps = [line["caps"] for line in read_index(tmp_path / "a.sigmf-data") if "caps" in line]
    assert [text.split("frequency=(double)")[1] for text in caps] == ["50000000", "200000000"]


def test_a_stream_without_context_is_recorded_with_a_warning(path, tmp_path):
    result, _, captures = record([*map(data, range(8)), context(0, 1)[:15]], path, tmp_path)
    assert captures == [(0, None)]
    assert result.warnings("No packet has passed context-match")
    has(result.stats("cudareorder"), malformed_context=1)
