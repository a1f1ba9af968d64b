"""O-RAN's user plane, where a symbol takes several packets."""

from pathlib import Path

import numpy
import pytest
import sensors
import wire
from network import tshark
from shipped import inspected, joined, record_whole
from tool import start

pytestmark = pytest.mark.usefixtures("here")
SECTIONS = [(0, 3), (3, 3), (6, 1)]


def capture(packets):
    frames = [frame for frame, _ in packets]
    return wire.pcap(Path("in.pcap"), frames, times=[i * 6e-6 for i in range(len(frames))])


def decompressed_by_wireshark(file, bits):
    """Antennas x subframes x symbols x blocks x subcarriers, of one frame. Wireshark gives six
    digits of each value, as a fraction of the largest that the format can hold."""
    names = (
        "ru_port_id",
        "subframe_id",
        "slotId",
        "startSymbolId",
        "startPrbu",
        "iSample",
        "qSample",
    )
    options = [f"-ooran_fh_cus.oran.iq_bitwidth_up:{bits}"]
    grid = numpy.zeros((2, 10, 28, 7, 12), "c16")
    for row in tshark(file, *(f"oran_fh_cus.{name}" for name in names), options=options):
        antenna, subframe, slot, symbol, first = map(int, row[:5])
        i, q = (numpy.array(text.split(","), float) for text in row[5:])
        values = (i + 1j * q).reshape(-1, 12) * 2 ** (bits + 14)
        grid[antenna, subframe, 14 * slot + symbol, first : first + len(values)] = values
    return grid


@pytest.mark.parametrize("bits", [9, 14])
def test_decompression_agrees_with_wireshark(bits):
    file = capture(sensors.oran_sections(1, SECTIONS, 3 * bits + 1))
    record_whole("oran", OUT="out.npy", **inspected(file, "oran"))
    expected = decompressed_by_wireshark(file, bits)
    assert numpy.allclose(numpy.load("out.npy"), [expected], rtol=1e-5, atol=0)


def test_idle_symbols_are_no_loss_but_a_lost_packet_is():
    packets = list(
        sensors.oran_sections(3, SECTIONS, 48, is_sent=lambda symbol: symbol % 140 >= 112)
    )
    variables = inspected(capture(packets), "oran")
    record_whole("oran", OUT="out.npy", **variables)
    sent = numpy.frombuffer(b"".join(samples for _, samples in packets[:6:2]), ">i2")
    grid = numpy.load("out.npy")
    assert numpy.array_equal(grid[0, 0, 4, 0].ravel().view("f4"), sent)
    assert numpy.flatnonzero(grid.any((0, 1, 3, 4, 5))).tolist() == [4, 9]
    capture(packets[:200] + packets[201:])
    tool = start("oran", "--fail-on-loss", **variables).exits(1)
    assert tool.stats("cudareorder")["loss"] == {"unseen": 1}


def test_ecpri_places_every_packet_of_a_symbol():
    packets = list(sensors.oran_sections(2, SECTIONS))
    frames = record_whole("ecpri", **inspected(capture(packets), "ecpri"))
    slots = numpy.array([list(samples.ljust(84, b"\0")) for _, samples in packets], "u1")
    assert joined(frames) == slots.reshape(560, 3, 2, 84).swapaxes(1, 2).tobytes()
