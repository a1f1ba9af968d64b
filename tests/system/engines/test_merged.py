"""Captures of datagrams that GSO or GRO merged."""

import random
import re
import socket
import struct
from pathlib import Path

import pytest
import wire
from launch import has
from links import PORT, on_ipv4, receive, replay
from network import NEAR
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")
HEADERS = {
    "counter": lambda n: struct.pack(">II", n, 0),
    "rtp": lambda n: struct.pack(">BBHII", 0x80, 97, (65400 + n) % 65536, n * 48, 7),
    "little-endian": lambda n: struct.pack("<8sQ", b"detector", 10**12 + n * 4096),
}


def datagrams(count, size, header="counter"):
    noise = random.Random(1)
    return [(HEADERS[header](n) + noise.randbytes(size))[:size] for n in range(count)]


def merge(payloads, counts, fill=wire.unfilled):
    """So many at a time, in turn."""
    frames, rest = [], list(payloads)
    while rest:
        count = counts[len(frames) % len(counts)]
        frames.append(on_ipv4(fill(wire.udp(b"".join(rest[:count]), 1000, PORT))))
        del rest[:count]
    return frames


def inspect(frames):
    text = Tool("inspect", wire.pcap(Path("in.pcap"), frames)).exits().out
    return text, re.search(r"(?m)^    daqirisrc.*\n.*\n.*\n", text)[0]


@pytest.mark.parametrize(
    ("header", "size", "counts", "fill"),
    [
        ("counter", 1032, [7], bytes),
        ("counter", 8008, [8], wire.unfilled),
        ("counter", 100, [2], wire.unfilled),
        ("rtp", 301, [1, 5, 2, 40, 1, 1], wire.unfilled),
        ("rtp", 1200, [1] * 100 + [3] * 100, wire.unfilled),
        ("little-endian", 1472, [44], wire.unfilled),
    ],
)
def test_inspect_names_the_cause_and_its_line_gives_every_datagram(
    here, header, size, counts, fill
):
    frames = merge(datagrams(400, size, header), counts, fill)
    text, line = inspect(frames)
    assert "GSO or GRO merged these" in text
    assert f"{size} bytes x 400\n" in text
    has(start(saved(line), "--fail-on-loss").exits().stats("cudareorder"), placed=400, packets=400)
    assert replay(here, frames).warnings(f"Set segment-size={size} ")


def test_a_shorter_datagram_ends_each_packet(here):
    payloads = [p[: 300 if n % 5 == 4 else 1000] for n, p in enumerate(datagrams(100, 1000))]
    assert "segment-size=1000" in inspect(merge(payloads, [5]))[1]
    assert replay(here, merge(payloads, [5]), "segment-size=1000").payloads == payloads


def test_a_counter_that_begins_anew_in_each_packet():
    noise = random.Random(1)
    payloads = [struct.pack("<II", n // 8, n % 8) + noise.randbytes(500) for n in range(400)]
    has(start(saved(inspect(merge(payloads, [8]))[1])).exits().stats("cudareorder"), placed=400)


def test_without_a_counter_the_user_is_still_told(here):
    frames = merge([random.Random(n).randbytes(1000) for n in range(70)], [7])
    assert "GSO or GRO may have merged" in inspect(frames)[0]
    assert replay(here, frames).warnings("GSO or GRO")


def test_each_datagram_meets_the_rules_and_has_its_own_headers(here):
    payloads = datagrams(10, 101)
    packet = wire.ipv6(wire.unfilled(wire.udp(b"".join(payloads)), wire.ipv6(b"")))
    result = replay(here, [wire.ethernet(packet, wire.IPV6)], "segment-size=101 flows=u8@3=0/1")
    assert result.payloads == payloads[::2]
    again = Tool("inspect", "out.pcap").exits()
    assert "101 bytes x 5" in again.out
    assert "checksum" not in again.out + again.err


def records(n):
    return b"".join(struct.pack("<H", 8 * n + i) + bytes([i]) * 198 for i in range(8))


@pytest.mark.parametrize(
    ("make", "fill"),
    [
        (lambda n: struct.pack(">1000H", *range(n * 1000, n * 1000 + 1000)), wire.unfilled),
        (lambda n: b"\xee\xff\1\2" + records(n)[:396], wire.unfilled),
        (lambda n: bytes(random.Random(n).choices([0, 1, 255], k=4000)), wire.unfilled),
        (lambda n: struct.pack(">I", n) * 500, bytes),
        (lambda n: bytes(i % 251 for i in range(n, n + 2640)), wire.unfilled),
        (records, wire.checksummed),
    ],
    ids=[
        "ramp",
        "records behind a header",
        "faint noise",
        "one number",
        "byte ramp",
        "right checksums",
    ],
)
def test_whole_datagrams_are_not_taken_for_merged(here, make, fill):
    frames = merge(map(make, range(60)), [1], fill)
    assert "segment-size" not in inspect(frames)[1]
    assert not replay(here, frames).warnings("segment-size")


def test_what_the_kernel_really_merges(net, here):
    payloads, peer = datagrams(140, 1000), net.far.socket()
    tap = net.near.socket(socket.AF_PACKET, socket.SOCK_RAW, ("near", 0x0800))
    net.near.socket(bind=(NEAR, PORT))
    peer.setsockopt(socket.SOL_UDP, 103, 1000)  # UDP_SEGMENT
    for first in range(0, 140, 7):
        peer.sendto(b"".join(payloads[first : first + 7]), (NEAR, PORT))
    frames = [tap.recv(65536) for _ in range(20)]
    assert "segment-size=1000" in inspect(frames)[1]
    assert replay(here, frames, "segment-size=1000").payloads == payloads


@pytest.mark.parametrize("engine", ["xdp", "dpdk"])
def test_on_a_raw_link(request, engine):
    payloads = datagrams(200, 140)
    assert receive(request, engine, merge(payloads, [10])).warnings("Set segment-size=140 ")
    result = receive(request, engine, merge(payloads, [10]), "segment-size=140", count=200)
    assert result.payloads == payloads
