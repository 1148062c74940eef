"""page-faults, profile and task-state: alone, nested, and over recordings."""

import collections
import re
import shutil

import pytest

MS = 10**6
PAGE = 4096
JSON = "--format json"
needs_perf = pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")


def said(result):
    """The figures that the workload wrote to standard error."""
    return {name: int(value) for name, value in re.findall(r"^([\w-]+) (\d+)$", result.err, re.M)}


def faults_in(result, name, pages):
    base = said(result)[name]
    return [record for record in result.records() if base <= record["addr"] < base + pages * PAGE]


def column(records, name):
    return [record[name] for record in records]


def where(records, **wanted):
    return [record for record in records if wanted.items() <= record.items()]


def functions(record):
    return [frame["function"] for frame in record.get("stack") or []]


def is_in_order(records):
    return column(records, "time_ns") == sorted(column(records, "time_ns"))


def spent(records, *states):
    return sum(record["duration_ns"] for record in records if record["state"] in states)


def lives(records):
    """Each thread's records, once it is checked that they leave no gap and do not overlap."""
    threads = collections.defaultdict(list)
    for record in where(records, event="task-state"):
        earlier = threads[record["tid"]]
        assert not earlier or record["time_ns"] - record["duration_ns"] == earlier[-1]["time_ns"]
        earlier.append(record)
    return threads


def figure(cell):
    number, unit = re.fullmatch(r"([\d.]+)(\w*)", cell).groups()
    return float(number) * {"ns": 1e-6, "us": 1e-3, "s": 1e3}.get(unit, 1)


def tables(text):
    """Of task-state: for each, the rows by their names, with times in milliseconds."""
    for heading, body in re.findall(r"^  THREAD +TID(.*)\n((?:.+\n)*?)  \(longest", text, re.M):
        names = heading.lower().split()
        rows = [re.split(r"  +", line.strip()) for line in reversed(body.splitlines())]
        yield {row[0]: dict(zip(names, map(figure, row[-len(names):]))) for row in rows}


def test_each_fault_has_its_mapping(machine):
    result = machine.run(f"memprof page-faults -g {JSON} -- sources places 50")
    heap, stack, file, anonymous = (faults_in(result, name, 50)
                                    for name in ("heap", "stack", "file", "anonymous"))
    assert column(heap, "mapping") == ["[heap]"] * 50
    assert {record["addr"] - record["offset"] for record in heap} == {said(result)["first-heap"]}
    assert column(stack, "mapping") == ["[stack]"] * 50
    assert len({record["addr"] + record["offset"] for record in stack}) == 1
    assert column(anonymous, "mapping") == ["anonymous"] * 50
    assert [(record["mapping"][-6:], record["offset"]) for record in file] == [
        ("/pages", page * PAGE) for page in range(4, 54)]
    assert sum(column(file, "major")) == said(result)["major"] == 50 - sum(column(file, "minor"))
    assert all(functions(record)[:2] == ["touch_pages", "touch_heap"] for record in heap)


def test_only_terms_on_the_sample_run_in_the_kernel(host):
    command = (f"memprof page-faults {JSON} --filter "
               "'addr>>28 == 0x20 && ip && minor && offset%8192 == 0'")
    result = host.run(f"""{command} --stats stats -- known pages 100
        part stats; cat stats; part plan; {command} --explain -- true""")
    assert column(result.records(), "offset") == list(range(0, 100 * PAGE, 2 * PAGE))
    assert result.records("stats")[0]["samples"] == 100
    assert [line[2:14].strip() for line in result.part("plan").splitlines()[1:5]] == [
        "kernel", "kernel", "kernel", "user space"]


def test_a_moved_mapping_is_named_in_the_replay_too(sanitized):
    command = f"memprof page-faults {JSON} --filter 'addr>>28 == 0x20'"
    result = sanitized.run(f"""
        hold {command} --record data -o live -- sources moved 20
        eventually test -s live; release; wait; cat live; part replay; {command} --input data""")
    assert column(result.records(), "mapping") == ["anonymous"] * 20
    assert result.part("replay") == result.part()


def test_an_ordinary_user_has_all_three(amd64):
    result = amd64.run(f"""
        old=$(cat /proc/sys/kernel/perf_event_paranoid)
        echo 2 >/proc/sys/kernel/perf_event_paranoid
        workload as 1000 memprof trace -e page-faults,profile,task-state {JSON} -- \
            sh -c 'sources places 20; sources rounds 2'
        echo $old >/proc/sys/kernel/perf_event_paranoid""")
    records = result.records()
    base = said(result)["heap"]
    assert len([record for record in where(records, mapping="[heap]")
                if base <= record["addr"] < base + 20 * PAGE]) == 20
    assert where(records, function="cold") and not where(records, module="[kernel]")
    states = {record["state"] for life in lives(records).values() for record in life}
    assert states == {"running", "runnable", "off-cpu"}
    assert sum(" root" in note for note in result.notes) == 3


@pytest.mark.slow
def test_profile_finds_the_shares(sanitized):
    result = sanitized.run(f"""
        memprof profile -F 2000 --cpu-clock -g --record data --top 2 -o text -- sources shares 100
        memprof profile --input data {JSON}; part text; tail -5 text
        part graph; memprof profile --input data --flame-graph cpu.folded >/dev/null; cat cpu.folded
        part user; memprof profile --input data {JSON} --exclude-user""")
    records = result.records()
    hot, cold = where(records, function="hot"), where(records, function="cold")
    assert 480 < len(hot) < 720 and 150 < len(cold) < 250
    assert {(record["counter"], record["period"]) for record in records} == {("cpu-clock", MS // 2)}
    assert all(record["module"].endswith("/sources") and "main" in functions(record)
               for record in hot)
    assert re.findall(r"% +(\d+)  (\S+)", result.part("text")) == [
        (str(len(hot)), "hot"), (str(len(cold)), "cold"),
        (str(len(records) - len(hot) - len(cold)), "(all")]
    assert sum(map(int, re.findall(r" (\d+)$", result.part("graph"), re.M))) == len(records)
    assert result.records("user") == where(records, module="[kernel]")


def test_profile_uses_cycles_where_there_is_a_pmu(arm64):
    result = arm64.run(f"memprof profile -F 2000 --exclude-kernel {JSON} -- sources shares 20")
    assert set(column(result.records(), "counter")) == {"cycles"} and not result.notes
    assert 2.4 < result.total("period", function="hot") / result.total("period",
                                                                       function="cold") < 3.8


def test_a_threads_states_are_those_of_its_rounds(machine):
    result = machine.run(f"memprof task-state -g {JSON} -- sources rounds 5")
    records = result.records()
    main = lives(records)[records[0]["pid"]]
    naps = [record for record in where(main, state="sleeping") if "nap" in functions(record)]
    # clone() may also be blocked on a lock or a page, which is not its wait for the child.
    blocks = [record for record in where(main, state="blocked") if "clone" in functions(record)
              and any(name.startswith("wait_for_completion") for name in functions(record) if name)]
    assert is_in_order(records) and not where(records, state="unknown")
    # A thread can be preempted after it has set its timer.
    assert len(naps) == len(blocks) == 5
    assert 80 * MS < spent(naps, "sleeping") and 120 * MS < spent(blocks, "blocked")
    assert spent(main, "running") > 50 * MS
    assert all(record["includes_runnable"] or record["waker"] == "[interrupt]" for record in naps)
    assert not any(functions(record) for record in where(main, state="running"))


def test_rivals_wait_for_the_cpu(host):
    records = host.run(f"memprof task-state {JSON} -- sources rivals 100").records()
    rivals = [life for life in lives(records).values() if life[-1]["comm"] == "rival"]
    assert len(rivals) == 2
    for life in rivals:
        assert 95 * MS < spent(life, "running") < 150 * MS and spent(life, "runnable") > 60 * MS


@pytest.mark.parametrize("prefix", ["", "unshare --pid --fork --mount-proc"])
def test_the_waker_is_named(sanitized, prefix):
    records = sanitized.run(f"{prefix} memprof task-state -S --than 1ms {JSON} -- "
                            "sources volley 10 20").records()
    sleeps = where(records, comm="echo")
    assert set(column(records, "state")) == {"sleeping"} and 9 <= len(sleeps) <= 11
    assert {(record["waker"], record["waker_tid"], record["includes_runnable"])
            for record in sleeps} == {("sources", records[0]["pid"], False)}


def test_threads_that_never_switch_are_shown(sanitized):
    result = sanitized.run("""
        all_threads_are() { ! grep -q "^State:.[^$1]" /proc/$target/task/*/status; }
        hold sources rounds 1 gated; eventually all_threads_are S
        memprof task-state -p $target -i 100 --duration 0.3
        kill -STOP $target; eventually all_threads_are T
        part stopped; memprof task-state -p $target --duration 0.05
        kill -KILL $target; rm to_target from_target; hold sources shares 9999 gated; release
        part spinner; memprof task-state -p $target --duration 0.1; kill $target""")
    *intervals, whole = (table["idler"] for table in tables(result.part()))
    assert column(intervals, "sleeping")[:2] == [100, 100] and not any(column(intervals, "runs"))
    assert whole["sleeping"] == whole["total"] == pytest.approx(sum(column(intervals, "total")),
                                                                abs=1)
    assert next(tables(result.part("stopped")))["idler"]["stopped"] >= 50
    spinner = next(tables(result.part("spinner")))["sources"]
    assert spinner["running"] + spinner["runnable"] > 80


def test_long_waits_are_printed_and_weigh_the_graph(sanitized):
    result = sanitized.run(f"""
        memprof task-state -D --than 15ms -g --record data -- sources rounds 3
        part json; memprof task-state --input data -D --than 15ms {JSON}
        part graph; memprof task-state --input data -D --than 15ms --flame-graph w.folded >/dev/null
        cat w.folded""")
    durations = column(result.records("json"), "duration_ns")
    assert len(durations) >= 3 and min(durations) > 15 * MS
    assert re.findall(r"task-state: state=(\S+) duration_ns=(\d+)", result.part()) == [
        ("blocked", str(duration)) for duration in durations]
    assert sum(map(int, re.findall(r" (\d+)$", result.part("graph"), re.M))) == sum(durations)
    assert next(tables(result.part()))["idler"]["sleeping"] > 100


def test_what_is_lost_is_unknown(sanitized):
    result = sanitized.run(f"""
        hold sources volley 3000 0 gated
        attach memprof task-state -m 1 {JSON} --record data -p $target
        kill -STOP $profiler; release; wait $target; kill -CONT $profiler; wait
        part replay; memprof task-state --input data {JSON}""")
    threads = lives(result.records())
    assert [life[-1]["state"] for life in threads.values()] == ["unknown"] * 2
    assert any("lost" in note for note in result.notes) and result.part("replay") == result.part()


@pytest.mark.slow
def test_memory_stays_flat_as_threads_come_and_go(host):
    result = host.run("""
        hold threads churn 16000; attach memprof task-state -g -m 256 --than 9s -o out -p $target
        release; await_ready; sleep 0.2; grep RssAnon /proc/$profiler/status
        release; await_ready; sleep 0.2; grep RssAnon /proc/$profiler/status
        release; wait; part table; cat out""")
    before, after = map(int, re.findall(r"\d+", result.part()))
    assert after - before < 2048
    table = next(tables(result.part("table")))
    assert "(16001 threads)" in table or any("lost" in note for note in result.notes)
    assert len(result.part("table").splitlines()) == 45


def test_a_child_that_is_not_followed_is_not_shown(sanitized):
    records = sanitized.run(f"""hold sources rounds 2 gated
        attach memprof task-state {JSON} -p $target; release; wait""").records()
    assert len(set(column(records, "pid"))) == 1 and len(lives(records)) == 2


@pytest.mark.parametrize("target", ["", "--comm sources", "--cgroups /states"])
def test_system_wide_targets_see_every_waker(amd64, target):
    result = amd64.run(f"""
        mkdir groups; mount -t cgroup2 none groups; mkdir groups/states
        echo +pids >groups/cgroup.subtree_control
        attach memprof task-state {JSON} {target}
        sh -c 'echo 0 >groups/states/cgroup.procs; exec sources volley 5 20'
        interrupt; rmdir groups/states; umount groups""")
    threads = lives(result.records())
    echo, = (life for life in threads.values() if life[-1]["comm"] == "echo")
    main = threads[echo[0]["pid"]]
    assert len(where(main, state="sleeping", waker="[interrupt]", comm="sources")) == 5
    assert len(where(echo, state="sleeping", waker="sources")) >= 5
    assert not where(echo, state="unknown") and not main[-1]["partial"]
    assert len(threads) == 2 if target else len(threads) > 20


def test_a_system_wide_recording_needs_only_the_tracepoints(amd64):
    result = amd64.run(f"""
        attach memprof trace -e sched:sched_switch,sched:sched_waking --record data -o /dev/null
        sources volley 5 20; interrupt; memprof task-state --input data --comm sources {JSON}""")
    echo, = (life for life in lives(result.records()).values() if life[-1]["comm"] == "echo")
    assert len(where(echo, state="sleeping", waker="sources")) >= 5
    assert not where(echo, state="unknown") and len(where(echo, state="running")) >= 6


def test_task_state_and_profile_make_one_timeline(sanitized):
    command = "memprof trace -e 'task-state,profile/-F 5000/' --order"
    result = sanitized.run(f"""hold sources rounds 3 gated
        attach {command} -p $target --record data; release; wait
        part replay; {command} --input data; part json; {command} --input data {JSON}""")
    records = result.records("json")
    assert result.part("replay") == result.part() and is_in_order(records)
    assert 100 < len(where(records, function="cold")) < 200 and lives(records)
    # The next state to end after a sample is the run in which it was taken.
    following = {}
    for record in reversed(records):
        if record["event"] == "task-state":
            following[record["tid"]] = record["state"]
        elif record["function"] == "cold":
            assert following[record["tid"]] == "running"


def test_a_source_ends_alone(sanitized):
    command = f"memprof trace -e 'task-state,page-faults/-N 10/' --order -g {JSON}"
    result = sanitized.run(f"""{command} --record data -- sources rounds 2
        part replay; {command} --input data""")
    records = result.records()
    assert len(where(records, event="page-faults")) == 10 and is_in_order(records)
    assert len(where(records, state="blocked")) >= 2 and result.part("replay") == result.part()


def test_perf_profs_example_of_nesting(amd64):
    records = amd64.run(f"""attach memprof trace {JSON} -o out \
            -e 'task-state,page-faults/-N 10/,raw_syscalls:sys_enter' --order
        sources rounds 1; interrupt; cat out""").records()
    assert len(where(records, event="page-faults")) == 10 and is_in_order(records)
    assert where(records, event="raw_syscalls:sys_enter") and lives(records)
    assert where(records, comm="sources", state="blocked")


@pytest.mark.parametrize("command", ["page-faults -g", "profile -i 50", "task-state -i 50 -g"])
def test_the_replay_prints_the_same(sanitized, command):
    result = sanitized.run(f"""hold sources rounds 2 gated
        attach memprof {command} -p $target --record data; release; wait
        part replay; memprof {command} --input data""")
    assert result.part("replay") == result.part() and len(result.part().splitlines()) > 5


def test_a_replay_names_the_code_of_a_thread_that_outlives_the_main_thread(sanitized):
    result = sanitized.run(f"""hold sources orphan 0 gated
        attach memprof profile {JSON} -p $target --record data; release; wait
        part replay; memprof profile {JSON} --input data""")
    assert len(where(result.records("replay"), function="hot")) > 10
    assert result.part("replay") == result.part()


@needs_perf
@pytest.mark.slow
def test_perfs_recordings(sanitized):
    result = sanitized.run(f"""
        record() {{ perf record -q -N -o data "$@"; }}
        record -e page-faults -c 1 -d sources places 20; memprof page-faults --input data {JSON}
        record -e cpu-clock sources shares 20; part profile; memprof profile --input data {JSON}
        memprof page-faults --input data; memprof task-state --input data
        record -e sched:sched_switch -e sched:sched_waking --switch-events sources volley 5 20
        part states; memprof task-state --input data {JSON}
        record -e sched:sched_switch sources rounds 2
        part partial; memprof task-state --input data {JSON}""")
    assert [(record["mapping"], record["major"]) for record in faults_in(result, "heap", 20)] == [
        ("[heap]", None)] * 20
    assert len(where(result.records("profile"), function="hot")) > 100
    assert "no event 'faults'" in result.err and "no context switches" in result.err
    assert len(where(result.records("states"), comm="echo", waker="sources")) >= 5
    assert lives(result.records("states")) and where(result.records("partial"), state="unknown")
    assert any("--switch-events" in note for note in result.notes[-2:])


@pytest.mark.parametrize("arguments, message", [
    ("profile -F 2000000000", "perf_event_max_sample_rate"),
    ("page-faults --exclude-user --exclude-kernel", "drop one"),
    ("task-state --than soon", "--than"),
    ("task-state -S --no-interruptible", "contradict"),
    ("task-state --overwrite", "every context switch"),
    ("task-state -C 0", "--filter '_cpu == 0'"),
    ("trace -e task-state//cpus=0/", "--filter '_cpu == 0'")])
def test_mistakes(anyone, arguments, message):
    assert message in anyone.run(f"memprof {arguments} -- true", 2).err


def test_a_thread_that_leaves_the_cgroup_is_not_taken_to_run_on(amd64):
    result = amd64.run("""mkdir groups; mount -t cgroup2 none groups; mkdir groups/left
        echo +pids >groups/cgroup.subtree_control
        attach memprof task-state --cgroups /left --format json
        hold sh -c 'echo 0 >groups/left/cgroup.procs; sleep 0.1; echo 0 >groups/cgroup.procs
            echo ready; read _'
        sleep 0.5; interrupt; release; wait; rmdir groups/left; umount groups""")
    last = result.records()[-1]
    assert last["state"] == "unknown" and last["duration_ns"] > 4e8
