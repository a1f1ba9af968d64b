"""A recorder destroys only what it was told to, and notices what others do to its files."""

import os
import re
import shutil
import time
from pathlib import Path

import numpy
import pytest
from launch import STRACE, Launch, filling, free_port, read_frames, run, wait_until
from recordings import expected, frames, send
from tool import saved, start

pytestmark = pytest.mark.usefixtures("here")
SMALL = "! cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=1"
TYPED = "input-format=s16le"
PACKETS = "daqiritestsrc num-packets=40"
FORMATS = ["a.raw", "a.npy", "a.sigmf-data", "a.pcap", "a.pcapng"]


def source_for(name, count=4):
    return (
        f"daqiritestsrc num-packets={count * 3}" if "pcap" in name else f"{frames(count)} {TYPED}"
    )


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


@pytest.mark.parametrize("series", ["", "max-file-size=8000"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_run_without_data_leaves_the_old_recording(name, series):
    sink = f"! filesink-gds location={name} {series} overwrite=true"
    run(source_for(name), sink)
    typo = saved(f"{frames(4)} {TYPED} shape=7x7 {sink}")
    before = contents()
    with start(typo) as tool:
        assert tool.process.wait() == 1
    empty = run("fakesrc num-buffers=0", sink)
    assert series or empty.warnings("still holds the earlier recording")
    assert contents() == before


@pytest.mark.parametrize(
    "source",
    [
        "daqirisrc uri=absent.pcap",
        f"{frames(4)} {TYPED} shape=7x7",
        "fakesrc num-buffers=1 ! identity error-after=1",
    ],
    ids=["at-the-start", "at-the-first-frame", "in-a-stock-element"],
)
def test_a_run_that_fails_before_its_data_leaves_the_folder_as_it_was(source):
    for name in ("empty.raw", "empty0.npy"):
        Path(name).touch()
    Path("link.raw").symlink_to("nowhere.raw")
    names = [*FORMATS, "b%d.npy", "empty.raw", "empty%d.npy", "link.raw"]
    sinks = " ".join(f"t. ! filesink-gds location={name} overwrite=true" for name in names)
    file = saved(f"{source} ! tee name=t {sinks}")
    before = contents()
    start(file).exits(1)
    assert contents() == before
    assert Path("link.raw").is_symlink()


@pytest.mark.parametrize("series", ["", "max-file-size=8000", "max-file-size=8000 max-files=1"])
@pytest.mark.parametrize("how", ["overwrite", "append"])
@pytest.mark.parametrize(
    ("name", "unfit"),
    [("a.npy", PACKETS), ("a.pcap", frames(2, 8000, 100))],
    ids=["npy", "pcap"],
)
def test_data_that_the_format_refuses_replaces_nothing(name, unfit, how, series):
    run(source_for(name), f"! filesink-gds location={name}", series.replace("max-files=1", ""))
    before = contents()
    assert (
        "cudareorder" in Launch(unfit, f"! filesink-gds location={name} {how}=true", series).error
    )
    assert contents() == before


@pytest.mark.parametrize(
    ("source", "name", "how"),
    [
        ("daqirisrc", "a.pcap", "overwrite"),
        ("daqirisrc", "a.pcapng", "append"),
        ("filesrc-gds", "a.npy", "overwrite"),
        ("filesrc-gds", "a.raw", "append"),
        ("filesrc", "a.raw", "append"),
    ],
)
def test_a_file_is_not_written_onto_its_own_source(source, name, how):
    run(source_for(name), f"! filesink-gds location={name}")
    Path(f"link-{name}").symlink_to(name)
    before = contents()
    sink = f"! filesink-gds location={name} {how}=true"
    error = Launch(f"{source} location=link-{name} num-buffers=50", sink).error
    assert re.search("is being replayed|is reading it", error)
    assert contents() == before


def test_a_series_does_not_remove_its_own_source():
    sink = "! filesink-gds location=a.npy max-file-size=8000 overwrite=true"
    run(frames(4), sink)
    before = contents()
    assert "is being replayed" in Launch("filesrc-gds location=a.00002.npy", sink).error
    assert contents() == before


def test_readers_and_links_keep_the_old_data():
    Path("real").mkdir()
    Path("a.npy").symlink_to("real/a.npy")
    run(frames(4), "! filesink-gds location=a.npy")
    os.link("real/a.npy", "backup.npy")
    mapped = numpy.load("a.npy", mmap_mode="r")
    run(frames(2, 500), "! filesink-gds location=a.npy overwrite=true")
    assert mapped.tobytes() == numpy.load("backup.npy").tobytes() == expected(frames(4))
    assert numpy.load("real/a.npy").tobytes() == expected(frames(2, 500))


def test_a_file_that_appears_before_the_first_data_is_kept():
    port = free_port()
    with Launch(f"daqirisrc uri=udp://127.0.0.1:{port} ! filesink-gds location=a.raw") as rx:
        rx.playing()
        Path("a.raw").write_text("Put here meanwhile.")
        send(port, [0])
        assert "exists" in rx.error
    assert Path("a.raw").read_text() == "Put here meanwhile."


@pytest.mark.parametrize("settings", ["", "overwrite=true", "append=true max-files=2"])
def test_a_series_leaves_recordings_that_only_have_such_a_name(settings):
    for name in "a.20261227.npy", "a.20261228.npy":
        run(frames(1), f"! filesink-gds location={name}")
    before = contents()
    run(frames(3), "! filesink-gds location=a.npy max-file-size=8000", settings)
    assert contents().items() >= before.items()
    assert numpy.load("a.00002.npy").tobytes() == expected(frames(3))[6000:]


@pytest.mark.parametrize("settings", ["overwrite=true", "append=true max-files=1"])
def test_a_series_leaves_files_that_were_changed_renamed_or_put_there(settings):
    sink = "! filesink-gds location=a.npy max-file-size=8000"
    run(frames(5), sink)
    numpy.save("a.00001.npy", numpy.load("a.00001.npy") // 2)
    Path("a.00002.npy").rename("a.00077.npy")
    numpy.save("a.00005.npy", [5])
    numpy.save("a.00007.npy", [7])
    theirs = {Path(f"a.{number:05}.npy").read_bytes() for number in (1, 77, 5, 7)}
    assert run(frames(9, 1100), sink, settings).warnings("nothing proves")
    assert theirs <= set(contents().values())
    rows = [numpy.load(file) for file in sorted(Path().glob("a.*.npy"))]
    assert sum(row.shape == (1, 3000) for row in rows) == 1 + ("append" in settings)
    new = b"".join(row.tobytes() for row in rows if row.shape == (1, 3300))
    assert new == expected(frames(9, 1100))[0 if "overwrite" in settings else -3300 :]


def test_a_series_without_marks_is_moved_aside_whole():
    sink = "! filesink-gds location=a.sigmf-data max-file-size=3000"
    run(frames(3), TYPED, sink)
    for file in Path().glob("*-data"):
        os.removexattr(file, "user.daqiri.series")
    before = contents()
    run(frames(1, 500), TYPED, sink, "overwrite=true")
    [folder] = Path().glob("earlier-*")
    assert {Path(file.name): file.read_bytes() for file in folder.iterdir()} == before
    assert [file.stat().st_size for file in Path().glob("*-data")] == [1500]


def test_a_ring_on_a_file_system_without_attributes(mounted):
    sink = "! filesink-gds location=disk/a.raw max-file-size=3000 max-files=2"
    run(frames(6), sink, prefix=mounted("-t ramfs"))
    assert sorted(file.name for file in Path("kept").glob("*.raw")) == [
        "a.00004.raw",
        "a.00005.raw",
    ]


def test_files_for_packets_replace_only_their_own():
    sink = "! filesink-gds location=p format=packets overwrite=true"
    Path("p_20261227").write_text("Notes")
    run(PACKETS, sink)
    run("daqiritestsrc num-packets=2", sink)
    assert sorted(map(str, contents())) == ["p_0", "p_1", "p_20261227"]


@pytest.mark.parametrize("series", ["", "max-file-size=6000"])
@pytest.mark.parametrize("how", ["append", "overwrite"])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_new_files_get_the_permissions_of_the_recording(mode, how, series):
    sink = f"! filesink-gds location=a.sigmf-data {series}"
    run(frames(4), TYPED, sink)
    group = 4242 if os.geteuid() == 0 else os.getegid()
    for file in Path().iterdir():
        os.chown(file, -1, group)
        file.chmod(mode)
    if not series:
        with open("a.sigmf-data", "ab") as file:
            file.write(b"torn")
    run(frames(6), TYPED, sink, f"{how}=true")
    assert {(file.stat().st_mode & 0o777, file.stat().st_gid) for file in contents()} == {
        (mode, group)
    }


@pytest.mark.parametrize("has_index", [True, False])
def test_appending_starts_on_a_whole_frame(has_index):
    run(frames(3), "! filesink-gds location=a.raw")
    with open("a.raw", "ab") as file:
        file.write(b"torn")
    if not has_index:
        Path("a.raw.index.jsonl").unlink()
    run(frames(2), "! filesink-gds location=a.raw append=true")
    assert Path("a.raw").read_bytes() == expected(frames(3)) + expected(frames(2))
    assert [frame["offset"] for frame in read_frames("a.raw")][-2:] == [9000, 12000]
    assert [file.read_bytes() for file in Path().glob("a.raw.tail.*")] == [b"torn"]


@pytest.mark.parametrize("end", [1024, None])
def test_an_index_with_the_zeros_of_a_power_cut(end):
    run(frames(20), "! filesink-gds location=a.npy")
    index = bytearray(Path("a.npy.index.jsonl").read_bytes())
    index[700:end] = bytes(len(index[700:end]))
    Path("a.npy.index.jsonl").write_bytes(index)
    whole = expected(frames(20))[: 3000 * index[:700].count(b"]}\n")]
    assert whole
    assert expected("filesrc-gds location=a.npy") == whole
    run(frames(2), "! filesink-gds location=a.npy append=true")
    assert numpy.load("a.npy").tobytes() == whole + expected(frames(2))
    assert len(list(Path().glob("*.jsonl.tail.*"))) == bool(end)


@pytest.mark.parametrize("name", ["a.pcap", "a.pcapng"])
def test_appending_to_a_capture_with_the_zeros_of_a_power_cut(name):
    sensor = "daqiritestsrc payload-size=1000 num-packets="
    run(f"{sensor}5 ! filesink-gds location={name}")
    data = Path(name).read_bytes()
    Path(name).write_bytes(data[:2560].ljust(len(data), b"\0"))
    run(f"{sensor}3 ! filesink-gds location={name} append=true")
    assert expected(f"daqirisrc location={name}") == expected(f"{sensor}2") + expected(f"{sensor}3")


def replace(name):
    Path("other").write_text("Another file.")
    Path("other").replace(name)


def move_and_replace(name):
    Path(name).rename("backup")
    Path(name).touch()


HARMS = {
    "folder": (lambda name: shutil.rmtree("data"), "removed"),
    "unlink": (os.unlink, "removed"),
    "replace": (replace, "replaced"),
    "editor": (move_and_replace, "replaced"),
    "truncate": (lambda name: os.truncate(name, 30), "truncated"),
    "index": (lambda name: os.unlink(f"{name}.index.jsonl"), "removed"),
}


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        *(("a.raw", harm) for harm in HARMS),
        ("a.sigmf-data", "unlink"),
        ("a.npy", "truncate"),
        ("a.pcap", "truncate"),
        ("a.pcapng", "folder"),
    ],
)
def test_harm_to_a_quiet_recording_is_an_error(name, harm):
    port, (do_harm, cause) = free_port(), HARMS[harm]
    Path("data").mkdir()
    reorder = "" if "pcap" in name else f"{SMALL} {TYPED}"
    sink = f"! filesink-gds location=data/{name} stats-interval-ms=50"
    with Launch(f"daqirisrc uri=udp://127.0.0.1:{port}", reorder, sink).playing() as rx:
        send(port, range(100))
        wait_until(lambda: re.search(r"(frames|packets)=\(guint64\)100", rx.text))
        time.sleep(1)
        do_harm(f"data/{name}")
        assert cause in rx.error


def test_a_truncation_that_writes_in_flight_cover_up():
    """The file is as long as it was, and has zeros where the index lists frames."""
    port = free_port()
    with Launch(
        f"daqirisrc uri=udp://127.0.0.1:{port} {SMALL} ! filesink-gds location=a.raw"
    ) as rx:
        rx.playing()
        send(port, range(100))
        wait_until(lambda: len(read_frames("a.raw")) == 100)
        with open("a.raw", "r+b") as file:
            file.write(bytes(400))
        assert "truncated" in rx.error
    assert not Path("a.raw.index.jsonl").exists()


def test_a_recording_that_is_moved_goes_on():
    port = free_port()
    Path("data").mkdir()
    sink = "! filesink-gds location=data/a.raw"
    with Launch(f"daqirisrc uri=udp://127.0.0.1:{port} num-packets=20", SMALL, sink) as rx:
        rx.playing()
        send(port, range(10))
        wait_until(lambda: len(read_frames("data/a.raw")) == 10)
        Path("data").rename("night")
        rx.await_text("was moved")
        send(port, range(10, 20))
        rx.ok()
    assert [frame["data"] for frame in read_frames("night/a.raw")] == [*map(filling, range(20))]


def test_space_is_reserved_ahead_and_given_back():
    port = free_port()
    with Launch(
        f"daqirisrc uri=udp://127.0.0.1:{port} {SMALL} ! filesink-gds location=a.raw"
    ) as rx:
        rx.playing()
        send(port, range(10))
        wait_until(lambda: len(read_frames("a.raw")) == 10)
        assert Path("a.raw").stat().st_blocks * 512 >= 2**20
        rx.interrupt()
    assert Path("a.raw").stat().st_blocks * 512 < 2**16


def test_a_failed_sync_vouches_for_nothing_more():
    """The kernel reports a lost write only once."""
    fault = [
        *STRACE,
        "-o",
        "trace",
        "-P",
        Path("a.raw").resolve(),
        "-einject=fdatasync:error=EIO:when=1",
    ]
    slow = f"{frames(10**5)} ! identity sleep-time=1000 ! filesink-gds location=a.raw"
    assert "Cannot sync" in Launch(slow, prefix=fault).error
    assert Path("a.raw").stat().st_size
    assert not read_frames("a.raw")


@pytest.mark.parametrize("name", ["a.wav", "a.TIFF", "a.fits", "a.npy.gz"])
def test_the_ending_of_another_format(name):
    sink = f"! queue ! filesink-gds location={name}"
    waiting = f"daqirisrc uri=udp://127.0.0.1:0 {SMALL}"
    assert "promises" in Launch(waiting, sink).error
    assert not Path(name).exists()
    assert "promises" in Launch("fakesrc num-buffers=1 sizetype=fixed filltype=zero", sink).error
    run(frames(2), sink, "format=raw")
    assert Path(name).read_bytes() == expected(frames(2))


def test_an_encoder_makes_the_format_that_is_promised():
    run("audiotestsrc num-buffers=2 ! wavenc ! filesink-gds location=a.wav")
    run("filesrc location=a.wav ! filesink-gds location=b.wav")
    assert Path("b.wav").read_bytes()[:4] == b"RIFF"


def test_later_files_without_the_encoders_header_get_a_warning():
    sink = "! filesink-gds location=a.wav max-file-size=5000"
    assert run("audiotestsrc num-buffers=6 ! wavenc", sink).warnings("lacks the header")


@pytest.mark.parametrize("has_index", [True, False])
def test_no_place_for_the_new_index_leaves_the_old_recording(here, has_index):
    run(frames(2), "! filesink-gds location=a.npy")
    if not has_index:
        Path("a.npy.index.jsonl").unlink()
    before = contents()
    here.chmod(0o555)
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    error = Launch(frames(3), "! filesink-gds location=a.npy overwrite=true", prefix=prefix).error
    here.chmod(0o755)
    assert "Permission denied" in error
    assert contents() == before


def test_a_name_that_just_leaves_room_for_its_index():
    name = "a" * 239 + ".npy"
    for count in 2, 3:
        run(frames(count), f"! filesink-gds location={name} overwrite=true")
    assert len(read_frames(name)) == 3


def test_a_file_of_a_series_is_complete_once_the_next_exists():
    slow = [*STRACE, "--seccomp-bpf", "-o", "trace", "-etrace=fdatasync"]
    slow += ["-P", Path("a.00000.raw").resolve(), "-einject=fdatasync:delay_enter=700000"]
    with Launch(frames(12), "! filesink-gds location=a.raw max-file-size=12000", prefix=slow) as rx:
        wait_until(Path("a.00001.raw").exists)
        assert len(read_frames("a.00000.raw")) == 4
        Path("a.00000.raw").unlink()
        Path("a.00000.raw.index.jsonl").unlink()
        rx.ok()
    assert len(read_frames("a.00001.raw")) == len(read_frames("a.00002.raw")) == 4


def test_two_recorders_of_packets_cannot_share_a_name():
    sink = "! filesink-gds format=packets location="
    with Launch("daqirisrc uri=udp://127.0.0.1:0", f"{sink}p").playing():
        assert "being recorded by another" in Launch(PACKETS, f"{sink}p").error
        run(PACKETS, f"{sink}q")


def test_the_metadata_follows_a_recording_that_is_moved():
    port = free_port()
    sink = f"{TYPED} ! filesink-gds location=a.sigmf-data"
    with Launch(f"daqirisrc uri=udp://127.0.0.1:{port} num-packets=20", SMALL, sink) as rx:
        rx.playing()
        send(port, range(10))
        wait_until(lambda: len(read_frames("a.sigmf-data")) == 10)
        time.sleep(1)
        for file in Path().glob("a.*"):
            file.rename(f"b{file.name[1:]}")
        rx.await_text("was moved")
        run(frames(3, loss=0.3), sink)
        second = Path("a.sigmf-meta").read_text()
        send(port, range(10, 20))
        rx.ok()
    assert Path("a.sigmf-meta").read_text() == second
    assert "unverified" not in Path("b.sigmf-meta").read_text()


def test_a_link_leaves_no_index_that_describes_other_data():
    run(frames(4), "! filesink-gds location=a.raw")
    Path("latest.raw").symlink_to("a.raw")
    run(frames(2), "! filesink-gds location=latest.raw append=true")
    assert len(read_frames("a.raw")) == 6
    run(frames(6, loss=0.3), "! filesink-gds location=latest.raw overwrite=true")
    assert list(map(str, Path().glob("*.jsonl"))) == ["latest.raw.index.jsonl"]


def test_an_array_that_was_saved_anew_is_not_appended_to():
    run(frames(4), TYPED, "! filesink-gds location=a.npy")
    numpy.save("a.npy", numpy.load("a.npy").astype("f4"))
    before = contents()
    assert "saved anew" in Launch(frames(2), TYPED, "! filesink-gds location=a.npy append=1").error
    assert contents() == before


def test_appending_keeps_the_description():
    line = frames(2), TYPED, "! filesink-gds location=a.sigmf-data append=true"
    run(*line, "description=Night")
    run(*line)
    assert '"core:description": "Night"' in Path("a.sigmf-meta").read_text()
    assert not list(Path().glob("a.sigmf-meta.*"))


def test_a_ring_leaves_a_file_whose_metadata_was_edited():
    line = frames(2), TYPED, "! filesink-gds location=a.sigmf-data max-file-size=3000 append=true"
    run(*line)
    Path("a.00000.sigmf-meta").write_text(Path("a.00000.sigmf-meta").read_text() + "\n")
    run(*line, "max-files=1")
    assert sorted(file.name[2:7] for file in Path().glob("*-data")) == ["00000", "00003"]


@pytest.mark.parametrize("is_repaired", [False, True])
def test_the_file_that_was_open_at_a_kill(is_repaired):
    port, sink = free_port(), "! filesink-gds location=a.raw max-file-size=3000"
    with Launch(f"daqirisrc uri=udp://127.0.0.1:{port}", SMALL, sink).playing():
        send(port, range(10))
        wait_until(lambda: len(read_frames("a.00000.raw")) == 10)
    if is_repaired:
        os.utime("a.00000.raw", (0, time.time() + 60))
    run(frames(1), sink, "append=true max-files=1")
    assert Path("a.00000.raw").exists() == is_repaired
