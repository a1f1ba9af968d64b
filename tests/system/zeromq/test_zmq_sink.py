"""daqirizmqsink, with pyzmq, cbor2 and DECTRIS's decompressor as the consumer."""

import contextlib
import datetime
import re
import socket
import struct
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from launch import Launch, free_port, has, read_frames, read_index, run, wait_until
from shipped import capture
from stream2 import Consumer, free_uri
from tool import Tool, saved, start

pytestmark = [pytest.mark.needs("zmq", "lz4"), pytest.mark.usefixtures("here")]
LOSS = 1
SECOND = 1_800_000_000
REORDER = (
    "daqirisrc location=in.pcap ! cudareorder frame=u32be@0 sequence=u32be@4 payload-offset=16 "
    "packets-per-frame=4 time=u64be@8 time-unit=1e-9 keep=clock:u64be@8"
)
FLOOD = (
    "daqiritestsrc num-packets=3200 payload-size=8192 ! cudareorder sequence=u32be@0 "
    "payload-offset=8 packets-per-frame=16 backend=cpu"
)


def samples(number):
    return np.random.default_rng(number).integers(1, 4, 4096, "u1").tobytes()


def time_of(number):
    return SECOND * 10**9 + 123 + number * 10**6


def sensor(*runs, without=()):
    """Writes in.pcap, with frames of four packets. Each run lists its frames' numbers."""
    numbers = [number for numbers in runs for number in numbers]
    capture(
        struct.pack(">IIQ", number, slot, time_of(order)) + samples(order)[slot * 1024 :][:1024]
        for order, number in enumerate(numbers)
        for slot in range(4)
        if (number, slot) not in without
    )


def consume(line, settings="", series=1, **properties):
    uri = free_uri()
    with (
        Consumer(uri) as consumer,
        Launch(line, f"! daqirizmqsink uri={uri}", settings, properties) as sink,
    ):
        taken = [consumer.take_series() for _ in range(series)]
        return taken, sink.ok()


def pixels_of(image):
    return image["data"]["threshold_1"]


@pytest.mark.parametrize("compression", ["auto", "none"])
def test_a_series(path, compression):
    sensor(range(7, 10), without={(8, 2)})
    backend = path[0]["backend"]
    line = f"{REORDER} input-format=u16le shape=2x16x64 sample-rate=4096000 backend={backend}"
    [(opening, images, end)], sink = consume(line, compression=compression)
    assert opening["channels"] == ["threshold_1"]
    assert (opening["image_size_y"], opening["image_size_x"]) == (32, 64)
    assert (opening["image_dtype"], opening["saturation_value"]) == ("uint16", 65534)
    assert opening["arm_date"] == datetime.datetime.fromtimestamp(SECOND, datetime.UTC)
    for number, image in enumerate(images):
        expected = np.frombuffer(samples(number), "<u2").reshape(32, 64).copy()
        expected[16:24] = 65535 if number == 1 else expected[16:24]
        assert np.array_equal(pixels_of(image), expected)
        assert (image["image_id"], image["series_date"]) == (number, opening["arm_date"])
        assert image["start_time"] == [123 + number * 10**6, 10**9]
        assert image["stop_time"] == [500123 + number * 10**6, 10**9]
        assert image["user_data"]["gst-daqiri"].get("mask") == (b"\x0b" if number == 1 else None)
        assert (image["size"] > 4096) == (compression == "none")
    size = sum(one["size"] for one in (opening, *images, end))
    has(sink.stats("daqirizmqsink"), frames=3, series=1, bytes=size, skipped=0, incomplete_series=0)


@pytest.mark.parametrize(
    ("settings", "dtype", "fill"),
    [
        ("", "u1", 255),
        ("input-format=s16be", ">i2", -32768),
        ("input-format=s32le", "<i4", -(2**31)),
        ("input-format=f32le complex=true", "<f4", np.nan),
    ],
)
def test_missing_pixels_never_look_like_zero_counts(settings, dtype, fill):
    sensor(range(2), without={(0, 1)})
    [(_, images, _)], _ = consume(f"{REORDER} {settings}")
    expected = np.frombuffer(samples(0), dtype).reshape(4, -1).copy()
    expected[1] = fill
    assert pixels_of(images[0]).dtype == dtype
    assert np.array_equal(pixels_of(images[0]), expected.reshape(1, -1), equal_nan=True)


@pytest.mark.parametrize(
    ("runs", "settings", "expected"),
    [
        ([range(5, 25), range(20)], "", [[*range(4), *range(5, 20)], [*range(9), *range(10, 20)]]),
        ([range(6, 13)], "number-of-images=3", [[0, 1, 2], [1, 2], [0]]),
    ],
)
def test_a_run_is_a_series_and_a_dropped_frame_leaves_a_gap(runs, settings, expected):
    sensor(*runs, without={(9, 1)})
    taken, _ = consume(f"{REORDER} incomplete=drop", settings, series=len(expected))
    assert [[image["image_id"] for image in images] for _, images, _ in taken] == expected
    assert [opening["series_id"] for opening, _, _ in taken] == [1, 2, 3][: len(expected)]
    assert len({opening["series_unique_id"] for opening, _, _ in taken}) == len(expected)
    assert taken[0][0].get("number_of_images") == (3 if settings else None)


def test_text_stays_text_and_stock_video_is_sent_without_its_padding():
    text = "Å{'a':[1,2]}%s%n;b=1"
    video = "videotestsrc num-buffers=2 pattern=white ! video/x-raw,format=GRAY8,width=5,height=3"
    texts = {"description": text, "user-data": "17", "channel": "µ"}
    [(opening, images, _)], _ = consume(video, **texts)
    assert (opening["detector_description"], opening["user_data"]) == (text, "17")
    assert [image["image_id"] for image in images] == [0, 1]
    assert images[1]["data"]["µ"].shape == (3, 5)
    assert images[1]["data"]["µ"].min() > 200


def test_all_that_a_frame_has_reaches_our_source():
    sensor(range(5, 25), range(20), without={(8, 2), (9, 0)})
    uri = free_uri()
    with Launch(f"daqirizmqsrc uri={uri} ! filesink-gds location=far.raw") as source:
        settings = "input-format=s16le complex=true shape=4x256 sample-rate=1e6"
        both = f"tee name=t ! filesink-gds location=near.raw t. ! daqirizmqsink uri={uri}"
        run(f"{REORDER} {settings} ! {both}")
        has(source.ok().stats("daqirizmqsrc"), frames=40, series=2, lost_frames=0)
    assert read_index("near.raw")[1] == read_index("far.raw")[1]
    for near, far in zip(read_frames("near.raw"), read_frames("far.raw"), strict=True):
        assert far | {"pts": 0} == near | {"pts": 0}
        assert "sensor-time" in far


def relay(line):
    """Records the frames of line before the sink, and after our source."""
    uri = free_uri()
    with Launch(f"daqirizmqsrc uri={uri} ! filesink-gds location=far.raw") as source:
        run(f"{line} ! tee name=t ! filesink-gds location=near.raw t. ! daqirizmqsink uri={uri}")
        source.ok()
    assert Path("far.raw").read_bytes() == Path("near.raw").read_bytes()
    assert read_index("far.raw")[1] == read_index("near.raw")[1]
    return read_frames("far.raw")


@pytest.mark.parametrize(
    ("settings", "dtype", "value"),
    [
        ("", "<u2", 0),
        ("! daqiricalibrate", "<f4", np.nan),
        ("! daqiricalibrate output-format=s32 fill-value=-2", "<i4", -2),
    ],
)
def test_holes_reach_our_source_with_what_they_held(path, settings, dtype, value):
    sensor(range(2), without={(0, 1), (0, 3)})
    frames = relay(f"{REORDER} input-format=u16le backend={path[0]['backend']} {settings}")
    holes = np.frombuffer(frames[0]["data"], dtype).reshape(4, -1)[[1, 3]]
    assert np.array_equal(holes, np.full_like(holes, value), equal_nan=True)


def test_the_pattern_checker_after_our_source():
    uri = free_uri()
    with Launch(f"daqirizmqsrc uri={uri} ! daqiritestsink") as source:
        sent = run(FLOOD.replace("3200", "320 loss=0.1 seed=1"), f"! daqirizmqsink uri={uri}")
        checked = source.ok().stats("daqiritestsink")
    assert checked["packets"] == sent.stats("daqiritestsrc")["packets"] < 320
    with Launch(f"daqirizmqsrc uri={uri} ! daqiritestsink") as source:
        video = "videotestsrc num-buffers=1 ! video/x-raw,format=GRAY8"
        with Launch(f"{video} ! daqirizmqsink uri={uri}"):
            assert "has no mask" in source.error


def test_spectra_keep_their_frequencies_and_their_period():
    sensor(range(2))
    signal = f"{REORDER} input-format=s16le complex=true sample-rate=1e6 backend=cpu"
    relay(f"{signal} ! daqirispectrum fft-size=64")
    assert "bin-width=(double)15625" in read_index("far.raw")[1]["caps"]


EXPERIMENT = Path(__file__).parents[3] / "pipelines/jungfrau-nexus.yaml"


def test_the_metadata_of_nexus_fills_the_start():
    sensor(range(6, 13), without={(9, 1)})
    line = f"{REORDER} incomplete=drop"
    taken, _ = consume(line, "number-of-images=3", series=3, metadata=EXPERIMENT)
    expected = {
        "incident_wavelength": 0.98,
        "incident_energy": 12651.449,
        "beam_center_x": 512.5,
        "beam_center_y": 531,
        "pixel_size_x": 75e-6,
        "pixel_size_y": 75e-6,
        "sensor_thickness": 320e-6,
        "count_time": 0.001,
    }
    for number, (opening, _, _) in enumerate(taken):
        assert {key: opening[key] for key in expected} == pytest.approx(expected)
        assert all(isinstance(opening[key], float) for key in expected)
        assert opening["detector_translation"] == pytest.approx([0.0384375, 0.039825, -0.12])
        assert opening["detector_description"] == "Jungfrau 1M"
        assert opening["sensor_material"] == "Si"
        omega = opening["goniometer"]["omega"]
        assert omega == pytest.approx({"start": 0.3 * number, "increment": 0.1})


def test_metadata_in_other_units_and_a_scan_whose_first_frames_are_lost():
    Path("own.yaml").write_text(
        "sample: {rotation: {start: 10 deg, increment: 0.5 deg, first_index: 4}}\n"
        "instrument:\n"
        "  beam: {incident_wavelength: 0.1 nm, incident_energy: 200 keV}\n"
        "  detector: {serial_number: 007, saturation_value: 99, frame_time: 2 ms, distance: 1 m,\n"
        "    x_pixel_size: 1 mm, y_pixel_size: 2 mm, beam_center_x: -1 cm, beam_center_y: 1 cm}\n"
    )
    sensor(range(6, 8))
    [(opening, _, _)], _ = consume(REORDER, metadata="own.yaml")
    expected = {"incident_wavelength": 1, "incident_energy": 200e3, "frame_time": 0.002}
    expected |= {"beam_center_x": -10, "beam_center_y": 5, "saturation_value": 99}
    assert {key: opening[key] for key in expected} == pytest.approx(expected)
    assert opening["detector_serial_number"] == "007"
    assert opening["goniometer"] == {"omega": {"start": 11, "increment": 0.5}}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("instrument: {detector: {distance: 120}}", "own.yaml:1: distance must be a length"),
        ("instrument: {detector: {distance: 1 m}}", "geometry must be whole"),
        ("sample: {rotation: {start: 0 deg}}", "rotation must be written as"),
        ("TELESCOPE: Parkes", "those of NXmx"),
    ],
)
def test_wrong_metadata_is_refused(text, error):
    Path("own.yaml").write_text(text)
    assert error in Launch(f"{FLOOD} ! daqirizmqsink uri={free_uri()} metadata=own.yaml").error


def test_a_slow_consumer_slows_the_sink_and_loses_nothing():
    uri = free_uri()
    sink = f"daqirizmqsink uri={uri} compression=none high-water-mark=2"
    with Consumer(uri, rcvhwm=1, rcvbuf=65536) as consumer, Launch(f"{FLOOD} ! {sink}") as launch:
        assert consumer.socket.poll(60_000)
        assert not launch.ends_within(0.3)
        assert [image["image_id"] for image in consumer.take_series()[1]] == [*range(200)]
        has(launch.ok().stats("daqirizmqsink"), frames=200, skipped=0, incomplete_series=0)


def test_a_consumer_that_leaves_is_loss_and_the_next_gets_the_start_again():
    uri = free_uri()
    line = saved(f"{FLOOD} ! daqirizmqsink uri={uri} compression=none high-water-mark=2")
    with start(line, "--fail-on-loss") as tool:
        with Consumer(uri, rcvhwm=1, rcvbuf=65536) as consumer:
            first = consumer.take()
            consumer.take()
        wait_until(lambda: "left" in tool.err)
        with Consumer(uri) as consumer:
            again, images, _ = consumer.take_series()
        has(tool.exits(LOSS).stats("daqirizmqsink"), incomplete_series=1, series=1)
    assert again == first
    assert images[-1]["image_id"] == 199


def preview(uri, source=FLOOD):
    sink = f"daqirizmqsink uri={uri} leaky=true compression=none high-water-mark=2"
    return start(saved(f"{source} ! tee name=t ! daqiritestsink t. ! {sink}"), "--fail-on-loss")


@pytest.mark.parametrize("consumer", ["absent", "stalled"])
def test_a_preview_never_harms_the_recording(consumer):
    uri = free_uri()
    paced = FLOOD + " ! identity sleep-time=2000"
    with Consumer(uri if consumer == "stalled" else free_uri(), rcvhwm=1, rcvbuf=65536):
        tool = preview(uri, paced).exits()
    counters = tool.stats("daqirizmqsink")
    has(tool.stats("daqiritestsink"), packets=3200, missing=0)
    assert counters["frames"] + counters["skipped"] == 200
    assert counters["skipped"] > 100
    assert (counters["frames"] > 0) == (consumer == "stalled")
    assert "leaky=true" in tool.err


def test_our_source_counts_what_a_preview_has_skipped():
    uri = free_uri()
    with Launch(f"daqirizmqsrc uri={uri} ! fakesink async=false") as source:
        source.playing()
        sent = preview(uri, FLOOD + " ! identity sleep-time=3000").exits().stats("daqirizmqsink")
        has(source.ok().stats("daqirizmqsrc"), frames=sent["frames"], lost_frames=sent["skipped"])


def test_without_a_host_it_listens_on_loopback_and_waits_with_a_warning():
    port = int(free_uri().rpartition(":")[2])
    with Launch(f"{FLOOD} ! daqirizmqsink uri=tcp://:{port}") as launch:
        launch.await_text("No consumer is connected")
        table = Path(f"/proc/{launch.process.pid}/net/tcp").read_text()
        assert re.findall(rf"(\w+):{port:04X} \w+:0000 0A", table) == ["0100007F"]
        socket.create_connection(("127.0.0.1", port)).close()
        silent = socket.create_connection(("127.0.0.1", port))
        with silent, Consumer(f"tcp://127.0.0.1:{port}") as consumer:
            assert len(consumer.take_series()[1]) == 200
        has(launch.ok().stats("daqirizmqsink"), incomplete_series=0)


@pytest.mark.needs("metrics")
def test_shared_consumers_both_get_images_and_the_metrics_count_them():
    uri, port = free_uri(), free_port(socket.SOCK_STREAM)
    endless = FLOOD.replace("num-packets=3200", "") + " ! identity sleep-time=5000"
    line = saved(f"{endless} ! daqirizmqsink uri={uri} leaky=true share=true")
    with start(line, "--metrics", str(port)), Consumer(uri) as one, Consumer(uri) as two:
        for _ in range(3):
            one.take()
            two.take()
        with urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            text = page.read().decode()
    assert re.search(r'daqiri_tx_packets_total{.*daqiri_engine="zmq".*} [1-9]', text)
    assert "daqiri_zmq_skipped_total" in text


def test_a_second_consumer_takes_nothing_from_the_first_and_follows_it():
    uri = free_uri()
    endless = FLOOD.replace("num-packets=3200", "") + " ! identity sleep-time=2000"
    with (
        start(saved(f"{endless} ! daqirizmqsink uri={uri}")) as tool,
        contextlib.ExitStack() as end,
    ):
        with Consumer(uri) as first:
            assert first.take()["type"] == "start"
            second = end.enter_context(Consumer(uri))
            ids = [first.take()["image_id"]]
            wait_until(lambda: "A second consumer" in tool.err)
            ids += [first.take()["image_id"] for _ in range(300)]
            assert ids == list(range(301))
            assert not second.socket.poll(0)
        assert [second.take()["type"] for _ in range(2)] == ["start", "image"]
        tool.process.kill()


def test_what_cannot_work_is_refused():
    for line, text in [
        ("fakesrc ! daqirizmqsink uri=udp://127.0.0.1:1", "Write tcp://HOST:PORT"),
        ("fakesrc ! daqirizmqsink uri=tcp://127.0.0.1", "it has no port"),
        (f"fakesrc ! daqirizmqsink channel={'x' * 257}", "at most 256 bytes"),
        ("daqirizmqsrc uri=tcp://127.0.0.1:0 ! fakesink", "the sender's address and port"),
    ]:
        tool = Tool("check", saved(line))
        assert tool.process.wait() != 0
        assert text in tool.err
    sink = "daqirizmqsink uri=tcp://127.0.0.1:0"
    assert "no arrays of u4le" in Launch(f"{FLOOD} input-format=u4le ! {sink}").error
    assert "do not describe a frame" in Launch(f"daqiritestsrc ! {sink}").error
    with socket.create_server(("127.0.0.1", 0)) as taken:
        uri = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        assert "already in use" in Launch(f"{FLOOD} ! daqirizmqsink uri={uri}").error
