"""Memory and descriptors stay flat while processes and threads come and go."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path
from statistics import median

import pytest

from live import PROFILERS, SECONDS

ROUNDS_PER_SECOND = 20
# Between the second fifth of the run and the last. Over 300 s, 50 bytes for each thread.
SLACK = {"heap KiB": 512, "descriptors": 4, "mappings": 8}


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
        f"exec memprof {PROFILERS[name]} -- churn rounds {ROUNDS_PER_SECOND} >/dev/null 2>notes",
        shell=True, cwd=folder, env={"PATH": host.programs}) for name, folder in folders.items()}
    usages = {name: [] for name in names}
    try:
        for _ in range(SECONDS):
            time.sleep(1)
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
    fifth = SECONDS // 5
    fifths = {key: [round(median(usage[key] for usage in usages[n * fifth:][:fifth]))
                    for n in range(5)] for key in usages[0]}
    print(f"\n{name}:", "; ".join(f"{key} {values}" for key, values in fifths.items()))
    assert [key for key in SLACK if fifths[key][4] - fifths[key][1] > SLACK[key]] == []
