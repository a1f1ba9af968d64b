"""The simulated sensor and its checker, the packers, and long streams."""

import os
import struct

import pytest
import wire
from launch import Launch, has, run

REORDER = "! cudareorder sequence=u32be@0 payload-offset=8"
FAULTS = "loss=0.01 duplicate=0.02 disorder=300"


@pytest.mark.parametrize(
    "path",
    ["cpu-host", "cpu-pinned", "cpu-device", "cuda-host", "cuda-pinned", "cuda-device"],
    indirect=True,
)
@pytest.mark.parametrize("size", [1, 1206, 8000])
def test_every_fault_is_found(path, size):
    backend, memory = path
    result = run(
        *(
            f"daqiritestsrc num-packets=30720 restart-after=10240 payload-size={size} {FAULTS}",
            memory,
        ),
        *("! queue", REORDER, backend, "! queue ! daqiritestsink"),
    )
    made, found = result.stats("daqiritestsrc"), result.stats("cudareorder")
    assert 200 < made["lost"] < 400
    assert found["duplicate"] + found["late"] == made["duplicated"] > 400
    has(found, missing=made["lost"], resyncs=made["restarts"], stray=0)
    has(result.stats("daqiritestsink"), frames=30, missing=made["lost"])


def test_a_gpu_downstream_gets_pinned_packets(gpu):
    result = run("daqiritestsrc num-packets=9 ! queue ! tee", REORDER, "! fakesink")
    has(result.stats("daqiritestsrc"), memory="pinned")
    has(result.stats("cudareorder"), backend="cuda", memory="device")


def test_a_loop(path):
    backend, memory = path
    wraps = "sequence-modulus=16384"
    result = run(
        *(f"daqiritestsrc num-packets=102400 loop=16384 {FAULTS}", memory),
        *(REORDER, backend, wraps, "! daqiritestsink", wraps),
    )
    has(result.stats("daqiritestsink"), frames=100, missing=result.stats("daqiritestsrc")["lost"])


@pytest.mark.parametrize(("burst", "size"), [(1, 64), (300, 1000), (65536, 16), (1024, 8001)])
def test_bursts_that_are_always_ready(path, burst, size):
    """The GPU gets them in batches. The largest frames pass the CPU's cache."""
    backend, memory = path
    wraps = "sequence-modulus=32768"
    result = run(
        *(f"daqiritestsrc num-packets=131072 loop=32768 burst-size={burst}", memory),
        *(f"payload-size={size} {FAULTS}", REORDER, backend, wraps, "! daqiritestsink", wraps),
    )
    has(result.stats("daqiritestsink"), frames=128, missing=result.stats("daqiritestsrc")["lost"])


def test_a_seed_fixes_the_stream(tmp_path):
    streams = []
    for seed in (1, 1, 2):
        run(
            f"daqiritestsrc num-packets=999 {FAULTS} seed={seed} ! filesink location={tmp_path}/out"
        )
        streams.append((tmp_path / "out").read_bytes())
    assert streams[0] == streams[1] != streams[2]


@pytest.mark.parametrize("through", ["", REORDER + " packets-per-frame=2"])
def test_the_checker_finds_one_wrong_bit(tmp_path, through):
    run(f"daqiritestsrc num-packets=2 ! filesink location={tmp_path}/out")
    data = bytearray((tmp_path / "out").read_bytes())
    data[-1] ^= 1
    capture = wire.pcap(tmp_path / "a.pcap", map(wire.frame, [data[:1032], data[1032:]]))
    error = Launch(f"daqirisrc location={capture} {through} ! daqiritestsink").error
    assert ("Slot 1 of frame 0" if through else "not one from daqiritestsrc") in error


def test_unpacking_and_packing_change_nothing(path):
    backend, memory = path
    result = run(
        *("daqiritestsrc num-packets=10240", memory, "! daqiriunpack ! queue"),
        *("! daqiripack burst-size=100", memory, REORDER, backend, "! daqiritestsink"),
    )
    has(result.stats("daqiriunpack"), packets=10240)
    has(result.stats("daqiritestsink"), packets=10240, missing=0)


def test_a_stock_depayloader(tmp_path):
    rtp = [struct.pack(">BBHII", 0x80, 96, n, 2 * n, 1) + bytes([n] * 6) for n in range(9)]
    capture = wire.pcap(tmp_path / "a.pcap", map(wire.frame, rtp))
    caps = "application/x-rtp,media=audio,clock-rate=48000,encoding-name=L24,channels=1"
    sink = f"filesink location={tmp_path}/out"
    run(f"daqirisrc location={capture} ! daqiriunpack ! {caps} ! rtpL24depay ! {sink}")
    assert (tmp_path / "out").read_bytes() == b"".join(packet[12:] for packet in rtp)


def test_huge_pages_work_or_say_what_is_needed():
    result = Launch("daqiritestsrc num-packets=9 memory=huge ! daqiritestsink").wait()
    if result.process.returncode:
        assert "needs 128 pages of 2 MiB" in result.error
    else:
        has(result.stats("daqiritestsrc"), memory="huge")


def test_a_frame_above_a_gibibyte(path):
    backend, memory = path
    result = run(
        *("daqiritestsrc num-packets=100 payload-size=60000", memory),
        *(REORDER, backend, "packets-per-frame=20000 ! daqiritestsink"),
    )
    has(result.stats("daqiritestsink"), packets=100, missing=19900)


@pytest.mark.unsanitized
def test_memory_is_flat(path, tmp_path):
    backend, memory = path
    peaks = []
    for packets in (500_000, 5_000_000):
        with Launch(
            *(f"daqiritestsrc num-packets={packets} payload-size=80 {FAULTS}", memory),
            *(REORDER, backend, "packets-per-frame=128 window=8"),
            f"! filesink-gds location={tmp_path}/out overwrite=true buffer-size=4194304",
        ) as launch:
            _, status, usage = os.wait4(launch.process.pid, 0)
        assert status == 0
        assert launch.stats("filesinkgds")["frames"] >= packets // 128
        peaks.append(usage.ru_maxrss)
    (tmp_path / "out").unlink()
    print(f"Peak memory in KiB: {peaks}")
    assert peaks[1] < peaks[0] + 8 * 1024
