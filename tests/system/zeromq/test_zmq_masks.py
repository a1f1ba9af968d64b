"""What daqirizmqsrc does with a detector's bad pixels, pixel mask and flatfield."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launch import PATIENCE, Launch, has, read_frames, run
from stream2 import Detector, cbor2, free_uri, image, message, tagged
from tool import saved, start

pytestmark = [pytest.mark.needs("zmq", "lz4"), pytest.mark.usefixtures("here")]
RECORD = "! filesink-gds location=out.raw"
END = message("end")
RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.integers(0, 255, (2, 67, 53)).astype("<u2")
FLATFIELD = RANDOM.normal(1, 0.1, COUNTS.shape).astype("<f4")
MASK = RANDOM.choice([0, 1, 2, 256, 2**31], COUNTS.shape, p=[0.8, *[0.05] * 4]).astype("<u4")


def table(arrays, algorithm=None):
    return {f"threshold_{i}": tagged(one, algorithm) for i, one in enumerate(arrays, 1)}


START = message("start", pixel_mask=table(MASK, "bslz4"), flatfield=table(FLATFIELD))


def receive(messages, line=RECORD, status=0):
    with Detector() as detector:
        tool = start(saved(f"daqirizmqsrc uri={detector.uri} {line}"), "--fail-on-loss")
        detector.send(*messages)
    return tool.exits(status)


def places(array):
    return set(np.flatnonzero(array).tolist())


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<u4", "<i4", ">i2"])
def test_pixels_without_data_are_marked_and_unchanged(dtype):
    limits = np.iinfo(dtype)
    no_data = limits.min or limits.max
    near = [0, 127, limits.max - 1, limits.min + 1, limits.max >> 8, limits.max & ~255, no_data]
    array = np.random.default_rng(1).choice(near, (67, 53)).astype(dtype)
    array[0, 0] = array[30:33] = array[-1, -1] = no_data
    receive([image(0, array, algorithm="bslz4"), END])
    [frame] = read_frames("out.raw")
    assert (frame["data"], frame["empty"]) == (array.tobytes(), places(array == no_data))


@pytest.mark.parametrize(("settings", "marked"), [("", {3}), ("mark-pixels=false", set())])
def test_a_mask_that_the_detector_has_not_applied_marks_nothing(settings, marked):
    counts = COUNTS.copy()
    counts.flat[3] = 65535
    receive([START, image(0, *counts), END], f"{settings} {RECORD}")
    [frame] = read_frames("out.raw")
    assert (frame["data"], frame["empty"]) == (counts.tobytes(), marked)


def test_a_gap_is_no_number_after_calibration_with_the_kept_flatfield():
    counts = COUNTS.copy()
    counts[:, 5] = 65535
    receive([START, image(0, *counts), END], f"start-location=out {RECORD}")
    calibrate = "daqiricalibrate gain=out.series-1.flatfield.npy"
    run(f"filesrc-gds location=out.raw ! {calibrate} ! filesink-gds location=flat.npy")
    expected = np.where(counts == 65535, np.nan, counts * FLATFIELD)
    assert np.array_equal(np.load("flat.npy"), [expected], equal_nan=True)


def test_every_start_is_kept_and_none_replaces_another():
    again = message("start", pixel_mask=table(MASK[:1] + 1), series_unique_id="restarted")
    receive(
        [START, END, again, message("end", series_unique_id="restarted")],
        "start-location=a ! fakesink",
    )
    assert len(list(Path().glob("a.*"))) == 5
    assert Path("a.series-1.cbor").read_bytes() == START
    for name, expected in [
        ("1.pixel_mask", MASK),
        ("1.flatfield", FLATFIELD),
        ("1-2.pixel_mask", MASK[0] + 1),
    ]:
        np.testing.assert_array_equal(np.load(f"a.series-{name}.npy"), expected, strict=True)


LISTENER = """
import gi, sys
gi.require_version("Gst", "1.0")
from gi.repository import Gst
Gst.init(None)
pipeline = Gst.parse_launch(sys.argv[1])
pipeline.set_state(Gst.State.PLAYING)
message = pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.ELEMENT)
for key in ("pixel_mask", "flatfield"):
    sys.stdout.buffer.write(message.get_structure().get_value(key).get_data())
pipeline.set_state(Gst.State.NULL)
"""


@pytest.mark.needs("python")
def test_the_message_of_a_series_has_both_tables():
    with Detector() as detector:
        line = f"daqirizmqsrc uri={detector.uri} ! fakesink async=false"
        listener = subprocess.Popen([sys.executable, "-c", LISTENER, line], stdout=subprocess.PIPE)
        try:
            detector.send(START)
            files = io.BytesIO(listener.communicate(timeout=PATIENCE)[0])
        finally:
            listener.kill()
    assert np.array_equal(np.load(files), MASK)
    assert np.array_equal(np.load(files), FLATFIELD)


def test_a_folder_that_cannot_take_the_starts_is_refused_before_any_series():
    line = f"daqirizmqsrc uri={free_uri()} start-location=absent/a ! fakesink"
    assert "start-location=absent/a" in Launch(line).error


def test_the_images_are_kept_if_their_mask_is_wrong():
    mask = {"threshold_1": cbor2.CBORTag(40, [[4, 4], cbor2.CBORTag(70, b"")])}
    tool = receive([message("start", pixel_mask=mask), image(0, *COUNTS), END], status=1)
    has(tool.stats("daqirizmqsrc"), frames=1, dropped_malformed=1)
    assert "0 bytes" in tool.err
    assert read_frames("out.raw")[0]["data"] == COUNTS.tobytes()


def test_gaps_keep_their_values_from_our_sink_to_our_source():
    uri, counts = free_uri(), np.where(MASK, 65535, COUNTS).astype("<u2")
    with Launch(f"daqirizmqsrc uri={uri} {RECORD}") as source:
        receive([START, image(0, *counts), END], f"! daqirizmqsink uri={uri}")
        source.ok()
    [frame] = read_frames("out.raw")
    assert (frame["data"], frame["empty"]) == (counts.tobytes(), places(MASK))
