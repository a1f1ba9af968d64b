"""Seeded instruments, and the things that happen to their streams.

Every packet's samples say where they belong, so a recording can be judged against what was sent.
Nothing here knows how cudareorder decides.
"""

import random
import struct
from dataclasses import dataclass, replace

# The counter or frame number, the place in a numbered frame, the lane, and a byte for match.
HEADER = struct.Struct("<QHBB")
# The sensor, its run, the lane, the place in the run, and the samples lost between packets so far.
TRUTH = struct.Struct("<BBBxII")
SECOND = 10**6
SIZE = 24


@dataclass
class Packet:
    time: float  # In microseconds.
    run: int
    lane: int
    slot: int
    sensor: int = 1
    sender: int = 1
    slip: int = 0
    counter_error: int = 0
    size: int = SIZE
    matches: bool = True
    is_owed: bool = True  # A recorder can be expected to keep it.


class Instrument:
    def __init__(self, rng):
        self.rng = rng
        self.lanes = rng.choice([1, 1, 2, 3, 8])
        self.packets = []
        self.events = []
        self.settings = {}
        self.bases = {}
        self.is_pattern = False  # All runs have the same bytes.
        self.has_loss = False  # A sample was lost, or cannot be in the recording.
        self.may_be_called_loss = False
        self.can_count_loss = True
        self.last_sender = 1
        self.inputs = 1  # A packet goes to the input that its lane leaves when divided by this.

    def new_sender(self):
        self.last_sender += 1
        return self.last_sender

    def payload(self, packet):
        run = 0 if self.is_pattern else packet.run
        truth = TRUTH.pack(packet.sensor, run, packet.lane, packet.slot, packet.slip)
        samples = truth + random.Random(truth).randbytes(packet.size - TRUTH.size)
        return HEADER.pack(*self.counters(packet), packet.lane, not packet.matches) + samples

    def properties(self):
        lanes = {"lane": "u8@10", "lanes": f"0-{self.lanes - 1}"} if self.lanes > 1 else {}
        common = {"payload-offset": HEADER.size, "packets-per-frame": self.places}
        return common | lanes | self.settings

    def arrivals(self):
        return sorted(self.packets, key=lambda packet: packet.time)

    def some_slot(self):
        """Of the first run, with a stretch of steady stream before and after it."""
        return self.rng.randrange(self.length * 2 // 5, self.length * 3 // 5)

    def delay_from(self, slot, time):
        for packet in self.packets:
            packet.time += time * (packet.run > 0 or packet.slot >= slot)


class Sampler(Instrument):
    """A radio or a microphone: a steady stream, numbered by a counter or a timestamp."""

    def __init__(self, rng):
        super().__init__(rng)
        self.places = rng.choice([1, 4, 50, 128])
        self.period = rng.choice([10, 125, 1000])
        self.length = rng.randrange(900, 1500)
        self.step = rng.choice([1, 1, 500, 552.96])
        self.bits = rng.choice([12, 16, 32, 64] if self.step == 1 else [32, 64])
        self.jitter = rng.choice([0, 1]) if self.step == 500 else 0
        self.unevenness = rng.choice([0, 0.3]) * self.period
        self.settings = {"sequence": f"u64le@0.0-{self.bits - 1}"}
        self.settings["origin"] = rng.choice(["zero", "first"])
        if self.step != 1:
            self.settings["sequence-step"] = rng.choice([self.step, self.step, "auto"])
        self.bases[0] = rng.choice([0, rng.randrange(2**self.bits), 2**self.bits - 300])
        self.add_run(0, 0, self.length)

    def add_run(self, run, start, length, sender=1):
        for slot in range(length):
            for lane in range(self.lanes):
                time = start + (slot + lane / self.lanes / 2) * self.period
                time += self.rng.random() * self.unevenness
                self.packets.append(Packet(time, run, lane, slot, sender=sender))

    def counters(self, packet):
        jitter = self.jitter and random.Random(packet.slot).randrange(2)
        ticks = int((packet.slot + packet.counter_error) * self.step) + packet.slip + jitter
        return (self.bases[packet.run] + ticks) % 2**self.bits, 0


class Imager(Instrument):
    """A detector whose numbered images come in a rush after each trigger. Lanes are its modules."""

    def __init__(self, rng):
        super().__init__(rng)
        self.places = rng.choice([1, 2, 16, 128])
        self.bits = rng.choice([16, 32, 64])
        self.period = rng.choice([2, 20])
        self.rest = rng.choice([500, 10_000, 200_000])
        self.unevenness = rng.choice([0, 2]) * self.rest
        self.step = 1
        self.length = max(rng.randrange(400, 900) // self.places, 12) * self.places
        self.settings = {"frame": f"u64le@0.0-{self.bits - 1}", "sequence": "u16le@8"}
        self.bases[0] = rng.choice([0, 1, 5000])
        self.add_run(0, 0, self.length)

    def add_run(self, run, start, length, sender=1):
        for slot in range(length):
            if slot and slot % self.places == 0:
                start += self.rest + self.rng.random() * self.unevenness
            for lane in range(self.lanes):
                time = start + (slot + lane / self.lanes / 2) * self.period
                self.packets.append(Packet(time, run, lane, slot, sender=sender))

    def counters(self, packet):
        frame, place = divmod(packet.slot, self.places)
        ticks = int((frame + packet.counter_error) * self.step)
        return (self.bases[packet.run] + ticks) % 2**self.bits, place


# What the sensor does.


def restart(it):
    """More runs, however short, each of which counts from the same value or from a lower one."""
    rng, unit = it.rng, it.places if isinstance(it, Imager) else 1
    it.is_pattern = it.events == ["restart"] and rng.random() < 0.4
    is_sudden = it.events == ["restart"] and not it.is_pattern and rng.random() < 0.3
    has_new_port = rng.random() < 0.3 and not is_sudden and "redundant" not in it.events
    for run in range(1, rng.choice([2, 2, 6])):
        silence = it.period if is_sudden else rng.choice([2, 60]) * SECOND
        length = rng.choice([1, 3, 30, it.length // unit + 20]) * unit + (unit == 1) * 3
        length += it.places * is_sudden
        it.bases[run] = it.bases[0]
        start = max(packet.time for packet in it.packets) + silence
        it.add_run(run, start, length, it.new_sender() if has_new_port else 1)
    it.may_be_called_loss |= isinstance(it, Sampler)
    it.can_count_loss = False


def pause(it):
    """The sensor stops, and goes on with the next count."""
    slot = it.some_slot()
    if isinstance(it, Imager):
        it.delay_from(slot // it.places * it.places, it.rng.choice([1, 100]) * SECOND)
    else:
        longest = 2**it.bits / it.step * it.period / 3
        it.delay_from(slot, min(it.rng.choice([0.2, 3, 100]) * SECOND, longest))


def leave_out(it, slot, count):
    """The sensor goes on sampling, and none of so many slots arrives."""
    frames = count // it.places
    time = count * it.period + (frames * it.rest if isinstance(it, Imager) else 0)
    it.delay_from(slot, time)
    for packet in it.packets:
        packet.slot += count * (packet.run == 0 and packet.slot >= slot)


def outage(it):
    if isinstance(it, Imager):
        count = it.rng.choice([1, 5, 70, 1000]) * it.places
    else:
        turn = 2**it.bits if it.bits <= 16 else 50_000
        count = it.rng.choice([3, 300, turn // 2 + 9, turn - 40, turn, turn + 7, 2 * turn + 100])
        # After a mere burst, whole turns of the counter would look like a pause.
        count += 50 * (count % turn < 45 and it.period < 1000)
        it.may_be_called_loss = True
        it.can_count_loss &= it.bits > 16 or not it.unevenness
    it.can_count_loss &= it.settings.get("sequence-step") != "auto"
    leave_out(it, it.some_slot() // it.places * it.places, count)
    it.has_loss = True


def sparse(it):
    """Slots are left out on purpose."""
    it.settings["sparse"] = "true"
    it.packets = [packet for packet in it.packets if packet.slot % 100 < 70]


def off_grid(it):
    """Some samples are lost between two packets."""
    if not isinstance(it, Sampler) or it.step == 1:
        return
    slot, slip = it.some_slot(), it.rng.choice([7, 200, 260, 499 - 30, 3 * 500 + 200])
    it.delay_from(slot, slip / it.step * it.period)
    for packet in it.packets:
        packet.slip += slip * (packet.run == 0 and packet.slot >= slot)
    it.has_loss, it.can_count_loss = True, False


def wrong_clock(it):
    """One lane's counter is far off, from the start or from some time on."""
    if it.lanes < 3 or it.bits < 32:
        return
    lane, slot = it.rng.randrange(it.lanes), it.rng.choice([0, it.some_slot()])
    error = it.rng.choice([1, -1]) * it.rng.choice([200_000, 1_000_000])
    for packet in it.packets:
        if packet.lane == lane and (packet.slot >= slot or packet.run):
            packet.counter_error, packet.is_owed = error, False
    it.has_loss, it.can_count_loss = True, False


def size_change(it):
    """From some frame on, the packets are longer."""
    slot = it.some_slot() // it.places * it.places
    for packet in it.packets:
        packet.size = 40 if packet.slot >= slot else packet.size
    it.may_be_called_loss, it.can_count_loss = True, False


def stops_matching(it):
    it.settings["match"] = "u8@11=0"
    slot = it.some_slot()
    for packet in it.packets:
        if packet.slot >= slot or packet.run:
            packet.matches = packet.is_owed = False
    it.has_loss, it.can_count_loss = True, False


def handover(it):
    """The sender opens a new socket, and goes on."""
    slot, sender = it.some_slot(), it.new_sender()
    for packet in it.packets:
        packet.sender = sender if packet.slot >= slot and packet.run == 0 else packet.sender


def shared(it):
    """Each lane has its own sender, or several senders take turns."""
    senders, by_lane = [it.new_sender() for _ in range(8)], it.rng.random() < 0.5
    for packet in it.packets:
        packet.sender = senders[packet.lane if by_lane else packet.slot % 3]


# What the network does.


def loss(it):
    """Never at a run's ends, where nobody could see it."""
    last = {packet.run: packet.slot for packet in it.packets}
    kept = [
        packet
        for packet in it.packets
        if not 12 < packet.slot < last[packet.run] - 12 or it.rng.random() > 0.02
    ]
    it.has_loss |= len(kept) < len(it.packets)
    it.packets = kept


def skew(it):
    """One lane's path is longer."""
    lane, delay = it.rng.randrange(it.lanes), it.rng.choice([5, 40, 200]) * it.period
    for packet in it.packets:
        packet.time += delay * (packet.lane == lane)


def shuffle(it):
    """Packets that are sent within a few milliseconds change places."""
    spread = it.rng.choice([2, 10, 40]) * min(it.period, 200)
    for packet in it.packets:
        packet.time += it.rng.random() * spread


def copies(it):
    for packet in it.rng.sample(it.packets, len(it.packets) // 30):
        delay = it.rng.choice([0.1, 3, 30]) * it.period
        it.packets.append(replace(packet, time=packet.time + delay))


def redundant(it):
    """A second path brings everything again. Each path loses some packets that the other brings."""
    rng, first = it.rng, it.packets
    sender, delay = it.new_sender(), rng.choice([0.5, 30, 150]) * it.period
    second = [replace(p, sender=p.sender + 50 + sender, time=p.time + delay) for p in first]
    fates = [rng.choices([0, 1, 2], [96, 2, 2])[0] * (packet.slot > 12) for packet in first]
    it.packets = [packet for packet, fate in zip(first, fates, strict=True) if fate != 1]
    it.packets += [packet for packet, fate in zip(second, fates, strict=True) if fate != 2]


def rival(it):
    """Another sensor with the same counters joins, a little before or after the first."""
    sender, delay = it.new_sender() + 100, it.rng.choice([-20, -0.2, 0.2, 20]) * it.period
    slot = it.rng.choice([40, it.some_slot()]) if it.events == ["rival"] else 40
    others = {(p.lane, p.slot): p for p in it.packets if p.run == 0 and p.slot >= slot}
    it.packets += [
        replace(packet, sensor=2, sender=sender, time=packet.time + delay, is_owed=False)
        for packet in others.values()
    ]
    it.has_loss = True


def strays(it):
    """A few packets have a counter that is far too high."""
    far = min(it.rng.choice([700, 5000, 10**6]), 2**it.bits // 3)
    for packet in it.rng.sample([p for p in it.packets if p.run == 0 and p.slot > 40], 3):
        it.packets.append(
            replace(packet, sensor=3, counter_error=far, time=packet.time + 0.1, is_owed=False)
        )
    it.has_loss = True


def straggler(it):
    """One packet takes seconds longer than the others."""
    slot = it.some_slot()
    packet = next(packet for packet in it.packets if packet.slot >= slot and packet.run == 0)
    last = max(packet.time for packet in it.packets if packet.run == 0)
    packet.time, packet.is_owed = min(packet.time + 3 * SECOND, last - 5 * it.period), False
    it.may_be_called_loss, it.can_count_loss = True, False


def odd_first(it):
    """Reports of another size come before the data."""
    for i in range(it.rng.choice([1, 3])):
        time = -it.rng.choice([1, 5000]) * (i + 1)
        it.packets.append(Packet(time, 0, 0, 7777 + i, sensor=4, size=13, is_owed=False))
    it.has_loss = True


# In the order in which they act on a stream.
EVENTS = [
    *(restart, sparse, outage, pause, off_grid, wrong_clock, size_change, stops_matching),
    *(handover, shared, loss, skew, redundant, shuffle, copies, straggler, rival, strays),
    odd_first,
]
# These are not combined, because one hides the other or leaves more than one right result.
AMBIGUOUS = [
    {sparse, outage},
    {sparse, off_grid},
    {sparse, loss},
    {sparse, wrong_clock},
    {outage, pause},
    {outage, straggler},
    {outage, stops_matching},
    {outage, size_change},
    {size_change, restart},
    {size_change, redundant, off_grid},
    {size_change, rival},
    {size_change, straggler},
    {size_change, stops_matching},
    {handover, shared},
    {stops_matching, straggler},
]


# Other ways to receive the same instrument. Each returns whether it suits that instrument.


def by_inputs(it, rng):
    """Each lane, or each of a few groups of lanes, has a capture of its own."""
    it.inputs = rng.choice([2, it.lanes])
    if it.inputs == it.lanes and rng.random() < 0.5:
        it.settings["lane"] = "pad"
    return it.lanes > 1 and "odd_first" not in it.events


def by_bytes(it, rng):
    """The header gives a place in bytes, and a sampler's packets straddle its frames."""
    if {"size_change", "odd_first"} & set(it.events) or it.step != 1:
        return False
    it.settings["byte-offset"] = it.settings.pop("sequence") + f"*{SIZE}"
    size = it.places * SIZE
    size += rng.choice([0, 1, 10, 100]) * isinstance(it, Sampler)
    it.settings["frame-size"] = size * it.lanes
    return True


def by_steps(it, rng):
    """A timestamp numbers the images."""
    if not isinstance(it, Imager) or it.bits < 32:
        return False
    it.step = rng.choice([7, 1501.5]) if it.bits == 64 or "wrong_clock" not in it.events else 7
    it.settings["frame-step"] = it.step
    if it.step == 7 and "strays" not in it.events:
        it.settings["frame-step"] = rng.choice([7, "auto"])
    it.bases = {run: base + 2**32 - 5000 for run, base in it.bases.items()}
    return True


WAYS = {"inputs": by_inputs, "bytes": by_bytes, "steps": by_steps}


def simulate(seed):
    """The first seeds have each event alone on each kind of instrument, and later ones several."""
    rng = random.Random(seed)
    it = (Sampler, Imager)[seed % 2](rng)
    chosen = {EVENTS[seed // 2 % len(EVENTS)]}
    if seed >= 4 * len(EVENTS):
        chosen |= set(rng.sample(EVENTS, rng.choice([0, 1, 1, 2])))
    while any(pair <= chosen for pair in AMBIGUOUS):
        chosen.remove(rng.choice([event for event in EVENTS if event in chosen]))
    events = [event for event in EVENTS if event in chosen]
    it.events = [event.__name__ for event in events]
    for event in events:
        event(it)
    return it
