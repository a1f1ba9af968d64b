"""The header layouts of the shipped pipelines, as bench-layouts sends them.

Each has its pipeline's own settings. Only the sizes of packets and frames are changed, so that all
have the same samples a packet, and frames of 4,096 packets where the header allows that.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

PIPELINES = Path(__file__).parents[2] / "pipelines"
SLOTS = 4096


def count(name, per=1, modulus=0, times=1, over=1, plus=0, wrap=0, of="n"):
    return f"{name}:{of}:{per}:{modulus}:{times}:{over}:{plus}:{wrap}"


def fixed(name, value):
    return count(name, times=0, plus=value)


def lane(name, **more):
    return count(name, of="lane", **more)


@dataclass
class Layout:
    pipeline: str
    header: int
    size: int
    fields: list
    variables: dict = field(default_factory=dict)
    more: str = ""
    lanes: int = 1
    inputs: int = 1
    trailer: int = 0

    def settings(self):
        text = re.sub(r"#.*|\\\n", "", (PIPELINES / f"{self.pipeline}.pipeline").read_text())
        text = re.search(r"cudareorder\s([^!]*)", text)[1]
        text = re.sub(r"\${(\w+):-(.*?)}", lambda m: str(self.variables.get(m[1], m[2])), text)
        settings = dict(re.findall(r'([\w-]+)=("[^"]*"|\S*)', f"{text} {self.more} name="))
        return [f"{name}={value}" for name, value in settings.items() if value.strip('"')]

    def arguments(self, memory, threads=1):
        sizes = self.inputs, self.lanes, self.header, self.size, self.trailer
        return memory, threads, *sizes, ",".join(self.fields), *self.settings()


def plain(size, slots=SLOTS):
    return Layout("simulator", 8, size, [count("u32be@0")], {"PACKETS": slots})


def radios(size):
    chdr = [fixed("u8@6", 0xE0), count("u16le@4"), count("u64le@8", times=size // 4)]
    yield Layout("chdr", 16, size, chdr, {"PACKETS": SLOTS})
    yield Layout("chdr-pair", 16, size, chdr, {"LENGTH": SLOTS * size // 8}, lanes=2, inputs=2)
    times = count("u32be@16", 10**6, plus=1700000000), count("u64be@20", 1, 10**6, 10**6)
    variables = {"PACKETS": SLOTS, "STEP": 10**6, "FREQUENCY": 1e9, "RATE": size * 5e5}
    yield Layout("difi", 28, size, [fixed("u8@0.4-7", 1), *times], variables)
    rtp = [fixed("u8@0", 0x80), count("u16be@2"), count("u32be@4", times=size // 2)]
    yield Layout("rtp-audio", 12, size, rtp, {"PACKETS": SLOTS, "SAMPLES": "s16be"})
    variables = {"FRAME_SIZE": SLOTS * size + size // 2}
    yield Layout("dca1000", 10, size, [count("u48le@4", times=size)], variables)


def fronthaul(size):
    """A frame is the protocol's own. O-RAN's packets hold whole blocks, and equal parts of 273."""

    def symbols(parts):
        counts = ("u8@9", 280, 256), ("u8@10.4-7", 28, 10), ("u16be@10.6-11", 14, 2)
        fields = [count(name, per * parts, modulus) for name, per, modulus in counts]
        return [*fields, count("u8@11.0-5", parts, 14), lane("u16be@4")]

    yield Layout("ecpri", 16, size, symbols(1), lanes=4)
    blocks = min((3, 7, 13, 21, 39), key=lambda blocks: abs(28 * blocks - size))
    first_block = count("u16be@13.0-9", 1, 273 // blocks, blocks)
    yield Layout("oran", 16, 28 * blocks, [*symbols(273 // blocks), first_block], lanes=4)


def telescopes(size):
    heap = SLOTS * size
    spead = [fixed("u16be@0", 0x5304), fixed("u16be@6", 4), fixed("u48be@18.0-39", heap)]
    spead += count("u48be@10.0-39", SLOTS), count("u48be@26.0-39", 1, SLOTS, size)
    yield Layout("spead", 40, size, spead, {"HEAP_SIZE": heap, "PAYLOAD": size, "FIRST": 0})
    marks = {"u32be@0": 0x53040206, "u16be@40": 0x9600, "u16be@48": 0xC101, "u16be@56": 0xC103}
    heaps = [fixed("u16be@6", 7), *map(fixed, marks, marks.values())]
    heaps += count("u48be@42", 256, times=2**21), count("u48be@26", 1, 256, size)
    heaps += lane("u48be@50", per=4), lane("u48be@58", modulus=4, times=16)
    variables = {"PAYLOAD": size, "PACKETS": 256, "SHAPE": f"16x{128 * size}"}
    yield Layout("meerkat", 64, size, heaps, variables, lanes=16)
    yield vdif(size, SLOTS // 8)
    yield vdif(size, SLOTS // 8, "vdif-vtp", 8)


def vdif(size, places, name="vdif", start=0):
    fields = [count(f"u32le@{start}.0-29", 10**6), count(f"u24le@{start + 4}", 1, 10**6)]
    fields.append(lane(f"u16le@{start + 14}.0-9"))
    variables = {"FRAME_RATE": 10**6, "PACKETS": places}
    return Layout(name, start + 32, size, fields, variables, lanes=8)


def jungfrau(size, modules=1, name="jungfrau", slots=SLOTS):
    places = slots // modules
    fields = [count("u64le@0", places), count("u32le@12", 1, places), count("u64le@24", places)]
    more = f"match=length={48 + size} packets-per-frame={places} shape={slots}x{size // 2}"
    more += f" lane=pad lanes=0-{modules - 1}" * (modules > 1)
    return Layout(name, 48, size, fields, more=more, lanes=modules, inputs=modules)


def imagers(size):
    yield jungfrau(size)
    yield jungfrau(size, 8, "jungfrau-4m")
    more = f"payload-size={size} frame-size=0 packets-per-frame={SLOTS} shape={SLOTS}x{size // 2}"
    fields = [count("u64le@0", SLOTS), count("u32le@8", 1, SLOTS)]
    yield Layout("hexitec", 64, size, fields, more=more)
    gige = [fixed("u8@4", 3), count("u16be@2", SLOTS, 65535, plus=1)]
    gige.append(count("u24be@5", 1, SLOTS, plus=1))
    yield Layout("gige", 8, size, gige, {"PAYLOAD": size, "SHAPE": f"{SLOTS}x{size}"})


def lidars(size):
    sequence = f"u32le@{size - 24}"
    variables = {"PACKET_SIZE": size, "SEQUENCE": sequence, "PACKETS": SLOTS}
    yield Layout("hesai", 0, size, [fixed("u16be@0", 0xEEFF), count(sequence)], variables)
    ouster = [count("u16le@2", SLOTS), count("u16le@40", 1, SLOTS, 16)]
    variables = {"PACKET_SIZE": size + 64, "PACKETS": SLOTS}
    yield Layout("ouster", 32, size, ouster, variables, trailer=32)
    time = count(f"u32le@{size}", times=55296, over=100, wrap=3600000000)
    more = f"match=length={size + 6} sequence=u32le@{size}"
    yield Layout("velodyne", 0, size, [time], {"PACKETS": SLOTS}, more, trailer=6)


def shipped(size):
    kinds = radios, fronthaul, telescopes, imagers, lidars
    return [layout for kind in kinds for layout in kind(size)]


def converted(samples, is_by_bytes):
    """A plain stream of 1,008-byte packets into f32, in slots or placed by byte."""
    layout = plain(1008)
    layout.more = f"input-format={samples} output-format=f32"
    if is_by_bytes:
        layout = Layout("dca1000", 10, 1008, [count("u48le@4", times=1008)], more=layout.more)
        layout.variables["FRAME_SIZE"] = SLOTS * 1008
    return layout
