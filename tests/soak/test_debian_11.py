"""The portable archive on Debian 11: Linux 5.10, glibc 2.31, and that release's own programs."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from live import SECONDS
from machines import BUILD, TESTS, Guest, built
from planted import findings

pytestmark = pytest.mark.skipif(not SECONDS, reason="'make soak' boots this guest")
MIB = 1 << 20
START = "set -e; PATH=/opt/memprof/bin:/usr/bin:/bin\n"
# At each release, it keeps another 20 strings of a MiB.
HOARD = """perl -e '$| = 1; $size = 1 << 20;
    while (1) { print "ready\\n"; <STDIN> or exit; push @kept, "x" x $size for 1 .. 20 }'"""


@pytest.fixture(scope="module")
def debian_11():
    folder = BUILD / "guest/debian_11"
    machine = Guest("linux_5_10")
    machine.kernel = folder / "kernel"
    if not built(machine.kernel).exists():
        pytest.skip("there is no Debian 11 guest: 'make soak' builds it on amd64 Debian")
    with tempfile.TemporaryDirectory() as work:
        image = Path(work) / "image"
        shutil.copytree(folder / "root", image, symlinks=True,
                        ignore=shutil.ignore_patterns("share"))
        for name in "dev", "proc", "sys", "tmp", "opt":
            (image / name).mkdir(exist_ok=True)
        shutil.copy(TESTS / "guest/init", image)
        # The init script looks only in /bin, and this busybox has no base64.
        (image / "bin/base64").symlink_to("/usr/bin/base64")
        subprocess.run(["tar", "-xf", built(BUILD / "memprof-portable.tar.gz"),
                        "-C", image / "opt"], check=True)
        subprocess.run("find . | cpio --quiet -o -H newc -R 0:0 >../initramfs", shell=True,
                       cwd=image, check=True)
        machine.initramfs = Path(work) / "initramfs"
        yield machine
        machine.stop()


def test_it_is_debian_11(debian_11):
    result = debian_11.run(START + "uname -r; /lib/x86_64-linux-gnu/libc.so.6; memprof doctor")
    assert result.out.startswith("5.10.") and "version 2.31" in result.out
    assert re.search(r"^yes +BPF", result.out, re.M)


def test_heap_and_mem_window_launch_a_program(debian_11):
    copy = "dd if=/dev/zero of=/dev/null bs=8M count=1 status=none"
    result = debian_11.run(START + f"""memprof heap --format json --peak -- {copy}
        part leaks; memprof heap --leaks -- {copy}
        part window; memprof mem-window --format json -- {copy}""")
    assert max(row.get("bytes") or 0 for row in result.records()) == pytest.approx(8 * MIB, 0.01)
    assert re.search(r"^Lost: \d", result.part("leaks"), re.M)
    assert result.total("minor_faults", "window") > 50


def test_heap_snapshot_why_and_view_on_a_running_program(debian_11):
    result = debian_11.run(START + f"""hold {HOARD}
        attach memprof heap --format json --leaks --save run.heap -p $target
        release; await_ready; interrupt
        part snapshot; memprof snapshot --format json -p $target
        part why; memprof why --format json --duration 1 --max-pause 60 -p $target
        part page; memprof view run.heap -o run.html >&2; grep -c Dygraph run.html
        part maps; release; await_ready; cat /proc/$target/maps""")
    # Perl keeps one more string, in which it computes the next.
    kept = pytest.approx(20.5 * MIB, abs=1.5 * MIB)
    rows = [row for row in result.records() if row.get("stack")]
    assert sum(row["bytes"] for row in rows) == kept
    assert rows[0]["stack"][0]["function"].startswith("Perl_")
    assert result.total("live_bytes", "snapshot", event="snapshot-summary") == kept
    assert findings(result, "why")[0]["bytes"] == kept
    assert int(result.part("page"))
    assert "libc-2.31.so" in result.part("maps") and "runtime" not in result.part("maps")


def test_oom_and_stalls(debian_11):
    result = debian_11.run(START + """cd /sys/fs/cgroup; mount -t cgroup2 none .; cd $PWD
        echo +memory >cgroup.subtree_control; mkdir box; echo 24M >box/memory.max; cd /tmp/work
        attach memprof stalls --cgroups /box >stalls; stalls=$profiler
        attach memprof oom --cgroups /box >oom
        sh -c 'echo 0 >/sys/fs/cgroup/box/cgroup.procs
            exec perl -e "push @kept, q(x) x 100000 while 1"' || :
        eventually grep -q OOM-killed oom; interrupt; profiler=$stalls; interrupt
        cat oom; part stalls; cat stalls""")
    assert re.search(r"perl \(pid \d+\) was OOM-killed", result.part())
    assert re.search(r"perl .*limit-reclaim", result.part("stalls"))
