"""RoCE on the real stack: boots the guest, which has Soft-RoCE, and runs guest/ in it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from launch import BUILD
from network import RIGS, tshark

pytestmark = pytest.mark.needs("roce")
HERE = Path(__file__).parent


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("guest/test_*.py")))
def test_in_the_guest(guest, name):
    chosen = os.environ.get("DAQIRI_GUEST_TESTS", "")
    inside = ["env", "IN_GUEST=1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-B"]
    tests = ["-m", "pytest", "-pno:cacheprovider", "--durations=5", "-k", chosen]
    done = subprocess.run(
        [*guest(), RIGS / "guest-wire", *inside, *tests, HERE / "guest" / name], check=False
    )
    assert done.returncode == 0 or (chosen and done.returncode == 5)


def test_tshark_decodes_the_traffic(guest):
    script = """
        tcpdump -Z root -U -i va -B 16384 -w wire.pcap udp 2>/tmp/log &
        until grep -q listening /tmp/log; do sleep 0.1; done
        uri=uri=roce://192.0.2.130:5000
        for mode in write send read; do
          "$1" "$uri local-address=192.0.2.129 mode=$mode mtu=512 traffic-class=104" $uri 1500x3
        done
        sleep 2; kill $!; wait"""
    check = BUILD / "tests" / "check-roce"
    subprocess.run([*guest(), RIGS / "guest-wire", "sh", "-ec", script, "-", check], check=True)
    fields = "infiniband.bth.opcode", "ip.dsfield.dscp", "udp.length", "_ws.malformed"
    rows = [row for row in tshark("wire.pcap", *fields) if row[0] != "100"]
    send, write, read = {0, 1, 3}, {6, 7, 9}, {12, 13, 14, 15}
    assert {int(row[0]) for row in rows} >= send | write | read
    assert {row[1] for row in rows} == {"26"}
    assert {row[2] for row in rows if row[0] == "7"} == {str(8 + 12 + 512 + 4)}
    assert not any(row[3] for row in rows)
