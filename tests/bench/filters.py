"""What a filter costs in user space, and what pushing it down saves."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

from harness import BUILD, WORKLOAD, Figures, Report, memprof, race, run

EVALUATIONS = 20000000
FAULTS = 500000

# The first two terms of each are true, so that all three run. Each keeps one record in ten.
FILTERS = ["whence==0 && offset<50000000 && offset%10==0",
           "(int)fd==-1 && offset>=whence && offset%10==0",
           '_comm=="workload" && whence==0 && offset%10==0']


def evaluate(text: str) -> Figures:
    figures: Figures = json.loads(subprocess.check_output(
        [str(BUILD / "bench" / "filter_cost"), text, str(EVALUATIONS)]))
    if figures["kept"] != EVALUATIONS // 10:
        raise RuntimeError(f"{text} kept {figures['kept']} records")
    return figures


def filter_cost(report: Report, scratch: Path) -> None:
    result = race({text: partial(evaluate, text) for text in FILTERS})
    report.section("a three-term filter in user space, for each event")
    for text in FILTERS:
        report.at_most(text, result.median(text, "ns/op"), 20, "ns")


def push_down(report: Report, scratch: Path) -> None:
    command = [WORKLOAD, "faults", str(FAULTS)]
    trace = partial(memprof, "trace", "-e", "faults/(addr>>12)%100==0/", "-o", os.devnull)
    result = race({"bare": partial(run, command),
                   "in BPF": partial(trace, "--", *command),
                   "--no-pushdown": partial(trace, "--no-pushdown", "--", *command)})
    report.section(f"a filter that keeps one of every 100 page faults, of {FAULTS:,}")
    report.show("bare", result.median("bare", "ns/op"), "ns/op")
    for name in ("in BPF", "--no-pushdown"):
        report.show(name, result.median(name, "ns/op"), "ns/op")
        report.show(f"{name}: records that reach user space", result.median(name, "samples"))


BENCHMARKS = [filter_cost, push_down]
