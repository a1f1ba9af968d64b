"""How an acquisition breaks, live on each engine. Raw verbs and RoCE run on their doubles."""

import os
import socket
import time
from pathlib import Path

import pytest
import wire
from launch import BUILD, Launch, has, numbered, wait_until
from network import FAR, NEAR, uri
from sequences import Stream
from wire import ethernet, frame, ipv4, udp

RAW = ["xdp", "dpdk", "verbs"]
LINKS = ["udp", "tcp", *RAW]
ROCE = f"uri=roce://{NEAR}:4096"
ROCE_DOUBLE = ["env", f"DAQIRI_ENGINE_PATH={BUILD}/tests"]
WATCHED = "stats-interval-ms=50"
pytestmark = pytest.mark.usefixtures("here")


def source(engine, settings=""):
    link = uri(engine).replace("framecnt=16384", "framecnt=1024")
    return f"daqirisrc uri={link} record-size=8 pool-size=16777216 {settings}"


def over_roce(payloads, *receiver, times=None):
    """The double joins two elements of one process."""
    capture = wire.pcap(Path("sent.pcap"), map(frame, payloads), times=times)
    sender = f"daqirisrc name=file location={capture} speed=1 ! daqirisink async=false {ROCE}"
    return Launch(f"daqirisrc {ROCE}", *receiver, sender, prefix=ROCE_DOUBLE)


def await_stats(launch, condition):
    launch.await_text('"daqirisrc0" (element): daqiri-stats')
    wait_until(lambda: condition(launch.stats("daqirisrc")) or launch.process.poll() is not None)


@pytest.mark.parametrize("engine", LINKS)
def test_broken_sequences(net, engine, here):
    stream = Stream(here, has_sizes=engine != "tcp")
    rx = net.launch(source(engine, f"num-packets={len(stream.payloads)}"), *stream.branches)
    rx.playing()
    net.send(engine, stream.payloads)
    stream.verify(rx.ok())


def test_broken_sequences_over_roce(here):
    stream = Stream(here)
    stream.verify(over_roce(stream.payloads, *stream.branches).ok())


@pytest.mark.needs("dpdk")
def test_a_frame_larger_than_the_slot_is_counted(net):
    net.near.sh("ip link set near mtu 9000")
    net.far.sh("ip link set far mtu 9000")
    rx = net.launch(source("dpdk", "num-packets=2 ! filesink-gds location=out")).playing()
    net.send("dpdk", [b"a", b"B" * 8000, b"c"])
    has(rx.ok().stats("daqirisrc"), dropped_malformed=1)
    assert Path("out").read_bytes() == b"ac"
    assert rx.warnings("framesz=16384")
    assert "mtu" in rx.warnings("was dropped")[0]


@pytest.mark.parametrize("engine", ["udp", "xdp"])
def test_a_datagram_larger_than_the_link_arrives_whole(net, engine):
    rx = net.launch(source(engine, "num-packets=1 ! filesink-gds location=out")).playing()
    net.send(engine, [bytes(range(250)) * 260])
    rx.ok()
    assert Path("out").read_bytes() == bytes(range(250)) * 260


@pytest.mark.parametrize("engine", ["udp", *RAW])
def test_drops_show_while_the_reader_stalls(net, engine):
    count, reason = 6000, "kernel" if engine == "udp" else "nic"
    if engine in ("dpdk", "verbs"):
        # Or the kernel answers with ICMP, which a full packet socket counts as dropped too.
        net.near.socket(bind=(NEAR, 4096))
    os.mkfifo("pipe")
    pipe = net.enter_context(open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb"))  # noqa: SIM115
    settings = f"{WATCHED} buffer-size=65536 gro=false ! filesink-gds location=pipe"
    rx = net.launch(source(engine, settings)).playing()
    net.send(engine, [bytes(1000)] * count)
    await_stats(rx, lambda stats: stats[f"dropped-{reason}"])

    def is_accounted_for(stats):
        pipe.read()
        return stats["packets"] + stats[f"dropped-{reason}"] == count

    await_stats(rx, is_accounted_for)
    rx.await_text("because they were not read in time")
    assert len(rx.warnings("not read in time")) == 1


@pytest.mark.parametrize("engine", RAW)
def test_fragments_that_never_complete(net, engine):
    """One is known to be lost when its id returns, and the other only when the run ends."""
    old, new = udp(b"o" * 40), udp(b"n" * 40)
    heads = [ipv4(old[:24], ident=7, more=True), ipv4(old[:24], more=True)]
    whole = [ipv4(new[:24], more=True), ipv4(new[24:], offset=24)]
    line = source(engine, "offload=off idle-eos-ms=1000")
    # The kernel joins fragments before net_af_packet sees them.
    line += " uri=dpdk://net_pcap0,rx_iface_in=near" * (engine == "dpdk")
    rx = net.launch(line, "! filesink-gds location=out").playing()
    net.inject(map(ethernet, heads + whole))
    has(rx.ok().stats("daqirisrc"), dropped_fragments=2)
    assert Path("out").read_bytes() == b"n" * 40
    assert len(rx.warnings("fragments never came")) == 1


@pytest.mark.parametrize("engine", LINKS)
def test_a_second_receiver_takes_nothing(net, engine):
    line = source(engine, "num-packets=1 ! fakesink")
    first = net.launch(line).playing()
    second = net.launch(line)
    # These two stand on packet sockets, each of which gets a copy.
    if engine in ("dpdk", "verbs"):
        second.playing()
    else:
        assert "in use" in second.error or "busy" in second.error
    net.send(engine, [numbered(0)])
    has(first.ok().stats("daqirisrc"), packets=1)


@pytest.mark.parametrize("engine", RAW)
def test_a_second_receiver_in_the_process_is_refused(net, engine):
    assert "already in use" in net.launch(*[source(engine, "! fakesink")] * 2).error


def cpu_seconds(launch):
    fields = Path(f"/proc/{launch.process.pid}/stat").read_text().rsplit(")")[-1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.needs(*RAW)
def test_ten_quiet_seconds(net):
    """All engines wait together. Five packets are no full burst, and must come out all the same."""
    ports = {engine: 4096 + i for i, engine in enumerate(LINKS)}
    receivers, senders = {}, {}
    for engine, port in ports.items():
        line = source(engine, f"flows=udp-dst={port} num-packets=10").replace(":4096", f":{port}")
        receivers[engine] = net.launch(line, f"! filesink-gds location={engine}")
    for engine in ports:
        receivers[engine].playing()
        kind = socket.SOCK_STREAM if engine == "tcp" else socket.SOCK_DGRAM
        senders[engine] = net.far.socket(kind=kind, bind=(FAR, 0))
    senders["tcp"].connect((NEAR, ports["tcp"]))
    payloads = [numbered(n) for n in range(10)]
    roce = over_roce(payloads, "! filesink-gds location=roce", times=[0] * 5 + [10] * 5)

    def send(some):
        for engine, sender in senders.items():
            for payload in some:
                sender.sendto(payload, (NEAR, ports[engine]))

    receivers["roce"] = net.enter_context(roce).playing()
    send(payloads[:5])
    ends = time.monotonic() + 10
    wait_until(lambda: all(Path(e).read_bytes() == b"".join(payloads[:5]) for e in receivers))
    before = {engine: cpu_seconds(rx) for engine, rx in receivers.items()}
    time.sleep(max(ends - time.monotonic(), 0))
    used = {engine: cpu_seconds(rx) - before[engine] for engine, rx in receivers.items()}
    assert max(used.values()) < 1, used
    send(payloads[5:])
    for engine, rx in receivers.items():
        assert not rx.ok().warnings(), engine
        assert Path(engine).read_bytes() == b"".join(payloads)
