# SPDX-License-Identifier: LGPL-2.1-or-later
"""roceasrc takes a Sensor Bridge's packets from every engine, over a veth pair."""

import random
import signal
import time

import pytest
import roce
import wire
from launch import has, run, send_signal, wait_until
from network import FAR, NEAR, uri
from roce import Board, RingRecorder, assert_true_or_marked

SIZE = 5000
DATA = random.Random(2).randbytes(SIZE * 1000)
PORT = 4791
engines = pytest.mark.parametrize("engine", ["udp", "xdp", "dpdk", "verbs"])


def frames_of(count):
    board = Board(SIZE)
    return [board.frame(DATA[i * SIZE :][:SIZE]) for i in range(count)]


def on_ethernet(packet, port=PORT):
    """As a board sends it: with an ICRC, with Don't Fragment, and without a UDP checksum."""
    body = packet + roce.icrc(packet, (FAR, 50000), (NEAR, port), ident=1)
    ip = wire.ipv4(wire.udp(body, 50000, port), ident=1)
    return wire.ethernet(wire.sealed(ip[:6] + b"\x40" + ip[7:]))


def linked(frames):
    return [on_ethernet(packet) for frame in frames for packet in frame]


def record(net, engine, properties="idle-eos-ms=1500"):
    """With one queue, so that the order is that of the wire."""
    where = uri(engine).replace("qpairs=2", "qpairs=1").replace(":4096", f":{PORT}")
    source = f"uri={where} frame-size={SIZE} pool-size=16777216 {properties}"
    return net.enter_context(RingRecorder(net.folder / "out.raw", source, prefix=net.prefix()))


def send(net, frames):
    for first in range(0, len(frames), 20):
        net.inject(frames[first : first + 20])
        time.sleep(0.002)


def finish(recorder):
    assert_true_or_marked(recorder.finish().frames, DATA, SIZE)
    return recorder


@engines
def test_a_board(net, engine):
    recorder = record(net, engine)
    other_port = on_ethernet(Board(SIZE).packet(roce.ONLY, b"\xaa" * 256), port=4096)
    frames = linked(frames_of(60))
    send(net, [*frames[:3], other_port, *frames[3:]])
    assert finish(recorder).location.read_bytes() == DATA[: 60 * SIZE]
    assert [(f["index"], f["empty"]) for f in recorder.frames] == [(i, set()) for i in range(60)]
    has(recorder.counters, packets=300, dropped=0, engine=engine, wire="fpga")
    assert recorder.told("port", "page-stride") == {"port": "4791", "page-stride": "5248"}
    assert not recorder.warnings()


@engines
def test_lost_and_damaged_packets_are_marked(net, engine):
    recorder, frames = record(net, engine), frames_of(40)
    del frames[2][1], frames[10:30]
    packets = linked(frames)
    packets[0] = packets[0][:200] + bytes([packets[0][200] ^ 1]) + packets[0][201:]
    send(net, packets)
    assert [f["index"] for f in finish(recorder).frames] == [*range(10), *range(30, 40)]
    holes = {f["index"]: f["empty"] for f in recorder.frames if f["empty"]}
    assert holes == {0: set(range(11)), 2: set(range(11, 22))}
    has(recorder.counters, incomplete_frames=2, lost_frames=20, dropped_checksum=1)


@pytest.mark.parametrize("engine", ["udp", "xdp"])
def test_what_the_engine_drops_is_counted(net, engine):
    small = "buffer-size=200000" * (engine == "udp")
    recorder, frames = record(net, engine, f"idle-eos-ms=1500 {small}"), linked(frames_of(1000))
    send_signal(recorder.process, "gst-launch-1.0", signal.SIGSTOP)
    send(net, frames)
    send_signal(recorder.process, "gst-launch-1.0", signal.SIGCONT)
    dropped = finish(recorder).counters["dropped-kernel" if engine == "udp" else "dropped-nic"]
    assert 0 < dropped == len(frames) - recorder.counters["packets"]
    assert recorder.warnings("not read in time")


@engines
def test_ending_passes_on_an_open_frame(net, engine):
    recorder = record(net, engine, "stats-interval-ms=20")
    send(net, linked(frames_of(4))[:-3])
    wait_until(lambda: "packets=(guint64)17," in recorder.text)
    recorder.interrupt()
    assert [f["empty"] for f in finish(recorder).frames] == [set()] * 3 + [set(range(22, 40))]


@pytest.mark.parametrize("engine", ["xdp", "dpdk"])
def test_from_a_sink(net, engine):
    (sent := net.folder / "sent.raw").write_bytes(DATA[: 100 * SIZE])
    recorder = record(net, engine)
    sink = f"roceasink uri=udp://{NEAR}:{PORT} frame-size={SIZE} gso=false rate=2e7"
    run(f"filesrc location={sent} blocksize={SIZE} ! {sink}", prefix=net.far.prefix)
    assert finish(recorder).location.read_bytes() == sent.read_bytes()


def test_the_stream_ends_while_downstream_holds_all_memory(net):
    source = f"roceasrc uri=udp://{NEAR}:{PORT} frame-size={SIZE} pool-size=1048576"
    hoard = "queue min-threshold-buffers=999 max-size-buffers=0 max-size-bytes=0 max-size-time=0"
    rx = net.launch(source, "!", hoard, "! fakesink async=false").playing()
    send(net, linked(frames_of(300)))
    rx.await_text("Downstream holds all")
    counters = rx.interrupt().stats("roceasrc")
    assert counters["dropped-late"] > 0
    assert counters["packets"] + counters["dropped-late"] == 1500


def test_the_debug_log_explains_a_restart(net, monkeypatch):
    monkeypatch.setenv("GST_DEBUG", "roceasrc:4")
    recorder = record(net, "udp")
    send(net, linked(frames_of(7) + frames_of(5)))
    assert "restarted: frame 0 in page 0 follows frame 6 in page 6" in finish(recorder).text
    assert "Listening on UDP port 4791" in recorder.text
