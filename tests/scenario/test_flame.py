"""--flame-graph on real programs."""

import re

import pytest

from flames import pprof, read_folded, read_pprof, read_svg
from machines import TESTS

FAULTS = "memprof trace -e exceptions:page_fault_user -g"
# Threads that each seek ten times, with names as printf(1) reads them and as they are shown.
NAMES = {"a;b": "a;b", "x\\ny": "x\\ny", "\\377": "\\xff", "</script>": "</script>", "]]>": "]]>"}


def under(function, weights):
    return sum(weight for stack, weight in weights.items() if function in stack)


def test_folded(sanitized):
    result = sanitized.run(f"{FAULTS} --flame-graph f -- workload faults 5000 >/dev/null\n"
                           "cat f.folded")
    weights = read_folded(result.out)
    assert under("touch_pages", weights) == 5000
    assert {stack[0] for stack in weights} == {"workload"}


def test_a_few_light_stacks_that_are_cut_get_no_note(sanitized):
    """Most distinct stacks are the loader's, which are cut, but they weigh almost nothing."""
    result = sanitized.run(f"{FAULTS} --flame-graph f -- workload faults 5000 >/dev/null\n"
                           "cat f.folded")
    assert under("[cut]", read_folded(result.out)) < 1000
    assert "--user-callchain=dwarf" not in result.err


def test_svg_keeps_thread_names(sanitized):
    names = " ".join(f"\"$(printf '{name}')\"" for name in NAMES)
    result = sanitized.run("memprof trace -e syscalls:sys_enter_lseek -g --flame-graph f.svg -- "
                           f"threads named 10 {names} >/dev/null; cat f.svg")
    weights = read_svg(result.out)
    for name in NAMES.values():
        assert sum(weight for stack, weight in weights.items() if stack[0] == name) == 10


def test_the_svg_names_the_program_and_its_total(sanitized):
    result = sanitized.run("""
        memprof page-faults -g --flame-graph a.svg -- ls >/dev/null
        memprof heap --peak --save r.heap --flame-graph b.svg -- ls >/dev/null
        memprof heap --load r.heap --allocations --flame-graph c.svg >/dev/null
        grep -h -m 1 '<title>' a.svg b.svg c.svg
        grep -ho 'id="period">[^<]*' b.svg c.svg""")
    *titles, live, loaded = result.out.splitlines()
    assert titles == [f"<title>ls: {meaning}</title>" for meaning in [
        "page faults", "memory in use at the peak", "all memory allocated, freed or not"]]
    assert " s, from 2" in live and live.endswith("heap and mappings are added up.")
    assert loaded == 'id="period">'


def test_pprof_blames_the_line(sanitized, tmp_path):
    path = tmp_path / "f.pb.gz"
    sanitized.run(f"{FAULTS} --user-callchain=dwarf,1024 --flame-graph {path} -- "
                  "workload faults 2000")
    assert under("touch_pages", read_pprof(path)) == 2000
    top = pprof(path, "-top", "-lines")
    file, line = re.search(r" 2000 +\S+%  touch_pages \S*/(\S+):(\d+)$", top, re.M).groups()
    assert "] = " in (TESTS / "workloads" / file).read_text().splitlines()[int(line) - 1]
    assert top.startswith("File: workload\n")


@pytest.mark.parametrize("ending", ["folded", "pb.gz"])
def test_slices_outlast_a_kill(host, tmp_path, ending):
    """fault_pages() unmaps once, and again when that slice has been written."""
    host.run(f"""
        has_slices() {{ [ "$(zcat -f {tmp_path}/*.{ending} | grep -ac fault_pages)" -ge "$1" ]; }}
        mkfifo go
        memprof trace -e syscalls:sys_enter_munmap --user-callchain=dwarf -i 50 \
            --flame-graph {tmp_path}/f.{ending} -- \
            sh -c 'for round in 1 2; do workload faults 1000; read -r _ <go; done' &
        eventually has_slices 1
        exec 5>go; echo >&5
        eventually has_slices 2
        kill -KILL $!""")
    slices = []
    for path in tmp_path.glob(f"*.{ending}"):
        weights = read_pprof(path) if ending == "pb.gz" else read_folded(path.read_text())
        slices += [((path, stack[0]), weight) for stack, weight in weights.items()
                   if "fault_pages" in stack]
    assert list(dict(slices).values()) == [1, 1]


def test_mistakes_leave_the_earlier_result(sanitized):
    result = sanitized.run(f"""
        echo earlier >f.svg
        {FAULTS} --flame-graph f.png -- touch ran; echo $?
        {FAULTS} --flame-graph missing/f.svg -- touch ran; echo $?
        {FAULTS} --flame-graph f.svg -- ./no-such-program 2>/dev/null
        ls; cat f.svg""")
    assert result.out.split() == ["2", "1", "f.svg", "earlier"]
    assert ".folded, .svg or .pb.gz" in result.notes[0] and "'missing/f.svg'" in result.notes[1]


def test_a_full_disk_leaves_the_earlier_result(sanitized):
    result = sanitized.run(f"""
        mkdir small
        unshare -m sh -c 'mount -t tmpfs -o size=8k none small && echo earlier >small/f.svg
            {FAULTS} --flame-graph small/f.svg -- true >/dev/null; echo $?; ls small; cat small/*'
        """)
    assert result.out.split() == ["1", "f.svg", "earlier"]
    assert "small/f.svg: No space left on device; free some disk space" in result.notes[0]


def test_top_weighs_stacks_by_what_it_ranks(sanitized):
    result = sanitized.run("""for ending in folded svg; do
            memprof top -e 'heap/action=="alloc"/top-by=size/' --flame-graph f.$ending \\
                -o /dev/null -- heaps mallocs 5000
        done; cat f.folded; part svg; cat f.svg""")
    assert under("leak_here", read_folded(result.part())) == 5000
    assert '"unit":"bytes"' in result.part("svg").replace("&#34;", '"')
