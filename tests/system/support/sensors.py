"""Packets made to the formats of sensors, and what they carry."""

import random
import struct

import wire


def jungfrau(images, first=7, module=0):
    """The bunch id is 2^60 more than the frame's number, and the modules' clocks differ."""
    for number, image in enumerate(images, first):
        for place in range(128):
            fields = number, 10, place, 2**60 + number, number * 5000 + module, module
            yield struct.pack("<QIIQQH12xBB", *fields, 3, 2) + image[place * 8192 :][:8192]


def chdr(samples, length, first_tick, ticks=1):
    """Packets of `length` I/Q pairs each, with `ticks` from one pair to the next."""
    for count, start in enumerate(range(0, len(samples) // 4, length)):
        body = samples[4 * start : 4 * (start + length)]
        fields = 3, 16 + len(body), count, 7 << 5, first_tick + start * ticks
        yield struct.pack("<HHHBxQ", *fields) + body


def difi_data(count, picoseconds, samples):
    fields = 0xE0 | count % 16, 7 + len(samples) // 4, *divmod(picoseconds, 10**12)
    return struct.pack(">BBH12xIQ", 0x18, *fields) + samples


def difi_context(picoseconds, frequency, rate, bits=8):
    head = struct.pack(">BBH12xIQI", 0x49, 0xE0, 27, *divmod(picoseconds, 10**12), 0xFBB98000)
    return head + struct.pack(">20xQ16xQ16xI4x", frequency << 20, rate << 20, bits - 1)


def gvsp(block, image, width, height, pixel_format, payload, is_extended=False):
    """An image's leader, data and trailer."""
    leader = struct.pack(">2xH8xIII12x", 1, pixel_format, width, height)
    data = [(3, image[i : i + payload]) for i in range(0, len(image), payload)]
    trailer = struct.pack(">2xHI", 1, height)
    for number, (kind, body) in enumerate([(1, leader), *data, (2, trailer)]):
        if is_extended:
            yield struct.pack(">4xB3xQI", 0x80 | kind, block, number) + body
        else:
            yield struct.pack(">2xHI", block, kind << 24 | number) + body


def oran_sections(frames, sections, block_size=28, antennas=(0, 1), is_sent=lambda symbol: True):
    """Ethernet frames of uplink IQ at 30 kHz, with a packet for each (first block, blocks)."""
    noise, count = random.Random(2), 0
    for symbol in filter(is_sent, range(frames * 280)):
        when = symbol // 280, symbol // 28 % 10 << 12 | symbol // 14 % 2 << 6 | symbol % 14
        for first, blocks in sections:
            for antenna in antennas:
                # Each block begins with its exponent.
                samples = b"".join(
                    bytes([noise.randrange(8)]) + noise.randbytes(block_size - 1)
                    for _ in range(blocks)
                )
                fields = 12 + len(samples), antenna, count % 256, 0x80, 0x10, *when
                head = struct.pack(">BxHHBBBBHI", 0x10, *fields, 1 << 20 | first << 8 | blocks)
                yield wire.ethernet(head + samples, 0xAEFE), samples
            count += 1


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
