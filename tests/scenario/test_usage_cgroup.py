"""memprof usage, for cgroups and the machine."""

import pytest

from test_fleet import Page
from test_usage_process import MIB, UNNAMED, near, rows, sizes, summaries

# A busy host can stop the guest for longer than the search may take.
USAGE = "memprof usage --format json --search-time 100"
DB = "system.slice/db.service"
STATE = f"""
    # Each CPU keeps a few pages off the LRU lists, and a part of the last cgroup's charge. Any
    # later work could release those. A process of another cgroup that exits there does it now.
    drain_cpu_caches() {{
        new_cgroup drain
        for cpu in $(seq 0 $(($(nproc) - 1))); do
            (in_cgroup drain taskset -c $cpu hoard anonymous 1 </dev/null >/dev/null)
        done
    }}
    state() {{
        cat $cgroups/{DB}/memory.current $cgroups/{DB}/memory.usage_in_bytes 2>/dev/null
        grep -E '^(cache|file|shmem|pgpgin|pgfault) ' $cgroups/{DB}/memory.stat
        hoard pages 0 /disk/data/table pages 0 /disk/data/half </dev/null
    }}"""


def check_sum(result, part):
    [summary] = summaries(result, part)
    assert sum(row["bytes"] for row in rows(result, part)) == summary["bytes"]
    return summary


def test_the_parts_of_a_container(containers):
    """The first half of "half" is charged to the root, and its last quarter is not cached."""
    result = containers.run(f"""{STATE}
        new_cgroup system.slice 200; new_cgroup {DB}; mkdir /disk/data /disk/names
        hoard closed 16 /disk/data/half closed 3 /disk/data/other </dev/null >/dev/null
        hoard evicted 8 /disk/data/half </dev/null >/dev/null
        hold in_cgroup {DB} hoard anonymous 30 closed 12 /disk/data/table closed 8 $PWD/spool \\
            deleted 10 /disk/log segment 4 reread 12 /disk/data/half then dentries 4 /disk/names
        await_counters
        part brief; memprof usage --brief --format json --cgroups db
        release; await_ready; sync; drain_cpu_caches; await_counters
        part before; state
        part inactive; grep ^inactive_file $cgroups/{DB}/memory.stat
        part db; {USAGE} --cgroups db
        {USAGE} --cgroups db >/dev/null
        part after; state
        part machine; {USAGE}
        part user; hoard as-nobody 0 {USAGE} --cgroups db
        part meminfo; head -1 /proc/meminfo""")
    assert result.part("before") == result.part("after")
    planted = {("anonymous", "hoard"): 30, ("page-cache", "table"): 12, ("shmem", "spool"): 8,
               ("page-cache", "log (deleted)"): 10, ("page-cache", "half"): 4}
    found = sizes(result, "db")
    assert {key: found[key] for key in planted} == {key: near(mib) for key, mib in planted.items()}
    assert [size for (_, name), size in found.items() if "System V" in name] == [near(4)]
    assert [size - sizes(result, "brief")[key] for key, size in found.items()
            if "dentries" in key[1]] == [near(4)]
    assert ("page-cache", "other") not in found

    summary = check_sum(result, "db")
    charge, inactive = result.part("before").split()[0], int(result.part("inactive").split()[1])
    assert summary["bytes"] == int(charge) and summary["explained_bytes"] >= 0.95 * int(charge)
    assert summary["kubernetes_bytes"] == summary["docker_bytes"] == int(charge) - inactive
    assert (summary["limit_bytes"], summary["limit_cgroup"]) == (200 * MIB, "/system.slice")
    assert summary["reclaimable_bytes"] == near(26 if containers.version == 1 else 31)

    machine = check_sum(result, "machine")
    # The third search has left the files' pages unused too. Only those of folders were read.
    assert summaries(result, "user")[0]["kubernetes_bytes"] - summary["kubernetes_bytes"] < 65536
    assert machine["limit_bytes"] == int(result.part("meminfo").split()[1]) << 10
    assert machine["explained_bytes"] > 0.85 * machine["bytes"]
    assert {row["cgroup"]: row["bytes"] for row in rows(result, "machine")
            if row["name"] == "/disk/data/half"} == {"/": near(8), f"/{DB}": near(4)}
    assert sizes(result, "machine")["slab", "dentry"] > 3.5 * MIB
    assert {row["cgroup"]: row["bytes"] for row in rows(result, "machine", "usage-cgroup")
            }[f"/{DB}"] == int(charge)

    assert sizes(result, "brief")["page-cache", "all files"] == near(26)
    assert sizes(result, "user")["anonymous", "hoard"] == near(30)
    assert sizes(result, "user")["unexplained", "page cache of files that were not found"] == \
        near(26)
    assert check_sum(result, "user")["hidden_processes"] == 1


def test_shared_memory_counts_once_and_only_where_it_is_charged(containers):
    result = containers.run(f"""
        new_cgroup web; new_cgroup elsewhere
        hold in_cgroup elsewhere hoard anonymous 24 swapped 8
        eventually has_line '*pipe_read*' /proc/$target/stack
        echo $target >$cgroups/web/cgroup.procs; moved=$target; rm to_target from_target
        exec 5>&3
        hold in_cgroup web hoard anonymous 16 workers 4
        await_counters
        {USAGE} --cgroups web
        part moved; memprof usage --format json -p $moved""")
    assert sorted(row["bytes"] for row in rows(result) if row["kind"] == "anonymous") == \
        [0, near(4, 0.1)] + [near(8, 0.1)] * 3
    assert sizes(result, "moved", "swap_bytes")[UNNAMED] == near(8)


def test_cold_memory_of_a_container(containers):
    result = containers.run(f"""
        new_cgroup db
        hold in_cgroup db hoard hot 4 hot-file 4 /disk/index closed 8 /disk/old \\
            mapped 4 /disk/map then rounds 0
        await_counters
        attach {USAGE} --cgroups db --cold 1h
        release; await_ready; interrupt""")
    cold = sizes(result, field="cold_bytes")
    planted = {("anonymous", "hoard"): 12, ("page-cache", "index"): 12, ("page-cache", "old"): 8,
               ("page-cache", "map"): 4}
    assert {key: cold[key] for key in planted} == {key: near(mib, 0.1)
                                                   for key, mib in planted.items()}
    assert rows(result, event="usage-window")[-1]["bytes"] == pytest.approx(9 * MIB, abs=2 * MIB)


def test_no_limit_is_suggested_after_reclaim(containers):
    result = containers.run("""
        new_cgroup db 16; hold in_cgroup db pressure obey 4; truncate -s 24M /disk/file
        attach memprof usage --cgroups db --cold 1h
        (in_cgroup db dd if=/disk/file of=/dev/null bs=64k 2>/dev/null); interrupt""")
    assert "Memory was short during the watch" in result.out + result.err
    assert "without swap" in result.out and "would fit" not in result.out


def test_files_whose_names_have_left_the_cache(cgroup_v2):
    result = cgroup_v2.run(f"""
        new_cgroup job; mkdir -p /disk/a/b
        (in_cgroup job hoard closed 8 /disk/a/b/result </dev/null >/dev/null)
        # A remount drops the names that are not in use, and keeps the cached pages.
        mount -o remount /disk; await_counters
        part quick; {USAGE} --cgroups job
        part thorough; {USAGE} --cgroups job --search /disk/a""")
    assert "--search DIR" in summaries(result, "quick")[0]["unseen"]
    assert sizes(result, "thorough")["page-cache", "result"] == near(8)


def test_prometheus_has_series_by_cgroup(containers):
    result = containers.run("""
        ip link set lo up; new_cgroup 'a"b' 20; new_cgroup db/inner
        (in_cgroup 'a"b' hoard anonymous 40)
        hold in_cgroup db/inner hoard anonymous 16 closed 8 /disk/file memfd 4
        await_counters
        memprof mem-window --prometheus 9477 --prometheus-names 3 --no-mm-syscalls 3>&- 4<&- &
        eventually wget -q -O - http://127.0.0.1:9477/metrics
        part vmstat; grep ^oom_kill /proc/vmstat""")
    samples = {(name, *labels.values()): value
               for name, labels, value in Page(result.part()).samples}
    # The guest may have run other tests before.
    all_kills = int(result.part("vmstat").split()[1])
    assert [samples["cgroup_part_bytes", "/db", kind] for kind in
            ("anonymous", "page-cache", "shmem")] == [near(16), near(8), near(4)]
    assert samples["cgroup_charge_bytes", "/db"] == near(28.5)
    assert samples["cgroup_limit_bytes", '/a"b'] == 20 * MIB
    assert ("cgroup_limit_bytes", "/db") not in samples and samples[("cgroups_left_out",)] == 1
    assert [samples["cgroup_oom_kills_total", path] for path in ("/", '/a"b', "/db")] == \
        [all_kills, 1, 0]
    assert (("cgroup_stall_seconds_total", "/db", "some") in samples) == (containers.version == 2)


def test_an_ordinary_user_sees_the_files_that_it_has_open(cgroup_v2):
    result = cgroup_v2.run(f"""
        new_cgroup mine
        hold in_cgroup mine hoard as-nobody 0 hoard deleted 6 /disk/log unmapped 4 closed 8 /disk/x
        await_counters
        hoard as-nobody 0 {USAGE} --cgroups mine""")
    found = sizes(result)
    assert [found["page-cache", "log (deleted)"], found["shmem", "memfd:spool"],
            found["unexplained", "page cache of files that were not found"]] == \
        [near(6), near(4), near(8, 0.1)]
    assert sizes(result, field="estimated")["shmem", "memfd:spool"]
    assert "Only root" in summaries(result)[0]["unseen"]


def test_a_stack_that_the_kernel_has_merged_with_other_mappings(cgroup_v1):
    """Before Linux 6.7, no flag tells a thread's stack from its neighbours."""
    result = cgroup_v1.run("hold hoard large 20 stacks 8; memprof usage --format json -p $target")
    assert sizes(result)["heap", "large blocks"] == near(20)
