"""GigE Vision from Aravis's fake camera, a real capture and made packets, and video over RTP."""

import contextlib
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import sensors
from launch import PATIENCE, read_frames, run
from network import RIGS, Host
from shipped import assert_no_warning, capture, inspected, joined, payloads_of, record_whole
from tool import saved, start

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def host():
    """A network namespace with only lo, in which the fake camera runs."""
    pytest.importorskip("gi")
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip("raw links need root, and the right to make a network namespace")
    with contextlib.ExitStack() as stack:
        host = Host(stack)
        host.sh("ip link set lo up")
        camera = subprocess.Popen([*host.prefix, "arv-fake-gv-camera-0.8", "-i", "127.0.0.1"])
        stack.enter_context(camera)
        stack.callback(camera.kill)
        yield host


@pytest.mark.parametrize(
    ("pixel_format", "pixels"), [("Mono8", "u8"), ("Mono16", "u16le"), ("BayerRG8", "u8")]
)
def test_the_fake_camera(host, pixel_format, pixels):
    variables = {"SHAPE": "96x128", "PIXELS": pixels, "PAYLOAD": 1364, "IMAGES": 5}
    with start(
        "gige", "--fail-on-loss", prefix=host.prefix, SOURCE="udp://127.0.0.1:20202", **variables
    ) as recorder:
        recorder.running()
        command = [sys.executable, RIGS / "gige-camera.py", pixel_format, "20202"]
        subprocess.run([*host.prefix, *command], check=True, timeout=PATIENCE)
        assert_no_warning(recorder.exits())
    frames = read_frames("gige.raw")
    assert len(frames) == 5
    for frame in frames:
        assert frame["data"] == Path(f"{frame['index'] + 1}.image").read_bytes()


def test_a_real_capture(captures):
    file = captures / "camera/gige_image.pcapng"
    frames = record_whole("gige", OUT="out.npy", **inspected(file, "gige"))
    assert joined(frames) == sensors.samples(payloads_of(file, "udp.length > 100"))
    image = numpy.load("out.npy")
    assert (image.shape, image.dtype) == ((1, 513, 640), "<u2")


def mono12p(first, second):
    return first & 255, first >> 8 | (second & 15) << 4, second >> 4


def mono12packed(first, second):
    return first >> 4, first & 15 | (second & 15) << 4, second >> 4


@pytest.mark.parametrize("is_extended", [False, True])
@pytest.mark.parametrize(("code", "pack"), [(0x010C0047, mono12p), (0x010C0006, mono12packed)])
def test_twelve_bits_that_straddle_packets_as_the_block_id_wraps(code, pack, is_extended):
    images = numpy.random.default_rng(1).integers(0, 4096, (4, 48, 64))
    blocks = [65534, 65535, 65536, 65537] if is_extended else [65534, 65535, 1, 2]
    packets = []
    for block, image in zip(blocks, images, strict=True):
        packed = numpy.stack(pack(*image.reshape(-1, 2).T), 1).astype("u1").tobytes()
        packets += sensors.gvsp(block, packed, 64, 48, code, 1000, is_extended)
    frames = record_whole("gige", OUT="out.npy", **inspected(capture(packets), "gige"))
    assert numpy.array_equal(numpy.load("out.npy"), images)
    assert not any(frame.get("discont") for frame in frames[1:])


def test_a_wrong_payload_size_is_loss_whose_warning_fits_the_pipeline():
    packets = sensors.gvsp(1, random.Random(1).randbytes(4800), 80, 60, 0x01080001, 1000)
    tool = start("gige", "--fail-on-loss", SOURCE=capture(packets), SHAPE="60x80", PAYLOAD=900)
    assert "Check that byte-offset, frame and lane" in tool.exits(1).err


@pytest.mark.parametrize("step", ["auto", "3003"])
def test_rtp_video_numbered_by_its_timestamp_is_one_run(step):
    """Each packet has one line of 96 bytes behind 20 of headers. The timestamp wraps."""
    run(
        "videotestsrc num-buffers=12 pattern=snow",
        "! video/x-raw,format=RGB,width=32,height=16,framerate=30000/1001 ! tee name=t",
        f"! queue ! rtpvrawpay mtu=116 timestamp-offset={2**32 - 10000} ! rtpstreampay",
        "! filesink location=rtp t. ! queue ! filesink location=video",
    )
    stream = Path("rtp").read_bytes()
    file = capture([stream[i + 2 : i + 118] for i in range(0, len(stream), 118)], period=1 / 480)
    line = f"""daqirisrc uri={file} ! cudareorder frame=u32be@4 frame-step=${{STEP}}
        sequence=u16be@16.0-14 packets-per-frame=16 payload-offset=20
        ! filesink-gds location=${{OUT}}"""
    assert "set frame-step=auto" in start(saved(line), STEP=1, OUT="broken.raw").exits().err
    frames = record_whole(saved(line), STEP=step)
    assert joined(frames) == Path("video").read_bytes()
    assert not any(frame.get("discont") for frame in frames[1:])
