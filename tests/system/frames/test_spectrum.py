"""daqirispectrum against NumPy, and frames as stock media."""

import re
import wave
from pathlib import Path

import numpy
import pytest
from launch import Launch, free_port, has, read_frames, run
from recordings import REORDER, expected, frames

pytestmark = pytest.mark.usefixtures("here")
WINDOWS = {
    "hann": [0.5, 0.5],
    "hamming": [0.54, 0.46],
    "blackman-harris": [0.35875, 0.48829, 0.14128, 0.01168],
    "flat-top": [0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368],
    "rectangular": [1],
}


def powers(samples, size, window="hann"):
    """A row for each transform."""
    turns = 2 * numpy.pi * numpy.arange(size) / size
    weights = sum((-1) ** k * a * numpy.cos(k * turns) for k, a in enumerate(WINDOWS[window]))
    rows = samples[: len(samples) // size * size].reshape(-1, size) * weights / weights.sum()
    if numpy.iscomplexobj(samples):
        return abs(numpy.fft.fftshift(numpy.fft.fft(rows), 1)) ** 2
    return abs(numpy.fft.rfft(rows)) ** 2 * [1, *[2] * (size // 2 - 1), 1]


def analyse(backend, *source, settings):
    sink = "! filesink-gds location=spectra.npy"
    result = run(*source, f"! daqirispectrum backend={backend}", settings, sink)
    has(result.stats("daqirispectrum"), backend=backend)
    return result, numpy.load("spectra.npy")


def stored(backend, samples):
    numpy.save("in.npy", samples)
    return f"filesrc-gds location=in.npy memory={'device' if backend == 'cuda' else 'host'}"


def picture(name):
    from PIL import Image

    return numpy.array(Image.open(name))


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("kind", ["<c8", ">i2"])
def test_spectra(backend, window, kind):
    noise = numpy.random.default_rng(1).normal(0, 300, (2, 30000))
    tone = 9000 * numpy.exp(0.7j * numpy.arange(30000)) + noise[0] + 1j * noise[1]
    samples = (tone if kind == "<c8" else tone.real).astype(kind)
    source = stored(backend, samples.reshape(30, 1000))
    _, found = analyse(backend, source, settings=f"fft-size=600 average=5 window={window}")
    wanted = powers(samples, 600, window).reshape(10, 5, -1).mean(1)
    numpy.testing.assert_allclose(found, wanted, rtol=2e-3)


def test_a_tone_has_its_power_in_decibels(backend):
    samples = (3 * numpy.exp(2j * numpy.pi * -100.5 / 1024 * numpy.arange(4096))).astype("c8")
    settings = "window=flat-top decibels=true rows=4"
    _, [found] = analyse(backend, stored(backend, samples), settings=settings)
    assert set(found.argmax(1)) <= {411, 412}
    assert found.max(1) == pytest.approx([20 * numpy.log10(3)] * 4, abs=0.02)


def test_a_hole_does_not_pass_for_silence(backend):
    source = f"{frames(40, 1024, 4, backend, loss=0.3)} input-format=s16le complex=true"
    run(source, "! filesink-gds location=in.npy")
    result, found = analyse(backend, source, settings="fft-size=256 average=2")
    arrived = [[slot not in f["empty"] for slot in range(4)] for f in read_frames("in.npy")]
    arrived = numpy.reshape(arrived, (80, 2, 1))
    each = powers(numpy.load("in.npy").reshape(-1, 2) @ [1, 1j], 256).reshape(80, 2, 256)
    wanted = (each * arrived).sum(1) / numpy.maximum(arrived.sum(1), 1)
    numpy.testing.assert_allclose(found, wanted, rtol=1e-2, atol=10)
    blank = [bool(frame["holes"]) for frame in read_frames("spectra.npy")]
    assert blank == list(~arrived.any((1, 2)))
    assert any(blank)
    has(result.stats("daqirispectrum"), spoilt=int((~arrived).sum()))


@pytest.mark.parametrize("layout", ["interleaved", "planar"])
def test_a_hole_spoils_only_its_own_lane(backend, layout):
    """The low bit of the counter is the lane, so the two lanes lose different packets."""
    source = (
        "daqiritestsrc num-packets=320 payload-size=512 loss=0.2 ! cudareorder payload-offset=8",
        f"sequence=u32be@0.1-31 lane=u32be@0.0-0 lanes=0-1 lane-layout={layout} backend={backend}",
        "packets-per-frame=4 input-format=s16le",
    )
    run(*source, "! filesink-gds location=in.raw")
    _, found = analyse(backend, *source, settings="fft-size=256 lane=1")
    slots = range(1, 8, 2) if layout == "interleaved" else range(4, 8)
    given = [(frame, slot) for frame in read_frames("in.raw") for slot in slots]
    samples = [numpy.frombuffer(frame["data"], "<i2", 256, 512 * slot) for frame, slot in given]
    numpy.testing.assert_allclose(found, powers(numpy.ravel(samples), 256), rtol=1e-2, atol=10)
    blank = [bool(frame["holes"]) for frame in read_frames("spectra.npy")]
    assert blank == [slot in frame["empty"] for frame, slot in given]
    assert any(blank)


def test_a_lost_mask_is_not_made_up():
    source = f"{frames(9, loss=0.3)} input-format=s16le sample-rate=8000"
    analyse("cpu", source, "! audioconvert ! audio/x-raw,format=F32LE", settings="")
    assert {frame.get("holes_unknown") for frame in read_frames("spectra.npy")} == {True}


def test_no_transform_spans_the_frames_that_a_shard_leaves_out():
    source = f"{frames(8, loss=0)} input-format=s16le shard=0/2"
    _, found = analyse("cpu", source, settings="fft-size=1000")
    samples = numpy.frombuffer(expected(source), "<i2").reshape(4, 1500)[:, :1000]
    numpy.testing.assert_allclose(found, powers(samples.ravel(), 1000), rtol=1e-2, atol=10)


def test_stock_audio():
    source = "audiotestsrc freq=3000 volume=0.5 num-buffers=8 ! audio/x-raw,format=F32LE,rate=48000"
    _, found = analyse("cpu", source, settings="average=8")
    assert (found.argmax(), found.max()) == (64, pytest.approx(0.125, rel=1e-4))


def test_a_waterfall_shows_a_tone_that_moves(backend):
    bins = numpy.repeat([-200, 0, 100], 20)
    rows = numpy.exp(2j * numpy.pi * bins[:, None] / 512 * numpy.arange(512)).astype("c8")
    spectrum = "! daqirispectrum fft-size=512 rows=60 min-db=-60 max-db=0"
    run(stored(backend, rows), spectrum, "! pngenc ! filesink location=a.png")
    light = picture("a.png")[..., :3].sum(2)
    assert light.shape == (60, 512)
    assert list(light.argmax(1)) == list(256 + bins)


def test_a_stalled_preview_does_not_slow_the_recording(backend):
    port = free_port()
    receiver = Launch(
        f"daqirisrc uri=udp://127.0.0.1:{port} idle-eos-ms=500 {REORDER} backend={backend}",
        "packets-per-frame=8 input-format=s16le complex=true ! tee name=t",
        "t. ! daqirispectrum ! identity sleep-time=100000 ! fakesink async=false",
        "t. ! daqiritestsink",
    )
    with receiver.playing():
        run(f"daqiritestsrc num-packets=8000 ! daqirisink uri=udp://127.0.0.1:{port} rate=5e7")
        receiver.ok()
    has(receiver.stats("daqiritestsink"), packets=8000, missing=0)
    preview = receiver.stats("daqirispectrum")
    assert preview["frames"] + preview["skipped"] == 1000
    assert 0 < preview["frames"] < 100
    assert "left out of this preview" in receiver.text


def test_recorded_spectra_of_a_live_stream_skip_no_frame(tmp_path):
    port = free_port()
    receiver = Launch(
        f"daqirisrc uri=udp://127.0.0.1:{port} idle-eos-ms=500 {REORDER} backend=cpu",
        "packets-per-frame=8 input-format=s16le complex=true",
        "! daqirispectrum fft-size=2048 average=1 rows=1 ! identity sleep-time=100000",
        f"! filesink-gds location={tmp_path}/a.npy",
    )
    with receiver.playing():
        run(f"daqiritestsrc num-packets=128 ! daqirisink uri=udp://127.0.0.1:{port} rate=5e7")
        receiver.ok()
    assert numpy.load(tmp_path / "a.npy").size == 16 * 2048


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("! daqirispectrum", "input-format"),
        ("input-format=s8 ! daqirispectrum fft-size=1022", "fft-size"),
        ("input-format=s8 ! daqirispectrum average=0", "average"),
        ("input-format=s8 ! daqirispectrum lane=1", "lane"),
        ("input-format=s8 ! daqirispectrum min-db=3", "max-db"),
        ("input-format=s16le ! video/x-raw", "u16"),
        ("input-format=u16le ! video/x-raw", "shape"),
        ("input-format=u8 shape=10x100x3 ! video/x-raw", "colours"),
        ("input-format=s16le ! audio/x-raw", "sample-rate"),
        ("input-format=s16be ! other/tensors", "output-format"),
    ],
)
def test_wrong_settings(settings, cause):
    assert cause in Launch(frames(2), settings, "! fakesink").error


@pytest.mark.parametrize("order", ["le", "be"])
def test_detector_frames_are_video(backend, order):
    source = f"{frames(1, 350, backend=backend)} input-format=u16{order} shape=15x35"
    run(source, "! videoconvert ! video/x-raw,format=GRAY16_BE ! pngenc ! filesink location=a.png")
    pixels = numpy.frombuffer(expected(source), "<u2" if order == "le" else ">u2")
    assert numpy.array_equal(picture("a.png"), pixels.reshape(15, 35))


def test_samples_are_audio(backend):
    source = f"{frames(9, backend=backend)} input-format=s16be channels=2 sample-rate=48000"
    run(source, "! audioconvert ! audio/x-raw,format=S16LE ! wavenc ! filesink location=a.wav")
    with wave.open("a.wav") as sound:
        assert sound.getparams()[:4] == (2, 2, 48000, 9 * 750)
        samples = numpy.frombuffer(expected(source), ">i2")
        assert sound.readframes(10**6) == samples.astype("<i2").tobytes()


def test_frames_are_tensors(backend):
    source = f"{frames(3, backend=backend)} input-format=s8 output-format=f32 shape=30x100"
    result = run(source, "! other/tensors ! filesink location=a.bin", flags="-v")
    [caps] = re.findall(r"filesink0.GstPad:sink: caps = (.*)", result.text)
    for field in "types=(string)float32", "dimensions=(string)100:30", "num_tensors=(int)1":
        assert field in caps
    assert Path("a.bin").read_bytes() == expected(source)
