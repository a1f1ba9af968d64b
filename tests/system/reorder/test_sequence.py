"""How sequences break, each with its right result."""

import pytest
from launch import filling, has, numbered

FOUR = "sequence=u32be@0 payload-offset=4 packets-per-frame=4"


def packets(*sequences):
    return [numbered(n) for n in sequences]


def indices(result):
    return [frame["index"] for frame in result.frames]


def disconts(result):
    return [i for i, frame in enumerate(result.frames) if frame.get("discont")]


def test_a_hole_keeps_nothing_of_an_earlier_frame(reorder):
    first = [numbered(n, b"\xff" * 4) for n in range(4)]
    result = reorder(first + packets(4, 5, 7, 8, 9, 10, 11), FOUR, "burst-size=1")
    assert result.data == b"\xff" * 16 + filling(4, 5, None, 7, 8, 9, 10, 11)
    assert [frame["empty"] for frame in result.frames] == [set(), {2}, set()]
    assert len(result.warnings("missing 1 of its 4")) == 1


def test_joining_a_running_stream(reorder):
    result = reorder(packets(*range(6, 16)), FOUR)
    assert result.data == filling(None, None, *range(6, 16))
    assert indices(result) == [1, 2, 3]


def test_frames_lost_between_bursts(reorder):
    result = reorder(packets(0, 1, 2, 3, 12, 13, 14, 15), FOUR, "burst-size=4")
    assert result.data == filling(0, 1, 2, 3, *[None] * 8, 12, 13, 14, 15)
    has(result.counters, missing=8, incomplete_frames=2, resyncs=0)
    times = [frame["time"] for frame in result.frames]
    assert times == sorted(set(times))


def test_the_first_copy_wins(reorder):
    twice = [packet for packet in packets(*range(200)) for _ in range(2)]
    twice.insert(395, numbered(196, b"new!"))
    result = reorder([*twice, numbered(1, b"old!")], FOUR)
    assert result.data == filling(*range(200))
    has(result.counters, missing=0, placed=200, duplicate=151, late=51, resyncs=0)


def test_a_narrow_counter_wraps(reorder):
    result = reorder(packets(12, 13, 14, 0, 15, 1, 2, 3), FOUR + " sequence=u8@3.0-3")
    assert result.data == filling(12, 13, 14, 15, 0, 1, 2, 3)
    assert indices(result) == [3, 4]


def test_a_run_that_reaches_back_over_a_wrap(reorder):
    result = reorder(packets(0, 15, 14, 13, 12, 1, 2, 3), FOUR + " sequence=u8@3.0-3")
    assert result.data == filling(12, 13, 14, 15, 0, 1, 2, 3)
    assert indices(result) == [3, 4]


@pytest.mark.parametrize("size", [4, 1024])
@pytest.mark.parametrize("burst", [1, 1024])
def test_the_sender_restarts(reorder, size, burst):
    new = [numbered(n, bytes([n % 256]) + b"new") for n in range(300)]
    result = reorder(
        packets(*range(200)) + new, f"{FOUR} packets-per-frame={size}", f"burst-size={burst}"
    )
    has(result.counters, resyncs=1, placed=500)
    first_new = -(-200 // size)
    assert disconts(result) == [0, first_new]
    assert result.data.startswith(filling(*range(200)))
    assert result.data[first_new * size * 4 :].startswith(b"".join(packet[4:] for packet in new))
    assert len(result.warnings("restarted")) == 1


def test_a_redundant_feed_restarts_too(reorder):
    sequences = [n for n in [*range(200), *range(100)] for _ in range(2)]
    result = reorder(packets(*sequences), FOUR)
    assert result.data == filling(*range(200), *range(100))
    has(result.counters, resyncs=1)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_packet_far_ahead_is_a_stray(reorder, copies):
    result = reorder(packets(*range(6), *[20] * copies, *range(6, 12)), FOUR)
    assert result.data == filling(*range(12))
    has(result.counters, stray=copies, missing=0, resyncs=0)
    assert len(result.warnings("stray")) == 1


@pytest.mark.parametrize(("gap", "resyncs"), [(64, 0), (65, 1)])
def test_a_jump_is_filled_up_to_max_gap(reorder, gap, resyncs):
    later = range(4 + 4 * gap, 8 + 4 * gap)
    result = reorder(packets(0, 1, 2, 3, *later), FOUR, "burst-size=1")
    assert result.data == filling(0, 1, 2, 3, *[None] * (0 if resyncs else 4 * gap), *later)
    has(result.counters, resyncs=resyncs)


@pytest.mark.parametrize("position", [0, 2])
def test_packets_of_the_wrong_size(reorder, position):
    stream = packets(0, 1, 3)
    stream[position:position] = [b"", b"abc", numbered(2, b"abc"), numbered(2, b"abcde")]
    result = reorder(stream, FOUR + " payload-size=4")
    assert result.data == filling(0, 1, None, 3)
    has(result.counters, malformed=4)
    assert len(result.warnings("malformed")) == 1


def test_match_separates_two_senders(reorder):
    stream = [numbered(n + 90 * who) + bytes([who]) for n in range(8) for who in (0, 1)]
    result = reorder(stream, FOUR + " match=u8@8=0 trailer-size=1")
    assert result.data == filling(*range(8))
    has(result.counters, filtered=8)


def test_a_stream_that_matches_nothing_says_so(reorder):
    result = reorder(packets(0, 1), FOUR + " match=length=99")
    assert result.data == b""
    assert result.warnings("No packet passes match=length=99")


def test_incomplete_frames_can_be_dropped(reorder):
    result = reorder(packets(0, 1, 2, 3, 5, *range(12, 20)), FOUR + " incomplete=drop")
    assert result.data == filling(0, 1, 2, 3, *range(12, 20))
    assert (indices(result), disconts(result)) == ([0, 3, 4], [0, 1])
    has(result.counters, missing=7, incomplete_frames=2)


def test_a_file_never_times_out(reorder):
    result = reorder(packets(0, 1, 2, 3), FOUR + " timeout-us=1000", "speed=1", [0, 0, 0.2, 0.2])
    assert result.data == filling(0, 1, 2, 3)


def test_a_restart_over_the_holes_of_an_open_frame(reorder):
    old = [n for n in range(1000) if n % 50 != 30]
    new = [numbered(n, b"new!") for n in range(2048)]
    result = reorder(packets(*old) + new, FOUR + " packets-per-frame=1024", "burst-size=10")
    assert result.data == filling(*[n if n in old else None for n in range(1024)]) + b"new!" * 2048
    assert disconts(result) == [0, 1]


def test_a_short_replay_still_fills_holes(reorder):
    result = reorder(packets(*range(8), 9, 10, *range(12)), FOUR + " packets-per-frame=12")
    assert result.data == filling(*range(12))
    has(result.counters, duplicate=10, resyncs=0)


def test_malformed_packets_cannot_force_a_restart(reorder):
    stream = [numbered(n, b"ab" if n % 4 == 3 else None) for n in range(8)]
    stream[2:2] = [numbered(4000, b"ab"), numbered(4001, b"ab")]
    result = reorder(stream, FOUR + " payload-size=4 frame-size=14")
    has(result.counters, malformed=2, placed=8, resyncs=0, frames=2)


def test_joining_does_not_use_up_the_warning_about_loss(reorder):
    result = reorder(packets(2, 3, 4, 6, 7), FOUR)
    assert result.warnings("starts inside it")
    assert result.warnings("Frame 1 is missing 1")


@pytest.mark.parametrize("first", [0, 1, 2])
def test_hosts_agree_on_a_fractional_step(reorder, first):
    stream = packets(*[k * 125 // 3 for k in range(first, 4)])
    result = reorder(stream, FOUR + " sequence-step=125/3")
    assert result.data == filling(*[None, None][:first], *[0, 41, 83, 125][first:])
