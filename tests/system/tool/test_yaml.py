"""DAQIRI's configuration files."""

import re
import struct
import time
from pathlib import Path

import pytest
import sensors
import wire
from launch import Launch, free_port, has, run, wait_until
from network import NEAR
from tool import Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")

CONFIG = """daqiri:
  cfg:
    version: 1
    stream_type: raw
    memory_regions:
    - {name: packets, kind: &kind host, affinity: 0, num_bufs: 0x4000, buf_size: 2048}
    - {name: frames, kind: *kind, num_bufs: 8, buf_size: 64}
    interfaces:
    - name: near
      address: near
      rx:
        flow_isolation: true
        queues:
        - {name: first, id: 0, batch_size: 32, memory_regions: [packets]}
        - {name: second, id: 1, batch_size: 16, memory_regions: [packets]}
        flows:
        - name: samples
          id: 5
          action: {type: queue, id: 1}
          match:
            udp_dst: 4096-4097
        - name: rest
          id: 6
          action: {type: queue, id: 0}
          match: {udp_dst: 5000, ipv4_src: 192.0.2.1}
        reorder_configs:
        - name: batches
          reorder_type: cpu
          payload_byte_offset: 50
          flow_ids: [5]
          data_types: {input_type: int16, output_type: fp32, endianness: network}
          method:
            seq_packets_per_batch:
              sequence_number: {bit_offset: 356, bit_width: 12}
              packets_per_batch: 8
"""
PACKETS = sensors.counted(64, first=4096 - 32)
FLOATS = struct.pack("<2048f", *struct.unpack(">2048h", sensors.samples(PACKETS)))


def pytest_generate_tests(metafunc):
    folder = metafunc.config.getoption("captures").with_name("daqiri-configs")
    files = sorted(folder.glob("*.yaml"))
    for name, pattern in (("example", ""), ("loopback", "loopback|socket")):
        cases = [
            pytest.param(file, id=file.stem) for file in files if re.search(pattern, file.name)
        ]
        if name in metafunc.fixturenames:
            metafunc.parametrize(
                name,
                cases or [pytest.param(None, marks=pytest.mark.skip(reason=f"{folder} is absent"))],
            )


def config(text=CONFIG):
    return saved(text, "setup.yaml")


def filled(example):
    text = re.sub(r"<(0000:00:00.0|\w+PCIe_ADDR)>", "0000:17:00.0", example.read_text())
    text = re.sub(r"<([0:]+|\w+MAC)>", "02:00:00:00:00:01", text).replace("<CPU_CORE>", "1")
    return config(re.sub(r"<([\d.]+)>", r"\1", text))


def test_an_example_passes_and_converts(example):
    notes = Tool("check", filled(example)).exits().err
    assert re.search(r"setup.yaml:\d+: note: master_core has no effect", notes)
    converted = Tool("convert", filled(example)).exits()
    assert converted.err == notes
    assert "src " in converted.out
    Tool("check", saved(converted.out)).exits()
    lines = enumerate(example.read_text().split("\nbench_")[0].splitlines(), 1)
    for line in (number for number, text in lines if re.match("[^#]*<", text)):
        assert re.search(f":{line}: .*placeholder", Tool("check", example).exits(1).err)


@pytest.mark.parametrize("way", ["directly", "converted"])
@pytest.mark.needs("dpdk")
def test_a_loopback_example_runs(loopback, way, net):
    file = filled(loopback)
    file = file if way == "directly" else saved(Tool("convert", file).exits().out)
    elements = (
        start(file, "--seconds=1", "--fail-on-loss", prefix=net.near.prefix)
        .exits()
        .reports[-1]["elements"]
    )

    def total(kind, counter="bytes"):
        return sum(stats[counter] for name, stats in elements.items() if name.startswith(kind))

    assert total("daqirisrc") == total("daqirisink") > 0
    if "reorder" in loopback.name:
        assert total("cudareorder", "placed") == total("daqirisrc", "packets")


def test_elements_take_their_part_of_a_file():
    frames = [wire.frame(packet, destination=4096 + i % 2) for i, packet in enumerate(PACKETS)]
    wire.pcap(
        Path("in.pcap"),
        [wire.frame(b"rest", destination=5000), *frames[4:12], *frames[:4], *frames[12:]],
    )
    config()
    result = run(
        "daqirisrc config=setup.yaml interface=near queue=1 location=in.pcap",
        "! cudareorder config=setup.yaml reorder=batches ! filesink-gds location=out.raw",
    )
    has(result.stats("daqirisrc"), packets=64, bursts=4, dropped_unmatched=1)
    assert Path("out.raw").read_bytes() == FLOATS
    result = run("daqirisrc burst-size=8 config=setup.yaml queue=1 location=in.pcap ! fakesink")
    has(result.stats("daqirisrc"), bursts=8)


@pytest.mark.needs("xdp")
def test_flows_are_tried_in_the_order_of_the_file(net):
    text = CONFIG.replace("udp_dst: 5000,", "udp_dst: 4000-5000,")
    with start(config(text), "--interval=0.05", prefix=net.near.prefix) as tool:
        tool.running()
        net.send("udp", PACKETS, 4096)
        net.send("udp", [b"rest"], 4000)
        wait_until(lambda: sum(tool.stats(f"daqirisrc{i}")["packets"] for i in (0, 1)) == 65)
        has(tool.stats("daqirisrc1"), packets=64)


@pytest.mark.parametrize(
    ("old", "new", "key", "line"),
    [
        ("version: 1", "tx_meta_buffers: 8", "tx_meta_buffers", 3),
        ("queue, id: 1", "queue, id: 1, vni: 7", "vni", 19),
        ("queue, id: 1", "queue, ids: [1], id: 0", "id", 19),
        ("input_type: int16", "input_type: int16, input: int8", "input", 31),
    ],
)
def test_a_key_without_effect_gets_a_note(old, new, key, line):
    note = f"setup.yaml:{line}: note: {key} has no effect"
    assert note not in Tool("check", config()).exits().err
    assert note in Tool("check", config(CONFIG.replace(old, new))).exits().err


@pytest.mark.needs("xdp")
def test_a_file_runs_on_a_raw_link(net):
    with start(config(), "--interval=0.05", prefix=net.near.prefix) as tool:
        tool.running()
        for payloads, port in (([b"unwanted"], 5001), (PACKETS, 4097), ([b"rest"], 5000)):
            net.send("udp", payloads, port)
        wait_until(lambda: sum(tool.stats(f"daqirisrc{i}")["packets"] for i in (0, 1)) == 65)
        tool.terminate()
        has(tool.exits().stats("daqirisrc0"), engine="xdp", packets=1)
    has(tool.stats("cudareorder"), placed=64, frames=8, missing=0)


@pytest.mark.needs("xdp")
def test_a_sink_takes_its_headers_from_a_file(net):
    config(f"""stream_type: raw
interfaces:
- name: out
  address: near
  tx:
    queues: [{{id: 0, pacing_mbps: 100}}]
    flows: [{{id: 1, actions: [{{type: vlan_push, vlan_id: 100, pcp: 3}}]}}]
bench_tx:
- {{interface_name: out, eth_dst_addr: "02:00:00:00:00:01", ip_src_addr: {NEAR},
   ip_dst_addr: 192.0.2.1, udp_src_port: 7, udp_dst_port: 4096}}
""")
    net.launch("daqiritestsrc num-packets=3 ! daqirisink config=setup.yaml").ok()
    assert (
        net.decoded("vlan.id", "vlan.priority", "ip.dst", "udp.port")
        == [["100", "3", "192.0.2.1", "7,4096"]] * 3
    )


@pytest.mark.parametrize("scheme", ["udp", "tcp"])
def test_sockets(scheme):
    link = f"{scheme}://127.0.0.1:{free_port()}"
    config(f"""interfaces:
- {{name: in, socket_config: {{mode: server, local_addr: "{link}"}}, rx: {{queues: [{{id: 0}}]}}}}
- {{name: out, socket_config: {{mode: client, remote_addr: "{link}"}},
   tx: {{queues: [{{id: 0}}]}}}}""")
    with Launch(
        "daqirisrc config=setup.yaml num-packets=20 record-size=1032 ! daqiritestsink"
    ) as receiver:
        receiver.playing()
        run("daqiritestsrc num-packets=20 ! daqirisink config=setup.yaml interface=out queue=0")
        has(receiver.ok().stats("daqiritestsink"), packets=20)


@pytest.mark.parametrize(
    ("element", "words"),
    [
        ("daqirisrc config=setup.yaml interface=far", "interface=near queue=1"),
        ("daqirisrc config=setup.yaml queue=2", "no receive queue 2"),
        ("daqirisrc config=absent.yaml", "No such file"),
        ("daqirisrc interface=near", "Set config"),
        ("daqiritestsrc ! cudareorder config=setup.yaml reorder=other", "reorder=batches"),
        ("daqiritestsrc ! tee name=t ! daqirisink config=setup.yaml t.", "no transmit queue"),
    ],
)
def test_a_part_that_is_not_there(element, words):
    config()
    assert words in Launch(element, "! fakesink").error
    assert words in Tool("check", saved(f"{element} ! fakesink")).exits(1).err


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("udp_dst: 4096-4097", "{udp_src: 0x10, ipv4_len: 100}", "udp-src=0x10,ip-length=100"),
        ("udp_dst: 4096-4097", "ecpri: {msg_type: 0, pc_id: 3}", "ecpri-type=0,ecpri-id=3"),
        ("{type: queue, id: 1}", "{type: queue, ids: [0, 1]}", "queue=0-1"),
        (
            "action: {type: queue, id: 1}",
            "actions: [{type: vlan_pop}, {type: queue, id: 1}]",
            "vlan-pop",
        ),
        (
            "udp_dst: 4096-4097\n",
            "{flex_item_id: 2, val: 0x100, mask: 0xff00}\n",
            "udp-dst=9,u32be@4=0x100/0xff00",
        ),
        (
            "input_type: int16, output_type: fp32",
            "input: int4, output: bf16",
            "input-format=s4 output-format=bf16",
        ),
        ("reorder_type: cpu", "missing_action: drop", "incomplete=drop"),
        (
            "batch_size: 32",
            "poll_mode: direct, timeout_us: 20, cpu_core: 3",
            "poll=busy timeout-us=20 cpu-core=3",
        ),
        (
            "32, memory_regions: [packets]",
            "32, memory_regions: [frames, packets]",
            "header-size=64",
        ),
        ("address: near", "address: 17:00.1", "uri=dpdk://0000:17:00.1"),
        ("stream_type: raw", "engine: ibverbs", "uri=verbs://near"),
        ("kind host,", "kind host_pinned,", "memory=pinned"),
    ],
)
def test_keys_become_properties(old, new, rule):
    text = CONFIG.replace(old, new) + "        flex_items: [{id: 2, offset: 4, udp_dst_port: 9}]\n"
    assert rule in " ".join(Tool("convert", config(text)).exits().out.split())


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("version: 1", "version: 2", 3, "version"),
        ("stream_type: raw", "manager: dpdk", 4, "stream_type"),
        ("kind host", "kind hots", 6, "huge, device"),
        ("address: near", "address: <0000:00:00.0>", 10, "placeholder"),
        ("flow_isolation: true", "flow_isolation: maybe", 12, "true or false"),
        ("id: 1, batch", "id: 0, batch", 15, "line 14"),
        ("16, memory_regions: [packets]", "16, memory_regions: [pockets]", 15, "pockets"),
        ("queue, id: 1", "queue, id: 2", 19, "no receive queue 2"),
        ("udp_dst: 4096-4097", "udp_dest: 4096", 21, "Did you mean udp_dst?"),
        ("4096-4097", "70000", 21, "70000"),
        ("4096-4097", "4097-4096", 21, "4097-4096"),
        ("udp_dst: 4096-4097", "udp_dst: 1\n            udp_dst: 2", 22, "udp_dst"),
        ("192.0.2.1}", '"192.0.2.1;all"}', 25, "ipv4_src"),
        ("flow_ids: [5]", "flow_ids: [7]", 30, "no flow 7"),
        ("bit_width: 12", "bit_width: 33", 34, "bit_width"),
        ("  packets_per_batch: 8", "  packets_per_batch: [8", 36, ""),
        ("    version", "\tversion", 3, "tab"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, line, words):
    assert old in CONFIG
    faults = Tool("check", config(CONFIG.replace(old, new))).exits(1).err.splitlines()
    assert any(f.startswith(f"setup.yaml:{line}: ") and words in f for f in faults), faults
    assert f"setup.yaml:{line}: " in Launch("daqirisrc config=setup.yaml ! fakesink").wait().text
    assert not Tool("convert", "setup.yaml").exits(1).out


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CONFIG.replace("\n", "\r\n"),
        "%YAML 1.2\n---\n" + CONFIG.replace("\n", " # größe\n\n"),
        CONFIG.replace(": ", ":\t").replace("name:\tfirst", "name: 'erste Größe'"),
        "\n".join(line[4:] for line in CONFIG.splitlines()[2:]),
    ],
    ids=["windows", "comments", "tabs", "bare"],
)
def test_files_as_people_save_them(text):
    assert (
        Tool("convert", saved(text, "mein Aufbau.YML")).exits().out
        == Tool("convert", config()).exits().out
    )


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}*a{i}]\n" for i in range(20)
)


@pytest.mark.parametrize(
    "text",
    [BOMB + CONFIG, "[" * 500000, "- " * 400000, "a: &a [*a]\n" + CONFIG, CONFIG + "#" * (1 << 20)],
    ids=["aliases", "flow", "block", "cycle", "size"],
)
def test_limits(text):
    file, began = config(text), time.monotonic()
    assert re.search("the limit is|alias", Tool("check", file).exits(1).err)
    assert time.monotonic() - began < 20
