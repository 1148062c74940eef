"""The jobs that perf-prof does too, beside the perf-prof that $PERF_PROF names."""

import json
import os
import re
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import List

from harness import MEMPROF, ROUNDS, WORKLOAD, Figures, Report, race
from watch import FIXED, address_of_counter, writes

ENTER, EXIT = "syscalls:sys_enter_lseek", "syscalls:sys_exit_lseek"
SYSCALLS = [WORKLOAD, "syscalls", "1000000"]


def measure(scratch: Path, *command: str) -> Figures:
    """The losses are as perf-prof reports them: each message has those since the last."""
    output = scratch / "printed.txt"
    output.unlink(missing_ok=True)
    start = time.monotonic()
    with output.open("wb") as file:
        said = subprocess.run([*FIXED, *command], stdout=file, stderr=subprocess.PIPE, text=True,
                              check=True).stderr
    return {"wall_s": time.monotonic() - start,
            "ns/op": float(re.findall(r"workload: ([\d.]+) ns/op", said)[0]),
            "lost": sum(map(int, re.findall(r"lost (\d+) events \(total\)", said)))}


def ours(scratch: Path, words: List[str], workload: List[str]) -> Figures:
    stats = scratch / "stats.json"
    figures = measure(scratch, MEMPROF, *words, "--stats", str(stats), "--", *workload)
    return {**figures, **json.loads(stats.read_text())}


def compare(report: Report, scratch: Path, words: List[str], workload: List[str],
            their_name: str = "") -> None:
    """With its default rings, perf-prof loses most of the events, so it also runs with large ones."""
    theirs = partial(measure, scratch, os.environ["PERF_PROF"], their_name or words[0], *words[1:])
    result = race({"memprof": partial(ours, scratch, words, workload),
                   "perf-prof": partial(theirs, "--", *workload),
                   "perf-prof -m 4096": partial(theirs, "-m", "4096", "--", *workload)},
                  min(ROUNDS, 5))
    for name in result.rounds:
        report.show(f"{name}: wall time", result.median(name, "wall_s"), "s")
        report.show(f"{name}: the workload", result.median(name, "ns/op"), "ns/op")
        report.show(f"{name}: events lost", result.median(name, "lost"))
    report.at_most("wall time against perf-prof -m 4096",
                   result.ratio("memprof", "perf-prof -m 4096", "wall_s"), 1, "x")


def perf_prof(report: Report, scratch: Path) -> None:
    if "PERF_PROF" not in os.environ:
        report.section("beside perf-prof: skipped, since PERF_PROF is not set")
        return
    report.section("beside perf-prof: trace of 1,000,000 system calls")
    compare(report, scratch, ["trace", "-e", ENTER], SYSCALLS)
    report.section("beside perf-prof: top of the same")
    compare(report, scratch, ["top", "-e", ENTER, "-k", "offset%1000"], SYSCALLS)
    report.section("beside perf-prof: multi-trace of the same")
    compare(report, scratch, ["multi-trace", "-e", ENTER, "-e", EXIT, "-k", "common_pid",
                              "--order"], SYSCALLS)
    report.section("beside perf-prof: a flame graph of 500,000 page faults")
    compare(report, scratch, ["trace", "-e", "exceptions:page_fault_user", "-g", "--flame-graph",
                              str(scratch / "faults")], [WORKLOAD, "faults", "500000"])
    report.section("beside perf-prof: 100,000 writes to one variable")
    compare(report, scratch, ["bp-watch", f"{address_of_counter():#x}/8:w"], writes(100000),
            their_name="breakpoint")


BENCHMARKS = [perf_prof]
