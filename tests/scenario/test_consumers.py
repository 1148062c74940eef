"""stat, top and multi-trace: over kernel events, nested profilers and recordings."""

import csv
import io
import math
import os
import re
from collections import Counter

import pytest

STEP = "syscalls:sys_enter_lseek"
HOP = f"-e '{STEP}/whence==0/alias=open/' -e '{STEP}/whence==1/alias=close/' -k offset"
JSON = "--format json"
FIRST_HUGE_PAGE = 0x200000000 >> 21


def fields(result, part=None, **where):
    rows = [record["fields"] for record in result.records(part)]
    return [row for row in rows if where.items() <= row.items()]


def summed(rows, by, metric="count"):
    sums = Counter()
    for row in rows:
        sums[row[by]] += row[metric]
    return sums


def table(text, heading="Total"):
    """The cells of the lines that follow the first heading of that kind."""
    lines = text[text.index(heading):].split("\n\n")[0].splitlines()[1:]
    return [re.split(r"  +", line.strip()) for line in lines]


def test_stat_counts_each_interval_and_the_total(sanitized):
    stat = f"memprof stat -e '{STEP},{STEP}/offset>15/alias=high/' -i 50"
    # Counters that are read late make fewer intervals, so the program waits for four of them.
    result = sanitized.run(f"""mkfifo gate; exec 3<>gate
        {stat} {JSON} -o out -- sh -c 'steps keys 20 10000; read _' <gate &
        has_four_intervals() {{ [ "$(grep -c '"high"' out)" -ge 4 ]; }}
        eventually has_four_intervals; release; wait $! || exit; cat out
        part text; {stat} -- steps keys 20 10000""")
    rows = fields(result)
    assert summed(rows, "name") == {STEP: 210, "high": 90}
    assert [row["total"] for row in rows[-2:]] == [210, 90]
    assert len(rows) >= 8 and not any(row["estimated"] for row in rows)
    assert rows[0]["per_second"] == pytest.approx(
        rows[0]["count"] * 1e9 / rows[0]["interval_ns"], rel=1e-4)
    assert [row[:2] for row in table(result.part("text"))[1:]] == [[STEP, "210"], ["high", "90"]]


def test_stat_shows_a_clock_as_a_time(sanitized):
    result = sanitized.run("memprof stat -e task-clock -i 0.5min -- known pages 20000")
    assert re.search(r"task-clock +[\d.]+m?s +[\d.]+[mu]?s\n", result.out)


def test_stat_loses_nothing_that_the_kernel_can_count_and_shows_other_loss(host):
    result = host.run(f"""
        hold steps gap 100000
        attach memprof stat -e '{STEP},{STEP}/whence==0/alias=some/exec=0/' -m 1 -p $target {JSON}
        kill -STOP $profiler; release; await_ready; kill -CONT $profiler; interrupt""")
    counted, sampled = fields(result, name=STEP), fields(result, name="some")
    assert counted[-1]["total"] == 100004 and not any(row["lost"] for row in counted)
    assert 0 < sampled[-1]["total"] < 1000
    assert sampled[-1]["total"] + sum(row["lost"] for row in sampled) == 100002


def test_stat_never_shows_samples_as_a_count(sanitized):
    event, work = "'minor-faults/period=100/'", "known pages 20000"
    result = sanitized.run(f"""
        memprof stat -e {event} {JSON} -- {work}
        part recorded; memprof stat -e {event} --record data {JSON} -- {work}
        part nested; memprof stat -e 'trace/-e minor-faults/' --input data {JSON}
        part text; memprof stat --input data
        memprof trace -e 'minor-faults/period=100//push=sent.data/' -o /dev/null -- {work}
        part pushed; memprof stat --input sent.data {JSON}
        part pulled; memprof stat -e minor-faults//pull=sent.data/ {JSON}""")
    counted = fields(result)[-1]
    assert 20000 < counted["total"] < 20500 and not counted["estimated"]
    for part in ("recorded", "nested", "pushed", "pulled"):
        row = fields(result, part)[-1]
        assert row["estimated"] and abs(row["total"] - counted["total"]) < 100 * os.cpu_count() + 50
    assert re.search(r"~\d+,\d00 .* estimated from samples", result.part("text"))


def test_stat_scales_hardware_counters_that_are_shared(arm64):
    crowd = ",".join(f"instructions:u//alias=i{number}/" for number in range(12))
    result = arm64.run(f"memprof stat -e instructions:u {JSON} -- steps keys 500; part shared; "
                       f"memprof stat -e {crowd} {JSON} -- steps keys 500")
    alone, shared = fields(result)[-1], fields(result, "shared")[-12:]
    assert not alone["estimated"] and alone["coverage"] == 1 and alone["total"] > 10 * 125250
    assert len(shared) == 12
    for row in shared:
        assert row["estimated"] and row["coverage"] < 0.9
        assert row["total"] == pytest.approx(alone["total"], rel=0.1)


def test_top_of_page_faults_by_region(sanitized):
    top = "memprof top -e 'page-faults//key=(addr>>21)/' -i 1000"
    result = sanitized.run(f"{top} {JSON} -- known pages 1100; part text; "
                           f"{top} -- known pages 1100")
    sums = summed(fields(result), "key")
    assert [sums[FIRST_HUGE_PAGE + i] for i in range(4)] == [512, 512, 76, 0]
    assert table(result.part("text"))[:3] == [["(addr>>21)", "COUNT"], ["0x1000", "512"],
                                              ["0x1001", "512"]]


def test_top_sums_and_ranks(sanitized):
    result = sanitized.run(f"""
        memprof top -e '{STEP}//top-add=offset/top-by="-(long)offset/1"/' -k offset {JSON} \\
            --record data -i 60000 -- steps keys 4
        top() {{ memprof top --input data -i 60000 "$@"; }}
        part thread; top {JSON}
        part strings; top -k 'offset > 1 ? "many" : "one"' --format csv
        part missing; top -e '{STEP}//key=(4/(offset-1))/top-by=offset*0.5/alias=half/' {JSON}
        part signed; top -e '{STEP}//key=offset/top-by=(-1/((long)offset-1))/alias=sum/' {JSON}
        part filtered; top -k offset --filter 'count < 4' --top 2
        part limited; top -k offset -N 2 {JSON}""")
    assert [(row["key"], row["count"], row["offset"], row["long_offset_1"])
            for row in fields(result)] == [(k, k, k * k, -k * k) for k in (1, 2, 3, 4)]
    thread, = result.records("thread")
    assert (thread["key"], thread["comm"], thread["count"]) == (thread["tid"], "steps", 10)
    rows = csv.DictReader(io.StringIO(result.part("strings")))
    assert [(row["key"], row["count"]) for row in rows] == [("many", "9"), ("one", "1")]
    assert [(row["key"], row["half"]) for row in fields(result, "missing")] == [
        (1, 8), (2, 4.5), (4, 2), (None, 0.5)]
    assert {row["key"]: row["sum"] for row in fields(result, "signed")} == {
        1: None, 2: -2, 3: 0, 4: 0}
    assert table(result.part("filtered"))[1:] == [["3", "3"], ["2", "2"], ["(1 more)", "1"]]
    assert [row["key"] for row in fields(result, "limited")] == [4, 3]


def test_top_stays_exact_beyond_its_bounds(sanitized):
    result = sanitized.run(f"""
        top() {{ memprof top -e {STEP} -k offset -i 20 --max-keys 10 --top 3 "$@"; }}
        top --record data -- steps keys 30 3000
        part json; top --input data {JSON}""")
    assert table(result.part())[1:] == [["10", "10"], ["9", "9"], ["8", "8"], ["(7 more)", "28"],
                                        ["(beyond --max-keys)", "410"]]
    sums = summed(fields(result, "json"), "kind")
    assert sums.keys() == {"key", "rest", "overflow"} and sum(sums.values()) == 465


def test_names_stay_text(sanitized):
    result = sanitized.run(rf"""
        memprof top -e {STEP} --only-comm --record data -- \
            steps names 3 "$(printf 'a\tb\nc\033[2J\377')" '=1+1' 'a,"b'
        part csv; memprof top --input data --only-comm --format csv""")
    assert table(result.part())[1:] == [["=1+1", "3"], [r"a\tb\nc\x1b[2J\xff", "3"], ['a,"b', "3"]]
    keys = [row["key"] for row in csv.DictReader(io.StringIO(result.part("csv")))]
    assert (keys[0], keys[-1]) == ("'=1+1", 'a,"b')


def test_latencies_agree_with_the_events(sanitized):
    steps = f"{HOP} -e '{STEP}/whence==2/alias=done/'"
    result = sanitized.run(f"""
        memprof multi-trace {steps} --record data -i 100 {JSON} -- steps requests 500
        part events; memprof trace --input data {JSON}""")
    times = {(row["offset"], row["whence"]): row["time_ns"] for row in result.records("events")}
    totals = fields(result, kind="total")
    assert [(row["from"], row["to"]) for row in totals] == [("open", "close"), ("close", "done")]
    assert summed(fields(result, kind="interval"), "to") == {"close": 500, "done": 500}
    for step, row in enumerate(totals):
        exact = sorted(times[key, step + 1] - times[key, step] for key in range(1, 501))
        assert [row[name] for name in ("count", "min_ns", "mean_ns", "max_ns")] == [
            500, exact[0], sum(exact) // 500, exact[-1]]
        for percent in (50, 95, 99):
            assert row[f"p{percent}_ns"] == pytest.approx(exact[5 * percent - 1], rel=0.008)
        powers = Counter(int(math.log2(latency)) for latency in exact)
        assert row["histogram"] == [powers[power] for power in range(max(powers) + 1)]
    assert totals[0]["max_ns"] >= 300e6


def test_slow_pairs_come_with_their_stacks(sanitized):
    result = sanitized.run(f"""
        memprof multi-trace {HOP} --than 0.29s -g --record data -- steps requests 5
        part json; memprof multi-trace {HOP} --than 290ms --input data {JSON}
        part graph; memprof multi-trace {HOP} --input data --flame-graph f.folded >/dev/null
        cat f.folded""")
    assert re.match(r"\S+s for the key 5\n.* open: .*\n(.*\n)+?.* open_request.*\n(.*\n)+?"
                    r".* close: .*\n(.*\n)+?.* close_request", result.part())
    pair, start, total = result.records("json")
    assert (pair["kind"], pair["key"], start["kind"]) == ("pair", 5, "start")
    assert "close_request" in str(pair["stack"]) and "open_request" in str(start["stack"])
    weights = re.findall(r"open_request.* (\d+)$", result.part("graph"), re.M)
    assert sum(map(int, weights)) // 5 == total["mean_ns"]


def test_what_is_not_paired_is_counted(sanitized):
    result = sanitized.run(f"""
        memprof multi-trace {HOP} --record data {JSON} -- steps crowd 100
        part bounded; memprof multi-trace {HOP} --input data --max-keys 30 {JSON}""")
    names = ("count", "unmatched_starts", "unmatched_ends", "evicted", "waiting")
    assert [fields(result)[0][name] for name in names] == [100, 1, 3, 0, 1]
    assert [fields(result, "bounded")[0][name] for name in names] == [31, 1, 72, 70, 0]


def test_a_pair_that_spans_lost_events_is_set_apart(host):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the pair must end on a second CPU")
    result = host.run(f"""
        hold steps gap 1000
        attach memprof multi-trace {HOP} --than 100ms -m 1 -p $target {JSON} --no-pushdown
        kill -STOP $profiler; release; await_ready; kill -CONT $profiler; interrupt""")
    pair, sure, doubtful = fields(result)
    assert pair["spans_loss"] and pair["latency_ns"] >= 300e6
    assert (sure["count"], sure["max_ns"], sure["spans_loss"]) == (0, None, False)
    assert (doubtful["count"], doubtful["spans_loss"]) == (1, True) and sure["lost"] > 900


def test_a_recording_keeps_the_place_of_a_loss(host):
    result = host.run(f"""
        hold taskset -c {min(os.sched_getaffinity(0))} steps gap 1000
        attach memprof multi-trace {HOP} -m 1 -p $target --record data -o live {JSON}
        kill -STOP $profiler; release; await_ready; kill -CONT $profiler
        eventually is_waiting_or_gone $profiler; sleep 0.2
        release; wait $profiler
        cat live; part replay; memprof multi-trace {HOP} --input data {JSON}""")
    for part in (None, "replay"):
        assert [(row["count"], row["spans_loss"]) for row in fields(result, part)] == [
            (0, False), (1, True)]


@pytest.mark.parametrize("command", [f"stat -e {STEP},page-faults", f"top -e {STEP},page-faults",
                                     f"multi-trace {HOP} --than 100us"])
def test_a_replay_prints_the_same(host, command):
    result = host.run(f"memprof {command} -i 70 --record data -- steps requests 200; "
                      f"part replay; memprof {command} -i 70 --input data")
    assert result.part() == result.part("replay") and result.part().count("interval of") > 3


def test_chains_and_twins(sanitized):
    result = sanitized.run(f"""
        memprof trace {JSON} -e 'top/-e page-faults -k addr>>21 -N 2/alias=large/' \\
            -e 'top/-e page-faults -k addr>>20 --filter "count==256"/alias=small/' \\
            -- known pages 1024
        part deep; memprof top {JSON} -e 'stat/-e page-faults -i 5/key=name/top-by=count/' \\
            -e 'stat/-e faults/key=name/top-by=count/' -- known pages 5000
        part pairs; memprof stat {JSON} \\
            -e 'multi-trace/-e {STEP} -e syscalls:sys_exit_lseek --than 0 --filter kind==pair/' \\
            -- steps keys 10
        part nested; memprof multi-trace -e page-faults -e {STEP} --than 0 -N 1 -- steps keys 1""")
    rows = [(row["event"], row["key"], row["count"]) for row in result.records()]
    assert sorted(rows) == [("large", FIRST_HUGE_PAGE + i, 512) for i in range(2)] + [
        ("small", 2 * FIRST_HUGE_PAGE + i, 256) for i in range(4)]
    sampled = summed(fields(result, "deep"), "key", "count_2")["page-faults"]
    assert 5000 < sampled <= summed(fields(result, "deep"), "key", "count_3")["faults"] < 5200
    assert fields(result, "pairs")[-1]["total"] == 55
    assert re.search(r"page-faults: .*addr=0x.*\n.*sys_enter_lseek", result.part("nested"))


@pytest.mark.parametrize("command, message", [
    ("stat", "stat needs events, such as"),
    ("top -e faults//top-by=_comm/", "'top-by=_comm' is a string, which top cannot sum"),
    ("top -e faults//comm=addr/", "comm= takes a string"),
    ("top -e faults -k adr", "did you mean 'addr'"),
    ("top -e faults -k addr --only-comm", "give faults a comm="),
    ("top -e faults//key=_comm/,minor-faults", "is a string, but that of minor-faults is a whole"),
    ("multi-trace -e faults,minor-faults", "each with its own -e"),
    ("multi-trace -e faults -e faults --than 5m", "--than takes a time in ns, us, ms, s, min or h"),
])
def test_mistakes_are_explained(sanitized, command, message):
    assert message in sanitized.run(f"memprof {command} -- true", status=2).err


def test_the_scheduler_of_a_whole_machine(amd64):
    result = amd64.run(f"""
        steps keys 400 100000 2>/dev/null & sleeper=$!
        memprof stat -e 'sched:*' -i 1000 --duration 1.2
        part top; memprof top -e 'sched:sched_wakeup//comm=comm/' --only-comm -i 1000 --duration 1.2
        part latency; memprof multi-trace -e 'sched:sched_wakeup' \\
            -e 'sched:sched_switch//key=next_pid/' -k pid --order --duration 1.2
        kill $sleeper
        part exact; attach memprof stat -e '{STEP}/fd>1000/,sched:sched_stat_runtime' {JSON}
        steps keys 30; interrupt""")
    counts = {row[0]: int(row[1].replace(",", "")) for row in table(result.part())[1:-1]}
    assert counts["sched:sched_switch"] >= counts["sched:sched_wakeup"] >= 3
    assert counts["sched:sched_stat_runtime"] < 100000, "that would be nanoseconds"
    assert 3 <= int(dict(table(result.part("top")))["steps"]) <= 14
    assert int(table(result.part("latency"))[2][0].replace(",", "")) >= 3
    assert fields(result, "exact", name=STEP)[-1]["total"] == 465


def test_totals_sum_only_the_rows_that_pass_the_filter(host):
    result = host.run(f"""memprof trace -e {STEP} --record data -o /dev/null -- \\
            sh -c 'steps keys 4; sleep 1.1; steps keys 2'
        for form in text json; do
            part top.$form
            memprof top -k 7 --input data -i 1000 --filter 'count != 3' --format $form
            part stat.$form; memprof stat --input data -i 1000 --filter 'count != 3' --format $form
        done
        part none; memprof stat --input data --filter 'count > 13'
        part rest; memprof top -k offset --input data -i 1h --top 1 --filter 'count < 5 && key'""")
    for name in ["top", "stat"]:
        kept = sum(row["count"] for row in fields(result, f"{name}.json"))
        total = result.part(f"{name}.text").split("Total over")[1].splitlines()[2]
        assert int(total.split()[1]) == kept
    assert "no row passes --filter" in result.part("none")
    assert table(result.part("rest"))[1:] == [["2", "4"], ["(3 more)", "9"]]
