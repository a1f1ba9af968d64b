"""dpdk:// on a ConnectX and an E810, as far as DPDK's libraries and a double of each driver go."""

import itertools
import random
import struct
import time

import pytest
import wire
from dpdk_double import Host
from launch import BUILD, has, wait_until

pytestmark = pytest.mark.needs("dpdk")
ECPRI, GRE = 0xAEFE, 47
ARP = wire.ethernet(bytes(28), 0x0806)
SSH = wire.ethernet(wire.ipv4(struct.pack(">HH16x", 50000, 22), protocol=6))
DNS = wire.frame(b"an answer", source=53, destination=40000)
TO = "source=192.0.2.1 destination=192.0.2.9:4096"


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path) as host:
        yield host


@pytest.fixture(params=["stand_in", "cuda"])
def gpu_host(request, host):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    else:
        host.preload("gpu-double", BUILD / "tests")
    return host


def datagram(payload, tags=(), **ports):
    return wire.ethernet(wire.ipv4(wire.checksummed(wire.udp(payload, **ports))), tags=tags)


def ecpri(kind, number, tags=()):
    message = struct.pack(">BBHH", 0x10, kind, 62, number) + bytes([kind + 1]) * 60
    return wire.ethernet(message, ECPRI, tags)


def gre(body, kind):
    return wire.ethernet(wire.ipv4(struct.pack(">HH", 0, kind) + body, protocol=GRE))


def noise(*sizes):
    return [random.Random(i).randbytes(size) for i, size in enumerate(sizes)]


def receive_noise(host, nic, settings, sizes=(8000, 8972, 1000, 86, 87, 20) * 4):
    payloads = noise(*sizes)
    result = host.receive(nic, f"mtu=9000 {settings}", map(datagram, payloads), len(payloads))
    assert result.data == b"".join(payloads)
    return result


@pytest.mark.parametrize("settings", ["", "header-size=42"])
def test_straight_into_device_memory(gpu_host, settings):
    """There are more frames than buffers, so each is used again."""
    sizes = (8000, 8972, *(300, 86, 87, 20) * 5) * 70
    settings += " memory=device burst-size=32"
    result = receive_noise(gpu_host, gpu_host.nic("mlx5"), settings, sizes)
    has(result.stats("daqirisrc"), io="gpudirect", checksums="hardware", dropped_nic=0)
    assert result.started()[0]["depth"] == 512


@pytest.mark.parametrize("settings", ["memory=device", "header-size=50", "memory=pinned"])
def test_the_gpu_reorders_what_the_nic_wrote(gpu, host, settings):
    nic, samples = host.nic("mlx5"), noise(*[8000] * 64)
    order = random.Random(1).sample(range(64), 64)
    reorder = "backend=cuda sequence=u32be@0 payload-offset=4 packets-per-frame=64 origin=zero"
    source = nic.source(settings, "mtu=9000 num-packets=64")
    result = host.launch(
        *source, "! cudareorder", reorder, "! filesink-gds", {"location": host.out}
    )
    result.playing()
    nic.inject(datagram(struct.pack(">I", i) + samples[i]) for i in order)
    has(result.ok().stats("daqirisrc"), copied=0)
    assert host.out.read_bytes() == b"".join(samples)
    assert "copied on their way" not in result.text


def test_a_wrong_checksum_in_device_memory(gpu_host):
    payloads = noise(4000, 4000, 4000, 4000)
    frames = [datagram(payload) for payload in payloads]
    frames[2] = frames[2][:-1] + bytes([frames[2][-1] ^ 1])
    result = gpu_host.receive(gpu_host.nic("mlx5"), "memory=device mtu=9000", frames, 3)
    assert result.data == payloads[0] + payloads[1] + payloads[3]
    has(result.stats("daqirisrc"), io="gpudirect", dropped_checksum=1)


@pytest.mark.parametrize("memory", ["pinned", "device"])
@pytest.mark.parametrize("mtu", [1500, 9000])
def test_every_buffer_of_every_queue_is_registered_whole(gpu_host, memory, mtu):
    """The double does not start otherwise. At an MTU of 1,500 each queue has 1,296 buffers of 2,176
    bytes, which is less than one buffer past a multiple of 64 KiB."""
    nic = gpu_host.nic("mlx5")
    settings = f"memory={memory} mtu={mtu} pool-size={2 * 3 * 1296 * 2176}"
    sources = [nic.source(settings, f"queue={i} flows=udp-dst={i} ! fakesink") for i in range(3)]
    result = gpu_host.launch(*itertools.chain(*sources)).playing().interrupt()
    assert result.started()
    assert "copied on their way" not in result.text


@pytest.mark.parametrize("model", ["mlx5", "ice"])
def test_into_pinned_memory(gpu_host, model):
    result = receive_noise(gpu_host, gpu_host.nic(model), "memory=pinned")
    has(result.stats("daqirisrc"), copied=0)


def test_a_connectx_needs_no_iommu(gpu_host):
    gpu_host.preload("no-iommu")
    result = receive_noise(gpu_host, gpu_host.nic("mlx5"), "memory=device")
    has(result.stats("daqirisrc"), io="gpudirect")


@pytest.mark.parametrize(
    ("nic", "settings", "remedy"),
    [
        ("mlx5 no-peermem", "memory=device", "modprobe nvidia-peermem"),
        ("mlx5", "memory=device header-size=200", "header-size to at most 128"),
        ("ice", "memory=device", "memory=pinned"),
        ("ice", "memory=pinned", "IOMMU"),
    ],
)
def test_staging_names_its_remedy(gpu_host, nic, settings, remedy):
    if remedy == "IOMMU":
        gpu_host.preload("no-iommu")
    result = receive_noise(gpu_host, gpu_host.nic(*nic.split()), settings)
    assert any("copied on their way" in line and remedy in line for line in result.text.split("\n"))
    assert result.stats("daqirisrc").get("io") != "gpudirect"


@pytest.mark.parametrize(
    ("model", "memory", "headers"),
    [
        ("mlx5", "device", TO),
        ("mlx5", "device", f"ethertype={ECPRI}"),
        ("mlx5", "pinned", TO),
        ("ice", "pinned", TO),
    ],
)
def test_sending_from_where_payloads_lie(gpu_host, model, memory, headers):
    payloads = noise(*[1400] * 20)
    capture = wire.pcap(gpu_host.out, map(wire.frame, payloads))
    source = "daqirisrc", {"location": capture}, f"memory={memory}"
    result = gpu_host.launch(*source, "!", *gpu_host.nic(model).sink(headers)).ok()
    sent = result.frames("sent")
    assert [frame[-1400:] for frame in sent] == payloads
    has(result.stats("daqirisink"), copied=0)
    if headers == TO:
        assert [frame[34:] for frame in sent] == [
            wire.checksummed(wire.udp(payload, 4096, 4096)) for payload in payloads
        ]


def test_sending_a_short_payload_from_device_memory(gpu_host):
    payloads = noise(1400, 1400, 12)
    source = "daqirisrc", {"location": wire.pcap(gpu_host.out, map(wire.frame, payloads))}
    result = gpu_host.launch(*source, "memory=device !", *gpu_host.nic("mlx5").sink(TO)).ok()
    sent = zip(result.frames("sent"), payloads, strict=True)
    assert all(frame[42:].startswith(payload) for frame, payload in sent)


@pytest.mark.parametrize("spelling", [lambda uri: uri.replace("0000:", "", 1), str.upper])
def test_pci_addresses_as_people_write_them(host, spelling):
    """DPDK takes any spelling at its start, and later only its own."""
    near, far = host.nic("mlx5"), host.nic("mlx5")
    for nic in near, far:
        address, arguments = nic.settings["uri"].removeprefix("dpdk://").split(",", 1)
        nic.settings["uri"] = f"dpdk://{spelling(address)},{arguments}"
    result = host.launch(*near.source("num-packets=1"), "!", *far.sink(TO)).playing()
    near.inject([datagram(b"samples")])
    assert [frame[42:49] for frame in result.ok().frames("sent")] == [b"samples"]


def test_an_e810_drops_no_more_than_an_ipv6_prefix(host):
    frames = [
        wire.ethernet(wire.ipv6(wire.udp(source.encode()), source), 0x86DD)
        for source in ("2001:db8::101", "2001:db8::201", "2001:db8::202")
    ]
    flows = "flows=ip-src=2001:db8::100/120,ip-dst=2001:db8::9,udp-dst=2000,drop;udp-dst=2000"
    nic = host.nic("ice")
    source = nic.source(flows, "verify-checksums=false num-packets=2")
    result = host.launch(*source, "! filesink-gds", {"location": host.out}).playing()
    nic.inject(frames)
    result.await_frames(3)
    assert frames[1] not in result.frames("dropped")
    result.ok()
    assert host.out.read_bytes() == b"2001:db8::2012001:db8::202"


@pytest.mark.parametrize(("model", "memory"), [("mlx5", "device"), ("ice", "pinned")])
def test_forwarding_between_two_ports(gpu_host, model, memory):
    """Ports behind VFIO share a mapping, which must last until both have stopped."""
    near, far = gpu_host.nic(model), gpu_host.nic(model)
    payloads = noise(*[1400] * 8)
    source = near.source(f"memory={memory} num-packets=8")
    result = gpu_host.launch(*source, "!", *far.sink(TO)).playing()
    near.inject(map(datagram, payloads))
    assert [frame[42:] for frame in result.ok().frames("sent")] == payloads
    has(result.stats("daqirisink"), copied=0)


OVERLAPPING = ";".join(f"udp-dst=2000-{2000 + i}" for i in range(5))
MANY = "udp-src=993-1008,udp-dst=1990-2005"


@pytest.mark.parametrize(
    ("settings", "offload", "kept"),
    [
        ("flows=udp-dst=2000", "hardware", [ARP, SSH, DNS]),
        ("", "hardware", [ARP, SSH]),
        (f"flows={OVERLAPPING}", "software", [ARP, SSH, DNS]),
        ("flows=" + ";".join([MANY] * 9), "software", [ARP, SSH]),
        ("flows=udp-dst=2000 offload=off", "software", [ARP, SSH]),
        ("flows=udp-dst=2000;raw,length=999", "mixed", [ARP, SSH]),
        ("flows=udp-dst=2000;raw,vlan=5-6", "mixed", [ARP, SSH, DNS]),
        ("flows=udp-dst=2000;raw,vlan=5 offload=off", "software", [ARP, SSH]),
    ],
    ids=["rule", "none", "priorities", "too_many", "off", "raw_length", "raw_vlans", "raw_off"],
)
def test_the_kernel_keeps_arp_and_ssh(host, settings, offload, kept):
    tagged_ssh = wire.ethernet(SSH[14:], tags=[0x8100])
    frames = [tagged_ssh, ARP, SSH, DNS, datagram(b"samples")]
    # Without rules, the DNS answer is a packet too.
    result = host.receive(host.nic("mlx5"), settings, frames, 1 if settings else 2)
    assert result.data.endswith(b"samples")
    assert result.frames("kernel") == [tagged_ssh, *kept]
    has(result.stats("daqirisrc"), offload=offload)


@pytest.mark.parametrize(
    "settings", ["isolate=false flows=udp-dst=2000;raw", "flows=raw", "flows=raw offload=off"]
)
def test_all_is_taken_on_request(host, settings):
    result = host.receive(host.nic("mlx5"), settings, [ARP, SSH], 2)
    assert result.data == ARP + SSH


def test_software_rules_get_fragments_tunnels_and_ecpri(host):
    whole = wire.checksummed(wire.udp(b"f" * 2000))
    frames = [
        wire.ethernet(wire.ipv4(whole[:1000], more=True)),
        wire.ethernet(wire.ipv4(whole[1000:], offset=1000)),
        wire.ethernet(wire.ipv6(wire.checksummed(wire.udp(b"six"), wire.ipv6(b""))), wire.IPV6),
        gre(datagram(b"inside")[14:48], wire.IPV4),
        ecpri(0, 1),
        ecpri(0, 1, tags=[0x8100]),
    ]
    settings = "offload=off flows=udp-dst=2000;decap=gre;ecpri-type=0"
    result = host.receive(host.nic("mlx5"), settings, [SSH, *frames], 5)
    assert result.data == b"f" * 2000 + b"sixinside" + ecpri(0, 1)[14:] * 2
    assert result.frames("kernel") == [SSH]


def test_drop_all_leaves_the_kernel_its_traffic(host):
    nic = host.nic("mlx5")
    source = host.control(*nic.source("flows=udp-dst=2000"))
    source.emit("drop-all")
    nic.inject([ARP, SSH, DNS, datagram(b"unwanted")])
    source.await_frames(4)
    source.emit("allow-all")
    nic.inject([datagram(b"wanted")])
    source.await_frames(5)
    source.finish()
    assert source.frames("kernel") == [ARP, SSH, DNS]
    assert (source.frames("dropped"), source.queues()) == ([datagram(b"unwanted")], [0])


def test_a_sink_takes_nothing_and_a_source_can_join_it(host):
    nic = host.nic("mlx5")
    sink = nic.sink(TO, "offload=off")
    result = host.launch("daqiritestsrc num-packets=2 !", *sink).ok()
    assert [start["isolated"] for start in result.started()] == [1]
    source = nic.source("num-packets=1 ! fakesink")
    result = host.launch("daqiritestsrc num-packets=2 !", *sink, *source).playing()
    nic.inject([ARP, datagram(b"samples")])
    assert (len(result.ok().frames("sent")), result.frames("kernel")) == (2, [ARP])


def test_a_port_that_cannot_be_isolated(host):
    nic = host.nic("mlx5", "no-isolation")
    result = host.launch(*nic.source("! fakesink"))
    wait_until(lambda: result.messages("ERROR") or result.started())
    assert not result.started()
    assert "isolate=false" in result.error
    assert host.receive(nic, "isolate=false", [datagram(b"samples")], 1).data == b"samples"


@pytest.mark.parametrize("flags", [(), ("no-flex-parser",)])
def test_ecpri_with_and_without_a_tag(host, flags):
    """A ConnectX ignores the id in a message of type 1, so that rule may not drop in the NIC."""
    frames = [ecpri(1, 7), ecpri(1, 8), ecpri(0, 3), ecpri(0, 4), ecpri(0, 3, tags=[0x8100])]
    flows = "flows=ecpri-type=1,ecpri-id=7,drop;ecpri-type=1;ecpri-type=0,ecpri-id=3"
    nic = host.nic("mlx5", *flags)
    result = host.receive(nic, flows, [*frames, *[frames[2]] * 3], 3)
    assert result.data == ecpri(1, 8)[14:] + ecpri(0, 3)[14:] * 2
    assert result.frames("kernel") == ([] if flags else [ecpri(0, 4)])


def test_tunnels_and_tags_in_the_nic(host):
    def vxlan(number, payload):
        return datagram(
            struct.pack(">II", 8 << 24, number << 8) + datagram(payload), destination=4789
        )

    others = [vxlan(101, b"other"), gre(SSH[14:], wire.IPV4), datagram(b"untagged")]
    frames = [
        vxlan(100, b"vxlan"),
        gre(datagram(b"gre")[14:45], wire.IPV4),
        gre(ecpri(0, 1)[14:], ECPRI),
        gre(ecpri(2, 1), 0x6558),
        datagram(b"tagged", tags=[0x8100]),
    ]
    flows = "flows=decap=vxlan,tunnel-id=100;decap=gre;vlan=7,udp-dst=2000 offload=require"
    result = host.receive(host.nic("mlx5"), flows, others + frames, 5)
    assert result.data == b"vxlangre" + ecpri(0, 1)[14:] + ecpri(2, 1)[14:] + b"tagged"
    assert result.frames("kernel") == others


@pytest.mark.parametrize(
    ("nic", "other_rule", "offload"),
    [
        ("mlx5", "", "hardware"),
        ("mlx5", "udp-dst=9,u32be@0=1", "mixed"),
        ("mlx5", "udp-dst=9,ip-length=100", "mixed"),
        ("mlx5", "ecpri-type=0,queue=0-1", "hardware"),
        ("mlx5 no-flex-parser", "ecpri-type=0", "mixed"),
        ("ice", "", "hardware"),
    ],
)
def test_rss_in_the_nic(host, nic, other_rule, offload):
    nic = host.nic(*nic.split())
    flows = ";".join(filter(None, ["udp-dst=2000,queue=0-1", other_rule]))
    first = nic.source(f"queue=0 flows={flows} ! fakesink")
    result = host.launch(*first, *nic.source("queue=1 flows=udp-dst=1 ! fakesink")).playing()
    ports = range(1000, 1016)
    nic.inject(datagram(b"samples", source=port) for port in ports)
    result.await_frames(len(ports))
    expected = [wire.toeplitz("192.0.2.1", "192.0.2.9", port, 2000) % 2 for port in ports]
    assert result.interrupt().queues() == expected
    assert set(expected) == {0, 1}
    has(result.stats("daqirisrc"), offload=offload)


@pytest.mark.parametrize(("flags", "settings"), [(["real-time"], ""), ([], "isolate=false")])
def test_hardware_timestamps_are_unix_time(host, flags, settings):
    nic = host.nic("mlx5", *flags)
    source = host.control(*nic.source(settings))
    before = time.time_ns()
    nic.inject([datagram(b"samples")])
    wait_until(lambda: source.told("time"))
    after = time.time_ns()
    source.finish()
    assert before - 10**8 < int(source.told("time")[0]) < after + 10**8


@pytest.mark.parametrize(("model", "remedy"), [("mlx5", "REAL_TIME_CLOCK_ENABLE=1"), ("ice", "")])
def test_timestamps_stay_off_without_a_clock(host, model, remedy):
    result = host.receive(host.nic(model), "", [datagram(b"samples")], 1)
    assert result.started()[0]["timestamps"] == 0
    assert "time of the poll" in result.text
    assert remedy in result.text


@pytest.mark.parametrize("model", ["mlx5", "ice"])
def test_what_the_port_discards_is_counted(host, model):
    nic = host.nic(model)
    result = host.launch(*nic.source("stats-interval-ms=20 ! fakesink")).playing()
    nic.inject([b"", b"", b"", datagram(b"samples")])
    result.await_text("dropped-nic=(guint64)3")
    has(result.interrupt().stats("daqirisrc"), packets=1, dropped_nic=3)


def test_a_bonded_port(host):
    assert host.receive(host.nic("mlx5", "bond"), "", [datagram(b"samples")], 1).data == b"samples"


@pytest.mark.parametrize(("model", "remedy"), [("mlx5", "modprobe mlx5_ib"), ("ice", "ice.pkg")])
def test_a_device_that_no_driver_takes(host, model, remedy):
    error = host.launch(*host.nic(model, device_id=0xFFFD).source("! fakesink")).error
    assert remedy in error
    assert ("vfio-pci" in error) == (model == "ice")
