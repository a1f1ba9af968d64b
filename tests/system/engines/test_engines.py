"""One suite for every engine: sockets, AF_XDP and DPDK over veth, and raw verbs on its double."""

import socket
import struct

import pytest
import wire
from launch import Launch, filling, has, numbered, program, wait_until
from network import FAR, FAR_MAC, NEAR, NEAR_MAC, uri
from wire import IPV6, ethernet, frame, ipv4, ipv6, udp

RAW = ["xdp", "dpdk", "verbs"]
every = pytest.mark.parametrize("engine", ["udp", "tcp", *RAW])
packet_engines = pytest.mark.parametrize("engine", ["udp", *RAW])
raw = pytest.mark.parametrize("engine", RAW)


def source(engine, settings=""):
    return f"daqirisrc uri={uri(engine)} record-size=8 pool-size=33554432 {settings}"


def sink(engine, settings=""):
    return f"daqirisink uri={uri(engine, host=FAR)} destination={FAR}:4096 {settings}"


def to(path):
    return f"! filesink-gds location={path}"


@every
@pytest.mark.parametrize(
    "settings", ["", "poll=busy burst-size=1", "header-size=46", "offload=off"]
)
def test_receiving(net, engine, settings, tmp_path):
    reorder = "! cudareorder backend=cpu sequence=u32be@0 payload-offset=4 packets-per-frame=100"
    rx = net.launch(
        source(engine, f"flows=udp-dst=4096 num-packets=3000 {settings}"),
        reorder,
        to(tmp_path / "out"),
    )
    rx.playing()
    net.send(engine, [numbered(n ^ 1) for n in range(3000)])
    has(rx.ok().stats("daqirisrc"), packets=3000, bytes=24000, engine=engine, copied=0)
    assert (tmp_path / "out").read_bytes() == filling(*range(3000))


@every
def test_sending(net, engine, tmp_path):
    kind = socket.SOCK_STREAM if engine == "tcp" else socket.SOCK_DGRAM
    peer = net.far.socket(kind=kind, bind=(FAR, 4096))
    sensor = "daqiritestsrc num-packets=500 payload-size=1001"
    net.launch(sensor, to(tmp_path / "sent")).ok()
    if engine == "tcp":
        peer.listen()
    tx = net.launch(sensor, "!", sink(engine, "gso=false rate=4e7"))
    if engine == "tcp":
        with peer.accept()[0] as connection:
            data = connection.makefile("rb").read()
    else:
        data = b"".join(peer.recv(2000) for _ in range(500))
    assert data == (tmp_path / "sent").read_bytes()
    has(tx.ok().stats("daqirisink"), packets=500, copied=500 if engine == "xdp" else 0)
    decoded = net.decoded("ip.dst", "udp.dstport", "tcp.dstport", "udp.checksum.status")
    assert {(row[0], row[1] or row[2]) for row in decoded} == {(FAR, "4096")}
    assert engine not in RAW or {row[3] for row in decoded} == {"1"}


@packet_engines
def test_jumbo_frames(net, engine, tmp_path):
    net.near.sh("ip link set near mtu 9000")
    net.far.sh("ip link set far mtu 9000")
    payloads = [bytes([n]) * size for n, size in enumerate([8972, 10, 4000, 8000] * 50)]
    back = net.far.socket(bind=(FAR, 4096))
    line = f"{source(engine, 'num-packets=200')} ! {sink(engine)}"
    rx = net.launch(line.replace("framesz=2048,framecnt=16384", "framesz=16384")).playing()
    net.send(engine, payloads)
    assert [back.recv(9000) for _ in payloads] == payloads
    rx.ok()


@every
def test_queues_share_a_port(net, engine, tmp_path):
    """Also a queue that is never read holds up no other."""
    lines = [
        source(engine, f"queue={q} flows=udp-src={5000 + q} reconnect=true ")
        + to(tmp_path / f"{q}")
        for q in (0, 1)
    ]
    stalled = "queue=2 flows=udp-src=5002 reconnect=true ! identity sleep-time=999999999 ! fakesink"
    net.launch(*lines, source(engine, stalled), "async=false").playing()
    for q in (2, 1, 0):
        net.send(engine, [numbered(q)] * 200, source=5000 + q)
    wait_until(lambda: all((tmp_path / f"{q}").read_bytes() == numbered(q) * 200 for q in (0, 1)))


@packet_engines
def test_rss(net, engine, tmp_path):
    lines = [
        source(engine, f"queue={q} flows=udp-dst=4096,queue=0-1 ") + to(tmp_path / f"{q}")
        for q in (0, 1)
    ]
    rx = net.launch(*lines).playing()
    for port in range(5000, 5040):
        net.send(engine, [numbered(port)], source=port)
    wait_until(lambda: sum((tmp_path / f"{q}").stat().st_size for q in (0, 1)) == 320)
    rx.interrupt()
    for q in (0, 1):
        ports = {port for port, _ in struct.iter_unpack(">II", (tmp_path / f"{q}").read_bytes())}
        assert ports == {p for p in range(5000, 5040) if wire.toeplitz(FAR, NEAR, p, 4096) % 2 == q}


def ecpri(kind, stream, text):
    return struct.pack(">BBHH", 0x10, kind, 2 + len(text), stream) + text


def vxlan(inner, vni, port=4789):
    return frame(struct.pack(">II", 8 << 24, vni << 8) + inner, destination=port)


def gre(inner, kind, key=None):
    head = struct.pack(">HH", 0, kind) if key is None else struct.pack(">HHI", 0x2000, kind, key)
    return ethernet(ipv4(head + inner, protocol=47))


LONG = udp(b"F" * 40, destination=7)
TRAFFIC = [
    frame(b"a", destination=2001),
    frame(b"\x12\x34b", destination=2002),
    frame(b"\x12\x44c", destination=2002),
    ethernet(ipv4(udp(b"d"), "192.0.2.77")),
    ethernet(ipv6(udp(b"e")), IPV6),
    ethernet(ipv4(udp(b"f")), tags=[0x8100]),
    ethernet(ecpri(0, 5, b"g"), 0xAEFE),
    ethernet(ecpri(2, 5, b"h"), 0xAEFE, [0x8100]),
    vxlan(frame(b"i"), 100),
    vxlan(frame(b"j"), 101),
    gre(ipv4(udp(b"k")), 0x0800),
    gre(frame(b"l"), 0x6558, 100 << 8),
    ethernet(ipv4(LONG[:24], more=True)),
    ethernet(ipv4(LONG[24:], offset=24)),
]


@pytest.mark.parametrize("engine", ["file", *RAW])
@pytest.mark.parametrize(
    ("flows", "data"),
    [
        ("udp-dst=2001-2100,ip-length=29;ip-src=2001:db8::/32", b"ae"),
        ("udp-dst=2002,u16be@0=0x1230/0xfff0;ip-src=192.0.2.64/26", b"\x12\x34bd"),
        ("ip-src=192.0.2.77,drop;udp-dst=2000", b"ef"),
        ("vlan=7,udp-dst=2000,vlan-pop;ecpri-type=0,ecpri-id=5", b"f" + ecpri(0, 5, b"g")),
        ("decap=vxlan,tunnel-id=101,udp-dst=2000", b"j"),
        ("decap=nvgre,tunnel-id=100;decap=gre,outer-src=192.0.2.1,length=1", b"kl"),
        ("udp-dst=7 offload=off", b"F" * 40),
    ],
)
def test_rules_give_the_same_everywhere(net, engine, flows, data, tmp_path):
    settings = f"flows={flows} " + to(tmp_path / "out")
    if engine == "file":
        net.launch(f"daqirisrc location={wire.pcap(tmp_path / 'a.pcap', TRAFFIC)}", settings).ok()
    else:
        rx = net.launch(source(engine).replace("qpairs=2", "qpairs=1"), settings).playing()
        net.inject(TRAFFIC)
        wait_until(lambda: (tmp_path / "out").stat().st_size >= len(data))
        rx.interrupt()
    # Packets of different flows may overtake each other between queues.
    assert sorted((tmp_path / "out").read_bytes()) == sorted(data)


@packet_engines
@pytest.mark.parametrize(
    ("settings", "layers"),
    [
        ("vlan=100,pcp=3", "vlan:ethertype:ip:udp"),
        (f"tunnel=vxlan,tunnel-id=9,outer-dst={FAR}", "ip:udp:vxlan:eth:ethertype:ip:udp"),
        (f"tunnel=gre,tunnel-id=9,outer-dst={FAR} vlan=5", "vlan:ethertype:ip:gre:ip:udp"),
        (f"tunnel=nvgre,tunnel-id=9,outer-dst={FAR}", "ip:gre:eth:ethertype:ip:udp"),
        (
            f"destination=[2001:db8::1]:4096 source=2001:db8::9 destination-mac={FAR_MAC}",
            "ipv6:udp",
        ),
    ],
)
def test_tshark_decodes_what_is_sent(net, engine, settings, layers, tmp_path):
    sensor, line = "daqiritestsrc num-packets=3 payload-size=601", sink(engine, settings)
    if engine == "udp" and "vxlan" not in settings:
        assert "ipv6" in layers or "Use xdp://" in net.launch(sensor, "!", line).error
        return
    if engine == "udp":
        line = sink(
            engine, f"uri=udp://{FAR}:4789 gso=false tunnel=vxlan,tunnel-id=9 source={NEAR}"
        )
    net.launch(sensor, to(tmp_path / "sent")).ok()
    net.launch(sensor, "!", line).ok()
    rows = net.decoded(
        "frame.protocols", "eth.src", "ip.checksum.status", "udp.checksum.status", "data"
    )
    assert {row[0] for row in rows} == {f"eth:ethertype:{layers}:data"}
    assert rows[0][1].startswith(NEAR_MAC)
    assert set(",".join(rows[0][2:4]).strip(",").split(",")[-1 if engine == "udp" else 0 :]) == {
        "1"
    }
    assert bytes.fromhex("".join(row[4] for row in rows)) == (tmp_path / "sent").read_bytes()


def test_vxlan_on_a_socket(net, tmp_path):
    rx = net.launch(
        source("udp", "flows=decap=vxlan,tunnel-port=4096 num-packets=2"), to(tmp_path / "out")
    )
    rx.playing()
    inner = [frame(b"a"), *TRAFFIC[-2:]]
    net.send("udp", [b"other"] + [struct.pack(">II", 8 << 24, 0) + part for part in inner])
    rx.ok()
    assert (tmp_path / "out").read_bytes() == b"a" + b"F" * 40


@raw
def test_ecpri_and_raw_frames_are_sent(net, engine, tmp_path):
    capture = wire.pcap(tmp_path / "a.pcap", TRAFFIC[6:7])
    out = f"! daqirisink uri={uri(engine)}"
    net.launch(
        f"daqirisrc location={capture} {out} ethertype=0xaefe destination-mac={FAR_MAC}"
    ).ok()
    net.launch(f"daqirisrc location={capture} flows=raw {out} raw=true").ok()
    first, second = net.captured()
    assert (first[12:], second) == (b"\xae\xfe" + ecpri(0, 5, b"g"), TRAFFIC[6])


@raw
def test_packets_leave_at_their_times(net, engine, tmp_path):
    capture = wire.pcap(tmp_path / "a.pcap", [frame(b"a")] * 3, times=[0, 0.2, 1.2])
    peer = net.far.socket(bind=(FAR, 4096))
    peer.setsockopt(socket.SOL_SOCKET, 35, 1)  # SO_TIMESTAMPNS
    net.launch(f"daqirisrc location={capture} !", sink(engine, "sync=true")).ok()
    stamps = [struct.unpack("qq", peer.recvmsg(9, 64)[1][0][2]) for _ in range(3)]
    first, second, third = (seconds + nanoseconds / 1e9 for seconds, nanoseconds in stamps)
    # A busy machine delays any packet. Without the times, both gaps would be under a millisecond.
    assert 0.6 < third - second < 2
    assert 0.8 < third - first < 2.2


@packet_engines
def test_the_debug_log_explains_the_set_up(net, engine, monkeypatch):
    monkeypatch.setenv("GST_DEBUG", "daqirisrc:4")
    monkeypatch.setenv("GST_DEBUG_NO_COLOR", "1")
    rx = net.launch(source(engine, "flows=udp-dst=4096 num-packets=200 ! fakesink")).playing()
    net.send(engine, [b"a"] * 200)
    lines = [line for line in rx.ok().text.splitlines() if " INFO " in line]
    expected = [
        f"Opening receive queue 0 of {uri(engine)}, which it polls itself: flows=udp-dst=4096",
        f"Applied the flow rules with offload={rx.stats('daqirisrc')['offload']}",
        "Listening on UDP port 4096" if engine == "udp" else "with an MTU of 1500",
        "UDP GRO is on" if engine == "udp" else "Each receive queue has a ring of",
        "The run ends at its last packet",
    ]
    for text in expected:
        assert any("<daqirisrc0>" in line and text in line for line in lines), (text, lines)
    assert len(lines) < 20


@raw
def test_groups_are_joined(net, engine):
    rx = net.launch(source(engine, "flows=ip-dst=239.1.2.3 num-packets=1 ! fakesink")).playing()
    assert ["239.1.2.3"] in net.decoded("igmp.maddr")
    peer = net.far.socket(bind=(FAR, 0))
    peer.sendto(b"a", ("239.1.2.3", 4096))
    rx.ok()


@raw
def test_the_kernel_keeps_the_rest(net, engine):
    net.far.sh(f"ip neighbour del {NEAR} dev far")
    other = net.near.socket(bind=(NEAR, 5000))
    rx = net.launch(source(engine, "flows=udp-dst=4096 num-packets=1 ! fakesink")).playing()
    net.send(engine, [b"needs ARP", b"x" * 3000], port=5000)
    assert [other.recv(9), other.recv(9000)] == [b"needs ARP", b"x" * 3000]
    net.send(engine, [b"a"])
    rx.ok()


@every
def test_the_next_start_works_after_a_kill(net, engine):
    with net.launch(source(engine, "! fakesink")) as killed:
        killed.playing()
    assert "xdp" not in net.near.sh("ip link show near")
    rx = net.launch(source(engine, "num-packets=1 ! fakesink")).playing()
    net.send(engine, [numbered(0)])
    rx.ok()


@every
@pytest.mark.parametrize("name", ["cycles", "sample", "hoarding", "stopping", "rules"])
def test_ownership_stopping_and_changing_rules(net, engine, name):
    net.far.sh(f"ip link set far netns {net.near.pid}")
    net.near.sh("ip link set far addrgenmode none up")
    receiver = f"uri={uri(engine)} record-size=1008 reconnect=true gro=false"
    sender = f"uri={uri(engine, 'far')} gso=false source={FAR} destination={NEAR}:4096"
    sender += f" destination-mac={NEAR_MAC}"
    log = program("check-engine", f"-p=/{name}", receiver, sender, prefix=net.prefix())
    assert f"ok 1 /{name}" in log.text
    assert "xdp" not in net.near.sh("ip link show near")


@pytest.mark.parametrize(
    ("engine", "settings", "lacks", "source_has", "headers"),
    [
        ("xdp", "", "", {"memory": "pinned", "copied": 0}, "host"),
        ("dpdk", "", "", {"memory": "pinned", "copied": 0}, "host"),
        *[
            (e, "header-size=50", "", {"io": "staged"}, "host")
            for e in ("udp", "tcp", "xdp", "dpdk")
        ],
        *[(e, "memory=device", "", {"io": "staged"}, "device") for e in ("xdp", "dpdk")],
        (
            "verbs",
            "header-size=64",
            "",
            {"io": "gpudirect", "mode": "dma-buf", "copied": 0},
            "device",
        ),
        ("verbs", "header-size=44", "dmabuf", {"mode": "peer-memory"}, "device"),
        ("verbs", "memory=device", "", {"io": "gpudirect", "copied": 0}, "device"),
        (
            "verbs",
            "memory=device flows=u8@300=0/0",
            "",
            {"io": "gpudirect", "copied": 1024},
            "device",
        ),
        ("verbs", "memory=device", "dmabuf,peermem", {"io": "staged"}, "device"),
    ],
)
def test_into_the_gpu(gpu, net, engine, settings, lacks, source_has, headers, tmp_path):
    reorder = "! cudareorder backend=cuda sequence=u32be@0 payload-offset=4 packets-per-frame=64"
    samples = [bytes([n % 251, n % 13]) * 500 for n in range(1024)]
    line = source(engine, f"record-size=1004 num-packets=1024 pool-size=268435456 {settings}")
    rx = net.launch(line, reorder, to(tmp_path / "out"), lacks=lacks).playing()
    net.send(engine, [numbered(n ^ 3, samples[n ^ 3]) for n in range(1024)])
    has(rx.ok().stats("daqirisrc"), **source_has)
    has(rx.stats("cudareorder"), headers=headers)
    assert (tmp_path / "out").read_bytes() == b"".join(samples)


@raw
def test_from_the_gpu(gpu, net, engine, tmp_path):
    peer, sensor = net.far.socket(bind=(FAR, 4096)), "daqiritestsrc num-packets=200"
    net.launch(sensor, to(tmp_path / "sent")).ok()
    tx = net.launch(sensor, "memory=device !", sink(engine)).ok()
    assert b"".join(peer.recv(2000) for _ in range(200)) == (tmp_path / "sent").read_bytes()
    assert engine != "verbs" or tx.stats("daqirisink")["copied"] == 0


@pytest.mark.parametrize(
    ("engine", "flows", "lacks", "offload"),
    [
        ("verbs", "udp-dst=4000-4999", "times", "hardware"),
        ("verbs", "udp-dst=4096,length=1", "", "mixed"),
        ("verbs", "udp-dst=4096", "rules", "software"),
        *[(engine, "udp-dst=4096", "", "software") for engine in ("udp", "xdp", "dpdk")],
    ],
)
def test_offload_is_reported(net, engine, flows, lacks, offload):
    line = source(engine, f"flows={flows} num-packets=1")
    for demand in ("auto", "require"):
        rx = net.launch(line, f"offload={demand} ! fakesink", lacks=lacks)
        if demand == "require" and offload != "hardware":
            assert "offload=require cannot be met" in rx.error
        else:
            rx.playing()
            net.send(engine, [b"a"])
            has(rx.ok().stats("daqirisrc"), offload=offload)


@pytest.mark.parametrize(("engine", "lacks"), [("dpdk", ""), ("verbs", ""), ("verbs", "roce")])
def test_the_kernels_mtu_holds_on_its_interface(net, engine, lacks, tmp_path):
    interface = tmp_path / "fake_near/device/net/near"
    interface.mkdir(parents=True)
    (interface / "dev_port").write_text("0\n")
    tx = net.launch(
        "fakesrc num-buffers=1 sizetype=2 sizemax=1800 !", sink(engine, "mtu=1900"), lacks=lacks
    )
    has(tx.ok().stats("daqirisink"), dropped_oversize=1)
    assert tx.warnings("ip link set near mtu 1900")


UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
NO_LOCKING = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"]


@pytest.mark.parametrize(
    ("line", "prefix", "texts"),
    [
        ("uri=xdp://absent", [], ["absent", "ip link"]),
        ("uri=xdp://near", UNPRIVILEGED, ["not permitted", "setcap"]),
        ("uri=xdp://near", NO_LOCKING, ["64 KiB may be locked", "ulimit -l"]),
        ("uri=xdp://near", ["env", "DAQIRI_ENGINE_PATH=/absent"], ["libdq-xdp.so", "-Dxdp"]),
        ("uri=dpdk://0000:7f:1e.6", [], ["no such PCI device", "lspci"]),
        ("uri=dpdk://net_absent0", [], ["net_absent0", "librte-net"]),
        ("uri=dpdk://net_null0 eal-args=--absent", [], ["--absent", "new process"]),
        ("uri=verbs://mlx5_9", [], ["mlx5_9", "fake_near", "rdma link"]),
        ("uri=verbs://fake_near", ["env", "DOUBLE_LACKS=memlock"], ["ulimit -l"]),
        ("uri=verbs://fake_near", ["env", "DOUBLE_LACKS=device"], ["has gone", "dmesg"]),
        (f"uri=udp://{NEAR}:1 flows=vlan=3", [], ["whole frames", "xdp://"]),
        (f"uri=udp://{NEAR}:1 socket-options=TCP_NODELAY=1", [], ["TCP_NODELAY", "protocol"]),
        (f"uri=tcp://{FAR}:1 role=client connect-timeout-ms=300", [], ["refused", "Start the"]),
    ],
)
def test_what_is_missing_is_named(net, line, prefix, texts):
    error = Launch("daqirisrc", line, "! fakesink", prefix=[*net.prefix(), *prefix]).error
    assert all(text in error for text in texts), error


@raw
def test_large_payloads_are_sent_in_place(net, engine, tmp_path):
    net.near.sh("ip link set near mtu 9000")
    net.far.sh("ip link set far mtu 9000")
    peer, sensor = (
        net.far.socket(bind=(FAR, 4096)),
        "daqiritestsrc num-packets=1500 payload-size=8001",
    )
    net.launch(sensor, to(tmp_path / "sent")).ok()
    line = sink(engine, "rate=1e9").replace("framesz=2048,framecnt=16384", "framesz=16384")
    has(net.launch(sensor, "! queue !", line).ok().stats("daqirisink"), packets=1500, copied=0)
    assert b"".join(peer.recv(9000) for _ in range(1500)) == (tmp_path / "sent").read_bytes()
