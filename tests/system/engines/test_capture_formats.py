"""The containers of captures: pcapng's blocks, the kinds of pcap, pipes, and power cuts."""

import fcntl
import gzip
import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import wire
from launch import PATIENCE, Launch, has, wait_until
from network import tshark
from pcapng import Section
from tool import Tool, saved, start
from wire import IPV4, IPV6, LINKS, frame, ipv4, udp

pytestmark = pytest.mark.usefixtures("here")

LITTLE, BIG = Section("<"), Section(">")
START = LITTLE.header() + LITTLE.interface()
UNKNOWN_LINK = 147


def replay(data, settings="", out="out"):
    Path("in").write_bytes(data)
    result = Launch(f"daqirisrc location=in {settings} ! filesink-gds location={out}").wait()
    result.data = Path(out).read_bytes() if Path(out).exists() else b""
    return result


def classic(payloads):
    return wire.pcap(Path("in"), map(frame, payloads)).read_bytes()


def blocks(payloads):
    return START + b"".join(LITTLE.enhanced(frame(payload)) for payload in payloads)


def mixture(seed):
    """Returns a file with some of everything, its payloads, and how many packets are of no use."""
    rng, parts, payloads, unknown = random.Random(seed), [], [], 0
    links = [*LINKS.values(), (UNKNOWN_LINK, lambda body, _: body)]
    clocks = [(None, 10**6), (3, 10**3), (9, 10**9), (0, 1), (0x8A, 2**10), (0x9E, 2**30)]
    for order in rng.sample("<<>>", 4):
        section, interfaces = Section(order), []
        parts.append(section.header(section.option(1, b"A comment")))
        for _ in range(60):
            if not interfaces or rng.random() < 0.1:
                (link, wrap), (resolution, rate) = rng.choice(links), rng.choice(clocks)
                snap, offset = rng.choice([0, 2000, 65535]), rng.choice([None, 10**9, -3600])
                parts += [section.interface(link, snap, resolution, offset), section.others()]
                interfaces.append((link, wrap, rate))
            number, payload = rng.randrange(len(interfaces)), rng.randbytes(rng.randrange(1, 1500))
            link, wrap, rate = interfaces[number]
            write = rng.choice([section.enhanced, section.obsolete])
            ticks = rng.randrange(10**8 * rate, 10**9 * rate)
            parts.append(write(wrap(ipv4(udp(payload)), IPV4), number, ticks))
            unknown += link == UNKNOWN_LINK
            payloads += [payload] * (link != UNKNOWN_LINK)
    return b"".join(parts), payloads, unknown


@pytest.mark.parametrize("seed", range(3))
def test_any_mixture_is_read_as_tshark_reads_it(seed):
    data, payloads, unknown = mixture(seed)
    result = replay(data, out="out.pcap").ok()
    has(result.stats("daqirisrc"), packets=len(payloads), dropped=unknown, dropped_protocol=unknown)
    theirs, ours = (
        tshark(name, "frame.time_epoch", "udp.payload", options=["-Yudp"])
        for name in ("in", "out.pcap")
    )
    assert ours == theirs
    assert [bytes.fromhex(payload) for _, payload in ours] == payloads


def test_interfaces_with_two_snap_lengths():
    data = LITTLE.header() + LITTLE.interface(snap=65535) + LITTLE.interface(snap=64)
    data += LITTLE.enhanced(frame(b"a" * 99)) + LITTLE.enhanced(frame(b"b"), 1)
    result = replay(data + LITTLE.enhanced(frame(b"c" * 99), 1, snap=64)).ok()
    assert result.data == b"a" * 99 + b"b"
    has(result.stats("daqirisrc"), dropped_truncated=1)


def test_picoseconds_and_an_offset():
    data = BIG.header() + BIG.interface(resolution=12, offset=1700000000)
    replay(data + BIG.enhanced(frame(b"a"), ticks=5 * 10**12 + 123456), out="out.pcap").ok()
    assert tshark("out.pcap", "frame.time_epoch") == [["1700000005.000000123"]]


def test_simple_packet_blocks_are_not_waited_for():
    data = BIG.header() + BIG.interface(snap=61) + BIG.simple(frame(b"a"))
    data += BIG.enhanced(frame(b"b"), ticks=17 * 10**14) + BIG.simple(frame(b"c" * 19))
    # The padding of this one would complete it.
    data += BIG.simple(frame(b"d" * 21), snap=61) + BIG.enhanced(frame(b"e"), ticks=17 * 10**14 + 1)
    result = replay(data, "speed=1").ok()
    assert result.data == b"ab" + b"c" * 19 + b"e"
    has(result.stats("daqirisrc"), dropped_truncated=1)
    assert "have no time" in result.text


@pytest.mark.parametrize("first", ["ethernet", "cooked2", "raw"])
def test_fragments_from_links_of_different_types(first):
    whole, links = udp(bytes(range(40))), [LINKS[first], LINKS["cooked"]]
    parts = [
        (ipv4(whole[:24], more=True), IPV4),
        (ipv4(whole[24:], offset=24), IPV4),
        (wire.ipv6_fragment(whole[:16], 0, True), IPV6),
        (wire.ipv6_fragment(whole[16:], 16, False), IPV6),
    ]
    data = LITTLE.header() + b"".join(LITTLE.interface(link) for link, _ in links)
    data += b"".join(LITTLE.enhanced(links[i % 2][1](*part), i % 2) for i, part in enumerate(parts))
    assert replay(data).ok().data == bytes(range(40)) * 2


def test_large_blocks_between_the_packets():
    data = blocks([b"a"]) + LITTLE.block(0xBAD, bytes(20 << 20)) + LITTLE.interface(UNKNOWN_LINK)
    data += LITTLE.enhanced(bytes(1 << 20), 1) + LITTLE.enhanced(frame(b"b"))
    result = replay(data).ok()
    assert result.data == b"ab"
    assert len(result.warnings()) == len(result.warnings("link type 147")) == 1


def test_a_section_without_an_interface():
    assert replay(LITTLE.header()).ok().warnings("gave no packets")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (LITTLE.enhanced(frame(b"b"), 1), "interface 1"),
        (BIG.header() + BIG.simple(frame(b"b")), "interface 0"),
        (LITTLE.enhanced(frame(b"b"))[:-1] + b"\1", "ends with one of"),
        (LITTLE.block(9, b"text")[:-1] + b"\1", "ends with one of"),
        (LITTLE.block(6, LITTLE.pack("5I", 0, 0, 0, 61, 61) + frame(b"b")), "a packet of 61"),
        (LITTLE.block(6, bytes(16)), "cannot have 28 bytes"),
        (LITTLE.pack("3I", 6, 1 << 31, 0), "cannot have 2147483648 bytes"),
        (LITTLE.block(1, bytes(8) + LITTLE.pack("HH", 2, 4)), "option 2"),
        (LITTLE.header(version=(2, 0)), "version 2"),
        (LITTLE.block(0x0A0D0D0A, b"no magic" * 2), "byte order"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_block_keeps_those_before_it(damage, cause):
    result = replay(blocks([b"a"]) + damage + LITTLE.enhanced(frame(b"c")))
    assert "past record 1" in result.error
    assert cause in result.error
    assert result.data == b"a"


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("magic", "more", "time"),
    [(0xA1B2C3D4, 0, "7.000009"), (0xA1B23C4D, 0, "7.000000009"), (0xA1B2CD34, 8, "7.000009")],
)
def test_the_kinds_of_pcap(order, magic, more, time):
    head = struct.pack(order + "IHH8xII", magic, 2, 4, 65535, wire.ETHERNET)
    record = struct.pack(order + "4I", 7, 9, 60, 60) + bytes(more) + frame(b"a")
    replay(head + record * 2, out="out.pcap").ok()
    assert (
        tshark("out.pcap", "frame.time_epoch", "udp.payload") == [[time.ljust(11, "0"), "61"]] * 2
    )


def assert_cut_off(result, payloads):
    assert result.ok().data == b"".join(payloads)
    assert result.warnings(f"cut off after {len(payloads)} whole records")
    has(result.stats("daqirisrc"), dropped=1, dropped_truncated=1)


@pytest.mark.parametrize("cut", [1, 4, 60, 85, 91])
def test_a_pcapng_that_is_cut_off(cut):
    assert_cut_off(replay(blocks([b"a", b"b", b"c"])[:-cut]), [b"a", b"b"])


@pytest.mark.parametrize("write", [classic, blocks])
@pytest.mark.parametrize("zeros", [3, 16, 4096])
def test_zeros_from_a_record_boundary(write, zeros):
    payloads = [b"a" * 700, b"b" * 600 + bytes(9)]
    assert_cut_off(replay(write(payloads) + bytes(zeros)), payloads)


@pytest.mark.parametrize("write", [classic, blocks])
@pytest.mark.parametrize("before", [4, 8, 12, 16, 28, 80, 1000, 1456])
def test_zeros_from_inside_a_record(write, before):
    """So many bytes of the second record have reached the disk."""
    payloads = [b"a" * (2048 - before - len(write([bytes(100)])) + 100), b"b" * 1400, b"c" * 99]
    assert len(write(payloads[:1])) == 2048 - before
    data = write(payloads)
    assert_cut_off(replay(data[:2048].ljust(len(data), b"\0")), payloads[:1])


@pytest.mark.parametrize("write", [classic, blocks])
def test_zeros_that_are_samples(write):
    payloads = [bytes(size) for size in range(500, 1600, 7)]
    result = replay(write(payloads)).ok()
    assert result.data == b"".join(payloads)
    assert not result.warnings()


def test_a_power_cut_is_loss():
    file = saved("daqirisrc location=in ! fakesink")
    Path("in").write_bytes(classic([b"a"]) + bytes(1 << 20))
    assert start(file, "--fail-on-loss").exits(1).reports[-1]["progress"] == 1


def test_a_pipe_that_trickles():
    data, payloads, _ = mixture(1)
    rng = random.Random(1)
    os.mkfifo("pipe")
    with Launch("daqirisrc location=pipe ! filesink-gds location=out") as launch:
        with open("pipe", "wb", buffering=0) as pipe:
            while data:
                data = data[pipe.write(data[: rng.randrange(1, 300)]) :]
        launch.ok()
    assert Path("out").read_bytes() == b"".join(payloads)


def test_packets_do_not_wait_in_a_quiet_pipe():
    os.mkfifo("pipe")
    line = "daqirisrc location=pipe ! filesink buffer-mode=unbuffered location=out"
    with Launch(line) as launch:
        with open("pipe", "wb", buffering=0) as pipe:
            pipe.write(blocks([b"a", b"b"])[:-9])
            wait_until(lambda: Path("out").read_bytes() == b"a")
            pipe.write(blocks([b"a", b"b"])[-9:])
        assert not launch.ok().warnings()
    assert Path("out").read_bytes() == b"ab"


FLUSHER = """
import os, gi
gi.require_version("Gst", "1.0")
from gi.repository import Gst
Gst.init(None)
near, far = os.pipe()
data = open("in", "rb").read()
os.write(far, data[:-9])
pipeline = Gst.parse_launch(f"daqirisrc name=a location=/dev/fd/{near} ! appsink name=b sync=0")
source, sink = map(pipeline.get_by_name, "ab")
pipeline.set_state(Gst.State.PLAYING)
assert sink.emit("pull-sample").get_buffer().get_size() == 1
source.send_event(Gst.Event.new_flush_start())
source.send_event(Gst.Event.new_flush_stop(True))
os.write(far, data[-9:])
os.close(far)
assert sink.emit("pull-sample").get_buffer().get_size() == 2
pipeline.set_state(Gst.State.NULL)
"""


@pytest.mark.needs("python")
@pytest.mark.unsanitized
def test_a_flush_does_not_end_a_quiet_pipe():
    Path("in").write_bytes(blocks([b"a", b"bb"]))
    subprocess.run([sys.executable, "-c", FLUSHER], check=True, timeout=PATIENCE)


def test_inspect_reads_a_mixture():
    data, payloads, unknown = mixture(2)
    Path("in").write_bytes(data)
    assert f"{len(payloads)} packets in " in (out := Tool("inspect", "in").exits().out)
    assert f"dropped-protocol {unknown}" in out


def is_locked(name):
    with open(name, "rb") as file:
        answer = fcntl.fcntl(
            file, fcntl.F_OFD_GETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
        )
    return struct.unpack("hhqqi4x", answer)[:4] == (fcntl.F_RDLCK, 0, 0, 0)


@pytest.mark.parametrize("source", ["daqirisrc", "roceasrc wire=fpga frame-size=4096"])
def test_a_capture_is_locked_until_its_source_stops(source):
    """The second branch keeps the pipeline running after the capture has ended."""
    uri = wire.pcap(Path("in").absolute(), [frame(b"a")]).as_uri()
    other = "fakesrc is-live=true ! identity sleep-time=10000 ! fakesink"
    with Launch(source, {"uri": uri}, "! fakesink async=false", other) as launch:
        launch.await_text("daqiri-stats")
        assert is_locked("in")


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (struct.pack("<IIIHH", 5, 0, 129, 0, 0).ljust(1032, b"\1") * 8, "packet-size=BYTES"),
        (bytes(4096), "power cut"),
        (gzip.compress(START), "gzip -d"),
        (START[:9], "only 9 bytes"),
    ],
    ids=["packets", "zeros", "compressed", "short"],
)
def test_what_is_no_capture_gets_advice(data, advice):
    assert advice in replay(data).error
