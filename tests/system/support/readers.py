"""Other people's readers of HDF5, NXmx and filterbank files."""

import json
import os
import subprocess
import sys
import sysconfig

import numpy
import pytest
from launch import FETCHED

# It prints the geometry and the scan, and saves each image with its mask.
DXTBX = """
import json, sys, hdf5plugin, numpy
from dxtbx.format.FormatNXmx import FormatNXmx
assert FormatNXmx.understand(sys.argv[1])
file = FormatNXmx(sys.argv[1])
(panel,), beam, scan = file.get_detector(), file.get_beam(), file.get_scan()
images = [file.get_raw_data(n)[0].as_numpy_array() for n in range(file.get_num_images())]
numpy.save("dxtbx", images)
print(json.dumps({
    "size": panel.get_image_size(), "pixel": panel.get_pixel_size(),
    "distance": panel.get_distance(),
    "centre": panel.get_beam_centre_px(beam.get_s0()), "wavelength": beam.get_wavelength(),
    "thickness": panel.get_thickness(), "trusted": panel.get_trusted_range(),
    "oscillation": scan and scan.get_oscillation(),
    "axis": file.get_goniometer() and file.get_goniometer().get_rotation_axis(),
}))
"""

# The package also plots and searches for bursts, with large libraries that reading does not need.
YOUR = """
import json, sys, numpy, unittest.mock
for name in ("matplotlib", "matplotlib.pyplot", "numba", "pandas", "rich", "rich.logging",
        "rich.progress", "rich.table", "rich.console", "skimage", "skimage.transform"):
    sys.modules[name] = unittest.mock.MagicMock()
import your
file = your.Your(sys.argv[1])
header = file.your_header
numpy.save("your", file.get_data(0, header.nspectra))
print(json.dumps({key: getattr(header, key) for key in sys.argv[2:]}))
"""


def run_script(script, folder, *arguments, **variables):
    if not folder.exists():
        pytest.skip(f"{folder} is absent")
    variables["PYTHONPATH"] = f"{folder}:{os.environ['PYTHONPATH']}"
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def by_dxtbx(file):
    """Gives what it says of the experiment, in millimetres and degrees, and the images."""
    root = FETCHED / "cctbx/usr"
    libraries = root / "lib" / sysconfig.get_config_var("MULTIARCH")
    found = run_script(
        DXTBX,
        root / "lib/python3/dist-packages",
        file,
        LD_LIBRARY_PATH=str(libraries),
        LIBTBX_BUILD=str(next(root.glob("lib/cctbx/*"))),
    )
    return found, numpy.load("dxtbx.npy")


def by_your(file, *keys):
    """Gives those values of the header, and the spectra."""
    return run_script(YOUR, FETCHED / "your", file, *keys), numpy.load("your.npy")


def hdf5_plugins():
    return pytest.importorskip("hdf5plugin")


def by_h5py(file, **options):
    hdf5_plugins()
    return pytest.importorskip("h5py").File(file, **options)


def read_stack(file, numbers_a_sample=1):
    """Gives the frames, which of their samples arrived, and their indices."""
    with by_h5py(file) as opened:
        stack, tables = opened["entry/data/data"][()], opened["entry/frames"]
        valid = numpy.ones((len(stack), numpy.prod(stack.shape[1:])), bool)
        for frame, first, count in (tables["holes"][()] * [1, *2 * [numbers_a_sample]]).astype(int):
            valid[frame : frame + 1, first : first + count] = False
        return stack, valid.reshape(stack.shape), tables["index"][: len(stack)].tolist()
