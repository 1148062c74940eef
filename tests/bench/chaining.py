"""What replaying and nesting cost."""

from functools import partial
from pathlib import Path

from harness import WORKLOAD, Report, memprof, race, run

EVENT = "syscalls:sys_enter_lseek"


def record(data: Path, count: int) -> str:
    run(["perf", "record", "-m", "4096", "-e", EVENT, "-o", str(data), "--",
         WORKLOAD, "syscalls", str(count)])
    return str(data)


def replay(report: Report, scratch: Path) -> None:
    data, longer = record(scratch / "1.data", 1000000), record(scratch / "5.data", 5000000)
    result = race({"perf": partial(run, ["perf", "script", "-i", data]),
                   "memprof": partial(memprof, "trace", "--input", data)})
    peak = result.median("memprof", "memprof_peak_rss_bytes")
    report.section("perf's recording of 1,000,000 system calls, to text")
    report.show("samples", result.median("memprof", "delivered"))
    report.show("perf script", result.median("perf", "wall_s"), "s")
    report.at_most("against perf script", result.ratio("memprof", "perf", "wall_s"), 0.25, "x")
    report.show("peak RSS", peak / 1e6, "MB")
    report.at_most("peak RSS on a file five times as long",
                   memprof("trace", "--input", longer)["memprof_peak_rss_bytes"] / peak, 1.5, "x")


def nesting(report: Report, scratch: Path) -> None:
    faults = ["--", WORKLOAD, "faults", "500000"]
    calls = ["--", WORKLOAD, "syscalls", "1000000"]
    result = race({
        "page-faults": partial(memprof, "page-faults", *faults),
        "nested page-faults": partial(memprof, "trace", "-e", "page-faults", *faults),
        "trace": partial(memprof, "trace", "-e", EVENT, *calls),
        "nested trace": partial(memprof, "trace", "-e", f"trace/-e {EVENT}/", *calls)})
    report.section("a source within trace, against the same alone")
    for name in ("page-faults", "trace"):
        report.at_most(f"{name}: own CPU", result.ratio(f"nested {name}", name, "memprof_cpu_ns"),
                       1.1, "x")


BENCHMARKS = [replay, nesting]
