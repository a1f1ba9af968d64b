"""The Python module, and through it the C API."""

import gc
import importlib
import json
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy
import pytest
import wire
from launch import ROOT, free_port, numbered, program, read_frames, run
from recordings import expected, frames, send
from tool import saved

daqiri = pytest.importorskip("gst_daqiri", reason="this build has no python")
Gst = importlib.import_module("gi.repository.Gst")
pytestmark = pytest.mark.usefixtures("here")
APP = "! appsink sync=false"


def take(*parts):
    with daqiri.Pipeline(" ".join([*parts, APP])) as pipeline:
        return list(pipeline.frames())


@pytest.mark.parametrize(
    ("settings", "kind", "shape"),
    [
        ("", "u1", (3000,)),
        ("input-format=u16le shape=30x50", "u2", (30, 50)),
        ("input-format=s16le complex=true", "i2", (750, 2)),
        ("input-format=s8 output-format=f16", "f2", (3000,)),
        ("input-format=s16be output-format=f32 complex=true shape=3x250", "c8", (3, 250)),
    ],
)
def test_frames_are_arrays_that_outlive_their_pipeline(backend, settings, kind, shape):
    source = f"{frames(20, backend=backend)} {settings}"
    arrays = [numpy.from_dlpack(frame.to_host()) for frame in take(source)]
    gc.collect()
    take(frames(20, loss=0.9, backend=backend), settings)
    assert {(array.dtype, array.shape) for array in arrays} == {(numpy.dtype(kind), shape)}
    assert b"".join(map(bytes, arrays)) == expected(source)


def test_what_a_frame_tells(backend):
    source = frames(20, slots=70, backend=backend, loss=0.1)
    taken = take(source, "! tee name=t ! queue ! filesink-gds location=a.raw t. ! queue")
    for frame, line in zip(taken, read_frames("a.raw"), strict=True):
        assert (frame.index, frame.time, bytes(frame)) == (
            line["index"],
            line["time"],
            line["data"],
        )
        assert frame.mask == [slot not in line["empty"] for slot in range(70)]
        assert (frame.missing, frame.discont) == (len(line["empty"]), frame.index == 0)
        assert frame.gpu == {"cpu": None, "cuda": 0}[backend]
        assert bool(frame.device_address) == (backend == "cuda")


def test_an_export_is_no_copy_and_gives_its_memory_back():
    """The pool holds 256 MiB, so a frame that leaked would stop the stream."""
    with daqiri.Pipeline(f"{frames(100, 8000, 1000)} {APP}") as pipeline:
        for frame in pipeline.frames():
            assert numpy.shares_memory(numpy.from_dlpack(frame), numpy.from_dlpack(frame))
            frame.__dlpack__()
    assert frame.index == 99


def test_what_is_no_tensor():
    [frame] = take(frames(1, 1200), "input-format=s12be")
    with pytest.raises(BufferError, match="output-format"):
        numpy.from_dlpack(frame)
    with pytest.raises(daqiri.Error, match="cudareorder"):
        take("daqiritestsrc num-packets=1")


def test_cupy_and_pytorch_get_the_frame_where_it_lies(gpu):
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    settings = "input-format=s16be output-format=f32 complex=true shape=64x256"
    wanted = numpy.frombuffer(expected(frames(200, 1024, 64), settings), "c8").reshape(-1, 64, 256)
    with daqiri.Pipeline(f"{frames(200, 1024, 64, 'cuda')} {settings} {APP}") as pipeline:
        for frame, right in zip(pipeline.frames(), wanted, strict=True):
            array, tensor = cupy.from_dlpack(frame), torch.from_dlpack(frame)
            assert array.data.ptr == tensor.data_ptr() == frame.device_address
            assert tensor.is_cuda
            assert numpy.array_equal(array.get(), right)
            assert numpy.array_equal(tensor.cpu().numpy(), right)
    print(f"The last frame, CuPy and PyTorch are all at {tensor.data_ptr():#x}")


def test_a_frame_is_kept_for_kernels_that_are_only_queued(gpu):
    torch = pytest.importorskip("torch")
    wanted = numpy.frombuffer(expected(frames(120, 8000, 1000)), "u1").reshape(120, -1)
    stream, sums = torch.cuda.Stream(), []
    with (
        daqiri.Pipeline(f"{frames(120, 8000, 1000, 'cuda')} {APP}") as pipeline,
        torch.cuda.stream(stream),
    ):
        for frame in pipeline.frames():
            torch.cuda._sleep(40_000_000)
            sums.append(torch.from_dlpack(frame).sum())
    stream.synchronize()
    assert list(map(int, sums)) == list(wanted.sum(1))


def test_the_cuda_example(gpu):
    source = f"{frames(30, 1024, 64, 'cuda')} input-format=s8 output-format=f32"
    text = program("cuda-consumer", saved(f"{source} {APP} name=frames")).text
    found = re.findall(r"energy=(\S+)", text)
    numbers = numpy.frombuffer(expected(source), "f4").reshape(30, -1).astype(float)
    assert list(map(float, found)) == list((numbers**2).sum(1))


def test_packets(path):
    sent = [wire.frame(bytes([n]) * (30 + n), destination=2000 + n % 2) for n in range(9)]
    wire.pcap(Path("in.pcap"), sent)
    source = f"daqirisrc location=in.pcap burst-size=4 memory={path[1]['memory']}"
    flows = 'flows="id=7,udp-dst=2000;id=9,udp-dst=2001"'
    with daqiri.Pipeline(f"{source} {flows} {APP}") as pipeline:
        packets = [packet for burst in pipeline.bursts() for packet in burst]
    assert packets == [
        (frame[42:], frame[:42], 7 + n % 2 * 2, 1700000000 * 10**9 + 1000 * n)
        for n, frame in enumerate(sent)
    ]


def test_sending():
    bursts = [[bytes([n]) * size for size in (0, 1, 900)] for n in range(20)]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.settimeout(20)
        uri = f"udp://127.0.0.1:{peer.getsockname()[1]}"
        with daqiri.Pipeline(f"appsrc max-bytes=2000 ! daqirisink uri={uri} rate=1e6") as pipeline:
            for burst in bursts:
                pipeline.send(burst)
            with pytest.raises(daqiri.Error, match="cannot have 0 packets"):
                pipeline.send([])
        assert [[peer.recv(999) for _ in burst] for burst in bursts] == bursts


def test_leaving_the_block_ends_a_live_recording():
    port = free_port()
    file = saved(f"""daqirisrc uri=udp://127.0.0.1:${{PORT}}
        ! cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=4 window=1
        ! tee name=t ! queue ! filesink-gds name=file location=a.npy  t. ! queue {APP}""")
    with daqiri.Pipeline.load(file, PORT=port) as pipeline:
        send(port, range(50))
        assert next(pipeline.frames()).index == 0
    assert numpy.load("a.npy").shape == (13, 16)
    assert pipeline.stats("file")["frames"] == 13


def test_an_error_comes_after_the_frames_before_it(caplog):
    taken = []
    with (
        pytest.raises(daqiri.Error, match=r"identity\d+: Failed"),
        daqiri.Pipeline(f"{frames(9, loss=0.5)} ! identity error-after=4 {APP}") as pipeline,
    ):
        taken.extend(pipeline.frames())
    assert len(taken) == 3
    assert "is missing" in caplog.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("daqirisrk ! appsink", "daqirisrk"),
        ("filesrc-gds location=absent.raw ! appsink", "absent.raw"),
        ("daqiritestsrc num-packets=1 ! fakesink", "needs one appsink"),
    ],
)
def test_wrong_pipelines(line, cause):
    with pytest.raises(daqiri.Error, match=cause), daqiri.Pipeline(line) as pipeline:
        list(pipeline.frames())


@pytest.mark.parametrize("name", ["a.raw", "a.npy", "a.sigmf-data"])
def test_seeking(name, path):
    run(frames(200), f"input-format=s8 ! filesink-gds location={name}")
    lines = read_frames(name)
    source = f"filesrc-gds name=file location={name} memory={path[1]['memory']}"
    with daqiri.Pipeline(f"{source} {APP}") as pipeline:
        assert next(pipeline.frames()).index == 0
        file, flush = pipeline.element("file"), Gst.SeekFlags.FLUSH
        assert file.query_duration(Gst.Format.DEFAULT) == (True, 200)
        assert file.seek_simple(Gst.Format.TIME, flush, lines[150]["pts"] + 1)
        assert [bytes(frame) for frame in pipeline.frames()] == [f["data"] for f in lines[150:]]
        at = Gst.SeekType.SET
        assert file.seek(1, Gst.Format.DEFAULT, flush, at, 20, at, 23)
        assert [(f.index, f.discont) for f in pipeline.frames()] == [
            (20, True),
            (21, False),
            (22, False),
        ]


def test_waiting_follows_a_seek_and_needs_no_reader():
    run(frames(20), "! filesink-gds location=a.raw")
    line = f"filesrc-gds name=file location=a.raw ! tee name=t ! queue {APP} t. ! queue"
    pipeline = daqiri.Pipeline(f"{line} ! filesink-gds name=copy location=b.raw")
    pipeline.element("copy").emit("stop-recording")
    with pipeline:
        pipeline.wait()
        assert pipeline.element("file").seek_simple(Gst.Format.DEFAULT, Gst.SeekFlags.FLUSH, 3)
        pipeline.wait()
        assert pipeline.stats("copy")["frames"] == 20 + 17


def test_a_converter_drops_the_mask():
    source = frames(1, slots=20, loss=0.3), "input-format=u16le shape=20x500"
    [straight] = take(*source, "! video/x-raw")
    [flipped] = take(*source, "! videoflip video-direction=vert ! video/x-raw")
    assert (straight.missing > 0, flipped.missing, flipped.mask) == (True, None, [])


def test_a_recording_starts_on_a_signal():
    with daqiri.Pipeline("appsrc ! filesink-gds name=f location=a.raw wait-for-start=true") as app:
        app.send([b"before"])
        while not app.stats("f")["skipped"]:
            time.sleep(0.01)
        app.element("f").emit("start-recording")
        app.send([b"after"])
    assert Path("a.raw").read_bytes() == b"after"


def test_a_stop_does_not_overtake_what_has_arrived():
    port = free_port()
    line = f"daqirisrc burst-size=1 uri=udp://127.0.0.1:{port} ! queue ! identity sleep-time=20000"
    with daqiri.Pipeline(f"{line} ! filesink-gds name=f location=a.raw") as pipeline:
        send(port, range(40), 0.004)
        pipeline.element("f").emit("stop-recording")
        time.sleep(0.05)
        send(port, range(40, 50))
    assert Path("a.raw").read_bytes() == b"".join(map(numbered, range(40)))


def test_a_stop_does_not_overtake_what_has_stalled():
    port = free_port()
    line = f"daqirisrc burst-size=1 uri=udp://127.0.0.1:{port} ! queue ! identity sleep-time=600000"
    with daqiri.Pipeline(f"{line} ! filesink-gds name=f location=a.raw") as pipeline:
        send(port, range(2), 0.05)
        pipeline.element("f").emit("stop-recording")
        time.sleep(0.05)
        send(port, [2])
    assert Path("a.raw").read_bytes() == numbered(0) + numbered(1)


def test_the_reference_is_current():
    script = ROOT / "tests/system/support/reference.py"
    made = subprocess.check_output([sys.executable, script], text=True)
    assert made == (ROOT / "docs/reference/elements.md").read_text(), "Run ./dev reference"


def test_nics_are_listed(net):
    net.near.sh("""ip link add bare type veth peer name down; ip link set bare up
        ip link add six type veth peer name other; ip link set six up
        ip address add 2001:db8::9/64 dev six nodad""")
    script = """if True:
        import json, gst_daqiri
        from gi.repository import Gst
        monitor = Gst.DeviceMonitor()
        monitor.add_filter("Source/Network", Gst.Caps.from_string("application/x-daqiri-burst"))
        sources = {d.get_display_name(): d.create_element() for d in monitor.get_devices()}
        print(json.dumps({name: source.props.uri for name, source in sources.items()}))
        assert sources["near"].set_state(Gst.State.PAUSED) == Gst.StateChangeReturn.NO_PREROLL
        sources["near"].set_state(Gst.State.NULL)"""
    found = json.loads(subprocess.check_output([*net.near.prefix, sys.executable, "-c", script]))
    assert {name: uri for name, uri in found.items() if not uri.startswith("dpdk")} == {
        "near": "udp://192.0.2.9:4096",
        "bare": "xdp://bare",
        "six": "udp://[2001:db8::9]:4096",
    }


def test_a_library_that_is_imported_later_can_throw():
    """NumPy brings GCC's unwinder, GStreamer brings libunwind, and spead2 is C++."""
    pytest.importorskip("spead2")
    script = "import numpy, gst_daqiri, spead2; spead2.Flavour(1, 1, 1)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, b"ValueError" in done.stderr) == (1, True)
