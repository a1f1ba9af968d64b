"""A process that runs out of file descriptors goes on, or says so. It never aborts."""

import itertools
import resource
import socket
import subprocess
from pathlib import Path

import pytest
from launch import PATIENCE, Launch, filling, free_port, numbered, read_frames, run, wait_until
from tool import Tool, saved

# A sanitizer needs descriptors of its own.
pytestmark = pytest.mark.unsanitized

SENSOR = "daqiritestsrc num-packets=64 payload-size=128"
REORDER = "cudareorder sequence=u32be@0 payload-offset=8 packets-per-frame=8 backend=cpu"
RECORD = "filesink-gds overwrite=true location="
LISTEN = "daqirisrc buffer-size=0 num-buffers=0 uri="
LINES = {
    "record": f"{SENSOR} ! {REORDER} input-format=s16le ! {RECORD}out.npy",
    "packets": f"{SENSOR} ! daqiridemux ! daqiriunpack ! daqiripack ! {RECORD}out.pcapng",
    "packetize": f"{SENSOR} ! {REORDER} ! daqiripacketize ! fakesink",
    "replay": "filesrc-gds location=in.raw ! daqirispectrum fft-size=64 ! fakesink",
    "capture": f"daqirisrc location=in.pcap ! {REORDER} ! daqiritestsink",
    "udp": f"{SENSOR} ! daqirisink uri=udp://127.0.0.1:PORT",
    "queues": " ".join(f"{LISTEN}udp://127.0.0.1:PORT queue={n} ! fakesink" for n in range(12)),
    "tcp": f"{LISTEN}tcp://127.0.0.1:0 ! fakesink",
    "roce": f"{SENSOR} ! {REORDER} ! roceasink uri=udp://127.0.0.1:PORT frame-size=1024",
    "zmq": f"{SENSOR} ! {REORDER} ! daqirizmqsink uri=tcp://127.0.0.1:PORT compression=none "
    "daqirizmqsrc uri=tcp://127.0.0.1:PORT num-series=1 ! fakesink async=false",
}
NEEDS = {"zmq": pytest.mark.needs("zmq")}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def limited(limit):
    """A scan for plugins that fails for lack of descriptors must not change the registry."""
    return ["env", "GST_REGISTRY_UPDATE=no", "prlimit", f"--nofile={limit}", "--core=0"]


@pytest.fixture(scope="module")
def least():
    """The lowest limit at which GStreamer itself runs."""
    run("fakesrc num-buffers=1 ! fakesink")
    line = ["gst-launch-1.0", "-e", "fakesrc", "num-buffers=1", "!", "fakesink"]
    for limit in range(4, 64):
        done = subprocess.run(
            [*limited(limit), *line], capture_output=True, timeout=PATIENCE, check=False
        )
        if done.returncode == 0 and not done.stderr:
            return limit
    raise AssertionError("gst-launch-1.0 does not run")


def sweep(least, attempt):
    """Raises the limit until two attempts in a row work. Each gives its error, if it has one."""
    errors = []
    for limit in itertools.count(least):
        errors.append(attempt(limited(limit)))
        assert errors[-1] is None or "ulimit -n" in errors[-1], limit
        assert limit < 100
        if errors[-2:] == [None, None]:
            break
    assert errors[0]


@pytest.mark.parametrize("name", [pytest.param(name, marks=NEEDS.get(name, ())) for name in LINES])
def test_every_limit_from_the_start(least, name):
    frames = f"{REORDER} input-format=s16le ! {RECORD}in.raw"
    run(f"{SENSOR} ! tee name=t ! {RECORD}in.pcap t. ! {frames}")
    line = LINES[name].replace("PORT", str(free_port()))

    def attempt(prefix):
        launch = Launch(line, prefix=prefix).wait()
        return launch.error if launch.process.returncode else None

    sweep(least, attempt)
    if name == "record":
        assert Path("out.npy").read_bytes().endswith(Path("in.raw").read_bytes())


@pytest.mark.parametrize(
    "options", [[], pytest.param(["--metrics", "127.0.0.1:0"], marks=pytest.mark.needs("metrics"))]
)
def test_every_limit_of_the_command(least, options):
    def attempt(prefix):
        with Tool("run", saved(LINES["record"]), *options, prefix=prefix) as tool:
            status = tool.process.wait(PATIENCE)
        assert status in (0, 1), tool.err
        return tool.err if status else None

    sweep(least, attempt)


def send(port, numbers):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for number in numbers:
            sender.sendto(numbered(number), ("127.0.0.1", port))


def listen(port, sink):
    return Launch(
        f"daqirisrc uri=udp://127.0.0.1:{port} buffer-size=0 num-packets=64 stats-interval-ms=10",
        "! cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=8 backend=cpu !",
        sink,
    ).playing()


def lower_limit(launch, limit):
    resource.prlimit(launch.process.pid, resource.RLIMIT_NOFILE, (limit, limit))


def test_pools_that_are_made_while_streaming():
    with listen(port := free_port(), "filesink location=out.raw") as launch:
        lower_limit(launch, 3)
        send(port, range(64))
        assert launch.wait().process.returncode == 0, launch.text
    assert "ulimit -n" in launch.text
    assert Path("out.raw").read_bytes() == filling(*range(64))


@pytest.mark.parametrize("before", [0, 32])
def test_a_recording_stays_whole(before):
    with listen(port := free_port(), "filesink-gds location=out.raw") as launch:
        send(port, range(before))
        wait_until(lambda: not before or Path("out.raw").stat().st_size >= before * 4)
        lower_limit(launch, 3)
        send(port, range(before, 64))
        has_failed = launch.wait().process.returncode != 0
    assert not has_failed or "ulimit -n" in launch.error
    frames = read_frames("out.raw") if Path("out.raw").exists() else []
    assert len(frames) >= (before if has_failed else 64) // 8
    assert b"".join(frame["data"] for frame in frames) == filling(*range(len(frames) * 8))
