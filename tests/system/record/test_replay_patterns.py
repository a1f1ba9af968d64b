"""filesrc-gds with a pattern: a series, the shards of several ranks, or both, as one stream."""

import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import wire
from launch import BUILD, PATIENCE, Launch, has, read_frames, read_index, run
from recordings import ARRIVAL, pictures, retune, timed, video, written
from tool import saved, start

pytestmark = pytest.mark.usefixtures("here")
SENT = numpy.random.default_rng(0).integers(-999, 999, (300, 200), "i2")
CAPS = "application/x-daqiri-frames, format={}, shape=(string)200, slots=1, slot-size=400, lanes=1"
MILLISECOND = 10**6


def record(sinks, counters):
    """Records a frame of SENT for each counter. `sinks` maps a shard to its sink's settings."""
    packets = (struct.pack(">I", n) + SENT[i].tobytes() for i, n in enumerate(counters))
    wire.pcap(Path("in.pcap"), map(wire.frame, packets), times=[i / 1e4 for i in range(300)])
    reorder = """cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=1 resync-after=3
        input-format=s16le complex=true sample-rate=1e6 frequency=1e9"""
    branches = (f"t. ! queue ! {reorder} shard={k} ! filesink-gds {v}" for k, v in sinks.items())
    run("daqirisrc location=in.pcap ! tee name=t", *branches)


def write(name, rows, indices=None, ahead=0, kind="s16le"):
    """These rows of SENT with an index. Row N arrived after N ms, by a clock that may be ahead."""
    lines = [{"format": "gst-daqiri-index", "version": 1}, {"caps": CAPS.format(kind)}]
    for i, (row, index) in enumerate(zip(rows, indices or rows, strict=True)):
        times = {"time": ARRIVAL + (row + ahead) * MILLISECOND, "pts": row * MILLISECOND}
        lines += [
            {"index": index, "offset": 400 * i, "size": 400, "slots": 1, "holes": [], **times}
        ]
    Path(name).write_bytes(SENT[list(rows)].tobytes())
    Path(f"{name}.index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def replay(pattern, rows, *settings, breaks=(0,), **options):
    """Asserts that these rows of SENT come, with DISCONT at `breaks`, and no PTS that falls."""
    sink = "! filesink-gds location=out.raw overwrite=true"
    result = run("filesrc-gds", {"location": pattern}, *settings, sink, **options)
    assert numpy.array_equal(numpy.fromfile("out.raw", "i2").reshape(-1, 200), SENT[list(rows)])
    result.frames = frames = read_frames("out.raw")
    assert [i for i, frame in enumerate(frames) if frame.get("discont")] == list(breaks)
    assert (numpy.diff([frame["pts"] for frame in frames]) >= 0).all()
    return result


def error_of(pattern):
    return Launch("filesrc-gds", {"location": pattern}, "! fakesink").error


def facts(frames, keys=("index", "time", "pts", "duration", "holes")):
    return [[frame.get(key) for key in keys] for frame in frames]


@pytest.mark.parametrize(
    "ending",
    ["raw", "npy", "sigmf-data", "dada", pytest.param("h5", marks=pytest.mark.needs("hdf5"))],
)
def test_a_series_is_the_stream_that_was_recorded(ending, path):
    """The pattern also matches the indices and SigMF's metadata."""
    series = f"location=run.%d.{ending} max-file-duration={MILLISECOND}"
    record({"0/1": series, "0/1 ": "location=whole.raw"}, range(120))
    assert Path(f"run.10.{ending}").exists()
    result = replay("run.*", range(120), path[1])
    assert facts(result.frames) == facts(read_frames("whole.raw"))
    assert not result.warnings()
    has(result.stats("filesrcgds"), frames=120, lost_frames=0, unlisted_bytes=0)


@pytest.mark.parametrize("series", ["", f"max-file-duration={MILLISECOND}"])
def test_shards_are_interleaved_run_by_run(series, path):
    counters = [*range(5000, 5031), *range(2, 40)]
    record({f"{k}/3": f"location=run.{k}.npy {series}" for k in range(3)}, counters)
    result = replay("run.*.npy", range(len(counters)), path[1], breaks=(0, 31))
    assert [frame["index"] for frame in result.frames] == counters
    has(result.stats("filesrcgds"), lost_frames=0)


@pytest.mark.parametrize("seed", [*range(6), 32, 36])
def test_seeded_clusters_with_series_and_restarts(seed):
    """The sensor restarts twice, after a pause that is longer than the clocks' disagreement."""
    rng = numpy.random.default_rng(seed)
    ranks, length = rng.integers(1, 6), rng.integers(1, 15)
    rows = [*range(40), *range(100, 140), *range(200, 240)]
    firsts = sorted(rng.integers(0, 60, 3).tolist(), reverse=True)
    indices = {row: firsts[row // 100] + row % 100 for row in rows}
    for rank in range(ranks):
        own = [row for row in rows if indices[row] % ranks == rank]
        for i in range(0, len(own), length):
            part = own[i : i + length]
            write(f"run.{rank}.{i}.raw", part, [indices[row] for row in part], ahead=rank % 3 * 2)
    has(replay("run.*.raw", rows, breaks=(0, 40, 80)).stats("filesrcgds"), lost_frames=0)


@pytest.mark.parametrize("ahead", [-3, 3, 1000])
def test_the_clocks_of_the_ranks_need_not_agree(ahead):
    write("run.0.raw", range(0, 20, 2))
    write("run.1.raw", range(1, 20, 2), ahead=ahead)
    assert not replay("run.?.raw", range(20)).warnings()


def test_a_missing_file_is_named_and_is_loss():
    for first in (0, 5, 15):
        write(f"run.{first}.raw", range(first, first + 5))
    result = replay("run.*.raw", [*range(10), *range(15, 20)], breaks=(0, 10))
    [warning] = result.warnings()
    assert 'Frames 10 to 14 are missing between frame 9 in "run.5.raw" and frame 15' in warning
    assert '"run.15.raw"' in warning
    tool = start(saved("filesrc-gds location=run.*.raw ! fakesink"), "--fail-on-loss").exits(1)
    has(tool.stats("filesrcgds"), frames=15, lost_frames=5)


@pytest.mark.parametrize("ranks", [(0,), (0, 1)])
def test_missing_ranks_are_counted_with_few_warnings(ranks):
    for rank in ranks:
        write(f"run.{rank}.raw", range(rank, 90, 3))
    rows = [row for row in range(90) if row % 3 in ranks]
    result = replay("run.*.raw", rows, breaks=range(0, len(rows), len(ranks)))
    has(result.stats("filesrcgds"), lost_frames=29 * (3 - len(ranks)))
    assert len(result.warnings("missing")) == 10


def test_ranks_need_not_pause_at_the_same_frames():
    def pause(name, index):
        lines = read_index(name)
        lines[2]["paused-from"] = index
        Path(f"{name}.index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    for name, rows in {"0.0": [0, 2], "1.0": [1, 3, 5], "0.1": [20, 22, 24], "1.1": [23]}.items():
        write(f"run.{name}.raw", rows)
    pause("run.0.1.raw", 4)
    pause("run.1.1.raw", 7)
    result = replay("run.*.raw", [0, 1, 2, 3, 5, 20, 22, 23, 24], breaks=(0, 4, 5, 6))
    assert not result.warnings()
    has(result.stats("filesrcgds"), lost_frames=0)
    Path("run.1.0.raw").unlink()
    result = run("filesrc-gds location=run.*.raw ! fakesink")
    has(result.stats("filesrcgds"), lost_frames=2)


def test_another_run_follows_in_the_order_of_time():
    write("run.b.raw", range(5))
    write("run.a.raw", range(5, 10), indices=range(5))
    result = replay("run.*.raw", range(10), breaks=(0, 5))
    assert result.warnings('begins anew between frame 4 in "run.b.raw" and frame 0 in "run.a.raw"')
    has(result.stats("filesrcgds"), lost_frames=0)


@pytest.mark.parametrize(
    ("rows", "kind", "cause"),
    [
        (range(0, 10, 2), "s16le", 'Both "run.0.raw" and "run.1.raw" have frame 0'),
        (range(6, 12), "s16le", 'Both "run.0.raw" and "run.1.raw" have frame 6'),
        (range(1, 10, 2), "u16le", '"run.1.raw" have another type or shape'),
    ],
)
def test_files_that_are_no_stream_are_refused(rows, kind, cause):
    write("run.0.raw", range(0, 10, 2))
    write("run.1.raw", rows, kind=kind)
    assert cause in error_of("run.*.raw")


def test_a_series_may_change_its_caps():
    kinds = ["s16le", "u16le", "s16be"]
    for i, kind in enumerate(kinds):
        write(f"run.{i}.raw", [i], kind=kind)
    replay("run.*.raw", range(3))
    listed = [line["caps"] for line in read_index("out.raw") if "caps" in line]
    assert all(kind in caps for kind, caps in zip(kinds, listed, strict=True))


def test_the_parts_of_a_filterbank_that_a_retune_has_cut_follow_on():
    source = written(timed(3, f1={"retunes": [retune(35, 2e9)]}, f2={"frequency": 2e9}))
    index = Path("in.raw.index.jsonl")
    spectra = "f32, shape=(string)10x10, bin-width=1e6, bandwidth=1e7, spectrum-period=0.01"
    index.write_text(index.read_text().replace("s16le, complex=true, shape=(string)100", spectra))
    SENT[:3].tofile("in.raw")
    run(source, "! filesink-gds location=run.fil")
    assert Path("run_0001.fil").exists()
    assert not replay("run*.fil", range(3)).warnings()


def test_a_real_name_is_no_pattern():
    Path("scan[1]").mkdir()
    write("scan[1]/a*.raw", range(3))
    write("scan[1]/ab.raw", range(3, 6))
    replay("scan[1]/a*.raw", range(3))
    replay("scan[1]/a?.raw", range(6))


def test_side_files_are_no_recordings():
    for name in ("index.jsonl", "index.jsonl.aB3dE9", "tail.aB3dE9", "draft.aB3dE9", "journal"):
        Path(f"run.0.raw.{name}").write_text("x")
    Path("run.folder").mkdir()
    assert "No recording matches location=run.*" in error_of("run.*")


def test_what_a_crash_left_at_the_end_is_reported():
    write("run.0.raw", range(5))
    Path("run.1.raw").write_bytes(bytes(700))
    Path("run.2.raw").touch()
    result = replay("run.*.raw", range(5))
    assert result.warnings('"run.1.raw" is left out')
    assert result.warnings('"run.2.raw" is empty')
    has(result.stats("filesrcgds"), unlisted_bytes=700)


def test_a_cut_file_gives_all_whole_frames_and_then_an_error():
    write("run.0.raw", range(5))
    write("run.1.raw", range(5, 10))
    Path("run.0.raw").write_bytes(SENT.tobytes()[:1300])
    result = Launch("filesrc-gds location=run.*.raw ! filesink location=out buffer-mode=unbuffered")
    assert '"run.0.raw" is cut off' in result.error
    assert result.warnings("Frames 3 to 4 are missing")
    assert Path("out").read_bytes() == SENT[[0, 1, 2, *range(5, 10)]].tobytes()


def test_there_may_be_more_files_than_descriptors():
    for row in range(300):
        write(f"run.{row}.raw", [row])
    replay("run.*.raw", range(300), prefix=["prlimit", "--nofile=64"])


@pytest.mark.unsanitized
def test_shards_reach_device_memory_on_a_double():
    for rank, first in numpy.ndindex(2, 2):
        write(f"run.{rank}.{first}.raw", range(10 * first + rank, 10 * first + 10, 2))
    double = ["env", f"LD_PRELOAD={BUILD}/tests/libgpu-double.so"]
    result = replay("run.*.raw", range(20), "memory=device", prefix=double)
    has(result.stats("filesrcgds"), memory="device", io="staged-pread")
    assert result.text.count("is read through host memory") == 1


def test_loops_go_on():
    for rank in range(2):
        write(f"run.{rank}.raw", range(rank, 6, 2))
    result = replay("run.*.raw", [*range(6)] * 3, "loops=3")
    assert [frame["index"] for frame in result.frames] == [*range(18)]
    assert not result.warnings()


def test_files_without_an_index_go_by_the_numbers_in_their_names():
    for number in (8, 9, 10):
        numpy.save(f"run.{number}.npy", SENT[2 * number : 2 * number + 2])
        SENT[number].tofile(f"scan.{number}.vdif")
    result = replay("run.*.npy", range(16, 22), breaks=(0, 2, 4))
    wanted = [[i, i * MILLISECOND, i * MILLISECOND] for i in range(6)]
    assert facts(result.frames, ("index", "time", "pts")) == wanted
    assert result.warnings("order of their names")
    result = run("filesrc-gds location=scan.*.vdif packet-size=100 ! filesink-gds location=b.raw")
    has(result.stats("filesrcgds"), packets=12)
    assert Path("b.raw").read_bytes() == SENT[8:11].tobytes()


def test_sigmf_is_found_by_its_metadata_without_indices():
    record({"0/1": "location=run.sigmf-data max-file-size=4000"}, range(24))
    for index in Path().glob("*.index.jsonl"):
        index.unlink()
    result = replay("run.*.sigmf-meta", range(24), breaks=(0, 10, 20))
    assert [frame["index"] for frame in result.frames] == [*range(24)]


def test_video_has_no_times_of_arrival_and_goes_by_its_pts():
    run(video("GRAY8", 8), "! filesink-gds location=run.npy max-file-duration=80000000")
    for ending in ("", ".index.jsonl"):
        shutil.move(f"run.00000.npy{ending}", f"run.first.npy{ending}")
    run("filesrc-gds location=run.*.npy ! filesink-gds location=all.npy")
    assert numpy.array_equal(numpy.load("all.npy"), pictures("GRAY8", 8))


def test_a_series_is_not_replayed_onto_itself():
    series = "location=run.raw max-file-size=4000"
    record({"0/1": series}, range(24))
    for delay in ("", "! queue min-threshold-buffers=12"):
        line = f"filesrc-gds location=run.*.raw {delay} ! filesink-gds {series} overwrite=true"
        assert "being replayed" in Launch(line).error
        replay("run.*.raw", range(24))


PLAYER = """import gi, os
gi.require_version("Gst", "1.0")
from gi.repository import Gst
Gst.init(None)
player = Gst.parse_launch("filesrc-gds location=run.*.raw ! appsink name=out sync=false")
player.set_state(Gst.State.PAUSED)
player.get_state(Gst.CLOCK_TIME_NONE)
print(player.query_duration(Gst.Format.TIME)[1])
def seek(kind, place):
    assert player.seek_simple(kind, Gst.SeekFlags.FLUSH, place)
    buffer = player.get_by_name("out").emit("pull-preroll").get_buffer()
    print(buffer.pts, buffer.extract_dup(0, 400).hex())
seek(Gst.Format.TIME, 15_500_000)
seek(Gst.Format.DEFAULT, 4)
os.replace("other.raw.index.jsonl", "run.1.10.raw.index.jsonl")
player.seek_simple(Gst.Format.DEFAULT, Gst.SeekFlags.FLUSH, 11)
print(player.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.ERROR).parse_error())
player.set_state(Gst.State.NULL)
"""


@pytest.mark.unsanitized
@pytest.mark.needs("python")
def test_a_seek_crosses_files_and_a_file_that_has_changed_is_an_error():
    for rank, first in numpy.ndindex(2, 2):
        write(f"run.{rank}.{10 * first}.raw", range(10 * first + rank, 10 * first + 10, 2))
    write("other.raw", range(50, 55))
    text = subprocess.check_output([sys.executable, "-c", PLAYER], text=True, timeout=PATIENCE)
    duration, *found, error = text.splitlines()
    assert 19 * MILLISECOND < int(duration) <= 21 * MILLISECOND
    assert found == [f"{row * MILLISECOND} {SENT[row].tobytes().hex()}" for row in (15, 4)]
    assert '"run.1.10.raw" has changed' in error
