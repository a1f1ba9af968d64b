"""Streams to record, and what they must give."""

import socket
import tempfile
import time
from pathlib import Path

from launch import numbered, run

REORDER = "! cudareorder sequence=u32be@0 payload-offset=8"
# What a user may type, and what JSON, a shell, Python, XML or a URL would misread.
AWKWARD = "Ω \"a\" \\n 'b' %s {c} <d>&e; #f?g=h+i"


def frames(count, size=1000, slots=3, backend="cpu", loss=0.01):
    sensor = f"daqiritestsrc num-packets={count * slots} payload-size={size} loss={loss}"
    return f"{sensor} {REORDER} packets-per-frame={slots} backend={backend}"


def expected(*source):
    """As a stock sink gets it."""
    with tempfile.TemporaryDirectory() as folder:
        run(*source, f"! filesink location={folder}/expected")
        return Path(folder, "expected").read_bytes()


def quoted(text):
    """As a value for gst-launch-1.0, which escapes only the spaces in an argument."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def send(port, sequences, pause=0):
    """Numbered packets, to loopback."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for sequence in sequences:
            sender.sendto(numbered(sequence), ("127.0.0.1", port))
            time.sleep(pause)


VIDEO_TYPES = {"GRAY8": "u1", "GRAY16_LE": "<u2", "GRAY16_BE": ">u2"}


def video(kind, width):
    """Six pictures of seven rows, at 25 a second, which all differ."""
    caps = f"video/x-raw,format={kind},width={width},height=7,framerate=25/1"
    return f"videotestsrc num-buffers=6 pattern=snow ! {caps}"


def pictures(kind, width):
    """Those as a stock sink gets them, less the padding of their rows."""
    import numpy

    padded = numpy.frombuffer(expected(video(kind, width)), VIDEO_TYPES[kind])
    return padded.reshape(6, 7, -1)[:, :, :width]
