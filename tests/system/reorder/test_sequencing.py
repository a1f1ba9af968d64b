"""Outages, restarts, lanes, senders and timestamps: what is recorded, and the verdict on it."""

import json
import random
import signal
import socket
import struct
import time
from pathlib import Path

import pytest
import sensors
import wire
from launch import Launch, free_port, has, read_frames, wait_until
from launch import run as run_pipeline
from tool import PIPELINES, saved, start

pytestmark = pytest.mark.usefixtures("here")
AUDIO = "sequence=u16be@2 payload-offset=12 packets-per-frame=50"
COUNTED = "sequence=u32be@0 payload-offset=4 packets-per-frame=50"
LANES = "sequence=u32be@0 lane=u8@4 lanes=0-7 payload-offset=5 packets-per-frame=16"


def audio(count, words=6, flags=0x80, skipped=0):
    """RTP, whose samples repeat the count that it would have without wraps."""
    head = struct.pack(">BxHI4x", flags, count % 2**16, (count * 48 + skipped) % 2**32)
    return head + struct.pack(">I", count) * words


def counted(count, mark=0):
    return struct.pack(">III", count % 2**32, count % 2**32, mark)


def in_lane(count, lane):
    return struct.pack(">IB", count % 2**32, lane) + bytes([lane]) * 8


def hexitec(number, mark):
    head = struct.Struct("<QI52x")
    return [
        head.pack(number, 0) + bytes([mark]) * 7680,
        head.pack(number, 1) + bytes([mark]) * 5120,
    ]


def jungfrau(number, mark):
    return list(sensors.jungfrau([bytes([mark]) * 2**20], number))


def every(period, payloads, first=0, sender=1):
    return [(first + i * period, payload, sender) for i, payload in enumerate(payloads)]


def recorder(setup):
    """A shipped pipeline, or one with these settings."""
    if "=" not in setup:
        return (PIPELINES / f"{setup}.pipeline").read_text()
    return f"daqirisrc uri=${{SOURCE}} ! cudareorder {setup} ! filesink-gds location=${{OUT}}"


class Result:
    def __init__(self, tool, out):
        self.stats, self.err = tool.stats("cudareorder"), tool.err
        self.loss = self.stats["loss"]
        assert tool.process.returncode == int(tool.reports[-1]["lost"]), tool.err
        self.frames = read_frames(out)
        self.breaks = [i for i, frame in enumerate(self.frames) if frame.get("discont")][1:]

    def slots(self):
        """The number in the file and the samples of each slot that is filled."""
        for number, frame in enumerate(self.frames):
            size = frame["size"] // frame["slots"]
            for slot in sorted(set(range(frame["slots"])) - frame["empty"]):
                yield number * frame["slots"] + slot, frame["data"][slot * size :][:size]

    def counts(self):
        return [int.from_bytes(samples[:4], "big") for _, samples in self.slots()]


def capture(timed):
    timed = sorted(timed, key=lambda packet: packet[0])
    frames = [
        wire.ethernet(wire.ipv4(wire.udp(payload), f"192.0.2.{sender}"))
        for _, payload, sender in timed
    ]
    return wire.pcap(Path("in.pcap"), frames, times=[packet[0] for packet in timed])


@pytest.fixture
def play(path):
    """Records packets of (seconds, payload, sender) from a capture, with --fail-on-loss."""

    def play(setup, timed, out="out.raw", **variables):
        backend, memory = path
        text = recorder(setup).replace(
            "! cudareorder", f"! cudareorder backend={backend['backend']}"
        )
        text = text.replace("daqirisrc uri", f"daqirisrc memory={memory['memory']} uri")
        tool = start(saved(text), "--fail-on-loss", SOURCE=capture(timed), OUT=out, **variables)
        with tool:
            tool.process.wait()
        return Result(tool, out)

    return play


class Live:
    def __init__(self, setup, *options):
        self.port = free_port()
        link = f"udp://127.0.0.1:{self.port}"
        self.tool = start(
            saved(recorder(setup)), "--fail-on-loss", *options, SOURCE=link, OUT="out.raw"
        )
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)

    def __enter__(self):
        self.tool.running()
        return self

    def __exit__(self, *_):
        self.socket.close()
        self.tool.__exit__()

    def send(self, payloads):
        for i, payload in enumerate(payloads):
            self.socket.sendto(payload, ("127.0.0.1", self.port))
            if i % 8 == 7:
                time.sleep(0.001)

    def await_frames(self, count):
        index = Path("out.raw.index.jsonl")
        wait_until(lambda: index.exists() and index.read_text().count('"holes"') >= count)

    def finish(self):
        self.tool.terminate()
        self.tool.process.wait()
        return Result(self.tool, "out.raw")


@pytest.mark.parametrize("lost", [3000, 40_000, 65_000, 65_536, 66_000, 2 * 65_536 + 5])
@pytest.mark.parametrize("setup", [AUDIO, "rtp-audio"], ids=["counter", "shipped"])
def test_an_outage_is_counted_through_wraps(play, setup, lost):
    sent = [*range(2000), *range(2000 + lost, 4000 + lost)]
    result = play(setup, [(count / 1000, audio(count), 1) for count in sent])
    assert result.counts() == sent
    assert result.loss["missing"] == lost
    assert result.breaks == ([40] if lost > 64 * 50 else [])
    assert result.frames[-1]["index"] == sent[-1] // 50


def test_an_outage_of_one_turn_of_a_narrow_counter(play):
    sent = [*range(200), *range(216, 400)]
    timed = [(count * 720e-6, counted(count), 1) for count in sent]
    result = play(f"{COUNTED} sequence=u8@3.0-3 packets-per-frame=4", timed)
    assert ([number for number, _ in result.slots()], result.loss) == (sent, {"missing": 16})


@pytest.mark.parametrize("counter", ["u32be@0", "u32be@0 origin=first", "u16be@2"])
def test_sigmf_has_the_true_position_after_a_long_outage(play, counter):
    timed = [(n / 1000, counted(n), 1) for n in [*range(66_000), *range(76_000, 76_500)]]
    settings = f"{COUNTED} sequence={counter} input-format=s32le complex=true"
    assert play(settings, timed, "out.sigmf-data").loss == {"missing": 10_000, "resyncs": 1}
    captures = json.loads(Path("out.sigmf-meta").read_text())["captures"]
    assert [each["core:global_index"] for each in captures] == [0, 76_000]


def test_wraps_that_cannot_be_counted_are_a_break(play):
    timed = every(1e-3, map(audio, range(300))) + every(1e-3, map(audio, range(300, 600)), 86_400)
    result = play(f"{AUDIO} input-format=s16be", timed, "out.sigmf-data")
    assert (result.counts(), result.breaks, result.loss) == ([*range(600)], [6], {"resyncs": 1})
    assert "cannot be counted" in result.err
    captures = json.loads(Path("out.sigmf-meta").read_text())["captures"]
    assert ["core:global_index" in each for each in captures] == [True, False]


def test_a_pause_changes_nothing(play):
    timed = every(1e-3, map(audio, range(520))) + every(1e-3, map(audio, range(520, 1000)), 9)
    result = play(AUDIO, timed)
    assert (result.counts(), result.breaks, result.loss) == ([*range(1000)], [], {})


@pytest.mark.parametrize("runs", [(30, 30, 30), (10,) * 10, (30, 100), (1, 1, 1), (1, 5, 2)])
@pytest.mark.parametrize("kind", ["data", "pattern", "new ports", "no silence"])
def test_a_scan_is_recorded_whole_and_is_no_loss(play, runs, kind):
    timed, marks = [], []
    for run, count in enumerate(runs):
        marks += [1 if kind == "pattern" else run + 1] * count
        packets = [packet for number in range(count) for packet in hexitec(number, marks[-1])]
        first = len(timed) * 5e-5 if kind == "no silence" else run * 60
        timed += every(5e-5, packets, first, run + 1 if kind == "new ports" else 1)
    result = play("hexitec", timed)
    assert [frame["data"] for frame in result.frames] == [bytes([m]) * 12800 for m in marks]
    assert result.breaks == [sum(runs[:i]) for i in range(1, len(runs))]
    assert result.loss == {}
    has(result.stats, resyncs=len(runs) - 1, new_runs=len(runs) - 1)


def test_a_narrow_frame_number_that_starts_again_invents_no_frames(play):
    run = [bytes([number]) + b"data" for number in range(200)]
    timed = every(0.01, run) + every(0.01, [packet[:1] + b"more" for packet in run], 60.333)
    result = play("frame=u8@0 payload-offset=1 packets-per-frame=1", timed)
    assert (len(result.frames), result.breaks, result.loss) == (400, [200], {})


@pytest.mark.parametrize(
    ("first", "second"),
    [(slice(3, 128), slice(128)), (slice(60), slice(70, 128)), (slice(3, 128), slice(3))],
)
def test_two_exposures_never_share_an_image(play, first, second):
    one, other = jungfrau(1, 1)[first], jungfrau(1, 2)[second]
    result = play("jungfrau", every(1e-5, one) + every(1e-5, other, 2))
    found = [(number // 128, samples[0]) for number, samples in result.slots()]
    assert found == [(0, 1)] * len(one) + [(1, 2)] * len(other)


@pytest.mark.parametrize("restart", [4e-4, 60])
def test_a_restart_does_not_fill_the_holes_before_the_join(play, restart):
    timed = every(1e-6, (counted(n, 1) for n in range(500, 900)))
    timed += every(1e-6, (counted(n, 2) for n in range(2048)), restart)
    result = play(f"{COUNTED} packets-per-frame=1024", timed)
    found = [(number, samples[-1]) for number, samples in result.slots()]
    assert found == [(n, 1) for n in range(500, 900)] + [(n, 2) for n in range(1024, 3072)]


@pytest.mark.parametrize("error", [100, 10_000, 2**30, -10_000])
@pytest.mark.parametrize("lane", [0, 7])
def test_a_lane_with_a_wrong_clock_harms_no_other(play, lane, error):
    packets = [
        in_lane(100_000 + count + error * (each == lane), each)
        for count in range(1600)
        for each in range(8)
    ]
    result = play(LANES, every(1e-5, packets))
    assert sum(samples[0] != lane for _, samples in result.slots()) == 7 * 1600
    if error != 100 and lane:
        assert result.loss["stray"] == 1600
        assert "in lane 7 from 192.0.2.1:1000 are" in result.err


def test_a_lane_whose_clock_is_set_right_comes_back(play):
    wrong = range(1000, 3000)
    packets = [
        in_lane(n + 10**6 * (k == 3 and n in wrong), k) for n in range(4000) for k in range(8)
    ]
    result = play(LANES, every(125e-6, packets))
    assert (result.loss, result.breaks) == ({"stray": 2000, "missing": 2000}, [])


def lagging(lag):
    return [
        ((n + lag * (k == 7)) * 625e-6 + k * 1e-6, in_lane(n, k), 1)
        for n in range(2400)
        for k in range(8)
    ]


@pytest.mark.parametrize("lag", [5, 800])
def test_the_window_waits_for_a_lane_that_lags(play, lag):
    result = play(f"{LANES} packets-per-frame=1", lagging(lag))
    assert (result.stats["placed"], result.stats["missing"], result.loss) == (19200, 0, {})


def test_a_capture_that_cuts_a_lagging_lane_has_no_loss(play):
    timed = [packet for packet in lagging(40) if 0.1 < packet[0] < 1]
    result = play(f"{LANES} packets-per-frame=1", timed)
    assert (result.stats["placed"], result.loss) == (len(timed), {})


def test_a_window_that_is_set_does_not_grow(play):
    result = play(f"{LANES} packets-per-frame=1 window=4", lagging(5))
    assert result.loss["missing"] == result.loss["discarded"] > 2300
    assert "A late packet in lane 7" in result.err


def test_a_lane_that_dies_is_loss(play):
    packets = [in_lane(n, k) for n in range(1600) for k in range(8) if k != 2 or n < 800]
    result = play(LANES, every(1e-6, packets))
    assert result.loss == {"missing": 800}
    assert "all in lane 2" in result.err


@pytest.mark.parametrize(("sender", "offset"), [(2, 30), (2, 0), (1, 30), (1, 0)])
def test_redundant_feeds_in_batches_are_recorded_once(play, sender, offset):
    timed = [(n // 128 * 0.0128, audio(n), 1) for n in range(5000)]
    timed += [((n + offset) // 128 * 0.0128 + 1e-6, audio(n), sender) for n in range(5000)]
    result = play(AUDIO, timed)
    assert (result.counts(), result.loss) == ([*range(5000)], {})


@pytest.mark.parametrize(("packets", "first"), [(50, 850), (5, 1000)])
def test_joining_redundant_feeds_of_which_one_lags(play, packets, first):
    """What the second feed brings from before the start is kept while no frame has left."""
    timed = [(n / 1000, audio(n), 1) for n in range(1000, 4000) if n % 100 != 70]
    timed += [(n / 1000 + 0.1505, audio(n), 2) for n in range(850, 4000)]
    result = play("rtp-audio", timed, PACKETS=packets)
    assert (result.counts(), result.loss) == ([*range(first, 4000)], {})


@pytest.mark.parametrize("lead", [-5e-6, 5e-6, 0.02])
def test_another_sender_fills_no_holes(play, lead):
    own = [n for n in range(2000) if n % 10 != 3]
    timed = [(n / 1000, audio(n), 1) for n in own]
    timed += [(n / 1000 - lead, audio(n)[:12] + b"\xff" * 24, 3) for n in range(33, 2000)]
    result = play("rtp-audio", timed)
    assert (result.counts(), result.loss) == (own, {"missing": 200, "discarded": 1967})
    assert "from 192.0.2.3:1000 conflict with those from 192.0.2.1:1000" in result.err


def test_a_second_sender_takes_over_once_the_first_has_stopped(play):
    timed = every(1e-3, (counted(n, 1) for n in range(1000)))
    timed += every(1e-3, (counted(n, 2) for n in range(4000)), 1e-5, sender=2)
    result = play(COUNTED, timed)
    marks = [samples[-1] for _, samples in result.slots()]
    assert (marks[:1000], set(marks[1000:]), result.breaks) == ([1] * 1000, {2}, [20])
    assert len(marks) > 3900


def test_a_frame_rate_that_is_too_low_is_loss(play):
    packets = [
        struct.pack("<II24x", n // 200, n % 200) + struct.pack(">I", n) * 2 for n in range(600)
    ]
    result = play("vdif", every(0.005, packets), FRAME_RATE=190, THREADS=0)
    assert (result.counts(), result.loss) == ([*range(600)], {"resyncs": 2})


def test_a_conflict_is_loss_and_a_copy_is_not(play):
    packets = list(map(counted, range(200)))
    for extra, loss in (counted(97), {}), (counted(97, 1), {"discarded": 1}):
        result = play(
            COUNTED, every(1e-3, [*packets[:100], extra, *packets[100:]]), f"{len(loss)}.raw"
        )
        assert (result.counts(), result.loss) == ([*range(200)], loss)


def stamped(ticks):
    return [(tick * 1e-6, struct.pack(">QI", 10**6 + tick, i), 1) for i, tick in enumerate(ticks)]


@pytest.mark.parametrize("slip", [3, 200, 300, -100, -400, 1700])
@pytest.mark.parametrize("step", [500, "auto"])
def test_a_timestamp_that_leaves_its_grid_is_a_break(play, step, slip):
    timed = stamped(n * 500 + slip * (n >= 200) for n in range(400))
    result = play(
        f"sequence=u64be@0 sequence-step={step} payload-offset=8 packets-per-frame=20", timed
    )
    assert (result.counts(), result.breaks, result.loss["resyncs"]) == ([*range(400)], [10], 1)


@pytest.mark.parametrize("jitter", [1, 100])
def test_jitter_is_no_break(play, jitter):
    rng = random.Random(jitter)
    timed = stamped(n * 500 + rng.randint(-jitter, jitter) for n in range(1, 5001))
    result = play("sequence=u64be@0 sequence-step=500 payload-offset=8 origin=first", timed)
    assert (result.counts(), result.breaks, result.loss) == ([*range(5000)], [], {})


def test_a_learned_step_follows_a_sensor_for_good(play):
    timed = stamped(int(n * 552.9637) for n in range(40_000) if n % 1000 != 7)
    result = play("sequence=u64be@0 sequence-step=auto payload-offset=8 origin=first", timed)
    assert (result.breaks, result.loss) == ([], {"missing": 40})
    assert "show sequence-step=55" in result.err


def test_a_learned_step_within_numbered_frames(play):
    packets = [bytes([n // 8, n % 8 * 16, n]) for n in range(200)]
    settings = "frame=u8@0 sequence=u8@1 sequence-step=auto payload-offset=2 packets-per-frame=8"
    result = play(settings, every(1e-5, packets))
    assert b"".join(frame["data"] for frame in result.frames) == bytes(range(200))
    assert "sequence-step=16" in result.err


@pytest.mark.parametrize("sparse", ["false", "true"])
def test_a_lidar_with_a_cropped_view_keeps_every_packet(play, sparse):
    stamps = [(turn * 1811 + n * 12) * 55.296 for turn in range(30) for n in range(76)]
    timed = [
        (stamp / 1e6, struct.pack(">I1196x", i) + struct.pack("<I2x", int(6e8 + stamp)), 1)
        for i, stamp in enumerate(stamps)
    ]
    result = play("velodyne", timed, STEP=663.552, SPARSE=sparse)
    assert (result.counts(), len(result.breaks)) == ([*range(len(timed))], 29)
    assert bool(result.loss) == (sparse == "false")


def test_a_lidar_with_a_window_is_sparse(play):
    packets = [
        struct.pack("<2xH36xH", turn, column * 16).ljust(8448, b"\1")
        for turn in range(5)
        for column in range(20, 37)
    ]
    result = play("ouster", every(0.002, packets), SPARSE="true")
    has(result.stats, placed=85, missing=5 * 47, sparse=5 * 47, loss={})


@pytest.mark.parametrize("lost", [0, 3])
def test_idle_symbols_are_no_loss_but_lost_packets_are(lost):
    busy = [frame for i, (frame, _) in enumerate(sensors.oran(3)) if i // 4 % 70 < 20]
    frames = [frame[:24] + bytes([i // 4 % 256]) + frame[25:] for i, frame in enumerate(busy)]
    del frames[500 : 500 + lost]
    source = wire.pcap(Path("in.pcap"), frames)
    tool = start("ecpri", "--fail-on-loss", SOURCE=source, SPARSE="true").exits(int(lost > 0))
    has(tool.stats("cudareorder"), placed=len(frames), loss={"unseen": lost} if lost else {})


def radio(ticks, kind=7):
    packets = []
    for count, tick in enumerate(ticks):
        head = struct.pack("<4xHBx", count, kind << 5) + struct.pack("<Q", tick) * (kind == 7)
        packets.append(
            (tick / 1e7, head + struct.pack(">I", count) + random.Random(count).randbytes(396), 1)
        )
    return packets


@pytest.mark.parametrize(("skipped", "missing"), [(0, 0), (1, 0), (500_000, 5000)])
def test_a_radio_that_overflows(play, skipped, missing):
    result = play("chdr", radio(n * 100 + skipped * (n >= 1100) for n in range(2200)))
    assert (result.counts(), result.breaks) == ([*range(2200)], [100] * (skipped > 0))
    assert (result.loss.get("resyncs", 0), result.loss.get("missing", 0)) == (skipped > 0, missing)


def test_a_radio_without_timestamps(play):
    result = play("chdr", radio((n * 100 for n in range(2200)), kind=6), TYPE=6, HEADER=8)
    assert (result.counts(), result.loss) == ([*range(2200)], {})


def test_audio_whose_sender_skips_samples(play):
    result = play(
        "rtp-audio", every(1e-3, (audio(n, skipped=480 * (n >= 500)) for n in range(1000)))
    )
    assert (result.counts(), result.loss) == ([*range(1000)], {"resyncs": 1, "missing": 10})


@pytest.mark.parametrize("count", [1, 20])
def test_odd_packets_before_the_stream_do_no_harm(play, count):
    result = play(AUDIO, every(1e-3, [b"\x80\xc8" + bytes(26)] * count + [*map(audio, range(500))]))
    assert (result.counts(), result.loss) == ([*range(500)], {"malformed": count})


def resized():
    return every(1e-3, (audio(n, 6 if n < 1000 else 12) for n in range(3000)))


def test_a_lasting_change_of_size_is_followed(play):
    result = play(AUDIO, resized())
    assert (result.counts(), result.breaks, result.loss) == ([*range(3000)], [20], {"resyncs": 1})
    assert [frame["size"] for frame in result.frames] == [1200] * 20 + [2400] * 40


@pytest.mark.parametrize("fixed", ["payload-size=24", "shape=1200"])
def test_a_change_of_size_that_the_settings_forbid_is_an_error(fixed):
    tool = start(saved(recorder(f"{AUDIO} {fixed}")), SOURCE=capture(resized()), OUT="out.raw")
    assert "now have 48 sample bytes, and had 24" in tool.exits(1).err
    assert len(read_frames("out.raw")) == 20


def test_reports_that_go_on_in_a_pause_change_nothing(play):
    timed = every(1e-3, (audio(n, 100) for n in range(500)))
    timed += every(0.02, [bytes(20)] * 200, 0.5)
    timed += every(1e-3, (audio(n, 100) for n in range(500, 1000)), 5)
    result = play(AUDIO, timed)
    assert (result.counts(), result.breaks, result.loss) == ([*range(1000)], [], {"malformed": 200})


@pytest.mark.parametrize("count", [100, 3000])
def test_a_stream_that_stops_matching_is_loss(play, count):
    packets = (audio(n, flags=0x80 if n < 1000 else 0x90) for n in range(1000 + count))
    result = play("rtp-audio", every(1e-3, packets))
    assert result.loss == {"unmatched": count}
    assert "(192.0.2.1:1000) goes on" in result.err


def test_other_streams_of_the_same_sender_are_no_loss(play):
    packets = [
        counted(n + batch, k) for batch in range(0, 500, 100) for k in range(3) for n in range(100)
    ]
    result = play(f"{COUNTED} match=u32be@8=0", every(1e-3, packets))
    assert (result.counts(), result.loss) == ([*range(500)], {})


def test_advice_fits_the_settings(play):
    packets = [in_lane(n, k) for n in range(5, 100) for k in range(8)][3:]
    assert "origin=first would" in play(LANES, every(1e-6, packets), "zero.raw").err
    assert "origin=first" not in play(f"{LANES} origin=first", every(1e-6, packets)).err


def test_a_run_in_which_nothing_came_is_loss():
    with Live("rtp-audio", "--seconds=0.2") as live:
        assert live.tool.exits(1).stats("daqirisrc")["loss"] == {"no-data": 1}


def test_holes_at_the_ends_of_an_acquisition_are_loss():
    with Live("jungfrau") as live:
        time.sleep(0.5)
        live.send(jungfrau(1, 1)[2:] + jungfrau(2, 2)[:28])
        live.await_frames(2)
        assert live.finish().loss == {"missing": 102}


def test_a_quiet_stream_reaches_the_disk():
    with Live("rtp-audio") as live:
        live.send(audio(n) for n in range(420) if n != 3)
        live.await_frames(8)
        live.tool.send_signal(signal.SIGKILL)
    assert len(read_frames("out.raw")) == 8


def test_a_pause_within_a_frame_loses_nothing():
    with Live(COUNTED) as live:
        live.send(map(counted, range(7, 120)))
        time.sleep(1.5)
        live.send(map(counted, range(120, 230)))
        live.await_frames(4)
        result = live.finish()
    assert (result.counts(), result.breaks, result.loss) == ([*range(7, 230)], [], {})


def test_a_pause_within_a_numbered_frame_keeps_both_parts():
    with Live("jungfrau") as live:
        live.send(jungfrau(1, 1)[:50])
        live.await_frames(1)
        live.send(jungfrau(1, 1)[50:])
        live.await_frames(2)
        result = live.finish()
    assert (result.stats["placed"], result.breaks) == (128, [1])


def test_an_odd_packet_long_before_a_live_stream_does_no_harm():
    with Live(AUDIO, "--interval=0.05") as live:
        live.send([b"\x80\xc8" + bytes(26)])
        wait_until(lambda: live.tool.stats("cudareorder")["packets"])
        live.send(map(audio, range(200)))
        live.await_frames(4)
        result = live.finish()
    assert (result.counts(), result.loss) == ([*range(200)], {"malformed": 1})


def test_frames_behind_a_hole_have_left_before_an_interrupt():
    port = free_port()
    reorder = "frame=u8@0 sequence=u8@1 payload-offset=2 packets-per-frame=4 stats-interval-ms=20"
    line = (
        f"daqirisrc uri=udp://127.0.0.1:{port} ! cudareorder {reorder} ! filesink-gds location=out"
    )
    with Launch(line, flags="-m") as rx, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        rx.playing()
        for n in (0, *range(2, 16)):
            peer.sendto(bytes([n // 4, n % 4, n]), ("127.0.0.1", port))
        rx.await_text(" frames=(guint64)4")
        assert "discarded, because" not in rx.interrupt().text
    assert Path("out").read_bytes() == bytes([0, 0, *range(2, 16)])


@pytest.mark.parametrize(("burst", "rest"), [(16, 2), (100, 1.2), (1024, 1.1), (32, 0.0032)])
@pytest.mark.parametrize("bits", [8, 16])
def test_a_sender_in_bursts_only_pauses(play, bits, burst, rest):
    timed = [(n // burst * rest + n % burst * 5e-6, counted(n), 1) for n in range(10 * burst)]
    result = play(f"{COUNTED} sequence=u32be@0.0-{bits - 1} packets-per-frame=16", timed)
    assert (result.counts(), result.breaks, result.loss) == ([*range(10 * burst)], [], {})


@pytest.mark.parametrize("lost", [50, 200, 256])
def test_an_outage_of_a_slow_imager(play, lost):
    sent = [*range(100, 240), *range(240 + lost, 300 + lost)]
    timed = [(n / 10, counted(n), 1) for n in sent]
    result = play("frame=u8@3 payload-offset=4 packets-per-frame=1", timed)
    assert (result.counts(), result.loss["missing"]) == (sent, lost)


@pytest.mark.parametrize("catches_up", [False, True])
def test_a_stall_hides_no_later_outage(play, catches_up):
    def when(n):
        stalled = max(n * 1e-4, 0.5 + (n - 3000) * 2e-6) if catches_up else n * 1e-4 + 0.2
        return stalled if n >= 3000 else n * 1e-4

    sent = [*range(10_000), *range(75_536, 76_000)]
    result = play(AUDIO, [(when(n), audio(n), 1) for n in sent])
    assert (result.counts(), result.loss["missing"]) == (sent, 65_536)


@pytest.mark.parametrize("lanes", [2, 8])
@pytest.mark.parametrize("missed", [0, 1])
def test_a_module_that_misses_a_run_leaves_its_holes_there(play, lanes, missed):
    timed = []
    for run in range(3):
        heard = [lane for lane in range(lanes) if (run, lane) != (missed, 1)]
        packets = [bytes([n // 4, n % 4, lane, run + 1]) for n in range(20) for lane in heard]
        timed += every(1e-5, packets, 3 * run)
    settings = f"frame=u8@0 sequence=u8@1 lane=u8@2 lanes=0-{lanes - 1} packets-per-frame=4"
    result = play(f"{settings} payload-offset=3", timed)
    assert {(n // (20 * lanes), samples[0]) for n, samples in result.slots()} == {
        (0, 1),
        (1, 2),
        (2, 3),
    }
    assert (result.stats["placed"], result.breaks) == (len(timed), [5, 10])


def test_a_quick_scan_of_equal_images_is_kept(play):
    packets = [packet for number in range(5) for packet in hexitec(number, 0)]
    result = play(
        "hexitec", [each for run in range(10) for each in every(5e-5, packets, run * 0.03)]
    )
    assert (len(result.frames), len(result.breaks), result.loss) == (50, 9, {})


@pytest.mark.parametrize("each", [1, 2])
def test_a_sender_that_keeps_opening_new_sockets(play, each):
    result = play(COUNTED, [(n / 100, counted(n), n // each + 1) for n in range(250)])
    assert (result.counts(), result.breaks, result.loss) == ([*range(250)], [], {})


def test_redundant_feeds_whose_headers_differ(play):
    timed = [(n / 1000, audio(n), 1) for n in range(1000) if n % 50 != 30]
    timed += [(n / 1000 + 0.0025, b"\x81" + audio(n)[1:], 2) for n in range(1000)]
    result = play(AUDIO, timed)
    assert (result.counts(), result.loss) == ([*range(1000)], {})


def test_two_sensors_that_see_nothing_are_no_copies(play):
    timed = [
        (n / 1000 + k * 1e-5, struct.pack(">IB24x", n, k), k) for n in range(500) for k in (1, 2)
    ]
    assert play(f"{COUNTED} payload-offset=5", timed).loss == {"discarded": 500}


@pytest.mark.parametrize("step", [250, 1000])
def test_a_step_is_learned_again_after_a_restart(play, step):
    timed = stamped(n * 500 for n in range(400))
    timed += [
        (5 + t, payload[:8] + b"\1" + payload[9:], 1)
        for t, payload, _ in stamped(n * step for n in range(400))
    ]
    result = play(
        "sequence=u64be@0 sequence-step=auto payload-offset=8 packets-per-frame=20", timed
    )
    assert (result.stats["placed"], result.breaks, result.loss) == (800, [20], {"resyncs": 1})


@pytest.mark.parametrize("step", [10**6, "auto"])
def test_timestamps_that_are_often_late_keep_their_grid(play, step):
    rng = random.Random(2)
    timed = stamped(int(n * 10**6 + rng.expovariate(1e-4)) for n in range(3000))
    timed = [(n / 1000, payload, 1) for n, (_, payload, _) in enumerate(timed)]
    result = play(f"sequence=u64be@0 sequence-step={step} payload-offset=8 origin=first", timed)
    assert (result.counts(), result.breaks, result.loss) == ([*range(3000)], [], {})


def test_overflows_that_come_close_together(play):
    result = play(
        "chdr", radio(n * 100 + 5000 * (n >= 500) + 7000 * (n >= 502) for n in range(900))
    )
    assert (result.counts(), result.loss) == ([*range(900)], {"resyncs": 2, "missing": 120})


def test_a_sparse_radio_shows_packets_lost_between_bursts(play):
    timed = radio(n * 100 + n // 500 * 1_000_033 for n in range(1500))
    assert play("chdr", timed, "whole.raw", SPARSE="true").loss == {}
    assert play("chdr", timed[:497] + timed[502:], SPARSE="true").loss == {"unseen": 5}


def test_a_pause_of_one_turn_is_shown_by_the_timestamps(play):
    timed = [((n + 65_536 * (n >= 2000)) / 1000, audio(n), 1) for n in range(3000)]
    result = play("rtp-audio", timed)
    assert (result.counts(), result.breaks, result.loss) == ([*range(3000)], [], {})


def test_a_capture_that_is_read_slowly_loses_nothing():
    order = [*range(8, 15), *random.Random(1).sample([*range(8), *range(15, 24)], 17)]
    order += range(24, 100)
    source = capture(every(0.001, map(counted, order)))
    run_pipeline(
        f"daqirisrc location={source} burst-size=7 ! identity sleep-time=60000",
        "! cudareorder backend=cpu sequence=u32be@0 payload-offset=4 packets-per-frame=1",
        "! filesink location=out.raw",
    )
    assert Path("out.raw").read_bytes() == b"".join(counted(n)[4:] for n in range(100))


@pytest.mark.parametrize("delay", [0.06, 0.9])
@pytest.mark.parametrize("later", [0, 98])
def test_the_first_packet_is_overtaken(play, delay, later):
    timed = every(delay, map(counted, [1, 0])) + every(
        delay, map(counted, range(2, 2 + later)), 2 * delay
    )
    result = play(COUNTED, timed)
    assert (result.counts(), result.breaks, result.loss) == ([*range(2 + later)], [], {})


@pytest.mark.parametrize(
    ("setup", "ports", "in_a_row", "pause", "hosts"),
    [
        ("frame=u32be@0.4-31 sequence=u8@3.0-3 packets-per-frame=16", 50, 1, 0.2, 1),
        ("frame=u32be@0.4-31 sequence=u8@3.0-3 packets-per-frame=16", 50, 8, 0.03, 1),
        ("sequence=u32be@0 packets-per-frame=2", 5, 4, 0.03, 1),
        ("sequence=u32be@0 packets-per-frame=2", 50, 1, 0.005, 2),
        ("sequence=u32be@0 packets-per-frame=16 window=2", 20000, 3, 0.0001, 1),
    ],
)
def test_a_sender_that_keeps_changing_its_port_loses_nothing(setup, ports, in_a_row, pause, hosts):
    chance, frames, times, now = random.Random(1), [], [], 0
    for count in range(1600):
        if count % in_a_row == 0:
            port, now = 2000 + chance.randrange(ports), now + pause * chance.uniform(0.5, 2)
        for host in range(hosts):
            datagram = wire.udp(counted(count), source=port)
            frames.append(wire.ethernet(wire.ipv4(datagram, f"192.0.2.{host + 1}")))
            times.append(now := now + 2e-5)
    source = wire.pcap(Path("in.pcap"), frames, times=times)
    tool = start(saved(recorder(f"{setup} payload-offset=4")), SOURCE=source, OUT="out.raw")
    result = Result(tool.exits(), "out.raw")
    assert (result.counts(), result.loss, result.breaks) == (list(range(1600)), {}, [])


def test_what_follows_num_frames_is_no_loss(play):
    counts = [*range(100), 7, 10**6, 3 * 10**6, 100]
    packets = [counted(count, mark) for mark, count in enumerate(counts)]
    result = play(f"{COUNTED} num-frames=2", every(0.001, packets))
    assert (result.counts(), result.loss) == (list(range(100)), {})
