"""What the RoCE tests share: the checker, a recorder of rings, and an FPGA's packets."""

import contextlib
import random
import re
import socket
import struct
import subprocess
import zlib

from launch import Launch, program, read_frames

FIRST, MIDDLE, LAST, LAST_IMMEDIATE, ONLY, ONLY_IMMEDIATE = range(0x26, 0x2C)
SENSOR = "daqiritestsrc num-packets=2048 loss=0.02 disorder=9"
REORDER = "! cudareorder sequence=u32be@0 payload-offset=8 packets-per-frame=70"
# It spares ARP and the connection manager (queue pair 1), which try only a few times.
RANDOM_LOSS = f"""qdisc add dev {{0}} root handle 1: prio bands 2 priomap {"0 " * 16}
qdisc add dev {{0}} parent 1:2 netem limit 99999 loss 3%
filter add dev {{0}} protocol ip prio 1 u32 match u32 1 0xffffff at 32 flowid 1:1
filter add dev {{0}} protocol ip prio 2 u32 match u32 0 0 flowid 1:2"""
# Of the short messages, whose opcode is 4, only every fifth try gets through.
MOST_SENDS_ARE_LOST = """qdisc add dev {0} root handle 1: prio
filter add dev {0} protocol ip u32 match u8 4 0xff at 28 action gact drop random determ pass 5"""
# The good state loses all and is left at once. The bad one loses nothing and is never left.
FIRST_IS_LOST = "qdisc add dev {0} root netem loss gemodel 100% 0% 0% 100%"


def check(sink, source, sizes, prefix=()):
    """Carries random buffers and compares them. Gives the counters of the sink and the source."""
    log = program("check-roce", sink, source, *sizes.split(), prefix=prefix)
    return log.stats("roceasink"), log.stats("roceasrc")


@contextlib.contextmanager
def queueing(commands, *links, prefix=()):
    """Applies tc's commands to each link for a while, and asserts that something was lost."""

    def tc(text):
        lines = "".join(text.format(link) + "\n" for link in links)
        return subprocess.check_output([*prefix, "tc", "-s", "-batch", "-"], input=lines, text=True)

    tc(commands)
    try:
        yield
    finally:
        counts = tc("qdisc show dev {0}\nqdisc del dev {0} root")
    assert re.search("dropped [1-9]", counts), counts


def noise(path, size):
    path.write_bytes(random.Random(size).randbytes(size))
    return path


def described(location):
    """The frames of a recording, with all that a link must keep."""
    return [(f["index"], f["empty"], f["data"]) for f in read_frames(location)]


class RingRecorder(Launch):
    def __init__(self, location, *properties, **options):
        sink = "! queue ! filesink-gds", {"location": location}
        super().__init__("roceasrc", *properties, *sink, **options)
        self.location = location
        message = re.search("daqiri-ring, (.*);", self.playing().text)[1]
        self.ring = dict(re.findall(r"([\w-]+)=\(\w+\)([^,]+)", message))

    def told(self, *names):
        return {name: self.ring[name] for name in names}

    def finish(self):
        self.frames, self.counters = read_frames(self.ok().location), self.stats("roceasrc")
        return self


def assert_true_or_marked(frames, data, size):
    """Each slot has the bytes that were sent for its frame, or is zero and marked."""
    for frame in frames:
        sent = bytearray(data[frame["index"] * size :][:size])
        for slot in frame["empty"]:
            sent[slot * 128 : slot * 128 + 128] = bytes(len(sent[slot * 128 : slot * 128 + 128]))
        assert frame["data"] == sent, frame["index"]


def icrc(packet, source, destination, ident=0):
    """For IPv4 with Don't Fragment, by annex A17 of the InfiniBand specification."""
    size = 8 + len(packet) + 4
    ip = struct.pack(">BBHHHBBH", 0x45, 255, 20 + size, ident, 0x4000, 255, 17, 0xFFFF)
    ip += socket.inet_aton(source[0]) + socket.inet_aton(destination[0])
    udp = struct.pack(">HHHH", source[1], destination[1], size, 0xFFFF)
    masked = b"\xff" * 8 + ip + udp + packet[:4] + b"\xff" + packet[5:]
    return struct.pack("<I", zlib.crc32(masked))


class Board:
    """Makes the packets of a Sensor Bridge, without their ICRC."""

    def __init__(self, frame_size, pages=16, bits=12, qp=2, rkey=0, base=0, psn=0):
        self.aligned = -(-frame_size // 128) * 128
        self.pages, self.bits, self.qp, self.rkey, self.base = pages, bits, qp, rkey, base
        self.psn, self.number = psn, 0

    def packet(self, opcode, data, address=0, total=None, immediate=0):
        pad = -len(data) % 4
        head = struct.pack(">BBHII", opcode, pad << 4, 0xFFFF, self.qp, self.psn)
        if opcode in (FIRST, ONLY, ONLY_IMMEDIATE):
            head += struct.pack(">QII", self.base + address, self.rkey, total or len(data))
        if opcode in (LAST_IMMEDIATE, ONLY_IMMEDIATE):
            head += struct.pack(">I", immediate)
        self.psn = (self.psn + 1) % 2**24
        return head + data + bytes(pad)

    def frame(self, data, piece=1408):
        page = self.number % self.pages
        start = page * (self.aligned + 128)
        offsets = range(0, len(data), piece)
        packets = [self.packet(ONLY, data[i : i + piece], start + i) for i in offsets]
        fields = self.psn, 1700000000, self.number, len(data), self.number % 65536
        trailer = struct.pack(">4xI4xQIQ2xH92x", *fields)
        immediate = (self.psn << self.bits | page) % 2**32
        self.number += 1
        return [*packets, self.packet(ONLY_IMMEDIATE, trailer, start + self.aligned, 0, immediate)]
