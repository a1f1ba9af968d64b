""".npy and SigMF, as NumPy and the sigmf package read them."""

import datetime
import json
from pathlib import Path

import numpy
import pytest
from launch import Launch, read_frames, read_index, run, wait_until
from recordings import AWKWARD, REORDER, expected, frames, quoted, validated

pytestmark = pytest.mark.usefixtures("here")
RADIO = "input-format=s16le complex=true sample-rate=2.5e6 frequency=1420405751.75"


def marked(recording, label):
    notes = [note for note in recording.get_annotations() if note["core:label"] == label]
    return {
        note["core:sample_start"] + i for note in notes for i in range(note["core:sample_count"])
    }


@pytest.mark.parametrize(
    ("settings", "kind", "shape"),
    [
        ("", "u1", (3600,)),
        ("input-format=s8", "i1", (3600,)),
        ("input-format=u16be shape=30x60", ">u2", (30, 60)),
        ("input-format=s16le complex=true", "<i2", (900, 2)),
        ("input-format=s32le shape=3x10x30", "<i4", (3, 10, 30)),
        ("input-format=s12be output-format=f32", "<f4", (2400,)),
        ("input-format=s8 output-format=f16 complex=true", "<f2", (1800, 2)),
        ("input-format=s16be output-format=f32 complex=true", "<c8", (900,)),
    ],
)
def test_npy(backend, settings, kind, shape):
    run(frames(70, 1200, backend=backend), settings, "! filesink-gds location=a.npy")
    array = numpy.load("a.npy", mmap_mode="r")
    assert (array.dtype, array.shape) == (numpy.dtype(kind), (70, *shape))
    assert array.tobytes() == expected(frames(70, 1200), settings)
    assert [frame["data"] for frame in read_frames("a.npy")] == [row.tobytes() for row in array]


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("a.npy", f"{frames(2, 1200)} input-format=s12be", "output-format"),
        ("a.npy", f"{frames(2)} input-format=s8 output-format=bf16", "bf16"),
        ("a.sigmf-data", f"{frames(2)} input-format=s8 output-format=f16", "no type for f16"),
        ("a.npy", "daqiritestsrc num-packets=3", "cudareorder"),
        ("a.sigmf-data", "daqiritestsrc num-packets=3", "cudareorder"),
    ],
)
def test_what_a_format_cannot_hold(name, source, cause):
    assert cause in Launch(source, f"! filesink-gds location={name}").error


def test_an_empty_stream_is_an_empty_array():
    run("fakesrc num-buffers=0 ! filesink-gds location=a.npy")
    assert numpy.load("a.npy").size == 0


def test_sigmf(backend):
    source = f"{frames(40, backend=backend, loss=0.2)} {RADIO}"
    run(source, "! filesink-gds location=a.sigmf-data", {"description": quoted(AWKWARD)})
    recording, listed = validated("a.sigmf-data"), read_frames("a.sigmf-data")
    pairs = numpy.frombuffer(expected(source), "<i2")
    assert numpy.array_equal(recording.read_samples(), pairs[::2] + 1j * pairs[1::2])
    assert recording.get_global_field("core:datatype") == "ci16_le"
    assert recording.get_global_field("core:sample_rate") == 2.5e6
    assert recording.get_global_field("core:description") == AWKWARD
    assert {"description": AWKWARD} in read_index("a.sigmf-data")
    [capture] = recording.get_captures()
    assert capture["core:frequency"] == 1420405751.75
    began = datetime.datetime.fromisoformat(capture["core:datetime"]).timestamp()
    assert began == pytest.approx(listed[0]["time"] / 1e9, abs=1e-3)
    empty = [3 * i + slot for i, frame in enumerate(listed) for slot in frame["empty"]]
    assert len(empty) > 10
    assert marked(recording, "missing") == {250 * slot + i for slot in empty for i in range(250)}


def test_a_restart_begins_a_capture():
    sensor = "daqiritestsrc num-packets=8000 payload-size=40 restart-after=4000"
    run(sensor, REORDER, "packets-per-frame=4", RADIO, "! filesink-gds location=a.sigmf-data")
    captures = validated("a.sigmf-data").get_captures()
    assert [(c["core:sample_start"], c["core:global_index"]) for c in captures] == [
        (0, 0),
        (40000, 0),
    ]


def read_array(name):
    if name.endswith(".npy"):
        return numpy.load(name).tobytes()
    return validated(name).read_samples().astype("c8").view("f4").astype("<i2").tobytes()


@pytest.mark.parametrize("name", ["a.npy", "a.sigmf-data"])
def test_a_killed_recording_opens_and_can_be_continued(backend, name):
    live = f"{frames(10**6, backend=backend)} {RADIO} ! identity sleep-time=500"
    with Launch(live, f"! filesink-gds location={name}"):
        wait_until(lambda: Path(f"{name}.index.jsonl").exists() and len(read_index(name)) > 1500)
    listed = b"".join(frame["data"] for frame in read_frames(name))
    whole, opened = expected(frames(len(listed) // 3000 + 5000)), read_array(name)
    assert listed == whole[: len(listed)]
    if name.endswith(".npy"):
        assert 0 < len(opened) <= len(listed)
        assert listed.startswith(opened)
    else:
        assert opened.startswith(listed)
        assert validated(name).get_annotations()[-1]["core:label"] == "unverified"
    run(frames(4), RADIO, f"! filesink-gds location={name} append=true")
    assert read_array(name) == listed + expected(frames(4))


@pytest.mark.parametrize("name", ["a.npy", "a.sigmf-data"])
def test_the_disk_fills(mounted, backend, name):
    source = f"{frames(4000, backend=backend)} {RADIO}"
    sink = f"! filesink-gds location=disk/{name}"
    result = Launch(source, sink, prefix=mounted("-t tmpfs -o size=6m"))
    assert "space" in result.error
    kept = read_array(f"kept/{name}")
    assert len(kept) > 4 << 20
    assert kept == expected(source)[: len(kept)]
    assert len(kept) == 3000 * len(read_frames(f"kept/{name}"))


def test_another_type_is_not_appended():
    run(frames(2), "input-format=s8 ! filesink-gds location=a.npy")
    before = numpy.load("a.npy")
    other = Launch(frames(2), "input-format=s16le ! filesink-gds location=a.npy append=true")
    assert "s16le" in other.error
    assert numpy.array_equal(numpy.load("a.npy"), before)


def test_metadata_of_another_program_is_moved_aside():
    Path("a.sigmf-meta").write_text(json.dumps({"global": {}}))
    result = run(frames(2), RADIO, "! filesink-gds location=a.sigmf-data")
    [moved] = Path().glob("a.sigmf-meta.*")
    assert moved.name in result.text
    assert json.loads(moved.read_text()) == {"global": {}}


def test_frames_that_are_dropped_on_the_way_begin_a_capture():
    lossy = "! identity drop-probability=0.3 ! filesink-gds location=a.sigmf-data"
    run(frames(60), RADIO, lossy)
    kept = [frame["index"] for frame in read_frames("a.sigmf-data")]
    starts = [(750 * i, 750 * n) for i, n in enumerate(kept) if n - 1 not in kept]
    captures = validated("a.sigmf-data").get_captures()
    assert [(c["core:sample_start"], c["core:global_index"]) for c in captures] == starts
    assert len(starts) > 2


@pytest.mark.parametrize(("settings", "channels"), [("channels=4", 4), ("shape=375x4", 1)])
def test_channels(settings, channels):
    result = run(frames(2), "input-format=s16le", settings, "! filesink-gds location=a.sigmf-data")
    assert validated("a.sigmf-data").get_global_field("core:num_channels") == channels
    assert bool(result.warnings("set channels")) == (channels == 1)


def test_edited_metadata_survives_appending():
    line = frames(2), RADIO, "! filesink-gds location=a.sigmf-data append=true"
    for _ in range(2):
        run(*line)
    edited = Path("a.sigmf-meta").read_text().replace('"core:rec', '"core:author": "I", "core:rec')
    Path("a.sigmf-meta").write_text(edited)
    run(*line)
    assert [file.read_text() for file in Path().glob("a.sigmf-meta.*")] == [edited]


def test_an_index_without_its_last_newline_is_continued():
    run(frames(2), "! filesink-gds location=a.npy")
    Path("a.npy.index.jsonl").write_text(Path("a.npy.index.jsonl").read_text().rstrip())
    run(frames(2), "! filesink-gds location=a.npy append=true")
    assert len(read_frames("a.npy")) == len(numpy.load("a.npy")) == 4


@pytest.mark.parametrize("name", ["a.raw", "a.npy"])
def test_a_cut_file_is_not_appended_to(name):
    run(frames(4), f"! filesink-gds location={name}")
    Path(name).write_bytes(Path(name).read_bytes()[:-1])
    assert "shorter" in Launch(frames(2), f"! filesink-gds location={name} append=true").error


def foreign(samples, captures, **more):
    Path("in.sigmf-data").write_bytes(samples.tobytes())
    described = {"core:datatype": "ri16_le", "core:version": "1.2.0", **more}
    meta = {"global": described, "captures": captures, "annotations": []}
    Path("in.sigmf-meta").write_text(json.dumps(meta))
    return "filesrc-gds location=in.sigmf-meta frame-samples=1000"


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("starts", [[0], [0, 10], [0, 1500, 2000]])
def test_a_signal_of_any_length_becomes_an_array(channels, starts):
    samples = numpy.arange(3457 * channels, dtype="<i2").reshape(-1, channels).squeeze()
    captures = [{"core:sample_start": start} for start in starts]
    source = foreign(samples, captures, **{"core:num_channels": channels})
    run(source, "! filesink-gds location=a.npy")
    assert numpy.array_equal(numpy.load("a.npy"), samples)
    run(source, "! filesink-gds location=a.npy append=true")
    run("filesrc-gds location=a.npy ! filesink-gds location=b.npy")
    assert numpy.array_equal(numpy.load("b.npy"), numpy.concatenate([samples, samples]))


def test_a_global_index_is_right_or_absent_after_a_raw_file():
    places = {0: 5000, 2000: 9100, 3500: 20000}
    captures = [{"core:sample_start": a, "core:global_index": b} for a, b in places.items()]
    run(foreign(numpy.arange(4800, dtype="<i2"), captures), "! filesink-gds location=a.raw")
    run("filesrc-gds location=a.raw ! filesink-gds location=b.sigmf-data")
    found = [
        (capture["core:sample_start"], capture.get("core:global_index"))
        for capture in validated("b.sigmf-data").get_captures()
    ]
    assert found == [(0, 5000), (2000, None), (3500, 20000)]


def test_a_rate_below_what_sigmf_allows():
    result = run(frames(2), "input-format=s8 sample-rate=0.25 ! filesink-gds location=a.sigmf-data")
    assert validated("a.sigmf-data").get_global_field("core:sample_rate") is None
    assert result.warnings("0.25 Hz")
    Path("a.sigmf-data.index.jsonl").unlink()
    assert (
        "rate=(double)0.25" in run("filesrc-gds location=a.sigmf-data ! fakesink", flags="-v").text
    )
