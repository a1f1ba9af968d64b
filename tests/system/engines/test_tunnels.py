"""Captures of tunnels and tags, against tshark's reading of them."""

import pytest
from launch import run
from network import tshark


@pytest.fixture
def folder(request):
    folder = request.config.getoption("captures") / "encap"
    if not folder.exists():
        pytest.skip(f"{folder} is absent")
    return folder


def read(capture, flows, tmp_path):
    """Each packet's bytes."""
    sink = f"! daqiriunpack ! identity ! multifilesink location={tmp_path}/%05d"
    run("daqirisrc", {"location": capture, "flows": flows}, sink)
    return [path.read_bytes() for path in sorted(tmp_path.iterdir())]


@pytest.mark.parametrize(
    ("name", "flows", "shown"),
    [
        ("ndpi_vxlan.pcap", "decap=vxlan", "vxlan && udp#2"),
        ("ip4_fragments.pcap", "all", "udp"),
        ("geneve.pcap", "decap=vxlan;udp-dst=6081", "udp"),
    ],
)
def test_payloads(folder, name, flows, shown, tmp_path):
    rows = tshark(folder / name, "udp.payload", options=["-Y", shown, "-Eoccurrence=l"])
    assert read(folder / name, flows, tmp_path) == [bytes.fromhex(row[0]) for row in rows] != []


def test_ipv6_fragments(folder, tmp_path):
    rows = tshark(
        folder / "ip6_fragments.pcap", "ipv6.reassembled.data", "udp.length", options=["-Yudp"]
    )
    # tshark joins the last frame's check sequence on too.
    wanted = [bytes.fromhex(data)[8 : int(length)] for data, length in rows]
    assert read(folder / "ip6_fragments.pcap", "all", tmp_path) == wanted != []


@pytest.mark.parametrize(
    ("name", "flows", "shown", "field", "at"),
    [
        ("vxlan.pcap", "decap=vxlan,tunnel-id=100", "vxlan", "eth.type", 12),
        ("vxlan_port_8472.pcap", "decap=vxlan,tunnel-port=8472", "vxlan", "eth.type", 12),
        ("ndpi_vxlan.pcap", "decap=vxlan", "vxlan", "ip.id", 18),
        ("GrePackets.cap", "decap=gre", "gre.flags.version#1 == 0", "gre.proto", 12),
        ("various_gre.pcap", "decap=gre", "gre && ip.len#1 > 28", "gre.proto", 12),
        ("802.1ad_QinQ.pcap", "vlan=200,vlan-pop", "arp", "arp.opcode", 20),
        ("QinQ_802.1_AD.pcapng", "vlan-pop", "ip", "ip.id", 18),
        ("VlanPackets.pcap", "vlan=0-4095,vlan-pop,length=0", "vlan", "frame.len", None),
    ],
)
def test_frames(folder, name, flows, shown, field, at, tmp_path):
    occurrence = "-Eoccurrence=" + ("f" if "gre" in field else "l")
    options = ["-Y", shown, occurrence, "-dudp.port==8472,vxlan"]
    wanted = [int(row[0], 0) for row in tshark(folder / name, field, options=options)]
    frames = read(folder / name, flows + ",raw", tmp_path)
    assert len(frames) == len(wanted)
    if at:
        assert [int.from_bytes(frame[at : at + 2], "big") for frame in frames] == wanted
    else:
        assert {size - len(frame) for size, frame in zip(wanted, frames, strict=True)} == {4, 8}
