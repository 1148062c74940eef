"""The example commands of perf-prof's manual for trace, with only the program's name changed."""

import re

import pytest

# Each has the text that its output must have. Those that nest profilers are with those profilers.
SYSTEM_WIDE = [
    ("-e sched:sched_wakeup -C 0", r"\[000\] .* sched:sched_wakeup: comm="),
    ("-e 'sched:sched_wakeup/prio<10/,sched:sched_switch'", r"sched_switch: prev_comm="),
    ("-e sched:sched_wakeup -C 0 -g --flame-graph wakeup.folded", r";try_to_wake_up;.* \d+$"),
    ("-e 'sched:sched_wak*' -C 0", r"sched:sched_waking: "),
    ("-e 'kprobe:try_to_wake_up' -C 0", r"kprobe:try_to_wake_up: "),
    ("-e 'uprobe:printf@\"/lib64/libc.so.6\"' -m 64", r"uprobe:printf: arg1="),
    ("-e 'sched:sched_wakeup,sched:sched_switch' --overwrite", r"sched_switch: "),
    ("-e sched:sched_wakeup help", r"^  target_cpu +int$"),
    ("-e 'sched:sched_wakeup,sched:sched_switch' -C 0 -N 100", r"\A(.*\n){100}\Z"),
    ("-e 'sched:sched_wakeup/prio<10/' -g --flame-graph high_prio.folded", r";try_to_wake_up;"),
    ("-e 'kmem:kmalloc/bytes_alloc>1024/stack/' -m 128", r"^ +f+[0-9a-f]+ \w*kmalloc\w*\+0x"),
    ("-e 'irq:*' --overwrite -m 64", r"irq:softirq_entry: "),
    # Since Linux 5.6, open() calls do_sys_openat2() instead.
    ("-e 'kprobe:do_sys_open' -g -N 50", r"\A\Z"),
    ("-e 'sched:*' -C 0 -N 1000 | grep -i wakeup", r"sched_wakeup"),
    ("-e 'kprobe:schedule' -g --flame-graph schedule.folded", r";do_wait;schedule \d+$"),
    ("-e 'sched:sched_wakeup' -g --flame-graph wakeup.folded -i 5000",
     r"^\d{4}-.*;try_to_wake_up;"),
    ("-e 'sched:sched_wakeup/target_cpu==0 && prio<10/stack/max-stack=16/' -C 0",
     r"target_cpu=000\n( +[0-9a-f]+ .*\n){1,16}(?! +[0-9a-f]+ )"),
    ("-e 'sched:sched_stat_runtime//exec=printf(\"runtime: %llu us\\n\", runtime/1000)/' -C 0",
     r"^runtime: \d+ us$"),
    ("-e 'sched:sched_wakeup' --tsc -C 0", r"sched_wakeup: "),
    ("-e 'sched:sched_wakeup/comm==\"sleeper\"/' -g", r"comm=sleeper .*\n +f+[0-9a-f]+ "),
    ("-e 'sched:sched_wakeup,sched:sched_switch' --order | head -100", r"\A(.*\n){100}\Z"),
    ("-e 'sched:sched_wakeup' -g -N 1000", r" try_to_wake_up\+0x"),
]


def activity(arguments):
    """At the least: wakeups on CPU 0, those of its migration thread, and a child to wait for."""
    if "printf@" in arguments:
        return "threads race 1"
    return f"taskset 1 threads wake {200 if '100' in arguments else 3}; workload hop 4"


@pytest.mark.parametrize("arguments, expected", SYSTEM_WIDE, ids=[pair[0] for pair in SYSTEM_WIDE])
def test_system_wide(amd64, arguments, expected):
    command, _, pipe = arguments.partition(" | ")
    result = amd64.run(f"""mkfifo pipe; {pipe or "cat"} <pipe >out &
        attach memprof trace {command} >pipe
        ({activity(arguments)}) >/dev/null; kill -INT $profiler; wait $profiler || exit
        wait; cat out $(ls | grep folded)""")
    assert re.search(expected, result.out, re.M), result.out[-2000:]


@pytest.mark.parametrize("program, arguments, expected", [
    ("workload gated 1", "-e 'syscalls:sys_enter_*' -p $target --order", "sys_enter_lseek: "),
    ("threads race 1", "-e 'uprobe:malloc@\"/lib64/libc.so.6\"' -p $target", "malloc: arg1="),
    ("workload gated 0", "-e 'syscalls:sys_enter_*' --ptrace -- sh -c 'workload syscalls 1; :'",
     "sys_enter_lseek: ")])
def test_on_a_process(host, program, arguments, expected):
    result = host.run(f"hold {program}; attach memprof trace {arguments}; exec 3>&-; wait")
    assert expected in result.out
