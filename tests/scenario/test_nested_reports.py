"""Each report of each profiler gives a parent the rows that it writes alone."""

import re
import shlex

import pytest

from test_heap_frees import ALLOC, FREE
from test_registry import MMAP, NAP, RECIPES, memprof

HEAP = "--load new.heap"
SAVE = """memprof heap --save new.heap -o /dev/null -- mixed 1000; echo leak:main >known"""
# A command that makes the input, how to read that, and the reports. The others have one report.
REPORTS = {
    "multi-trace": (None, "-- mixed 1000", [
        f"-e {NAP} -e {NAP.replace('enter', 'exit')} {options}"
        for options in ["", "--perins", "--than 0 --detail"]]),
    "task-state": ("memprof task-state --record data -- mixed 1000", "--input data",
                   ["", "--summary", "--summary -i 50"]),
    "profile": ("memprof profile --cpu-clock --record data -- mixed", "--input data",
                ["", "--summary", "--summary -i 50 --top 1"]),
    "heap": (SAVE, "", [f"{HEAP} {options}" for options in [
        "--events", "--summary", "--rss", "--peak", "--leaks", "--growth --from 0", "--allocations",
        "--suppressions known", "--compare new.heap"]]),
    "heap live": (None, "-- orders", ["--churn --lifetime 1h"]),
    "heap failures": (None, "-- /usr/bin/python3 -Sc 'try: bytes(1 << 60)\nexcept: pass'",
                      ["--failures"]),
    "heap probes": (None, "-- pool", [f"{ALLOC} {FREE} --frees"]),
    "snapshot": ("""hold snapped planted 0; memprof snapshot -p $target --save old; release; wait
        rm to_target from_target; hold snapped planted 100 list
        memprof snapshot -p $target --save new""",
                 "", ["--load new", "--load new --leaks", "--load new --compare old --summary"]),
    "usage": (None, "-p $$", ["", "--brief", "--cold 10ms"]),
    "why": (None, "-- ailing regions 12 0 1", ["--max-pause 0"]),
    "bp-watch": (None, "-- mixed 1000", ["counter", "counter --summary"]),
    "llc-hotspot": ("memprof llc --method timer --record data -- mixed", "--input data", [
        "--top 2", "--annotate", *(f"--by {view}" for view in [
            "function", "line", "module", "thread", "object", "field", "cacheline", "page"])]),
    "llc-hotspot layout": ("memprof llc --method timer --record data -- cache members 1500000",
                           "--input data", ["--layout"]),
    "pt-flame": ("memprof pt-flame --method sampled --summary --record data -- mixed 5",
                 "--input data", ["--summary"]),
}
# These need a peak between two samples, several programs, and a parent.
NOT_PRODUCED = {"heap-rss-sample", "heap-change-program", "span"}
# This needs a cgroup.
NOT_PRODUCED |= {"usage-cgroup"}
# These need a managed runtime, a damaged heap, or a snapshot that is not nested.
NOT_PRODUCED |= {"snapshot-managed", "snapshot-problem", "snapshot-insertion", "snapshot-copy",
                 "snapshot-refusal"}


def cases_of(name):
    own = [case for title, case in REPORTS.items() if title.split()[0] == name]
    return own or [(None, "-- mixed 1000", [RECIPES[name].options])]


def selector_of(name, options):
    words = " ".join(f'"{word}"' if "/" in word else word for word in options.split())
    return shlex.quote(f"{name}/{words}/")


@pytest.mark.parametrize("name", sorted(RECIPES))
def test_every_report_can_be_nested(host, name):
    kinds = set()
    for setup, source, reports in cases_of(name):
        script = f"set -e; {{ {setup or ':'}; }} >/dev/null"
        for i, options in enumerate(reports):
            script += f"""
                part alone{i}; memprof {name} {options} --format json {source}
                part nested{i}
                memprof trace -e {selector_of(name, options)} --format json {source}"""
        result = host.run(script)
        for i, options in enumerate(reports):
            alone, nested = ([row["fields"] for row in result.records(f"{part}{i}")]
                             for part in ["alone", "nested"])
            assert alone and set(map(tuple, alone)) == set(map(tuple, nested)), options
            assert not setup or alone == nested, options
            kinds |= {row["event"] for row in result.records(f"alone{i}")}
    if name not in ("trace", "expr"):
        assert set(re.findall(r"^(\S+)$", memprof(name, "help"), re.M)) - NOT_PRODUCED <= kinds
    else:
        assert kinds == {MMAP}


@pytest.mark.slow
def test_sharing_can_be_nested(host):
    result = host.run("""memprof trace --format json -e 'llc/--method timer --sharing/' \\
        -- tally counting""")
    assert [row["kind"] for row in result.records() if "totals.hits" in row["field"]] == ["false"]


def test_summaries_are_the_sums_of_the_records(host):
    result = host.run("""set -e; memprof trace -e profile/--cpu-clock/,task-state --record data \\
            -o /dev/null -- mixed 3
        for name in profile task-state; do
            part $name; memprof $name --input data --format json
            part $name.rows; memprof $name --input data --format json --summary -i 30
            part $name.none; memprof $name --input data --format json --summary --filter 0
        done""")
    assert result.total("period", "profile.rows", function="spin_long") == result.total(
        "period", "profile", function="spin_long") > 0
    assert result.total("samples", "profile.rows") == len(result.records("profile"))
    assert result.total("total_ns", "task-state.rows") == result.total("duration_ns", "task-state")
    assert not result.part("profile.none") and not result.part("task-state.none")
