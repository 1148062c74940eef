"""A seccomp filter that goes in past the C library neither kills a program nor hides its heap."""

import shutil

import pytest

from machines import TESTS
from test_heap import HEAP, functions, under

SOURCE = TESTS / "workloads" / "heaps" / "filtered.c"
LATE = """-DLIBRARY -shared -fPIC -o late.so; echo 'int main(int c) {
    if (getenv("AWAITS")) c = 10, write(1, &c, 1), read(0, &c, 1); dlopen("./late.so", 2); }' |
    cc -w -include stdlib.h -include unistd.h -include dlfcn.h -xc -"""
BUILDS = {"bare": "", "strict": "-DSTRICT", "computed": "-DCOMPUTED", "static": "-static",
          "late": LATE, "late and computed": "-DCOMPUTED -O0 " + LATE}


@pytest.mark.parametrize("build, sample", [*[(name, "") for name in BUILDS],
                                           ("computed", "--sample 1")])
def test_a_launched_program(anyone, build, sample):
    result = anyone.run(f"""cc -w -O1 {SOURCE} {BUILDS[build]}
        {HEAP} --leaks --summary {sample} -o rows -- ./a.out; part rows; cat rows""")
    rows = result.records("rows")
    assert result.part().strip() == "ran" and not result.notes
    assert under(rows, "leak") == (1100, 2)
    # Blocks of a few bytes are sampled by chance even then, so their count is an estimate.
    assert rows[0]["count"] >= (48000 if sample else 50002)
    assert [functions(row).count("leak") for row in rows if row["bytes"] == 1000] == [10]


@pytest.mark.parametrize("build", ["strict", "computed", "late"])
def test_an_attached_program(host, build):
    result = host.run(f"""cc -w -O1 {SOURCE} {BUILDS[build]}
        hold env AWAITS=1 ./a.out; attach {HEAP} --leaks -p $target -o rows
        {"release; await_ready" if build == "late" else ""}
        release; await_ready; interrupt; release; cat <&4; part rows; cat rows""")
    assert result.part().strip() == "ran"
    assert under(result.records("rows"), "leak") == (1100, 2)


@pytest.mark.parametrize("build", ["cc", "cc -static", "musl-gcc -static"])
def test_an_ordinary_program_sleeps_while_it_waits_for_memprof(host, build):
    if not shutil.which(build.split()[0]):
        pytest.skip(f"{build.split()[0]} is not installed")
    host.run(f"""echo 'int main(int c) {{ c = 10; write(1, &c, 1); read(0, &c, 1);
            if (c == 1) fork(), setuid(0), sleep(1), getchar(), pthread_create(0, 0, 0, 0);
            for (c = 0; c < 99999; c++) free(malloc(1)); }}' >main.c
        {build} -w -fno-builtin -include stdlib.h -include stdio.h -include unistd.h \\
            -include pthread.h main.c; hold {HEAP} --summary -o rows -- ./a.out
        program=$(pgrep -P $target -x a.out); kill -STOP $target; release
        eventually grep -q futex /proc/$program/wchan; status=$?
        kill -CONT $target; exit $status""")


def test_attaching_under_a_filter_that_forbids_the_recorders_calls(host):
    result = host.run(f"""hold sandboxed futex heaps gated 2000
        attach {HEAP} --leaks -p $(pgrep -P $target); release; await_ready; interrupt""")
    assert under(result.records(), "leak_here") == (2000, 2)


@pytest.mark.parametrize("filters, leaked", [(0, (200, 2)), (1, (0, 0))])
def test_children_are_recorded_until_a_filter_goes_in(anyone, filters, leaked):
    result = anyone.run(f"""cat >main.c <<END
            #include "{TESTS.parent}/core/lib/freestanding/system_call.h"
            volatile long number = SYS_seccomp; void *volatile kept;
            struct sock_filter steps[] = {{ BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
                BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) }};
            void leak(void) {{ kept = malloc(100); }}
            int main(int argc, char **argv) {{
                struct sock_fprog filter = {{ 4, steps }};
                if (argc > 1) return leak(), 0;
                if ({filters}) prctl(38, 1, 0, 0, 0), system_call(number, 1, 0, &filter);
                if (!fork()) leak(), execl(*argv, *argv, "again", NULL);
                return wait(&argc), argc != 0; }}
END
        cc -w -include linux/filter.h -include linux/seccomp.h -include sys/syscall.h \\
            -include stdlib.h -include unistd.h -include sys/prctl.h -include sys/wait.h main.c
        {HEAP} --leaks -- ./a.out""")
    assert under(result.records(), "leak") == leaked
    assert ("the processes that it starts" in result.err) == bool(filters)


def test_a_filter_for_all_threads_waits_for_those_inside_the_recorder(anyone):
    result = anyone.run(f"""cc -w -pthread {SOURCE.with_name("filter_for_all.c")}
        {HEAP} --leaks -o rows -- ./a.out; part rows; cat rows""")
    assert result.part().strip() == "after"
    assert under(result.records("rows"), "allocate") == (1000, 1)


def test_lifetimes_without_system_calls_are_said_to_be_coarse(anyone):
    result = anyone.run(f"cc -w -O1 {SOURCE}; {HEAP} --churn -o rows -- ./a.out")
    assert "0.2 ms" in result.err
