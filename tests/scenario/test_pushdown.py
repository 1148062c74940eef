"""Summaries and filters in BPF give what user space gives, and send next to nothing."""

import random
import re
import shutil
from collections import Counter

import pytest

from flames import read_folded

ENTER, EXIT = "syscalls:sys_enter_lseek", "syscalls:sys_exit_lseek"
HOP = f"-e '{ENTER}/whence==0/alias=open/' -e '{ENTER}/whence==1/alias=close/' -k offset"
KERNELS = ["sanitized", "amd64", "linux_5_10", "arm64"]
JSON = "--format json"
ONCE = f"{JSON} -i 1h"
TIMES = {"interval_ns", "per_second", "min_ns", "mean_ns", "p50_ns", "p95_ns", "p99_ns", "max_ns",
         "histogram"}


@pytest.fixture(params=KERNELS)
def any_kernel(request):
    return request.getfixturevalue(request.param)


def rows(result, part):
    return [{name: value for name, value in record["fields"].items() if name not in TIMES}
            for record in result.records(part)]


def both_ways(machine, command, program):
    """The rows, which must be the same, and how many records the kernel sent each time."""
    result = machine.run(f"""set -e
        part kernel; memprof {command} --stats sent -- {program}
        part user; memprof {command} --stats all --no-pushdown -- {program}
        part stats; cat sent all""")
    assert not result.notes
    assert rows(result, "kernel") == rows(result, "user"), command
    return rows(result, "kernel"), *(stats["samples"] for stats in result.records("stats"))


def counts(result, part=None):
    sums = Counter()
    for record in result.records(part):
        sums[record["key"]] += record["count"]
    return sums


def expression(choose, depth=3):
    if not depth or choose.random() < 0.15:
        return choose.choice(["fd", "offset", "offset", "(long)offset", "(int)offset", "whence",
                              choose.choice(["1", "3", "-2", "7u", "64", "0x80000000", "-1L"])])
    a, b, c = (expression(choose, depth - 1) for _ in range(3))
    operator = choose.choice("+ - * & | ^ << >> < <= == != > >= && ||".split())
    cast = choose.choice(["s8", "u8", "short", "u16", "int", "u32", "long", "u64", "bool"])
    # A divisor that is 0 for some events makes the value missing.
    divisor = f"({cast})offset" if choose.random() < 0.7 else "(whence - 1)"
    return choose.choice([f"({a} {operator} {b})"] * 4 + [
        f"({a} / {divisor})", f"({a} % {divisor})", f"({cast}){a}", f"({a} ? {b} : {c})",
        f"({choose.choice('-~!')} {a})", f"ntohl({a})"])


def condition(choose):
    return f"{expression(choose)} != {choose.randrange(2)}"


@pytest.mark.parametrize("seed, name", enumerate(["sanitized", *KERNELS]))
def test_random_filters_keys_and_sums(request, seed, name):
    any_kernel, choose = request.getfixturevalue(name), random.Random(seed)
    # The kernel has no floating point, so it groups by what such a term or key is made from.
    extra = ["", "", " && whence * 0.5 < 0.7", ' && _comm ~ "*r*"']
    events = ",".join(
        f"{ENTER}/{condition(choose)}{choose.choice(extra)}/alias=e{number}"
        f"/key=({number} + 100 * ({expression(choose)} % 5) + (long)(0.5 * whence))"
        f"/top-by={expression(choose)}/top-add={expression(choose)}/" for number in range(12))
    found, sent, everything = both_ways(any_kernel, f"top -e '{events}' {ONCE}",
                                        "seeded calls 2000")
    assert len(found) > 24 and sent < everything / 8


def test_random_filters_of_trace_and_stat(any_kernel):
    choose = random.Random(4)
    events = ",".join(f"{ENTER}/offset % 3 == 0 && {condition(choose)}/alias=e{number}/"
                      for number in range(8))
    result = any_kernel.run(f"""
        memprof trace -e '{events}' {JSON} --stats sent -- seeded calls 300
        part user; memprof trace -e '{events}' {JSON} --no-pushdown -- seeded calls 300
        part stat; memprof stat -e '{events}' {ONCE} --stats counted -- seeded calls 300
        part stats; cat sent counted""")
    kernel, user = (sorted((record["event"], record["comm"], *record["fields"].values())
                           for record in result.records(part)) for part in (None, "user"))
    sent, counted = result.records("stats")
    assert kernel == user and sent["samples"] == len(kernel) > 100
    assert +Counter({row["name"]: row["count"] for row in result.records("stat")}) == Counter(
        record[0] for record in user)
    assert counted["samples"] < len(kernel) / 4


@pytest.mark.parametrize("max_keys", [65536, 9])
def test_random_pairing(any_kernel, max_keys):
    choose = random.Random(max_keys)
    key = f"({expression(choose)} % 3 + (u8)offset % 40 + 0 / (offset != 2))"
    # Two steps must not share an event, or perf's order between them would decide.
    steps = " ".join(f"-e '{ENTER}/whence == {step} && ({condition(choose)} || offset % 2)/'"
                     for step in (0, 1, 2))
    found, sent, _ = both_ways(
        any_kernel, f"multi-trace {steps} -k '{key}' --max-keys {max_keys} {JSON}",
        "seeded calls 2000")
    for row in found:
        assert row["count"] and row["unmatched_starts"] and row["unmatched_ends"]
        assert bool(row["evicted"]) == bool(sent) == (max_keys == 9)


def test_an_event_that_is_in_both_steps_ends_a_pair_before_it_starts_one(machine):
    (row,), sent, _ = both_ways(machine, f"multi-trace -e {ENTER} -e {ENTER} {JSON}",
                                "seeded calls 50")
    assert (row["count"], row["waiting"], sent) == (49, 1, 0)


def test_names_and_the_latest_name(sanitized):
    for options in (" --only-comm", "//comm=_comm/ -k whence", " --max-keys 3 -k '(u8)fd%8'"):
        _, sent, everything = both_ways(sanitized, f"top -e {ENTER}{options} {ONCE}",
                                        "seeded calls 2000")
        assert sent < everything / 3


def test_the_strings_of_a_tracepoint(host):
    event = 'task:task_rename/newcomm != "a" && (oldcomm ~ "w*" || oldcomm == "ab")'
    found, sent, everything = both_ways(
        host, f"top -e '{event}/key=newcomm/comm=oldcomm/top-by=oom_score_adj+1/' {ONCE}",
        "seeded calls 8000")
    assert {row["key"] for row in found} == {"ab", "worker", "worker-1", "fifteen-letters"}
    assert sent < everything / 3
    found, _, _ = both_ways(host, f"top -e sched:sched_process_exec -k filename {ONCE}",
                            "sh -c '/bin/true; /bin/true; /bin/echo >/dev/null'")
    assert (found[0]["key"], found[0]["count"]) == ("/bin/true", 2)


def test_page_faults_are_summed(any_architecture):
    found, sent, _ = both_ways(
        any_architecture, f"top -e 'faults/addr>>32==2/top-by=addr/' -k 'addr>>21' {ONCE}",
        "known pages 1100")
    assert [row["count"] for row in found] == [512, 512, 76] and sent < 100


def test_page_faults_drops_the_other_kind_in_the_kernel(host):
    result = host.run("; ".join(
        f"memprof page-faults --filter '{kind} && addr>>32==2' --stats - -o out -- known pages 300"
        for kind in ("major", "minor", "!major")))
    assert [(stats["samples"], stats["delivered"]) for stats in result.records()] == [
        (0, 0), (300, 300), (300, 300)]


@pytest.mark.slow
def test_more_keys_than_the_kernel_has_room_for(host):
    result = host.run(f"memprof top -e {ENTER} -k 'offset%40000' {ONCE} -- workload syscalls 80000")
    assert counts(result) == {key: 2 for key in range(40000)} and not result.notes


def test_percentiles_come_from_the_same_buckets(host):
    """With three pairs, the median is the one that the sum leaves, to within a bucket."""
    result = host.run("; ".join(
        f"memprof multi-trace -e '{ENTER}/whence==0 && {keys}/' -e '{ENTER}/whence==1 && {keys}/' "
        f"{JSON} -- steps requests {count}" for count, keys in (
            (12, "offset < 4"), (12, "offset > 9"), (31, "offset % 10 == 0"))))
    assert len(result.records()) == 3
    for row in result.records():
        median = 3 * row["mean_ns"] - row["min_ns"] - row["max_ns"]
        assert row["count"] == 3 and abs(row["p50_ns"] - median) <= median / 128 + 3
        assert row["histogram"][row["min_ns"].bit_length() - 1] >= 1
        assert len(row["histogram"]) == row["max_ns"].bit_length()


def test_only_slow_pairs_are_sent(machine):
    result = machine.run(f"""
        memprof multi-trace {HOP} --than 290ms {JSON} --stats stats -- steps requests 50
        part text; memprof multi-trace {HOP} --than 290ms -- steps requests 5
        part stats; cat stats""")
    *pairs, total = result.records()
    assert pairs[-1]["key"] == 50 and max(pair["latency_ns"] for pair in pairs) == total["max_ns"]
    assert total["count"] == 50 and result.records("stats")[0]["samples"] == len(pairs)
    assert re.search(r"for the key 5\n.* steps .* open: .*offset: 0x0*5, whence: 0x0*0\n"
                     r".* steps .* close: .*offset: 0x0*5, whence: 0x0*1\n", result.part("text"))


def test_intervals_are_cut_where_the_samples_are(host):
    """trace shows when each event was. A few may be within the microseconds around a cut."""
    result = host.run(f"""memprof trace {JSON} --order --stats stats \\
        -e 'top/-e {ENTER} -k 1 -i 20/,multi-trace/-e {ENTER} -e {EXIT} -i 20/,{EXIT}' \\
        -- steps keys 30 5000; part stats; cat stats""")
    exits = [row["time_ns"] for row in result.records() if row["event"] == EXIT]
    for event in ("top", "multi-trace"):
        intervals = [row for row in result.records()
                     if row["event"] == event and row["kind"] != "total"]
        so_far = 0
        for row in intervals:
            so_far += row["count"]
            assert abs(so_far - sum(time <= row["time_ns"] for time in exits)) <= 1
        assert so_far == 465 and {row["interval_ns"] for row in intervals[:-1]} == {20000000}


def test_nothing_is_lost_while_memprof_is_stopped(host):
    result = host.run(f"""
        hold steps gap 100000
        attach memprof trace -m 1 -p $target {JSON} -e 'top/-e {ENTER} -k offset -i 1h/' \\
            -e 'multi-trace/-e {ENTER} -e {EXIT}/,stat/-e "{ENTER}/offset%2/" -e faults -i 1h/'
        kill -STOP $profiler; release; await_ready; kill -CONT $profiler; interrupt""")
    assert not result.notes
    assert [result.total("count", event="top", key=key) for key in (0, 1)] == [4, 100000]
    assert result.total("count", event="multi-trace") == 100004
    assert sum(row["count"] for row in result.records() if row.get("name") == ENTER) == 100000


@pytest.mark.parametrize("name, target", [
    *(("sanitized", target) for target in ("-p $target", "-t $target", "-p $target --inherit")),
    ("linux_5_10", "-t $target"), ("amd64", "-p $target --inherit"), ("arm64", "-p $target")])
def test_the_target_is_followed_as_perf_events_follow_it(request, name, target):
    keys = {1, 2, 3, 4} if "inherit" in target else {1, 2, 4}
    result = request.getfixturevalue(name).run(f"""
        hold seeded family 50 gated
        attach memprof trace -e 'top/-e {ENTER} -k offset/,{ENTER}' {JSON} {target}
        seeded family 7; release; wait $profiler""")
    sampled = Counter(row["offset"] for row in result.records() if row["event"] == ENTER)
    assert sampled == {key: 50 for key in keys}
    assert {key: result.total("count", event="top", key=key) for key in range(5)} == {
        key: sampled[key] for key in range(5)}


@pytest.mark.parametrize("option", ["-t", "-p"])
def test_a_target_outlives_its_main_thread_when_another_thread_calls_exec(host, option):
    result = host.run(f"""
        hold seeded slow_exec 50
        attach memprof trace -e {ENTER} {JSON} {option} $target
        release; wait $profiler""")
    assert [row["offset"] for row in result.records()] == [4] * 50


def test_a_program_is_followed_from_its_exec_to_its_exit(host):
    found, _, _ = both_ways(host, f"top -e {ENTER} -k offset {ONCE}", "seeded family 50")
    assert [(row["key"], row["count"]) for row in found] == [(key, 50) for key in (1, 2, 3, 4)]
    for event in ("raw_syscalls:sys_enter -k id", "raw_syscalls:sys_exit -k id",
                  "task:task_rename -k newcomm", "syscalls:sys_enter_execve -k 1"):
        both_ways(host, f"top -e {event} {ONCE}", "seeded calls 100")


def test_the_rename_of_an_exec_counts_beside_another_tracer(host):
    result = host.run(f"""hold workload gated 1
        attach memprof trace -e task:task_rename --no-pushdown -p $target >/dev/null
        memprof top -e task:task_rename -k newcomm {ONCE} -- seeded calls 100; interrupt""")
    assert counts(result)["seeded"] == 1


def test_cpus_cgroups_and_the_whole_machine(linux_6_12):
    top = f"memprof top -e '{ENTER}/(int)fd==-1/' {ONCE}"
    result = linux_6_12.run(f"""
        part cpus; {top} -k _cpu -C 0,2 --stats stats -- workload hop 30
        mkdir groups; mount -t cgroup2 none groups; mkdir -p groups/pushed/inner
        echo +pids >groups/cgroup.subtree_control
        part cgroup; attach {top} -k offset --cgroups pushed --stats stats2
        steps keys 3
        sh -c 'echo 0 >groups/pushed/inner/cgroup.procs; exec steps keys 20'; interrupt
        rmdir groups/pushed/inner groups/pushed; sleep 0.5; umount groups
        part all; attach {top} -k offset --stats stats3; steps keys 20; steps keys 20; interrupt
        part scheduler; attach memprof multi-trace -e 'sched:sched_wakeup/comm=="steps"/' -k pid \\
            --force-pushdown \\
            -e 'sched:sched_switch/next_comm=="steps"/key=next_pid/' {JSON} --stats stats4
        steps keys 20 50000; interrupt
        part stats; cat stats stats2 stats3 stats4""")
    assert counts(result, "cpus") == {0: 10, 2: 10}
    assert counts(result, "cgroup") == {key: key for key in range(1, 21)}
    assert counts(result, "all") == {key: 2 * key for key in range(1, 21)}
    assert all(stats["samples"] <= 60 for stats in result.records("stats"))
    assert result.records("scheduler")[0]["count"] >= 10
    assert result.records("stats")[-1]["samples"] == 0


@pytest.mark.slow
def test_perf_record_still_sees_every_event(host):
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    rename = "task:task_rename"
    result = host.run(f"""
        memprof trace {JSON} -e '{ENTER}/offset%1000==999/,{rename}/pid%2==2/' \\
            -e 'top/-e {ENTER},{rename} -k 1/,multi-trace/-e {ENTER} -e {EXIT}/' -- \\
            perf record -q -N -B -m 1024 -e {ENTER},{EXIT},{rename} -o beside -- seeded calls 3000
        perf record -q -N -B -m 1024 -e {ENTER},{EXIT},{rename} -o alone -- seeded calls 3000
        for file in beside alone; do part $file; perf script -i $file -F event; done""")
    beside, alone = (Counter(result.part(part).split()) for part in ("beside", "alone"))
    assert beside == alone and beside[f"{ENTER}:"] == 3000 and beside[f"{rename}:"] > 300
    assert result.total("count", event="multi-trace") >= 3000


def test_a_flame_graph_of_kernel_stacks_is_summed(host):
    graph = "memprof trace -e raw_syscalls:sys_enter --no-user-callchain --flame-graph"
    result = host.run(f"""
        {graph} kernel.folded --stats stats -- seeded calls 8000; cat kernel.folded
        part user; {graph} user.folded --no-pushdown -- seeded calls 8000; cat user.folded
        part stats; cat stats""")
    stats, = result.records("stats")
    # This frame is there whenever another test is on the same tracepoint.
    kernel, user = (read_folded(result.part(part).replace(";__traceiter_sys_enter", ""))
                    for part in (None, "user"))
    assert kernel == user and "syscall" in result.part()
    assert stats["samples"] < 50 and stats["delivered"] > 8000


def test_a_filtered_event_keeps_its_stack(machine):
    trace = f"memprof trace -e '{ENTER}/offset%7==3/' -g {JSON}"
    result = machine.run(f"{trace} -- workload syscalls 9; part user; "
                         f"{trace} --no-pushdown -- workload syscalls 9")
    kernel, user = ([frame["function"] for frame in result.records(part)[0]["stack"]]
                    for part in (None, "user"))
    assert kernel == user and "main" in kernel


@pytest.mark.parametrize("command, line", [
    (f"top -e {ENTER}", "kernel      counts and sums"),
    (f"top -e {ENTER} --no-pushdown", "user space  counts and sums    (--no-pushdown)"),
    (f"top -e {ENTER}//top-by=offset*0.5/", "(the kernel has no floating point)"),
    ("top -e kmem:kmalloc", "--force-pushdown accepts that"),
    (f"top -e {ENTER} -k 'comm_get(fd)'", "can change from one event to the next"),
    (f"multi-trace -e {ENTER} -e {EXIT} --than 1ms -g", "is unwound in user space"),
    (f"multi-trace -e {ENTER} -e page-faults", "do not come from the kernel"),
    (f"trace -e '{ENTER}/offset%1000==0/'", "kernel      offset%1000==0"),
    (f"trace -e '{ENTER}/offset==0/'", "as ftrace"),
    (f"trace -e '{ENTER}/offset%2 && common_flags/'", "user space  offset%2"),
])
def test_explain_says_where_the_work_is_done(host, command, line):
    assert line in host.run(f"memprof {command} --explain -- true").out


def test_a_pid_namespace_falls_back(host):
    top = f"unshare --pid --fork --mount-proc memprof top -e {ENTER} {ONCE}"
    result = host.run(f"{top} -- steps keys 4; part why; {top} --explain -- true")
    assert counts(result) == {2: 10} and "initial PID namespace" in result.part("why")


def test_a_run_that_the_kernel_skips_counts_as_loss(host):
    """The inner memprof changes a map, and the kernel allocates for that with BPF turned off."""
    top = f"memprof top -e kmem:kmalloc -k 1 {ONCE} --force-pushdown"
    if "kernel      counts" not in host.run(f"{top} --explain -- true").out:
        pytest.skip("this kernel does not count skipped runs, so kmalloc is summed in user space")
    result = host.run(f"{top} -- memprof top -e {ENTER} -o inner -- true")
    assert result.records()[0]["lost"] >= 1 and "skipped memprof's BPF program" in result.notes[0]


def test_events_that_the_kernel_would_drop_stay_in_user_space(host):
    result = host.run(f"""memprof top -e kmem:kmalloc -k 1 {ONCE} --stats stats -- \\
        memprof top -e {ENTER} -o inner -- true; part stats; cat stats""")
    assert result.total("count") == result.records("stats")[0]["samples"] > 0 and not result.notes
