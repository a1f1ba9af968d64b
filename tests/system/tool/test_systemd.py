"""What `gst-daqiri run` tells systemd, and the shipped unit."""

import json
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import sensors
import wire
from launch import BUILD, PATIENCE, ROOT, STRACE, free_port, wait_until
from tool import Tool, saved, start

UNIT = BUILD / "systemd/gst-daqiri@.service"
RECORDER = "daqirisrc uri=udp://127.0.0.1:${PORT} ! filesink-gds location=${OUT}"
NOTIFYING = {"NOTIFY_SOCKET": "/proc/self/cwd/notify", "WATCHDOG_USEC": "40000"}
pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.skipif(not UNIT.exists(), reason="the build has no libsystemd"),
]


@pytest.fixture
def manager(here):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as reader:
        reader.bind("notify")
        reader.settimeout(PATIENCE)
        yield reader


def read_until(manager, last):
    return list(iter(lambda: manager.recv(65536).decode(), last))


def test_readiness_status_and_watchdog(manager):
    port, name = free_port(), "a\nMAINPID=1%s.raw"
    with start(saved(RECORDER), "--control", "control", env=NOTIFYING, PORT=port, OUT=name) as tool:
        assert read_until(manager, "READY=1") == []
        with socket.socket(type=socket.SOCK_DGRAM) as rival, pytest.raises(OSError, match="in use"):
            rival.bind(("127.0.0.1", port))
        assert Path("control").is_socket()
        read_until(manager, "WATCHDOG=1")
        status = manager.recv(65536).decode()
        assert status == "STATUS=No loss. Recording 0 b/s to a?MAINPID=1%s.raw."
        read_until(manager, "WATCHDOG=1")
        tool.terminate()
        read_until(manager, "STOPPING=1")
        manager.close()
        tool.exits()


def test_a_run_that_cannot_start_is_never_ready(manager):
    start(saved(RECORDER), env=NOTIFYING, PORT=free_port(), OUT="absent/a.raw").exits(1)
    manager.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.recv(65536)


def test_a_hung_main_loop_does_not_feed_the_watchdog(manager):
    """Its first look at the disk's free space hangs, while the other threads go on."""
    out = Path.cwd() / "a.raw"
    prefix = [*STRACE, "-o", "trace", "-P", out, "-e", "trace=statfs"]
    prefix += ["-e", f"inject=statfs:delay_enter={PATIENCE}s"]
    options = {"prefix": prefix, "env": NOTIFYING, "PORT": free_port(), "OUT": out}
    with start(saved(RECORDER), "--control", "control", **options) as tool:
        read_until(manager, "WATCHDOG=1")
        wait_until(lambda: "statfs(" in Path("trace").read_text())
        assert json.loads(Tool("control", "control", "status").exits().out)["ok"]
        manager.settimeout(0.2)
        with pytest.raises(TimeoutError):
            manager.recv(65536)
        assert tool.process.poll() is None
        tool.send_signal(signal.SIGKILL)


def analyze(*words):
    done = subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is absent")
@pytest.mark.parametrize("dropin", [None, "xdp.conf", "verbs.conf", "roce.conf", "dpdk.conf"])
def test_the_unit(dropin):
    head, _, tail = UNIT.read_text().partition("ExecStart=")
    unit = Path.cwd() / "gst-daqiri@test.service"
    unit.write_text(f"{head}ExecStart={BUILD}/gst/tools/gst-daqiri {tail.partition(' ')[2]}")
    if dropin:
        Path(f"{unit}.d").mkdir()
        shutil.copy(ROOT / "systemd" / dropin, f"{unit}.d")
    assert "gst-daqiri" not in analyze("verify", "--man=no", unit).stderr
    report = analyze("security", "--offline=yes", "--threshold=35", "--json=short", unit).stdout
    is_safe = {check["json_field"]: check["set"] for check in json.loads(report)}
    assert is_safe["UserOrDynamicUser"]
    assert is_safe["CapabilityBoundingSet_CAP_SYS_ADMIN"]
    assert is_safe["CapabilityBoundingSet_CAP_NET_ADMIN"] == (dropin != "xdp.conf")
    assert is_safe["AmbientCapabilities"] == (dropin not in ("xdp.conf", "verbs.conf"))


@pytest.mark.slow
@pytest.mark.needs("roce", "xdp")
def test_the_unit_records_under_a_real_systemd(guest):
    install = ["meson", "install", "--no-rebuild", "--quiet", "-C", BUILD]
    subprocess.run([*install, "--destdir", Path("stage").resolve()], check=True)
    sent = sensors.counted(64)
    wire.pcap(Path("sensor.pcap"), map(wire.frame, sent))
    Path("sensor.pipeline").write_text("""daqirisrc uri=${SOURCE} pool-size=33554432
        ! cudareorder sequence=u32be@0 payload-offset=8 packets-per-frame=16
        ! filesink-gds location=run-{time}.raw""")
    booted = subprocess.run([*guest(), Path(__file__).with_name("under-systemd")], check=False)
    assert booted.returncode == 0, Path("journal").read_text()
    assert json.loads(Path("udp.json").read_text())["ok"]
    xdp = sum(1 << capability for capability in (12, 13, 38, 39))
    for name, capabilities in (("udp", 0), ("roce", 0), ("xdp", xdp)):
        status = Path(f"{name}.status").read_text()
        assert f"CapEff:\t{capabilities:016x}" in status
        assert "Uid:\t0\t" not in status
        assert [file.read_bytes() for file in Path(name).glob("*.raw")] == [sensors.samples(sent)]
