"""The sensor's times, header values and retunes in Python, and through processing."""

import numpy
import pytest
from launch import read_frames, run
from recordings import NOON, TOLD, retune, timed, told, written

daqiri = pytest.importorskip("gst_daqiri", reason="this build has no python")
pytestmark = pytest.mark.usefixtures("here")

APP = "! appsink name=app sync=false"
RECORD = "appsrc ! filesink-gds location=out.raw"
MS = 10**6


def test_python_reads_them():
    with daqiri.Pipeline(f"{written(TOLD)} {APP}") as pipeline:
        found = [
            [frame.sensor_time, frame.fields, [each._asdict() for each in frame.retunes]]
            for frame in pipeline.frames()
        ]
    assert found == [[time, fields or {}, retunes or []] for time, fields, retunes in told(TOLD)]


@pytest.mark.parametrize(
    ("step", "options", "keeps_retunes"),
    [
        (lambda a: a * 2, {}, True),
        (lambda a: a.astype("f4"), {"valid": False}, True),
        (lambda a: a[:10] + 1, {}, False),
        (lambda a: a * 2, {"frequency": 5}, False),
    ],
)
def test_like_keeps_them(step, options, keeps_retunes):
    with daqiri.Pipeline(f"{written(TOLD)} {APP} {RECORD}") as pipeline:
        for frame in pipeline.frames():
            pipeline.send_frame(step(numpy.from_dlpack(frame)), like=frame, **options)
    expected = TOLD if keeps_retunes else [line | {"retunes": None} for line in TOLD]
    assert told(read_frames("out.raw")) == told(expected)


def test_python_sets_them():
    fields = {"b": [0, None, 2**64 - 1], "a": numpy.arange(3)}
    with daqiri.Pipeline(RECORD) as pipeline:
        pipeline.send_frame(numpy.ones(4), sensor_time=0, fields=fields)
        pipeline.send_frame(numpy.ones(4))
    assert told(read_frames("out.raw")) == [[0, fields | {"a": [0, 1, 2]}, None], [None] * 3]


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"sensor_time": -1}, ValueError, "sensor_time"),
        ({"fields": {"a": 7}}, TypeError, "each lane"),
        ({"fields": {"a": [-1]}}, ValueError, "outside"),
        ({"fields": {"a b": [1]}}, daqiri.Error, "no name"),
        ({"fields": {"a": [1], "b": [1, 2]}}, daqiri.Error, '"b" has 2 values'),
        ({"fields": {name: [1] for name in "abcdefghi"}}, daqiri.Error, "up to 8"),
    ],
)
def test_bad_values_are_refused(options, kind, cause):
    with daqiri.Pipeline(RECORD) as pipeline, pytest.raises(kind, match=cause):
        pipeline.send_frame(numpy.ones(4), **options)


def counted(**changes):
    return [line | {"fields": {"n": [i, None]}} for i, line in enumerate(timed(6, **changes))]


@pytest.mark.parametrize(("settings", "step"), [("", 40), ("average=2 rows=3", 240)])
def test_a_spectrum_has_those_of_its_first_sample(settings, step):
    source = written(counted(f1={"retunes": [retune(0, 1e9)]}))
    run(source, "! daqirispectrum fft-size=40", settings, "! filesink-gds location=out.raw")
    assert told(read_frames("out.raw")) == [
        [NOON + sample * MS, {"n": [sample // 100, None]}, None] for sample in range(0, 600, step)
    ]


def test_a_spectrum_invents_no_time_without_a_rate():
    run(written(counted(), rate=0), "! daqirispectrum fft-size=50 ! filesink-gds location=out.raw")
    times = [frame.get("sensor-time") for frame in read_frames("out.raw")]
    assert times == [None if i % 2 else NOON + i * 50 * MS for i in range(12)]


def test_a_picture_has_the_time_of_its_first_sample():
    from gi.repository import Gst

    clock = Gst.Caps.from_string("timestamp/x-unix")
    line = f"{written(timed(6))} ! daqirispectrum fft-size=50 rows=3 ! video/x-raw"
    with daqiri.Pipeline(f"{line} {APP}") as pipeline:
        samples = iter(lambda: pipeline.element("app").emit("pull-sample"), None)
        times = [s.get_buffer().get_reference_timestamp_meta(clock).timestamp for s in samples]
    assert times == [NOON + i * 150 * MS for i in range(4)]


def test_frames_as_audio_keep_them():
    lines = counted(f1={"retunes": [retune(5, 2e9)]})
    run(written(lines), "! audio/x-raw ! filesink-gds location=out.raw")
    assert told(read_frames("out.raw")) == told(lines)
