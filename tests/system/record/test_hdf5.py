"""HDF5 recordings, read by h5py with bitshuffle's own plugin."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy
import pytest
from launch import Launch, has, read_frames, run, wait_until
from processing import SEEDS, noise, some_holes
from readers import by_h5py, hdf5_plugins, read_stack
from recordings import AWKWARD, frames, validated
from tool import Tool

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.needs("hdf5", "lz4")]
IMAGES = "input-format=u16le shape=30x50 keep=first:u32be@0"


def greatest(dtype):
    dtype = numpy.dtype(dtype)
    return {
        "u": 2 ** (8 * dtype.itemsize) - 1,
        "i": -(2 ** (8 * dtype.itemsize - 1)),
        "f": numpy.nan,
        "c": complex(numpy.nan, numpy.nan),
    }[dtype.kind]


def as_recorded(source):
    """Gives the images of a raw recording with the fill value in their holes, and its index."""
    run(source, IMAGES, "! filesink-gds location=truth.raw overwrite=true")
    listed = read_frames("truth.raw")
    images = numpy.fromfile("truth.raw", "u2").reshape(-1, 3, 500)
    for image, frame in zip(images, listed, strict=True):
        image[[*frame["empty"]]] = 0xFFFF
    return images.reshape(-1, 30, 50), listed


def with_zeros(images):
    """As a replay gives them."""
    truth = numpy.fromfile("truth.raw", "u2").reshape(-1, 30, 50)
    return numpy.where(images == 0xFFFF, truth[numpy.arange(len(images)) % len(truth)], images)


def replayed(name, *settings):
    run(
        f"filesrc-gds location={name}",
        *settings,
        "! filesink-gds location=replay.npy overwrite=true",
    )
    return numpy.load("replay.npy")


def choose_frames(rng):
    """Noise of any strength compresses in any degree. Small signed numbers have equal planes."""
    dtype = numpy.dtype(
        rng.choice(
            ["u1", "i1", "u2", "u2", "i2", "i2", "u4", "i4", "u8", "f2", "f4", "f8", "c8", "c16"]
        )
    )
    shape = tuple(rng.choice([1, 3, 7, 8, 64, 257, 1030], rng.integers(1, 3)).tolist())
    weak = rng.poisson(rng.choice([0, 0.01, 0.2, 5]), (3, *shape)) - rng.choice([0, 2]) * (
        dtype.kind != "u"
    )
    return noise(rng, weak.shape, dtype) if rng.random() < 0.2 else weak.astype(dtype)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_seeded_frames_come_back_from_h5py_and_from_a_replay(place, request):
    daqiri = pytest.importorskip("gst_daqiri", reason="this build has no python")
    if place == "cuda":
        request.getfixturevalue("gpu")
    for seed in SEEDS[:60]:
        rng = numpy.random.default_rng(seed)
        sent, name = choose_frames(rng), f"{seed}.h5"
        valid = numpy.array([some_holes(rng, sent.shape[1:]) for _ in sent])
        sent[~valid] = in_holes = greatest(sent.dtype) if seed % 2 else 0
        compression = "none" if rng.random() < 0.2 else place
        line = f"appsrc ! daqiritranspose backend={place} ! filesink-gds name=sink location={name}"
        line += " compression=none" if compression == "none" else f" compression-threads={seed % 4}"
        with daqiri.Pipeline(line) as pipeline:
            for frame, mask in zip(sent, valid, strict=True):
                pipeline.send_frame(frame, valid=mask)
        has(
            pipeline.stats("sink"),
            frames=3,
            compression=compression,
            bytes=Path(name).stat().st_size,
        )
        sent[~valid] = greatest(sent.dtype)
        stack, found, _ = read_stack(name)
        assert (stack.dtype, stack.shape, stack.tobytes()) == (
            sent.dtype,
            sent.shape,
            sent.tobytes(),
        ), seed
        assert numpy.array_equal(found, valid), seed
        with daqiri.Pipeline(
            f"filesrc-gds location={name} memory={'device' if place == 'cuda' else 'host'}"
            " ! appsink sync=false"
        ) as pipeline:
            back = [(bytes(frame), bytes(frame.valid)) for frame in pipeline.frames()]
        sent[~valid] = in_holes
        assert back == [
            (frame.tobytes(), mask.tobytes()) for frame, mask in zip(sent, valid, strict=True)
        ], seed


def test_chunks_are_about_as_small_as_bitshuffles_own(path, captures):
    hdf5plugin = hdf5_plugins()
    rng = numpy.random.default_rng(0)
    real = numpy.fromfile(captures / "xray/jungfrau_mod5_raw0.bin", "i2")
    made = [
        rng.poisson(0.1, real.size),
        rng.poisson(5, real.size),
        numpy.rint(rng.normal(0, 2, real.size)),
    ]
    numpy.save("in", sent := numpy.array([real, *made], "i2"))
    run("filesrc-gds location=in.npy", path[1], "! filesink-gds location=a.h5")
    with by_h5py("a.h5") as ours, by_h5py("b.h5", mode="w") as other:
        theirs = other.create_dataset(
            "data", data=sent, chunks=(1, real.size), **hdf5plugin.Bitshuffle()
        )
        stack = ours["entry/data/data"]
        assert numpy.array_equal(stack, sent)
        for number in range(len(sent)):
            assert (
                theirs.id.get_chunk_info(number).size >= 0.9 * stack.id.get_chunk_info(number).size
            )


def test_all_that_is_known_of_a_frame_is_kept():
    expected, listed = as_recorded(frames(300, loss=0.05))
    run(
        "filesrc-gds location=truth.raw ! filesink-gds location=a.nxs",
        {"description": AWKWARD.replace("\\", "").replace('"', "")},
    )
    assert [*map(str, Path().glob("a.*"))] == ["a.nxs"]
    with by_h5py("a.nxs") as file:
        stack, tables = file["entry/data/data"], file["entry/frames"]
        assert numpy.array_equal(stack, expected)
        assert (stack.chunks, stack.fillvalue, stack.attrs["missing_value"]) == (
            (1, 30, 50),
            0xFFFF,
            0xFFFF,
        )
        assert file["entry/experiment_description"].asstr()[()] == AWKWARD.replace(
            "\\", ""
        ).replace('"', "")
        assert tables["time"][()].tolist() == [frame["time"] for frame in listed]
        assert tables["missing"][()].tolist() == [500 * len(frame["empty"]) for frame in listed]
        firsts = [frame["fields"]["first"][0] for frame in listed]
        assert tables["fields/first"][:, 0].tolist() == [
            2**64 - 1 if first is None else first for first in firsts
        ]
    assert numpy.array_equal(replayed("a.nxs"), with_zeros(expected))
    keys = "index", "time", "pts", "discont", "slots", "holes", "fields"
    found, wanted = (
        [[*map(frame.get, keys)] for frame in each] for each in (read_frames("replay.npy"), listed)
    )
    assert found == wanted
    assert "300 frames" in Tool("inspect", "a.nxs").exits().out


def test_a_replay_has_zeros_in_its_holes(path):
    source = f"{frames(40, loss=0.1)} input-format=s8 complex=true sample-rate=1e6"
    run(source, "! filesink-gds location=a.h5")
    stored, valid, _ = read_stack("a.h5", 2)
    assert set(stored[~valid]) == {-128}
    run("filesrc-gds location=a.h5", path[1], "! daqiritestsink")
    run("filesrc-gds location=a.h5", path[1], "! filesink-gds location=a.sigmf-data")
    samples = validated("a.sigmf-data").read_samples()
    assert numpy.array_equal(samples.view("f4"), (stored * valid).ravel())
    assert numpy.array_equal(replayed("a.h5", "dataset=/entry/data/data"), stored)


@pytest.mark.parametrize(("samples", "fill"), [("f32", numpy.nan), ("s16", -32768)])
def test_a_calibrated_hole_never_replays_as_zero(path, samples, fill):
    calibrate = f"! daqiricalibrate backend={path[0]['backend']} output-format={samples}"
    run(frames(40, loss=0.1), "input-format=u8", calibrate, "! filesink-gds location=a.h5")
    Tool("join", "master.h5", "a.h5").exits()
    stored, valid, _ = read_stack("a.h5")
    assert not valid.all()
    for name in "a.h5", "master.h5":
        numpy.testing.assert_array_equal(replayed(name), numpy.where(valid, stored, fill))


# It imports hdf5plugin only after it has recorded and replayed, and while a replay is under way.
LATE_IMPORT = """
import gst_daqiri, h5py, numpy
sent = numpy.arange(3 << 16, dtype="u2").reshape(3, 256, 256) % 7
with gst_daqiri.Pipeline("appsrc ! filesink-gds location=a.h5") as pipeline:
    for frame in sent:
        pipeline.send_frame(frame)
with gst_daqiri.Pipeline("filesrc-gds location=a.h5 ! appsink sync=false max-buffers=1") as replay:
    frames = replay.frames()
    found = [bytes(next(frames))]
    import hdf5plugin
    with h5py.File("b.h5", "w") as file:
        for name, options in {
            "lz4": hdf5plugin.LZ4(),
            "bslz4": hdf5plugin.Bitshuffle(),
            "bszstd": hdf5plugin.Bitshuffle(cname="zstd"),
        }.items():
            file.create_dataset(name, data=sent, **options)
    assert b"".join([*found, *map(bytes, frames)]) == sent.tobytes()
"""


def test_other_users_of_the_library_keep_their_filters():
    pytest.importorskip("gst_daqiri", reason="this build has no python")
    hdf5_plugins()
    subprocess.run([sys.executable, "-c", LATE_IMPORT], check=True, timeout=60)
    with by_h5py("b.h5") as file:
        assert len(file) == 3
        for stack in file.values():
            assert numpy.array_equal(stack, read_stack("a.h5")[0])
            assert stack.id.get_storage_size() < stack.nbytes / 4


@pytest.mark.parametrize("samples", ["s16be complex=true", "u32be", "f32be", "f32 complex=true"])
def test_other_byte_orders_and_complex_integers(samples):
    source = f"{frames(5, loss=0)} input-format={samples}".replace("f32 ", "s8 output-format=f32 ")
    run(
        source,
        "! tee name=t ! queue ! filesink-gds location=a.npy",
        "t. ! queue ! filesink-gds location=a.h5",
    )
    stack, expected = read_stack("a.h5")[0], numpy.load("a.npy")
    assert (stack.dtype, stack.shape, stack.tobytes()) == (
        expected.dtype,
        expected.shape,
        expected.tobytes(),
    )
    assert replayed("a.h5").tobytes() == expected.tobytes()


@pytest.mark.parametrize("compression", ["bslz4", "none"])
def test_appending(compression):
    expected, _ = as_recorded(frames(40))
    sink = "! filesink-gds location=a.h5"
    run(frames(40), IMAGES, sink, f"compression={compression}")
    assert "exists" in Launch(frames(40), IMAGES, sink).error
    before = Path("a.h5").read_bytes()
    assert "another type or shape" in Launch(frames(4), sink, "append=true").error
    assert Path("a.h5").read_bytes() == before
    assert not run(frames(40), IMAGES, sink, "append=true").warnings("tail")
    with by_h5py("a.h5", mode="r+") as file:
        file["entry"].attrs["note"] = "Mine"
    run(frames(40), IMAGES, sink, "append=true")
    stack, valid, indices = read_stack("a.h5")
    assert numpy.array_equal(stack, numpy.concatenate([expected] * 3))
    assert (indices, numpy.array_equal(valid[:40], valid[80:])) == ([*range(40)] * 3, True)
    assert numpy.array_equal(replayed("a.h5"), with_zeros(stack))
    run(frames(2), IMAGES, sink, "overwrite=true")
    assert len(read_stack("a.h5")[0]) == 2


def test_it_is_read_while_it_is_written_and_opens_after_a_kill():
    expected, _ = as_recorded(frames(20000))
    with Launch(frames(20000), IMAGES, "! identity sleep-time=500 ! filesink-gds location=a.h5"):
        wait_until(lambda: Path("a.h5").exists() and Path("a.h5").stat().st_size > 100_000)
        with by_h5py("a.h5", swmr=True) as file:
            stack, times, counts = file["entry/data/data"], file["entry/frames/time"], {0}
            deadline = time.monotonic() + 60
            while len(counts) < 4 and time.monotonic() < deadline:
                stack.refresh()
                times.refresh()
                assert len(times) >= len(stack)
                assert numpy.array_equal(stack[max(counts) :], expected[max(counts) : len(stack)])
                counts.add(len(stack))
                time.sleep(0.002)
        assert len(counts) == 4
        assert (
            "being recorded"
            in Launch(frames(2), "! filesink-gds location=a.h5 overwrite=true").error
        )
        live = replayed("a.h5")
        assert numpy.array_equal(live, with_zeros(expected[: len(live)]))
    before = read_stack("a.h5")[0]
    assert len(before) >= len(live) >= max(counts)
    assert numpy.array_equal(before, expected[: len(before)])
    run(frames(2), IMAGES, "! filesink-gds location=a.h5 append=true")
    assert numpy.array_equal(read_stack("a.h5")[0][:-2], before[: len(read_stack("a.h5")[0]) - 2])
    assert not Path("a.h5.journal").exists()


def test_a_torn_write_is_named_and_mended():
    """A hard link keeps the journal. Each write in it then gets only its first new byte."""
    expected, _ = as_recorded(frames(40))
    run(frames(40), IMAGES, "! filesink-gds location=a.h5")
    old = numpy.fromfile("a.h5", "u1")
    with Launch(
        frames(40), IMAGES, "! identity sleep-time=5000 ! filesink-gds location=a.h5 append=true"
    ) as recorder:
        wait_until(lambda: Path("a.h5.journal").exists() or recorder.process.poll() is not None)
        os.link("a.h5.journal", "kept")
        recorder.ok()
    shutil.copy("kept", "a.h5.journal")
    journal, torn, at = Path("kept").read_bytes(), numpy.fromfile("a.h5", "u1"), 8
    while at < 8 + int.from_bytes(journal[:4], "big"):
        offset, size = (
            int.from_bytes(journal[at : at + 8], "big"),
            int.from_bytes(journal[at + 12 : at + 16], "big"),
        )
        before = numpy.frombuffer(journal, "u1", size, at + 16)
        changed = numpy.flatnonzero(before != torn[offset : offset + size])[1:]
        torn[offset + changed] = before[changed]
        at += 16 + 2 * size
    assert len(torn) > len(old)
    torn.tofile("a.h5")
    with pytest.raises(OSError, match=r"checksum|superblock"):
        read_stack("a.h5")
    assert (
        "Mend it with: gst-daqiri mend 'a.h5'"
        in Launch("filesrc-gds location=a.h5 ! fakesink").error
    )
    assert "mended" in Tool("mend", "a.h5").exits().out
    assert numpy.array_equal(read_stack("a.h5")[0], numpy.concatenate([expected] * 2))
    run(frames(40), IMAGES, "! filesink-gds location=a.h5 append=true")
    shutil.copy("kept", "a.h5.journal")
    assert "no write" in Tool("mend", "a.h5").exits().out
    assert len(read_stack("a.h5")[0]) == 120


@pytest.mark.parametrize("compression", ["bslz4", "none"])
def test_a_full_disk_leaves_whole_frames(disks, compression):
    expected, _ = as_recorded(frames(4000))
    disks.shell("mkdir small; mount -t tmpfs -o size=8M none small")
    small = Path(f"/proc/{disks.holder.pid}/root{disks.folder}/small")
    full = Launch(
        frames(4000),
        IMAGES,
        f"! filesink-gds location=small/a.h5 compression={compression}",
        prefix=disks.prefix,
    )
    assert "No space left" in full.error
    shutil.copy(small / "a.h5", "copy.h5")
    stack = read_stack("copy.h5")[0]
    assert stack.nbytes > 5 << 20
    assert numpy.array_equal(stack, expected[: len(stack)])
    assert numpy.array_equal(replayed("copy.h5"), with_zeros(stack))


def test_a_master_joins_a_series_and_can_move_with_it():
    expected, listed = as_recorded(frames(100))
    Path("old").mkdir()
    run(
        "filesrc-gds location=truth.raw",
        "! filesink-gds location=old/50%%.%03d.h5 max-file-size=150000",
    )
    parts = sorted(Path("old").iterdir(), reverse=True)
    assert len(parts) >= 3
    assert "100 frames" in Tool("join", "old/master.h5", *parts).exits().out
    assert "exists" in Tool("join", *parts).exits(1).err
    assert "neither a series nor" in Tool("join", "twice.h5", parts[0], parts[0]).exits(1).err
    Path("old").rename("new")
    stack, valid, indices = read_stack("new/master.h5")
    assert numpy.array_equal(stack, expected)
    assert (indices, (~valid).sum()) == (
        [*range(100)],
        500 * sum(len(frame["empty"]) for frame in listed),
    )
    assert numpy.array_equal(replayed("new/master.h5"), with_zeros(expected))
    assert [frame.get("discont", False) for frame in read_frames("replay.npy")] == [True] + [
        False
    ] * 99
    Path("new", parts[1].name).unlink()
    assert (
        f'"{parts[1].name}", which is not there'
        in Launch("filesrc-gds location=new/master.h5 ! fakesink").error
    )


def test_a_master_joins_the_ranks_of_a_cluster():
    run("daqiritestsrc num-packets=300 payload-size=1000 loss=0.01 ! filesink-gds location=in.pcap")
    source = "daqirisrc location=in.pcap"
    source += " ! cudareorder sequence=u32be@0 payload-offset=8 packets-per-frame=3"
    expected, _ = as_recorded(source)
    for rank in range(3):
        run(source, IMAGES, f"shard={rank}/3 ! filesink-gds location={rank}.h5")
    Tool("join", "all.h5", "2.h5", "0.h5", "1.h5").exits()
    assert numpy.array_equal(read_stack("all.h5")[0], expected)
    with by_h5py("all.h5") as file:
        assert len(file["entry/data/data"].virtual_sources()) == 3


@pytest.mark.parametrize("kind", ["plain", "gzip", "bitshuffle", "lz4", "linked"])
def test_other_peoples_stacks_are_replayed(kind):
    hdf5plugin = hdf5_plugins()
    sent = (
        numpy.random.default_rng(0)
        .poisson(3, (7, 33, 65))
        .astype(">i4" if kind == "gzip" else "u2")
    )
    options = {
        "plain": {},
        "gzip": {"compression": "gzip", "chunks": (4, 8, 8)},
        "lz4": hdf5plugin.LZ4(),
    }.get(kind, hdf5plugin.Bitshuffle(nelems=128))
    with by_h5py("a.h5", mode="w") as file:
        file["scan/flat"] = sent[0]
        if kind != "linked":
            file.create_dataset("scan/images", data=sent, **options)
        for number, part in enumerate([sent[:4], sent[4:]] * (kind == "linked"), 1):
            with by_h5py(f"data{number}.h5", mode="w") as other:
                other.create_dataset("data", data=part, **options)
            file[f"entry/data/data_{number:06}"] = pytest.importorskip("h5py").ExternalLink(
                f"data{number}.h5", "data"
            )
    found = replayed("a.h5")
    assert (found.dtype, found.tolist()) == (sent.dtype, sent.tolist())
    assert numpy.array_equal(replayed("a.h5", "dataset=scan/flat"), sent[0])


def test_seeded_chunks_of_any_shape_are_replayed():
    """Some chunks are never written, and hold the fill value."""
    hdf5plugin = hdf5_plugins()
    for seed in SEEDS[:12]:
        rng = numpy.random.default_rng(seed)
        shape = rng.integers(2, 20, rng.integers(2, 5))
        options = {"chunks": tuple(rng.integers(1, shape + 1).tolist()), "fillvalue": 9}
        options |= hdf5plugin.LZ4() if seed % 2 else hdf5plugin.Bitshuffle()
        with by_h5py("a.h5", mode="w") as file:
            stack = file.create_dataset("entry/data/data", tuple(shape), "i4", **options)
            stack[1:, ..., :-1] = rng.poisson(3, shape)[1:, ..., :-1]
            expected = stack[()]
        assert numpy.array_equal(replayed("a.h5"), expected), seed


@pytest.mark.parametrize("kind", ["tiles", "turns", "images"])
def test_other_peoples_virtual_stacks_are_replayed(kind):
    """The library reads the last kind, whose sources are no stacks."""
    options, h5py = hdf5_plugins().Bitshuffle(), pytest.importorskip("h5py")
    sent = numpy.random.default_rng(0).poisson(3, (2, 6, 16, 24)).astype("u2")
    layout = h5py.VirtualLayout((13, 40, 24) if kind == "tiles" else (13, 16, 24), "u2")
    Path("sub").mkdir()
    for number, part in enumerate(sent):
        with by_h5py(f"sub/{number}.h5", mode="w") as file:
            file.create_dataset("stack", data=part, chunks=(4, 16, 24), **options)
            file["image"] = part[0]
        source = h5py.VirtualSource(f"{number}.h5", "stack", part.shape)
        if kind == "tiles":
            layout[:5, 20 * number : 20 * number + 16, 2:] = source[1:, :, :-2]
        elif kind == "turns":
            layout[number:12:2] = source
        else:
            layout[number] = h5py.VirtualSource(f"{number}.h5", "image", part[0].shape)
    with by_h5py("sub/a.h5", mode="w") as file:
        file.create_virtual_dataset("entry/data/data", layout, fillvalue=999)
    with by_h5py("sub/a.h5") as file:
        expected = file["entry/data/data"][()]
    assert {3, 999} <= set(expected.ravel())
    assert numpy.array_equal(replayed("sub/a.h5"), expected)


def test_what_cannot_be_replayed_is_named():
    with by_h5py("a.h5", mode="w") as file:
        file["one"] = file["two"] = numpy.ones((2, 3, 4))
        file["text"] = [["a"], ["b"]]
        file.create_dataset("zstd", data=numpy.ones((2, 999)), **hdf5_plugins().Zstd())
    Path("b.h5").write_text("Nothing of the kind.")
    for settings, text in [
        ("a.h5", "2 stacks of images, such as /one, /two"),
        ("a.h5 dataset=three", "has no dataset three"),
        ("a.h5 dataset=text", "no stack of equal frames"),
        ("a.h5 dataset=zstd", "Set HDF5_PLUGIN_PATH"),
        ("b.h5", "signature not found"),
    ]:
        assert text in Launch(f"filesrc-gds location={settings} ! fakesink").error


def test_a_damaged_chunk_is_an_error():
    run(frames(3, loss=0), IMAGES, "! filesink-gds location=a.h5")
    with by_h5py("a.h5") as file:
        offset = file["entry/data/data"].id.get_chunk_info(1).byte_offset
    with open("a.h5", "r+b") as file:
        file.seek(offset + 12)
        file.write(b"\xff" * 4)
    assert "damaged: it ends inside a block" in Launch("filesrc-gds location=a.h5 ! fakesink").error


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ("input-format=s12be ! filesink-gds location=a.h5", "no type for s12be"),
        ("! filesink-gds location=a.npy compression=bslz4", "is for HDF5"),
        ("! filesink-gds location=a.npy metadata=a.yaml", "is for HDF5, DADA and filterbank"),
        ("! filesink-gds location=/dev/null format=hdf5", "pipe or a device"),
    ],
)
def test_wrong_settings_are_named(settings, text):
    assert text in Launch(frames(2, 1200), settings).error
