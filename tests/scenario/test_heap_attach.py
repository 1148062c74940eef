"""heap -p: what it sees, what it refuses, and that the target comes to no harm."""

import re

import pytest

from test_heap import HEAP, functions, only, under

# The code of the C library, as the target has it.
CODE = """code() {
    range=$(awk '/r-xp.*libc.so/ { print $1; exit }' /proc/$1/maps)
    start=$((0x${range%-*} / 4096)); pages=$((0x${range#*-} / 4096 - start - 1))
    dd if=/proc/$1/mem bs=4096 skip=$start count=$pages 2>/dev/null | md5sum
}
"""
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


def test_attaching_sees_what_follows(any_architecture):
    result = any_architecture.run(f"""hold heaps gated 2000
        attach {HEAP} --leaks --rss -p $target; release; await_ready; interrupt""")
    rows = result.records()
    assert under(rows, "leak_here") == under(rows, "mallocs") == (2000, 2)
    assert under(rows, "leak_one_of_each") == (1023, 10)
    assert functions(rows[1])[0] == "leak_here" and "main" in functions(rows[1])
    assert only(rows, "heap-rss")["kept_bytes"] is None
    assert not result.notes


def test_it_can_be_repeated_and_leaves_the_code_as_it_was(sanitized):
    result = sanitized.run(CODE + f"""hold allocating server 20000; code $target
        for sample in "" "--sample 4K" ""; do
            attach {HEAP} --summary $sample -p $target -o rows; code $target
            release; await_ready; interrupt; code $target; cat rows >>all
            ls /proc/$target/fd | wc -l >>sizes; wc -l </proc/$target/maps >>sizes
        done; part sizes; cat sizes; part rows; cat all""")
    before, *later = result.part().splitlines()
    assert later[1::2] == [before] * 3 and before not in later[::2]
    sizes = result.part("sizes").split()
    assert sizes[2:4] == sizes[4:6] and sizes[0] == sizes[2]
    first, sampled, last = result.records("rows")
    assert first["count"] == last["count"] and first["count"] - 20000 * 8 - 20 in (0, 1)
    assert sampled["estimated"] and sampled["bytes"] == pytest.approx(last["bytes"], rel=0.15)


def test_an_idle_process_sees_no_failed_call(any_architecture):
    result = any_architecture.run(f"""hold allocating idle 1; once() {{
            eventually grep -q '^State:.S' /proc/$target/status
            {HEAP} --summary -p $target --duration 0.05 >/dev/null; release; }}
        once; await_ready; once; cat <&4""")
    assert result.out == "sound\n"


def test_a_stopped_memprof_costs_events_and_no_time(sanitized):
    result = sanitized.run("""hold allocating server 100000
        attach memprof heap --summary -p $target; kill -STOP $profiler
        release; await_ready; kill -CONT $profiler; interrupt""")
    lost = int(re.search(r"^(\d+) events were lost, so blocks may be missing", result.out, re.M)[1])
    assert 1600000 - (1 << 19) <= lost <= 1600200
    assert "does not wait for memprof" in result.err


def test_sigusr1_prints_a_report_and_the_run_goes_on(sanitized):
    rows = sanitized.run(f"""hold allocating server 5000
        attach {HEAP} --leaks -p $target -o rows; release; await_ready
        kill -USR1 $profiler; eventually grep -q leak_session rows
        release; await_ready; interrupt; cat rows""").records()
    assert [row["bytes"] for row in rows if "leak_session" in functions(row)] == [5000, 10000]


def test_an_ordinary_user_in_other_namespaces(host):
    result = host.run(f"""if [ "$(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null)" -gt 0 ]
        then user=; else user="{NOBODY}"; fi 2>/dev/null
        mkdir root
        hold unshare -mpf --mount-proc sh -c "mount -t tmpfs none root &&
            cp $(which heaps) root/in &&
            mount -t tmpfs none $(dirname $(which memprof))/lib && exec $user root/in gated 2000"
        inner=$(pgrep -P $target)
        attach $user {HEAP} --leaks --events -p $inner -o rows; release; await_ready; interrupt
        echo $inner; part rows; cat rows""")
    rows = result.records("rows")
    assert under(rows, "leak_here") == (2000, 2)
    assert {row["tid"] for row in rows} == {int(result.part())}


def test_a_name_and_a_cgroup_include_later_processes(amd64):
    result = amd64.run(f"""grep -q cgroup2 /proc/mounts || mount -t cgroup2 none /sys/fs/cgroup
        echo +pids >/sys/fs/cgroup/cgroup.subtree_control
        group=/sys/fs/cgroup/attached; mkdir $group; cp /bin/allocating late_server
        for choice in "--comm none,late_s?rv*" "--cgroups attached"; do
            rm -f to_target from_target; hold ./late_server server 3000
            echo $target >$group/cgroup.procs; first=$target; exec 5>&3 6<&4
            attach {HEAP} --leaks $choice -o rows; release; await_ready
            rm to_target from_target; hold ./late_server server 2000
            echo $target >$group/cgroup.procs; eventually grep -q memprof-heap /proc/$target/maps
            release; await_ready; interrupt; cat rows; kill $first $target; wait
        done; rmdir $group""")
    found = [row["bytes"] for row in result.records() if "leak_session" in functions(row)]
    assert found == [3000, 2000] * 2


def test_an_exec_ends_one_heap_and_begins_another(sanitized):
    rows = sanitized.run(f"""hold sh -c 'echo ready; read x; exec allocating server 2000'
        attach {HEAP} --summary --leaks -p $target -o rows; release; await_ready
        eventually grep -q memprof-heap /proc/$target/maps
        release; await_ready; interrupt; cat rows""").records()
    assert [row["ending"] for row in rows if row["event"] == "heap-summary"] == ["exec", "detach"]
    assert under(rows, "leak_session") == (2000, 2)


def test_an_exec_during_the_attach_is_followed(host):
    result = host.run(f"""cat >delay.c <<END
            long ptrace(long request, long pid, long address, long data) {{
                static int calls;
                if (!calls++) system("echo >to_target; read x <from_target");
                return syscall(SYS_ptrace, request, pid, address, data); }}
END
        cc -w -shared -fPIC -include sys/syscall.h -include unistd.h -include stdlib.h delay.c \\
            -o delay.so
        hold sh -c 'echo ready; read x; exec allocating server 2000'
        attach env LD_PRELOAD=./delay.so {HEAP} --leaks -p $target -o rows
        eventually grep -q memprof-heap /proc/$target/maps
        release; await_ready; interrupt; cat rows""")
    assert under(result.records(), "leak_session") == (2000, 2)
    assert "executed another program" in result.err and "cannot" not in result.err


@pytest.mark.parametrize("option, nr_notes", [("", 1), ("--inherit", 0)])
def test_workers_that_are_not_recorded_are_mentioned(sanitized, option, nr_notes):
    result = sanitized.run(f"""hold sh -c 'allocating server 10; :'
        attach {HEAP} --summary {option} -p $target; interrupt""")
    assert result.err.count("are not recorded; add --inherit") == nr_notes


def test_a_child_is_not_recorded_and_loses_its_hooks(sanitized):
    result = sanitized.run(CODE + f"""mkfifo gate
        hold sh -c 'echo ready; read x; (echo ready; read x <gate); :'; code $target
        attach {HEAP} --summary -p $target -o rows; release; await_ready
        child=$(pgrep -P $target); code $child; interrupt; code $child; part rows; cat rows""")
    before, during, after = result.part().splitlines()
    assert before == after != during and len(result.records("rows")) == 1


@pytest.mark.parametrize("start, reason", [
    ("hold sandboxed memfd_create sh -c 'echo ready; read x'; target=$(pgrep -P $target)",
     "its seccomp filter forbids system call"),
    ("hold kill_at 0 heaps gated 1; target=$(pgrep -P $target)", "is tracing it already"),
    ("cc -static -s -w main.c; hold ./a.out", "it has no symbol for malloc()"),
    ("cc -shared -o libodd.so odd.s; cc -w main.c -Wl,--no-as-needed ./libodd.so; hold ./a.out",
     "cannot safely move the first instructions of valloc()"),
])
def test_what_is_not_safe_is_refused_and_untouched(sanitized, start, reason):
    result = sanitized.run(f"""
        echo '#include <unistd.h>
            int main() {{ char c = 10; write(1, &c, 1); read(0, &c, 1); }}' >main.c
        cat >odd.s <<END
            .section .note.GNU-stack, "", %progbits; .text; .globl malloc, valloc
            .type malloc, %function; malloc: nop; nop; nop; nop; nop; ret; .size malloc, . - malloc
            .type valloc, %function; valloc: ret; .size valloc, 1; ret; ret; ret; ret
END
        {start}; cat /proc/$target/maps >before; memprof heap -p $target; status=$?
        eventually grep -q '^State:.S' /proc/$target/status
        cmp before /proc/$target/maps && exit $status
        exit 9""", status=1)
    assert reason in result.notes[0] and "page-faults -g -p" in result.notes[0]
    assert not result.out


def test_a_harmless_filter_is_no_obstacle_and_a_hidden_one_is(host):
    result = host.run(f"""hold {NOBODY} sandboxed nothing heaps gated 2000
        inner=$(pgrep -P $target); {NOBODY} memprof heap -p $inner
        attach {HEAP} --leaks -p $inner; release; await_ready; interrupt""")
    assert under(result.records(), "leak_here") == (2000, 2)
    assert re.search("only root can read|ptrace_scope", result.notes[0])


def test_a_second_memprof_and_another_user_are_refused(host):
    result = host.run(f"""hold heaps gated 2000; attach {HEAP} --leaks -p $target
        memprof heap -p $target; {NOBODY} memprof heap -p $target
        release; await_ready; interrupt""")
    assert "another memprof is recording" in result.notes[0] and "root" in result.notes[1]
    assert under(result.records(), "leak_here") == (2000, 2)


def test_a_uprobe_may_come_and_go_meanwhile(amd64):
    result = amd64.run(f"""hold allocating server 2000; attach {HEAP} --leaks -p $target -o rows
        heap=$profiler
        attach memprof stat -e 'uprobe:malloc@"c",uprobe:free@"c"' -p $target -o /dev/null
        release; await_ready; interrupt; release; await_ready; profiler=$heap; interrupt
        cat rows""")
    assert under(result.records(), "leak_session") == (4000, 4)


@pytest.mark.parametrize("sample", ["", "--sample 64M"])
def test_the_programs_own_backtraces_stay_whole(host, sample):
    result = host.run(f"""hold allocating watchdog 1000
        attach {HEAP} --summary {sample} -p $target -o /dev/null; release; cat <&4""")
    assert result.out == "0 broken\n"


def test_the_hooks_are_not_taken_for_generated_code(sanitized):
    result = sanitized.run("""cat >main.c <<END
            char c = 10; volatile int n; void *volatile block;
            void handle(int number) { n++; munmap(mmap(0, 1, 1, 34, -1, 0), 1); }
            void await(void) { write(1, &c, 1); read(0, &c, 1); }
            int main(void) {
                await(); signal(SIGALRM, handle); ualarm(500, 500);
                while (n < 300) free(block = malloc(9));
                ualarm(0, 0); await(); }
END
        cc -w -include stdlib.h -include signal.h -include unistd.h -include sys/mman.h main.c
        hold ./a.out; attach memprof heap --allocations --sample 64M --top 1000 -p $target
        release; await_ready; interrupt""")
    assert "handle" in result.out
    assert "[jit]" not in result.out and "generated code" not in result.err


def test_llc_hotspot_names_what_is_allocated_after_attaching(sanitized):
    rows = sanitized.run("""hold heaps late 4
        attach memprof llc-hotspot --heap -e page-faults/period=1/ --by object --format json \\
            -p $target; release; await_ready; interrupt""").records()
    assert re.fullmatch(r"\[allocated in late heaps.c:\d+\]", rows[0]["name"])
    assert rows[0]["samples"] == 1023


def test_growth_that_no_block_explains_is_shown(sanitized):
    result = sanitized.run("""cat >main.c <<END
            char c = 10, table[64 << 20];
            int main() { write(1, &c, 1); read(0, &c, 1); memset(table, 1, sizeof(table));
                     write(1, &c, 1); read(0, &c, 1); }
END
        cc -w -include string.h -include unistd.h main.c
        hold ./a.out; attach memprof heap --leaks -p $target
        release; await_ready; interrupt""")
    assert re.search(r"RSS had grown by 64\.\dM at .* This report explains 0% of that", result.out)


@pytest.mark.parametrize("nr_replaced, expected", [
    (20000, r"lists more than that: 19\.\dM in live blocks\. .* is n/a"),
    (5000, r"explains at most 4\d% of that"),
])
def test_replaced_blocks_are_not_said_to_explain_growth(sanitized, nr_replaced, expected):
    result = sanitized.run(f"""cat >main.c <<END
            char c = 10, table[10 << 20], *cache[20000];
            void fill(int n) {{
                while (n--) {{ free(cache[n]); cache[n] = memset(malloc(1000), 1, 1000); }} }}
            void await(void) {{ write(1, &c, 1); read(0, &c, 1); }}
            int main(void) {{
                fill(20000); await(); fill({nr_replaced});
                memset(table, 1, sizeof(table)); await(); }}
END
        cc -w -include stdlib.h -include string.h -include unistd.h main.c; hold ./a.out
        attach memprof heap --leaks -p $target; release; await_ready; interrupt""")
    assert re.search(r"RSS had grown by 10\.\dM at .* This report " + expected, result.out)


def test_a_target_that_becomes_a_daemon_is_followed(sanitized):
    result = sanitized.run(f"""cat >main.c <<END
            char c = 10; void *volatile kept;
            void await(void) {{ write(1, &c, 1); read(0, &c, 1); }}
            void leak(void) {{ kept = malloc(7000); }}
            int main(void) {{
                await(); if (fork() || setsid() < 0 || fork()) _exit(0);
                dprintf(creat("pid", 0600), "%d", getpid()); await(); leak(); await(); }}
END
        cc -w -include stdlib.h -include stdio.h -include unistd.h -include fcntl.h main.c
        hold ./a.out; attach {HEAP} --leaks -p $target -o rows
        ring() {{ awk '/memprof-heap/ {{ print $5 }}' /proc/$1/maps; }}; first=$(ring $target)
        release; await_ready; daemon=$(cat pid)
        is_attached() {{ [ "$(ring $daemon)" != $first ] &&
                         grep -q 'TracerPid:.0' /proc/$daemon/status; }}
        eventually is_attached; release; await_ready; release; wait $profiler; cat rows""")
    assert under(result.records(), "leak") == (7000, 1)
    assert "started before it exited" in result.err


@pytest.mark.parametrize("work, is_noted", [("/bin/true", True), (":", False)])
def test_a_child_that_ends_too_soon_is_mentioned(host, work, is_noted):
    result = host.run(f"""hold sh -c 'echo ready; read x; {work}; echo ready; read x'
        attach {HEAP} --summary --inherit -p $target; release; await_ready; interrupt""")
    assert ("and any process that ends sooner" in result.err) == is_noted


ATTACHED_PROGRAM = """cat >main.c <<END
        char c = 10; void *volatile kept;
        void await(void) { write(1, &c, 1); read(0, &c, 1); }
        void churn(void) { for (int i = 0; i < 200000; i++) {
            free(kept = malloc(i % 2 * 100)); free(kept = realloc(calloc(1, 50), 200)); } }
        void exhaust(void) {
            setrlimit(RLIMIT_DATA, &(struct rlimit){ 1, 1 }); while ((kept = malloc(100))); }
        int main(int argc) { await(); argc > 1 ? exhaust() : churn(); await(); }
END
    cc -w -g -fno-builtin -include stdlib.h -include unistd.h -include sys/resource.h main.c"""


@pytest.mark.parametrize("library", ["", "libjemalloc.so.2"])
def test_sampled_sums_are_unbiased_and_a_small_failure_is_seen(host, library):
    result = host.run(f"""{ATTACHED_PROGRAM}
        try() {{ rm -f to_target from_target; hold env LD_PRELOAD={library} ./a.out $2
                 attach {HEAP} --summary --sample $1 -p $target
                 release; await_ready; interrupt; release; }}
        try 8K; part failure; try 1G exhaust""")
    assert result.records()[0]["bytes"] == pytest.approx(200000 * 300, rel=0.07)
    assert [row for row in result.records("failure")
            if row["event"] == "heap-failures" and "exhaust" in functions(row)]
