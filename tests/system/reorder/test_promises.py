"""Simulated instruments through cudareorder with its defaults, judged only by its four promises."""

import os
from collections import Counter
from pathlib import Path

import pytest
import wire
from instruments import HEADER, TRUTH, Imager, simulate
from launch import read_frames
from tool import saved, start

pytestmark = pytest.mark.usefixtures("here")
FIRST = int(os.environ.get("DAQIRI_TEST_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("DAQIRI_TEST_SEEDS", "200")))
TOGETHER = 20
# These bring combinations of events that the first seeds do not.
RARE = [2024, 3158, 4199, 6251, 7236, 7612, 9275, 11463]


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


def check_verdict(it, stats):
    """A stream that lost nothing is not called loss, and one that did is, to the packet."""
    if it.has_loss or not it.may_be_called_loss:
        assert bool(stats["loss"]) == it.has_loss, stats["loss"]
    if it.can_count_loss and "sparse" not in it.settings:
        slots = {(p.lane, p.slot) for p in it.packets if p.sensor == 1}
        lost = (max(slot for _, slot in slots) + 1) * it.lanes - len(slots)
        assert stats["loss"].get("missing", 0) == lost


def chain(seed, it, path):
    backend, memory = path
    arrivals = it.arrivals()
    frames = [wire.frame(it.payload(packet), source=1000 + packet.sender) for packet in arrivals]
    wire.pcap(Path(f"{seed}.pcap"), frames, times=[10 + packet.time / 1e6 for packet in arrivals])
    source = memory | {"location": f"{seed}.pcap", "burst-size": it.rng.choice([7, 300, 1024])}
    source |= {"pool-size": 16 << 20}
    reorder = backend | it.properties() | {"name": f"reorder{seed}"}
    words = [" ".join(f"{k}={v}" for k, v in each.items()) for each in (source, reorder)]
    return "daqirisrc {} ! cudareorder {} ! filesink-gds location={}.raw".format(*words, seed)


@pytest.mark.parametrize(
    "seeds",
    [*(SEEDS[i : i + TOGETHER] for i in range(0, len(SEEDS), TOGETHER)), RARE],
    ids=lambda seeds: "rare" if seeds is RARE else seeds[0],
)
def test_the_promises_hold(path, seeds):
    scenes = {seed: simulate(seed) for seed in seeds}
    lines = {seed: chain(seed, it, path) for seed, it in scenes.items()}
    tool = start(saved("\n".join(lines.values()))).exits()
    broken = []
    for seed, it in scenes.items():
        stats = tool.stats(f"reorder{seed}")
        stretches = recorded(it, read_frames(f"{seed}.raw"))
        try:
            assert stats["packets"] == len(it.packets)
            check_places(it, stretches)
            check_accounts(it, Counter(each[2] for part in stretches for each in part), stats)
            check_verdict(it, stats)
        except AssertionError as error:
            broken.append(f"seed {seed} {it.events}: {str(error)[:300]}\n  {lines[seed]}")
    if broken:
        pytest.fail("\n".join(broken), pytrace=False)
    for file in Path().iterdir():
        file.unlink()
