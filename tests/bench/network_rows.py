"""The rows on loopback, veth and net_null."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from launch import free_port
from measure import (
    REORDER,
    RING,
    SECONDS,
    Absent,
    Job,
    fed,
    on_core,
    pipeline,
    program,
    rate,
    rounds,
    sender,
    show,
)
from network import NEAR, Network
from recordings import send

ON_CPU = f"{REORDER} backend=cpu"


def listener(rest, source="daqirisrc uri=udp://127.0.0.1:"):
    return lambda port: pipeline(f"{source}{port} {rest} ! fakesink", prefix=on_core(1))


def bare(port):
    return Job(*on_core(1), program("udp"), "receive", "127.0.0.1", port, SECONDS)


def flood(receiver, size):
    return fed(receiver, "gso", size)[0]


def mpps(results, counter):
    return [rate(result, counter) / 1e6 for result in results]


def costs(results, counter):
    return [result["cpu"] / result[counter] * 1e9 for result in results]


def udp():
    for size in 1024, 8000:
        ours, peer = rounds(partial(flood, listener(""), size), partial(flood, bare, size))
        sides = mpps(ours, "daqirisrc.packets"), mpps(peer, "packets")
        show(f"daqirisrc, {size} bytes", "Mpps", *sides, "recvmmsg with GRO", least=0.9)
        show(
            "  at a cost of",
            "ns a packet",
            costs(ours, "daqirisrc.packets"),
            costs(peer, "packets"),
            "its",
        )


def udpsrc():
    stock = listener("buffer-size=67108864", "udpsrc address=127.0.0.1 port=")
    ours, peer = rounds(partial(flood, listener(ON_CPU), 1024), partial(flood, stock, 1024))
    sides = mpps(ours, "cudareorder.placed"), mpps(peer, "fakesink.rendered")
    show("daqirisrc and cudareorder on one core", "Mpps", *sides, "udpsrc", least=10)
    each = [1000 * result["allocations"] / result["cudareorder.placed"] for result in ours]
    show("Its allocations", "in 1,000 packets", each, most=50)


def without_loss(receiver, prefix, counter, size):
    """Gb/s, nanoseconds of CPU a packet, and whether the sender could go no faster."""
    low, high, best = 0, None, (0, 0, False)
    for _ in range(5):
        asked = (low + high) / 2 if high else 0
        got, sent = fed(receiver, "spead", size, rate=asked, seconds=2)
        reached = rate(sent, "packets") * size * 8
        if got[prefix + counter] < sent["packets"]:
            high = reached
            continue
        low, best = reached, (reached / 1e9, got[f"{prefix}cpu"] / sent["packets"] * 1e9, not high)
        if not high:
            break
    return best


def spead():
    def theirs(size, port):
        return Job(*on_core(1), sys.executable, Path(__file__).with_name("spead.py"), port, size)

    if subprocess.run([sys.executable, "-c", "import spead2"], capture_output=True).returncode:
        raise Absent("there is no spead2")
    for size in 1024, 8000:
        heaps = "! cudareorder backend=cpu frame=u48be@10 byte-offset=u48be@26 payload-offset=48"
        heaps += f" payload-size={size} frame-size={1024 * size}"
        sides = rounds(
            partial(without_loss, listener(heaps), "all.", "cudareorder.placed", size),
            partial(without_loss, partial(theirs, size), "", "packets", size),
        )
        rates, times, limits = ([[one[i] for one in side] for side in sides] for i in range(3))
        title = f"SPEAD heaps without loss, {size} bytes"
        show(title, "Gb/s", *rates, "spead2", least=1.5)
        show("  or", "ns of CPU a packet", *times, "spead2", most=0.667)
        print("  Rounds in which the sender was the limit, for each:", *map(sum, limits))


def dpdk():
    if os.geteuid() or not shutil.which("dpdk-testpmd"):
        raise Absent("it needs root and dpdk-testpmd")

    def ours():
        line = "daqirisrc uri=dpdk://net_null0 poll=busy ! fakesink"
        result = pipeline(line, 2**31, prefix=on_core(1), runner="dpdk").result()
        assert result["daqirisrc.dropped"] == 0
        return rate(result, "daqirisrc.packets") / 1e6

    def testpmd():
        cores = ",".join(str(on_core(number)[-1]) for number in range(2))
        command = f"timeout -s INT 4 dpdk-testpmd -l {cores} --no-huge -m 512 --no-pci"
        command += " --no-shconf --no-telemetry --vdev net_null0 --"
        command += " --forward-mode=rxonly --total-num-mbufs=16384 --stats-period=1"
        text = subprocess.run(command.split(), capture_output=True, text=True).stdout
        return max(map(int, re.findall(r"Rx-pps: +(\d+)", text))) / 1e6

    show("daqirisrc on net_null", "Mpps", *rounds(ours, testpmd), "dpdk-testpmd", least=0.85)


def checksums():
    """net_null gives no verdict, so software sums every byte. Nothing else reads the payloads."""
    if os.geteuid():
        raise Absent("it needs root")

    def cost(size, verify):
        frame = size + 42
        line = f"daqirisrc uri=dpdk://net_null0,size={frame} poll=busy verify-checksums={verify}"
        prefix = ["env", f"DAQIRI_BENCH_FRAME={frame}", *on_core(1)]
        result = pipeline(f"{line} ! fakesink", 2**31, prefix=prefix, runner="dpdk").result()
        assert result["daqirisrc.dropped"] == 0
        return 1e9 / rate(result, "daqirisrc.packets")

    for size in 64, 1024, 8000:
        sides = rounds(partial(cost, size, "true"), partial(cost, size, "false"))
        show(f"Checksums in software, {size} bytes", "ns a packet", *sides, "without")


def xdp():
    """On veth the kernel's share of receiving runs on the sender's core, so both sides count."""
    if os.geteuid():
        raise Absent("it needs root")

    def cost(net, source):
        line = f"daqirisrc {source} ! fakesink"
        job = pipeline(line, prefix=[*net.near.prefix, *on_core(1)]).ready()
        far = [*net.far.prefix, *on_core(0)]
        sent = sender("plain", 4096, 1024, rate=1.5e9, host=NEAR, prefix=far).result()
        got = job.result()
        assert got["all.daqirisrc.packets"] > 0.99 * sent["packets"]
        own = got["cpu"] / got["daqirisrc.packets"] * 1e9
        return own, own + sent["cpu"] / sent["packets"] * 1e9

    with tempfile.TemporaryDirectory() as folder, Network(Path(folder)) as net:
        net.tap.close()
        sides = rounds(
            partial(cost, net, "uri=xdp://near flows=udp-dst=4096"),
            partial(cost, net, f"uri=udp://{NEAR}:4096 gro=false"),
        )
    for i, title in enumerate(("AF_XDP on veth, the receiver", "  with the sender")):
        times = ([one[i] for one in side] for side in sides)
        show(title, "ns of CPU a packet", *times, "UDP", most=1)


def pacing():
    def error(asked):
        receiver = bare(port := free_port()).ready()
        line = f"daqiritestsrc loop=512 burst-size=64 num-packets={int(asked * 1.8 / 8 / 1032)}"
        line += f" ! daqirisink uri=udp://127.0.0.1:{port} rate={asked}"
        pipeline(line, seconds=0, prefix=on_core(0)).result()
        return abs(rate(receiver.result(), "bytes") * 8 / asked - 1) * 100

    for asked in 1e7, 1e9, 1e10:
        [errors] = rounds(partial(error, asked))
        show(f"Pacing at {asked / 1e9:g} Gb/s", "% off", errors, most=1)


def packetize():
    """Both sides write each packet that they send. imagefreeze repeats one frame at no cost."""

    def sent(line):
        link = f"uri=udp://127.0.0.1:{free_port()}"
        drain = f"daqirisrc {link} ! filesink-gds location=/dev/null"
        receiver = pipeline(drain, seconds=0.1, prefix=on_core(1)).ready()
        result = pipeline(f"{line} ! daqirisink {link}", seconds=0, prefix=on_core(0)).result()
        receiver.result()
        return result["all.daqirisink.packets"] / result["all.seconds"] / 1e6

    headers = {
        "a counter": "header=0000000064717473 sequence=u32be@0",
        "DIFI's header": f"header=18e0{'00' * 26} packet-length=u16be@2*4 sequence=u8@1.0-3"
        " time=u32be@16*1000000000000+u64be@20 time-unit=1e-12 start-time=now sample-rate=1e9",
    }
    for size, (name, header) in itertools.product((1024, 8000), headers.items()):
        frames = 2**32 // (RING * size)
        image = f"video/x-raw,format=GRAY8,width={size},height={RING}"
        line = (
            f"videotestsrc num-buffers=1 pattern=snow ! {image} ! imagefreeze num-buffers={frames}"
        )
        line += f" ! daqiripacketize assume-valid=true pace=false payload-size={size} {header}"
        sensor = f"daqiritestsrc payload-size={size} num-packets={frames * RING}"
        ours, peer, looped = rounds(
            partial(sent, line), partial(sent, sensor), partial(sent, f"{sensor} loop={RING}")
        )
        show(
            f"daqiripacketize with {name}, {size} bytes",
            "Mpps",
            ours,
            peer,
            "daqiritestsrc",
            least=0.8,
        )
        show("  beside packets that are made beforehand", "Mpps", ours, looped, "with loop")


def quiet():
    def idle():
        line = f"daqirisrc uri=udp://127.0.0.1:{(port := free_port())} ! cudareorder backend=cpu"
        job = pipeline(f"{line} packets-per-frame=1 ! filesink-gds location=/dev/null", seconds=2)
        job.ready()
        # A single packet would be held for a second, because it may not belong to the stream.
        send(port, range(8))
        result = job.result()
        return max(rate(result, "cpu"), 0) * 100, (result["first-buffer"] - job.began) * 1000

    [results] = rounds(idle)
    show("A quiet link", "% of a core", [result[0] for result in results], most=2)
    show("From exec to the first frame", "ms", [result[1] for result in results], most=200)
