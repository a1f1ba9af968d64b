"""Every mode carries buffers unchanged."""

import pytest
import roce
from launch import Launch, has, run
from roce import check, noise, program

URI = "uri=roce://192.0.2.1:5000"
ACROSS = "uri=roce://192.0.2.130:5000"
WIRES = {
    "write": ("mode=write", ""),
    "send": ("mode=send", ""),
    "read": ("mode=read", ""),
    "plain": ("wire=plain", "wire=plain message-size=8388608 pool-size=67108864"),
}


def sizes(wire, large=32 << 20):
    """A bare message cannot be split, and Soft-RoCE's end at 8 MiB."""
    large = 8 << 20 if wire == "plain" else large
    return f"1 2 3 219 220 221 0 4095 4096 4097 65536x20 1000003 {large} 5"


@pytest.fixture
def lossy():
    with roce.queueing(roce.RANDOM_LOSS, "va", "vb"):
        yield


@pytest.mark.parametrize("wire", WIRES)
def test_any_size(wire):
    sink, source = WIRES[wire]
    many = "100x300" if wire == "plain" else "100x2500 8388609"
    sent, got = check(f"{URI} {sink}", f"{URI} {source}", f"{sizes(wire)} {many}")
    assert (sent["buffers"], sent["bytes"]) == (got["buffers"], got["bytes"])
    assert sent["batches"] < sent["requests"] or wire == "read"
    assert sent["registrations"] < 12
    has(got, mode="send" if wire == "plain" else wire, device="rxe0")


@pytest.mark.parametrize("wire", WIRES)
def test_through_loss(lossy, wire):
    sink, source = WIRES[wire]
    near = f"{ACROSS} local-address=192.0.2.129"
    check(f"{near} {sink}", f"{ACROSS} {source}", sizes(wire, large=9 << 20))


def test_the_last_confirmation_is_lost_several_times():
    with roce.queueing(roce.MOST_SENDS_ARE_LOST, "vb"):
        sent, _ = check(f"{ACROSS} local-address=192.0.2.129 mode=read", ACROSS, "1000")
    has(sent, buffers=1, dropped_disconnect=0)


@pytest.mark.parametrize("wire", WIRES)
def test_the_sink_can_listen(wire):
    sink, source = WIRES[wire]
    check(f"{URI} role=server {sink}", f"{URI} role=client {source}", "1 70000x20")


@pytest.mark.parametrize("wire", ["write", "send", "read", "plain message-size=50000"])
def test_a_slow_receiver_slows_the_sender(tmp_path, wire):
    """The stream is six times the receiver's memory."""
    both = f"{URI} wire={wire}" if "plain" in wire else URI
    mode = "" if "plain" in wire else f"mode={wire}"
    sent, got = noise(tmp_path / "in", 6 << 20), tmp_path / "out"
    slowly = "pool-size=1048576 ! identity sleep-time=10000 ! filesink"
    with Launch(f"roceasrc {both} {slowly}", {"location": got}) as source:
        sink = run("filesrc blocksize=50000", {"location": sent}, f"! roceasink {both} {mode}")
        source.ok()
    assert got.read_bytes() == sent.read_bytes()
    has(sink.stats("roceasink"), copied=0)


@pytest.mark.parametrize("mode", ["write", "send", "read"])
def test_frames_keep_their_masks(tmp_path, mode):
    sent, got = tmp_path / "sent.raw", tmp_path / "got.raw"
    with Launch(f"roceasrc {URI} ! filesink-gds", {"location": got}) as source:
        sink = run(
            *(roce.SENSOR, roce.REORDER, f"backend=cpu ! tee name=t ! roceasink {URI} mode={mode}"),
            *("t. ! queue ! filesink-gds", {"location": sent}),
        )
        source.ok()
    assert roce.described(got) == roce.described(sent)
    assert any(empty for _, empty, _ in roce.described(got))
    has(sink.stats("roceasink"), buffers=30, copied=0)


@pytest.mark.parametrize(
    ("sink", "source"),
    [
        ("roceasink mode=write", "roceasrc"),
        ("roceasink mode=send", "roceasrc"),
        ("roceasink mode=read", "roceasrc"),
        ("daqirisink", "daqirisrc"),
        ("roceasink wire=plain", "daqirisrc"),
    ],
)
def test_bursts_keep_their_packets(sink, source):
    with Launch(source, URI, roce.REORDER, "backend=cpu ! daqiritestsink") as receiver:
        run("daqiritestsrc num-packets=700 payload-size=5000 !", sink, URI)
        has(receiver.ok().stats("daqiritestsink"), packets=700, missing=0)


def test_a_long_run_of_empty_buffers():
    with Launch(f"roceasrc {URI} ! fakesink") as source:
        run(f"fakesrc num-buffers=5000 ! identity sleep-time=1000 ! roceasink {URI} mode=send")
        has(source.ok().stats("roceasrc"), buffers=5000)


@pytest.mark.parametrize("mode", ["write", "send", "read"])
def test_a_slow_downstream_is_no_silence(mode):
    slowly = "pool-size=2097152 idle-eos-ms=700 ! identity sleep-time=900000 ! fakesink"
    with Launch(f"roceasrc {URI} {slowly}") as source:
        run(f"fakesrc num-buffers=4 sizetype=fixed sizemax=1048576 ! roceasink {URI} mode={mode}")
        has(source.ok().stats("roceasrc"), buffers=4)


def test_a_slow_buffer_is_no_silence():
    with Launch(f"roceasrc {URI} idle-eos-ms=700 ! fakesink") as source:
        run(f"fakesrc num-buffers=2 sizetype=fixed sizemax=5000000 ! roceasink {URI} rate=3e7")
        has(source.ok().stats("roceasrc"), buffers=2)


@pytest.mark.parametrize("wire", ["send", "plain"])
def test_the_least_pool(tmp_path, wire):
    """The sink downstream keeps its last buffer, and small ones are copied into a block."""
    for i, size in enumerate([1 << 20, 100, 100, 1 << 20, 1 << 20, 1 << 20]):
        noise(tmp_path / str(i), size)
    both = URI + " wire=plain" * (wire == "plain")
    with Launch(f"roceasrc {both} pool-size=2097152 ! fakesink") as source:
        run("multifilesrc", {"location": tmp_path / "%d"}, f"! roceasink {both} mode=send")
        has(source.ok().stats("roceasrc"), buffers=6)


def test_an_empty_stream():
    with Launch(f"roceasrc {URI} ! fakesink") as source:
        run(f"fakesrc num-buffers=0 ! roceasink {URI}")
        has(source.ok().stats("roceasrc"), buffers=0)


def test_the_poster():
    log = program("test-elements-poster", prefix=["env", "POSTER_HOST=roce://192.0.2.1"])
    assert "/poster/host/atomics\n" in log.text


def test_atomics_through_loss(lossy):
    prefix = ["env", "POSTER_HOST=roce://192.0.2.130", "POSTER_SINK=local-address=192.0.2.129"]
    log = program("test-elements-poster", "-p", "/poster/host/atomics", prefix=prefix)
    assert "/poster/host/atomics\n" in log.text
