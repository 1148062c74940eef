"""The command line: help, and one clear line for each mistake."""

import pytest

MISTAKES = [
    ("mem-widnow", 2, "did you mean 'mem-window'?"),
    ("mem-window --per_tid", 2, "did you mean '--per-tid'?"),
    ("mem-window --dur 1", 2, "did you mean '--duration'?"),
    ("mem-window -pid 1", 2, "did you mean '--pid'?"),
    ("mem-window -Z", 2, "see 'memprof mem-window --help'"),
    ("mem-window --format jsno", 2, "did you mean 'json'?"),
    ("mem-window -i", 2, "-i needs a value"),
    ("mem-window -i 0.5", 2, "-i takes whole milliseconds"),
    ("mem-window -i 1500us", 2, "-i takes whole milliseconds"),
    ("mem-window -i -5", 2, "-i takes whole milliseconds"),
    ("mem-window --duration 5m", 2, "or a time in ns, us, ms, s, min or h, not '5m'"),
    ("mem-window --duration nan", 2, "--duration takes seconds"),
    ("mem-window --duration 1,5", 2, "such as 2 or 0.5"),
    ("mem-window --wss=1", 2, "--wss takes no value"),
    ("mem-window ls -l", 2, "did you mean '-- ls'?"),
    ("mem-window 1234", 2, "did you mean '-p 1234'?"),
    ("mem-window --", 2, "a program must follow"),
    ("mem-window -p redis", 2, "use --comm"),
    ("mem-window -p ''", 2, "-p takes ids"),
    ("mem-window -p 99999999", 1, "there is no process 99999999"),
    ("mem-window -t 99999999", 1, "there is no thread 99999999"),
    ("mem-window -p $$ -- touch ran", 2, "give only one of them"),
    ("mem-window -C 2047 -- touch ran", 2, "CPU 2047 is not online"),
    ("mem-window -C 0-99999999 -- touch ran", 2, "-C takes a list of CPUs"),
    ("mem-window -C 1-0 -- touch ran", 2, "-C takes a list of CPUs"),
    ("mem-window -i 5 --window 1 -- touch ran", 2, "give one of them"),
    ("mem-window --emit-events -- touch ran", 2, "-o DIR"),
    ("mem-window --overwrite -- touch ran", 2, "leave it out"),
    ("mem-window -o /dev/null/x -- touch ran", 1, "cannot write to '/dev/null/x'"),
    ("mem-window -- no-such-program", 1, "cannot run 'no-such-program'"),
    ("mem-window -o run -- /etc/passwd", 1, "Permission denied"),
    ("mem-window -o - -- touch ran", 2, "--format json"),
    ("mem-window -i 5 -i 6 -- touch ran", 2, "was given '5' and '6'"),
    ("heap --load a --load b", 2, "--load takes one value"),
    ("heap --load a --duration 1", 2, "--duration cannot be used"),
    ("heap --load a --comm x", 2, "--comm cannot be used"),
    ("heap --overwrite -- touch ran", 2, "does not apply to heap; leave it out"),
    ("heap -m 64 -- touch ran", 2, "this run has no perf rings"),
    ("heap --kernel-callchain -- touch ran", 2, "only user frames"),
    ("heap -t $$", 2, "give -p in place of -t"),
    ("heap -C 0 -- touch ran", 2, "leave out -C"),
    ("stat -e page-faults -g -- touch ran", 2, "-g (--call-graph) cannot be used"),
    ("page-faults -i 100 -- touch ran", 2, "only in a --flame-graph"),
    ("trace -e 'page-faults/-i 100/' -- touch ran", 2, "only in a --flame-graph"),
    ("trace -- touch ran", 2, "trace needs events"),
    ("trace sched:sched_switch", 2, "did you mean '-e sched:sched_switch'?"),
    ("doctor now", 2, "does not take 'now'"),
]

EVENT_MISTAKES = [
    ("-e sched:sched_wakup", 2, "did you mean 'sched:sched_wakeup'?"),
    ("-e sys_enter_munmap", 2, "did you mean 'syscalls:sys_enter_munmap'?"),
    ("-e 'sched:sched_switch,zzz:*'", 2, "no event matches 'zzz:*'"),
    ("-e mmap", 2, "'memprof list mmap' shows"),
    ("-e ''", 2, "-e is empty"),
    ("-e sched:sched_switch -o no/folder", 1, "cannot write to 'no/folder'"),
]


def check_mistake(machine, command, status, phrase):
    result = machine.run(f"""
        memprof {command}
        status=$?
        ls
        pgrep -s 0 -x 'memprof|touch'
        exit $status""", status)
    assert result.err.count("\n") == 1 and phrase in result.err
    assert result.out == ""


@pytest.mark.parametrize("command, status, phrase", MISTAKES)
def test_a_mistake_gets_one_line_and_leaves_nothing(anyone, command, status, phrase):
    check_mistake(anyone, command, status, phrase)


@pytest.mark.parametrize("options, status, phrase", EVENT_MISTAKES)
def test_a_wrong_event_gets_one_line_and_leaves_nothing(sanitized, options, status, phrase):
    check_mistake(sanitized, f"trace {options} -- touch ran", status, phrase)


@pytest.mark.parametrize("times", ["-i 120 --duration 0.3", "-i 0.12s --duration 300ms",
                                   "-i 120000us --duration 0.005min"])
def test_a_time_may_have_a_unit(anyone, times):
    result = anyone.run(f"memprof mem-window {times} -o run -- sleep 60 >/dev/null\n"
                        "cat run/run_metadata.jsonl")
    assert result.records()[0]["window_sec"] == 0.12


def test_a_mistake_spares_an_earlier_result(host):
    result = host.run("echo precious >out; memprof trace -e no:such -o out -- true; cat out")
    assert result.out == "precious\n"


def test_a_thread_given_as_a_process_is_explained(anyone):
    result = anyone.run("""
        hold threads many 1
        memprof mem-window -p "$(ls /proc/$target/task | grep -vx $target)" """, 2)
    assert "is a thread of process" in result.err


def test_help_comes_from_the_descriptors(anyone):
    result = anyone.run("memprof --help; part window; memprof mem-window --help")
    for command in ("doctor", "expr", "list", "mem-window", "trace"):
        assert f"\n  {command} " in result.part()
    for word in ("--no-mm-syscalls", "--track-children", "--watermark", "rss_anon_bytes"):
        assert word in result.part("window")
    assert max(map(len, result.out.splitlines())) <= 100


@pytest.mark.parametrize("program, status", [("true", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_the_status_is_the_programs(anyone, program, status):
    assert "Total of 1 process" in anyone.run(f"memprof mem-window -- sh -c '{program}'",
                                              status).out


def test_the_program_inherits_nothing_of_memprofs(host):
    probe = "sh -c 'ulimit -n; ls /proc/$$/fd; exec grep -E \"^Sig(Blk|Ign)\" /proc/self/status'"
    result = host.run(f"""
        ulimit -Sn 100
        {probe}
        part traced
        memprof trace -e syscalls:sys_enter_sync -- {probe}""")
    assert result.part().startswith("100\n") and result.part() == result.part("traced")


def test_list_and_event_help(host):
    result = host.run("""
        memprof list 'sched:sched_wak*'
        part fields
        memprof trace -e sched:sched_switch help""")
    assert {"sched:sched_wakeup", "sched:sched_waking"} <= set(result.part().split())
    assert all(name.startswith("sched:sched_wak") for name in result.part().split())
    assert ["next_pid", "pid_t"] in [line.split() for line in result.part("fields").splitlines()]


def answers(text):
    return {line[5:24].strip(): line for line in text.splitlines()[3:]}


def test_doctor_tells_root_from_a_user(amd64):
    result = amd64.run("memprof doctor; part user; workload as 1000 memprof doctor")
    root, user = answers(result.part()), answers(result.part("user"))
    for feature in ("your own processes", "tracepoints", "BPF", "kprobes", "exact loss"):
        assert root[feature].startswith("yes")
    assert root["cycles"].startswith("no") and "no PMU" in root["cycles"]
    assert "perf_event_paranoid=2 (it is 3)" in user["your own processes"]
    assert user["BPF"].startswith("no") and "root" in user["BPF"]


def test_doctor_finds_a_pmu(arm64):
    found = answers(arm64.run("memprof doctor").out)
    assert found["cycles"].startswith("yes") and found["LLC counters"].startswith("no")
