"""analyze: hot windows, attribution, relations, and the findings."""

import csv
import json
import os
import random
import re
import shlex

import pytest

from machines import json_lines

START_NS = 2**53 + 1
SECOND = 10**9
OURS = {"format_version": 1, "target_pid": 7}


def rows_of(pid=7, comm="app", **series):
    """A row for each window, from a list of values for each metric."""
    return [{"window_id": window, "start_ns": START_NS + window * SECOND,
             "end_ns": START_NS + (window + 1) * SECOND, "pid": pid, "comm": comm,
             **dict(zip(series, values))} for window, values in enumerate(zip(*series.values()))]


def burst(at, usual=100, peak=5000, windows=10):
    return [peak if window == at else usual for window in range(windows)]


def noise(seed, windows=60):
    rng = random.Random(seed)
    return [rng.randrange(1000, 2000) for _ in range(windows)]


def read_table(path):
    if path.suffix == ".jsonl":
        return json_lines(path.read_text())
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


class Desk:
    """A folder with runs under in/ and results under out/."""

    def __init__(self, machine, folder):
        self.machine, self.folder = machine, folder

    def record(self, rows, name="in", run_id="r1", ended=True, lost=0, **metadata):
        def append(file, records):
            with open(self.folder / name / file, "a") as out:
                out.writelines(json.dumps({"run_id": run_id, **one}) + "\n" for one in records)

        (self.folder / name).mkdir(parents=True, exist_ok=True)
        end = [{"_record_type": "run_end", "end_ts_iso": "2026-01-01", "lost": lost}]
        append("run_metadata.jsonl", [{"window_sec": 1.0, **metadata}, *end[:ended]])
        append("window_metrics.jsonl", rows)

    def run(self, arguments, status=0):
        return self.machine.run(
            f"cd {shlex.quote(str(self.folder))}; memprof analyze {arguments}", status)

    def analyze(self, options="", status=0):
        figures = "" if "--figures" in options else "--figures none"
        return self.run(f"in -o out {figures} {options}", status)

    def table(self, name):
        return read_table(self.folder / "out" / name)

    def columns(self, name, columns):
        return [" ".join(str(row[key]) for key in columns.split()) for row in self.table(name)]

    def files(self, name):
        return {path.name: path.read_bytes() for path in (self.folder / name).iterdir()
                if path.is_file()}


@pytest.fixture
def desk(sanitized, tmp_path):
    return Desk(sanitized, tmp_path)


def number_or_text(cell):
    for kind in (int, float):
        try:
            return kind(str(cell))
        except ValueError:
            pass
    return "" if cell is None else cell


def same_cell(ours, theirs):
    ours, theirs = number_or_text(ours), number_or_text(theirs)
    if isinstance(ours, float) and isinstance(theirs, float):
        return abs(ours - theirs) <= 1.0001e-4
    return ours == theirs


def assert_same_table(ours, theirs):
    columns = list(theirs[0])
    assert list(ours[0])[:len(columns)] == columns and len(ours) == len(theirs)
    # Its script shifts neither series, so its lags are wrong. test_a_lag_is_found has ours.
    columns = [name for name in columns if name != "correlation" and "_lag" not in name]

    def matches(row, other):
        return all(same_cell(row[name], other[name]) for name in columns)

    left = list(ours)
    for row in theirs:
        found = next((other for other in left if matches(row, other)), None)
        assert found, row
        left.remove(found)
    for key in {"score", "pearson_r", "mean_abs_pearson", "count", "total_count"} & set(columns):
        assert all(same_cell(a[key], b[key]) for a, b in zip(ours, theirs)), f"the order of {key}"


@pytest.mark.parametrize("expected, arguments", [
    ("one-run-zscore", "/run_000 --metric llc_load_misses"),
    ("one-run-iqr", "/run_000 --hotspot-method iqr"),
    ("one-run-top_pct", "/run_000 --hotspot-method top_pct"),
    ("all-runs", " --metric llc_load_misses,minor_faults"),
    ("relations", "")])
def test_the_tables_are_those_of_ebpf_mem_profiler(desk, expected, arguments, corpus):
    desk.run(f"{corpus}/windows/runs{arguments} -o out --figures none")
    paths = list((corpus / "windows" / "expected" / expected).iterdir())
    assert paths
    for path in paths:
        assert_same_table(desk.table(path.name), read_table(path))


@pytest.mark.parametrize("options, scores, hot", [
    # The mean is 4, the deviation 4, and the quartiles 2 and 3.5.
    ("", [-0.5] * 4 + [0, 2], [5]),
    ("--hotspot-threshold 2.1", [-0.5] * 4 + [0, 2], []),
    ("--hotspot-method iqr", [-1] * 4 + [1 / 3, 17 / 3], [5]),
    ("--hotspot-method top_pct --hotspot-threshold 20", [2.5 / 6] * 4 + [5 / 6, 1], [4, 5])])
def test_each_method(desk, options, scores, hot):
    desk.record(rows_of(minor_faults=[2, 2, 2, 2, 4, 12]))
    desk.analyze(options)
    rows = desk.table("window_hotspots.jsonl")
    assert [row["score"] for row in rows] == pytest.approx(scores, abs=1e-4)
    assert [row["window_id"] for row in rows if row["is_hot"]] == hot
    assert rows[0]["start_ns"] == START_NS


def test_the_findings_are_a_few_lines(desk):
    desk.record(rows_of(minor_faults=burst(4, 60, 3000), anon_faults=burst(4, 60, 3000),
                        mmap_calls=burst(0, 0, 9), llc_load_misses=[None] * 10,
                        rss_bytes=[1 << 20] * 4 + [13 << 20] * 6)
                + rows_of(8, "helper", minor_faults=burst(4, 40, 1000)))
    result = desk.run("in")
    assert result.err == "" and result.out.splitlines() == [
        "in: 10 windows of 1 s",
        "minor_faults: 4,000 in window 4 (4.0 to 5.0 s), 40 times the run's median of 100",
        "  75% by app (pid 7)",
        "rss_bytes: peaks at 13.0MiB in window 4 (4.0 to 5.0 s); "
        "the largest rise is 12.0MiB, in window 4"]
    assert os.listdir(desk.folder) == ["in"]


def test_noise_does_not_stand_out(desk):
    desk.record(rows_of(minor_faults=[1000, 1010] * 10 + [1100]))
    assert "No window stands out" in desk.analyze().out
    assert desk.columns("dataset_hotspots_minor_faults.csv", "window_id") == ["20"]


def test_a_program_s_start_is_no_finding_unless_it_is_large(desk):
    desk.record(rows_of(minor_faults=burst(0, 0, 900), mmap_bytes=burst(0, 0, 9 << 20)),
                target_program="./app", **OURS)
    lines = desk.run("in").out.splitlines()
    assert lines[1] == "No window stands out after the program's start." and len(lines) == 4
    desk.record(rows_of(minor_faults=burst(0, 0, 9000)), "big", target_program="./app", **OURS)
    assert desk.run("big").out.splitlines()[1].startswith("minor_faults: 9,000 in window 0")


def test_a_hot_start_is_listed_beside_a_later_burst(desk):
    desk.record(rows_of(minor_faults=[900] + burst(9, 0, 800, 19)), target_program="app", **OURS)
    assert re.search(r"800 in window 10 .*also hot: window 0 \(900\)", desk.run("in").out, re.S)


def test_a_burst_across_two_windows_is_told_once(desk):
    desk.record(rows_of(minor_faults=[0] * 9 + [4000, 5000] + [0] * 9,
                        mmap_bytes=burst(9, 0, 9 << 20, 20)))
    assert desk.run("in").out.splitlines()[3:] == [
        "  also hot: window 9 (4,000)", "Also high: mmap_bytes (9.00MiB in window 9)"]


def test_workers_of_one_name_are_told_together(desk):
    desk.record(rows_of(1, "master", minor_faults=burst(4, 1, 2000)) + [
        row for pid in range(2, 10) for row in rows_of(pid, minor_faults=burst(4, 1, 1000))])
    assert "  80% by 8 processes named app (10% by pid 2)\n" in desk.run("in").out


def test_processes_that_have_gone_do_not_add_up_to_a_peak(desk):
    gone = {"exited": [True], "rss_approximate": [True]}
    desk.record(rows_of(1, "sh", rss_bytes=[1 << 20]) + [
        row for pid in range(2, 9) for row in rows_of(pid, rss_bytes=[pid << 20], **gone)])
    assert desk.run("in").out.splitlines()[1:] == [
        "rss_bytes: peaks at 8.00MiB in window 0 (0.0 to 1.0 s)",
        "  100% of the peak by app (pid 8)"]


def test_a_peak_between_two_readings_is_told(desk):
    desk.record(rows_of(rss_bytes=[1 << 20] * 2, rss_peak_bytes=[1 << 20, 90 << 20]))
    assert "one process reached a peak of 90.0MiB" in desk.run("in").out


def test_threads_share_their_counts_but_not_their_process_s_memory(desk):
    desk.record([{**row, "tid": tid} for tid, peak in [(7, 1000), (9, 3000)]
                 for row in rows_of(minor_faults=burst(2, peak=peak), rss_bytes=burst(3, 10, 90))])
    assert "75% by app (pid 7, tid 9)" in desk.analyze().out
    assert desk.table("window_attribution_minor_faults.csv")[0] == {
        "window_id": "2", "pid": "7", "tid": "9", "comm": "app", "count": "3000",
        "fraction": "0.75"}
    assert desk.columns("hotspot_minor_faults.csv", "tid minor_faults") == ["9 3900", "7 1900"]
    assert desk.columns("dataset_attribution_rss_bytes.jsonl", "window_id pid tid count") == [
        "3 7 None 90"]
    assert desk.columns("run_hotspot_summary_rss_bytes.csv", "metric_total") == ["90"]


def test_top_and_pid(desk):
    desk.record([row for pid in range(1, 8) for row in rows_of(
        pid, minor_faults=burst(2 if pid > 1 else 6, 10, 1000 * pid))])
    desk.analyze("--top 2")
    assert desk.columns("window_attribution.jsonl", "window_id pid fraction") == [
        "2 7 0.2592", "2 6 0.2221"]
    assert desk.columns("dataset_attribution_minor_faults.csv", "pid") == list("76543")
    assert "1,000 in window 6" in desk.analyze("--pid 1").out
    assert "no data for process 99" in desk.analyze("--pid 99", 1).err


@pytest.mark.parametrize("lag, finding", [
    (-3, "minor_faults follows llc_load_misses with a delay of 3 windows"),
    (0, "llc_load_misses is correlated with minor_faults"),
    (2, "llc_load_misses follows minor_faults with a delay of 2 windows")])
def test_a_lag_is_found(desk, lag, finding):
    values = noise(1, 70)
    desk.record(rows_of(llc_load_misses=values[5 - lag:65 - lag], minor_faults=values[5:65]))
    assert f"{finding} (r = 1.00)" in desk.analyze().out
    assert desk.columns("metric_relations.jsonl", "shifted_peak_lag shifted_lag_weak") == [
        f"{lag} False"]
    assert f"{lag} 1.0" in desk.columns("metric_lagged_corr.csv", "lag shifted_correlation")
    assert desk.columns("metric_pair_overview.csv", "dominant_shifted_lag") == [str(lag)]
    assert desk.columns("metric_relations.jsonl", "peak_lag peak_lag_corr") == [f"{lag} 1.0"]
    assert f"{lag} 1.0" in desk.columns("metric_lagged_corr.csv", "lag correlation")
    assert desk.columns("metric_pair_overview.csv",
                        "nonzero_lag_runs dominant_peak_lag top_peak_lag mean_peak_lag_corr") == [
        f"{int(lag != 0)} {lag} {lag} 1.0"]
    desk.analyze("--max-lag 1")
    assert desk.columns("metric_lagged_corr.csv", "lag") == ["-1", "0", "1"]


def test_a_large_max_lag_does_not_hide_the_true_one(desk):
    values = noise(1, 32)
    desk.record(rows_of(llc_load_misses=values[:30], minor_faults=[
        value + other // 4 for value, other in zip(values[2:], noise(2))]))
    assert "llc_load_misses follows minor_faults with a delay of 2 windows" in \
        desk.run("in --max-lag 40").out


@pytest.mark.parametrize("a, b", [
    ([1, 5, 2, 8, 3, 3, 9], [4, 1, 1, 7, 9, 2, 5]),
    (burst(20, windows=60), burst(23, windows=60)),
    (noise(1), noise(2))], ids=["short", "lone spikes", "chance"])
def test_a_lag_without_support_is_flagged(desk, a, b):
    desk.record(rows_of(llc_load_misses=a, minor_faults=b))
    assert "follows" not in desk.analyze().out
    for name in ("metric_pair_summary", "dataset_metric_pairs", "metric_pair_overview"):
        assert desk.columns(f"{name}.csv", "shifted_lag_weak") == ["True"]


def test_joint_spikes(desk):
    desk.record(rows_of(llc_loads=burst(3), minor_faults=burst(3), mmap_calls=burst(8),
                        brk_calls=[0] * 10))
    desk.analyze()
    assert desk.columns("co_spike_windows.csv", "co_spike_count") == list("0002000010")
    assert desk.columns("metric_relations.jsonl", "metric_a metric_b pearson_r co_spike_count") == [
        "llc_loads minor_faults 1.0 1", "llc_loads mmap_calls -0.1111 0",
        "minor_faults mmap_calls -0.1111 0"]


def test_an_idle_window_counts_as_zero_in_our_runs_only(desk):
    rows = [row for row in rows_of(minor_faults=burst(9, 0)) if row["window_id"] in (0, 9)]
    desk.record(rows, "in/ours", **OURS)
    desk.record(rows, "in/theirs")
    desk.analyze()
    assert desk.columns("run_hotspot_summary.csv", "run_label window_count hot_window_count") == [
        "ours 10 1", "theirs 2 0"]


def test_one_process_of_a_system_wide_run_is_idle_where_it_has_no_row(desk):
    desk.record(rows_of(1, minor_faults=[5] * 10) + rows_of(minor_faults=burst(4))[4:5],
                format_version=1, target_pid=0)
    assert "5,000 in window 4 (4.0 to 5.0 s), while the run's median is 0" in \
        desk.analyze("-p 7").out


def test_a_long_gap_gives_no_long_tables_and_a_huge_one_is_refused(desk):
    first, last = rows_of(minor_faults=[1, 2])
    desk.record([first, {**last, "window_id": 5000}], **OURS)
    assert "most windows are idle" in desk.analyze("--hotspot-method top_pct").err
    for name in "timeseries_minor_faults", "dataset_hotspots_minor_faults", "co_spike_windows":
        assert set(desk.columns(f"{name}.csv", "window_id")) == {"0", "5000"}
    for run_id in "r2", "r3":
        desk.record([first, {**last, "window_id": 300000}], run_id=run_id, **OURS)
    assert "gap before window_id 300000" in desk.analyze(status=1).err


def test_a_short_last_window_makes_no_correlation(desk):
    rows = rows_of(llc_loads=[900, 901] * 10 + [9], minor_faults=[700, 700, 701, 701] * 5 + [7])
    rows[-1]["end_ns"] = rows[-1]["start_ns"] + SECOND // 100
    desk.record(rows, **OURS)
    desk.analyze()
    assert desk.columns("metric_pair_summary.csv", "pearson_r") == ["0.0"]
    assert desk.table("window_hotspots_llc_loads.csv")[-1]["duration_ms"] == "10.0"


def test_a_window_that_ran_long_is_pointed_out(desk):
    rows = rows_of(minor_faults=burst(9, 1000, 4000))
    rows[9]["end_ns"] += 3 * SECOND
    desk.record(rows, **OURS)
    result = desk.analyze()
    assert "window 9 (9.0 to 13.0 s)" in result.out and "lasted longer than planned" in result.err


def test_what_limits_the_results_is_said(desk):
    desk.record(rows_of(llc_load_misses=[100, 100, None, 9000, 100],
                        llc_load_misses_coverage=[0.5, 0.5, 0, 0.5, 0.5]), lost=3, **OURS)
    result = desk.analyze()
    assert "llc_load_misses: peaks at ~9,000 in window 3" in result.out
    assert "record with --emit-events" in result.out
    for words in ("at least 6 windows", "records were lost", "estimates", "some windows"):
        assert words in result.err
    assert desk.columns("run_hotspot_summary.csv", "estimated") == ["True"]
    assert "| llc_load_misses (estimated) | 9,300 |" in desk.files("out")["report.md"].decode()
    assert desk.columns("window_hotspots.jsonl", "value score")[1:4] == [
        "100 -0.5", "None None", "9000 1.5"]


@pytest.mark.parametrize("rows", [
    [], rows_of(minor_faults=[5], mmap_calls=[1]), rows_of(minor_faults=[0] * 8),
    rows_of(minor_faults=[5] * 8, mmap_calls=[1] * 8), rows_of(minor_faults=[None] * 8),
    [{"window_id": 2**63 + n, "minor_faults": 2**58 * (n == 4), "mmap_calls": n}
     for n in range(8)]],
    ids=["empty", "one window", "zeros", "constant", "null", "huge, without times or pids"])
def test_degenerate_runs_give_no_nan(desk, rows):
    desk.record(rows)
    for options in ("--figures svg --all-metrics", "--hotspot-method iqr",
                    "--hotspot-method top_pct"):
        result = desk.analyze(options)
        assert result.out.startswith(f"in: {len(rows)} window")
        # The page is large, and has only what the figures and report.md have.
        files = [path for path in desk.folder.glob("out/**/*.*") if path.suffix != ".html"]
        assert files
        for text in [result.out, *(path.read_text() for path in files)]:
            assert not re.search(r"\b(nan|inf|infinity)\b", text.lower()), text


def test_a_run_without_the_metric_is_skipped_and_not_zero(desk):
    desk.record(rows_of(minor_faults=burst(1)), "in/a")
    desk.record(rows_of(minor_faults=[None] * 3, mmap_calls=[1] * 3), "in/b")
    desk.record([], "in/c")
    desk.analyze("--metric minor_faults")
    assert desk.columns("run_hotspot_summary.jsonl", "run_label skip_reason metric_total") == [
        "a  5900", "b missing_metric:minor_faults None", "c empty_window_metrics None"]
    assert desk.columns("metrics_overview.csv", "analyzed_runs skipped_runs") == ["1 2"]
    assert "cycles was not measured" in desk.analyze("--metric cycles", 1).err


def test_runs_appended_to_one_folder_stay_apart(desk):
    desk.record(rows_of(minor_faults=burst(1)), run_id="first", **OURS)
    desk.record(rows_of(minor_faults=burst(6)), run_id="second", **OURS)
    desk.analyze()
    assert desk.columns("dataset_hotspots_minor_faults.csv", "run_label run_id window_id") == [
        "in first 1", "in#2 second 6"]
    desk.analyze("--run 'in#2'")
    assert desk.columns("window_attribution.jsonl", "run_id window_id") == ["second 6"]


def test_a_kill_costs_only_the_cut_line(desk):
    desk.record(rows_of(minor_faults=burst(2)), ended=False, **OURS)
    path = desk.folder / "in" / "window_metrics.jsonl"
    path.write_bytes(path.read_bytes()[:-4])
    result = desk.analyze()
    assert "9 windows" in result.out and "5,000 in window 2" in result.out
    assert "window_metrics.jsonl:10" in result.err and "killed" in result.err


def test_names_stay_text(desk):
    names = ["\x1b[2Jx\ny", 'a,"b', "=1+1", "</script>", "$(id)"]
    desk.record([row for pid, name in enumerate(names, 1)
                 for row in rows_of(pid, name, minor_faults=burst(2, 1, 9000 - pid))], "in/\x1b[1m")
    result = desk.analyze()
    assert r"by \x1b[2Jx\ny (pid 1)" in result.out and "\x1b" not in result.out + result.err
    assert desk.columns("window_attribution.jsonl", "comm") == names
    assert desk.columns("hotspot_minor_faults.csv", "comm")[1:] == [
        'a,"b', "'=1+1", "</script>", "$(id)"]


def test_a_second_analysis_leaves_nothing_of_the_first(desk):
    desk.record(rows_of(minor_faults=burst(2), mmap_calls=burst(3)), "in/a")
    desk.record(rows_of(minor_faults=burst(2), mmap_calls=burst(3)), "in/b")
    desk.run("in/a -o out --figures svg --baseline --compare in/b")
    mine = {"timeseries.csv", "hotspot_M.csv", "report_minor_faults.md", "attribution_report.html"}
    for name in mine:
        (desk.folder / "out" / name).write_text("mine")
    desk.analyze("--metric mmap_calls")
    desk.run("in -o fresh --figures none --metric mmap_calls")
    assert set(desk.files("out")) == {*mine, *desk.files("fresh")}
    assert not list(desk.folder.glob("out/figures/*"))
    desk.run("in -o out --figures svg")
    desk.analyze()
    assert not list(desk.folder.glob("out/figures/*"))


def test_the_output_destroys_nothing_else(desk):
    desk.record(rows_of(minor_faults=burst(2)))
    before = desk.files("in")
    for _ in range(2):
        desk.run("in -o in --figures none")
    assert before.items() < desk.files("in").items()
    assert len(read_table(desk.folder / "in" / "window_hotspots.jsonl")) == 10
    (desk.folder / "out").mkdir()
    (desk.folder / "out" / "report.md").write_text("mine")
    assert "'out/report.md' was not written by memprof analyze" in desk.analyze(status=1).err
    assert desk.files("out") == {"report.md": b"mine"}


@pytest.mark.parametrize("arguments, message", [
    ("", "name a folder"), ("in --metric minor_fault", "did you mean 'minor_faults'"),
    ("in --hotspot-method z", "zscore, iqr or top_pct"), ("in --max-lag 1.5", "whole number"),
    ("in --hotspot-threshold nan", "takes a number"), ("in --baseline", "add -o"),
    ("in --hotspot-method top_pct --hotspot-threshold 101", "from 0 to 100"),
    ("in --fail-above 5", "add --compare"), ("in --compare in --run in", "a folder of its own"),
    ("in --compare in --fail-above five", "--fail-above takes a number"),
    ("in --figures svg", "add -o"), ("in --compare in --compare-by peak", "total or rate")])
def test_usage_errors(desk, arguments, message):
    assert message in desk.run(arguments, 2).err
