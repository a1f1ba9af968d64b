"""Measures the rows that are named, or all. docs/reference/performance.md gives the methods."""

import sys

import delivery_rows as delivery
import gpu_rows as gpu
import host_rows as host
import layout_rows as real
import network_rows as net
import processing_rows as dsp
from measure import Absent

ROWS = [gpu.kernel, gpu.device, gpu.pinned, gpu.latency, gpu.queues]
ROWS += [real.headers, real.split, real.inputs, real.formats, real.small_gpu]
ROWS += [dsp.calibrate, dsp.arrange, dsp.channelize, dsp.chains, dsp.processing_cpu]
ROWS += [real.headers_cpu, real.small, host.tracker, host.cpu, host.disk, host.growth]
ROWS += [host.page]
ROWS += [net.udp, net.udpsrc, net.spead, net.dpdk, net.checksums, net.xdp, net.pacing, net.quiet]
ROWS += [net.packetize, delivery.compress, delivery.hdf5, delivery.compress_gpu, delivery.chunks]
rows = {row.__name__.replace("_", "-"): row for row in ROWS}

if unknown := set(sys.argv[1:]) - set(rows):
    sys.exit(f"There is no row {unknown.pop()}. Choose from: {' '.join(rows)}")
for name in sys.argv[1:] or rows:
    try:
        rows[name]()
    except Absent as reason:
        print(f"{name} is not measured, because {reason}.", flush=True)
