"""Options and attributes that perf-prof's users know, and the advice where memprof differs."""

import platform
import re

import pytest

STEP = "syscalls:sys_enter_lseek"
JSON = "--format json"


def test_printkey_formats_the_keys_of_top(sanitized):
    result = sanitized.run(f"""
        memprof trace -e {STEP} --record data -o /dev/null -- steps keys 3
        top() {{ memprof top --input data -i 60000 -e "{STEP}//$1/" $2 $3; }}
        part text; top 'key=(offset<<8|7)/printkey=printf("%d:%d\\t ",key>>8,key&255)' --top 2
        part value; top 'key=offset/printkey=key>1?"many":"one"' {JSON}
        part string; top 'key=_comm/printkey=printf("<%.2s>\\e",key)' {JSON}
        part escaped; top 'key=_comm/printkey=printf("\\e%s",key)'
        part missing; top 'key=(6/(offset-1))/printkey=(12/(key-3))' {JSON}""")
    assert re.search(r"^  3:7 +3\n  2:7 +2\n  \(1 more\) +1$", result.part("text"), re.M)
    assert [(row["key"], row["printed_key"]) for row in result.records("value")] == [
        (3, "many"), (2, "many"), (1, "one")]
    assert [row["printed_key"] for row in result.records("string")] == ["<st>\x1b"]
    assert "\\x1bsteps" in result.part("escaped")
    assert [row["printed_key"] for row in result.records("missing")] == ["3", "4", None]


def test_stat_puts_periods_side_by_side(sanitized):
    result = sanitized.run(f"""
        memprof trace -e {STEP} --record data -o /dev/null -- steps keys 8 5000
        part plain; memprof stat --input data -i 10 {JSON}
        part rows; memprof stat --input data --period 10ms -i 30 {JSON}
        part text; memprof hrcount --input data --period 10ms -i 30""")
    counts = [row["count"] for row in result.records("plain")]
    assert result.part("rows") == result.part("plain") and sum(counts) == 36 and len(counts) > 3
    lines = re.findall(rf"^Counts in each 10.*\n  {STEP} (.*)$", result.part("text"), re.M)
    assert [list(map(int, line.split())) for line in lines] == [
        counts[start:start + 3] for start in range(0, len(counts), 3)]


@pytest.mark.parametrize("words, advice", [
    (f"top -e '{STEP}//printkey=offset/'", "printkey= has no field 'offset'; it has only key\n"),
    (f"top -e '{STEP}//printkey=_cpu/'", "put such a value into key="),
    (f"top -e '{STEP}//printkey=system(\"ls\")/'", "cannot use"),
    (f"top -e '{STEP}//printkey=1/,faults//printkey=2/'", "only one printkey="),
    ("multi-trace -e faults//printkey=function/ --cycle", "printkey= has "),
    ("stat -e faults --period 300ms -i 1000", "times as long as --period"),
    ("stat -e faults --perins", "'memprof top -k _cpu'"),
    (f"multi-trace -e {STEP} --cycle --impl pair", "counts of unpaired events"),
    ("profile --tif_need_resched=1", "--nr-running-min 2"),
    ("profile --prio 100-140", "from 0 to 139"),
    ("profile --sched-policy fifi", "did you mean 'fifo'"),
    ("profile --sched-policy 4", "takes normal, fifo"),
    ("profile --nr-running-min 3 --nr-running-max 2", "swap them"),
    ("profile --cpu-clock --irqs_disabled", "--irqs-disabled "),
    ("task-state --filter partal", "did you mean 'partial'"),
    ("task-state --filter 'sh && partial'", "no field 'sh'"),
    ("trace -e faults --sampling-limit 5", "use a filter or -N"),
    ("expr -e faults addr -v", "--explain shows"),
])
def test_an_error_names_what_to_do(host, words, advice):
    assert advice in host.run(f"memprof {words} -- true", 2).err


def test_pointers_read_a_real_record(sanitized):
    kept = "((u8 *)&offset)[0] == 3 && offset > 1 # it is little-endian"
    result = sanitized.run(f"""
        memprof expr -e '{STEP}/{kept}/' '(&whence)[-1] * 10 + (*&common_pid == _tid)' {JSON} \\
            -- steps keys 4
        part outside; memprof expr -e {STEP} '(&whence)[2]' {JSON} -- steps keys 1
        part private; memprof expr -e page-faults '(&addr)[2]' -N 1 {JSON} -- true
        part plan; memprof trace -e '{STEP}/{kept}/' --explain -- true""")
    assert [row["value"] for row in result.records()] == [31] * 3
    assert [row["value"] for row in result.records("outside") + result.records("private")] == [
        None, None]
    assert re.search(r"user space +\(\(u8.*\n +kernel +offset > 1\n", result.part("plan"))


def test_printkey_formats_the_keys_of_multi_trace(sanitized):
    pairs = (f"""memprof multi-trace -e '{STEP}//printkey=printf("k%02d ",key)/' --cycle """
             "-k offset --perins --than 0")
    result = sanitized.run(f"{pairs} {JSON} -- steps keys 3; part text; {pairs} -- steps keys 3")
    assert sorted((row["kind"], row["printed_key"] or "") for row in result.records()) == [
        ("key-total", "k02"), ("key-total", "k03"), ("pair", "k02"), ("pair", "k03"),
        ("pair", "k03"), ("total", "")]
    assert "for the key k02\n" in result.part("text")
    assert re.search(r"^  k03 +2 ", result.part("text"), re.M)


SPIN = "workload spin 20000000"
CLOCK = f"memprof profile --cpu-clock -F 2000 --no-symbols {JSON}"


def test_profile_chooses_threads_by_policy_and_priority(sanitized):
    result = sanitized.run(f"""
        for name in batch nice idle; do ln -s "$(command -v workload)" "$name.x"; done
        work="chrt -b 0 ./batch.x spin 20000000; nice -n 40 ./nice.x spin 10000000"
        part batch; {CLOCK} --sched_policy 3 -- sh -c "$work"
        part names; {CLOCK} --sched-policy normal,idle -- sh -c "$work"
        part nice; {CLOCK} --prio 0-99,139 --sched-policy normal -- sh -c "$work"
        part none; {CLOCK} --prio 0-99 --record data -- sh -c "$work"
        part replay; memprof profile --input data --prio 120""", 2)

    def sampled(part):
        return {row["comm"] for row in result.records(part) if row["comm"].endswith(".x")}

    assert sampled("batch") == {"batch.x"} and sampled("names") == sampled("nice") == {"nice.x"}
    assert not result.records("none") and "when you record, with --record" in result.notes[-1]


def test_profile_chooses_by_the_length_of_the_run_queue(sanitized):
    """While one of two endless threads of a CPU runs, that CPU has two runnable threads or more."""
    result = sanitized.run(f"""
        cpu=$(sed -n 's/^Cpus_allowed_list:.\\([0-9]*\\).*/\\1/p' /proc/self/status)
        taskset -c $cpu sh -c ': >ready; while :; do :; done' & rival=$!
        eventually test -e ready
        pinned() {{ taskset -c $cpu {CLOCK} "$@" -- {SPIN}; }}
        part contended; pinned --nr_running_min 2 --nr_running_max 100000
        part alone; pinned --nr-running-max 1
        part crowd; pinned --nr-running-min 100000
        kill $rival""")
    assert result.records("contended") and not result.records("alone") + result.records("crowd")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="--irqs-disabled is for x86")
def test_profile_keeps_code_that_has_interrupts_enabled(sanitized):
    assert sanitized.run(f"{CLOCK} --irqs_disabled=0 -- {SPIN}").records()


def test_profile_leaves_out_a_process(sanitized):
    result = sanitized.run(f"""{CLOCK} --record data -- sh -c '{SPIN} & echo $! >pid; wait; {SPIN}'
        part pid; cat pid
        part rest; memprof profile --input data --exclude_pid $(cat pid) --no-symbols {JSON}""")
    rest = [row for row in result.records() if row["pid"] != int(result.part("pid"))]
    assert rest == result.records("rest") and 0 < len(rest) < len(result.records())


def test_task_state_takes_names_as_its_filter(sanitized):
    result = sanitized.run(f"""
        for name in java python3 other a-name-of-many-letters; do ln -s /bin/true $name; done
        memprof task-state --record data -o /dev/null -- \\
            sh -c './java; ./python3; ./other; ./a-name-of-many-letters'
        memprof task-state --input data --filter 'java,pyth*,a-name-of-many-letters' {JSON}
        part text; memprof task-state --input data --filter other
        part nested; memprof trace -e 'task-state/--ptrace --filter java/' {JSON} -- ./java""")
    assert {row["comm"] for row in result.records()} == {"java", "python3", "a-name-of-many-"}
    assert "other" in result.part("text") and "java" not in result.part("text")
    assert {row["comm"] for row in result.records("nested")} == {"java"}
    assert '_comm ~ "java" || _comm ~ "pyth*"' in result.err
