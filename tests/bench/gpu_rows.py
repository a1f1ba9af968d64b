"""Whole pipelines on a GPU."""

import subprocess
import time
from functools import cache, partial

from launch import free_port
from measure import (
    CORES,
    REORDER,
    Absent,
    Job,
    on_core,
    pipeline,
    program,
    rate,
    rounds,
    sender,
    show,
)

ON_GPU = f"{REORDER} backend=cuda"


@cache
def need_gpu():
    text = subprocess.check_output([program("kernel"), "upload"], text=True)
    if "because" in text:
        raise Absent(text.split("because ")[1].strip(".\n"))


def kernel():
    need_gpu()
    subprocess.run([program("kernel")], check=True)


def reorder(memory, size):
    """In Gb/s of payload. The loop is five times the GPU's cache."""
    loop = (256 << 20) // size // 1024 * 1024
    line = f"daqiritestsrc memory={memory} payload-size={size} loop={loop} disorder=63 {ON_GPU}"
    result = pipeline(f"{line} sequence-modulus={loop} ! fakesink", loop).result()
    assert result["cudareorder.missing"] == 0
    return rate(result, "cudareorder.placed") * size * 8 / 1e9


def device():
    need_gpu()
    for size, goal in (1024, 800), (8000, 3200):
        [rates] = rounds(partial(reorder, "device", size))
        show(f"From device memory, {size} bytes", "Gb/s", rates, least=goal)


def pinned():
    need_gpu()
    sizes = 1024, 8000
    *sides, copies = rounds(
        *(partial(reorder, "pinned", size) for size in sizes),
        lambda: Job(program("kernel"), "upload").result() * 8,
    )
    for size, rates in zip(sizes, sides, strict=True):
        show(f"From pinned memory, {size} bytes", "Gb/s", rates, copies, "a copy", least=0.95)


def latency():
    need_gpu()
    cases = {"pinned": "from pinned memory", "device": "from device memory"}
    cases["bare"] = "of two kernels alone"
    sides = rounds(*(lambda case=case: Job(program("latency"), case).result() for case in cases))
    for title, times in zip(cases.values(), sides, strict=True):
        show(f"Latency {title}, median", "us", [one[0] * 1e6 for one in times])
        show("  99th percentile", "us", [one[1] * 1e6 for one in times], most=50)


def receive(count, asked, into_one=False):
    """Gb/s, and the packets that were lost."""
    ports = [free_port() for _ in range(count)]
    sources = [
        f"daqirisrc uri=udp://127.0.0.1:{port} cpu-core={CORES[2 * i + 1]}"
        for i, port in enumerate(ports)
    ]
    if into_one:
        line = f"{sources[0]} {ON_GPU} name=frames lane=pad lanes=0-{count - 1}"
        line += " packets-per-frame=256 ! fakesink"
        line += "".join(f" {sources[i]} ! frames.sink_{i}" for i in range(1, count))
    else:
        line = " ".join(f"{each} {ON_GPU} packets-per-frame=256 ! fakesink" for each in sources)
    job = pipeline(line, seconds=2).ready()
    start = time.monotonic_ns() + 300_000_000
    senders = [
        sender("gso", port, 8000, asked / count, seconds=3, prefix=on_core(2 * i), start=start)
        for i, port in enumerate(ports)
    ]
    sent = [each.result() for each in senders]
    lost = sum(each["packets"] for each in sent) - job.result()["all.cudareorder.placed"]
    return sum(rate(each, "packets") for each in sent) * 8000 * 8 / 1e9, lost


def queues():
    need_gpu()
    if len(CORES) < 16:
        raise Absent("it needs 16 cores")
    paced = partial(receive, 7, 110e9)
    one, many, joined = rounds(partial(receive, 1, 0), paced, partial(paced, into_one=True))
    for title, side, goal in ("One UDP queue, unpaced", one, None), ("Seven queues", many, 100):
        show(f"{title}, 8000 bytes, into the GPU", "Gb/s", [each[0] for each in side], least=goal)
        show("  lost", "packets", [each[1] for each in side], most=0 if goal else None)
    rates, apart = ([each[0] for each in side] for side in (joined, many))
    show("Seven queues into one frame", "Gb/s", rates, apart, "into seven", least=0.9)
    show("  lost", "packets", [each[1] for each in joined], most=0)
