"""How fast trace prints."""

import subprocess
from functools import partial
from pathlib import Path

from harness import WORKLOAD, Figures, Report, memprof, race, run

EVENT = "syscalls:sys_enter_lseek"
COUNT = 1000000
COMMAND = [WORKLOAD, "syscalls", str(COUNT)]


def trace(output: Path, *options: str) -> Figures:
    output.unlink(missing_ok=True)
    figures = memprof("trace", "-e", EVENT, "-o", str(output), *options, "--", *COMMAND)
    figures["lines"] = int(subprocess.check_output(["wc", "-l", output]).split()[0])
    return figures


def perf(scratch: Path) -> Figures:
    data, output = scratch / "perf.data", scratch / "trace.txt"
    data.unlink(missing_ok=True)
    output.unlink(missing_ok=True)
    return run(["perf", "record", "-m", "1024", "-e", EVENT, "-o", str(data), "--", *COMMAND],
               ["perf", "script", "-i", str(data)], stdout=str(output))


def syscalls(report: Report, scratch: Path) -> None:
    output = scratch / "trace.txt"
    result = race({
        "bare": partial(run, COMMAND),
        "perf": partial(perf, scratch),
        "trace": partial(trace, output),
        "trace --order": partial(trace, output, "--order"),
        "trace --format json": partial(trace, output, "--format", "json"),
    })
    report.section("trace of 1,000,000 system calls, to a file")
    report.show("bare", result.median("bare", "ns/op"), "ns/op")
    report.show("under perf record -m 1024", result.median("perf", "ns/op"), "ns/op")
    report.show("perf record and perf script", result.median("perf", "wall_s"), "s")
    for name in ("trace", "trace --order"):
        report.at_most(f"{name}: lines missing, at worst",
                       COUNT - min(result.values(name, "lines")), 0)
        report.at_most(f"{name}: ns/op against perf record", result.ratio(name, "perf"), 1.1, "x")
        report.at_most(f"{name}: wall time against record and script",
                       result.ratio(name, "perf", "wall_s"), 0.5, "x")
        report.at_most(f"{name}: own CPU for each event",
                       result.median(name, "memprof_cpu_ns") / COUNT, 300, "ns")
    report.show("trace --format json: own CPU for each event",
                result.median("trace --format json", "memprof_cpu_ns") / COUNT, "ns")
    tiny = trace(output, "-m", "1")
    report.at_most("trace -m 1: neither delivered nor counted as lost",
                   abs(COUNT - tiny["lines"] - tiny["lost"]), 0)


BENCHMARKS = [syscalls]
