"""multi-trace's --detail, --perins and --cycle."""

import csv
import io
import re

import pytest

STEP = "syscalls:sys_enter_lseek"
HOP = f"-e '{STEP}/whence==0/alias=open/' -e '{STEP}/whence==1/alias=close/' -k offset"
NOTES = f"-e '{STEP}/whence==5/alias=note/untraced/'"
JSON = "--format json"


def record(workload):
    return f"set -e; memprof trace -e {STEP} --record data -o /dev/null -- steps {workload}"


def of_kind(result, kind, part=None):
    return [row for row in result.records(part) if row["kind"] == kind]


def test_detail_chooses_the_events_of_a_pair(sanitized):
    expected = {"": [7, 3, 3, 7, 8, 4, 7], "=samepid": [7, 3, 3, 7, 8, 4, 7],
                "=sametid": [7, 3, 3, 4, 7], "=samekey": [7, 7, 7],
                "=samekey,sametid,2": [7, 3, 3, 7, 4, 7], "=sametid,-1h": [1, 7, 3, 3, 4, 7],
                "=+1h,sametid": [7, 3, 3, 4, 7, 2], "=hide<1h,-1h,+1h": [7, 7]}
    result = sanitized.run(record("story 2") + "".join(
        f"\npart '{words}.'; memprof multi-trace {HOP} {NOTES} --than 50ms '--detail{words}' "
        f"--input data {JSON}" for words in expected))
    for words, keys in expected.items():
        assert [row["offset"] for row in of_kind(result, "detail", f"{words}.")] == keys, words
    pair, *details, total = result.records("=+1h,sametid.")
    assert (pair["events_within"], pair["detail_dropped_ns"], total["count"]) == (3, 0, 1)
    assert [row["place"] for row in details] == ["start", *["within"] * 3, "end", "after"]
    assert details[-2]["since_start_ns"] == pair["latency_ns"]
    assert {row["time_ns"] - row["since_start_ns"] for row in details} == {details[0]["time_ns"]}


def test_detail_is_the_same_in_all_formats(sanitized):
    command = f"multi-trace {HOP} {NOTES} --than 50ms --input data --filter 'latency_ns>0' -N 1"
    result = sanitized.run(f"""{record("story 3")}
        for form in text json csv; do
            part $form; memprof {command} '--detail=hide<100ms' --format $form
        done""")
    keys = [row["offset"] for row in of_kind(result, "detail", "json")]
    assert keys[-3:] == [8, 4, 7]
    assert [int(key, 16) for key in re.findall(r"offset: (\w+)", result.part("text"))] == keys
    assert [int(row["offset"]) for row in csv.DictReader(io.StringIO(result.part("csv")))
            if row["kind"] == "detail"] == keys
    assert "within it: 6 note\n" in result.part("text")
    hidden = re.findall(r"\((\d+) events? hidden\)", result.part("text"))
    assert sum(map(int, hidden)) == 8 - len(keys)


def test_detail_says_what_its_memory_did_not_hold(sanitized):
    command = f"memprof multi-trace {HOP} {NOTES} --than 0 --input data"
    result = sanitized.run(f"""{record("story 2000")}
        part whole; {command} --detail {JSON}
        part small; {command} --detail --max-detail 64K {JSON}
        part text; {command} --detail --max-detail 64K""")
    whole, small = (of_kind(result, "detail", part)[1:] for part in ["whole", "small"])
    dropped_ns = result.records("small")[0]["detail_dropped_ns"]
    assert len(whole) == 2004 and 100 < len(small) < 400
    assert small == [row for row in whole if row["since_start_ns"] > dropped_ns]
    assert "were dropped; raise --max-detail" in result.part("text")


def test_finished_pairs_free_the_memory_of_detail(sanitized):
    result = sanitized.run(f"""{record("requests 600")}
        memprof multi-trace {HOP} -e '{STEP}/whence==2/untraced/' --than 0 --max-detail 64K \\
            --detail=+1us --input data {JSON}""")
    assert [(row["key"], row["detail_dropped_ns"]) for row in of_kind(result, "pair")] == [
        (key, 0) for key in range(1, 601)]


def test_a_quiet_target_does_not_hold_back_its_last_pair(host):
    host.run(f"""mkfifo gate; exec 3<>gate
        memprof multi-trace {HOP} --than 0 --detail=+1ms -o out -- steps story 1 wait <gate &
        eventually grep -q 'for the key 7' out; release; wait $!""")


def test_details_keep_their_strings_and_reach_a_parent(sanitized):
    steps = "-e syscalls:sys_enter_execve -e syscalls:sys_exit_execve"
    options = '-e "sched:sched_process_exec//untraced/" --than 0 --detail=+1us'
    result = sanitized.run(
        f"memprof trace --order {JSON} -e 'multi-trace/{steps} {options}/' -- env /bin/true")
    assert [row["filename"] for row in result.records()
            if row["event"] == "sched:sched_process_exec" and row["place"] == "within"] == [
                "/bin/true"]
    times = [row["time_ns"] for row in result.records()]
    assert times == sorted(times)


def test_perins_has_the_figures_of_each_key(sanitized):
    command = f"memprof multi-trace -e {STEP} --cycle --input data"
    result = sanitized.run(f"""{record("keys 40")}
        part keys; {command} -k offset --perins --than 0 -i 1 {JSON}
        part full; {command} -k offset%7 --perins --max-keys 7 {JSON}
        part thread; {command} --perins""")
    pairs, totals = of_kind(result, "pair", "keys"), of_kind(result, "key-total", "keys")
    assert {row["key"]: row["count"] for row in totals} == {k: k - 1 for k in range(2, 41)}
    for row in totals:
        own = sorted(pair["latency_ns"] for pair in pairs if pair["key"] == row["key"])
        assert (row["min_ns"], row["max_ns"], row["sum_ns"]) == (own[0], own[-1], sum(own))
        assert row["p50_ns"] == pytest.approx(own[(len(own) - 1) // 2], rel=0.008)
    assert totals == sorted(totals, key=lambda row: -row["sum_ns"])
    assert result.total("count", "keys", kind="key-interval") == len(pairs)
    assert result.total("count", "full", kind="key-total") == 820 - 7
    assert re.search(r"TID +COMM +PAIRS .*\n +\d+ +steps +819 ", result.part("thread"))


def test_perins_sums_the_keys_beyond_its_limit(sanitized):
    result = sanitized.run(
        f"memprof multi-trace {HOP} --perins --max-keys 3 {JSON} -- steps requests 9")
    assert {row["key"]: row["count"] for row in of_kind(result, "key-total")} == {
        1: 1, 2: 1, 3: 1, None: 6}


def test_cycle_and_roles(sanitized):
    result = sanitized.run(f"""{record("requests 5")}
        memprof multi-trace {HOP.replace("offset", "0")} --cycle --input data {JSON}
        part roles; memprof multi-trace -e '{STEP}//role=whence==0?1:whence==2?2:0/' --cycle \\
            --input data {JSON}
        part slow; memprof multi-trace {HOP} --only-than 300ms -i 100 --input data {JSON}""")
    assert [(row["from"], row["to"], row["count"]) for row in result.records()] == [
        ("open", "close", 5), ("close", "open", 4)]
    assert [(row["count"], row["unmatched_starts"], row["unmatched_ends"])
            for row in result.records("roles")] == [(5, 0, 0)]
    assert 0 < len(of_kind(result, "interval", "slow")) <= len(of_kind(result, "pair", "slow"))


@pytest.mark.parametrize("options, message", [
    ("-e faults --detail", "as in --than 1ms"),
    ("-e faults --than 0 --detail=sametad", "--detail takes sametid,"),
    ("-e faults --than 0 --detail=-1parsec", "not '-1parsec'"),
    ("-e faults --than 0 --detail=1", "add samecpu, samepid or sametid"),
    ("-e faults --max-detail 1M", "give both"),
    ("-e faults//untraced/", "with --cycle, one step is enough"),
    ("-e faults//untraced=1/", "untraced takes no value"),
    ("-e faults//role=_comm/", "role= takes a whole number"),
])
def test_mistakes_are_explained(sanitized, options, message):
    assert message in sanitized.run(f"memprof multi-trace -e faults {options} -- true", 2).err
