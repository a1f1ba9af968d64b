"""Whether this machine really lacks what a skipped test says, judged without the product's help."""

import ctypes.util
import json
import os
import platform
import re
import shutil
from pathlib import Path

from launch import BUILD


def is_built(feature):
    files = {
        "python": "gst/python/*.typelib",
        "s3": "plugins/libgstdaqiris3.so",
        "zmq": "plugins/libgstdaqirizmq.so",
    }
    return any(BUILD.glob(files.get(feature, f"gst/libdq-{feature}.so")))


def is_disabled(feature):
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    return any(o["name"] == feature and o["value"] == "disabled" for o in options)


def has_gpu():
    return Path("/dev/nvidiactl").exists() and not is_disabled("cuda")


def has_instructions(name):
    return name in Path("/proc/cpuinfo").read_text().split()


def has_loop_devices():
    has_xfs = shutil.which("mkfs.xfs") and "xfs" in Path("/proc/filesystems").read_text()
    return os.geteuid() == 0 and Path("/dev/loop-control").exists() and has_xfs


EXCUSES = {
    "disks need root": lambda: os.geteuid() != 0 or not Path("/dev/loop-control").exists(),
    "there is no GPU": lambda: not has_gpu(),
    "there is no Chromium": lambda: not shutil.which("chromium"),
    "there is a GPU": has_gpu,
    "NVRTC is not installed": lambda: not ctypes.util.find_library("nvrtc"),
    "there is an RDMA device": lambda: any(Path("/sys/class/infiniband").glob("*")),
    r"this processor lacks (\w+)": lambda name: not has_instructions(name),
    r"this build has no (\w+)": is_disabled,
    "(/.*) is absent": lambda path: not Path(path).exists(),
    "MinIO needs micromamba": lambda: not shutil.which("micromamba"),
    "raw links need root": lambda: os.geteuid() != 0,
    "this user may not make namespaces": lambda: os.geteuid() != 0,
    "the guest runs .* as x86-64": lambda: platform.machine() != "x86_64",
}


def refuse_unless_excused(report):
    if report.skipped:
        reason = report.longrepr[2]
        found = ((re.search(pattern, reason), holds) for pattern, holds in EXCUSES.items())
        if not any(match and holds(*match.groups()) for match, holds in found):
            report.outcome = "failed"
            report.longrepr = f"This machine could have run it. {reason}"
