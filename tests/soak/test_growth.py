"""Memory and descriptors stay flat while processes and threads come and go."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path
from statistics import median_low

import pytest

from live import PROFILERS, SECONDS

ROUNDS_PER_SECOND = 20
# What each of the last five tenths of the run typically adds. Over 300 s, 48 KiB are 25 bytes for
# each thread. Single steps pass, as when a sample first falls in a library whose symbols are read.
STEADY_GROWTH = {"heap KiB": 48, "descriptors": 0, "mappings": 0}
# All that is added after the first tenth.
WHOLE_GROWTH = {"heap KiB": 12 << 10, "descriptors": 12, "mappings": 200}
# A sampler reads libc's debug information piece by piece, for minutes, which would hide a leak.
NO_DEBUG_FILES = "[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug"


def usage(pid):
    """The RSS also has the rings, which become resident as they are first gone round."""
    status = Path(f"/proc/{pid}/status").read_text()
    kib = {key: int(value) for key, value in re.findall(r"(\w+):\s+(\d+) kB", status)}
    return {"heap KiB": kib["RssAnon"], "RSS KiB": kib["VmRSS"],
            "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
            "mappings": Path(f"/proc/{pid}/maps").read_text().count("\n")}


@pytest.fixture(scope="module")
def soaked(host, tmp_path_factory, request):
    """Runs all the chosen profilers at once. Each has its exit status, usages and notes."""
    if not SECONDS:
        pytest.skip("it takes minutes: 'make soak' runs it")
    names = [item.callspec.params["name"] for item in request.session.items
             if "soaked" in item.fixturenames]
    folders = {name: tmp_path_factory.mktemp(name) for name in names}
    runs = {name: subprocess.Popen(
        ["unshare", "-m", "sh", "-c", f"{NO_DEBUG_FILES}; exec memprof {PROFILERS[name]} "
         f"-- churn rounds {ROUNDS_PER_SECOND} >/dev/null 2>notes"],
        cwd=folder, env={"PATH": f"{host.programs}:{os.environ['PATH']}"})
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
    return {name: (run.wait(60), usages[name], (folders[name] / "notes").read_text())
            for name, run in runs.items()}


@pytest.mark.parametrize("name", PROFILERS)
def test_it_stays_flat(soaked, name):
    status, usages, notes = soaked[name]
    assert (status, len(usages)) == (0, SECONDS), notes
    span = SECONDS // 10
    tenths = {key: [median_low(usage[key] for usage in usages[n * span:][:span])
                    for n in range(10)] for key in usages[0]}
    steady = {key: median_low(b - a for a, b in zip(values[4:], values[5:]))
              for key, values in tenths.items()}
    print(f"\n{name:18}", *(f" {key} {values[0]} {values[4]} {values[9]} ({steady[key]:+})"
                            for key, values in tenths.items()))
    for key, limit in STEADY_GROWTH.items():
        assert steady[key] <= limit, (key, tenths[key])
        assert tenths[key][-1] - tenths[key][0] <= WHOLE_GROWTH[key], (key, tenths[key])
