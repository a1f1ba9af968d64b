"""Real sockets, on loopback or in a network namespace."""

import socket
import subprocess
import time

import pytest
from launch import Launch, filling, free_port, has, numbered, rmem_max, run, wait_until

REORDER = "! cudareorder sequence=u32be@0 payload-offset=8"


def send(port, payloads, source="127.0.0.1"):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.bind((source, 0))
        for payload in payloads:
            sender.sendto(payload, ("127.0.0.1", port))


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def network(unshare):
    """The start of a command line that runs on a private network, which has the link `wire`."""
    script = """ip link set lo up; ip link add wire type veth peer name other
        ip link set wire up; ip link set other up
        ip address add 192.0.2.1/24 dev wire; ip address add 2001:db8::1/64 dev wire nodad
        echo; read _"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*unshare, "sh", "-ec", script], **pipes) as holder:
        assert holder.stdout.readline()
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


@pytest.mark.parametrize("offload", ["true", "false"])
def test_a_lossy_stream_is_put_in_order(port, path, offload):
    backend, memory = path
    uri = f"uri=udp://127.0.0.1:{port}"
    with Launch(
        f"daqirisrc {uri} gro={offload}", memory, REORDER, backend, "! daqiritestsink"
    ) as rx:
        rx.playing()
        faults = "loss=0.01 duplicate=0.01 disorder=50 payload-size=200"
        tx = run(
            f"daqiritestsrc num-packets=10240 {faults} ! daqirisink {uri} gso={offload} rate=4e7"
        )
        rx.interrupt()
    made = tx.stats("daqiritestsrc")
    has(
        tx.stats("daqirisink"),
        packets=made["packets"],
        batching="gso" if offload == "true" else "none",
    )
    has(rx.stats("daqirisrc"), packets=made["packets"], dropped=0, **memory)
    has(rx.stats("daqiritestsink"), missing=made["lost"], packets=10240 - made["lost"])


def test_datagrams_of_every_size_arrive_whole(port, tmp_path):
    payloads = [b"a", b"", b"b" * 9000, b"c" * 65507, b"d" * 3, b"e" * 40000, b"f"]
    out = tmp_path / "out"
    with Launch(
        f"daqirisrc uri=udp://127.0.0.1:{port} num-packets=7 ! filesink location={out}"
    ) as rx:
        rx.playing()
        send(port, payloads)
        has(rx.ok().stats("daqirisrc"), packets=7, dropped=0)
    assert out.read_bytes() == b"".join(payloads)


def test_flows_separate_two_senders(port, tmp_path):
    out = tmp_path / "out"
    source = f"daqirisrc uri=udp://127.0.0.1:{port} flows=ip-src=127.0.0.2,ip-dst=127.0.0.1"
    reorder = "cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=2"
    with Launch(f"{source} idle-eos-ms=300 ! {reorder} ! filesink-gds location={out}") as rx:
        rx.playing()
        time.sleep(0.5)
        send(port, [numbered(0, b"not!"), numbered(1, b"this")])
        send(port, [numbered(1), numbered(0)], "127.0.0.2")
        has(rx.ok().stats("daqirisrc"), packets=2, dropped_unmatched=2)
    assert out.read_bytes() == filling(0, 1)


@pytest.mark.parametrize(
    ("source", "reorder", "text"),
    [
        ("flows=udp-src=1", "", "No packet matches flows"),
        ("", "match=length=9", "No packet passes"),
    ],
)
def test_a_live_stream_that_matches_nothing_says_so(port, source, reorder, text):
    with Launch(
        f"daqirisrc uri=udp://127.0.0.1:{port} {source} ! cudareorder {reorder} ! fakesink"
    ) as rx:
        rx.playing()
        for _ in range(7):
            send(port, [b"a"])
            time.sleep(0.2)
        rx.await_text(text)


def test_a_second_receiver_is_refused(port):
    line = f"daqirisrc uri=udp://127.0.0.1:{port} num-packets=1 ! fakesink"
    with Launch(line) as first:
        first.playing()
        assert f"{port}: Address already in use" in Launch(line).error
        send(port, [b"a"])
        has(first.ok().stats("daqirisrc"), packets=1)


def test_a_capped_socket_buffer_is_reported(network):
    limit = rmem_max()
    line = f"daqirisrc uri=udp://127.0.0.1:4096 buffer-size={2 * limit} ! fakesink"
    with Launch(line, prefix=network) as rx:
        (warning,) = rx.playing().interrupt().warnings("buffer-size")
    assert f"{2 * limit} bytes and got {limit}" in warning
    assert "net.core.rmem_max" in warning


@pytest.mark.parametrize(
    ("host", "source", "arrives"),
    [
        ("[::1]", None, True),
        ("239.1.2.3", "", True),
        ("232.1.2.3", "192.0.2.5,192.0.2.1", True),
        ("232.1.2.3", "192.0.2.5", False),
        ("[ff35::8000:1]", "2001:db8::1", True),
        ("[ff35::8000:1]", "2001:db8::5", False),
    ],
)
def test_ipv6_and_multicast(network, host, source, arrives):
    where = f"uri=udp://{host}:4096" + ("" if source is None else " multicast-iface=wire")
    only = f"multicast-source={source}" if source else ""
    with Launch(f"daqirisrc {where} {only} ! daqiritestsink", prefix=network) as rx:
        rx.playing()
        run(
            f"daqiritestsrc num-packets=20 payload-size=100 ! daqirisink {where} ttl=1",
            prefix=network,
        )
        has(rx.interrupt().stats("daqiritestsink"), packets=20 * arrives)


def test_sending_goes_on_where_offload_is_refused(network):
    where = "uri=udp://239.1.2.3:4096 multicast-iface=wire"
    with Launch(f"daqirisrc {where} num-packets=8 ! daqiritestsink", prefix=network) as rx:
        rx.playing()
        tx = run(
            f"daqiritestsrc num-packets=8 payload-size=3000 ! daqirisink {where}", prefix=network
        )
        has(rx.ok().stats("daqiritestsink"), packets=8)
    has(tx.stats("daqirisink"), batching="none")


def test_sending_to_nobody_warns(network):
    line = "daqiritestsrc num-packets=500 ! daqirisink uri=udp://127.0.0.1:4096"
    assert len(run(line, prefix=network).warnings("Nothing listens")) == 1


def test_pacing(port):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", port))
        receiver.settimeout(20)
        sensor = "daqiritestsrc num-packets=101 payload-size=992"
        with Launch(f"{sensor} ! daqirisink uri=udp://127.0.0.1:{port} rate=800000") as tx:
            times = [receiver.recv(2000) and time.monotonic() for _ in range(101)]
            tx.ok()
    assert 0.9 < times[-1] - times[0] < 1.5


def test_plain_buffers_are_packets(port):
    with Launch(f"daqirisrc uri=udp://127.0.0.1:{port} ! fakesink") as rx:
        rx.playing()
        source, sink = (
            "fakesrc num-buffers=3 sizetype=fixed filltype=zero",
            f"udp://127.0.0.1:{port}",
        )
        run(f"{source} sizemax=100 ! daqirisink uri={sink}")
        large = run(f"{source} sizemax=70000 ! daqirisink uri={sink}")
        has(rx.interrupt().stats("daqirisrc"), packets=3, bytes=300)
    has(large.stats("daqirisink"), dropped_oversize=3)
    assert large.warnings("70000 bytes")


def test_udpsrc_feeds_daqiripack(port, tmp_path):
    out = tmp_path / "out"
    reorder = "cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=2"
    source = f"udpsrc address=127.0.0.1 port={port} reuse=false"
    with Launch(f"{source} ! daqiripack ! {reorder} ! filesink-gds location={out}") as rx:
        rx.playing()
        send(port, [numbered(0), numbered(1)])
        # Two timers must fire for this: the packer's and the recorder's.
        wait_until(lambda: out.read_bytes() == filling(0, 1))
        has(rx.interrupt().stats("daqiripack"), packets=2)


def test_a_sparse_flow_does_not_pin_the_memory(port, tmp_path):
    source = f"daqirisrc uri=udp://127.0.0.1:{port} flows=length=8 pool-size=16777216"
    with Launch(f"{source} num-packets=30 ! filesink location={tmp_path}/out") as rx:
        rx.playing()
        for _ in range(30):
            send(port, [b"12345678"] + [bytes(60000)] * 20)
            time.sleep(0.02)
        assert not rx.ok().warnings("Downstream holds")


def test_the_timeout_allows_for_the_sources_batching(port):
    reorder = "cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=50 timeout-us=100000"
    source = f"daqirisrc uri=udp://127.0.0.1:{port} timeout-us=300000 num-packets=100"
    with Launch(f"{source} ! {reorder} ! fakesink") as rx:
        rx.playing()
        for n in range(100):
            send(port, [numbered(n)])
            time.sleep(0.01)
        has(rx.ok().stats("cudareorder"), placed=100)


def test_stopping_without_end_of_stream_says_what_is_lost(port):
    reorder = "cudareorder sequence=u32be@0 payload-offset=4 stats-interval-ms=10"
    with Launch(f"daqirisrc uri=udp://127.0.0.1:{port} ! {reorder} ! fakesink", flags="-m") as rx:
        rx.playing()
        send(port, [numbered(0)])
        rx.await_text("placed=(guint64)1")
        assert "1 packets in unfinished frames were discarded" in rx.interrupt().text


def test_a_stalled_trickle_does_not_pin_a_shared_port(port):
    source = f"daqirisrc uri=udp://127.0.0.1:{port} pool-size=33554432"
    busy = f"{source} queue=0 flows=length=60000 stats-interval-ms=50 ! fakesink"
    stalled = f"{source} queue=1 flows=length=1 ! identity sleep-time=999999999 ! fakesink"
    with Launch(f"{busy} async=false", f"{stalled} async=false") as rx:
        rx.playing()
        for _ in range(40):
            send(port, [b"a"] + [bytes(60000)] * 30)
            time.sleep(0.03)
        rx.await_text("packets=(guint64)1200,")


def test_a_tunnel_on_a_socket_counts_only_payloads(port, tmp_path):
    uri, sent, out = f"uri=udp://127.0.0.1:{port}", tmp_path / "sent", tmp_path / "out"
    sink = f"! daqirisink {uri} tunnel=vxlan destination=192.0.2.2:4096 source=192.0.2.1"
    sensor = "daqiritestsrc num-packets=600 burst-size=600 payload-size=24"
    # VXLAN, Ethernet, IPv4 and UDP add 50 bytes to a datagram of at most 65,507.
    large = "fakesrc num-buffers=1 sizetype=fixed filltype=zero sizemax={}"
    source = f"daqirisrc {uri} flows=decap=vxlan,tunnel-port={port} num-packets=601"
    run(sensor, f"! filesink location={sent}")
    with Launch(source, f"! filesink location={out}") as rx:
        rx.playing()
        has(run(sensor, sink).stats("daqirisink"), packets=600, bytes=600 * 32)
        has(run(large.format(65458), sink).stats("daqirisink"), packets=0, dropped_oversize=1)
        has(run(large.format(65457), sink).stats("daqirisink"), packets=1, bytes=65457)
        rx.ok()
    assert out.read_bytes() == sent.read_bytes() + bytes(65457)
