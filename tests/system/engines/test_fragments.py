"""Whatever is lost, copied or reordered, a datagram that comes out is one that was sent."""

import random

import pytest
import wire
from launch import has
from links import datagram, flipped, on_ipv4, payload, receive, replay

SIZE = 200
CHECKSUMS = {
    "right": wire.checksummed,
    "none": bytes,
    "never right": lambda whole: wire.with_checksum(whole, 0x1234),
}
each_checksum = pytest.mark.parametrize("checksum", CHECKSUMS)


def cut(whole, ident, pieces=2):
    step = -(-len(whole) // pieces // 8) * 8
    return [
        on_ipv4(whole[at : at + step], ident=ident, offset=at, more=at + step < len(whole))
        for at in range(0, len(whole), step)
    ]


def fragments(count, checksum="right", ident=lambda n: n + 1, pieces=2):
    """A list for each datagram."""
    return [cut(CHECKSUMS[checksum](datagram(n, SIZE)), ident(n), pieces) for n in range(count)]


def without(datagrams, lost):
    """`lost` has pairs of a datagram and a fragment."""
    return [
        f for n, parts in enumerate(datagrams) for i, f in enumerate(parts) if (n, i) not in lost
    ]


def all_but(count, lost=()):
    return [payload(n, SIZE) for n in range(count) if n not in {n for n, _ in lost}]


END_AND_START = {(n + i, 1 - i) for n in (20, 40) for i in (0, 1)}


@pytest.mark.parametrize("engine", ["file", "xdp", "verbs"])
def test_an_end_and_the_next_start_are_lost(request, engine):
    frames = without(fragments(60, ident=lambda _: 7), END_AND_START)
    result = receive(request, engine, frames, "offload=off", count=58)
    assert result.payloads == all_but(60, END_AND_START)
    has(result.counters, dropped_checksum=2)


def test_that_holds_without_verifying(tmp_path):
    frames = without(fragments(60, ident=lambda _: 7), END_AND_START)
    assert replay(tmp_path, frames, "verify-checksums=false").payloads == all_but(60, END_AND_START)


@pytest.mark.needs("dpdk")
def test_datagrams_that_the_kernel_joins_for_dpdk(request):
    sent = [cut(wire.checksummed(datagram(n, 2800)), 7) for n in range(60)]
    settings = "uri=dpdk://net_af_packet0,iface=near"
    result = receive(request, "dpdk", without(sent, END_AND_START), settings, count=58)
    assert result.payloads == [payload(n, 2800) for n in range(60) if n not in (20, 21, 40, 41)]


@pytest.mark.parametrize("checksum", ["none", "never right"])
def test_without_a_checksum_the_pace_shows_it(tmp_path, checksum):
    chance = random.Random(1)
    times = [[n / 1e3 + i / 1e5 + chance.random() / 2e5 for i in (0, 1)] for n in range(60)]
    frames = without(fragments(60, checksum, lambda _: 7), END_AND_START)
    result = replay(tmp_path, frames, times=without(times, END_AND_START))
    assert result.payloads == all_but(60, END_AND_START)
    has(result.counters, dropped_fragments=4)
    assert result.warnings("repeats their id" if checksum == "none" else "never right")


@each_checksum
@pytest.mark.parametrize("ids", [1, 4, 256])
@pytest.mark.parametrize("pieces", [2, 3])
def test_single_losses_with_ids_that_come_back(tmp_path, checksum, ids, pieces):
    """The capture also begins in the middle of a datagram."""
    lost = {(0, 0), (50, 0), (71, pieces - 1), (90, 1), (300, 0), (301, 0), (330, pieces - 1)}
    frames = without(fragments(700, checksum, lambda n: 7 + n % ids, pieces), lost)
    result = replay(tmp_path, frames)
    assert result.payloads == all_but(700, lost)
    assert result.counters["dropped"] > 0


@pytest.mark.parametrize("ids", [4, 256])
def test_an_end_and_a_start_a_round_of_ids_apart(tmp_path, ids):
    lost = {(9, 1), (9 + ids, 0)}
    frames = without(fragments(300, "none", lambda n: n % ids), lost)
    assert replay(tmp_path, frames).payloads == all_but(300, lost)


@each_checksum
@pytest.mark.parametrize("ids", [1, 65536])
@pytest.mark.parametrize("pieces", [2, 3])
def test_each_fragment_twice_is_no_loss(tmp_path, checksum, ids, pieces):
    sent = fragments(300, checksum, lambda n: n % ids, pieces)
    result = replay(tmp_path, [f for parts in sent for f in parts for _ in range(2)])
    assert result.payloads == all_but(300)
    has(result.counters, dropped=0)


@each_checksum
def test_a_copy_that_comes_in_the_next_datagram(tmp_path, checksum):
    sent = fragments(40, checksum, lambda _: 7)
    sent[21].insert(1, sent[20][1])
    assert replay(tmp_path, without(sent, ())).payloads == all_but(40)


@each_checksum
def test_datagrams_with_equal_ends_are_no_copies(tmp_path, checksum):
    payloads = [payload(n, 8) + bytes(192) for n in range(50)]
    sent = [cut(CHECKSUMS[checksum](wire.udp(p)), 7, 3) for p in payloads]
    result = replay(tmp_path, without(sent, ()))
    assert result.payloads == payloads
    has(result.counters, dropped=0)


@each_checksum
@pytest.mark.parametrize("order", ["reversed", "shuffled"])
def test_disorder_is_no_loss(tmp_path, checksum, order):
    sent, chance = fragments(300, checksum, pieces=3), random.Random(1)
    frames = without([parts[::-1] for parts in sent], ())
    if order == "shuffled":
        frames = [f for _, f in sorted((i + 30 * chance.random(), f) for i, f in enumerate(frames))]
    result = replay(tmp_path, frames)
    assert sorted(result.payloads) == all_but(300)
    has(result.counters, dropped=0)


@each_checksum
def test_fragments_that_overlap_are_not_joined(tmp_path, checksum):
    sent = fragments(40, checksum)
    other = CHECKSUMS[checksum](datagram(99, SIZE))
    sent[20][1] = on_ipv4(other[96:], ident=21, offset=96)
    result = replay(tmp_path, without(sent, ()))
    assert result.payloads == all_but(40, {(20, 0)})
    assert result.counters["dropped-fragments"] > 0


@each_checksum
@pytest.mark.parametrize("ids", [1, 65536])
@pytest.mark.parametrize("ends", [(20, 21), (21, 20)])
def test_two_datagrams_with_one_id_that_cross(tmp_path, checksum, ids, ends):
    sent = fragments(40, checksum, lambda n: (n - (n == 21)) % ids)
    sent[20:22] = [[sent[20][0], sent[21][0], *(sent[n][1] for n in ends)]]
    got = replay(tmp_path, without(sent, ())).payloads
    assert [p for p in got if p != payload(21, SIZE)] == all_but(40, {(20, 0), (21, 0)})


def test_losses_of_a_sender_that_reverses_its_fragments_and_has_one_id(tmp_path):
    lost = {(10, 0), (20, 1), (30, 1), (31, 0)}
    frames = without([parts[::-1] for parts in fragments(40, ident=lambda _: 7)], lost)
    assert replay(tmp_path, frames).payloads == all_but(40, lost)


@pytest.mark.parametrize("damaged", [0, 1, 40, 41])
def test_a_damaged_fragment_on_ipv6(tmp_path, damaged):
    wholes = [wire.checksummed(datagram(n, SIZE), wire.ipv6(b"")) for n in range(40)]
    frames = [
        wire.ethernet(wire.ipv6_fragment(whole[at : at + 104], at, at == 0, n), wire.IPV6)
        for n, whole in enumerate(wholes)
        for at in (0, 104)
    ]
    frames[damaged] = flipped(frames[damaged])
    result = replay(tmp_path, frames)
    assert result.payloads == all_but(40, {(damaged // 2, 0)})
    has(result.counters, dropped=1, dropped_checksum=1)


@pytest.mark.parametrize("seed", range(4))
def test_everything_at_once_with_checksums(tmp_path, seed):
    chance = random.Random(seed)
    sent = fragments(2000, ident=lambda n: n % (1, 3, 100, 9999)[seed], pieces=3)
    frames = [f for f in without(sent, ()) for _ in range(chance.choices([0, 1, 2], [2, 90, 8])[0])]
    frames = [f for _, f in sorted((i + 1.2 * chance.random(), f) for i, f in enumerate(frames))]
    got = set(replay(tmp_path, frames).payloads)
    assert got <= set(all_but(2000))
    assert len(got) > 1700
