"""What it costs to count, to rank and to pair events."""

from functools import partial
from pathlib import Path

from harness import WORKLOAD, Report, memprof, race, run

ENTER, EXIT = "syscalls:sys_enter_lseek", "syscalls:sys_exit_lseek"
COUNT = 1000000
COMMAND = [WORKLOAD, "syscalls", str(COUNT)]


def consumers(report: Report, scratch: Path) -> None:
    output = str(scratch / "consumers.txt")
    rest = ["-o", output, "--", *COMMAND]
    result = race({
        "perf stat": partial(run, ["perf", "stat", "-e", ENTER, *rest]),
        "stat": partial(memprof, "stat", "-e", ENTER, *rest),
        "top": partial(memprof, "top", "-e", ENTER, "-k", "offset % 1000", *rest),
        "multi-trace": partial(memprof, "multi-trace", "-e", ENTER, "-e", EXIT, *rest),
    })
    report.section("stat, top and multi-trace of 1,000,000 system calls")
    report.at_most("stat: ns/op against perf stat", result.ratio("stat", "perf stat"), 1.1, "x")
    for name, events in (("top", COUNT), ("multi-trace", 2 * COUNT)):
        report.at_most(f"{name}: events lost, at worst", max(result.values(name, "lost")), 0)
        report.at_most(f"{name}: own CPU for each event",
                       result.median(name, "memprof_cpu_ns") / events, 300, "ns")


BENCHMARKS = [consumers]
