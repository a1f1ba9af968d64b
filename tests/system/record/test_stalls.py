"""A disk that stands still for a while."""

import contextlib
import filecmp
import re
import signal
import socket
import struct
import time
from pathlib import Path

import pytest
from launch import BUILD, STRACE, Launch, free_port, has, program, read_frames, run, wait_until
from network import gpu_doubles, tshark

pytestmark = pytest.mark.usefixtures("here")
SIZE = 8000
REORDER = "! cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame="


def samples(number):
    return struct.pack(">I", number + 1) * (SIZE // 4)


def send(rx, port, numbers):
    """Never more than a small socket buffer holds, so only a stream that is held up loses any."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for number in numbers:
            sender.sendto(struct.pack(">I", number) + samples(number), ("127.0.0.1", port))
            if number % 200 == 199:
                wait_until(lambda n=number: f"placed=(guint64){n + 1}," in rx.text)


@contextlib.contextmanager
def frozen(disks):
    disks.shell("fsfreeze --freeze disk")
    try:
        yield
    finally:
        disks.shell("fsfreeze --unfreeze disk")


@pytest.mark.parametrize("flags", ["-me", "-m"])
@pytest.mark.parametrize(
    ("name", "slots"), [("a.raw", 10), ("a.npy", 100), ("a.sigmf-data max-file-size=4000000", 10)]
)
def test_the_stream_goes_on_and_any_stop_writes_what_waits(disks, name, slots, flags):
    disk, port = disks.make("ext4"), free_port()
    source = f"daqirisrc uri=udp://127.0.0.1:{port} {REORDER}{slots} stats-interval-ms=10"
    sink = f"input-format=s16le ! filesink-gds location=disk/{name} stats-interval-ms=100"
    with Launch(source, sink, prefix=disks.prefix, flags=flags).playing() as rx:
        send(rx, port, range(200))
        with frozen(disks):
            send(rx, port, range(200, 6200))
            wait_until(lambda: rx.stats("filesinkgds")["buffered"] > 10**7)
            rx.process.send_signal(signal.SIGINT)
            time.sleep(0.2)
        rx.ok()
    assert rx.stats("filesinkgds")["buffered-peak"] > 10**7
    files = sorted(disk.glob("a*." + name.split()[0][2:]))
    data = b"".join(frame["data"] for file in files for frame in read_frames(file))
    assert data == b"".join(map(samples, range(6200)))


@pytest.fixture(params=["double", "cuda"])
def preload(request):
    return [f"LD_PRELOAD={BUILD}/tests/lib{name}-double.so" for name in gpu_doubles(request)]


def test_device_memory_of_an_application_at_any_alignment(preload):
    name = "/recording/foreign-device-memory"
    text = program("test-elements-recording", "-p", name, prefix=["env", *preload]).text
    assert f"ok 1 {name}" in text
    assert "SKIP" not in text


def test_frames_on_the_gpu_wait_beyond_what_their_pool_holds(disks, preload):
    """The first 224 MiB stay in the source's pool, and the rest are copied."""
    disk = disks.make("ext4")
    packets = f"daqiritestsrc num-packets=37500 payload-size={SIZE} ! cudareorder backend=cpu"
    run(packets, "packets-per-frame=5 ! filesink-gds location=in.raw")
    source = "filesrc-gds location=in.raw memory=device ! identity sleep-time=100"
    sink = "! filesink-gds location=disk/a.raw buffer-size=400000000 stats-interval-ms=20"
    with Launch(source, sink, prefix=[*disks.prefix, "env", *preload]).playing() as rx:
        with frozen(disks):
            rx.await_text("buffered=")
            wait_until(lambda: rx.stats("filesinkgds")["buffered"] > 230 << 20)
        rx.ok()
    assert Path("in.raw").stat().st_size > 290_000_000
    assert filecmp.cmp("in.raw", disk / "a.raw", shallow=False)
    Path("in.raw").unlink()


def test_the_buffer_is_bounded_and_says_when_it_is_full(disks):
    disk, port = disks.make("ext4"), free_port()
    source = f"daqirisrc uri=udp://127.0.0.1:{port} num-packets=800 burst-size=50"
    sink = "! filesink-gds location=disk/a.pcap buffer-size=5000000"
    with Launch(source, sink, prefix=disks.prefix).playing() as rx:
        with frozen(disks), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            for number in range(800):
                sender.sendto(samples(number), ("127.0.0.1", port))
            rx.await_text("has fallen behind by buffer-size=5000000")
        rx.ok()
    stats = rx.stats("filesinkgds")
    has(stats, packets=800, buffered=0)
    assert 3_000_000 < stats["buffered-peak"] <= 5_000_000
    assert len(tshark(disk / "a.pcap", "frame.len")) == 800


def test_a_busy_disk_gets_writes_that_lie_inside_the_file(disks):
    """ext4 takes an exclusive lock for a direct write that extends a file (ext4_dio_write_iter)."""
    disk, port = disks.make("ext4"), free_port()
    source = f"daqirisrc uri=udp://127.0.0.1:{port} {REORDER}128 stats-interval-ms=10"
    sink = "! filesink-gds location=disk/a.raw"
    trace = [*STRACE, "--seccomp-bpf", "-o", "trace", "-e", "trace=ftruncate"]
    with Launch(source, sink, prefix=[*disks.prefix, *trace]).playing() as rx:
        with frozen(disks):
            send(rx, port, range(12800))
        wait_until(lambda: len(read_frames(disk / "a.raw")) == 100)
        wait_until(lambda: (disk / "a.raw").stat().st_size == 12800 * SIZE)
        rx.interrupt()
    lengths = re.findall(r"ftruncate\(\d+, (\d+)", Path("trace").read_text())
    assert max(map(int, lengths)) > 12800 * SIZE
    assert (disk / "a.raw").read_bytes() == b"".join(map(samples, range(12800)))
