"""Each property that says where a packet goes, or what its samples become."""

import struct

import pytest
from launch import filling, has, numbered, read_index

COUNTED = "sequence=u32be@0 payload-offset=4 "


def test_arrival_order(reorder):
    result = reorder([b"aa", b"bb", b"odd", b"cc"], "packets-per-frame=2")
    assert result.data == b"aabbcc\0\0"


def test_arrival_order_within_numbered_frames(reorder):
    stream = [b"\1a", b"\2c", b"\1b", b"\3e", b"\3f", b"\3g"]
    result = reorder(stream, "frame=u8@0 payload-offset=1 packets-per-frame=2")
    assert result.data == b"abc\0ef"
    has(result.counters, duplicate=1)


@pytest.mark.parametrize(
    ("origin", "slots"), [("zero", [None, 5, 6, 7]), ("first", [5, 6, 7, None])]
)
def test_origin(reorder, origin, slots):
    result = reorder(
        [numbered(n) for n in (5, 6, 7)], f"{COUNTED} packets-per-frame=4 origin={origin}"
    )
    assert result.data == filling(*slots)


def test_steps_round_from_the_first_packet_with_ties_up(reorder):
    stream = [numbered(n) for n in (1007, 1021, 1022, 1041)]
    result = reorder(stream, COUNTED + "packets-per-frame=4 sequence-step=10")
    assert result.data == filling(1007, 1021, 1022, 1041)
    assert result.frames[0]["index"] == 25


def test_a_sum_past_64_bits(reorder):
    stamps = [(2**32 - 2, 5 * 10**11), (2**32 - 1, 5 * 10**11), (2**32 - 1, 0)]
    stream = [struct.pack(">IQB", *stamp, i + 1) for i, stamp in enumerate(stamps)]
    settings = "sequence=u32be@0*1000000000000+u64be@4 sequence-step=500000000000 origin=first"
    assert reorder(stream, settings + " payload-offset=12 packets-per-frame=3").data == b"\1\3\2"


@pytest.mark.parametrize(
    ("field", "headers"),
    [
        ("u24be@1", [b"\xff\0\0\1", b"\xff\0\0\0"]),
        ("u24le@0", [b"\1\0\0\xff", b"\0\0\0\xff"]),
        ("u48le@0.40-47", [b"12345\1", b"54321\0"]),
        ("u16be@0.7-8", [b"\0\x80", b"\xfe\x7f"]),
    ],
)
@pytest.mark.parametrize("size", [1, 20])
def test_fields(reorder, field, headers, size):
    stream = [headers[0] + b"b" * size, headers[1] + b"a" * size]
    result = reorder(
        stream, f"sequence={field} payload-offset={len(headers[0])} packets-per-frame=2"
    )
    assert result.data == b"a" * size + b"b" * size


@pytest.mark.parametrize(
    ("layout", "data", "empty"),
    [("interleaved", b"AAaaBB\0\0Cc", {3}), ("planar", b"AABBCaa\0\0c", {4})],
)
def test_lanes_with_short_last_packets(reorder, layout, data, empty):
    stream = [b"\2\5c", b"\0\x14AA", b"\0\5aa", b"\0\6??", b"\1\x14BB", b"\2\x14C"]
    settings = "sequence=u8@0 lane=u8@1 lanes=20,5 payload-offset=2 packets-per-frame=3"
    result = reorder(stream, f"{settings} frame-size=10 lane-layout={layout}")
    assert (result.data, result.frames[0]["empty"]) == (data, empty)
    has(result.counters, filtered=1, malformed=0)


def test_places_count_from_the_base(reorder):
    stream = [b"\7\2b", b"\7\0?", b"\7\3?", b"\7\1a"]
    settings = "frame=u8@0 sequence=u8@1 sequence-base=1 payload-offset=2 packets-per-frame=2"
    result = reorder(stream, settings)
    assert (result.data, result.frames[0]["index"]) == (b"ab", 7)
    has(result.counters, malformed=2)


def test_byte_offsets_of_slots(reorder):
    stream = [b"\0\3def", b"\0\1???", b"\0\6g", b"\0\x09???", b"\0\0abc", b"\1\6???", b"\1\6n"]
    result = reorder(
        stream, "frame=u8@0 byte-offset=u8@1 payload-offset=2 frame-size=7 payload-size=3"
    )
    assert result.data == b"abcdefg" + b"\0" * 6 + b"n"
    has(result.counters, malformed=3)


def test_offsets_from_the_link_reach_the_headers(reorder):
    stream = [numbered(n) for n in (1, 0)]
    settings = "offset-base=link sequence=u32be@42 payload-offset=46 packets-per-frame=2"
    assert reorder(stream, settings + " match=u16be@36=2000").data == filling(0, 1)


def test_conversion_and_caps(reorder):
    stream = [numbered(1, b"\x80\x17\xff")]
    settings = "input-format=s12be output-format=f32 bias=1 scale=0.5 complex=true shape=2x1"
    result = reorder(
        stream, f"{COUNTED} packets-per-frame=2 {settings} sample-rate=1e6 frequency=5"
    )
    assert struct.unpack("<4f", result.data) == (0, 0, -1023, 1024)
    caps = read_index(result.location)[1]["caps"]
    for field in ("format=(string)f32", "complex=(boolean)true", "shape=(string)2x1"):
        assert field in caps
    assert "rate=(double)1000000, frequency=(double)5" in caps


def test_an_odd_first_packet_does_not_end_the_run(reorder):
    stream = [numbered(0, b"abc"), numbered(0, b"\1\2"), numbered(1, b"\3\4")]
    result = reorder(stream, COUNTED + "packets-per-frame=2 input-format=u16be output-format=u16")
    assert result.data == b"\2\1\4\3"
    has(result.counters, malformed=1)


def test_a_header_that_tells_its_length(reorder):
    stream = [b"\0\0ab", b"\1\2....cd", b"\2\1..ef", b"\3\2..gh", b"\3\1..ghi"]
    result = reorder(
        stream, "sequence=u8@0 payload-offset=2 header-length=u8@1*2 packets-per-frame=4"
    )
    assert result.data == b"abcdef\0\0"
    has(result.counters, malformed=2, missing=1, edge=1)


@pytest.mark.parametrize("place", ["byte-offset=u8@1", "sequence=u8@2 packets-per-frame=3"])
@pytest.mark.parametrize(
    ("layout", "expected"),
    [("interleaved", b"aA" + b"bcdBCD" + b"efEF"), ("planar", b"abcdef" + b"ABCDEF")],
)
def test_a_first_packet_that_is_shorter(reorder, place, layout, expected):
    pieces = [(4, 2, b"ef"), (0, 0, b"a"), (1, 1, b"bcd")]
    stream = [
        bytes([frame, offset, number, lane]) + (data.upper() if lane else data)
        for frame in (0, 1)
        for lane in (1, 0)
        for offset, number, data in pieces
        if (frame, lane, number) != (1, 1, 0)
    ]
    sizes = "payload-offset=4 payload-size=3 first-size=1 frame-size=12"
    sizes += " input-format=u8 output-format=u16"
    result = reorder(
        [*stream, b"\1\0\0\1xyz"],
        f"frame=u8@0 {place} lane=u8@3 lanes=0-1 lane-layout={layout} {sizes}",
    )
    assert result.data == struct.pack("<24H", *expected, *expected.replace(b"A", b"\0"))
    has(result.counters, malformed=1, missing=1)
