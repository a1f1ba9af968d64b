"""The rows that need neither a network nor a GPU."""

import contextlib
import json
import shutil
import socket
import subprocess
import time
import urllib.request
from functools import partial

from launch import BUILD, free_port, has, run
from measure import REORDER, Absent, Job, on_core, pipeline, program, rate, rounds, show
from skips import is_built


def tracker():
    [rates] = rounds(lambda: Job(*on_core(1), program("tracker")).result() / 1e6)
    show("The tracker, shuffled, 1% loss", "Mpps", rates, least=150)


def reorder_on_cpu(size, samples, out):
    """256 MiB of packets, into frames of 64 MiB."""
    slots = (64 << 20) // out
    loop = (256 << 20) // size // slots * slots
    line = f"daqiritestsrc payload-size={size} loop={loop} disorder=63 {REORDER} backend=cpu"
    line += f" sequence-modulus={loop} packets-per-frame={slots}"
    line += f" input-format={samples} output-format=f32" if samples else ""
    result = pipeline(f"{line} ! fakesink", loop, prefix=on_core(1)).result()
    assert result["cudareorder.missing"] == 0
    return rate(result, "cudareorder.placed") * out / 1e9


def copy(size):
    return Job(*on_core(1), program("memcpy"), size).result() / 1e9


def cpu():
    for samples, bits in ("", 32), ("s8", 8), ("s12be", 12), ("s16be", 16):
        for size in 1024, 8000:
            size -= size % 3 if bits == 12 else 0
            out = size * 32 // bits
            sides = rounds(partial(reorder_on_cpu, size, samples, out), partial(copy, out))
            title = (
                f"CPU reorder, {size} bytes, {f'{samples} to f32' if samples else 'unconverted'}"
            )
            show(title, "GB/s of output", *sides, "memcpy", least=0.8 if samples else 0.9)


def disk():
    file, packets = BUILD / "bench.raw", 2 << 20
    if not shutil.which("fio"):
        raise Absent("there is no fio")

    def ours():
        line = f"daqiritestsrc loop=16384 num-packets={packets} {REORDER} sequence-modulus=16384"
        result = pipeline(f"{line} backend=cpu ! filesink-gds location={file}", seconds=0).result()
        check = run(f"filesrc-gds location={file} ! daqiritestsink sequence-modulus=16384")
        has(check.stats("daqiritestsink"), packets=packets)
        for each in BUILD.glob("bench.raw*"):
            each.unlink()
        return result["all.filesink-gds.bytes"] / result["all.seconds"] / 1e6

    def fio():
        options = f"name=peer filename={file} size={packets}k rw=write bs=4m direct=1 iodepth=8"
        options += " ioengine=io_uring end_fsync=1 unlink=1 output-format=json"
        text = subprocess.check_output(["fio", *(f"--{option}" for option in options.split())])
        return json.loads(text)["jobs"][0]["write"]["bw_bytes"] / 1e6

    show("filesink-gds, 2 GiB", "MB/s", *rounds(ours, fio), "fio", least=0.95)


def growth():
    def stream(packets):
        line = f"daqiritestsrc num-packets={packets} loss=0.01 duplicate=0.01 disorder=100"
        return pipeline(f"{line} {REORDER} backend=cpu ! fakesink", 2**31, seconds=0).result()

    long, short = rounds(partial(stream, 5_000_000), partial(stream, 500_000))
    for name, unit, scale, most in ("all.seconds", "s", 1, 11), ("memory", "MB", 1e6, 1.1):
        sides = ([result[name] / scale for result in side] for side in (long, short))
        show("5 million packets", unit, *sides, "a tenth of them", most=most)


def watch_page(job, url):
    """Asks as an open page does, until the run ends. Returns how many different frames it got."""
    get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    headers, turn = set(), 0
    while job.process.poll() is None:
        with contextlib.suppress(OSError):
            headers.add(get(f"{url}/frame?element=order", timeout=10).read().partition(b"\n")[0])
            if turn % 4 == 0:
                get(f"{url}/state", timeout=10).read()
        turn += 1
        time.sleep(0.25)
    return len(headers - {b""})


def page():
    """Pictures of 2 MiB as fast as they can be made, with the live page open and with no server."""
    if not is_built("metrics"):
        raise Absent("this build has no metrics")
    file = BUILD / "bench.pipeline"
    line = f"daqiritestsrc payload-size=8192 loop=16384 {REORDER} name=order sequence-modulus=16384"
    line += " backend=cpu packets-per-frame=256 input-format=u16le shape=1024x1024 ! fakesink"
    file.write_text(line)

    def stream(is_watched):
        port = free_port(socket.SOCK_STREAM)
        options = [f"--metrics={port}"] if is_watched else []
        job = Job("gst-daqiri", "run", file, "--json", "--seconds=4", "--interval=60", *options)
        assert not is_watched or watch_page(job, f"http://127.0.0.1:{port}") > 1
        return job.result()["elements"]["daqiritestsrc0"]["bits-per-second"] / 8e9

    sides = rounds(partial(stream, True), partial(stream, False))
    file.unlink()
    show("Reordering with the live page open", "GB/s", *sides, "without it", least=0.98)
