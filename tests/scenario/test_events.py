"""Software, hardware, PMU and breakpoint events, and their list."""

import pytest


def trace(selector, program):
    return f"memprof trace -e '{selector}' --format json -- {program}"


def test_each_fault_has_its_address(machine):
    records = machine.run(trace("faults", "workload faults 1000")).records()
    by_ip = {}
    for record in records:
        by_ip.setdefault(record["ip"], []).append(record["addr"])
    pages = sorted(max(by_ip.values(), key=len))
    assert pages == list(range(pages[0], pages[0] + 1000 * 4096, 4096))
    assert {(record["event"], record["period"]) for record in records} == {("faults", 1)}


@pytest.mark.parametrize("selector", ["software/config=2,period=100/"])
def test_a_period_samples_one_in_so_many(host, selector):
    records = host.run("taskset -c 0 " + trace(selector, "workload faults 5000")).records()
    assert 50 <= len(records) <= 52 and {record["period"] for record in records} == {100}


def test_a_clock_has_a_rate_and_no_address(host):
    busy = "sh -c 'i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done'"
    records = host.run(trace("cpu-clock:u", busy)).records()
    assert records and {record["period"] for record in records} == {10**9 // 999}
    assert all(set(record["fields"]) == {"ip", "period"} and record["ip"] < 2**63
               for record in records)


def test_a_breakpoint_sees_each_write(amd64):
    records = amd64.run(trace("mem:0x10000000/8:w", "probed writes 25")).records()
    assert [record["addr"] for record in records] == [0x10000000] * 25


def test_a_real_pmu(arm64):
    """The loop takes two million cycles. One event at a time, since QEMU merges interrupts."""
    result = arm64.run("""
        pmu=$(basename /sys/bus/event_source/devices/armv8*)
        for event in cycles:u $pmu/cpu_cycles,period=100000/u $pmu/event=0x11,period=200000/u; do
            part ${event#*/}; memprof trace --format json -e $event -- workload spin 1000000
        done
        part list; memprof list""")
    assert result.records("cycles:u") and "addr" not in result.records("cycles:u")[0]
    assert 2000000 <= result.total("period", "cpu_cycles,period=100000/u") <= 2200000
    assert 2000000 <= result.total("period", "event=0x11,period=200000/u") <= 2200000
    names = result.part("list").split()
    assert "cycles" in names and "LLC-loads" not in names
    assert any(name.endswith("/inst_retired/") for name in names)


@pytest.mark.parametrize("selector, phrase", [
    ("page-fault", "did you mean 'page-faults'?"),
    ("LLC-load-mises", "did you mean 'LLC-load-misses'?"),
    ("cycles:z", "the modifiers of cycles are"),
    ("cs/addr>0/", "no field 'addr'"),
    ("software/config=0,freq=100000000/", "perf_event_max_sample_rate"),
    ("mem:0x1000/3", "1, 2, 4 or 8"),
    ("uprobe:f@/bin/ls/arg1>1/", "put this path in quotes"),
])
def test_mistakes(sanitized, selector, phrase):
    assert phrase in sanitized.run(trace(selector, "true"), 2).notes[0]


def test_an_unclosed_quote_gets_a_caret(anyone):
    assert anyone.run(trace('cs,faults/_comm=="sh/', "true"), 2).err.splitlines()[1:] == [
        '  cs,faults/_comm=="sh/',
        "                   ^"]


def test_a_user_without_tracefs_gets_the_rest_of_the_list(host):
    result = host.run("workload as 1000 memprof list; part root; memprof list")
    assert "page-faults" in result.part().split()
    assert {"page-faults", "sched:sched_switch"} <= set(result.part("root").split())
    assert ("sched:sched_switch" in result.part()) != ("tracepoints are left out" in result.err)
