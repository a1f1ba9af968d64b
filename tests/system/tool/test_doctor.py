"""`gst-daqiri doctor` on this host, and on made-up ones whose files are mounted over /sys."""

import re
from pathlib import Path

import pytest
from tool import Tool, saved

pytestmark = pytest.mark.usefixtures("here")

NIC, GPU = "bus/pci/devices/0000:17:00.0", "bus/pci/devices/0000:b1:00.0"


def config(read_request):
    space = bytearray(256)
    space[0x34], space[0x40:0x42], space[0x60], space[0x69] = (
        0x40,
        b"\1\x60",
        0x10,
        read_request << 4,
    )
    return bytes(space)


TUNED = {
    **{f"{device}/{end}_link_width": "16" for device in (NIC, GPU) for end in ("current", "max")},
    **{f"{device}/max_link_speed": "32.0 GT/s PCIe" for device in (NIC, GPU)},
    f"{NIC}/current_link_speed": "32.0 GT/s PCIe",
    f"{NIC}/class": "0x020000",
    f"{NIC}/numa_node": "1",
    f"{NIC}/config": config(5),
    f"{GPU}/current_link_speed": "2.5 GT/s PCIe",
    f"{GPU}/class": "0x030200",
    f"{GPU}/vendor": "0x10de",
    f"{GPU}/numa_node": "1",
    f"{GPU}/resource": "0x1000 0x1fff 0x0\n0x0 0x0 0x0\n0x2000000000 0x3fffffffff 0x0",
    "class/net/eth1/mtu": "9000",
    "class/net/eth1/operstate": "up",
    "class/infiniband/mlx5_0/ports/1/state": "4: ACTIVE",
    "class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/0": "eth1",
    "module/nvidia_peermem/refcnt": "0",
    "module/nvidia_fs/refcnt": "0",
    "kernel/mm/hugepages/hugepages-1048576kB/free_hugepages": "4",
    "devices/system/cpu/cpu0/cpufreq/scaling_governor": "performance",
    "devices/system/cpu/isolated": "4-7",
    "net/core/rmem_max": "67108864",
}


def findings(text):
    """The topics that are not in order, each with its text and command."""
    found = re.findall(r"(?m)^(\w+) +(.{14}) (.*(?:\n +\$ .*)?)", text)
    assert len(found) > 15
    return {topic.strip(): rest for verdict, topic, rest in found if verdict != "ok"}


def examine(unshare, changes):
    for name, text in (TUNED | changes).items():
        if text is not None:
            Path("sys", name).parent.mkdir(parents=True, exist_ok=True)
            saved(text if isinstance(text, bytes) else text + "\n", f"sys/{name}")
    Path("sys", NIC, "driver").symlink_to("../../drivers/mlx5_core")
    Path("sys/class/net/eth1/device").symlink_to(f"../../../{NIC}")
    mounts = 'mount --bind sys /sys; mount --bind sys/net /proc/sys/net; exec "$@"'
    found = findings(Tool("doctor", prefix=[*unshare, "sh", "-ec", mounts, "-"]).exits().out)
    return {
        topic: text
        for topic, text in found.items()
        if not re.match("GPU|dma-buf|engine|memlock", topic)
    }


def test_a_tuned_host(no_gpu, unshare):
    assert examine(unshare, {}) == {}


@pytest.mark.parametrize(
    ("name", "text", "topic", "words"),
    [
        (f"{NIC}/current_link_width", "8", "PCIe link", "x8 at 32 GT/s, of x16"),
        (f"{NIC}/current_link_speed", "16.0 GT/s PCIe", "PCIe link", "at 16 GT/s"),
        (f"{GPU}/current_link_width", "4", "PCIe link", "GPU 0000:b1:00.0: x4"),
        (f"{NIC}/config", config(2), "read request", "setpci -s 0000:17:00.0"),
        (f"{NIC}/config", bytes(64), "read request", "sudo gst-daqiri doctor"),
        (f"{NIC}/numa_node", "0", "NUMA", "on node 0"),
        (f"{GPU}/resource", "0x1000 0x1fff 0x0\n0x10000000 0x1fffffff 0x0", "BAR1", "256 MiB"),
        ("class/net/eth1/mtu", "1500", "MTU", "ip link set eth1 mtu 9000"),
        ("class/net/eth1/operstate", "down", "NIC", "driver mlx5_core"),
        ("class/infiniband/mlx5_0/ports/1/state", "1: DOWN", "RDMA device", "set eth1 up"),
        ("module/nvidia_peermem/refcnt", None, "peer memory", "modprobe nvidia-peermem"),
        ("module/nvidia_fs/refcnt", None, "nvidia-fs", "modprobe nvidia-fs"),
        (
            "kernel/mm/hugepages/hugepages-1048576kB/free_hugepages",
            "0",
            "hugepages",
            "nr_hugepages",
        ),
        ("devices/system/cpu/cpu1/cpufreq/scaling_governor", "powersave", "CPU governor", "1 of 2"),
        ("devices/system/cpu/isolated", "", "CPU isolation", "isolcpus"),
        ("net/core/rmem_max", "212992", "rmem_max", "sysctl -w net.core.rmem_max=67108864"),
    ],
)
def test_one_fault_gives_one_command(no_gpu, unshare, name, text, topic, words):
    found = examine(unshare, {name: text})
    assert list(found) == [topic]
    assert words in found[topic]
    assert " $ " in found[topic]


def test_memlock():
    found = findings(Tool("doctor", prefix=["prlimit", "--memlock=65536"]).exits().out)
    assert re.match(r"(?s)64 KiB.*--memlock=unlimited", found["memlock"])


def test_engines(here):
    saved("no library", "libdq-xdp.so")
    found = findings(Tool("doctor", env={"DAQIRI_ENGINE_PATH": str(here)}).exits(1).out)
    assert "does not load" in found["engine xdp"]
    assert "-Ddpdk=enabled" in found["engine dpdk"]


def test_a_plugin_that_is_not_found():
    nowhere = {"GST_PLUGIN_PATH": "", "GST_PLUGIN_SYSTEM_PATH": "", "GST_REGISTRY": "registry"}
    nowhere["GST_TRACERS"] = ""
    assert "GST_PLUGIN_PATH" in findings(Tool("doctor", env=nowhere).exits(1).out)["plugin"]


def test_without_a_gpu(no_gpu):
    assert "uses the CPU" in findings(Tool("doctor").exits().out)["GPU"]


def test_with_a_gpu(gpu):
    text = Tool("doctor").exits().out
    assert re.search(r"ok +GPU +0: NVIDIA", text)
    assert re.search(r"dma-buf +GPU 0", text)


@pytest.mark.parametrize(("start", "topics"), [("", []), ("// ", ["nvidia-fs"])])
def test_p2pdma_takes_the_place_of_nvidia_fs(no_gpu, unshare, monkeypatch, start, topics):
    text = f'{{\n  "properties": {{\n    {start}"use_pci_p2pdma": true\n  }}\n}}\n'
    monkeypatch.setenv("CUFILE_ENV_PATH_JSON", str(saved(text, "cufile.json")))
    assert list(examine(unshare, {"module/nvidia_fs/refcnt": None})) == topics


def test_dpdk_needs_peer_memory_beside_dma_buf(gpu):
    found = findings(Tool("doctor").exits().out)
    assert ("peer memory" in found) != Path("/sys/module/nvidia_peermem").exists()
    assert "peer memory" not in found or "dma-buf" in found or "dpdk://" in found["peer memory"]
