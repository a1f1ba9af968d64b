"""What verbs:// asks of a ConnectX, on the NIC's double, whose verbs.h explains `lacks`."""

import random
import struct
import subprocess
import time

import pytest
import wire
from launch import BUILD, has, program, wait_until
from links import PORT, await_count, flipped, on_ipv4, payload
from network import FAR, FAR_MAC, NEAR, NEAR_MAC, gpu_doubles, logged

pytestmark = pytest.mark.needs("verbs")
SOURCE = "daqirisrc uri=verbs://fake_near pool-size=16777216 stats-interval-ms=10"
SINK = f"daqirisink uri=verbs://fake_near destination={FAR}:{PORT}"
HOARD = "! queue max-size-buffers=0 max-size-bytes=0 max-size-time=0 min-threshold-bytes=999999999"
both_queues = pytest.mark.parametrize("striding", ["striding=false", "striding=true"])


@pytest.fixture(params=["double", "cuda"])
def preload(request):
    return gpu_doubles(request)


def to(path):
    return f"! filesink-gds location={path}"


def framed(data, source=1000):
    return wire.frame(data, source=source, destination=PORT)


def allow_jumbo_frames(net):
    net.near.sh("ip link set near mtu 9000")
    net.far.sh("ip link set far mtu 9000")


def noise(sizes):
    generator = random.Random(len(sizes))
    return [generator.randbytes(size) for size in sizes]


def feed(net, rx, payloads):
    """No more at a time than the smallest ring holds, so that a slow machine loses nothing."""
    room = 0
    for count, data in enumerate(payloads):
        if room > 2 << 20:
            await_count(rx, count)
            room = 0
        net.inject([framed(data)])
        room += len(data) + 42 + 256


def test_the_modules_do_not_need_libmlx5():
    for module in BUILD.glob("gst/libdq-[vr]*.so"):
        needs = subprocess.check_output(["readelf", "-d", "--dyn-syms", "-W", module], text=True)
        assert "libibverbs" in needs
        assert "mlx5" not in needs


def read_times(capture):
    data, at, times = capture.read_bytes(), 24, []
    unit = 1 if data[:4] == struct.pack("<I", 0xA1B23C4D) else 1000
    while at < len(data):
        seconds, fraction, size = struct.unpack_from("<III", data, at)
        times.append(seconds * 10**9 + fraction * unit)
        at += 16 + size
    return times


@pytest.mark.parametrize(
    ("settings", "lacks"), [("", ""), ("", "realtime"), ("", "mlx5"), ("striding=true", "")]
)
def test_timestamps_are_unix_time(net, settings, lacks, tmp_path):
    """The reader is slow, so the time of the poll would be far too late."""
    slow = "num-packets=4 burst-size=1 ! identity sleep-time=100000"
    rx = net.launch(SOURCE, settings, slow, to(tmp_path / "out.pcap"), lacks=lacks).playing()
    time.sleep(0.2)  # The counter drifts by 10 ms in this time.
    net.inject([framed(b"a")] * 4)
    rx.ok()
    stamps = logged(tmp_path, "stamp")
    for got, (before, after) in zip(read_times(tmp_path / "out.pcap"), stamps, strict=True):
        assert int(before) - 10**6 < got < int(after) + 10**6
    has(rx.stats("daqirisrc"), timestamps="hardware")


@pytest.mark.parametrize("lacks", ["times", "counter", "reading", "format"])
def test_timestamps_that_cannot_be_converted_are_not_used(net, lacks, tmp_path):
    rx = net.launch(SOURCE, to(tmp_path / "out.pcap"), lacks=lacks).playing()
    before = time.time_ns()
    net.inject([framed(b"a")])
    await_count(rx, 1)
    rx.await_text("the time of the poll")
    has(rx.interrupt().stats("daqirisrc"), timestamps="software")
    assert before - 1000 < read_times(tmp_path / "out.pcap")[0] < time.time_ns()


def test_buffers_have_relaxed_ordering(net, tmp_path):
    rx = net.launch(SOURCE, "header-size=64 num-packets=1 !", SINK).playing()
    net.inject([framed(bytes(1000))])
    rx.ok()
    assert {ordering for ordering, _ in logged(tmp_path, "region")} == {"relaxed"}


def spread(net, queues, settings="", **doubles):
    """Sends from 60 ports, and one damaged packet. Each reader must get what the hash gives it."""
    files = [net.folder / f"{queue}.raw" for queue in range(queues[-1] + 1)]
    flows = f"flows=udp-dst={PORT},queue={queues[0]}-{queues[-1]}"
    lines = [f"{SOURCE} queue={q} {flows} {settings} {to(files[q])}" for q in queues]
    rx = net.launch(*lines, **doubles).playing()
    ports = [*[5000] * 40, *range(5001, 5060)]  # A flow must show that its checksums are right.
    chosen = {
        port: queues[wire.toeplitz(FAR, NEAR, port, PORT) % 512 % len(queues)] for port in ports
    }
    frames = [on_ipv4(wire.checksummed(wire.udp(payload(p, 300), p, PORT))) for p in ports]
    net.inject([*frames, flipped(frames[0])])
    wait_until(lambda: sum(files[q].stat().st_size for q in queues) >= 300 * len(ports))
    wait_until(lambda: "dropped-checksum=(guint64)1" in rx.text)
    rx.interrupt()
    for queue in queues:
        assert files[queue].read_bytes() == b"".join(
            payload(p, 300) for p in ports if chosen[p] == queue
        )
    return rx, chosen


def hashed(net):
    return {int(port): int(queue) for port, queue in logged(net.folder, "hashed")}


@both_queues
@pytest.mark.parametrize("queues", [(0, 1), (1, 2, 3)])
def test_the_nic_hashes_as_software_does(net, queues, striding):
    rx, chosen = spread(net, queues, f"offload=require {striding}")
    assert hashed(net) == chosen
    has(rx.stats("daqirisrc"), offload="hardware", copied=0)


@pytest.mark.parametrize("lacks", ["", "short"])
def test_rss_into_device_memory(net, preload, lacks):
    """Without the NIC's verdict on checksums, each packet would be read back and copied."""
    rx, chosen = spread(net, (0, 1), "memory=device", preload=preload, lacks=lacks)
    assert hashed(net) == chosen
    has(rx.stats("daqirisrc"), io="gpudirect", mode="dma-buf", copied=0)


def test_the_nic_hashes_ipv6_as_software_does(net, tmp_path):
    files = [tmp_path / f"{queue}.raw" for queue in range(3)]
    lines = [f"{SOURCE} queue={q} flows=udp-dst={PORT},queue=0-2 {to(files[q])}" for q in range(3)]
    rx = net.launch(*lines).playing()
    for port in range(5000, 5060):
        datagram = wire.checksummed(wire.udp(struct.pack(">H", port), port, PORT), wire.ipv6(b""))
        net.inject([wire.ethernet(wire.ipv6(datagram), wire.IPV6)])
    wait_until(lambda: sum(file.stat().st_size for file in files) == 120)
    rx.interrupt()
    read = {p: q for q in range(3) for (p,) in struct.iter_unpack(">H", files[q].read_bytes())}
    assert hashed(net) == read


@pytest.mark.parametrize(
    ("lacks", "reason"),
    [
        ("rss", "has no RSS"),
        ("mlx5", "has no RSS"),
        ("queues", "has no RSS"),
        ("table", "refuses RSS"),
    ],
)
def test_rss_falls_back_to_software(net, lacks, reason):
    rx, _ = spread(net, (0, 1, 2), lacks=lacks)
    has(rx.stats("daqirisrc"), offload="mixed")
    assert reason in rx.text
    assert not hashed(net)


def test_vxlan_on_another_port(net, tmp_path):
    rule = "decap=vxlan,tunnel-port=8472"
    flows = f"flows={rule},tunnel-id=1,drop;{rule},udp-dst={PORT} num-packets=1"
    rx = net.launch(SOURCE, flows, to(tmp_path / "out")).playing()
    for number, text in [(1, b"dropped"), (2, b"kept")]:
        inside = struct.pack(">II", 8 << 24, number << 8) + framed(text)
        net.inject([wire.frame(inside, destination=8472)])
    has(rx.ok().stats("daqirisrc"), offload="mixed")
    assert (tmp_path / "out").read_bytes() == b"kept"
    assert "only on port 4789" in rx.text


def limits(net):
    return [int(limit) for (limit,) in logged(net.folder, "limit")]


def send_paced(net, settings, size=1000, count=200, lacks=""):
    peer = net.far.socket(bind=(FAR, PORT))
    sensor = f"daqiritestsrc num-packets={count} payload-size={size}"
    net.launch(sensor, to(net.folder / "sent")).ok()
    tx = net.launch(sensor, "!", SINK, settings, lacks=lacks).ok()
    assert b"".join(peer.recv(2000) for _ in range(count)) == (net.folder / "sent").read_bytes()
    return tx, (net.folder / "sent").stat().st_size / count


@pytest.mark.parametrize("size", [100, 1400])
def test_the_nic_paces_bits_of_payload(net, size):
    tx, length = send_paced(net, "rate=2e7", size)
    has(tx.stats("daqirisink"), pacer="hardware")
    (limit,) = limits(net)
    assert 1 <= limit / (2e4 * (length + 42 + 24) / length) < 1.03


def test_the_limit_follows_the_size_of_packets(net, tmp_path):
    frames = [framed(bytes(size)) for size in [1400] * 20 + [66] * 1000]
    capture = wire.pcap(tmp_path / "in.pcap", frames)
    tx = net.launch(f"daqirisrc location={capture} !", SINK, "rate=2e6").ok()
    has(tx.stats("daqirisink"), packets=1020, pacer="hardware")
    assert 2000 < limits(net)[0] < 2200
    assert 4000 <= limits(net)[-1] < 4200
    assert len(limits(net)) <= 4


@pytest.mark.parametrize(
    ("settings", "lacks", "reason"),
    [
        ("rate=2e7", "pacing", "has no rate limit"),
        ("rate=2e7", "limits", "refuses the rate limit"),
        ("rate=5e5", "", "outside the range"),
        ("rate=1e13", "", "outside the range"),
        ("rate=2e7 offload=off", "", None),
    ],
)
def test_pacing_falls_back_to_software(net, settings, lacks, reason):
    tx, _ = send_paced(net, settings, count=5, lacks=lacks)
    has(tx.stats("daqirisink"), pacer="software")
    assert not limits(net)
    assert reason in tx.text if reason else "paced in software" not in tx.text


@pytest.mark.parametrize("queue", [0, 1])
def test_one_sinks_limit_does_not_hold_another(net, queue):
    sensor = "fakesrc num-buffers=10 sizetype=2 sizemax=1000 filltype=zero ! tee name=t"
    sinks = f"! {SINK} rate=2e7 async=false t. ! {SINK} queue={queue} async=false"
    tx = net.launch(sensor, sinks).ok()
    is_shared = queue == 0
    has(tx.stats("daqirisink"), pacer="software" if is_shared else "hardware")
    assert ("another sink" in tx.text) == is_shared
    assert any(limits(net)[-1:]) != is_shared


@pytest.mark.parametrize("headers", [f"destination={FAR}:{PORT}", "ethertype=0x88b5"])
def test_sending_from_device_memory(net, preload, headers, tmp_path):
    """The CPU reads a frame's first 18 bytes, so those cannot be sent from the GPU."""
    sensor = "daqiritestsrc num-packets=20"
    sink = f"daqirisink uri=verbs://fake_near destination-mac={FAR_MAC} {headers}"
    net.launch(sensor, to(tmp_path / "sent")).ok()
    tx = net.launch(sensor, "memory=device !", sink, preload=preload).ok()
    start = 14 if "ethertype" in headers else 42
    assert b"".join(frame[start:] for frame in net.captured()) == (tmp_path / "sent").read_bytes()
    has(tx.stats("daqirisink"), copied=20 if start == 14 else 0)


@pytest.mark.parametrize(("sizes", "copied"), [([2], 1), ([1400, 2, 1400], 0)])
def test_a_very_short_frame_is_padded(net, sizes, copied, tmp_path):
    """Also among payloads that are sent in place."""
    payloads = noise(sizes)
    capture = wire.pcap(tmp_path / "in.pcap", map(framed, payloads))
    sink = f"daqirisink uri=verbs://fake_near destination-mac={FAR_MAC} ethertype=0x88b5"
    has(net.launch(f"daqirisrc location={capture} !", sink).ok().stats("daqirisink"), copied=copied)
    assert [frame[14:] for frame in net.captured()] == [data.ljust(4, b"\0") for data in payloads]


@pytest.mark.parametrize("kind", ["discrete", "integrated"])
def test_a_gpu_that_the_nic_cannot_reach(net, kind, monkeypatch, tmp_path):
    monkeypatch.setenv("GPU_DOUBLE", kind)
    line = f"{SOURCE} memory=device num-packets=1 {to(tmp_path / 'out')}"
    rx = net.launch(line, lacks="dmabuf,peermem", preload=["gpu"]).playing()
    net.inject([framed(payload(1, 500))])
    has(rx.ok().stats("daqirisrc"), io="staged")
    assert (tmp_path / "out").read_bytes() == payload(1, 500)
    assert ("memory=pinned" in rx.text) == (kind == "integrated")
    assert ("nvidia-peermem" in rx.text) == (kind == "discrete")


@pytest.mark.parametrize("lacks", ["", "short"])
def test_striding_round_the_rings(net, lacks, tmp_path):
    """The ring has 32 buffers of 128 KiB, and the completion queue 16,384 entries."""
    allow_jumbo_frames(net)
    sizes = [1, 214, 215, 470, 8972, 1472, 4000, *[18] * 40] * 750
    payloads = noise(sizes)
    line = f"{SOURCE} striding=true num-packets={len(sizes)} {to(tmp_path / 'out')}"
    rx = net.launch(line, lacks=lacks).playing()
    feed(net, rx, payloads)
    has(rx.ok().stats("daqirisrc"), striding="on", packets=len(sizes), dropped=0)
    assert (tmp_path / "out").read_bytes() == b"".join(payloads)
    assert len(logged(tmp_path, "filler")) > 32


@pytest.mark.parametrize("size", [100, 8000])
def test_striding_buffers_that_are_held_are_not_posted_again(net, size, tmp_path):
    """Of the 64 buffers, nearly 32 can be lent, however few or many packets each has."""
    allow_jumbo_frames(net)
    in_buffer = 512 // -(-(size + 42) // 256)
    payloads = noise([size] * in_buffer * 80)
    line = f"{SOURCE} striding=true num-packets={len(payloads)} {HOARD} {to(tmp_path / 'out')}"
    rx = net.launch(line, "async=false").playing()
    feed(net, rx, payloads)
    stats = rx.ok().stats("daqirisrc")
    assert (tmp_path / "out").read_bytes() == b"".join(payloads)
    assert 24 <= (len(payloads) - stats["copied"]) / in_buffer <= 32


@pytest.mark.parametrize("name", ["sample", "hoarding"])
def test_striding_samples_and_a_full_pool(net, name):
    net.far.sh(f"ip link set far netns {net.near.pid}")
    net.near.sh("ip link set far addrgenmode none up")
    sender = f"uri=verbs://fake_far source={FAR} destination={NEAR}:4096 destination-mac={NEAR_MAC}"
    receiver = "uri=verbs://fake_near striding=true"
    log = program("check-engine", f"-p=/{name}", receiver, sender, prefix=net.prefix())
    assert f"ok 1 /{name}" in log.text


def test_a_sleeping_striding_queue_is_woken(net, tmp_path):
    """The double checks each request for an event, whose number goes round after four."""
    rx = net.launch(SOURCE, "striding=true", to(tmp_path / "out")).playing()
    count = 0
    while len(logged(tmp_path, "event")) < 6:
        assert count < 500
        net.inject([framed(payload(count))])
        count += 1
        await_count(rx, count)
    rx.interrupt()
    assert (tmp_path / "out").read_bytes() == b"".join(map(payload, range(count)))


@pytest.mark.parametrize(
    ("lacks", "cause"), [("order", "does not match"), ("health", "error 0x04")]
)
def test_a_bad_striding_completion_ends_the_stream(net, lacks, cause, tmp_path):
    rx = net.launch(SOURCE, "striding=true", to(tmp_path / "out"), lacks=lacks).playing()
    net.inject(framed(payload(number)) for number in range(120))
    assert cause in rx.error
    assert "striding=false" in rx.error
    assert (tmp_path / "out").read_bytes() == b"".join(map(payload, range(99)))


@pytest.mark.parametrize(
    ("settings", "lacks", "reason"),
    [
        ("", "striding", "has none"),
        ("", "mlx5", "has none"),
        ("", "queues", "refuses them"),
        ("header-size=64", "", "cannot split"),
    ],
)
def test_striding_falls_back(net, settings, lacks, reason, tmp_path):
    line = f"{SOURCE} striding=true num-packets=1 {settings} {to(tmp_path / 'out')}"
    rx = net.launch(line, lacks=lacks).playing()
    net.inject([framed(payload(1))])
    has(rx.ok().stats("daqirisrc"), striding="off")
    assert rx.warnings(reason)
    assert (tmp_path / "out").read_bytes() == payload(1)


@pytest.mark.parametrize(("memory", "striding"), [("pinned", "on"), ("device", "off")])
def test_striding_for_a_gpu(net, preload, memory, striding, tmp_path):
    payloads = noise([1000] * 500)
    line = f"{SOURCE} striding=true memory={memory} num-packets=500 {to(tmp_path / 'out')}"
    rx = net.launch(line, preload=preload).playing()
    feed(net, rx, payloads)
    has(rx.ok().stats("daqirisrc"), striding=striding, memory=memory, copied=0)
    assert (tmp_path / "out").read_bytes() == b"".join(payloads)


def test_what_the_port_discards_is_counted(net):
    """Those from before the start are not ours."""
    (net.folder / "discards").write_text("1000")
    rx = net.launch(SOURCE, "! fakesink").playing()
    feed(net, rx, [b"samples"])
    (net.folder / "discards").write_text("1003")
    rx.await_text("dropped-nic=(guint64)3")
    has(rx.interrupt().stats("daqirisrc"), packets=1, dropped_nic=3)
