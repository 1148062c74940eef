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

ENTER, EXIT = "syscalls:sys_enter_lseek", "syscalls:sys_exit_lseek"
SYSCALLS = [WORKLOAD, "syscalls", "1000000"]
# By default perf-prof has small rings, and is woken for each event.
TUNED = ["-m", "4096", "--watermark", "50"]


def measure(scratch: Path, *command: str) -> Figures:
    """The losses are as perf-prof reports them: each message has those since the last."""
    output = scratch / "printed.txt"
    output.unlink(missing_ok=True)
    start = time.monotonic()
    with output.open("wb") as file:
        said = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True,
                              check=True).stderr
    return {"wall_s": time.monotonic() - start,
            "ns/op": float(re.findall(r"workload: ([\d.]+) ns/op", said)[0]),
            "lost": sum(map(int, re.findall(r"lost (\d+) events \(total\)", said)))}


def ours(scratch: Path, words: List[str], workload: List[str]) -> Figures:
    stats = scratch / "stats.json"
    figures = measure(scratch, MEMPROF, *words, "--stats", str(stats), "--", *workload)
    return {**figures, **json.loads(stats.read_text())}


def compare(report: Report, scratch: Path, words: List[str], workload: List[str]) -> None:
    theirs = partial(measure, scratch, os.environ["PERF_PROF"], *words)
    result = race({"memprof": partial(ours, scratch, words, workload),
                   "perf-prof": partial(theirs, "--", *workload),
                   "perf-prof, tuned": partial(theirs, *TUNED, "--", *workload)}, min(ROUNDS, 3))
    for name in result.rounds:
        report.show(f"{name}: wall time", result.median(name, "wall_s"), "s")
        report.show(f"{name}: the workload", result.median(name, "ns/op"), "ns/op")
        report.show(f"{name}: events lost", result.median(name, "lost"))
    for name in "perf-prof", "perf-prof, tuned":
        report.show(f"wall time against {name}", result.ratio("memprof", name, "wall_s"), "x")
    report.at_most("memprof's events lost, at worst", max(result.values("memprof", "lost")), 0)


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


BENCHMARKS = [perf_prof]
