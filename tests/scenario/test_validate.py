"""memprof validate: each check passes what is right, fails what is wrong, and admits the rest."""

import csv
import math
import statistics

import pytest

from machines import TESTS

VALIDATE = "memprof validate -o out"
AS_USER = "workload as 65534"
REPORT = "part report; cat out/methodology_validation.md"
# Sets $n to the number of runs before this one.
COUNT_RUNS = "n=$(cat runs 2>/dev/null || echo 0); echo $((n + 1)) >runs"
# The parent of a timed program is the timer, whose parent is mem-window unless the run is bare.
IS_PROFILED = "grep -q mem-window /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/cmdline"
HAS_DEFAULTS = IS_PROFILED.replace("mem-window", "/profiled")
# A check has the worst verdict of its metrics, and cycles and cache misses vary with the machine's
# load. So a test that knows only the faults of its program hides the PMU.
HIDE_PMU = f"""
    cc -D_GNU_SOURCE -fPIC -shared -o no_pmu.so '{TESTS}/scenario/no_pmu.c' || exit
    chmod 755 no_pmu.so; export LD_PRELOAD="$PWD/no_pmu.so $LD_PRELOAD"
"""


def program(text):
    return f"cat >subject <<'END'\n#!/bin/sh\n{text}\nEND\nchmod 755 subject\n"


def then_show(*stems):
    """Follows a command, and keeps its status."""
    shown = "".join(f"part {stem}; cat out/{stem}.csv\n" for stem in stems)
    return f"\nstatus=$?\n{shown}{REPORT}; exit $status"


def rows(result, stem):
    return list(csv.DictReader(result.part(stem).splitlines()))


def by(result, stem, *keys):
    return {"/".join(row[key] for key in keys): row for row in rows(result, stem)}


@pytest.mark.slow
def test_known_counts_are_right(host):
    result = host.run(f"{VALIDATE} microbench" + then_show("microbench_summary"))
    found = by(result, "microbench_summary", "benchmark", "metric")
    assert result.out.startswith("microbench   pass")
    assert found["calls/mprotect_calls"]["measured"] == "4096"
    assert found["brk/brk_calls"]["measured"] == "8192"
    assert int(found["file_shared/shared_faults"]["measured"]) == pytest.approx(8192, abs=20)
    for name, row in found.items():
        if not name.startswith(("spin", "high_llc", "high_dtlb", "major")):
            assert row["verdict"] == "pass", row
        assert (row["verdict"] == "n/a") == (row["measured"] == "")
    assert "incomplete.** The overhead check has not been run" in result.part("report")


@pytest.mark.slow
def test_wrong_counts_fail_and_missing_ones_do_not_pass(host):
    """A library adds faults behind the workloads' back. An ordinary user, in a tmpfs, sees less."""
    result = host.run(f"""
        echo '#include <sys/mman.h>
              int madvise(void *start, size_t size, int advice) {{
                  if (advice == MADV_NOHUGEPAGE && size == 8192 * getpagesize())
                      for (int i = 0; i < 500; i++)
                          *(char *)mmap(0, 1, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
                  return syscall(SYS_madvise, start, size, advice);
              }}' | cc -w -include sys/syscall.h -include unistd.h -fPIC -shared -o more.so -xc -
        library=$PWD/more.so folder=$(mktemp -d -p /dev/shm); trap 'rm -r $folder' EXIT
        chown 65534 $folder; cd $folder
        LD_PRELOAD=$library {AS_USER} {VALIDATE} microbench""" + then_show("microbench_summary"), 1)
    found = by(result, "microbench_summary", "benchmark", "metric")
    assert found["high_page_fault/minor_faults"]["verdict"] == "fail"
    assert float(found["high_page_fault/minor_faults"]["error_pct"]) == pytest.approx(6.1, abs=0.5)
    assert found["high_page_fault/write_faults"]["verdict"] == "n/a"
    assert found["calls/mmap_calls"]["verdict"] == "n/a"
    assert found["major_faults/major_faults"]["verdict"] == "n/a"
    assert "keeps pages in memory" in found["major_faults/major_faults"]["note"]
    assert "do not rely on minor_faults" in result.out
    assert "What cannot be measured here" in result.part("report")
    assert result.notes[-1] == "these checks did not pass: microbench"


@pytest.mark.slow
def test_an_unsteady_program_is_unstable(sanitized):
    result = sanitized.run(program(f"{COUNT_RUNS}; known pages $((n % 2 * 4000 + 1000))")
                           + f"{VALIDATE} stability --repeat 4 -- ./subject"
                           + then_show("stability_summary"), 1)
    found = by(result, "stability_summary", "metric")
    assert found["minor_faults"]["verdict"] == "fail" and found["mmap_calls"]["verdict"] == "pass"
    assert found["major_faults"]["verdict"] == "n/a"
    assert float(found["minor_faults"]["std_total"]) == pytest.approx(
        statistics.stdev([1000, 5000] * 2), rel=0.02)
    assert "**Verdict: fail**" in result.part("report") and "take the mean of" in result.out


@pytest.mark.slow
def test_variation_near_the_threshold_is_inconclusive(host):
    result = host.run(program(f"{COUNT_RUNS}; known pages $((n % 2 * 1000 + 5000))") + HIDE_PMU
                      + f"{VALIDATE} stability -- ./subject" + then_show("stability_summary"))
    row = by(result, "stability_summary", "metric")["minor_faults"]
    variation = 100 * float(row["std_total"]) / float(row["mean_total"])
    assert row["verdict"] == "inconclusive" and row["runs"] == "10"
    assert float(row["cv_pct"]) == pytest.approx(variation, abs=0.01)
    # 19.02 and 2.70 are the quantiles of chi-square with nine degrees of freedom.
    assert float(row["cv_low_pct"]) == pytest.approx(variation * math.sqrt(9 / 19.02), rel=0.02)
    assert float(row["cv_high_pct"]) == pytest.approx(variation * math.sqrt(9 / 2.70), rel=0.03)


def test_a_sleeping_process_is_not_called_stable(sanitized):
    result = sanitized.run(f"""
        hold workload gated-spin 1
        eventually has_line 'State:?S*' /proc/$target/status
        {VALIDATE} stability --repeat 3 --duration 0.05 -p $target"""
                           + then_show("stability_summary", "verdicts"), 1)
    faults = by(result, "stability_summary", "metric")["minor_faults"]
    assert (faults["verdict"], faults["cv_pct"], faults["cv_of"]) == ("n/a", "", "rate")
    assert rows(result, "verdicts")[0]["verdict"] == "n/a"


@pytest.mark.slow
def test_counts_that_depend_on_the_window_fail(host):
    result = host.run(program("grep -qF 0.002 /proc/$PPID/cmdline && pages=4000\n"
                              "known pages ${pages:-2000}; sleep 0.01") + HIDE_PMU
                      + f"{VALIDATE} sensitivity --repeat 3 --windows 0.002,0.005,600 -- ./subject"
                      + then_show("sensitivity_window_summary", "sensitivity_probe_summary"), 1)
    windows = by(result, "sensitivity_window_summary", "setting")
    assert {name: row["verdict"] for name, row in windows.items() if "600" not in name} == {
        "window_1.0s": "reference", "window_0.002s": "fail", "window_0.005s": "pass"}, result
    assert windows["window_0.002s"]["worst_metric"] in ("anon_faults", "minor_faults")
    assert "same counts with: 0.005" in result.out and "avoid: 0.002" in result.out
    probes = by(result, "sensitivity_probe_summary", "setting")
    assert probes["probe_fault_only"]["drift_verdict"] == "pass", result
    assert probes["probe_all"]["enabled_fault"] == "yes"


@pytest.mark.slow
def test_a_program_that_the_profiler_slows_fails(host):
    """Every run sleeps a little, so that a wait for the CPU cannot multiply a bare run's time."""
    result = host.run(program(f"if {HAS_DEFAULTS}; then sleep 0.6; else sleep 0.05; fi")
                      + f"{AS_USER} {VALIDATE} overhead --repeat 5 -- ./subject"
                      + then_show("timing", "overhead_summary"), 1)
    times = {group: [float(row["elapsed_ms"]) for row in rows(result, "timing")
                     if row["group"] == group] for group in ("baseline", "profiled")}
    ratio = statistics.geometric_mean(b / a for a, b in zip(*times.values()))
    wall = by(result, "overhead_summary", "metric")["wall_time"]
    assert wall["verdict"] == "fail" and wall["rounds"] == "5"
    assert float(wall["delta_pct"]) == pytest.approx(100 * (ratio - 1), rel=0.01)
    order = [row["group"] for row in rows(result, "timing") if row["group"] in times]
    assert order[:4] == ["baseline", "profiled", "profiled", "baseline"]


def test_noise_is_inconclusive_which_only_strict_refuses(host):
    """The profiled run is slow in the first round, and the bare run in the second round.

    The interval of three rounds then includes 0, whatever happens in the third round.
    """
    result = host.run(program(f"{HAS_DEFAULTS} && mkdir slept && sleep 0.5\n"
                              f"{IS_PROFILED} && exit\n{COUNT_RUNS}; [ $n != 2 ] || sleep 0.5")
                      + f"{AS_USER} {VALIDATE} overhead --strict --repeat 3 -- ./subject", 1)
    assert result.out.startswith("overhead     inconclusive")
    assert result.notes[-1] == "these checks did not pass: overhead"


def test_checks_add_up_to_one_report_in_which_names_are_text(host):
    result = host.run(HIDE_PMU + f"""
        {AS_USER} {VALIDATE} overhead --repeat 3 -- true '<b>|[x](y),"' >/dev/null
        {AS_USER} {VALIDATE} stability --repeat 5 -- known pages 5 >/dev/null
        {AS_USER} {VALIDATE} stability --repeat 3 -- known pages 3000 &&
        part runs && ls out/stability"""
                      + then_show("verdicts", "methodology_recommendations", "stability_summary"))
    assert [(row["check"], row["subject"]) for row in rows(result, "verdicts")] == [
        ("overhead", 'program true <b>|[x](y),"'), ("stability", "program known pages 3000")]
    assert list(by(result, "methodology_recommendations", "area")) == [
        "overhead", "deep_attribution", "stability"]
    faults = by(result, "stability_summary", "metric")["minor_faults"]
    assert faults["verdict"] == "pass" and 3000 < float(faults["mean_total"]) < 3200
    assert result.part("runs").split() == ["run_001", "run_002", "run_003"]
    report = result.part("report")
    assert report.count("## Stability") == 1 and "## Overhead" in report
    assert "<b>" not in report and "[x](y)" not in report


def test_an_interrupt_leaves_no_program_behind(host):
    result = host.run(program(f"{IS_PROFILED} || exit 0\necho $$ >id; exec sleep 100") + f"""
        {AS_USER} {VALIDATE} overhead -- ./subject &
        eventually test -s id; {VALIDATE} microbench; kill -INT $!; wait $!
        echo $?; ! kill -0 $(cat id)""")
    assert result.out == "1\n" and "interrupted" in result.notes
    assert "another validate is writing" in result.err


@pytest.mark.parametrize("words, status, message", [
    ("stabilty", 2, "did you mean 'stability'?"),
    ("overhead -p $$", 2, "has no option '--pid'"),
    ("microbench -- true", 2, "its own workloads"),
    ("stability -p $$ -- true", 2, "only one of"),
    ("--duration 1", 2, "--duration needs"),
    ("stability overhead --windows 1", 2, "apply only to the check 'sensitivity'"),
    ("microbench --repeat 5", 2, "microbench has no option '--repeat'"),
    ("--windows 1,,2", 2, "--windows takes"),
    ("--sample-rates 0", 2, "--sample-rates takes"),
    ("stability -- sh -c 'echo no such input >&2; exit 3'", 1, "no such input"),
    ("overhead -- ./absent", 1, "cannot run './absent'"),
])
def test_mistakes_are_named(sanitized, words, status, message):
    assert message in sanitized.run(f"{VALIDATE} {words}", status).err
