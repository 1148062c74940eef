"""Runs the recipes of Documentation/containers.md. The output on the page meets the same checks."""

import re

import pytest

from recipes import follow, sections

pytestmark = pytest.mark.slow

RECIPES = sections("containers.md")
ID = "3f2a9c81d0e4" + "7b56c1f09a3e8d42b6f1c07e95a4d83b2e6f70c19d5a48e3b7c2"
DOCKER = f"system.slice/docker-{ID}.scope"
POD = "kubepods/burstable/pod0b7632a2-a56e-4278-987a-22de18008dbe"
# "contain CGROUP COMMAND..." starts a program as a container runtime does: in a cgroup, with its
# own PID and mount namespaces, and with the folder /disk/image as its root.
CONTAINER = """
mkdir -p /disk/image; cd /disk/image
mkdir -p app bin lib lib64 usr proc dev/shm var/log var/lib/shop; cd $OLDPWD
cat >enter <<'END'
mount --bind /disk/image /disk/image
for folder in bin lib lib64 usr; do mount --bind /$folder /disk/image/$folder; done
mount -t proc proc /disk/image/proc; mount -t tmpfs shm /disk/image/dev/shm
cd /disk/image; mount --move . /
exec chroot . "$@"
END
contain() { _cgroup=$1; shift; in_cgroup $_cgroup unshare -m -p -f sh enter "$@"; }
"""


def mib(pattern, text):
    return float(re.search(pattern, text)[1])


def test_an_oom_killed_container(oom_guests):
    """The container is made after memprof has started, and its program exists only inside it."""
    _, report = follow(
        oom_guests["6.12-v2"], RECIPES["An OOM-killed container"],
        CONTAINER + f"""
        cp /bin/hoard /disk/image/app/shop; new_cgroup {POD}
        crash() {{
            profiler=$!; eventually is_waiting_or_gone $profiler
            new_cgroup {POD}/{ID} 32; echo 1 >$cgroups/{POD}/{ID}/memory.oom.group
            (contain {POD}/{ID} /app/shop 40000) 2>/dev/null
            eventually sh -c 'ls reports/oom-*'
            interrupt
            crash() {{ :; }}
        }} >/dev/null""",
        "",
        r"(?s)shop \(pid \d+\) was OOM-killed with 3[\d.]+M resident\n"
        r"  The cgroup /kubepods/\S+ reached its memory limit of 32.0M"
        r".* 3[\d.]+M +\+[\d.]+M +anonymous +shop .*M +sessions -> Session.transcript .* hoard.cc:",
        after_each="crash")
    assert mib(r"([\d.]+)M +sessions -> Session.transcript", report) > 0.85 * 32


def test_a_container_that_is_larger_than_its_processes(oom_guests):
    report, = follow(
        oom_guests["6.12-v2"], RECIPES["A container that is larger than its processes"],
        CONTAINER + f"""
        new_cgroup {DOCKER} 128; mknod /disk/image/dev/zero c 1 5
        hold contain {DOCKER} sh -c '
            fill() {{ dd if=/dev/zero bs=1M count=$1 2>&-; }}
            fill 32 >/dev/shm/uploads; fill 16 >/var/lib/shop/orders.db
            exec 5>/var/log/shop.log; fill 24 >&5; rm /var/log/shop.log; sync
            exec pressure obey 8'
        await_counters""",
        r"(?s)shmem +32.0M [^\n]* /dev/shm/uploads\n"
        r" +page-cache +24.0M [^\n]* /var/log/shop.log \(deleted\)\n"
        r" +page-cache +16.0M [^\n]* /var/lib/shop/orders.db\n"
        r" +anonymous +8.\d+M [^\n]* pressure\n", after_each="")
    assert mib(r"([\d.]+)M charged", report) == pytest.approx(32 + 24 + 16 + 8, abs=4)
    assert mib(r"can reclaim ([\d.]+)M", report) == pytest.approx(24 + 16, abs=3)


def test_choosing_a_memory_limit(oom_guests):
    """Ctrl-C ends each command as soon as the service has answered a request."""
    cold, stalls = follow(
        oom_guests["6.12-v2"], RECIPES["Choosing a memory limit"],
        CONTAINER + f"""
        new_cgroup {DOCKER} 256; cp /catalog.py /disk/image/app; mknod /disk/image/dev/zero c 1 5
        hold contain {DOCKER} sh -c '
            dd if=/dev/zero of=/var/log/shop.log bs=1M count=40 2>&-; sync
            exec python3 -S /app/catalog.py'
        await_counters
        memprof() {{ attach /bin/memprof "$@"; release; await_ready; interrupt; }}
        before() {{ before() {{ echo 48M >$cgroups/{DOCKER}/memory.max; }}; }}""",
        r"would fit in a limit of 3\d\.\dM", "no thread waited for memory|limit-reclaim",
        before_each="before", after_each="")
    assert mib(r"anonymous .*% +([\d.]+)M +\d+ +python3", cold) == pytest.approx(24, abs=3)
    assert mib(r"page-cache .*% +~([\d.]+)M +/var/log/shop.log", cold) == pytest.approx(40, abs=2)
    assert "refault" not in stalls


def test_every_recipe_is_run():
    assert all("test_" + re.sub(r"\W", "_", title.lower()) in globals()
               for title, text in RECIPES.items() if "```console" in text)
