"""A wrong setting is a bus error whose message names the value and the remedy."""

import re
import subprocess

import pytest
from launch import PRELOAD, Launch, has, run
from tool import Tool, saved

SENSOR = "daqiritestsrc num-packets=40 payload-size=10"


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ("sequence=u16@2", "byte order"),
        ("sequence=u12be@2", "8, 16, 24"),
        ("sequence=seq", "uBITS"),
        ("sequence=u8@0.4-8", "must lie in the word"),
        ("sequence=u8@0+", "no field"),
        ("sequence=u8@0*0", "no factor"),
        ("sequence=u64be@0*1000000000000", "92 bits"),
        ("sequence-step=0 sequence=u8@0", "above 0"),
        ("sequence-step=1/0 sequence=u8@0", "above 0"),
        ("sequence-step=1,5 sequence=u8@0", "552.96"),
        ("sequence-step=2", "need sequence"),
        ("sequence-modulus=257 sequence=u8@0", "at most 256"),
        ("match=u8@0=256", "0 to 255"),
        ("match=u8@0", "FIELD=N"),
        ("lane=u8@0", "needs lanes"),
        ("lanes=0-3", "needs lane"),
        ("lanes=0-3,2 lane=u8@0", "2 twice"),
        ("lanes=3-1 lane=u8@0", "0-7"),
        ("lanes=0-3 lane=u8@0;u8@1", "different numbers of axes"),
        ("lanes=0-255;0-255;0-1 lane=u8@0;u8@1;u8@2", "more than 65536"),
        ("lanes=0-8/4,2-6/2 lane=u8@0", "4 twice"),
        ("lanes=0-8/0 lane=u8@0", "512-560/16"),
        ("lanes=192.0.2.256 lane=ip-src", "no value"),
        ("lanes=0-1 lane=pad", "1 of them is linked"),
        ("lanes=1 lane=pad", "does not list input 0"),
        ("lane=u8@0;u8@1;u8@2;u8@3;u8@4 lanes=0;0;0;0;0", "more than 4 axes"),
        ("lane=u16be@0;u8@1.7 lanes=0;0", "overlap"),
        ("lane=u8@3 lanes=0 sequence=u32le@0", "overlap"),
        ("frame=u16le@0.4-15 sequence=u8@0.0-4", "overlap"),
        ("frame-step=2", "need frame"),
        ("frame-modulus=257 frame=u8@0", "at most 256"),
        ("match=u8@0=5-4", "range"),
        ("byte-offset=u8@0 sequence=u8@1", "Keep one"),
        ("byte-offset=12", "no field"),
        ("byte-offset=u8@0*0", "no factor"),
        ("byte-offset=u8@0/0*4", "no divisor"),
        ("byte-offset=u8@0*4/2", "no factor"),
        ("byte-offset=12-4", "no field"),
        ("time-unit=1e-9", "needs time"),
        ("time-unit=0 time=u8@0", "1/48000"),
        ("time-epoch=yesterday time=u8@0 time-unit=1", "no instant"),
        ("keep=u8@0", "NAME:FIELD"),
        ("keep=a:u8@0,a:u8@1", "a twice"),
        ("keep=1a:u8@0", "begins with a letter"),
        ("context-match=u8@0=1", "needs frequency-from"),
        ("frequency-from=u8@0/0 context-match=u8@0=1", "no factor"),
        ("packets-per-frame=0", "from 1"),
        ("packets-per-frame=2000000000", "to 268435456"),
        ("packets-per-frame=200000000 lane=u8@0 lanes=0-3", "too large"),
        ("scale=nan", "out of range"),
        ("packets-per-frame=3000000 payload-size=8000", "16 GiB"),
        ("packets-per-frame=200000000 input-format=u1 output-format=f32", "16 GiB"),
        ("frame-size=100", "does not fit"),
        ("window=70000", "to 65536"),
        ("sequence-step=auto", "need sequence"),
        ("time=u32be@4", "needs time-unit"),
        ("packet-count=u8@0", "sequence=u8@0"),
        ("input-format=s16", "be or le"),
        ("input-format=s33be", "1 to 32"),
        ("output-format=f8 input-format=s8", "bf16"),
        ("output-format=f32", "needs input-format"),
        ("scale=2", "output-format"),
        ("levels=1,2", "output-format"),
        ("levels=1,2,3 input-format=u2 output-format=f32", "Give 4"),
        ("levels=1,x input-format=u1 output-format=f32", "no number"),
        ("shape=7x7", "18432 samples"),
        ("shape=7x", "512x1024"),
        ("offset-base=link", "does not deliver"),
    ],
)
def test_cudareorder(settings, text):
    error = Launch(SENSOR, "! cudareorder backend=cpu", settings, "! fakesink").error
    assert settings.split()[0] in error
    assert text in error


@pytest.mark.parametrize(
    ("line", "texts"),
    [
        ("daqirisrc", ["uri=", "location"]),
        ("daqirisrc location=absent.pcap", ["absent.pcap", "No such file"]),
        ("daqirisrc location=/", ["Is a directory"]),
        ("daqirisrc location=a uri=udp://127.0.0.1:0", ["Keep one"]),
        ("daqirisrc uri=udp://127.0.0.1:70000", ["70000", "65535"]),
        ("daqirisrc uri=udp://127.0.0.1", ["no port"]),
        ("daqirisrc uri=upd://127.0.0.1:0", ["upd://", "udp://"]),
        ("daqirisrc uri=udp://127.0.0.1:0 flows=udp-dest=1", ["udp-dest", "udp-dst"]),
        ("daqirisrc uri=udp://127.0.0.1:0 flows=udp-dst=70000", ["70000", "65535"]),
        ("daqirisrc uri=udp://127.0.0.1:0 cpu-core=999", ["cpu-core=999"]),
        ("daqirisrc uri=udp://127.0.0.1:0 burst-size=0", ["burst-size=0"]),
        ("daqirisrc uri=udp://127.0.0.1:0 multicast-iface=lo", ["multicast group"]),
        ("daqiritestsrc loss=2", ["loss=2"]),
        (f"{SENSOR} ! daqiripack burst-size=0", ["burst-size=0"]),
        (f"{SENSOR} ! cudareorder gpu=99", ["GPU 99", "backend=cpu"]),
        (f"{SENSOR} ! cudareorder input-format=s32le output-format=f32", ["18 sample bytes"]),
        (f"{SENSOR} ! cudareorder ! application/x-daqiri-frames,format=f32", ["(string)bytes"]),
    ],
)
def test_sources_and_filters(line, texts):
    error = Launch(line, "! fakesink").error
    assert all(text in error for text in texts), error


@pytest.mark.parametrize(
    ("sink", "text"),
    [
        ("daqirisink", "uri=udp://"),
        ("daqirisink uri=udp://127.0.0.1:0", "from 1 to 65535"),
        ("daqirisink uri=udp://127.0.0.1:0 rate=-1", "rate=-1"),
        ("filesink-gds", "location is not set"),
        ("filesink-gds location=/absent/a", '"/absent/a": No such file or directory. Create'),
        ("filesink-gds location=/", "Is a directory"),
        ("filesink-gds location=/absent/a.npy", "Create its folder"),
        ("filesink-gds location=/absent/a overwrite=true append=true", "Keep one"),
    ],
)
def test_sinks(sink, text):
    assert text in Launch(SENSOR, "!", sink).error


def test_without_a_gpu(no_gpu):
    assert "backend=cpu" in Launch(SENSOR, "! cudareorder backend=cuda ! fakesink").error
    assert "memory=host" in Launch(SENSOR, "memory=device ! fakesink").error
    result = run(SENSOR, "! cudareorder ! fakesink")
    has(result.stats("cudareorder"), backend="cpu")
    assert "Reordering on the CPU, because" in result.text


def test_white_space_and_case_do_not_matter():
    settings = {"sequence": " U32BE@0x0 ", "match": "u8@4 = 0x64, length = 18,", "shape": "4 x 5"}
    result = run(
        *(SENSOR, "! cudareorder payload-offset=8 packets-per-frame=4 input-format=S16LE"),
        *(settings, "! daqiritestsink"),
    )
    has(result.stats("daqiritestsink"), packets=40)


@pytest.mark.parametrize(
    ("element", "name", "limits", "states"),
    [
        ("cudareorder", "window", "0 - 65536", "only in NULL or READY state"),
        ("cudareorder", "max-gap", "0 - 16777216", "in NULL, READY, PAUSED or PLAYING state"),
        ("daqiritestsrc", "loss", "0 - 1", "in NULL, READY, PAUSED or PLAYING state"),
        ("daqirisrc", "gid-index", "-1 - 255", "only in NULL or READY state"),
        ("daqiripack", "pool-size", "16777216 - 1099511627776", "only in NULL or READY state"),
    ],
)
def test_gst_inspect_shows_ranges_and_states(element, name, limits, states):
    text = " ".join(
        subprocess.check_output([*PRELOAD, "gst-inspect-1.0", element], text=True).split()
    )
    shown = re.search(rf" {name} : .*? changeable (.*? state) .*?Range: (.*?) Default", text)
    assert shown.groups() == (states, limits)


@pytest.mark.usefixtures("here")
def test_a_pipeline_file_names_the_line_of_a_value_out_of_range():
    file = saved("daqiritestsrc\n  ! daqiripack\n  burst-size=70000\n  ! fakesink")
    error = Tool("check", file).exits(1).err
    assert ":3: burst-size=70000 is out of range. Give a number from 1 to 65536." in error


@pytest.mark.usefixtures("here")
def test_a_uri_stands_for_the_source_in_a_pipeline_file():
    Tool("check", saved("xdp://lo ! daqiriunpack ! fakesink")).exits()
