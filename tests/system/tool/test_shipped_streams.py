"""The shipped pipelines that speak DECTRIS's Stream V2."""

import numpy as np
import pytest
import sensors
from launch import read_frames
from shipped import assert_no_warning, capture, joined
from stream2 import Consumer, Detector, free_uri, image, message, tagged
from tool import start

pytestmark = [pytest.mark.needs("zmq", "lz4"), pytest.mark.usefixtures("here")]
IMAGES = np.random.default_rng(0).poisson(2, (2, 512, 1024)).astype("<u2")


def test_dectris():
    with Detector() as detector:
        tool = start("dectris", "--fail-on-loss", SOURCE=detector.uri, OUT="out.npy", SERIES=1)
        flatfield = {"threshold_1": tagged(IMAGES[0].astype("<f4"))}
        detector.send(message("start", number_of_images=2, flatfield=flatfield))
        detector.send(*(image(i, IMAGES[i], algorithm="bslz4") for i in (0, 1)), message("end"))
        assert_no_warning(tool.exits())
    assert np.array_equal(np.load("out.npy"), IMAGES)
    assert np.array_equal(np.load("out.npy.series-1.flatfield.npy"), IMAGES[0])


def test_jungfrau_stream():
    source, uri = capture(sensors.jungfrau(map(np.ndarray.tobytes, IMAGES))), free_uri()
    variables = {"SOURCE": source, "OUT": "out.raw", "STREAM": uri, "LEAKY": "false"}
    with Consumer(uri) as consumer, start("jungfrau-stream", "--fail-on-loss", **variables) as tool:
        _, images, _ = consumer.take_series()
        tool.exits()
    assert np.array_equal([one["data"]["threshold_1"] for one in images], IMAGES)
    assert images[1]["user_data"]["gst-daqiri"]["fields"]["bunch"] == [2**60 + 8]
    assert joined(read_frames("out.raw")) == IMAGES.tobytes()
