"""What stacks cost."""

from functools import partial
from pathlib import Path

from harness import WORKLOAD, Figures, Report, memprof, race, run

EVENT = "exceptions:page_fault_user"


def faults(count: int) -> list[str]:
    return ["--", WORKLOAD, "faults", str(count)]


def graph(scratch: Path, count: int, option: str) -> Figures:
    folded = scratch / "faults.folded"
    figures = memprof("trace", "-e", EVENT, option, "--flame-graph", str(folded), *faults(count))
    figures["found"] = sum(int(line.split()[-1]) for line in folded.read_text().splitlines()
                           if ";main;" in line and ";touch_pages;" in line)
    return figures


def perf(scratch: Path, count: int, options: list[str], reader: list[str]) -> Figures:
    data = scratch / "perf.data"
    data.unlink(missing_ok=True)
    figures = run(["perf", "record", "-e", EVENT, *options, "-o", str(data), *faults(count)])
    figures["reading_s"] = run(["perf", *reader, "-i", str(data)])["wall_s"]
    figures["wall_s"] += figures["reading_s"]
    return figures


def frame_pointers(report: Report, scratch: Path) -> None:
    count = 500000
    result = race({"bare": partial(run, faults(count)[1:]),
                   "perf": partial(perf, scratch, count, ["-g"], ["report", "--stdio"]),
                   "memprof": partial(graph, scratch, count, "-g")})
    report.section("a flame graph of 500,000 page faults, with -g")
    for name in ("bare", "perf", "memprof"):
        report.show(f"{name}: wall time", result.median(name, "wall_s"), "s")
    report.at_most("not under main and touch_pages, at worst",
                   count - min(result.values("memprof", "found")), 0)
    report.at_most("wall time against perf record -g and perf report",
                   result.ratio("memprof", "perf", "wall_s"), 0.8, "x")


def dwarf(report: Report, scratch: Path) -> None:
    count = 50000
    result = race({
        "perf": partial(perf, scratch, count, ["-m", "4096", "--call-graph", "dwarf"],
                        ["script", "--no-inline"]),
        "memprof": partial(graph, scratch, count, "--user-callchain=dwarf"),
        "few": partial(graph, scratch, 1000, "--user-callchain=dwarf")})
    many_ns, few_ns = (result.median(name, "memprof_cpu_ns") for name in ("memprof", "few"))
    report.section("a flame graph of 50,000 page faults, with --user-callchain=dwarf")
    report.at_most("not under main and touch_pages, at worst",
                   count - min(result.values("memprof", "found")), 0)
    report.show("lost to a full ring, at worst", max(result.values("memprof", "lost")), "")
    report.show("perf script, for each fault",
                result.median("perf", "reading_s") * 1e9 / count, "ns")
    report.show("own CPU in a run of 1,000: rings and symbols", few_ns / 1e9, "s")
    report.at_most("own CPU for each further stack",
                   (many_ns - few_ns) / (count - 1000), 3000, "ns")
    report.show("all own CPU, for each stack", many_ns / count, "ns")


BENCHMARKS = [frame_pointers, dwarf]
