"""snapshot: the copy and its safety, cores, leaks, saved files and growth."""

import re
import struct
import subprocess
from itertools import accumulate

import pytest

from machines import TESTS

PLANTED = "set -e; hold snapped planted 1000 list\n"
SNAP = "memprof snapshot --format json"
ENTRY_BYTES = 24 + 1000
TOTALS = ["live_bytes", "live_count", "leaked_bytes", "leaked_count", "free_bytes"]


def rows(result, kind, part=None):
    return [row for row in result.records(part) if row["event"] == f"snapshot-{kind}"]


def totals(result, part=None):
    summary, = rows(result, "summary", part)
    assert summary["problems"] == 0
    return [summary[name] for name in TOTALS]


def check_planted(result, part=None):
    first = rows(result, "holder", part)[0]
    assert (first["root"], first["bytes"], first["count"]) == ("cache", 1000 * ENTRY_BYTES, 2000)
    live_bytes, live_count, *leaked, _ = totals(result, part)
    assert leaked == [1000 * ENTRY_BYTES, 2000]
    assert [sum(row[name] for row in rows(result, "type", part))
            for name in ("bytes", "count")] == [live_bytes, live_count]
    assert sum(row["own_bytes"] for row in rows(result, "holder", part)) == live_bytes - leaked[0]
    assert [row["count"] for row in rows(result, "leak", part) if row["kind"] == "direct"] == [1]


def test_a_running_process(any_architecture):
    result = any_architecture.run(PLANTED + f"{SNAP} -p $target; release; wait $target")
    check_planted(result)
    assert rows(result, "summary")[0]["pause_ns"] > 0


def test_the_text_and_the_flame_graph(host):
    result = host.run(PLANTED + """memprof snapshot -p $target
        part graph; memprof snapshot -p $target --flame-graph out.folded >&2; cat out.folded""")
    lines = result.part().splitlines()
    assert re.fullmatch(r"snapped \(\d+\): 1.95M in \d+ blocks; paused for \S+", lines[0])
    assert re.match(r" +\d+K  cache.entries -> entry.body .* snapped.c:\d+$", lines[1])
    assert "977K  unreachable: 1,000 blocks of 1,000 bytes" in result.out
    assert re.search(r"^snapped;cache.entries;entry.body 1000000$", result.part("graph"), re.M)


def test_an_ordinary_user_and_a_deleted_program(host):
    check_planted(host.run(f"""set -e; cp "$(command -v snapped)" upgraded
        user='setpriv --reuid 65534 --regid 65534 --clear-groups'
        hold $user ./upgraded planted 1000 list; rm upgraded
        [ "$(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null || echo 0)" = 0 ] || user=
        $user {SNAP} -p $target"""))


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["blocks", "list", "cycles", "tree", "threads"])
def test_leaks_are_those_of_valgrind(host, shape):
    result = host.run(f"""set -e; hold snapped planted 8 {shape}; {SNAP} -p $target --leaks
        valgrind --leak-check=summary snapped planted 8 {shape} </dev/null >/dev/null""")
    for kind, word in ("direct", "definitely"), ("indirect", "indirectly"):
        theirs = re.search(word + r" lost: ([\d,]+) bytes in ([\d,]+)", result.err).groups()
        assert [result.total(name, event="snapshot-leak", kind=kind) for name in ("bytes", "count")
                ] == [int(number.replace(",", "")) for number in theirs]
    assert rows(result, "leak")


def test_a_leak_is_not_named_after_a_type_that_few_blocks_of_its_size_have(host):
    result = host.run(f"hold snapped planted 10 untyped; {SNAP} -p $target --leaks")
    assert [(row["type"], row["count"]) for row in rows(result, "leak")] == [("[24 bytes]", 10)]


def test_pages_stay_shared_with_a_child(machine):
    result = machine.run(f"""set -e; hold snapped forked 20000
        {SNAP} -p $target --summary --max-pause 60
        part smaps; cat /proc/$target/smaps_rollup""")
    assert totals(result)[0] >= 20000 * ENTRY_BYTES
    assert int(re.search(r"Private_Dirty: +(\d+)", result.part("smaps"))[1]) < 1000


def test_swapped_pages_stay_in_swap(cgroup_v2):
    result = cgroup_v2.run(f"""set -e; hold snapped swapped 600
        grep VmSwap /proc/$target/status >before; {SNAP} -p $target --summary
        grep VmSwap /proc/$target/status | diff before - >&2; release; wait""")
    summary, = rows(result, "summary")
    assert summary["unread_bytes"] > 1 << 20 and summary["leaked_bytes"] is None
    assert "is in swap" in rows(result, "problem")[0]["text"]


def test_a_copy_must_fit_in_the_cgroup_of_memprof(cgroup_v2):
    result = cgroup_v2.run("""new_cgroup a 100; hold in_cgroup a snapped planted 60000
        (in_cgroup a memprof snapshot -p $target); echo $?; release; wait $target""")
    assert result.out == "1\n" and "--max-memory" in result.err


def test_a_refused_pause_is_a_record(host):
    result = host.run(f"hold snapped planted 1000; {SNAP} -p $target --max-pause 1ns", status=1)
    refusal, = result.records()
    assert refusal["event"] == "snapshot-refusal" and refusal["pause_ns"] == 0
    assert f"--max-pause {refusal['needed_pause_ns'] // 10 ** 9}s" in result.err


def test_limits_name_their_options(sanitized):
    result = sanitized.run("""hold snapped planted 10000
        for limit in '--max-pause 10us' '--max-memory 1M'; do
            memprof snapshot -p $target $limit && exit 1
        done; release; wait $target""")
    pause, memory = result.notes
    assert re.search(r"would pause the process for about .* --max-pause \d+s to allow", pause)
    assert re.search(r"the copy needs .* --max-memory \d+M to allow", memory)


@pytest.mark.slow
def test_the_process_goes_on_if_memprof_is_killed(host):
    host.run("""set -e; hold snapped planted 100000
        memprof snapshot -p $target -i 1 >/dev/null 3>&- 4<&- & profiler=$!
        until has_line 'State:?t*' /proc/$target/status; do :; done
        kill -KILL $profiler; release; wait $target""")


@pytest.mark.slow
def test_a_busy_process_is_counted_right(host):
    result = host.run(f"""set -e; hold snapped churns 500
        for _ in $(seq 10); do {SNAP} -p $target --summary; done; release; wait $target""")
    assert len(rows(result, "summary")) == 10
    for row in rows(result, "summary"):
        # The table and each thread's own block come on top. malloc() may be halfway.
        assert row["problems"] or abs(row["live_count"] - 2005) <= 12


def test_a_thread_inside_malloc_is_a_note_and_no_partial_result(sanitized):
    result = sanitized.run(f"""set -e; hold snapped locked 1000; {SNAP} -p $target
        part text; memprof snapshot -p $target; release; wait $target""")
    assert totals(result)[2:4] == [0, 0] and "partial" not in result.part("text").lower()
    assert "a thread was inside malloc()" in result.notes[0]


@pytest.mark.slow
def test_chunks_that_are_being_merged_are_no_leaks(host):
    result = host.run(f"""set -e; hold snapped merges 100000
        for _ in $(seq 6); do {SNAP} -p $target --summary; done; release""")
    assert len(rows(result, "summary")) == 6
    assert all(row["problems"] or row["leaked_count"] <= 8 for row in rows(result, "summary"))


def test_a_stopped_process_does_not_run(host):
    result = host.run(f"""set -e; hold snapped churns 500; kill -STOP $target
        for task in /proc/$target/task/*; do eventually has_line 'State:?T*' $task/status; done
        for _ in 1 2 3; do {SNAP} -p $target --summary; done
        eventually has_line 'State:?T*' /proc/$target/status
        kill -CONT $target; release; wait $target""")
    first, *others = [[row[name] for name in TOTALS] for row in rows(result, "summary")]
    assert others == [first, first]


@pytest.mark.slow
def test_cores(sanitized):
    result = sanitized.run(f"""set -e; cp "$(command -v snapped)" program
        hold ./program planted 1000 list; {SNAP} -p $target
        gcore $target >&2; mv core.$target core; xz -0 -k core; zstd -q core
        for name in core core.xz core.zst; do part $name; {SNAP} --core $name; done
        part pipe; cat core | {SNAP} --core /dev/stdin
        mv program moved; part moved; {SNAP} --core core --exe moved
        part wrong; {SNAP} --core core --exe "$(command -v workload)"
        mkdir -p "root$PWD"; mv moved "root$PWD/program"; ln -s /usr /lib root
        part symfs; {SNAP} --core core --symfs root""")
    for part in "core", "core.xz", "core.zst", "pipe", "moved", "symfs":
        check_planted(result, part)
        assert totals(result, part) == totals(result)
    assert rows(result, "summary", "core")[0]["pause_ns"] is None
    assert totals(result, "wrong") == totals(result) and "is a different build" in result.err


def cut_from_core(core, start, end):
    """Moves the contents of the segments in a range of addresses beyond the end of the file."""
    data = bytearray(core.read_bytes())
    first, count = struct.unpack_from("<Q16xH", data, 32)
    for header in range(first, first + 56 * count, 56):
        if start <= struct.unpack_from("<Q", data, header + 16)[0] < end:
            struct.pack_into("<Q", data, header + 8, 1 << 40)
    core.write_bytes(data)


@pytest.mark.slow
def test_a_core_without_the_state_of_malloc(sanitized, tmp_path):
    core = tmp_path / "core"
    whole = sanitized.run(f"""set -e; hold snapped planted 1000 threads; {SNAP} -p $target
        gcore $target >&2; mv core.$target {core}
        part maps; grep 'rw.*libc.so' /proc/$target/maps""")
    cut_from_core(core, *(int(end, 16) for end in whole.part("maps").split()[0].split("-")))
    result = sanitized.run(f"{SNAP} --core {core}")
    summary, = rows(result, "summary")
    assert [summary["live_bytes"], summary["live_count"]] == totals(whole)[:2]
    assert summary["leaked_bytes"] is None and "malloc() was not read" in result.err
    assert rows(result, "holder")[0]["bytes"] == 1000 * ENTRY_BYTES


@pytest.mark.parametrize("guest", ["amd64", "arm64"])
def test_a_core_of_the_kernel(request, guest):
    result = request.getfixturevalue(guest).run(f"""ulimit -c unlimited
        hold snapped planted 1000 list; kill -SEGV $target; wait $target; set -e
        {SNAP} --core core; head -c 1500000 core >shorter; part shorter; {SNAP} --core shorter
        head -c $(($(wc -c <core) - 100000)) core >short; part short; {SNAP} --core short""")
    check_planted(result)
    assert rows(result, "summary", "short")[0]["leaked_bytes"] is None
    assert "state of glibc's malloc() was not read" in result.part("shorter")
    assert 0 < rows(result, "summary", "shorter")[0]["live_bytes"] < 1500000
    assert "the core was cut short" in rows(result, "problem", "short")[0]["text"]


@pytest.mark.parametrize("command, message", [
    ("--core /bin/sh", "it is not a core file"),
    ("--core /dev/null", "it is not a core file"),
    ("--core /dev/zero", "it is not a core file"),
    ("--core .", "Is a directory"),
    ("--load /bin/sh", "give a core file to --core"),
    ("--load /dev/null", "is not a file that 'memprof snapshot --save' wrote"),
    (f"--load {TESTS}/stored/2/ends.heap", "is a heap recording"),
    ("--load x --growth", "give the earlier one with --compare"),
    ("-- true", "such as -i 10s"),
])
def test_mistakes(sanitized, command, message):
    result = sanitized.run(f"memprof snapshot {command}", status=None)
    assert result.status and message in result.err


def numbers(data):
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7f) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def read_graph(data):
    """As Documentation/formats.md describes it."""
    magic, version, results_size, nr_blocks = struct.unpack_from("<8sIIQ", data)
    assert (magic, version) == (b"\x89MPSNAP\n", 1)
    stream = numbers(subprocess.check_output(["zstd", "-dc"], input=data[24 + results_size:]))
    for index in range(nr_blocks):
        _, size, holder, _, flags = (next(stream) for _ in range(5))
        steps = [next(stream) for _ in range(flags >> 1)]
        targets = [index + offset for offset in accumulate(n >> 1 ^ -(n & 1) for n in steps)]
        yield size, holder, flags & 1, targets
    assert next(stream, None) is None


def test_a_saved_snapshot(sanitized, tmp_path):
    saved = tmp_path / "saved"
    result = sanitized.run(PLANTED + f"""{SNAP} -p $target --save {saved}
        part loaded; {SNAP} --load {saved}
        head -c 100 {saved} >short; ! memprof snapshot --load short""")
    assert ([row["fields"] for row in result.records("loaded")]
            == [row["fields"] for row in result.records()])
    assert "short is cut short or damaged" in result.err and saved.stat().st_mode & 0o777 == 0o600
    data = saved.read_bytes()
    assert b"swordfish" not in subprocess.check_output(["zstd", "-dc"], input=data[24:])
    blocks = list(read_graph(data))
    reached, waiting = set(), [index for index, block in enumerate(blocks) if block[2]]
    while waiting:
        index = waiting.pop()
        waiting += [] if index in reached else blocks[index][3]
        reached.add(index)
    assert reached == {index for index, block in enumerate(blocks) if block[1]}
    assert sum(block[0] for block in blocks if not block[1]) == 1000 * ENTRY_BYTES


def test_a_stored_snapshot(anyone):
    """It is of "snapped planted 1000 list"."""
    check_planted(anyone.run(f"{SNAP} --load '{TESTS}'/stored/1/planted.snapshot"))


def check_growth(result, part):
    leader = rows(result, "growth", part)[0]
    assert leader["path"] == "cache.entries -> entry.body"
    assert leader["bytes"] == 1000 * leader["count"] > 0


@pytest.mark.slow
def test_growth_is_traced_to_its_line(sanitized):
    result = sanitized.run(f"""set -e; hold snapped grows 100; {SNAP} -p $target --save old
        part live; {SNAP} -p $target --growth -i 1s --watch 60
        part mixed; {SNAP} -p $target --compare old --save new --watch 60
        part saved; {SNAP} --load new --compare old""")
    for part in "live", "mixed", "saved":
        check_growth(result, part)
    for part in "live", "mixed":
        insertion, = rows(result, "insertion", part)
        assert insertion["root"] == "cache"
        assert [frame["function"] for frame in insertion["stack"][:2]] == [
            "insert_entry", "keep_inserting"]


@pytest.mark.slow
def test_an_ordinary_user_sees_insertions_whose_values_are_unknown(host):
    result = host.run(f"""set -e; user='setpriv --reuid 65534 --regid 65534 --clear-groups'
        [ "$(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null || echo 0)" = 0 ] &&
            [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 2 ] || user=
        hold $user snapped grows 100
        $user {SNAP} -p $target --growth -i 1s --watch 60""")
    assert rows(result, "insertion")[0]["stack"][0]["function"] == "insert_entry"


def test_leaks_that_grew_are_named(host):
    result = host.run(f"""set -e; hold snapped planted 1500 list
        memprof snapshot -p $target --watch 0 --compare '{TESTS}'/stored/1/planted.snapshot""")
    assert "+488K  unreachable: 500 blocks of 1,000 bytes" in result.out


def test_a_line_of_several_holders_counts_all_their_blocks(host):
    result = host.run("hold snapped many 8000; memprof snapshot -p $target")
    counts = re.findall(r"table.*?  (\d+) blocks", result.out)
    assert sum(map(int, counts)) == pytest.approx(8001, rel=0.1)


def test_as_the_source_of_another_profiler(host):
    result = host.run(PLANTED + """memprof expr -e 'snapshot/--leaks/' 'bytes / count' -p $target \\
        --format json""")
    assert [row["value"] for row in result.records()] == [1000, 24, 24]
