"""Follows each guide as a reader would, in an empty folder, and checks the manual's links.

A block after "Save this as `NAME`:" is a file. Any other `sh` block is run, unless its first line
says that it needs hardware or belongs to the setup. The lines of a `text` block must come in that
order in the output of the block before it, where "..." stands for any text.
"""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launch import BUILD, PATIENCE, ROOT, free_port, wait_until
from PIL import Image
from readers import by_h5py
from tool import VARIABLES

pytestmark = pytest.mark.unsanitized

GUIDES = ROOT / "docs/guides"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(?:Save\sthis\sas\s`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.M | re.S)
NOT_RUN = ("# Needs hardware:", "# Once, ", "# In each terminal, ")
RED = [255, 0, 0]


class Reader:
    """Types a guide's commands. Variables last from one block to the next, as in a terminal."""

    def __init__(self, home):
        self.home, self.output, self.receiver = home, "", None
        self.address = f"127.0.0.1:{free_port()}"
        links = {"gst": ROOT / "gst", "pipelines": ROOT / "pipelines", "build": BUILD}
        for name, target in links.items():
            (home / name).symlink_to(target.resolve())
        (home / "variables").touch()
        self.env = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        self.env["DAQIRI"] = str(home)
        self.env["PYTHON"] = sys.executable

    def start(self, commands, log):
        script = f"""python3() {{ "$PYTHON" "$@"; }}
            . "$DAQIRI/variables"; set -a
            {commands.replace("127.0.0.1:4096", self.address)}
            export -p >"$DAQIRI/variables"
        """
        with (self.home / log).open("w") as file:
            return subprocess.Popen(
                ["bash", "-ec", script],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    def finish(self, process, log):
        try:
            process.wait(PATIENCE)
        finally:
            kill(process)
        self.output = (self.home / log).read_text()
        assert process.returncode == 0, self.output

    def type(self, commands):
        if commands.startswith("# In the first terminal:"):
            self.receiver = self.start("exec " + commands.split("\n", 1)[1], "first")
            wait_until(lambda: self.receiver.poll() is not None or self.has_reported(" pps"))
            return
        self.finish(self.start(commands, "output"), "output")
        if commands.startswith("# In the second terminal:"):
            self.receiver.send_signal(signal.SIGINT)
            self.finish(self.receiver, "first")

    def has_reported(self, text):
        return text in (self.home / "first").read_text()

    def expect(self, text):
        lines = iter(self.output.splitlines())
        for wanted in text.splitlines():
            pattern = ".*".join(map(re.escape, wanted.split("...")))
            found = any(re.fullmatch(pattern, line) for line in lines)
            assert found, f"{wanted!r} is not in:\n{self.output}"


def kill(process):
    if process and process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def follow(here, tmp_path_factory):
    reader = Reader(tmp_path_factory.mktemp("checkout"))

    def follow(guide, own_registry=False):
        if own_registry:
            # Other tests must not find the guide's plugin. A copy saves scanning all the others.
            registry = reader.home / "registry.bin"
            if (shared := Path(os.environ.get("GST_REGISTRY", ""))).is_file():
                registry.write_bytes(shared.read_bytes())
            reader.env |= {"GST_REGISTRY": str(registry), "GST_REGISTRY_UPDATE": "yes"}
        for name, language, text in BLOCK.findall((GUIDES / guide).read_text()):
            if name:
                Path(name).write_text(text.replace("127.0.0.1:4096", reader.address))
            elif language == "text":
                reader.expect(text)
            elif not text.startswith(NOT_RUN):
                assert language == "sh", text
                reader.type(text)

    yield follow
    kill(reader.receiver)


def read_picture(name, mode="RGB"):
    with Image.open(name) as picture:
        return np.asarray(picture.convert(mode)).astype(int)


def read_holes(recording):
    """The missing slots, counted through all frames."""
    entries = map(json.loads, Path(f"{recording}.index.jsonl").read_text().splitlines())
    return [
        number * frame["slots"] + first + slot
        for number, frame in enumerate(entry for entry in entries if "holes" in entry)
        for first, count in frame["holes"]
        for slot in range(count)
    ]


def read_simulated(capture, size):
    """The samples in a capture of daqiritestsrc, by their counters."""
    headers = 16 + 42  # Of the record, and of Ethernet, IP and UDP.
    layout = [("headers", f"V{headers}"), ("n", ">u4"), ("tag", "S4"), ("data", "<i2", size // 2)]
    return {int(packet["n"]): packet["data"] for packet in np.fromfile(capture, layout, offset=24)}


def test_tutorial(follow):
    follow("tutorial.md")
    sent = read_simulated("sensor.pcap", 256)
    assert len(sent) < 256
    assert list(sent) != sorted(sent)
    truth = [sent.get(n, np.zeros(128)) for n in range(256)]
    for recording in ("trial.npy", "live.npy"):
        assert np.array_equal(np.load(recording).reshape(256, -1), truth)
        assert read_holes(recording) == [n for n in range(256) if n not in sent]


def test_concepts(follow):
    follow("concepts.md")
    drawn = re.findall(r">(\d+)</text>", (GUIDES / "concepts.svg").read_text())
    assert np.load("frames.npy").ravel().tolist() == list(map(int, drawn[-24:]))
    assert read_holes("frames.npy") == [6]


def test_radio(follow):
    follow("radio.md")
    meta = json.loads(Path("radio.sigmf-meta").read_text())
    assert meta["global"]["core:sample_rate"] == 1e6
    assert meta["captures"][0]["core:frequency"] == 100e6
    lost = np.zeros(32768 * 256, bool)
    for note in meta["annotations"]:
        assert note["core:label"] == "missing"
        lost[note["core:sample_start"] :][: note["core:sample_count"]] = True
    lost_rows = lost.reshape(256, -1).all(axis=1)
    assert lost_rows.any()

    waterfall = read_picture("waterfall.0.png")
    is_red = (waterfall == waterfall[:, :1]).all(axis=(1, 2))
    assert np.array_equal(is_red, lost_rows)
    assert (waterfall[is_red, 0].argmax(axis=1) == 0).all()
    carrier = waterfall[~is_red].sum(axis=(0, 2)).argmax()
    assert 99.5 + carrier / 512 == pytest.approx(99.65, abs=1 / 512)


def test_telescope(follow):
    follow("telescope.md")
    assert read_holes("voltages.raw") == list(range(200, 260, 2))
    header, _, spectra = Path("spectra.fil").read_bytes().partition(b"HEADER_END")
    assert spectra == np.load("spectra.npy").tobytes()
    first, width = (
        np.frombuffer(header.partition(key)[2], "<f8", 1)[0] for key in (b"fch1", b"foff")
    )
    peak = np.nanmean(np.frombuffer(spectra, "<f4").reshape(-1, 256), axis=0).argmax()
    assert first + peak * width == pytest.approx(1420.406, abs=width / 2)
    is_curve = (read_picture("spectrum.png") == [0, 0, 128]).all(axis=2)
    assert np.argwhere(is_curve)[0, 1] == pytest.approx(50 + 2 * peak, abs=1)


@pytest.mark.needs("hdf5")
def test_detector(follow):
    follow("detector.md")
    y, x = np.mgrid[:512, :1024]
    truth = np.array([10.0 * (np.hypot(y - 256, x - 512) % 80 < 8)] * 4)
    truth[1, 160:172] = np.nan
    assert np.array_equal(np.load("photons.npy").round(), truth, equal_nan=True)
    with by_h5py("photons.h5") as file:
        assert np.array_equal(file["entry/data/data"][:].round(), truth, equal_nan=True)
    is_red = (read_picture("images.png") == RED).all(axis=2)
    assert np.array_equal(is_red[:, 512:], np.isnan(truth[1, ::2, ::2]))


def test_camera_or_lidar(follow):
    follow("camera-or-lidar.md")
    y, x = np.mgrid[:240, :320]
    truth = np.where(np.hypot(y - 120, x - 160) < 50, 255, 60 + x // 3)
    truth[96:104] = 0
    assert np.array_equal(read_picture("camera.1.png", "L"), truth)

    ranges = np.load("ranges.npy")
    assert ranges.shape == (3, 128, 1024)
    assert ranges[0, 64, [0, 256, 620]] == pytest.approx([6000, 4000, 2000], abs=8)
    lost = np.zeros(ranges.shape, bool)
    lost[1, :, 320:352] = True
    assert np.array_equal(np.isnan(ranges), lost)
    assert np.array_equal((read_picture("ranges.png") == RED).all(axis=2), lost[1])


def test_writing_an_element(follow):
    follow("writing-an-element.md", own_registry=True)
    sent = np.fromfile("sensor.bin", [("counter", ">u4"), ("row", "<i2", 400)])
    truth = np.zeros((512, 400))
    truth[sent["counter"]] = 255 * (sent["row"] > 2000)
    assert 0 < truth.mean() < 255
    assert np.array_equal(np.load("marks.npy").reshape(512, -1), truth)
    assert np.array_equal(read_picture("marks.0.png", "L"), truth[:256])
    assert read_holes("marks.npy") == [94, 95, 96, 97]


def test_from_daqiri(follow):
    follow("from-daqiri.md")
    sent = read_simulated("sensor.pcap", 256)
    assert np.array_equal(np.fromfile("run.raw", "<i2"), np.ravel([sent[n] for n in range(64)]))


def test_troubleshooting_quotes_real_messages():
    files = [file for part in ("gst", "lib", "plugins") for file in ROOT.glob(f"{part}/**/*.c")]
    source = re.sub(r'"\s*\n\s*"', "", "".join(file.read_text() for file in files))
    quotes = re.findall(r'"([^"\n]+)"', read_prose(GUIDES / "troubleshooting.md"))
    assert len(quotes) > 50
    assert [quote for quote in quotes if any(p not in source for p in quote.split(" ... "))] == []


def read_prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def find_anchors(page):
    """As GitHub makes them of the headings."""
    anchors = []
    for heading in re.findall(r"^#+ (.*)", read_prose(page), re.M):
        anchor = plain = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{plain}-{repeats}"
        anchors.append(anchor)
    return anchors


def test_links_resolve():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", read_prose(page))
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in find_anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)
