"""filesrc-gds."""

import csv
import hashlib
import json
import re
from pathlib import Path

import numpy
import pytest
from launch import Launch, has, read_frames, read_index, run
from recordings import expected, frames

pytestmark = pytest.mark.usefixtures("here")
RADIO = "input-format=s16le complex=true sample-rate=1e6 frequency=1e8"
NAMES = ["a.raw", "a.npy", "a.sigmf-data"]
KEPT = Path(__file__).with_name("released")


def facts(name, *keys):
    return [[frame.get(key) for key in keys] for frame in read_frames(name)]


def caps(name):
    [text] = [line["caps"] for line in read_index(name) if "caps" in line]
    return dict(re.findall(r"([\w-]+)=\(\w+\)([^,]+)", text))


def replayed(name, *settings):
    run(
        "filesrc-gds", {"location": name}, *settings, "! filesink-gds location=b.raw overwrite=true"
    )
    return Path("b.raw").read_bytes()


@pytest.mark.parametrize("name", NAMES)
def test_all_comes_back(name, path):
    run(frames(50, 1004, loss=0.1), RADIO, f"! filesink-gds location={name}")
    replayed(name, path[1])
    keys = "index", "time", "pts", "discont", "slots", "holes", "data"
    assert facts("b.raw", *keys) == facts(name, *keys)
    assert any(frame["holes"] for frame in read_frames("b.raw"))
    assert caps("b.raw") == caps(name)


def test_large_frames(path):
    run(frames(5, 8000, 1100), "! filesink-gds location=a.raw")
    result = run("filesrc-gds location=a.raw", path[1], "! daqiritestsink")
    has(result.stats("filesrcgds"), frames=5, bytes=5 * 8000 * 1100, **path[1])
    assert result.stats("daqiritestsink")["packets"] > 5000


def test_sigmf_has_the_holes_without_its_index():
    run(frames(50, loss=0.1), RADIO, "! filesink-gds location=a.sigmf-data")
    before = facts("a.sigmf-data", "index", "holes", "data"), caps("a.sigmf-data")
    Path("a.sigmf-data.index.jsonl").unlink()
    replayed("a.sigmf-meta")
    assert (facts("b.raw", "index", "holes", "data"), caps("b.raw")) == before


@pytest.mark.parametrize(
    ("kind", "shape", "fields"),
    [
        ("<f4", (7, 5, 3), {"format": "f32", "shape": "5x3", "complex": "false"}),
        (">u2", (4, 100), {"format": "u16be", "shape": "100"}),
        ("<c8", (3, 16), {"format": "f32", "shape": "16", "complex": "true"}),
    ],
)
def test_an_array_from_numpy(path, kind, shape, fields):
    array = numpy.arange(numpy.prod(shape)).reshape(shape).astype(kind)
    numpy.save("a.npy", array)
    assert replayed("a.npy", path[1]) == array.tobytes()
    assert caps("b.raw").items() >= fields.items()
    assert len(read_frames("b.raw")) == shape[0]


def test_samples_from_the_sigmf_package():
    from sigmf import SigMFFile

    samples = (numpy.arange(2500) * (1 + 2j)).astype("c8")
    samples.tofile("a.sigmf-data")
    info = {"core:datatype": "cf32_le", "core:sample_rate": 1000}
    meta = SigMFFile(data_file="a.sigmf-data", global_info=info)
    meta.add_capture(0, {"core:frequency": 915e6, "core:datetime": "2001-09-09T01:46:40.5Z"})
    meta.tofile("a.sigmf-meta")
    assert replayed("a.sigmf-data", "frame-samples=1000") == samples.tobytes()
    assert facts("b.raw", "time", "size") == [
        [10**18 + 500_000_000 + i * 10**9, size] for i, size in enumerate((8000, 8000, 4000))
    ]
    assert "frequency=(double)915000000" in read_index("b.raw")[1]["caps"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text + b"\n\n",
    ],
    ids=["bom", "crlf", "blank-lines"],
)
@pytest.mark.parametrize("file", ["a.sigmf-meta", "a.sigmf-data.index.jsonl"])
def test_text_that_an_editor_has_saved(file, resave):
    run(frames(9, loss=0.2), RADIO, "! filesink-gds location=a.sigmf-data")
    before = facts("a.sigmf-data", "index", "holes", "data")
    text = resave(Path(file).read_bytes())
    Path("a.sigmf-data.index.jsonl").unlink()
    Path(file).write_bytes(text)
    replayed("a.sigmf-data")
    assert facts("b.raw", "index", "holes", "data") == before


def test_vdif_without_network_headers(captures, path):
    backend, memory = path
    rows = csv.DictReader((captures / "cases.tsv").read_text().splitlines(), delimiter="\t")
    case = next(row for row in rows if row["file"].startswith("vdif/"))
    source = "filesrc-gds packet-size=5032", {"location": captures / "vdif/sample.vdif"}, memory
    data = expected(*source, "! cudareorder", backend, case["cudareorder"])
    assert hashlib.sha256(data).hexdigest() == case["sha256"]


def test_each_packet_of_a_file_has_a_time():
    """In an index, a time of 0 is unknown."""
    Path("a.bin").write_bytes(bytes(20))
    source = "filesrc-gds location=a.bin packet-size=4 burst-size=2"
    run(source, "! cudareorder packets-per-frame=1 ! filesink-gds location=b.raw")
    found = [(frame["time"], frame["pts"]) for frame in read_frames("b.raw")]
    assert found == [(1000 * (i + 1), 1000 * i) for i in range(5)]


def test_the_times_that_stand_in_for_unknown_ones_go_on_in_a_loop():
    numpy.save("a.npy", numpy.zeros((2, 8), "i2"))
    run("filesrc-gds location=a.npy loops=2 ! filesink-gds location=b.raw")
    assert [frame["time"] for frame in read_frames("b.raw")] == [i * 10**6 for i in range(4)]


def test_a_piece_of_a_packet_is_reported():
    Path("a.bin").write_bytes(bytes(range(250)))
    result = run("filesrc-gds location=a.bin packet-size=100 ! filesink location=b.bin")
    assert Path("b.bin").read_bytes() == bytes(range(200))
    assert result.warnings("last 50 bytes")
    has(result.stats("filesrcgds"), packets=2, unlisted_bytes=50)


@pytest.mark.parametrize("name", NAMES)
def test_a_cut_copy_gives_its_whole_frames_and_an_error(name):
    run(frames(9), RADIO, f"! filesink-gds location={name}")
    whole = facts(name, "data")
    Path(name).write_bytes(Path(name).read_bytes()[:-4000])
    line = f"filesrc-gds location={name} ! filesink-gds location=b.raw"
    assert "cut off" in Launch(line).error
    assert facts("b.raw", "data") == whole[:7]


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.raw", lambda: None, "a.raw"),
        ("a.pcap", lambda: Path("a.pcap").touch(), "daqirisrc"),
        ("a.npy", lambda: Path("a.npy").write_text("1,2,3\n"), "as an array"),
        ("a.npy", lambda: numpy.save("a.npy", numpy.ones((3, 4), order="F")), "Fortran"),
        ("a.npy", lambda: numpy.save("a.npy", numpy.array(["text"])), "dtype"),
        ("a.sigmf-data", lambda: Path("a.sigmf-data").write_text("abcd"), "a.sigmf-meta"),
    ],
)
def test_what_cannot_be_read(name, write, cause):
    write()
    assert cause in Launch(f"filesrc-gds location={name} ! fakesink").error


@pytest.mark.parametrize(
    ("line", "change", "cause"),
    [
        (0, {"version": 2}, "version"),
        (0, {"version": "1"}, "does not begin as an index"),
        (3, {"holes": [[2, 5]]}, "Line 4"),
        (3, {"offset": -1}, "Line 4"),
        (3, {"size": "large"}, "Line 4"),
    ],
)
def test_a_damaged_index(line, change, cause):
    run(frames(4), "! filesink-gds location=a.raw")
    lines = read_index("a.raw")
    lines[line] |= change
    Path("a.raw.index.jsonl").write_text("".join(json.dumps(one) + "\n" for one in lines))
    assert cause in Launch("filesrc-gds location=a.raw ! fakesink").error


def test_an_array_that_was_saved_anew_is_not_read_by_its_index():
    run(frames(4), "input-format=s8 ! filesink-gds location=a.npy")
    numpy.save("a.npy", numpy.load("a.npy").astype("f4"))
    assert "saved anew" in Launch("filesrc-gds location=a.npy ! fakesink").error


def test_rows_that_a_header_does_not_count_are_reported():
    numpy.save("a.npy", numpy.ones((2, 50), "u1"))
    Path("a.npy").write_bytes(Path("a.npy").read_bytes() + bytes(50))
    result = run("filesrc-gds location=a.npy ! fakesink")
    has(result.stats("filesrcgds"), frames=2, unlisted_bytes=50)
    assert result.warnings("last 50 bytes")


def test_a_piece_of_a_longer_sigmf_recording():
    Path("a.sigmf-data").write_bytes(bytes(30))
    captures = [{"core:sample_start": 5000 + 10 * i, "core:frequency": i + 1} for i in range(2)]
    meta = {"global": {"core:datatype": "ri8", "core:offset": 5000}, "captures": captures}
    Path("a.sigmf-meta").write_text(json.dumps(meta))
    run("filesrc-gds location=a.sigmf-data ! filesink-gds location=b.sigmf-data")
    assert json.loads(Path("b.sigmf-meta").read_text())["captures"] == [
        {"core:sample_start": 10 * i, "core:frequency": i + 1} for i in range(2)
    ]


def test_a_file_is_not_replayed_onto_itself():
    run(frames(4), "! filesink-gds location=a.raw")
    line = "filesrc-gds location=a.raw ! filesink-gds location=a.raw overwrite=true"
    assert "being replayed" in Launch(line).error
    assert b"".join(frame["data"] for frame in read_frames("a.raw")) == expected(frames(4))


def test_a_series_is_joined_by_concat():
    run(frames(6), "! filesink-gds location=a.raw max-file-size=9000")
    parts = (f"filesrc-gds location=a.0000{i}.raw ! all." for i in range(2))
    assert expected(*parts, "concat name=all") == expected(frames(6))


@pytest.mark.parametrize("name", ["v1.raw", "v1.npy", "v1.sigmf-data", "v1-bare.sigmf-data"])
def test_kept_frames(name):
    """Packets 8 to 19 without 13, each of the four s16be numbers 4n to 4n + 3."""
    numbers = numpy.arange(32, 80) * (numpy.arange(32, 80) // 4 != 13)
    assert replayed(KEPT / name) == numbers.astype(">i2").tobytes()
    assert facts("b.raw", "index", "holes") == [[2, []], [3, [[1, 1]]], [4, []]]
    assert facts("b.raw", "time") == [[1700000000 * 10**9 + n * 10**6] for n in (8, 12, 16)]
    fields = {"format": "s16be", "complex": "true", "rate": "2000", "frequency": "100000000"}
    assert caps("b.raw").items() >= fields.items()


@pytest.mark.parametrize(
    "name", ["v1.dada", "v1.fil", pytest.param("v1.h5", marks=pytest.mark.needs("hdf5", "lz4"))]
)
def test_kept_files_of_a_field(name):
    """The same packets as little-endian numbers."""
    numbers = numpy.arange(32, 80)
    assert (
        replayed(KEPT / name) == numpy.where(numbers // 4 == 13, 0, numbers).astype("<u2").tobytes()
    )
    assert facts("b.raw", "index", "time", "holes") == facts(
        KEPT / "v1.raw", "index", "time", "holes"
    )


@pytest.mark.parametrize("name", ["a.h5", "a.nxs", "a.dada", "a.fil"])
def test_a_kept_raw_recording_may_have_the_ending_of_a_later_format(name):
    for ending in "", ".index.jsonl":
        Path(name + ending).write_bytes((KEPT / f"v1.raw{ending}").read_bytes())
    assert replayed(name) == (KEPT / "v1.raw").read_bytes()
    assert facts("b.raw", "index", "holes") == facts(KEPT / "v1.raw", "index", "holes")


@pytest.mark.parametrize("name", ["v1.pcap", "v1.pcapng"])
def test_kept_packets(name):
    source = "daqirisrc", {"location": KEPT / name}
    reorder = "! cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=4"
    run(*source, reorder, "! filesink-gds location=b.raw")
    keys = "index", "time", "holes", "data"
    assert facts("b.raw", *keys) == facts(KEPT / "v1.raw", *keys)


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("global", "core:num_channels", "2"),
        ("global", "core:num_channels", 1.5),
        ("global", "core:sample_rate", "2e6"),
        ("captures", "core:header_bytes", "4"),
        ("captures", "core:frequency", "n/a"),
        ("captures", "core:frequency", float("inf")),
        ("global", "core:sample_rate", float("inf")),
    ],
)
def test_a_sigmf_field_that_is_no_number_does_not_pass_for_absent(part, name, value):
    parts = {"global": {"core:datatype": "ri8"}, "captures": {"core:sample_start": 0}}
    parts[part][name] = value
    text = json.dumps({**parts, "captures": [parts["captures"]]})
    Path("a.sigmf-meta").write_text(text.replace("Infinity", "1e999"))
    Path("a.sigmf-data").write_bytes(bytes(20))
    assert f"{name} must be a" in Launch("filesrc-gds location=a.sigmf-data ! fakesink").error
