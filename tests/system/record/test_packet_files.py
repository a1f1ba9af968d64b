"""pcap and pcapng, as tshark reads them, and a file for each packet."""

import socket
import subprocess
import time
from pathlib import Path

import pytest
import wire
from launch import Launch, free_port, has, run, wait_until
from network import tshark
from recordings import AWKWARD, expected, quoted

pytestmark = pytest.mark.usefixtures("here")
PAYLOADS = [bytes([n]) * (20 + 37 * n) for n in range(30)]
AS_DATA = ["-dudp.port==1-65535,data"]


@pytest.fixture(params=["a.pcap", "a.pcapng"])
def name(request):
    return request.param


@pytest.fixture
def capture():
    frames = [wire.frame(payload, source=1000 + i) for i, payload in enumerate(PAYLOADS)]
    return wire.pcap(Path("in.pcap"), frames, times=[i * 0.25 for i in range(30)])


def payloads(name):
    return [bytes.fromhex(row[0]) for row in tshark(name, "udp.payload", options=AS_DATA)]


def test_a_capture_keeps_its_headers_and_times(name, capture):
    result = run(f"daqirisrc location={capture} ! filesink-gds location={name}")
    fields = "frame.time_epoch", "eth.src", "ip.src", "udp.srcport", "frame.len", "udp.payload"
    assert tshark(name, *fields) == tshark(capture, *fields)
    has(result.stats("filesinkgds"), packets=30, bytes=Path(name).stat().st_size)


def test_from_any_memory(name, capture, path):
    run(f"daqirisrc location={capture}", path[1], f"! filesink-gds location={name}")
    run(f"daqirisrc location={capture} ! filesink-gds location=host-{name}")
    assert Path(name).read_bytes() == Path(f"host-{name}").read_bytes()
    assert expected(f"daqirisrc location={name}") == b"".join(PAYLOADS)


@pytest.mark.parametrize(
    ("family", "host", "ip"),
    [(socket.AF_INET, "127.0.0.1", "ip"), (socket.AF_INET6, "::1", "ipv6")],
)
def test_packets_from_a_socket_get_headers(name, family, host, ip):
    port, began = free_port(), time.time()
    uri = f"udp://{host if ip == 'ip' else f'[{host}]'}:{port}"
    line = f"daqirisrc uri={uri} idle-eos-ms=300 ! filesink-gds location={name}"
    with Launch(line).playing() as receiver, socket.socket(family, socket.SOCK_DGRAM) as sender:
        for payload in PAYLOADS:
            sender.sendto(payload, (host, port))
        source = sender.getsockname()[1]
        receiver.ok()
    fields = f"{ip}.src", f"{ip}.dst", "udp.srcport", "udp.dstport", "_ws.expert.message"
    assert tshark(name, *fields, options=AS_DATA) == [[host, host, str(source), str(port), ""]] * 30
    assert payloads(name) == PAYLOADS
    times = [row[0] for row in tshark(name, "frame.time_epoch")]
    assert began < float(times[0]) <= float(times[-1]) < time.time()
    assert any(not stamp.endswith("000") for stamp in times)


def test_appending(name, capture):
    for _ in range(2):
        run(f"daqirisrc location={capture} ! filesink-gds location={name} append=true")
    assert payloads(name) == 2 * PAYLOADS


def test_appending_to_microseconds_after_a_torn_packet(capture):
    torn = capture.read_bytes()[:-9]
    Path("a.pcap").write_bytes(torn)
    result = run(f"daqirisrc location={capture} ! filesink-gds location=a.pcap append=true")
    times = tshark(capture, "frame.time_epoch")
    assert tshark("a.pcap", "frame.time_epoch") == times[:-1] + times
    [tail] = Path().glob("a.pcap.tail.*")
    assert torn.endswith(tail.read_bytes())
    assert result.warnings(tail.name)


def test_what_is_no_capture_is_not_appended_to(name, capture):
    Path(name).write_text("Notes on the run, which are not packets at all.")
    line = f"daqirisrc location={capture} ! filesink-gds location={name} append=true"
    assert name in Launch(line).error
    assert Path(name).read_text().endswith("at all.")


def test_the_description_is_a_comment(capture):
    text = {"description": quoted(AWKWARD)}
    run(f"daqirisrc location={capture} ! filesink-gds location=a.pcapng", text)
    assert AWKWARD in subprocess.check_output(["capinfos", "-k", "a.pcapng"], text=True)


def test_a_killed_capture_opens(name):
    sensor = "daqiritestsrc payload-size=99 burst-size=7"
    with Launch(sensor, f"! identity sleep-time=1000 ! filesink-gds location={name}"):
        wait_until(lambda: Path(name).exists() and Path(name).stat().st_size > 50000)
    try:
        kept = payloads(name)
    except subprocess.CalledProcessError as torn:
        # The kill can fall inside a write. tshark then prints the whole packets, and says so.
        if "cut short in the middle of a packet" not in torn.stderr:
            raise
        kept = [bytes.fromhex(line) for line in torn.stdout.splitlines()]
    counters = [int.from_bytes(payload[:4], "big") for payload in kept]
    assert counters == list(range(max(len(counters), 200)))


def test_the_disk_fills(mounted, name):
    line = f"daqiritestsrc num-packets=9000 ! filesink-gds location=disk/{name}"
    result = Launch(line, prefix=mounted("-t tmpfs -o size=2m"))
    assert "space" in result.error
    counters = [int.from_bytes(payload[:4], "big") for payload in payloads(f"kept/{name}")]
    assert counters == list(range(max(len(counters), 1500)))


def test_rotation_by_time_cuts_within_a_burst(name, capture):
    sink = f"! filesink-gds location={name} max-file-duration=2000000000"
    run(f"daqirisrc location={capture} timeout-us=100000000", sink)
    files = sorted(Path().glob("a.0*"))
    assert [payloads(file) for file in files] == [PAYLOADS[i : i + 8] for i in range(0, 30, 8)]


@pytest.mark.parametrize(
    ("settings", "cut"),
    [
        ("", lambda frame: frame[42:]),
        ("packet-offset=5", lambda frame: frame[47:]),
        ("packet-offset=14 offset-base=link", lambda frame: frame[14:]),
    ],
)
def test_a_file_for_each_packet(capture, path, settings, cut):
    source = f"daqirisrc location={capture} burst-size=8"
    run(source, path[1], "! filesink-gds format=packets location=p", settings)
    assert len(list(Path().glob("p_*"))) == 30
    for i, payload in enumerate(PAYLOADS):
        assert Path(f"p_{i}").read_bytes() == cut(wire.frame(payload, source=1000 + i))
