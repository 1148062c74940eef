"""What page-faults and task-state cost their target, alone and nested."""

import os
from functools import partial
from pathlib import Path
from typing import List

from harness import BUILD, WORKLOAD, Report, memprof, race, run

COUNT = int(os.environ.get("COUNT") or 200000)


def compare(report: Report, scratch: Path, name: str, events: List[str],
            command: List[str]) -> None:
    output = ["--format", "json", "-o", str(scratch / "out"), "--", *command]
    result = race({
        "bare": partial(run, command),
        "perf": partial(run, ["perf", "record", "-N", "-m", "1024", "-o",
                              str(scratch / "perf.data"), *events, "--", *command]),
        "alone": partial(memprof, name, *output),
        "nested": partial(memprof, "trace", "-e", name, *output),
    })
    report.section(f"{name} of {COUNT:,} operations, as JSON to a file")
    report.show("bare", result.median("bare", "ns/op"), "ns/op")
    report.show("under perf record", result.median("perf", "ns/op"), "ns/op")
    report.at_most("ns/op against perf record", result.ratio("alone", "perf"), 1.1, "x")
    report.at_most("lost, at worst", max(result.values("alone", "lost")), 0)
    report.show("own CPU for each record",
                result.median("alone", "memprof_cpu_ns") / result.median("alone", "delivered"),
                "ns")
    report.at_most("own CPU, nested against alone",
                   result.ratio("nested", "alone", "memprof_cpu_ns"), 1.1, "x")


def page_faults(report: Report, scratch: Path) -> None:
    compare(report, scratch, "page-faults", ["-e", "minor-faults,major-faults", "-c", "1", "-d"],
            [WORKLOAD, "faults", str(COUNT)])


def states(report: Report, scratch: Path) -> None:
    compare(report, scratch, "task-state",
            ["--switch-events", "-e", "sched:sched_switch,sched:sched_waking"],
            ["taskset", "1", str(BUILD / "workloads" / "sources"), "volley", str(COUNT), "0"])


BENCHMARKS = [page_faults, states]
