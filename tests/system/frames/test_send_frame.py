"""Arrays as frames. Holes are judged by the samples that a lossy stream really lacks."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from launch import read_frames, read_index, run
from recordings import frames

daqiri = pytest.importorskip("gst_daqiri", reason="this build has no python")
pytestmark = pytest.mark.usefixtures("here")

APP = "! appsink sync=false"
RECORD = "appsrc ! filesink-gds location=out.npy"


def record_lossy(settings, size=1200):
    """No sample that arrives is 0, so in.npy shows the holes. Returns the source to replay it."""
    run(
        frames(30, size, 6, loss=0.15),
        f"{settings} output-format=f32 bias=0.5 ! filesink-gds location=in.npy",
    )
    assert 0 < sum(bool(frame["holes"]) for frame in read_frames("in.npy")) < 30
    return "filesrc-gds location=in.npy"


def process(source, step, sink=RECORD):
    with daqiri.Pipeline(f"{source} {APP} {sink}") as pipeline:
        for frame in pipeline.frames():
            step(pipeline, frame, numpy.from_dlpack(frame.to_host()))


def recorded_validity(location="out.npy"):
    """Of each sample, read from the index as docs/reference/formats.md describes it."""
    array = numpy.load(location)
    [caps] = {line["caps"] for line in read_index(location) if "caps" in line}
    slot_size = int(caps.split("slot-size=(int)")[1].split(",")[0])
    valid = numpy.ones((len(array), array[0].nbytes), bool)
    for row, frame in zip(valid, read_frames(location), strict=True):
        for first, count in frame["holes"]:
            row[first * slot_size : (first + count) * slot_size] = False
    return valid.reshape(*array.shape, -1).all(-1)


def places(location):
    keys = "index", "time", "discont"
    return [[frame.get(key) for key in keys] for frame in read_frames(location)]


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ("input-format=u16le shape=60x60", lambda a: a * 2),
        ("input-format=u16le shape=60x60", lambda a: a),
        ("input-format=u16le shape=60x60", lambda a: a.astype(">f8")[None]),
        ("input-format=s8", lambda a: (a > 3).astype("u1")),
        ("input-format=s16le complex=true", abs),
    ],
)
def test_a_numpy_step_keeps_index_times_and_holes(settings, step):
    source = record_lossy(settings)
    process(source, lambda pipeline, frame, a: pipeline.send_frame(step(a), like=frame))
    given, found = numpy.load("in.npy"), numpy.load("out.npy")
    assert numpy.array_equal(found, [step(a) for a in given])
    assert numpy.array_equal(recorded_validity().reshape(given.shape), given != 0)
    assert places("out.npy") == places("in.npy")


@pytest.mark.parametrize(
    "step", [lambda a: a.T, lambda a: (a + 1).T, lambda a: a[::-1], lambda a: a.sum(0), numpy.ravel]
)
def test_samples_that_may_have_moved_are_never_vouched_for(step):
    source = record_lossy("input-format=u16le shape=60x60")
    process(source, lambda pipeline, frame, a: pipeline.send_frame(step(a), like=frame))
    given = numpy.load("in.npy")
    assert numpy.array_equal(numpy.load("out.npy"), [step(a) for a in given])
    for valid, a in zip(recorded_validity(), given, strict=True):
        assert valid.all() if a.all() else not valid.any()


def test_a_mask_moves_with_its_samples():
    def step(pipeline, frame, a):
        valid = numpy.asarray(frame.valid)
        assert numpy.array_equal(valid, a != 0)
        assert sum(size for _, size in frame.holes) == 4 * (a == 0).sum()
        pipeline.send_frame(a.T, like=frame, valid=valid.T)

    process(record_lossy("input-format=u16le shape=40x90"), step)
    assert numpy.array_equal(recorded_validity(), numpy.load("out.npy") != 0)


@pytest.mark.parametrize("seed", range(12))
def test_each_entry_of_a_mask_covers_its_box(seed):
    random = numpy.random.default_rng(seed)
    entries, box = random.integers(1, 4, (2, seed % 4 + 1))
    masks = random.random((3, *entries)) < 0.6
    with daqiri.Pipeline(f"appsrc ! tee name=t ! queue {APP} t. ! {RECORD[9:]}") as pipeline:
        for mask in masks:
            pipeline.send_frame(numpy.zeros(entries * box, "i2"), valid=mask)
            wanted = numpy.kron(mask, numpy.ones(box, bool))
            assert numpy.array_equal(next(pipeline.frames()).valid, wanted)
    assert numpy.array_equal(recorded_validity(), [numpy.kron(m, numpy.ones(box)) for m in masks])


def test_slots_grow_with_their_samples():
    source = f"{frames(20, 1000, 3, loss=0.3)} input-format=u8 shape=3000"
    seen = []
    with daqiri.Pipeline(f"{source} {APP} name=a appsrc {APP} name=b") as pipeline:
        for frame in pipeline.frames("a"):
            pipeline.send_frame(numpy.zeros(3000, "c16"), like=frame)
            made = next(pipeline.frames("b"))
            assert (made.mask, made.is_complex) == (frame.mask, True)
            assert made.holes == [(16 * offset, 16 * size) for offset, size in frame.holes]
            seen += frame.holes
    assert seen


def test_complex_integers_come_back_complex_with_their_rate():
    source = f"{frames(3)} input-format=s16le complex=true sample-rate=1e6 frequency=5e8"
    run(source, "! filesink-gds location=in.sigmf-data")
    sink = "appsrc ! filesink-gds location=out.sigmf-data"
    process(source, lambda pipeline, frame, a: pipeline.send_frame(a, like=frame), sink)
    assert Path("out.sigmf-data").read_bytes() == Path("in.sigmf-data").read_bytes()
    for text in '"ci16_le"', "1000000", "500000000":
        assert text in Path("out.sigmf-meta").read_text()


def test_an_array_may_be_used_again_at_once():
    array = numpy.zeros((100, 100), "f4")
    line = "appsrc max-bytes=0 ! identity sleep-time=2000 ! filesink-gds location=out.npy"
    with daqiri.Pipeline(line) as pipeline:
        for number in range(40):
            array[:] = number
            pipeline.send_frame(array)
    assert [set(a.flat) for a in numpy.load("out.npy")] == [{n} for n in range(40)]
    assert [(f["index"], f["holes"]) for f in read_frames("out.npy")] == [
        (n, []) for n in range(40)
    ]


def test_without_a_copy_the_array_is_the_frame():
    array = numpy.arange(6.0)
    with daqiri.Pipeline(f"appsrc {APP}") as pipeline:
        pipeline.send_frame(array, copy=False)
        assert numpy.shares_memory(numpy.from_dlpack(next(pipeline.frames())), array)


def test_a_stock_sink_behind_a_step_does_not_hold_up_the_start():
    from PIL import Image

    source = "videotestsrc num-buffers=1 ! video/x-raw,format=GRAY8,width=35,height=9"
    seen = []

    def step(pipeline, frame, a):
        assert frame.missing is None
        seen.append(255 - a)
        pipeline.send_frame(seen[-1], like=frame)

    process(source, step, "appsrc ! videoconvert ! pngenc ! filesink location=a.png")
    assert numpy.array_equal(numpy.array(Image.open("a.png").convert("L")), seen[0])


def test_unknown_holes_stay_unknown():
    source = "videotestsrc num-buffers=2 ! video/x-raw,format=GRAY8,width=8,height=8"
    with daqiri.Pipeline(f"{source} {APP} name=a appsrc {APP} name=b") as pipeline:
        for frame in pipeline.frames("a"):
            pipeline.send_frame(numpy.ones(3), like=frame)
            assert next(pipeline.frames("b")).missing is None
            with pytest.raises(daqiri.Error, match="unknown"):
                numpy.asarray(frame.valid)


def test_a_frame_that_is_left_out_makes_a_break():
    def step(pipeline, frame, a):
        for _ in range([2, 1, 0, 1, 1][frame.index]):
            pipeline.send_frame(a, like=frame)

    process(frames(5), step)
    found = [(index, bool(discont)) for index, _, discont in places("out.npy")]
    assert found == [(0, True), (0, False), (1, False), (3, True), (4, False)]


def test_halves_of_frames_are_one_signal():
    def step(pipeline, frame, a):
        for half in a.reshape(2, -1):
            pipeline.send_frame(half, like=frame, rate=1e3)

    sink = "appsrc ! filesink-gds location=out.sigmf-data"
    process(f"{frames(5, loss=0)} input-format=s8", step, sink)
    captures = json.loads(Path("out.sigmf-meta").read_text())["captures"]
    assert [capture["core:sample_start"] for capture in captures] == [0]


@pytest.mark.parametrize(
    ("step", "kind", "shape"),
    [
        (lambda a: abs(a).max(), "f4", (1,)),
        (lambda a: abs(a) > 1, "u1", (1500,)),
        (lambda a: numpy.stack([abs(a), numpy.angle(a)], -1), "f4", (1500, 2)),
    ],
)
def test_scalars_booleans_and_real_pairs(step, kind, shape):
    source = f"{frames(1)} input-format=s8 complex=true output-format=f32"
    sent = []

    def send(pipeline, frame, a):
        sent.append(step(a))
        pipeline.send_frame(sent[0], like=frame)

    process(source, send)
    [found] = numpy.load("out.npy")
    assert (found.dtype, found.shape) == (kind, shape)
    assert (found == sent[0]).all()


def test_an_appsrc_keeps_its_caps_and_waits_for_no_other():
    with daqiri.Pipeline("appsrc name=a ! fakesink name=end appsrc name=b ! fakesink") as pipeline:
        assert pipeline.element("b").props.caps.to_string() == "application/x-daqiri-burst"
        pipeline.element("a").props.caps = type(pipeline.element("b").props.caps).from_string("a/b")
        for _ in range(5):
            pipeline.send([bytes(300000)], "a")
        assert (
            pipeline.element("end").get_static_pad("sink").get_current_caps().to_string() == "a/b"
        )


@pytest.mark.parametrize(
    ("array", "settings", "cause"),
    [
        ([1, 2], {}, "DLPack"),
        (numpy.zeros((2, 0)), {}, "empty"),
        (numpy.ma.array([1, 2], mask=[0, 1]), {}, "valid=~mask"),
        (numpy.zeros((1,) * 9), {}, "9 axes"),
        (numpy.zeros(6), {"valid": numpy.ones(4, bool)}, "shape 4 does not fit"),
        (numpy.zeros((2, 3)), {"valid": numpy.ones(2, bool)}, "as many axes"),
        (numpy.zeros(6), {"valid": numpy.ones(6)}, "booleans"),
        (numpy.zeros(6), {"valid": [True]}, "host memory"),
        (numpy.zeros(6), {"rate": -1}, "rate=-1"),
    ],
)
def test_a_wrong_array_is_refused_and_the_stream_goes_on(array, settings, cause, caplog):
    with daqiri.Pipeline(RECORD) as pipeline:
        with pytest.raises((daqiri.Error, TypeError, ValueError), match=cause):
            pipeline.send_frame(array, **settings)
        pipeline.send_frame(numpy.arange(3))
    assert numpy.load("out.npy").tolist() == [[0, 1, 2]]
    assert not [record for record in caplog.records if record.levelno > logging.WARNING]


@pytest.mark.parametrize("copy", [True, False])
def test_a_cupy_step_keeps_index_times_and_holes(gpu, copy):
    cupy = pytest.importorskip("cupy")
    source = record_lossy("input-format=u16le shape=60x60")
    with (
        daqiri.Pipeline(f"{source} memory=device {APP} {RECORD}") as pipeline,
        cupy.cuda.Stream(non_blocking=True),
    ):
        for frame in pipeline.frames():
            result = cupy.from_dlpack(frame) * 2
            pipeline.send_frame(result, like=frame, copy=copy)
            if copy:
                result.fill(7)
        with pytest.raises(daqiri.Error, match="contiguous"):
            pipeline.send_frame(result.T)
    given = numpy.load("in.npy")
    assert numpy.array_equal(numpy.load("out.npy"), given * 2)
    assert numpy.array_equal(recorded_validity(), given != 0)
    assert places("out.npy") == places("in.npy")


def test_an_appsink_that_fills_at_once_does_not_block_the_start():
    """Four programs compete for the processors, so that streams overtake their starts."""
    script = """import gst_daqiri
for _ in range(200):
    with gst_daqiri.Pipeline("fakesrc num-buffers=30 ! appsink sync=false appsrc ! fakesink"):
        pass"""
    command = ["timeout", "60", sys.executable, "-c", script]
    programs = [subprocess.Popen(command) for _ in range(4)]
    assert [program.wait() for program in programs] == [0, 0, 0, 0]
