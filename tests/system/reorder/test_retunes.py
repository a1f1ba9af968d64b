"""Context packets amid restarts, wraps, disorder and changes of rate."""

import itertools
import json
import socket
import struct
import time
from pathlib import Path

import pytest
import wire
from launch import Launch, free_port, has, read_frames, run, wait_until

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
    wire.pcap(Path("in.pcap"), map(wire.frame, payloads), times=[9 + each for each in times])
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


def two_radios(step, lag, lost=(), modulus=2**64, burst=64):
    """The rate changes at packet 255 and back at 400. The second radio's packets arrive later."""
    ticks = [1000 * n + (step - 1000) * min(max(n - 255, 0), 145) for n in range(600)]
    stamps = [(START + tick) % modulus for tick in ticks]
    line = ["cudareorder name=r0", *RADIO.split(), "lane=pad lanes=0-1 lane-layout=planar"]
    field = f"u64be@5.0-{modulus.bit_length() - 2}"
    line += [f"sequence={field} sequence-step=1000 origin=first time={field} time-unit=1e-6"]
    line += ["! filesink-gds location=a.raw"]
    rates = {0: 100_000, 255: 10**8 // step, 400: 100_000}
    for radio in 0, 1:
        packets = []
        for n in range(600):
            arrival = 9 + ticks[n] / 1e6 + radio * lag
            packets += [(arrival, context(stamps[n], 1, rates[n]))] if n in rates else []
            packets += [] if (radio, n) in lost else [(arrival, data(n, stamps[n], radio))]
        times, payloads = zip(*packets, strict=True)
        wire.pcap(Path(f"{radio}.pcap"), map(wire.frame, payloads), times=times)
        line += [f"daqirisrc location={radio}.pcap burst-size={burst} ! r0.sink_{radio}"]
    stats = run(*line).stats("r")
    slots = struct.iter_unpack("<HH396x", Path("a.raw").read_bytes())
    sent = [(radio, n) for radio in (0, 1) for n in range(600) if (radio, n) not in lost]
    assert sorted((radio, n - 1) for n, radio in slots if n) == sent
    return stats, ticks


@pytest.mark.parametrize("burst", [1, 1024])
@pytest.mark.parametrize("modulus", [2**64, 2**17])
@pytest.mark.parametrize("lag", [0, 0.007])
@pytest.mark.parametrize("step", [500, 2000])
def test_a_change_of_rate_on_several_inputs(step, lag, modulus, burst):
    stats, ticks = two_radios(step, lag, modulus=modulus, burst=burst)
    has(stats, resyncs=2, new_runs=2, discarded=0, missing=stats["edge"])
    frames = read_frames("a.raw")
    firsts = [struct.unpack_from("<H", frame["data"])[0] - 1 for frame in frames]
    assert firsts == [*range(0, 255, 10), *range(255, 400, 10), *range(400, 600, 10)]
    times = [frame["sensor-time"] - frames[0]["sensor-time"] for frame in frames]
    assert times == [1000 * ticks[n] for n in firsts]
    for first, rate in (255, 1e8 / step), (400, 1e5):
        retune = (
            frames[firsts.index(first)].get("retunes") or frames[firsts.index(first) - 1]["retunes"]
        )
        assert retune[-1]["rate"] == rate


@pytest.mark.parametrize("lost", [{(1, 254)}, {(0, 255)}, {(0, 254), (1, 254)}])
def test_a_change_of_rate_hides_no_loss_of_one_input(lost):
    stats, _ = two_radios(500, 0.007, lost)
    has(stats, resyncs=2, new_runs=1)


def test_a_change_of_rate_on_live_inputs_of_which_one_lags():
    ports, lag = [free_port(), free_port()], 40
    stamps = [START + 1000 * n - 500 * max(n - 255, 0) for n in range(605)]
    rates = {0: 100_000, 255: 200_000}
    line = f"""cudareorder name=r0 {RADIO} lane=pad lanes=0-1 lane-layout=planar origin=first
        sequence=u64be@5 sequence-step=1000 time=u64be@5 time-unit=1e-6
        ! filesink-gds location=a.raw""".split()
    line += [f"daqirisrc uri=udp://127.0.0.1:{port} ! r0.sink_{i}" for i, port in enumerate(ports)]
    with Launch(*line) as running, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        running.playing()
        for turn, radio in itertools.product(range(605 + lag), (0, 1)):
            n, target = turn - radio * lag, ("127.0.0.1", ports[radio])
            if n in rates:
                sender.sendto(context(stamps[n], 1, rates[n]), target)
            if 0 <= n < 605:
                sender.sendto(data(n, stamps[n], radio), target)
            time.sleep(0.0003)
        wait_until(lambda: Path("a.raw").stat().st_size >= 2 * 610 * 400)
        running.interrupt()
    slots = struct.iter_unpack("<HH396x", Path("a.raw").read_bytes())
    found = sorted((radio, n - 1) for n, radio in slots if n)
    assert found == [*itertools.product((0, 1), range(605))]
    has(running.stats("r"), resyncs=1, new_runs=1, discarded=0)
