"""Streams to record, and what they must give."""

import json
import socket
import subprocess
import sys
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


def validated(name):
    """The SigMF recording, once the sigmf package has found no fault in it."""
    from sigmf import sigmffile

    meta = Path(name).with_suffix(".sigmf-meta")
    subprocess.run([sys.executable, "-m", "sigmf.validate", meta], check=True)
    return sigmffile.fromfile(str(meta), autoscale=False)


SECOND = 10**9
NOON = 1772366400 * SECOND  # 2026-03-01T12:00:00Z, by the sensor's clock.
ARRIVAL = NOON + 9480 * SECOND  # The recorder's clock is 2 h 38 min ahead.
SAMPLES = 100


def retune(sample, frequency, rate=1000):
    return {"sample": sample, "frequency": frequency, "rate": rate}


def timed(count, **changes):
    """Lines for written(): frames of 0.1 s from noon on. `f3=...` adds to the line of frame 3."""
    return [
        {"sensor-time": NOON + i * SECOND // 10, **changes.get(f"f{i}", {})} for i in range(count)
    ]


def written(lines, location="in.raw", rate=1000, frequency=1e9):
    """Writes frames of 100 complex samples and their index, and returns the source to replay them.

    A line's keys go into the index, where None leaves a key out. `rate`, `frequency` and `slots`
    change the caps from that frame on. The frames arrive a millisecond apart.
    """
    index, caps = [{"format": "gst-daqiri-index", "version": 1}], None
    kind, size = {"rate": rate, "frequency": frequency, "slots": 4}, 4 * SAMPLES
    for i, given in enumerate(lines):
        kind = {key: given.get(key, value) for key, value in kind.items()}
        text = (
            f"application/x-daqiri-frames, format=s16le, complex=true, shape=(string){SAMPLES}, "
            f"slots={kind['slots']}, slot-size={size // kind['slots']}, lanes=1"
        )
        text += "".join(
            f", {key}=(double){kind[key]}" for key in ("rate", "frequency") if kind[key]
        )
        index += [{"caps": text, "offset": i * size}] * (text != caps)
        caps = text
        line = {"index": i, "offset": i * size, "size": size, "slots": kind["slots"], "holes": []}
        line |= {"time": ARRIVAL + i * 10**6, **given, "rate": None, "frequency": None}
        index.append({key: value for key, value in line.items() if value is not None})
    Path(location).write_bytes(b"".join(bytes([i % 255 + 1]) * size for i in range(len(lines))))
    Path(f"{location}.index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in index))
    return f"filesrc-gds location={location}"


def told(lines):
    """What the sensor said of each frame."""
    return [[line.get(key) for key in ("sensor-time", "fields", "retunes")] for line in lines]


# The edges of each key's range, and frames that lack some.
TOLD = [
    {"sensor-time": 0, "fields": {"bunch": [0, None], "frame_2": [2**64 - 1, 2**63]}},
    {"sensor-time": 2**63 - 1, "retunes": [retune(-5, -0.1, 0), retune(7, 1420405751.768, 2.5e6)]},
    {},
    {"fields": {"a": [2**63 - 1] * 700}, "retunes": [retune(0, 1e9)], "holes": [[1, 2]]},
]
