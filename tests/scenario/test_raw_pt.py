"""Raw Intel PT: made by single-stepping a real program, made by hand, and from real hardware."""

import os
import platform
import random
import re
import struct
import subprocess
from collections import Counter, namedtuple
from pathlib import Path

import pytest

from machines import BUILD, SANITIZED, TESTS, built, json_lines
from pt_files import (AUX, COMM, DISABLE, EXIT, FORK, MMAP2, MODE_64, OVERFLOW, PSB, PSB_END,
                      SWITCH_CPU_WIDE, Block, Recording, core_file, enable, fup, mapping, record,
                      tip, tsc)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="libipt is x86-64's")

SECOND = 10 ** 9
Branch = namedtuple("Branch", "tid time_ns kind source target")
PERF_KINDS = {"jcc": "jump", "jmp": "jump", "tr strt": "start", "tr end syscall": "end-syscall",
              "tr end async": "end-interrupt"}


def run(*command, status=0, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=120, **options)
    assert done.returncode == status, done.stderr
    return done


def pt_flame(path, *options, status=0):
    return run(built(SANITIZED / "memprof"), "pt-flame", "--input", path, *options, status=status,
               cwd=path.parent if os.access(path.parent, os.W_OK) else None)


def weights(folded):
    return {stack: int(ns) for stack, ns in re.findall(r"^(.*) (\d+)$", folded, re.M)}


def calls_in(rows):
    counts = Counter()
    for row in json_lines(rows):
        counts[row["fields"]["function"]] += row["fields"]["calls"]
    return counts


def our_branches(path, *symfs):
    lines = run(built(SANITIZED / "drivers" / "pt_branches"), path, *symfs).stdout.splitlines()
    return sorted((Branch(int(tid), int(ns), kind, int(source, 16), int(target, 16))
                   for tid, _, ns, kind, source, target, *_ in map(str.split, lines)),
                  key=lambda branch: branch[:2])


def perf_branches(path):
    text = run("perf", "script", "-f", "-i", path, "--itrace=be", "--ns", "-F",
               "tid,time,flags,ip,addr").stdout
    found = re.findall(r"^ *(\d+) +(\d+)\.(\d+): +(\S.*?) +(\w+) => +(\w+)$", text, re.M)
    return sorted((Branch(int(tid), int(s + ns), PERF_KINDS.get(" ".join(kind.split()), kind),
                          int(source, 16), int(target, 16))
                   for tid, s, ns, kind, source, target in found), key=lambda branch: branch[0])


def paths(branches):
    return [(branch.tid, *branch[2:]) for branch in branches]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """cpus.data and threads.data are of the whole program; words.data is of one thread."""
    here = tmp_path_factory.mktemp("pt")
    sources = TESTS / "workloads" / "pt"
    run("g++", "-O2", "-g", "-pthread", "-o", here / "calls", sources / "calls.cc")
    run("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", here / "pmu.so", sources / "fake_pmu.c")
    encoder = ["setarch", "-R", built(BUILD / "drivers" / "pt_record")]
    for name, arguments in [("truth", [1, "cpus.data", "threads.data", "./calls"]),
                            ("words", [40, "long.data", "words.data", "./calls", 10])]:
        (here / name).write_text(run(*encoder, *arguments, cwd=here).stdout)
    return here


@pytest.fixture(scope="module")
def words(folder):
    return our_branches(folder / "words.data")


@pytest.mark.parametrize("name", ["cpus.data", "threads.data", "long.data"])
@pytest.mark.slow
def test_branches_are_those_of_perf(folder, name):
    ours, theirs = our_branches(folder / name), perf_branches(folder / name)
    assert len(ours) > 5000 and paths(ours) == paths(theirs)
    # perf adds up cycles in a double, which at this value of the counter has steps of 8 ns.
    assert max(abs(a.time_ns - b.time_ns) for a, b in zip(ours, theirs)) <= 16


@pytest.mark.parametrize("name", ["cpus.data", "threads.data"])
def test_calls_are_the_true_ones_and_no_time_is_lost(folder, name):
    done = pt_flame(folder / name, "--format", "json", "--by-comm", "--flame-graph", "a.folded")
    truth, counts = weights((folder / "truth").read_text()), calls_in(done.stdout)
    assert len(truth) == 9 and {function: counts[function] for function in truth} == truth
    assert not done.stderr

    stacks = weights((folder / "a.folded").read_text())
    for stack in ["first;main;jumper;after_jump", "first;main;catcher;after_catch"]:
        assert any(re.fullmatch(stack.replace(";", ";(.*;)?", 1), one) for one in stacks)
    assert {one.split(";")[0] for one in stacks if one.endswith(";leaf")} == {"second"}
    spans = {}
    for branch in our_branches(folder / name):
        spans.setdefault(branch.tid, []).append(branch.time_ns)
    assert sum(stacks.values()) == sum(times[-1] - times[0] for times in spans.values())


def test_results_are_the_same_for_any_number_of_jobs(folder):
    results = set()
    for jobs in 1, 2, 7:
        done = pt_flame(folder / "long.data", "-j", jobs, "--format", "json", "--flame-graph",
                        "j.folded", "--perfetto", "j.fxt")
        files = [(folder / name).read_bytes() for name in ("j.folded", "j.fxt")]
        results.add((done.stdout, *files))
    assert len(results) == 1
    truth = weights((folder / "words").read_text())
    assert calls_in(done.stdout)["compare"] == 40 * truth["compare"]


def test_a_thread_can_be_chosen_and_spans_nest(folder):
    second = max(branch.tid for branch in our_branches(folder / "cpus.data") if branch.source)
    counts = calls_in(pt_flame(folder / "cpus.data", "-t", second, "--format", "json").stdout)
    assert (counts["leaf"], counts["ping"]) in [(1000, 0), (0, 51)]  # ids may wrap
    spans = run(built(SANITIZED / "memprof"), "trace", "-e", 'pt-flame/--filter "duration>1000"/',
                "--input", folder / "cpus.data", "--format", "json").stdout
    assert "catcher" in {span["fields"]["function"] for span in json_lines(spans)}
    assert "no branches of the chosen" in pt_flame(folder / "cpus.data", "--comm", "none",
                                                   "--summary").stderr
    assert "--limit" in pt_flame(folder / "cpus.data", "--duration", 1, status=2).stderr


@pytest.mark.slow
def test_blocks_may_end_within_packets_and_snapshots_may_overlap(folder, words, tmp_path):
    recording = Recording(folder / "words.data")
    packets, tid = recording.packets(), recording.blocks[0].tid
    recording.blocks = [Block(packets[at:at + 1237], at, -1, tid)
                        for at in range(0, len(packets), 1237)]
    assert our_branches(recording.save(tmp_path / "split")) == words
    recording.set_info(8, 1)
    recording.blocks = [Block(packets[at:at + 60000], at, -1, tid)
                        for at in range(0, len(packets) - 30000, 30000)]
    assert our_branches(recording.save(tmp_path / "snapshots")) == words


@pytest.mark.parametrize("damage", ["missing", "truncated", "garbled"])
def test_a_gap_gets_a_frame_and_decoding_goes_on(folder, words, tmp_path, damage):
    recording = Recording(folder / "words.data")
    block = recording.blocks[5]
    if damage == "missing":
        recording.blocks.remove(block)
    elif damage == "truncated":
        recording.records.append(record(AUX, struct.pack("<QQQ", block.offset, 100, 1), block.tid))
    else:
        block.packets = block.packets[:100] + b"\x02\xff" * 50 + block.packets[200:]
    path = recording.save(tmp_path / "damaged")
    assert our_branches(path)[-1000:] == words[-1000:]
    stacks = weights(pt_flame(path, "--flame-graph", "-").stdout)
    frame = "[decode error]" if damage == "garbled" else "[overflow]"
    assert sum(ns for stack, ns in stacks.items() if stack.endswith(frame)) > 1000
    assert sum(stacks.values()) == words[-1].time_ns - words[0].time_ns


def test_decoding_goes_on_where_there_is_code_again(folder, tmp_path):
    recording = Recording(folder / "long.data")
    recording.records = [one for one in recording.records if b"/libc.so" not in one]
    path = recording.save(tmp_path / "no-libc")
    truth = weights((folder / "words").read_text())
    assert calls_in(pt_flame(path, "--format", "json").stdout)["compare"] == 40 * truth["compare"]
    # The calls from qsort are where it starts again.
    starts = [branch for branch in our_branches(path) if branch.kind == "start"]
    (compare, count), = Counter(start.target for start in starts).most_common(1)
    calls = [branch for branch in our_branches(folder / "long.data") if branch.target == compare]
    assert count == len(calls)
    resumed = [start for start in starts if start.target == compare]
    assert max(abs(start.time_ns - call.time_ns) for start, call in zip(resumed, calls)) <= 200


def test_random_damage_ends_no_run(folder, tmp_path):
    recording, chance = Recording(folder / "long.data"), random.Random(1)
    for block in recording.blocks:
        packets = bytearray(block.packets)
        packets[chance.randrange(len(packets))] = chance.randrange(256)
        block.packets = bytes(packets)
    path = recording.save(tmp_path / "damaged")
    one, many = (pt_flame(path, "--flame-graph", "-", "-j", jobs) for jobs in (1, 3))
    assert "decode error" in one.stderr and (one.stdout, one.stderr) == (many.stdout, many.stderr)


def test_a_trace_is_not_read_as_samples(skylake):
    assert "leave out --method" in pt_flame(skylake, "--method", "sampled", status=2).stderr


def test_recordings_that_cannot_be_decoded_say_why(folder, tmp_path):
    lacking = pt_flame(folder / "cpus.data", "--symfs", tmp_path, "--flame-graph", "-")
    assert f"lacks {folder}/calls" in lacking.stderr and "--symfs" in lacking.stderr
    recording = Recording(folder / "cpus.data")
    recording.set_info(2, 0)
    assert "has no times" in pt_flame(recording.save(tmp_path / "a"), status=1).stderr
    assert "has no Intel PT" in pt_flame(recording.without(70).save(tmp_path / "a"),
                                         status=1).stderr
    (tmp_path / "cut").write_bytes((folder / "long.data").read_bytes()[:100000])
    cut = pt_flame(tmp_path / "cut", "--format", "json", status=1)
    assert "cut short" in cut.stderr and calls_in(cut.stdout)["compare"] > 100


def by_hand(folder, tmp_path, records, packets, files):
    """The branches of CPU 0, where thread 7 runs at first."""
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    recording = Recording(folder / "cpus.data").without(MMAP2, COMM, SWITCH_CPU_WIDE)
    recording.records += [switch(7, 1), *records]
    recording.blocks = [Block(PSB + tsc(SECOND) + PSB_END + MODE_64 + b"".join(packets))]
    branches = our_branches(recording.save(tmp_path / "by-hand"), tmp_path)
    return [(tid, time_ns - SECOND, *rest) for tid, time_ns, *rest in branches]


def switch(tid, time_ns):
    return record(SWITCH_CPU_WIDE, bytes(8), tid, time_ns, misc=0)


SYSCALL, SYSRET, IRET, NOP = b"\x0f\x05", b"\x48\x0f\x07", b"\x48\xcf", b"\x90"


def test_code_follows_fork_remapping_and_exec(folder, tmp_path):
    def visit(ns):
        return tsc(SECOND + ns) + enable(0x1000) + DISABLE

    records = [mapping(7, 0x1000, 0x1000, "/a"),
               record(FORK, struct.pack("<iiiiQ", 8, 7, 8, 7, 0), 7, SECOND + 15, misc=0),
               mapping(7, 0x1000, 0x1000, "/b", time_ns=SECOND + 16), switch(8, SECOND + 25),
               mapping(8, 0x1000, 0x1000, "/c", time_ns=SECOND + 36),
               record(COMM, struct.pack("<ii", 8, 8) + b"c\0", 8, SECOND + 35, 1, misc=1 << 13)]
    files = {name: NOP * count + SYSCALL for count, name in enumerate("abc")}
    branches = by_hand(folder, tmp_path, records, map(visit, [10, 20, 30, 40]), files)
    assert [(tid, ns, source) for tid, ns, _, source, _ in branches if source] == [
        (7, 10, 0x1000), (7, 20, 0x1001), (8, 30, 0x1000), (8, 40, 0x1002)]


def test_a_loop_that_uses_no_packets_is_an_error(folder, tmp_path):
    branches = by_hand(folder, tmp_path, [mapping(7, 0x1000, 0x1000, "/a")],
                       [enable(0x1000), tip(0x2000)], {"a": b"\xeb\x00\xeb\xfc"})
    assert branches[-1][2] == "error"


def test_kernel_interrupts_switches_and_overflow(folder, tmp_path):
    found = re.search(r"^(f\w+) . __switch_to$", Path("/proc/kallsyms").read_text(), re.M)
    if not found:
        pytest.skip("the kernel hides its symbols")
    swap, entry, handler = int(found[1], 16), 0xffff800000001000, 0xffff800000001002
    files = {"a": NOP + SYSCALL + SYSCALL, "b": NOP * 3 + SYSCALL,
             "proc/kcore": core_file({entry: b"\xff\xe0" + IRET, swap: SYSRET})}
    records = [mapping(7, 0x1000, 0x1000, "/a"), mapping(8, 0x1000, 0x1000, "/b"),
               switch(8, SECOND + 35)]
    packets = [enable(0x1000), fup(0x1001) + tip(handler), tip(0x1001), tip(entry), tip(swap),
               tip(0x1000), tip(entry), OVERFLOW + fup(swap), tip(0x1000), fup(0x1002) + DISABLE]
    timed = [tsc(SECOND + 10 * i) + packet for i, packet in enumerate(packets)]
    assert by_hand(folder, tmp_path, records, timed, files) == [
        (7, 0, "start", 0, 0x1000), (7, 10, "interrupt", 0x1001, handler),
        (7, 20, "resume", handler, 0x1001), (7, 30, "syscall", 0x1001, entry),
        (7, 40, "jump", entry, swap), (7, 40, "end-jump", swap, 0),
        (8, 40, "start", 0, swap), (8, 50, "resume", swap, 0x1000),
        (8, 60, "overflow", 0, 0), (8, 70, "start", 0, swap),
        (8, 80, "resume", swap, 0x1000), (8, 90, "end-interrupt", 0x1002, 0)]


@pytest.fixture
def skylake(corpus):
    return corpus / "perf-data" / "perf.data.intel_pt-4.14"


def test_packets_of_real_hardware(skylake):
    """Its code is not to be had, so what can be compared is where and when decoding starts."""
    theirs = [branch for branch in perf_branches(skylake) if branch.kind == "start"]
    ours = [branch for branch in our_branches(skylake) if branch.kind == "start"]
    assert len(ours) == 11 and len(set(ours) & set(theirs)) >= 3
    done = pt_flame(skylake, "--flame-graph", "-")
    assert re.search("lacks /lib64/ld-2.23.so, .*libc-2.23.so", done.stderr)
    assert "[kernel];[decode error]" in done.stdout


FORMATS = {"pt": "0", "cyc": "1", "mtc": "9", "tsc": "10", "noretcomp": "11", "branch": "13",
           "mtc_period": "14-17", "cyc_thresh": "19-22", "psb_period": "24-27"}
SKYLAKE = {"type": 77, "caps/mtc": 1, "caps/mtc_periods": "249", "caps/psb_cyc": 1,
           "caps/psb_periods": "3f", "nr_addr_filters": 2, "max_nonturbo_ratio": 20,
           "tsc_art_ratio": "100:2",
           **{f"format/{name}": f"config:{bits}" for name, bits in FORMATS.items()}}


def first_blocks(folder):
    blocks = Recording(folder / "words.data").blocks[:15]
    return [one.packets[:later.offset - one.offset] for one, later in zip(blocks, blocks[1:])]


@pytest.fixture
def live(host, folder, tmp_path):
    """Runs a script in which `traced` is pt-flame on a made-up PMU, with words.data's packets."""
    def execute(script, changes=None, status=0):
        for name, value in {**SKYLAKE, **(changes or {})}.items():
            path = tmp_path / "devices" / "intel_pt" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
        (tmp_path / "packets").write_bytes(b"".join(
            struct.pack("<H", len(block)) + block for block in first_blocks(folder)))
        return host.run(f"""cd {tmp_path}; rm -f fed
            cpu={min(os.sched_getaffinity(0))}
            calls="{folder}/calls 10 wait"
            traced() {{
                exec taskset -c $cpu setarch -R unshare -m sh -c '
                    mount --bind devices /sys/bus/event_source/devices
                    mkdir -p small; mount -t tmpfs -o size=32k none small
                    LD_PRELOAD={folder}/pmu.so exec memprof pt-flame "$@"' - -C $cpu "$@"
            }}
            {script}""", status)
    return execute


def test_capture_is_set_up_as_perf_does_it(live, skylake, tmp_path):
    live("traced --kernel --record a.data -- true", {"max_nonturbo_ratio": 12})
    ours, theirs = Recording(tmp_path / "a.data"), Recording(skylake)
    config, period, sample_type, _, flags = struct.unpack_from("<5Q", theirs.attr, 8)
    only_threads = 1 << 35
    attr = struct.unpack_from("<5Q", ours.attr, 8)
    assert attr[:3] == (config | 2, period, sample_type)  # and cyc
    # Not disabled and enable_on_exec, which are the target's.
    assert attr[4] | 1 | 1 << 12 == flags
    assert not attr[4] & only_threads
    same = [5, 6, 8, 9, 10, 11, 12, 13, 14, 15]
    assert [ours.info()[i] for i in same] == [theirs.info()[i] for i in same]


@pytest.mark.parametrize("changes, config", [
    ({}, 0x300e603),
    ({"caps/mtc": 0, "caps/mtc_periods": 0, "caps/psb_cyc": 0, "caps/psb_periods": 0}, 0x2401),
    ({"caps/mtc_periods": "240", "caps/psb_periods": "3"}, 0x101a603)])
def test_capture_asks_only_for_what_the_cpu_has(live, tmp_path, changes, config):
    live("traced -- true", changes)
    assert f"config={config:#x} exclude_kernel=1 use_clockid=0\ndisable" in (
        tmp_path / "pmu.log").read_text()


def test_live_trace_is_decoded_and_perf_reads_the_recording(live, tmp_path):
    result = live("eventually test -e fed | traced -m 2 --record a.data --format json -- $calls")
    # The made-up packets are of a time after the exit, at which perf forgets a process.
    living = Recording(tmp_path / "a.data").without(EXIT).save(tmp_path / "b.data")
    ours, theirs = our_branches(tmp_path / "a.data"), perf_branches(living)
    assert len(ours) > 10000 and paths(ours[:-10]) == paths(theirs[:len(ours) - 10])
    assert not result.notes and calls_in(result.out)["compare"] > 100
    assert result.out == pt_flame(tmp_path / "a.data", "--format", "json").stdout


def test_a_full_disk_ends_the_trace_and_keeps_what_there_is(live):
    result = live("""mkfifo input; (eventually grep -q 'waiting for' notes; echo >input) &
        (TMPDIR=small traced --format json -- $calls <>input 2>notes)
        status=$?; cat notes >&2; exit $status""", status=1)
    assert "No space left" in result.notes[0] and calls_in(result.out)["compare"] > 20


def test_snapshots_of_a_running_process(live, folder, tmp_path):
    result = live("""mkfifo input
        taskset -c $cpu setarch -R $calls <input &
        target=$!
        exec 5>input
        eventually grep -q libstdc /proc/$target/maps
        eventually grep -q '^State:.S' /proc/$target/status
        attach traced -p $target --overwrite -m 8 --record a.data --format json
        eventually test -e fed
        kill -STOP $target; kill -CONT $target
        kill -USR1 $profiler
        eventually awk '/enable/ { n++ } END { exit n < 2 }' pmu.log
        interrupt""")
    recording = Recording(tmp_path / "a.data")
    newest = b"".join(first_blocks(folder))[-32768:]
    assert [block.packets for block in recording.blocks] == [newest, newest]
    recording.blocks.pop()
    assert calls_in(result.out)["compare"] > 20
    once = pt_flame(recording.save(tmp_path / "one"), "--format", "json")
    assert calls_in(result.out) == calls_in(once.stdout)


def test_address_filters_reach_the_kernel_as_offsets(live, folder, tmp_path):
    program = folder / "calls"
    start, size = re.search(r"0*(\w+) 0*(\w+) T leaf", run("nm", "-S", program).stdout).groups()
    live(f"traced --address-filter 'filter leaf @ {program}, tracestop 16/0x20@{program}' -- true")
    assert f"filter 0x{start}/0x{size}@{program},stop 0x10/0x20@{program}\n" in (
        tmp_path / "pmu.log").read_text()
    for text, message in [(f"filter lief @ {program}", "has no function 'lief'"),
                          ("leaf", "write 'filter FUNCTION @ FILE'"),
                          ("filter 0xffffffff81000000/16", "add --kernel"),
                          (",".join([f"filter * @ {program}"] * 3), "takes 2 address filters")]:
        assert message in live(f"traced --address-filter '{text}' -- true", status=2).err
