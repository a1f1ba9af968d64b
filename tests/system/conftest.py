import collections
import functools
import itertools
import math
import os
import platform
import re
import subprocess
import warnings
from pathlib import Path

import pytest
import skips
import wire
from disks import Disks
from launch import BUILD, Launch, read_frames, run
from network import RIGS, Network

CAPTURES = Path(__file__).resolve().parents[3] / "shared" / "captures"
RAW_ENGINE = re.compile(r"(?:uri=)?(xdp|dpdk|verbs)(?:$|://)")
collect_ignore = [] if "IN_GUEST" in os.environ else ["rdma/guest"]


def pytest_addoption(parser):
    parser.addoption("--captures", type=Path, default=CAPTURES, help="the folder of cases.tsv")
    parser.addoption("--strict-skips", action="store_true", help="fail on a needless skip")
    parser.addoption("--cases", type=int, help="run only so many cases of each system test")
    parser.addoption("--slow", action="store_true", help="also run the tests that CI leaves out")


def pytest_configure(config):
    config.option.reportchars += "s"
    config.addinivalue_line("markers", "gpu: it is about the GPU")
    config.addinivalue_line("markers", "guest: it boots the guest")
    config.addinivalue_line("markers", "slow: it runs only with --slow")
    config.addinivalue_line("markers", "unsanitized: it cannot run under a sanitizer")
    config.addinivalue_line("markers", "needs(*features): as Meson's options name them")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if item.config.getoption("strict_skips"):
        skips.refuse_unless_excused(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    report = (yield).get_result()
    if collector.config.getoption("strict_skips"):
        skips.refuse_unless_excused(report)


def pytest_itemcollected(item):
    if "guest" in item.fixturenames:
        item.add_marker("guest")
    if "gpu" in item.fixturenames or re.search(r"\[.*(cuda\b|/device\b|poster/)", item.name):
        item.add_marker("gpu")


def thin_out(items, most):
    """Keeps cases from all over each test's list, and none that needs a GPU."""
    tests = collections.defaultdict(list)
    for item in items:
        if not item.get_closest_marker("gpu"):
            name = item.name if item.originalname == "test_in_c" else item.originalname
            tests[item.path, name].append(item)
    return [case for cases in tests.values() for case in cases[:: math.ceil(len(cases) / most)]]


def pytest_collection_modifyitems(config, items):
    """The guest's take minutes, so they start first."""
    if not config.getoption("slow"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    if most := config.getoption("cases"):
        items[:] = thin_out(items, most)
    items.sort(key=lambda item: ("in_the_guest" not in item.name, "guest" not in item.keywords))


def pytest_runtest_setup(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    engines = [found[1] for value in values if (found := RAW_ENGINE.match(str(value)[:20]))]
    for feature in itertools.chain(engines, *(mark.args for mark in item.iter_markers("needs"))):
        if not skips.is_built(feature):
            pytest.skip(f"this build has no {feature}")


@pytest.fixture
def captures(request):
    if not (folder := request.config.getoption("captures")).exists():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@functools.cache
def why_no_gpu():
    probe = Launch("daqiritestsrc num-packets=1 ! cudareorder backend=cuda ! fakesink").wait()
    return probe.error if probe.process.returncode else None


@pytest.fixture
def gpu():
    if reason := why_no_gpu():
        assert any(text in reason for text in ("no NVIDIA driver", "no CUDA")), reason
        pytest.skip("there is no GPU")


@pytest.fixture
def no_gpu():
    if not why_no_gpu():
        pytest.skip("there is a GPU")


@pytest.fixture(params=["cpu-host", "cuda-pinned", "cuda-device"])
def path(request):
    """The back end and the memory that it reads."""
    backend, memory = request.param.split("-")
    if request.param != "cpu-host":
        request.getfixturevalue("gpu")
    return {"backend": backend}, {"memory": memory}


@pytest.fixture
def unshare():
    """The start of a command line that runs in mount and network namespaces of its own."""
    command = ["unshare", "--map-root-user", "--mount", "--net"]
    if subprocess.run([*command, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user may not make namespaces")
    return command


@pytest.fixture
def reorder(tmp_path, path):
    """Runs payloads through a capture and cudareorder into a file."""
    backend, memory = path
    numbers = itertools.count()

    def reorder(payloads, settings, source="", times=None):
        out = tmp_path / f"{next(numbers)}.raw"
        capture = wire.pcap(tmp_path / "in.pcap", map(wire.frame, payloads), times=times)
        result = Launch(
            *("daqirisrc", {"location": capture}, memory, source),
            *("! cudareorder", backend, settings),
            *("! filesink-gds", {"location": out}),
        ).ok()
        result.location, result.data, result.frames = out, out.read_bytes(), read_frames(out)
        result.counters = counters = result.stats("cudareorder")
        fates = ("placed", "duplicate", "late", "stray", "filtered", "malformed")
        assert counters["packets"] == sum(counters[fate] for fate in fates) == len(payloads)
        assert counters["frames"] == len(result.frames)
        assert counters["backend"] == backend["backend"]
        return result

    return reorder


@pytest.fixture
def net(tmp_path):
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip("raw links need root, and the right to make a network namespace")
    with Network(tmp_path) as network:
        yield network


@pytest.fixture
def guest(tmp_path, monkeypatch):
    """Gives the start of a command line that runs in the guest, with any more of its settings."""
    if platform.machine() != "x86_64":
        pytest.skip("the guest runs this machine's own programs, as x86-64")
    monkeypatch.chdir(tmp_path)
    passed = (name for name in os.environ if name.startswith(("GST_", "DAQIRI_")))
    settings = {
        "GST_REGISTRY_UPDATE": "no",
        "GUEST_CACHE": os.environ.get("GUEST_CACHE", BUILD / "guest"),
        "GUEST_KEEP": f"{RIGS.parent}:{BUILD}",
        "GUEST_MEM": "2G",
        "GUEST_TIMEOUT": "900",
        "GUEST_ENV": " ".join(["GST_REGISTRY_UPDATE", *passed]),
    }
    run("fakesrc num-buffers=0 ! fakesink")
    prefix = ["env", *(f"{name}={value}" for name, value in settings.items())]
    return lambda *more: [*prefix, *more, RIGS / "guest-run"]


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def mounted(unshare, tmp_path):
    """Runs a command with a file system of its own on disk/, and keeps a copy of that in kept/."""

    def prefix(options):
        script = f"""cd "$0"; mkdir disk; mount {options} none disk || exit
            "$@"; r=$?; cp -r disk kept; exit $r"""
        return [*unshare, "sh", "-c", script, tmp_path]

    return prefix


@pytest.fixture
def disks(tmp_path):
    if not skips.has_loop_devices():
        pytest.skip("disks need root, loop devices and XFS")
    with Disks(tmp_path) as disks:
        yield disks


@pytest.fixture(params=["cpu", "cuda", "cuda-device"])
def workplace(request):
    """Where an element processes frames. With the last, they lie on the GPU before they come."""
    if request.param != "cpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def vdif():
    """baseband's module. Astropy must not try to download a newer list of leap seconds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        iers = pytest.importorskip("astropy.utils.iers")
        with iers.conf.set_temp("auto_download", False):
            yield pytest.importorskip("baseband.vdif")
