"""What the processing elements are timed on, and the same steps in NumPy, SciPy and PyTorch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy

CHANNELS, TAPS = 8192, 16
MODULES = 8, 512, 1024
IMAGE = 2164, 2068
CORNERS = [(550 * (module // 2), 1038 * (module % 2)) for module in range(8)]
CALIBRATE = "daqiricalibrate value-bits=0-13 select-bits=14-15 output-format=s16"
CALIBRATE += " offset={0}/offset.npy gain={0}/gain.npy"
BANK = f"daqirichannelize channels={CHANNELS} taps={TAPS} scale=0.01 output-format=s8"
MOSAIC = "daqirimosaic shape={}x{} tiles=".format(*IMAGE) + ";".join(
    f"{row},{column}{',flip-y' * (row > 1000)}" for row, column in CORNERS
)


class Workload(NamedTuple):
    element: str
    samples: numpy.ndarray
    on_cpu: Callable  # Makes the result of the samples.
    tolerance: int = 0
    with_torch: Callable | None = None  # Takes the module, and gives a function like on_cpu.
    variants: int = 1  # The frames that differ from one another.

    def frames(self):
        return [numpy.roll(self.samples, 101 * number) for number in range(self.variants)]


def noise(shape, dtype):
    return numpy.random.default_rng(0).normal(0, 30, shape).astype(dtype)


def calibration(folder):
    """In each frame another 1% of the pixels have switched gain. The tables go to the folder."""
    rng = numpy.random.default_rng(0)
    gains = rng.choice(numpy.array([0, 1, 3], "u2"), MODULES, p=[0.99, 0.008, 0.002])
    samples = rng.integers(1 << 14, size=MODULES, dtype="u2") | gains << 14
    offset, gain = rng.random((2, 4, *MODULES), "f4")
    numpy.save(folder / "offset", offset := offset * 4000)
    numpy.save(folder / "gain", gain)

    def on_cpu(samples):
        rows = (samples >> 14)[None]
        own_offset, own_gain = (numpy.take_along_axis(t, rows, 0)[0] for t in (offset, gain))
        return (
            numpy.rint(((samples & 0x3FFF) - own_offset) * own_gain)
            .clip(-32768, 32767)
            .astype("i2")
        )

    def with_torch(torch):
        tables = [torch.from_numpy(table).cuda() for table in (offset, gain)]

        def calibrate(samples):
            rows = (samples >> 14 & 3).long()[None]
            own_offset, own_gain = (table.gather(0, rows)[0] for table in tables)
            return (
                (((samples & 0x3FFF) - own_offset) * own_gain).round().clamp(-32768, 32767).short()
            )

        return calibrate

    element = CALIBRATE.format(folder)
    return Workload(element, samples, on_cpu, with_torch=with_torch, variants=4)


def raw_images():
    """Four images, and their pedestals. A photon adds 40 to a pixel, whose noise is 3."""
    rng, shape = numpy.random.default_rng(0), (4, *MODULES)
    pedestals = rng.normal(3000, 300, MODULES).astype("f4")
    images = pedestals + rng.normal(0, 3, shape) + 40 * rng.poisson(0.1, shape)
    return images.astype("u2"), pedestals


def photon_counting(folder):
    """Gives such images, the element that counts their photons, and the same step in NumPy."""
    images, pedestals = raw_images()
    pedestals = pedestals.reshape(-1, 4096)
    gain = numpy.full_like(pedestals, 1 / 40)
    numpy.save(folder / "offset", [pedestals] * 4)
    numpy.save(folder / "gain", [gain] * 4)

    def on_cpu(raw):
        return numpy.rint(((raw & 0x3FFF) - pedestals) * gain).astype("i2")

    return images, CALIBRATE.format(folder), on_cpu


def transposition(shape, axes):
    element = f"daqiritranspose axes={','.join(map(str, axes))}"
    return Workload(element, noise(shape, "i2"), lambda samples: samples.transpose(axes).copy())


def transpositions():
    """The second is a correlator's corner turn."""
    return {
        "2 axes": transposition((4096, 4096), (1, 0)),
        "5 axes": transposition((4, 64, 128, 256, 2), (2, 0, 3, 1, 4)),
    }


def mosaic():
    def on_cpu(samples):
        image = numpy.full(IMAGE, -32768, "i2")
        for tile, (row, column) in zip(samples, CORNERS, strict=True):
            image[row : row + 512, column : column + 1024] = tile[::-1] if row > 1000 else tile
        return image

    return Workload(MOSAIC, noise(MODULES, "i2"), on_cpu)


def filter_bank(spectra, fft):
    """A frame gives so many spectra. The stream repeats it, so the filter wraps around its end."""
    size = 2 * CHANNELS
    places = (numpy.arange(TAPS * size) + 0.5) / size - TAPS / 2
    weights = (
        (numpy.hanning(TAPS * size) * numpy.sinc(places) * 0.01).astype("f4").reshape(TAPS, -1)
    )

    def on_cpu(samples):
        rows = samples.reshape(-1, size)
        rows = numpy.concatenate([rows, rows[: TAPS - 1]]).astype("f4")
        windows = numpy.lib.stride_tricks.sliding_window_view(rows, TAPS, 0)
        bins = fft.rfft(numpy.einsum("smt,tm->sm", windows, weights))[:, :CHANNELS]
        return numpy.rint(bins.astype("c8").view("f4")).clip(-128, 127).astype("i1")

    def with_torch(torch):
        taps = torch.from_numpy(weights).cuda()

        def channelize(samples):
            rows = samples.reshape(-1, size)
            rows = torch.cat([rows, rows[: TAPS - 1]]).float()
            total = rows[:spectra] * taps[0]
            for tap in range(1, TAPS):
                total.addcmul_(rows[tap : tap + spectra], taps[tap])
            bins = torch.view_as_real(torch.fft.rfft(total)[:, :CHANNELS])
            return bins.round().clamp(-128, 127).char()

        return channelize

    return Workload(f"{BANK} spectra={spectra}", noise(spectra * size, "i1"), on_cpu, 1, with_torch)
