"""What llc-hotspot's timer costs, and how well it finds the accesses that miss."""

import json
import re
import shutil
import subprocess
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, Dict, List

from harness import BUILD, MEMPROF, Report, memprof, race, run

CACHE = str(BUILD / "workloads" / "cache")
TIMER = ["--method", "timer"]
LOADS = "10000000"


def llc_cost(report: Report, scratch: Path) -> None:
    for mode, count in (("misses", LOADS), ("arithmetic", "1000000000")):
        command = [CACHE, mode, count]
        result = race({
            "bare": partial(run, command),
            "perf": partial(run, ["perf", "record", "-e", "cpu-clock", "-F", "999", "--user-regs",
                                  "-o", str(scratch / "perf.data"), "--", *command]),
            "llc": partial(memprof, "llc-hotspot", *TIMER, "--by", "field", "--", *command),
        })
        report.section(f"llc-hotspot's timer on 'cache {mode}'")
        report.show("perf record at that rate, against bare", result.ratio("perf", "bare"), "x")
        report.at_most("ns/op against bare", result.ratio("llc", "bare"), 1.03, "x")
        report.show("wall time against bare", result.ratio("llc", "bare", "wall_s"), "x")
        report.show("peak RSS", result.median("llc", "memprof_peak_rss_bytes") / 2**20, "MB")


def records(*arguments: str) -> List[Dict[str, Any]]:
    output = subprocess.check_output([MEMPROF, *arguments], stderr=subprocess.DEVNULL)
    return [json.loads(line)["fields"] for line in output.splitlines()]


def llc_accuracy(report: Report, scratch: Path) -> None:
    report.section("llc-hotspot's timer: the share of user time that it gives the right answer")
    for mode, view, name in (("misses", "object", "cold_table"), ("misses", "object", "warm_table"),
                             ("indexes", "object", "cold_table"), ("chase", "object", "nodes"),
                             ("members", "field", "record.hot"),
                             ("heap-chase", "field", "node.next"), ("arithmetic", "object", "")):
        rows = records("llc-hotspot", *TIMER, "--by", view, "--format", "json", "--",
                       CACHE, mode, LOADS if name else "1000000000")
        share = sum(row["share"] for row in rows if name in (row["name"], ""))
        report.show(f"{mode}: {name or 'any memory'}", share, "x")


def simulated_misses(command: List[str], scratch: Path) -> Dict[int, float]:
    """liblzma's instructions, with their misses in a simulated cache of 512 KiB."""
    profile = scratch / "callgrind.out"
    run(["valgrind", "--tool=callgrind", "--cache-sim=yes", "--LL=524288,8,64", "--dump-instr=yes",
         "--dump-line=no", "--compress-pos=no", "--compress-strings=no",
         f"--callgrind-out-file={profile}", *command])
    misses: Dict[int, float] = defaultdict(float)
    is_library = is_call = False
    for line in profile.read_text().splitlines():
        if line.startswith("ob="):
            is_library = "liblzma" in line
        elif is_library and not is_call and re.match("0x", line):
            # The columns are the address, Ir, Dr, Dw, I1mr, D1mr, D1mw, ILmr, DLmr and DLmw.
            misses[int(line.split()[0], 16)] += sum(map(int, line.split()[8:]))
        is_call = line.startswith("calls=")
    return misses


def llc_real_program(report: Report, scratch: Path) -> None:
    report.section("llc-hotspot's timer on xz -9, against callgrind's simulated misses")
    compiler = Path(subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip())
    if not shutil.which("valgrind"):
        print("  skipped: there is no valgrind")
        return
    (scratch / "input").write_bytes(compiler.read_bytes()[:4000000])
    command = ["xz", "-9", "-k", "-f", str(scratch / "input")]
    misses = simulated_misses(command, scratch)
    rows = records("llc-hotspot", *TIMER, "--by", "line", "--format", "json", "--", *command)
    sampled = {int(row["name"].split("+")[1], 16): row["share"] for row in rows
               if row["name"].startswith("liblzma")}
    worst = sorted(misses, key=lambda address: -misses[address])[:5]
    samples = sum(row["samples"] for row in rows)
    report.show("its five hottest that are among the five that miss most",
                len(set(worst) & set(list(sampled)[:5])))
    report.show("the simulated misses that its five hottest have",
                sum(misses[address] for address in list(sampled)[:5]) / sum(misses.values()), "x")
    report.show("user time that it puts at any access", sum(row["share"] for row in rows), "x")
    report.show("user time that it puts at those five", sum(list(sampled.values())[:5]), "x")
    report.show("user time that it puts at accesses with under 0.1% of the misses",
                sum(share for address, share in sampled.items()
                    if misses[address] < sum(misses.values()) / 1000), "x")
    for kind in ("approximate", "unresolved"):
        report.show(f"{kind} samples", sum(row[kind] for row in rows) / samples, "x")


BENCHMARKS = [llc_cost, llc_accuracy, llc_real_program]
