"""What it costs analyze to name the code behind recorded events."""

import os
from functools import partial
from pathlib import Path

from harness import MEMPROF, WORKLOAD, Figures, Report, memprof, race

FAULTS = int(os.environ.get("BLAME_FAULTS") or 50000)


def analyze(folder: Path) -> Figures:
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0), (os.POSIX_SPAWN_DUP2, 1, 2)]
    pid = os.posix_spawn(MEMPROF, [MEMPROF, "analyze", str(folder)], os.environ, file_actions=quiet)
    _, status, usage = os.wait4(pid, 0)
    if status:
        raise RuntimeError(f"memprof analyze {folder} failed")
    return {"cpu_s": usage.ru_utime + usage.ru_stime, "peak_kb": usage.ru_maxrss}


def attribution(report: Report, scratch: Path) -> None:
    few, many = scratch / "blame-few", scratch / "blame-many"
    for folder, count in (few, FAULTS), (many, 10 * FAULTS):
        memprof("mem-window", "-o", str(folder), "--emit-events", "-m", "4096", "--",
                WORKLOAD, "faults", str(count))
    with open(many / "events.jsonl", "rb") as events:
        count = sum(1 for _ in events)
    result = race({"few": partial(analyze, few), "many": partial(analyze, many)}, 3)
    report.section(f"analyze on {count:,} events")
    report.show("for each event", result.median("many", "cpu_s") * 1e9 / count, "ns")
    report.at_most("time against a tenth of them", result.ratio("many", "few", "cpu_s"), 11, "x")
    report.at_most("peak RSS against a tenth of them",
                   result.ratio("many", "few", "peak_kb"), 1.1, "x")


BENCHMARKS = [attribution]
