"""oom, at real kills in guests."""

import re
import subprocess

import pytest

from machines import BUILD, TESTS

pytestmark = pytest.mark.slow

MIB = 1 << 20
UNIT = (TESTS.parent / "core/packaging/memprof-oom@.service").read_text()
HELPERS = """
is_seized() { has_line 'TracerPid:?[1-9]*' /proc/$target/status; }
is_free() { has_line 'TracerPid:?0' /proc/$target/status; }
is_stopped() { has_line 'State:?[Tt]*' /proc/$target/status; }
tell() { echo $1 >&3; read -r answer <&4; echo $answer; }
has_reports() { [ "$(ls reports | wc -l)" = $1 ]; }
# killed CGROUP COMMAND...: prints the status that its parent sees.
killed() { (in_cgroup "$@") 2>/dev/null; echo "status $?"; }
"""


def split_by_kill(records):
    kills = []
    for record in records:
        if record["event"] == "oom-kill":
            kills.append(record)
        else:
            kills[-1].setdefault(record["event"], []).append(record)
    return kills


def check_hoard(kill, cgroup, limit_mib):
    assert (kill["comm"], kill["cgroup"], kill["limit"]) == ("hoard", cgroup, "memory")
    assert kill["limit_bytes"] == limit_mib * MIB
    assert 0.8 * limit_mib * MIB < kill["anon_bytes"] <= limit_mib * MIB
    assert kill["rss_bytes"] == kill["anon_bytes"] + kill["file_bytes"] + kill["shmem_bytes"]
    assert "remember" in " ".join(frame["function"] or "" for frame in kill["stack"])
    assert kill["snapshot"] == "complete", kill["snapshot_problem"]
    holder = kill["snapshot-holder"][0]
    assert holder["root"] == "sessions" and holder["bytes"] > 0.85 * kill["anon_bytes"]
    largest = next(part for part in kill["oom-usage"] if part["latest"])
    assert largest["pid"] == kill["pid"] and largest["growth_bytes"] > limit_mib * MIB / 2
    charges = [moment["bytes"] for moment in kill["oom-charge"]]
    assert min(charges) < limit_mib * MIB / 2 < charges[-1]
    assert "limit-reclaim" in {stall["kind"] for stall in kill["oom-stalls"]}


def test_kills_in_a_service(oom_guests):
    """With the unit's command. The service restarts in a new cgroup."""
    command = re.search(r"^ExecStart=/usr/bin/(.*) \$", UNIT, re.M)[1].replace("%i", "db")
    result = oom_guests["6.12-v2"].run(HELPERS + f"""
        new_cgroup system.slice/db.service 24; new_cgroup other 8
        LOGS_DIRECTORY=reports
        attach {command} --format json >out
        killed other pressure burst 16
        killed system.slice/db.service hoard 40000; eventually has_reports 1
        killed system.slice/db.service python3 -S /hoard.py; eventually has_reports 2
        # The kill comes before memprof can have found the new cgroup.
        kill -STOP $profiler
        rmdir $cgroups/system.slice/db.service; new_cgroup system.slice/db.service 8
        killed system.slice/db.service pressure burst 64
        kill -CONT $profiler; eventually has_reports 3
        interrupt
        part out; cat out; part saved; cat reports/*; part limit
        cat $cgroups/system.slice/db.service/memory.max""")
    assert result.part().split("\n")[:4] == ["status 137"] * 4
    assert result.part("saved") == result.part("out") and int(result.part("limit")) == 8 * MIB
    hoard, python, burst = split_by_kill(result.records("out"))
    check_hoard(hoard, "/system.slice/db.service", 24)
    holder = python["snapshot-holder"][0]
    assert "sessions" in holder["path"] and holder["bytes"] > 12 * MIB
    assert (burst["comm"], burst["limit_bytes"]) == ("pressure", 8 * MIB)
    largest = next(part for part in burst["oom-usage"] if part["latest"])
    assert largest["pid"] == burst["pid"] and min(largest["bytes"], burst["rss_bytes"]) > 6 * MIB
    assert burst["snapshot"] != "none" or "attach" in burst["snapshot_problem"]


def test_a_child_of_the_program_on_v1(oom_guests):
    """The limit is that of an ancestor, and the program joins it only after its start."""
    result = oom_guests["6.1-v1"].run(HELPERS + """
        new_cgroup pod 24; new_cgroup pod/app
        memprof oom -- sh -c "echo 0 >$cgroups/pod/app/cgroup.procs
            hoard 40000; echo status \\$? >seen; exit 3"
        status=$?; part status; echo $status; cat seen
        part inside; new_cgroup roomy 64; new_cgroup roomy/app
        (in_cgroup roomy/app memprof oom --duration 0.1 --cgroups /roomy 2>&1)""")
    text = result.part()
    assert re.search(r"hoard \(pid \d+\) was OOM-killed with 2[\d.]+M resident\n"
                     r"  The cgroup /pod reached its memory limit of 24(\.0)?M\.\n"
                     r"  The victim was in /pod/app\.\n", text)
    assert re.search(r"remember hoard.cc:\d+", text)
    assert re.search(r"held at the kill.*\n.*\n +2[\d.]+M +\+[\d.]+M .* hoard", text)
    assert re.search(r"memory at the kill:\n(.*\n)+ +2[\d.]+M .*sessions", text)
    assert "artial" not in text
    assert result.part("status") == "3\nstatus 137\n"
    assert "memprof runs in the cgroup /roomy itself" in result.part("inside")
    assert "No process was OOM-killed." in result.part("inside")


def test_a_victim_whose_main_thread_has_exited(oom_guests):
    """cgroup v1 shows that thread in the root."""
    result = oom_guests["6.1-v1"].run(HELPERS + """
        new_cgroup box 12
        attach memprof oom --cgroups /box --reports reports --format json >out
        killed box hoard 80000 without-main >/dev/null; eventually has_reports 1
        interrupt; cat out""")
    kill, = split_by_kill(result.records())
    assert kill["snapshot"] == "complete", kill["snapshot_problem"]
    assert kill["snapshot-holder"][0]["root"] == "sessions"


def check_harmless(guest):
    result = guest.run(HELPERS + """
        new_cgroup box 12
        hold in_cgroup box pressure obey 10
        part alone; tell behave
        attach memprof oom --cgroups /box >out
        eventually is_seized
        part seized; tell behave
        part others
        kill -STOP $target; eventually is_stopped; echo behave >&3
        sleep 0.6; is_stopped || echo 'it ran while it was stopped'
        kill -CONT $target; read -r _ <&4
        tell exec >/dev/null; eventually is_seized
        kill -STOP $profiler
        part while_memprof_is_stopped; tell behave
        part others_too
        kill -CONT $profiler
        tell free >/dev/null; eventually is_free
        tell take >/dev/null; eventually is_seized
        kill -9 $profiler; wait $profiler; eventually is_free
        part afterwards; tell behave
        attach memprof oom --cgroups /box >out
        eventually is_seized
        part killed_by_a_user; kill -9 $target; wait $target; echo $?
        interrupt; cat out""")
    for part in "alone", "seized", "while_memprof_is_stopped", "afterwards":
        assert result.part(part) == "signals=100 epoll=0 child=7 timeouts=3\n"
    assert result.part("others") == result.part("others_too") == ""
    assert result.part("killed_by_a_user") == "137\nNo process was OOM-killed.\n"


def test_a_seized_process_behaves_as_before(oom_guests):
    check_harmless(oom_guests["6.1-v1"])


def test_a_victim_dies_though_memprof_is_late(oom_guests):
    """One memprof wakes after the OOM reaper. The other finds the process traced already."""
    result = oom_guests["6.1-v1"].run(HELPERS + """
        new_cgroup box 12
        hold in_cgroup box pressure obey 10
        attach memprof oom --cgroups /box --format json >late; late=$profiler
        eventually is_seized
        attach memprof oom --cgroups /box --format json >second
        kill -STOP $late
        (in_cgroup box pressure burst 3) 2>/dev/null
        kill -CONT $late
        wait $target; echo $?
        interrupt; profiler=$late; interrupt
        part late; cat late; part second; cat second""")
    (late,), (second,) = (split_by_kill(result.records(name)) for name in ("late", "second"))
    assert result.part() == "137\n" and late["rss_bytes"] == second["rss_bytes"] > 10 * MIB
    assert "freed the victim's memory" in late["snapshot_problem"]
    assert "a debugger had attached" in second["snapshot_problem"]


def test_page_cache_seizes_nobody_and_the_machines_oom_is_not_held_up(oom_guests):
    result = oom_guests["6.1-v1"].run(HELPERS + """
        new_cgroup box 12
        attach memprof oom --format json >out
        hold in_cgroup box pressure obey 10
        eventually is_seized
        tell free >/dev/null
        # Dirty pages could bring an OOM kill on v1, so the file is a hole.
        truncate -s 14M /disk/file; (in_cgroup box dd if=/disk/file of=/dev/null bs=64k 2>/dev/null)
        eventually is_free; sleep 1; is_free || echo seized
        tell take >/dev/null; eventually is_seized
        echo 1000 >/proc/$target/oom_score_adj; echo f >/proc/sysrq-trigger
        wait $target; echo $?
        interrupt; part out; cat out""")
    kill, = split_by_kill(result.records("out"))
    assert result.part() == "137\n"
    assert (kill["limit"], kill["limit_bytes"], kill["cgroup"]) == ("machine", None, "/box")
    assert "whole machine" in kill["snapshot_problem"]


def test_the_unit_is_valid(tmp_path):
    path = tmp_path / "memprof-oom@.service"
    path.write_text(UNIT.replace("/usr/bin/memprof", str(BUILD / "memprof")))
    verify = subprocess.run(["systemd-analyze", "verify", "--man=no", path], capture_output=True)
    assert verify.returncode == 0 and b"memprof" not in verify.stderr
