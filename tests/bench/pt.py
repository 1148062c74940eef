"""
pt-flame on `perf script` text. BRANCH_TEXT may name the text, and PT_FLAME the program pt_flame.
Without the first, a real trace from MEMPROF_CORPUS is repeated, each time as another thread.
"""

import os
import re
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Callable, Dict, Iterator, List, Optional

from harness import MEMPROF, Figures, Report, race

COPIES = int(os.environ.get("BRANCH_COPIES") or 500)
THREADS = 500


def copies_of(trace: Path, count: int) -> Iterator[bytes]:
    """In pt_flame's layout. Each copy has a second of its own, so only that need be rewritten."""
    lines = re.findall(rb"\.(\d{9}):.* branches:\w*: +(.*)", trace.read_bytes())
    bodies = [b".%s:   %s\n" % (ns, re.sub(rb" \([^()]*\)(?= =>|$)", b"", rest))
              for ns, rest in lines]
    for copy in range(count):
        head = b"%6d [%03d] %d" % (1000 + copy % THREADS, copy % 2, 100000 + copy)
        yield head + head.join(bodies)


def measure(*command: str, feed: Optional[Iterator[bytes]] = None) -> Figures:
    start = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        assert process.stdin
        process.stdin.writelines(feed or ())
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed")
    return {"wall_s": time.monotonic() - start, "cpu_s": usage.ru_utime + usage.ru_stime}


def peak_megabytes(command: List[str], stats: Path, feed: Iterator[bytes]) -> float:
    """The resident set, which holds the heap and more."""
    measure(*command, "-", "--stats", str(stats), feed=feed)
    return int(re.findall(r'peak_rss_bytes": ?(\d+)', stats.read_text())[0]) / 1e6


def pt_text(report: Report, scratch: Path) -> None:
    if "MEMPROF_CORPUS" not in os.environ:
        report.section("pt-flame on text: skipped, since MEMPROF_CORPUS is not set")
        return
    trace = Path(os.environ["MEMPROF_CORPUS"], "branch-traces", "hello_world_userspace.perf")
    text = Path(os.environ.get("BRANCH_TEXT") or scratch / "branches")
    if "BRANCH_TEXT" not in os.environ:
        with text.open("wb") as file:
            file.writelines(copies_of(trace, COPIES))
    command = [MEMPROF, "pt-flame", "--flame-graph", str(scratch / "pt.folded")]
    contenders: Dict[str, Callable[[], Figures]] = {
        "wc -l": partial(measure, "wc", "-l", str(text)),
        "-j 1": partial(measure, *command, "-j", "1", str(text)),
        "-j 2": partial(measure, *command, "-j", "2", str(text))}
    result = race(contenders)

    report.section(f"pt-flame on {text.stat().st_size / 1e6:,.0f} MB of text")
    for name in contenders:
        report.show(f"{name}: CPU time", result.median(name, "cpu_s"), "s")
    if "PT_FLAME" in os.environ:
        peer = race({"peer": partial(measure, os.environ["PT_FLAME"], str(text)),
                     "-j 1": contenders["-j 1"]}, 3)
        report.show("pt_flame: CPU time", peer.median("peer", "cpu_s"), "s")
        report.at_most("-j 1 against pt_flame", peer.ratio("-j 1", "peer", "cpu_s"), 0.1, "x")
    report.at_most("-j 1 against wc -l", result.ratio("-j 1", "wc -l", "cpu_s"), 2.5, "x")
    report.at_most("-j 2 against -j 1, in wall time", result.ratio("-j 2", "-j 1", "wall_s"),
                   1 / 1.6, "x")
    for count in (COPIES, 10 * COPIES):
        peak = peak_megabytes([*command, "-j", "2"], scratch / "stats", copies_of(trace, count))
        report.at_most(f"memory for {count:,} copies, from a pipe", peak, 64, "MB")


BENCHMARKS = [pt_text]
