"""gst-daqiri selftest, with both ports in one network namespace or in the guest."""

import contextlib
import itertools
import json
import os
import signal
import socket
import threading
import time
from pathlib import Path

import pytest
import wire
from dpdk_double import Host
from launch import BUILD, assert_no_complaint, free_port, has, wait_until
from network import RIGS, uri
from tool import Tool

PASSED, FAILED, UNAVAILABLE, NOT_RUN = "passed", "failed", "not available here", "not run"
ALWAYS = {"host-memory", "pacing", "highest-rate"}
# So that a busy machine leaves no check out.
UNHURRIED = "--seconds=600"
PAYLOAD = 42
unsanitized = pytest.mark.unsanitized


class Report:
    def __init__(self, tool, status=0):
        with tool:
            tool.process.wait(900)
        assert tool.process.returncode == status, tool.out + tool.err
        self.json = json.loads(tool.out)
        self.checks = {check["name"]: check for check in self.json["checks"]}
        assert self.json["ok"] == (status == 0)
        for check in self.checks.values():
            assert_no_complaint(check.get("output", ""))

    def named(self, result):
        return {name for name, check in self.checks.items() if check["result"] == result}

    def detail(self, name, result):
        assert self.checks[name]["result"] == result, json.dumps(self.checks[name])
        return self.checks[name]["detail"]

    def passes(self, *names):
        for name in names:
            self.detail(name, PASSED)
        assert not self.named(NOT_RUN)


def start(*arguments, prefix=()):
    return Tool("selftest", "--json", *arguments, prefix=prefix)


def between(net, engine, *options, lacks=""):
    return start(uri(engine, "tx"), uri(engine, "rx"), *options, prefix=net.prefix(lacks))


def add_veth(net, one, other, mtu=1500):
    """Without any address."""
    settings = f"numrxqueues 2 numtxqueues 2 mtu {mtu}"
    net.near.sh(f"""ip link add name {one} {settings} type veth peer name {other} {settings}
        ip link set dev {one} addrgenmode none up; ip link set dev {other} addrgenmode none up""")


class Cable(contextlib.AbstractContextManager):
    """Carries frames from tx to rx once it is plugged in. `change` gives those that arrive for
    each one. Like a NIC, it passes only frames for the receiver's MAC address."""

    def __init__(self, net, change=lambda frame: [frame], plugged=True):
        add_veth(net, "tx", "tx-peer")
        add_veth(net, "rx", "rx-peer")
        address = json.loads(net.near.sh("ip -json link show dev rx"))[0]["address"]
        self.mac, self.change = bytes.fromhex(address.replace(":", "")), change
        self.input = net.near.socket(socket.AF_PACKET, socket.SOCK_RAW, ("tx-peer", 3))
        self.output = net.near.socket(socket.AF_PACKET, socket.SOCK_RAW, ("rx-peer", 0))
        self.input.settimeout(0.05)
        self.plugged, self.frames, self.is_open = plugged, 0, True
        self.thread = threading.Thread(target=self.carry)
        self.thread.start()
        net.enter_context(self)

    def carry(self):
        while self.is_open:
            with contextlib.suppress(OSError):
                frame = self.input.recv(65536)
                self.frames += 1
                for each in self.change(frame) if self.plugged and frame[:6] == self.mac else []:
                    self.output.send(each)

    def __exit__(self, *_):
        self.is_open = False
        self.thread.join()


def only_packet(number, change):
    """Probes have numbers too, but never such high ones here."""
    wanted = number.to_bytes(4, "big")
    return lambda frame: change(frame) if frame[PAYLOAD + 8 :][:4] == wanted else [frame]


def child_of(tool):
    tasks = Path(f"/proc/{tool.process.pid}/task")
    (pid,) = " ".join(path.read_text() for path in tasks.glob("*/children")).split()
    return int(pid)


def waiting_for_the_link(net, *options):
    """A run on AF_XDP whose first check has started, and the cable that it waits for."""
    cable = Cable(net, plugged=False)
    tool = net.enter_context(between(net, "xdp", *options))
    wait_until(lambda: cable.frames)
    return tool, cable


@unsanitized
@pytest.mark.parametrize(
    ("engine", "mtu", "passed"),
    [
        ("xdp", 1500, {"queues"}),
        ("dpdk", 1500, set()),
        ("verbs", 9000, {"jumbo-frames", "nic-rules", "queues", "nic-timestamps"}),
    ],
)
def test_two_cabled_ports(net, engine, mtu, passed):
    add_veth(net, "tx", "rx", mtu)
    state = "ip -details link; ip address; ip neighbour"
    before = net.near.sh(state)
    report = Report(between(net, engine, UNHURRIED))
    report.passes(*ALWAYS, *passed)
    assert report.checks["highest-rate"]["bits-per-second"] > 0
    assert "interface rx, driver veth" in report.json["versions"]["receiver"]
    library = {"xdp": "libxdp", "dpdk": "DPDK", "verbs": "libibverbs"}[engine]
    assert report.json["versions"][library]
    if engine != "verbs":
        assert "`sudo ip link set rx mtu 9000`" in report.detail("jumbo-frames", UNAVAILABLE)
        assert "in software, because" in report.detail("nic-rules", UNAVAILABLE)
        assert "in software, because" in report.detail("nic-rss", UNAVAILABLE)
        assert "stamped 0 of" in report.detail("nic-timestamps", UNAVAILABLE)
    assert net.near.sh(state) == before
    assert not list(net.captured())


@unsanitized
@pytest.mark.needs("verbs")
def test_a_fallback_is_not_a_pass(net):
    add_veth(net, "tx", "rx")
    checks = "--checks=nic-rules,queues,nic-timestamps"
    report = Report(between(net, "verbs", checks, UNHURRIED, lacks="rules times"), 1)
    assert len(report.named(UNAVAILABLE)) == 3
    assert "refuses them" in report.detail("queues", UNAVAILABLE)


@pytest.mark.parametrize("engine", ["xdp", "verbs"])
def test_gpu_memory(gpu, net, engine):
    add_veth(net, "tx", "rx")
    always = ["pinned-memory", "device-memory", "header-split"]
    direct = ["gpudirect", "gpudirect-send"]
    report = Report(between(net, engine, f"--checks={','.join(always + direct)}", UNHURRIED))
    report.passes(*always, *direct * (engine == "verbs"))
    assert report.named(UNAVAILABLE) == set(direct * (engine == "xdp"))
    assert report.json["versions"]["GPU"]


@pytest.mark.needs("verbs")
def test_staging_is_not_gpudirect(gpu, net):
    add_veth(net, "tx", "rx")
    checks = "--checks=device-memory,gpudirect,gpudirect-send,header-split"
    report = Report(between(net, "verbs", checks, UNHURRIED, lacks="dmabuf peermem"))
    assert report.named(PASSED) == {"device-memory"}
    assert "nvidia-peermem" in report.detail("gpudirect", UNAVAILABLE)


def test_udp_over_loopback():
    address = f"udp://127.0.0.1:{free_port()}"
    Report(start(address, address, UNHURRIED)).passes(*ALWAYS, "jumbo-frames", "queues")


@unsanitized
def test_roce_on_the_double():
    address = "roce://127.0.0.1:5000"
    prefix = ["env", f"DAQIRI_ENGINE_PATH={BUILD}/tests"]
    checks = ["host-memory", "roce-send", "roce-read", "pacing"]
    tool = start(address, address, f"--checks={','.join(checks)}", UNHURRIED, prefix=prefix)
    Report(tool).passes(*checks)


@unsanitized
def test_the_table(no_gpu):
    address = f"udp://127.0.0.1:{free_port()}"
    text = Tool("selftest", address, address, "--checks=host-memory,device-memory").exits().out
    assert "\nhost-memory     passed  " in text
    assert "\ndevice-memory   not available here  No GPU can be used" in text
    assert f"\nkernel          {os.uname().release}" in text
    assert "\n1 passed, 0 failed, 1 not available here and 0 not run" in text


@unsanitized
def test_the_highest_rate_is_that_of_a_narrow_link(net):
    net.near.sh("""ip link set lo mtu 1500
        tc qdisc add dev lo root tbf rate 50mbit burst 100kb limit 100kb""")
    address = "udp://127.0.0.1:4096"
    report = Report(start(address, address, "--checks=highest-rate", prefix=net.near.prefix))
    assert 0 < report.checks["highest-rate"]["bits-per-second"] < 55e6


@unsanitized
@pytest.mark.needs("xdp")
def test_ports_that_are_not_cabled(net):
    Cable(net, plugged=False)
    report = Report(between(net, "xdp", "--seconds=20"), 1)
    assert "are cabled to each other" in report.detail("host-memory", FAILED)
    assert not report.named(PASSED)
    report.detail("highest-rate", NOT_RUN)


def swap_words(frame):
    """The sum of 16-bit words stays the same, and so does the UDP checksum."""
    at = next(at for at in range(900, 1000, 2) if frame[at] != frame[at + 2])
    return [frame[:at] + frame[at + 2 : at + 4] + frame[at : at + 2] + frame[at + 4 :]]


@unsanitized
@pytest.mark.parametrize(
    ("engine", "change", "words"),
    [
        ("xdp", swap_words, "Packet 500 arrived with wrong bytes that no checksum caught"),
        ("verbs", swap_words, "Packet 500 arrived with wrong bytes that no checksum caught"),
        ("xdp", lambda _: [], "1 of 512 packets were lost"),
        ("xdp", lambda frame: [frame, frame], "Packet 500 arrived twice"),
    ],
    ids=["xdp-corrupt", "verbs-corrupt", "lost", "twice"],
)
def test_one_packet_that_the_cable_spoils(net, engine, change, words):
    Cable(net, only_packet(500, change))
    report = Report(between(net, engine, "--checks=host-memory", UNHURRIED), 1)
    assert words in report.detail("host-memory", FAILED)
    has(report.checks["host-memory"]["source"], dropped_checksum=0)


@unsanitized
@pytest.mark.parametrize("engine", ["dpdk"])
def test_a_late_link_with_foreign_traffic(net, engine):
    def add_foreign(frame):
        port = int.from_bytes(frame[36:38], "big")
        same_flow = frame[:40] + bytes(len(frame) - 40)
        return [frame, *next(turns) * [same_flow, wire.frame(b"foreign", destination=port)]]

    turns = itertools.cycle([1] + 15 * [0])
    cable = Cable(net, add_foreign, plugged=False)
    tool = between(net, engine, "--checks=host-memory", UNHURRIED)
    wait_until(lambda: cable.frames)
    time.sleep(2)
    cable.plugged = True
    report = Report(tool)
    assert report.checks["host-memory"]["source"]["dropped-unmatched"] > 0


@unsanitized
@pytest.mark.needs("xdp")
def test_a_crash_is_a_result(net):
    tool, cable = waiting_for_the_link(net, "--checks=host-memory,queues", UNHURRIED)
    os.kill(child_of(tool), signal.SIGSEGV)
    cable.plugged = True
    report = Report(tool, 1)
    assert "crashed with signal 11" in report.detail("host-memory", FAILED)
    assert "while waiting for the link" in report.detail("host-memory", FAILED)
    report.passes("queues")


@unsanitized
@pytest.mark.needs("xdp")
def test_a_hang_is_a_result(net):
    tool, _ = waiting_for_the_link(net, "--checks=host-memory", "--seconds=16")
    child = child_of(tool)
    os.kill(child, signal.SIGSTOP)
    assert "killed after 8 s" in Report(tool, 1).detail("host-memory", FAILED)
    assert not Path(f"/proc/{child}").exists()


@unsanitized
@pytest.mark.needs("xdp")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_nothing_outlives_it(net, number):
    tool, _ = waiting_for_the_link(net, UNHURRIED)
    child = child_of(tool)
    assert "prog/xdp" in net.near.sh("ip link show dev rx")
    # A child that is stopped cannot end by itself.
    os.kill(child, signal.SIGSTOP)
    tool.send_signal(number)
    if number == signal.SIGINT:
        report = Report(tool, 1)
        assert "interrupted" in report.detail("host-memory", NOT_RUN)
        assert not report.named(FAILED)
        assert not Path(f"/proc/{child}").exists()
    wait_until(lambda: "prog/xdp" not in net.near.sh("ip link show dev rx"))


@unsanitized
def test_checks_that_find_no_time_are_named():
    address = f"udp://127.0.0.1:{free_port()}"
    report = Report(start(address, address, "--seconds=1"), 1)
    assert "Raise --seconds" in report.detail("host-memory", NOT_RUN)


@unsanitized
@pytest.mark.needs("xdp")
def test_without_privileges(net):
    add_veth(net, "tx", "rx")
    prefix = [*net.near.prefix, "setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    report = Report(start("xdp://tx", "xdp://rx", prefix=prefix), 1)
    assert "Run as root" in report.detail("host-memory", FAILED)


@unsanitized
@pytest.mark.needs("dpdk")
def test_eal_args_reach_dpdk():
    ring = "dpdk://net_ring0"
    report = Report(start(ring, ring, "--eal-args=--no-huge --no-such-option"), 1)
    assert "--no-huge --no-such-option`" in report.detail("host-memory", FAILED)


@pytest.mark.needs("xdp")
def test_a_uri_is_only_text(here):
    text = b'xdp://no" ! filesink location=made \\\n\xff'
    report = Report(start(text, text), 1)
    assert report.json["send"] == text.decode(errors="replace")
    assert "there is no such interface" in report.detail("host-memory", FAILED)
    assert not list(here.iterdir())


@unsanitized
@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("xdp://a", "needs a RECEIVE-URI"),
        ("xdp://a capture.pcap", 'cannot use "capture.pcap"'),
        ("udp://127.0.0.1:9 xdp://b", "Give two raw links"),
        ("xdp://a xdp://b --checks=speed", "Choose from host-memory,"),
        ("xdp://a xdp://b --local-address=127.0.0.1", "only for roce://"),
    ],
)
def test_a_wrong_call(call, words):
    assert words in Tool("selftest", *call.split()).exits(2).err


@pytest.mark.needs("roce")
@pytest.mark.parametrize(
    "checks",
    [
        ["host-memory"],
        pytest.param([*ALWAYS, "roce-send", "roce-read"], marks=pytest.mark.slow),
    ],
    ids=["one", "all"],
)
def test_soft_roce(guest, checks):
    address = "roce://192.0.2.130:5000"
    options = "--local-address=192.0.2.129", f"--checks={','.join(checks)}", UNHURRIED
    report = Report(start(address, address, *options, prefix=[*guest(), RIGS / "guest-wire"]))
    report.passes(*checks)
    assert "librdmacm" in report.json["versions"]


@pytest.mark.slow
@pytest.mark.needs("dpdk")
def test_dpdk_on_pci(guest):
    # QEMU's e1000e drops a jumbo payload that is not contiguous behind the IOMMU.
    nics = "GUEST_NICS=virtio-net-pci,disable-legacy=on,iommu_platform=on"
    prefix = [*guest(nics), RIGS / "guest-bind-nics", "vfio-pci"]
    report = Report(start("dpdk://0000:00:10.0", "dpdk://0000:00:11.0", UNHURRIED, prefix=prefix))
    report.passes(*ALWAYS, "huge-pages", "jumbo-frames")
    assert "driver vfio-pci, at 0000:00:11.0" in report.json["versions"]["receiver"]


@pytest.mark.slow
@pytest.mark.needs("xdp")
def test_af_xdp_on_pci(guest):
    script = """modprobe e1000e; ip link set eth0 up; ip link set eth1 up
        echo 128 >/proc/sys/vm/nr_hugepages; exec "$@" """
    prefix = [*guest("GUEST_NICS=e1000e"), "sh", "-ec", script, "-"]
    report = Report(start("xdp://eth0", "xdp://eth1", UNHURRIED, prefix=prefix))
    report.passes(*ALWAYS, "huge-pages", "queues")
    assert "driver e1000e" in report.json["versions"]["receiver"]
    assert "firmware" in report.json["versions"]["receiver"]


@unsanitized
@pytest.mark.needs("dpdk")
@pytest.mark.parametrize(
    ("model", "flags", "passed"),
    [
        ("mlx5", ["real-time"], {"nic-rules", "queues", "nic-timestamps"}),
        ("ice", [], {"jumbo-frames", "nic-rules", "queues"}),
    ],
)
def test_two_ports_of_a_nic_under_dpdk(tmp_path, model, flags, passed):
    with Host(tmp_path) as host:
        one, other = host.nic(model, *flags), host.nic(model, *flags)
        uris = (
            f"{one.settings['uri']},peer={other.wire}",
            f"{other.settings['uri']},peer={one.wire}",
        )
        options = UNHURRIED, f"--eal-args={one.settings['eal-args']}"
        report = Report(start(*uris, *options, prefix=host.prefix()))
    report.passes(*ALWAYS, *passed)
