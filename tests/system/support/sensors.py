"""Packets made to the formats of sensors, and what they carry."""

import random
import struct

import wire


def jungfrau(images, first=7):
    for number, image in enumerate(images, first):
        for place in range(128):
            head = struct.pack("<QII8xQHHH8xBB", number, 10, place, number * 5000, 0, 0, 0, 3, 2)
            yield head + image[place * 8192 :][:8192]


def oran(frames, antennas=4, first=254):
    """Ethernet frames of uplink IQ at 30 kHz, each with its samples."""
    noise = random.Random(1)
    for symbol in range(first * 280, (first + frames) * 280):
        when = symbol // 28 % 10 << 12 | symbol // 14 % 2 << 6 | symbol % 14
        for antenna in range(antennas):
            samples = noise.randbytes(4 * 28)
            fields = 12 + len(samples), antenna, symbol % 256, 0x80, 0x10, symbol // 280 % 256, when
            head = struct.pack(">BxHHBBBBHI", 0x10, *fields, 1 << 20 | 4)
            yield wire.ethernet(head + samples, 0xAEFE, tags=[0x8100]), samples


def counted(count, size=64, seed=0, first=0):
    """As the simulator's, with noise for samples."""
    noise = random.Random(seed)
    return [struct.pack(">I4x", first + i) + noise.randbytes(size) for i in range(count)]


def samples(packets, header=8):
    return b"".join(packet[header:] for packet in packets)
