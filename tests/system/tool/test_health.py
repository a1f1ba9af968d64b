"""The warnings and the metrics of a silent input and of a disk that fills."""

import math
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from launch import free_port, wait_until
from recordings import send
from tool import saved, start

pytestmark = pytest.mark.usefixtures("here")
get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
SILENT, BACK = "has been silent", "The silence is over"


def metric(tool, name):
    wait_until(lambda: "metrics are at" in tool.err)
    text = get(re.search(r"metrics are at (\S+)", tool.err)[1]).read().decode()
    return float(re.search(rf"^{name}{{.*}} (.*)", text, re.M)[1])


def watch(line, *options, **more):
    return start(saved(line), "--interval=0.02", "--seconds=120", *options, **more).running()


def outlast(tool, milliseconds):
    wait_until(lambda: tool.stats("daqirisrc")["silent-ms"] > milliseconds)


def test_each_silence_gets_one_warning_and_is_no_loss():
    port = free_port()
    line = f"daqirisrc uri=udp://127.0.0.1:{port} silence-warning-ms=50 ! fakesink"
    with watch(line, "--fail-on-loss") as tool:
        for count in 1, 2:
            wait_until(lambda count=count: tool.err.count(SILENT) == count)
            outlast(tool, 250)
            assert (tool.err.count(SILENT), tool.err.count(BACK)) == (count, count - 1)
            send(port, [count])
            wait_until(lambda count=count: tool.stats("daqirisrc")["packets"] == count)
        tool.terminate()
        assert not tool.exits().reports[-1]["lost"]


@pytest.mark.needs("metrics")
def test_without_the_warning_there_is_still_the_metric():
    line = "daqirisrc uri=udp://127.0.0.1:0 silence-warning-ms=0 ! filesink-gds location=a.raw"
    with watch(line, "--metrics=0") as tool:
        outlast(tool, 200)
        assert 0.2 < metric(tool, "daqiri_rx_silent_seconds") < 120
        assert metric(tool, "daqiri_storage_until_full_seconds") > 0
        assert SILENT not in tool.err


def test_a_slow_capture_is_not_silent():
    start(saved("daqiritestsrc num-packets=9 ! filesink-gds location=in.pcap")).exits()
    line = "daqirisrc location=in.pcap silence-warning-ms=1 ! identity sleep-time=50000 ! fakesink"
    tool = start(saved(line)).exits()
    assert SILENT not in tool.err
    assert "silent-ms" not in tool.stats("daqirisrc")


@pytest.mark.unsanitized
@pytest.mark.needs("python")
def test_a_paused_source_is_not_silent():
    script = """import gi
gi.require_version("Gst", "1.0")
from gi.repository import Gst
Gst.init(None)
line = Gst.parse_launch(
    "daqirisrc name=s uri=udp://127.0.0.1:0 buffer-size=0 silence-warning-ms=20 ! fakesink")
def warns(state, seconds):
    line.set_state(state)
    return bool(line.get_bus().timed_pop_filtered(seconds * Gst.SECOND, Gst.MessageType.WARNING))
def silence():
    return line.get_by_name("s").props.stats.get_uint64("silent-ms")[1]
assert not warns(Gst.State.PAUSED, 0.1) and silence() == 0
assert warns(Gst.State.PLAYING, 60) and silence() >= 20
assert not warns(Gst.State.PAUSED, 0.1) and silence() == 0
line.set_state(Gst.State.NULL)"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=90)


def test_a_disk_that_fills_gets_one_warning(unshare):
    Path("disk").mkdir()
    mount = 'mount -t tmpfs -o size=10m none disk && ip link set lo up && exec "$@"'
    line = "daqirisrc uri=udp://127.0.0.1:0 ! filesink-gds location=disk/a.raw"
    with watch(line, prefix=[*unshare, "sh", "-c", mount, "-"]) as tool:
        assert "seconds-until-full" not in tool.stats("filesinkgds")
        Path(f"/proc/{tool.process.pid}/cwd/disk/other").write_bytes(bytes(8 << 20))
        wait_until(lambda: "The disk of disk/a.raw will be full in" in tool.err)
        warned = tool.reports[-1]["seconds"]
        wait_until(lambda: tool.reports[-1]["seconds"] > warned + 1.2)
        report = tool.reports[-1]
        # Four fifths have gone since the start, so the rest takes a quarter of that time.
        left = report["elements"]["filesinkgds0"]["seconds-until-full"]
        assert math.isclose(left, report["seconds"] / 4, rel_tol=0.3)
        assert tool.err.count("will be full") == 1


@pytest.mark.parametrize("seconds", ["-1", "soon", ""])
def test_a_wrong_time_for_the_disk_warning(seconds):
    tool = start(saved("fakesrc"), f"--disk-warning={seconds}").exits(2)
    assert "--disk-warning cannot be" in tool.err
