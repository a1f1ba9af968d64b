"""SigMF whose metadata names its file of samples."""

import json
import random
from pathlib import Path

import pytest
from launch import Launch, run

pytestmark = pytest.mark.usefixtures("here")

SAMPLES = random.Random(1).randbytes(4000)


def describe(dataset, headers=((0, 0),), trailer=0, name="a.sigmf-meta"):
    """`headers` has the first sample and the header bytes of each capture."""
    fields = {"core:datatype": "ci16_le", "core:dataset": dataset, "core:trailing_bytes": trailer}
    captures = [{"core:sample_start": at, "core:header_bytes": size} for at, size in headers]
    Path(name).write_text(json.dumps({"global": fields, "captures": captures}))


def replay(location="a.sigmf-meta"):
    return Launch("filesrc-gds", {"location": location}, "! filesink location=out").wait()


@pytest.mark.parametrize("name", ["b.bin", "größe 1.wav", "b.npy", "b.pcap", "b", "b.sigmf-data"])
def test_the_named_file_is_read_without_its_headers_and_trailer(name):
    Path("folder").mkdir()
    Path("folder/a.sigmf-data").write_bytes(b"other samples")
    Path("folder", name).write_bytes(b"H" * 45 + SAMPLES[:400] + b"HHH" + SAMPLES[400:] + b"T" * 7)
    describe(name, [(0, 45), (100, 3)], 7, "folder/a.sigmf-meta")
    assert not replay("folder/a.sigmf-meta").ok().warnings()
    assert Path("out").read_bytes() == SAMPLES


@pytest.mark.parametrize("name", ["folder/b.bin", "../b.bin", "folder\\b.bin", "..", 7, ["b.bin"]])
def test_only_a_plain_name_is_followed(name):
    Path("folder").mkdir()
    Path("folder/b.bin").write_bytes(SAMPLES)
    describe(name)
    assert "core:dataset must be the name of a file" in replay().error


def test_a_named_file_that_is_absent():
    describe("b.bin")
    assert '"b.bin", which is not there' in replay().error


@pytest.mark.parametrize("location", ["a.sigmf-meta", "a.sigmf-data"])
def test_a_recording_that_was_renamed(location):
    describe("old.sigmf-data")
    Path("a.sigmf-data").write_bytes(SAMPLES)
    assert replay(location).ok().warnings('so "a.sigmf-data" is read')
    assert Path("out").read_bytes() == SAMPLES


def test_samples_are_not_read_by_the_metadata_of_another_file():
    describe("b.bin", [(0, 44)])
    Path("b.bin").write_bytes(SAMPLES)
    Path("a.sigmf-data").write_bytes(SAMPLES)
    assert 'describes "b.bin"' in replay("a.sigmf-data").error


def test_a_header_that_is_longer_than_the_file():
    describe("b.bin", [(0, 4001)])
    Path("b.bin").write_bytes(SAMPLES)
    assert "core:header_bytes is more" in replay().error


def test_an_index_that_is_not_used_is_reported():
    run("daqiritestsrc num-packets=4 ! cudareorder ! filesink-gds location=b.raw")
    describe("b.raw")
    assert replay().ok().warnings("b.raw.index.jsonl")
