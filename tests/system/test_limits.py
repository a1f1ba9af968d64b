"""The limits of docs/reference/limits.md, under a cap on memory and on processor time."""

import contextlib
import os
import random
import re
import socket
import struct
import urllib.request
from pathlib import Path

import pytest
import wire
from launch import PRELOAD, Launch, free_port, has, numbered, read_index, run, wait_until
from recordings import frames
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")
MIB = 1 << 20
REORDER = "! cudareorder backend=cpu sequence=u32be@0 payload-offset=4"
NOWHERE = "daqirisrc uri=udp://127.0.0.1:0"


def capped(mebibytes=128, seconds=5):
    """Past either cap the process is killed. A sanitizer needs far more of both."""
    # Each thread's stack counts as memory in full.
    caps = [f"--data={mebibytes * MIB}", f"--cpu={seconds}", f"--stack={MIB}"]
    return [] if PRELOAD else ["prlimit", *caps]


def capture(payloads):
    return f"daqirisrc location={wire.pcap(Path('in.pcap'), map(wire.frame, payloads))}"


def rules(count):
    return ";".join(f"udp-dst={n + 1}" for n in range(count))


@pytest.mark.parametrize(
    ("line", "most", "words"),
    [
        (f"{NOWHERE} burst-size={{}}", 65536, "65536"),
        (f"{NOWHERE} pool-size={{}}", 1 << 40, str(1 << 40)),
        (f"{NOWHERE} queue={{}}", 63, "63"),
        (f"{NOWHERE} {REORDER} window={{}}", 65536, "65536"),
        (f"{NOWHERE} {REORDER} max-gap={{}}", 1 << 24, str(1 << 24)),
        (f"{NOWHERE} {REORDER} resync-after={{}}", 1 << 20, str(1 << 20)),
        (f"{NOWHERE} {REORDER} payload-size={{}}", 2 * MIB, str(2 * MIB)),
        (f"{NOWHERE} {REORDER} packets-per-frame={{}}", 1 << 28, str(1 << 28)),
        (f"{NOWHERE} {REORDER} payload-size={MIB} packets-per-frame={{}}", 16384, "16 GiB"),
        (f"{NOWHERE} {REORDER} lane=u32be@4 lanes=1-{{}}", 65536, "65536"),
        ("daqirisrc uri=tcp://127.0.0.1:0 record-size={}", 4 * MIB, str(4 * MIB)),
    ],
)
def test_a_setting_at_its_limit_and_past_it(line, most, words):
    Tool("check", saved(f"{line.format(most)} ! fakesink"), prefix=capped()).exits()
    past = f"{line.format(most + 1)} ! fakesink"
    assert words in Tool("check", saved(past), prefix=capped()).exits(1).err
    assert words in Launch(past, prefix=capped()).error


def test_flows():
    packet = wire.pcap(Path("in.pcap"), [wire.frame(b"a", destination=1024)])
    line = f"daqirisrc location={packet} flows={{}} ! fakesink"
    has(run(line.format(rules(1024)), prefix=capped()).stats("daqirisrc"), packets=1)
    assert "the limit is 1024" in Launch(line.format(rules(1025)), prefix=capped()).error


@pytest.mark.unsanitized
def test_a_frame_that_memory_cannot_hold():
    line = capture([numbered(0, bytes(1024))]), REORDER, f"packets-per-frame={MIB} ! fakesink"
    error = Launch(*line, prefix=capped()).error
    assert "Cannot allocate 1024 MiB" in error
    assert "smaller frames" in error


def test_a_window_that_the_machine_cannot_hold():
    line = f"{NOWHERE} {REORDER} window=65536 payload-size=65536 packets-per-frame=65536 ! fakesink"
    with Launch(line, prefix=capped()) as rx:
        (warning,) = rx.playing().interrupt().warnings("window=65536")
    assert f"{1 << 28} MiB" in warning


def test_a_flood_of_fragments():
    """Each claims the end of a datagram of 64 KiB, so that together they would take 3 GB."""
    tails = (wire.ipv4(bytes(8), ident=n, offset=65000) for n in range(50000))
    whole = wire.udp(b"w" * 40)
    parts = [
        wire.ipv4(whole[:24], ident=60000, more=True),
        wire.ipv4(whole[24:], ident=60000, offset=24),
    ]
    wire.pcap(Path("in.pcap"), map(wire.ethernet, [*tails, *parts]))
    result = run("daqirisrc location=in.pcap ! filesink location=out", prefix=capped())
    has(result.stats("daqirisrc"), packets=1, dropped_fragments=50000)
    assert Path("out").read_bytes() == b"w" * 40


@pytest.mark.parametrize(("hosts", "passed"), [(40000, 0), (1, 40000)])
def test_a_flood_of_flows_with_wrong_checksums(hosts, passed):
    """Each flow has one packet. A good flow among them is checked all the same."""

    def frames():
        for n in range(40000):
            wrong = wire.with_checksum(wire.udp(bytes(64), n + 1), 1)
            yield wire.ipv4(wrong, f"198.18.{n % hosts // 256}.{n % hosts % 256}")
            if n % 100 == 0:
                yield wire.ipv4(
                    wire.checksummed(wire.udp(b"good"))[:-1] + b"d!"[n % 1000 == 0 :][:1]
                )

    wire.pcap(Path("in.pcap"), map(wire.ethernet, frames()))
    result = run("daqirisrc location=in.pcap ! filesink location=out", prefix=capped())
    assert b"goo!" not in Path("out").read_bytes()
    assert Path("out").read_bytes().count(b"good") == 360
    stats = result.stats("daqirisrc")
    assert stats["packets"] + stats["dropped-checksum"] == 40400
    assert passed <= stats["packets"] - 360 <= passed + 5


@pytest.mark.parametrize(("others", "joined"), [(255, 1), (256, 0)])
def test_the_fragment_table(others, joined):
    whole = wire.udp(bytes(40))
    heads = [wire.ipv4(whole[:24], ident=n + 1, more=True) for n in range(1 + others)]
    wire.pcap(Path("in.pcap"), map(wire.ethernet, [*heads, wire.ipv4(whole[24:], offset=24)]))
    has(run("daqirisrc location=in.pcap ! fakesink").stats("daqirisrc"), packets=joined)


@pytest.mark.parametrize("counter", ["sequence=u32be@0", "frame=u24be@0 sequence=u8@3"])
def test_wild_counters(counter):
    """Alone, in pairs that agree, and in rows that look like restarts."""
    rng, sequences = random.Random(1), []
    while len(sequences) < 20000:
        first = rng.randrange(1 << 31)
        sequences += [*range(first, first + rng.choice([1, 2, 70]))] * rng.choice([1, 1, 2])
    source = capture(numbered(n, bytes(1000)) for n in sequences)
    result = run(source, REORDER, counter, "packets-per-frame=256 ! fakesink", prefix=capped(400))
    stats = result.stats("cudareorder")
    has(stats, packets=len(sequences), held=0)
    assert stats["resyncs"] > 300
    assert stats["stray"] > 50
    assert len(result.warnings()) < 10


def flood(payloads, settings, mebibytes=400):
    """Of (payload, the sender's port)."""
    frames = [wire.frame(payload, source=port) for payload, port in payloads]
    source = f"daqirisrc location={wire.pcap(Path('in.pcap'), frames)} pool-size={16 * MIB}"
    result = run(source, REORDER, settings, "! fakesink", prefix=capped(mebibytes, 20))
    has(result.stats("cudareorder"), packets=len(frames), held=0)
    assert len(result.warnings()) < 16
    return result.stats("cudareorder")


def test_a_flood_of_senders_that_share_a_stream():
    payloads = ((numbered(n, bytes(200)), n % 60000 + 1) for n in range(120_000))
    has(flood(payloads, "", 128), placed=120_000)


def test_a_flood_of_senders_that_conflict():
    payloads = [(numbered(0, bytes(200)), 1)]
    for n in range(1, 60000):
        payloads += [(numbered(n, bytes(200)), 1), (numbered(n, b"x" * 200), n + 1)]
    has(flood(payloads, "", 128), placed=60000, discarded=59999)


def test_a_flood_of_conflicts_for_one_slot():
    payloads = ((numbered(5, n.to_bytes(200, "little")), 1) for n in range(100_000))
    assert flood(payloads, "", 128)["frames"] < 10


def test_a_flood_of_lanes_with_wild_clocks():
    rng = random.Random(1)
    clocks = [rng.randrange(1 << 31) for _ in range(65536)]
    lanes = ((n, lane) for n in range(3) for lane in range(65536))
    payloads = ((struct.pack(">IH", clocks[k] + n, k) + bytes(8), k % 999 + 1) for n, k in lanes)
    flood(payloads, "lane=u16be@4 lanes=0-65535 payload-offset=6 packets-per-frame=1")


def test_lanes_that_never_come_keep_no_more_frames_open_than_the_limit():
    payloads = ((struct.pack(">IB", n, 0) + bytes(4096), 1) for n in range(4000))
    stats = flood(payloads, "lane=u8@4 lanes=0-63 payload-offset=5 packets-per-frame=1")
    has(stats, placed=4000, missing=63 * 4000)


def forged(pairs, step, size=1024):
    return capture(numbered(step * i + n, bytes(size)) for i in range(pairs) for n in (0, 1))


@pytest.mark.parametrize(("pairs", "frames_on"), [(20, 65), (400, 3)])
def test_forged_jumps_are_reported(pairs, frames_on):
    """A few packets make more than a gigabyte of zeros, by jumps or by steps within the window."""
    source = forged(pairs, 1024 * frames_on)
    result = run(source, REORDER, "! filesink-gds location=/dev/null", prefix=capped(400))
    count = (pairs - 1) * frames_on + 1
    has(result.stats("cudareorder"), frames=count, missing=1024 * count - 2 * pairs)
    warnings = result.warnings("mostly holes")
    assert [re.search(r"\d+ MiB", text)[0] for text in warnings] == ["256 MiB", "1024 MiB"]
    assert "max-gap" in warnings[0]
    assert "incomplete=drop" in warnings[0]
    dropping = run(source, REORDER, "incomplete=drop ! filesink-gds location=out")
    assert not dropping.warnings("mostly holes")
    assert Path("out").read_bytes() == b""


def test_ordinary_loss_is_not_taken_for_that():
    assert not run(frames(700, 1024, 1024, loss=0.45), "! fakesink").warnings("mostly holes")


def test_forged_jumps_fill_a_disk_with_an_error_and_an_index(mounted):
    line = forged(20, 1024 * 65), REORDER, "! filesink-gds location=disk/out"
    source = line[0].replace("in.pcap", str(Path("in.pcap").absolute()))
    result = Launch(source, *line[1:], prefix=[*mounted("-t tmpfs -o size=9m"), *capped(400)])
    assert "No space left on device" in result.error
    holes = [line["holes"] for line in read_index("kept/out") if "holes" in line]
    assert holes[:3] == [[[2, 1022]], [[0, 1024]], [[0, 1024]]]


def test_filling_a_long_gap_can_be_stopped():
    """It would take 1 TiB of zeros."""
    source = capture(struct.pack(">Q", n) + bytes(1024) for n in (0, 1, 1 << 30, (1 << 30) + 1))
    reorder = f"{REORDER} sequence=u64be@0 payload-offset=8 max-gap={1 << 20}"
    result = Launch(source, reorder, "! filesink-gds location=/dev/full", prefix=capped(400))
    assert "No space left on device" in result.error


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


@pytest.mark.parametrize(
    ("prefix", "words"),
    [([], "has 256 clients, which is the limit"), (["prlimit", "--nofile=100"], "ulimit -n")],
    ids=["clients", "descriptors"],
)
def test_tcp_clients_past_the_limit_wait_and_lose_nothing(prefix, words):
    port, count = free_port(socket.SOCK_STREAM), 300
    line = f"daqirisrc uri=tcp://127.0.0.1:{port} record-size=8 reconnect=true num-packets={count}"
    with Launch(line, "! filesink location=out", prefix=[*capped(), *prefix]) as rx:
        rx.playing()
        with contextlib.ExitStack() as stack:
            for n in range(count):
                client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                client.sendall(numbered(n))
            rx.await_text(words)
            assert descriptors(rx.process) < 256 + 30
        assert len(rx.ok().warnings(words)) == 1
    records = sorted(record for (record,) in struct.iter_unpack("8s", Path("out").read_bytes()))
    assert records == [numbered(n) for n in range(count)]


@pytest.mark.needs("metrics")
def test_a_flood_of_connections_to_the_metrics():
    """The run has too few descriptors for them, and needs its own to go on recording."""
    get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    file = saved(f"{NOWHERE} ! fakesink")
    tool = start(file, "--metrics=0", prefix=[*capped(), "prlimit", "--nofile=128"])
    with tool.running(), contextlib.ExitStack() as stack:
        url, port = re.search(r"metrics are at (\S+:(\d+)\S+)", tool.err).groups()
        before = descriptors(tool.process)
        for start_of_request in [
            b"",
            b"GET /met",
            b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n",
        ] * 100:
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))
            client.sendall(start_of_request)
        assert b"daqiri_rx_packets_total" in get(url, timeout=20).read()
        wait_until(lambda: descriptors(tool.process) <= before + 32)
        stack.close()
        wait_until(lambda: descriptors(tool.process) <= before)
        tool.terminate()
        assert tool.exits().err.count("more than 32 connections") == 1


@pytest.mark.parametrize(
    "head",
    [
        b"GET /metrics HTTP/1.1\r\nHost: ",
        b"POST /metrics HTTP/1.1\r\nHost: a\r\nContent-Length: 999999999999\r\n\r\n",
        b"POST /metrics HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
    ids=["header", "body", "chunks"],
)
@pytest.mark.needs("metrics")
def test_an_endless_request_to_the_metrics(head):
    with start(saved(f"{NOWHERE} ! fakesink"), "--metrics=0", prefix=capped()).running() as tool:
        port = re.search(r"metrics are at \S+:(\d+)", tool.err)[1]
        with socket.create_connection(("127.0.0.1", port), 20) as client:
            client.sendall(head)
            with contextlib.suppress(ConnectionError):
                for _ in range(200):
                    client.sendall(b"a" * MIB)
        tool.terminate()
        tool.exits()


def sparse(name, head=b""):
    """A tebibyte that takes no disk."""
    Path(name).write_bytes(head)
    os.truncate(name, 1 << 40)
    return name


@pytest.mark.parametrize("name", ["huge.pipeline", "huge.yaml"])
def test_a_huge_setup(name):
    assert "the limit is" in Tool("check", sparse(name), prefix=capped()).exits(1).err


def test_a_capture_that_claims_a_huge_packet():
    head = wire.pcap(Path("in.pcap"), [wire.frame(b"a")]).read_bytes()
    sparse("in.pcap", head + struct.pack("<4I", 0, 0, 1 << 31, 1 << 31))
    result = Launch("daqirisrc location=in.pcap ! fakesink", prefix=capped())
    assert "past record 1" in result.error


def test_an_index_that_claims_a_huge_frame():
    run(frames(2, loss=0), "! filesink-gds location=a.raw")
    index = Path("a.raw.index.jsonl")
    index.write_text(index.read_text().replace('"size":3000', f'"size":{16 << 30}'))
    assert "a.raw" in Launch("filesrc-gds location=a.raw ! fakesink", prefix=capped()).error


@pytest.mark.parametrize(
    ("name", "huge"),
    [("a.raw", "a.raw.index.jsonl"), ("a.sigmf-data", "a.sigmf-meta")],
)
def test_a_huge_description_of_a_recording(name, huge):
    Path(name).write_bytes(bytes(64))
    Path(huge).write_bytes(b"{" + b" " * (200 * MIB) + b"}\n")
    assert huge in Launch(f"filesrc-gds location={name} ! fakesink", prefix=capped()).error


def test_an_array_that_claims_a_huge_header():
    sparse("a.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 0xFFFFFFF0))
    assert "a.npy" in Launch("filesrc-gds location=a.npy ! fakesink", prefix=capped()).error
