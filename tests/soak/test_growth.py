"""Memory and descriptors stay flat while processes and threads come and go."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path
from statistics import median_low

import pytest

import machines
from live import ATTACHED, IN_CONTAINER, PROFILERS, SECONDS

ROUNDS_PER_SECOND = 20
# What each of the last five tenths of the run typically adds. Over 300 s, 48 KiB are 25 bytes for
# each thread. Single steps pass, as when a sample first falls in a library whose symbols are read.
STEADY_GROWTH = {"heap KiB": 48, "descriptors": 0, "mappings": 0}
# All that is added after the first tenth.
WHOLE_GROWTH = {"heap KiB": 12 << 10, "descriptors": 12, "mappings": 200}
# A sampler reads libc's debug information piece by piece, for minutes, which would hide a leak.
NO_DEBUG_FILES = "[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug"

pytestmark = pytest.mark.skipif(not SECONDS, reason="it takes minutes: 'make soak' runs it")


def usage(pid):
    """The RSS also has the rings, which become resident as they are first gone round."""
    status = Path(f"/proc/{pid}/status").read_text()
    kib = {key: int(value) for key, value in re.findall(r"(\w+):\s+(\d+) kB", status)}
    return {"heap KiB": kib["RssAnon"], "RSS KiB": kib["VmRSS"],
            "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
            "mappings": Path(f"/proc/{pid}/maps").read_text().count("\n")}


def command(name):
    churn = f"churn rounds {ROUNDS_PER_SECOND}"
    if name in ATTACHED:
        return f"{churn} & sleep 1; exec memprof {ATTACHED[name]} -p $!"
    return f"exec memprof {PROFILERS[name]} -- {churn}"


@pytest.fixture(scope="module")
def soaked(host, tmp_path_factory, request):
    """Runs all the chosen profilers at once. Each has its exit status, usages and notes."""
    names = [item.callspec.params["name"] for item in request.session.items
             if "soaked" in item.fixturenames]
    folders = {name: tmp_path_factory.mktemp(name) for name in names}
    runs = {name: subprocess.Popen(
        ["unshare", "-m", "sh", "-c", f"{NO_DEBUG_FILES}; {command(name)} >/dev/null 2>notes"],
        cwd=folder, env={"PATH": f"{host.programs}:{os.environ['PATH']}"}, start_new_session=True)
        for name, folder in folders.items()}
    usages = {name: [] for name in names}
    try:
        start = time.monotonic()
        for second in range(SECONDS):
            time.sleep(max(0, start + second + 1 - time.monotonic()))
            for name, run in runs.items():
                if run.poll() is None:
                    usages[name].append(usage(run.pid))
    finally:
        for run in runs.values():
            run.send_signal(signal.SIGINT)
    results = {name: (run.wait(60), usages[name], (folders[name] / "notes").read_text())
               for name, run in runs.items()}
    for name in ATTACHED.keys() & runs:
        os.killpg(runs[name].pid, signal.SIGKILL)
    return results


def assert_flat(name, usages):
    span = len(usages) // 10
    tenths = {key: [median_low(usage[key] for usage in usages[n * span:][:span])
                    for n in range(10)] for key in usages[0]}
    steady = {key: median_low(b - a for a, b in zip(values[4:], values[5:]))
              for key, values in tenths.items()}
    print(f"\n{name:18}", *(f" {key} {values[0]} {values[4]} {values[9]} ({steady[key]:+})"
                            for key, values in tenths.items()))
    for key, limit in STEADY_GROWTH.items():
        assert steady[key] <= limit, (key, tenths[key])
        assert tenths[key][-1] - tenths[key][0] <= WHOLE_GROWTH[key], (key, tenths[key])


@pytest.mark.parametrize("name", [*PROFILERS, *ATTACHED])
def test_it_stays_flat(soaked, name):
    status, usages, notes = soaked[name]
    assert (status, len(usages)) == (0, SECONDS), notes
    assert_flat(name, usages)


@pytest.fixture(scope="module")
def soaked_in_container(cgroup_v2):
    """In each round, one process of the container is swapped and another is OOM-killed."""
    starts = "".join(f"attach memprof {words} --cgroups /box --format json >{name}.out\n"
                     f"runs=\"$runs {name}:$profiler\"\n" for name, words in IN_CONTAINER.items())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machines, "TIMEOUT_S", SECONDS + machines.TIMEOUT_S)
        return cgroup_v2.run(f"""cd /disk; new_cgroup box 32; new_cgroup box/swaps 8 16
            new_cgroup box/dies 4; new_cgroup box/stays; (in_cgroup box/stays churn rounds 2) &
            {starts}
            end=$(($(date +%s) + {SECONDS}))
            while [ "$(date +%s)" -lt $end ]; do
                echo | (in_cgroup box/swaps pressure rewrite 9 1) >/dev/null
                (in_cgroup box/dies pressure burst 8) 2>/dev/null
                sleep 1
                for run in $runs; do
                    cd /proc/${{run#*:}}
                    echo ${{run%:*}} $(sed -n 's/RssAnon:\\(.*\\)kB/\\1/p' status) \\
                        $(ls fd | wc -l) $(wc -l <maps)
                done; cd /disk
            done
            for run in $runs; do
                profiler=${{run#*:}}; interrupt; echo ended ${{run%:*}} $?
            done
            grep oom_kill $cgroups/box/memory.events
            echo reports $(ls reports | wc -l); echo stall records $(wc -l <stalls.out)""").out


@pytest.mark.parametrize("name", IN_CONTAINER)
def test_it_stays_flat_beside_stalls_and_kills(soaked_in_container, name):
    out = soaked_in_container
    nr_kills = int(re.search(r"^oom_kill (\d+)", out, re.M)[1])
    assert f"ended {name} 0\n" in out and nr_kills >= 10
    assert name != "oom" or f"reports {nr_kills}\n" in out, out[-200:]
    assert int(re.search(r"stall records (\d+)", out)[1]) >= nr_kills
    assert_flat(name, [dict(zip(STEADY_GROWTH, map(int, row)))
                       for row in re.findall(rf"^{name} (\d+) (\d+) (\d+)$", out, re.M)])
