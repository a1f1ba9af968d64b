"""Writes each target's seeds to FOLDER/TARGET/, and words for it to try to FOLDER/TARGET.dict."""

import itertools
import re
import struct
import sys
from pathlib import Path

import cbor2
import wire
from pcapng import Section

ROOT = Path(__file__).parents[2]
PORT = 4096


def captures():
    frames = [wire.frame(b"a"), wire.frame(bytes(600))]
    for order, piece in itertools.product("<>", (0, 6, 200)):
        one = Section(order)
        blocks = [one.header(), one.interface(snap=64), one.interface(wire.RAW, 0, 0x8A, -5)]
        blocks += [one.interface(resolution=12), one.others(), one.simple(frames[1], 64)]
        blocks += [one.enhanced(frames[0], 1, 1 << 50), one.obsolete(frames[1], 2, 9)]
        blocks += [Section().header(), Section().interface(), Section().enhanced(frames[0])]
        yield bytes([piece]) + b"".join(blocks)
        for magic, more in ((0xA1B2C3D4, 0), (0xA1B23C4D, 0), (0xA1B2CD34, 8)):
            records = (one.pack("4I", 1, 2, len(f), len(f)) + bytes(more) + f for f in frames * 2)
            yield bytes([piece]) + one.pack("IHH8xII", magic, 2, 4, 0, 1) + b"".join(records)


def packets():
    datagram = wire.udp(bytes(range(64)), destination=PORT)
    summed, wrong = wire.checksummed(datagram), wire.with_checksum(datagram, 1)
    options = struct.pack("BB6x", wire.UDP, 0)
    streams = [
        [(wire.IPV4, wire.ipv4(datagram))] * 2,
        [(wire.IPV4, wire.ipv4(each)) for each in (wrong, summed, summed, summed, wrong)],
        [(wire.IPV4, wire.ipv4(each)) for each in (wrong, wire.unfilled(datagram), wrong)],
        [(wire.IPV4, wire.ipv4(datagram, options=bytes(8)))],
        [(wire.IPV6, wire.ipv6(options + datagram, following=60))],
        [(0xAEFE, struct.pack(">BBHH3xBBHH", 0x11, 0, 2, 7, 0x10, 0, 2, 7))],
        [
            (wire.IPV4, wire.ipv4(summed[at : at + 24], ident=0, offset=at, more=at < 48))
            for at in (48, 24, 0)
        ],
        [(wire.IPV6, wire.ipv6_fragment(datagram[at : at + 40], at, at == 0)) for at in (0, 40)],
    ]

    def tunnels(kind, body):
        inner = wire.ethernet(body, kind, tags=[0x8100])
        vxlan = wire.udp(struct.pack(">II", 8 << 24, 5 << 8) + inner, destination=4789)
        return [
            [wire.ipv4(vxlan)],
            [wire.ipv4(vxlan[:64], more=True), wire.ipv4(vxlan[64:], offset=64)],
            [wire.ipv4(struct.pack(">HH8x", 0xA000, kind) + body, protocol=47)],
            [wire.ipv4(struct.pack(">HHI", 0x2000, 0x6558, 1) + inner, protocol=47)],
        ]

    def seed(link, rules, frames, flags=0):
        return bytes([link, rules]) + b"".join(
            struct.pack("<BH", flags, len(f)) + f for f in frames
        )

    for stream in streams:
        for rules in range(4):
            tags = [0x8100] * (rules % 2)
            yield seed(64, rules, [wire.ethernet(body, kind, tags) for kind, body in stream])
        yield seed(1, 0, [bytes(14) + kind.to_bytes(2, "big") + body for kind, body in stream])
        yield seed(3, 0, [body for _, body in stream])
        for way, rules in itertools.product(range(4), (4, 5)):
            yield seed(0, rules, [wire.ethernet(p) for part in stream for p in tunnels(*part)[way]])
        yield seed(0, 4, [tunnels(*part)[0][0][28:] for part in stream], flags=32)


def rules():
    for field in ("u8@1.0-3", "u48be@0x10", "u64le@3.7", "u24be@62"):
        yield b"\0" + field.encode()
    yield b"\1udp-dst=4096-4199,udp-src=1-5,ip-src=192.0.2.0/24,queue=0-3;ecpri-id=7,ecpri-type=0"
    yield b"\1decap=vxlan,tunnel-id=5,outer-dst=2001:db8::/32,u32be@4=1/0xff,id=9;raw,vlan=5,drop"
    yield b"\2frame=u8@0\nbyte_offset=u32be@4\nframe_size=100\npayload_size=16\nfirst_size=8"
    for file in sorted((ROOT / "pipelines").iterdir()):
        text = re.sub(r"\$\{\w+:-([^}]*)\}|#.*", r"\1", file.read_text())
        words = text.partition("cudareorder")[2].partition("!")[0].split()
        named = [re.sub(r"^[\w-]+", lambda name: name[0].replace("-", "_"), w) for w in words]
        yield "\n".join(["\2", *named, "payload_size=1200"]).encode()


def tracker():
    def send(count, change=1):
        return [8 * (count - 1), change % 256]

    def move(change):
        return [1, change % 256]

    push, lanes, next_frame = [5 + 8 * 3, 0], [4 + 8, 1] * 9, [2, 1]
    silence, other_sender, again = [5 + 8 * 21, 90], [5, 1], [6 + 8 * 20, 30]
    steps = [
        send(20) + move(2) + send(9) + push + move(-12) + send(5) + move(100) + send(30),
        send(32) + move(-30) + send(5) + push + send(32) + [15, 0] + send(5, -1),
        (send(8) + next_frame) * 4 + (send(8, 6) + next_frame) * 3,
        lanes + push + move(-7) + lanes,
        send(32) * 3 + silence + move(-90) + send(20) + other_sender + again + silence + again,
    ]
    # Flags, sequence, step, modulus, frame, lanes and shard.
    fields = [(0, s, 0, 0, 0, 0, 0) for s in (0, 1, 3, 4, 6, 10)]
    fields += [(0, 2, 2, 4, 0, 0, 0), (6, 0, 0, 0, 0, 1, 1), (0, 0, 0, 0, 1, 0, 0)]
    fields += [(1, 1, 0, 0, 2, 0, 0), (0, 4, 0, 0, 3, 1, 2)]
    for i, (chosen, sent) in enumerate(itertools.product(fields, steps)):
        flags = (0, 1, 2, 192, 4, 200, 0, 16, 32)[i % 9]
        window = [] if flags & 64 else [3]
        resync = [] if flags & 128 else [9]
        # The further settings, the step of the frame numbers, and the inputs.
        further = [(0, 0, 24, 2, 40, 4, 64)[i % 7], *[0] * bool(chosen[4]), i % 3]
        yield bytes([*chosen, flags, 7, *window, 4, *resync, *further, *sent])


def pipeline():
    yield from (file.read_bytes() for file in sorted((ROOT / "pipelines").iterdir()))
    yield b"""fakesrc num-buffers=${N:-0x10} sizetype=fixed format=time name=a # A comment
      ! audio/x-raw,rate=${RANKS},f="x" ! tee name=t t. ! queue2 high-watermark=0.5 ! fakesink
      t.src_1 ! identity drop-probability=0.1 drop-buffer-flags=gap ts-offset=-5 ! fakesink"""
    yield b"""bin.( name=b f::silent=true filesrc name=s location="${RANK}" ! fakesink name=f )
      ( fakesrc ! capsfilter caps='a/b,c=(int){1,2}' : input-selector ! output-selector )"""
    yield b"""gst-launch-1.0 -v file:///a \\! .sink tee name=t t.src_0, src_1 '!' f.sink_0,sink_1
      funnel "name=f" : a/b,c="{1,2}" : bin. \\( queue max-size-time=-1 ! file://${RANKS} \\)"""


def yaml():
    yield from (file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.yaml")))


def roce():
    def record(kind, body, cargo=0, flags=1):
        return struct.pack(">BBHI", kind, cargo, flags, len(body)) + body

    buffer = struct.pack(">7Q3I", 700, *range(6), 1, 0, 3) + b"a/b"
    sensor_part = struct.pack(">QHHIqddqdd", 9, 2, 1, 2, -4, 1e9, 0, 4, 2e9, 1e6)
    sensor_part += struct.pack(">64sBQBQ", b"bunch", 1, 7, 0, 0)
    records = [
        record(1, buffer),
        record(1, buffer + struct.pack(">QQIQQ", 1, 2, 70, 5, 1), cargo=1),
        record(
            1, buffer + struct.pack(">I" + "QIHH" * 2, 2, 5, 300, 42, 0, 6, 400, 42, 1), cargo=2
        ),
        record(2, bytes(8)) + record(3, bytes(20)) + record(4, bytes(25)) + record(5, b"full"),
        record(1, buffer + struct.pack(">QQIQ", 1, 2, 7, 5) + sensor_part, cargo=1, flags=8),
    ]
    for end, sent in enumerate(records):
        yield bytes([end]) + struct.pack(">4s4BIQ", b"GDQR", 1, end < 2, 2, 0, 4, 512) + sent


def fpga():
    ten, lose, back = 9 * 8, 1, 2
    steps = [
        [ten, lose, ten, lose + 16, ten, back + 8, ten],
        [ten, 5, 8, 0, 24, 13, 8, 29, 8, 0, ten, 4, 20, 1, ten, 14, 0, 0, 1, ten],
    ]
    for flags, size, sent in itertools.product((0, 4, 31), range(6), steps):
        yield bytes([flags, size, 2, size, flags, *sent])


def recordings():
    readers = {".jsonl": 0, ".sigmf-meta": 1, ".npy": 2, ".dada": 3, ".fil": 4}
    for file, size in itertools.product(
        sorted((ROOT / "tests/system/record/released").iterdir()), (0, 1, 5)
    ):
        if file.suffix in readers:
            yield bytes([readers[file.suffix], size, 0]) + file.read_bytes()
    header = b"{'descr': '<c8', 'fortran_order': False, 'shape': (2L, 1, 2), }\n"
    yield b"\2\1\0\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header
    yield b"""\1\4\0{"global":{"core:datatype":"cf32_le","core:sample_rate":1e6,"core:offset":5,
      "core:dataset":"input.sigmf-data",
      "core:num_channels":2,"core:trailing_bytes":3},"captures":[{"core:sample_start":5},
      {"core:sample_start":99,"core:header_bytes":4,"core:datetime":"2020-01-01T00:00:00.5Z"}]}"""
    yield b"""\1\4\0{"global":{"core:datatype":"ci8","core:sample_rate":1e3},"captures":[
      {"core:sample_start":0,"core:datetime":"1970-01-01T00:00:00Z","daqiri:clock":"sensor"},
      {"core:sample_start":9,"core:frequency":1e9,"daqiri:sample_rate":2,"daqiri:retune":true}]}"""
    yield (
        b'\0\0\0{"format":"gst-daqiri-index","version":1}\n'
        b'{"index":0,"offset":0,"size":32,"slots":4,"time":1,"holes":[],"sensor-time":0,'
        b'"fields":{"a":[7,null],"b":[18446744073709551615,0]},"retunes":['
        b'{"sample":-3,"frequency":1e9,"rate":0},{"sample":3,"frequency":0,"rate":1.5}]}\n'
    )
    for caps in (
        "audio/x-raw,format=S16LE,rate=8,channels=2,layout=interleaved",
        "video/x-raw,format=GRAY8,width=8,height=4,framerate=1/1",
        "other/tensors,format=static,num_tensors=1,types=int16,dimensions=4:4",
    ):
        yield f"""\0\0\0{{"format":"gst-daqiri-index","version":1}}\n{{"caps":"{caps}"}}
          {{"index":0,"offset":0,"size":32,"slots":4,"time":1,"holes":[[0,2]]}}\n""".encode()


def stream2():
    tag = cbor2.CBORTag

    def message(kind, **members):
        data = cbor2.dumps(tag(55799, {"type": kind, "series_id": 1, **members}))
        return struct.pack("<H", len(data)) + data

    def image(number, pixels, names="a", **members):
        data = dict.fromkeys(names, tag(40, [[2, 9], tag(69, pixels)]))
        return message("image", image_id=number, data=data, **members)

    def chunk(*lengths):
        """Blocks of LZ4 that are only literals."""
        blocks = (bytes([0xF0, length - 15]) + bytes(length) for length in lengths)
        return struct.pack(">QI", 36, 16) + b"".join(struct.pack(">I", 18) + b for b in blocks)

    times = {"series_date": tag(0, "2026-03-01T12:00:00.5+01:00"), "start_time": [1, 3]}
    frame = {"format": "u16le", "shape": [3, 3], "complex": True, "rate": 1e6, "frequency": 0}
    frame |= {"channels": 1, "lanes": 3, "slots": 9, "slot-size": 4, "first-size": 0, "run-size": 0}
    own = {"version": 1, "frame": frame, "index": 7, "time": 1, "sensor-time": None}
    own |= {"leap-seconds": -1, "fields": {"a": [7, None], "b": [1, 2]}, "slots": 9}
    own |= {"mask": b"\xf3\1", "retunes": [{"sample": -3, "frequency": 1e9, "rate": 0}]}
    own |= {"fill": 258}
    mask = {"b": tag(40, [[2, 9], tag(70, bytes(30) + b"\1" * 20 + bytes(22))])}
    opening = message("start", number_of_images=200, series_unique_id="", pixel_mask=mask)
    yield opening + image(1, bytes(36), "ab", real_time=[1, 2], **times) + message("end")
    yield image(70, tag(56500, ["bslz4", 2, chunk(16, 16) + bytes(4)])) + image(9, b"\xff" * 36)
    yield image(0, tag(56500, ["lz4", 0, chunk(16, 16) + b"\0\0\0\4abcd"]))
    yield image(0, bytes(36), user_data={"gst-daqiri": own})
    yield message("end", user_data={"gst-daqiri": {"images": 3}})
    yield b"\x14\0\xbf\x61a\x9f\x5f\x41a\xff\xf9\0\0\xff\x64type\x61x\xff"


# The short strings in these files are the words that their parsers look for.
TARGETS = {
    captures: [],
    packets: [],
    rules: ["lib/flow/syntax.c", "lib/reorder/format.c", "tests/fuzz/rules.c"],
    tracker: [],
    pipeline: ["lib/setup/reader.c"],
    yaml: ["lib/setup/yaml/*.c"],
    roce: [],
    fpga: [],
    stream2: ["lib/formats/stream2/*.[ch]"],
    recordings: [
        "lib/formats/sigmf/*.[ch]",
        "lib/formats/dada.c",
        "lib/formats/filterbank.c",
        "lib/formats/index-reader.c",
        "lib/formats/sensor-json.c",
        "gst/private/caps.c",
    ],
}
EDGES = [str(2**bits - less) for bits in (16, 31, 32, 53, 63, 64) for less in (0, 1)]

for target, patterns in TARGETS.items():
    folder = Path(sys.argv[1], target.__name__)
    folder.mkdir(parents=True)
    for number, made in enumerate(target()):
        (folder / str(number)).write_bytes(made)
    sources = "".join(file.read_text() for pattern in patterns for file in ROOT.glob(pattern))
    words = sorted({*re.findall(r'"([\w:-]{2,30})"', sources), *EDGES, "1e308", "1e-308"})
    folder.with_suffix(".dict").write_text("".join(f'"{word}"\n' for word in words if patterns))
