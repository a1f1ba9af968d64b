"""Lines that gst-launch-1.0 runs from a shell, which must do the same as pipeline files."""

import shlex
import subprocess
import wave
from pathlib import Path

import pytest
from launch import PATIENCE, PRELOAD, wait_until
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")
# A sanitized run has only a few of the stock plugins.
needs_stock_plugins = pytest.mark.unsanitized

BYTES = "filesrc location=../in.wav"
VIDEO = "videotestsrc num-buffers=2"
SMALL = f"{VIDEO} ! video/x-raw,format=GRAY8,width=64,height=64,framerate=10/1"
AUDIO = "audiotestsrc num-buffers=2"
OUT = "filesink location=out"

LINES = {
    "a property decides a link": f"{SMALL} ! capssetter join=false replace=true "
    f"caps=audio/x-raw,format=U8,rate=8000,channels=1,layout=interleaved ! audioconvert ! {OUT}",
    "an enum decides a link": f"{BYTES} ! rawvideoparse format=gray8 width=8 height=8 "
    f"! video/x-raw,format=GRAY8 ! {OUT}",
    "uris": "file://HERE/in.wav ! identity ! file://FOLDER/out",
    "quoted uris": "'file://HERE/in.wav' ! \"file://FOLDER/out\"",
    "an element as a value": "playbin uri=file://HERE/in.wav flags=audio audio-sink=fakesink",
    "elements as a value": "playbin uri=file://HERE/in.wav flags=audio "
    f'audio-sink="audioconvert ! {OUT}"',
    "a pad that comes later": f"{BYTES} ! decodebin ! audio/x-raw ! audioconvert ! {OUT}",
    "named pads that come later": f"{AUDIO} ! audio/x-raw,channels=2 ! deinterleave name=d "
    f"d.src_1 ! queue ! {OUT} d.src_0 ! queue ! fakesink",
    "all pads": f"{AUDIO} ! audio/x-raw,channels=2 ! deinterleave : funnel ! {OUT}",
    "all pads with caps": f"{AUDIO} ! audio/x-raw,channels=2 ! deinterleave : audio/x-raw "
    f"! funnel ! {OUT}",
    "pads beside a link": f"{BYTES} ! .sink identity .src ! {OUT}",
    "lists of pads": f"{BYTES} ! tee name=t t.src_0, src_1 ! f.sink_0,sink_1 funnel name=f ! {OUT}",
    "references alone": f"{OUT} name=b {BYTES} name=a a. ! b.",
    "the order of links": f"concat name=c ! {OUT} {BYTES} ! c. {BYTES} num-buffers=1 ! c.",
    "made-up names": f"{BYTES} ! queue2 queue2-0. ! input-selector inputselector0. ! {OUT}",
    "any name": f'{BYTES} name="my file.1" ! identity name=_a%b _a%b. ! {OUT} name=größe',
    "one name in two bins": f"\\( {BYTES} name=a ! {OUT} \\) \\( {AUDIO} name=a ! fakesink \\)",
    "bins": f"{BYTES} ! '(' name=b identity ! \\( queue \\) \")\" ! bin.\\( {OUT} \\)",
    "a bin with spaces": f"pipeline. \\( {BYTES} ! {OUT} \\)",
    "a child of a bin": f"{BYTES} ! bin.\\( f::location=out filesink name=f \\)",
    "a pad as a child": f"{SMALL} ! compositor sink_0::xpos=8 ! {OUT}",
    "a child that comes later": "uridecodebin uri=file://HERE/in.wav source::blocksize=100 "
    "decodebin0::typefind::force-caps=audio/x-raw,format=U8,rate=8000,channels=1,"
    f"layout=interleaved ! {OUT}",
    "a preset": f"{AUDIO} ! equalizer-10bands @preset=pop ! {OUT}",
    "quoted links": f"{VIDEO} \\! video/x-raw,width=16 '!' identity \"!\" {OUT}",
    "quoted words": "'filesrc' \"location=../in.wav\" ! filesink 'location=o t'",
    "no spaces": f"{BYTES} !identity!queue !{OUT}",
    "spaces around a sign": f"filesrc location = ../in.wav blocksize= 100 num-buffers =2 ! {OUT}",
    "words as numbers": f"{BYTES} num-buffers=+2 ! queue max-size-bytes=max ! {OUT}",
    "a number that wraps": f"{BYTES} ! queue max-size-time=-1 ! {OUT}",
    "other spellings": f"{VIDEO} pattern='Moving ball' is_live=NO motion=1 "
    f"! identity drop-buffer-flags=gap+header silent=1 ! {OUT}",
    "an array": f"{AUDIO} ! audio/x-raw,channels=1 "
    f"! audioconvert mix-matrix='<<(float)0.5>, <(float)1>>' ! audio/x-raw,channels=2 ! {OUT}",
    "a property of construction": f"{SMALL} ! compositor force-live=false ! {OUT}",
    "caps with spaces": f"{VIDEO} ! video/x-raw, width = 16, height=8 ! {OUT}",
    "caps with types": f"{VIDEO} ! 'video/x-raw, width=(int)16', height=\\(int\\)8 ! {OUT}",
    "caps with features": f"{VIDEO} ! 'video/x-raw(memory:SystemMemory),width=16' ! {OUT}",
    "several caps": f'{VIDEO} ! "audio/x-raw;video/x-raw,width=16" ! {OUT}',
    "a quoted semicolon": f'{VIDEO} ! audio/x-raw ";" video/x-raw,width=16 ! {OUT}',
    "a quoted name": f'{BYTES} "num-buffers" = "1" ! {OUT}',
    "quotes in caps": f'{VIDEO} ! video/x-raw,format="{{RGB,BGR}}",width="[8,16]",height="8" '
    f"! {OUT}",
    "a string in caps": f'{VIDEO} ! "video/x-raw,width=16,note=(string)\\"a b\\"" ! {OUT}',
    "caps as they are printed": f'{VIDEO} ! capsfilter caps="video/x-raw\\,\\ width\\=\\(int\\)16" '
    f"! {OUT}",
    "caps in two quotes": f"{VIDEO} ! capsfilter caps='\"video/x-raw, width=16\"' ! {OUT}",
    "caps on several lines": f'{VIDEO} \\\n ! "video/x-raw, \\\n width=16" ! queue '
    f"! 'video/x-raw,\n height=8' ! capsfilter caps=video/x-raw,\\\nformat=RGB ! {OUT}",
    "a pad that may stay unlinked": f"{AUDIO} ! audioconvert ! rtpL16pay ! rtpssrcdemux "
    f"! rtpL16depay ! {OUT}",
    "a branch without a sink": f"{BYTES} ! tee name=t ! {OUT} t. ! identity",
    "a tee without a branch": f"{BYTES} ! tee name=t ! {OUT} t. ! tee allow-not-linked=true",
    "an idle element": f"{BYTES} ! {OUT} identity",
    "our elements": "daqiritestsrc num-packets=+8 loss=0 ! cudareorder packets-per-frame=4 "
    f"! application/x-daqiri-frames : {OUT}",
}


def outputs(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("name", LINES)
@needs_stock_plugins
def test_a_line_does_the_same_as_a_file(here, monkeypatch, name):
    with wave.open("in.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(range(256)) * 40)
    theirs, ours = here / "theirs", here / "ours"
    for folder in (theirs, ours):
        folder.mkdir()
    line = LINES[name].replace("HERE", str(here))
    command = f"exec {shlex.join(PRELOAD)} gst-launch-1.0 -q " + line.replace("FOLDER", str(theirs))
    subprocess.run(["sh", "-c", command], cwd=theirs, check=True, timeout=PATIENCE)
    file = saved(line.replace("FOLDER", str(ours))).absolute()
    monkeypatch.chdir(ours)
    start(file).exits()
    assert outputs(ours) == outputs(theirs)
    assert all(outputs(ours).values())


def test_a_line_with_its_command():
    tool = start(saved("gst-launch-1.0 -v --eos-on-shutdown fakesrc num-buffers=1 ! fakesink"))
    assert "options have no effect" in tool.exits().err


@pytest.mark.parametrize("form", ['"location=${OUT}"', "'location='${OUT}"])
def test_a_variable_in_a_quoted_word_is_a_value(form):
    start(saved(f"fakesrc num-buffers=1 ! filesink {form}"), OUT='"a" ! b\\ c').exits()
    assert Path('"a" ! b\\ c').exists()


def test_a_variable_in_a_uri_is_a_value(here):
    start(saved("fakesrc num-buffers=1 ! file://${OUT}"), OUT=here / "a!fakesink").exits()
    assert Path("a!fakesink").exists()


@pytest.mark.parametrize(
    ("text", "value", "words"),
    [
        ('fakesrc ! "${A}"', "fakesink", "only stand in a value"),
        ('fakesrc "${A}" fakesink', "!", "only stand in a value"),
        ('fakesrc ! fakesink "${A}"', "sync=true", "only stand in a value"),
        ('fakesrc ! fakesink "sync${A}"', "=true", "only stand in a value"),
        ('fakesrc ! "file${A}"', ":///out", "only stand in a value"),
        ("playbin audio-sink=${A}", "queue ! fakesink", "would become syntax"),
        ('playbin "audio-sink=filesink location=${A}"', "a", "would become syntax"),
        ('fakesrc ! a/b,c="${A}" ! fakesink', "{1,2}", "one word"),
    ],
)
@needs_stock_plugins
def test_a_variable_is_never_syntax(text, value, words):
    assert words in Tool("check", saved(text), A=value).exits(1).err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("nothing://a ! fakesink", 'No source takes "nothing://a"'),
        ("playbin audio-sink=nothing", 'no element "nothing"'),
        ("fakesrc ! queue @preset=loud ! fakesink", 'no preset "loud"'),
        ("fakesrc ! fakesink a::b=1", "no child"),
        ("videotestsrc ! compositor sink_0::xpoz=1 ! fakesink", "no child"),
        ("fakesrc ! tee name=t t.src_0,src_1 ! fakesink", "as many pads"),
        ("fakesrc .nothing ! fakesink", "could not link fakesrc0.nothing"),
        ("fakesrc ! .sink", "no element after it"),
        (".src ! fakesink", "no element before it"),
        ("queue.( fakesrc ! fakesink )", "is no bin"),
        ("fakesrc name=a ! fakesink name=a", "another element"),
        ("( daqiritestsrc name=a ! fakesink ) ( fakesrc name=a ! fakesink )", "another element"),
        ("( fakesrc name=a ) ( fakesrc name=a ) a. ! fakesink", "Several elements"),
        ("fakesrc ! queue", "Nothing takes what queue"),
        ("queue ! fakesink", "Nothing leads to queue"),
        ("fakesrc sizemax=-5 ! fakesink", "sizemax cannot be"),
    ],
)
@needs_stock_plugins
def test_what_is_still_a_fault(text, words):
    assert words in Tool("check", saved(text)).exits(1).err


@needs_stock_plugins
def test_a_pad_that_never_comes_is_reported():
    text = f"{AUDIO} ! deinterleave name=d ! fakesink d.src_5 ! fakesink async=false"
    with start(saved(text)) as tool:
        wait_until(lambda: "none of them links to fakesink1" in tool.err)
