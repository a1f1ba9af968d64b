"""The rules of docs/cudareorder.md as plainly as they can be written, to compare the tracker with.

A packet is (counter, place, lane, samples); its place is None unless a field numbers frames.
"""

from collections import Counter, namedtuple
from fractions import Fraction
from math import floor

Position = namedtuple("Position", "frame slot counter")
Held = namedtuple("Held", "packet position fate")


class Model:
    def __init__(self, places, lanes, modulus, step, origin, window, max_gap, resync_after):
        self.places, self.lanes, self.modulus, self.step = places, lanes, modulus, Fraction(step)
        self.origin, self.window = origin, window
        self.max_gap, self.resync_after = max_gap, resync_after
        self.counters = Counter()
        self.frames = []  # Of (discont, {slot: samples}).
        self.held = []
        self.open = None

    def begin(self, packet):
        self.first = self.top = packet[0]
        self.first_slot = 0 if self.origin == "first" else floor(self.first / self.step)
        self.oldest = self.newest = self.locate(packet).frame
        self.open, self.any_left = {}, False

    def locate(self, packet):
        counter, place, lane, _ = packet
        ahead = (counter - self.top) % self.modulus
        counter = self.top + (ahead if 2 * ahead <= self.modulus else ahead - self.modulus)
        frame = counter
        if place is None:
            slot = self.first_slot + floor((counter - self.first) / self.step + Fraction(1, 2))
            frame, place = divmod(slot, self.places)
        return Position(frame, place * self.lanes + lane, counter)

    def fate(self, at):
        if at.frame >= self.newest + self.window:
            return "stray"
        if at.frame < self.oldest and (self.any_left or at.frame <= self.newest - self.window):
            return "late"
        return "duplicate" if at.slot in self.open.get(at.frame, ()) else "placed"

    def leave(self):
        slots = self.open.pop(self.oldest, {})
        self.frames.append((not self.any_left, slots))
        self.counters["missing"] += self.places * self.lanes - len(slots)
        self.oldest += 1
        self.any_left = True

    def leave_all(self):
        while self.oldest <= self.newest:
            self.leave()

    def place(self, packet, at):
        self.counters["placed"] += 1
        self.open.setdefault(at.frame, {})[at.slot] = packet[3]
        self.top = max(self.top, at.counter)
        self.oldest, self.newest = min(self.oldest, at.frame), max(self.newest, at.frame)
        while (
            self.oldest <= self.newest - self.window
            or len(self.open.get(self.oldest, ())) == self.places * self.lanes
        ):
            self.leave()

    def restart(self, packet):
        self.leave_all()
        self.counters["resyncs"] += 1
        self.begin(packet)

    def jump(self, *pair):
        self.held = []
        if min(self.locate(packet).frame for packet in pair) - self.newest - 1 > self.max_gap:
            self.restart(pair[0])
            self.oldest = self.newest = min(self.locate(packet).frame for packet in pair)
        for packet, at in sorted(((p, self.locate(p)) for p in pair), key=lambda x: x[1].frame):
            if self.fate(at) in ("placed", "stray"):
                self.place(packet, at)
            else:
                self.counters[self.fate(at)] += 1

    def give_up(self):
        self.counters.update(held.fate for held in self.held)
        self.held = []

    def feed(self, packet):
        if self.open is None:
            self.begin(packet)
        at = self.locate(packet)
        fate = self.fate(at)
        behind = fate in ("late", "duplicate")
        if self.held:
            last = self.held[-1]
            agrees = abs(at.frame - last.position.frame) <= self.window
            if at[:2] == last.position[:2]:
                self.counters[fate] += 1
                return
            if last.fate == "stray" and agrees and at.frame > self.newest:
                self.jump(last.packet, packet)
                return
            if not (behind and agrees and last.fate != "stray"):
                self.give_up()
        if fate == "placed":
            self.place(packet, at)
            return
        self.held.append(Held(packet, at, fate))
        if behind and len(self.held) == self.resync_after:
            again, self.held = self.held, []
            self.restart(again[0].packet)
            for held in again:
                self.feed(held.packet)

    def end(self):
        self.give_up()
        self.leave_all()
