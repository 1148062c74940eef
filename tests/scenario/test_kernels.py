"""Each command's main scenario on the oldest and the newest kernel of the guests."""

import re
import shlex

import pytest

import test_registry
from test_limits import with_paranoid
from test_registry import IN_GUESTS, MMAP, ROUND_SIZES, check_values
from test_sample_filters import OURS, PAGE, both_ways, pages
from test_usage import answers

USER = "workload as 1000"
# An emulated CPU is slow enough with a part of the spinning. A sampler needs more of it, since the
# timer's interrupts are merged while the emulator waits for a CPU.
MIXED, SAMPLED = "mixed 8", "mixed 1"
NEED_ROOT = {"trace", "expr", "stat", "top", "multi-trace"}  # their recipes use tracepoints
LIVE_ONLY = {"mem-window", "usage", "heap", "bp-watch", "snapshot", "why"}
# QEMU takes a timer's interrupt only after a branch, where llc-hotspot finds no access to blame.
RECIPES = {**test_registry.RECIPES, "llc-hotspot": test_registry.RECIPES["llc-hotspot"]._replace(
    options="-e faults --by function", nested="-e faults", expected=["spin_long"],
    filter='function == "spin_long"')}


@pytest.fixture(scope="module", params=["linux_5_10", "linux_6_12"])
def kernel(request):
    return request.getfixturevalue(request.param)


def options_of(name, nested=False):
    recipe = RECIPES[name]
    return f"{nested and recipe.nested or recipe.options} --filter {shlex.quote(recipe.filter)}"


def command(name):
    return f"memprof {name} {options_of(name)} --format json"


def target_of(recipe):
    return recipe.target.replace("mixed", SAMPLED if recipe.is_sampled else MIXED)


def values(name, records):
    return [record[RECIPES[name].field] for record in records]


@pytest.mark.parametrize("name", sorted(RECIPES))
def test_a_program_and_its_recording(kernel, name):
    target = target_of(RECIPES[name])
    if name in LIVE_ONLY:
        result = kernel.run(f"{RECIPES[name].before}\n{command(name)} {target}")
    else:
        result = kernel.run(f"""set -e; {command(name)} --record data {target}
            part replay; {command(name)} --input data""")
        check_values(RECIPES[name], values(name, result.records("replay")))
    check_values(RECIPES[name], values(name, result.records()))


@pytest.mark.parametrize("name", IN_GUESTS)
def test_an_ordinary_user_is_told_what_needs_root(kernel, name):
    result = kernel.run(with_paranoid(2, f"{USER} memprof {name} -- true"), status=1)
    assert "root" in result.notes[-1]


@pytest.mark.parametrize("name", sorted(RECIPES))
def test_an_ordinary_user(kernel, name):
    recipe = RECIPES[name]
    if name == "task-state":  # without tracepoints, every wait is off-cpu
        recipe = recipe._replace(filter='state == "off-cpu"', expected=["off-cpu"])
    result = kernel.run(with_paranoid(2, f"""
        {recipe.before.replace("hold ", f"hold {USER} ")}
        {USER} memprof {name} {recipe.options} --filter {shlex.quote(recipe.filter)} \\
            --format json {target_of(recipe)}"""), status=None)
    if name in NEED_ROOT:
        assert result.status == 1 and "root" in result.notes[-1]
    else:
        assert result.status == 0, result.err
        check_values(recipe, values(name, result.records()))


def test_all_attach_to_one_process(kernel):
    # heap needs PROGRAM or probes, and the recipe of mem-window has two processes.
    names = [name for name in sorted(RECIPES)
             if name not in ("heap", "mem-window") and not RECIPES[name].before]
    selector = ",".join(f"{name}/{options_of(name, nested=True)}/alias={name.replace('-', '_')}/"
                        for name in names)
    records = kernel.run(f"""hold {SAMPLED} gated
        attach memprof trace -e {shlex.quote(selector)} --format json -p $target
        release; wait $profiler""").records()
    for name in names:
        own = [record for record in records if record["event"] == name.replace("-", "_")]
        check_values(RECIPES[name], values(name, own))


def test_all_processes(kernel):
    selector = (f"{MMAP}/len % 100000 == 0/,page-faults/--filter addr>>32==2/,"
                "bp-watch/jiffies_64 -N 3/")
    result = kernel.run(f"""attach memprof trace --format json -e '{selector}'
        {MIXED}; interrupt""")
    by_event = {name: [record for record in result.records() if record["event"] == name]
                for name in (MMAP, "page-faults", "bp-watch")}
    assert values("trace", by_event[MMAP]) == ROUND_SIZES
    check_values(RECIPES["page-faults"], values("page-faults", by_event["page-faults"]))
    assert len(by_event["bp-watch"]) == 3
    for hit in by_event["bp-watch"]:
        assert hit["function"] in ("do_timer", "tick_do_update_jiffies64") and hit["value"] > 10**9


def test_new_children_are_left_out(kernel):
    seeks = "syscalls:sys_enter_lseek"
    records = kernel.run(f"""
        hold sh -c 'echo; read _; workload syscalls 50; exec workload syscalls 3'
        attach memprof trace -e '{seeks},stat/-e {seeks} -i 60000/' --format json -p $target
        release; wait $profiler""").records()
    assert [record.get("count", 1) for record in records] == [1, 1, 1, 3]


@pytest.mark.parametrize("user", ["", USER])
def test_an_exec_ends_a_watch(kernel, user):
    """Without randomization, the next program has its counter at the same address."""
    result = kernel.run(with_paranoid(2, f"""
        {user} linux64 -R memprof bp-watch counter --format json -- watched family 1"""))
    assert [hit["value"] for hit in result.records()] == [100, 200, 201, 101]


def test_a_hit_after_an_exec_leaves_no_process_stopped(kernel):
    result = kernel.run("""
        linux64 -R memprof bp-watch counter --stop --filter 'value < 9' --duration 60 \\
            -- watched family 1""")
    assert "no hits on counter" in result.notes[-1] and "terminated" not in result.err


def test_probes_and_their_stacks(kernel):
    result = kernel.run("""memprof trace -g --format json --order -e '{}' -- probed calls 2
        part kernel; memprof trace -g --format json -e '{}' -- workload syscalls 2
        part left; cat /sys/kernel/tracing/[ku]probe_events""".format(
        "uprobe:sum(n=arg1),uretprobe:sum(n=retval)", "kprobe:ksys_lseek(n=arg2)"))
    assert [record["n"] for record in result.records()] == [0, 44, 1, 45]
    assert [record["n"] for record in result.records("kernel")] == [0, 1]
    for record in result.records("kernel"):
        functions = [frame["function"] for frame in record["stack"]]
        assert functions[0] == "ksys_lseek" and {"do_syscall_64", "main"} <= set(functions)
    assert not result.part("left")


def test_a_filter_runs_in_bpf(kernel):
    result = kernel.run(both_ways(f"faults/{OURS} && {PAGE}%10==3 && _comm==known/",
                                  "known pages 200"))
    in_bpf, outside = result.records("stats")
    assert pages(result, "kernel") == pages(result, "user") == list(range(3, 200, 10))
    assert in_bpf["samples"] == 20 and outside["samples"] > 200 and not result.notes


def test_events_that_sample_the_same_faults_are_told_apart(kernel):
    result = kernel.run(both_ways(",".join(
        f"minor-faults/{OURS} && {PAGE}%{step}==0/alias=f{step}/" for step in (2, 3, 5)),
        "known pages 100"))
    for way in "kernel", "user":
        for step in 2, 3, 5:
            assert pages(result, way, f"f{step}") == list(range(0, 100, step))


def test_two_runs_sample_the_same_faults(kernel):
    run = f"memprof page-faults -g --filter '{OURS}' --format json -o"
    result = kernel.run(f"""set -e; {run} outer -- {run} inner -- known pages 100
        part outer; cat outer; part inner; cat inner""")
    for name in "outer", "inner":
        assert pages(result, name) == list(range(100))
        assert all(record["minor"] and "main" in [frame["function"] for frame in record["stack"]]
                   for record in result.records(name))


def test_a_misspelt_kernel_function(kernel):
    result = kernel.run("memprof trace -e kprobe:do_sys_opnat2 -- true", status=2)
    assert "did you mean 'do_sys_openat2'?" in result.notes[0]


def test_doctor_and_list(kernel):
    result = kernel.run(f"""memprof doctor; part user; {USER} memprof doctor
        part list; memprof list '{MMAP}*'""")
    root, user = answers(result.part()), answers(result.part("user"))
    for feature in ("your own processes", "tracepoints", "kprobes"):
        assert root[feature].startswith("yes") and user[feature].startswith("no")
    assert re.search(rf"\b{MMAP}\b", result.part("list"))
