"""mem-window's faults, calls and memory, against answers that are known beforehand."""

import re

import pytest

WINDOW = "memprof mem-window --format json"
PAGE = 4096
# Faults are seen in another way when each is to be saved.
METHODS = pytest.mark.parametrize("method", ["", "--emit-events -o run"], ids=["counts", "events"])


def rows_of(result, comm, part=None):
    """In the order in which the processes started, even if the kernel's pids wrapped meanwhile."""
    rows = sorted((row for row in result.records(part) if row["comm"] == comm),
                  key=lambda row: row["pid"])
    # No pid_max is below 32768 by default, and no test takes half as many pids.
    return sorted(rows, key=lambda row: rows[-1]["pid"] - row["pid"] > 16384)


def increases(machine, options, cases):
    """For each (mode, count, arguments), what a run does beyond one with a count of 1."""
    warm_up = "".join(f"workload {mode} 1 {arguments}; " for mode, _, arguments in cases)
    pairs = "".join(f"workload {mode} 1 {arguments}; workload {mode} {count + 1} {arguments}; "
                    for mode, count, arguments in cases)
    result = machine.run(f"""{warm_up}
        {WINDOW} -i 600000 {options} -- workload unrandomized 1 sh -c '{pairs} :'""")
    rows = rows_of(result, "workload")
    assert len(rows) == 2 * len(cases)
    return [lambda metric, few=few, many=many: many[metric] - few[metric]
            for few, many in zip(rows[::2], rows[1::2])]


def increase(machine, options, mode, count, arguments=""):
    return increases(machine, options, [(mode, count, arguments)])[0]


@pytest.mark.slow
def test_half_a_million_faults(host):
    result = host.run(f"""
        perf stat -x, -e minor-faults -o counted workload faults 500000
        {WINDOW} -i 100 -- workload faults 500000
        part plain; {WINDOW} -i 100 --no-fault-classification -- workload faults 500000
        part perf; cat counted""")
    counted = int(re.search(r"^(\d+),", result.part("perf"), re.M).group(1))
    assert result.total("anon_faults") == pytest.approx(500000, rel=0.001)
    assert result.total("write_faults") == pytest.approx(500000, rel=0.001)
    assert result.total("mmap_bytes") >= 2048000000
    assert result.total("minor_faults") == pytest.approx(counted, rel=0.001)
    assert result.total("minor_faults", "plain") == pytest.approx(counted, rel=0.001)


@METHODS
def test_the_classes_of_a_fault(any_architecture, method):
    kinds = {
        "anon-private-write": "anon private write",
        "anon-private-read": "anon private",
        "anon-private-syscall": "anon private write",
        "anon-shared-write": "anon shared write",
        "file-private-write": "file private write",
        "file-shared-write": "file shared write",
    }
    cases = [("kind", 1000, f"{kind} file") for kind in kinds]
    for (kind, classes), more in zip(kinds.items(), increases(any_architecture, method, cases)):
        for name in ("minor", "anon", "file", "shared", "private", "write", "instruction"):
            expected = 1000 if name in classes.split() + ["minor"] else 0
            assert more(f"{name}_faults") == pytest.approx(expected, abs=12), (kind, name)


@METHODS
def test_instruction_faults(any_architecture, method):
    more = increase(any_architecture, method, "execute", 1000)
    assert more("instruction_faults") == pytest.approx(1000, abs=12)
    assert more("write_faults") == pytest.approx(0, abs=12)


@pytest.mark.parametrize("method", ["", "--emit-events -o run", "--no-fault-classification"])
def test_major_faults(host, method):
    if host.run("stat -f -c %T .").out.strip() == "tmpfs":
        pytest.skip("pages of a tmpfs cannot be evicted")
    more = increase(host, method, "kind", 300, "file-private-evicted file")
    assert more("major_faults") == pytest.approx(300, abs=5)
    assert more("minor_faults") == pytest.approx(0, abs=12)


@METHODS
def test_an_address_that_is_mapped_anew_changes_its_class(any_architecture, method):
    more = increase(any_architecture, method, "reuse", 1000, "file")
    assert more("anon_faults") == pytest.approx(1000, abs=12)
    assert more("file_faults") == pytest.approx(1000, abs=12)


def test_a_mapping_that_another_thread_replaces_changes_its_class(any_architecture):
    result = any_architecture.run(f"{WINDOW} -- threads replace 100")
    assert result.total("shared_faults") == 100


def test_faults_are_classed_while_other_threads_map(host):
    result = host.run(f"{WINDOW} -- threads contend 5000")
    assert result.total("anon_faults") == pytest.approx(160000, rel=0.005)


def test_failed_and_unasked_faults_do_not_count(any_architecture):
    more = increase(any_architecture, "", "refused", 200)
    assert more("minor_faults") == pytest.approx(0, abs=12)


def assert_calls(more):
    """Of 100 rounds of the workload 'calls'."""
    pages = {"mmap": 2, "mprotect": 1, "madvise": 2, "mremap": 5, "munmap": 5}
    for call, count in pages.items():
        assert (more(f"{call}_calls"), more(f"{call}_bytes")) == (100, 100 * count * PAGE), call
    assert more("brk_calls") == 200
    assert more("brk_growth_bytes") == more("brk_shrink_bytes") == 300 * PAGE


def test_only_successful_calls_count(any_architecture):
    assert_calls(increase(any_architecture, "", "calls", 100))


def test_a_break_that_a_vfork_child_moves_is_counted_once(sanitized):
    result = sanitized.run(f"{WINDOW} -i 600000 -- workload shared-break 20")
    assert result.total("brk_growth_bytes") == 40 * PAGE


def test_a_32_bit_programs_calls_are_null(sanitized):
    result = sanitized.run(f"""
        echo '.globl _start; _start: push %eax; mov $1, %eax; xor %ebx, %ebx; int $0x80' |
            as --32 -o narrow.o && ld -m elf_i386 -o narrow narrow.o && ./narrow || exit 77
        {WINDOW} -- ./narrow""", None)
    if result.status == 77:
        pytest.skip("this machine does not run i386 programs")
    assert result.total("minor_faults") > 0 and "32-bit" in result.notes[-1]
    assert {row["mmap_calls"] for row in result.records()} == {None}


def test_resident_memory_and_the_working_set(machine):
    result = machine.run(f"""
        hold workload hold 32768 file; release
        {WINDOW} --wss -p $target -i 500 -N 3""")
    # After a window that ended late, the next window may be too short for the program to run.
    row = max(result.records()[1:], key=lambda row: row["end_ns"] - row["start_ns"])
    assert row["rss_anon_bytes"] == pytest.approx(32768 * PAGE, rel=0.02)
    # A file of a tmpfs is shared memory too.
    assert row["rss_shmem_bytes"] + row["rss_file_bytes"] == pytest.approx(24576 * PAGE, rel=0.04)
    assert row["rss_shmem_bytes"] >= 16300 * PAGE and row["swap_bytes"] == 0
    assert row["rss_bytes"] == sum(row[f"rss_{kind}_bytes"] for kind in ("anon", "file", "shmem"))
    assert 0.7 * 8192 * PAGE < row["wss_bytes"] < 1.1 * 8192 * PAGE
    assert not row["rss_approximate"] and not row["exited"]


def test_a_process_that_lives_less_than_a_window_counts(any_architecture):
    result = any_architecture.run(f"""
        {WINDOW} -i 600000 -- sh -c '
            for i in 1 2 3; do workload kind 5000 anon-private-write; done; :'""")
    rows = [row for row in result.records() if row["comm"] == "workload"]
    assert len(rows) == 3
    for row in rows:
        assert 5000 <= row["anon_faults"] < 5100 and row["exited"] and row["rss_approximate"]
        assert row["rss_anon_bytes"] == pytest.approx(5000 * PAGE, rel=0.05)


@pytest.mark.parametrize("option, missing, present", [
    ("--no-fault", "minor_faults", "mmap_calls"),
    ("--no-fault-classification", "anon_faults", "minor_faults"),
    ("--no-mm-syscalls", "brk_calls", "anon_faults"),
])
def test_what_is_switched_off_is_null(any_architecture, option, missing, present):
    result = any_architecture.run(f"{WINDOW} {option} -- workload faults 1000")
    assert {row[missing] for row in result.records()} == {None}
    assert result.total(present) > 0


def test_a_compilers_faults_agree_with_perf(host):
    result = host.run(f"""
        echo '#include <stdio.h>\nint main(void) {{ return puts(""); }}' >hello.c
        {WINDOW} -- perf stat -x, -e minor-faults -o counted gcc -O2 hello.c
        part perf; cat counted""")
    rows = [row for row in result.records() if row["comm"] != "perf"]
    counted = int(re.search(r"^(\d+),", result.part("perf"), re.M).group(1))
    assert {"gcc", "cc1", "as"} <= {row["comm"] for row in rows}
    # The same run: only the child of perf before its exec is counted by one and not the other.
    assert 0 <= sum(row["minor_faults"] for row in rows) - counted < 100


def test_a_server_grows_under_load(host):
    result = host.run(f"""
        ln -s "$(command -v redis-check-rdb)" redis-server
        ./redis-server --port 0 --unixsocket sock --save '' >/dev/null &
        server=$!; eventually test -S sock
        attach {WINDOW} -p $server -i 100
        redis-benchmark -s sock -t set -n 20000 -r 100000000 -d 2000 -q >/dev/null
        interrupt""")
    grown = result.records()[-1]["rss_anon_bytes"]
    assert grown > 40e6 and result.total("anon_faults") * PAGE == pytest.approx(grown, rel=0.25)
    assert [row["window_id"] for row in result.records()] == list(range(len(result.records())))
