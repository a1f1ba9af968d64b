"""The tests that are written in C, each in a process of its own."""

import re
import subprocess

import pytest
from launch import BUILD, PRELOAD, program


def listed():
    for path in sorted(BUILD.glob("tests/test-*")):
        if path.is_file():
            text = subprocess.check_output([*PRELOAD, path, "-l"], text=True)
            names = re.findall(r"^(?:# )?(/\S+)$", text, re.MULTILINE)
            assert names, text
            yield from (pytest.param(path.name, name, id=name[1:]) for name in names)


@pytest.mark.parametrize(("file", "name"), [*listed()])
def test_in_c(file, name):
    text = program(file, "-p", name).text
    assert f"ok 1 {name}" in text
    if skipped := re.search("# SKIP (.*)", text):
        pytest.skip(skipped[1])
