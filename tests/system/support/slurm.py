"""Debian's Slurm and MUNGE, unpacked, on hosts in network namespaces."""

import contextlib
import os
import subprocess
import sysconfig

from launch import FETCHED, wait_until
from network import FAR

ROOT = FETCHED / "slurm"
LIBRARIES = ROOT / "usr/lib" / sysconfig.get_config_var("MULTIARCH")
SETTINGS = f"""ClusterName=test
SlurmctldHost=head({FAR})
PluginDir={LIBRARIES}/slurm-wlm
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmdPidFile=/run/%n.pid
ProctrackType=proctrack/pgid
MailProg=/bin/true
SlurmdParameters=config_overrides
PartitionName=all Nodes=ALL Default=YES
"""
# Each program gets the cluster's folder as /run, where MUNGE has its socket. slurmd looks for
# slurmstepd only in /usr/sbin. The machine's own control groups are hidden.
ENTER = """hostname "$0"; mount --bind slurm /run; mount --bind slurm/sbin /usr/sbin
    mount -t tmpfs none /sys/fs/cgroup; exec "$@" """


class Cluster(contextlib.ExitStack):
    """`nodes` are addresses, and `folder` has a link of that name to the namespace of each."""

    def __init__(self, folder, head, nodes):
        super().__init__()
        self.folder, self.head = folder, head.prefix
        self.nodes = {f"node{number}": address for number, address in enumerate(nodes)}

    def __enter__(self):
        run = self.folder / "slurm"
        for name in ("sbin", "munge", "state"):
            (run / name).mkdir(parents=True)
        (run / "sbin/slurmstepd").symlink_to(ROOT / "usr/sbin/slurmstepd-wlm")
        lines = (f"NodeName={name} NodeAddr={address}\n" for name, address in self.nodes.items())
        (run / "slurm.conf").write_text(SETTINGS + "".join(lines))
        (run / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (run / "key").touch(0o600)
        (run / "key").write_bytes(os.urandom(128))
        return self

    @property
    def log(self):
        return (self.folder / "slurm/log").read_text()

    def start(self, host, name, program, *arguments):
        """In a process namespace of its own, so that all that it starts ends with it."""
        unshare = ["unshare", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
        path = [LIBRARIES, LIBRARIES / "slurm-wlm", os.environ["LD_LIBRARY_PATH"]]
        settings = {"SLURM_CONF": "/run/slurm.conf", "LD_LIBRARY_PATH": ":".join(map(str, path))}
        command = [*host, *unshare, "sh", "-ec", ENTER, name, ROOT / "usr" / program, *arguments]
        with (self.folder / "slurm/log").open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def await_text(self, process, text):
        wait_until(lambda: text in self.log or process.poll() is not None)
        assert process.poll() is None, self.log

    def srun(self, *arguments):
        """Starts the daemons, and then the job, whose process it returns."""
        files = (f"--{name}-file=/run/{name}" for name in ("key", "pid", "seed"))
        munged = self.start(self.head, "head", "sbin/munged", "--foreground", "--force", *files)
        self.await_text(munged, "work thread")
        controller = self.start(self.head, "head", "sbin/slurmctld-wlm", "-Dv")
        self.await_text(controller, "Running as primary controller")
        for name, address in self.nodes.items():
            host = ["nsenter", f"--net={self.folder / address}"]
            daemon = self.start(host, name, "sbin/slurmd-wlm", "-D")
            self.await_text(daemon, f"{name}: slurmd-wlm started")
        return self.start(self.head, "head", "bin/srun", *arguments)
