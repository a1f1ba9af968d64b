"""The real roce module, on doubles of libibverbs and librdmacm that behave as with a ConnectX."""

import pytest
import roce
from launch import BUILD, has, program, run
from network import gpu_doubles, logged

pytestmark = pytest.mark.needs("roce")
URI = "uri=roce://127.0.0.1:5000"
WIRES = ["mode=write", "mode=send", "mode=read", "wire=plain"]


@pytest.fixture(params=["double", "cuda"])
def preload(request):
    return gpu_doubles(request)


def doubles(folder, preload=(), lacks=""):
    libraries = ":".join(f"{BUILD}/tests/lib{name}-double.so" for name in ("rdmacm", *preload))
    return ["env", f"LD_PRELOAD={libraries}", f"DOUBLE_DIR={folder}", f"DOUBLE_LACKS={lacks}"]


def carry(wire, memory, prefix):
    source = f"{URI} memory={memory}" + " wire=plain" * (wire == "wire=plain")
    _, got = roce.check(f"{URI} {wire}", source, "1 16 32 33 221 4097x20 300001", prefix)
    has(got, buffers=26, memory=memory)
    return got


def orderings(folder):
    """Of the registered regions, the largest first."""
    regions = sorted(logged(folder, "region"), key=lambda region: -int(region[1]))
    return [ordering for ordering, _ in regions]


@pytest.mark.parametrize("wire", WIRES)
def test_short_messages_into_device_memory(preload, wire, tmp_path):
    """The CPU would copy those of up to 32 bytes out of their completions, unless that is off."""
    has(carry(wire, "device", doubles(tmp_path, preload, "dmabuf")), io="peer-memory")


def test_device_memory_that_starts_inside_a_page(preload, tmp_path):
    has(carry("mode=write", "device", doubles(tmp_path, preload, "peermem")), io="dma-buf")


@pytest.mark.parametrize("wire", WIRES)
def test_short_messages_out_of_device_memory(preload, wire, tmp_path):
    """Inline data is read by the CPU."""
    sensor = "daqiritestsrc num-packets=5 burst-size=1 payload-size=16"
    source = f"roceasrc {URI}" + " wire=plain" * (wire == "wire=plain")
    run(sensor, "! filesink-gds", {"location": tmp_path / "sent"})
    result = run(
        *(sensor, f"memory=device ! roceasink {URI} {wire}"),
        *(source, "memory=host ! filesink-gds", {"location": tmp_path / "got"}),
        prefix=doubles(tmp_path, preload),
    )
    assert (tmp_path / "got").read_bytes() == (tmp_path / "sent").read_bytes()
    assert wire == "mode=read" or result.stats("roceasink")["io"] == "dma-buf"


@pytest.mark.parametrize("kind", ["discrete", "integrated"])
def test_a_gpu_that_the_nic_cannot_reach(kind, tmp_path):
    result = run(
        f"daqiritestsrc num-packets=5 ! roceasink {URI} roceasrc {URI} memory=device ! fakesink",
        prefix=[*doubles(tmp_path, ["gpu"], "dmabuf,peermem"), f"GPU_DOUBLE={kind}"],
    )
    has(result.stats("roceasrc"), io="staged")
    assert ("memory=pinned" in result.text) == (kind == "integrated")
    assert ("nvidia-peermem" in result.text) == (kind == "discrete")


@pytest.mark.parametrize("lacks", ["", "mlx5"])
def test_buffers_have_relaxed_ordering(lacks, tmp_path):
    carry("mode=write", "host", doubles(tmp_path, lacks=lacks))
    assert orderings(tmp_path)[0] == "relaxed"


def test_the_ring_of_an_fpga_has_strict_ordering(net, tmp_path):
    """Its pages are read while the sender goes on writing."""
    line = "roceasrc uri=roce://127.0.0.1:4791 wire=fpga allow-peer=127.0.0.1 frame-size=4096"
    net.launch(line, "! fakesink").playing().interrupt()
    assert orderings(tmp_path) == ["strict"]


def test_posted_requests_have_strict_ordering(tmp_path):
    """Two of them may name the same bytes."""
    prefix = [*doubles(tmp_path), "POSTER_HOST=roce://127.0.0.1"]
    log = program("test-elements-poster", "-p", "/poster/host/atomics", prefix=prefix)
    assert "ok 1 /poster/host/atomics" in log.text
    assert set(orderings(tmp_path)) == {"strict"}
