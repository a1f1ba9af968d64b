"""What is particular to dpdk://: its loopback, and in a guest, a PCI driver and rte_flow."""

import time

import pytest
from launch import Launch, has, run
from network import RIGS, uri

pytestmark = pytest.mark.needs("dpdk")
REORDER = "! cudareorder backend=cpu sequence=u32be@0 payload-offset=8 ! daqiritestsink"


def test_the_software_loopback():
    uri = "uri=dpdk://net_ring0"
    sender = f"daqiritestsrc num-packets=204800 payload-size=8000 ! daqirisink {uri}"
    result = run(sender, f"daqirisrc {uri} num-packets=204800", REORDER)
    has(result.stats("daqiritestsink"), packets=204800, missing=0)


def test_a_port_that_the_kernel_does_not_share_joins_groups_itself(net):
    flows = "flows=ip-dst=232.1.2.3,ip-src=192.0.2.7;ip-dst=ff05::7"
    net.launch(f"daqirisrc uri=dpdk://net_pcap0,iface=near {flows} ! fakesink").playing()
    fields = "igmp.maddr", "igmp.saddr", "igmp.checksum.status"
    fields += "icmpv6.mldr.mar.multicast_address", "icmpv6.checksum.status"
    time.sleep(1.1)
    rows = net.decoded(*fields)
    assert ["232.1.2.3", "192.0.2.7", "1", "", ""] in rows
    assert ["", "", "", "ff05::7", "1"] in rows


def test_a_promiscuous_interface_stays_so(net):
    net.near.sh("ip link set near promisc on")
    net.launch(f"daqirisrc uri={uri('dpdk')} ! fakesink").playing().interrupt()
    assert "PROMISC" in net.near.sh("ip link show near")


def test_a_pci_driver(guest):
    """The sink's payloads are attached as external memory, and the NIC makes their checksums."""
    # No payload crosses a page: QEMU's NIC drops one that is not contiguous behind the IOMMU.
    script = 'timeout 100 "$@"; grep HugePages_Free /proc/meminfo'
    result = run(
        "daqiritestsrc num-packets=2048 payload-size=1016 ! identity sleep-time=2000000",
        "! daqirisink uri=dpdk://0000:00:10.0 rate=2e7 offload=require mtu=1500",
        "source=192.0.2.1 destination=192.0.2.9:4096 destination-mac=02:00:00:00:00:01",
        "daqirisrc uri=dpdk://0000:00:11.0 pool-size=33554432 flows=udp-dst=4096 num-packets=2048",
        REORDER,
        prefix=[
            *guest("GUEST_NICS=e1000e"),
            RIGS / "guest-bind-nics",
            "vfio-pci",
            "sh",
            "-c",
            script,
            "-",
        ],
    )
    has(result.stats("daqiritestsink"), packets=2048, missing=0)
    has(result.stats("daqirisrc"), offload="software", copied=0)
    has(result.stats("daqirisink"), copied=0, offload="hardware")
    assert result.text.split()[-1] == "128"


def test_missing_huge_pages_and_a_driver_that_is_not_bound(guest):
    script = '"$@"; echo 128 >/proc/sys/vm/nr_hugepages; "$@"'
    result = Launch(
        "daqirisrc uri=dpdk://0000:00:10.0 ! fakesink",
        prefix=[*guest("GUEST_NICS=e1000e"), "sh", "-c", script, "-"],
    )
    assert "vm.nr_hugepages" in result.error
    assert "dpdk-devbind.py --bind=vfio-pci 0000:00:10.0" in result.text


def test_rte_flow_steers_and_drops(guest, tmp_path):
    script = """modprobe tun
        "$@" >log 2>&1 & until grep -q 'New clock' log || ! kill -0 $!; do sleep 0.2; done
        ip address add 198.51.100.1/24 dev tap0
        ip neighbour add 198.51.100.2 lladdr 02:00:00:00:00:02 dev tap0
        tc filter show dev tap0 parent 1: | grep -c 'skbedit\\|drop' >rules
        for port in 9 5001 5000 9 5000 5001; do printf $port >/dev/udp/198.51.100.2/$port; done
        wait; cat log"""
    source = "daqirisrc uri=dpdk://net_tap0,iface=tap0,mac=02:00:00:00:00:02 offload=require"
    source += " pool-size=16777216 num-packets=2"
    result = run(
        f"{source} queue=0 flows=udp-dst=9,drop;udp-dst=5000 ! filesink-gds location=/dev/null",
        f"{source} queue=1 flows=udp-dst=5001 ! filesink location=out",
        prefix=[*guest("GUEST_NICS=e1000e"), "bash", "-c", script, "-"],
    )
    assert (tmp_path / "out").read_bytes() == b"50015001"
    assert int((tmp_path / "rules").read_text()) >= 3
    # Software would have counted the drops.
    has(result.stats("daqirisrc"), offload="hardware", packets=2, dropped_rule=0)
