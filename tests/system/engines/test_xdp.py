"""What is particular to xdp://."""

import signal

import pytest
from launch import filling, has, numbered, send_signal

pytestmark = pytest.mark.needs("xdp")


def test_one_flow_has_room_on_an_interface_with_many_queues(net, tmp_path):
    queues = "numrxqueues 32 numtxqueues 32"
    net.near.sh(f"""ip link delete near
        ip link add near {queues} type veth peer name far netns {net.far.pid}
        ip link set near up""")
    net.far.sh("""ip address add 192.0.2.1/24 dev far; ip link set far up
        ip neighbour add 192.0.2.9 lladdr 02:02:02:02:02:02 dev far""")
    rx = net.launch(
        "daqirisrc uri=xdp://near flows=udp-dst=4096 idle-eos-ms=1000",
        "! cudareorder sequence=u32be@0 payload-offset=4 packets-per-frame=100",
        f"! filesink-gds location={tmp_path}/out",
    ).playing()
    send_signal(rx.process, "gst-launch-1.0", signal.SIGSTOP)
    net.send("xdp", map(numbered, range(3000)))
    send_signal(rx.process, "gst-launch-1.0", signal.SIGCONT)
    has(rx.ok().stats("daqirisrc"), packets=3000, dropped=0)
    assert (tmp_path / "out").read_bytes() == filling(*range(3000))


@pytest.mark.parametrize(("mtu", "is_advised"), [(1500, False), (9000, True)])
def test_the_advice_on_copying_fits_the_mtu(net, mtu, is_advised):
    net.near.sh(f"ip link set near mtu {mtu}")
    net.far.sh(f"ip link set far mtu {mtu}")
    rx = net.launch("daqirisrc uri=xdp://near ! fakesink").playing()
    assert "The kernel copies each packet" in rx.text
    assert ("ip link set near mtu 3498" in rx.text) == is_advised
