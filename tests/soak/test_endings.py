"""However a run ends, nothing crashes, hangs or is left behind, and what was written opens."""

import contextlib
import gzip
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from flames import read_folded, read_svg
from live import ATTACHED, IN_CONTAINER, PROFILERS, SECONDS
from machines import eventually

WAYS = ["INT", "TERM", "KILL", "target"]
# The short form has one way for each profiler, and waits until it is measuring.
CASES = [(name, way, round) for number, name in enumerate(PROFILERS)
         for way in (WAYS if SECONDS else [WAYS[(number + 2) % len(WAYS)]])
         for round in range(max(1, SECONDS // 100))]


def proc(pid, name):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""


def running(folder, program=""):
    """The processes that run a program of the test's own folder."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/exe").startswith(f"{folder}/{program}"):
                found.append(int(pid))
    return found


def kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def target_of(run):
    """bp-watch first loads a second copy of the program, which it traces until that is gone."""
    return [int(pid) for pid in proc(run.pid, f"task/{run.pid}/children").split()
            if proc(pid, "comm") == "churn\n" and "TracerPid:\t0\n" in proc(pid, "status")]


def faults_of_children(pid):
    return int(proc(pid, "stat").split()[10])


def assert_it_goes_on(pid):
    for _ in range(3):
        before = faults_of_children(pid)
        eventually(lambda: faults_of_children(pid) > before)


def assert_files_open(programs, folder, is_whole, may_be_cut):
    """One that was killed may end in mid-line, and may have had no time for a first byte."""
    for path in filter(Path.is_file, folder.rglob("*")):
        data = path.read_bytes()
        if not is_whole and (not data or path.suffix == ".part"):
            continue
        if path.suffix == ".jsonl":
            *lines, rest = data.split(b"\n")
            assert all(json.loads(line) for line in lines) and not (is_whole and rest)
        elif path.suffix in (".data", ".heap"):
            reader = ["trace", "--input"] if path.suffix == ".data" else ["heap", "--load"]
            read = subprocess.run([f"{programs}/memprof", *reader, path], timeout=60, text=True,
                                  capture_output=True)
            # A recording that ends within a record gives those before it, and then says so.
            assert read.returncode == 0 or (may_be_cut and "cut short in the middle" in read.stderr)
        elif path.suffix == ".gz":
            gzip.decompress(data)
        else:
            {".svg": read_svg, ".folded": read_folded}[path.suffix](data.decode())


@pytest.fixture
def start(host, tmp_path):
    """Starts a profiler in tmp_path, and ends what the test leaves."""
    def start(name):
        # In a script's background job SIGINT is ignored, so one during start-up would be lost.
        return subprocess.Popen(
            f"exec memprof {PROFILERS[name]} --format json -- churn rounds 100 >/dev/null",
            shell=True, cwd=tmp_path, env={"PATH": host.programs, "TMPDIR": tmp_path},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    yield start
    kill(running(host.programs))


@pytest.mark.parametrize("name, way, round", CASES)
def test_a_kill(host, start, tmp_path, name, way, round):
    run = start(name)
    if SECONDS:
        # Start-up has the most steps, so it gets most of the moments.
        pause = 0.002 * 1000 ** random.random()
        print(f"after {pause:.3f} s ", end="")
        time.sleep(pause)
    else:
        assert_it_goes_on(eventually(lambda: target_of(run))[0])
    if way == "target":
        target = eventually(lambda: target_of(run))
    else:
        target = target_of(run)
    groups = probe_groups(run.pid)
    assert SECONDS or bool(groups and is_defined(groups)) == (name == "uprobe")
    # Until then it may be held at its start, and nothing catches a signal.
    has_begun = target and faults_of_children(target[0])
    if way == "target":
        kill(target)
        assert run.wait(60) in ([128 + signal.SIGKILL] + ([] if has_begun else [1]))
    else:
        number = signal.Signals[f"SIG{way}"]
        run.send_signal(number)
        assert run.wait(60) in ([-number] if way == "KILL" else [0] if has_begun else [0, -number])
        if way == "KILL" and has_begun:
            assert_it_goes_on(target[0])
    eventually(lambda: not running(host.programs, "memprof"))
    if way == "KILL":
        eventually(lambda: not kill(running(host.programs)) and not running(host.programs))
    eventually(lambda: not running(host.programs))
    eventually(lambda: not is_defined(groups))
    assert_files_open(host.programs, tmp_path, is_whole=way != "KILL", may_be_cut=way == "KILL")


@pytest.mark.skipif(not SECONDS, reason="make soak runs it")
@pytest.mark.parametrize("way", ["INT", "TERM", "KILL"])
@pytest.mark.parametrize("name", ATTACHED)
def test_a_kill_leaves_a_running_process_alone(host, tmp_path, name, way):
    target = subprocess.Popen([f"{host.programs}/churn", "rounds", "100"])
    try:
        assert_it_goes_on(target.pid)
        for _ in range(SECONDS // 30):
            run = subprocess.Popen([f"{host.programs}/memprof", *ATTACHED[name].split(), "-p",
                                    str(target.pid)], cwd=tmp_path, stdout=subprocess.DEVNULL)
            time.sleep(0.002 * 1000 ** random.random())
            number = signal.Signals[f"SIG{way}"]
            run.send_signal(number)
            assert run.wait(60) in (0, -number)
            assert_it_goes_on(target.pid)
            eventually(lambda: "TracerPid:\t0\n" in proc(target.pid, "status"))
    finally:
        kill(running(host.programs))
        target.wait()


@pytest.mark.skipif(not SECONDS, reason="make soak runs it")
@pytest.mark.parametrize("name", IN_CONTAINER)
def test_a_kill_leaves_a_container_alone(cgroup_v2, name):
    """The process is so near its limit that oom seizes it. A guest starts memprof in a second."""
    pauses = [f"{way}:{3 * random.random():.2f}" for way in ("TERM", "KILL") * 4]
    result = cgroup_v2.run(f"""new_cgroup box 16; hold in_cgroup box pressure rewrite 14 1
        release; await_ready
        for end in {' '.join(pauses)}; do
            memprof {IN_CONTAINER[name]} --cgroups /box >/dev/null 3>&- 4<&- &
            sleep ${{end#*:}}; kill -${{end%:*}} $!; wait $!; echo ${{end%:*}} $?
            eventually has_line 'TracerPid:?0' /proc/$target/status
        done
        release; wait $target; echo target $?
        part probes; cat /sys/kernel/tracing/kprobe_events""", status=None)
    assert re.fullmatch(r"(TERM (0|143)\nKILL 137\n){4}target 0\n", result.part()), result
    assert not result.part("probes")


def probe_groups(pid):
    """Other runs have probes at the same place. Each locks the byte that its group's id names."""
    with contextlib.suppress(OSError):
        return [f"{int(byte):016x}/" for fd in os.listdir(f"/proc/{pid}/fd") for byte in
                re.findall(r"OFDLCK .* (\d+) \1$", proc(pid, f"fdinfo/{fd}"), re.M)]
    return []


def is_defined(groups):
    return any(group in Path("/sys/kernel/tracing/uprobe_events").read_text() for group in groups)


# These fill the disk at once. That ends the measurement, but heap writes most at its end.
FILLERS = PROFILERS if SECONDS else ["mem-window-threads", "heap", "trace", "bp-watch"]


@pytest.mark.parametrize("name", FILLERS)
def test_a_full_disk(host, tmp_path, name):
    output = "" if "-o" in PROFILERS[name].split() else "-o out.jsonl"
    words = PROFILERS[name].removesuffix(" --duration 0")
    seconds = 10 if SECONDS else 60
    # heap has enough to write once churn has waited for a child, whose faults it then counts.
    is_over = ('[ "$(cut -d" " -f11 /proc/$(pgrep -P $! -x churn)/stat)" -gt 0 ] 2>/dev/null'
               if name == "heap" and not SECONDS else "false")
    result = host.run(f"""
        mkdir small
        unshare -m sh -c 'mount -t tmpfs -o size=16k none small && cd small
            head -c 8192 /dev/zero >ballast
            memprof {words} --format json {output} --duration {seconds} \\
                -- churn rounds 200 >/dev/null 2>../notes &
            while kill -0 $! 2>/dev/null; do
                if grep -q "waiting for churn" ../notes || {is_over}; then kill $!; break; fi
                sleep 0.1
            done
            wait $!; echo $?; cat ../notes >&2; rm ballast; cp -r . {tmp_path}'""")
    written = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    is_full = any("No space left" in note for note in result.notes)
    assert result.out == ("1\n" if is_full else "0\n"), result.err
    assert is_full or (SECONDS and written <= 8192)
    eventually(lambda: not running(host.programs))
    assert_files_open(host.programs, tmp_path, is_whole=True, may_be_cut=is_full)


@pytest.mark.parametrize("name", PROFILERS if SECONDS else ["trace"])
@pytest.mark.parametrize("target", ["-- churn rounds 10", "--comm churn"])
def test_a_cpu_goes_and_returns(amd64, name, target):
    is_wide = "--comm" in target
    if is_wide and name.startswith(("heap", "uprobe", "bp-watch")):
        pytest.skip("it needs a process")
    result = amd64.run(f"""
        cpu() {{ echo $2 >/sys/devices/system/cpu/cpu$1/online; }}
        {'churn rounds 10 &' if is_wide else ''}
        attach memprof {PROFILERS[name]} --stats stats {target} >/dev/null
        cpu 1 0; sleep 0.3; cpu 1 1; cpu 2 0; sleep 0.3
        interrupt; echo $?; cpu 2 1; cat stats""")
    status, stats = result.out.split("\n", 1)
    assert status == "0" and json.loads(stats)["duration_ns"] > 0.6e9, result.err
    assert ("CPU 1 came online" in result.err) == is_wide


def test_a_program_is_measured_on_a_cpu_that_has_returned(amd64):
    result = amd64.run("""memprof trace -e syscalls:sys_enter_lseek --format json -- sh -c '
        for state in 0 1; do echo $state >/sys/devices/system/cpu/cpu1/online; done
        taskset 2 threads named 100 back'""")
    assert [record["cpu"] for record in result.records() if record["comm"] == "back"] == [1] * 100
