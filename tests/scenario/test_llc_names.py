"""llc-hotspot's names: fields in containers, the user's line, moved memory, and --layout."""

import csv
import io
import platform
import re
import shutil

import pytest

from machines import TESTS

CXX = TESTS / "workloads" / "names" / "containers.cc"
RUST = CXX.with_suffix(".rs")
TIMER = "memprof llc-hotspot --method timer"
OFTEN = "-F 3999"
JSON = f"{TIMER} --format json"
BASE, MIB = 0x200000000, 1 << 20


def line_of(source, comment):
    lines = source.read_text().splitlines()
    number, = [i for i, text in enumerate(lines, 1) if f"/* {comment} */" in text]
    return number


def by_field(*kinds):
    return "".join(f"part {kind}; {JSON} {OFTEN} --by field -- ./built {kind}\n"
                   for kind in kinds)


def check_names(result, kind, *wanted):
    """All of the names are there, and they have a good part of the samples at accesses."""
    rows = {row["name"].replace("long int", "long"): row for row in result.records(kind)}
    assert set(wanted) <= set(rows), result.part(kind)
    named = sum(rows[name]["samples"] for name in wanted)
    assert named > sum(row["samples"] for row in rows.values()) / 4, result.part(kind)
    assert not [name for name in rows if "_M_" in name]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.slow
def test_fields_in_containers_of_cxx(host, compiler):
    result = host.run(f"{compiler} -O2 -g {CXX} -o built\n" + by_field(
        "vector", "scan", "atomic", "member", "list", "pointers", "map", "unordered_map",
        "ordered"))
    check_names(result, "vector", "Order.price")
    check_names(result, "scan", "Order.price")
    check_names(result, "atomic", "Order.fills")
    check_names(result, "member", "Grid.cells[]")
    check_names(result, "list", "Order.price")
    check_names(result, "pointers", "Order.price",
                "[element of std::vector<std::unique_ptr<Order>>]")
    check_names(result, "ordered", "[links of std::map or std::set]")
    for kind, roles in ("map", "key links"), ("unordered_map", "key links buckets"):
        check_names(result, kind, "Order.price", *(
            f"[{role} of std::{kind}<long, Order>]" for role in roles.split()))


@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
@pytest.mark.slow
def test_fields_in_containers_of_rust(host):
    result = host.run(f"rustc -g -O {RUST} -o built\n" + by_field("vec", "boxes", "hash")
                      + f"part line; {JSON} --by line -- ./built hash")
    check_names(result, "vec", "Order.price")
    check_names(result, "boxes", "Order.price")
    check_names(result, "hash", "Order.price", "[key of HashMap<usize, containers::Order>]")
    assert result.records("line")[0]["name"] == f"containers.rs:{line_of(RUST, 'hash')}"


@pytest.mark.slow
def test_a_library_is_charged_to_the_line_that_calls_it(sanitized):
    result = sanitized.run(f"""g++ -O2 -g {CXX} -o built
        {TIMER} {OFTEN} --by line --record run.data -- ./built library
        part line; {JSON} --by line --input run.data
        part module; {JSON} --by module --input run.data
        part short; {TIMER} -- ./built unordered_map
        part version; g++ -dumpversion""")
    rows = {row["name"]: row for row in result.records("line")}
    sort, move = (rows[f"containers.cc:{line_of(CXX, name)}"] for name in ("sort", "move"))
    assert sort["function"] == move["function"] == "sort_and_move"
    assert sort["samples"] + move["samples"] > 0.5 * sum(row["samples"] for row in rows.values())
    assert re.search("memmove|memcpy|libc", move["callee"])
    assert "libc.so.6" in [row["name"] for row in result.records("module")]
    expected = rf"  in_map<\.\.\.> +containers.cc:{line_of(CXX, 'map')} "
    # gcc 14 does not record that the search was inlined, so the caller of in_map() is charged.
    if int(result.part("version")) >= 14:
        expected += r"|  fill_and_find<\.\.\.> +containers.cc:\d+ in in_map "
    assert re.search(expected, result.part("short"))


@pytest.mark.parametrize("compiler", ["g++ -gdwarf-4", "clang++"])
@pytest.mark.slow
def test_the_layout_of_a_structure(sanitized, compiler):
    replay = f"{TIMER} --input run.data --layout"
    result = sanitized.run(f"""{compiler} -O2 -g {CXX} -o built
        {TIMER} --record run.data -o live -- ./built vector
        part json; {replay} --format json --top 1
        part csv; {replay} --format csv --filter 'structure == "Order" && padding'
        part text; {replay}""")
    rows = result.records("json")
    assert {(row["structure"], row["structure_size"]) for row in rows} == {("Order", 160)}
    assert [[row[key] for key in "field offset size padding cache_line last_cache_line".split()]
            for row in rows] == [
        ["id", 0, 8, 0, 0, 0], ["stamp.kind", 8, 1, 7, 0, 0], ["stamp.time", 16, 8, 0, 0, 0],
        ["note", 24, 100, 4, 0, 1], ["price", 128, 8, 0, 2, 2], ["fills", 136, 4, 0, 2, 2],
        ["is_open|is_paid", 140, 1, 3, 2, 2], ["parts", 144, 16, 0, 2, 2]]
    assert rows[4]["share"] > 0.2 and rows[4]["type"] == "double"
    assert [row["field"] for row in csv.DictReader(io.StringIO(result.part("csv")))] == [
        "stamp.kind", "note", "is_open|is_paid"]
    assert "160 bytes, of which 14 are padding" in result.part("text")
    assert re.search(r" 0-1 +24 +100 +\+4 +note +char\[100\]", result.part("text"))


@pytest.mark.slow
def test_a_cached_structure_comes_after_one_that_misses(host, tmp_path):
    (tmp_path / "both.c").write_text("""
        struct small { unsigned next, unused; } smalls[64];
        struct large { unsigned long hot; char rest[120]; } larges[1 << 19];
        int main(void) {
            unsigned long x = 1, at = 0;
            for (int i = 0; i < 1 << 19; i++)
                larges[i].hot = smalls[i % 64].next = (i + 1) % 64;
            for (long i = 0; i < 200000000; i++)
                at = ((volatile struct small *)smalls)[at].next;
            for (long i = 0; i < 500000; i++)
                x = x * 6364136223846793005 + larges[x >> 45].hot + 1;
            return !(x + at);
        }""")
    rows = host.run(f"""gcc -O2 -g {tmp_path}/both.c -o both
        {JSON} {OFTEN} --layout --cache-size 1M -- ./both""").records()
    verdicts = {row["field"]: row["verdict"] for row in rows}
    assert (rows[0]["structure"], rows[0]["field"]) == ("large", "hot")
    assert [verdicts[name] for name in ("hot", "next")] == ["miss", "cached"]


def test_the_layout_of_a_global_with_exact_counts(sanitized, tmp_path):
    (tmp_path / "two.c").write_text("""
        struct { struct wide { char a, gap[65535], b, rest[65535]; } items[10]; } table;
        int main(void) {
            for (volatile struct wide *at = table.items + 1; at < table.items + 9; at++)
                at->a = at->b = 1;
        }""")
    command = "memprof llc-hotspot -e page-faults --layout --filter 'structure == \"wide\"'"
    result = sanitized.run(f"""gcc -O1 -g {tmp_path}/two.c -o two
        {command} --record run.data -- ./two; part json; {command} --input run.data --format json
        part refused; memprof llc-hotspot --layout --sharing -- true 2>&1 || echo status $?""")
    assert {row["field"]: row["samples"] for row in result.records("json")} == {
        "a": 8, "gap": 0, "b": 8, "rest": 0}
    assert "2 bytes in 2 cache lines. Side by side, they would fit in 1." in result.part()
    assert re.search("leave out --by, --sharing.*status 2", result.part("refused"), re.S)


@pytest.mark.slow
def test_a_layout_folds_unused_fields_and_says_what_it_leaves_out(sanitized, tmp_path):
    (tmp_path / "many.c").write_text(f"""
        struct many {{ char gap[65536], first, {", ".join(f"unused{i}" for i in range(40))};
                      union {{ char a, b; }} last; }} items[20];
        char plain[100 << 16];
        int main(void) {{
            for (volatile struct many *at = items + 1; at < items + 19; at++)
                at->first = 1;
            for (int i = 1; i < 100; i++)
                ((volatile char *)plain)[i << 16] = 1;
        }}""")
    command = "memprof llc-hotspot -e page-faults --layout"
    result = sanitized.run(f"""gcc -O1 -g {tmp_path}/many.c -o many
        {command} --record run.data -- ./many
        part whole; {command} --input run.data --top 100
        part stripped; strip many; {command} -- ./many""")
    assert re.search(r" 65537 +41 +\(41 fields with no samples\)", result.part())
    assert "The largest part of the other data is plain" in result.part()
    assert "unused39" in result.part("whole") and re.search("last +union", result.part("whole"))
    assert "many has no debug information" in result.part("stripped")


def test_moved_memory_has_its_own_mapping(sanitized):
    command = "memprof page-faults --format json --filter 'addr>>28 == 0x20'"
    result = sanitized.run(f"""{command} --record run.data -- remaps swap
        part replay; {command} --input run.data""")
    faults = result.records()
    page = faults[1]["addr"] - faults[0]["addr"]
    assert [(fault["mapping"].split("/")[-1], fault["offset"] // page) for fault in faults] == [
        *(("anonymous", i) for i in range(20)), *(("moved.dat", i + 1) for i in range(20))]
    assert result.part("replay") == result.part()


@pytest.mark.slow
def test_moved_memory_loses_a_files_name_for_an_ordinary_user_too(host):
    host.run(f"""
        as_user="setpriv --reuid 65534 --regid 65534 --clear-groups"
        [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 2 ] || as_user=
        cd "$(mktemp -d -p /tmp)"; chmod 777 .
        $as_user memprof page-faults --filter 'addr == {BASE}' -- remaps stay >faults &
        eventually grep -q mapping=anonymous faults && found=yes
        touch stop; wait; rm -r "$PWD"; test "$found" """)


def test_a_block_is_followed_through_realloc(sanitized):
    command = "memprof llc-hotspot -e page-faults --by object --format json"
    result = sanitized.run(f"{command} --heap -- remaps realloc; part plain\n"
                           f"{command} -- remaps realloc")
    line = line_of(TESTS / "workloads" / "remaps.c", "realloc")
    row = result.records()[0]
    assert row["name"] == f"[allocated in grow remaps.c:{line}]"
    anonymous = [row for row in result.records("plain") if row["name"].startswith("[anonymous")]
    assert sum(row["samples"] for row in anonymous) >= row["samples"] > 200


def test_an_offset_counts_from_the_start_in_its_name(sanitized):
    samples = sanitized.run("""memprof trace -e 'llc/-e page-faults/' --format json \\
        --filter 'address>>28 == 0x20' -- remaps merge""").records()
    assert {sample["address"] // MIB for sample in samples} == {BASE // MIB + i for i in range(3)}
    for sample in samples:
        start, = re.fullmatch(r"\[anonymous (\w+)\]", sample["object"]).groups()
        assert int(start, 16) + sample["offset"] == sample["address"]


@pytest.mark.slow
def test_code_to_which_clang_gives_no_line(host):
    result = host.run(f"""printf '%s\\n' 'volatile unsigned table[64];' '#line 0' \\
        'int main(void) {{ for (unsigned i = 0, n = 100000000; n--;) i = table[i]; }}' > merged.c
        clang++ -x c -w -O1 -g merged.c -o built
        {TIMER} --by line --top 1 --format json -- ./built""")
    assert [(row["name"], row["line"]) for row in result.records()] == [("merged.c:?", None)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the workload is x86 assembly")
@pytest.mark.slow
def test_a_load_before_a_place_that_other_code_rejoins(host):
    result = host.run(f"""gcc -O1 -g {CXX.with_name("rejoin.c")} -o built
        {JSON} --by function --top 1 -- ./built""")
    row, = result.records()
    assert row["name"] == "main" and row["share"] > 0.3
