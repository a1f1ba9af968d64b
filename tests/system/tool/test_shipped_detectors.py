"""A Jungfrau's modules into one image."""

import itertools
import socket
import time
from pathlib import Path

import numpy
import pytest
import sensors
import wire
from launch import free_port, read_frames
from shipped import assert_no_warning, capture, inspected, joined, record_whole
from tool import start

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def images(captures):
    """Gives images x modules x rows x columns. Each module has the real image, shifted."""
    real = numpy.fromfile(captures / "xray/jungfrau_mod5_raw0.bin", "<u2").reshape(512, 1024)
    return lambda count, modules: numpy.array(
        [[numpy.roll(real, (i, module), (0, 1)) for module in range(modules)] for i in range(count)]
    )


def streams(sent):
    return [
        list(sensors.jungfrau([image.tobytes() for image in sent[:, module]], module=module))
        for module in range(sent.shape[1])
    ]


def assert_recorded(frames, sent):
    count, modules = sent.shape[:2]
    assert joined(frames) == sent.tobytes()
    assert [frame["fields"] for frame in frames] == [
        {
            "frame": [number] * modules,
            "bunch": [2**60 + number] * modules,
            "timestamp": [5000 * number + module for module in range(modules)],
        }
        for number in range(7, 7 + count)
    ]


@pytest.mark.parametrize(("name", "modules"), [("jungfrau-1m", 2), ("jungfrau-4m", 8)])
def test_a_capture_for_each_module(images, name, modules):
    sent = images(3, modules)
    sources = {f"SOURCE{i}": capture(each, f"{i}.pcap") for i, each in enumerate(streams(sent))}
    assert_recorded(record_whole(name, OUT="out.npy", **sources), sent)
    assert numpy.load("out.npy").shape == (3, 512 * modules, 1024)


@pytest.mark.parametrize(
    ("name", "modules"), [("jungfrau-1m", 2), ("jungfrau-4m", 8), ("jungfrau", 3)]
)
def test_one_capture_with_a_port_for_each_module(images, name, modules):
    sent = images(1, modules)
    ports = itertools.cycle(range(30001, 30001 + modules))
    mixed = itertools.chain(*zip(*streams(sent), strict=True))
    file = wire.pcap(Path("in.pcap"), [wire.frame(p, destination=next(ports)) for p in mixed])
    assert_recorded(record_whole(name, **inspected(file, name)), sent)


def test_a_module_that_loses_an_image(images):
    sent = images(3, 2)
    first, second = streams(sent)
    del second[128:256]
    times = [(i + 128 * (i >= 128)) * 1e-4 for i in range(256)]
    wire.pcap(Path("1.pcap"), map(wire.frame, second), times=times)
    tool = start("jungfrau-1m", "--fail-on-loss", SOURCE0=capture(first), SOURCE1="1.pcap")
    assert tool.exits(1).stats("cudareorder")["lane-loss"] == {"1": 128}
    frames = read_frames("jungfrau-1m.raw")
    sent[1, 1] = 0
    assert joined(frames) == sent.tobytes()
    assert frames[1]["holes"] == [[128, 128]]
    assert frames[1]["fields"]["frame"] == [8, None]


def test_live_modules(images):
    sent, ports = images(3, 2), [free_port(), free_port()]
    sources = {f"SOURCE{i}": f"udp://127.0.0.1:{port}" for i, port in enumerate(ports)}
    with (
        start("jungfrau-1m", "--fail-on-loss", IMAGES=3, **sources) as recorder,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender,
    ):
        recorder.running()
        for packets in zip(*streams(sent), strict=True):
            for packet, port in zip(packets, ports, strict=True):
                sender.sendto(packet, ("127.0.0.1", port))
            time.sleep(0.001)
        assert_no_warning(recorder.exits())
    assert_recorded(read_frames("jungfrau-1m.raw"), sent)
