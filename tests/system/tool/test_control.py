"""`gst-daqiri run --control`, its protocol, and `gst-daqiri control`."""

import contextlib
import json
import os
import socket
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy
import pytest
import sensors
from launch import PATIENCE, STRACE, free_port, has, read_frames, read_index, run, wait_until
from readers import read_stack
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")

SOURCE = "daqirisrc name=in uri=udp://127.0.0.1:PORT"
REORDER = """! cudareorder name=order sequence=u32be@0 payload-offset=8 packets-per-frame=4
    input-format=s8 complex=true sample-rate=1e6 frequency=1e9"""
FRAMES = f"{SOURCE} {REORDER} ! filesink-gds name=out"


class Client(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.socket = self.enter_context(socket.socket(socket.AF_UNIX))
        self.socket.settimeout(PATIENCE)
        self.socket.connect("control")
        self.lines = self.enter_context(self.socket.makefile("rb"))

    def say(self, line):
        self.socket.sendall(line + b"\n")
        return json.loads(self.lines.readline())

    def ask(self, command, **members):
        return self.say(json.dumps({"command": command, **members}).encode())

    def do(self, command, **members):
        assert self.ask(command, **members) == {"ok": True}

    def element(self, name):
        return self.ask("status")["elements"][name]


class Run(Client):
    """A run with a client. Leaving it ends the run, which must succeed."""

    def __init__(self, text):
        self.port, self.sent = free_port(), []
        with contextlib.ExitStack() as stack:
            self.tool = start(saved(text.replace("PORT", str(self.port))), "--control", "control")
            stack.enter_context(self.tool).running()
            super().__init__()
            self.push(stack.pop_all())

    def __exit__(self, failure, *more):
        try:
            if not failure and self.tool.process.poll() is None:
                self.do("quit")
                self.tool.exits()
        finally:
            super().__exit__(failure, *more)

    def send(self, count):
        """Sends so many more packets, and gives them once the source has them."""
        packets = sensors.counted(count, seed=len(self.sent), first=len(self.sent))
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
            for packet in packets:
                peer.sendto(packet, ("127.0.0.1", self.port))
        self.sent += packets
        wait_until(lambda: self.element("in")["packets"] == len(self.sent))
        return packets

    def record(self, count, counter="frames", sink="out"):
        """The same, once the sink has counted them too."""
        before = self.element(sink)[counter]
        packets = self.send(count if counter == "packets" else 4 * count)
        wait_until(lambda: self.element(sink)[counter] == before + count)
        return packets


def control(*words):
    return Tool("control", "control", *words)


def samples_in(name):
    if name.endswith(".h5"):
        return read_stack(name)[0].tobytes()
    return b"".join(frame["data"] for frame in read_frames(name))


def test_a_hundred_changes_under_load_leave_each_frame_in_one_file(backend):
    """A pipe loses nothing however busy the machine is, and the sender sends throughout."""
    block = numpy.random.default_rng(0).integers(0, 256, (1024, 4, 256), "u1")
    numbers, done = [], threading.Event()

    def make(number):
        frames = block[number % 64 * 16 :][:16].copy()
        frames.view(">u4")[..., 0] = numpy.arange(64).reshape(16, 4) + 64 * number
        return frames

    def send():
        with open("feed", "wb") as feed:
            while not done.is_set():
                feed.write(make(len(numbers)).tobytes())
                numbers.append(len(numbers))
                done.wait(0.001)

    def wait_for_frames(ran):
        """Once the counter has risen three times, a frame has reached the sink since this call."""
        seen = set()
        wait_until(lambda: seen.add(ran.element("order")["frames"]) or len(seen) > 3)

    os.mkfifo("feed")
    keeper = os.open("feed", os.O_RDWR)
    text = f"""filesrc location=feed blocksize=256 ! daqiripack
        ! cudareorder name=order sequence=u32be@0 payload-offset=0 packets-per-frame=4
        backend={backend}
        ! filesink-gds name=out location=0.npy"""
    with Run(text) as ran:
        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        counts = []
        for number in range(100):
            wait_for_frames(ran)
            ran.do("next", location=f"{number + 1}.npy")
            counts.append(len(numpy.load(f"{number}.npy", mmap_mode="r")))
        done.set()
        sender.join()
        os.close(keeper)
        ran.tool.exits()
    files = [numpy.load(f"{number}.npy") for number in range(101)]
    assert [len(file) for file in files[:100]] == counts
    assert all(counts)
    found = numpy.concatenate([file.ravel() for file in files]).view("u1")
    assert numpy.array_equal(found, numpy.concatenate([make(n).ravel() for n in numbers]))
    lines = [line for number in range(101) for line in read_index(f"{number}.npy")]
    assert [line["index"] for line in lines if "holes" in line] == list(range(16 * len(numbers)))


@pytest.mark.parametrize(
    "ending",
    [
        "raw",
        "sigmf-data",
        pytest.param("h5", marks=pytest.mark.needs("hdf5", "lz4")),
        "dada",
        "fil",
    ],
)
def test_the_old_file_is_whole_at_the_answer(ending):
    spectra = FRAMES.replace("s8 complex=true", "u8 shape=16x16") + " metadata=m.yaml"
    Path("m.yaml").write_text("{tsamp: 0.000016, fch1: 1000, foff: 1}")
    with Run(f"{spectra if ending == 'fil' else FRAMES} location=a.{ending}") as ran:
        first = ran.record(3)
        ran.do("next", location=f"b.{ending}")
        old = {file: file.read_bytes() for file in Path().glob("a.*")}
        assert samples_in(f"a.{ending}") == sensors.samples(first)
        second = ran.send(8)
    assert samples_in(f"b.{ending}") == sensors.samples(second)
    assert {file: file.read_bytes() for file in Path().glob("a.*")} == old


@pytest.mark.parametrize("ending", ["pcap", "pcapng"])
def test_captures(ending):
    with Run(f"{SOURCE} ! filesink-gds name=out location=a.{ending}") as ran:
        first = ran.record(3, "packets")
        ran.do("next", location=f"b.{ending}")
        second = ran.send(2)
    for name, packets in ("a", first), ("b", second):
        run(f"daqirisrc location={name}.{ending} ! filesink-gds location={name}.raw")
        assert Path(f"{name}.raw").read_bytes() == b"".join(packets)


def test_a_file_for_each_packet():
    with Run(f"{SOURCE} ! filesink-gds name=out format=packets location=a") as ran:
        first = ran.record(3, "packets")
        ran.do("next", location="b")
        assert [file.read_bytes() for file in sorted(Path().glob("a_*"))] == first
        assert "already holds a recording" in ran.ask("next", location="a")["error"]
        second = ran.send(2)
    assert [file.read_bytes() for file in sorted(Path().glob("b_*"))] == second


def test_a_series_begins_anew():
    with Run(f"{FRAMES} location=a%d.raw max-file-size=512") as ran:
        ran.record(3)
        ran.do("next", location="b%d.raw")
        ran.send(12)
    names = ["a0.raw", "a1.raw", "b0.raw", "b1.raw"]
    assert [len(read_frames(name)) for name in names] == [2, 1, 2, 1]
    assert b"".join(map(samples_in, names)) == sensors.samples(ran.sent)


def test_a_location_that_cannot_be_used_leaves_the_recording_where_it_is():
    Path("taken.raw").write_text("precious")
    os.mkfifo("pipe.raw")
    Path("overwrite=true.raw").symlink_to("a.raw")
    refusals = {
        "absent/b.raw": "No such file or directory",
        "taken.raw": "already holds a recording",
        "a.raw": "is being recorded",
        "overwrite=true.raw": "is being recorded",
        "pipe.raw": "no regular file",
        "b.pcap": "Keep the ending",
        "b.wav": ".wav",
        "x" * 250 + ".raw": "too long",
        "": "empty",
    }
    with Run(f"{FRAMES} location=a.raw overwrite=true") as ran:
        for location, cause in refusals.items():
            ran.send(4)
            assert cause in ran.ask("next", location=location)["error"]
        has(ran.element("out"), location="a.raw", recording=True)
    assert samples_in("a.raw") == sensors.samples(ran.sent)
    assert Path("taken.raw").read_text() == "precious"
    left = {file.name for file in Path().glob("*.raw")}
    assert left == {"a.raw", "overwrite=true.raw", "pipe.raw", "taken.raw"}


def test_scans_from_the_command_line():
    name = 'scan "2"\n\x1f é %s.raw'
    with Run(f"{FRAMES} location=unused.raw wait-for-start=true") as ran:
        control("next", "1.raw").exits()
        control("start").exits()
        first = ran.record(2)
        control("stop").exits()
        control("next", name).exits()
        status = json.loads(control("status").exits().out)
        has(status, ok=True, lost=False, ending=False)
        has(status["elements"]["out"], location=str(Path.cwd() / name), recording=False, frames=2)
        ran.record(1, "skipped")
        ran.do("start")
        second = ran.send(4)
        assert "already holds a recording" in control("next", "1.raw").exits(1).err
        control("quit").exits()
        assert samples_in(name) == sensors.samples(second)
        assert not Path("control").exists()
        ran.tool.exits()
    assert samples_in("1.raw") == sensors.samples(first)
    assert not Path("unused.raw").exists()


@pytest.mark.parametrize("ending", ["npy", pytest.param("h5", marks=pytest.mark.needs("hdf5"))])
def test_the_pauses_of_a_series_are_no_loss_but_a_missing_file_is(ending):
    sent = []
    with Run(f"{FRAMES} location=a%d.{ending} max-file-size=1000000") as ran:
        for scan in range(3):
            if scan:
                ran.do("stop")
                ran.record(3, "skipped")
                ran.do("start")
            sent += ran.record(2)
    line = f"filesrc-gds location=a?.{ending} ! filesink-gds location=all.raw overwrite=true"
    whole = run(line)
    assert samples_in("all.raw") == sensors.samples(sent)
    breaks = [frame["index"] for frame in read_frames("all.raw") if frame.get("discont")]
    assert breaks == [0, 5, 10]
    assert not whole.warnings()
    has(whole.stats("filesrcgds"), lost_frames=0)
    Path(f"a1.{ending}").unlink()
    partial = run(line)
    assert partial.warnings("Frames 2 to 6 are missing")
    has(partial.stats("filesrcgds"), lost_frames=5)


def test_several_recorders():
    text = f"""{SOURCE} {REORDER} ! tee name=t ! filesink-gds name=out location=a.raw
        t. ! filesink-gds name=copy location=copy.raw
        t. ! filesink-gds name=pipe location=/dev/null"""
    with Run(text) as ran:
        first = ran.record(1)
        assert "3 recorders" in ran.ask("next", location="b.raw")["error"]
        assert "no recorder named" in ran.ask("stop", element="in")["error"]
        assert "a pipe or a device" in ran.ask("next", location="b.raw", element="pipe")["error"]
        control("next", "b.raw", "--element", "out").exits()
        second = ran.send(4)
    assert [samples_in(f"{name}.raw") for name in ("a", "b", "copy")] == [
        sensors.samples(packets) for packets in (first, second, first + second)
    ]


def test_set():
    with Run(f"{FRAMES} location=a.sigmf-data") as ran:
        ran.record(1)
        control("set", "order.frequency=2e9").exits()
        for element, name, value, cause in [
            ("nobody", "frequency", "1", "no element named"),
            ("order", "frequence", "1", "Did you mean frequency"),
            ("order", "frequency", "high", "Give a number"),
            ("in", "speed", "-1", "out of range"),
            ("out", "location", "b", "takes the command next"),
            ("out", "recording", "false", "can only be read"),
        ]:
            assert cause in ran.ask("set", element=element, property=name, value=value)["error"]
        ran.send(4)
    captures = json.loads(Path("a.sigmf-meta").read_text())["captures"]
    assert [capture["core:frequency"] for capture in captures] == [1e9, 2e9]


def test_bad_clients_do_no_harm():
    with contextlib.ExitStack() as idle, Run(f"{FRAMES} location=a.raw") as ran:
        idle.enter_context(Client()).socket.sendall(b'{"command":')
        deaf = idle.enter_context(Client()).socket
        deaf.sendall(b'{"command":"status"}\n' * 2000)
        for line, cause in {
            b"": "JSON object",
            b"status": "JSON object",
            b"[" * 60000: "JSON object",
            b'{"command":"quit"}\0': "UTF-8",
            b'{"command":"\xff"}': "UTF-8",
            rb'{"command":"\udc00\udc00"}': "broken escape",
            rb'{"command":"quit\u0000"}': "zero",
            rb'{"command":"\ud83d\ude00\\u0000"}': 'no command "\U0001f600\\u0000"',
            b'{"command":"next"}': 'needs "location"',
            b'{"command":"next","location":1}': "must be a string",
            b'{"command":"stop","elment":"out"}': 'no use for "elment"',
        }.items():
            assert cause in ran.say(line)["error"]
        assert ran.say(b'{"command":"status"}'.ljust(65535))["ok"]
        with Client() as long:
            long.socket.sendall(b" " * 65536)
            assert b"longer than 65536" in long.lines.readline()
            assert not long.lines.read()
        with Client() as cut:
            cut.socket.sendall(b'{"command":"quit"}')
            cut.socket.shutdown(socket.SHUT_WR)
            assert b"newline" in cut.lines.read()
        for _ in range(29):
            assert idle.enter_context(Client()).ask("status")["ending"] is False
        assert "32 clients" in control("status").exits(1).err
        ran.record(2)
    assert samples_in("a.raw") == sensors.samples(ran.sent)


def test_only_a_stale_socket_is_replaced():
    def refused(path):
        return start(saved("fakesrc num-buffers=1 ! fakesink"), "--control", path).exits(1).err

    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("control")
    assert "Cannot reach" in control("status").exits(1).err
    Path("notes").write_text("precious")
    assert "no socket" in refused("notes")
    assert "1 to 107 bytes" in refused("x" * 108)
    with Run(f"{FRAMES} location=a.raw"):
        assert "Another program is listening" in refused("control")
        control("status").exits()
    assert Path("notes").read_text() == "precious"


def test_the_socket_is_private_from_its_first_moment():
    """The run is killed at the call that follows the socket's creation."""
    prefix = ["sh", "-c", 'umask 0; exec "$@"', "sh", *STRACE, "-o", "trace", "-e", "trace=listen"]
    prefix += ["-e", "inject=listen:signal=KILL"]
    start(saved("fakesrc ! fakesink"), "--control", "control", prefix=prefix).exits(-9)
    assert Path("control").stat().st_mode == stat.S_IFSOCK | 0o600


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["pause"], 'no command "pause"'),
        (["next"], "needs a LOCATION"),
        (["set", "rate=1"], "ELEMENT.PROPERTY=VALUE"),
        (["quit", "now"], 'no use for "now"'),
        (["next", b"\xff.raw"], "valid UTF-8"),
    ],
)
def test_a_wrong_call(words, cause):
    assert cause in control(*words).exits(2).err.split("\n")[0]


PROGRAM = """
import gi
gi.require_version("Gst", "1.0")
from gi.repository import Gst
Gst.init([])
pipeline = Gst.parse_launch("appsrc name=in ! filesink-gds name=out location=a.raw")
source, sink = map(pipeline.get_by_name, ["in", "out"])
assert "not running" in sink.emit("next-location", "b.raw")
pipeline.set_state(Gst.State.PLAYING)
assert sink.emit("next-location", "b.raw") is None
assert (sink.props.location, sink.props.current_location) == ("a.raw", "b.raw")
source.emit("push-buffer", Gst.Buffer.new_wrapped(b"samples"))
source.emit("end-of-stream")
pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS)
assert "already ended" in sink.emit("next-location", "c.raw")
pipeline.set_state(Gst.State.NULL)
if store := Gst.ElementFactory.make("daqiris3sink"):
    assert "Only filesink-gds" in store.emit("next-location", "s3://bucket/key")
"""


@pytest.mark.unsanitized
@pytest.mark.needs("python")
def test_a_program_emits_the_signal():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, timeout=PATIENCE)
    files = {file.name: file.read_bytes() for file in Path().glob("*.raw")}
    assert files == {"a.raw": b"", "b.raw": b"samples"}


@pytest.mark.parametrize("pause", [0, 1.5])
def test_stop_and_next_leave_a_scans_last_packets_in_its_own_file(pause):
    """The sensor's counter goes on from scan to scan, so each ends in the middle of a frame."""
    with Run(f"{FRAMES} location=0.raw wait-for-start=true") as control:
        for scan in range(2):
            control.do("start")
            control.send(10)
            time.sleep(pause)
            control.do("stop")
            control.do("next", location=f"{scan + 1}.raw")
            stored = [
                frame["data"][slot * frame["size"] // 4 :][: frame["size"] // 4]
                for frame in read_frames(f"{scan}.raw")
                for slot in sorted({0, 1, 2, 3} - frame["empty"])
            ]
            assert stored == [packet[8:] for packet in control.sent[-10:]]
    assert not control.tool.reports[-1]["lost"]
    assert not Path("2.raw").exists()
