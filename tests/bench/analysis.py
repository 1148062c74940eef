"""analyze on a data set of the size that takes ebpf-mem-profiler's scripts a minute."""

import json
import os
import random
from pathlib import Path

from harness import MEMPROF, ROUNDS, Report, race, run

RUNS = int(os.environ.get("RUNS_TO_ANALYZE") or 145)
WINDOWS = 65
PROCESSES = ("front", "index", "compact")
RATES = {
    "cycles": 2.5e9, "instructions": 3e9, "llc_loads": 4e6, "llc_load_misses": 6e5,
    "llc_stores": 8e5, "llc_store_misses": 1e5, "dtlb_misses": 3e5, "itlb_load_misses": 5e3,
    "minor_faults": 2e3, "major_faults": 0, "mmap_calls": 40, "munmap_calls": 40, "samples": 2e3,
}


def record_run(folder: Path, nr_windows: int) -> None:
    """Now and then a process has a burst of faults, and in the next window one of misses."""
    rng = random.Random(folder.name)
    rows = []
    for pid, comm in enumerate(PROCESSES, 1000):
        was_bursting = False
        for window in range(nr_windows):
            row = {name: round(rate * rng.lognormvariate(0, 0.2)) for name, rate in RATES.items()}
            bursts = rng.random() < 0.03
            row["minor_faults"] *= 15 if bursts else 1
            row["llc_load_misses"] *= 15 if was_bursting else 1
            was_bursting = bursts
            rows.append((window, json.dumps({
                "run_id": folder.name, "window_id": window, "start_ns": window * 10**9,
                "end_ns": (window + 1) * 10**9, "pid": pid, "comm": comm, **row}) + "\n"))
    folder.mkdir(parents=True)
    (folder / "window_metrics.jsonl").write_text("".join(line for _, line in sorted(rows)))
    (folder / "run_metadata.jsonl").write_text(
        json.dumps({"run_id": folder.name, "window_sec": 1.0}) + "\n")


def analysis(report: Report, scratch: Path) -> None:
    for name, nr_windows in (("short", WINDOWS), ("long", 10 * WINDOWS)):
        for number in range(RUNS):
            record_run(scratch / name / f"run{number}", nr_windows)
    command = [MEMPROF, "analyze", "--all-metrics", "-o", str(scratch / "results")]
    times = race({"short": lambda: run([*command, str(scratch / "short")]),
                  "long": lambda: run([*command, str(scratch / "long")])}, min(ROUNDS, 5))
    report.section(f"analyze of {RUNS} runs: all metrics, relations, figures and reports")
    report.at_most(f"{WINDOWS} windows each", times.median("short", "wall_s"), 2, "s")
    report.show(f"{10 * WINDOWS} windows each", times.median("long", "wall_s"), "s")
    report.at_most("ten times the windows", times.ratio("long", "short", "wall_s"), 10, "x")


BENCHMARKS = [analysis]
