"""Context packets amid restarts, wraps, disorder and changes of rate."""

import json
import struct
from pathlib import Path

import pytest
import wire
from launch import has, read_frames, run

pytestmark = pytest.mark.usefixtures("here")
START = 1_700_000_000 * 10**6
RADIO = """match=u8@0=1 payload-offset=13 packets-per-frame=10 input-format=s16le complex=true
    context-match=u8@0=4 frequency-from=u32be@13 sample-rate-from=u32be@17"""
COUNTED = "sequence=u32be@1 time=u64be@5 time-unit=1e-6"


def data(n, ticks, mark=0):
    """A hundred samples, which take a millisecond at the usual rate."""
    return struct.pack(">BIQ", 1, n, ticks) + struct.pack("<HH", n + 1, mark) * 100


def context(ticks, frequency, rate=100_000):
    return struct.pack(">BIQII", 4, 0, ticks, frequency, rate)


def stream(count, contexts, start=START, begins=0, mark=0, modulus=2**64):
    """Times and packets. A context is the packet it precedes, its own packet, and a frequency."""
    for n in range(count):
        for before, at, frequency in contexts:
            if before == n:
                yield begins + n / 1000, context((start + 1000 * at) % modulus, frequency)
        yield begins + n / 1000 + 1e-6, data(n, (start + 1000 * n) % modulus, mark)


def record(packets, settings=COUNTED, burst=7):
    times, payloads = zip(*packets, strict=True)
    wire.pcap(Path("in.pcap"), map(wire.frame, payloads), times=[9 + time for time in times])
    source = f"daqirisrc location=in.pcap burst-size={burst} ! cudareorder"
    return run(source, *RADIO.split(), settings, "! filesink-gds location=a.sigmf-data")


def frequencies():
    """The first packet of each frequency, by SigMF's captures."""
    found = []
    for capture in json.loads(Path("a.sigmf-meta").read_text())["captures"]:
        if not found or found[-1][1] != capture["core:frequency"]:
            found.append((capture["core:sample_start"] / 100, capture["core:frequency"]))
    return found


@pytest.mark.parametrize("burst", [1, 1024])
@pytest.mark.parametrize("pause", [0.2, 5])
def test_each_run_of_the_clock_has_its_own_context(pause, burst):
    first = stream(500, [(0, 0, 1), (300, 300, 2)])
    second = stream(500, [(0, 0, 3), (100, 105, 4)], begins=0.5 + pause, mark=1)
    record([*first, *second], burst=burst)
    assert frequencies() == [(0, 1), (300, 2), (500, 3), (605, 4)]


def test_a_retune_after_the_timestamp_has_wrapped():
    packets = stream(3000, [(0, 0, 1), (2500, 2505, 2)], start=2**20 - 10**5, modulus=2**20)
    record(packets, f"{COUNTED} time=u64be@5.0-19")
    assert frequencies() == [(0, 1), (2505, 2)]


def test_the_wraps_still_count_after_a_change_of_rate():
    ticks = [1000 * min(n, 300) + 500 * max(n - 300, 0) for n in range(400)]
    packets = [(tick / 1e6, data(n, tick % 2**16)) for n, tick in enumerate(ticks)]
    packets.insert(300, (0.3, context(ticks[300] % 2**16, 1, 200_000)))
    record([(0, context(0, 1)), *packets], f"{COUNTED} time=u16be@11")
    times = [frame["sensor-time"] for frame in read_frames("a.sigmf-data")]
    assert times == [1000 * tick for tick in ticks[::10]]


def test_a_retune_within_a_leap_second():
    start = 1483228836 * 10**6 - 500_000
    record(stream(2000, [(0, 0, 1), (705, 705, 2)], start), f"{COUNTED} time-scale=tai")
    assert frequencies() == [(0, 1), (705, 2)]


@pytest.mark.parametrize("late", [56, 200])
def test_a_repeat_that_overtakes_a_change_is_the_change_back(late):
    record(stream(300, [(0, 0, 1), (56, 56, 1), (late, 53, 2)]))
    assert frequencies() == [(0, 1), (53, 2), (56, 1)]


def test_the_first_context_is_overtaken():
    record(stream(300, [(55, 55, 2), (56, 0, 1)]))
    assert frequencies() == [(0, 1), (55, 2)]


@pytest.mark.parametrize("lost", [0, 3])
@pytest.mark.parametrize("step", [500, 2000])
@pytest.mark.parametrize("settings", ["", "sequence=u64be@5 sequence-step=1000 origin=first"])
def test_a_change_of_rate_loses_nothing_and_hides_no_loss(settings, step, lost):
    ticks = [1000 * min(n, 255) + step * max(n - 255, 0) for n in range(600)]
    kept = [n for n in range(600) if not 255 - lost <= n < 255]
    packets = [(ticks[n] / 1e6, data(n, START + ticks[n])) for n in kept]
    packets.insert(250, (0.25, context(START + ticks[255], 1, 10**8 // step)))
    result = record([(0, context(START, 1)), *packets], f"{COUNTED} {settings}")
    slots = struct.iter_unpack("<H398x", Path("a.sigmf-data").read_bytes())
    assert [n - 1 for (n,) in slots if n] == kept
    stats = result.stats("cudareorder")
    has(stats, resyncs=1, new_runs=not lost, discarded=0, missing=stats["edge"])
    last = read_frames("a.sigmf-data")[-1]
    first_packet = struct.unpack_from("<H", last["data"])[0] - 1
    assert last["sensor-time"] == 1000 * (START + ticks[first_packet])


def test_the_wraps_still_count_after_a_change_of_size():
    packets = [(n / 1000, data(n, 1000 * n % 2**16)[: 413 if n < 300 else 213]) for n in range(500)]
    record([(0, context(0, 1)), *packets], f"{COUNTED} time=u16be@11")
    times = [frame["sensor-time"] for frame in read_frames("a.sigmf-data")]
    assert times == [10**7 * frame for frame in range(50)]


def test_a_new_rate_holds_for_the_holes_that_its_run_begins_with():
    ticks = [1000 * min(n, 255) + 500 * max(n - 255, 0) for n in range(400)]
    packets = [
        (ticks[n] / 1e6, data(n, START + ticks[n])) for n in range(400) if not 248 <= n < 255
    ]
    packets.insert(240, (0.24, context(START + ticks[255], 1, 200_000)))
    record([(0, context(START, 1)), *packets])
    first_new = read_frames("a.sigmf-data")[25]
    assert first_new["empty"] == {*range(5)}
    assert [(each["sample"], each["rate"]) for each in first_new["retunes"]] == [(0, 2e5)]
