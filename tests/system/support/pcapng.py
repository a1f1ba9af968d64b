"""Builds the blocks of pcapng files."""

import struct

import wire


class Section:
    """Its methods give blocks in its byte order."""

    def __init__(self, order="<"):
        self.order = order

    def pack(self, layout, *numbers):
        return struct.pack(self.order + layout, *numbers)

    def block(self, kind, body):
        length = self.pack("I", len(padded(body)) + 12)
        return self.pack("I", kind) + length + padded(body) + length

    def option(self, code, value):
        return self.pack("HH", code, len(value)) + padded(value)

    def header(self, options=b"", version=(1, 0)):
        return self.block(0x0A0D0D0A, self.pack("IHHq", 0x1A2B3C4D, *version, -1) + options)

    def interface(self, link=wire.ETHERNET, snap=0, resolution=None, offset=None):
        options = self.option(2, b"eth10")
        if resolution is not None:
            options += self.option(9, bytes([resolution]))
        if offset is not None:
            options += self.option(14, self.pack("q", offset))
        return self.block(1, self.pack("HHI", link, 0, snap) + options + bytes(4))

    def timed(self, frame, ticks, snap):
        kept = frame[:snap]
        return self.pack("4I", *divmod(ticks, 2**32), len(kept), len(frame)) + padded(kept)

    def enhanced(self, frame, interface=0, ticks=0, snap=None, options=b""):
        return self.block(6, self.pack("I", interface) + self.timed(frame, ticks, snap) + options)

    def obsolete(self, frame, interface=0, ticks=0, snap=None):
        return self.block(2, self.pack("HH", interface, 7) + self.timed(frame, ticks, snap))

    def simple(self, frame, snap=None):
        return self.block(3, self.pack("I", len(frame)) + frame[:snap])

    def others(self):
        """Names, statistics, a vendor's block and one of a type that nobody has defined."""
        statistics = self.block(5, bytes(12))
        return (
            self.block(4, bytes(4))
            + statistics
            + self.block(0xBAD, b"vendor")
            + self.block(0x80000123, b"")
        )


def padded(data):
    return data + bytes(-len(data) % 4)
