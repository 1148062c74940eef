"""Runs the commands of the tutorial and the recipes. The output on a page meets the same checks."""

import re

import pytest

from machines import TESTS
from recipes import follow, sections

RECIPES = sections("recipes.md")


def place(name, code):
    lines = (TESTS / "workloads" / name).read_text().splitlines()
    return f"{name}:{1 + next(i for i, line in enumerate(lines) if code in line)}\\b"


# On a busy machine, even a short copy may take longer than the default limit of a pause.
PATIENT = """memprof() {
    case $1 in why | snapshot) set -- "$@" --max-pause 60 ;; esac
    command memprof "$@"
}"""
REMEMBER = rf"remember_session (at )?{place('ailing.c', 'malloc(984)')}"
LOSE = rf"lose_replies {place('ailing.c', 'malloc(504)')}"


def follow_process(machine, section, start, *answers):
    """Follows a recipe whose $pid is a process that says when it is ready."""
    return follow(machine, section, f"{PATIENT}\nhold {start}; pid=$target", *answers,
                  after_each="")


def wrapped(pattern):
    """why breaks its lines at any blank."""
    return pattern.replace(" ", r"\s+")


@pytest.mark.slow
def test_the_tutorial(host):
    request = place("ailing.c", "char *request")
    follow(
        host, "".join(sections("tutorial.md").values()),
        f"""{PATIENT}
        export TMPDIR=$PWD
        started() {{ [ "$(awk '/^RssAnon/ {{ print $2 }}' /proc/$pid/status)" -gt 20000 ]; }}""",
        "", "", "", "",
        wrapped(rf"(?s)1\. retained: sessions.newest holds \S+, growing .*{request}.*{REMEMBER}"),
        rf"M  sessions.newest -> session.request .* char\[\] +{request}",
        r"insertions into sessions.newest came from\n +remember_session ailing.c",
        "",
        rf"(?s)Lost: 8,25.*{LOSE}",
        REMEMBER, "",
        after_each="""[ -z "$pid" ] || [ -n "$is_up" ] || { eventually started; is_up=1; }
        [ ! -e cache.html ] || grep -q '<html' cache.html || exit""")


@pytest.mark.slow
def test_a_leak_in_a_running_server(host):
    growth, leaks = follow_process(
        host, RECIPES["A leak in a running server"], "ailing leak 20 1",
        r"\+\S+  unreachable: [\d,]+ blocks of 504 bytes",
        rf"\(100.0%\)\n +{LOSE}")
    assert "insertions" not in growth
    size, count = re.search(r"([\d,]+) bytes in ([\d,]+) blocks", leaks.replace(",", "")).groups()
    assert int(size) == 504 * int(count)


def test_fragmentation(host):
    follow_process(host, RECIPES["Fragmentation"], "ailing holes 64",
                   r"(?s)main arena +48.0K +64.\dM +6[34].\dM +5[56].\dM.* 2,048 +\[24 bytes\]")


@pytest.mark.slow
def test_a_python_service(host):
    line = place("python/replies.py", "replies[request_id]").removeprefix("python/")
    follow_process(
        host, RECIPES["A Python service"], f"/usr/bin/python3 {TESTS}/workloads/python/replies.py",
        wrapped(rf"(?s)1\. retained: __main__.replies holds \S+, growing .* handle at {line}"),
        rf"(?s)__main__.replies +str\n.*into __main__.replies came from.* handle {line}")


def test_a_memory_gate_in_ci(host):
    follow(
        host, RECIPES["A memory gate in CI"], "",
        rf"(?s)Lost: 1,03.*{LOSE}.*exit status 1", "ailing", "ailing",
        rf"(?s)\+4,096,000 bytes \(\+20.0%\).*{REMEMBER}.*exit status 1")


def test_rss_keeps_growing(host):
    values = r"([\d,]+) blocks \(.*\n.*zmalloc.*\n.*_sdsnewlen.*\n.*createStringObject"
    windows, growth = follow(
        host, RECIPES["RSS keeps growing"],
        """ln -s "$(command -v redis-check-rdb)" redis-server; PATH=$PWD:$PATH
        printf 'port 0\\nunixsocket sock\\nsave ""\\nlogfile log\\n' >redis.conf
        clients() {
            eventually redis-cli -s sock ping
            for i in 1 2 3 4; do
                redis-benchmark -s sock -t set -n 5000 -r 100000000 -d 2000 -P 20 -q; sleep 0.3
            done
            redis-cli -s sock shutdown
        }""",
        r"window 1, ", values, before_each="clients >/dev/null &")
    anon, file = re.findall(r"redis-server .* ~?(\S+)M +~?(\S+)M +~?0 +\S+M +~?0\n", windows)[-1]
    assert float(anon) > 20000 * 2000 / 2**20 > float(file)
    # The values of an interval in which the server's own start weighs more are not shown.
    blocks = sum(int(count.replace(",", "")) for count in re.findall(values, growth))
    assert 19000 <= blocks <= 20050


def test_threads_do_not_scale(host):
    _, waits, _ = follow(
        host, RECIPES["Threads do not scale"], "",
        r"RUNNING +RUNNABLE +SLEEPING.*\n(  tally +\d+ +\S+ +\S+ +(\d{3}ms|[\d.]+s) .*\n){3}",
        r";write_log;\w*pthread_mutex_lock\S* \d+",
        rf"(?s)false sharing in totals(?=.*totals.hits +count_hits +{place('tally.c', '.hits')})"
        rf".*totals.misses +count_misses +{place('tally.c', '.misses')}")
    assert sum(map(int, re.findall(r";write_log;\w*usleep\S* (\d+)", waits))) >= 20 * 19e6


def test_who_corrupts_this_value(host):
    overflow = place("shop.c", "the overflow")
    _, hits = follow(
        host, RECIPES["Who corrupts this value"], "",
        rf" 1,000 .* set_limit.*\n +1 .* set_name.* {overflow}",
        rf"value=98 old=10 .* {overflow}\n.* set_name.*\n.* reload.*\n.* main")
    assert hits.count("value=") == 1


def test_why_was_this_call_slow(host):
    follow(
        host, RECIPES["Why was this call slow"],
        """sqlite3 shop.db 'create table orders(id integer primary key, note);
            insert into orders select value, hex(randomblob(20)) from generate_series(1, 1000000)'
        printf '%s\\n' '.output report.txt' 'select note from orders where id = 7;' \\
            "select count(*) from orders where note like '%GIFT%';" \\
            'select note from orders where id = 8;' >report.sql""",
        r"s for the key \d+\n.* sql=select count\(\*\) from orders where note like '%GIFT%';",
        r"sqlite3 +\d+ +(\d\d+(\.\d)?ms|[\d.]+s) ",
        r"% +\d+ +sqlite3VdbeExec ")


def test_what_happened_in_this_slow_request(host):
    output, = follow(
        host, RECIPES["What happened in this slow request"], "",
        r"within it: 4,[01]\d\d page-faults, 4 heap\n +start .* id=42\n(.*\n)*?"
        r".* heap: action=alloc .* size=16777152 .*\n.* page-faults: ")
    request = output.split(" id=42\n")[1].split("uretprobe:serve")[0]
    block = int(re.search(r"address=(\w+) size=16777152", request)[1], 16)
    pages = {int(address, 16) >> 12 for address in re.findall(r" addr=(\w+)", request)}
    assert pages >= set(range(block >> 12, (block >> 12) + 4096))


def test_did_my_change_make_it_worse(host):
    *_, verdict = follow(
        host, RECIPES["Did my change make it worse"],
        """ln -s /usr/bin/python3 .; PATH=$PWD:$PATH
        echo 'rows = [bytes(1000) for _ in range(20000)]' >old.py
        echo 'rows = [bytes(1500) for _ in range(20000)]' >new.py""",
        "python3", "python3", r"rss_peak_bytes rose .* above the limit", status=1)
    old, new = re.search(r"rss_peak_bytes rose from ([\d.]+)\D+ to ([\d.]+)", verdict).groups()
    assert abs(float(new) - float(old) - 20000 * 500 / 2**20) < 1.5


def test_every_recipe_is_run():
    assert all("test_" + title.lower().replace(" ", "_") in globals() for title in RECIPES)
