"""Reordering with real header layouts. Each figure is the median of a run's laps."""

import statistics
import time
from functools import partial

import layouts
from gpu_rows import need_gpu
from launch import BUILD, has, run
from measure import REORDER, Job, on_core, pipeline, program, rounds, show


def laps(layout, memory, threads=1):
    """In Mpps."""
    prefix = on_core(1) if memory == "host" else ()
    job = Job(*prefix, program("layouts"), *layout.arguments(memory, threads))
    return [rate / 1e6 for rate in job.result()]


def mpps(*arguments):
    return statistics.median(laps(*arguments))


def headers():
    need_gpu()
    for size, goal in (1024, 200), (256, 390):
        for layout in layouts.plain(size), *layouts.shipped(size):
            title = f"{layout.pipeline}, {layout.size} bytes, from device memory"
            show(title, "Mpps", laps(layout, "device"), least=goal)


def beside_plain(memory, size):
    """O-RAN's samples are also decompressed, so its plain counter has the same ones."""
    shipped = layouts.shipped(size)
    compressed = layouts.plain(next(each.size for each in shipped if each.pipeline == "oran"))
    compressed.more = "input-format=bfp9 complex=true output-format=f32"
    all_layouts = layouts.plain(size), compressed, *shipped
    plain, with_bfp, *others = rounds(*(partial(mpps, layout, memory) for layout in all_layouts))
    for layout, rates in zip(shipped, others, strict=True):
        title = f"{layout.pipeline}, {layout.size} bytes"
        peer = with_bfp if layout.pipeline == "oran" else plain
        show(title, "Mpps", rates, peer, "a plain counter", least=0.7)


def split():
    need_gpu()
    beside_plain("split", 1024)


def headers_cpu():
    beside_plain("host", 64)


def inputs():
    need_gpu()
    four, one = layouts.jungfrau(1024, 4), layouts.jungfrau(1024)
    sides = rounds(partial(mpps, four, "split", 4), partial(mpps, one, "split"))
    show("Four inputs into one frame, headers on the host", "Mpps", *sides, "one input", least=3)


def formats():
    """In GB/s of samples read plus output written."""
    need_gpu()

    def moved(samples, is_by_bytes):
        output = 1008 // 28 * 24 * 4 if samples == "bfp9" else 1008 // 3 * 2 * 4
        return mpps(layouts.converted(samples, is_by_bytes), "device") * (1008 + output) / 1e3

    cases = [(samples, by) for samples in ("s12be", "u12packed", "bfp9") for by in (False, True)]
    slots, *others = rounds(*(partial(moved, *case) for case in cases))
    for (samples, is_by_bytes), rates in zip(cases[1:], others, strict=True):
        title = f"{samples} to f32, {'placed by byte' if is_by_bytes else 'in slots'}"
        show(title, "GB/s", rates, slots, "s12be in slots", least=0.8)


def one_packet_frames(title, measure, goal=None):
    sides = rounds(partial(measure, 1), partial(measure, 1024))
    show(f"Frames of one packet, {title}", "Mpps", *sides, "of 1,024", least=goal)


def record(slots):
    file, packets = BUILD / "bench.raw", 1 << 19
    line = f"daqiritestsrc loop=16384 num-packets={packets} {REORDER} sequence-modulus=16384"
    line += f" packets-per-frame={slots} backend=cpu ! filesink-gds location={file}"
    result = pipeline(line, seconds=0).result()
    check = run(f"filesrc-gds location={file} ! daqiritestsink sequence-modulus=16384")
    has(check.stats("daqiritestsink"), packets=packets)
    for each in BUILD.glob("bench.raw*"):
        each.unlink()
    return packets / result["all.seconds"] / 1e6


def bare_buffers():
    """How fast GStreamer itself makes buffers and pushes them, in millions a second."""
    count, began = 4 << 20, time.monotonic()
    line = f"fakesrc num-buffers={count} sizetype=fixed sizemax=1024 ! fakesink"
    run(line, prefix=list(map(str, on_core(1))))
    return count / (time.monotonic() - began) / 1e6


def small():
    show("fakesrc into fakesink", "million buffers a second", *rounds(bare_buffers))
    one_packet_frames("on the CPU", lambda slots: mpps(layouts.plain(1024, slots), "host"), 0.25)
    one_packet_frames("to disk", record)


def small_gpu():
    need_gpu()
    one_packet_frames("on the GPU", lambda slots: mpps(layouts.plain(1024, slots), "device"))
