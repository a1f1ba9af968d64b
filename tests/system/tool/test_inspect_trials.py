"""`gst-daqiri inspect` tries its line, says what came of that, and leaves out no data unsaid."""

import random
import re
import struct
from pathlib import Path

import pytest
import sensors
import wire
from launch import has
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")


def noise(seed, size):
    return random.Random(seed).randbytes(size)


def capture(payloads, **more):
    times = [i / 10000 for i in range(len(payloads))]
    return wire.pcap(Path("in.pcap"), map(wire.frame, payloads), times=times, **more)


def follow(file, is_long=False):
    """What it prints, and the counters of its first line, which must be those that it told."""
    text = Tool("inspect", file).exits().out
    line, told = re.search(r"(?m)^(    daqirisrc.*\n.*\n.*\n)(.*)", text).groups()
    stats = start(saved(line)).exits().stats("cudareorder")
    assert f"Tried: it places {65536 if is_long else stats['placed']} of " in told
    assert ("no loss" in told) == (not stats["loss"])
    assert all(f"{name} {count}" in told for name, count in stats["loss"].items())
    return text, stats


def assert_recorded(bodies):
    data, at = Path("flow1.raw").read_bytes(), 0
    for body in bodies:
        at = data.index(body, at) + len(body)


def test_a_short_last_packet_is_kept():
    bodies = [noise(i, 1456 if i < 99 else 368) for i in range(100)]
    heads = [struct.pack("<IIH", i + 1, i * 1456, 0) for i in range(100)]
    text, stats = follow(capture([head + body for head, body in zip(heads, bodies, strict=True)]))
    assert "sequence=u32le@0" in text
    has(stats, placed=100, loss={})
    assert_recorded(bodies)


def test_packets_of_two_sizes_are_kept():
    bodies = [noise(i, 1380 if i % 10 < 9 else 700) for i in range(600)]
    packets = [
        struct.pack(">BBHII", 0x80, 96, i + 500, i // 150 * 3000, 7) + body
        for i, body in enumerate(bodies)
    ]
    text, stats = follow(capture(packets))
    assert "sequence=u16be@2" in text
    assert "RTP audio" not in text
    has(stats, placed=600, loss={})
    assert_recorded(bodies)


@pytest.mark.parametrize("images", [1, 5])
def test_images_with_a_leader_a_trailer_and_a_short_last_packet(images):
    packets, bodies = [], []
    for image in range(1, images + 1):
        parts = [noise(image * 100 + i, 1400 if i < 39 else 164) for i in range(40)]
        kinds = [(1, bytes(36)), *((3, part) for part in parts), (2, bytes(8))]
        packets += [
            struct.pack(">HHI", 0, image, kind << 24 | i) + body
            for i, (kind, body) in enumerate(kinds)
        ]
        bodies += parts
    text, stats = follow(capture(packets))
    assert " sequence=" in text
    has(stats, loss={})
    assert_recorded(bodies)


def test_loss_where_a_counter_in_the_trailer_wraps():
    packets = [
        b"\xee\xff" + noise(i, 1074) + struct.pack("<I", (i - 300) % 2**32)
        for i in range(600)
        if not 298 <= i < 302
    ]
    has(follow(capture(packets))[1], placed=596, loss={"missing": 4})


def test_a_counter_behind_samples_that_look_like_one():
    """A lidar's angle rises steadily, but for the part of each turn that is cropped."""
    packets = [
        struct.pack("<H", i % 90 * 256 + 9000)
        + noise(i, 500)
        + struct.pack("<H38x", (i + 40000) % 65536)
        for i in range(900)
    ]
    text, stats = follow(capture(packets))
    assert "sequence=u16le@502" in text
    has(stats, placed=900, loss={})
    assert_recorded(packet[2:] for packet in packets)


def test_a_counter_that_loses_packets_gives_way_to_arrival_order():
    """Every 25th value comes twice, with other samples."""
    packets = [struct.pack(">I", i - i // 25) + noise(i, 200) for i in range(1000)]
    text, stats = follow(capture(packets))
    assert re.search(r"The line with a counter places 9\d\d of 1000 packets, with loss", text)
    has(stats, placed=1000, loss={})
    assert Path("flow1.raw").read_bytes() == b"".join(packets)


def test_a_long_outage_is_no_reason_to_give_up_a_counter():
    packets = sensors.counted(1000)
    has(follow(capture(packets[:200] + packets[700:]))[1], placed=500)
    assert "sequence=u32be@0" in Path("setup.pipeline").read_text()


def test_what_is_left_out_is_said():
    packets = sensors.counted(200, size=1000)
    for at in (150, 100, 50):
        packets.insert(at, b"status: all is well")
    text, stats = follow(capture(packets))
    has(stats, placed=200, filtered=3, loss={})
    assert "places 200 of 203 packets, leaves out 3," in text
    assert "leaves out 3 packets of other sizes" in text
    assert "leaves out the first 8 bytes of each packet" in text


def test_large_packets_that_the_counter_cannot_place_are_kept():
    packets = sensors.counted(200, size=1000)
    for at in (150, 100, 50):
        packets.insert(at, noise(at, 900))
    has(follow(capture(packets))[1], placed=203, loss={})
    assert_recorded(packet[8:] for packet in packets)


def test_packets_of_any_size_without_a_counter_are_all_kept():
    packets = [noise(i, 20 + i * 7 % 900) for i in range(300)]
    has(follow(capture(packets))[1], placed=300, loss={})
    assert_recorded(packets)


def test_only_the_start_of_a_long_capture_is_tried():
    text = Tool("inspect", capture(sensors.counted(70000, size=8))).exits().out
    assert "places 65536 of the first 65536 packets" in text


def test_a_short_packet_that_no_trial_reaches():
    packets = sensors.counted(70000, size=32)
    has(
        follow(capture([*packets, *sensors.counted(1, size=12, first=70000)]), True)[1],
        placed=70001,
    )
    Path("flow1.raw").unlink()
    Path("flow1.raw.index.jsonl").unlink()
    text, stats = follow(capture([*packets, b"status: all is well"]), True)
    has(stats, placed=70000, filtered=1, loss={})
    assert "leaves out 1 packet of other sizes" in text


def test_item_pointers_are_no_time():
    """SPEAD, whose items are a flag, an id and a value in 64 bits."""
    packets = [
        struct.pack(">BBBBHH", 0x53, 4, 3, 5, 0, 4)
        + b"".join(
            struct.pack(">Q", 1 << 63 | item << 40 | value)
            for item, value in enumerate((i // 500 + 1, 500000, i % 500 * 1000, 1000), 1)
        )
        + noise(i, 1000)
        for i in range(300)
    ]
    text, stats = follow(capture(packets))
    assert "*1000000" not in text
    has(stats, placed=300, loss={})


def test_a_line_that_was_not_tried_says_so():
    text = Tool("inspect", capture(sensors.counted(100, size=500), snap=128)).exits().out
    assert "sequence=u32be@0" in text
    assert "It was not tried. No whole packet" in text
    assert "Tried" not in text


@pytest.mark.parametrize(
    ("file", "least"),
    [
        ("radar/dca1000_one_frame.pcap", 12),
        ("camera/gige_image.pcapng", 338),
        ("hesai/qt128.derived.pcap", 1800),
        ("ouster/windowed_frame1.pcap", 17),
    ],
)
def test_a_real_capture_is_kept_whole(captures, file, least):
    stats = follow(captures / file)[1]
    assert stats["placed"] >= least
    has(stats, loss={})
