"""daqirizmqsrc, with pyzmq and cbor2 as the detector."""

import struct

import numpy as np
import pytest
from launch import Launch, has, read_frames, read_index
from readers import by_h5py, hdf5_plugins
from stream2 import DATE_NS, Detector, cbor2, free_uri, image, message, tagged, zmq
from tool import PIPELINES, saved, start

pytestmark = [pytest.mark.needs("zmq", "lz4"), pytest.mark.usefixtures("here")]
Tag = cbor2.CBORTag
RECORD = "! filesink-gds location=out.raw"


def pixels(seed, dtype="<u2", shape=(67, 53)):
    return np.random.default_rng(seed).poisson(3, shape).astype(dtype)


def images(*numbers, series=1):
    return [image(number, pixels(number), series=series) for number in numbers]


def receive(messages, settings="", status=0):
    """The stream ends because the detector closes its socket, or as the settings say."""
    uri = free_uri()
    line = saved(f"daqirizmqsrc uri={uri} {settings} {RECORD}")
    with Detector(uri) as detector:
        tool = start(line, "--fail-on-loss")
        detector.send(*messages)
    tool.exits(status)
    tool.counters, tool.frames = tool.stats("daqirizmqsrc"), read_frames("out.raw")
    return tool


LOSS = 1


@pytest.mark.parametrize("memory", ["host", pytest.param("device", marks=pytest.mark.gpu)])
def test_every_type_and_compression(request, memory):
    if memory == "device":
        request.getfixturevalue("gpu")
    formats = {"u1": "u8", "<u2": "u16le", "<u4": "u32le", "<i4": "s32le", ">u2": "u16be"}
    formats |= {"<f4": "f32"}
    cases = [(dtype, algorithm) for dtype in formats for algorithm in (None, "bslz4", "lz4")]
    messages, sent = [], []
    for series, (dtype, algorithm) in enumerate(cases):
        sent += [pixels(series, dtype), pixels(series + 99, dtype)]
        messages += [
            message("start", series, number_of_images=2, flatfield={"a": tagged(sent[-1], "lz4")}),
            *(image(i, sent[i - 2], series=series, algorithm=algorithm) for i in (0, 1)),
            message("end", series),
        ]
    tool = receive(messages, f"memory={memory}")
    assert [frame["data"] for frame in tool.frames] == [array.tobytes() for array in sent]
    has(tool.counters, series=len(cases), frames=len(sent), bytes=sum(map(len, messages)))
    has(tool.counters, memory=memory)
    caps = [line["caps"] for line in read_index("out.raw") if "caps" in line]
    for text, name in zip(caps, formats.values(), strict=True):
        assert f"(string){name}," in text
        assert "(string)67x53," in text
    for number, frame in enumerate(tool.frames):
        series, index = divmod(number, 2)
        assert (frame["index"], frame.get("discont", False)) == (index, index == 0)
        assert frame["sensor-time"] == DATE_NS + index * 2_000_000
        assert frame["fields"] == {"series": [series], "exposure": [1_000_000]}
        assert not frame["holes"]


@pytest.mark.parametrize(("settings", "taken"), [("", [0, 1]), ("channel=threshold_2", [1])])
def test_channels(settings, taken):
    both = [pixels(0), pixels(1)]
    tool = receive([image(0, *both, algorithm="bslz4"), message("end")], settings)
    assert tool.frames[0]["data"] == b"".join(both[i].tobytes() for i in taken)
    assert ("2x67x53" in read_index("out.raw")[1]["caps"]) == (len(taken) == 2)


START, END = message("start", number_of_images=100), message("end")


@pytest.mark.parametrize(
    ("messages", "lost", "incomplete", "named"),
    [
        ([START, *images(*range(3), *range(4, 100)), END], 1, 0, "Image 3 of series 1"),
        ([START, *images(*range(98)), END], 2, 0, "Image 98 of series 1"),
        ([START, *images(0, 99), END], 98, 0, "Image 1 of series 1"),
        ([START, END], 100, 0, "Image 0 of"),
        ([*images(2, 3), END], 2, 0, "Image 0 of"),
        ([START, *images(0), *images(0, series=2), message("end", 2)], 99, 0, "Image 1 of"),
        ([*images(0), *images(0, series=2), message("end", 2)], 0, 1, "Series 1 had no end"),
    ],
    ids=["middle", "tail", "long-gap", "all", "head", "no-end", "no-end-and-no-count"],
)
def test_images_that_never_came_are_loss(messages, lost, incomplete, named):
    tool = receive(messages, status=LOSS)
    has(tool.counters, lost_frames=lost, incomplete_series=incomplete)
    assert named in tool.err
    for before, frame in zip(tool.frames, tool.frames[1:], strict=False):
        assert frame.get("discont", False) == (frame["index"] != before["index"] + 1)


def test_images_out_of_order_are_no_loss():
    order = [1, 0, *range(3, 66), 2, *range(66, 100)]
    tool = receive([START, *images(*order), END])
    has(tool.counters, lost_frames=0, late=2)
    assert [(f["index"], f["data"]) for f in tool.frames] == [
        (i, pixels(i).tobytes()) for i in order
    ]


def test_a_silence_ends_the_stream_and_shows_the_missing_tail():
    tool = receive([START, *images(0, 1)], "idle-eos-ms=700", status=LOSS)
    has(tool.counters, frames=2, lost_frames=98, disconnects=1)


def test_the_end_of_an_earlier_series_does_not_count_as_one():
    tool = receive([message("end", 0), message("start"), *images(0), END], "num-series=1")
    assert [frame["data"] for frame in tool.frames] == [pixels(0).tobytes()]


def test_num_buffers_counts_only_the_images_before_the_last():
    with (
        Detector() as detector,
        Launch(f"daqirizmqsrc uri={detector.uri} num-buffers=2 {RECORD}") as run,
    ):
        detector.send(START, *images(0, 2))
        has(run.ok().stats("daqirizmqsrc"), frames=2, lost_frames=1)


def with_array(shape, tag, data):
    return image(0, data={"threshold_1": Tag(40, [shape, Tag(tag, data)])})


def test_malformed_messages_are_dropped_and_the_rest_is_kept():
    good = image(0, pixels(0))
    chunk = tagged(pixels(0), "bslz4").value[1].value.value[2]
    wrong = [
        b'{"htype":"dheader-1.0"}',
        b"",
        good[:-1],
        good + b"\0",
        b"\x81" * 100_000,
        b"\x9b" + b"\xff" * 8,
        b"\x5b" + b"\xff" * 8,
        message("start", filler=[0] * 2**20),
        message("calibration"),
        message("start", number_of_images=2**63),
        image(2**48, pixels(0)),
        image(0, pixels(0), series_unique_id="x" * 257),
        image(0, pixels(0), pixels(0, "u1")),
        image(0, *[pixels(0)] * 17),
        image(0, pixels(0), user_data={"gst-daqiri": {"version": 1}}),
        with_array([4, 4], 69, bytes(31)),
        with_array([2**32, 2**32], 69, b""),
        with_array([1] * 8, 64, b"a"),
        with_array([1, 1], 87, bytes(16)),
        with_array([2**15, 2**15], 64, Tag(56500, ["lz4", 0, struct.pack(">QI", 2**30, 8)])),
        with_array([67, 53], 69, Tag(56500, ["bslz4", 2, chunk[:-20]])),
        with_array([67, 53], 69, Tag(56500, ["bslz4", 0, chunk])),
        with_array([67, 52], 69, Tag(56500, ["bslz4", 2, chunk])),
        with_array([67, 53], 69, Tag(56500, ["zstd", 2, chunk])),
        image(1, data={"another": tagged(pixels(1))}),
    ]
    tool = receive([good, *wrong, *images(1), END], status=LOSS)
    has(tool.counters, dropped_malformed=len(wrong), lost_frames=0)
    assert [frame["data"] for frame in tool.frames] == [pixels(i).tobytes() for i in (0, 1)]
    assert "Stream V1" in tool.err


def test_containers_of_indefinite_length_and_an_image_without_times():
    members = {"type": "image", "series_id": 1, "image_id": 0}
    data = b"\xbf" + b"".join(cbor2.dumps(part) for pair in members.items() for part in pair)
    data += b"\x61x\x7f\x61a\x61b\xff\x64data\xbf\x61a\xd8\x28\x9f\x9f\x01\x02\xff\xd8\x40\x42hi"
    tool = receive([data + b"\xff" * 3, cbor2.dumps({"type": "end", "series_id": 1})])
    assert tool.frames[0]["data"] == b"hi"
    assert "sensor-time" not in tool.frames[0]
    assert "only its time of arrival" in tool.err


@pytest.mark.parametrize(
    ("settings", "text"),
    [("max-size=4096", "max-size=4096"), ("channel=other", 'Choose among "threshold_1"')],
)
def test_a_setting_that_does_not_fit_the_stream_is_an_error(settings, text):
    with Detector() as detector:
        run = Launch(f"daqirizmqsrc uri={detector.uri} {settings} ! fakesink async=false").playing()
        detector.send(*images(0))
        assert text in run.error


def test_a_socket_of_another_kind_is_an_error():
    with Detector(kind=zmq.PUB) as detector:
        assert "no PUSH socket" in Launch(f"daqirizmqsrc uri={detector.uri} {RECORD}").error


def test_a_sender_may_come_late_and_start_again():
    uri = free_uri()
    with Launch(f"daqirizmqsrc uri={uri} reconnect=true stats-interval-ms=20 {RECORD}") as run:
        run.playing()
        for series in (1, 2):
            with Detector(uri) as detector:
                opening = message("start", series, beam_center_x=1.5, user_data='a", b=(int)1')
                detector.send(opening, *images(0, series=series), message("end", series))
            run.await_text(f"disconnects=(guint64){series}")
        has(run.interrupt().stats("daqirizmqsrc"), series=2, frames=2, lost_frames=0)
    assert r'user_data=(string)"a\"\,\ b\=\(int\)1", beam_center_x=(double)1.5;' in run.text
    assert run.text.count("daqiri-series, type=(string)end") == 2


def test_the_end_of_the_stream_delivers_what_has_arrived():
    slow = "identity sleep-time=20000"
    with (
        Detector() as detector,
        Launch(f"daqirizmqsrc uri={detector.uri} ! {slow} {RECORD}") as run,
    ):
        detector.send(message("start"), *images(*range(12)))
        run.await_text("daqiri-series")
        has(run.interrupt().stats("daqirizmqsrc"), frames=12, incomplete_series=0)


def test_a_slow_pipeline_loses_nothing_when_the_sender_closes():
    sent = [pixels(number, shape=(256, 256)) for number in range(100)]
    messages = [START, *(image(number, array) for number, array in enumerate(sent)), END]
    tool = receive(messages, "high-water-mark=1 ! identity sleep-time=2000")
    assert [frame["data"] for frame in tool.frames] == [array.tobytes() for array in sent]


def test_chunks_that_the_hdf5_filters_have_compressed():
    h5py, hdf5plugin = pytest.importorskip("h5py"), hdf5_plugins()
    array = pixels(0, "<u4", (301, 203))
    filters = {("bslz4", 4): hdf5plugin.Bitshuffle(cname="lz4"), ("lz4", 0): hdf5plugin.LZ4()}
    messages = []
    with h5py.File("chunks.h5", "w") as file:
        for number, (coding, chosen) in enumerate(filters.items()):
            stack = file.create_dataset(coding[0], data=array, chunks=array.shape, **chosen)
            chunk = Tag(70, Tag(56500, [*coding, stack.id.read_direct_chunk((0, 0))[1]]))
            messages.append(image(number, data={"a": Tag(40, [list(array.shape), chunk])}))
    assert [frame["data"] for frame in receive([*messages, END]).frames] == [array.tobytes()] * 2


@pytest.mark.needs("hdf5")
def test_angles_follow_the_image_ids_when_the_first_are_lost_or_overtaken():
    uri, ids = free_uri(), [2, 3, 5, 4, 6]
    sink = f"filesink-gds location=a.nxs metadata={PIPELINES}/jungfrau-nexus.yaml"
    with Detector(uri) as detector:
        tool = start(saved(f"daqirizmqsrc uri={uri} ! {sink}"))
        detector.send(message("start", 1, number_of_images=7), *images(*ids), message("end", 1))
    tool.exits()
    with by_h5py("a.nxs") as file:
        assert np.allclose(file["entry/sample/transformations/omega"], 0.1 * np.array(ids))
