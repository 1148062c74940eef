"""heap with the recorder: exact counts, whatever the program does."""

import re
import shutil
import subprocess
from collections import defaultdict

import pytest

from machines import TESTS

HEAP = "memprof heap --format json"
OPERATORS = TESTS / "workloads" / "heaps" / "operators.cc"
MIB = 1 << 20


def functions(row):
    return [frame["function"] for frame in row["stack"]]


def under(rows, function, event="heap-leaks"):
    """The bytes and the count of the rows whose stacks pass through a function."""
    rows = [row for row in rows if row["event"] == event and function in functions(row)]
    return sum(row["bytes"] for row in rows), sum(row["count"] for row in rows)


def only(rows, event):
    row, = [row for row in rows if row["event"] == event and row.get("pool") != "mappings"]
    return row


@pytest.fixture(params=["libc.so.6", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def allocator(request):
    if subprocess.run(["env", f"LD_PRELOAD={request.param}", "true"], capture_output=True).stderr:
        pytest.skip(f"{request.param} is not installed")
    return request.param


def preloaded(allocator, command):
    """The library goes behind the recorder, and not into memprof."""
    return f"""sh -c 'LD_PRELOAD="$LD_PRELOAD {allocator}" exec {command}'"""


def test_a_thread_is_still_recorded_after_a_jump_out_of_free(any_architecture):
    rows = any_architecture.run(f"{HEAP} --leaks -- heaps recovers 7").records()
    assert under(rows, "leak_here") == (7000, 7)


@pytest.mark.slow
def test_threads_that_have_ended_make_room_for_new_ones(anyone):
    result = anyone.run(f"{HEAP} --leaks -- heaps wanders 18000")
    assert under(result.records(), "leak_here") == (18000000, 18000) and not result.notes


@pytest.mark.parametrize("options", ["-O0", "-O1 -fno-inline"])
def test_stacks_that_end_at_the_same_place_are_told_apart(anyone, options):
    """malloc() is called with one stack pointer each time, and the earlier frames stay as stale
    data within the room of alloca()."""
    rows = anyone.run(f"""cat >main.c <<END
            void *volatile kept; char *floor; int turn;
            void take(void) {{ kept = malloc(100); }}
            void sink(void) {{ char *here = __builtin_frame_address(0);
                               kept = __builtin_alloca(here - floor); take(); kept = 0; }}
            void left(void) {{ sink(); kept = 0; }}
            void right(void) {{ sink(); kept = 0; }}
            void deep(void) {{ left(); kept = 0; }}
            int main(void) {{ floor = (char *)__builtin_frame_address(0) - 4096;
                              for (turn = 0; turn < 60; turn++)
                                  (turn % 6 < 3 ? deep : turn % 6 < 5 ? right : left)(); }}
END
        cc -w -g -fno-builtin {options} -include stdlib.h main.c; {HEAP} --leaks -- ./a.out
        """).records()
    assert {functions(row)[2] + "," + functions(row)[3]: row["count"] for row in rows} == {
        "left,deep": 30, "right,main": 20, "left,main": 10}


def test_two_million_calls_take_no_more_memory_than_a_few(anyone):
    result = anyone.run(f"""{HEAP} --leaks --summary --stats long -- heaps mallocs 2000000
        {HEAP} --leaks --stats short -o rows -- heaps mallocs 200000
        part stats; cat long short""")
    rows = result.records()
    assert under(rows, "leak_here") == (2000000, 2000)
    assert functions(only(rows, "heap-leaks"))[:2] == ["leak_here", "mallocs"]
    assert only(rows, "heap-summary")["count"] == 2002000
    long, short = (row["memprof_peak_rss_bytes"] for row in result.records("stats"))
    assert long < short + 2 * MIB
    assert not result.notes


def test_every_call_is_counted_once(sanitized, allocator):
    result = sanitized.run(f"""g++ -O1 -g -o operators {OPERATORS}
        {HEAP} --leaks --allocations -- {preloaded(allocator, "heaps family 1")}; part new
        {HEAP} --leaks --allocations -- {preloaded(allocator, "./operators")}""")
    rows = result.records()
    assert under(rows, "leak_one_of_each") == (1023, 10)
    assert under(rows, "leak_one_of_each", "heap-allocations")[1] in (11, 12)
    assert under(rows, "leak_nothing") == (0, 0)
    assert under(rows, "leak_pieces") == (6 * 4096, 3)
    assert under(rows, "leak_moved") == (100 * 4096, 1)
    rows = [row for row in result.records("new") if functions(row)[0] != "__cxa_allocate_exception"]
    assert under(rows, "run") == (127, 4)
    assert under(rows, "run", "heap-allocations") == (127 + 272, 7)


def test_cxx_in_a_c_program_and_replaced_operators_and_unloaded_libraries(anyone):
    result = anyone.run(f"""g++ -O1 -g -fPIC -shared -o operators.so {OPERATORS} &
        g++ -O1 -DREPLACED -o replaced {OPERATORS}; wait
        for name in first other; do
            echo "void *malloc(long), *p; void $name(void) {{ p = malloc(9); }}
                  void run(void) {{ $name(); }}" | cc -w -fPIC -shared -o $name.so -xc -
        done
        {HEAP} --leaks -- heaps loads 1 ./first.so ./other.so ./first.so ./operators.so &&
        part replaced && {HEAP} --leaks -- ./replaced""")
    rows = result.records()
    assert (under(rows, "first"), under(rows, "other")) == ((18, 2), (9, 1))
    assert under([row for row in rows if "operator new" in functions(row)], "run") == (127, 4)
    assert under(result.records("replaced"), "run") == (64, 1)


@pytest.mark.parametrize("sample", ["", "--sample 1"])
def test_threads_free_each_others_blocks(sanitized, allocator, sample):
    command = preloaded(allocator, "heaps exchange 3000")
    rows = sanitized.run(f"{HEAP} {sample} --leaks --allocations -- {command}").records()
    assert under(rows, "pass_around") == under(rows, "leak_here") == (30000, 30)
    assert 30 * 4500 - 64 <= under(rows, "pass_around", "heap-allocations")[1] - 30 <= 30 * 4500


def test_forks_and_execs_have_their_own_heaps(any_architecture):
    result = any_architecture.run(f"{HEAP} --leaks --summary -- heaps forks 4")
    programs = defaultdict(list)
    for row in result.records():
        programs[row["pid"], row["time_ns"]].append(row)
    found = sorted((only(rows, "heap-summary")["ending"], under(rows, "leak_in_child")[0],
                    under(rows, "leak_here")[0]) for rows in programs.values())
    assert found == [("exec", 7001, 0), ("exec", 7003, 0), ("exit", 0, 2000), ("exit", 0, 3000),
                     ("exit", 0, 3000), ("exit", 7000, 0), ("exit", 7002, 0), ("exit", 7004, 0)]
    assert under(result.records(), "map_a_page") == (0, 0)
    assert not result.notes


@pytest.mark.parametrize("where", ["sanitized", "arm64"])
def test_stacks_pass_through_frames_of_each_kind(where, request):
    rows = request.getfixturevalue(where).run(f"{HEAP} --leaks -- heaps frames 300").records()
    stacks = {functions(row)[1]: row for row in rows if functions(row)[0] == "leak_here"}
    for name in ("in_handler", "realigned"):
        assert {"frames", "main"} <= set(functions(stacks[name]))
        assert not stacks[name]["stack_cut"]
    assert functions(stacks["descend"])[1:] == ["descend"] * 255 and stacks["descend"]["stack_cut"]
    assert "main" not in functions(stacks["coroutine"])


def test_a_suspended_thread_does_not_hold_up_the_others_for_ever(anyone):
    result = anyone.run(f"{HEAP} --leaks --summary -- heaps suspends 50000")
    assert under(result.records(), "leak_here") == (50000, 50)
    assert only(result.records(), "heap-summary")["lost"] == 1 and "lost 1 event" in result.err


def test_samples_are_unbiased(anyone):
    rows = anyone.run(f"{HEAP} --sample 2K --leaks --summary -- heaps mallocs 4000000").records()
    summary = only(rows, "heap-summary")
    assert summary["estimated"]
    # Each is more than five standard deviations.
    assert summary["bytes"] == pytest.approx(4000000 * 271.5 + 4000000, rel=0.01)
    assert summary["count"] == pytest.approx(4004000, rel=0.015)
    assert under(rows, "leak_here") == pytest.approx((4000000, 4000), rel=0.11)
    assert only(rows, "heap-leaks")["bytes"] == summary["live_bytes"]


def test_peak_growth_and_churn(sanitized):
    result = sanitized.run(f"""mkfifo in out
        {HEAP} -o rows --save run.heap --peak --summary --churn --lifetime 9s --growth -i 20 \\
            -- heaps spike 1 <in >out &
        exec 3>in 4<out; await_ready; eventually grep -q 'peak.*make_spike' rows; release; wait
        cat rows; part events; {HEAP} --load run.heap --events
        part graph; memprof heap --load run.heap --flame-graph peak.folded >/dev/null
        cat peak.folded""")
    rows = result.records()
    last = [row for row in rows if row["time_ns"] == rows[-1]["time_ns"]]
    assert only(last, "heap-summary")["peak_bytes"] == 5010000
    assert (under(last, "make_spike", "heap-peak"), under(last, "leak_here", "heap-peak"),
            under(last, "leak_late", "heap-peak")) == ((5000000, 1), (10000, 10), (0, 0))
    assert under(last, "mallocs", "heap-churn")[1] == 10000
    assert under(rows, "leak_late", "heap-growth") == (300000, 1)
    assert under(rows, "leak_here", "heap-growth") == (10000, 10)
    assert under(last, "leak_here", "heap-growth") == (0, 0)
    assert len(result.records("events")) == 2 * 10001 + 11
    assert re.search(r"^heaps;.*main;.*make_spike 5000000$", result.part("graph"), re.M)


def test_growth_between_two_moments(anyone):
    result = anyone.run(f"""mkfifo in out
        memprof heap --save run.heap -o text -- heaps spike 1 <in >out &
        exec 3>in 4<out; await_ready; sleep 0.1; release; wait
        moment=$(memprof heap --load run.heap | awk -F'[( ]' '/^At the peak/ {{print $8 + 0.05}}')
        {HEAP} --load run.heap --to $moment; part later; {HEAP} --load run.heap --from $moment""")
    grown = [[(functions(row)[0], row["bytes"]) for row in result.records(part)]
             for part in (None, "later")]
    assert grown == [[("leak_here", 10000)], [("leak_late", 300000)]]


@pytest.mark.parametrize("kind, part", [
    ("untouched", "untouched_bytes"), ("touched", "live_bytes"), ("file", "file_bytes"),
    ("fragmented", "kept_bytes"), ("mapped", "anonymous_bytes")])
def test_the_resident_set_is_explained(sanitized, kind, part):
    result = sanitized.run(f"""truncate -s 64M file
        {HEAP} --rss -o rows -- heaps resident 64 {kind}; part rows; cat rows""")
    row, = result.records("rows")
    parts = {key: value for key, value in row["fields"].items() if key.endswith("_bytes")}
    assert parts.pop("managed_bytes") is None
    assert parts.pop(part) == pytest.approx(64 * MIB, rel=0.05)
    assert max(parts.values()) < 3 * MIB
    kernel = int(re.search(r"Rss: +(\d+) kB", result.part())[1]) * 1024
    assert row["bytes"] == pytest.approx(kernel, rel=0.05, abs=MIB / 4)
    assert row["bytes"] == sum(parts.values()) + row[part] - row["untouched_bytes"]


def test_a_threads_stack_and_a_sampled_heap_are_explained(anyone):
    result = anyone.run(f"""{HEAP} --rss -o stack -- heaps resident 8 stack >/dev/null
        {HEAP} --rss --sample 4K -o sampled -- heaps resident 64 fragmented >/dev/null
        cat stack sampled""")
    stack, sampled = result.records()
    assert stack["stack_bytes"] == pytest.approx(8 * MIB, rel=0.05)
    assert sampled["estimated"] and sampled["kept_bytes"] == pytest.approx(64 * MIB, rel=0.05)


def test_a_killed_target_and_a_cut_recording(sanitized):
    result = sanitized.run(f"""{HEAP} --leaks --summary --save run.heap -- heaps dies 9
        [ $? = 137 ] || exit
        part whole; {HEAP} --leaks --summary --load run.heap
        for size in 0 5 12 100 -1; do
            head -c $size run.heap >cut.heap; part $size; {HEAP} --leaks --load cut.heap || exit
        done""")
    for part in (None, "-1"):
        assert under(result.records(part), "leak_here") == (5000, 5)
    assert result.records("whole") == result.records()
    killed, *notes = result.notes
    assert killed == "heaps was killed by signal 9 (Killed)"
    assert len(notes) == 5 and all("cut.heap is partial" in note for note in notes)


def test_the_target_outlives_a_killed_memprof(anyone):
    result = anyone.run(f"""hold memprof heap --save run.heap \\
            -- sh -c 'heaps gated 1000000; heaps forks 2; echo $?'
        has_block() {{ memprof heap --load run.heap --leaks | grep -q '50 bytes in 1 block'; }}
        eventually has_block; kill -STOP $target; release; sleep 0.1; kill -KILL $target
        await_ready; release; cat <&4; part saved; {HEAP} --load run.heap --summary""")
    assert result.part() == "0\n"
    assert [row["ending"] for row in result.records("saved")] == ["unknown"] * 2
    assert "run.heap is partial" in result.notes[0]


def test_a_recording_that_cannot_be_written_does_not_end_the_program(sanitized):
    result = sanitized.run(f"""mkfifo pipe; head -c 12 pipe >/dev/null &
        {HEAP} --leaks --save pipe --flame-graph g.folded 2>notes \\
            -- sh -c 'until [ -s notes ]; do sleep 0.05; done; heaps mallocs 5000'
        status=$?; cat notes >&2; part status; echo $status; part graph; cat g.folded""")
    assert "leak_here 5000\n" in result.part("graph")
    assert under(result.records(), "leak_here") == (5000, 5)
    assert "the run goes on" in result.notes[0] and "pipe is partial" in result.notes[1]
    assert result.part("status") == "1\n"


def test_what_cannot_be_seen_gets_a_message(anyone):
    result = anyone.run(f"""echo 'void *malloc(long); int main() {{ return !malloc(9); }}' >main.c
        cc -w -static -s -o static main.c; {HEAP} -- ./static || exit
        echo 'void *malloc(long size) {{ static char a[99]; return a; }}' >own.c
        cc -w -o own main.c own.c; {HEAP} --leaks -- ./own""")
    assert not result.out
    assert "static and stripped" in result.notes[0] and "allocator of its own" in result.notes[1]


def test_a_wrapper_does_not_pass_for_the_program_that_it_starts(anyone):
    result = anyone.run(f"""echo 'void *malloc(long); int main() {{ return !malloc(9); }}' >main.c
        echo 'void *malloc(long size) {{ static char a[99]; return a; }}' >own.c
        cc -w -o own main.c own.c; {HEAP} --summary -- sh -c './own; :'
        echo 'void *malloc(long), *at; int main() {{ at = malloc; }}' >stub.c
        cc -w -fno-pie -no-pie -o stub stub.c; {HEAP} --summary -- sh -c './stub; :'
        cc -w -static -s -o static main.c; {HEAP} --summary -- sh -c './static; ./static; :'
        echo 'int main() {{ usleep(300000); }}' | cc -Wno-implicit -static -s -o nap -xc -
        part replaced; {HEAP} --summary -- env ./nap""")
    own, children, replaced = result.notes
    assert "heap of own, so its figures are n/a: it has an allocator of its own" in own
    assert "./own" not in [row["command"] for row in result.records()]
    assert "the heap is n/a for 2 programs that sh started" in children
    assert "env executed nap, whose allocations" in replaced
    assert only(result.records("replaced"), "heap-summary")["ending"] == "exec"


@pytest.mark.parametrize("wrapper", ["env -i", "env LD_PRELOAD=libm.so.6", "env -u MEMPROF_HEAP",
                                     "env -i /bin/sh -c '\"$@\"; :' sh"])
def test_a_child_with_a_new_environment(anyone, wrapper):
    result = anyone.run(f"{HEAP} --leaks -- {wrapper} $(which heaps) mallocs 3000")
    assert under(result.records(), "leak_here") == (3000, 3) and not result.notes


def test_an_ordinary_user_gets_text(host):
    result = host.run("""cp $(which heaps) "$(printf 'a\\033[2Jb')"
        setpriv --reuid 65534 --regid 65534 --clear-groups memprof heap -- ./a*b mallocs 5000""")
    assert result.out.startswith("./a\\x1b[2Jb mallocs 5000 (pid ") and "\033" not in result.out
    assert re.search(r"^heap +5,005 ", result.out, re.M) and "in live blocks" in result.out
    assert re.search(r"5,000 bytes in 5 blocks \(9\d.\d%\)\n +leak_here", result.out)


def test_it_nests_in_order(sanitized):
    rows = sanitized.run("""memprof trace --order -g --format json \\
        -e 'heap/size>=400/,syscalls:sys_enter_mremap' -- heaps family 1""").records()
    assert [row["time_ns"] for row in rows] == sorted(row["time_ns"] for row in rows)
    assert [(row["action"], row["size"], functions(row)[0]) for row in rows
            if row.get("size") == 512] == [("alloc", 512, "leak_one_of_each")]
    assert [row.get("action", "call") for row in rows[-4:]] == ["call", "call", "free", "alloc"]


def test_two_instances_both_see_every_allocation(sanitized):
    result = sanitized.run("""memprof stat --format json \\
        -e 'heap/action=="alloc"/alias=a/,heap/action=="free"/alias=f/' -- heaps mallocs 20000""")
    assert {row["name"]: row["count"] for row in result.records()} == {"a": 20020, "f": 20000}
    assert not result.notes


def test_an_instance_goes_on_after_another_has_ended(sanitized):
    result = sanitized.run("""memprof trace --format json \\
        -e 'heap/-N 1/alias=first/,heap/--leaks/alias=leaks/,heap/--rss/' \\
        -- sh -c 'sleep 0.2; heaps forks 4'""")
    rows = result.records()
    assert [row["event"] for row in rows].count("first") == 1
    assert under(rows, "leak_here", "leaks")[0] == 8000
    assert any(row["event"] == "heap-rss" and row["live_bytes"] for row in rows)


def test_instances_must_sample_alike(anyone):
    result = anyone.run("""memprof stat -e 'heap/--sample 1K/,heap' -- touch ran; [ $? = 2 ] &&
        memprof stat -e 'heap/--sample 1/,heap/--sample 1/' --format json -- heaps mallocs 1000 &&
        [ ! -e ran ]""")
    assert "give them the same --sample" in result.notes[0]
    assert [row["count"] for row in result.records()] == [2001, 2001]


def test_llc_hotspot_shares_the_allocations_with_another_instance(sanitized):
    rows = sanitized.run("""memprof trace --format json \\
        -e 'heap/--leaks/,llc-hotspot/--heap --method timer/' -- heaps mallocs 5000""").records()
    assert under(rows, "leak_here", "heap") == (5000, 5)


def test_nested_rows_name_their_report(anyone):
    result = anyone.run("""set -e; memprof heap --save run.heap -o text -- heaps mallocs 5000
        memprof trace --format json -e 'heap/--peak --leaks/' -- heaps mallocs 5000; part loaded
        memprof trace --format json -e 'heap/--peak --leaks --load run.heap/'""")
    for rows in (result.records(), result.records("loaded")):
        assert under(rows, "leak_here", "heap-peak") == under(rows, "leak_here") == (5000, 5)


def test_help_lists_every_kind_of_record(anyone):
    out = anyone.run("memprof trace -e heap help").out
    assert re.findall(r"^heap(\S*)$", out, re.M) == [
        "", "-summary", "-rss", "-rss-sample", "-peak", "-leaks", "-suppression", "-growth",
        "-churn", "-frees", "-allocations", "-failures", "-change", "-change-program",
        "-change-total"]
    assert "lifetime_ns" in out and not re.search(r"^  \w+ *$", out, re.M)


@pytest.mark.parametrize("report, in_text", [("--summary", "^heap +5,005 "),
                                             ("--rss", "^Resident")])
@pytest.mark.parametrize("condition, is_kept", [("bytes<0", False), ("bytes>0", True)])
def test_a_filter_applies_to_text_too(anyone, report, in_text, condition, is_kept):
    command = f"memprof heap {report} --filter '{condition}' --load run.heap"
    result = anyone.run(f"""set -e; memprof heap --save run.heap -o text -- heaps mallocs 5000
        {command} --format json; part text; {command}""")
    text = result.part("text")
    assert len(re.findall(in_text, text, re.M)) == len(result.records())
    assert bool(result.records()) == is_kept == (len(text.strip().splitlines()) > 1)


def test_growth_from_the_start(anyone):
    rows = anyone.run(f"{HEAP} --growth --from 0 -- heaps mallocs 5000").records()
    assert under(rows, "leak_here", "heap-growth") == (5000, 5)


@pytest.mark.slow
def test_llc_hotspot_names_data_by_its_allocation(sanitized):
    result = sanitized.run("""memprof llc-hotspot --heap -e page-faults/period=1/ --by object \\
            --format json -- heaps resident 4 touched | grep '^{'
        part timer; memprof llc-hotspot --heap --method timer --by object --format json \\
            -- cache heap-members 1500000""")
    row = result.records()[0]
    assert re.fullmatch(r"\[allocated in resident heaps.c:\d+\]", row["name"])
    assert row["samples"] == 1023  # malloc() has touched the first page itself
    assert result.records("timer")[0]["name"].startswith("[allocated in heap_members cache.c:")


@pytest.mark.slow
def test_sqlite_agrees_with_heaptrack(anyone):
    if not shutil.which("heaptrack") or not shutil.which("sqlite3"):
        pytest.skip("it takes heaptrack and sqlite3")
    result = anyone.run(f"""echo "create table t(a, b); create index i on t(b);
            with recursive n(x) as (values(1) union all select x + 1 from n where x < 50000)
            insert into t select x, printf('%0200d', x * 7919 % 50021) from n;" >script
        {HEAP} --summary -- sqlite3 :memory: '.read script'
        heaptrack -o theirs sqlite3 :memory: '.read script' >/dev/null
        part heaptrack; heaptrack_print -p 0 -a 0 -T 0 theirs.*""")
    summary, theirs = only(result.records(), "heap-summary"), result.part("heaptrack")
    calls = int(re.search(r"allocation functions: (\d+)", theirs)[1])
    assert summary["count"] == pytest.approx(calls, rel=0.01)
    assert summary["peak_bytes"] == pytest.approx(
        float(re.search(r"peak heap memory consumption: ([\d.]+)M", theirs)[1]) * 1e6, rel=0.01)


def test_processes_past_the_limit_on_descriptors_go_on_and_are_counted(anyone):
    result = anyone.run(f"""ulimit -n 80; mkfifo gate; echo >line; : >ready
        {HEAP} --summary -o rows -- sh -c 'exec 3<>gate 4<gate
            for i in $(seq 100); do cat line - <&4 >>ready 3>&- & done
            until [ $(wc -l <ready) = 100 ]; do sleep 0.1; done
            exec 3>&-; wait; echo survived'""")
    assert result.out == "survived\n" and "processes are not recorded" in result.err


def test_a_pool_of_the_programs_own(sanitized):
    rows = sanitized.run(f"""{HEAP} --leaks --free uprobe:pool_give//ptr=arg1/ \\
        --alloc uprobe:pool_take//size=arg1/,uretprobe:pool_take//ptr=retval/ \\
        -- heaps pool 1000""").records()
    assert under(rows, "pool") == (4800, 100) and len(rows) == 1


def test_the_kernels_heap(amd64):
    result = amd64.run(f"""attach {HEAP} --leaks --allocations --no-user-callchain \\
        --alloc kmem:kmalloc//ptr=ptr/size=bytes_alloc/ --free kmem:kfree//ptr=ptr/
        for i in 1 2 3 4 5 6 7; do : | :; done; interrupt""")
    rows = result.records()
    assert under(rows, "alloc_pipe_info", "heap-allocations")[1] == 2 * 7
    assert under(rows, "alloc_pipe_info") == (0, 0)
    assert {row["comm"] for row in rows} == {"kernel"}


@pytest.mark.parametrize("arguments, message", [
    ("", "needs '-- PROGRAM' or -p"), ("--sample 1X -- true", "such as 512K"),
    ("--growth -- true", "two moments"), ("--from 2 --to 1 -- true", "later than"),
    ("--alloc faults -- true", "give both"),
    ("--alloc faults --free faults -- true", "which fields"),
    ("--peak --leaks --flame-graph x.svg -- true", "draws one report"),
    ("--to 0 -- true", "later than"), ("--load x -- true", "takes no target")])
def test_mistakes_are_explained(anyone, arguments, message):
    assert message in anyone.run(f"memprof heap {arguments}", status=2).err


@pytest.mark.parametrize("forbidden, leaked, ending, note", [
    ("nothing", [1100, 10000], "exit", ""),
    ("nothing sandboxed nothing", [0, 1100, 1100, 10000], "exit", ""),
    ("socket", [1100], "exit", "the processes that it starts"),
    ("socket sandboxed nothing", [1100], "exit", "the processes that it starts"),
    ("futex", [1100], "exit", "the processes that it starts"),
    ("sigprocmask sandboxed nothing", [1100], "exit", "the processes that it starts"),
    ("strict", [1100], "exit", ""),
])
def test_a_sandbox_does_not_kill_for_the_recorder(anyone, forbidden, leaked, ending, note):
    if forbidden.startswith("sigprocmask") and anyone.run(f"sandboxed {forbidden}", None).status:
        pytest.skip("this C library's own fork() calls sigprocmask()")
    result = anyone.run(f"{HEAP} --summary -- sandboxed {forbidden}")
    rows = result.records()
    assert sorted(row["live_bytes"] for row in rows) == leaked
    assert max(rows, key=lambda row: row["time_ns"])["ending"] == ending
    assert note in result.err if note else not result.notes


def test_a_sandbox_that_has_no_proc(host):
    result = host.run(f"""{HEAP} --summary -o /dev/null -- unshare -m sh -c '
        mount -t tmpfs none /proc && exec sandboxed socket echo alive'""")
    assert result.out == "alive\n"


def test_a_daemon_is_followed_until_it_exits_or_the_run_is_stopped(anyone):
    result = anyone.run(f"""{HEAP} --leaks -- setsid -f sh -c 'sleep 0.1; heaps mallocs 3000'
        part stopped; {HEAP} --summary -- sh -c 'sleep 60 & echo $! >pid; exit 3' 2>notes &
        profiler=$!; eventually grep -q 'the run goes on' notes; interrupt; status=$?
        kill $(cat pid) && exit $status""", status=3)
    assert under(result.records(), "leak_here") == (3000, 3)
    assert result.records("stopped")[-1]["ending"] == "detach"


def test_a_crash_is_told(anyone):
    result = anyone.run("memprof heap --summary -- sh -c 'ulimit -c 0; kill -SEGV $$'", status=139)
    assert result.notes == ["sh was killed by signal 11 (Segmentation fault)"]


def test_the_text_says_when_the_peak_was_already_freed(anyone):
    result = anyone.run("""memprof heap --rss -- heaps resident 64 fragmented
        part live; memprof heap --rss -- heaps resident 64 touched""")
    assert "had been freed" in result.part() and "had been freed" not in result.part("live")
