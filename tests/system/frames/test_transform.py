"""Elements on the public base class: one that copies, and the example."""

import re
import subprocess
from pathlib import Path

import numpy
import pytest
from launch import BUILD, ROOT, Launch, has, read_frames, run
from recordings import expected, frames

pytestmark = pytest.mark.usefixtures("here")

PLUGIN = BUILD / "tests/libgsttestelements.so"
EXAMPLE = BUILD / "tests/libgstexamplepower.so"
SOURCE = f"{frames(40, 1024, 4, loss=0.2)} input-format=u16le shape=32x64"


@pytest.fixture(params=["stand-in", "cuda"])
def any_gpu(request, monkeypatch):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    else:
        monkeypatch.setenv("LD_PRELOAD", str(BUILD / "tests/libgpu-double.so"))


def copy(*parts):
    """Asserts that the recording is that of the frames before the elements."""
    result = run(
        SOURCE,
        "! tee name=t ! queue ! filesink-gds location=in.npy t. ! queue !",
        *parts,
        "! filesink-gds location=out.npy",
        plugin=PLUGIN,
    )
    keys = "index", "time", "holes", "data", "pts"
    given, found = (
        [[frame[key] for key in keys] for frame in read_frames(name)]
        for name in ("in.npy", "out.npy")
    )
    assert found == given
    assert any(holes for _, _, holes, *_ in found)
    return result


def streams(result):
    return [text.removeprefix("stream=") for text in result.warnings("stream=")]


def test_frames_keep_their_index_times_and_holes():
    result = copy("testcopy ! testcopy")
    has(result.stats("testcopy"), frames=40, skipped=0, bytes=40 * 4096, backend="cpu")


def test_elements_share_a_stream(any_gpu):
    result = copy("testcopy backend=cuda ! queue ! testcopy ! testcopy backend=cpu")
    first, second, third = streams(result)
    assert first == second != third == "(nil)"


def test_a_fallback_to_the_cpu_is_not_silent(any_gpu):
    result = copy("testcopy backend=cuda ! testcopy has-cuda=false")
    assert result.warnings("on the CPU, because its library is missing")
    refused = Launch(SOURCE, "! testcopy has-cuda=false backend=cuda ! fakesink", plugin=PLUGIN)
    assert "backend=cuda cannot be used: its library is missing" in refused.error


def test_without_a_gpu_cuda_is_an_error(no_gpu):
    refused = Launch(SOURCE, "! testcopy backend=cuda ! fakesink", plugin=PLUGIN)
    assert "backend=cuda cannot be used" in refused.error


def test_a_value_out_of_range_is_an_error():
    assert "repeat=0" in Launch(SOURCE, "! testcopy repeat=0 ! fakesink", plugin=PLUGIN).error


@pytest.mark.parametrize(
    "source",
    [
        "videotestsrc num-buffers=5 pattern=ball ! video/x-raw,format=GRAY16_LE,width=64,height=9",
        "audiotestsrc num-buffers=5 ! audio/x-raw,format=S16LE,channels=2,rate=8000",
    ],
)
def test_stock_media_go_through(source):
    caps = source.split(" ! ")[1]
    run(source, f"! testcopy ! {caps} ! filesink location=out", plugin=PLUGIN)
    assert Path("out").read_bytes() == expected(source)


def test_a_pool_is_offered_and_taken(monkeypatch):
    monkeypatch.setenv("GST_DEBUG", "daqiri:4")
    assert "from downstream's pool" in copy("testcopy ! testcopy").text


def test_an_element_that_waits_for_its_pool_warns_and_stops():
    """The appsink keeps all, and 1,000 frames of 1 MiB are more than the pool has."""
    source = f"{frames(1, 8192, 128)} ! testcopy repeat=1000"
    launch = Launch(source, "! appsink sync=false", flags="-m", plugin=PLUGIN)
    with launch.playing():
        launch.await_text("Downstream holds every frame")
        launch.interrupt()
    assert launch.process.returncode == 0


def test_the_example(backend):
    if not EXAMPLE.exists():
        pytest.skip("this build has no cuda")
    source = f"{frames(9, 1024, 4, backend, 0.2)} input-format=s16le complex=true output-format=f32"
    result = run(
        source,
        "! tee name=t ! queue ! filesink-gds location=in.npy",
        "t. ! queue ! examplepower gain=0.5 ! filesink-gds location=out.npy",
        plugin=EXAMPLE,
    )
    has(result.stats("examplepower"), backend=backend)
    wanted = 0.5 * abs(numpy.load("in.npy").astype("c16")) ** 2
    numpy.testing.assert_allclose(numpy.load("out.npy"), wanted, rtol=1e-6)
    assert [f["holes"] for f in read_frames("out.npy")] == [
        f["holes"] for f in read_frames("in.npy")
    ]


def test_each_public_function_is_exported_with_a_public_version():
    text = "".join(path.read_text() for path in (ROOT / "gst/daqiri").glob("*.h"))
    code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    table = subprocess.check_output(["nm", "-D", BUILD / "gst/libgstdaqiri-1.0.so"], text=True)
    exported = set(re.findall(r" T (\w+)@@GST_DAQIRI_\d+$", table, re.MULTILINE))
    declared = set(re.findall(r"\b(gst_daqiri_\w+)\(", code))
    assert len(declared) > 60
    assert declared <= exported
