"""why, on programs with one planted cause. tests/soak/test_why_cases.py has all of them."""

import re
import shlex

import pytest

from planted import FIRST, findings, is_right, summary

WHY = "memprof why --format json"
# On a busy machine, even a short copy may take long.
PATIENT = "--max-pause 60"
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


def check_accounts(result, part=None):
    total = summary(result, part)
    assert sum(row["explained_bytes"] for row in findings(result, part)) == \
        total["explained_bytes"] <= total["bytes"]
    return total


@pytest.mark.slow
@pytest.mark.parametrize("name", ["growing-cache", "growing-leak", "growing-frames", "holes",
                                  "table", "tables"])
def test_the_planted_cause_comes_first(sanitized, name):
    case = FIRST[name]
    result = sanitized.run(f"""set -e; hold {case.start}
        {WHY} -p $target --duration {3 if case.rate else 0.3} {PATIENT}""")
    first = findings(result)[0]
    assert is_right(case, first) and re.search(case.evidence, first["evidence"]), first
    assert first["bytes_per_second"] == pytest.approx(case.rate * 2 ** 20, rel=0.5)
    assert first["problem"] == bool(case.rate or name == "holes")
    total = check_accounts(result)
    # A target goes on growing for as long as the analysis of its last snapshot takes.
    assert total["explained_bytes"] > (first if case.rate else total)["bytes"] / 2
    assert (total["seconds_to_limit"] is not None) == bool(case.rate)
    assert any(row["event"] == "why-evidence" and row["finding"] == 1 for row in result.records())
    assert len(result.notes) == 1


@pytest.mark.slow
def test_a_healthy_program(host):
    result = host.run(f"""set -e; hold ailing requests 1 20
        {WHY} -p $target --duration 1; part text; memprof why -p $target --duration 1""")
    assert [row["cause"] for row in findings(result)] == ["none"]
    text = result.part("text")
    assert re.search(r"(?s)^Watching .* 500ms.*Process \d+ \(ailing\).*\n1\. none: .*wrong", text)


@pytest.mark.slow
def test_the_member_that_grows_is_named_and_not_the_largest(host):
    result = host.run(f"""set -e; hold /usr/bin/python3 -Suc '
import time
class App:
    __slots__ = "geo", "traces"
app = App()
app.geo, app.traces = b"x" * (60 << 20), []
print("ready")
start = time.monotonic()
while True:
    while len(app.traces) < 400 * (time.monotonic() - start):
        app.traces.append(bytes(range(250)) * 40)
    time.sleep(0.01)'
        {WHY} -p $target --duration 3 {PATIENT}""")
    first = findings(result)[0]
    assert first["cause"] == "retained" and "geo" not in first["evidence"], first
    assert "traces" in first["subject"] + first["evidence"], first


@pytest.mark.slow
def test_many_small_holders_are_not_nothing(host):
    result = host.run(f"""set -e; hold /usr/bin/python3 -Suc '
import time
for i in range(12):
    globals()["table%d" % i] = b"x" * (3 << 20)
print("ready")
time.sleep(100)'
        {WHY} -p $target --duration 0.1 {PATIENT}""")
    assert any(re.search(r"table\d+ holds", row["text"]) for row in findings(result))
    assert not check_accounts(result)["problems"]


@pytest.mark.slow
def test_top_does_not_hide_that_there_is_a_problem(host):
    result = host.run(f"""set -e; hold /usr/bin/python3 -Suc '
import ctypes, time
table = b"x" * (40 << 20)
for _ in range(5000):
    ctypes.CDLL(None).strdup(b"x" * 1000)
print("ready")
time.sleep(100)'
        {WHY} -p $target --duration 0.1 {PATIENT} --top 1
        part problems; {WHY} -p $target --duration 0.1 {PATIENT} --top 1 --filter problem""")
    assert [row["cause"] for row in findings(result)] == ["retained"]
    text = check_accounts(result)["text"]
    assert "1 more problem" in text and "wrong" not in text
    assert [row["cause"] for row in findings(result, "problems")] == ["leak"]


@pytest.mark.slow
def test_a_snapshot_from_before_an_exec_is_not_used(host):
    """The first snapshot of --duration 0 follows at most 9 samples."""
    result = host.run(f"""set -e; hold /usr/bin/python3 -Suc '
import os, signal, time
table = b"x" * (24 << 20)
signal.signal(signal.SIGUSR1, lambda *_: os.execlp("sleep", "sleep", "100"))
print("ready")
time.sleep(100)'
        {WHY} -p $target --duration 0 {PATIENT} >out & why=$!
        samples() {{ grep -c why-sample out; }}
        has_samples() {{ [ $(samples) -ge $1 ]; }}
        until has_samples 11; do kill -0 $why; sleep 0.2; done
        kill -USR1 $target; eventually grep -q sleep /proc/$target/comm
        eventually has_samples $(($(samples) + 2)); kill -TERM $why; wait $why; cat out""")
    assert summary(result)["pause_ns"] > 0
    assert [row["cause"] for row in findings(result)] == ["none"]


@pytest.mark.slow
def test_a_steady_managed_heap_is_not_called_healthy(host):
    result = host.run(f"""set -e
        hold node -e 'all = new Array(2e6).fill(1.5); console.log("ready"); setInterval(Date, 1e5)'
        {WHY} -p $target --duration 0.1 {PATIENT}""")
    total = summary(result)
    assert "garbage-collected heap does not show" in total["unseen"]
    assert "Nothing looks wrong" not in total["text"]


def test_explain_only_says_what_it_would_do(anyone):
    result = anyone.run("memprof why --explain --max-pause 2 -- touch ran; ! test -e ran")
    assert "at most 2" in " ".join(result.out.split()) and "Process" not in result.out


@pytest.mark.slow
def test_a_refused_snapshot_still_gives_the_line(host):
    result = host.run(f"""set -e; hold ailing cache 16 4
        {WHY} -p $target --duration 3 --max-pause 1us >out; cat out
        part next; eval "$(grep -o 'memprof snapshot[^"]*' out | tail -1) -i 500 --watch 0"
        """, status=None)
    first = findings(result)[0]
    assert first["cause"] == "heap" and first["bytes"] > 16 << 20 and first["bytes_per_second"] > 0
    assert "remember_session" in first["evidence"] and "--max-pause" in first["command"]
    assert re.search(r"pause limit of 1.*--max-pause \d+s", summary(result)["unseen"])
    assert summary(result)["pause_ns"] == 0
    assert "sessions.newest" in result.part("next")


@pytest.mark.slow
def test_a_program_that_exits(sanitized):
    result = sanitized.run(f"""set -e; {WHY} -- true
        part large; {WHY} --duration 60 -- ailing regions 64 0 0
        part status; {WHY} -- sh -c 'exit 3' || test $? = 3""")
    assert [row["cause"] for row in findings(result)] == ["none"]
    assert "status 0" in summary(result)["text"] and "wrong" not in summary(result)["text"]
    first = findings(result, "large")[0]
    assert first["cause"] in ("peak", "mappings") and first["bytes"] > 16 << 20
    assert "status 3" in summary(result, "status")["text"]


@pytest.mark.slow
def test_forked_workers_are_counted_once(host):
    result = host.run(f"""set -e; hold /usr/bin/python3 -Sc '
import os, time
table = b"x" * (40 << 20)
if all(os.fork() for _ in range(3)):
    print("ready", flush=True)
time.sleep(100)'
        {WHY} -p $target --duration 0.3 --max-pause 0""")
    first = findings(result)[0]
    assert "4 python3 processes" in first["text"] and 38 << 20 < first["bytes"] < 48 << 20
    assert check_accounts(result)["bytes"] < 70 << 20 and not first["problem"]


@pytest.mark.slow
@pytest.mark.parametrize("word", ["it's $(touch hit) `touch hit`; *", "a\nb\x1b[31m'%s\\", "-n"])
def test_a_suggested_command_is_safe_to_paste(host, word):
    script = "printf %s \"$1\" >>words; exec ailing regions 40 0 0.5"
    result = host.run(f"""set -e; memprof why --max-pause 0 -- sh -c {shlex.quote(script)} sh \\
            {shlex.quote(word)} >out
        sh -c "$(sed -n 's/^   More: *//p' out | head -1)" >/dev/null; ! test -e hit; cat words""")
    assert result.out == 2 * word


@pytest.mark.slow
def test_an_ordinary_user(host):
    result = host.run(f"""set -e; hold ailing cache 16
        {NOBODY} {WHY} -p $target --duration 0.2""")
    assert [row["cause"] for row in findings(result)] == ["anonymous"]
    assert "root" in summary(result)["unseen"]


@pytest.mark.parametrize("words, message", [
    ("", "-p"), ("-t $$", "give -p in place of -t"), ("-p $$ -g", "call-graph")])
def test_mistakes(anyone, words, message):
    assert message in anyone.run(f"memprof why {words}", status=2).err


def test_the_help_leads_with_why(anyone):
    text = anyone.run("memprof --help").out
    assert text.index("memprof why -p PID") < text.index("mem-window")


def test_a_container(cgroup_v2):
    result = cgroup_v2.run(f"""set -e; cd /disk; new_cgroup "it's" 64
        hold in_cgroup "it's" ailing log 16
        {WHY} --cgroups pid:$target --duration 0.3 --max-pause 0
        part more; memprof why --cgroups pid:$target --duration 0.3 --max-pause 0 >/tmp/text
        sh -c "$(sed -n 's/^   More: *//p' /tmp/text)"; kill $target; wait
        rm to_target from_target; new_cgroup small 64; hold in_cgroup small ailing regions 16
        {WHY} --cgroups /small --duration 0 --max-pause 0 >/tmp/out &
        two_samples() {{ [ $(grep -c why-sample /tmp/out) -ge 2 ]; }}
        eventually two_samples; echo 4M >$cgroups/small/memory.max; wait
        part killed; cat /tmp/out""")
    first = findings(result)[0]
    assert first["cause"] == "page-cache" and first["subject"] == "/disk/access.log"
    assert not first["problem"] and check_accounts(result)["limit_bytes"] == 64 << 20
    assert "Cgroup /it's" in result.part("more")
    assert findings(result, "killed")[0]["cause"] == "mappings"
    assert "OOM killer" in summary(result, "killed")["text"]
