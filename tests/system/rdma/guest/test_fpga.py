"""wire=fpga on an unreliable-connected pair, and between that and a UDP socket."""

import contextlib
import socket
import subprocess

import pytest
import roce
from launch import Launch, has, run
from network import Host
from roce import Board, RingRecorder, assert_true_or_marked, noise

NEAR, FAR, SIZE = "198.51.100.1", "198.51.100.2", 20001
RING = f"frame-size={SIZE} page-count=64"
DEVICE = f"uri=roce://{NEAR}:4791 wire=fpga allow-peer={FAR} idle-eos-ms=2000 {RING}"


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


@pytest.fixture(scope="module")
def far():
    """A host without RDMA, across a link from Soft-RoCE."""
    with contextlib.ExitStack() as stack:
        host = Host(stack)
        sh(f"""ip link add near mtu 9000 type veth peer name far mtu 9000 netns {host.pid}
            ip address add {NEAR}/24 dev near; ip link set near up
            rdma link add rxe3 type rxe netdev near""")
        host.sh(f"ip address add {FAR}/24 dev far; ip link set far addrgenmode none up")
        yield host


def send(path, *properties, **options):
    source = f"filesrc blocksize={SIZE}", {"location": path}
    return run(*source, "! roceasink rate=2e7", RING, *properties, **options)


@pytest.mark.parametrize("properties", ["gso=true", "gso=false mtu=1024"])
def test_soft_roce_takes_the_sockets_packets(tmp_path, far, properties):
    sent = noise(tmp_path / "in", SIZE * 100 + 3)
    with RingRecorder(tmp_path / "out.raw", DEVICE) as source:
        told = source.told("qp-number", "rkey")
        send(sent, f"uri=udp://{NEAR}:4791 {properties}", told, prefix=far.prefix)
        has(source.finish().counters, buffers=101, incomplete_frames=0, device="rxe3")
    assert source.location.read_bytes() == sent.read_bytes()


@pytest.mark.parametrize("properties", ["", "message-size=16384"])
def test_the_socket_takes_soft_roces_packets(tmp_path, far, properties):
    sent = noise(tmp_path / "in", SIZE * 100 + 3)
    listening = f"uri=udp://{FAR}:4791 idle-eos-ms=2000 {RING} qp-number=7 rkey=9"
    with RingRecorder(tmp_path / "out.raw", listening, prefix=far.prefix) as source:
        send(sent, f"uri=roce://{FAR}:4791 wire=fpga qp-number=7 rkey=9 {properties}")
        has(source.finish().counters, buffers=101, incomplete_frames=0, dropped_checksum=0)
    assert source.location.read_bytes() == sent.read_bytes()


def test_a_board_that_loses_packets(tmp_path, far):
    data = noise(tmp_path / "in", SIZE * 40).read_bytes()
    peer = far.socket(bind=(FAR, 0))
    peer.setsockopt(socket.IPPROTO_IP, 10, 2)  # IP_MTU_DISCOVER: never fragment
    with RingRecorder(tmp_path / "out.raw", DEVICE, "base-address=1048576") as source:
        qp, rkey = map(int, source.told("qp-number", "rkey").values())
        board = Board(SIZE, pages=64, qp=qp, rkey=rkey, base=1048576)
        frames = [board.frame(data[i * SIZE :][:SIZE]) for i in range(40)]
        del frames[2][1], frames[5][-1], frames[10:20]
        for packet in (packet for frame in frames for packet in frame):
            crc = roce.icrc(packet, peer.getsockname(), (NEAR, 4791))
            peer.sendto(packet + crc, (NEAR, 4791))
        source.finish()
    assert_true_or_marked(source.frames, data, SIZE)
    assert [f["index"] for f in source.frames] == [0, 1, 2, 3, 4, *range(6, 10), *range(20, 40)]
    # The board does not pad the last word, whose one byte may equal the mark's.
    assert source.frames[2]["empty"] - {SIZE // 128} == set(range(11, 22))
    has(source.counters, lost_frames=11)


def test_random_loss_between_devices(tmp_path):
    sent = noise(tmp_path / "in", SIZE * 300)
    both = "uri=roce://192.0.2.130:4791 wire=fpga"
    with RingRecorder(
        tmp_path / "out.raw", both, RING, "allow-peer=192.0.2.129 idle-eos-ms=2000"
    ) as source:
        with roce.queueing(roce.RANDOM_LOSS, "va"):
            send(sent, both, "local-address=192.0.2.129", source.told("qp-number", "rkey"))
        source.finish()
    assert_true_or_marked(source.frames, sent.read_bytes(), SIZE)
    first, last = source.frames[0]["index"], source.frames[-1]["index"]
    assert len(source.frames) + source.counters["lost-frames"] >= last - first + 1
    assert last > 285
    assert source.counters["incomplete-frames"] > 10


@pytest.mark.parametrize(
    "pipeline",
    [
        f"roceasrc {DEVICE} ! fakesink",
        f"fakesrc num-buffers=0 ! roceasink uri=roce://{FAR}:4791 wire=fpga {RING}",
    ],
    ids=["source", "sink"],
)
def test_a_lost_arp_answer(far, pipeline):
    """The kernel waits a second for it, and here asks again only after that."""
    sh("ip neighbour flush dev near; echo 1500 >/proc/sys/net/ipv4/neigh/near/retrans_time_ms")
    with roce.queueing(roce.FIRST_IS_LOST, "far", prefix=far.prefix), Launch(pipeline) as launch:
        launch.playing()


def test_a_sender_that_is_absent(far):
    absent = DEVICE.replace(FAR, "198.51.100.3")
    error = Launch("roceasrc", absent, "! fakesink").error
    assert "timed out. The peer must answer ARP" in error


def test_the_sender_must_be_named():
    source = Launch("roceasrc uri=roce://192.0.2.1:4791 wire=fpga frame-size=9 ! fakesink")
    assert "Set allow-peer" in source.error
