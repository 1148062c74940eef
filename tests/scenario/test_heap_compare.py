"""heap --compare and --fail-above, on two versions of a program whose changes are known."""

import csv
import os
import re
import tempfile
from xml.etree import ElementTree

import pytest

from machines import TESTS

SOURCES = TESTS / "workloads" / "heaps"
COMPARE = "memprof heap --load new.heap --compare old.heap"
CHANGES = {"fill_cache": (1200000, 1300000), "open_sessions": (0, 70000), "open_files": (20000, 0)}


@pytest.fixture(scope="module")
def run(sanitized):
    """Runs a script beside old.heap and new.heap, of builds that differ in all that they can."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        sanitized.run(f"""set -e; cd {folder}; mkdir moved; cp {SOURCES}/versions.c moved/app.c
            cc -O0 -g -no-pie -o old {SOURCES}/versions.c
            cc -O2 -g -DNEW -o new moved/app.c; cc -O2 -DNEW -o bare moved/app.c
            for name in old new bare; do memprof heap --save $name.heap -- ./$name 1000; done""")
        yield lambda script, status=0: sanitized.run(f"""cp -r {folder}/* .; ulimit -c 0
            record() {{ memprof heap -o /dev/null --save "$@" 2>/dev/null; }}
            {script}""", status)


def rows_of(result, event="heap-change", part=None):
    return [row for row in result.records(part) if row["event"] == event]


def changed(rows):
    return {row["stack"][0]["function"].split(".")[0]: (row["old_bytes"], row["new_bytes"])
            for row in rows if row["change_bytes"]}


@pytest.mark.parametrize("build, matches", [("new", {"same"}), ("bare", {"same", "similar"})])
@pytest.mark.parametrize("report", ["", "--leaks", "--allocations", "--growth --from 0"])
def test_only_real_changes_show(run, build, matches, report):
    result = run(f"memprof heap --load {build}.heap --compare old.heap {report} --format json")
    rows = rows_of(result)
    assert list(changed(rows).items()) == list(CHANGES.items())
    assert [row["match"] for row in rows[:3]] == ["same", "new", "gone"]
    assert {row["match"] for row in rows[3:]} == matches
    assert sorted(row["new_bytes"] for row in rows[3:]) == [10000, 40000]
    total, = rows_of(result, "heap-change-total")
    assert (total["old_bytes"], total["new_bytes"], total["estimated"]) == (1270000, 1420000, False)
    assert not result.notes


def test_each_format_has_the_changes(run):
    result = run(f"""set -e; {COMPARE} --top 2; part csv; {COMPARE} --format csv
        part folded; {COMPARE} --flame-graph - --wrappers xmalloc
        part svg; {COMPARE} --flame-graph a.svg -o /dev/null; cat a.svg""")
    lines = (SOURCES / "versions.c").read_text().splitlines()
    grows = next(i for i, line in enumerate(lines) if "/* grows */" in line)
    assert result.part().splitlines()[4:7] == [
        "Change in the peak of the heap: +150,000 bytes (+11.8%) from 1,270,000 to 1,420,000",
        "  +100,000 bytes and 0 blocks, from 1,200,000 to 1,300,000 bytes",
        f"      fill_cache app.c:{499 + grows - lines.index('#line 500')}"]
    assert "and 1 more; --top" in result.part() and "2 call sites did not change" in result.part()
    assert {row["stack"]: int(row["change_bytes"]) for row in
            csv.DictReader(result.part("csv").splitlines())}["main;open_files"] == -20000
    assert result.part("folded").splitlines() == [
        "new;main;fill_cache 1200000 1300000", "new;main;open_files 20000 0",
        "new;main;open_sessions 0 70000", "new;main;read_names 10000 10000",
        "new;main;read_names;add_name 40000 40000"]
    boxes = {box[0].text.split("\n")[0]: (box[0].text.split("\n")[1], box[1].get("fill"))
             for box in ElementTree.fromstring(result.part("svg")).find(".//*[@id='boxes']")}
    assert boxes["open_sessions"] == ("+70,000 bytes, from 0 to 70,000", "#f0604d")
    assert boxes["open_files"] == ("-20,000 bytes (-100.0%), from 20,000 to 0", "#4f9bea")
    assert boxes["read_names"][1] == "#dde2e8"


@pytest.mark.slow
def test_cxx_at_two_levels_of_optimization(sanitized):
    result = sanitized.run(f"""set -e; g++ -g -o old {SOURCES}/catalog.cc
        clang++ -O2 -o new {SOURCES}/catalog.cc
        memprof heap --save old.heap -o /dev/null -- ./old 100
        memprof heap --save new.heap -o /dev/null -- ./new 110; {COMPARE} --leaks --format json""")
    row, = [row for row in rows_of(result) if row["change_bytes"]]
    assert (row["change_count"], row["old_count"]) == (20, 200) and row["percent"] == 10


def test_suppressions_apply_to_both_sides(run):
    result = run(f"echo 'leak:open_*' >known; {COMPARE} --suppressions known --format json")
    assert changed(rows_of(result)) == {"fill_cache": CHANGES["fill_cache"]}


def test_processes_are_added_up_by_program(run):
    result = run(f"""cp old helper; record old.heap -- sh -c './helper 7; ./old 1000 fork; true'
        record new.heap -- sh -c './new 1000 fork; ./helper 7; true'
        {COMPARE} --leaks --format json --filter 'comm != "sh"'; part text; {COMPARE}""")
    assert changed(rows_of(result)) == {
        name: (3 * old, 3 * new) for name, (old, new) in CHANGES.items()}
    assert [(row["comm"], row["change_bytes"]) for row in rows_of(result, "heap-change-program")
            ] == [("new", 450000), ("helper", 0)]
    assert "new, compared with old: the sum of 3 old and of 3 new processes" in result.part("text")
    assert "All programs" in result.part("text")


@pytest.mark.parametrize("options, gate", [
    ("--fail-above 11.8", "rose"), ("--fail-above 11.9%", "passed"),
    ("--fail-above 9 --filter 'match == \"same\"' -N 1", "passed")])
def test_the_gate(run, options, gate):
    result = run(f"""{COMPARE} {options} --format json --flame-graph a.folded; status=$?
        part graph; cat a.folded; exit $status""", status=int(gate == "rose"))
    assert rows_of(result, "heap-change-total")[0]["gate"] == gate and result.part("graph")
    assert result.notes == ["--fail-above 11.8: the peak of the heap rose by more than 11.8% from "
                            "'old.heap' to 'new.heap'"] * (gate == "rose")


@pytest.mark.parametrize("script, reason", [
    ("record new.heap -- ./new 1 abort", "new was ended by signal 6 (Aborted) in 'new.heap'"),
    ("record old.heap -- ./old 9000 abort", "was ended by signal 6 (Aborted) in 'old.heap'"),
    ("record new.heap -- ./new 1 fail", "new exited with status 3 in 'new.heap'"),
    ("record old.heap -- sh -c './old 1; true'; record new.heap -- sh -c 'true'",
     "old allocated in 'old.heap', but no allocation of it was seen in 'new.heap'"),
    (f"cc -static -s -o alone {SOURCES}/versions.c;"
     "record new.heap -- sh -c './new 1; ./alone 1; :'",
     "'new.heap' lacks the heap of a process"),
    ("record new.heap --sample 1K -- ./new 1", "the recordings differ in --sample"),
    ("record old.heap --sample 512K -- heaps resident 40 touched; cp old.heap new.heap",
     "the sampling error is too large")])
def test_the_gate_fails_without_the_data(run, script, reason):
    result = run(f"{script} >/dev/null; {COMPARE} --fail-above 1", status=1)
    assert result.notes[-1].startswith("--fail-above cannot check the peak of the heap")
    assert reason in result.notes[-1] and "Change in the peak" in result.out


def recording(*records):
    """A file whose Zstandard frame is one raw block."""
    body = b"".join(map(bytes, records)) + b"\0"
    data = (b"\x89MPHEAP\n\2\0\0\0\x28\xb5\x2f\xfd\0\0" +
            (len(body) << 3 | 1).to_bytes(3, "little") + body)
    return "printf '" + "".join(f"\\{byte:03o}" for byte in data) + "'"


# The process "a" allocates 100 bytes.
START = [[1, 1, ord("a")], [3, 0, 0], [4, 2, 9, 1, 0, 1], [5, 0, 9], [0x20, 2, 32, 100, 0]]


@pytest.mark.parametrize("side", ["old", "new"])
def test_the_gate_fails_on_a_cut_recording(sanitized, side):
    result = sanitized.run(f"""{recording(*START, [7, 0, 0, 0])} | tee old.heap >new.heap
        truncate -s -3 {side}.heap; {COMPARE} --fail-above 5""", status=1)
    assert f"cannot check the peak of the heap: '{side}.heap' is cut short" in result.notes[-1]
    assert "from 100 to 100" in result.out


@pytest.mark.parametrize("tail, reason", [
    ([[7, 0, 0, 0]], None),
    ([[8, 0, 0, 5], [7, 0, 0, 0]], "'new.heap' lost 5 events"),
    ([[7, 0, 0, 2]], "still running at the end of 'new.heap', but"),
    ([[7, 0, 0, 3, 9]], "ended by signal 9"),
    ([[7, 0, 0, 4]], "may have been killed")])
def test_the_gate_reads_how_a_recording_ends(sanitized, tail, reason):
    result = sanitized.run(f"""{recording(*START, [7, 0, 0, 0])} >old.heap
        {recording(*START, *tail)} >new.heap; {COMPARE} --flame-graph - && {COMPARE} --fail-above 0
        """, status=int(bool(reason)))
    assert "a 100 100\n" in result.out
    assert [reason in note for note in result.notes if "lost 5 events; the" not in note
            ] == [True, True] * bool(reason)


def test_the_gate_does_not_pass_a_span_that_was_not_recorded(run):
    result = run(f"{COMPARE} --growth --from 10000 --fail-above 5", status=1)
    assert "'old.heap' ends before --from" in result.err


def test_a_c_heap_that_was_not_seen_has_not_fallen(sanitized):
    # 50 bytes in the Go heap. The flags, 64 + 128, say that it has C code and no recorder.
    go = [[0x30, 0, 0, 0, 0, 2, 100, 0, 100, 0], [0x31, 0, 0, 0x80, 3, 2]]
    result = sanitized.run(f"""{recording(*START, [7, 0, 0, 0])} >old.heap
        {recording(*START[:-1], *go, [7, 0, 0, 0])} >new.heap
        {COMPARE} --filter 'pool == "heap"' --fail-above 5""", status=1)
    assert "the C code of a allocates is n/a in 'new.heap', but not" in result.err


def test_estimates_have_an_interval(run):
    result = run(f"""record old.heap --sample 4K -- ./old 50000
        record new.heap --sample 4K -- ./new 50000
        {COMPARE} --leaks --format json --fail-above 80 || exit 9
        part text; {COMPARE} --leaks --fail-above 30""", status=1)
    total, = rows_of(result, "heap-change-total")
    # The variance is 4,096 times the 34.5 million bytes of small blocks, and somewhat more.
    assert 700000 < total["error_bytes"] < 800000
    assert abs(total["change_bytes"] - 7500000) < 3 * total["error_bytes"]
    assert all(row["estimated"] for row in result.records())
    assert re.search(r"~\+[\d,]+ bytes \+/- [\d,]+ .* from ~[\d,]+ to ~", result.part("text"))
    assert "rose by more than 30%" in result.notes[0]


def test_a_recording_of_version_1(sanitized):
    result = sanitized.run(f"""cp {TESTS}/stored/1/mallocs.heap old.heap
        memprof heap --save new.heap -o /dev/null -- heaps mallocs 7000
        {COMPARE} --leaks --format json --fail-above 40""")
    assert changed(rows_of(result)) == {"leak_here": (5000, 7000)}


@pytest.mark.parametrize("command, status, message", [
    ("memprof heap --compare old.heap -- true", 2, "--compare needs two recordings"),
    ("memprof heap --load new.heap --fail-above 5", 2, "needs a recording to compare with"),
    (f"{COMPARE} --fail-on-leak", 2, "it checks one recording"),
    (f"{COMPARE} --rss", 2, "--rss cannot be used"),
    (f"{COMPARE} --flame-graph a.pb.gz", 2, "-diff_base"),
    (f"{COMPARE} --peak --leaks --flame-graph a.svg", 2, "draws one report"),
    (f"{COMPARE} -o old.heap", 2, "would overwrite"),
    (f"rm old.heap; {COMPARE}", 1, "old.heap"),
    (f"{recording()} >new.heap; {COMPARE}", 1, "it has no allocations"),
    (f"{COMPARE} --fail-above 5 --filter 'comm == \"typo\"'", 1, "nothing to check")])
def test_refusals(run, command, status, message):
    assert message in run(command, status).notes[-1]
