"""gst-daqiri run --metrics, as Prometheus reads it."""

import contextlib
import json
import re
import socket
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from launch import FETCHED, free_port, wait_until
from recordings import AWKWARD, REORDER, send
from tool import saved, start

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.needs("metrics")]
PROGRAMS = FETCHED / "prometheus/usr/bin"
DASHBOARD = Path(__file__).parents[3] / "docs/grafana.json"
get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def serve(text, address="0"):
    tool = start(saved(text), "--metrics", address, "--seconds=120").running()
    tool.url = re.search(r"metrics are at (\S+)", tool.err)[1]
    return tool


def receiver(port):
    return f"daqirisrc uri=udp://127.0.0.1:{port}"


def lint(text):
    subprocess.run([PROGRAMS / "promtool", "check", "metrics"], input=text, check=True)


@contextlib.contextmanager
def prometheus(url):
    """Gives a function that runs a query."""
    target = {"targets": [urllib.parse.urlsplit(url).netloc]}
    job = {"job_name": "sensor", "scrape_interval": "200ms", "static_configs": [target]}
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port(socket.SOCK_STREAM)}"
    options = "config.file=prometheus.yml", "storage.tsdb.path=db", f"web.listen-address={address}"

    def query(text):
        with contextlib.suppress(OSError):
            answer = get(f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}")
            return json.load(answer)["data"]["result"]
        return []

    with subprocess.Popen([PROGRAMS / "prometheus", *(f"--{one}" for one in options)]) as server:
        try:
            yield query
        finally:
            server.kill()


def test_prometheus_scrapes_it_and_the_dashboard_finds_its_data():
    port, flood = free_port(), free_port()
    text = f"""{receiver(port)} ! cudareorder sequence=u32be@0 payload-offset=4
        packets-per-frame=5 window=1 ! filesink-gds location=a.raw
        {receiver(flood)} ! fakesink async=false
        daqiritestsrc num-packets=100 ! daqirisink uri=udp://127.0.0.1:{flood} rate=1e7"""
    with serve(text) as tool, prometheus(tool.url) as query:

        def value(name):
            return sum(float(series["value"][1]) for series in query(name))

        send(port, [n for n in range(100) if n != 42])
        wait_until(lambda: value("daqiri_storage_frames_total") == 20)
        lint(get(tool.url).read())
        [series] = query(f'daqiri_rx_packets_total{{daqiri_interface_name="127.0.0.1:{port}"}}')
        assert series["value"][1] == "99"
        assert series["metric"]["daqiri_engine"] == "udp"
        assert series["metric"]["daqiri_queue_id"] == "0"
        wait_until(lambda: value("daqiri_rx_bytes_total") == 99 * 8 + 100 * 1032)
        assert len(query("count by (daqiri_port_id) (daqiri_rx_bytes_total)")) == 2
        assert (value("daqiri_tx_packets_total"), value("daqiri_tx_bytes_total")) == (100, 103200)
        assert value("daqiri_reorder_missing_total") == 1
        assert len(query('daqiri_dropped_packets_total{daqiri_drop_reason="kernel"}')) == 2
        panels = json.loads(DASHBOARD.read_text())["panels"]
        for target in (target for panel in panels for target in panel["targets"]):
            text = target["expr"].replace("$__rate_interval", "1m").replace("> 0", ">= 0")
            wait_until(lambda text=text: query(text))


def test_every_element_passes_the_linter_and_names_stay_text():
    name = AWKWARD.replace("%s", "") + "\n.pcap"
    start(saved("daqiritestsrc num-packets=9 ! filesink-gds location=in.pcap")).exits()
    Path("in.pcap").rename(name)
    port, location = free_port(), "${FILE}"
    text = f"""daqirisrc location={location} ! daqiriunpack ! daqiripack {REORDER} input-format=s8
        ! daqirispectrum ! fakesink async=false
        filesrc-gds location=setup.pipeline packet-size=1 ! daqiridemux ! fakesink async=false
        daqiritestsrc num-packets=9 ! daqiritestsink
        roceasrc uri=udp://127.0.0.1:{port} frame-size=4096 ! fakesink async=false"""
    tool = start(saved(text), "--metrics=0", "--seconds=120", FILE=name)
    with tool.running(), prometheus(url := re.search(r"are at (\S+)", tool.err)[1]) as query:
        lint(get(url).read())
        wait_until(lambda: query("daqiri_rx_packets_total"))
        names = {s["metric"]["daqiri_interface_name"] for s in query("daqiri_rx_packets_total")}
        assert names == {name, f"127.0.0.1:{port}"}
        assert len(query("daqiri_element_info")) == 10


@pytest.mark.parametrize(
    ("address", "host"),
    [("0", "127.0.0.1"), (":0", "127.0.0.1"), ("127.0.0.2:0", "127.0.0.2"), ("[::1]:0", "[::1]")],
)
def test_where_it_listens(address, host):
    with serve(f"{receiver(0)} ! fakesink", address) as tool:
        port = urllib.parse.urlsplit(tool.url).port
        listening = subprocess.check_output(["ss", "-Hltn", f"sport = :{port}"], text=True)
        assert [line.split()[3] for line in listening.splitlines()] == [f"{host}:{port}"]
        with socket.create_connection((host.strip("[]"), port)) as idle:
            idle.sendall(b"GET /met")
            assert b"daqiri_rx_packets_total" in get(tool.url).read()
            tool.terminate()
            tool.exits()


def test_a_port_in_use_is_an_error_before_anything_starts():
    file = saved("daqiritestsrc num-packets=9 ! filesink-gds location=a.raw")
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert "in use" in start(file, f"--metrics={other.getsockname()[1]}").exits(1).err
    assert not Path("a.raw").exists()


@pytest.mark.parametrize("address", ["70000", "localhost", "::1:9464", "http://localhost:9464"])
def test_a_wrong_address(address):
    assert "--metrics cannot be" in start(saved("fakesrc"), "--metrics", address).exits(2).err


def test_each_lane_with_loss_has_a_series():
    port = free_port()
    lanes = "sequence=u32be@0.1-31 lane=u8@3.0-0 lanes=0-1 payload-offset=4 packets-per-frame=5"
    with serve(f"{receiver(port)} ! cudareorder {lanes} window=1 ! fakesink") as tool:
        send(port, [n for n in range(200) if n not in (41, 85)])

        def series():
            text = get(tool.url).read().decode()
            return re.findall(r'^daqiri_reorder_lane_lost_total{.*lane="(.*)"} (.*)', text, re.M)

        wait_until(lambda: series() == [("1", "2")])
        lint(get(tool.url).read())
