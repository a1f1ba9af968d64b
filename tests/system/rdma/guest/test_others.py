"""wire=plain with the programs of rdma-core."""

import struct
import subprocess

import pytest
from launch import Launch, has, run, wait_until

URI = "uri=roce://192.0.2.1:5000"


@pytest.fixture
def start(tmp_path):
    """Starts a program, and gives the file of its output."""
    started = []

    def start(command):
        with (tmp_path / "log").open("w") as log:
            words = ["stdbuf", "-oL", *command.split()]
            started.append(subprocess.Popen(words, stdout=log, stderr=log))
        return tmp_path / "log"

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("element", ["roceasrc wire=plain", "daqirisrc"])
def test_from_rping(tmp_path, start, element):
    """Its first message is the address, key and size of its buffer."""
    out = tmp_path / "out"
    with Launch(element, URI, "idle-eos-ms=300 ! filesink", {"location": out}) as source:
        source.playing()
        log = start("rping -c -d -a 192.0.2.1 -p 5000 -S 777 -C 1")
        source.ok()
    address, key, size = struct.unpack(">QII", out.read_bytes())
    assert f"RDMA addr {address:x} rkey {key:x} len {size}" in log.read_text()
    assert size == 777


@pytest.mark.parametrize("element", ["roceasink wire=plain", "daqirisink"])
def test_to_rping(tmp_path, start, element):
    (tmp_path / "in").write_bytes(struct.pack(">QII", 0x1122334455667788, 0xABCDEF, 42))
    log = start("rping -s -d -a 192.0.2.1 -p 5000")
    Launch("filesrc", {"location": tmp_path / "in"}, "!", element, URI).wait()
    wait_until(lambda: "Received rkey abcdef addr 1122334455667788 len 42" in log.read_text())


def test_many_from_ucmatose(start):
    start("ucmatose -b 192.0.2.1 -p 5000 -C 200 -S 30000")
    source = run("roceasrc wire=plain role=client", URI, "idle-eos-ms=2000 ! fakesink")
    has(source.stats("roceasrc"), buffers=200, bytes=200 * 30000)
