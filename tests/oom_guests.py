"""Guests for stalls and OOM kills, with a C++ program and Python.

Their clock counts instructions, so a busy host takes nothing from the OOM reaper's two seconds.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from machines import BUILD, TESTS, ContainerGuest, built

WORKLOADS = TESTS / "workloads" / "oom"
PYTHON = Path("/usr/bin/python3").resolve()
# With a second CPU, Linux 6.1 does not boot on this clock.
QEMU = ["qemu-system-x86_64", "-icount", "shift=0"]
# The folder of the kernel, and the version of cgroups.
KINDS = {"6.1-v1": ("amd64", 1), "6.12-v2": ("linux_6_12", 2), "5.10-v2": ("linux_5_10", 2),
         "6.1-v2": ("amd64", 2), "5.10-v1": ("linux_5_10", 1)}


def extend(initramfs, folder):
    """Returns a copy of the initramfs with a second archive, which the kernel unpacks too."""
    image = folder / "image"
    library = Path("usr/lib") / PYTHON.name
    shutil.copytree("/" / library / "encodings", image / library / "encodings")
    shutil.copy("/" / library / "os.py", image / library)
    for name in "bin", "lib":
        (image / name).mkdir()
    shutil.copy(PYTHON, image / "bin/python3")
    for script in WORKLOADS.glob("*.py"):
        shutil.copy(script, image)
    subprocess.run(["g++", "-g", "-O1", "-pthread", "-o", image / "bin/hoard",
                    WORKLOADS / "hoard.cc"], check=True)
    needed = subprocess.check_output(["ldd", PYTHON, image / "bin/hoard"], text=True)
    for path in re.findall(r"=> (\S+)", needed):
        shutil.copy(path, image / "lib")
    archive = subprocess.check_output("find . | cpio --quiet -o -H newc -R 0:0", shell=True,
                                      cwd=image)
    (folder / "initramfs").write_bytes(initramfs.read_bytes() + archive)
    return folder / "initramfs"


def make(kind, initramfs):
    machine = ContainerGuest("cgroup_v2")
    kernel, machine.version = KINDS[kind]
    machine.kernel = built(BUILD / "guest" / kernel / "kernel")
    machine.initramfs, machine.bare_command = initramfs, QEMU
    return machine


class Guests(dict):
    """Each boots on first use."""

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.initramfs = None

    def __missing__(self, kind):
        plain = built(BUILD / "guest/amd64/initramfs")
        if not plain.exists():
            pytest.skip("there is no amd64 guest: 'make guests' builds it on amd64 Debian")
        self.initramfs = self.initramfs or extend(plain, Path(self.folder.name))
        self[kind] = make(kind, self.initramfs)
        return self[kind]

    def stop(self):
        for machine in self.values():
            machine.stop()
        self.folder.cleanup()
