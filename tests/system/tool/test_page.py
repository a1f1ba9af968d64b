"""The live page of gst-daqiri run --metrics, and the names that its server answers for."""

import http.client
import io
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from browser import Browser
from launch import free_port, wait_until
from PIL import Image
from tool import Tool, saved, start

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.needs("metrics")]
IDLE = "daqirisrc uri=udp://127.0.0.1:0 ! fakesink"
HOLE = 255, 40, 80
MARKUP = "<img src=x onerror=alert(1)>&amp;\x1f"


def serve(text, *options, address="0", **more):
    tool = start(saved(text), "--metrics", address, "--seconds=120", *options, **more).running()
    wait_until(lambda: "live page" in tool.err)
    tool.url, port = re.search(r"live page is at (\S+:(\d+)/)", tool.err).groups()
    tool.port = int(port)
    return tool


def ask(tool, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", tool.port, timeout=20)
    connection.request(method, path, headers=headers)
    answer = connection.getresponse()
    answer.body = answer.read()
    connection.close()
    return answer


class Sensor:
    """Sends the same frame again and again, as a packet for each row of an array."""

    def __init__(self, rows, lost=(), lanes=1, backend="cpu"):
        self.rows, self.lost, self.lanes = rows, lost, lanes
        self.port, self.own_port, self.frames = free_port(), free_port(), 0
        self.line = f"""daqirisrc uri=udp://127.0.0.1:{self.port} ! cudareorder name=order window=1
            sequence=u32be@0 payload-offset=8 packets-per-frame={len(rows) // lanes}"""
        self.line += f" backend={backend}"
        self.line += f" lane=u32be@4 lanes=0-{lanes - 1} lane-layout=planar" * (lanes > 1)

    def send(self):
        slots = len(self.rows) // self.lanes
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.bind(("127.0.0.1", self.own_port))
            for slot, lane in np.ndindex(slots, self.lanes):
                if (row := lane * slots + slot) not in self.lost:
                    header = np.array([self.frames * slots + slot, lane], ">u4").tobytes()
                    sender.sendto(header + self.rows[row].tobytes(), ("127.0.0.1", self.port))
        self.frames += 1

    def until(self, condition):
        wait_until(lambda: self.send() or condition())

    def thumbnail(self, tool, element="order"):
        def is_as_sent():
            self.body = ask(tool, f"/frame?element={element}").body
            return f'"missing":{len(self.lost)}}}\n'.encode() in self.body

        self.until(is_as_sent)
        line, samples = self.body.split(b"\n", 1)
        header = json.loads(line)
        return header, np.frombuffer(samples, "f4").reshape(header["rows"], -1)


def tone(rows):
    """I/Q pairs at a quarter of the rate, 256 in each row."""
    return np.tile(np.array([1000, 0, 0, 1000, -1000, 0, 0, -1000], "<i2"), (rows, 64))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("chromium")) as one:
        yield one


def pixels(browser):
    return np.asarray(Image.open(io.BytesIO(browser.canvas("#picture")))).astype(int)


@pytest.mark.unsanitized
@pytest.mark.xdist_group("chromium")
def test_the_page_shows_a_picture_and_its_loss_and_names_stay_text(browser):
    sensor = Sensor(np.tile(np.arange(64, dtype="<u2"), (16, 1)), lost=[11], lanes=2)
    line = (
        f"{sensor.line} input-format=u16le shape=16x64 ! filesink-gds name=${{N}} location=${{N}}"
    )
    with serve(line, N=MARKUP) as tool:
        browser.open(tool.url)
        sensor.until(lambda: "1 of its 16 slots" in browser.text("#caption"))
        picture = pixels(browser)[..., :3]
        assert picture.shape == (16, 64, 3)
        assert (picture == HOLE).all(2).sum(1).tolist() == [0] * 11 + [64] + [0] * 4
        assert (np.diff(picture[0, :, 1]) >= 0).all()
        assert picture[0, -1, 1] > picture[0, 0, 1] + 200
        sensor.until(lambda: "order, lane 1" in browser.text("#lanes"))
        assert "lane 0" not in browser.text("#lanes")
        assert "order: missing" in browser.text("#loss")
        assert "WARNING: order: " in browser.text("#messages")
        assert "Data was lost" in browser.text("#status")
        for part in ("engine=udp", "b/s", MARKUP):
            assert part in browser.text("#pipeline")
        assert MARKUP in browser.text("#disks")
        assert browser.evaluate("document.images.length") == 0
        assert not browser.complaints
        tool.terminate()
        tool.exits()
    wait_until(lambda: "has ended" in browser.text("#status"))


@pytest.mark.unsanitized
@pytest.mark.xdist_group("chromium")
def test_the_waterfall_has_a_tone_at_its_frequency_and_holes_as_red_rows(browser):
    sensor = Sensor(tone(8), lost=[5])
    line = f"{sensor.line} input-format=s16le complex=true sample-rate=1e6 frequency=100e6"
    with serve(f"{line} ! fakesink") as tool:
        browser.open(tool.url)
        sensor.until(lambda: "complex s16" in browser.text("#caption"))
        whole, spoilt = pixels(browser)[:2, :, :3]
        assert (spoilt == HOLE).all()
        assert abs(whole[:, 1].argmax() - 768) <= 1
        assert browser.text("#axis") == "99.5 MHz100 MHz100.5 MHz"
        assert not browser.complaints


def test_a_picture_that_is_thinned_out_keeps_every_hole(backend):
    image = np.arange(1030 * 8, dtype=">u2").reshape(1030, 8)
    sensor = Sensor(image.reshape(-1, 40), lost=[2], backend=backend)
    with serve(f"{sensor.line} input-format=u16be shape=1030x8 ! fakesink") as tool:
        expected = image[::3].astype("f4")
        expected[10 // 3 : 14 // 3 + 1] = np.nan
        np.testing.assert_array_equal(sensor.thumbnail(tool)[1], expected)
        tool.terminate()
        tool.exits()


def test_spectra_are_shown_as_they_are():
    sensor = Sensor(tone(8))
    line = f"{sensor.line} input-format=s16le complex=true"
    with serve(f"{line} ! daqirispectrum name=s fft-size=64 average=2 rows=4 ! fakesink") as tool:
        header, power = sensor.thumbnail(tool, "s")
        assert header["kind"] == "spectra"
        assert power.argmax(1).tolist() == [48] * 4
        assert power.max() == pytest.approx(1e6, rel=0.01)


def test_frames_are_looked_at_only_on_request_and_the_recording_stays_whole():
    sensor = Sensor(tone(4))
    with serve(f"{sensor.line} input-format=s16le ! filesink-gds location=a.raw") as tool:
        sensor.until(lambda: json.loads(ask(tool, "/state").body)["elements"]["order"]["frames"])
        first = ask(tool, "/frame?element=order")
        assert (first.status, first.body) == (200, b"")
        assert sensor.thumbnail(tool)[0]["index"] > 0
        tool.terminate()
        assert not tool.exits().reports[-1]["lost"], tool.out + tool.err
    assert Path("a.raw").read_bytes() == sensor.rows.tobytes() * sensor.frames


def test_the_disk_is_that_of_the_location_in_use():
    sensor = Sensor(tone(4))
    with serve(f"{sensor.line} ! filesink-gds location=a.raw", "--control=socket") as tool:

        def location():
            return json.loads(ask(tool, "/state").body)["pipeline"][-1]["location"]

        assert location() == "a.raw"
        Tool("control", "socket", "next", "b.raw").exits()
        sensor.until(lambda: location().endswith("b.raw"))


def test_it_is_read_only_and_answers_only_for_its_names():
    with serve(IDLE, "--metrics-host=daq1.example", "--metrics-host=daq2") as tool:
        good = ["localhost", "DAQ1.example.:80", "daq2", "192.0.2.1:9", "[::1]:9"]
        bad = ["other.example", "daq1.example.org", "127.0.0.1.example", "localhost.example"]
        for path in "/", "/page.js", "/state", "/metrics":
            for host in [*good, socket.gethostname(), *bad]:
                answer = ask(tool, path, Host=host)
                assert answer.status == (403 if host in bad else 200), host
                assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
            assert ask(tool, path, "POST").status == 405
        assert b"--metrics-host" in ask(tool, "/frame", Host="other.example").body
        for path in "/absent", "/frame", "/frame?element=absent", "/frame?element=daqirisrc0":
            assert ask(tool, path).status == 404
        tool.terminate()
        tool.exits()


@pytest.mark.parametrize(
    ("address", "options", "status"),
    [("0.0.0.0:0", [], 200), ("0.0.0.0:0", ["--metrics-host=daq1"], 403), ("0", [], 403)],
)
def test_on_a_network_any_name_gets_the_metrics_until_names_are_listed(
    unshare, address, options, status
):
    prefix = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    with serve(IDLE, *options, address=address, prefix=prefix) as tool:
        script = f"""import socket
for path in b"/metrics", b"/state":
    with socket.create_connection(("127.0.0.1", {tool.port}), 20) as client:
        client.sendall(b"GET %s HTTP/1.1\\r\\nHost: other.example\\r\\n\\r\\n" % path)
        print(int(client.makefile().readline().split()[1]))"""
        enter = ["nsenter", f"--target={tool.process.pid}", "-U", "-n", "--preserve-credentials"]
        answers = subprocess.check_output([*enter, sys.executable, "-c", script])
        assert list(map(int, answers.split())) == [status, 403]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--metrics-host=daq1"], "without --metrics"),
        (["--metrics=0", "--metrics-host=daq1:9464"], "without a port"),
        (["--metrics=0", "--metrics-host="], "--metrics-host cannot be"),
    ],
)
def test_a_wrong_host_name(options, cause):
    assert cause in start(saved("fakesrc"), *options).exits(2).err
