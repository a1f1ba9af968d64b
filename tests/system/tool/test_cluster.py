"""One file for several machines."""

import random
import shutil
import struct
import subprocess
from pathlib import Path

import numpy
import pytest
import sensors
import slurm
import wire
from launch import PATIENCE, PRELOAD, filling, has, numbered, read_frames, wait_until
from network import Host
from recordings import expected
from tool import PIPELINES, Tool, saved, start

pytestmark = pytest.mark.usefixtures("here")

# In the place of ssh.
AGENT = """#!/bin/sh
node=$1; shift
exec nsenter --net="{}/$node" unshare --uts sh -c "hostname node${{node##*.}}; $*"
"""


def described(*locations):
    frames = [frame for location in locations for frame in read_frames(location)]
    return sorted((f["index"], sorted(f["empty"]), f["data"]) for f in frames)


def faulty_stream():
    chance = random.Random(5)
    packets = [
        p
        for i, p in enumerate(sensors.counted(2000, first=1234))
        if chance.random() > 0.02 and not 700 < i < 800
    ]
    packets += chance.sample(packets, 40)
    return sorted(
        packets, key=lambda packet: int.from_bytes(packet[:4], "big") + chance.randrange(20)
    )


@pytest.mark.parametrize("shards", [1, 2, 3, 7])
@pytest.mark.parametrize("more", ["", "origin=first", "incomplete=drop"])
def test_shards_merge_into_the_whole(reorder, shards, more):
    stream, settings = (
        faulty_stream(),
        f"sequence=u32be@0 payload-offset=8 packets-per-frame=16 {more}",
    )
    whole = reorder(stream, settings)
    parts = [reorder(stream, f"{settings} shard={k}/{shards}") for k in range(shards)]
    assert described(*(part.location for part in parts)) == described(whole.location)
    for counter in ("placed", "missing", "edge", "frames"):
        assert sum(part.counters[counter] for part in parts) == whole.counters[counter]
    for k, part in enumerate(parts):
        assert {frame["index"] % shards for frame in part.frames} == {k}


def test_a_shard_sees_a_restart_in_the_frame_of_another(reorder):
    stream = [numbered(n) for n in (*range(500, 508), *range(8))]
    result = reorder(
        stream, "sequence=u32be@0 payload-offset=4 packets-per-frame=2 shard=1/2 resync-after=3"
    )
    assert result.data == filling(502, 503, 506, 507, 2, 3, 6, 7)
    assert [frame.get("discont", False) for frame in result.frames] == [True, False, True, False]


@pytest.mark.parametrize(
    ("environment", "name"),
    [
        ("", "0-1"),
        ("RANK=4 RANKS=5", "4-5"),
        ("PMI_RANK=1 PMI_SIZE=2 RANK=9", "1-2"),
        (
            "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3 SLURM_NTASKS=8",
            "2-3",
        ),
        ("SLURM_PROCID=2 SLURM_NTASKS=8", "2-8"),
        ("SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=8", "0-1"),
        ("SLURM_PROCID=0 SLURM_NTASKS=8 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", "3-4"),
    ],
)
def test_the_launcher_gives_the_rank(environment, name):
    file = saved("fakesrc num-buffers=1 ! filesink location=${RANK:-0}-${RANKS:-1}")
    Tool("run", file, prefix=["env", *environment.split()]).exits()
    assert Path(name).exists()


def add_node(net, number):
    node, address = Host(net), f"192.0.2.{number}"
    net.far.sh(f"""ip link add n{number} type veth peer name wire netns {node.pid}
        ip link set n{number} master hub up""")
    node.sh(f"""ip link set lo up; ip address add {address}/24 dev wire; ip link set wire up
        ip route add 224.0.0.0/4 dev wire""")
    Path(address).symlink_to(f"/proc/{node.pid}/ns/net")
    return address


def add_nodes(net):
    """Three hosts on a bridge of the far one."""
    net.far.sh("""ip address flush far; ip link add hub type bridge mcast_snooping 0
        ip address add 192.0.2.1/24 dev hub; ip link set hub up
        ip route add 224.0.0.0/4 dev hub""")
    return [add_node(net, number) for number in (11, 12, 13)]


def test_ranks_share_a_multicast_stream(net, here):
    if not shutil.which("mpirun"):
        pytest.skip("Open MPI is not installed")
    nodes = add_nodes(net)
    agent = saved(AGENT.format(here), "agent")
    agent.chmod(0o755)
    mpirun = [
        "mpirun",
        "--allow-run-as-root",
        "--bind-to",
        "none",
        "--host",
        ",".join(nodes),
        "--mca",
        "plm_rsh_agent",
        here / agent,
        "--mca",
        "plm_rsh_no_tree_spawn",
        "1",
    ]
    command = [
        *PRELOAD,
        shutil.which("gst-daqiri"),
        "run",
        PIPELINES / "cluster.pipeline",
        "PACKETS=16",
        "IDLE_MS=2000",
    ]
    stream, log = faulty_stream(), Path("log")
    with (
        log.open("w") as out,
        subprocess.Popen([*net.far.prefix, *mpirun, *command], stdout=out, stderr=out) as job,
    ):
        try:
            wait_until(
                lambda: all(f"rank {k}: 0." in log.read_text() for k in range(3))
                or job.poll() is not None
            )
            peer = net.far.socket()
            for packet in stream:
                peer.sendto(packet, ("239.255.0.1", 4096))
            assert job.wait(60) == 0, log.read_text()
        finally:
            job.terminate()
    single = start(
        "cluster",
        SOURCE=wire.pcap(Path("in.pcap"), map(wire.frame, stream)),
        OUT="single",
        PACKETS=16,
    )
    has(single.exits().stats("cudareorder"), frames=126, placed=len(set(stream)))
    assert described(*(f"cluster.{k}.raw" for k in range(3))) == described("single.0.raw")


def test_slurm_runs_the_ranks_and_their_files_replay_as_one_stream(net, here):
    if not slurm.ROOT.exists():
        pytest.skip(f"{slurm.ROOT} is absent")
    sent = numpy.random.default_rng(0).integers(0, 256, (30 * 16, 64), "u1")
    command = [*PRELOAD, shutil.which("gst-daqiri"), "run", PIPELINES / "cluster.pipeline"]
    command += ["--fail-on-loss", "PACKETS=16", "IDLE_MS=2000"]
    with slurm.Cluster(here, net.far, add_nodes(net)) as cluster:
        job = cluster.srun("--nodes=3", "--ntasks=3", *command)
        wait_until(
            lambda: all(f"rank {k}: 0." in cluster.log for k in range(3)) or job.poll() is not None
        )
        peer = net.far.socket()
        for number, samples in enumerate(sent):
            peer.sendto(struct.pack(">I4x", number) + samples.tobytes(), ("239.255.0.1", 4096))
        assert job.wait(PATIENCE) == 0, cluster.log
    for k in range(3):
        assert [frame["index"] for frame in read_frames(f"cluster.{k}.raw")] == [*range(k, 30, 3)]
    assert expected("filesrc-gds location=cluster.*.raw") == sent.tobytes()
