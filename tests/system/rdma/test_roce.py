"""roceasrc and roceasink without an RDMA device: wire=fpga on UDP, and their settings."""

import os
import random
import socket
import time
from pathlib import Path

import pytest
import roce
from launch import Launch, free_port, has, rmem_max, run
from roce import Board, RingRecorder, assert_true_or_marked, check, noise

SIZE = 5000
DATA = random.Random(1).randbytes(SIZE * 60)


def frames_of(board, count=40):
    return [board.frame(DATA[i * SIZE :][:SIZE]) for i in range(count)]


@pytest.fixture
def receive(tmp_path):
    """Sends packets to a source. `spoil` gets each with its number and its ICRC."""

    def receive(packets, properties="", spoil=lambda _, packet: packet, ident=0):
        source = f"uri=udp://127.0.0.1:0 frame-size={SIZE} idle-eos-ms=500 {properties}"
        if os.geteuid():
            source += f" buffer-size={rmem_max()}"
        with (
            RingRecorder(tmp_path / "out.raw", source) as recorder,
            socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer,
        ):
            peer.connect(to := ("127.0.0.1", int(recorder.ring["port"])))
            for i, packet in enumerate(packets):
                peer.send(spoil(i, packet + roce.icrc(packet, peer.getsockname(), to, ident * i)))
                time.sleep(0.002 * (i % 20 == 19))
            recorder.finish()
        assert_true_or_marked(recorder.frames, DATA, SIZE)
        return recorder

    return receive


@pytest.mark.parametrize(
    ("board", "properties"),
    [
        ({}, ""),
        ({"bits": 8, "pages": 3}, "page-bits=8 page-count=3"),
        ({"qp": 77, "rkey": 99, "base": 1 << 40}, f"qp-number=77 rkey=99 base-address={1 << 40}"),
        ({"psn": 2**24 - 50}, ""),
    ],
)
def test_a_board(receive, board, properties):
    result = receive(flat(frames_of(Board(SIZE, **board))), properties, ident=257)
    assert [(f["index"], f["empty"]) for f in result.frames] == [(i, set()) for i in range(40)]
    assert result.told("page-stride", "frame-size") == {"page-stride": "5248", "frame-size": "5000"}
    assert not result.warnings()


def flat(frames):
    return [packet for frame in frames for packet in frame]


def test_lost_packets_are_marked_and_lost_frames_counted(receive):
    frames = frames_of(Board(SIZE))
    del frames[2][1], frames[5][-1], frames[10:30]
    result = receive(flat(frames))
    assert [f["index"] for f in result.frames] == [*range(10), *range(30, 40)]
    assert {f["index"]: f["empty"] for f in result.frames if f["empty"]} == {2: set(range(11, 22))}
    has(result.counters, incomplete_frames=1, lost_frames=20)
    assert len(result.warnings()) == 2


def test_a_gap_of_a_whole_ring_does_not_join_two_frames(receive):
    packets = flat(frames_of(Board(SIZE)))
    result = receive(packets[:17] + packets[17 + 16 * 5 :])
    assert {f["index"] for f in result.frames if f["empty"]} == {3, 19}
    assert len(result.frames) + result.counters["lost-frames"] == 40


@pytest.mark.parametrize("seed", range(5))
def test_random_loss_and_duplicates(receive, seed):
    chance, frames = random.Random(seed), frames_of(Board(SIZE), 60)
    middle = [p for p in flat(frames[1:-1]) for _ in range(chance.choice([0, 2, *[1] * 10]))]
    result = receive(frames[0] + middle + frames[-1])
    assert len(result.frames) + result.counters["lost-frames"] == 60
    assert result.counters["incomplete-frames"] == sum(bool(f["empty"]) for f in result.frames) > 0


def test_a_frame_never_gets_anothers_number(receive):
    """The fixture compares each with what was sent under its number."""
    frames = frames_of(Board(SIZE))
    del frames[5][-1], frames[28][-1], frames[39][-1], frames[12:28], frames[:5]
    result = receive(flat(frames))
    assert [f["index"] for f in result.frames] == [*range(6, 12), *range(29, 40)]
    has(result.counters, lost_frames=18)


def test_the_first_packet_twice(receive):
    packets = flat(frames_of(Board(SIZE)))
    assert [f["index"] for f in receive([packets[0], *packets]).frames] == [*range(40)]


def test_a_loss_among_writes_out_of_order(receive):
    board, frames = Board(SIZE), []
    for i in range(5):
        psn, closing = board.psn, board.frame(data := DATA[i * SIZE :][:SIZE])[-1]
        board.psn = psn
        writes = [(data[at:][:1408], i * 5248 + at) for at in (2816, 4224, 1408, 0)]
        frames.append([*(board.packet(roce.ONLY, *write) for write in writes), closing])
        board.psn += 1
    del frames[1][1]
    result = receive(flat(frames))
    assert [f["index"] for f in result.frames] == [*range(5)]
    has(result.counters, incomplete_frames=1, lost_frames=0)


def test_ending_passes_on_what_has_come():
    both = f"uri=udp://127.0.0.1:{free_port()} frame-size=4096"
    with Launch(f"roceasrc {both} ! identity sleep-time=40000 ! fakesink") as source:
        source.playing()
        run(f"fakesrc num-buffers=25 sizetype=fixed ! roceasink {both}")
        has(source.interrupt().stats("roceasrc"), buffers=25)


def test_a_board_that_restarts(receive):
    result = receive(flat(frames_of(Board(SIZE), 7) + frames_of(Board(SIZE), 5)))
    assert [f["index"] for f in result.frames] == [*range(7), *range(5)]
    has(result.counters, resyncs=1, incomplete_frames=0)


def test_a_damaged_packet_becomes_a_hole(receive):
    def spoil(i, packet):
        return packet[:99] + bytes([packet[99] ^ 4]) + packet[100:] if i == 5 else packet

    result = receive(flat(frames_of(Board(SIZE))), spoil=spoil)
    assert result.frames[1]["empty"] == set(range(11))
    has(result.counters, dropped_checksum=1, incomplete_frames=1)
    assert result.warnings("check-icrc=false")


def test_a_board_that_makes_no_icrc(receive):
    packets = flat(frames_of(Board(SIZE)))
    result = receive(packets, "check-icrc=false", lambda _, packet: packet[:-4] + bytes(4))
    has(result.counters, buffers=40, incomplete_frames=0)


def test_packets_that_belong_nowhere(receive):
    junk, board = b"\xaa" * 256, Board(SIZE)
    malformed = [
        b"",
        board.packet(0x04, junk),
        board.packet(roce.ONLY, junk, total=260),
        board.packet(roce.ONLY, junk, 5248 * 16),
        board.packet(roce.ONLY, junk, 5248 - 128),
        board.packet(roce.ONLY, junk, 2**64 - 128),
        board.packet(roce.FIRST, junk, total=2**32 - 1),
        board.packet(roce.ONLY_IMMEDIATE, junk, immediate=16),
    ]
    foreign = [Board(SIZE, **wrong).packet(roce.ONLY, junk) for wrong in ({"qp": 3}, {"rkey": 1})]
    packets = flat(frames_of(Board(SIZE)))
    result = receive(
        [*packets[:2], *malformed, *foreign, board.packet(roce.LAST, junk), *packets[2:]]
    )
    has(result.counters, buffers=40, incomplete_frames=0, lost_frames=0)
    has(result.counters, dropped_malformed=8, dropped_foreign=2, dropped_late=1)


def test_allow_peer():
    uri = f"uri=udp://127.0.0.1:{free_port()} frame-size=128"
    sender = f"fakesrc num-buffers=3 sizetype=fixed sizemax=128 ! roceasink {uri}"
    with Launch(f"roceasrc {uri} allow-peer=127.0.0.2/31 idle-eos-ms=300 ! fakesink") as source:
        source.playing()
        run(sender)
        run(sender, "local-address=127.0.0.3")
        has(source.ok().stats("roceasrc"), buffers=3, dropped_foreign=6)


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
@pytest.mark.parametrize("properties", ["", "gso=false mtu=256"])
def test_sink_to_source(unshare, host, properties):
    both = f"uri=udp://{host}:4791 frame-size=70001"
    loopback = [*unshare, "sh", "-c", 'ip link set lo up; exec "$@"', "-"]
    sizes = "1 7 8 127 128 129 4096 4097 70001x40"
    sink, source = check(
        f"{both} rate=5e7 {properties}", f"{both} idle-eos-ms=900", sizes, loopback
    )
    assert sink["buffers"] == source["buffers"] == 48
    has(source, lost_frames=0, incomplete_frames=0, wire="fpga")


def test_the_sinks_icrc(tmp_path):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.settimeout(5)
        to = peer.getsockname()
        run(
            *("filesrc", {"location": noise(tmp_path / "in", 3000)}),
            f"! roceasink uri=udp://127.0.0.1:{to[1]} frame-size=3000 mtu=1024 gso=false",
        )
        for opcode in [roce.ONLY] * 3 + [roce.ONLY_IMMEDIATE]:
            packet, sender = peer.recvfrom(9000)
            assert (packet[0], packet[-4:]) == (opcode, roce.icrc(packet[:-4], sender, to))


def test_frames_from_and_into_each_memory(tmp_path, path):
    backend, memory = path
    both = f"uri=udp://127.0.0.1:{free_port()} frame-size={70 * 1024}"
    sent = tmp_path / "sent.raw"
    with RingRecorder(tmp_path / "out.raw", both, memory, "idle-eos-ms=1500") as recorder:
        sender = run(
            *(roce.SENSOR, memory, roce.REORDER, backend, f"! tee name=t ! roceasink {both}"),
            *("rate=2e8 t. ! queue ! filesink-gds", {"location": sent}),
        )
        has(recorder.finish().counters, buffers=30, **memory)
    assert recorder.location.read_bytes() == sent.read_bytes()
    assert len(sender.warnings("carries no mask")) == 1


def test_nothing_listens():
    sink = f"roceasink uri=udp://127.0.0.1:{free_port()} frame-size=4096"
    assert len(run(f"fakesrc num-buffers=50 sizetype=fixed ! {sink}").warnings("listens")) == 1


@pytest.mark.parametrize(
    ("properties", "text"),
    [
        ("", "Set uri=roce://"),
        ("uri=tcp://127.0.0.1:9", "Cannot use uri"),
        ("uri=udp://127.0.0.1:9", "needs frame-size"),
        ("uri=udp://127.0.0.1:9 wire=plain", "needs a reliable connection"),
        ("uri=udp://127.0.0.1:9 frame-size=9 mode=read", "only writes"),
        ("uri=udp://127.0.0.1:9 frame-size=9", "does not fit frame-size=9"),
        ("uri=udp://127.0.0.1:9 frame-size=9 mode=post", "takes no buffers"),
        ("uri=udp://127.0.0.1:9 frame-size=9 page-bits=8 page-count=257", "page-count"),
        ("uri=udp://127.0.0.1:9 frame-size=9 message-size=100", "multiple of 128"),
        ("uri=roce://127.0.0.1:9 mtu=1500", "no RoCE MTU"),
        ("uri=roce://127.0.0.1:9 traffic-class=256", "traffic-class"),
        ("uri=roce://127.0.0.1:9 wire=plain mode=read", "needs a handshake"),
        ("uri=roce://127.0.0.1:9 allow-peer=nobody", "allow-peer"),
        ("uri=roce://127.0.0.1:9 wire=fpga frame-size=9", "only 4791"),
    ],
)
def test_wrong_settings(properties, text):
    assert text in Launch(f"fakesrc num-buffers=1 sizetype=fixed ! roceasink {properties}").error


@pytest.mark.parametrize(
    "pipeline",
    [
        "roceasrc {} ! fakesink",
        "roceasrc {} wire=fpga frame-size=9 allow-peer=127.0.0.1 ! fakesink",
        "daqirisrc {} ! fakesink",
        "fakesrc ! roceasink {}",
        "fakesrc ! daqirisink {}",
    ],
)
@pytest.mark.needs("roce")
def test_no_device(pipeline):
    if any(Path("/sys/class/infiniband").glob("*")):
        pytest.skip("there is an RDMA device")
    assert "rdma link add" in Launch(pipeline.format("uri=roce://127.0.0.1:4791")).error


def test_the_trailers_time_is_the_sensors_and_a_ptp_timestamp():
    daqiri = pytest.importorskip("gst_daqiri", reason="this build has no python")
    from gi.repository import Gst

    to = "127.0.0.1", free_port()
    line = f"roceasrc uri=udp://{to[0]}:{to[1]} frame-size={SIZE} ! appsink name=app async=false"
    with (
        daqiri.Pipeline(line) as pipeline,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer,
    ):
        peer.connect(to)
        for packet in (packet for frame in frames_of(Board(SIZE), 3) for packet in frame):
            peer.send(packet + roce.icrc(packet, peer.getsockname(), to))
        buffer = pipeline.element("app").emit("try-pull-sample", 20 * Gst.SECOND).get_buffer()
        for clock in ("timestamp/x-ptp", "timestamp/x-unix"):
            meta = buffer.get_reference_timestamp_meta(Gst.Caps.from_string(clock))
            assert meta.timestamp == 1700000000 * Gst.SECOND
