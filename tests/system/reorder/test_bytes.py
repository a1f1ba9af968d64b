"""Packets of any length and offset, and packets that are shorter than their slots."""

import random
import struct

import numpy
import pytest
from launch import has, numbered, read_index

ENDLESS = "byte-offset=u32be@0 payload-offset=4"


def cut(data, lengths, start=0):
    """Packets for ENDLESS."""
    offset = 0
    while offset < len(data):
        piece = data[offset : offset + lengths()]
        yield struct.pack(">I", (start + offset) % 2**32) + piece
        offset += len(piece)


def valid_bytes(frames):
    """For each recorded byte, whether its frame's mask vouches for it."""
    return numpy.concatenate(
        [
            numpy.repeat(
                [slot not in frame["empty"] for slot in range(frame["slots"])],
                frame["size"] // frame["slots"],
            )
            for frame in frames
        ]
    )


def arrived(size, packets, start=0):
    mask = numpy.zeros(size, bool)
    for packet in packets:
        offset = (struct.unpack_from(">I", packet)[0] - start) % 2**32
        mask[offset : offset + len(packet) - 4] = True
    return mask


def disturbed(rng, packets):
    """Some are lost, some come twice, and neighbours change places. The ends stay."""
    middle = [
        packet for packet in packets[1:-1] for _ in range(rng.choices([0, 1, 2], [1, 18, 1])[0])
    ]
    order = sorted(range(len(middle)), key=lambda i: i + 3 * rng.random())
    return [packets[0], *(middle[i] for i in order), packets[-1]]


@pytest.mark.parametrize("frame_size", [50, 1000, 4096])
@pytest.mark.parametrize("longest", [7, 300])
def test_an_endless_stream_is_cut_into_frames(reorder, frame_size, longest):
    rng = random.Random(frame_size + longest)
    data = rng.randbytes(12 * frame_size * (1 + longest // 50))
    start = 2**32 - 3 * frame_size - 1
    packets = disturbed(rng, [*cut(data, lambda: rng.randint(1, longest), start)])
    result = reorder(packets, f"{ENDLESS} frame-size={frame_size} origin=first")
    mask = arrived(len(data), packets, start)
    assert (valid_bytes(result.frames) == mask).all()
    assert result.data == (numpy.frombuffer(data, "u1") * mask).tobytes()
    has(result.counters, placed=len(set(packets)), discarded=0, edge=0, resyncs=0)
    assert result.counters["missing"] > 0


def test_the_ends_of_a_stream_are_no_loss(reorder):
    data = random.Random(1).randbytes(1000)
    result = reorder([*cut(data, lambda: 96, 330)], f"{ENDLESS} frame-size=256")
    assert result.data == bytes(74) + data + bytes(206)
    assert [frame["index"] for frame in result.frames] == [1, 2, 3, 4, 5]
    assert result.counters["missing"] == result.counters["edge"] > 0


@pytest.mark.parametrize(("start", "edge"), [(3, 1), (4, 0)])
def test_a_lane_that_starts_less_than_a_packet_after_another_has_lost_nothing(reorder, start, edge):
    """The first packet is no data, and shows that the capture began before the streams."""
    stream = [b"\xff" * 6]
    for offset in range(0, 16, 4):
        stream += [bytes([0, offset]) + b"abcd", bytes([1, start + offset]) + b"efgh"]
    stream[-1] = stream[-1][: 6 - start] if start < 4 else stream[0]
    settings = "byte-offset=u8@1 lane=u8@0 lanes=0-1 match=u8@0=0-1 payload-offset=2 frame-size=16"
    result = reorder(stream, settings, times=[0, *(1 + i / 1000 for i in range(8))])
    has(result.counters, missing=1, edge=edge)


@pytest.mark.parametrize(("sample", "kind", "group"), [("s16be", ">i2", 2), ("f32be", ">f4", 4)])
def test_samples_may_straddle_packets(reorder, sample, kind, group):
    rng = random.Random(2)
    samples = numpy.arange(1, 6001).astype(kind)
    packets = disturbed(rng, [*cut(samples.tobytes(), lambda: rng.choice([33, 101]))])
    result = reorder(packets, f"{ENDLESS} shape=20x30 input-format={sample} output-format=f32")
    whole = arrived(samples.nbytes, packets).reshape(-1, group).all(1)
    assert not whole.all()
    assert (numpy.frombuffer(result.data, "<f4") == samples * whole).all()
    assert (valid_bytes(result.frames) == numpy.repeat(whole, 4)).all()


def test_lanes_are_planar_and_the_offset_is_a_sum(reorder):
    """A header has the frame, the lane, and a row and a column that count from 1."""
    image = numpy.random.default_rng(3).integers(1, 256, (3, 2, 5, 12), "u1")
    packets = [
        bytes([frame, 10 * lane, row, first // 2]) + image[frame, lane, row, first:end].tobytes()
        for frame in range(3)
        for row in range(1, 5)
        for lane in range(2)
        for first, end in ((8, 12), (0, 8))
    ]
    packets = [bytes([*p[:2], p[2] - 1, *p[3:]]) for p in packets]
    settings = "frame=u8@0 lane=u8@1 lanes=0,10 byte-offset=u8@2*3*4+u8@3*2+12 frame-size=120"
    result = reorder(packets, f"{settings} payload-offset=4 sparse=true")
    image[:, :, 0] = 0
    assert result.data == image.tobytes()
    assert (valid_bytes(result.frames) == (image.ravel() > 0)).all()


def test_a_timestamp_of_several_ticks_a_sample_gives_the_offset(reorder):
    stream = [numbered(5 * n + 3, text) for n, text in ((0, b"aabb"), (3, b"ddeeff"), (2, b"cc"))]
    result = reorder(stream, "byte-offset=u32be@0/5*2 payload-offset=4 frame-size=6")
    assert result.data == b"aabbccddeeff"


@pytest.mark.parametrize("offset", ["u8@1*3-3", "u8@1.0-3*3+1-4", "u8@2-3", "u8@2.0-3-3"])
def test_an_offset_may_count_from_more_than_zero(reorder, offset):
    stream = [b"\0\1\3abc", b"\0\0\0???", b"\0\3\x09g", b"\0\2\6def"]
    result = reorder(stream, f"frame=u8@0 byte-offset={offset} payload-offset=3 frame-size=7")
    assert result.data == b"abcdefg"
    has(result.counters, malformed=1, missing=0)


def test_bytes_that_come_twice_or_lie_outside(reorder):
    stream = [b"\0\3def", b"\0\1???", b"\0\6g?", b"\0\6g", b"\0\3def", b"\0\0abc", b"\1\0hijklmn"]
    result = reorder(stream, "frame=u8@0 byte-offset=u8@1 payload-offset=2 frame-size=7")
    assert result.data == b"abcdefghijklmn"
    has(result.counters, malformed=1, duplicate=2, discarded=1, missing=0)
    assert result.warnings("2 bytes at offset 6")


def test_a_lost_packet_at_the_start_of_a_numbered_frame_is_loss(reorder):
    stream = [b"\0\0ab", b"\0\2cdef", b"\1\2ijkl", b"\2\0mn", b"\2\2opqr"]
    result = reorder(stream, "frame=u8@0 byte-offset=u8@1 payload-offset=2 frame-size=6")
    assert result.data == b"abcdef\0\0ijklmnopqr"
    has(result.counters, missing=1, edge=0)


def test_shards_of_a_stream_of_bytes_make_the_whole(reorder):
    data = random.Random(4).randbytes(64 * 12)
    packets = [*cut(data, lambda: 40)]
    parts = [reorder(packets, f"{ENDLESS} frame-size=64 shard={k}/2").frames for k in range(2)]
    assert b"".join(frame["data"] for pair in zip(*parts, strict=True) for frame in pair) == data


SLOTS = "sequence=u32be@0 payload-offset=4 packets-per-frame=2"


def test_short_packets_are_malformed_unless_they_are_kept(reorder):
    stream = [numbered(n, b"abcdef"[: 2 if n == 3 else 6]) for n in range(6)]
    has(reorder(stream, SLOTS).counters, malformed=1, missing=1)
    result = reorder(stream, f"{SLOTS} short-packets=keep incomplete=drop")
    assert result.data == b"abcdef" * 3 + b"ab\0\0\0\0" + b"abcdef" * 2
    assert (valid_bytes(result.frames) == (numpy.frombuffer(result.data, "u1") > 0)).all()
    has(result.counters, malformed=0, missing=0, incomplete_frames=0)
    assert not result.warnings()


def test_short_packets_in_interleaved_lanes_with_loss_and_conversion(reorder):
    sizes = {(0, 0): 8, (0, 1): 5, (1, 0): 8, (1, 1): 2, (2, 1): 8, (3, 0): 4, (3, 1): 8}
    stream = [
        numbered(n, bytes([lane]) + b"\0\7" * 4)[: 5 + size] for (n, lane), size in sizes.items()
    ]
    settings = "payload-offset=5 lane=u8@4 lanes=0-1 input-format=u16be output-format=f32"
    result = reorder(stream, f"{SLOTS} {settings} short-packets=keep")
    counts = [sizes.get((n, lane), 0) // 2 for n in range(4) for lane in range(2)]
    expected = numpy.array([[7.0 * (i < count) for i in range(4)] for count in counts], "<f4")
    assert result.data == expected.tobytes()
    assert (valid_bytes(result.frames) == numpy.repeat(expected.ravel() > 0, 4)).all()
    has(result.counters, missing=1)
    assert "run-size=(int)16" in read_index(result.location)[1]["caps"]


def test_a_packet_must_hold_whole_blocks_to_be_converted_in_its_slot(reorder):
    block = bytes([1]) + bytes([0, 0x80, 0x40, 0x20, 0x10, 8, 4, 2, 1]) * 3
    settings = f"{SLOTS} input-format=bfp9 output-format=s16"
    result = reorder([numbered(0, block), numbered(1, block)], settings)
    assert result.data == struct.pack("<h", 2) * 48
    with pytest.raises(AssertionError, match="groups of 28 bytes"):
        reorder([numbered(0, block[:27]), numbered(1, block[:27])], settings)
