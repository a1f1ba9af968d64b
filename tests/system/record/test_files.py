"""The syntax of pipeline files, and what `check` says about them."""

import time
from pathlib import Path

import pytest
import wire
from launch import STRACE
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")

CLEAN = """# Two frames.
daqiritestsrc num-packets=${COUNT:-8}   # of 16 bytes
    payload-size=16
! cudareorder sequence=u32be@0 payload-offset=8 packets-per-frame=4
! filesink-gds location="${OUT:-out.raw}"
"""
WRITER = "fakesrc num-buffers=1 ! filesink location="


def written(here):
    return {path.name for path in here.iterdir()} - {"setup.pipeline"}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n").rstrip(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace("\n!", " \\\n!"),
        CLEAN.replace("payload-size=", "payload_size = "),
        CLEAN.replace("Two frames", "Zwei Stück, ${UNSET} \" ' ! ("),
        CLEAN.replace("=16", "=016"),
        CLEAN.replace("\n! file", "\n! application/x-daqiri-frames ! file"),
    ],
)
def test_files_as_people_save_them(text):
    start(saved(CLEAN), OUT="clean.raw").exits()
    start(saved(text, "Messung für heute.pipeline")).exits()
    assert Path("out.raw").read_bytes() == Path("clean.raw").read_bytes() != b""


@pytest.mark.parametrize("form", ["${OUT}", '"${OUT}"', "${UNSET:-${OUT}}"])
@pytest.mark.parametrize(
    "value",
    [
        "a b",
        "x ! fakesink",
        "x async=no",
        'a"b',
        '"a"',
        "'",
        "a\\",
        "a\\ b",
        "a\tb\nc",
        "#1",
        "${HOME}",
        "$x",
        "(a)",
        "}",
        "größe",
        " a ",
        "%s%n",
    ],
)
def test_a_value_is_never_syntax(here, form, value):
    start(saved(WRITER + form), OUT=value, env={"LC_ALL": "C"}).exits()
    assert written(here) == {value}


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("'${A} b'", "${A} b"),
        (r'"a\"\$b"', 'a"$b'),
        (r"a\ b", "a b"),
        ("a#b", "a#b"),
        ("${A:-x y}.${B:-}z", "x y.z"),
    ],
)
def test_quotes(here, form, name):
    start(saved(WRITER + form)).exits()
    assert written(here) == {name}


def test_the_command_line_comes_before_the_environment(here):
    file = saved(WRITER + "${A:-1}${B:-2}${UNSET:-3}${D:-4}")
    notes = start(file, env={"A": "e", "B": "e", "D": ""}, A="c").exits().err
    assert notes == "setup.pipeline:1: note: B=e comes from the environment.\n"
    assert written(here) == {"ce34"}


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("${COUNT:-8}", "${COUNT}", 2, "${COUNT} is not set"),
        ("${COUNT:-8}", "$COUNT", 2, "${NAME}"),
        ("${COUNT:-8}", "-1", 2, "num-packets cannot be"),
        ("payload-size=16", "payload-sice=16", 3, "Did you mean payload-size?"),
        ("payload-size=16", "payload-size=4294967312", 3, "payload-size cannot be"),
        ("payload-size=16", "loss=2", 3, "loss"),
        ("payload-size=16", "loss=0,5", 3, "loss cannot be"),
        ("payload-size=16", "memory=gpu", 3, "one of: auto, host"),
        ("payload-size=16", "stats=1", 3, "can only be read"),
        ("cudareorder", "cudareoder", 4, "Did you mean cudareorder?"),
        ("cudareorder", "${E:-cudareorder}", 4, "only stand in a value"),
        ("! cudareorder", "! ! cudareorder", 4, "no element after it"),
        ("! cudareorder", "! audio/x-raw ! cudareorder", 4, "could not link"),
        ("u32be@0", "u32@0", 4, "u32@0"),
        ("frame=4", "frame=4\n shard=2/2", 5, "shard=2/2"),
        ("frame=4", "frame=4\n scale=2", 5, "output-format"),
        ("! filesink", "filesink", 5, "Nothing leads to"),
        ('raw}"', "raw}", 5, "quote is not closed"),
        ('"${OUT:-out.raw}"', "my run.raw", 5, "needs quotes"),
        ('"${OUT:-out.raw}"', "\u201ca\u201d", 5, "typographic"),
        (' location="${OUT:-out.raw}"', "", 5, "location"),
        ("Two", "\udcfc", 1, "not UTF-8"),
        ("payload-size=16", "\0", 3, "not UTF-8"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_fault_is_named_with_its_line(here, old, new, line, words, end):
    assert old in CLEAN
    file = saved(CLEAN.replace(old, new).replace("\n", end).encode(errors="surrogateescape"))
    faults = Tool("check", file).exits(1).err.splitlines()
    assert any(f.startswith(f"setup.pipeline:{line}: ") and words in f for f in faults), faults
    assert Tool("run", file).exits(1).err.splitlines() == faults
    assert not written(here)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("daqirisrc uri=udp://127.0.0.1:70000 ! fakesink", "70000"),
        ("daqirisrc uri=udpp://127.0.0.1:1 ! fakesink", "names no engine"),
        ("daqirisrc uri=127.0.0.1:4096 ! fakesink", "udp://HOST:PORT"),
        ("daqirisrc uri=a.pcap flows=udp-dest=1 ! fakesink", "udp-dest"),
        ("daqiritestsrc ! daqirisink uri=xdp://eth1", "destination"),
        ("roceasrc uri=udp://127.0.0.1:1 ! fakesink", "frame-size"),
        ("daqiritestsrc", "Nothing takes"),
        ("daqiritestsrc ! tee", "Nothing takes"),
        ("# nothing\n", "empty"),
    ],
)
def test_check_knows_the_elements(text, words):
    assert words in Tool("check", saved(text)).exits(1).err


def test_check_gives_all_faults_at_once():
    assert (
        len(
            Tool("check", saved("nothing a=1\n! queue b=2\n! fakesink sync=perhaps"))
            .exits(1)
            .err.splitlines()
        )
        == 3
    )


def test_check_opens_nothing(here):
    text = """daqirisrc uri=dpdk://0000:17:00.0 cpu-core=900 memory=device gpu=7
        ! cudareorder backend=cuda ! filesink-gds location=out.raw
        daqirisrc uri=absent.pcap ! daqirisink uri=udp://absent.invalid:1
        roceasrc uri=roce://192.0.2.1:5000 ! fakesink"""
    Tool("doctor").exits()
    Tool(
        "check",
        saved(text),
        prefix=[*STRACE, "-o", "calls", "-etrace=openat,socket"],
    ).exits()
    calls = Path("calls").read_text()
    assert "setup.pipeline" in calls
    assert not [
        word
        for word in ("AF_INET", "absent", "out.raw", "libcuda", "libdq-", "/dev/infi")
        if word in calls
    ]


def test_a_variable_that_is_not_used_is_refused():
    assert "Did you mean COUNT?" in Tool("check", saved(CLEAN), CUONT=1).exits(1).err


def test_a_variable_adds_nothing_to_caps():
    file = saved("fakesrc ! audio/x-raw,rate=${RATE} ! fakesink")
    Tool("check", file, RATE=48000).exits()
    assert "one word" in Tool("check", file, RATE="1,channels=2").exits(1).err


def test_branches_and_bins():
    wire.pcap(
        Path("two flows.pcap"), [wire.frame(b"a", destination=1), wire.frame(b"b", destination=2)]
    )
    text = """daqirisrc uri="two flows.pcap" flows=udp-dst=1;udp-dst=2 ! daqiridemux name=d
        d.src_0 ! ( queue ! filesink-gds location=a )
        d.src_1 ! filesink-gds location=b name=second1"""
    assert start(saved(text)).exits().stats("second1")["bytes"] == 1
    assert (Path("a").read_bytes(), Path("b").read_bytes()) == (b"a", b"b")


@pytest.mark.parametrize(
    "text",
    [
        "#" * (1 << 20) + "\n" + CLEAN,
        "( " * 100000,
        "( " * 33 + "fakesrc ! fakesink" + " )" * 33,
        WRITER + "${A:-" * 100000,
        "fakesrc " + "! queue " * 50000 + "! fakesink",
        "fakesrc " + " ".join(f"p{i}=1" for i in range(50000)),
        WRITER + "${BIG}" * 100000,
    ],
    ids=["size", "open", "nested", "defaults", "elements", "properties", "values"],
)
def test_limits(text):
    file, began = saved(text), time.monotonic()
    assert "the limit is" in Tool("check", file, env={"BIG": "x" * 100000}).exits(1).err
    assert time.monotonic() - began < 20


@pytest.mark.parametrize(
    ("path", "words"),
    [("absent", "No such file"), (".", "Is a directory"), ("/dev/zero", "too large")],
)
def test_what_is_no_file(path, words):
    assert words in Tool("check", path).exits(1).err


@pytest.mark.parametrize(
    "call",
    [
        "",
        "fly",
        "run",
        "run a b",
        "run a --seconds",
        "run a --seconds x",
        "run a --seconds 0",
        "check a --json",
        "convert a B=1",
        "doctor a",
        "inspect",
    ],
)
def test_a_wrong_call(call):
    assert "usage:" in Tool(*call.split()).exits(2).err


def test_help():
    assert "--fail-on-loss" in Tool("run", "--help").exits().out
