"""The pipelines that make packets: SigMF as DIFI, and a .vdif file that baseband reads."""

import socket
import struct
from datetime import UTC, datetime
from pathlib import Path

import numpy
import pytest
from launch import free_port, has, read_frames
from shipped import assert_no_warning, capture, joined, payloads_of
from tool import start

pytestmark = pytest.mark.usefixtures("here")
BEGIN = datetime(2026, 3, 1, 12, 0, 0, 999000, UTC)
BEGIN_NS = int(BEGIN.timestamp()) * 10**9 + 999 * 10**6


def write_sigmf(samples, datatype, rate, more_captures=()):
    sigmf = pytest.importorskip("sigmf")
    samples.tofile("in.sigmf-data")
    keys = {"core:datatype": datatype, "core:sample_rate": rate}
    meta = sigmf.SigMFFile(data_file="in.sigmf-data", global_info=keys)
    when = BEGIN.isoformat().replace("+00:00", "Z")
    meta.add_capture(0, {"core:frequency": 1.95e9, "core:datetime": when})
    for first, keys in more_captures:
        meta.add_capture(first, keys)
    meta.tofile("in.sigmf-meta")
    return "in.sigmf-data"


def play(count, **variables):
    """The first packets of difi-play, which must be all that it sends."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", port := free_port()))
        peer.settimeout(20)
        link = f"udp://127.0.0.1:{port}"
        tool = start("difi-play", "--fail-on-loss", DESTINATION=link, **variables).exits()
        assert_no_warning(tool)
        has(tool.stats("daqirisink"), packets=count)
        return [peer.recv(9000) for _ in range(count)]


def test_sigmf_plays_in_a_loop_as_difi():
    """A turn is no whole number of packets or of nanoseconds, and the first second soon ends."""
    samples = numpy.random.default_rng(0).integers(-(2**15), 2**15, (1000, 2), "<i2")
    source = write_sigmf(samples, "ci16_le", 30000)
    packets = play(23, SOURCE=source, LOOPS=7, STREAM=9)
    data = [packet for packet in packets if packet[0] == 0x18]
    assert b"".join(packet[28:] for packet in data) == samples.astype(">i2").tobytes() * 7
    for number, packet in enumerate(data):
        count, words, stream, seconds, picoseconds = struct.unpack_from(">xBHI8xIQ", packet)
        assert (count, words * 4, stream) == (0xE0 | number % 16, len(packet), 9)
        assert divmod(BEGIN_NS * 1000 + number * 12 * 10**9, 10**12) == (seconds, picoseconds)
    context = [(i, packet[1]) for i, packet in enumerate(packets) if packet[0] == 0x49]
    assert context == [(0, 0xE0), (10, 0xE1), (20, 0xE2)]


def test_each_capture_has_its_own_time_and_frequency():
    later = {"core:frequency": 2e9, "core:datetime": "2026-03-01T12:01:00Z"}
    source = write_sigmf(numpy.ones((800, 2), "<i2"), "ci16_le", 1e6, [(400, later)])
    packets = play(6, SOURCE=source)
    noon = BEGIN_NS // 10**9
    assert [struct.unpack_from(">BBH12xIQ", packet) for packet in packets] == [
        (0x49, 0xE0, 27, noon, 999_000 * 10**6),
        (0x18, 0xE0, 367, noon, 999_000 * 10**6),
        (0x18, 0xE1, 47, noon, 999_360 * 10**6),
        (0x49, 0xE1, 27, noon + 60, 0),
        (0x18, 0xE3, 367, noon + 60, 0),
        (0x18, 0xE4, 47, noon + 60, 360 * 10**6),
    ]
    assert [int.from_bytes(packets[i][52:60], "big") >> 20 for i in (0, 3)] == [1.95e9, 2e9]


def test_difi_records_what_is_played():
    samples = numpy.random.default_rng(0).integers(-(2**15), 2**15, (72000, 2), "<i2")
    source, link = write_sigmf(samples, "ci16_le", 5e5), f"udp://127.0.0.1:{free_port()}"
    variables = {"SOURCE": link, "OUT": "out.raw", "SAMPLES": "s16be", "IDLE_MS": 1500}
    with start("difi", "--fail-on-loss", **variables) as recorder:
        recorder.running()
        start("difi-play", "--fail-on-loss", SOURCE=source, DESTINATION=link, LOOPS=2).exits()
        recorder.exits()
    frames = read_frames("out.raw")
    assert joined(frames) == samples.astype(">i2").tobytes() * 2
    assert [frame["sensor-time"] for frame in frames] == [
        BEGIN_NS + i * 14400000 for i in range(20)
    ]
    index = Path("out.raw.index.jsonl").read_text()
    assert "rate=(double)500000" in index
    assert "frequency=(double)1950000000" in index


def test_its_headers_are_those_of_a_real_radio(captures):
    """But for the counts, the times, and the gain and the state that context packets report."""
    real = payloads_of(captures / "difi/Example1_1Msps_8bits.pcapng", "udp")
    source = write_sigmf(numpy.frombuffer(real[1][28:], "i1"), "ci8", 1e6)
    context, data = play(2, SOURCE=source, SAMPLES="s8", SIZES="0x1C7", BANDWIDTH=800000)
    assert data[:16] + data[28:] == real[1][:16] + real[1][28:]
    for part in (slice(0, 16), slice(28, 72), slice(76, 96), slice(100, None)):
        assert context[part] == real[102][part]


def test_floats_are_not_played_as_integers():
    source = write_sigmf(numpy.zeros(720, "c8"), "cf32_le", 1e6)
    tool = start("difi-play", SOURCE=source, DESTINATION=f"udp://127.0.0.1:{free_port()}")
    assert "output-format=s16be does not fit frames of f32" in tool.exits(1).err


def test_a_capture_becomes_the_original_vdif_file(captures):
    source = captures / "vdif/sample.derived.pcap"
    tool = start("vdif-file", "--fail-on-loss", SOURCE=source, THREADS="1,3,5,7,0,2,4,6").exits()
    assert_no_warning(tool)
    assert Path("scan.vdif").read_bytes() == (captures / "vdif/sample.vdif").read_bytes()


def write_vdif(vdif, frames):
    """Two threads of 10 frames a second, through the leap second that ended 2016."""
    units = pytest.importorskip("astropy.units")
    begin = pytest.importorskip("astropy.time").Time("2016-12-31T23:59:59.5")
    signal = numpy.random.default_rng(0).normal(0, 2, (frames * 800, 2))
    form = {"edv": 1, "bps": 2, "nthread": 2, "samples_per_frame": 800, "station": 65}
    with vdif.open("in.vdif", "ws", sample_rate=8 * units.kHz, time=begin, **form) as file:
        file.write(signal)
    data = Path("in.vdif").read_bytes()
    return [data[at : at + 232] for at in range(0, len(data), 232)]


def test_baseband_reads_lost_frames_as_invalid(vdif):
    packets = write_vdif(vdif, 20)
    lost = {0, 7, 12, 13, 14, 15, 39}
    source = capture([packet for i, packet in enumerate(packets) if i not in lost])
    tool = start("vdif-file", SOURCE=source, FRAME_RATE=10, THREADS="0-1", PAYLOAD=200).exits()
    has(tool.stats("daqiripacketize"), packets=40, marked=len(lost))

    with vdif.open("in.vdif", "rs") as file:
        expected, times = file.read(), (file.start_time, file.stop_time)
    for number in lost:
        expected[number // 2 * 800 :][:800, number % 2] = numpy.nan
    with vdif.open("scan.vdif", "rs", fill_value=numpy.nan, verify=True) as file:
        assert (file.start_time, file.stop_time) == times
        assert numpy.array_equal(file.read(), expected, equal_nan=True)
    written = Path("scan.vdif").read_bytes()
    assert all(written[232 * i :][:232] == packets[i] for i in set(range(40)) - lost)


@pytest.mark.filterwarnings("ignore:problem loading frame set")
def test_no_sample_is_shifted_after_a_gap_that_is_too_long_to_fill(vdif):
    """The leap second lies in the gap."""
    packets = write_vdif(vdif, 100)
    del packets[2 * 3 : 2 * 20]
    variables = {"FRAME_RATE": 10, "THREADS": "0-1", "PAYLOAD": 200, "MAX_GAP": 3}
    tool = start("vdif-file", SOURCE=capture(packets), **variables).exits()
    has(tool.stats("daqiripacketize"), missing=34, marked=0, breaks=1)
    assert "no marked packets stand for them" in tool.err
    assert Path("scan.vdif").read_bytes() == b"".join(packets)
    with vdif.open("in.vdif", "rs") as file:
        expected = file.read()
    expected[3 * 800 : 20 * 800] = numpy.nan
    with vdif.open("scan.vdif", "rs", fill_value=numpy.nan) as file:
        assert numpy.array_equal(file.read(), expected, equal_nan=True)
