"""Simulated instruments through cudareorder with its defaults, judged only by its four promises."""

import os
import random
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

import pytest
import wire
from instruments import HEADER, SIZE, TRUTH, WAYS, Imager, simulate
from launch import read_frames
from tool import saved, start

pytestmark = pytest.mark.usefixtures("here")
FIRST = int(os.environ.get("DAQIRI_TEST_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("DAQIRI_TEST_SEEDS", "200")))
TOGETHER = 20
# These bring combinations of events that the first seeds do not.
RARE = [679, 1780, 2024, 2299, 2982, 3158, 4199, 6251, 7236, 7612, 9275, 11463]
RARE_IN_OTHER_WAYS = [689, 773, 1511, 2464]


def recorded(it, frames):
    """For each stretch between breaks: each filled slot's frame, place, lane and samples."""
    stretches = []
    for frame in frames:
        if frame.get("discont"):
            stretches.append([])
            number = 0
        size = frame["size"] // frame["slots"]
        for slot in range(frame["slots"]):
            samples = frame["data"][slot * size :][:size]
            if slot in frame["empty"]:
                assert samples == bytes(size)
            else:
                place, lane = divmod(slot, it.lanes)
                stretches[-1].append((number * it.places + place, lane, samples))
        number += 1
    return stretches


def recorded_bytes(it, frames):
    """The same for frames that are cut by bytes. What lies between two holes must be packets."""
    stretches = []
    for frame in frames:
        if frame.get("discont"):
            stretches.append([[] for _ in range(it.lanes)])
        grain, size = frame["size"] // frame["slots"], frame["size"] // it.lanes
        for offset, byte in enumerate(frame["data"]):
            is_hole = offset // grain in frame["empty"]
            assert not (is_hole and byte)
            stretches[-1][offset // size].append(None if is_hole else byte)
    return [[*split_lanes(lanes)] for lanes in stretches]


def split_lanes(lanes):
    phases = set()
    for lane, samples in enumerate(lanes):
        offset = 0
        for is_hole, group in groupby(samples, lambda byte: byte is None):
            run = [*group]
            for first in range(0, 0 if is_hole else len(run), SIZE):
                assert len(run) % SIZE == 0, "a packet is recorded in part"
                phases.add(offset % SIZE)
                yield (offset + first) // SIZE, lane, bytes(run[first : first + SIZE])
            offset += len(run)
    assert len(phases) <= 1, "packets lie off their offsets"


def check_places(it, stretches):
    """No sample lies at a wrong place without a mark, and nothing mixes runs or sensors."""
    for stretch in stretches:
        origins = set()
        for position, lane, samples in stretch:
            sensor, run, true_lane, slot, slip = TRUTH.unpack_from(samples)
            assert lane == true_lane
            assert not isinstance(it, Imager) or position % it.places == slot % it.places
            origins.add((sensor, run, slip, position - slot))
        assert len(origins) <= 1, "a stretch without a break mixes these"


def check_accounts(it, kept, stats):
    """What arrived is recorded once, or is a copy, or is reported. In doubt it is kept."""
    distinct = {(packet.run, it.payload(packet)): packet for packet in it.packets if packet.matches}
    arrived = Counter(payload[HEADER.size :] for _, payload in distinct)
    owed = Counter(key[1][HEADER.size :] for key, packet in distinct.items() if packet.is_owed)
    assert not kept - arrived, "samples are recorded twice, or were never sent"
    left_out = [TRUTH.unpack_from(samples) for samples in owed - kept]
    assert not left_out, f"{len(left_out)} good packets are left out"
    reported = ("discarded", "stray", "malformed")
    assert (arrived - kept).total() <= sum(stats["loss"].get(name, 0) for name in reported)


def count_holes_of_rivals(kept):
    """A rival that takes over begins a run, in which its packets that were discarded are holes."""
    lanes = defaultdict(list)
    for sensor, _, lane, slot, _ in map(TRUTH.unpack_from, kept):
        lanes[lane] += [slot] if sensor != 1 else []
    return sum(max(slots) + 1 - min(slots) - len(slots) for slots in lanes.values() if slots)


def check_verdict(it, kept, stats):
    """A stream that lost nothing is not called loss, and one that did is, to the packet."""
    if it.has_loss or not it.may_be_called_loss:
        assert bool(stats["loss"]) == it.has_loss, stats["loss"]
    if it.can_count_loss and "sparse" not in it.settings:
        slots = {(p.lane, p.slot) for p in it.packets if p.sensor == 1}
        lost = (max(slot for _, slot in slots) + 1) * it.lanes - len(slots)
        assert stats["loss"].get("missing", 0) == lost + count_holes_of_rivals(kept)


def to_words(properties):
    return " ".join(f"{name}={value}" for name, value in properties.items())


def chain(seed, it, path):
    backend, memory = path
    reorder = backend | it.properties() | {"name": f"reorder{seed}"}
    lines = [f"cudareorder {to_words(reorder)} ! filesink-gds location={seed}.raw"]
    for number in range(it.inputs):
        arrivals = [packet for packet in it.arrivals() if packet.lane % it.inputs == number]
        frames = [wire.frame(it.payload(each), source=1000 + each.sender) for each in arrivals]
        times = [10 + packet.time / 1e6 for packet in arrivals]
        source = {"location": wire.pcap(Path(f"{seed}-{number}.pcap"), frames, times=times)}
        source |= memory | {"burst-size": it.rng.choice([7, 300, 1024]), "pool-size": 16 << 20}
        lines.append(f"daqirisrc {to_words(source)} ! reorder{seed}.sink_{number}")
    return "  ".join(lines)


def judge(scenes, path):
    lines = {seed: chain(seed, it, path) for seed, it in scenes.items()}
    tool = start(saved("\n".join(lines.values()))).exits()
    broken = []
    for seed, it in scenes.items():
        stats = tool.stats(f"reorder{seed}")
        read = recorded_bytes if "byte-offset" in it.settings else recorded
        try:
            stretches = read(it, read_frames(f"{seed}.raw"))
            assert stats["packets"] == len(it.packets)
            check_places(it, stretches)
            kept = Counter(each[2] for part in stretches for each in part)
            check_accounts(it, kept, stats)
            check_verdict(it, kept, stats)
        except AssertionError as error:
            broken.append(f"seed {seed} {it.events}: {str(error)[:300]}\n  {lines[seed]}")
    if broken:
        pytest.fail("\n".join(broken), pytrace=False)
    for file in Path().iterdir():
        file.unlink()


def groups(size):
    return [SEEDS[i : i + size] for i in range(0, len(SEEDS), size)]


@pytest.mark.parametrize(
    "seeds", [*groups(TOGETHER), RARE], ids=lambda seeds: "rare" if seeds is RARE else seeds[0]
)
def test_the_promises_hold(path, seeds):
    judge({seed: simulate(seed) for seed in seeds}, path)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "seeds", [*groups(2 * TOGETHER), RARE_IN_OTHER_WAYS], ids=lambda seeds: seeds[0]
)
def test_they_hold_for_other_ways_of_placing(path, way, seeds):
    scenes = {seed: simulate(seed) for seed in seeds}
    scenes = {seed: it for seed, it in scenes.items() if WAYS[way](it, random.Random(seed))}
    assert scenes or len(seeds) < TOGETHER
    if scenes:
        judge(scenes, path)
