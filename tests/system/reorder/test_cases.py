"""Captures of real instruments, which are not part of the project."""

import csv
import hashlib

import pytest
from launch import has, read_frames, run


def pytest_generate_tests(metafunc):
    folder = metafunc.config.getoption("captures")
    cases = [pytest.param(None, marks=pytest.mark.skip(reason=f"{folder} is absent"))]
    if folder.exists():
        rows = csv.DictReader((folder / "cases.tsv").read_text().splitlines(), delimiter="\t")
        cases = [pytest.param(row | {"file": folder / row["file"]}, id=row["file"]) for row in rows]
    metafunc.parametrize("case", cases)


def test_case(case, path, tmp_path):
    backend, memory = path
    out = tmp_path / "out.raw"
    result = run(
        *("daqirisrc", {"location": case["file"]}, memory),
        *("! cudareorder", backend, case["cudareorder"]),
        *("! filesink-gds", {"location": out}),
    )
    counters = {name: int(case[name]) for name in ("frames", "placed", "missing")}
    has(result.stats("cudareorder"), **counters, **backend)
    has(result.stats("filesinkgds"), bytes=int(case["bytes"]), frames=counters["frames"])
    assert hashlib.sha256(out.read_bytes()).hexdigest() == case["sha256"]
    assert sum(len(frame["empty"]) for frame in read_frames(out)) == counters["missing"]
