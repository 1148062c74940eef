"""pt-flame where there is no Intel PT."""

import os
import platform
import re
import time

import pytest

import fuchsia
import perfetto
from machines import json_lines

# The timer of a sleep starts before the thread leaves the CPU, and a stall in between is not spent
# asleep. So only the sum of all states is sure to reach nap's 300 ms, or 400 ms with its computing.
LEAST_ASLEEP_NS = 200e6


def time_in(folded, frames):
    return sum(int(ns) for stack, ns in re.findall(r"^(.*) (\d+)$", folded, re.M)
               if re.search(frames, stack))


def test_computing_and_sleeping_show_one_to_three(host):
    start_ns = time.monotonic_ns()
    result = host.run("""memprof pt-flame --method sampled --flame-graph a.folded \\
            --record a.data -- nap
        cat a.folded
        part replayed
        memprof pt-flame a.data --flame-graph -""")
    for folded in result.part(), result.part("replayed"):
        asleep = time_in(folded, r";main;nap;.*;\[suspended\]$")
        assert asleep / time_in(folded, ";main;compute") == pytest.approx(3, rel=0.05)
        assert time_in(folded, ";main;nap") >= 300e6
        assert asleep < 0.75 * (time.monotonic_ns() - start_ns)


@pytest.mark.parametrize("where, refusal", [("sanitized", "a.data has no Intel PT"),
                                            ("arm64", "decoded only on x86-64")])
def test_it_says_that_it_estimates(request, where, refusal):
    result = request.getfixturevalue(where).run("""
        [ -e /sys/bus/event_source/devices/intel_pt ] && exit
        memprof pt-flame --format json --flame-graph a.svg --record a.data -- nap
        part title
        grep -c 'estimated from sampled stacks' a.svg
        memprof pt-flame --method pt -- true || echo refused $?
        memprof pt-flame --method pt --input a.data || echo refused $?
        memprof pt-flame --overwrite -- true || echo refused $?""")
    if not result.out:
        pytest.skip("this CPU has Intel PT")
    assert "no Intel PT, so the graph is estimated" in result.notes[0]
    rows = {row["fields"]["function"]: row["fields"] for row in json_lines(result.part())}
    assert rows["nap"]["total_ns"] >= 300e6 and rows["nap"]["calls"] is None
    assert rows["nap"]["estimated"]
    assert re.fullmatch(r"[1-9]\nrefused 1\nrefused 1\nrefused 2\n", result.part("title"))
    assert refusal in result.err or platform.machine() != "x86_64"
    assert "without --method pt" in result.err and "because it needs Intel PT" in result.err


def test_the_summary_marks_its_estimates(host):
    rows = host.run("memprof pt-flame --method sampled --summary -- nap").out.splitlines()
    assert rows[0].split() == ["TOTAL", "SELF", "FUNCTION"]
    assert any(re.fullmatch(r" *~([3-9]\d\dms|[\d.]+s) +~\S+ +nap \(nap\)", row) for row in rows)


def test_a_sleep_that_began_before_the_run_is_explained(host):
    result = host.run("""hold moving moves 1 wait
        eventually grep -q '^State:.S' /proc/$target/status
        memprof pt-flame --method sampled --flame-graph - -p $target --duration 0.1
        release""")
    assert re.fullmatch(r"\[suspended\] \d+\n", result.out)
    assert "is [suspended] with no stack" in result.err


def test_the_callchain_switches_count(host):
    result = host.run("""sampled() { memprof pt-flame --method sampled --flame-graph - "$@"; }
        sampled --kernel --no-user-callchain -- nap
        sampled --no-user-callchain -- nap || sampled --kernel-callchain -- nap""", status=2)
    assert time_in(result.out, "do_nanosleep") >= 300e6 and not time_in(result.out, ";main;")
    assert "add --kernel" in result.err and "--kernel adds the kernel" in result.err


def test_an_ordinary_user_gets_all_the_time(host):
    result = host.run("""setpriv --reuid 65534 --regid 65534 --clear-groups \\
        memprof pt-flame --method sampled --flame-graph - -- nap""", status=None)
    if "perf_event_paranoid" in result.err and result.status:
        pytest.skip("this kernel gives an ordinary user no events")
    assert time_in(result.out, r"\[suspended\]$") >= LEAST_ASLEEP_NS
    assert time_in(result.out, r"\[(suspended|waiting for CPU)\]$") >= 300e6
    assert time_in(result.out, "") >= 400e6 and time_in(result.out, ";compute")


ONE_CPU = f"taskset -c {min(os.sched_getaffinity(0))}"


@pytest.mark.slow
def test_kernel_time_waits_for_a_cpu_and_sleeps_are_different_frames(sanitized, tmp_path):
    result = sanitized.run(f"""cd {tmp_path}
        memprof pt-flame --method sampled --flame-graph - --perfetto out.fxt -- {ONE_CPU} states""")
    slices, _ = fuchsia.read((tmp_path / "out.fxt").read_bytes())
    assert {piece.path[0] for piece in slices} == {"[estimated from samples]"}
    timeline = "".join(f"{';'.join(piece.path)} {piece.end - piece.start}\n" for piece in slices)
    for folded in result.out, timeline:
        assert time_in(folded, r";burn_in_kernel;.*\[in kernel\]$") >= 50e6
        assert time_in(folded, r";burn_in_kernel;.*\[suspended\]$") < 20e6
        assert time_in(folded, r";compete;.*\[waiting for CPU\]$") >= 20e6
        assert time_in(folded, r";rest;.*\[suspended\]$") >= 50e6
        assert time_in(folded, r";rest;.*\[(suspended|waiting for CPU)\]$") >= 95e6
        assert time_in(folded, r";rest;.*\[in kernel\]$") < 20e6
    assert time_in(timeline, r"^[^;]*$") == time_in(result.out, "")
    assert time_in(timeline, r"\[suspended\]$") == time_in(result.out, r"\[suspended\]$")
    starts = {name: min(piece.start for piece in slices if name in piece.path)
              for name in ("burn_in_kernel", "compete", "rest")}
    assert starts["burn_in_kernel"] < starts["compete"] < starts["rest"]


@pytest.mark.slow
def test_perfetto_itself_reads_the_estimated_timeline(host, tmp_path):
    host.run(f"memprof pt-flame --method sampled --perfetto {tmp_path}/out.fxt -- nap")
    slices, threads = perfetto.read((tmp_path / "out.fxt").read_bytes())
    assert sorted(slices) == sorted(fuchsia.read((tmp_path / "out.fxt").read_bytes())[0])
    assert list(threads.values()) == ["nap"]


@pytest.mark.slow
def test_snapshots_from_samples(sanitized, tmp_path):
    sanitized.run(f"""cd {tmp_path}
        memprof pt-flame --method sampled --stacks at --stacks-every 20ms --stacks-count 10000 \\
            --last-stacks last -- nap""")
    stacks = [(tmp_path / f"at_{number}").read_text().split("\n")[2:-2]
              for number in range(len(list(tmp_path.glob("at_*"))))]
    assert {stack[-1] for stack in stacks} == {"[estimated from samples]"}
    computing = [number for number, stack in enumerate(stacks) if "compute" in stack]
    asleep = [number for number, stack in enumerate(stacks)
              if "nap" in stack and stack[0] == "[suspended]"]
    assert computing and len(asleep) >= 14 and max(computing) < min(asleep)
    assert (tmp_path / "last").read_text().endswith("[estimated from samples]\n\n")


@pytest.mark.slow
def test_an_ordinary_user_sees_the_kernels_time_too(host):
    result = host.run("""setpriv --reuid 65534 --regid 65534 --clear-groups \\
        memprof pt-flame --method sampled --flame-graph - -- states""", status=None)
    if "perf_event_paranoid" in result.err and result.status:
        pytest.skip("this kernel gives an ordinary user no events")
    assert time_in(result.out, r"\[in kernel\]$") >= 50e6


def test_the_whole_machine_until_ctrl_c(amd64):
    folded = amd64.run("""attach memprof pt-flame --by-comm --kernel --flame-graph -
        nap
        interrupt""").out
    assert time_in(folded, r"^nap;.*do_nanosleep.*\[suspended\]$") >= LEAST_ASLEEP_NS
    assert time_in(folded, "^nap;") >= 400e6
    assert not time_in(folded, "^(swapper|kthreadd);")
