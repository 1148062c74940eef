"""What mem-window costs its target."""

import re
import socket
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Dict, Callable, List

from harness import MEMPROF, ROUNDS, TIMER, WORKLOAD, Figures, Report, memprof, race, run

SQL = """
create table t(a integer primary key, b text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 300000)
  insert into t select i, hex(randomblob(32)) from n;
create index by_b on t(b);
select count(distinct substr(b, 1, 6)) from t;
"""

BPFTRACE = """
tracepoint:exceptions:page_fault_user /pid == cpid/ { @[pid, args->error_code] = count(); }
"""


def faults(report: Report, scratch: Path) -> None:
    command = [WORKLOAD, "faults", "500000"]
    report.section("mem-window on 500,000 page faults")
    result = race({
        "bare": partial(run, command),
        "memprof": partial(memprof, "mem-window", "--", *command),
        "plain": partial(memprof, "mem-window", "--no-fault-classification", "--", *command),
        "perf": partial(run, ["perf", "stat", "-I", "1000", "-e", "faults", "--", *command]),
        "bpftrace": partial(run, ["bpftrace", "-e", BPFTRACE, "-c", " ".join(command)]),
    })
    report.show("bare", result.median("bare", "ns/op"), "ns/op")
    report.at_most("memprof against bare", result.ratio("memprof", "bare"), 1.15, "x")
    report.at_most("with --no-fault-classification", result.ratio("plain", "bare"), 1.03, "x")
    report.show("perf stat (totals only) against bare", result.ratio("perf", "bare"), "x")
    report.show("bpftrace (by error code) against bare", result.ratio("bpftrace", "bare"), "x")
    report.show("memprof's start and end", result.median("memprof", "wall_s") -
                result.median("memprof", "duration_ns") / 1e9, "s")
    peak = max(result.values("memprof", "memprof_peak_rss_bytes"))
    report.at_most("memprof's peak RSS", peak / 1e6, 30, "MB")


def serve_requests(prefix: List[str], scratch: Path) -> Figures:
    """The time of a request to a redis-server that @prefix runs."""
    path = str(scratch / "redis.sock")
    server = ["redis-server", "--port", "0", "--unixsocket", path, "--save", ""]
    with subprocess.Popen(prefix + server, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(500):
                with socket.socket(socket.AF_UNIX) as client:
                    if client.connect_ex(path) == 0:
                        break
                time.sleep(0.01)
            text = subprocess.check_output(
                ["redis-benchmark", "-s", path, "-t", "set", "-n", "60000", "-r", "1000000",
                 "-d", "200", "--csv"], text=True, timeout=120)
        finally:
            process.terminate()
    return {"ns/op": 1e9 / float(re.findall(r'"SET","([\d.]+)"', text)[0])}


def real_programs(report: Report, scratch: Path) -> None:
    source = Path(__file__).resolve().parents[1] / "workloads" / "workload.c"
    commands = {
        "sqlite3, building an index": TIMER + ["sqlite3", ":memory:", SQL],
        "gcc -O2": TIMER + ["gcc", "-O2", "-g", "-D_GNU_SOURCE", "-I", str(source.parents[2]),
                            "-c", str(source), "-o", str(scratch / "out.o")],
    }
    races: Dict[str, Dict[str, Callable[[], Figures]]] = {
        name: {"bare": partial(run, command),
               "memprof": partial(memprof, "mem-window", "--", *command)}
        for name, command in commands.items()
    }
    races["redis-server under redis-benchmark"] = {
        "bare": partial(serve_requests, [], scratch),
        "memprof": partial(serve_requests, [MEMPROF, "mem-window", "--"], scratch),
    }
    report.section("mem-window on real programs, against bare")
    for name, contenders in races.items():
        # Two percent is close to the noise of one round.
        report.at_most(name, race(contenders, 3 * ROUNDS).ratio("memprof", "bare"), 1.02, "x")


BENCHMARKS = [faults, real_programs]
