"""Runs pipelines on the driver in tests/rigs/doubles/dpdk, which behaves as mlx5 or ice does."""

import base64
import contextlib
import os
import re
import socket
import subprocess
import tempfile
import uuid

import pytest
from launch import BUILD, PATIENCE, PRELOAD, Launch, wait_until, words

FOLDER = BUILD / "tests/rigs/doubles/dpdk"
DRIVER = FOLDER / "libdpdk-double.so"
MODELS = {"mlx5": (0x15B3, "mlx5_core"), "ice": (0x8086, "vfio-pci")}


class Nic:
    """A PCI device in a folder that DPDK reads in place of sysfs. The flags are in double.h."""

    def __init__(self, host, model, flags, device_id):
        address = f"0000:{0xE0 + len(list(host.sysfs.iterdir())):x}:00.0"
        vendor, driver = MODELS[model]
        (folder := host.sysfs / address).mkdir()
        numbers = {"vendor": vendor, "device": device_id, "class": 0x20000}
        for name, value in {**numbers, "subsystem_vendor": 0, "subsystem_device": 0}.items():
            (folder / name).write_text(f"{value:#x}\n")
        (folder / "resource").write_text("0x0 0x0 0x0\n" * 6)
        (folder / "driver").symlink_to(f"drivers/{driver}")
        self.wire = f"gst-daqiri-{uuid.uuid4().hex}"
        self.settings = {
            "uri": ",".join([f"dpdk://{address}", f"wire={self.wire}", *flags]),
            "eal-args": f"--no-huge --no-shconf -m 512 -d {DRIVER}",
        }

    def source(self, *parts):
        return ["daqirisrc pool-size=16777216", self.settings, *parts]

    def sink(self, *parts):
        return ["daqirisink destination-mac=02:00:00:00:00:07", self.settings, *parts]

    def inject(self, frames):
        """It waits for the double to take each, so none is lost on the way."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as cable:
            cable.settimeout(PATIENCE)
            cable.connect(f"\0{self.wire}")
            for frame in frames:
                cable.send(frame)


class Run(Launch):
    def told(self, what):
        return re.findall(rf"^double: {what} (.*)\n", self.text, re.MULTILINE)

    def frames(self, fate):
        """Those that were "sent", "dropped" by a rule, or left to the "kernel"."""
        return [base64.b64decode(text) for text in self.told(fate)]

    def queues(self):
        """The NIC's queue of each frame that it delivered."""
        return [int(text) for text in self.told("queue")]

    def await_frames(self, count):
        wait_until(lambda: len(self.told("(?:queue|kernel|dropped)")) >= count)

    def started(self):
        """How the port was set up, each time that it started."""
        pairs = (re.findall(r"(\w+)=(\d+)", line) for line in self.told("started"))
        return [{name: int(value) for name, value in found} for found in pairs]


class Controlled(Run):
    """A source that takes action signals. Each burst's hardware timestamp is told as "time"."""

    def __init__(self, *parts, prefix):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [*prefix, *PRELOAD, FOLDER / "controller", *words(*parts, "! fakesink")]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=self.log, stderr=self.log, bufsize=0
        )

    def emit(self, signal):
        self.process.stdin.write(f"{signal}\n".encode())
        self.await_text(f"done {signal}")

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0, self.text


class Host(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        if not DRIVER.exists():
            pytest.skip(f"{DRIVER} is absent")
        self.sysfs, self.out, self.preloads = folder / "pci", folder / "out", []
        self.sysfs.mkdir()

    def nic(self, model, *flags, device_id=0xFFFE):
        return Nic(self, model, flags, device_id)

    def preload(self, name, folder=FOLDER):
        self.preloads.append(str(folder / f"lib{name}.so"))

    def prefix(self):
        preloads = " ".join([*self.preloads, os.environ.get("LD_PRELOAD", "")])
        return ["env", f"SYSFS_PCI_DEVICES={self.sysfs}", f"LD_PRELOAD={preloads}"]

    def launch(self, *parts):
        return self.enter_context(Run(*parts, prefix=self.prefix()))

    def control(self, *parts):
        source = self.enter_context(Controlled(*parts, prefix=self.prefix()))
        source.await_text("done play")
        return source

    def receive(self, nic, settings, frames, count):
        """Runs until `count` payloads are in the file `out`. The last frame must be one of them."""
        source = nic.source(settings, f"num-packets={count}")
        result = self.launch(*source, "! filesink-gds", {"location": self.out}).playing()
        nic.inject(frames)
        result.ok()
        result.data = self.out.read_bytes()
        return result
