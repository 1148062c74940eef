"""pt-flame on raw Intel PT, beside perf script piped into the pt_flame that $PT_FLAME names."""

import os
import platform
import resource
import subprocess
from functools import partial
from pathlib import Path
from typing import List

from harness import BUILD, MEMPROF, ROUNDS, Figures, Report, race, run

# Of a sort of 200 words, which is some 30,000 branches.
REPEATS = int(os.environ.get("PT_REPEATS") or 200)
SCRIPT = 'perf script -i "$0" --itrace=b --ns -F-event,-period,+addr,-comm,+flags,-dso'


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(command: List[str]) -> Figures:
    before = cpu_seconds()
    return {**run(command), "cpu_s": cpu_seconds() - before}


def make_trace(scratch: Path) -> str:
    program, trace = scratch / "calls", scratch / "pt.data"
    source = BUILD.parent / "tests" / "workloads" / "pt" / "calls.cc"
    subprocess.run(["g++", "-O2", "-pthread", "-o", program, source], check=True)
    run([str(BUILD / "drivers" / "pt_record"), str(REPEATS), str(trace), "-", str(program), "200"])
    return str(trace)


def raw_pt(report: Report, scratch: Path) -> None:
    report.section("Raw Intel PT to a flame graph")
    if platform.machine() != "x86_64":
        print("  skipped: libipt is x86-64's")
        return
    trace, peer = make_trace(scratch), os.environ.get("PT_FLAME")
    name = "perf script | pt_flame" if peer else "perf script alone"
    if not peer:
        print("  PT_FLAME names no pt_flame, so the peer is perf script alone, which is faster")
    ours = [MEMPROF, "pt-flame", "--input", trace, "--flame-graph", str(scratch / "pt.svg"), "-j"]
    result = race({
        name: partial(timed, ["bash", "-o", "pipefail", "-c",
                              SCRIPT + (' | "$1" /dev/stdin' if peer else ""), trace, peer or ""]),
        "-j 1": partial(timed, [*ours, "1"]),
        "-j 2": partial(timed, [*ours, "2"]),
    }, min(ROUNDS, 3))
    report.show("the trace", os.path.getsize(trace), "bytes")
    for contender in result.rounds:
        report.show(f"{contender}: CPU time", result.median(contender, "cpu_s"), "s")
        report.show(f"{contender}: wall time", result.median(contender, "wall_s"), "s")
    report.at_most(f"-j 1 against {name}, CPU time", result.ratio("-j 1", name, "cpu_s"), 0.1, "x")
    report.show("-j 2 against -j 1, wall time", result.ratio("-j 2", "-j 1", "wall_s"), "x")


BENCHMARKS = [raw_pt]
