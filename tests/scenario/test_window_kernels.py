"""mem-window on old and new kernels, by each method of counting calls, and what others pay."""

import re

import pytest

from test_fleet import UNIT, setting
from test_window_counts import PAGE, WINDOW, assert_calls, rows_of

SERVICE = f"capable 999 {' '.join(setting(UNIT, 'AmbientCapabilities'))} --"
SLOWS = "slows every system call of this machine"


@pytest.mark.parametrize("kernel, options", [
    ("linux_5_10", "--call-method fexit"),
    ("linux_5_10", "--call-method kprobes"),
    ("linux_5_10", "--call-method tracepoints --emit-events -o run"),
    ("linux_6_12", "--call-method fexit"),
    ("arm64", "--call-method tracepoints"),
])
def test_faults_calls_and_memory_are_exact(request, kernel, options):
    modes = ["calls", "reuse", "scatter", "execute"]
    result = request.getfixturevalue(kernel).run(f"""
        {WINDOW} -i 600000 {options} -- workload unrandomized 1 sh -c '
            for mode in {" ".join(modes)}; do
                workload $mode 1 file; workload $mode 101 file
            done
            workload kind 1000 anon-private-syscall; threads replace 10; :'""")
    rows = rows_of(result, "workload")

    def more(mode):
        few, many = rows[2 * modes.index(mode):][:2]
        return lambda metric: many[metric] - few[metric]

    assert_calls(more("calls"))
    for mode, metric, count in [
            ("reuse", "anon", 100), ("reuse", "file", 100), ("reuse", "write", 200),
            ("scatter", "anon", 200), ("scatter", "shared", 50), ("execute", "instruction", 100)]:
        assert more(mode)(f"{metric}_faults") == pytest.approx(count, abs=8), (mode, metric)
    assert rows_of(result, "threads")[0]["shared_faults"] == 10
    assert result.total("unclassified_faults") == 0
    # It lived for less than a window.
    assert rows[-1]["rss_anon_bytes"] == pytest.approx(1000 * PAGE, rel=0.15)
    assert 1000 <= rows[-1]["write_faults"] < 1100


def cost_to_others(guest, command):
    """What another process's lseek() takes under @command, against bare; and the target's row.

    The guest's nanoseconds are instructions. Its one CPU also does the kernel's background work,
    so the least of several counts is that of the call.
    """
    result = guest.run(f"""
        echo 3 >/proc/sys/kernel/perf_event_paranoid
        ln -s /bin/workload other
        measure() {{ sleep 5; for i in 1 2 3; do ./other syscalls 20000 2>&1; done; }}
        part bare; measure
        hold workload gated-calls 100
        part rows; attach {command} -i 600000
        release; await_ready; measure >counts; interrupt
        part watched; cat counts""")
    bare, watched = (min(map(float, re.findall(r"[\d.]+", result.part(part))))
                     for part in ("bare", "watched"))
    print(f"{watched} instructions against {bare}")
    assert SLOWS not in result.err
    row, = rows_of(result, "workload", "rows")
    return watched / bare, row


@pytest.mark.parametrize("command", [f"{WINDOW} -p $target", WINDOW, f"{SERVICE} {WINDOW}"],
                         ids=["process", "machine", "service"])
def test_other_processes_pay_nothing_for_a_system_call(linux_6_12_icount, command):
    ratio, row = cost_to_others(linux_6_12_icount, command)
    assert ratio <= 1.02
    assert_calls(row.get)


def test_tracepoints_slow_others_only_while_calls_are_counted(linux_6_12_icount):
    command = f"{WINDOW} -p $target --call-method tracepoints"
    ratio, row = cost_to_others(linux_6_12_icount, command)
    assert ratio > 1.1
    assert_calls(row.get)
    ratio, row = cost_to_others(linux_6_12_icount, f"{command} --no-mm-syscalls")
    assert ratio <= 1.02 and row["anon_faults"] is not None


def test_the_last_resort_says_what_it_costs(arm64):
    """That kernel has no fexit, and at this setting refuses kprobes to the service."""
    result = arm64.run(f"""
        echo 3 >/proc/sys/kernel/perf_event_paranoid
        hold workload gated-calls 100
        attach {SERVICE} {WINDOW} -i 600000 -p $target
        release; await_ready; interrupt""")
    note, = (note for note in result.notes if SLOWS in note)
    assert "fexit: not in this kernel; kprobes: refused" in note and "--no-mm-syscalls" in note
    assert_calls(result.records()[0].get)


def test_hooks_that_are_turned_off_are_replaced(arm64):
    result = arm64.run(f"""
        mount -t debugfs debug /sys/kernel/debug; switch=/sys/kernel/debug/kprobes/enabled
        hold workload gated-calls 100
        part during; attach {WINDOW} -i 200 -p $target 2>notes
        echo 0 >$switch; eventually grep -q '{SLOWS}' notes
        release; await_ready; interrupt; cat notes >&2
        part before; {WINDOW} -i 600000 -- workload calls 100
        part forced; {WINDOW} --call-method kprobes -- true; echo $?
        echo 1 >$switch; umount /sys/kernel/debug""")
    assert_calls(lambda metric: sum(row[metric] for row in rows_of(result, "workload", "during")))
    assert rows_of(result, "workload", "before")[0]["mremap_calls"] == 100
    assert result.part("forced").split() == ["1"] and "with kprobes: turned off" in result.err
    assert result.err.count("lacks an unknown number of memory calls") == 1


def test_a_method_that_the_kernel_lacks_is_an_error(arm64):
    result = arm64.run("memprof mem-window --call-method fexit -- touch ran; echo $? $(ls)")
    assert result.out == "1\n" and "with fexit: not in this kernel" in result.notes[-1]


def test_calls_that_a_kretprobe_misses_are_counted_as_lost(arm64):
    """More threads are within mmap() than a kretprobe has room for, unless root defined it."""
    command = f"workload unrandomized 1 {WINDOW} -i 600000 -- threads queue 16"
    result = arm64.run(f"""
        echo 2 >/proc/sys/kernel/perf_event_paranoid
        part root; {command}
        part service; {SERVICE} {command}
        echo 3 >/proc/sys/kernel/perf_event_paranoid""")

    def counted(part):
        row, = rows_of(result, "threads", part)
        return sum(row[f"{call}_calls"]
                   for call in ("mmap", "munmap", "mprotect", "mremap", "madvise", "brk"))

    lost, = map(int, re.findall(r"^memprof: lost (\d+) event", result.err, re.M))
    assert lost > 0 and counted("service") + lost == counted("root") > 16 * 4 * 3
    assert sum("kprobes missed" in note for note in result.notes) == 1 and SLOWS not in result.err


def test_a_fully_preemptible_kernel_loses_nothing_unsaid(amd64):
    """The kernel skips an fexit program that a preempted thread is in, so root takes kprobes."""
    command = f"{WINDOW} -i 600000 -- taskset 1 threads contend 150"
    result = amd64.run(f"""
        mount -t debugfs debug /sys/kernel/debug
        echo full >/sys/kernel/debug/sched/preempt
        part root; {command}
        part service; {SERVICE} {command}
        echo voluntary >/sys/kernel/debug/sched/preempt
        umount /sys/kernel/debug""")
    (root,), (service,) = (rows_of(result, "threads", part) for part in ("root", "service"))
    lost = sum(map(int, re.findall(r"^memprof: lost (\d+) event", result.err, re.M)))
    # The C library releases each thread's stack with one more.
    assert root["madvise_calls"] == 604
    assert 604 - lost <= service["madvise_calls"] <= 604
    assert 4800 <= root["write_faults"] < 4900 and 4800 <= service["write_faults"] < 4900
