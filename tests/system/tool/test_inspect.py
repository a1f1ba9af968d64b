"""What `gst-daqiri inspect` finds, and whether its pipeline then gives the samples."""

import random
import re
import socket
import struct
from pathlib import Path

import pytest
import sensors
import wire
from launch import free_port, has, run, wait_until
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")


def pipelines(text):
    return re.findall(r"(?m)^    daqirisrc.*\n.*\n.*\n", text)


@pytest.mark.parametrize(
    ("file", "flow", "found", "placed", "lost"),
    [
        (
            "difi/Example1_1Msps_8bits.pcapng",
            0,
            "sequence=u32be@16*1000000000000+u64be@20 sequence-step=720000000 payload-offset=28",
            100,
            0,
        ),
        (
            "difi/Example3_500Msps_8bits.pcapng",
            0,
            "sequence-step=8944000 payload-offset=28",
            100,
            6,
        ),
        (
            "xray/hexitec_triangle_100G.pcapng",
            0,
            "frame=u64le@0 sequence=u32le@8 payload-size=7680 frame-size=12800",
            10,
            0,
        ),
        (
            "vdif/sample.derived.pcap",
            0,
            "sequence=u24le@4 lane=u8@14 lanes=0-7 payload-offset=32",
            16,
            0,
        ),
        ("chdr/rfnoc_packets_data.derived.pcap", 0, "sequence=u16le@4 payload-offset=16", 44, 0),
        ("ouster/OS-0-128-U1_v2.3.0_1024x10.pcap", 0, "sequence=u16le@40 sequence-step=16", 64, 0),
        ("ouster/windowed_frame1.pcap", 0, "sequence=u16le@40 sequence-step=16", 17, 0),
        ("ouster/same_ports.pcap", 1, "sequence=u16le@8 sequence-step=16", 1, 0),
        (
            "velodyne/sample_velodyne_hdl32.pcap",
            0,
            "sequence=u32le@1200 sequence-step=552.96 trailer-size=6",
            500,
            0,
        ),
        (
            "rtp/ST2022-7-Audio_dropped_in_both.pcap",
            1,
            "sequence=u16be@2 payload-offset=12",
            185,
            5,
        ),
    ],
)
def test_a_real_capture(captures, file, flow, found, placed, lost):
    text = pipelines(Tool("inspect", captures / file).exits().out)[flow]
    assert set(found.split()) <= set(text.split())
    stats = start(saved(text)).exits().stats("cudareorder")
    has(stats, placed=placed, duplicate=0, loss={"missing": lost} if lost else {})


def test_fragments_and_truncation(captures):
    assert (
        "fragments  1 of them" in Tool("inspect", captures / "ouster/same_ports.pcap").exits().out
    )
    text = Tool("inspect", captures / "rtp/eemebe_t_1080i59.pcap").exits().out
    for words in (
        "truncated  21600",
        "1220 bytes x 21600",
        "1.27 Gb/s",
        "u16be@2: big-endian, step 1, from 53152, no gaps",
    ):
        assert words in text


def follow(packets):
    """What it prints about them, and the counters of its pipeline."""
    text = Tool("inspect", wire.pcap(Path("my capture.pcap"), map(wire.frame, packets))).exits().out
    return text, start(saved(pipelines(text)[0])).exits().stats("cudareorder")


def made(form, values, size=200):
    noise = random.Random(3)
    return [struct.pack(form, *value) + noise.randbytes(size) for value in values]


@pytest.mark.parametrize(
    ("form", "values", "found"),
    [
        (">I4x", [(i,) for i in range(900)], "u32be@0: big-endian, step 1, from 0"),
        ("<4xHH", [(65000 + i & 65535, 77) for i in range(900)], "u16le@4: little-endian, step 1"),
        (">5xI3x", [(250 + i,) for i in range(900)], "u32be@5: big-endian"),
        (
            "<Q",
            [(10**15 + i * 40960 + i * i % 7,) for i in range(900)],
            "u64le@0: little-endian, step 40960 ",
        ),
        (">HBB", [(7, i % 256, 0) for i in range(900)], "u8@2: one byte"),
        (">HH", [(9, 0xC000 | 16000 + i & 0x3FFF) for i in range(20000)], "wraps after 65535"),
        (">HHH", [(9, 0xC000 | 16000 + i & 0x3FFF, 7) for i in range(900)], "wraps after 65535"),
        (">QHH", [(i // 12 * 256, i // 3 % 4, i % 3) for i in range(1200)], "u32be@8: 12 values"),
        (">I", [(1 + i % 100,) for i in range(900)], "wraps after 100"),
        (
            ">II",
            [divmod(1700000000_900000000 + i * 333333, 10**9) for i in range(900)],
            "u32be@0*1000000000+u32be@4",
        ),
        (
            "<IHH",
            [(50 + i // 30, 1 + i % 30, 0) for i in range(900)],
            "from 1, 30 a frame, 3 missing",
        ),
        (
            ">HH",
            [(i % 64 * 16, 800 + i // 64) for i in range(896)],
            "place      u16be@0: big-endian, step 16",
        ),
        (
            ">B7xQ",
            [((12, 20, 140, 148)[i % 4], i // 4 * 40960) for i in range(900)],
            "lanes=12,20,140,148",
        ),
        ("<IIH2x", [(i // 200, i // 4 % 50, i % 4) for i in range(1000)], "lanes=0-3"),
    ],
)
def test_counters_of_many_kinds(form, values, found):
    packets = made(form, values)
    text, stats = follow(packets[:400] + packets[403:])
    assert found in text
    has(stats, placed=len(packets) - 3, loss={"missing": 3})
    assert f"payload-offset={struct.calcsize(form)}" in text


def test_loss_disorder_and_copies():
    chance = random.Random(1)
    packets = [p for i, p in enumerate(sensors.counted(5000)) if i % 100 != 50]
    packets = sorted(
        packets + packets[:30], key=lambda p: int.from_bytes(p[:4], "big") + chance.randrange(40)
    )
    text, stats = follow(packets)
    assert re.search(
        r"u32be@0: .* 50 gaps with 50 missing, \d+ out of order\n  copies     30 ", text
    )
    has(stats, placed=4950, duplicate=30)


def test_channels_that_count_apart():
    text, stats = follow(made(">IH", [(i // 4 + i % 4 * 1000, i % 4) for i in range(2000)]))
    assert "each with its own count" in text
    has(stats, placed=2000, loss={})
    one_lane = re.search(r"To follow one lane, give (.*)\.", text)[1]
    line = f"daqirisrc uri='my capture.pcap' ! cudareorder {one_lane} ! fakesink"
    has(start(saved(line)).exits().stats("cudareorder"), placed=500, filtered=1500, loss={})


def test_a_sender_that_restarts():
    text, stats = follow(sensors.counted(3000) + sensors.counted(3000, seed=1))
    assert "sequence=u32be@0" in text
    has(stats, placed=6000, resyncs=1)


@pytest.mark.parametrize("size", [100, 256])
def test_the_simulators_samples_begin_with_a_copy_of_its_counter(size):
    source = f"daqiritestsrc num-packets=256 payload-size={size}"
    run(source, "! filesink-gds location=in.pcap")
    text = Tool("inspect", "in.pcap").exits().out
    assert "give payload-offset=12" in text
    start(
        saved(pipelines(text)[0].replace("filesink-gds location=flow1.raw", "daqiritestsink"))
    ).exits()
    assert " payload-offset=8\n" in text


def test_jungfrau():
    images = [random.Random(i).randbytes(1 << 20) for i in range(3)]
    follow(sensors.jungfrau(images))
    assert Path("flow1.raw").read_bytes() == b"".join(images)


@pytest.mark.parametrize("count", [1, 3, 6, 10, 40, 3000])
def test_noise_has_no_counter(count):
    packets = made("", [()] * count)
    text, _ = follow(packets)
    assert "none is found" in text
    assert "any header is recorded among the samples" in text
    assert Path("flow1.raw").read_bytes() == b"".join(packets)


def test_each_flow_gets_a_rule_of_its_own():
    streams = [sensors.counted(40 - 8 * i, seed=i) for i in range(4)]
    wraps = [
        lambda p: wire.frame(p, destination=1),
        lambda p: wire.ethernet(wire.ipv4(wire.udp(p, destination=1), "192.0.2.2")),
        lambda p: wire.ethernet(wire.ipv6(wire.udp(p)), wire.IPV6),
        lambda p: wire.frame(b"\x08" + bytes(7) + wire.frame(p, destination=1), destination=4789),
    ]
    frames = [wrap(p) for wrap, stream in zip(wraps, streams, strict=True) for p in stream]
    text = Tool("inspect", wire.pcap(Path("in.pcap"), frames)).exits().out
    assert "[2001:db8::1]:1000 to [2001:db8::9]:2000" in text
    assert "inside vxlan" in text
    start(saved("".join(pipelines(text))), "--fail-on-loss").exits()
    for number, stream in enumerate(streams, 1):
        assert Path(f"flow{number}.raw").read_bytes() == sensors.samples(stream)


def test_ecpri():
    text = (
        Tool("inspect", wire.pcap(Path("in.pcap"), [frame for frame, _ in sensors.oran(2)]))
        .exits()
        .out
    )
    assert "eCPRI of type 0, VLAN 7" in text
    has(start(saved(pipelines(text)[0])).exits().stats("cudareorder"), placed=2240, loss={})


def test_a_live_link():
    port = free_port()
    with (
        Tool("inspect", "--seconds=2", f"udp://127.0.0.1:{port}") as tool,
        socket.socket(type=socket.SOCK_DGRAM) as peer,
    ):
        wait_until(lambda: "Listening" in tool.err)
        for packet in sensors.counted(100):
            peer.sendto(packet, ("127.0.0.1", port))
        assert "72 bytes x 100" in tool.exits().out
    assert "sequence=u32be@0" in tool.out


def test_nothing_to_look_at():
    assert "no UDP" in Tool("inspect", wire.pcap(Path("in.pcap"), [])).exits().err
    assert "absent.pcap" in Tool("inspect", "absent.pcap").exits(1).err
    assert "notes.txt" in Tool("inspect", saved("some words of text", "notes.txt")).exits(1).err
