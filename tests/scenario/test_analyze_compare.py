"""analyze --compare, --fail-above and --baseline."""

import json
import random

import pytest

from machines import json_lines

SECOND = 10**9


def save_runs(folder, values, metric="minor_faults", program="app", seconds=2, started=False):
    """A run for each value, which is its total, or a dict of the totals of several metrics."""
    folder.mkdir(exist_ok=True)
    with open(folder / "run_metadata.jsonl", "a") as metadata, \
            open(folder / "window_metrics.jsonl", "a") as windows:
        for index, value in enumerate(values):
            run = {"run_id": f"{program}{index}"}
            target = "target_program" if started else "target_comm"
            print(json.dumps({**run, target: program, "window_sec": 1.0}), file=metadata)
            totals = value if isinstance(value, dict) else {metric: value}
            for window in range(seconds):
                print(json.dumps({
                    **run, "window_id": window, "start_ns": window * SECOND,
                    "end_ns": (window + 1) * SECOND, "pid": 1, "comm": program,
                    **{name: total and total * (window == 0) for name, total in totals.items()}}),
                    file=windows)


def compare(machine, folder, options="", status=0):
    result = machine.run(
        f"cd {folder}; memprof analyze new --compare old --figures none -o out {options}", status)
    return result, json_lines((folder / "out" / "comparison.jsonl").read_text())


def test_the_interval_is_welchs_and_the_old_side_is_named(sanitized, tmp_path):
    save_runs(tmp_path / "old", [990, 1000, 1010])
    save_runs(tmp_path / "new", [1190, 1200, 1210])
    result, (row,) = compare(sanitized, tmp_path)
    margin = 2.776445 * 10 * (2 / 3) ** 0.5  # Student's t for four degrees of freedom
    assert (row["old_mean"], row["new_mean"], row["verdict"]) == (1000, 1200, "rose")
    assert [row["change_low"], row["percent_high"]] == pytest.approx(
        [200 - margin, 20 + margin / 10], abs=1e-3)
    assert "From old (old, 3 runs) to new (new, 3 runs)" in result.out
    assert "minor_faults rose from 1,000 to 1,200: +20.0% (+17.7% to +22.3%)" in result.out


@pytest.mark.parametrize("old, new, status, verdict, message", [
    ([990, 1000, 1010], [1190, 1200, 1210], 1, "rose", "rose by more than 10%"),
    ([990, 1000, 1010], [1040, 1050, 1060], 0, "rose", "+5.0%"),
    ([990, 1000, 1010], [490, 500, 510], 0, "fell", "-50.0%"),
    ([500, 1000, 1500], [700, 1300, 1900], 0, "unclear", "within the noise"),
    ([990, 1000, 1010], [1500], 1, "rose", "above the limit"),
    ([0, 0, 0], [0, 0, 0], 0, "same", "no clear change"),
    ([0, 0, 0], [40, 41, 42], 1, "rose", "from 0 to 41: +41 ("),
    ([0, 0, 0], [0, 0, 1], 0, "unclear", "within the noise"),
    ([1000], [2000], 1, "no_interval", "a change cannot be distinguished from noise"),
    ([0], [1], 0, "no_interval", "within the noise"),
    ([1000, 1000], [None, None], 1, "not_measured", "not measured in both"),
])
def test_the_gate(sanitized, tmp_path, old, new, status, verdict, message):
    for name, values in ("old", old), ("new", new):
        save_runs(tmp_path / name, [{"minor_faults": value, "brk_calls": 1} for value in values])
    result, rows = compare(sanitized, tmp_path, "--fail-above 10", status)
    assert (rows[0]["verdict"], rows[0]["fails"]) == (verdict, bool(status))
    assert message in result.out + result.err
    assert not {"nan", "inf"} & set(result.out.replace("%", " ").replace("+", " ").split())


def test_a_named_metric_that_the_old_runs_lack_fails_the_gate(sanitized, tmp_path):
    save_runs(tmp_path / "old", [5, 5])
    save_runs(tmp_path / "new", [{"minor_faults": 5, "cycles": 9}] * 2)
    compare(sanitized, tmp_path, "--fail-above 10")
    result, _ = compare(sanitized, tmp_path, "--fail-above 10 --metric cycles", 1)
    assert "cannot check cycles: the metric was not measured in both sets" in result.err


def test_the_parts_of_a_metric_that_changed_get_no_lines(sanitized, tmp_path):
    save_runs(tmp_path / "old", [{"minor_faults": 100, "anon_faults": 50}] * 2)
    save_runs(tmp_path / "new", [{"minor_faults": 200, "anon_faults": 150}] * 2)
    lines = compare(sanitized, tmp_path)[0].out.splitlines()
    assert "minor_faults rose" in lines[1] and "1 metric changed as well" in lines[2]


def test_one_more_call_is_no_change_between_single_runs(sanitized, tmp_path):
    save_runs(tmp_path / "old", [{"minor_faults": 1000, "mmap_calls": 1}])
    save_runs(tmp_path / "new", [{"minor_faults": 2000, "mmap_calls": 2}])
    findings = compare(sanitized, tmp_path)[0].out
    assert "minor_faults went" in findings and "mmap_calls" not in findings


@pytest.mark.parametrize("nr_runs", [1, 3])
def test_the_report_leads_with_the_largest_change(sanitized, tmp_path, nr_runs):
    for side, values in ("old", [1000, 100 << 20, 4000, 7]), ("new", [1200, 300 << 20, 2000, 7]):
        save_runs(tmp_path / side, nr_runs * [dict(zip(
            ["minor_faults", "rss_bytes", "mmap_calls", "brk_calls"], values))])
    compare(sanitized, tmp_path)
    report = (tmp_path / "out" / "report.md").read_text()
    first = report.split("\n## ")[1]
    rows = [line[2:-2].split(" | ") for line in first.splitlines() if line.startswith("| ")]
    assert first.startswith("What changed") and "Unchanged: brk_calls." in first
    assert [row[:6] for row in rows[1:]] == [
        ["rss_bytes", "peak", "100MiB", "300MiB", "+200MiB", "+200.0%"],
        ["mmap_calls", "total", "4,000", "2,000", "-2,000", "-50.0%"],
        ["minor_faults", "total", "1,000", "1,200", "+200", "+20.0%"]]
    for text in report, (tmp_path / "out" / "report.html").read_text():
        assert ("95%" in text) == ("interval" in text) == (nr_runs > 1)
        assert ("cannot be distinguished from noise" in text) == (nr_runs == 1)


def test_the_report_says_fails_only_under_a_gate(sanitized, tmp_path):
    save_runs(tmp_path / "old", [1000])
    save_runs(tmp_path / "new", [2000])
    with open(tmp_path / "new" / "run_metadata.jsonl", "a") as metadata:
        print(json.dumps({"run_id": "app0", "_record_type": "run_end", "lost": 5}), file=metadata)
    for options, status, words in ("", 0, "| "), ("--fail-above 10", 1, "| fails: "):
        compare(sanitized, tmp_path, options, status)
        assert f"{words}incomplete data |" in (tmp_path / "out" / "report.md").read_text()


def test_noise_in_many_programs_does_not_fail_the_gate(sanitized, tmp_path):
    noise = random.Random(1)
    for side in "old", "new":
        for program in range(200):
            save_runs(tmp_path / side, [round(noise.gauss(10000, 2000)) for _ in range(4)],
                      program=f"p{program}", seconds=1)
    _, rows = compare(sanitized, tmp_path, "--fail-above 0")
    assert any(row["verdict"] == "rose" for row in rows), "the noise is too tame to test the gate"


@pytest.mark.parametrize("started, options, basis, percent", [
    (False, "", "per_second", -50), (True, "", "total", 0),
    (False, "--compare-by total", "total", 0), (True, "--compare-by rate", "per_second", -50)])
def test_runs_of_different_lengths(sanitized, tmp_path, started, options, basis, percent):
    totals = [{"minor_faults": 800, "rss_bytes": 4096}] * 2
    save_runs(tmp_path / "old", totals, seconds=2, started=started)
    save_runs(tmp_path / "new", totals, seconds=4, started=started)
    result, rows = compare(sanitized, tmp_path, options)
    assert [(row["basis"], row["percent"]) for row in rows] == [(basis, percent), ("peak", 0)]
    assert ("from 2 to 4 s" in result.err) == (not options)


def test_each_program_is_compared_with_itself(sanitized, tmp_path):
    for program, old, new in ("big", [9000] * 2, [9000] * 2), ("small\x1b", [10] * 2, [20] * 2), \
            ("dropped", [1], []), ("added", [], [1]):
        save_runs(tmp_path / "old", old, program=program)
        save_runs(tmp_path / "new", new, program=program)
    result, rows = compare(sanitized, tmp_path, "--fail-above 500", 1)
    assert {row["program"]: (row["percent"], row["fails"]) for row in rows} == {
        "big": (0, False), "small\x1b": (100, False), "dropped": (None, True),
        "added": (None, None)}
    assert "minor_faults of dropped" in result.err and "\x1b" not in result.out + result.err


@pytest.mark.slow
def test_real_runs_pass_unchanged_and_fail_with_more_faults(host):
    result = host.run("""
        for i in 1 2 3; do for side in old:2000 same:2000 more:3000; do
            memprof mem-window -o ${side%:*} --no-mm-syscalls -- burst now ${side#*:} >/dev/null
        done; done
        for side in same more; do
            memprof analyze $side --compare old --metric minor_faults --fail-above 10 >/dev/null
            echo $?
        done""")
    assert result.out.split() == ["0", "1"]


@pytest.mark.parametrize("user", ["", "setpriv --reuid 65534 --regid 65534 --clear-groups"])
@pytest.mark.parametrize("wrapper", ["", "sh -c '\"$@\"; :' sh"])
@pytest.mark.slow
def test_a_peak_just_before_the_exit_fails_the_gate(host, user, wrapper):
    result = host.run(f"""for i in 1 2; do for side in old:10 new:100; do
            {user} memprof mem-window -o ${{side%:*}} -- {wrapper} peaks spikes ${{side#*:}}
        done; done | grep -E '^[0-9]+$'
        memprof analyze new --compare old --metric rss_peak_bytes --fail-above 10 -o out \\
            --figures none >/dev/null; echo $?; part rows; cat out/comparison.jsonl""")
    *peaks, status = map(int, result.part().split())
    row, = result.records("rows")
    assert status == 1 and row["verdict"] == "rose"
    assert [row["old_mean"], row["new_mean"]] == pytest.approx(peaks[:2], abs=1 << 20)


@pytest.mark.parametrize("program", ["sleep", "/bin/sleep"])
@pytest.mark.slow
def test_the_peak_of_a_small_program_is_not_that_of_memprofs_child(host, program):
    result = host.run(f"""for i in 1 2 3 4 5; do
            memprof mem-window -o run -- {program} 0.05 >/dev/null
        done; cat run/*.jsonl
        part kernel; hold sh -c 'echo; exec sleep 9'; eventually grep -q sleep /proc/$target/comm
        eventually has_line 'State:?S*' /proc/$target/status
        awk '/VmHWM/ {{ print $2 }}' /proc/$target/status; kill $target""")
    peaks = [row.get("rss_peak_bytes") or row.get("program_peak_rss_bytes") or 0
             for row in result.records()]
    assert max(peaks) == pytest.approx(int(result.part("kernel")) * 1024, abs=600 << 10)


@pytest.mark.parametrize("old, new, status", [
    ("exit 0", "kill -KILL $$", 1), ("exit 0", "exit 1", 1), ("exit 1", "exit 1", 0)])
def test_a_program_that_now_fails_does_not_pass_the_gate(host, old, new, status):
    result = host.run(f"""
        memprof mem-window -o old -- sh -c 'peaks spikes 50; {old}'
        memprof mem-window -o new -- sh -c 'peaks spikes 10; {new}'
        memprof analyze new --compare old --metric rss_peak_bytes --fail-above 10""", status)
    assert ("failed or was killed in a new run" in result.err) == bool(status)


@pytest.mark.parametrize("end, metric, reason", [
    (None, "minor_faults", "did not end normally"),
    ({"lost": 5}, "minor_faults", "lost records"),
    ({"lost": 0}, "rss_peak_bytes", "exited before its last peak was read"),
])
def test_the_gate_fails_when_it_lacks_the_data(sanitized, tmp_path, end, metric, reason):
    save_runs(tmp_path / "old", [5000], metric, seconds=1)
    save_runs(tmp_path / "new", [5000], metric, seconds=1)
    metadata, windows = (tmp_path / "new" / f"{name}.jsonl"
                         for name in ("run_metadata", "window_metrics"))
    run, row = json.loads(metadata.read_text()), json.loads(windows.read_text())
    lines = [{**run, "format_version": 1}] + [{**run, "_record_type": "run_end", **(end or {})}]
    metadata.write_text("".join(json.dumps(line) + "\n" for line in lines[:2 if end else 1]))
    with open(windows, "a") as out:
        print(json.dumps({**row, "pid": 2, "exited": True, metric: None}), file=out)
    result, _ = compare(sanitized, tmp_path, f"--fail-above 10 --metric {metric}", 1)
    assert reason in result.notes[-1]


def test_the_baseline_leaves_what_was_not_measured_empty(sanitized, tmp_path):
    save_runs(tmp_path / "run", [
        {"llc_load_misses": 3, "llc_store_misses": 4, "dtlb_misses": 5, "minor_faults": 6,
         "major_faults": 0, "samples": 7},
        {"llc_load_misses": 3, "minor_faults": None}], program="=a,b", seconds=1)
    lines = sanitized.run(f"memprof analyze {tmp_path}/run --baseline --figures none -o out "
                          ">/dev/null; cat out/baseline_input.csv").out.splitlines()
    assert lines == ["window_id,pid,comm,llc_misses,dtlb_misses,minor_faults,major_faults,"
                     "total_samples,window_duration_sec",
                     "0,1,\"'=a,b\",7,5,6,0,7,1.0", "0,1,\"'=a,b\",,,,,,1.0"]
