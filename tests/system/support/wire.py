"""Builds frames and capture files. The addresses are those kept for documentation."""

import socket
import struct

ETHERNET, NULL, RAW, LOOP, COOKED, COOKED2 = 1, 0, 101, 108, 113, 276
IPV4, IPV6, UDP = 0x0800, 0x86DD, 17


def udp(payload, source=1000, destination=2000):
    return struct.pack(">HHHH", source, destination, 8 + len(payload), 0) + payload


def ipv4(body, source="192.0.2.1", options=b"", ident=1, offset=0, more=False, protocol=UDP):
    size = 20 + len(options)
    flags = offset // 8 | more << 13
    head = struct.pack(">BxHHHBBxx", 0x40 | size // 4, size + len(body), ident, flags, 64, protocol)
    return head + socket.inet_aton(source) + socket.inet_aton("192.0.2.9") + options + body


def ipv6(body, source="2001:db8::1", following=UDP):
    addresses = (socket.inet_pton(socket.AF_INET6, a) for a in (source, "2001:db8::9"))
    return struct.pack(">IHBB", 6 << 28, len(body), following, 64) + b"".join(addresses) + body


def ipv6_fragment(body, offset, more, ident=1):
    return ipv6(struct.pack(">BxHI", UDP, offset | more, ident) + body, following=44)


def ethernet(body, kind=IPV4, tags=()):
    """Padded to the least size, as on a real wire."""
    tagged = b"".join(struct.pack(">HH", tag, 7) for tag in tags)
    return (b"\2" * 12 + tagged + struct.pack(">H", kind) + body).ljust(60, b"\xee")


def frame(payload, **ports):
    return ethernet(ipv4(udp(payload, **ports)))


def cooked(body, kind):
    return struct.pack(">HHH8sH", 0, 1, 6, b"", kind) + body


def cooked2(body, kind):
    return struct.pack(">HxxIHBB8s", kind, 1, 1, 0, 6, b"") + body


# Each gives its link type, and what puts its header before an IP packet.
LINKS = {
    "ethernet": (ETHERNET, ethernet),
    "vlan": (ETHERNET, lambda body, kind: ethernet(body, kind, [0x8100])),
    "qinq": (ETHERNET, lambda body, kind: ethernet(body, kind, [0x88A8, 0x8100])),
    "cooked": (COOKED, cooked),
    "cooked2": (COOKED2, cooked2),
    "raw": (RAW, lambda body, _: body),
    "null": (NULL, lambda body, kind: struct.pack("<I", 2 if kind == IPV4 else 30) + body),
    "loop": (LOOP, lambda body, kind: struct.pack(">I", 2 if kind == IPV4 else 24) + body),
}


def pcap(path, frames, link=ETHERNET, times=None, snap=262144, order="<"):
    """`times` are in seconds; by default the frames are a microsecond apart."""
    parts = [struct.pack(order + "IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, link)]
    for i, data in enumerate(frames):
        seconds, micro = divmod(round(times[i] * 1e6) if times else i, 10**6)
        sizes = len(data[:snap]), len(data)
        parts += [struct.pack(order + "IIII", 1700000000 + seconds, micro, *sizes), data[:snap]]
    path.write_bytes(b"".join(parts))
    return path


def internet_sum(data):
    """From 1 to 0xFFFF."""
    return int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF or 0xFFFF


def pseudo_sum(packet, length):
    """Of the pseudo-header for that IP packet."""
    addresses = packet[12:20] if packet[0] >> 4 == 4 else packet[8:40]
    return internet_sum(addresses + struct.pack(">HH", UDP, length))


def with_checksum(datagram, value):
    return datagram[:6] + struct.pack(">H", value) + datagram[8:]


def checksummed(datagram, within=None):
    """For the addresses of the IP packet `within`, or else the default IPv4 ones."""
    total = pseudo_sum(within or ipv4(b""), len(datagram)) + internet_sum(datagram)
    return with_checksum(datagram, -total % 0xFFFF or 0xFFFF)


def unfilled(datagram, within=None):
    """As a host hands it to a NIC that completes checksums."""
    return with_checksum(datagram, pseudo_sum(within or ipv4(b""), len(datagram)))


def sealed(packet):
    """An IPv4 packet with its header checksum, without which a kernel drops it."""
    return packet[:10] + struct.pack(">H", -internet_sum(packet[:20]) % 0xFFFF) + packet[12:]


def toeplitz(source, destination, *ports):
    """With the key of Microsoft's specification of RSS."""
    key = 0x6D5A56DA255B0EC24167253D43A38FB0
    data = socket.inet_aton(source) + socket.inet_aton(destination) + struct.pack(">HH", *ports)
    bits, result = int.from_bytes(data, "big"), 0
    for i in range(96):
        result ^= (key >> 96 - i & 0xFFFFFFFF) * (bits >> 95 - i & 1)
    return result


assert toeplitz("66.9.149.187", "161.142.100.80", 2794, 1766) == 0x51CCC178
