"""bp-watch on what has no fixed address: paths through pointers, thread-local data and blocks."""

import os
import re
import shutil
from collections import Counter

import pytest

import test_watch
from machines import TESTS
from test_watch import WATCH, x86_only

MOVING = TESTS / "workloads" / "moving.c"
OWNERS = TESTS / "workloads" / "owners"
SOURCE = MOVING.read_text().split("\n")
pytestmark = x86_only
user = test_watch.user


def line_of(comment):
    return next(number for number, text in enumerate(SOURCE, 1) if f"/* {comment} */" in text)


def of_kind(records, access):
    return [record for record in records if record["access"] == access]


def values(records, what=None):
    return [hit["value"] for hit in of_kind(records, "write") if what in (None, hit["what"])]


def own_lines(record):
    return [frame["line"] for frame in record["stack"]
            if os.path.basename(frame.get("file") or "") == "moving.c"]


BLOCK = f"alloc(moving.c:{line_of('the allocation')})"


@pytest.mark.parametrize("start", ["program", "attach"])
def test_a_pointer_moves_100_times_and_every_value_comes_in_order(sanitized, user, start):
    command = f"{user} {WATCH} 'account->balance'"
    result = sanitized.run(f"{command} -- moving moves 100" if start == "program" else f"""
        hold {user} moving moves 100 wait
        attach {command} -p $target
        release; wait $profiler""")
    records = result.records()
    assert [(record["access"], record["value"], record["old"], record["line"])
            for record in records] == [
        record for value in range(1, 101)
        for record in (("move", 0, None, line_of("the move")),
                       ("write", value, 0, line_of("the deposit")))]
    moves = of_kind(records, "move")
    assert [move["address"] for move in moves] == [
        hit["address"] for hit in of_kind(records, "write")]
    assert {(move["gap_ns"], move["unwatched"]) for move in moves} == {(0, None)}
    assert "unwatched" not in result.err and "missing" not in result.err


def test_threads_from_before_and_after_the_attach_take_turns(sanitized, user):
    result = sanitized.run(f"""
        hold {user} moving threads 20 wait
        attach {user} {WATCH} 'account->balance' -p $target
        release; wait $profiler""")
    records = result.records()
    assert values(records) == list(range(1, 161))
    assert len({hit["tid"] for hit in of_kind(records, "write")}) == 8
    moves = of_kind(records, "move")
    assert len(moves) == 80
    assert all(move["unwatched"] == "other threads" and move["gap_ns"] for move in moves)
    assert "in 80 of 80 moves, only the thread that assigned the pointer was held" in result.err


def test_the_forms_of_a_path(sanitized):
    result = sanitized.run(f"""
        {WATCH} 'account->next->balance' -- moving chain 1
        part star; {WATCH} '*numbers' 'numbers[5]' -- moving chain 1
        part others; {WATCH} 'list->items[9]' '((struct account *)untyped)->rate' -- moving chain 1
        part typedef; {WATCH} '(*(list_t **)&list)->items[9]' -- moving chain 1
        part filter; {WATCH} '(*account).balance' --filter 'value == 7' -- moving moves 9
        part never; {WATCH} 'list->length' -- moving moves 1""")
    assert values(result.records()) == [1, 2, 3]
    assert [move["address"] is None for move in of_kind(result.records(), "move")] == [
        False, False, False, True]
    assert [(hit["what"], hit["value"]) for hit in of_kind(result.records("star"), "write")] == [
        ("*numbers", 4), ("numbers[5]", 5)]
    assert values(result.records("others")) == [6, 0.5]
    assert values(result.records("typedef")) == [6]
    assert [(hit["old"], hit["value"]) for hit in result.records("filter")] == [(0, 7)]
    assert "no hits on list->length; a pointer on its path was null" in result.err


def test_an_address_takes_a_type_and_needs_no_tracer(host):
    result = host.run(f"""
        address=$(setarch -R {WATCH} 'account->name/8' -- moving moves 1 |
            sed -n '1s/.*"address":\\([0-9]*\\).*/\\1/p')
        hold setarch -R moving moves 1 wait
        attach {WATCH} "((struct account *)$address)->balance" "*(double *)$((address + 24))" \\
            -p $target
        grep -q 'TracerPid:.0' /proc/$target/status || exit
        release; wait $profiler""")
    assert {type(value): value for value in values(result.records())} == {int: 1, float: 5e-324}


def test_thread_local_variables_in_every_thread(sanitized, user):
    result = sanitized.run(f"""
        hold {user} moving locals 3 wait
        attach {user} {WATCH} depth 'own_account->balance' errno -p $target
        release; wait $profiler""")
    by_thread = {}
    for hit in of_kind(result.records(), "write"):
        if hit["what"] != "errno" or hit["function"] == "descend":
            by_thread.setdefault(hit["tid"], []).append((hit["what"], hit["old"], hit["value"]))
    assert sorted(by_thread.values(), key=len) == [[("depth", 5, 6)]] + [[
        hit for i in (1, 2, 3)
        for hit in (("depth", 4 + i, 5 + i), ("own_account->balance", 0, i))
    ] + [("errno", 0, 77)]] * 8
    assert {move["gap_ns"] for move in of_kind(result.records(), "move")} == {0}


@pytest.mark.parametrize("start", ["program", "attach"])
def test_writes_to_the_copies_of_other_threads(sanitized, user, start):
    command = f"{user} {WATCH} depth"
    result = sanitized.run(f"{command} -- moving neighbours 4" if start == "program" else f"""
        hold {user} moving neighbours 4 wait
        attach {command} -p $target
        release; wait $profiler""")
    hits = result.records()
    assert values(hits) == [100 * writer + i for writer in (1, 2, 3, 4) for i in range(4)] * 2
    for turns in hits[:16], hits[16:]:
        assert [hit["owner_tid"] for hit in turns] == [hit["tid"] for hit in turns[::4]] * 4
        assert all(hit["old"] in (hit["value"] - 100, None) for hit in turns[4:])
    assert "too many" not in result.err


@pytest.mark.slow
def test_the_copies_that_do_not_fit_are_named(host):
    result = host.run(f"""
        {WATCH} depth -- moving neighbours 5
        part full; {WATCH} depth 'own_account->balance' errno -- moving neighbours 2
        part text; memprof bp-watch depth -- moving neighbours 2
        part shared; memprof trace -e 'bp-watch/depth/,bp-watch/account list untyped/' \\
            --format json -- moving neighbours 2""")
    assert values(result.records()) == [100, 200, 201, 300, 302, 400, 403, 500, 504] * 2
    assert "accesses to its own copy and to the main thread's are seen" in result.err
    assert values(result.records("full"), "depth") == [100, 201] * 2
    assert values(result.records("shared"), "depth") == [100, 201] * 2
    assert result.err.count("accesses to its own copy are seen") == 2
    assert "each thread has its own pointer own_account;" in result.err
    assert len(re.findall(r"write depth of thread \d+ value=(101|200) ", result.part("text"))) == 4


@pytest.mark.slow
def test_thread_local_variables_of_a_library_and_of_a_static_program(host):
    result = host.run(f"""
        echo '__thread volatile int pad[3], n; void *set(void *v) {{ n = (long)v; return 0; }}' >l.c
        echo '#include <pthread.h>
            void *set(void *);
            int main() {{ pthread_t t; set((void *)1); pthread_create(&t, 0, set, (void *)2);
                          return pthread_join(t, 0); }}' >m.c
        cc -O1 -g -fPIC -shared l.c -o libl.so; cc m.c -L. -ll -Wl,-rpath,$PWD -pthread -o shared
        cc -O1 -static m.c l.c -pthread -o static
        {WATCH} n -- ./shared
        part static; {WATCH} n -- ./static""")
    assert values(result.records()) == [1, 2]
    assert [value for value in values(result.records("static")) if value] == [1, 2]


def test_a_thread_that_cannot_be_held_has_its_gap_reported(host):
    result = host.run(f"""
        hold moving blocked 1
        attach {WATCH} 'account->balance' -o hits -p $target
        release; await_ready; eventually grep -q move hits
        release; wait $profiler; cat hits""")
    move, hit = result.records()
    assert (move["unwatched"], hit["value"]) == ("all threads", 1) and move["gap_ns"]
    assert "accesses may be missing: in 1 of 1 move" in result.err


@pytest.mark.slow
def test_smart_pointers_and_vectors(sanitized):
    paths = ["owner->balance", "(*owner).limits[1]", "shared->balance", "current->balance",
             "row[3]", "vec[3]", "bank::depth"]
    result = sanitized.run(f"g++ -g {OWNERS}/owners.cc -o owners" + "".join(f"""
        {WATCH} '{path}' -- ./owners""" for path in paths) + """
        memprof bp-watch 'linked[1]' -- ./owners""", status=2)
    for path in paths:
        assert [hit["value"] for hit in of_kind(result.records(), "write")
                if hit["what"] == path and "libc" not in hit["module"]] == [1, 2, 3], path
    appended = next(hit for hit in of_kind(result.records(), "write") if hit["what"] == "vec[3]")
    assert (appended["caller"], appended["function"][:5]) == ("main", "std::")
    assert "'linked' is a std::list, whose elements cannot be followed" in result.err


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
def test_box_and_vec(host):
    result = host.run(f"""rustc -g {OWNERS}/owners.rs -o owners
        {WATCH} OWNER.balance -- ./owners; {WATCH} 'ROWS[3]' -- ./owners""")
    for path in ("OWNER.balance", "ROWS[3]"):
        assert [hit["value"] for hit in of_kind(result.records(), "write")
                if hit["what"] == path and "libc" not in hit["module"]] == [1, 2, 3], path


@pytest.mark.slow
def test_an_overflow_is_charged_to_the_line_of_the_program(sanitized):
    ways = ["memcpy", "strcpy", "printf", "read", "loop"]
    result = sanitized.run(f"""
        cc -O2 -g -U_FORTIFY_SOURCE -D_GNU_SOURCE -iquote {TESTS.parent} {MOVING} -pthread -o fast
        part text; memprof bp-watch 'account->name' -- ./fast overflow 1 memcpy "$(printf 'a\\33b')"
        """ + "".join(f"""
        part {way}; {WATCH} 'account->balance' -- ./fast overflow 1 {way} {"A" * 31}"""
                      for way in ways))
    for way in ways:
        assert {hit["line" if way == "loop" else "caller_line"]
                for hit in of_kind(result.records(way), "write")} == {line_of(f"by {way}")}, way
    assert re.search(rf'write account->name value="a\\x1bb" old=".*" at .*, called from '
                     rf'set_name\S* \(fast\) moving.c:{line_of("by memcpy")}\n',
                     result.part("text"))


@pytest.mark.parametrize("start", ["program", "attach"])
def test_a_use_after_free_has_its_allocation_its_free_and_its_access(sanitized, user, start):
    command = f"{user} {WATCH} '((struct account *){BLOCK})->balance'"
    result = sanitized.run(f"{command} -- moving freed 1" if start == "program" else f"""
        hold {user} moving freed 1 wait
        attach {command} -p $target
        release; wait $profiler""")
    records = result.records()
    assert [(record["access"], record["block"], record["value"]) for record in records] == [
        ("alloc", "live", None), ("write", "live", 1), ("realloc", "live", None),
        ("write", "live", 2), ("free", "freed", None), ("write", "freed", 3),
        ("reuse", "reused", None), ("write", "reused", 4)]
    assert [own_lines(records[i])[0] for i in (0, 4, 5)] == [
        line_of("the allocation"), line_of("the free"), line_of("the use after free")]
    assert records[0]["gap_ns"] == 0


def test_a_use_after_free_as_text_and_the_allocator_is_no_culprit(host):
    result = host.run(f"""
        memprof bp-watch '{BLOCK}/32' --filter 'block == "freed"' -- moving freed 1
        memprof bp-watch '{BLOCK}+4096' -- moving freed 1
        memprof bp-watch 'alloc(moving.c:1)' -- moving freed 1""")
    assert result.out.count("bp-watch: write") == 1
    assert re.search(rf"""\(use after free\)
 +Use after free, in a block of 47 bytes:
.*freed.* moving.c:{line_of("the use after free")}
(.*\n)+? +Freed .* earlier, by thread \d+:
.*close_account.* moving.c:{line_of("the free")}
(.*\n)+? +Allocated .* earlier, by thread \d+:
.*freed.* moving.c:{line_of("the allocation")}
""", result.out)
    assert "was too small" in result.err and "no block was allocated at moving.c:1;" in result.err


def test_the_target_keeps_its_signals_its_stops_and_its_exec(sanitized):
    result = sanitized.run(f"""
        {WATCH} 'account->balance' -o hits -- moving signals 10; echo $?
        part hits; cat hits""")
    assert result.part() == "10 signals\n7\n"
    assert values(result.records("hits")) == list(range(1, 12))
    assert "not followed in child processes" in result.err


@pytest.mark.slow
def test_the_target_outlives_a_memprof_that_is_killed_or_ends(host):
    result = host.run(f"""
        hold moving storm 1
        for signal in KILL INT KILL KILL INT KILL; do
            rm -f hits
            attach {WATCH} 'account->balance' depth -o hits -p $target
            eventually grep -q move hits
            kill -$signal $profiler; wait $profiler
        done
        release; cat <&4; wait $target || exit
        rm hits to_target from_target
        hold {WATCH} 'account->balance' -o hits -- moving storm 1
        eventually grep -q move hits
        kill -KILL $target; wait $target
        release; cat <&4""")
    assert result.out == "finished\n" * 2


@pytest.mark.slow
def test_no_thread_is_left_stopped_when_one_starts_as_another_ends(host):
    result = host.run(f"timeout -s KILL 100 {WATCH} depth -- moving relay 300")
    assert values(result.records()) == [6] * 300


def test_ignored_signals_do_not_keep_a_call_from_timing_out(host):
    result = host.run(f"timeout -s KILL 100 {WATCH} depth -o hits -- moving timeouts 1")
    assert result.out == "0 0 1\n" * 2 + "-1 11 1\n" * 2


def test_the_copy_of_a_block_in_a_child_is_no_use_after_free(host):
    block = f"alloc(moving.c:{line_of('the forked allocation')})"
    result = host.run(f"{WATCH} '{block}+24' -- moving forked 1")
    assert values(result.records()) == [1]
    assert "which allocated the block, is watched" in result.err


def test_a_move_that_the_end_of_the_program_overtakes_is_reported(host):
    result = host.run(f"{WATCH} 'account->balance' -- moving unheld 1")
    assert "may be missing" in result.err and "all the time" not in result.err


@pytest.mark.slow
def test_too_many_threads_for_the_limit_of_open_files(host):
    # Root would raise the limit.
    limited = "setpriv --bounding-set -sys_resource" if os.geteuid() == 0 else ""
    result = host.run(f"ulimit -n 256; {limited} {WATCH} depth -- moving crowd 300; echo $?")
    assert "ulimit -Hn" in result.err and "no hits" not in result.err


def test_stop_leaves_the_process_to_a_debugger(host):
    result = host.run(f"""
        hold moving moves 5 wait
        attach {WATCH} 'account->balance' --filter 'value == 3' --stop -p $target
        release; wait $profiler
        eventually grep -q '^State:.T' /proc/$target/status
        grep -q 'TracerPid:.0' /proc/$target/status || exit
        kill -CONT $target; wait $target""")
    assert values(result.records()) == [3]


REFUSALS = {
    "account->balanse": "did you mean 'balance'?",
    "account->next->next->next->balance":
        "takes 5 debug registers (the pointers that lead to account->next->next->next->balance: 4",
    "*account->rate": "is not a pointer",
    "untyped->balance": "give a type",
    "((struct acount *)untyped)->rate": "did you mean 'account'?",
    "(long)untyped": "a cast must be to a pointer",
    "(account->rate": "a parenthesis is not closed",
    "numbers[-1]": "needs an index of 0 or more",
    "0x1000->rate": "an address has no type of its own",
    "alloc(moving.c:9)->rate": "a block has no type of its own",
    "alloc(moving.c:x)": "as in 'alloc(main.c:42)'",
    "((struct account *)alloc(moving.c:9))->next->rate": "use two separate runs",
}


@pytest.mark.slow
def test_a_path_that_cannot_be_followed_is_explained(sanitized):
    result = sanitized.run("".join(f"""
        memprof bp-watch '{path}' -- moving moves 1; echo $?""" for path in REFUSALS))
    assert result.out == "2\n" * len(REFUSALS)
    for note, words in zip(result.notes, REFUSALS.values(), strict=True):
        assert words in note


def test_on_arm64_no_thread_is_held_and_each_move_says_so(arm64):
    result = arm64.run(f"""
        hold moving blocked 1
        attach {WATCH} 'account->balance' -o hits -p $target
        release; await_ready; eventually grep -q move hits
        release; wait $profiler; cat hits
        part locals; {WATCH} depth -- moving locals 2
        part freed; {WATCH} '{BLOCK}+24' -- moving freed 1""")
    assert values(result.records()) == [1]
    assert {move["unwatched"] for move in of_kind(result.records(), "move")} == {"all threads"}
    assert Counter(values(result.records("locals"))) == {6: 9, 7: 8}
    assert [(hit["value"], hit["block"]) for hit in of_kind(result.records("freed"), "write")] == [
        (1, "live"), (2, "live"), (3, "freed"), (4, "reused")]


def test_linux_5_10_follows_pointers_and_refuses_a_block(linux_5_10):
    result = linux_5_10.run(f"""
        {WATCH} 'account->balance' -- moving threads 5
        memprof bp-watch '{BLOCK}' -- moving freed 1""", status=1)
    assert values(result.records()) == list(range(1, 41))
    assert "watching a block needs Linux 5.13" in result.notes[-1]
