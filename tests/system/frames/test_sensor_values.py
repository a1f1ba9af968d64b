"""The sensor's times, header values and retunes in Python, and through processing."""

import re
from pathlib import Path

import numpy
import pytest
from launch import read_frames, read_index, run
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


def spectra(lines, settings):
    """The time in ms, the frequency and the rows of 20 bins of each output."""
    run(written(lines), "! daqirispectrum", settings, "! filesink-gds location=out.raw")
    found, data = [], Path("out.raw").read_bytes()
    for line in read_index("out.raw"):
        if "caps" in line:
            frequency = float(re.search(r"frequency=\(double\)([^,]*)", line["caps"])[1])
        elif "holes" in line:
            rows = numpy.frombuffer(data, "f4", line["size"] // 4, line["offset"]).reshape(-1, 20)
            found.append(((line["sensor-time"] - NOON) / MS, frequency, rows))
    return found


def test_spectra_begin_anew_at_each_retune():
    retunes = [retune(30, 2e9), retune(55, 3e9, 2000)]
    after = {"sensor-time": NOON + 177_500_000, "frequency": 3e9, "rate": 2000}
    found = spectra(timed(3, f1={"retunes": retunes}, f2=after), "fft-size=20 average=2")
    starts = [(0, 1e9), (40, 1e9), (80, 1e9), (130, 2e9)] + [(155 + 20 * i, 3e9) for i in range(4)]
    assert [each[:2] for each in found] == starts
    # Both parts of each sample of frame i are 257 * (i + 1).
    powers = [each[2][0, 10] / (2 * 257**2) for each in found]
    assert powers[:5] + powers[6:] == pytest.approx([1, 1, 2.5, 4, 4, 9, 9], rel=1e-4)


@pytest.mark.parametrize(("back", "rows"), [(1, 4), (40, 4), (41, 3), (130, 1)])
def test_a_late_retune_spoils_the_spectra_that_have_not_left(back, rows):
    lines = timed(3, f2={"frequency": 2e9, "retunes": [retune(-back, 2e9)]})
    old, new = spectra(lines, "fft-size=20 average=2 rows=8")
    assert (old[:2], new[:2]) == ((0, 1e9), (200, 2e9))
    assert list(old[2].any(axis=1)) == [i < rows for i in range(8)]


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
