"""Descriptors, locked memory and privilege."""

import os
import re
import resource

import pytest

TRACE = "memprof trace -e syscalls:sys_enter_lseek --format json"
WINDOW = "memprof mem-window --format json"
USER = "workload as 1000"


@pytest.mark.parametrize("command, metric", [(TRACE, None), (WINDOW, "madvise_calls")])
@pytest.mark.slow
def test_2000_threads_under_a_soft_limit_of_1024(sanitized, command, metric):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4100 * os.cpu_count():
        pytest.skip("the hard limit on descriptors is too low for this many CPUs")
    result = sanitized.run(f"""
        hold threads many 2000
        ulimit -Sn 1024
        attach {command} -p $target
        release; wait $profiler""")
    if metric:
        # Each thread makes one, and the C library another for its stack.
        assert result.total(metric) == 4000
    else:
        assert len({record["tid"] for record in result.records()}) == 2000


def test_a_hard_limit_of_64_names_the_number_that_is_needed(machine):
    result = machine.run(f"""
        hold threads many 100
        (ulimit -n 64; {TRACE} -p $target) 2>message; echo $?; cat message >&2
        ulimit -n "$(sed 's/.*ulimit -n \\([0-9]*\\).*/\\1/' message)"
        part enough
        attach {TRACE} -p $target
        release; wait $profiler""")
    assert result.part() == "1\n" and len(result.records("enough")) == 100
    assert re.match(r"measuring 101 threads needs \d+ file descriptors, but the hard limit is 64",
                    result.notes[0])


def test_mem_window_needs_no_descriptor_for_each_thread(machine):
    result = machine.run(f"""
        hold threads many 100
        ulimit -n 64
        attach {WINDOW} -p $target
        release; wait $profiler""")
    assert result.total("madvise_calls") == 200


@pytest.mark.parametrize("command", [TRACE, WINDOW + " --per-tid -i 100"])
@pytest.mark.slow
def test_20000_short_threads_keep_descriptors_flat(host, command):
    result = host.run(f"""
        hold threads churn 20000
        attach {command} -p $target >out
        for step in 1 2; do ls /proc/$profiler/fd | wc -l; release; await_ready; done
        ls /proc/$profiler/fd | wc -l
        release; wait $profiler; part records; cat out""")
    counts = [int(word) for word in result.part().split()]
    # It may be reading a file of /proc at that moment.
    assert max(counts) - min(counts) <= 2
    threads = [record for record in result.records("records") if record["tid"] != record["pid"]]
    assert sum(record.get("munmap_calls", 1) for record in threads) == 20000


def test_two_capabilities_do_for_root_even_without_tracefs(host):
    result = host.run(f"""
        setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +bpf,+perfmon \\
            --ambient-caps +bpf,+perfmon {WINDOW} -- workload faults 5000""")
    assert result.total("madvise_calls") == 5 and 5000 <= result.total("write_faults") < 5100


def with_paranoid(level, script):
    return f"""
        echo {level} >/proc/sys/kernel/perf_event_paranoid
        ({script}); status=$?
        echo 3 >/proc/sys/kernel/perf_event_paranoid; exit $status"""


def test_an_ordinary_user_gets_faults_and_their_mappings(amd64):
    result = amd64.run(with_paranoid(2, f"""
        ulimit -l 0
        {USER} {WINDOW} -i 60000 -- sh -c '
            workload faults 3000; workload kind 500 file-shared-write f; :'
        """))
    anonymous, file = sorted((row for row in result.records() if row["comm"] == "workload"),
                             key=lambda row: row["pid"])
    assert 3000 <= anonymous["anon_faults"] < 3100 and anonymous["exited"]
    assert file["shared_faults"] == 500 and file["file_faults"] >= 500
    assert file["instruction_faults"] > 0 and file["unclassified_faults"] < 5
    assert file["mmap_calls"] is None and file["write_faults"] is None
    assert len([note for note in result.notes if "also measure memory calls" in note]) == 1


def test_a_set_id_program_is_not_shown_as_idle(amd64):
    result = amd64.run(with_paranoid(2, f"""
        cp /bin/workload privileged; chmod 4755 privileged
        {USER} {WINDOW} -- ./privileged faults 3000"""))
    assert 3000 <= result.total("minor_faults") < 3200
    assert {row["anon_faults"] for row in result.records()} == {None}
    assert "set-user-ID" in result.notes[-1]


def test_an_ordinary_user_sees_each_exit_once(amd64):
    result = amd64.run(with_paranoid(2, f"{USER} {WINDOW} -i 10 -- workload faults 3000"))
    assert [row["exited"] for row in result.records()].count(True) == 1
    assert result.records()[-1]["exited"] and len(result.records()) > 1


def test_an_ordinary_user_follows_threads(amd64):
    result = amd64.run(with_paranoid(2, f"""
        hold {USER} threads before-and-after 1000
        attach {USER} {WINDOW} --per-tid -i 60000 -p $target
        release; wait $profiler"""))
    faults = [row["anon_faults"] for row in result.records() if row["tid"] != row["pid"]]
    assert len(faults) == 8 and all(1000 <= count < 1010 for count in faults)


@pytest.mark.parametrize("level", [3, 4])
def test_without_perf_events_proc_still_counts(amd64, level):
    result = amd64.run(with_paranoid(level, f"""
        {USER} {WINDOW} -i 50 -- sh -c 'workload faults 20000; workload faults 1000; :'"""))
    assert 21000 <= result.total("minor_faults") < 22000
    assert any(row["rss_bytes"] for row in result.records())
    assert {(row["anon_faults"], row["cycles"]) for row in result.records()} == {(None, None)}
    assert len(result.notes) == 1
    assert f"kernel.perf_event_paranoid=2 (it is {level})" in result.notes[0]


def test_an_ordinary_user_can_choose_by_name(amd64):
    result = amd64.run(with_paranoid(2, f"""
        hold {USER} workload gated 5000
        attach {USER} {WINDOW} --comm workload
        release; await_ready; interrupt"""))
    assert 5000 <= result.total("minor_faults") < 5100
    assert "perf_event_paranoid=0" in result.notes[0]


def test_another_users_process_is_explained(amd64):
    result = amd64.run(with_paranoid(2, f"{USER} {WINDOW} -p 1 --duration 0.1"))
    assert "cannot attach to process 1: it belongs to another user" in result.notes[0]
    assert result.records()[0]["rss_bytes"] > 0


def test_trace_tells_an_ordinary_user_what_to_change(amd64):
    result = amd64.run(with_paranoid(2, f"""
        memprof list >/dev/null
        {USER} {TRACE} -- true 2>message; cat message >&2
        eval "$(sed "s/.*root run '\\(.*\\)'/\\1/" message)"
        {USER} {TRACE} -C 0
        ulimit -l 0
        {USER} {TRACE} -m 4096 -- true
        {USER} {TRACE} -- workload syscalls 5
        mount -o remount,mode=700,gid=0 /sys/kernel/tracing"""))
    assert "mount -o remount" in result.notes[0]
    assert "perf_event_paranoid=0 (it is 2)" in result.notes[1]
    assert "ulimit -l" in result.notes[2]
    assert [record["offset"] for record in result.records()] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("command", [
    "dataset pairs {} -o -", "dataset features {} -o out", "dataset collect out --programs {}",
    "view {} -o out.html", "analyze run", "pt-flame - <{}", "trace --input {}", "heap --load {}"])
@pytest.mark.parametrize("source", ["/dev/zero", "line"])
def test_endless_input_is_refused_within_little_memory(anyone, command, source):
    result = anyone.run(f"""mkdir run; ln -s ../input run/window_metrics.jsonl
        if [ {source} = line ]; then
            mkfifo input; tr '\\0' x </dev/zero >input 2>/dev/null &
        else
            ln -s {source} input
        fi
        ulimit -v 400000; memprof {command.format("input")}""", status=None)
    assert result.status in (1, 2) and result.notes and "memory" not in result.err
