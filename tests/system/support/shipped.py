"""Runs the shipped pipelines as a user would."""

import re
import shlex
from pathlib import Path

import wire
from launch import read_frames
from network import tshark
from tool import Tool, start


def capture(payloads, name="in.pcap", period=1e-4, **ports):
    frames = [wire.frame(payload, **ports) for payload in payloads]
    return wire.pcap(Path(name), frames, times=[i * period for i in range(len(frames))])


def payloads_of(file, condition):
    """The UDP payloads that pass one of Wireshark's display filters."""
    return [bytes.fromhex(row[0]) for row in tshark(file, "udp.payload", options=["-Y", condition])]


def warnings_of(tool):
    return re.findall(r"(?m)^WARNING: (.*)", tool.err)


def assert_no_warning(tool):
    """Only root can have a socket's buffer exceed the host's limit."""
    assert not [text for text in warnings_of(tool) if "net.core.rmem_max" not in text]


def record_whole(name, warning=None, **variables):
    """Gives the frames of a run that must show no loss, and no warning but one with that text."""
    variables.setdefault("OUT", "out.raw")
    for earlier in Path().glob(f"{variables['OUT']}*"):
        earlier.unlink()
    found = warnings_of(start(name, "--fail-on-loss", **variables).exits())
    assert len(found) == bool(warning), found
    assert all(warning in text for text in found), found
    return read_frames(variables["OUT"])


def inspected(file, name):
    """The variables with which `gst-daqiri inspect` says to run that pipeline."""
    text = Tool("inspect", file).exits().out
    command = re.search(rf"(?m)^    gst-daqiri run .*/{name}\.pipeline'? (.*)", text)
    assert command, text
    return dict(word.split("=", 1) for word in shlex.split(command[1]))


def joined(frames):
    return b"".join(frame["data"] for frame in frames)
