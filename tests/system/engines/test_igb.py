"""An emulated Intel 82576 in the guest, with its real drivers. `./dev stack nics` runs these."""

import re

import pytest
from launch import Launch, has, run
from network import RIGS

pytestmark = pytest.mark.slow
REORDER = "! cudareorder backend=cpu sequence=u32be@0 payload-offset=8 ! daqiritestsink"
TO = "destination=192.0.2.9:4096 destination-mac=02:00:00:00:00:01"
LINKS_UP = """modprobe igb; for link in eth0 eth1; do ip link set $link mtu $0 up; done
    until [ "$(cat /sys/class/net/eth[01]/operstate)" = "$(printf 'up\\nup')" ]; do sleep 0.2; done
    exec "$@" """


def sender(uri, count=8192, size=1016):
    sensor = f"daqiritestsrc num-packets={count} payload-size={size} burst-size={count // 2}"
    return f"{sensor} ! identity sleep-time=4000000 ! daqirisink uri={uri} rate=1e7 {TO}"


@pytest.mark.needs("xdp")
@pytest.mark.parametrize("cpus", [1, 2])
def test_zero_copy(guest, cpus):
    """The driver has a queue for each processor."""
    result = run(
        sender("xdp://eth0"),
        "source=192.0.2.1",
        "daqirisrc uri=xdp://eth1 flows=udp-dst=4096 num-packets=8192 idle-eos-ms=20000",
        REORDER,
        prefix=[*guest("GUEST_NICS=igb", f"GUEST_CPUS={cpus}"), "sh", "-ec", LINKS_UP, "1500"],
    )
    has(result.stats("daqirisrc"), mode="zero-copy", packets=8192, dropped=0, copied=0)
    has(result.stats("daqirisink"), mode="zero-copy", packets=8192)
    has(result.stats("daqiritestsink"), packets=8192, missing=0)


@pytest.mark.needs("dpdk")
def test_rss_on_dpdk(guest):
    flows = [f"{sender('dpdk://0000:01:00.0', 64)} source=192.0.2.1:{5000 + n}" for n in range(8)]
    source = "daqirisrc uri=dpdk://0000:02:00.0 pool-size=33554432 idle-eos-ms=8000"
    result = Launch(
        *flows,
        f"{source} queue=0 flows=udp-dst=4096,queue=0-1 ! fakesink async=false",
        f"{source} queue=1 ! fakesink async=false",
        prefix=[*guest("GUEST_NICS=igb"), RIGS / "guest-bind-nics", "vfio-pci"],
    ).ok()
    counts = re.findall(
        r'daqirisrc\d" \(element\): daqiri-stats, packets=\(guint64\)(\d+)', result.text
    )
    assert sum(map(int, counts)) == 8 * 64
    assert all(int(count) % 64 == 0 < int(count) for count in counts)
    is_in_the_nic = result.stats("daqirisrc")["offload"] == "hardware"
    assert is_in_the_nic != ("Flow rules run" in result.text)
