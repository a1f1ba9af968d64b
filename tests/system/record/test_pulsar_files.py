"""DADA files read by baseband, and filterbank files read by your."""

import struct
from pathlib import Path

import numpy
import pytest
import wire
from launch import Launch, read_frames, read_index, run
from readers import by_your
from recordings import NOON, frames, retune, timed, written

pytestmark = pytest.mark.usefixtures("here")
START = 1_800_000_000_123_456_000  # In nanoseconds since 1970.
NUMBERS = range(40)
REORDER = """! cudareorder payload-offset=12 sequence=u32be@0 packets-per-frame=4
    time=u64be@4 time-unit=1e-9 input-format=s8 complex=true sample-rate=1e6 frequency=1.4e9"""


def capture(numbers=NUMBERS, pairs=1):
    """A packet has 256 times, each with so many I/Q pairs. Gives the source and all samples."""
    sent = numpy.random.default_rng(0).integers(-100, 100, (max(numbers) + 1, 512 * pairs), "i1")
    packets = [struct.pack(">IQ", n, START + 256_000 * n) + sent[n].tobytes() for n in numbers]
    wire.pcap(Path("in.pcap"), map(wire.frame, packets))
    return f"daqirisrc location=in.pcap {REORDER}", sent.astype("f4").view("c8").ravel()


def by_baseband(name):
    """Gives the header, the first sample's time since START in nanoseconds, and the samples."""
    time = pytest.importorskip("astropy.time")
    pytest.importorskip("astropy.utils.iers").conf.auto_download = False
    with pytest.importorskip("baseband.dada").open(name, "rs") as file:
        start = time.Time(START // 10**9, START % 10**9 / 1e9, format="unix")
        return file.header0, round((file.start_time - start).sec * 1e9), file.read()


def replay_without_index(name):
    Path(f"{name}.index.jsonl").unlink()
    run(f"filesrc-gds location={name} frame-samples=1000 ! filesink-gds location=back.raw")
    return read_frames("back.raw")


@pytest.mark.parametrize("polarisations", [1, 2])
def test_baseband_reads_the_samples_and_the_time(polarisations):
    source, sent = capture(pairs=polarisations)
    Path("m.yaml").write_text("SOURCE: J0437-4715\nRA: 04:37:15.8\nOBSERVER: O'Neil %s\nBW: -1\n")
    run(source, f"channels={polarisations} ! filesink-gds location=a.dada metadata=m.yaml")
    header, start, samples = by_baseband("a.dada")
    assert (start, samples.ravel().tolist()) == (0, sent.tolist())
    assert [
        header[key] for key in ("NPOL", "TSAMP", "FREQ", "BW", "SOURCE", "RA", "UTC_START")
    ] == [polarisations, 1, 1400, -1, "J0437-4715", "04:37:15.8", "2027-01-15-08:00:00"]
    assert b"\nOBSERVER     O'Neil %s\n" in Path("a.dada").read_bytes()[:4096]
    back = replay_without_index("a.dada")
    assert b"".join(frame["data"] for frame in back) == Path("a.dada").read_bytes()[4096:]
    assert back[1]["sensor-time"] == START + 1_000_000 // polarisations


def test_channelised_voltages():
    source, _ = capture()
    bank = "! daqirichannelize channels=16 taps=4 spectra=7 scale=0.1 output-format=s8"
    run(
        source,
        bank,
        "! tee name=t ! queue ! filesink-gds location=a.dada",
        "t. ! queue ! filesink-gds location=a.npy",
    )
    header, start, samples = by_baseband("a.dada")
    assert (start, header["NCHAN"], header["TSAMP"], header["BW"]) == (0, 16, 16, 1)
    assert numpy.array_equal(samples, numpy.load("a.npy").astype("f4").view("c8").reshape(-1, 16))


@pytest.mark.parametrize(
    ("location", "names"),
    [
        ("a.dada", ["a.dada", "a_0001.dada"]),
        ("a%d.dada max-file-size=1000000", ["a0.dada", "a1.dada"]),
    ],
)
def test_a_break_begins_a_file_with_its_own_time(location, names):
    source, sent = capture([*range(9), *range(11, 24)])
    result = run(source, f"incomplete=drop ! filesink-gds location={location}")
    assert bool(result.warnings("goes on in")) == ("%" not in location)
    found = [by_baseband(name)[1:] for name in names]
    assert [(start, samples.tolist()) for start, samples in found] == [
        (0, sent[:2048].tolist()),
        (12 * 256_000, sent[12 * 256 :].tolist()),
    ]


RETUNED = timed(
    4,
    f1={"retunes": [retune(30, 2e9), retune(60, 2e9), retune(70, 3e9, 500)], "holes": [[1, 1]]},
    f2={"frequency": 3e9, "rate": 500, "sensor-time": NOON + 230 * 10**6},
    f3={"sensor-time": NOON + 430 * 10**6},
)


def rewritten(lines, caps):
    """As written(), with other caps for its frames of 400 bytes."""
    source, index = written(lines), Path("in.raw.index.jsonl")
    text = index.read_text().replace("s16le, complex=true, shape=(string)100", caps)
    index.write_text(text.replace(", lanes=1", ""))
    return source


def noisy(lines, layout="shape=(string)100x2, channels=2"):
    """Two polarisations of noise. Gives the source and all samples."""
    source = rewritten(lines, f"s8, complex=true, {layout}")
    sent = numpy.random.default_rng(0).integers(-100, 100, 400 * len(lines), "i1")
    sent.tofile("in.raw")
    return source, sent.astype("f4").view("c8")


def after_noon(name):
    """Gives the header, the first sample's time in milliseconds, and the samples."""
    header, start, samples = by_baseband(name)
    return header, round((start + START - NOON) / 1e6, 3), samples


def missing_samples(name):
    """By the index, counted from the file's first."""
    missing = []
    for line in read_index(name):
        if "caps" in line:
            size = int(line["caps"].split("slot-size=(int)")[1].split(",")[0])
        for first, count in line.get("holes", []):
            begin = line["offset"] - 4096 + first * size
            missing += range(begin // 2, (begin + count * size) // 2)
    return missing


@pytest.mark.parametrize(
    ("location", "names"),
    [
        ("a.dada", ["a.dada", "a_0001.dada", "a_0002.dada"]),
        ("a%d.dada max-file-size=1000000", ["a0.dada", "a1.dada", "a2.dada"]),
    ],
)
def test_a_retune_begins_a_file_at_its_sample(path, location, names):
    source, sent = noisy(RETUNED)
    run(source, path[1], f"! filesink-gds location={location}")
    assert sorted(map(str, Path().glob("*.dada"))) == names
    parts = [(0, 130, 1000, 1000), (130, 170, 2000, 1000), (170, 400, 3000, 2000)]
    for name, (first, end, frequency, period) in zip(names, parts, strict=True):
        header, start, samples = after_noon(name)
        assert (start, header["FREQ"], header["TSAMP"]) == (first, frequency, period)
        assert samples.tolist() == sent.reshape(-1, 2)[first:end].tolist()
        assert missing_samples(name) == [
            n - 2 * first for n in range(250, 300) if first <= n // 2 < end
        ]
        assert read_frames(name)[0]["sensor-time"] == NOON + first * 10**6
        run(f"filesrc-gds location={name} ! filesink-gds location=back.dada overwrite=true")
        assert Path("back.dada").read_bytes() == Path(name).read_bytes()
    assert read_frames(names[1])[0]["retunes"] == [retune(0, 2e9), retune(30, 2e9)]


def test_a_frame_that_is_cut_still_shows_the_gap_before_it():
    lines = [{}, {"index": 5, "retunes": [retune(30, 2e9)]}]
    run(noisy(lines)[0], "! filesink-gds location=a.dada")
    assert [len(by_baseband(name)[2]) for name in sorted(Path().glob("*.dada"))] == [100, 30, 70]


def test_a_late_retune_is_a_warning():
    lines = timed(2, f1={"frequency": 2e9, "retunes": [retune(-20, 2e9)]})
    assert run(noisy(lines)[0], "! filesink-gds location=a.dada").warnings("last 20 samples")
    assert after_noon("a_0001.dada")[1] == 100


def test_a_retune_cuts_a_filterbank_between_spectra():
    source = rewritten(
        timed(2, f0={"retunes": [retune(35, 2e9)]}, f1={"frequency": 2e9}),
        "f32, shape=(string)10x10, bin-width=1e6, bandwidth=1e7, spectrum-period=0.01",
    )
    (sent := numpy.arange(200, dtype="f4").reshape(20, 10)).tofile("in.raw")
    run(source, "! filesink-gds location=a.fil")
    for name, first, end, lowest in ("a.fil", 0, 4, 995), ("a_0001.fil", 4, 20, 1995):
        header, spectra = by_your(name, "tstart", "fch1")
        start = pytest.approx(40587 + (NOON / 1e9 + first / 100) / 86400, abs=2e-11)
        assert (header, spectra.tolist()) == (
            {"tstart": start, "fch1": lowest},
            sent[first:end].tolist(),
        )


def two_lanes():
    """Gives the source of 12 packets in each, and the samples by time and polarisation."""
    sent = numpy.random.default_rng(0).integers(-100, 100, (12, 2, 512), "i1")
    packets = [
        struct.pack(">HHQ", lane, n, START + 256_000 * n) + sent[n, lane].tobytes()
        for n, lane in numpy.ndindex(12, 2)
    ]
    wire.pcap(Path("in.pcap"), map(wire.frame, packets))
    reorder = REORDER.replace("sequence=u32be@0", "sequence=u16be@2 lane=u16be@0 lanes=0-1")
    samples = sent.astype("f4").view("c8").transpose(0, 2, 1).reshape(-1, 2)
    return f"daqirisrc location=in.pcap {reorder}", samples


@pytest.mark.parametrize(
    "steps",
    [
        "lane-layout=planar shape=Lx1024 ! daqiritranspose axes=1,0",
        "! daqiritranspose shape=4x2x256 axes=0,2,1",
    ],
)
def test_transposed_lanes_are_polarisations_at_their_own_rate(steps):
    source, sent = two_lanes()
    run(source, steps, "! filesink-gds location=a.dada")
    header, start, samples = by_baseband("a.dada")
    assert [header[key] for key in ("NPOL", "NCHAN", "TSAMP", "FREQ")] == [2, 1, 1, 1400]
    assert (start, samples.tolist()) == (0, sent.tolist())


def test_channelised_lanes_are_polarisations_too():
    run(
        two_lanes()[0],
        "! daqirichannelize channels=16 taps=4 spectra=7 scale=0.1 output-format=s8",
        "! tee name=t ! queue ! daqiritranspose axes=1,0,2 ! filesink-gds location=a.dada",
        "t. ! queue ! filesink-gds location=a.npy",
    )
    header, start, samples = by_baseband("a.dada")
    assert (start, header["NPOL"], header["TSAMP"], header["BW"]) == (0, 2, 16, 1)
    expected = numpy.load("a.npy").astype("f4").view("c8")[..., 0].transpose(0, 2, 1, 3)
    assert numpy.array_equal(samples, expected.reshape(-1, 2, 16))


@pytest.mark.parametrize(("shape", "channels"), [("2x100 axes=1,0", 1), ("2x20x5 axes=1,0,2", 5)])
def test_a_retune_passes_a_transposition(shape, channels):
    lines = [{"sensor-time": NOON, "retunes": [retune(20, 2e9)], "holes": [[1, 1]]}]
    source, sent = noisy(lines, "shape=(string)200, lanes=2, lane-layout=planar")
    run(source, f"! daqiritranspose shape={shape} ! filesink-gds location=a.dada")
    order = numpy.arange(200).reshape(2, -1, channels).transpose(1, 0, 2).ravel()
    for name, first, part in ("a.dada", 0, order[:40]), ("a_0001.dada", 20, order[40:]):
        header, start, samples = after_noon(name)
        assert (start, header["NPOL"], header["TSAMP"]) == (first, 2, 1000 * channels)
        assert samples.ravel().tolist() == sent[part].tolist()
        assert missing_samples(name) == numpy.flatnonzero(part // 50 == 1).tolist()


def test_transposed_lanes_are_the_feeds_of_a_filterbank():
    source = rewritten(timed(1), "f32, shape=(string)4x5x5, lanes=4, lane-layout=planar")
    (sent := numpy.arange(100, dtype="f4").reshape(4, 5, 5)).tofile("in.raw")
    Path("m.yaml").write_text("{tsamp: 0.01, fch1: 1000, foff: 1}")
    run(source, "! daqiritranspose axes=1,0,2 ! filesink-gds location=a.fil metadata=m.yaml")
    assert by_your("a.fil", "npol", "nspectra")[0] == {"npol": 4, "nspectra": 5}
    assert read_frames("a.fil")[0]["data"] == sent.transpose(1, 0, 2).tobytes()


def test_only_what_follows_on_is_appended():
    sink = "! filesink-gds location=a.dada append=true"
    source, sent = capture(range(16))
    run(source, "num-frames=2", sink)
    assert "does not follow on" in Launch(source, sink).error
    run(source, sink, "start-at=2027-01-15T08:00:00.1256Z")
    assert by_baseband("a.dada")[2].tolist() == sent.tolist()


@pytest.mark.parametrize("step", ["", "! daqiricalibrate gain=0.005 output-format=u8"])
def test_your_reads_the_spectra_and_the_time(step):
    source, sent = capture()
    Path("m.yaml").write_text("source_name: B0329+54\ntelescope_id: 4\nsrc_raj: 33259.4\n")
    run(
        source,
        "! daqirispectrum fft-size=64 average=5 rows=8 window=rectangular",
        "! daqiricalibrate gain=64",
        step,
        "! filesink-gds location=a.fil metadata=m.yaml",
    )
    header, spectra = by_your("a.fil", "source_name", "tstart", "tsamp", "fch1", "foff", "nchans")
    assert header == {
        "source_name": "B0329+54",
        "tstart": pytest.approx(40587 + START / 86400e9, abs=2e-11),
        "tsamp": pytest.approx(320e-6),
        "fch1": 1399.5,
        "foff": 1 / 64,
        "nchans": 64,
    }
    power = abs(numpy.fft.fftshift(numpy.fft.fft(sent.reshape(-1, 5, 64)), -1)) ** 2 / 64
    assert numpy.allclose(spectra, power.mean(1) * (0.005 if step else 1), 1e-4, 0.51 * bool(step))
    recorded = b"".join(frame["data"] for frame in read_frames("a.fil"))
    assert spectra.tobytes() == recorded
    back = replay_without_index("a.fil")
    assert b"".join(frame["data"] for frame in back) == recorded
    assert back[2]["sensor-time"] == pytest.approx(START + 30 * 320_000, abs=2000)


@pytest.mark.parametrize(
    ("settings", "name", "metadata", "text"),
    [
        ("input-format=u8 sample-rate=1", "a.dada", "A: 1", "no type for u8"),
        ("input-format=s8", "a.dada", "A: 1", "give TSAMP"),
        ("", "a.dada", "SOURCE: 'a # b'", "one line of ASCII"),
        ("", "a.dada", 'SOURCE: "a\\nNBIT 2"', "one line of ASCII"),
        ("", "a.dada", "NBIT: 2", "writes NBIT itself"),
        ("", "a.dada", "FREQ: 1,4", "no plain number"),
        ("", "a.dada", "source: a", "capital letters"),
        ("", "a.dada", f"A: {'a' * 4000}", "has room for"),
        ("input-format=s8", "a.fil", "ibeam: 1", "Put daqirispectrum"),
        (
            "input-format=s8 ! daqirispectrum fft-size=64",
            "a.fil",
            "ibeam: 1",
            "sample-rate and frequency",
        ),
        ("", "a.fil", "SOURCE: a", "It takes telescope_id"),
        ("", "a.fil", "src_raj: 05:34:31", "such as 53431.9"),
        ("", "a.fil", "just text", "KEY: VALUE"),
    ],
    ids=lambda value: value[:20],
)
def test_what_the_header_cannot_say_is_refused(settings, name, metadata, text):
    Path("m.yaml").write_text(metadata)
    assert (
        text in Launch(frames(9), settings, f"! filesink-gds location={name} metadata=m.yaml").error
    )


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("samples", ["s8", "f32"])
def test_the_fill_value_of_a_processing_element_becomes_zero(request, backend, samples):
    if backend == "cuda":
        request.getfixturevalue("gpu")
    source, sent = capture([n for n in range(16) if n != 5])
    run(
        f"{source} ! daqiricalibrate backend={backend} gain=1 output-format={samples}",
        "! filesink-gds location=a.dada",
    )
    sent[5 * 256 : 6 * 256] = 0
    stored = numpy.fromfile("a.dada", {"s8": "i1", "f32": "f4"}[samples], offset=4096)
    assert numpy.array_equal(stored.astype("f4").view("c8"), sent)


def test_a_spectrum_that_is_a_hole_is_zero_in_a_filterbank_file():
    source, _ = capture([n for n in range(16) if n != 5])
    run(f"{source} ! daqirispectrum fft-size=256 average=1 rows=4 ! filesink-gds location=a.fil")
    spectra = numpy.frombuffer(Path("a.fil").read_bytes()[-16 * 1024 :], "f4").reshape(16, 256)
    assert [n for n, spectrum in enumerate(spectra) if not (spectrum > 0).all()] == [5]
    assert not spectra[5].any()
