"""heap's figures for the resident set, and for how a process ended, against the kernel's own."""

import re

import pytest

HEAP = "memprof heap --format json -o rows"
MIB = 1 << 20
PARTS = ["live_bytes", "kept_bytes", "anonymous_bytes", "shmem_bytes", "file_bytes", "stack_bytes",
         "profiler_bytes"]


def measure(machine, arguments):
    """The peak that the workload read from the kernel, and heap's rows."""
    result = machine.run(f"{HEAP} {arguments}; part rows; cat rows")
    return int(result.part()), result.records("rows")


def of(rows, event, comm="peaks"):
    return [row for row in rows if (row["event"], row["comm"]) == (event, comm)]


def assert_is_peak(size, peak):
    """The process touches a few more pages after it has read its peak."""
    assert peak * 0.95 <= size <= peak + MIB


@pytest.mark.parametrize("round", range(5))
def test_eight_arenas_that_grow_at_once(anyone, round):
    peak, (row,) = measure(anyone, "--rss -- peaks arenas 16")
    assert_is_peak(row["bytes"], peak)
    assert row["bytes"] == sum(row[part] for part in PARTS) and row["kept_bytes"] > 0.9 * peak - \
        row["live_bytes"]


@pytest.mark.slow
def test_each_sample_is_of_one_moment(sanitized):
    _, rows = measure(sanitized, "--rss -i 2 -- peaks grows 400")
    samples = [row for row in rows if row["live_bytes"] is not None]
    assert len(samples) > 3
    for row in samples:
        assert row["kept_bytes"] < row["bytes"] * 0.03 + MIB


@pytest.mark.parametrize("ending", ["", "_exit", "killed"])
def test_a_peak_between_samples_is_the_kernels(machine, ending):
    peak, rows = measure(machine, f"--rss --summary --save r -- peaks spikes 100 {ending}")
    row, = of(rows, "heap-rss")
    assert_is_peak(row["bytes"], peak)
    assert not row["is_lower_bound"]
    # A sample may have hit the peak after all.
    assert {row[part] for part in PARTS} == {None} or row["anonymous_bytes"] > 95 * MIB
    summary, = of(rows, "heap-summary")
    assert (summary["ending"], summary["signal"]) == (
        ("signal", 9) if ending == "killed" else ("exit", None))


def test_the_text_and_a_recording_have_the_peak_and_the_signal(anyone):
    result = anyone.run("""memprof heap --save r -- peaks spikes 100 killed | tail -n +2
        part loaded; memprof heap --load r""")
    for text in result.part(), result.part("loaded"):
        assert "): ended by SIGKILL at " in text
        assert re.search(r"^Resident, at .* 10[0-3]M", text, re.M)


def test_a_child_has_its_own_peak_and_its_parent_does_not(anyone):
    peak, rows = measure(anyone, "--rss -- sh -c 'peaks spikes 100 _exit; :'")
    assert_is_peak(of(rows, "heap-rss")[0]["bytes"], peak)
    assert max(row["bytes"] for row in of(rows, "heap-rss", "sh")) < 20 * MIB


def test_a_killed_child_is_never_said_to_have_exited(machine):
    """The first is reaped at once, and an old kernel then forgets why. The second never is."""
    rows = machine.run(f"""{HEAP} --summary --rss -- sh -c 'ulimit -c 0
            peaks spikes 50 killed >/dev/null; heaps dies 11 & exec service works 1 enough' \\
            >/dev/null &
        eventually grep -q '"comm":"heaps".*"ending":"[su]' rows; touch enough; wait; cat rows
        """).records()
    assert of(rows, "heap-summary")[0]["ending"] in ("signal", "unknown")
    assert of(rows, "heap-rss")[0]["is_lower_bound"]
    assert of(rows, "heap-summary", "heaps")[-1]["signal"] == 11


def test_a_peak_from_before_attaching_is_not_reported(sanitized):
    row, = sanitized.run("""hold /usr/bin/python3 -c \\
            'len(b"x" * (200 << 20)); print("ready", flush=True); input()'
        memprof heap --rss --format json -p $target --duration 0.3""").records()
    assert MIB < row["bytes"] < 50 * MIB and row["file_bytes"]


@pytest.mark.parametrize("kind", ["memfd", "anonymous"])
def test_shared_memory_is_classed_as_the_kernel_classes_it(machine, kind):
    _, (row,) = measure(machine, f"--rss -- peaks shares 32 {kind}")
    # A guest's programs lie in a tmpfs, and so are shared memory too.
    assert 31.5 * MIB <= row["shmem_bytes"] < 35 * MIB
    assert max(row["file_bytes"], row["anonymous_bytes"]) < 3 * MIB


@pytest.mark.parametrize("options", ["--leaks", "--summary --sample 1M", "--failures"])
@pytest.mark.slow
def test_failed_allocations_have_their_stacks(sanitized, options):
    result = sanitized.run(f"""{HEAP} {options} --save r -- peaks fails 32; cat rows
        part loaded; memprof heap --load r --failures --format json
        part text; memprof heap --load r""")
    for part in None, "loaded":
        assert [(row["stack"][0]["function"], row["failures"], row["requested_bytes"], row["pool"])
                for row in of(result.records(part), "heap-failures")] == [
            ("ask_for_block", 2, 2 << 30, "heap"), ("exhaust", 1, 100, "heap"),
            ("ask_for_mapping", 1, 3 << 30, "mappings")]
    assert re.search(r"Failed allocations: 3, from 2 call sites\n"
                     r"  2 allocations, of up to 2,147,483,648 bytes\n +ask_for_block peaks.c",
                     result.part("text"))


def test_failures_that_no_report_shows_are_told(anyone):
    result = anyone.run("memprof heap --flame-graph g -- peaks fails 32")
    assert result.notes == ["4 allocations failed; --failures shows where"]


def test_a_limit_on_rows_does_not_change_totals(anyone):
    result = anyone.run("memprof heap --summary --leaks -N 1 -- heaps mallocs 5000")
    assert "Not freed: 5,000 bytes in 5 blocks" in result.out and "a larger -N" in result.out


@pytest.mark.parametrize("target", ["", "-- sh -c"])
def test_pages_that_another_process_frees_do_not_leak(amd64, target):
    script = "dd if=/dev/zero of=/tmp/pages bs=1M count=4; touch written; service works 1 removed"
    rows = amd64.run(f"""(eventually test -e written; rm /tmp/pages; touch removed) &
        remover=$!
        attach {HEAP} --leaks --allocations --no-user-callchain -m 4096 \\
            --alloc 'kmem:mm_page_alloc//ptr=pfn/size=4096<<order/alias=page/' \\
            --free 'kmem:mm_page_free//ptr=pfn/' {target and f"{target} '{script}' >/dev/null"}
        {"" if target else f"({script}) >/dev/null; kill -INT $profiler"}
        wait; cat rows""").records()

    def written(event):
        return sum(row["bytes"] for row in of(rows, event, "kernel")
                   if "shmem_write_begin" in [frame["function"] for frame in row["stack"]])
    assert written("heap-allocations") >= 4 * MIB and written("heap-leaks") < MIB / 8


def test_intervals_do_not_erase_the_peak(anyone):
    result = anyone.run(f"""cat >app.py <<'END'
import time
block = b"x" * (60 << 20)
del block
reports = lambda: open("rows").read().count("heap-rss\\"")
wanted = reports() + 3
while reports() < wanted:
    time.sleep(0.02)
END
        {HEAP} --rss -i 50 -- /usr/bin/python3 -S app.py; cat rows""")
    *_, last_interval, final = [row["bytes"] for row in of(result.records(), "heap-rss", "python3")]
    assert last_interval < 30 * MIB and 60 * MIB < final < 90 * MIB
