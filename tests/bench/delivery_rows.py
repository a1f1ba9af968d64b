"""Compression and HDF5. Other people's code reads each result."""

import ctypes
import itertools
import os
import statistics
from functools import partial

import layouts
import numpy
import nvcomp
import workloads
from gpu_rows import need_gpu
from launch import BUILD
from layout_rows import mpps
from measure import REORDER, Job, on_core, pipeline, program, rounds, show
from processing_rows import need, on_one_core, scaled, scratch


def bitshuffle(name):
    """A function of the library itself, which its Python module holds."""
    function = ctypes.CDLL(need("bitshuffle").ext.__file__)[name]
    function.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] * 3
    return lambda source, to, count: function(source.ctypes.data, to.ctypes.data, count, 2, 0)


def decompress(blocks, like):
    image = numpy.empty_like(like)
    assert bitshuffle("bshuf_decompress_lz4")(blocks, image, image.size) == len(blocks)
    return image


def compress_file(folder, last, backend):
    """Gives the bytes a second. The blocks of the last image stay in the folder."""
    prefix = on_core(1) if backend == "cpu" else ()
    arguments = backend, folder / "in", last.nbytes, folder / "out"
    found = Job(*prefix, program("compress"), *arguments).result()
    assert numpy.array_equal(decompress(numpy.fromfile(folder / "out", "u1"), last), last)
    return found


def compress_images(images, folder):
    """Gives the images a second of ours, the library and gzip."""
    images.tofile(folder / "in")
    last = images[-1]
    chunk = numpy.empty(2 * last.nbytes, "u1")
    by_library = partial(bitshuffle("bshuf_compress_lz4"), to=chunk, count=last.size)

    def ours():
        return compress_file(folder, last, "cpu") / last.nbytes

    with need("h5py").File(
        folder / "gzip.h5", "w", "core", backing_store=False, rdcc_nbytes=0
    ) as file:
        stack = file.create_dataset(
            "data", images.shape, images.dtype, chunks=(1, *last.shape), compression=1
        )
        places = itertools.cycle(range(len(images)))
        by_gzip = partial(on_one_core, lambda image: stack.__setitem__(next(places), image), images)
        return rounds(ours, partial(on_one_core, by_library, images), by_gzip)


def compress():
    """128 images of 2 MiB, whose pixels count photons."""
    os.environ["OMP_NUM_THREADS"] = "1"
    for mean in 0.05, 5:
        images = numpy.random.default_rng(0).poisson(mean, (8, 1024, 1024)).astype("u2")
        with scratch() as folder:
            ours, library, gzip = scaled(
                compress_images(numpy.tile(images, (16, 1, 1)), folder), images[0].nbytes / 1e9
            )
        title = f"Compressing {mean} photons a pixel"
        show(title, "GB/s", ours, library, "bitshuffle", least=0.9)
        show(title, "GB/s", ours, gzip, "h5py with gzip 1", least=3)


def compress_gpu():
    """64 images of 8 MiB. Ours takes them one by one, and nvCOMP all in one call."""
    need_gpu()
    rng, shape = numpy.random.default_rng(0), (4, *workloads.MODULES)
    kinds = {f"{mean} photons a pixel": rng.poisson(mean, shape) for mean in (0.1, 5)}
    for name, images in (kinds | {"raw pixels": workloads.raw_images()[0]}).items():
        stack = numpy.tile(images.astype("u2"), (16, 1, 1, 1))
        peer = nvcomp.Compressor(need("torch"), stack)
        with scratch() as folder:
            stack.tofile(folder / "in")
            sides = rounds(partial(compress_file, folder, stack[-1], "cuda"), peer.measure)
            size = (folder / "out").stat().st_size
        blocks = peer.last_image()
        assert numpy.array_equal(decompress(blocks, stack[-1]), stack[-1])
        show(f"Compressing {name}", "GB/s", *scaled(sides, 1e-9), "nvCOMP", least=1)
        ratios = ([stack[-1].nbytes / each] for each in (size, len(blocks)))
        show("  smaller by", "times", *ratios, "nvCOMP", least=0.9)


def chunks():
    """Jungfrau's packets from eight modules, in GB/s of those packets."""
    need_gpu()
    layout = layouts.jungfrau(8192, 8, "jungfrau-4m", 1024)
    with scratch() as folder:
        images, element, calibrate = workloads.photon_counting(folder)
        images.tofile(folder / "in")
        arguments = folder / "in", 128, f"! {element}", folder / "raw", folder / "out"

        def measure():
            rates = Job(program("chunks"), *arguments, *layout.arguments("pinned")).result()
            raw = numpy.fromfile(folder / "raw", "u2").reshape(-1, 4096)
            wanted = calibrate(raw)
            wanted[~raw.any(1)] = -32768
            found = decompress(numpy.fromfile(folder / "out", "u1")[12:], wanted)
            assert numpy.array_equal(found, wanted)
            return statistics.median(rates)

        sides = scaled(rounds(measure, lambda: mpps(layout, "pinned") * 1e6), 8240 / 1e9)
    show("Packets to chunks in host memory", "GB/s", sides[0], least=40)
    show("  the same", "GB/s", *sides, "reordering alone")


def hdf5():
    packets = 2 << 20

    def record(name):
        file = BUILD / name
        line = f"daqiritestsrc loop=16384 num-packets={packets} {REORDER} sequence-modulus=16384"
        line += " backend=cpu input-format=u16le packets-per-frame=2048"
        result = pipeline(
            f"{line} ! filesink-gds location={file} compression=none", seconds=0
        ).result()
        if file.suffix == ".h5":
            with need("h5py").File(file) as opened:
                assert opened["entry/data/data"].nbytes == packets * 1024
        for each in BUILD.glob(f"{name}*"):
            each.unlink()
        return packets * 1024 / result["all.seconds"] / 1e6

    sides = rounds(partial(record, "bench.h5"), partial(record, "bench.raw"))
    show("HDF5 without compression, 2 GiB", "MB/s", *sides, "a raw recording", least=0.9)
