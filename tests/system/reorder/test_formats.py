"""Floats, Mono12Packed and block floating point through whole pipelines, against NumPy."""

import numpy
import pytest
import wire
from launch import Launch, numbered, read_index, run

COUNTED = "sequence=u32be@0 payload-offset=4 packets-per-frame=4"
FLOATS = [f"f{bits}{order}" for bits in (16, 32, 64) for order in ("be", "le")]
OUTPUTS = ["f16", "bf16", "f32", "f64", "u8", "u16", "s16", "s32"]
NANS = {"f16": 0x7E00, "bf16": 0x7FC0, "f32": 0x7FC00000, "f64": 0x7FF8 << 48}


def dtype(name):
    order = ">" if name.endswith("be") else "<"
    return numpy.dtype(f"{order}{name[0].replace('s', 'i')}{int(name[1:].rstrip('bel')) // 8}")


def floats(name, random):
    """Special values, ties and their neighbours, numbers of ordinary size, and random bits."""
    kind = dtype(name)
    limits = numpy.finfo(kind)
    special = [0, numpy.inf, numpy.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    ties = numpy.array([0.5, 1.5, 254.5, 65520, 2**31 - 0.5, 1 + 2**-11, 1 + 2**-8, 2**-134])
    ties = ties.astype(kind)
    near = [numpy.nextafter(ties, kind.type(towards)) for towards in (0, numpy.inf)]
    chosen = numpy.concatenate([special, ties, *near, random.normal(0, 300, 100)])
    data = numpy.concatenate([chosen, -chosen]).astype(kind).tobytes()
    data += random.bytes(4 * 149 * kind.itemsize - len(data))
    return data, numpy.frombuffer(data, kind)


def mono12_packed(random):
    pixels = random.integers(0, 4096, 4 * 202)
    first, second = pixels[::2], pixels[1::2]
    triples = numpy.stack([first >> 4, first & 15 | (second & 15) << 4, second >> 4], axis=1)
    return triples.astype("u1").tobytes(), pixels


def blocks(width, random):
    """The exponent bytes have random high halves, which must not count."""
    count, half = 4 * width, 2 ** (width - 1)
    exponents = numpy.arange(count)[:, None] % 16
    mantissas = random.integers(-half, half, (count, 24))
    mantissas[:, 5:7] = -half, half - 1
    bits = mantissas[:, :, None] >> numpy.arange(width)[::-1] & 1
    packed = numpy.packbits(bits.reshape(count, -1), axis=1)
    leading = exponents + 16 * random.integers(0, 16, (count, 1))
    return numpy.hstack([leading, packed]).astype("u1").tobytes(), (mantissas << exponents).ravel()


def make(name):
    """Four packets, and the values of their samples."""
    random = numpy.random.default_rng(19)
    with numpy.errstate(all="ignore"):
        if name == "u12packed":
            data, values = mono12_packed(random)
        elif name.startswith("bfp"):
            data, values = blocks(int(name[3:]), random)
        else:
            data, values = floats(name, random)
    size = len(data) // 4
    return [numbered(i, data[i * size : (i + 1) * size]) for i in range(4)], values


def to_bf16(values):
    """NumPy has no such type, so this rounds to a multiple of its last place."""
    values = values.astype("f8")
    place = numpy.ldexp(1.0, numpy.maximum(numpy.frexp(values)[1], -125) - 8)
    return ((numpy.rint(values / place) * place).astype("f4").view("u4") >> 16).astype("<u2")


@numpy.errstate(all="ignore")
def convert(values, name, output, bias=0, scale=1):
    wide = name.startswith(("f32", "f64")) or output in ("f64", "s32")
    real = numpy.float64 if wide else numpy.float32
    values = values.astype(real)
    values = (values + real(bias) if bias else values) * real(scale)
    if output not in NANS:
        limits = numpy.iinfo(dtype(output))
        whole = numpy.rint(numpy.nan_to_num(values)).clip(limits.min, limits.max)
        return whole.astype(dtype(output)).tobytes()
    rounded = to_bf16(values) if output == "bf16" else values.astype(dtype(output))
    words = rounded.view(f"<u{rounded.itemsize}")
    words[numpy.isnan(values)] = NANS[output]
    return words.tobytes()


def record(packets, settings, location):
    capture = wire.pcap(location.with_name("recorded.pcap"), map(wire.frame, packets))
    sink = "! filesink-gds", {"location": location}
    run("daqirisrc", {"location": capture}, "! cudareorder", COUNTED, settings, *sink)
    return location


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("name", ["f16le", "f32be", "f64be", "u12packed", "bfp9"])
def test_every_output(reorder, name, output):
    packets, values = make(name)
    for bias, scale in (0, 1), (-3.7, -0.3):
        settings = f"input-format={name} output-format={output} bias={bias} scale={scale}"
        result = reorder(packets, f"{COUNTED} {settings}")
        assert result.data == convert(values, name, output, bias, scale)


@pytest.mark.parametrize("name", [*FLOATS, *(f"bfp{width}" for width in range(8, 17))])
def test_every_input_with_a_lost_packet(reorder, name):
    packets, values = make(name)
    result = reorder(
        [packets[3], packets[0], packets[2]], f"{COUNTED} input-format={name} output-format=f64"
    )
    values = values.reshape(4, -1).copy()
    values[1] = 0
    assert result.data == convert(values, name, "f64")
    assert result.frames[0]["empty"] == {1}


@pytest.mark.parametrize("output", ["f16", "f32", "f64"])
def test_the_same_width_changes_only_the_byte_order_and_nan(reorder, output):
    packets, values = make(f"{output}be")
    result = reorder(packets, f"{COUNTED} input-format={output}be output-format={output}")
    words = values.view(f">u{values.itemsize}").copy()
    words[numpy.isnan(values)] = NANS[output]
    assert result.data == words.byteswap().tobytes()


def test_infinity_times_zero_is_the_same_nan(reorder):
    packet = numbered(0, bytes.fromhex("7f800000 ff800000 bf800000"))
    settings = "packets-per-frame=1 input-format=f32be output-format=f32 scale=0"
    result = reorder([packet], f"payload-offset=4 {settings}")
    assert result.data == bytes.fromhex("0000c07f 0000c07f 00000080")


@pytest.mark.parametrize("name", FLOATS)
def test_floats_pass_untouched_and_numpy_reads_them(reorder, tmp_path, name):
    packets, values = make(name)
    result = reorder(packets, f"{COUNTED} input-format={name} shape=4x149")
    assert result.data == values.tobytes()
    assert f"format=(string){name.removesuffix('le')}," in read_index(result.location)[1]["caps"]
    array = numpy.load(record(packets, f"input-format={name} shape=4x149", tmp_path / "a.npy"))
    assert (array.dtype, array.shape) == (values.dtype, (1, 4, 149))
    assert array.tobytes() == values.tobytes()


@pytest.mark.parametrize(("is_complex", "datatype"), [(False, "rf32_be"), (True, "cf32_be")])
def test_sigmf_reads_big_endian_floats(tmp_path, is_complex, datatype):
    from sigmf import sigmffile

    values = numpy.arange(-20, 20) / 8
    packets = [
        numbered(i, row.astype(">f4").tobytes()) for i, row in enumerate(values.reshape(4, -1))
    ]
    settings = f"input-format=f32be complex={is_complex} sample-rate=1e6"
    meta = record(packets, settings, tmp_path / "a.sigmf-data").with_suffix(".sigmf-meta")
    recording = sigmffile.fromfile(str(meta))
    recording.validate()
    assert recording.get_global_field("core:datatype") == datatype
    wanted = values[::2] + 1j * values[1::2] if is_complex else values
    assert numpy.array_equal(recording.read_samples(), wanted)
    assert numpy.array_equal(numpy.load(record(packets, settings, tmp_path / "a.npy"))[0], wanted)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("input-format=u12packed", "needs output-format. Set it, to u16"),
        ("input-format=bfp9", "needs output-format. Set it, to f32"),
        ("input-format=f32be scale=2", "need output-format"),
        *(
            (f"input-format={name} output-format=f32 levels=1,2", "Use bias and scale")
            for name in ("f16le", "u12packed", "bfp8")
        ),
        *(
            (f"input-format={name} output-format=f32", "u12packed, and bfp8 to bfp16")
            for name in ("f32", "f8", "f24be", "bfp", "bfp7", "bfp17", "bfp9be", "s12packed")
        ),
    ],
)
def test_errors_name_the_remedy(settings, remedy):
    assert (
        remedy in Launch("daqiritestsrc num-packets=1 ! cudareorder", settings, "! fakesink").error
    )
