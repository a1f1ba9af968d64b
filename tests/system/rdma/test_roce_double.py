"""Reliable connections on the double, for what the guest lacks: a GPU, and the sanitizers."""

import re

import pytest
import roce
from launch import BUILD, free_port, has, program, read_frames, run
from recordings import TOLD, told, written

URI = "uri=roce://127.0.0.1:5000"


def double(io):
    reach = ["ROCE_DOUBLE_GPU=1"] * (io == "direct")
    return ["env", f"DAQIRI_ENGINE_PATH={BUILD}/tests", *reach]


@pytest.mark.parametrize("io", ["direct", "staged"])
@pytest.mark.parametrize("mode", ["write", "send", "read"])
def test_frames(tmp_path, path, mode, io):
    backend, memory = path
    sent, got = tmp_path / "sent.raw", tmp_path / "got.raw"
    result = run(
        *(roce.SENSOR, memory, roce.REORDER, backend),
        *(f"! tee name=t ! queue ! roceasink {URI} mode={mode}", "async=false"),
        *("t. ! queue ! filesink-gds", {"location": sent}),
        *(f"roceasrc {URI}", memory, "! filesink-gds", {"location": got}),
        prefix=double(io),
    )
    assert roce.described(got) == roce.described(sent)
    is_staged = io == "staged" and backend["backend"] == "cuda"
    has(result.stats("roceasink"), buffers=30, copied=30 * is_staged)
    assert ("goes through pinned memory" in result.text) == is_staged


@pytest.mark.parametrize("io", ["direct", "staged"])
@pytest.mark.parametrize(
    "link", ["roceasink {0} roceasrc {0}", "daqirisink {0} daqirisrc {0} record-size=2048"]
)
def test_bursts(path, link, io):
    backend, memory = path
    sink, source = link.format(URI).split(URI, 1)
    result = run(
        *("daqiritestsrc num-packets=2100", memory, "!", sink, URI, source, memory),
        *(roce.REORDER, backend, "! daqiritestsink"),
        prefix=double(io),
    )
    has(result.stats("daqiritestsink"), packets=2100, missing=0)


@pytest.mark.parametrize("io", ["direct", "staged"])
@pytest.mark.parametrize("wire", ["mode=write", "mode=send", "mode=read", "wire=plain"])
def test_any_size_into_device_memory(gpu, wire, io):
    source = f"{URI} memory=device" + " wire=plain message-size=6000000" * (wire == "wire=plain")
    _, got = roce.check(f"{URI} {wire}", source, "1 221 4097x100 65536x70 5000001x3", double(io))
    has(got, buffers=175, memory="device")
    assert (got["io"] == "staged") == (io == "staged")


@pytest.mark.parametrize("io", ["direct", "staged"])
def test_a_kernel_posts_every_request(gpu, io):
    prefix = [*double(io), "POSTER_HOST=roce://127.0.0.1"]
    log = program("test-elements-poster", "-s", "/poster/host", prefix=prefix)
    assert "/poster/kernel-device/atomics\n" in log.text


@pytest.mark.parametrize("wire", ["mode=write", "mode=send", "mode=read", "wire=plain"])
def test_any_size_in_host_memory(wire):
    source = f"{URI} memory=host" + " wire=plain message-size=6000000" * (wire == "wire=plain")
    _, got = roce.check(f"{URI} {wire}", source, "1 221 4097x100 65536x70 5000001x3", double(""))
    has(got, buffers=175)


def test_threads_post_every_request():
    prefix = [*double(""), "POSTER_HOST=roce://127.0.0.1"]
    log = program("test-elements-poster", "-p", "/poster/host", prefix=prefix)
    assert "/poster/host/atomics\n" in log.text


@pytest.mark.parametrize("name", ["cycles", "sample", "hoarding", "stopping"])
def test_ownership_and_stopping(name):
    link = f"{URI} record-size=1008 reconnect=true"
    log = program("check-engine", f"-p=/{name}", link, URI, prefix=double(""))
    assert f"ok 1 /{name}" in log.text


@pytest.mark.parametrize(
    "caps",
    [
        "application/x-daqiri-frames,format=u16le,shape=<10,6>",
        "audio/x-raw,format=S16LE,rate=48000,channels=2,layout=interleaved",
        "video/x-raw,format=GRAY8,width=10,height=10,framerate=25/1",  # Its rows are padded to 12.
        "other/tensors,format=static,num_tensors=1,dimensions=(string)6:10,types=uint16",
    ],
)
def test_plain_buffers_keep_their_caps_and_bytes(tmp_path, caps):
    sent, got = roce.noise(tmp_path / "sent", 120 * 9), tmp_path / "got"
    result = run(
        *("filesrc blocksize=120", {"location": sent}, f"! {caps} ! roceasink name=tx {URI}"),
        *(f"roceasrc name=rx {URI} ! filesink async=false", {"location": got}),
        prefix=double(""),
        flags="-mev",
    )
    assert got.read_bytes() == sent.read_bytes()
    seen = dict(re.findall(r":(tx|rx)\.GstPad:\w+: caps = (.*)", result.text))
    assert seen["rx"] == seen["tx"]
    assert seen["rx"].startswith(caps.split(",")[0])


@pytest.mark.parametrize("io", ["direct", "staged"])
def test_frames_that_an_application_made(io):
    prefix = [*double(io), f"LD_PRELOAD={BUILD}/tests/libgpu-double.so"]
    log = program("check-roce-frames", prefix=[*prefix, f"DAQIRI_TEST_PORT={free_port()}"])
    assert len(re.findall(r"^ok \d+ /roce-frames/", log.text, re.M)) == 6


def test_the_debug_log_explains_a_connection():
    prefix = [*double(""), "GST_DEBUG=roceasrc:4,roceasink:4"]
    text = run(
        f"fakesrc num-buffers=1 ! roceasink {URI} roceasrc {URI} ! fakesink", prefix=prefix
    ).text
    for element, role in [("roceasrc0", "server"), ("roceasink0", "client")]:
        assert re.search(f"<{element}>.* Opened queue pair", text)
        assert re.search(f"<{element}>.* Connected to .* as the {role}", text)


def cross(mode, *environment):
    return run(
        *(written(TOLD), f"! roceasink {URI} mode={mode}"),
        f"roceasrc {URI} ! filesink-gds location=got.raw",
        prefix=[*double("staged"), *environment],
    )


@pytest.mark.parametrize("mode", ["write", "send", "read"])
def test_what_the_sensor_told_crosses(here, mode):
    assert not cross(mode).warnings()
    assert told(read_frames("got.raw")) == told(TOLD)
    assert roce.described("got.raw") == roce.described("in.raw")


def test_an_earlier_receiver_gets_the_frames_alone(here):
    assert len(cross("write", "ROCE_DOUBLE_EARLIER=1").warnings("earlier release")) == 1
    assert told(read_frames("got.raw")) == told([{}] * len(TOLD))
    assert roce.described("got.raw") == roce.described("in.raw")
