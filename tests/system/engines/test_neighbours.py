"""Living beside other users of a NIC or a port: local services, and receivers of other groups."""

import ipaddress
import select
import signal
import socket
import time

import pytest
import wire
from launch import has, send_signal, wait_until
from links import PORT, RAW, TAP, await_count, listen, on_ipv4, payload, read_packets
from network import FAR, NEAR, uri
from tool import Tool

NEAR6, FAR6 = "2001:db8::9", "2001:db8::1"
xdp = pytest.mark.needs("xdp")


@pytest.fixture
def net6(net):
    net.near.sh(f"ip address add {NEAR6}/64 dev near nodad")
    net.far.sh(f"ip address add {FAR6}/64 dev far nodad")
    return net


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def far_socket(net, address):
    return net.far.socket(family_of(address), bind=(FAR6 if ":" in address else FAR, 0))


def tell(net, address, port, text):
    """With a right checksum, since the kernel trusts nothing that an XDP program has seen."""
    within = wire.ipv6(b"") if ":" in address else None
    whole = wire.checksummed(wire.udp(text, 1000, port), within)
    if within:
        net.inject([wire.ethernet(wire.ipv6(whole), wire.IPV6)])
    else:
        net.inject([on_ipv4(whole)])


@xdp
@pytest.mark.parametrize(
    ("bound", "address"), [(NEAR, NEAR), ("0.0.0.0", NEAR), ("::", NEAR), (NEAR6, NEAR6)]
)
def test_xdp_leaves_a_service_its_port_for_as_long_as_it_listens(net6, bound, address):
    early = net6.near.socket(family_of(bound), bind=(bound, 53))
    rx = listen(net6, "xdp")
    tell(net6, address, 123, b"nobody listens yet")
    await_count(rx, 1)
    late = net6.near.socket(family_of(bound), bind=(bound, 123))
    for port in (53, 123, PORT):
        tell(net6, address, port, b"to %d" % port)
    assert [early.recv(99), late.recv(99)] == [b"to 53", b"to 123"]
    late.close()
    tell(net6, address, 123, b"it has gone")
    await_count(rx, 3)
    rx.interrupt()
    taken = read_packets(net6.folder / "out.pcap")
    assert sorted(taken) == [b"it has gone", b"nobody listens yet", b"to 4096"]


@xdp
@pytest.mark.parametrize("address", [NEAR, NEAR6])
def test_xdp_leaves_a_service_its_fragments(net6, address):
    service, peer = (
        net6.near.socket(family_of(address), bind=(address, 53)),
        far_socket(net6, address),
    )
    rx = listen(net6, "xdp", "num-packets=1")
    peer.sendto(payload(1, 4000), (address, 53))
    assert service.recv(9000) == payload(1, 4000)
    peer.sendto(payload(2, 4000), (address, PORT))
    rx.ok()
    assert read_packets(net6.folder / "out.pcap") == [payload(2, 4000)]


@xdp
def test_xdp_leaves_ptp_its_group_and_a_client_its_answer(net):
    ptp, client = net.near.socket(bind=("0.0.0.0", 319)), net.near.socket()
    request = socket.inet_aton("224.0.1.129") + socket.inet_aton(NEAR)
    ptp.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
    client.connect((FAR, 1000))
    rx = listen(net, "xdp", "multicast-groups=239.1.0.1 num-packets=1")
    peer = far_socket(net, FAR)
    peer.setsockopt(socket.SOL_SOCKET, 11, 1)  # SO_NO_CHECK
    peer.sendto(b"sync", ("224.0.1.129", 319))
    tell(net, NEAR, client.getsockname()[1], b"answer")
    assert [ptp.recv(9), client.recv(9)] == [b"sync", b"answer"]
    peer.sendto(b"samples", ("239.1.0.1", PORT))
    rx.ok()
    assert read_packets(net.folder / "out.pcap") == [b"samples"]


@xdp
def test_xdp_leaves_ptp_alone_on_an_interface_above_its_own(net):
    net.near.sh(f"""ip link add above type bridge; ip link set near master above
        ip address flush dev near; ip address add {NEAR}/24 dev above; ip link set above up""")
    ptp = net.near.socket()
    ptp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"above")
    ptp.bind(("0.0.0.0", 320))
    listen(net, "xdp")
    tell(net, NEAR, 320, b"announce")
    assert ptp.recv(9) == b"announce"


@xdp
@pytest.mark.parametrize(
    "stack",
    ["type bridge; ip link set near master above", "link near type macvlan mode passthru"],
    ids=["bridge", "macvlan"],
)
def test_xdp_leaves_a_port_to_a_socket_that_is_bound_above_its_interface(net, stack):
    net.near.sh(f"""ip link add above {stack}; ip address flush dev near
        ip address add {NEAR}/24 dev above; ip link set above up""")

    def bind(device, port):
        service = net.near.socket()
        service.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
        service.bind(("0.0.0.0", port))
        return service

    early = bind(b"above", 5000)
    bind(b"lo", PORT)
    rx = listen(net, "xdp")
    tell(net, NEAR, 5000, b"early")
    tell(net, NEAR, PORT, b"samples")
    assert early.recv(9) == b"early"
    late = bind(b"above", 5001)

    def arrives():
        tell(net, NEAR, 5001, b"late")
        return select.select([late], [], [], 0.05)[0]

    wait_until(arrives)
    rx.interrupt()
    assert set(read_packets(net.folder / "out.pcap")) - {b"late"} == {b"samples"}


@pytest.mark.needs("verbs")
@pytest.mark.parametrize("use", ["default route", "default route above", "PTP"])
def test_verbs_needs_rules_on_a_port_that_the_host_depends_on(net, use):
    if use == "PTP":
        request = socket.inet_aton("224.0.1.129") + socket.inet_aton(NEAR)
        net.near.socket().setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
    elif use == "default route":
        net.near.sh(f"ip route add default via {FAR}")
    else:
        net.near.sh("ip link add above link near up type macvlan; ip route add default dev above")
    refused = net.launch(f"daqirisrc uri={uri('verbs')} ! fakesink")
    assert use.removesuffix(" above") in refused.error
    assert "flows=udp-dst" in refused.error
    with Tool("inspect", "--seconds=0.1", uri("verbs"), prefix=net.prefix()) as tool:
        wait_until(lambda: "Listening" in tool.err)
    rx = listen(net, "verbs", f"flows=udp-dst={PORT} num-packets=1")
    net.send("verbs", [b"a"])
    has(rx.ok().stats("daqirisrc"), packets=1)


@xdp
def test_a_stream_that_goes_to_a_listener_is_reported_and_a_rule_takes_it(net):
    net.near.socket(bind=(NEAR, PORT))
    with listen(net, "xdp") as rx:
        net.send("xdp", [b"a"] * 150)
        rx.await_text(f"set flows=udp-dst={PORT}")
    rx = listen(net, "xdp", f"flows=udp-dst={PORT} num-packets=1")
    net.send("xdp", [b"a"])
    has(rx.ok().stats("daqirisrc"), packets=1)


@xdp
def test_inspect_leaves_services_alone(net):
    service = net.near.socket(bind=(NEAR, 123))
    with Tool("inspect", "--seconds=1", "xdp://near", prefix=net.prefix()) as tool:
        wait_until(lambda: "Listening" in tool.err)
        tell(net, NEAR, 123, b"time")
        tell(net, NEAR, PORT, b"samples")
        assert service.recv(9) == b"time"
        assert "1 packets in 1 flow" in tool.exits().out


def groups(first, count):
    return [str(ipaddress.ip_address(first) + n) for n in range(count)]


def join(net, name, wanted, settings=""):
    """The text of a source of those groups, which records to a file of that name."""
    host = "[::]" if ":" in wanted[0] else "0.0.0.0"
    return (
        f"daqirisrc uri=udp://{host}:{PORT} multicast-iface=near stats-interval-ms=20 {settings}"
        f" multicast-groups={','.join(wanted)} ! filesink-gds location={net.folder}/{name}"
    )


def send_to(net, addresses):
    """Each gets its own name."""
    peer = far_socket(net, addresses[0])
    for n, address in enumerate(addresses):
        peer.sendto(names([address]), (address, PORT))
        time.sleep(0.002 * (n % 50 == 49))


def names(addresses):
    return "".join(f"{address} " for address in addresses).encode()


@pytest.mark.parametrize(("first", "count"), [("239.1.0.0", 1200), ("ff15::1", 3000)])
def test_a_telescopes_groups_come_in_the_order_sent(net6, first, count):
    """Also after a backlog, and where a group is listed twice."""
    wanted = groups(first, count)
    sent = wanted[:: count // 300] + wanted[:: -count // 100] * 2
    line = join(net6, "out", [*wanted, first], f"num-packets={len(sent)}")
    rx = net6.launch(line).playing()
    send_signal(rx.process, "gst-launch-1.0", signal.SIGSTOP)
    send_to(net6, sent)
    send_signal(rx.process, "gst-launch-1.0", signal.SIGCONT)
    has(rx.ok().stats("daqirisrc"), dropped=0)
    assert (net6.folder / "out").read_bytes() == names(sent)


def test_more_sources_than_a_socket_takes(net):
    sources = ",".join([*groups("192.0.2.100", 30), "192.0.2.200"])
    net.far.sh("ip address add 192.0.2.200/24 dev far")
    rx = net.launch(join(net, "out", groups("232.1.0.0", 3), f"multicast-source={sources}"))
    rx.playing()
    for source in (FAR, "192.0.2.200"):
        net.far.socket(bind=(source, 0)).sendto(source.encode(), ("232.1.0.2", PORT))
    await_count(rx, 1)
    rx.interrupt()
    assert (net.folder / "out").read_bytes() == b"192.0.2.200"


@pytest.mark.parametrize(("first", "count"), [("239.1.0.0", 1), ("239.1.0.0", 50), ("ff15::1", 2)])
@pytest.mark.parametrize("company", ["processes", "elements", "queues"])
def test_two_receivers_get_only_their_own_groups(net6, first, count, company):
    every = groups(first, 2 * count + 1)
    own = every[:count], every[count:-1]
    lines = [
        join(net6, n, own[n], f"queue={n * (company == 'queues')} num-packets={count}")
        for n in (0, 1)
    ]
    launches = [[line] for line in lines] if company == "processes" else [lines]
    receivers = [net6.launch(*parts).playing() for parts in launches]
    send_to(net6, [every[-1], *(group for pair in zip(*own, strict=True) for group in pair)])
    for rx in receivers:
        has(rx.ok().stats("daqirisrc"), dropped=0)
    assert [(net6.folder / str(n)).read_bytes() for n in (0, 1)] == [*map(names, own)]


def test_a_receiver_of_groups_takes_no_unicast_and_says_so(net):
    rx = net.launch(join(net, "out", ["239.1.0.1"], "num-packets=1")).playing()
    send_to(net, [NEAR, "239.1.0.1"])
    assert rx.ok().warnings("takes only its groups")
    assert (net.folder / "out").read_bytes() == names(["239.1.0.1"])


def test_a_unicast_receiver_cannot_join_them(net):
    net.launch(join(net, "out", ["239.1.0.1"])).playing()
    assert "already in use" in net.launch(f"daqirisrc uri=udp://0.0.0.0:{PORT} ! fakesink").error


@pytest.mark.parametrize("reuses", [0, 1])
@pytest.mark.parametrize("bound", ["0.0.0.0", "::"])
def test_a_port_that_is_taken_for_unicast_stays_an_error(net, bound, reuses):
    other = net.near.socket(family_of(bound))
    other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reuses)
    other.bind((bound, PORT))
    assert "already in use" in net.launch(join(net, "out", ["239.1.0.1"])).error


def test_a_host_that_allows_no_group_is_named(net):
    net.near.sh("echo 0 >/proc/sys/net/ipv4/igmp_max_memberships")
    assert "igmp_max_memberships" in net.launch(join(net, "out", ["239.1.0.1"])).error


@pytest.mark.parametrize("engine", RAW)
@pytest.mark.parametrize("way", ["rules", "list"])
def test_a_telescopes_groups_on_a_raw_link(net, engine, way):
    """With the usual limit of 1,024 open files."""
    wanted = groups("239.1.0.0", 1024 if way == "rules" else 1500)
    settings = {
        "rules": "flows=" + ";".join(f"ip-dst={group}" for group in wanted),
        "list": f"flows=ip-dst=239.1.0.0/16 multicast-groups={','.join(wanted)}",
    }[way]
    net.near.prefix += ["prlimit", "--nofile=1024"]
    rx = listen(net, engine, f"{settings} num-packets=2")
    assert set(wanted) <= set(net.near.sh("ip maddress show dev near").split())
    send_to(net, [wanted[0], wanted[-1]])
    has(rx.ok().stats("daqirisrc"), packets=2)


@pytest.mark.needs("dpdk")
def test_a_port_without_the_kernel_reports_every_group(net):
    wanted, reported = groups("239.1.0.0", 1500), set()
    line = f"daqirisrc uri={TAP} multicast-groups={','.join(wanted)}"
    net.launch(line, "! fakesink").playing()
    tap = net.near.socket(socket.AF_PACKET, socket.SOCK_RAW, ("tap0", 0x0800))
    while not reported >= set(wanted):
        reported.add(socket.inet_ntoa(tap.recv(99)[50:54]))
