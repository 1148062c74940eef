"""llc-hotspot on recordings: those of real PMUs, held against perf, and made-up ones."""

import collections
import csv
import io
import re
import struct

import pytest

LOAD, STORE = 2, 4
L3_HIT = (0x40 | 2) << 5
HITM = 0x10 << 19


@pytest.fixture
def perf_data(corpus):
    return corpus / "perf-data" / "perf.data."


def test_shares_by_module_are_those_of_perf(sanitized, perf_data):
    result = sanitized.run(f"""
        memprof llc --input {perf_data}cache-misses --by module --format json
        part perf; perf report -f -i {perf_data}cache-misses --sort dso --stdio -n
        ! memprof llc --input {perf_data}cache-misses --by object""")
    expected = re.findall(r"([\d.]+%) +(\d+) +\[?([a-z]+)",
                          result.part("perf").split("cache-references")[0])
    assert len(expected) == 4
    assert [(f"{row['share']:.2%}", str(row["samples"]), re.search("[a-z]+", row["name"])[0])
            for row in result.records()] == expected
    assert "neither data addresses nor registers" in result.err


def test_addresses_levels_and_weights_are_those_of_perf(sanitized, perf_data):
    result = sanitized.run(f"""
        memprof trace -e llc --input {perf_data}weight_struct --format json
        part rows; memprof llc --input {perf_data}weight_struct --by cacheline --format json
        part perf; perf script -f -i {perf_data}weight_struct -F addr,data_src,weight""")
    expected = [(int(address, 16), level, int(weight)) for address, level, weight in
                re.findall(r"^ *(\w+) .*LVL (\w+).* (\d+) *$", result.part("perf"), re.M)]
    assert len(expected) == 14
    assert [(one["address"], one["level"], one["latency"]) for one in result.records()] == expected
    assert {(row["address"], row["level"], row["latency"], row["method"])
            for row in result.records("rows")} == {(address & -64, level, weight, "precise")
                                                   for address, level, weight in expected}


def test_shares_by_level_are_those_of_perf_mem(sanitized, perf_data):
    result = sanitized.run(f"""
        memprof llc --input {perf_data}weight_struct --by level --format json
        part text; memprof llc --input {perf_data}weight_struct --by level
        part perf; perf script -f -i {perf_data}weight_struct -F data_src,weight,period
        ! memprof llc --input {perf_data}cache-misses --by level""")
    samples = re.findall(r"^ *(\d+) .*LVL (\w+).* (\d+) *$", result.part("perf"), re.M)
    weights = collections.Counter()
    for period, level, latency in samples:
        weights[level] += int(period) * int(latency)
    assert len(samples) == result.total("samples") == 14 and len(weights) > 1
    rows = [(row["name"], row["total_latency"]) for row in result.records()]
    assert rows == weights.most_common()
    assert result.part("text").count("LEVEL") == 1
    assert "--by level needs the method precise" in result.err


def test_branches_are_those_of_perf(sanitized, perf_data):
    result = sanitized.run(f"""
        memprof trace -e llc/--lbr/ --input {perf_data}branch-4.14 --format json
        part rows; memprof llc --lbr --input {perf_data}branch-4.14 --format json
        part perf; perf script -f -i {perf_data}branch-4.14 -F brstack""")
    expected = [[(int(start, 16), int(end, 16))
                 for start, end in re.findall(r"(0x\w+)/(0x\w+)/", line) if int(start, 16)]
                for line in result.part("perf").splitlines()]
    assert len(expected) == 13
    assert [list(zip(one["branch_from"], one["branch_to"])) for one in result.records()] == expected
    assert {row["branches"].count(" -> ") for row in result.records("rows")} == {8}
    assert result.total("samples", "rows") == 13


def write_recording(path, samples, name=None):
    """perf's pipe format, with one PEBS event. A sample is (tid, address, latency, source)."""
    ip_tid_time_addr, weight, data_source = 0xf, 1 << 14, 1 << 15
    attr = struct.pack("<IIQQQ", 4, 64, 0x1cd, 100, ip_tid_time_addr | weight | data_source)
    with open(path, "wb") as file:
        file.write(b"PERFILE2" + struct.pack("<QIHH", 16, 64, 0, 80) + attr.ljust(64, b"\0")
                   + struct.pack("<Q", 1))
        if name:
            file.write(struct.pack("<IHHQQ16s", 78, 0, 40, 2, 1, name.encode()))
        for time, (tid, *access) in enumerate(samples, 1):
            file.write(struct.pack("<IHHQIIQQQQ", 9, 2, 56, 0x1000, 7, tid, time * 1000, *access))


def test_hitm_decides_where_the_hardware_gives_it(sanitized, tmp_path):
    write_recording(tmp_path / "data", 10 * [
        (7, 0x1000, 300, LOAD | L3_HIT | HITM), (8, 0x1008, 0, STORE),
        (7, 0x2000, 100, LOAD | L3_HIT | HITM), (8, 0x2000, 0, STORE),
        (7, 0x3000, 50, LOAD | L3_HIT), (8, 0x3000, 0, STORE)])
    result = sanitized.run(f"memprof llc --sharing --format json --input {tmp_path}/data")
    assert [(row["address"], row["kind"], row["evidence"], row["hitm"], row["latency"])
            for row in result.records()] == [(0x1000, "false", "hitm", 10, 300),
                                             (0x2000, "true", "hitm", 10, 100)]


def test_the_kind_is_unknown_without_the_other_party(host, tmp_path):
    write_recording(tmp_path / "data", [
        (7, 0x1000, 300, LOAD | L3_HIT | HITM),
        (7, 0x2000, 100, LOAD | L3_HIT | HITM), (8, 0x2008, 100, LOAD | L3_HIT | HITM)])
    result = host.run(f"memprof llc --sharing --format json --input {tmp_path}/data")
    assert [row["kind"] for row in result.records()] == [None, None]


def test_ibs_samples_that_hit_l1_or_l2_are_left_out(host, tmp_path):
    l1_hit, l2_hit = (0x08 | 2) << 5, (0x20 | 2) << 5
    write_recording(tmp_path / "data", 8 * [(7, 0x1000, 0, LOAD | l1_hit)] + [
        (7, 0x2000, 14, LOAD | l2_hit), (7, 0x3000, 50, LOAD | L3_HIT)], "ibs_op//")
    result = host.run(f"""memprof trace -e llc --format json --input {tmp_path}/data
        part table; memprof llc --input {tmp_path}/data
        part sharing; memprof llc --sharing --input {tmp_path}/data""")
    assert [(one["address"], one["level"]) for one in result.records()] == [(0x3000, "L3")]
    assert "1 sample; 9 more that hit the L1 or L2 cache are left out" in result.part("table")
    assert "\n10 samples\n" in result.part("sharing")


@pytest.mark.parametrize("kind, config, address", [(4, 0x20d1, 0x5000), (3, 0x10002, None)])
def test_only_an_event_for_accesses_has_an_address(host, tmp_path, kind, config, address):
    """MEM_LOAD_RETIRED.L3_MISS and LLC-load-misses, both recorded with :pp and -d."""
    ip_tid_time_addr, precise_ip = 0xf, 2 << 15
    attr = struct.pack("<IIQQQQQ", kind, 64, config, 100, ip_tid_time_addr, 0, precise_ip)
    (tmp_path / "data").write_bytes(
        b"PERFILE2" + struct.pack("<QIHH", 16, 64, 0, 80) + attr.ljust(72, b"\0")
        + struct.pack("<IHHQIIQQ", 9, 2, 40, 0x1000, 7, 7, 1000, 0x5000))
    one, = host.run(f"memprof trace -e llc --format json --input {tmp_path}/data").records()
    assert one["address"] == address


def write_ten_lines(path):
    """Cache line N, at 64 * N, has N samples with HITM."""
    write_recording(path, [(7, 64 * line, 100, LOAD | L3_HIT | HITM)
                           for line in range(1, 11) for _ in range(line)])


@pytest.mark.parametrize("view", ["--by cacheline", "--sharing"])
@pytest.mark.parametrize("options, lines, last", [
    ("--top 2", [10, 9], "(8 more rows; raise --top to see more)"),
    ("--top 2 --filter 'samples % 2'", [9, 7], "(3 more rows; raise --top to see more)"),
    ("--top 2 --filter 'samples > 8'", [10, 9], None),
    ("-N 2 --filter 'samples > 7'", [10, 9], "(1 more row; raise -N to see more)"),
    ("--filter 'samples > 10'", [], "No row matches --filter."),
])
def test_all_formats_have_the_rows_that_pass_the_filter(sanitized, tmp_path, view, options, lines,
                                                        last):
    write_ten_lines(tmp_path / "data")
    command = f"memprof llc {view} {options} --input {tmp_path}/data"
    result = sanitized.run(f"""{command} --format json
        part csv; {command} --format csv
        part text; {command}""")
    text, addresses = result.part("text"), [64 * line for line in lines]
    assert [row["address"] for row in result.records()] == addresses
    assert [int(row["address"], 0)
            for row in csv.DictReader(io.StringIO(result.part("csv")))] == addresses
    assert [int(word, 16) for word in re.findall(r" (0x[0-9a-f]+)\b", text)] == addresses
    assert re.findall(r"^(?:\(|No ).*", text, re.M) == ([last] if last else [])


def test_the_text_of_precise_samples(host, tmp_path):
    write_ten_lines(tmp_path / "data")
    result = host.run(f"""memprof llc --by cacheline --input {tmp_path}/data
        part sharing; memprof llc --sharing --input {tmp_path}/data""")
    titles, row = result.part().splitlines()[2:4]
    assert titles.split()[:4] == ["SHARE", "SAMPLES", "CYCLES", "LEVEL"]
    assert row.split()[:5] == ["18.2%", "10", "100", "L3", "0x280"]
    assert ("\n\nunknown kind of sharing in [unknown mapping], cache line 0x280: 18.2%, "
            "10 samples (10 HITM)\n  OFFSET") in result.part("sharing")


def test_two_instances_agree(sanitized, tmp_path):
    write_ten_lines(tmp_path / "data")
    records = sanitized.run(f"""memprof trace -e llc//alias=a/,llc//alias=b/ --format json \\
        --input {tmp_path}/data""").records()
    a, b = ([one["fields"] for one in records if one["event"] == name] for name in "ab")
    assert len(a) == 55 and a == b


def test_the_help_lists_every_field(host, tmp_path):
    write_ten_lines(tmp_path / "data")
    result = host.run(f"""
        for command in llc 'llc --sharing' 'llc --annotate' 'trace -e llc'; do
            memprof $command --format json -N 1 --input {tmp_path}/data
        done
        part layout; memprof llc --layout --format csv --input {tmp_path}/data
        part help; memprof trace -e llc help""")
    emitted = {name for record in result.records() for name in record["fields"]}
    emitted |= set(result.part("layout").strip().split(",event,")[1].split(","))
    listed = set(re.findall(r"^  (\w+) +\S", result.part("help"), re.M))
    assert listed == emitted | {"branches", "branch_from", "branch_to"}


def test_a_recording_with_no_samples_is_an_error(host, tmp_path):
    write_recording(tmp_path / "data", [])
    assert "no usable samples" in host.run(f"memprof llc --input {tmp_path}/data", status=1).err


def test_a_hardware_trace_is_passed_over(host, perf_data):
    result = host.run(f"memprof llc --input {perf_data}intel_pt-4.14 --format json")
    assert "is a hardware trace" in result.err
    assert {(row["sampled"], row["estimated"]) for row in result.records()} == {("cycles", True)}


@pytest.mark.slow
def test_a_table_is_bounded_and_keeps_what_is_hot(sanitized, tmp_path):
    write_recording(tmp_path / "data", [(7, 64 * i if i % 100 else 64, 100, LOAD | L3_HIT)
                                        for i in range(2, 40001)])
    result = sanitized.run(f"memprof llc --by cacheline --format json --input {tmp_path}/data")
    rows = result.records()
    assert len(rows) <= 16384 and (rows[0]["address"], rows[0]["samples"]) == (64, 400)
    assert f"with {39999 - result.total('samples'):,} samples" in result.err
