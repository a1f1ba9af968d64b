"""Capture files: links, headers, fragments, flow rules, and files that are damaged."""

import os
import random
import struct
import time

import pytest
import wire
from launch import Launch, has, run
from wire import IPV4, IPV6, LINKS, ethernet, frame, ipv4, ipv6, udp


@pytest.fixture
def replay(tmp_path):
    def replay(frames, settings="", edit=None, **capture):
        location = wire.pcap(tmp_path / "a capture é.pcap", frames, **capture)
        if edit:
            location.write_bytes(edit(location.read_bytes()))
        out = tmp_path / "out"
        result = Launch(
            *("daqirisrc", {"location": location}, settings),
            *("! filesink-gds overwrite=true", {"location": out}),
        ).wait()
        result.data = out.read_bytes() if out.exists() else None
        return result

    return replay


@pytest.mark.parametrize("name", LINKS)
@pytest.mark.parametrize("order", "<>")
def test_every_link_gives_the_same_payloads(replay, name, order):
    link, wrap = LINKS[name]
    long = udp(bytes(range(40)))
    packets = [
        (ipv4(udp(b"a")), IPV4),
        (ipv4(udp(b"b"), options=b"\1" * 8), IPV4),
        (ipv4(b"not UDP" * 4, protocol=6), IPV4),
        (ipv6(udp(b"c")), IPV6),
        (ipv6(b"\x11" + bytes(7) + udp(b"d"), following=60), IPV6),
        (ipv4(long[24:], offset=24), IPV4),
        (ipv4(long[:24], more=True), IPV4),
        (wire.ipv6_fragment(long[:16], 0, True), IPV6),
        (wire.ipv6_fragment(long[16:], 16, False), IPV6),
    ]
    result = replay([wrap(*packet) for packet in packets], link=link, order=order).ok()
    assert result.data == b"abcd" + bytes(range(40)) * 2
    has(result.stats("daqirisrc"), packets=6, bytes=84, dropped=1, dropped_protocol=1)
    assert not result.warnings()


def test_ecpri(replay):
    message = struct.pack(">BBH", 0x10, 0, 60) + b"x" * 60
    assert replay([ethernet(message, 0xAEFE, [0x8100])]).ok().data == message


def test_a_larger_packet_follows_small_ones(replay):
    payloads = [b"a", b"", b"b" * 65507, b"c"] * 70
    assert replay(map(frame, payloads)).ok().data == b"".join(payloads)


def test_a_short_snap_length(replay):
    result = replay([frame(b"a"), frame(b"b" * 100)], snap=64).ok()
    assert result.data == b"a"
    has(result.stats("daqirisrc"), dropped_truncated=1)
    assert result.warnings("snap length")


def test_fragments_that_never_complete(replay):
    halves = [ethernet(ipv4(udp(bytes(40))[:24], ident=i, more=True)) for i in range(1000)]
    result = replay([*halves, frame(b"a")]).ok()
    assert result.data == b"a"
    has(result.stats("daqirisrc"), dropped_fragments=1000)
    assert len(result.warnings("fragments")) == 1


def test_an_old_fragment_is_never_spliced_in(replay):
    old, new = udp(b"o" * 40), udp(b"n" * 40)
    parts = [ipv4(old[24:], offset=24), ipv4(new[:24], more=True), ipv4(new[24:], offset=24)]
    result = replay(map(ethernet, parts), times=[0, 60, 60]).ok()
    assert result.data == b"n" * 40
    has(result.stats("daqirisrc"), dropped_fragments=1)


def test_damaged_frames_are_counted_and_never_fatal(replay):
    rng = random.Random(1)
    seeds = [frame(b"x" * 30), ethernet(wire.ipv6_fragment(udp(bytes(16)), 0, False), IPV6)]
    frames = [bytearray(rng.choice(seeds)[: rng.randrange(1, 120)]) for _ in range(20000)]
    for damaged in frames:
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
    stats = replay(frames).ok().stats("daqirisrc")
    assert stats["dropped-malformed"] > 5000
    assert 19800 < stats["packets"] + stats["dropped"] <= 20000


@pytest.mark.parametrize("cut", [1, 60, 70])
def test_a_capture_that_is_cut_off(replay, cut):
    result = replay(map(frame, [b"a", b"b", b"c"]), edit=lambda data: data[:-cut]).ok()
    assert result.data == b"ab"
    assert result.warnings("cut off after 2 whole records")


def test_a_corrupt_record_keeps_those_before_it(replay):
    result = replay([frame(b"a")], edit=lambda data: data + b"\xff" * 99)
    assert "past record 1" in result.error
    assert result.data == b"a"


@pytest.mark.parametrize("content", [b"", b"no capture at all, but long enough"])
def test_a_file_that_is_no_capture(replay, content):
    assert 'é.pcap" as a capture' in replay([], edit=lambda _: content).error


def test_an_unknown_link(replay):
    result = replay([frame(b"a")] * 3, link=105).ok()
    assert len(result.warnings("link type 105")) == 1
    has(result.stats("daqirisrc"), packets=0, dropped_protocol=3)


@pytest.mark.parametrize(
    ("flows", "data"),
    [
        ("udp-dst=2001-2002", b"bcc"),
        ("udp-src=7", b"cc"),
        ("ip-src=192.0.2.77", b"d"),
        ("ip-src=192.0.2.64/26;ip-src=2001:db8::/32", b"de"),
        ("ip-dst=192.0.2.9,udp-dst=2000", b"ad"),
        ("length=2", b"cc"),
        ("ip-length=49", b"e"),
    ],
)
def test_flows(replay, flows, data):
    frames = [frame(b"a"), frame(b"b", destination=2001), frame(b"cc", source=7, destination=2002)]
    frames += [ethernet(ipv4(udp(b"d"), "192.0.2.77")), ethernet(ipv6(udp(b"e")), IPV6)]
    result = replay(frames, {"flows": flows}).ok()
    assert result.data == data
    has(result.stats("daqirisrc"), dropped_unmatched=5 - len(set(data)))


def test_a_capture_that_gives_nothing_says_so(replay):
    assert replay([frame(b"a")], "flows=udp-dst=9").ok().warnings("No packet matches flows")
    assert replay([]).ok().warnings("gave no packets. Check")
    assert replay([ethernet(bytes(28), 0x0806)]).ok().warnings("and 1 of other protocols")


def test_num_packets(replay):
    assert replay(map(frame, [b"a", b"b", b"c"]), "num-packets=2").ok().data == b"ab"


def test_recorded_speed(tmp_path):
    location = wire.pcap(tmp_path / "a.pcap", map(frame, [b"a", b"b"]), times=[0, 60])
    for speed, least in ((0, 0), (100, 0.6)):
        begin = time.monotonic()
        result = run("daqirisrc", {"uri": location.as_uri(), "speed": speed}, "! fakesink")
        assert least < time.monotonic() - begin < 20
        has(result.stats("daqirisrc"), packets=2)


@pytest.mark.parametrize(("checked", "lost"), [(True, 0), (False, 1)])
def test_a_sender_that_repeats_one_id(replay, checked, lost):
    payloads, frames = [bytes([65 + i]) * 40 for i in range(4)], []
    for i, payload in enumerate(payloads):
        whole = wire.checksummed(udp(payload)) if checked else udp(payload)
        parts = [ipv4(whole[:24], ident=0, more=True), ipv4(whole[24:], ident=0, offset=24)]
        frames += map(ethernet, parts[i == lost :])
    result = replay(frames).ok()
    assert result.data == b"".join(payloads[:lost] + payloads[lost + 1 :])
    has(result.stats("daqirisrc"), dropped_fragments=1)


def test_a_quiet_pipe_can_be_ended(tmp_path):
    data = wire.pcap(tmp_path / "a.pcap", [frame(b"a")]).read_bytes()
    os.mkfifo(tmp_path / "pipe")
    line = f"daqirisrc location={tmp_path}/pipe ! filesink-gds location={tmp_path}/out"
    with Launch(line) as launch, open(tmp_path / "pipe", "wb", buffering=0) as pipe:
        pipe.write(data)
        launch.playing().interrupt()
    assert (tmp_path / "out").read_bytes() == b"a"


def test_each_flow_gets_a_pad(tmp_path):
    ports = [1, 2, 1, 3, 4]
    location = wire.pcap(tmp_path / "a.pcap", [frame(bytes([p]), destination=p) for p in ports])
    flows = "flows=udp-dst=1;udp-dst=2,id=7;udp-dst=3 isolate=false"
    pads = [
        f"daqiridemux0.src_{n} ! queue ! filesink location={tmp_path}/{n}" for n in (0, 7, 9, 65535)
    ]
    result = run(f"daqirisrc location={location} {flows} ! daqiridemux", *pads)
    assert [(tmp_path / str(n)).read_bytes() for n in (0, 7, 9, 65535)] == [
        b"\1\1",
        b"\2",
        b"",
        b"\4",
    ]
    has(result.stats("daqiridemux"), packets=4, dropped_unmatched=1)
