"""How `gst-daqiri run` reports, and how it ends."""

import fcntl
import json
import os
import pty
import re
import signal
import socket
import time
from pathlib import Path

import pytest
import sensors
import wire
from launch import free_port, has, wait_until
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")

RECORDER = """daqirisrc uri=${SOURCE} speed=${SPEED:-0} burst-size=16
! cudareorder sequence=u32be@0 payload-offset=8 packets-per-frame=100
! filesink-gds location=${OUT:-out.raw}"""


def capture(packets, **options):
    return wire.pcap(Path("in.pcap"), map(wire.frame, packets), **options)


def send(packets, port):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        for packet in packets:
            peer.sendto(packet, ("127.0.0.1", port))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_recording_cleanly(number):
    packets, port = sensors.counted(150), free_port()
    with start(saved(RECORDER), "--fail-on-loss", SOURCE=f"udp://127.0.0.1:{port}") as tool:
        tool.running()
        send(packets, port)
        tool.send_signal(number)
        tool.send_signal(number)
        has(tool.exits().stats("cudareorder"), placed=150, missing=50, edge=50)
    assert Path("out.raw").read_bytes() == sensors.samples(packets) + bytes(50 * 64)


def test_a_second_signal_stops_what_cannot_end():
    with start(
        saved("daqiritestsrc ! daqirisink uri=udp://127.0.0.1:${PORT} rate=1"), PORT=free_port()
    ) as tool:
        tool.running()
        tool.send_signal(signal.SIGINT)
        wait_until(lambda: "Ctrl-C again" in tool.err)
        time.sleep(1.1)
        tool.send_signal(signal.SIGINT)
        assert "a second signal" in tool.exits(1).err


def test_seconds_on_a_quiet_link():
    tool = start(
        saved(RECORDER), "--seconds", "0.5", SOURCE=f"udp://127.0.0.1:{free_port()}"
    ).exits()
    assert tool.reports[-1]["seconds"] >= 0.5
    assert "daqirisrc0: No data came" in tool.err


def test_a_receiver_ends_after_a_sender_beside_it():
    text = """daqirisrc uri=${LINK} ! daqiritestsink
        daqiritestsrc burst-size=8 ! daqirisink uri=${LINK} rate=1e7"""
    tool = start(
        saved(text), "--seconds=0.5", "--fail-on-loss", LINK=f"udp://127.0.0.1:{free_port()}"
    ).exits()
    assert tool.stats("daqiritestsink")["packets"] == tool.stats("daqiritestsrc")["packets"] > 0


@pytest.mark.parametrize(
    ("change", "loss"),
    [
        (lambda packets: packets[30:250], {}),
        (lambda packets: packets[:50] + packets[40:], {}),
        (lambda packets: packets[:50] + packets[53:], {"missing": 3}),
        (lambda packets: packets[:100] + packets[200:], {"missing": 100}),
        (lambda packets: [*packets, packets[0][:20]], {"malformed": 1}),
        (lambda packets: packets + packets, {"resyncs": 1}),
        (lambda packets: packets[100:] + packets[92:100], {"discarded": 8}),
    ],
    ids=["edges", "duplicates", "gap", "frame", "malformed", "restart", "late"],
)
def test_fail_on_loss(change, loss):
    source = capture(change(sensors.counted(300)))
    start(saved(RECORDER), SOURCE=source, OUT="all.raw").exits()
    tool = start(saved(RECORDER), "--fail-on-loss", SOURCE=source).exits(1 if loss else 0)
    assert (tool.stats("cudareorder")["loss"], tool.reports[-1]["lost"]) == (loss, bool(loss))
    assert Path("out.raw").read_bytes() == Path("all.raw").read_bytes()


@pytest.mark.parametrize(
    ("more", "loss"),
    [("sequence-step=10", {"discarded": 45}), ("match=length=1", {"filtered": 51})],
)
def test_a_wrong_setting_is_loss(more, loss):
    file = saved(RECORDER.replace("=100", f"=100 {more}"))
    tool = start(file, "--fail-on-loss", SOURCE=capture(sensors.counted(51)))
    assert tool.exits(1).stats("cudareorder")["loss"] == loss


@pytest.mark.parametrize(("rest", "status"), [(0, 0), (1, 1)])
def test_a_last_frame_that_leaves_by_timeout(rest, status):
    packets, port = sensors.counted(151), free_port()
    file = saved(RECORDER.replace("=100", "=100 timeout-us=300000"))
    with start(file, "--fail-on-loss", "--interval=0.05", SOURCE=f"udp://127.0.0.1:{port}") as tool:
        tool.running()
        send(packets[:150], port)
        wait_until(lambda: tool.stats("cudareorder")["frames"] == 2)
        send(packets[150:][:rest], port)
        tool.terminate()
        tool.exits(status)


def test_loss_at_the_source():
    tool = Tool(
        "run", saved(RECORDER), "--fail-on-loss", SOURCE=capture(sensors.counted(5), snap=80)
    )
    assert re.search("in all .* daqirisrc0: .*LOST dropped-truncated 5", tool.exits(1).out)
    assert "\033" not in tool.out


def slow_capture():
    packets = sensors.counted(1000, size=992)
    return capture(packets[:500] + packets[507:], times=[i / 1000 for i in range(993)])


def test_reports_have_rates_progress_and_disk_space():
    tool = start(saved(RECORDER), "--interval=0.1", SOURCE=slow_capture(), SPEED=1).exits()
    progress = [report["progress"] for report in tool.reports]
    assert progress == sorted(progress)
    assert progress[0] < progress[-1] == 1
    assert [report["final"] for report in tool.reports] == [False] * (len(progress) - 1) + [True]
    for before, report in zip(tool.reports[:-2], tool.reports[1:-1], strict=True):
        old, new = (r["elements"]["daqirisrc0"] for r in (before, report))
        rate = 8 * (new["bytes"] - old["bytes"]) / (report["seconds"] - before["seconds"])
        assert new["bits-per-second"] == pytest.approx(rate, abs=2)
    assert tool.stats("daqirisrc")["packets-per-second"] == int(993 / tool.reports[-1]["seconds"])
    disk = os.statvfs(".")
    assert tool.stats("filesinkgds")["disk-free"] == pytest.approx(
        disk.f_bavail * disk.f_frsize, rel=0.2
    )


def test_a_terminal_gets_a_table():
    near, far = pty.openpty()
    with Tool(
        "run",
        saved(RECORDER),
        "--interval=0.2",
        stdout=far,
        env={"TERM": "xterm"},
        SOURCE=slow_capture(),
        SPEED=1,
    ) as tool:
        tool.exits()
    text = b""
    while b"mean rate" not in text or not text.endswith(b"free\r\n"):
        text += os.read(near, 65536)
    os.close(near)
    os.close(far)
    screens = text.decode().split("\r\033[5A\033[J")
    assert {screen.count("\n") for screen in screens} == {5}
    assert any(re.search(r"\[#+ +\] \d+%", screen) for screen in screens)
    assert re.search(r"(?s)#\] 100%.*b/s.*993 kB.*LOST missing 7.*B free", screens[-1])


def test_reports_leave_standard_output_to_the_data():
    packets = sensors.counted(100)
    tool = start(saved(RECORDER), SOURCE=capture(packets), OUT="/dev/stdout").exits()
    assert tool.read(0) == sensors.samples(packets)
    assert json.loads(tool.err.splitlines()[-1])["final"]


def test_a_reader_that_goes_away_ends_nothing():
    near, far = os.pipe()
    os.close(near)
    Tool("run", saved(RECORDER), stdout=far, SOURCE=slow_capture(), SPEED=4).exits()
    os.close(far)
    assert Path("out.raw").stat().st_size == 992000


def test_a_reader_that_stalls_holds_up_no_recording():
    near, far = os.pipe()
    os.write(far, bytes(fcntl.fcntl(far, fcntl.F_GETPIPE_SZ)))
    with Tool(
        "run",
        saved(RECORDER),
        "--seconds=0.55",
        stdout=far,
        SOURCE=capture(sensors.counted(51), times=[0] * 50 + [1000]),
        SPEED=1,
    ) as tool:
        wait_until(lambda: Path("out.raw").exists() and Path("out.raw").stat().st_size == 6400)
        os.read(near, 1 << 20)
        tool.exits()
    os.close(near)
    os.close(far)


def test_errors_name_their_cause():
    assert "absent.pcap" in start(saved(RECORDER), SOURCE="absent.pcap").exits(1).err
    saved("precious", "out.raw")
    assert "overwrite" in start(saved(RECORDER), SOURCE=capture(sensors.counted(5))).exits(1).err
    assert Path("out.raw").read_text() == "precious"


def test_an_error_in_one_branch_lets_the_other_end():
    packets, port = sensors.counted(150), free_port()
    text = RECORDER + "\ndaqirisrc uri=udp://127.0.0.1:${PORT} ! filesink-gds location=/dev/full"
    with start(saved(text), SOURCE=f"udp://127.0.0.1:{port}", PORT=(other := free_port())) as tool:
        tool.running()
        send(packets, port)
        time.sleep(0.1)
        send(packets, other)
        assert "No space left" in tool.exits(1).err
    assert Path("out.raw").read_bytes() == sensors.samples(packets) + bytes(50 * 64)
