"""Real file systems on loop devices, which can be frozen, and copied as a power cut leaves them."""

import itertools
import subprocess
from pathlib import Path


class Disks:
    """All is mounted in a namespace of its own, and lies in memory. The disks' images are files on
    an XFS, which clones one in an instant: no write is half in the copy."""

    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", "echo; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline()
        self.prefix = ["nsenter", f"--target={self.holder.pid}", "--mount", f"--wdns={folder}"]

    def __enter__(self):
        self.shell("""mkdir memory images; mount -t tmpfs none memory
            truncate -s 4G memory/images; mkfs.xfs -q -m reflink=1 -l size=64m memory/images
            mount -o loop memory/images images""")
        return self

    def __exit__(self, *_):
        self.holder.communicate()

    def shell(self, script):
        subprocess.run([*self.prefix, "sh", "-ec", script], check=True)

    def mount(self, name):
        """Gives its folder, by a path that works outside the namespace."""
        options = "loop,nouuid" if self.kind == "xfs" else "loop"
        self.shell(f"mkdir {name}; mount -o {options} images/{name} {name}")
        return Path(f"/proc/{self.holder.pid}/root{self.folder}/{name}")

    def make(self, kind):
        """Mounts a new file system on disk/."""
        self.kind = kind
        self.shell(f"truncate -s 600M images/disk; mkfs.{kind} -q images/disk")
        return self.mount("disk")

    def cut_power(self):
        """Gives the name of an image with what disk/ has stored, and nothing of the page cache."""
        name = f"cut{next(self.numbers)}"
        self.shell(f"cp --reflink=always images/disk images/{name}")
        return name
