"""Runs gst-launch-1.0 and reads what it posts."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
BUILD = Path(os.environ.get("DAQIRI_BUILD_DIR", ROOT / "build"))
FETCHED = Path(os.environ.get("DAQIRI_FETCHED", BUILD / "fetched"))
PATIENCE = int(os.environ.get("DAQIRI_TEST_PATIENCE", "120"))
# A sanitizer's library must come first in a program that loads plugins built with it.
SANITIZER = os.getenv("DAQIRI_TEST_PRELOAD")
PRELOAD = ["env", "-S", f'LD_PRELOAD="{SANITIZER} ${{LD_PRELOAD}}"'] if SANITIZER else []
PRELOAD += os.getenv("DAQIRI_TEST_WRAPPER", "").split()
# LeakSanitizer cannot work in a process that is traced.
STRACE = ["strace", "-f", "-ELSAN_OPTIONS=detect_leaks=0"]
RESERVED = []


def assert_no_complaint(text):
    """Of GLib, a sanitizer or the leak tracer."""
    assert not re.search(r"CRITICAL|WARNING \*\*|Caught SIG|Sanitizer|runtime error", text), text


def rmem_max():
    """The largest socket buffer that an ordinary user gets."""
    return int(Path("/proc/sys/net/core/rmem_max").read_text())


def words(*parts):
    """A string is split at spaces. A dict gives properties, whose values may hold anything."""
    for part in parts:
        if isinstance(part, dict):
            yield from (f"{name}={value}" for name, value in part.items())
        else:
            yield from part.split()


def send_signal(process, name, number):
    """To the program of that name, and not to one that wraps it. Returns whether it still ran."""
    tasks = [Path(f"/proc/{process.pid}")] if process.poll() is None else []
    for task in tasks:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "comm").read_text() == f"{name}\n":
                os.kill(int(task.name), number)
                return True
            for children in task.glob("task/*/children"):
                tasks += map(task.with_name, children.read_text().split())
    return False


class Log:
    def __init__(self, text):
        self.text = text

    def messages(self, kind):
        return re.findall(rf"{kind}: from element [^ ]+: (.*)$", self.text, re.MULTILINE)

    def warnings(self, text=""):
        return [message for message in self.messages("WARNING") if text in message]

    def stats(self, element):
        found = re.findall(rf'element "{element}0" \(element\): daqiri-stats, (.*);', self.text)
        fields = re.findall(r"([\w-]+)=\((\w+)\)([\w-]+)", found[-1])
        return {name: int(value) if kind == "guint64" else value for name, kind, value in fields}


def with_plugin(plugin):
    """A command prefix that makes GStreamer find the plugin, as it would find a user's own.

    The plugin is linked into a new folder in the working directory, beside a copy of the registry.
    `--gst-plugin-load` would be shorter, but GStreamer leaks what it loads that way.
    """
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    (folder / plugin.name).symlink_to(plugin)
    registry = shutil.copy(os.environ["GST_REGISTRY"], folder)
    path = f"{folder}:{os.environ['GST_PLUGIN_PATH']}"
    return ["env", f"GST_PLUGIN_PATH={path}", f"GST_REGISTRY={registry}"]


class Launch(Log):
    def __init__(self, *parts, prefix=(), flags="-me", plugin=None):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        prefix = [*prefix, *(with_plugin(plugin) if plugin else []), *PRELOAD]
        command = [*prefix, "gst-launch-1.0", flags, "--no-position", *words(*parts)]
        self.process = subprocess.Popen(command, stdout=self.log, stderr=self.log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        send_signal(self.process, "gst-launch-1.0", signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        assert_no_complaint(self.text)

    @property
    def text(self):
        return Path(f"/proc/self/fd/{self.log.fileno()}").read_text(errors="replace")

    def await_text(self, text):
        wait_until(lambda: text in self.text or self.process.poll() is not None)
        assert text in self.text, self.text

    def playing(self):
        self.await_text("New clock")
        return self

    def ends_within(self, seconds):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def has_missed_its_error(self):
        """gst-launch-1.0 1.22 waits for ever to preroll after an error that came before its main
        loop ran, whichever element posted it. Any other hang is still a failure."""
        wait_until(lambda: self.ends_within(1) or "want to preroll" in self.text)
        if self.ends_within(5):
            return False
        steps = re.findall(r"Pipeline is \w+|Setting pipeline to \w+", self.text)
        return steps[-1:] == ["Pipeline is PREROLLING"]

    def wait(self):
        with self:
            is_stuck = self.has_missed_its_error()
            if not is_stuck:
                self.process.wait(PATIENCE)
        assert is_stuck or self.process.returncode >= 0, self.text
        return self

    def ok(self):
        assert self.wait().process.returncode == 0, self.text
        assert "ERROR" not in self.text, self.text
        return self

    def interrupt(self):
        assert send_signal(self.process, "gst-launch-1.0", signal.SIGINT), self.text
        return self.ok()

    @property
    def error(self):
        assert self.wait().messages("ERROR"), self.text
        return self.messages("ERROR")[0]


def run(*parts, **options):
    return Launch(*parts, **options).ok()


def program(name, *arguments, prefix=()):
    """Runs one of the tests' own."""
    command = [*prefix, *PRELOAD, BUILD / "tests" / name, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=3 * PATIENCE, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert_no_complaint(done.stderr)
    return Log(done.stdout)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05 if "IN_GUEST" in os.environ else 0.01)


def free_port(kind=socket.SOCK_DGRAM):
    """Below those that the kernel hands out, and reserved against tests that run beside this."""
    for port in range(20000, 32000):
        claim = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError), socket.socket(socket.AF_INET, kind) as probe:
            claim.bind(f"\0gst-daqiri-port-{port}")
            probe.bind(("127.0.0.1", port))
            RESERVED.append(claim)
            return port
        claim.close()
    raise AssertionError("no port is free")


def read_index(location):
    """The whole lines."""
    text = Path(f"{location}.index.jsonl").read_text()
    return [json.loads(line) for line in text.split("\n")[:-1]]


def read_frames(location):
    """Each frame's line, with its bytes as "data" and the set of its empty slots as "empty"."""
    data = Path(location).read_bytes()
    if not data:
        return []
    frames = [line for line in read_index(location) if "holes" in line]
    for frame in frames:
        frame["data"] = data[frame["offset"] : frame["offset"] + frame["size"]]
        frame["empty"] = {first + i for first, count in frame["holes"] for i in range(count)}
        assert len(frame["data"]) == frame["size"]
    return frames


def has(stats, **expected):
    """Asserts counters, named with _ for -."""
    expected = {name.replace("_", "-"): value for name, value in expected.items()}
    assert {name: stats[name] for name in expected} == expected, stats


def numbered(sequence, samples=None):
    """A packet for `sequence=u32be@0 payload-offset=4`. Its four sample bytes are never zero."""
    return struct.pack(">I", sequence) + (filling(sequence) if samples is None else samples)


def filling(*sequences):
    """The samples of those packets. None is a hole."""
    return b"".join(bytes([0 if n is None else n % 255 + 1]) * 4 for n in sequences)
