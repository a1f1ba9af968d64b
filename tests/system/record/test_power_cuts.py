"""Power cuts and kills at random moments, judged against what was sent."""

import contextlib
import json
import os
import random
import struct
import time
from pathlib import Path

import numpy
import pytest
import wire
from launch import Launch, read_frames, run, wait_until
from network import tshark
from readers import read_stack
from sigmf import sigmffile
from tool import Tool

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.unsanitized]
SEED = int(os.environ.get("DAQIRI_TEST_FIRST_SEED", "0"))
ROUNDS = int(os.environ.get("DAQIRI_TEST_POWER_CUTS", "1"))
PACKETS, SIZE, SLOTS = 20_000, 500, 50  # A thousand a second.
FRAME = SIZE * SLOTS
REORDER = f"""! cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame={SLOTS}
    input-format=s16le complex=true"""
SERIES = "max-file-size=200000"
RECORDERS = {
    "raw/a.raw": "",
    "npy/a.npy": "",
    "sigmf/a.sigmf-data": "",
    "h5/a.h5": "compression=none",
    "pcap/a.pcap": "",
    "pcapng/a.pcapng": "",
    "raws/a.raw": SERIES,
    "npys/a.npy": SERIES,
    "h5s/a.h5": SERIES,
    "ring/a.sigmf-data": f"{SERIES} max-files=20",
    "pcaps/a.pcap": SERIES,
    "packets/a": "format=packets",
}


class Sent:
    def __init__(self, seed):
        chance = numpy.random.default_rng(seed)
        self.is_lost = chance.random(PACKETS) < 0.01
        self.is_lost[0] = False
        self.samples = chance.integers(1, 256, (PACKETS, SIZE), "u1")
        self.samples[self.is_lost] = 0
        numbers = numpy.flatnonzero(~self.is_lost).tolist()
        self.payloads = [struct.pack(">I", n) + self.samples[n].tobytes() for n in numbers]
        self.frames = [wire.frame(payload) for payload in self.payloads]
        self.capture = wire.pcap(Path("in.pcap"), self.frames, times=[n / 1000 for n in numbers])

    def bytes(self, frame, size):
        return self.samples.reshape(-1)[frame * FRAME :][:size].tobytes()


def line(sent, folder, name, source="speed=1"):
    is_frames = not name.startswith("p")
    source = f"daqirisrc location={sent.capture.resolve()} {source}"
    if name == "packets/a":
        source = source.replace("speed=1", "speed=0.1")
    return source, REORDER * is_frames, f"! filesink-gds location={folder}/{name}", RECORDERS[name]


def check_sigmf(sent, file, first):
    meta = file.with_suffix(".sigmf-meta")
    notes = json.loads(meta.read_text())["annotations"]
    doubted = [note["core:sample_start"] for note in notes if note["core:label"] == "unverified"]
    data = file.read_bytes()
    vouched = min([len(data) // 4, *doubted])
    if not vouched:
        return 0
    assert sigmffile.fromfile(str(meta), skip_checksum=True).sample_count >= vouched
    assert data[: 4 * vouched] == sent.bytes(first, 4 * vouched)
    marked = numpy.zeros(4 * vouched // SIZE, bool)
    for note in notes[: len(notes) - len(doubted)]:
        marked[4 * note["core:sample_start"] // SIZE :][: 4 * note["core:sample_count"] // SIZE] = 1
    assert numpy.array_equal(marked, sent.is_lost[first * SLOTS :][: len(marked)])
    return 4 * vouched // FRAME


def check_hdf5(sent, file):
    """A journal that is left over may hold the rest of a checkpoint."""
    if Path(f"{file}.journal").exists():
        Tool("mend", file).exits()
    stack, valid, numbers = read_stack(file, 2)
    for frame, mask, number in zip(stack, valid, numbers, strict=True):
        assert numpy.where(mask, frame, 0).tobytes() == sent.bytes(number, FRAME)
        assert (frame[~mask] == -32768).all()
        is_lost = sent.is_lost[number * SLOTS :][:SLOTS]
        assert numpy.array_equal(~mask.ravel(), is_lost.repeat(SIZE // 2))
    return numbers


def check_frames(sent, file):
    """Gives the numbers of the frames that both the index and the format's own reader vouch for."""
    if file.suffix == ".h5":
        return check_hdf5(sent, file)
    frames = read_frames(file)
    numbers = [frame["index"] for frame in frames]
    for frame in frames:
        assert frame["data"] == sent.bytes(frame["index"], FRAME)
        lost = numpy.flatnonzero(sent.is_lost[frame["index"] * SLOTS :][:SLOTS])
        assert frame["empty"] == set(lost.tolist())
    first, count = numbers[0] if numbers else 0, len(numbers)
    if file.suffix == ".npy":
        array = numpy.load(file)
        assert array.tobytes() == sent.bytes(first, array.nbytes)
        count = len(array)
    elif file.suffix == ".sigmf-data":
        count = check_sigmf(sent, file, first)
    assert count <= len(numbers)
    return numbers[:count]


def read_packets(files):
    """As the product reads them, since only it knows a packet that ends in a power cut's zeros."""
    sources = " ".join(f"daqirisrc location={file} ! all." for file in files)
    Launch(f"concat name=all ! filesink location=packets {sources}").wait()
    data = Path("packets").read_bytes()
    return [data[at : at + SIZE + 4] for at in range(0, len(data), SIZE + 4)]


def list_files(folder, name):
    files = sorted((folder / name).parent.glob(f"a*{Path(name).suffix}"))
    return [file for file in files if ".draft." not in file.name]


def check(sent, folder, name):
    """Gives the packets from the start that are there, or have left the ring."""
    files = list_files(folder, name)
    # The first file is made at the start, and is empty until data comes.
    if not files or (len(files) == 1 and not files[0].stat().st_size):
        return 0
    if name == "packets/a":
        numbers = [int(file.name[2:]) for file in files]
        assert [file.read_bytes() for file in files] == [sent.payloads[n] for n in numbers]
        return min(set(range(len(files) + 1)) - set(numbers))
    if name.startswith("p"):
        packets = read_packets(files)
        assert set(packets) <= set(sent.payloads)
        return sum(a == b for a, b in zip(packets, sent.payloads, strict=False))
    numbers = [number for file in files for number in check_frames(sent, file)]
    first = numbers[0] if numbers and name.startswith("ring") else 0
    return SLOTS * (first + sum(number == first + i for i, number in enumerate(numbers)))


def count_written(folder, name):
    """At least so many packets have been handed to the kernel."""
    sizes = 0
    for file in (folder / name).parent.iterdir():
        with contextlib.suppress(FileNotFoundError):
            is_data = file.suffix == Path(name).suffix or name == "packets/a"
            sizes += max(file.stat().st_size - 4096 * (file.suffix == ".npy"), 0) * is_data
    return sizes // (SIZE + 100)


def check_appending(sent, folder, name):
    """What was there stays, and what follows is whole."""
    before = check_hdf5(sent, list_files(folder, name)[-1]) if name == "h5/a.h5" else []
    run(*line(sent, folder, name, "num-packets=200"), "append=true")
    if name.startswith("h5"):
        stack, _, numbers = read_stack(list_files(folder, name)[-1])
        assert numbers[: len(before)] == before
        assert 0 < len(stack) - len(before) == numbers[-1] + 1 - numbers[len(before)] or not before
    elif name.startswith("pcap"):
        rows = tshark(
            list_files(folder, name)[-1], "udp.payload", options=["-dudp.port==1-65535,data"]
        )
        packets = [bytes.fromhex(row[0]) for row in rows]
        assert packets == sent.payloads[: len(packets) - 200] + sent.payloads[:200]
    elif name != "packets/a":
        file = list_files(folder, name)[-1]
        frames, start = read_frames(file), 4096 * (file.suffix == ".npy")
        assert [frame["offset"] for frame in frames] == [*range(start, file.stat().st_size, FRAME)]
        assert all(frame["data"] == sent.bytes(frame["index"], FRAME) for frame in frames[:-1])


@pytest.mark.parametrize("seed", range(SEED, SEED + ROUNDS))
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
@pytest.mark.needs("hdf5", "lz4")
def test_power_cuts_and_kills(disks, kind, seed):
    chance, sent, disk = random.Random(f"{kind}{seed}"), Sent(seed), disks.make(kind)
    with contextlib.ExitStack() as running:
        for name in RECORDERS:
            (disk / name).parent.mkdir()
        disks.shell("sync -f disk")
        recorders = [
            running.enter_context(Launch(*line(sent, "disk", name), prefix=disks.prefix))
            for name in RECORDERS
        ]
        wait_until(lambda: all(count_written(disk, name) > 100 for name in RECORDERS))
        written = {name: count_written(disk, name) for name in RECORDERS}
        began, cuts = time.monotonic(), []
        for moment in [*sorted(chance.uniform(0, 5) for _ in range(5)), 5]:
            time.sleep(max(began + moment - time.monotonic(), 0))
            cuts.append(disks.cut_power())
        for recorder in chance.sample(recorders, len(recorders)):
            time.sleep(chance.uniform(0, 0.1))
            assert recorder.process.poll() is None, recorder.text
            recorder.process.kill()
    folders = [*map(disks.mount, cuts), disk]
    for folder in folders:
        kept = {name: check(sent, folder, name) for name in RECORDERS}
        if folder in folders[-2:]:
            assert all(kept[name] >= written[name] for name in RECORDERS), (kept, written)
    for name in RECORDERS:
        check_appending(sent, chance.choice(folders[2:]), name)
