"""The rules of docs/cudareorder.md as plainly as they can be written, to compare the tracker with.

A packet is (counter, place, lane, samples); its place is None unless a field numbers frames.
"""

from collections import Counter, namedtuple
from fractions import Fraction
from math import floor

Position = namedtuple("Position", "frame slot counter")
Held = namedtuple("Held", "packet position fate")
BEHIND = ("late", "duplicate")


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
        rounded_off = 1 - Fraction(1, self.step.denominator) if self.step > 1 else 0
        slot = floor((self.first + rounded_off) / self.step)
        self.first_slot = 0 if self.origin == "first" else slot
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
        for packet, at, fate in self.held:
            if fate != "stray" and self.fate(at) == "placed":
                self.place(packet, at)
            else:
                self.counters[fate if fate == "stray" else self.fate(at)] += 1
        self.held = []

    def behind(self):
        return sum(held.fate in BEHIND for held in self.held)

    def continues_through_a_hole(self, at):
        def rank(frame, slot):
            return frame * self.places + slot // self.lanes

        front = rank(self.newest, max(self.open.get(self.newest, [0])))
        return (
            self.behind() >= 4
            and len(self.held) < 2 * self.behind()
            and 0 <= rank(*at[:2]) - rank(*self.held[-1].position[:2]) <= 4
            and rank(*at[:2]) < front
        )

    def weigh(self, packet):
        at = self.locate(packet)
        fate = self.fate(at)
        if self.held:
            last = self.held[-1]
            agrees = abs(at.frame - last.position.frame) <= self.window
            if at[:2] == last.position[:2]:
                self.counters["duplicate" if fate == "placed" else fate] += 1
                return False
            if last.fate == "stray" and agrees and at.frame > self.newest:
                self.jump(last.packet, packet)
                return False
            if fate == "placed" and agrees and self.continues_through_a_hole(at):
                self.held.append(Held(packet, at, fate))
                return False
            if not (fate in BEHIND and agrees and last.fate != "stray"):
                self.give_up()
        if self.fate(at) == "placed":
            self.place(packet, at)
            return False
        self.held.append(Held(packet, at, self.fate(at)))
        return self.behind() >= self.resync_after

    def feed(self, packet):
        if self.open is None:
            self.begin(packet)
        if self.weigh(packet):
            again, self.held = self.held, []
            self.restart(again[0].packet)
            for held in again:
                self.weigh(held.packet)

    def end(self):
        self.give_up()
        self.leave_all()
