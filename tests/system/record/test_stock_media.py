# SPDX-License-Identifier: LGPL-2.1-or-later
"""Buffers of stock elements as frames, against what a stock sink gets of them."""

import json
import re
from pathlib import Path

import numpy
import pytest
from launch import Launch, has, read_frames, read_index, run
from recordings import VIDEO_TYPES, expected, frames, pictures, video

pytestmark = pytest.mark.usefixtures("here")
AUDIO = "audiotestsrc num-buffers=5 samplesperbuffer=100 wave=saw"
STEREO = f"{AUDIO} ! audio/x-raw,format=S16LE,channels=2,rate=8000"


def facts(name, *keys):
    return [[frame.get(key) for key in keys] for frame in read_frames(name)]


def annotations(name):
    from sigmf import sigmffile

    recording = sigmffile.fromfile(name)
    recording.validate()
    keys = "core:label", "core:sample_start", "core:sample_count"
    return [tuple(found[key] for key in keys) for found in recording.get_annotations()]


@pytest.mark.parametrize("kind", VIDEO_TYPES)
@pytest.mark.parametrize("width", [32, 33])
def test_video_is_an_array(kind, width):
    result = run(video(kind, width), "! filesink-gds location=a.npy")
    array, truth = numpy.load("a.npy"), pictures(kind, width)
    assert array.dtype == numpy.dtype(VIDEO_TYPES[kind])
    assert numpy.array_equal(array, truth)
    assert not result.warnings()
    has(result.stats("filesinkgds"), frames=len(truth))
    assert facts("a.npy", "index", "pts", "time") == [[i, i * 40_000_000, 0] for i in range(6)]
    # A reader that does not know the flag must not find the frames whole.
    assert facts("a.npy", "holes_unknown", "slots", "holes") == 6 * [[True, 1, [[0, 1]]]]
    assert expected("filesrc-gds location=a.npy") == truth.tobytes()


def test_stock_elements_read_a_replay_of_odd_width():
    run(video("GRAY8", 33), "! filesink-gds location=a.npy")
    colour = "! videoconvert dither=none ! video/x-raw,format=RGBA"
    assert expected("filesrc-gds location=a.npy", colour) == expected(video("GRAY8", 33), colour)


def test_a_raw_file_has_the_bytes_as_they_came():
    # videotestsrc leaves the padding of its rows unset, so both sinks need the same buffers.
    came = expected(
        video("GRAY8", 33), "! tee name=t ! queue ! filesink-gds location=a.raw t. ! queue"
    )
    assert Path("a.raw").read_bytes() == came == expected("filesrc-gds location=a.raw")
    run("filesrc-gds location=a.raw ! filesink-gds location=b.npy")
    assert numpy.array_equal(numpy.load("b.npy"), pictures("GRAY8", 33))


def test_a_raw_file_without_an_index_is_not_cut_to_append():
    Path("a.raw").write_bytes(b"earlier")
    run(STEREO, "! filesink-gds location=a.raw append=true")
    assert Path("a.raw").read_bytes() == b"earlier" + expected(STEREO)


def test_audio_that_is_cut_inside_samples_is_replayed_whole():
    Path("in").write_bytes(bytes(range(250)))
    caps = "audio/x-raw,format=S16LE,channels=3,rate=8000,layout=interleaved"
    run(f"filesrc location=in blocksize=60 ! {caps} ! filesink-gds location=a.raw")
    assert expected("filesrc-gds location=a.raw") == bytes(range(250))


@pytest.mark.parametrize(("limit", "files"), [("size=4700", 3), ("duration=100000000", 2)])
def test_a_series_of_video(limit, files):
    run(video("GRAY8", 33), f"! filesink-gds location=a.npy max-file-{limit}")
    arrays = [numpy.load(file) for file in sorted(Path().glob("a.*.npy"))]
    assert len(arrays) == files
    assert numpy.array_equal(numpy.concatenate(arrays), pictures("GRAY8", 33))


def test_audio_is_an_array_and_can_be_appended_to():
    truth = numpy.frombuffer(expected(STEREO), "<i2").reshape(5, 100, 2)
    run(STEREO, "! filesink-gds location=a.npy")
    assert numpy.array_equal(numpy.load("a.npy"), truth)
    assert facts("a.npy", "index", "renumbered") == [[i, True] for i in range(5)]
    shorter = STEREO.replace("=100", "=30")
    run(shorter, "! filesink-gds location=a.npy append=true")
    array = numpy.load("a.npy")
    assert (array.shape, array.tobytes()) == ((650, 2), truth.tobytes() + expected(shorter))


@pytest.mark.parametrize(
    ("caps", "shape"),
    [
        ("other/tensors,format=static,types=int16,dimensions=(string)5:4:1", (3, 4, 5)),
        ("application/x-daqiri-frames,format=s16le,shape=(string)2x10", (3, 2, 10)),
    ],
)
def test_bytes_that_caps_describe(caps, shape):
    truth = numpy.arange(60, dtype="<i2").reshape(shape)
    truth.tofile("in")
    run(f"filesrc location=in blocksize=40 ! {caps} ! filesink-gds location=a.npy")
    assert numpy.array_equal(numpy.load("a.npy"), truth)


@pytest.mark.parametrize(
    "source",
    [
        "videotestsrc num-buffers=2 ! video/x-raw,format=RGB",
        "fakesrc num-buffers=2 sizetype=fixed sizemax=32"
        " ! video/x-raw,format=GRAY8,width=4,height=4,framerate=1/1",
    ],
    ids=["colour", "two-pictures-in-a-buffer"],
)
def test_video_that_is_no_frame_is_refused(source):
    assert "do not describe a frame" in Launch(source, "! filesink-gds location=a.npy").error


def test_sigmf_says_that_the_holes_are_unknown():
    run(STEREO, "! filesink-gds location=a.sigmf-data")
    assert Path("a.sigmf-data").read_bytes() == expected(STEREO)
    assert annotations("a.sigmf-meta") == [("holes-unknown", 0, 500)]
    Path("a.sigmf-data.index.jsonl").unlink()
    run("filesrc-gds location=a.sigmf-data frame-samples=250 ! filesink-gds location=b.raw")
    assert facts("b.raw", "holes_unknown") == 2 * [[True]]


@pytest.mark.parametrize("name", ["a.raw", "a.npy", "a.sigmf-data"])
def test_a_mask_that_a_converter_has_lost(name):
    source = frames(9, loss=0.2), "input-format=u8 shape=30x100"
    convert = "! videoconvert ! video/x-raw,format=GRAY16_LE"
    run(*source, "! filesink-gds location=before.raw")
    result = run(*source, convert, f"! filesink-gds location={name}")
    assert result.warnings("holes are unknown")
    assert facts(name, "index") == facts("before.raw", "index")
    assert facts(name, "holes_unknown") == 9 * [[True]]
    run(f"filesrc-gds location={name} ! filesink-gds location=b.raw")
    keys = "index", "time", "pts", "holes_unknown", "data"
    assert facts("b.raw", *keys) == facts(name, *keys)


def test_an_array_that_has_lost_its_index_is_not_called_whole():
    run(frames(9, loss=0.2), "! filesink-gds location=a.npy")
    Path("a.npy.index.jsonl").unlink()
    run("filesrc-gds location=a.npy ! filesink-gds location=b.raw")
    assert facts("b.raw", "holes_unknown") == 9 * [[True]]


@pytest.mark.parametrize("name", ["a.npy", "a.sigmf-data"])
def test_the_mask_may_change_within_an_array(name):
    truth = numpy.arange(1, 49, dtype="<i2").reshape(4, 12)
    truth.tofile("in.raw")
    masks = [(1, []), (3, [[1, 1]]), (12, [[0, 1], [7, 2]]), (1, [[0, 1]])]
    lines = [{"format": "gst-daqiri-index", "version": 1}]
    for i, (slots, holes) in enumerate(masks):
        caps = "application/x-daqiri-frames, format=s16le, shape=(string)12"
        lines.append({"caps": f"{caps}, slots={slots}, slot-size={24 // slots}"})
        place = {"index": 7 + i, "offset": 24 * i, "size": 24, "time": 10**18 + i}
        lines.append({**place, "slots": slots, "holes": holes})
    lines[-1]["holes_unknown"] = True
    Path("in.raw.index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    run(f"filesrc-gds location=in.raw ! filesink-gds location={name}")
    keys = "index", "time", "slots", "holes", "holes_unknown", "data"
    assert facts(name, *keys) == facts("in.raw", *keys)
    assert sum("caps" in line for line in read_index(name)) == 4
    if name == "a.npy":
        assert numpy.array_equal(numpy.load(name), truth)
        return
    missing = [("missing", 16, 4), ("missing", 24, 1), ("missing", 31, 2)]
    assert annotations("a.sigmf-meta") == [*missing, ("holes-unknown", 36, 12)]
    Path(f"{name}.index.jsonl").unlink()
    run(f"filesrc-gds location={name} ! filesink-gds location=b.raw")
    assert facts("b.raw", "holes")[:3] == [[[]], [[[4, 4]]], [[[0, 1], [7, 2]]]]
    assert facts("b.raw", "holes_unknown") == [[None], [None], [None], [True]]


def durations(name):
    """Of each buffer of a replay in nanoseconds, as a stock sink prints them."""
    text = run(f"filesrc-gds location={name} ! fakesink silent=false", flags="-v").text
    found = re.findall(r"chain .* duration: (?:none|0:00:(\d+)\.(\d+))", text)
    return [int(seconds + fraction) if seconds else None for seconds, fraction in found]


def test_durations_of_video():
    run(video("GRAY8", 32), "! filesink-gds location=a.npy")
    assert durations("a.npy") == 6 * [40_000_000]


@pytest.mark.parametrize("name", ["v1.raw", "v1.npy", "v1-bare.sigmf-data"])
def test_durations_by_the_rate(name):
    """Eight complex samples at 2 kHz."""
    assert durations(Path(__file__).with_name("released") / name) == 3 * [4_000_000]


def test_durations_by_the_next_frame():
    run(frames(4), "! filesink-gds location=a.raw")
    pts = [frame["pts"] for frame in read_frames("a.raw")]
    assert durations("a.raw") == [*numpy.diff(pts), None]
