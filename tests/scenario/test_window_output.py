"""mem-window's table and files."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios
import uuid
from collections import Counter
from datetime import datetime

import pytest

METRICS = """
    llc_loads llc_load_misses llc_stores llc_store_misses dtlb_loads dtlb_load_misses dtlb_stores
    dtlb_store_misses dtlb_misses itlb_loads itlb_load_misses minor_faults major_faults anon_faults
    file_faults shared_faults private_faults write_faults instruction_faults mmap_calls munmap_calls
    mprotect_calls brk_calls mmap_bytes munmap_bytes mprotect_bytes brk_growth_bytes
    brk_shrink_bytes lbr_samples lbr_entries samples cycles instructions""".split()

SHOW_FILES = "; for file in run/*.jsonl; do part $(basename $file .jsonl); cat $file; done"


def test_the_files_of_a_run(machine):
    result = machine.run("""
        hold workload gated 2000; echo $target
        attach memprof mem-window --pid $target --window 0.1 --output run >/dev/null
        release; await_ready; eventually grep -q '"window_id":2' run/window_metrics.jsonl
        interrupt""" + SHOW_FILES)
    pid = int(result.part())
    first, last = result.records("run_metadata")
    assert uuid.UUID(first["run_id"]).version == 4 and first["end_ts_iso"] is None
    assert (first["target_pid"], first["target_tid"], first["target_comm"]) == (pid, 0, "")
    assert (first["aggregation_scope"], first["window_sec"]) == ("per_pid", 0.1)
    assert first["collection_backend"] == "bpf" and first["sample_rate"] > 0
    assert set(first["enabled_probes"]) == {
        "llc", "dtlb", "itlb", "fault", "fault_classification", "lbr", "mm_syscalls"}
    assert set(first["host_info"]) == {"hostname", "kernel_version", "cpu_model", "num_cpus"}
    assert (last["run_id"], last["_record_type"]) == (first["run_id"], "run_end")
    start, end = map(datetime.fromisoformat, (first["start_ts_iso"], last["end_ts_iso"]))
    assert start < end

    rows = result.records("window_metrics")
    assert len(rows) >= 3 and [row["window_id"] for row in rows] == list(range(len(rows)))
    assert [row["start_ns"] for row in rows[1:]] == [row["end_ns"] for row in rows[:-1]]
    for row in rows:
        assert (row["run_id"], row["pid"], row["comm"]) == (first["run_id"], pid, "workload")
        assert set(METRICS) <= set(row) and "tid" not in row
    assert 2000 <= result.total("minor_faults", "window_metrics") < 2020


def test_a_kill_loses_no_finished_window_and_the_next_run_appends(machine):
    result = machine.run("""
        hold workload gated 10
        attach memprof mem-window -t $target -i 20 -o run >/dev/null
        eventually grep -q '"window_id":3' run/window_metrics.jsonl
        kill -9 $profiler; wait $profiler; kill -0 $target || exit 9
        printf '{"cut sh' >>run/window_metrics.jsonl
        memprof mem-window -o run -- true >/dev/null""" + SHOW_FILES)
    lines = result.part("window_metrics").splitlines()
    cut = lines.index('{"cut sh')
    before, after = ([json.loads(line) for line in part] for part in (lines[:cut], lines[cut + 1:]))
    assert len(before) >= 4 and before[0]["tid"] == before[0]["pid"]
    assert after[0]["comm"] == "true" and after[0]["run_id"] != before[0]["run_id"]
    assert [record.get("aggregation_scope") for record in result.records("run_metadata")] == [
        "per_tid", "per_pid", None]


def test_the_files_keep_pace_while_the_table_is_not_read(host):
    host.run("""
        mkfifo pipe; sleep 60 <pipe &
        hold workload gated 1
        attach memprof mem-window -p $target -i 1 -o run >pipe
        eventually grep -q '"window_id":1000,' run/window_metrics.jsonl""")


def test_events_match_the_counts(any_architecture):
    result = any_architecture.run(
        "memprof mem-window --emit-events -o run -- workload calls 3 >/dev/null" + SHOW_FILES)
    events = result.records("events")
    counts = Counter(event["event_name"] for event in events)
    assert counts["minor_fault"] == result.total("minor_faults", "window_metrics")
    for call in ("mmap", "munmap", "mprotect", "brk", "mremap", "madvise"):
        assert counts[call] == result.total(f"{call}_calls", "window_metrics")
    assert len(events) == result.total("samples", "window_metrics")
    assert {(event["event_type"], event["event_name"]) for event in events} >= {
        (4, "minor_fault"), (7, "mmap"), (8, "munmap"), (9, "mprotect"), (10, "brk")}
    last = {event["event_name"]: event for event in events}
    assert [last["mmap"][key] for key in ("length", "prot", "is_anon")] == [8192, 1, True]
    assert last["mprotect"]["addr"] == last["mmap"]["addr"]
    assert last["brk"]["delta_bytes"] == -3 * 4096


@pytest.mark.parametrize("script", [
    "memprof mem-window --emit-events -o run -- workload faults 1000",
    "hold workload gated 1000; attach memprof mem-window --emit-events -o run -p $target; "
    "release; await_ready; release; wait $profiler",
], ids=["program", "attached"])
def test_names_resolve_after_the_process_has_gone(sanitized, script):
    result = sanitized.run(f"({script}) >/dev/null" + SHOW_FILES)
    (address, count), = Counter(event["ip"] for event in result.records("events")).most_common(1)
    mapping, = (line for line in result.records("mappings")
                if line["kind"] == "map" and line["start"] <= address < line["end"])
    offset = address - mapping["start"] + mapping["offset"]
    names = sanitized.run(f"addr2line -f -e {mapping['path']} {offset:x}; "
                          f"readelf -n {mapping['path']}").out
    assert count == 1000 and names.startswith("touch_pages\n")
    assert f"Build ID: {mapping['build_id']}\n" in names


def test_the_table_is_sorted_and_ends_with_totals(machine):
    result = machine.run("memprof mem-window -i 60000 --top 2 -- sh -c "
                         "'workload faults 1000; workload faults 12000; workload faults 5000; :'")
    rows = re.findall(r"^ +\d+ workload +\* +(\S+)", result.out, re.M)
    assert rows[0] == "12.1k" and 5000 < int(rows[1]) < 5200 and len(rows) == 2
    assert "and 2 more" in result.out and "Total of 4 processes" in result.out
    assert re.search(r"faults +minor 18,\d\d\d, major", result.out)


def test_the_totals_include_rows_past_the_limit_but_not_filtered_rows(machine):
    result = machine.run("memprof mem-window -i 60000 -N 1 --filter 'minor_faults > 2000' -- sh -c "
                         "'workload faults 1000; workload faults 12000; workload faults 5000; :'")
    window, totals = result.out.split("Total of 2 processes")
    assert [len(re.findall(r"^ +\d+ workload ", text, re.M)) for text in (window, totals)] == [1, 2]
    assert re.search(r"faults +minor 17,\d\d\d, major", totals)


def test_the_keys_of_a_row_keep_their_order(machine):
    result = machine.run("memprof mem-window -o run -- true >/dev/null" + SHOW_FILES)
    keys = ["run_id", "pid", "comm", "window_id", "start_ns", "end_ns", *METRICS]
    for before, added in [("write_faults", "unclassified_faults"),
                          ("mmap_bytes", "mremap_calls madvise_calls"),
                          ("lbr_samples", "mremap_bytes madvise_bytes")]:
        keys[keys.index(before):keys.index(before)] = added.split()
    keys += """rss_bytes rss_anon_bytes rss_file_bytes rss_shmem_bytes swap_bytes rss_peak_bytes
               wss_bytes rss_approximate exited""".split()
    keys += [f"{name}_coverage" for name in METRICS[:8] + METRICS[9:11] + METRICS[-2:]]
    totals = ["llc_accesses", "llc_misses", "dtlb_accesses"]
    keys += totals + [f"{name}_coverage" for name in [*totals, "dtlb_misses"]]
    assert list(result.records("window_metrics")[0]) == keys


def test_nested_instances_share_a_folder(machine):
    result = machine.run("""
        memprof trace -e 'mem-window/-o run/,mem-window/-o run --per-tid/' --format json \\
            -- workload faults 3000""" + SHOW_FILES)
    metadata = result.records("run_metadata")
    ended = {record["run_id"] for record in metadata if record.get("_record_type") == "run_end"}
    first, second = (result.total("minor_faults", "window_metrics", run_id=run) for run in ended)
    assert 3000 <= first == second < 3200 and result.total("minor_faults") == first + second


def test_no_other_output_overwrites_the_files(anyone):
    result = anyone.run("""
        memprof mem-window -o run -- true >/dev/null 2>&1
        memprof mem-window -o run --stats run/window_metrics.jsonl -- true""" + SHOW_FILES)
    assert "one would overwrite the other" in result.err
    assert {row["comm"] for row in result.records("window_metrics")} == {"true"}


def test_only_one_instance_measures_the_working_set(anyone):
    result = anyone.run("memprof trace -e 'mem-window/--wss/,mem-window/--wss/' -- true", 2)
    assert "give --wss to one of them" in result.err


def test_duration_gives_whole_windows(anyone):
    result = anyone.run("memprof mem-window -i 500 --duration 1 --format json -- sleep 60")
    # A machine that stalls makes a window longer; it never adds a sliver at the end.
    assert [row["window_id"] for row in result.records()] in ([0], [0, 1])
    assert result.records()[-1]["end_ns"] - result.records()[0]["start_ns"] >= 1e9


def test_the_table_fits_a_narrow_terminal(anyone):
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([f"{anyone.programs}/memprof", "mem-window", "--", "true"], stdout=terminal,
                   stderr=subprocess.DEVNULL, check=True)
    os.close(terminal)
    # A terminal passes its text on in pieces. After the last piece, read() fails with EIO.
    text = b""
    with contextlib.suppress(OSError):
        while piece := os.read(reader, 65536):
            text += piece
    os.close(reader)
    lines = text.decode().splitlines()
    assert 70 < max(map(len, lines)) <= 80 and "minor" in lines[2] and "total" in lines[2]
