"""The ways a sequence breaks, as one stream. Each has a sender, named by its first byte.

A busy machine can put a pause anywhere, so no case may depend on one. That rules out going back
with other bytes, or twice in a row: after a pause, that begins a new run."""

import itertools
from typing import NamedTuple

from launch import filling, has, numbered, read_frames

HOLE = [None]


class Fault(NamedTuple):
    packets: list
    data: bytes
    counters: dict
    settings: str = ""
    disconts: int = 1


FAULTS = {
    "hole": Fault(
        [*(numbered(n, b"\xff" * 4) for n in range(4)), 4, 5, 7, 8, 9, 10, 11],
        b"\xff" * 16 + filling(4, 5, None, 7, 8, 9, 10, 11),
        {"missing": 1},
    ),
    "join": Fault([*range(6, 16)], filling(*HOLE * 2, *range(6, 16)), {"edge": 2}),
    "gap": Fault(
        [0, 1, 2, 3, 12, 13, 14, 15], filling(0, 1, 2, 3, *HOLE * 8, 12, 13, 14, 15), {"missing": 8}
    ),
    "twice": Fault(
        [0, 1, 1, 2, 0, 3, 3, 4, 1, 5, 5, 6, 7],
        filling(*range(8)),
        {"missing": 0, "duplicate": 3, "late": 2},
    ),
    "wrap": Fault(
        [12, 13, 14, 0, 15, 1, 2, 3],
        filling(12, 13, 14, 15, 0, 1, 2, 3),
        {"missing": 0},
        "sequence=u8@3.0-3",
    ),
    "restart": Fault(
        [*range(80), *(numbered(n, b"new!") for n in range(80))],
        filling(*range(80)) + b"new!" * 80,
        {"resyncs": 1, "placed": 160},
        disconts=2,
    ),
    "early": Fault(
        [*range(70), *(numbered(n, b"new!") for n in range(80))],
        filling(*range(70), *HOLE * 10) + b"new!" * 80,
        {"resyncs": 1, "placed": 150},
        "packets-per-frame=80",
        disconts=2,
    ),
    "stray": Fault([*range(6), 20, 20, *range(6, 12)], filling(*range(12)), {"stray": 2}),
}
WRONG_SIZES = [b"", b"abc", numbered(2, b"abc"), numbered(2, b"abcde")]
# Those that are too short for a field count at every reorderer.
SIZES = Fault([*WRONG_SIZES, 0, 1, *WRONG_SIZES, 3], filling(0, 1, None, 3), {"malformed": 8})


class Stream:
    def __init__(self, folder, has_sizes=True):
        self.folder, self.faults = folder, FAULTS | ({"sizes": SIZES} if has_sizes else {})
        senders, self.branches = [], ["! tee name=t"]
        for who, (name, fault) in enumerate(self.faults.items()):
            packets = (numbered(p) if isinstance(p, int) else p for p in fault.packets)
            senders.append([p and bytes([who]) + p[1:] for p in packets])
            self.branches += [
                f"t. ! cudareorder name={name}0 backend=cpu match=u8@0={who} sequence=u24be@1",
                f"payload-offset=4 payload-size=4 packets-per-frame=4 {fault.settings}",
                f"! filesink-gds async=false location={folder / name}",
            ]
        turns = itertools.zip_longest(*senders)
        self.payloads = [p for turn in turns for p in turn if p is not None]

    def verify(self, log):
        for name, fault in self.faults.items():
            frames = read_frames(self.folder / name)
            assert b"".join(frame["data"] for frame in frames) == fault.data, name
            assert sum(frame.get("discont", 0) for frame in frames) == fault.disconts, name
            masked = sum(len(frame["empty"]) for frame in frames)
            assert masked == fault.data.count(bytes(4)), name
            has(log.stats(name), packets=len(self.payloads), **fault.counters)
