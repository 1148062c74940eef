"""What heap costs its target, and whether it agrees with heaptrack."""

import json
import os
import re
import subprocess
from functools import partial
from pathlib import Path
from typing import List

from harness import BUILD, Figures, Report, memprof, race, run

COUNT = 2000000
HEAPS = os.environ.get("WORKLOAD") or str(BUILD / "workloads" / "heaps")
SQLITE = ["sqlite3", ":memory:", """
    create table t(a, b); create index i on t(b);
    with recursive n(x) as (values(1) union all select x + 1 from n where x < 300000)
    insert into t select x, printf('%0200d', x * 7919 % 300007) from n;
    select count(distinct substr(b, 190) || a) from t;""".replace("\n", "")]


def heap(command: List[str], *options: str) -> Figures:
    return memprof("heap", *options, "--", *command)


def heaptrack(scratch: Path, command: List[str]) -> Figures:
    return run(["heaptrack", "-o", str(scratch / "heaptrack"), *command])


def mallocs(report: Report, scratch: Path) -> None:
    command, saved = [HEAPS, "mallocs", str(COUNT)], scratch / "run.heap"
    result = race({
        "bare": partial(run, command),
        "heaptrack": partial(heaptrack, scratch, command),
        "--leaks": partial(heap, command, "--leaks"),
        "--save": partial(heap, command, "--leaks", "--save", str(saved)),
        "--sample 512K": partial(heap, command, "--leaks", "--sample", "512K"),
    })
    report.section(f"heap of {COUNT:,} pairs of malloc() and free()")
    for name in result.rounds:
        report.show(name, result.median(name, "ns/op"), "ns/op")
    report.at_most("--leaks: ns/op against heaptrack",
                   result.ratio("--leaks", "heaptrack"), 0.5, "x")
    report.show("--save: ns/op against heaptrack", result.ratio("--save", "heaptrack"), "x")
    report.at_most("--sample 512K: ns/op against bare",
                   result.ratio("--sample 512K", "bare"), 2, "x")
    report.show("--save: the file, for 1,000 events", saved.stat().st_size * 500 / COUNT, "bytes")
    longer = heap([HEAPS, "mallocs", str(10 * COUNT)], "--leaks")
    report.at_most("own memory, for ten times the calls", longer["memprof_peak_rss_bytes"] /
                   result.median("--leaks", "memprof_peak_rss_bytes"), 1.1, "x")


def sqlite(report: Report, scratch: Path) -> None:
    rows = scratch / "summary.json"
    result = race({
        "bare": partial(run, SQLITE),
        "heaptrack": partial(heaptrack, scratch, SQLITE),
        "heap": partial(heap, SQLITE, "--summary", "--format", "json", "-o", str(rows)),
        "heap --sample 512K": partial(heap, SQLITE, "--summary", "--sample", "512K"),
    })
    ours = json.loads(rows.read_text().split("\n")[0])["fields"]
    theirs = subprocess.check_output(["heaptrack_print", next(scratch.glob("heaptrack.*"))],
                                     text=True)
    calls = int(re.findall(r"^calls to allocation functions: (\d+)", theirs, re.M)[0])
    peak = float(re.findall(r"^peak heap memory consumption: ([\d.]+)M", theirs, re.M)[0]) * 1e6
    report.section(f"heap of sqlite3, with {calls:,} allocations")
    for name in result.rounds:
        report.show(name, result.median(name, "wall_s"), "s")
    report.at_most("allocations: off heaptrack's by", abs(ours["count"] / calls - 1), 0.01, "x")
    report.at_most("peak: off heaptrack's by", abs(ours["peak_bytes"] / peak - 1), 0.01, "x")


BENCHMARKS = [mallocs, sqlite]
