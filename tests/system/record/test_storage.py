"""filesink-gds."""

import os
import random
import re
import subprocess

import pytest
from launch import PRELOAD, STRACE, Launch, has, read_frames, read_index, run, wait_until
from recordings import REORDER, expected, frames


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.raw"


@pytest.mark.parametrize(
    ("count", "size", "slots"), [(5, 7, 3), (9000, 1001, 5), (40, 1024, 1024), (6, 8001, 1100)]
)
def test_frames_of_any_size(backend, out, tmp_path, count, size, slots):
    result = run(frames(count, size, slots, backend), f"! filesink-gds location={out}")
    data = expected(frames(count, size, slots))
    assert out.read_bytes() == data
    assert b"".join(frame["data"] for frame in read_frames(out)) == data
    stats = result.stats("filesinkgds")
    has(stats, bytes=len(data), frames=count)
    print(f"Written by {stats['io']}")
    # The best path, or a word on why not.
    assert stats["io"] == {"cpu": "io_uring", "cuda": "cufile"}[backend] or "because" in "".join(
        line for line in result.text.splitlines() if "is written through" in line
    )


@pytest.fixture
def cufile(gpu):
    """The other tests also pass where cuFile refuses the file."""
    if not os.path.exists("/run/udev/data"):
        pytest.skip("cuFile needs udev, and /run/udev/data is absent")


def test_many_recorders_start_cufile_at_once(cufile, tmp_path):
    source = frames(8, 1024, 64, "cuda")
    result = run(*(f"{source} ! filesink-gds location={tmp_path}/{i}" for i in range(16)))
    has(result.stats("filesinkgds"), io="cufile")
    assert {(tmp_path / str(i)).read_bytes() for i in range(16)} == {expected(frames(8, 1024, 64))}


@pytest.mark.parametrize(("count", "size", "slots"), [(40, 1024, 1024), (6, 8001, 1100)])
def test_cufile_writes_and_reads(cufile, out, tmp_path, count, size, slots):
    written = run(frames(count, size, slots, "cuda"), f"! filesink-gds location={out}")
    has(written.stats("filesinkgds"), io="cufile")
    read = run(f"filesrc-gds location={out} memory=device ! filesink-gds location={tmp_path}/copy")
    has(read.stats("filesrcgds"), io="cufile")
    data = expected(frames(count, size, slots))
    assert out.read_bytes() == (tmp_path / "copy").read_bytes() == data


@pytest.mark.parametrize(("size", "slots"), [(1001, 3), (1024, 64), (8000, 125)])
@pytest.mark.parametrize("buffer", [0, 5_000_000])
def test_a_stream_that_is_faster_than_the_disk(backend, out, size, slots, buffer):
    count = 60_000_000 // (size * slots)
    sink = f"! filesink-gds location={out} buffer-size={buffer}"
    result = run(frames(count, size, slots, backend), sink)
    assert out.read_bytes() == expected(frames(count, size, slots))
    assert 0 < result.stats("filesinkgds")["buffered-peak"] <= max(buffer, size * slots + 512)
    assert not result.warnings("fallen behind")


def test_without_direct_io(mounted, tmp_path):
    pieces = [random.Random(size).randbytes(size) for size in (4097, 1, 8191)]
    for i, piece in enumerate(pieces):
        (tmp_path / f"piece{i}").write_bytes(piece)
    line = f"multifilesrc location={tmp_path}/piece%d ! filesink-gds location=disk/out"
    result = run(line, prefix=mounted("-t ramfs"))
    assert (tmp_path / "kept/out").read_bytes() == b"".join(pieces)
    has(result.stats("filesinkgds"), io="pwrite", bytes=12289)
    assert "refuses O_DIRECT" in result.text
    assert not (tmp_path / "kept/out.index.jsonl").exists()


@pytest.mark.parametrize(("size", "slots"), [(1001, 30), (1024, 1024)])
def test_the_disk_fills(mounted, backend, tmp_path, size, slots):
    source = frames(50_000_000 // (size * slots), size, slots, backend)
    result = Launch(
        source, "! filesink-gds location=disk/out", prefix=mounted("-t tmpfs -o size=9m")
    )
    assert '"disk/out": No space left on device' in result.error
    kept = tmp_path / "kept/out"
    data = b"".join(frame["data"] for frame in read_frames(kept))
    assert len(data) > 3_000_000
    assert data == kept.read_bytes() == expected(source)[: len(data)]


def test_a_full_device():
    assert "No space left on device" in Launch(frames(2), "! filesink-gds location=/dev/full").error


def test_a_killed_recording_opens_and_can_be_continued(out, tmp_path):
    source = frames(20000, 100, 7)
    with Launch(source, f"! identity sleep-time=200 ! filesink-gds location={out}"):
        wait_until(lambda: out.exists() and out.stat().st_size > 800_000 and read_frames(out))
    before = read_frames(out)
    data = b"".join(frame["data"] for frame in before)
    assert data
    assert expected(source).startswith(data)

    with open(f"{out}.index.jsonl", "a") as index:
        index.write('{"index":77,"off')
    left = out.read_bytes()
    run(frames(2), f"! filesink-gds location={out} append=true")
    after = read_frames(out)
    assert after[: len(before)] == before
    assert (after[-2]["offset"], after[-2]["discont"]) == (len(data), True)
    assert data + b"".join(tail.read_bytes() for tail in tmp_path.glob("*.tail.*")) == left
    assert after[-2]["data"] + after[-1]["data"] == expected(frames(2))


def test_nothing_is_overwritten_unasked(out, tmp_path):
    run(frames(4), f"! filesink-gds location={out}")
    data, index = out.read_bytes(), read_index(out)
    assert index[0] == {"format": "gst-daqiri-index", "version": 1}
    assert (
        "overwrite=true or append=true" in Launch(frames(1), f"! filesink-gds location={out}").error
    )
    assert Launch(f"daqirisrc location=absent ! filesink-gds location={out} overwrite=true").error
    assert (out.read_bytes(), read_index(out)) == (data, index)

    run(frames(1), f"! filesink-gds location={out} overwrite=true")
    assert (out.stat().st_size, len(read_frames(out))) == (3000, 1)
    index = read_index(out)
    out.rename(tmp_path / "moved")
    run(frames(2), f"! filesink-gds location={out}")
    (aside,) = tmp_path.glob("run.raw.index.jsonl.*")
    assert len(aside.read_text().splitlines()) == len(index)
    assert len(read_frames(out)) == 2


def test_a_foreign_index_is_not_appended_to(out, tmp_path):
    out.write_bytes(b"data")
    (tmp_path / "run.raw.index.jsonl").write_text('{"format":"gst-daqiri-index","version":2}\n')
    assert (
        "no index of version 1"
        in Launch(frames(1), f"! filesink-gds location={out} append=true").error
    )
    assert out.read_bytes() == b"data"


def test_two_recorders_cannot_share_a_file(out):
    sink = f"! filesink-gds location={out} append=true"
    with Launch("daqirisrc uri=udp://127.0.0.1:0", sink) as first:
        first.playing()
        assert "being recorded by another" in Launch(frames(1), sink).error


def test_a_pipe(backend, tmp_path):
    source = frames(300, backend=backend)
    command = [
        *PRELOAD,
        "gst-launch-1.0",
        "-q",
        *source.split(),
        "!",
        "filesink-gds",
        "location=/dev/stdout",
    ]
    piped = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout
    assert piped == expected(source)


def test_the_data_is_synced(out, tmp_path):
    trace = tmp_path / "trace"
    prefix = [*STRACE, "-y", "-o", trace, "-e", "trace=fdatasync"]
    run(frames(2), f"! filesink-gds location={out}", prefix=prefix)
    assert f"<{out}>" in trace.read_text()
    assert f"<{out}.index.jsonl>" in trace.read_text()


def test_without_io_uring(out, tmp_path):
    prefix = [*STRACE, "-o", tmp_path / "trace", "-e", "inject=io_uring_setup:error=EPERM"]
    result = run(frames(3000), f"! filesink-gds location={out}", prefix=prefix)
    has(result.stats("filesinkgds"), io="pwrite")
    assert out.read_bytes() == expected(frames(3000))


@pytest.mark.parametrize("when", ["2", "2+"])
def test_io_uring_fails_half_way(out, tmp_path, when):
    """The second call may be a wait, which is tried again. A failed submission ends the ring."""
    fault = f"inject=io_uring_enter:error=EAGAIN:when={when}"
    prefix = [*STRACE, "--failed-only", "-o", tmp_path / "trace", "-e", fault]
    result = run(frames(9000), f"! filesink-gds location={out}", prefix=prefix)
    trace = (tmp_path / "trace").read_text()
    submissions = re.findall(r"io_uring_enter\(\d+, (\d+),.*INJECTED", trace)
    assert submissions
    only_a_wait = when == "2" and set(submissions) == {"0"}
    has(result.stats("filesinkgds"), io="io_uring" if only_a_wait else "pwrite")
    assert out.read_bytes() == expected(frames(9000))


def test_a_lasting_error_from_io_uring_is_not_repeated(out, tmp_path):
    fault = "inject=io_uring_enter:error=EBADF:when=2+"
    prefix = [*STRACE, "--failed-only", "-o", tmp_path / "trace", "-e", fault]
    run(frames(1000), f"! filesink-gds location={out}", prefix=prefix)
    assert (tmp_path / "trace").read_text().count("INJECTED") <= 1
    assert out.read_bytes() == expected(frames(1000))


def test_a_reader_that_goes_away_is_an_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with Launch(frames(3000), f"! filesink-gds location={tmp_path}/pipe") as launch:
        (tmp_path / "pipe").open("rb").close()
        assert "Broken pipe" in launch.error


def test_packets_and_frames_through_a_tee(out):
    sensor = "daqiritestsrc num-packets=8192 payload-size=8192 loss=0.001"
    frames = f"t. ! queue {REORDER} ! filesink-gds location={out}"
    run(f"{sensor} ! tee name=t ! queue ! filesink-gds location=/dev/null {frames}")
    assert len(read_frames(out)) == 8
