"""memprof usage, for processes. test_usage.py is about mistakes on the command line."""

import re

import pytest

MIB = 1 << 20
USAGE = "memprof usage --format json"
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


def rows(result, part=None, event="usage"):
    return [row for row in result.records(part) if row["event"] == event]


def summaries(result, part=None):
    return rows(result, part, "usage-summary")


def sizes(result, part=None, field="bytes"):
    return {(row["kind"], row["name"].rsplit("/", 1)[-1]): row[field] for row in rows(result, part)}


def near(mib, tolerance=0.05):
    return pytest.approx(mib * MIB, rel=tolerance)


def kernel_figure(text, name):
    return int(re.search(rf"^{name}: +(\d+)", text, re.M)[1]) << 10


# The stacks lie just below another mapping, with which the kernel merges the first of them.
PLANTED = ("small 20 large 16 arenas 12 anonymous 24 stacks 8 mapped 9 read copied 6 written "
           "memfd 5 unmapped 7 shared 3 segment 2 zeros 40")
PARTS = {("heap", "[heap]"): 20, ("heap", "large blocks"): 16, ("heap", "arenas of threads"): 12,
         ("stack", "other threads"): 8, ("copy", "written"): 6, ("shmem", "memfd:ring"): 5,
         ("unmapped", "memfd:spool"): 7, ("shmem", "shared anonymous memory"): 3}
UNNAMED = ("anonymous", "mappings without a name")


def check_planted(result, part, anonymous):
    found = sizes(result, part)
    assert {key: found[key] for key in PARTS} == {key: near(mib) for key, mib in PARTS.items()}
    assert found[UNNAMED] == near(anonymous)
    assert [size for (_, name), size in found.items() if name == "read"] == [near(9)]
    assert [size for (_, name), size in found.items() if "System V" in name] == [near(2)]
    [summary] = summaries(result, part)
    assert sum(row["bytes"] for row in rows(result, part)) == summary["bytes"]
    assert summary["explained_bytes"] == summary["bytes"]
    return summary


def test_each_part_of_a_process(sanitized):
    result = sanitized.run(f"""
        hold hoard {PLANTED}
        {USAGE} -p $target
        part kernel; cat /proc/$target/smaps_rollup""")
    summary = check_planted(result, None, 24)
    for field, name in ("rss_bytes", "Rss"), ("pss_bytes", "Pss"), ("anonymous_bytes", "Anonymous"):
        assert summary[field] == pytest.approx(kernel_figure(result.part("kernel"), name), rel=0.02)


def test_a_mirrored_memfd_and_a_heap_between_guards(sanitized):
    found = sizes(sanitized.run(f"hold hoard mirrored 16 fenced 4; {USAGE} -p $target"))
    assert [found[kind, "memfd:two\nlines"] for kind in ("shmem", "unmapped")] == \
        [8 * MIB, 12 * MIB]
    assert found[UNNAMED] == near(4) and ("stack", "other threads") not in found


@pytest.mark.slow
def test_a_large_process_is_read_without_smaps(sanitized):
    result = sanitized.run(f"""
        hold {NOBODY} hoard {PLANTED} lazy 600
        part root; {USAGE} -p $target
        part user; {NOBODY} {USAGE} -p $target""")
    assert not check_planted(result, "root", 624)["unseen"]
    assert sizes(result, "root", "lazy_free_bytes")[UNNAMED] == near(600)
    assert sizes(result, "root", "sampled")[UNNAMED]
    assert "Only root" in check_planted(result, "user", 624)["unseen"]
    assert sizes(result, "user", "lazy_free_bytes")[UNNAMED] is None


def test_huge_and_lazily_freed_pages(host):
    result = host.run(f"""
        hold hoard huge 20 lazy 12
        {USAGE} -p $target
        part kernel; cat /proc/$target/smaps_rollup""")
    assert sizes(result, field="lazy_free_bytes")[UNNAMED] == near(12)
    assert sizes(result, field="huge_bytes")[UNNAMED] == \
        pytest.approx(kernel_figure(result.part("kernel"), "AnonHugePages"), abs=4 * MIB)


def test_what_forked_workers_share(sanitized):
    result = sanitized.run(f"""
        hold hoard large 40 workers 5
        {USAGE} -p $target --inherit
        part text; memprof usage -p $target""")
    *processes, family = summaries(result)
    assert [row["anonymous_bytes"] for row in processes] == [near(40)] + [near(45)] * 3
    assert (family["scope"], family["processes"]) == ("family", 4)
    assert family["shared_bytes"] == near(40) and family["anonymous_bytes"] == near(55)
    assert "add --inherit" in result.err


def test_growth_in_each_interval_of_a_nested_run(sanitized):
    result = sanitized.run("""
        hold hoard memfd 4 then small 10
        attach memprof trace -e 'usage/-i 20/' -p $target --format json -o out
        eventually grep -q usage-summary out
        release; await_ready
        count=$(grep -c usage-summary out)
        has_more() { [ "$(grep -c usage-summary out)" -gt $((count + 3)) ]; }
        eventually has_more; interrupt; cat out""")
    first, *later = summaries(result)
    assert first["growth_bytes"] is None and sum(row["growth_bytes"] for row in later) == near(10)
    assert sum(row["growth_bytes"] or 0 for row in rows(result) if row["kind"] == "heap") == \
        near(10)
    assert sum(row["name"] == "memfd:ring" for row in rows(result)) == len(later) + 1


def test_an_ordinary_user_gets_the_counters_of_a_foreign_process(host):
    result = host.run(f"hold hoard anonymous 30; {NOBODY} {USAGE} -p $target")
    [summary] = summaries(result)
    assert sizes(result)["anonymous", "all mappings"] == near(30, 0.1)
    assert summary["hidden_processes"] == 1 and summary["pss_bytes"] is None
    assert "Run memprof as root" in summary["unseen"]


def test_the_smaller_parts_are_summed_and_names_stay_text(host):
    result = host.run(f"""
        hold hoard anonymous 8 mapped 4 "$(printf 'a\\033[2J\\377')"
        {USAGE} -p $target --top 1
        part text; memprof usage -p $target""")
    assert sum(row["bytes"] for row in rows(result)) == summaries(result)[0]["bytes"]
    assert any(re.fullmatch(r"\(\d+ more\)", row["name"]) for row in rows(result))
    assert "[2J" in result.part("text") and "\033" not in result.out


@pytest.mark.slow
@pytest.mark.parametrize("user", ["", NOBODY])
def test_cold_memory(sanitized, user):
    result = sanitized.run(f"""
        hold {user} hoard large 32 hot 32
        {user} {USAGE} -p $target --cold 2s""")
    [summary] = summaries(result)
    # Where the hot pages are cleared without a flush of the TLB, a few of them can go unseen.
    assert summary["cold_bytes"] == near(32 + 96, 0.1)
    windows = rows(result, event="usage-window")
    assert windows[-1]["window_ns"] >= 2e9
    assert windows[-1]["bytes"] == summary["bytes"] - summary["cold_bytes"] > 16 * MIB


def test_cold_refuses_another_users_process_at_once(host):
    assert "run memprof as root" in host.run(f"{NOBODY} memprof usage --cold 1h -p $$", 1).err


@pytest.mark.parametrize("options, message", [
    ("--cold 1 -i 1000 -p $$", "reports once"), ("--cold 1 -- true", "give it with -p"),
    ("--search . -p $$", "only for a cgroup"), ("--zeros --brief -p $$", "leave out --brief")])
def test_options_that_do_not_go_together(anyone, options, message):
    assert message in anyone.run(f"memprof usage {options}", 2).err


@pytest.mark.slow
def test_the_working_set_of_a_process_too_large_for_clear_refs(host):
    window = "memprof mem-window --wss --format json -p $target -i 1500 -N 1"
    result = host.run(f"""
        hold {NOBODY} hoard anonymous 700 hot 32
        part root; {window}
        part user; {NOBODY} {window}""")
    assert result.records("root")[0]["wss_bytes"] == near(32, 0.1)
    assert result.records("user")[0]["wss_bytes"] == near(32, 0.25)
    [note] = [note for note in result.notes if "will be blocked" in note]
    assert "CAP_SYS_NICE" in note


@pytest.mark.slow
def test_a_long_read_of_smaps_is_announced_once(host):
    result = host.run(f"""
        hold hoard huge 1100
        memprof mem-window --wss -p $target -i 50 -N 2
        {USAGE} -p $target --cold 8ms""")
    notes = [note for note in result.notes if "may wait about" in note]
    assert len(notes) == 2 and "--wss" in notes[0] and "--cold" in notes[1]
