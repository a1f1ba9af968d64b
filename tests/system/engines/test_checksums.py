"""A damaged packet never passes for a good one, and a sender's habits lose nothing."""

import random
import socket
import struct

import pytest
import wire
from launch import has
from links import (
    PORT,
    RAW,
    TAP,
    await_count,
    datagram,
    flipped,
    listen,
    on_ipv4,
    payload,
    read_packets,
    receive,
    replay,
)
from network import NEAR, uri
from tool import saved, start
from wire import IPV6, checksummed, ethernet, ipv4, ipv6

but_sockets = pytest.mark.parametrize("engine", ["file", *RAW])
VXLAN = struct.pack(">II", 8 << 24, 0)


def good(number, size=100, source=1000):
    return on_ipv4(checksummed(datagram(number, size, source)))


def good_ipv6(number):
    return ethernet(ipv6(checksummed(datagram(number), ipv6(b""))), IPV6)


def never_right(number, source=1000):
    return on_ipv4(wire.with_checksum(datagram(number, source=source), 0x1234))


def in_vxlan(inner, fill=checksummed):
    return on_ipv4(fill(wire.udp(VXLAN + inner, 5, 4789)))


def in_gre(packet):
    body = struct.pack(">HHI", 0x8000, wire.IPV4, 0) + packet
    checksum = struct.pack(">H", -wire.internet_sum(body) % 0xFFFF)
    return on_ipv4(body[:4] + checksum + body[6:], protocol=47)


def damage(make, count, damaged):
    """The frames, and the payloads of those that are whole."""
    frames = [flipped(make(n)) if n in damaged else make(n) for n in range(count)]
    return frames, [payload(n) for n in range(count) if n not in damaged]


@pytest.mark.parametrize("engine", ["file", "udp", *RAW])
def test_damaged_packets_are_dropped_as_by_the_kernel(request, engine):
    """Every length up to 300 is tried, and the first packets are among the damaged."""
    chance, sizes = random.Random(1), [*range(80, 300), 1471, 1472]
    frames = [good(n, size) for n, size in enumerate(sizes)]
    damaged = {0, 1, 2, len(sizes) - 1, *chance.sample(range(len(sizes)), 30)}
    for n in damaged:
        frames[n] = flipped(frames[n], chance.randrange(40, len(frames[n])), 1 << n % 8)
    result = receive(request, engine, frames)
    assert result.payloads == [payload(n, s) for n, s in enumerate(sizes) if n not in damaged]
    has(result.counters, dropped_checksum=len(damaged), dropped_kernel=0, dropped_nic=0)
    assert len(result.warnings()) == len(result.warnings("checksum is wrong")) == 1


@but_sockets
def test_known_flows_and_ipv6_are_checked(request, engine):
    ipv4_frames, whole = damage(good, 200, {9, 50, 51, 199})
    result = receive(request, engine, ipv4_frames + damage(good_ipv6, 200, {9, 50, 51, 199})[0])
    assert result.payloads == whole * 2
    way = "hardware" if engine == "verbs" else "software"
    has(result.counters, dropped_checksum=8, checksums=way, copied=0)


@pytest.mark.needs("verbs")
def test_a_nic_that_gives_no_verdict(request):
    frames, whole = damage(good, 100, {9})
    result = receive(request, "verbs", frames, lacks="checksums")
    assert result.payloads == whole
    has(result.counters, checksums="software")


@pytest.mark.needs("dpdk")
def test_a_dpdk_drivers_verdict(net):
    """net_tap gives one as a NIC does."""
    frames, whole = damage(good, 100, {0, 9})
    rx = listen(net, "dpdk", f"uri={TAP} offload=off")
    tap = net.near.socket(socket.AF_PACKET, socket.SOCK_RAW, ("tap0", 0))
    for frame in frames:
        tap.send(frame)
    await_count(rx, 100)
    has(rx.interrupt().stats("daqirisrc"), checksums="hardware", dropped_checksum=2)
    assert read_packets(net.folder / "out.pcap") == whole


@but_sockets
def test_it_can_be_turned_off(request, engine):
    frames = damage(good, 100, {0, 50})[0]
    result = receive(request, engine, frames, "verify-checksums=false")
    assert result.payloads == [frame[42:] for frame in frames]
    has(result.counters, dropped_checksum=0, checksums="off")
    assert not result.warnings()


TUNNELS = {
    "inner": lambda n: in_vxlan(good(n), fill=bytes),
    "outer": lambda n: in_vxlan(on_ipv4(datagram(n))),
    "inner under a never-right outer": lambda n: in_vxlan(
        good(n), lambda outer: wire.with_checksum(outer, 7)
    ),
    "gre": lambda n: in_gre(ipv4(datagram(n))),
    "tagged": lambda n: ethernet(ipv4(checksummed(datagram(n))), tags=[0x8100]),
}


@pytest.mark.parametrize(
    ("engine", "kind"), [*(("file", kind) for kind in TUNNELS), *((e, "inner") for e in RAW)]
)
def test_inside_tunnels(request, engine, kind):
    frames, whole = damage(TUNNELS[kind], 100, {0, 40})
    result = receive(request, engine, frames, "flows=decap=vxlan;decap=gre;vlan=7")
    assert result.payloads == whole
    has(result.counters, dropped_checksum=2)


def test_inside_a_tunnel_on_a_socket(request):
    inner = [*damage(good, 20, {0, 9})[0], *(never_right(n, source=7) for n in range(20, 25))]
    frames = [on_ipv4(checksummed(wire.udp(VXLAN + frame, 5, PORT))) for frame in inner]
    result = receive(request, "udp", frames, f"flows=decap=vxlan,tunnel-port={PORT}")
    assert result.payloads == [payload(n) for n in range(25) if n not in (0, 9)]


@pytest.mark.parametrize("damaged", [0, 20])
def test_a_tunnels_checksum_covers_the_fragments_inside(tmp_path, damaged):
    parts = [
        on_ipv4(datagram(n)[at : at + 64], ident=n, offset=at, more=at == 0)
        for n in range(20)
        for at in (0, 64)
    ]
    frames = [flipped(f) if i == damaged else f for i, f in enumerate(map(in_vxlan, parts))]
    result = replay(tmp_path, frames, "flows=decap=vxlan")
    assert result.payloads == [payload(n) for n in range(20) if n != damaged // 2]


def test_raw_frames_are_checked(tmp_path):
    has(replay(tmp_path, damage(good, 9, {4})[0], "flows=raw").counters, packets=8)


@pytest.mark.parametrize("at", [29, 33, 35, 37])
def test_damage_to_an_address_or_a_port_is_no_new_flow(tmp_path, at):
    """The same bit fails again and again."""
    frames = [flipped(good(n), at) if n % 3 == 2 else good(n) for n in range(300)]
    result = replay(tmp_path, frames)
    assert result.payloads == [payload(n) for n in range(300) if n % 3 != 2]


def test_damage_in_an_unwanted_flow_is_no_loss(tmp_path):
    frames = [good(0, source=7), *damage(good, 9, {4})[0]]
    has(replay(tmp_path, frames, "flows=udp-src=7").counters, packets=1, dropped_checksum=0)


@pytest.mark.parametrize("damaged", [1, 2, 20])
def test_a_flow_that_starts_damaged(tmp_path, damaged):
    frames, whole = damage(good, 50, range(damaged))
    assert replay(tmp_path, frames).payloads == whole


@pytest.mark.needs("xdp")
def test_a_lone_damaged_packet_neither_passes_nor_holds_up_others(request):
    frames = [flipped(good(0, source=7)), *map(good, range(50))]
    result = receive(request, "xdp", frames, count=50)
    assert result.payloads == [*map(payload, range(50))]
    has(result.counters, dropped_checksum=1)


@but_sockets
def test_a_flow_that_is_never_right_loses_nothing_and_keeps_its_place(request, engine):
    """Beside a flow from the same host, which is still checked."""
    frames = [never_right(n, source=7) if n % 2 else good(n) for n in range(200)]
    frames[100] = flipped(frames[100])
    result = receive(request, engine, frames)
    assert len(result.warnings("port 7 to port 4096 are never right")) == 1
    wanted = [payload(n) for n in range(200) if n != 100]
    assert sorted(result.payloads) == wanted
    # On a live link the order is kept only for a time, which a busy machine can exceed.
    assert engine != "file" or result.payloads == wanted


@pytest.mark.parametrize(("engine", "count"), [("file", 3), ("xdp", 3), ("xdp", 0)])
def test_a_short_flow_that_is_never_right(request, engine, count):
    """It comes out after a while, or else at the end of the stream."""
    result = receive(request, engine, [*map(never_right, range(3))], count=count)
    assert result.payloads == [*map(payload, range(3))]


def test_a_slow_flow_that_is_never_right_beside_a_fast_one(tmp_path):
    frames = [never_right(n, source=7) if n % 5000 == 0 else good(n, 8) for n in range(10001)]
    has(replay(tmp_path, frames).counters, packets=10001, dropped=0)


@pytest.mark.parametrize("lucky", [0, 5, 100])
def test_one_checksum_that_is_right_by_chance_proves_nothing(tmp_path, lucky):
    frames = [good(n) if n == lucky else never_right(n) for n in range(200)]
    assert replay(tmp_path, frames).payloads == [*map(payload, range(200))]


def test_a_flow_that_becomes_right_is_checked_from_then_on(tmp_path):
    frames = [*map(never_right, range(50)), *damage(good, 50, {30})[0]]
    has(replay(tmp_path, frames).counters, packets=99, dropped_checksum=1)


def test_a_verified_flow_is_never_excused(tmp_path):
    frames, whole = damage(good, 300, range(10, 290))
    assert replay(tmp_path, frames).payloads == whole


def test_a_verified_ipv6_flow_needs_its_checksums(tmp_path):
    frames = [*map(good_ipv6, range(5)), ethernet(ipv6(datagram(5)), IPV6)]
    has(replay(tmp_path, frames).counters, packets=5, dropped_checksum=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: on_ipv4(wire.unfilled(datagram(n))),
        lambda n: ethernet(ipv6(wire.unfilled(datagram(n), ipv6(b""))), IPV6),
        lambda n: on_ipv4(wire.unfilled(datagram(n))) if n % 2 else good(n),
        lambda n: never_right(n, source=n + 1),
    ],
    ids=["ipv4", "ipv6", "among right ones", "a new port each time"],
)
def test_a_capture_from_the_sending_host(tmp_path, make):
    result = replay(tmp_path, [*map(make, range(100))])
    assert result.payloads == [*map(payload, range(100))]
    has(result.counters, dropped=0)
    assert len(result.warnings("pass unchecked")) == 1


@pytest.mark.parametrize("engine", ["xdp", "dpdk"])
def test_a_veth_fills_in_no_checksums(net, engine):
    rx = listen(net, engine, "num-packets=100")
    net.send(engine, [*map(payload, range(100))])
    has(rx.ok().stats("daqirisrc"), packets=100, dropped_checksum=0)
    assert "are not filled in" in rx.text


@pytest.mark.parametrize(("damaged", "status"), [((), 0), ((5,), 1)])
def test_the_verdict(here, damaged, status):
    wire.pcap(here / "in.pcap", damage(good, 9, damaged)[0])
    start(saved("daqirisrc location=in.pcap ! fakesink"), "--fail-on-loss").exits(status)


def test_a_full_socket_is_told_from_damage(net):
    rx = listen(net, "udp", "buffer-size=4096 gro=false ! identity sleep-time=300000")
    net.inject([flipped(good(0))])
    rx.await_text("checksum is wrong")
    net.inject(good(n, 1000) for n in range(1500))
    rx.await_text("not read in time")
    stats = rx.interrupt().stats("daqirisrc")
    has(stats, dropped_checksum=1, dropped_kernel=1500 - stats["packets"])


def test_a_socket_counts_damage_from_69_bytes_on(request):
    """The kernel drops a shorter datagram before it knows the socket."""
    frames = [flipped(good(0, 68)), flipped(good(1, 69)), good(2)]
    has(receive(request, "udp", frames, count=2).counters, packets=1, dropped=1, dropped_checksum=1)


def test_another_sockets_damage_is_not_counted(net):
    other = net.near.socket(bind=(NEAR, 9))
    rx = listen(net, "udp", "num-packets=1")
    net.inject(on_ipv4(f(wire.udp(bytes(99), 1, 9))) for f in (wire.unfilled, checksummed))
    other.recv(99)
    net.inject([good(0)])
    has(rx.ok().stats("daqirisrc"), packets=1, dropped=0)


@pytest.mark.needs("verbs")
@pytest.mark.parametrize("lacks", ["", "checksums"])
@pytest.mark.parametrize("split", ["memory=device", "header-size=64 memory=device"])
def test_in_device_memory(gpu, request, split, lacks):
    frames = [flipped(good(n, 1000)) if n in (0, 50) else good(n, 1000) for n in range(100)]
    result = receive(request, "verbs", frames, split, lacks=lacks)
    assert result.payloads == [payload(n, 1000) for n in range(100) if n not in (0, 50)]
    has(result.counters, io="gpudirect", dropped_checksum=2, copied=98 if lacks else 0)
    assert bool(result.warnings("read back from the GPU")) == bool(lacks)


@pytest.mark.parametrize("engine", RAW)
@pytest.mark.parametrize("end", ["", "idle-eos-ms=300"])
def test_packets_that_wait_for_a_verdict_when_several_queues_end(net, engine, end):
    source = f"daqirisrc uri={uri(engine)} {end} stats-interval-ms=20"
    rx = net.launch(
        f"{source} queue=0 flows=udp-dst={PORT} ! filesink-gds location={net.folder}/out.pcap",
        f"{source} queue=1 flows=udp-dst=9 num-packets=1 ! fakesink async=false",
    ).playing()
    other = on_ipv4(wire.udp(b"x", 1000, 9))
    net.inject([never_right(0, source=7), never_right(1, source=7), good(2), other])
    await_count(rx, 1)
    counters = (rx.ok() if end else rx.interrupt()).stats("daqirisrc")
    assert counters["packets"] + counters["dropped-checksum"] == 3
    assert len(read_packets(net.folder / "out.pcap")) == counters["packets"]
