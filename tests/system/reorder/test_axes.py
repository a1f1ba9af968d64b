"""Lanes of several axes, fields from outside the payload, steps of frames, and num-frames."""

import itertools
import random
import struct

import pytest
import wire
from launch import Launch, filling, has, numbered, read_frames, run
from tool import saved, start

COUNTED = "sequence=u32be@0 payload-offset=4 packets-per-frame=2"


def test_several_axes_with_steps(reorder):
    antennas, channels = [7, 3], [512, 528, 544]
    places = [*itertools.product(range(4), antennas, channels)]
    strangers = [(1, 3, 520), (1, 3, 560), (1, 5, 512), (1, 7, 496)]
    stream = [struct.pack(">BBH", *place) * 2 for place in places + strangers]
    random.Random(1).shuffle(stream)
    settings = "sequence=u8@0 payload-offset=4 packets-per-frame=4"
    result = reorder(stream, f"{settings} lane=u8@1;u16be@2 lanes=7,3;512-550/16")
    assert result.data == b"".join(struct.pack(">BBH", *place) for place in places)
    has(result.counters, filtered=4, missing=0)


def test_an_axis_may_take_any_value(reorder):
    stream = [bytes([n, lane, n + 9, 1 + lane]) for n in range(2) for lane in range(2)]
    settings = "sequence=u8@0 payload-offset=3 packets-per-frame=2 lane=u8@1;u8@2 lanes=0-1;any"
    assert reorder(stream, settings).data == b"\1\2\1\2"


def test_ranges_in_match(reorder):
    stream = [numbered(n, bytes([n]) * 4) for n in range(8)] + [numbered(3, b"\3" * 9)]
    result = reorder(stream, f"{COUNTED} match=u8@4=2-5,length=5-8")
    assert result.data == b"".join(bytes([n]) * 4 for n in range(2, 6))
    has(result.counters, filtered=5)


def addressed(payload, host, source, destination):
    datagram = wire.udp(payload, source, destination)
    if host > 2:
        return wire.ethernet(wire.ipv6(datagram, f"2001:db8::{host}"), wire.IPV6)
    return wire.ethernet(wire.ipv4(datagram, f"192.0.2.{host}"))


@pytest.mark.parametrize(
    ("settings", "order"),
    [
        ("lane=udp-dst lanes=2003,2000-2002", [3, 0, 1, 2]),
        ("lane=udp-src lanes=1030,1000-1020/10", [3, 0, 1, 2]),
        ("lane=ip-src lanes=2001:db8::3-2001:db8::4,192.0.2.2,192.0.2.1", [2, 3, 1, 0]),
        ("lane=flow lanes=5,9", [2, 1]),
        ("match=ip-src=192.0.2.1-192.0.2.7,udp-dst=2001-2003", [1]),
    ],
)
def test_fields_from_outside_the_payload(path, tmp_path, settings, order):
    frames = [
        addressed(numbered(n, bytes([n, i])), i + 1, 1000 + 10 * i, 2000 + i)
        for n in range(4)
        for i in range(4)
    ]
    flows = {"flows": "id=9,udp-dst=2001;id=5,udp-dst=2002"} if "flow" in settings else ""
    capture, out = wire.pcap(tmp_path / "in.pcap", frames), tmp_path / "out"
    source = ["daqirisrc", {"location": capture}, path[1], flows]
    run(*source, "! cudareorder", path[0], COUNTED, settings, f"! filesink-gds location={out}")
    assert out.read_bytes() == b"".join(bytes([n, i]) for n in range(4) for i in order)


def test_a_source_without_addresses_is_refused():
    line = "daqiritestsrc num-packets=4 ! cudareorder lane=udp-dst lanes=1-2 ! fakesink"
    assert "need the packets' addresses" in Launch(line).error


def images(numbers, places=3):
    return [
        struct.pack(">IB", number % 2**32, place) + filling(places * i + place)
        for i, number in numbers
        for place in range(places)
    ]


IMAGES = "sequence=u8@4 payload-offset=5 packets-per-frame=3"


def test_a_frame_number_that_skips_zero(reorder):
    stream = images(enumerate([65533, 65534, 65535, 1, 2]))
    result = reorder(stream, f"{IMAGES} frame=u16be@2 frame-base=1 frame-modulus=65535")
    assert result.data == filling(*range(15))
    has(result.counters, missing=0, resyncs=0)


@pytest.mark.parametrize(
    ("step", "setting"), [(7, "7"), (7, "auto"), (1501.5, "3003/2"), (1501.5, "auto")]
)
def test_a_frame_number_with_a_step_through_a_wrap_and_a_loss(reorder, step, setting):
    kept = [i for i in range(600) if i not in (1, 400)]
    stream = images((i, 2**32 - 3000 + int(i * step)) for i in kept)
    result = reorder(stream, f"{IMAGES} frame=u32be@0 frame-step={setting} origin=first")
    assert result.data == filling(*(n if n // 3 in kept else None for n in range(1800)))
    has(result.counters, missing=6, resyncs=0, frames=600)


def test_a_step_that_the_first_frames_got_wrong_is_loss_and_is_put_right(reorder):
    """The probe ends after 1,024 packets, when only frames 0 and 2 have come."""
    stream = [
        struct.pack(">IH", 7 * i, p) + filling(i) for i in (0, 2, 3, 4, 5) for p in range(600)
    ]
    settings = "frame=u32be@0 frame-step=auto sequence=u16be@4 payload-offset=6"
    result = reorder(stream, f"{settings} packets-per-frame=600")
    assert result.data == b"".join(filling(i) * 600 for i in (0, 2, 3, 4, 5))
    has(result.counters, resyncs=1, new_runs=0)


@pytest.mark.parametrize("stray", [1, 250, 700, 10**6, -30, -(10**6)])
@pytest.mark.parametrize(("slots", "at"), [(5, 3), (600, 500), (1500, 1400)])
def test_a_stray_in_the_first_frame_does_not_set_the_step(reorder, slots, at, stray):
    first = 2 * 10**6
    places = itertools.product(range(6), range(slots))
    stream = [struct.pack(">IH", first + 1000 * i, p) + filling(i) for i, p in places]
    stream.insert(at, struct.pack(">IH", first + stray, 1) + filling(1 if stray == 700 else 99))
    settings = "frame=u32be@0 frame-step=auto sequence=u16be@4 payload-offset=6 origin=first"
    result = reorder(stream, f"{settings} packets-per-frame={slots}")
    assert result.data == b"".join(filling(i) * slots for i in range(6))
    has(result.counters, resyncs=0, missing=0, placed=6 * slots)


def test_a_frame_number_may_be_a_sum(reorder):
    stream = images((i, i // 10 << 8 | i % 10) for i in range(25))
    assert reorder(stream, f"{IMAGES} frame=u8@2*10+u8@3").data == filling(*range(75))


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(("wanted", "made"), [(3, 3), (10, 10), (12, 10)])
def test_num_frames(backend, wanted, made):
    source = f"daqiritestsrc num-packets=20 ! cudareorder backend={backend} {COUNTED}"
    file = saved(f"{source} num-frames={wanted} ! filesink-gds location=out")
    tool = start(file, "--fail-on-loss").exits(0 if wanted == made else 1)
    assert len(read_frames("out")) == made
    assert tool.stats("cudareorder")["loss"] == ({} if wanted == made else {"absent-frames": 2})


def test_num_frames_ends_an_endless_source():
    line = f"daqiritestsrc ! cudareorder {COUNTED} num-frames=5 ! fakesink"
    has(run(line).stats("cudareorder"), frames=5, missing=0)


@pytest.mark.usefixtures("here")
def test_loss_is_counted_for_each_lane(tmp_path):
    lost = {(3, 1, 16), (5, 1, 16), (9, 0, 32)}
    places = itertools.product(range(1, 20), range(2), (16, 32))
    frames = [wire.frame(bytes([*place, 1])) for place in places if place not in lost]
    wire.pcap(tmp_path / "in.pcap", frames)
    settings = "sequence=u8@0 lane=u8@1;u8@2 lanes=0-1;16,32 payload-offset=3 packets-per-frame=4"
    tool = start(saved(f"daqirisrc location=in.pcap ! cudareorder {settings} ! fakesink")).exits()
    assert tool.stats("cudareorder")["lane-loss"] == {"0;32": 1, "1;16": 2}
