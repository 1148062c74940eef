"""bp-watch on programs whose every access is known."""

import json
import os
import platform
import re
from collections import Counter

import pytest

from machines import TESTS

SOURCE = (TESTS / "workloads" / "watched.c").read_text().split("\n")
NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
WATCH = "memprof bp-watch --format json"
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="the host is not x86")


def line_of(comment):
    return next(number for number, text in enumerate(SOURCE, 1) if f"/* {comment} */" in text)


def changes(hits):
    return [(hit["what"], hit["old"], hit["value"]) for hit in hits]


@pytest.fixture(params=["with BPF", "without BPF"])
def user(request):
    """What goes before a command, to run it as root or as an ordinary user."""
    if request.param == "with BPF":
        return ""
    with open("/proc/sys/kernel/perf_event_paranoid") as setting:
        if int(setting.read()) > 2:
            pytest.skip("an ordinary user has no perf events here")
    return NOBODY


@pytest.mark.slow
def test_every_write_has_its_value_and_line(host):
    result = host.run(f"""
        {WATCH} counter --stats stats -- watched writes 100000
        part stats; cat stats""")
    hits = result.records()
    assert changes(hits) == [("counter", i - 1, i) for i in range(1, 100001)]
    assert {(hit["access"], hit["function"], os.path.basename(hit["file"]), hit["line"])
            for hit in hits} == {("write", "writes", "watched.c", line_of("the write"))}
    assert result.records("stats")[0]["lost"] == 0


@x86_only
@pytest.mark.slow
def test_the_filter_runs_in_the_kernel_and_keeps_old_right(host):
    result = host.run(f"""
        {WATCH} counter --filter 'value==77777' --stats stats -- watched writes 100000
        part stats; cat stats
        part negative
        {WATCH} config.level 'config.limits[2].max' --filter 'value < 0 && old >= 0' \\
            -- watched types 1
        part registers; {WATCH} parse_header --filter 'rdi == 1002' --regs -- watched calls 3
        part explain
        memprof bp-watch counter --filter 'old > 5 && line == 1' --explain -- watched writes 1""")
    assert changes(result.records()) == [("counter", 77776, 77777)]
    assert result.records("stats")[0]["samples"] == 1
    assert changes(result.records("negative")) == [("config.limits[2].max", 0, -1),
                                                   ("config.level", 1, -9)]
    hit, = result.records("registers")
    assert (hit["access"], hit["function"], hit["rdi"]) == ("execute", "parse_header", 1002)
    assert hit["rip"] == hit["ip"] == hit["address"]
    assert re.search(r"kernel +old > 5\n +user space +line == 1", result.part("explain"))


def test_threads_from_before_and_after_the_attach(sanitized, user):
    """All hits fit in the small ring of an ordinary user, even if memprof gets no CPU."""
    result = sanitized.run(f"""
        hold {user} watched threads 250
        attach {user} {WATCH} counter -p $target
        release; wait $profiler""")
    values = {}
    for hit in result.records():
        values.setdefault(hit["tid"], []).append(hit["value"] - hit["tid"] * 1000000)
    assert list(values.values()) == [list(range(1, 251))] * 8


def test_a_thread_that_is_born_during_the_attach_counts_once(sanitized, user):
    result = sanitized.run(f"""
        hold {user} watched births 10
        attach {user} {WATCH} counter pair constructed --summary -p $target
        release; wait $profiler
        part born; cat <&4""")
    row, = result.records()
    assert (row["threads"], row["hits"]) == (int(result.part("born")), row["threads"] * 10)


def test_values_are_shown_by_their_type(sanitized):
    result = sanitized.run(f"""
        {WATCH} 'config.limits[2].max' config.name config.ratio config.scale -- watched types 1
        part text
        memprof bp-watch config.is_on config.state config.level config.ratio -- watched types 1""")
    assert changes(result.records()) == [
        ("config.limits[2].max", 0, -1), ("config.limits[2].max", -1, 150),
        ("config.name", 0, 0xabc0), ("config.ratio", 0.5, 0.10000000149011612),
        ("config.scale", 0, -2.25)]
    assert re.findall(r"bp-watch: write (.*) at 0x\w+ types\+", result.part("text")) == [
        "config.ratio value=0.1 old=0.5", "config.is_on value=true old=false",
        "config.state value=BUSY old=IDLE", "config.level value=-9 old=1"]


PIECES = [("packed.across", 0, 0x11223344)] + [("packed.across", 0x11223344, 0x11223344)] * 2 + [
    ("packed.three", 0, 0xaa), ("packed.three", 0xaa, 0xcc00aa)]
MIXED = [("write", "mixed", 40), ("read", "reader", 40), ("write", "mixed", 41),
         ("read", "reader", 41), ("write", "mixed", 42)]


def accesses(hits):
    return [(hit["access"], hit["function"], hit["value"]) for hit in hits]


def test_odd_lengths_misaligned_and_wide_objects_and_reads_alone(sanitized, user):
    result = sanitized.run(f"""
        {user} {WATCH} packed.across packed.three -- watched pieces 3
        part wide; {user} {WATCH} pair counter/3 -- watched pieces 1
        part both; {user} {WATCH} counter:rw -- watched mixed 2
        part reads; {user} {WATCH} counter:r -- watched mixed 2""")
    assert changes(result.records()) == PIECES
    assert changes(result.records("wide")) == [("pair.left", 0, 1), ("pair.right", 0, 2)]
    assert accesses(result.records("both")) == MIXED
    assert [(hit["access"], hit["line"]) for hit in result.records("reads")] == [
        ("read", line_of("the read"))] * 2
    assert "no hits on counter; it was watched for writes, and :rw adds reads" in result.notes


@x86_only
@pytest.mark.slow
def test_values_stay_right_once_bpf_takes_them_from_registers(host):
    hits = host.run(f"""
        {WATCH} counter:rw --filter 'value % 1000 == 0' -- watched mixed 60000""").records()
    assert [(hit["access"], hit["old"], hit["value"]) for hit in hits] == [
        hit for value in range(1000, 60001, 1000)
        for hit in (("write", value - 1, value), ("read", None, value))]
    assert hits[-1]["value_from"] == "instruction"


@x86_only
def test_a_value_that_no_register_holds(sanitized, user):
    result = sanitized.run(f"{user} {WATCH} counter -- watched atomics 3")
    found = [(hit["value_from"], hit["old"], hit["value"]) for hit in result.records()]
    if user:
        assert [hit[:2] for hit in found] == [("later", 0), ("later", None), ("later", None)]
        assert "values come from instructions and registers" in result.notes[0]
    else:
        assert found == [("memory", 0, 1), ("memory", 1, 2), ("memory", 2, 3)]


@x86_only
def test_a_filter_counts_the_hits_that_it_cannot_judge(sanitized, user):
    result = sanitized.run(f"""
        {user} {WATCH} counter --filter 'value == 3' -- watched atomics 3
        part settled
        {user} {WATCH} counter --filter 'value == 3 && line == 1' -- watched atomics 3""")
    assert changes(result.records()) == ([] if user else [("counter", 2, 3)])
    assert result.err.count("could not judge 3 of the hits on counter") == bool(user)
    assert result.err.count("no hits on counter that passed the filter") == 1


@x86_only
@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="it takes CPUs 0 and 1")
@pytest.mark.parametrize("name, count", [("host", 10000), ("amd64", 3000)])
@pytest.mark.slow
def test_a_value_that_may_be_another_threads_is_marked(request, name, count):
    """The guest's CPUs take turns, so each stalls between a write and its trap."""
    machine = request.getfixturevalue(name)
    hits = machine.run(f"{WATCH} counter -- watched contention {count}").records()
    sure = [hit for hit in hits if hit["value_from"] == "memory" and hit["old"] is not None]
    assert {hit["value"] - hit["old"] for hit in sure} <= {1}
    assert {hit["old"] for hit in hits if hit["value_from"] == "contested"} == {None}


@x86_only
def test_a_sum_that_does_not_add_up_is_marked(sanitized):
    hits = sanitized.run(f"{WATCH} counter -- watched sums 7").records()
    assert [(hit["value_from"], hit["old"], hit["value"]) for hit in hits] == [
        *(("memory", *change) for change in [(0, -1), (-1, 6), (6, 7), (7, 10), (10, 3)]),
        *(("contested", None, value) for value in [99, 107, 101, 103, 93])]


@x86_only
def test_an_update_is_a_write_even_where_reads_are_watched(sanitized):
    hits = sanitized.run(f"{WATCH} counter:r -- watched atomics 1").records()
    assert [(hit["access"], hit["old"], hit["value"]) for hit in hits] == [("write", 0, 1)]


def test_text_marks_what_the_kernel_may_have_changed_unseen(sanitized, user):
    result = sanitized.run(f"{user} memprof bp-watch counter -- watched writes 1")
    is_recalled = user or platform.machine() != "x86_64"
    assert f"value=1 old=0 {'(last seen) ' if is_recalled else ''}at" in result.out


def test_a_filter_takes_values_as_the_text_shows_them(sanitized):
    result = sanitized.run(f"""
        {WATCH} config.ratio config.state --filter 'value == 1e-1 || value == BUSY' \\
            -- watched types 1
        part exact; {WATCH} config.ratio --filter 'value==0.10000000149011612' -- watched types 1
        part quoted; {WATCH} config.state --filter 'value_from != "IDLE"' -- watched types 1""")
    assert [hit["what"] for hit in result.records()] == ["config.ratio", "config.state"]
    assert len(result.records("exact")) == len(result.records("quoted")) == 1


def test_names_of_cplusplus_and_lines_that_use_its_library(sanitized):
    hits = sanitized.run(f"""
        cat >main.cc <<'END'
#include <atomic>
template<class T, class U> struct P {{ static inline volatile int n; }};
struct S {{ void m(int) {{}} void m(const char *) {{}} }};
std::atomic<int> flag;
int main() {{ P<unsigned long, char *>::n = 1; S().m(1); S().m(""); flag.store(2); }}
END
        g++ -g -std=c++17 main.cc -o main
        {WATCH} 'P<unsigned long, char *>::n' 'S::m(char const*)' flag -- ./main""").records()
    assert [(hit["what"], hit["function"], hit["line"]) for hit in hits] == [
        ("P<unsigned long,char*>::n", "main", 5), ("S::m(char const*)", "S::m", 3),
        ("flag", "main", 5)]


def test_a_process_whose_main_thread_has_exited(sanitized):
    result = sanitized.run(f"""
        hold watched headless 1
        attach {WATCH} counter -p $target
        sleep 0.1; release; wait $profiler""")
    assert changes(result.records()) == [("counter", 0, 7)]


def test_a_program_never_runs_without_its_privilege(sanitized, user):
    if os.statvfs("/tmp").f_flag & os.ST_NOSUID:
        pytest.skip("/tmp is mounted nosuid")
    result = sanitized.run(f"""
        for mode in 4755 2755; do
            install -m $mode $(command -v watched) raised
            {user} {WATCH} counter -- ./raised writes 1 >/dev/null; echo $?
        done""")
    assert result.out == ("1\n1\n" if user else "0\n0\n")
    assert ("is setuid" in result.err and "is setgid" in result.err) == bool(user)


def test_silence_is_explained_by_what_was_left_out(sanitized):
    result = sanitized.run(f"""
        hold watched announced 1
        {WATCH} counter -t $target --duration 0.05
        {WATCH} counter -p $target -C 0 --duration 0.05""")
    assert "no hits on counter in the threads of -t" in result.err
    assert "no hits on counter on the CPUs of -C" in result.err


@pytest.mark.parametrize("linking", ["-pie", "-no-pie -fuse-ld=lld"])
def test_libraries_and_constructors(sanitized, linking):
    result = sanitized.run(f"""
        cat >lib.c <<'END'
static volatile int hidden = 1;
int copied = 5;
static void __attribute__((constructor)) early(void) {{ hidden = 2; copied = 6; }}
END
        cat >main.cc <<'END'
extern int copied;
namespace app {{ struct Base {{ virtual ~Base() {{}} int id; }};
struct Job : Base {{ Job() {{ id = 9; }} }} job;
int next() {{ static int calls; return ++calls; }} }}
int main() {{ copied = 7; return app::next() + 6; }}
END
        cc -g -shared -fPIC lib.c -o libearly.so
        g++ -g {linking} main.cc -L. -learly -Wl,-rpath,$PWD -o main
        {WATCH} hidden copied@libearly job.id next::calls -- ./main""", status=7)
    assert [(*change, hit["function"])
            for hit in result.records() for change in changes([hit])] == [
        ("hidden", 1, 2, "early"), ("copied", 5, 6, "early"), ("job.id", 0, 9, "app::Job::Job"),
        ("copied", 6, 7, "main"), ("next::calls", 0, 1, "app::next")]


def test_a_static_program(sanitized):
    hits = sanitized.run(f"""
        echo 'int n; void __attribute__((constructor)) early() {{ n = 1; }} int main() {{}}' >s.c
        cc -static s.c -o static && {WATCH} n -- ./static""").records()
    assert (changes(hits), hits[0]["function"], hits[0]["line"]) == ([("n", 0, 1)], "early", None)


def test_a_child_has_its_own_values_and_an_exec_ends_the_watch(sanitized, user):
    result = sanitized.run(f"setarch -R {user} {WATCH} counter -- watched family 1")
    assert [change[1:] for change in changes(result.records())] == [
        (0, 100), (None, 200), (200, 201), (100, 101)]
    assert "ended with that exec" in result.notes[-1]


def test_an_address_and_the_pause(sanitized, user):
    result = sanitized.run(f"""
        mkfifo -m 666 to_target from_target
        {user} watched rounds 3 <to_target >from_target &
        target=$!
        exec 3>to_target 4<from_target
        read -r address _ <&4
        attach {user} {WATCH} $address/4 -p $target 2>notes
        sleep 0.1; release; await_ready
        kill -USR2 $profiler; eventually grep -q paused notes
        release; await_ready
        kill -USR2 $profiler; eventually grep -q resumed notes
        sleep 0.1; release; await_ready
        interrupt""")
    first, third = result.records()
    assert (first["value"], third["old"], third["value"]) == (1, 2, 3)
    assert first["what"] == hex(first["address"])


def test_old_is_unknown_where_others_may_write(sanitized):
    result = sanitized.run(f"""
        hold watched announced 2
        attach {WATCH} counter -t $target
        release; wait $profiler""")
    assert changes(result.records()) == [("counter", None, 1), ("counter", None, 2)]
    assert "other threads may write to it without causing a hit" in result.notes[0]


def test_old_is_never_wrong_after_a_loss(host, user):
    result = host.run(f"""
        hold {user} taskset -c 0 watched rounds 400
        attach {user} {WATCH} counter -m 1 --stats stats -p $target >hits
        kill -STOP $profiler
        for i in $(seq 399); do release; await_ready; done
        kill -CONT $profiler; eventually test -s hits; eventually is_waiting_or_gone $profiler
        release; await_ready; interrupt; cat hits
        part stats; cat stats""")
    hits = [row for row in result.records() if row["event"] != "lost"]
    assert 0 < result.records("stats")[0]["lost"] == 400 - len(hits)
    assert (hits[-1]["old"], hits[-1]["value"]) == (None if user else 399, 400)


def test_the_summary_and_the_flame_graph(sanitized):
    result = sanitized.run(f"""
        part rows; {WATCH} counter:rw --summary --filter 'value > 40' -- watched mixed 500
        part text; echo | memprof bp-watch counter --summary -- watched threads 200
        memprof bp-watch counter:rw --flame-graph hits.folded -- watched mixed 50 >/dev/null
        part graph; cat hits.folded
        part stack; {WATCH} counter -g -N 1 -- watched writes 5""")
    assert sorted((row["access"], row["function"], row["hits"], row["threads"])
                  for row in result.records("rows")) == [("read", "reader", 499, 1),
                                                         ("write", "mixed", 500, 1)]
    assert re.fullmatch(r"ready\n +HITS +THREADS +ACCESS +WHAT +SITE +TIDS\n"
                        r" +1,600 +8 +write +counter +0x\w+ writer\+.* watched.c:\d+ .*\n",
                        result.part("text"))
    graph = Counter()
    for stack, count in re.findall(r"main;(?:run_mode[^;]*;)?(.*) (\d+)", result.part("graph")):
        graph[stack] += int(count)
    assert graph == {"mixed": 51, "mixed;reader": 50}
    hit, = result.records("stack")
    assert (hit["stack"][0]["address"], hit["stack"][0]["line"]) == (hit["ip"], hit["line"])
    assert hit["stack"][-1]["function"] == "main"


@x86_only
def test_stop_leaves_the_target_at_the_hit(sanitized):
    result = sanitized.run(rf"""
        hold watched announced 1000
        attach {WATCH} counter --stop --filter 'value == 500' -p $target >hit
        release; wait $profiler; cat hit
        eventually grep -q '^State:.T' /proc/$target/status
        address=$(sed 's/.*"address":\([0-9]*\).*/\1/' hit)
        part memory; dd if=/proc/$target/mem bs=1 count=8 skip=$address status=none | od -An -td8
        kill -CONT $target; wait $target""")
    assert changes(result.records()) == [("counter", 499, 500)]
    assert int(result.part("memory")) == 500
    assert "at the hit" in result.notes[0]


def test_a_stopped_program_outlives_the_watch(sanitized, user):
    result = sanitized.run(f"""
        {user} {WATCH} counter --stop -- watched writes 2000000000 2>notes &
        profiler=$!
        eventually grep -q 'stopped process' notes
        program=$(sed -n 's/.*stopped process \\([0-9]*\\).*/\\1/p' notes)
        eventually grep -q '^State:.T' /proc/$program/status
        kill -KILL $program; wait $profiler""", status=137)
    assert changes(result.records()) == [("counter", 0, 1)]


def test_a_stopped_child_is_waited_for_and_ctrl_c_ends_it(sanitized):
    result = sanitized.run(f"""
        {WATCH} counter --stop -- watched orphan 3000 2>notes &
        profiler=$!
        eventually grep -q 'waiting for process' notes
        child=$(sed -n 's/.*stopped process \\([0-9]*\\).*/\\1/p' notes)
        eventually grep -q '^State:.T' /proc/$child/status
        interrupt
        is_gone() {{ ! grep -qs '^State:.[^Z]' /proc/$child/status; }}
        eventually is_gone""")
    assert [hit["value"] for hit in result.records()] == [1]


def test_ctrl_c_ends_a_storm(host):
    result = host.run("""
        memprof bp-watch counter -o hits -- watched writes 2000000000 &
        profiler=$!
        eventually grep -q value=20000 hits
        interrupt; tail -1 hits; grep -c value= hits""")
    total, lines = re.fullmatch(r" *([\d,]+) .*\n(\d+)\n", result.out).groups()
    assert int(total.replace(",", "")) == int(lines) >= 20000


def test_it_nests(sanitized):
    records = sanitized.run("""
        hold watched announced 100
        attach memprof trace -e 'bp-watch/counter/,syscalls:sys_enter_lseek' --order \\
            --format json -p $target
        release; wait $profiler""").records()
    assert [(record["event"], record.get("value", record.get("offset"))) for record in records] == [
        (event, i) for i in range(1, 101) for event in ("bp-watch", "syscalls:sys_enter_lseek")]


@pytest.mark.parametrize("steps, pairs", [("-e bp-watch/counter/ -e heap", 4),
                                          ("-e heap -e bp-watch/counter/", 5)])
def test_a_source_that_changes_the_environment_may_come_first_or_last(host, steps, pairs):
    """No allocation follows the last of the five writes."""
    rows = host.run(f"""
        cat >main.c <<'END'
#include <stdlib.h>
volatile long counter;
void *volatile block;
int main() {{ for (int i = 0; i < 5; i++) {{ free(block = malloc(1000)); counter++; }} }}
END
        cc -g main.c -o main
        memprof multi-trace {steps} --format json -- ./main""").records()
    assert [row["count"] for row in rows] == [pairs]


def test_two_instances_have_their_own_filters_and_limits(sanitized, user):
    first = 'bp-watch/counter --filter "value > 3"/alias=late/'
    hits = sanitized.run(f"""
        {user} memprof trace -e '{first},bp-watch/counter -N 2/alias=early/' --format json \\
            -- watched writes 5""").records()
    assert [(hit["event"], hit["old"], hit["value"]) for hit in hits] == [
        ("early", 0, 1), ("early", 1, 2), ("late", 3, 4), ("late", 4, 5)]


def test_help_lists_the_fields_without_a_target(sanitized):
    result = sanitized.run(f"""
        memprof trace -e bp-watch help
        part hits; {WATCH} counter --regs -- watched writes 1
        part sites; {WATCH} counter --summary -- watched writes 1""")
    for name, text in zip(["hits", "sites"], result.part().split("\n\n"), strict=True):
        record = json.loads(result.part(name))
        assert text.startswith(record["event"] + "\n")
        only_for_some = {"text", "block", "gap_ns", "unwatched", "owner_tid"}
        only_for_some -= set(record["fields"])
        listed = re.findall(r"^  (\w+) +\S", text, re.M)
        assert [name for name in listed if name not in only_for_some] == list(record["fields"])


def test_the_limit_and_the_filter_apply_to_hits_in_every_format(sanitized):
    command = "memprof bp-watch counter --filter 'value % 2' -N 3"
    result = sanitized.run(f"""
        part text; {command} -- watched writes 20
        part json; {command} --format json -- watched writes 20
        part rows; {command} --format json --summary -- watched writes 20""")
    assert re.findall(r"value=(\d+)", result.part("text")) == ["1", "3", "5"]
    assert re.search(r"^ +3 +1 +write +counter ", result.part("text"), re.M)
    assert [hit["value"] for hit in result.records("json")] == [1, 3, 5]
    assert [row["hits"] for row in result.records("rows")] == [3]


def test_explain_says_why_a_filter_runs_in_user_space(sanitized, user):
    result = sanitized.run(f"""
        {user} memprof bp-watch counter --filter 'old > 5' --no-pushdown --explain \\
            -- watched writes 1""")
    reason = "BPF" if user or platform.machine() != "x86_64" else "--no-pushdown"
    assert re.search(rf"user space +old > 5 +\(.*{reason}", result.out)
    assert "workload:" not in result.err


@pytest.mark.slow
def test_the_preview_of_the_program_leaves_no_trace(sanitized):
    """memprof loads a second copy of the program first, to learn the types of the variables."""
    result = sanitized.run(r"""
        cat >lib.c <<'END'
#include <stdio.h>
static void note(const char *who) { FILE *log = fopen("log", "a"); fputs(who, log); fclose(log); }
#ifdef AUDIT
unsigned la_version(unsigned version) { note("audit\n"); return version; }
#else
static void __attribute__((constructor)) early(void) { note("constructor\n"); }
#endif
END
        cc -shared -fPIC lib.c -o libearly.so; cc -shared -fPIC -DAUDIT lib.c -o audit.so
        echo 'int n, system(char *); int main() { n = system("pgrep -c -x -P $OWNER once"); }' >m.c
        cc -g m.c -Wl,--no-as-needed -L. -learly -Wl,-rpath,$PWD -o once
        sh -c 'export OWNER=$$; exec memprof bp-watch n -C 0 -o hits -- ./once'
        part log; cat log; : >log
        part unrun
        memprof bp-watch n --explain -- ./once >/dev/null; memprof bp-watch typo -- ./once
        cat log; pgrep -x once
        part audit
        echo 'int n; int main() {}' | cc -g -xc - -o plain
        LD_AUDIT=$PWD/audit.so memprof bp-watch n -- ./plain; cat log""")
    assert result.part() == "1\n"
    assert (result.part("log"), result.part("unrun")) == ("constructor\n", "")
    assert result.part("audit") == "audit\n" * 2, "once in memprof, and once in the program"
    assert result.err.count("n has no old values") == result.err.count("'typo'") == 1


REFUSALS = {
    "countr": "did you mean 'counter'?",
    "'config.limits[4].max'": "has 4 elements",
    "config.name.first": "is a pointer",
    "buffer": "takes 512 debug registers",
    "counter/0": "the length is a number of bytes",
    "counter:q": "is :r, :w, :rw or :x",
    "counter:x": "this is a variable, and :x is for code",
    "nothing_like_it:x": "there is no function 'nothing_like_it'",
    "counter@libnone": "has not loaded 'libnone'",
    "0x12z": "is written like 0x",
    "counter --filter 'valeu > 1'": "did you mean 'value'?",
}


@x86_only
@pytest.mark.slow
def test_what_cannot_be_watched_is_explained_and_the_program_never_runs(sanitized):
    refusals = {**REFUSALS, "counter constructed callback pair": "takes 5 debug registers"}
    result = sanitized.run("".join(f"""
        memprof bp-watch {what} -- watched writes 1; echo $?""" for what in refusals))
    assert result.out == "2\n" * len(refusals)
    assert "workload:" not in result.err
    for note, words in zip(result.notes, refusals.values(), strict=True):
        assert words in note


def test_an_unmapped_address_and_a_program_that_cannot_load(sanitized):
    result = sanitized.run("""
        memprof bp-watch 0x1000 -- watched writes 1 || exit
        echo 'int f() { return 0; }' >f.c; cc -shared f.c -o libgone.so
        echo 'int f(), n; int main() { return f(); }' >m.c; cc m.c -L. -lgone -o main
        memprof bp-watch n -- ./main""", status=1)
    assert "nothing is mapped at 0x1000" in result.notes[0]
    assert "no hits on 0x1000" in result.notes[1]
    assert result.notes[2] == "./main ended with status 127 while it was being loaded"
    assert result.err.count("libgone.so: cannot open") == len(result.notes[2:]) == 1


def test_a_held_program_dies_with_memprof(host):
    result = host.run("""
        mkfifo never_opened
        memprof bp-watch counter -o never_opened -- watched writes 1 &
        profiler=$!
        eventually grep -q -e fifo_open -e wait_for_partner /proc/$profiler/wchan
        program=$(pgrep -P $profiler -x watched)
        grep '^State' /proc/$program/status
        kill -KILL $profiler
        is_gone() { ! grep -qs '^State:.[^Z]' /proc/$program/status; }
        eventually is_gone""")
    assert "tracing stop" in result.out and "workload:" not in result.err


def test_the_kernel_and_its_writes_on_x86(amd64):
    result = amd64.run(f"""
        {WATCH} jiffies_64 -g --filter 'value % 4 == 0' -N 6
        part read; {WATCH} buffer+2048/8 -g -- watched indirect 1
        part user; {WATCH} counter:rw -- watched mixed 2""")
    hits = result.records()
    assert len(hits) == 6
    for hit in hits:
        assert hit["function"] == "tick_do_update_jiffies64" and hit["stack"][0]["kernel"]
        assert hit["value"] % 4 == 0 and (hit["old"] or 0) < hit["value"]
    # A write that closely follows another CPU's has no old value.
    known = [(before, hit) for before, hit in zip(hits, hits[1:]) if hit["old"] is not None]
    assert known and all(hit["old"] >= before["value"] for before, hit in known)
    last = result.records("read")[-1]
    assert last["value"].to_bytes(8, "little") == b"kernel's"
    assert {"pipe_read", "indirect"} <= {frame["function"] for frame in last["stack"]}
    assert accesses(result.records("user")) == MIXED


def test_registers_and_values_on_arm64(arm64):
    result = arm64.run(f"""
        {WATCH} counter --regs -- watched writes 100
        part pieces; {WATCH} packed.across packed.three -- watched pieces 3
        part both; {WATCH} counter:rw -- watched mixed 2
        part call; {WATCH} parse_header constructed --regs -- watched calls 1
        part pair; {WATCH} pair pair.left/4 -- watched both 1
        part atomic; {WATCH} counter -- watched atomics 3""")
    hits = result.records()
    assert changes(hits) == [("counter", i - 1, i) for i in range(1, 101)]
    for hit in hits:
        assert (hit["pc"], hit["line"]) == (hit["ip"], line_of("the write"))
    assert any(all(hit[f"x{n}"] == hit["value"] for hit in hits) for n in range(30))
    assert changes(result.records("pieces")) == PIECES
    assert accesses(result.records("both")) == MIXED
    assert changes(result.records("pair")) == [
        ("pair.left", 0, 1), ("pair.right", 0, 2), ("pair.left", 0, 1),
        ("pair.left", 1, 1), ("pair.right", 2, 2), ("pair.left", 1, 1), ("pair.right", 2, 3)]
    constructor, call = result.records("call")
    assert changes([constructor]) == [("constructed", 3, 4)]
    assert (call["function"], call["x0"], call["pc"]) == ("parse_header", 1001, call["address"])
    # This CPU has only the atomics that a watchpoint would keep from ever succeeding.
    assert [hit["value"] for hit in result.records("atomic")] == [None]
    assert "the watch has ended" in result.notes[-1]
