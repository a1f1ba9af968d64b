# SPDX-License-Identifier: LGPL-2.1-or-later
"""GST_DEBUG explains what an element has decided, and without it nothing is printed."""

import re

import wire
from launch import numbered, run

REORDER = "! cudareorder backend=cpu sequence=u32be@0 payload-offset=4 packets-per-frame=10"


def logged(folder, packets, debug, settings=""):
    """The lines of the log, as (category, text). A packet is (milliseconds, payload)."""
    capture = folder / "a.pcap"
    times = [time / 1000 for time, _ in packets]
    wire.pcap(capture, [wire.frame(payload) for _, payload in packets], times=times)
    result = run(
        f"daqirisrc location={capture} {REORDER} {settings} ! fakesink",
        prefix=["env", f"GST_DEBUG={debug}", "GST_DEBUG_NO_COLOR=1"],
    )
    return re.findall(r" INFO +(\S+) \S+:<\w+> (.*)", result.text)


def matching(lines, start):
    return [text for _, text in lines if text.startswith(start)]


def steady(first, end, start=0, samples=None):
    """A packet each millisecond."""
    return [(start + n, numbered(n, samples)) for n in range(first, end)]


def test_each_restart_with_its_evidence(tmp_path):
    packets = steady(0, 200) + steady(0, 100, 699, b"new!") + steady(0, 100, 2000, b"more")
    first, second = matching(logged(tmp_path, packets, "cudareorder:4"), "restart")
    assert "from 192.0.2.1:1000: its counter went back" in first
    assert "After slot 199 and a gap of 500.000 ms (usually 1.000) came slots 0 to 7" in first
    assert "8 conflicts" in first
    assert "After slot 99 and a gap of 1202.000 ms" in second


def test_outages_and_a_resync(tmp_path):
    packets = steady(0, 200) + steady(210, 400) + steady(500, 700) + steady(2000, 2100)
    lines = logged(tmp_path, packets, "cudareorder:4")
    short, filled, long = matching(lines, "outage")
    assert "a gap of 11.000 ms fits going from slot 199 to 210" in short
    assert "After slot 399 and a gap of 101.000 ms" in filled
    assert "After slot 699 and a gap of 1301.000 ms" in long
    (resync,) = matching(lines, "resync")
    assert resync.startswith("resync at frame 200: it jumped over more frames than max-gap")


def test_a_change_of_size(tmp_path):
    packets = steady(0, 200) + steady(200, 1500, samples=b"8 bytes!")
    lines = logged(tmp_path, packets, "cudareorder:4")
    assert "fit 4 sample bytes a slot" in matching(lines, "first layout")[0]
    assert "fit 8 sample bytes a slot" in matching(lines, "change of size")[0]
    assert [text.count("slot-size=(int)8") for text in matching(lines, "negotiated")] == [0, 1]


def test_memory_and_back_end_in_the_category_of_their_element(tmp_path):
    lines = logged(tmp_path, steady(0, 20), "cudareorder:4,daqirisrc:4")
    assert ("daqirisrc", "using host memory, because no GPU downstream reads the packets") in lines
    assert ("cudareorder", "frames are built on the CPU, because backend=cpu") in lines
    assert not [
        text for name, text in logged(tmp_path, steady(0, 20), "daqirisrc:4") if "CPU" in text
    ]


def test_nothing_is_logged_for_each_packet(tmp_path):
    few, many = (logged(tmp_path, steady(0, n), "cudareorder:9,daqiri*:9") for n in (100, 5000))
    assert len(few) == len(many) > 0


def test_nothing_is_printed_without_gst_debug():
    line = "daqiritestsrc num-packets=1000 restart-after=300 loss=0.1"
    reorder = "! cudareorder backend=cpu sequence=u32be@0 payload-offset=8 packets-per-frame=10"
    prefix = ["env", "-u", "GST_DEBUG"]
    assert run(line, reorder, "! fakesink", flags="-q", prefix=prefix).text == ""
