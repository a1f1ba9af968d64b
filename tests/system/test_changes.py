# SPDX-License-Identifier: LGPL-2.1-or-later
"""Changes while playing that reach past an element. tests/elements has the others."""

import json
import subprocess
import sys

import pytest
from launch import PATIENCE
from network import FAR, logged

pytestmark = pytest.mark.unsanitized

# Sets a property of the element "it" before some of its input buffers, and prints its stats.
PLAYER = """
import gi, itertools, json, sys
gi.require_version("Gst", "1.0")
from gi.repository import Gst
Gst.init([])
line, name, values = json.loads(sys.argv[1])
pipeline, count = Gst.parse_launch(line), itertools.count()
element = pipeline.get_by_name("it")
def change(*_):
    if (value := values.get(str(next(count)))) is not None:
        element.set_property(name, value)
    return Gst.PadProbeReturn.OK
element.get_static_pad("sink").add_probe(Gst.PadProbeType.BUFFER, change)
pipeline.set_state(Gst.State.PLAYING)
end = pipeline.get_bus().timed_pop_filtered(2**63, Gst.MessageType.EOS | Gst.MessageType.ERROR)
print(element.props.stats.to_string())
pipeline.set_state(Gst.State.NULL)
assert end.type == Gst.MessageType.EOS
"""


def play(line, name, values, prefix=()):
    command = [*prefix, sys.executable, "-c", PLAYER, json.dumps([line, name, values])]
    return subprocess.check_output(command, text=True, timeout=PATIENCE)


@pytest.mark.needs("python")
def test_a_new_frequency_begins_a_capture_in_sigmf(tmp_path):
    line = f"""daqiritestsrc num-packets=32 burst-size=4
      ! cudareorder name=it backend=cpu sequence=u32be@0 payload-offset=8 packets-per-frame=4
        payload-size=1024 window=4 input-format=s16le complex=true sample-rate=1e6 frequency=1e9
      ! filesink-gds location={tmp_path}/a.sigmf-data"""
    play(line, "frequency", {3: 2e9})
    captures = json.loads((tmp_path / "a.sigmf-meta").read_text())["captures"]
    found = [(one["core:sample_start"], one["core:frequency"]) for one in captures]
    assert found == [(0, 1e9), (3 * 1024, 2e9)]


@pytest.mark.needs("python", "verbs")
@pytest.mark.parametrize(("rate", "pacer"), [(4e7, "hardware"), (0, "none")])
def test_the_limit_of_a_nic_follows_the_rate(net, rate, pacer):
    line = f"""daqiritestsrc num-packets=400 burst-size=100
      ! daqirisink name=it uri=verbs://fake_near destination={FAR}:4096 rate=2e7"""
    stats = play(line, "rate", {2: rate}, net.prefix())
    assert "packets=(guint64)400" in stats
    assert f"pacer=(string){pacer}" in stats
    kilobits = [int(limit) for (limit,) in logged(net.folder, "limit")]
    assert kilobits[0] == pytest.approx(2e4, rel=0.1)
    assert kilobits[-1] == pytest.approx(rate / 1000, rel=0.1)
