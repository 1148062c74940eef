"""stalls, against the kernel's own figure: the total of the cgroup's memory pressure."""

import csv
import io
import re

import pytest

from machines import TESTS

pytestmark = pytest.mark.slow

SOURCE = (TESTS / "workloads" / "pressure.c").read_text().split("\n")
PLANTED = next(i for i, line in enumerate(SOURCE, 1) if "the planted line" in line)
ALSO = {"tight": {"refault"}, "high": {"high-reclaim"}, "swap": {"swap-in"}}

# PSI averages over the CPUs that a cgroup has used, and these guests have only one.
HELPERS = """
measure() {
    name=$1 options=$2
    shift 2
    rm -f to_target from_target
    hold in_cgroup $name pressure "$@"
    # If the disk is slow to take its pages, it must wait, and not be OOM-killed.
    echo -1000 >/proc/$target/oom_score_adj
    part $name
    eval "attach memprof stalls $options"
    await_idle
    before=$(pressure_of $name)
    release; await_ready; await_idle
    after=$(pressure_of $name)
    interrupt; release; wait $target
    part $name.psi; echo $((after - before))
}
# After the target has said "ready", it may stall once more before it waits for its next line.
await_idle() { eventually has_line '*pipe_read*' /proc/$target/stack; }
pressure_of() {
    [ -e $cgroups/$1/memory.pressure ] && file=$cgroups/$1/memory.pressure ||
        file=/proc/pressure/memory
    sed -n 's/^some.*total=//p' $file
}
new_table() {
    dd if=/dev/zero of=/disk/$1 bs=1M count=12 2>/dev/null
    sync; echo 1 >/proc/sys/vm/drop_caches
}
"""


def check_against_psi(result, name, kinds):
    rows = [row for row in result.records(name) if row["event"] == "stalls"]
    assert kinds <= {row["kind"] for row in rows} <= kinds | ALSO[name]
    assert {row["comm"] for row in rows} == {"pressure"}
    psi_ns = int(result.part(f"{name}.psi")) * 1000
    assert sum(row["duration_ns"] for row in rows) == pytest.approx(psi_ns, rel=0.2)
    return rows


def check_v2(guest, method_at_high, has_refaults=True):
    """Before MGLRU, a page that is only ever scanned does not count as in use."""
    json = "--format json"
    result = guest.run(HELPERS + f"""
        new_cgroup tight 8; new_table table
        measure tight "{json} --cgroups /tight --flame-graph graph.folded" thrash 12 /disk/table
        part graph; cat graph.folded
        new_cgroup high 64; echo 4M >$cgroups/high/memory.high
        measure high '{json} --method {method_at_high} -i 20 --than 10ms -g -p $target' \
            rewrite 4 1
        new_cgroup swap 10 64
        measure swap "{json} --comm pressure" rewrite 12 2""")
    rows = check_against_psi(result, "tight", {"limit-reclaim"})
    assert not has_refaults or "refault" in {row["kind"] for row in rows}
    assert all(("scan_table", PLANTED) in [(frame["function"], frame.get("line"))
                                           for frame in row["stack"]] for row in rows[:2])
    weights = {stack: int(weight) for stack, weight in
               (line.rsplit(" ", 1) for line in result.part("graph").splitlines())}
    assert sum(weights.values()) == sum(row["duration_ns"] for row in rows)
    assert sum(weight for stack, weight in weights.items()
               if ";scan_table" in stack) > 0.8 * sum(weights.values())

    # A long sleep is divided among the intervals, and is still one stall.
    rows = check_against_psi(result, "high", {"high-throttle"})
    singles = [row for row in result.records("high") if row["event"] == "stall"]
    assert singles and min(row["duration_ns"] for row in singles) > 10**7
    assert max(row["duration_ns"] for row in singles) == max(row["longest_ns"] for row in rows)
    assert max(row["duration_ns"] for row in rows) <= 2 * 10**7
    assert "touch_pages" in [frame["function"] for frame in singles[0]["stack"]]
    rows = check_against_psi(result, "swap", {"limit-reclaim"})
    assert not has_refaults or "swap-in" in {row["kind"] for row in rows}


def test_time_agrees_with_the_pressure_of_the_cgroup(oom_guests):
    check_v2(oom_guests["6.12-v2"], "tracepoints")


def test_both_methods_agree_on_v1(oom_guests):
    """As under systemd, the cgroup is only in the memory hierarchy. Its neighbour is left out."""
    result = oom_guests["6.1-v1"].run(HELPERS + """
        new_cgroup tight 8; new_cgroup other 8; new_table table
        rmdir /sys/fs/cgroup/perf_event/tight
        attach memprof stalls --cgroups /other -o other.txt; other=$profiler
        attach memprof stalls --cgroups /tight --format csv -o rows.csv; rows=$profiler
        measure tight "--method tracepoints --cgroups /tight" thrash 12 /disk/table
        kill -INT $other $rows; wait $other $rows
        part other; cat other.txt
        part csv; cat rows.csv
        part user; capable 999 -- memprof stalls -- true 2>&1 || true""")
    text = result.part("tight")
    count = re.search(r"^  pressure +\d+  limit-reclaim +([\d,]+) ", text, re.M)[1]
    rows = list(csv.DictReader(io.StringIO(result.part("csv"))))
    counts = {row["kind"]: int(row["count"]) for row in rows}
    assert sum(int(row["duration_ns"]) for row in rows) == pytest.approx(
        int(result.part("tight.psi")) * 1000, rel=0.2)
    assert int(count.replace(",", "")) == pytest.approx(counts["limit-reclaim"], rel=0.1)
    assert re.search(r"FROM +STALLS\n.* #", text)
    assert f"stalls, at\n      scan_table pressure.c:{PLANTED}\n" in text
    assert "no thread waited for memory" in result.part("other")
    assert "stalls needs BPF; run memprof as root" in result.part("user")


@pytest.mark.parametrize("options", ["--method kprobes --cgroups /high",
                                     "--method tracepoints --comm pressure"])
def test_a_stall_that_began_before_the_run(oom_guests, options):
    """Far above memory.high, the thread sleeps for 2 s at a time. SIGKILL ends its last sleep."""
    result = oom_guests["6.12-v2"].run(f"""
        # Between two sleeps the thread runs for a moment, and memprof may start just then.
        for attempt in 1 2 3 4 5; do
            rm -f to_target from_target
            new_cgroup high 64; echo max >$cgroups/high/memory.high
            hold in_cgroup high pressure rewrite 32 1
            echo 4096 >$cgroups/high/memory.high
            release; eventually has_line '*over_high*' /proc/$target/stack
            attach memprof stalls {options} --than 0 -g --format json >out
            sleep 0.2; kill -9 $target; wait $target; sleep 0.2
            interrupt
            grep -q 'before the run' out && break
        done
        cat out""")
    singles = [row for row in result.records() if row["event"] == "stall"]
    assert (singles[0]["comm"], singles[0]["kind"]) == ("pressure", "high-throttle")
    assert [frame["function"] for frame in singles[0]["stack"]] == \
        ["touch_pages", "[stalled before the run]"]
    assert result.total("duration_ns", event="stalls") > 0.19e9
    assert singles[-1]["time_ns"] < result.records()[-1]["time_ns"] - 0.19e9
