"""What earlier releases stored must still open. Never rewrite a sample: add a folder.

The folder 1 has the results of these commands. Their programs are not kept.

    heap --save mallocs.heap -- heaps mallocs 5000
    mem-window -i 100 --emit-events -o burst -- burst now 200
    trace -e syscalls:sys_enter_lseek -g --no-kernel-callchain --record lseeks.data
        -- workload syscalls 10
    trace -e 'bp-watch/config.max_orders --filter "value>60"/stack/push=hits.data/' -- shop
    dataset collect dataset --duration 0.3, of "burst now 100" and "burst now 2000"
    oom --cgroups /system.slice/db.service --format json --reports ., at the kill of "hoard 40000",
        with the folder of the sources renamed

plugin.tar.gz has that release's public headers and its example plugin. The folder 2 is of the
release that introduced version 2 of heap recordings, and has its plugin.tar.gz too:

    heap --save ends.heap -- sh -c 'peaks fails 8; exec peaks spikes 100 killed'
    heap --leaks --rss --save lost.heap -- store
    heap --sample 64K --save sampled.heap -- store
    heap --sample 16K --save python.heap -- python3 store.py
    snapshot --save store.snapshot --format json -o snapshot.jsonl -p STORE
    why --duration 1 --format json -o why.jsonl -p STORE, with its cgroup renamed
    profile -F 200 --python-callchain --record python.data -- python3 store.py
    pt-flame --record sampled.data -- python3 store.py, without Intel PT
    pt-flame --record ticks.data -- ticks, with the stand-in PMU and the packets of pt_record
    mem-window -i 100 --emit-events --wss -o burst -- burst now 200
    analyze burst -o analysis --figures none --metric minor_faults
    validate stability --repeat 3 -o validation -- burst now 200
    dataset features 1/dataset, which wrote run_features.csv

"store" loses 5 blocks of 200 bytes, keeps 1,000 blocks of 16 KiB in the list "cache", and fills a
mapping of 1 MiB. store.py keeps 30 bytearrays of 100,000 bytes. "ticks" calls tick() 1,000 times,
and is in ticks.tar.gz beside its trace, which cannot be decoded without it.
"""

import base64
import csv
import gzip
import platform
import re

import pytest

from machines import TESTS, json_lines

COPY = f"cp -r '{TESTS}'/stored/1/* .\n"
COPY_2 = f"set -e; cp '{TESTS}'/stored/2/* .; tar xf folders.tar.gz\n"


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_a_heap_recording(anyone):
    result = anyone.run(COPY + """set -e; memprof view mallocs.heap -o page.html
        memprof heap --load mallocs.heap --summary --leaks --format json""")
    summary, leak = result.records()
    assert (summary["count"], summary["ending"], summary["lost"]) == (5005, "exit", 0)
    assert (leak["bytes"], leak["count"], leak["stack"][0]["function"]) == (5000, 5, "leak_here")
    assert "partial" not in result.err


def test_a_heap_recording_of_version_2(anyone):
    rows = anyone.run(f"""set -e; memprof view '{TESTS}'/stored/2/ends.heap -o page.html
        memprof heap --load '{TESTS}'/stored/2/ends.heap --summary --rss --format json""").records()
    assert sum(row.get("failures", 0) for row in rows) == 4
    assert [row["signal"] for row in rows if row.get("ending") == "signal"] == [9]
    assert 100 << 20 < max(row["bytes"] for row in rows if row["event"] == "heap-rss") < 103 << 20


def test_a_folder_of_windows(anyone):
    result = anyone.run(COPY + """set -e; memprof view burst -o page.html
        memprof analyze burst -o out --figures none --metric minor_faults
        part code; cat out/function_hotspot_minor_faults.csv
        part windows; cat out/timeseries_minor_faults.csv""")
    code = rows(result.part("code"))[0]
    assert (code["count"], code["dso"]) == ("200", "/opt/bin/burst")
    assert [row["value"] for row in rows(result.part("windows"))] == ["257"]


def test_recorded_samples(anyone):
    calls = anyone.run(COPY + "memprof trace --input lseeks.data --format json").records()
    assert [call["offset"] for call in calls] == list(range(10))
    for call in calls:
        assert call["comm"] == "workload"
        assert "/opt/bin/workload" in [frame["module"] for frame in call["stack"]]


def test_pushed_records(anyone):
    hit, = anyone.run(COPY + "memprof trace --input hits.data --format json").records()
    assert (hit["event"], hit["what"], hit["value"], hit["old"]) == (
        "bp-watch", "config.max_orders", ord("b"), 10)
    assert [frame["function"] for frame in hit["stack"]] == ["set_name", "reload", "main"]


def test_a_data_set(anyone):
    pair, = rows(anyone.run(COPY + """set -e; memprof dataset features dataset -o out >&2
        memprof dataset pairs out/run_features.csv --no-reverse -o -""").out)
    assert (pair["variant_i"], pair["variant_j"], pair["label_class"]) == (
        "large", "small", "j_better")


def test_lost_blocks_and_resident_mappings_in_a_heap_recording(anyone):
    result = anyone.run(COPY_2 + """memprof view lost.heap -o page.html
        memprof heap --load lost.heap --leaks --format json""")
    assert [(row["stack"][0]["function"], row["bytes"], row["unreachable_bytes"],
             row["resident_bytes"]) for row in result.records()] == [
        ("lose_blocks", 1000, 1000, None), ("fill_cache", 1000 * 16384, 0, None),
        ("map_table", 1 << 20, None, 1 << 20)]
    assert not result.notes


@pytest.mark.parametrize("name, size, frames", [
    ("sampled.heap", 1000 * 16384, [("fill_cache", 14), ("main", 36)]),
    ("python.heap", 30 * 100000, [("fill.<locals>.<listcomp>", 2), ("fill", 2), ("<module>", 5)])])
def test_a_sampled_heap_recording(anyone, name, size, frames):
    result = anyone.run(COPY_2 + f"memprof heap --load {name} --peak --format json")
    largest = result.records()[0]
    assert largest["estimated"] and largest["bytes"] == pytest.approx(size, rel=0.01)
    assert [(frame["function"], frame["line"]) for frame in largest["stack"]] == frames
    assert "partial" not in result.err


def test_a_saved_snapshot_gives_the_records_that_it_gave_live(anyone):
    result = anyone.run(COPY_2 + """memprof view store.snapshot -o page.html
        memprof snapshot --load store.snapshot --format json; part live; cat snapshot.jsonl""")
    loaded = result.records()
    for row in result.records("live"):
        assert any(row["fields"].items() <= other["fields"].items() for other in loaded), row
    assert result.total("count", event="snapshot-holder", root="cache") == 1000
    assert result.total("leaked_bytes", event="snapshot-summary") == 1000


@pytest.mark.parametrize("name, event", [
    ("1/oom-20270102-110430-186.jsonl", "oom-kill"), ("2/why.jsonl", "finding"),
    ("2/snapshot.jsonl", "snapshot-holder")])
def test_a_page_has_every_record_of_a_report(anyone, name, event):
    path = TESTS / "stored" / name
    result = anyone.run(f"memprof view --show-arguments '{path}' -o page.html; cat page.html")
    packed = re.search(r'<script type="application/gzip">.*\n(.*)</script>', result.out)[1]
    shown = json_lines(gzip.decompress(base64.b64decode(packed)).decode())
    stored = json_lines(path.read_text())
    assert [row["fields"] for row in shown] == [row["fields"] for row in stored]
    assert event in [row["event"] for row in shown] and not result.notes


def test_recorded_python_frames(anyone):
    samples = anyone.run(COPY_2 + """mkdir empty
        memprof profile --input python.data --python-callchain --symfs empty --format json
        """).records()
    lines = [frame["line"] for sample in samples for frame in sample["stack"]
             if frame.get("file") == "/opt/src/store.py"]
    assert len(samples) == 9 and sorted(lines) == [2, 2, 5, 6, 6, 6, 6, 6]


def test_a_sampled_recording_of_pt_flame(anyone):
    result = anyone.run(COPY_2 + """mkdir empty
        memprof pt-flame --input sampled.data --symfs empty --summary --format json""")
    assert result.total("total_ns", function="[python3.11]") == 91476391
    assert result.total("total_ns", function="[waiting for CPU]") == 63649346


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libipt is x86-64's")
def test_a_recorded_intel_pt_trace(anyone):
    result = anyone.run(COPY_2 + """tar xf ticks.tar.gz
        memprof pt-flame --input ticks.data --symfs . --summary --format json""")
    assert [result.total("calls", function=name) for name in ("work", "tick")] == [1, 1000]
    assert not result.notes


def test_a_newer_folder_of_windows_replaces_a_stored_analysis(anyone):
    result = anyone.run(COPY_2 + """memprof view burst -o page.html
        memprof analyze burst -o analysis --figures none --metric anon_faults
        test ! -e analysis/timeseries_minor_faults.csv
        part windows; cat analysis/timeseries_anon_faults.csv""")
    assert [row["value"] for row in rows(result.part("windows"))] == ["214"]


@pytest.mark.slow
def test_validate_adds_to_a_stored_folder(host):
    """The verdict of the new check is of no concern here."""
    result = host.run(COPY_2 + """part before; cat validation/verdicts.csv
        memprof validate overhead --repeat 3 -o validation -- true >&2 || true
        part after; cat validation/verdicts.csv
        part report; cat validation/methodology_validation.md""")
    stability, = rows(result.part("before"))
    after = {row["check"]: row for row in rows(result.part("after"))}
    assert set(after) == {"stability", "overhead"} and after["stability"] == stability
    assert "rss_peak_bytes varies most, by 1.9%" in result.part("report")


def test_stored_features(anyone):
    pair, = rows(anyone.run(
        COPY_2 + "memprof dataset pairs run_features.csv --no-reverse -o -").out)
    assert (pair["variant_i"], pair["variant_j"], pair["label_class"]) == (
        "large", "small", "j_better")


@pytest.mark.parametrize("folder", [1, 2])
@pytest.mark.parametrize("headers", ["include", TESTS.parent / "include"], ids=["old", "new"])
def test_a_plugin_as_it_was_built_and_built_again(host, folder, headers):
    result = host.run(f"""set -e; tar xf '{TESTS}'/stored/{folder}/plugin.tar.gz
        cc -Wall -Werror -shared -fPIC -I'{headers}' example.c -o mapped.so
        memprof --plugin mapped.so mapped --min 4096000 --format json -- workload faults 3000""")
    assert [(row["calls"], row["bytes"]) for row in result.records()] == [(3, 3 * 4096000)]
