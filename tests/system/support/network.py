"""Two hosts in network namespaces, joined by a veth pair. The product runs on the near one."""

import contextlib
import ctypes
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import wire
from launch import BUILD, Launch

RIGS = Path(__file__).parents[2] / "rigs"
FAR, NEAR, FAR_MAC, NEAR_MAC = "192.0.2.1", "192.0.2.9", "02:00:00:00:00:01", "02:02:02:02:02:02"
RING = "blocksz=16384,framesz=2048,framecnt=16384"


def uri(engine, link="near", host=NEAR):
    return {
        "udp": f"udp://{host}:4096",
        "tcp": f"tcp://{host}:4096",
        "xdp": f"xdp://{link}",
        "dpdk": f"dpdk://net_af_packet_{link},iface={link},qpairs=2,{RING}",
        "verbs": f"verbs://fake_{link}",
    }[engine]


def logged(folder, kind):
    """The words after `kind` on each such line in the log of the NIC's double."""
    log = folder / "log"
    lines = map(str.split, log.read_text().splitlines() if log.exists() else [])
    return [words[1:] for words in lines if words[0] == kind]


def gpu_doubles(request):
    """For a fixture whose parameters are "double" and "cuda": what to preload to have a GPU."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return ["gpu"] * (request.param == "double")


class Host:
    def __init__(self, stack):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read _"], **pipes)
        stack.enter_context(holder).stdout.readline()
        self.stack, self.pid = stack, holder.pid
        self.prefix = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def sh(self, script):
        return subprocess.check_output([*self.prefix, "sh", "-ec", script], text=True)

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_DGRAM, bind=None):
        def make():
            with open(f"/proc/{self.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return socket.socket(family, kind)

        with ThreadPoolExecutor(1) as thread:
            made = self.stack.enter_context(thread.submit(make).result())
        made.settimeout(20)
        made.setsockopt(socket.SOL_SOCKET, 33, 64 << 20)  # SO_RCVBUFFORCE
        if bind:
            made.bind(bind)
        return made


class Network(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.near, self.far = folder, Host(self), Host(self)
        queues = "numrxqueues 2 numtxqueues 2"
        self.near.sh(
            f"ip link add near {queues} type veth peer name far {queues} netns {self.far.pid}"
        )
        ends = [(self.near, "near", NEAR, NEAR_MAC), (self.far, "far", FAR, FAR_MAC)]
        for (host, name, address, mac), other in zip(ends, reversed(ends), strict=True):
            host.sh(f"""ip link set lo up; ip link set {name} address {mac} addrgenmode none up
                ip address add {address}/24 dev {name}
                ip neighbour add {other[2]} lladdr {other[3]} dev {name}""")
        self.tap = self.far.socket(socket.AF_PACKET, socket.SOCK_RAW, ("far", 3))
        self.tap.setsockopt(263, 8, 1)  # PACKET_AUXDATA

    def prefix(self, lacks="", preload=()):
        """`preload` names further doubles."""
        doubles = [BUILD / f"tests/lib{name}-double.so" for name in ("verbs", *preload)]
        return [
            *self.near.prefix,
            "env",
            "LD_PRELOAD=" + ":".join(str(double) for double in doubles if double.exists()),
            f"DOUBLE_DIR={self.folder}",
            f"DOUBLE_LACKS={lacks}",
        ]

    def launch(self, *parts, lacks="", preload=()):
        return self.enter_context(Launch(*parts, prefix=self.prefix(lacks, preload)))

    def send(self, engine, payloads, port=4096, source=0):
        """As a peer of that engine would, through the far host's kernel."""
        kind = socket.SOCK_STREAM if engine == "tcp" else socket.SOCK_DGRAM
        peer = self.far.socket(kind=kind, bind=(FAR, source))
        if engine == "tcp":
            peer.connect((NEAR, port))
            peer.sendall(b"".join(payloads))
        for i, payload in enumerate(payloads if engine != "tcp" else []):
            peer.sendto(payload, (NEAR, port))
            time.sleep(0.002 * (i % 50 == 49))
        peer.close()

    def inject(self, frames):
        for frame in frames:
            self.tap.send(frame)

    def captured(self):
        """What the near host has sent, with the VLAN tags that the kernel took off."""
        self.tap.settimeout(0.3)
        with contextlib.suppress(TimeoutError):
            while True:
                frame, extras, _, address = self.tap.recvmsg(65536, 128)
                status, tag, kind = struct.unpack("I12xHH", extras[0][2])
                if address[2] != socket.PACKET_OUTGOING:
                    yield (
                        frame[:12] + struct.pack(">HH", kind, tag) * bool(status & 16) + frame[12:]
                    )

    def decoded(self, *fields):
        return tshark(wire.pcap(self.folder / "sent.pcap", self.captured()), *fields)


def tshark(capture, *fields, options=()):
    checks = ["-oip.check_checksum:TRUE", "-oudp.check_checksum:TRUE", *options]
    command = ["tshark", "-r", capture, *checks, "-Tfields", *(f"-e{field}" for field in fields)]
    text = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    return [line.split("\t") for line in text.splitlines()]
