"""daqiritranspose and daqirimosaic against NumPy."""

import numpy
import pytest
from launch import read_frames, read_index, run
from processing import SEEDS, least, name_shape, noise, refusal, some_holes, through
from recordings import frames

pytestmark = pytest.mark.usefixtures("here")
TYPES = ["u1", "i2", "i2", "u2", "f2", "f4", "i8", "c8", "c16"]


def same_bytes(output, expected):
    return output.frame.shape == expected.shape and bytes(output.frame) == expected.tobytes()


def choose_slice(rng, length):
    if rng.random() < 0.15:
        return int(rng.integers(-length, length))
    bounds = [None, None, *rng.integers(-length - 2, length + 2, 2).tolist()]
    chosen = slice(rng.choice(bounds), rng.choice(bounds), rng.choice([None, None, 2, 3, -1, -2]))
    return chosen if range(length)[chosen] and rng.random() < 0.5 else slice(None)


def name_slice(chosen):
    if isinstance(chosen, int):
        return str(chosen)
    return ":".join(
        "" if part is None else str(part) for part in (chosen.start, chosen.stop, chosen.step)
    )


def choose_shape(rng):
    shape = (1 << 20,)
    while numpy.prod(shape) > 300_000:
        shape = tuple(
            rng.choice([1, 2, 3, 4, 7, 16, 33, 64, 200, 256], rng.integers(1, 6)).tolist()
        )
    return shape


def test_seeded_transpositions_agree_with_numpy(workplace):
    for seed in SEEDS:
        rng = numpy.random.default_rng(seed)
        shape, dtype = choose_shape(rng), rng.choice(TYPES)
        given = shape if rng.random() < 0.7 else (numpy.prod(shape),)
        slices = tuple(choose_slice(rng, length) for length in shape[: rng.choice([0, 1, 9])])
        axes = rng.permutation(len(shape) - sum(isinstance(each, int) for each in slices))
        line = f'daqiritranspose shape={name_shape(shape)} axes="{",".join(map(str, axes))}"'
        line += f' slice="{",".join(map(name_slice, slices))}"'
        inputs = [(noise(rng, given, dtype), {"valid": some_holes(rng, given)}) for _ in range(4)]
        for (samples, more), output in zip(inputs, through(line, workplace, inputs), strict=True):
            expected, valid = (
                numpy.atleast_1d(each.reshape(shape)[(*slices, ...)].transpose(axes))
                for each in (samples, more["valid"])
            )
            assert same_bytes(output, expected), (seed, line)
            assert numpy.array_equal(output.valid, valid), (seed, line)


def recorded_validity(location):
    """Of each sample, by the index. The size of a slot is that of the caps before the frame."""
    array, masks = numpy.load(location), []
    for line in read_index(location):
        if "caps" in line:
            size = int(line["caps"].split("slot-size=(int)")[1].split(",")[0])
        elif "holes" in line:
            masks.append(numpy.ones(array[0].nbytes, bool))
            for first, count in line["holes"]:
                masks[-1][first * size : (first + count) * size] = False
    return numpy.reshape(masks, (*array.shape, -1)).all(-1)


@pytest.mark.parametrize(
    "lanes", ["", "lane=u32be@0.0-0 lanes=0-1 sequence=u32be@0.1-31 packets-per-frame=3"]
)
def test_a_square_frame_is_recorded_with_its_holes_moved(path, lanes):
    backend, memory = path
    source = f"{frames(200, 1200, 6, loss=0.02)} {lanes} backend={backend['backend']}"
    source = source.replace("daqiritestsrc", f"daqiritestsrc memory={memory['memory']}")
    run(
        source,
        "input-format=u16le shape=60x60 output-format=f32 bias=0.5 ! tee name=t ! queue",
        "! filesink-gds location=in.npy",
        "t. ! queue ! daqiritranspose axes=-1,0 ! filesink-gds location=out.npy",
    )
    expected = numpy.load("in.npy").transpose(0, 2, 1)
    assert numpy.array_equal(numpy.load("out.npy"), expected)
    assert not expected.all()
    assert numpy.array_equal(recorded_validity("out.npy"), expected != 0)
    keys = "index", "time", "discont", "renumbered"
    places = [
        [[*map(frame.get, keys)] for frame in read_frames(name)] for name in ("in.npy", "out.npy")
    ]
    assert places[0] == places[1]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ("shape=4x300 axes=1,0", "channels=(int)4"),
        ("shape=2x2x300 axes=2,1,0", "channels=(int)4"),
        ("shape=4x300 slice=::-2", "lanes=(int)2, lane-layout=(string)planar"),
        ("shape=4x300 slice=1", "lanes=(int)1"),
        ("shape=4x30x10 axes=1,0,2", "lanes=(int)4, lane-layout=(string)interleaved, run-size"),
        ("shape=4x300 slice=:,::2", None),
        ("shape=4x300 slice=:,::-1", None),
        ("shape=4x300 slice=:,1:", None),
        ("shape=4x30x10 axes=2,1,0", None),
        ("shape=2x2x300 axes=0,2,1", None),
        ("shape=3x400 axes=1,0", None),
    ],
)
def test_only_whole_lanes_in_the_order_of_time_keep_their_rate(settings, kept):
    run(
        frames(8, 100, loss=0),
        "lane=u32be@0.0-1 lanes=0-3 sequence=u32be@0.2-31 lane-layout=planar",
        "input-format=s8 sample-rate=1000 frequency=5",
        f"! daqiritranspose {settings} ! filesink-gds location=a.raw",
    )
    caps = read_index("a.raw")[1]["caps"]
    assert "frequency=(double)5" in caps
    assert ("rate=(double)1000" in caps) == bool(kept)
    assert (kept or "lanes=(int)1") in caps


def test_samples_of_three_bytes_are_moved_whole():
    source = f"{frames(3, 1200, 6)} input-format=s24le shape=40x60"
    run(source, "! filesink-gds location=in.raw")
    run(source, "! daqiritranspose axes=1,0 ! filesink-gds location=out.raw")
    expected = numpy.fromfile("in.raw", "u1").reshape(3, 40, 60, 3).transpose(0, 2, 1, 3)
    assert numpy.fromfile("out.raw", "u1").tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ("axes=0", "each of the 2 axes once"),
        ("axes=1,1", "each of the 2 axes once"),
        ("axes=0,2", "frames of 4x6"),
        ("axes=a", "no list"),
        ("shape=5x5", "shape=5x5 has 25 samples, and the frames of 4x6 have 24"),
        ("slice=4", "leaves nothing"),
        ("slice=:,3:3", "leaves nothing"),
        ("slice=:,:,:", "too many axes"),
        ("slice=::0", "not written as in NumPy"),
        ("slice=1,,2", "not written as in NumPy"),
        ("slice=0 axes=1,0", "after the slice"),
    ],
)
def test_a_wrong_transposition_is_named(settings, text):
    assert text in refusal(f"daqiritranspose {settings}", numpy.ones((4, 6), "u2"))


def choose_places(rng, rows, columns):
    """Tiles in some cells of a grid, with gaps that may be empty."""
    grid, gaps = rng.integers(1, 4, 2), rng.choice([0, 1, 5], 2)
    cell = numpy.array([rows, columns]) + gaps
    cells = rng.permutation(grid.prod())[: rng.integers(1, grid.prod() + 1)]
    corners = [divmod(number, grid[1]) * cell + rng.integers(gaps + 1) for number in cells]
    flips = [[flip for flip in ("flip-y", "flip-x") if rng.random() < 0.4] for _ in cells]
    return tuple(grid * cell), [*zip(corners, flips, strict=True)]


def assemble(tiles, shape, places, gap):
    image = numpy.full(shape, gap, tiles.dtype)
    for tile, ((row, column), flips) in zip(tiles, places, strict=True):
        flipped = numpy.flip(tile, [int(flip == "flip-x") for flip in flips])
        image[row : row + tile.shape[0], column : column + tile.shape[1]] = flipped
    return image


def test_seeded_mosaics_agree_with_numpy(workplace):
    for seed in SEEDS:
        rng = numpy.random.default_rng(seed)
        rows, columns = rng.choice([1, 3, 16, 50, 129], 2)
        (image, places), dtype = choose_places(rng, rows, columns), numpy.dtype(rng.choice(TYPES))
        tiles = ";".join(",".join([*map(str, corner), *flips]) for corner, flips in places)
        line, fill = f'daqirimosaic shape={name_shape(image)} tiles="{tiles}"', least(dtype)
        if rng.random() < 0.5:
            line += f" fill-value={(fill := 100)}"
        fill = complex(fill, fill) if dtype.kind == "c" else fill
        shape = len(places), rows, columns
        given = shape if rng.random() < 0.7 else (len(places) * rows, columns)
        inputs = [(noise(rng, given, dtype), {"valid": some_holes(rng, given)}) for _ in range(4)]
        for (samples, more), output in zip(inputs, through(line, workplace, inputs), strict=True):
            expected = assemble(samples.reshape(shape), image, places, fill)
            valid = assemble(more["valid"].reshape(shape), image, places, True)
            expected[~valid] = fill
            assert same_bytes(output, expected), (seed, line)
            assert numpy.array_equal(output.valid, valid), (seed, line)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ("shape=8x6 tiles=0,0;3,0", "Tiles 0 and 1, of 4x6 each, overlap in the image of 8x6"),
        ("shape=8x6 tiles=0,0;4,1", "Tile 1 of 4x6 at 4,1 leaves the image of 8x6"),
        (
            "shape=12x6 tiles=0,0;4,0;8,0",
            "Frames of 2x4x6 do not hold the 3 tiles of the image of 12x6",
        ),
        ("shape=8x6 tiles=0,0;4,0,flip", '"4,0,flip" in tiles is no place'),
        ("shape=48 tiles=0,0;4,0", "is no image"),
        ("shape=8x6", "needs its shape and"),
        ("shape=8x6 tiles=0,0;4,0 fill-value=nan", "no number that u16le can hold"),
    ],
)
def test_a_wrong_mosaic_is_named(settings, text):
    settings = " ".join('{}="{}"'.format(*each.split("=")) for each in settings.split())
    assert text in refusal(f"daqirimosaic {settings}", numpy.ones((2, 4, 6), "u2"))


@pytest.mark.parametrize(
    "element", ["daqiritranspose axes=1,0", "daqirimosaic shape=50x70 tiles=1,2"]
)
def test_unknown_holes_stay_unknown(element):
    run(
        "videotestsrc num-buffers=1 ! video/x-raw,format=GRAY8,width=64,height=48 !",
        element,
        "! filesink-gds location=out.npy",
    )
    [frame] = read_frames("out.npy")
    assert frame["holes_unknown"]


def test_the_gaps_between_big_endian_tiles_are_big_endian():
    source = f"{frames(2, 1200, 6)} input-format=u16be shape=2x30x60"
    run(source, "! filesink-gds location=in.npy")
    mosaic = 'daqirimosaic shape=61x60 tiles="0,0;31,0,flip-x" fill-value=258'
    run(source, "!", mosaic, "! filesink-gds location=out.npy")
    places = [((0, 0), []), ((31, 0), ["flip-x"])]
    expected = [assemble(tiles, (61, 60), places, 258) for tiles in numpy.load("in.npy")]
    assert numpy.array_equal(numpy.load("out.npy"), expected)
