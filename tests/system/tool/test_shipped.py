"""The files of pipelines/, from a capture and live. test_shipped_*.py has the whole instruments."""

import csv
import hashlib
import random
import re
import socket
from pathlib import Path

import pytest
import sensors
import wire
from launch import free_port, has, read_frames, run
from network import FAR, NEAR, uri
from roce import Board, icrc
from skips import is_built
from tool import PIPELINES, Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("file", sorted(PIPELINES.glob("*.pipeline")), ids=lambda file: file.stem)
def test_a_file_has_defaults_and_names_its_variables(file):
    if "daqirizmq" not in file.read_text() or is_built("zmq"):
        assert not Tool("check", file).exits().err
    opening, body = file.read_text().split("\n\n", 1)
    names = {re.sub(r"[1-6]$", "0", name) for name in re.findall(r"\$\{(\w+)", body)}
    assert names == set(re.findall(r"\b[A-Z_0-9]+\b", opening)) & names
    assert "\n# Tested " in opening
    folder = Path(__file__).parent
    files = [*folder.glob("test_shipped*.py"), folder / "test_cluster.py"]
    tests = "".join(map(Path.read_text, files))
    assert f'"{file.stem}"' in tests


def record(name, capture, live, **variables):
    if not live:
        return start(name, SOURCE=capture, OUT="out.raw", **variables).exits()
    link = f"udp://127.0.0.1:{free_port()}"
    with start(name, SOURCE=link, OUT="out.raw", IDLE_MS=1500, **variables) as recorder:
        recorder.running()
        start("replay", "--fail-on-loss", SOURCE=capture, DESTINATION=link).exits()
        return recorder.exits()


@pytest.fixture(params=["capture", "live"])
def live(request):
    return request.param == "live"


VDIF_LEVELS = {"FORMAT": "f32", "LEVELS": "-3.3165,-1,1,3.3165"}
LEGACY = {"PACKET_SIZE": 12608, "FRAME": "u16le@10", "COLUMN": "u16le@8", "MARGIN": 0}


@pytest.mark.parametrize(
    ("name", "file", "row", "variables"),
    [
        ("difi", "Example1", 0, {}),
        ("difi", "Example3", 1, {"STEP": 8944000, "PACKETS": 2, "FORMAT": "f32"}),
        ("chdr", "rfnoc", 0, {"FORMAT": "f32"}),
        ("vdif", "sample.derived", 0, {}),
        ("vdif", "sample.derived", 1, VDIF_LEVELS),
        ("hexitec", "hexitec", 0, {}),
        ("ouster", "OS-0", 0, {}),
        ("ouster", "windowed", 0, {}),
        ("ouster", "same_ports", 0, LEGACY),
        ("velodyne", "velodyne", 0, {}),
        ("rtp-audio", "ST2022", 0, {}),
    ],
)
def test_a_real_capture(captures, live, name, file, row, variables):
    rows = csv.DictReader((captures / "cases.tsv").read_text().splitlines(), delimiter="\t")
    case = [case for case in rows if file in case["file"]][row]
    result = record(name, captures / case["file"], live, **variables)
    has(
        result.stats("cudareorder"),
        **{key: int(case[key]) for key in ("frames", "placed", "missing")},
    )
    assert hashlib.sha256(Path("out.raw").read_bytes()).hexdigest() == case["sha256"]


def test_jungfrau(live):
    images = [random.Random(i).randbytes(1 << 20) for i in range(3)]
    packets = list(sensors.jungfrau(images))
    del packets[130]
    packets[100:200] = reversed(packets[100:200])
    times = [i / 2000 for i in range(len(packets))]
    record("jungfrau", wire.pcap(Path("in.pcap"), map(wire.frame, packets), times=times), live)
    images[1] = images[1][:16384] + bytes(8192) + images[1][24576:]
    expected = [(7, set(), images[0]), (8, {2}, images[1]), (9, set(), images[2])]
    assert [(f["index"], f["empty"], f["data"]) for f in read_frames("out.raw")] == expected


@pytest.mark.parametrize("address_bits", [40, 48])
def test_spead_from_spead2(live, address_bits):
    send = pytest.importorskip("spead2.send")
    spead2, numpy = pytest.importorskip("spead2"), pytest.importorskip("numpy")
    heaps = [random.Random(i).randbytes(65536) for i in range(6)]

    def transmit(port):
        stream = send.UdpStream(
            spead2.ThreadPool(), [("127.0.0.1", port)], send.StreamConfig(rate=2e6)
        )
        items = send.ItemGroup(flavour=spead2.Flavour(4, 64, address_bits))
        item = items.add_item(0x1000, "samples", "", (65536,), numpy.uint8)
        stream.send_heap(items.get_start())
        stream.send_heap(items.get_heap())
        for heap in heaps:
            item.value = numpy.frombuffer(heap, numpy.uint8)
            stream.send_heap(items.get_heap())
        stream.send_heap(items.get_end())

    port = free_port()
    if live:
        with start(
            "spead", "--fail-on-loss", SOURCE=f"udp://127.0.0.1:{port}", OUT="out.raw", IDLE_MS=1500
        ) as recorder:
            recorder.running()
            transmit(port)
            recorder.exits()
    else:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as tap:
            tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
            tap.bind(("127.0.0.1", port))
            tap.settimeout(20)
            heaps = heaps[:2]
            transmit(port)
            packets = [tap.recv(2000) for _ in range(2 + 2 * 46 + 1)]
        record("spead", wire.pcap(Path("in.pcap"), map(wire.frame, packets)), live)
    assert [frame["data"] for frame in read_frames("out.raw")] == heaps


@pytest.mark.needs("dpdk")
def test_ecpri(live, request):
    frames, samples = zip(*sensors.oran(3), strict=True)
    control = wire.ethernet(b"\x10\x02\0\x08" + bytes(8), 0xAEFE)
    frames = [control, *frames[:2000], *frames[2001:]]
    if live:
        net = request.getfixturevalue("net")
        with start(
            "ecpri", prefix=net.near.prefix, SOURCE=uri("dpdk"), OUT="out.raw", IDLE_MS=1500
        ) as recorder:
            recorder.running()
            net.inject(frames)
            recorder.exits()
    else:
        record("ecpri", wire.pcap(Path("in.pcap"), frames), live)
    assert Path("out.raw").read_bytes() == b"".join([*samples[:2000], bytes(112), *samples[2001:]])
    assert [frame["empty"] for frame in read_frames("out.raw")] == [set(), {880}, set()]


def test_both_legs_of_rtp_by_multicast(net):
    packets = [
        b"\x80\x61" + (65500 + i & 65535).to_bytes(2, "big") + bytes(8) + bytes([i]) * 18
        for i in range(186)
    ]
    net.near.sh("ip route add 224.0.0.0/4 dev near")
    net.far.sh("ip route add 224.0.0.0/4 dev far")
    with start(
        "rtp-audio", prefix=net.near.prefix, JOIN="239.1.2.1,239.1.2.2", IDLE_MS=1500, PACKETS=2
    ) as recorder:
        recorder.running()
        peer = net.far.socket()
        for i, packet in enumerate(packets):
            for leg in (leg for leg in (1, 2) if i % 3 != leg):
                peer.sendto(packet, (f"239.1.2.{leg}", 5004))
            peer.sendto(packet[:12] + b"x" * 18, ("239.1.2.3", 5004))
        has(recorder.exits().stats("cudareorder"), packets=248, placed=186, missing=0)
    assert Path("rtp-audio.raw").read_bytes() == sensors.samples(packets, 12)


def test_sensor_bridge(live):
    images = [random.Random(i).randbytes(10000) for i in range(20)]
    board = Board(10000, qp=2 if live else 77, rkey=0 if live else 0x1234)
    packets = [packet for image in images for packet in board.frame(image)]
    if live:
        link = ("127.0.0.1", free_port())
        with (
            start(
                "sensor-bridge",
                SOURCE=f"udp://127.0.0.1:{link[1]}",
                FRAME_SIZE=10000,
                IDLE_MS=1500,
                OUT="out.raw",
            ) as recorder,
            socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer,
        ):
            assert "qp-number=(uint)2" in recorder.running().err
            peer.connect(link)
            for packet in packets:
                peer.send(packet + icrc(packet, peer.getsockname(), link))
            recorder.exits()
    else:
        ends = ("192.0.2.1", 1000), ("192.0.2.9", 4791)
        frames = [wire.frame(packet + icrc(packet, *ends), destination=4791) for packet in packets]
        record(
            "sensor-bridge",
            wire.pcap(Path("in.pcap"), [wire.frame(b"other"), *frames]),
            live,
            FRAME_SIZE=10000,
        )
    assert [frame["data"] for frame in read_frames("out.raw")] == images


def test_a_capture_of_a_sensor_bridge_that_is_cut_off():
    board, ends = Board(1000), (("192.0.2.1", 1000), ("192.0.2.9", 4791))
    packets = [
        packet + icrc(packet, *ends) for _ in range(2) for packet in board.frame(bytes(1000))
    ]
    whole = wire.pcap(Path("in.pcap"), [wire.frame(p, destination=4791) for p in packets[:3]])
    tool = start(
        "sensor-bridge",
        "--fail-on-loss",
        SOURCE=saved(whole.read_bytes()[:-9], "cut.pcap"),
        FRAME_SIZE=1000,
    )
    has(tool.exits(1).stats("roceasrc"), buffers=1, loss={"dropped-malformed": 1})


@pytest.mark.needs("dpdk")
def test_queues(live, request):
    streams = [sensors.counted(300, seed=queue) for queue in range(4)]
    mixed = [(4096 + q, streams[q][i]) for i in range(300) for q in range(4)]
    if live:
        net = request.getfixturevalue("net")
        with start(
            "dpdk-queues",
            "--fail-on-loss",
            prefix=net.near.prefix,
            SOURCE=uri("dpdk"),
            PACKETS=100,
            IDLE_MS=1500,
            CORE1=0,
        ) as recorder:
            recorder.running()
            peer = net.far.socket(bind=(FAR, 0))
            for port, packet in mixed:
                peer.sendto(packet, (NEAR, port))
            has(recorder.exits().stats("daqirisrc3"), engine="dpdk", packets=300)
    else:
        capture = wire.pcap(
            Path("in.pcap"), [wire.frame(packet, destination=port) for port, packet in mixed]
        )
        start("dpdk-queues", "--fail-on-loss", SOURCE=capture, PACKETS=100).exits()
    for queue, stream in enumerate(streams):
        assert Path(f"queue.{queue}.raw").read_bytes() == sensors.samples(stream)


def test_simulator():
    text = (PIPELINES / "simulator.pipeline").read_text()
    checked = saved(
        text.replace("! filesink-gds", "! tee name=t ! queue ! daqiritestsink t. ! filesink-gds")
    )
    has(
        start(checked, "--fail-on-loss", OUT="checked.raw").exits().stats("daqiritestsink"),
        packets=10240,
    )
    assert start("simulator", "--fail-on-loss").exits().stats("cudareorder")["duplicate"] > 0
    run(
        "daqiritestsrc num-packets=10240 ! cudareorder payload-offset=8",
        "! filesink-gds location=plain.raw",
    )
    assert (
        Path("simulator.raw").read_bytes()
        == Path("plain.raw").read_bytes()
        == Path("checked.raw").read_bytes()
    )
