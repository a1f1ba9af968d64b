"""`gst-daqiri inspect` recognises formats by the descriptions in pipeline files."""

import json
import random
import re
import shlex
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest
import sensors
import wire
from launch import has
from roce import Board, icrc
from tool import PIPELINES, Tool, saved

pytestmark = pytest.mark.usefixtures("here")


def noise(seed, size):
    return random.Random(seed).randbytes(size)


def capture(payloads, name="in.pcap"):
    return wire.pcap(Path(name), map(wire.frame, payloads))


def commands(text):
    return re.findall(r"(?m)^    (gst-daqiri run .*)", text)


def variables(command):
    return dict(word.split("=", 1) for word in shlex.split(command)[3:])


def follow(file, name, element="cudareorder0", **expected):
    """Runs the first command for that pipeline, and gives the counters."""
    text = Tool("inspect", file).exits().out
    found = [command for command in commands(text) if f"/{name}.pipeline " in command]
    assert found, text
    given = variables(found[0])
    assert {key: given.get(key) for key in expected} == {k: str(v) for k, v in expected.items()}
    return Tool(*shlex.split(found[0])[1:], "--json").exits().stats(element)


@pytest.mark.parametrize(
    ("file", "name", "placed", "expected"),
    [
        ("difi/Example1_1Msps_8bits.pcapng", "difi", 100, {"STEP": 720000000, "SAMPLES": "s8"}),
        ("difi/Example3_500Msps_8bits.pcapng", "difi", 100, {"STEP": 8944000}),
        ("chdr/rfnoc_packets_data.derived.pcap", "chdr", 44, {"TYPE": 7}),
        ("vdif/sample.derived.pcap", "vdif", 16, {"THREADS": "0-7", "SAMPLES": "u2le"}),
        ("xray/hexitec_triangle_100G.pcapng", "hexitec", 10, {}),
        ("ouster/OS-0-128-U1_v2.3.0_1024x10.pcap", "ouster", 64, {"PACKETS": 64}),
        ("ouster/same_ports.pcap", "ouster", 1, {"PACKET_SIZE": 16640}),
        ("velodyne/sample_velodyne_hdl32.pcap", "velodyne", 500, {"STEP": 552.96}),
        ("velodyne/vlp32_cropped.derived.pcap", "velodyne", 379, {"SPARSE": "true"}),
        ("rtp/ST2022-7-Audio_dropped_in_both.pcap", "rtp-audio", 195, {"SAMPLES": "s24be"}),
    ],
)
def test_a_real_capture(captures, file, name, placed, expected):
    has(follow(captures / file, name, **expected), placed=placed)


def difi():
    for i in range(60):
        head = struct.pack(">BBH12xIQ", 0x18, 0xE0 | i % 16, 107, 1700000000, i * 25000000)
        yield head + noise(i, 400)


def chdr():
    for i in range(66):
        yield struct.pack("<HHHBB", 1, 408, i, 6 << 5, 0) + noise(i, 400)


def vdif():
    for i in range(40, 140):
        for thread in (0, 2, 3):
            words = 500 + i // 50, i % 50, 54, 7 | thread << 16 | 3 << 26
            yield struct.pack("<4I16x", *words) + noise(i * 4 + thread, 400)


def spead():
    for heap in range(1, 5):
        for offset, size in ((0, 992), (992, 1000), (1992, 1000), (2992, 8)):
            items = [(1, heap), (2, 3000), (3, offset), (4, size)] + [(0x1000, 0)] * (offset == 0)
            head = struct.pack(">BBBBHH", 0x53, 4, 2, 6, 0, len(items))
            head += b"".join(struct.pack(">Q", 1 << 63 | i << 48 | value) for i, value in items)
            yield head + noise(heap + offset, size)


def hexitec():
    for i in range(8):
        yield struct.pack("<QI52x", i // 2, i % 2) + noise(i, (7680, 5120)[i % 2])


def ouster():
    for turn in range(4):
        for column in range(1024, 1280, 16):
            yield struct.pack("<HH36xH", 1, turn, column) + noise(turn + column, 2262)


def legacy_ouster():
    for i in range(64):
        column = i % 32 * 16
        yield struct.pack("<8xHHI", column, i // 32, column * 176) + noise(i, 3376)


def velodyne():
    for i in range(1000):
        time = struct.pack("<I2x", int(i * 1327.104))
        yield struct.pack("<HH", 0xEEFF, i * 477 % 36000) + noise(i, 1196) + time


def rtp():
    for i in range(100):
        yield struct.pack(">BBHII", 0x80, 97, i, i * 48, 5) + noise(i, 48 * 4)


def jungfrau():
    return sensors.jungfrau([noise(i, 1 << 20) for i in range(2)])


@pytest.mark.parametrize(
    ("name", "make", "expected"),
    [
        ("difi", difi, {"STEP": 25000000}),
        ("chdr", chdr, {"TYPE": 6, "HEADER": 8}),
        ("vdif", vdif, {"FRAME_RATE": 50, "THREADS": "0,2-3", "SAMPLES": "u4le"}),
        ("spead", spead, {"HEAP_SIZE": 3000, "PAYLOAD": 1000, "FIRST": 992}),
        ("hexitec", hexitec, {}),
        ("ouster", ouster, {"PACKET_SIZE": 2304, "PACKETS": 128, "SPARSE": "true"}),
        ("ouster", legacy_ouster, {"PACKETS": 32, "MARGIN": 0, "FRAME": "u16le@10"}),
        ("velodyne", velodyne, {"STEP": 1327.104, "SPARSE": "false"}),
        ("rtp-audio", rtp, {"SAMPLES": "s16be", "CHANNELS": 2}),
        ("jungfrau", jungfrau, {"PACKETS": 128, "ROWS": 512}),
    ],
)
def test_packets_made_to_a_format(name, make, expected):
    packets = list(make())
    has(follow(capture(packets), name, **expected), placed=len(packets), loss={})
    assert len(commands(Tool("inspect", "in.pcap").exits().out)) == 1


def test_ecpri():
    file = wire.pcap(Path("in.pcap"), [frame for frame, _ in sensors.oran(2, antennas=3)])
    has(follow(file, "ecpri", ANTENNAS="0-2", SYMBOLS=28, HEADER=16), placed=1680, loss={})


def test_sensor_bridge():
    board, ends = Board(5000), (("192.0.2.1", 1000), ("192.0.2.9", 4791))
    packets = [packet for i in range(3) for packet in board.frame(noise(i, 5000))]
    frames = [wire.frame(packet + icrc(packet, *ends), destination=4791) for packet in packets]
    file = wire.pcap(Path("in.pcap"), frames)
    has(follow(file, "sensor-bridge", "roceasrc0", FRAME_SIZE=5000), buffers=3, loss={})


def test_a_stream_in_a_tunnel_beside_another():
    inner = [wire.frame(b"\x08" + bytes(7) + wire.frame(p), destination=4789) for p in difi()]
    others = [wire.frame(packet, destination=9) for packet in sensors.counted(20)]
    file = wire.pcap(Path("in.pcap"), inner + others)
    has(follow(file, "difi", FLOWS="decap=vxlan"), packets=60, placed=60)


def test_other_packets_are_not_recognised():
    for packets in (sensors.counted(300), [noise(i, 1206) for i in range(300)], [bytes(8448)] * 9):
        text = Tool("inspect", capture(packets)).exits().out
        assert "Recognised" not in text
        assert "resembles" not in text


def test_the_command_is_safe_in_a_shell():
    name = "it's $(touch made) `x`; *.pcap"
    command = commands(Tool("inspect", capture(difi(), name)).exits().out)[0]
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert f"SOURCE={name}" in words.splitlines()
    assert not Path("made").exists()


def test_the_pipelines_of_a_moved_installation():
    program = Path(shutil.which("gst-daqiri"))
    if program.read_bytes()[:4] != b"\x7fELF":
        pytest.skip("The program runs in an emulator.")
    Path("bin").mkdir()
    shutil.copy(program, "bin")
    shutil.copytree(PIPELINES, "share/gst-daqiri/pipelines")
    here = Path.cwd().resolve()
    tool = Tool("inspect", capture(difi()), env={"PATH": f"{here}/bin:/usr/bin:/bin"})
    assert f"{here}/share/gst-daqiri/pipelines/difi.pipeline" in tool.exits().out


BODY = """daqirisrc uri=${SOURCE:-none.pcap} flows=${FLOWS:-}
! cudareorder sequence=u16be@2 packets-per-frame=${PACKETS:-10}
! filesink-gds location=own.raw description=${VALUE:-}
"""


def own(*statements, body=BODY):
    Path("own").mkdir(exist_ok=True)
    lines = "".join(f"#inspect {statement}\n" for statement in statements)
    return saved(body + lines, "own/mine.pipeline")


def inspect_own(file=None):
    """By default a leader, and 20 data packets of which the 8th is lost."""
    data = [struct.pack(">BBHQ", 3, (1, 2, 3, 8)[i % 4], i, 2**63 + i * 25) for i in range(21)]
    file = file or capture([struct.pack(">BH", 1, 480), *data[:7], *data[8:]])
    return Tool("inspect", file, env={"DAQIRI_PIPELINE_PATH": "own"}).exits()


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - (8 - 2) / 3 % 5", "5"),
        ("3 - 10 / 4", "0.5"),
        ("1 - 0x10", "-15"),
        ("text(floor(2.5), ceil(2.5), round(2.4), 1 < 2 and 2 <= 1, 2 != 2 or 3 >= 3)", "23201"),
        ("max(u64be@4) * 1000 + 1", str((2**63 + 500) * 1000 + 1)),
        ("text(min(u16be@2), max(u16be@2), first(u8@1), common(length))", "020112"),
        ('text(count(u8@1 > 2), " ", distinct(u8@1), " ", repeats(u8@1))', "9 4 6"),
        ("values(u8@1)", "1-3,8"),
        ("addresses(ip-src + u8@1 % 2)", "192.0.2.1,192.0.2.2"),
        ("nth(u8@1, 3)", "8"),
        ("step(u64be@4)", "25"),
        ("common(udp-dst) - common(udp-src)", "1000"),
        ("first(u16be@1 where u8@0 = 1)", "480"),
        ('choose(max(u8@1), 1, "one",\n#inspect 8, "it\'s $HOME")', "it's $HOME"),
        ('if(max(u8@1) > 8, "many", "few")', "few"),
        ("otherwise(max(u8@100), 7)", "7"),
        ("all_packets", "21"),
        ("1 / 0", None),
        ("nth(u8@1, 4)", None),
        ("choose(5, 1, 2)", None),
        ("first(u8@1 where u8@0 = 9) + 1", None),
    ],
)
def test_expressions(expression, value):
    own("format mine", "let all_packets = count(1)", "match u8@0=2-3", f"set VALUE = {expression}")
    text = inspect_own().out
    assert variables(commands(text)[0]).get("VALUE") == value
    assert ("do not show VALUE" in text) == (value is None)


@pytest.mark.parametrize(
    ("statement", "fits"),
    [
        ("require u16be@2 > 1", True),
        ("require u16be@2 > 2", False),
        ("select u16be@2 > 4", True),
        ("select u16be@2 > 14", False),
        ("require max(u8@100) = 0", False),
    ],
)
def test_how_many_packets_must_fit(statement, fits):
    own("format mine", "match length=12", statement)
    assert ("Recognised as mine" in inspect_own().out) == fits


def test_several_flows_as_one_stream():
    body = BODY.replace("packets-per", "lane=u8@0 lanes=${LANES:-0} packets-per")
    own(
        "format modules",
        "match u8@1=0x55",
        'group "all"',
        "require distinct(udp-dst) = 2",
        "set LANES = values(u8@0)",
        body=body,
    )
    frames = [
        wire.frame(struct.pack(">BBH", port, 0x55 * (port < 3), i) + noise(i, 40), destination=port)
        for i in range(30)
        for port in (1, 2, 3)
    ]
    text = inspect_own(wire.pcap(Path("in.pcap"), frames)).out
    [command] = commands(text)
    has(variables(command), LANES="1-2", FLOWS="udp-dst=1;udp-dst=2")
    assert "places 60 of 60 packets" in text
    has(Tool(*shlex.split(command)[1:], "--json").exits().stats("cudareorder"), placed=60)


def test_a_pipeline_that_loses_packets_gets_no_command():
    own("format mine", "match u8@0=3", body=BODY.replace("sequence", "match=u8@1=1 sequence"))
    text = inspect_own().out
    assert re.search(
        r"It resembles mine, but .* does not suit it.\n  Tried: it places 6 of 21", text
    )
    assert not commands(text)


def test_a_frame_too_large_is_not_tried():
    own("format mine", "match u8@0=3", "set PACKETS = 100000000")
    assert "It was not tried. Its frames would take more memory" in inspect_own().out


def test_a_trial_writes_and_sends_nothing():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        sink = f"daqirisink uri=udp://127.0.0.1:{listener.getsockname()[1]}"
        body = BODY.replace("! cudareorder", f"! tee name=t ! queue ! {sink} t. ! cudareorder")
        own("format mine", "match u8@0=3", body=body)
        assert re.search(r"mine.pipeline.*\n  Tried: it places 20 of", inspect_own().out)
        with pytest.raises(BlockingIOError):
            listener.recv(100)
    assert not list(Path().glob("*.raw*"))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("mach length=4", "Did you mean match?"),
        ("match u8@0", "is no test"),
        ("match u8@0=256", "can never be"),
        ("match u16@0=1", "needs its byte order"),
        ("require", "ends too soon"),
        ("require (1", "closing bracket"),
        ("require 1 2", 'in place of "2"'),
        ("require 1x", "a number below 2^64"),
        ('require "a"', "needs a condition"),
        ("require 1 + values(u8@0)", "needs a number"),
        ("require size > 1", "gives size a value"),
        ("require " + "(" * 40 + "1" + ")" * 40, "nested more than 32"),
        ("require " + "1+" * 600 + "1", "more than 1000 operations"),
        ('set VALUE = "a', "closing quote"),
        ("set VALUE = u8@0", "one value for all packets"),
        ("set VALUE = text(u8@0)", "one value for all packets"),
        ("set VALUE = comon(u8@0)", "Did you mean common?"),
        ("set VALUE = if(1, 2)", "Write if(CONDITION, THEN, ELSE)"),
        ("set VALUES = 1", "Did you mean VALUE?"),
        ("set SOURCE = 1", "fills in SOURCE itself"),
        ("set VALUE 1", "Write set NAME = VALUE"),
        ("let length = 1", "has a meaning already"),
        ("format", "needs a name"),
        ("format another", "Any packet would pass"),
    ],
    ids=lambda text: text[:30],
)
def test_check_reports_a_faulty_description(statement, words):
    message = Tool("check", own("format mine", "match u8@0=3", statement)).exits(1).err
    assert message.startswith("own/mine.pipeline:6: ")
    assert words in message


def test_a_description_needs_its_first_line_and_a_source():
    assert "begins with: #inspect format" in Tool("check", own("match u8@0=3")).exits(1).err
    file = own("format mine", "match u8@0=3", body=BODY.replace("SOURCE", "INPUT"))
    assert "variable SOURCE" in Tool("check", file).exits(1).err


def test_a_faulty_description_stops_neither_inspect_nor_run():
    file = own("format mine", "match nonsense")
    tool = inspect_own(capture(difi()))
    assert "own/mine.pipeline:5: " in tool.err
    assert "difi.pipeline" in tool.out
    report = Tool("run", "--json", file, SOURCE=capture(rtp())).exits().out.splitlines()[-1]
    assert json.loads(report)["elements"]["cudareorder0"]["placed"] == 100


def test_the_example_in_the_docs():
    page = (PIPELINES.parent / "docs/reference/recognition.md").read_text()
    own(body=page.split("```")[1].removeprefix("sh"))
    packets = [
        struct.pack(">HBBH2xQ", 0xCAFE, i % 2 + 4, 8, 1016, i // 2 * 1000) + noise(i, 1000)
        for i in range(50)
    ]
    [command] = commands(inspect_own(capture(packets)).out)
    has(variables(command), STEP="1000", CHANNELS="4-5", SAMPLES="s8")


@pytest.mark.parametrize("lost", [0, 30])
def test_a_guess_that_contradicts_the_format_is_not_printed(lost):
    """The search does not understand a count that begins anew each second."""
    packets = [
        struct.pack("<4I16x", 1000 + n // 250, 50 << 24 | n % 250, 12, 1 << 26 | thread << 16)
        + noise(2 * n + thread, 64)
        for n in range(300)
        for thread in (0, 1)
        if thread or not 100 <= n < 100 + lost
    ]
    text = Tool("inspect", capture(packets)).exits().out
    assert "cudareorder" not in text
    assert "counter" not in text
    stats = Tool(*shlex.split(commands(text)[0])[1:], "--json").exits().stats("cudareorder")
    has(stats, placed=len(packets), missing=lost)
