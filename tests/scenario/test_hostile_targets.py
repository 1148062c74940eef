"""A target chooses its names and its files. They reach no terminal, and harm no memprof."""

import re

import pytest

from stacks import LSEEK, functions

NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
# ESC, BEL, CR, and CSI both in UTF-8 and as a bare byte.
MARK = r"Z\033]\007\r\302\233\233"
SOURCE = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
struct record { volatile long FIELD[1 << 16]; } VARIABLE;
volatile long plain;
void *volatile kept;
__attribute__((noinline)) void FUNCTION(void)
{
    for (long i = 0; i < 10000000; i++) VARIABLE.FIELD[i * 520 & 0xffff]++; /* COMMENT */
    plain++, kept = malloc(99999), lseek(-1, 0, 0), usleep(1000);
}
int main(int argc, char **argv)
{
    prctl(PR_SET_NAME, argv[1]), open(argv[1], O_RDONLY), FUNCTION();
    if (argc > 2)
        VARIABLE.FIELD[0] = (long)malloc(9 << 20), write(1, "\n", 1), read(0, argv[2], 1);
}"""
BUILD_HOSTILE = f"""
    mark=$(printf '{MARK}')
    cat >plain.c <<'END'{SOURCE}
END
    cc -g -O1 -fno-omit-frame-pointer -Wl,--build-id=none plain.c -o plain
    # Each of these has as many bytes as the mark, so the program stays whole.
    rename() {{ LC_ALL=C sed "s/FUNCTION\\|VARIABLE\\|COMMENT/$mark/g; s/FIELD/Z\x1b[2J/g
        s/plain\\.c/Z\x1b[2J.c/g" "$1" >"$2"; }}
    mkdir "$mark"; program=$PWD/$mark/$mark
    rename plain "$program"; rename plain.c 'Z\x1b[2J.c'; chmod +x "$program"
    """
RUN = '-- "$program" "$mark"'
OPENAT = "syscalls:sys_enter_openat"
RENAME = "task:task_rename"
USES = {
    "analyze": [f"mem-window -i 10 --emit-events -o run {RUN}", "analyze run"],
    "bp-watch": [f"bp-watch plain -g {RUN}", f"bp-watch Z {RUN}"],
    "dataset": ['dataset "$mark"'],
    "doctor": ['doctor "$mark"'],
    "expr": [f"expr -e {RENAME} 'printf(\"%s %c\\n\", newcomm, newcomm[1])' {RUN}",
             f"expr -e {RENAME} newcomm {RUN}"],
    "heap": [f"heap --leaks --summary --events --save h {RUN}", "heap --load h"],
    "list": ['list "uprobe:Z*@\\"plain2\\""'],
    "llc-hotspot": [f"llc-hotspot {view} {RUN}" for view in
                    ["--annotate", "-g", "--by module", "--by thread", "--by field"]],
    "mem-window": [f"mem-window --per-tid {RUN}"],
    "multi-trace": [f"multi-trace -e {RENAME} -e {LSEEK} --than 1 -g {RUN}"],
    "oom": ['oom --cgroups "$mark"'],
    "page-faults": [f"page-faults -g {RUN}"],
    "profile": [f"profile -g {RUN}"],
    "pt-flame": [f"pt-flame --summary --by-comm --flame-graph - {RUN}"],
    "snapshot": [f"snapshot {view} -p $target" for view in ["", "--holders", "--format csv"]],
    "stalls": ['stalls --cgroups "$mark"'],
    "stat": [f'stat -e "$mark" {RUN}'],
    "task-state": [f"task-state -g {RUN}"],
    "top": [f"top -e '{RENAME}//key=newcomm/comm=newcomm/' {RUN}"],
    "trace": [f"trace -e {RENAME},{OPENAT},sched:sched_process_exec -g --record r {RUN}",
              "trace --input r -g", "trace --input r -g --format csv",
              "trace --input r -g --format json"],
    "usage": ["usage -p $target"],
    "validate": ['validate "$mark"'],
    "view": ['view "$mark/$mark" -o page.html'],
    "why": ["why --duration 0.1 -p $target"],
}


@pytest.mark.slow
def test_no_command_passes_an_escape_on(host):
    commands = re.findall(r"^  ([a-z-]+)  ", host.run("memprof --help").out, re.M)
    lines = [line for command in commands for line in USES[command]]
    assert sorted(commands) == sorted(USES)
    start = 'cp "$program" plain2; hold "$program" "$mark" stay\n'
    result = host.run(BUILD_HOSTILE + start + "".join(
        f"part {number}; memprof {line} 2>&1\n" for number, line in enumerate(lines)), None)
    for number, line in enumerate(lines):
        text = result.part(str(number))
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", text), line
        # In a root without cgroups, no message quotes the name of a cgroup.
        assert re.search(r"Z\\(x1b|u001b)|--cgroups needs a cgroup file", text), f"{line}\n{text}"


WAITER = """#include <stdio.h>
#include <unistd.h>
static inline void inner(void) { lseek(-1, 0, 0); asm(""); }
__attribute__((noinline)) void first(void) { inner(); asm(""); }
void second(void);
int main(void) { first(); puts("ready"); fflush(stdout); getchar(); second(); }"""
TRACE = f"memprof trace -e '{LSEEK}/(int)fd==-1/' -g --format json"


def build(flags):
    return f"""echo '{WAITER}' >a.c
        echo '#include <unistd.h>
        void second(void) {{ lseek(-1, 0, 0); asm(""); }}' >b.c
        cc -g -O2 {flags} -c a.c b.c; cc a.o b.o -o program\n"""


def link_to(path):
    return f"""printf '{path}\\0\\0\\0\\0\\0\\0\\0\\0' >link
        strip -g program; objcopy --add-section .gnu_debuglink=link program\n"""


# A file that never answers, that is endless, and that is a terabyte of holes.
TRAPS = ["mkfifo $trap", "ln -s /dev/zero $trap", "truncate -s 1T $trap"]
PLACES = {
    "dwo": build("-gsplit-dwarf") + "trap=a.dwo; rm $trap",
    "debug link": build("") + link_to("x.debug") + "trap=x.debug",
    "debug link with folders": build("") + link_to("../../../proc/self/cwd/x") + "trap=x",
    "dwz": build("") + """printf '%s/shared\\0abcdefghijklmnopqrst' $PWD >link
        objcopy --add-section .gnu_debugaltlink=link program; trap=shared""",
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.slow
def test_a_trap_in_place_of_debug_information(sanitized, place):
    result = sanitized.run(PLACES[place] + "".join(
        f"\n{trap}; timeout -s KILL 30 {TRACE} -- sh -c './program >&2' || exit; rm $trap"
        for trap in TRAPS))
    assert ["first" in functions(record) for record in result.records()] == [True, False] * 3


@pytest.mark.parametrize("build_id, is_used", [("abcdefgh", True), ("abcdefgX", False)])
def test_a_dwz_link_counts_only_with_its_build_id(host, build_id, is_used):
    result = host.run(build("") + f"""
        cc a.o b.o -Wl,--build-id=0x{build_id.encode().hex()} -o shared
        printf '%s/shared\\0abcdefgh' $PWD >link
        objcopy --add-section .gnu_debugaltlink=link program
        {TRACE} -- sh -c './program >&2'""")
    names = functions(result.records()[0])
    assert "first" in names and ("inner" in names) == is_used


def test_a_trap_in_place_of_a_probed_programs_debug_file(sanitized):
    result = sanitized.run(build("") + link_to("x.debug") + "strip program; trap=x.debug" + "".join(
        f"\n{trap}; timeout -s KILL 30 memprof list 'uprobe:*@\"./program\"'; echo $?; rm $trap"
        for trap in TRAPS))
    assert len(result.out.split()) == 3 and "137" not in result.out


def test_a_trap_in_place_of_a_probed_library(sanitized):
    result = sanitized.run("".join(
        f"{trap}; memprof list 'uprobe:*@\"./lib.so\"'; echo $?; rm $trap\n"
        for trap in ["trap=lib.so; " + trap for trap in TRAPS]))
    assert result.out.split() == ["1"] * 3


@pytest.mark.parametrize("trap, is_read", [
    (":", True), ("ln -s $PWD/other $list", False), (": >$list; ln $list $list.too", False),
    ("mkfifo $list; exec 5<>$list", False)])
def test_a_trap_in_place_of_a_jits_list(host, trap, is_read):
    result = host.run(f"""
        hold {TRACE} -o out -- sh -c '
            list=/tmp/perf-$$.map; {trap}; echo $list >name; exec stacks jit 1 listed'
        eventually test -s out; release; wait $target; rm -f "$(cat name).too"; cat out""")
    assert [("listed" in functions(record)) for record in result.records()] == [is_read]


def test_a_dwo_that_shrinks(sanitized):
    result = sanitized.run(build("-gsplit-dwarf") + f"""
        sed -i 's/second(); }}/third(); }}/; s/^void second.*/__attribute__((noinline)) \\
            void third(void) {{ inner(); asm(""); }}/' a.c
        cc -g -O2 -gsplit-dwarf -c a.c; cc a.o -o program
        hold {TRACE} -o out -- ./program
        eventually grep -q first out; : >a.dwo; release; wait $target; echo $? >&2; cat out""")
    assert [functions(record)[1:3] for record in result.records()] == [
        ["inner", "first"], ["inner", "third"]]


SPIN = r"""#line 1 "SHOWN"
volatile long cells[1 << 16]; int main(void) { for (long i = 0; i < 90000000; i++) \
cells[i * 520 & 0xffff]++; }"""


@pytest.mark.parametrize("mode, is_shown", [("644", True), ("640", False)])
def test_source_is_read_with_the_rights_of_the_target(host, mode, is_shown):
    result = host.run(f"""
        yes secret | head -5 >file; chmod {mode} file
        echo '{SPIN.replace("SHOWN", "file")}' | cc -xc -g -O1 - -o program
        memprof llc-hotspot --annotate --record r -- {NOBODY} sh -c './program; sleep 0.1'
        part replayed; chown 65534 program; memprof llc-hotspot --annotate --input r""")
    for part in None, "replayed":
        assert ("secret" in result.part(part)) == is_shown
        assert ("may not read it" in result.part(part)) != is_shown


@pytest.mark.parametrize("mode, is_shown", [("644", True), ("640", False)])
def test_source_of_a_target_that_ends_unseen_must_be_public(host, mode, is_shown):
    result = host.run(f"""
        yes secret | head -5 >file; chmod {mode} file
        echo '{SPIN.replace("SHOWN", "file")}' | cc -xc -g -O1 - -o program
        memprof llc-hotspot --annotate -- sh -c '
            kill -STOP $PPID; {NOBODY} ./program; kill -CONT $PPID'""")
    assert ("secret" in result.out) == is_shown
    assert ("ended before its user was known" in result.out) != is_shown


def test_source_is_not_read_with_the_rights_of_an_earlier_program(host):
    result = host.run(f"""
        yes secret | head -5 >file; chmod 640 file
        echo '{SPIN.replace("SHOWN", "file")}' | cc -xc -g -O1 - -o program
        echo '#include <unistd.h>
            int main(void) {{ usleep(500000); return setgid(65534) || setuid(65534) ||
                execl("program", "program", NULL); }}' | cc -xc - -o launcher
        memprof llc-hotspot --annotate -- ./launcher""")
    assert "secret" not in result.out and "may not read it" in result.out
