"""Frames as memory:CUDAMemory. GStreamer's own CUDA elements and converters read them back."""

import shutil
import subprocess
from pathlib import Path

import numpy
import pytest
from launch import Launch, run
from recordings import expected, frames

pytestmark = pytest.mark.usefixtures("here")

CUDA = "video/x-raw(memory:CUDAMemory)"
PICTURES = [
    ("u8", (35, 100), "GRAY8"),
    ("u16le", (35, 100), "GRAY16_LE"),
    ("u8", (35, 100, 3), "RGB"),
    ("u8", (35, 128, 4), "RGBA"),
]


@pytest.fixture
def cuda_elements(gpu):
    command = ["gst-inspect-1.0", "--exists", "--atleast-version=1.24", "cudadownload"]
    if not shutil.which(command[0]) or subprocess.run(command, check=False).returncode:
        pytest.skip("GStreamer has no CUDA elements of 1.24 or newer")


def record(sample, shape):
    """Returns the frames as cudareorder makes them, and records them as in.npy."""
    size = numpy.prod(shape[1:]) * (2 if sample == "u16le" else 1)
    source = f"{frames(6, size, shape[0])} input-format={sample} shape={'x'.join(map(str, shape))}"
    run(source, "! filesink-gds location=in.npy")
    return source


@pytest.mark.parametrize("memory", ["host", "device"])
@pytest.mark.parametrize(("sample", "shape", "video"), PICTURES)
def test_pictures_arrive_whole(cuda_elements, memory, sample, shape, video):
    source = record(sample, shape)
    run(
        f"filesrc-gds location=in.npy memory={memory} ! {CUDA} ! cudadownload ! video/x-raw",
        f"! videoconvert dither=none matrix-mode=none ! video/x-raw,format={video}",
        "! filesink location=out",
    )
    assert Path("out").read_bytes() == expected(source)


@pytest.mark.parametrize(("sample", "scale"), [("u8", 1), ("u16le", 257)])
@pytest.mark.parametrize(
    "converter",
    ["cudaconvert ! cudadownload", f"{CUDA} ! cudadownload ! video/x-raw ! videoconvert"],
    ids=["kernel", "host"],
)
def test_a_converter_sees_grey_of_the_whole_range(cuda_elements, converter, sample, scale):
    run(record(sample, (35, 100)), f"! {converter} ! video/x-raw,format=RGBA ! filesink location=a")
    colours = numpy.fromfile("a", "u1").reshape(6, 35, 100, 4)[..., :3]
    assert abs(colours - numpy.load("in.npy")[..., None] / float(scale)).max() <= 2


def test_frames_that_are_no_picture_are_refused():
    error = Launch(frames(2), f"input-format=s16le shape=30x50 ! {CUDA} ! fakesink").error
    assert "CUDA video is u8 or little-endian u16" in error


def test_without_a_gpu_or_the_library_the_cause_is_named(no_gpu):
    error = Launch(frames(2), f"input-format=u8 shape=30x100 ! {CUDA} ! fakesink").error
    assert "1.24 or newer" in error or "GPU 0 cannot be used" in error
