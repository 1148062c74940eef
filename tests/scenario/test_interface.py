"""The public interface, through plugins that see nothing else of the run."""

import pytest

from machines import TESTS

ROOT = TESTS.parent
BUILD_PLUGIN = f"cc -std=gnu11 -D_GNU_SOURCE -shared -fPIC -fvisibility=hidden -I{ROOT}/include"
TESTER = f"""{BUILD_PLUGIN} {TESTS}/scenario/interface_plugin.c -o tester.so
    tester="memprof --plugin tester.so tester"
"""
CONTAINERS = " ".join(f"{ROOT}/core/lib/{name}.c" for name in ["base/map", "stats/key_table"])


@pytest.mark.parametrize("name, sources, options", [
    ("page-faults", "profilers/page_faults.c", "--filter 'addr >> 32 == 2' -g"),
    ("top", "profilers/top/*.c",
     "-e 'syscalls:sys_enter_mmap//key=len/top-by=len/' --top 4 -i 60000")])
@pytest.mark.slow
def test_a_built_in_profiler_works_as_a_plugin(host, name, sources, options):
    script = f"""set -e
        {BUILD_PLUGIN} -iquote {ROOT} {ROOT}/{sources} {CONTAINERS} -lm -o same.so
        memprof --plugin same.so {name} {options} --record data -o live -- mixed"""
    for form in ["text", "json", "csv"]:
        command = f"{name} {options} --format {form} --input data"
        script += f"""
            part built-in.{form}; memprof {command}
            part plugin.{form}; memprof --plugin same.so {command}"""
    result = host.run(script + "; part live; cat live")
    assert result.notes.count(f"same.so replaces the built-in {name}") == 4
    assert len(result.records("plugin.json")) == 5
    assert result.part("live") == result.part("built-in.text")
    for form in ["text", "json", "csv"]:
        assert result.part(f"plugin.{form}") == result.part(f"built-in.{form}")


def test_timers_descriptors_the_queue_and_a_dump(sanitized):
    records = sanitized.run(TESTER + """hold workload gated 1
        attach $tester -p $target --format json -o out
        eventually grep -q later out; sleep 0.2; kill -USR1 $profiler
        eventually grep -q dump out; interrupt; cat out""").records()
    assert [(record["what"], record["number"]) for record in records] == [
        ("earlier", 0), ("later", 0), ("dump", 3)]


@pytest.mark.parametrize("options, values", [
    ("", "size 2048, time 0, count 7, ratio 0, colour 0"),
    ("--size 1.5MiB --time 2ms --count 0 --ratio 0.25% --colour blue",
     "size 1572864, time 2000000, count 0 as given, ratio 0.25, colour 2")])
def test_options_are_parsed_by_their_types(anyone, options, values):
    assert anyone.run(TESTER + f"$tester {options} --explain -- true").notes == [values]


@pytest.mark.parametrize("options, message", [
    ("--size 2G", "--size takes a size from 1B to 1.00G"),
    ("--size big", "such as 512K, not 'big'"),
    ("--time soon", "--time takes a time in ns"),
    ("--ratio 2.5", "--ratio takes a number from 0 to 2"),
    ("--ratio nan", "--ratio takes a number"),
    ("--colour gren", "--colour takes red, green or blue, not 'gren'; did you mean 'green'?"),
    ("--overwrite", "--overwrite cannot be used")])
def test_the_core_refuses_what_a_descriptor_rules_out(anyone, options, message):
    assert message in anyone.run(TESTER + f"$tester {options} -- true", 2).notes[-1]


def test_the_core_refuses_a_run_without_a_needed_target(anyone):
    result = anyone.run(f"""
        sed 's/[.]version = .*/& .flags = MP_NEEDS_TARGET,/' {ROOT}/plugins/example.c >needy.c
        {BUILD_PLUGIN} needy.c -o needy.so
        memprof --plugin needy.so mapped --explain
        memprof --plugin needy.so trace -e mapped --explain
        memprof heap --explain""", 2)
    assert [note.split(" needs '-- PROGRAM' or -p PID")[0] for note in result.notes] == [
        "mapped", "mapped", "heap"]
    assert result.notes[-1].endswith("only with --load or --alloc")


def test_help_shows_defaults_and_only_the_options_that_apply(anyone):
    text = anyone.run(TESTER + "$tester --help").out
    assert "A size (default: 2K)" in text and "--order" in text and "--overwrite" not in text


@pytest.mark.parametrize("selector, field", [
    ("heap/--leaks/", "bytes"), ("heap/size>1/", "size"), ("bp-watch/counter/", "value"),
    ("llc/--heap/", "object")])
def test_help_lists_the_fields_of_a_source_with_options(anyone, selector, field):
    assert f"\n  {field} " in anyone.run(f"memprof trace -e '{selector}' help").out


def test_a_filter_leaves_the_peak_of_a_dropped_process_out(host):
    text = host.run("""memprof mem-window --filter '_comm == "sh"' -- \\
        sh -c 'workload faults 5000; :'""").out
    assert "Total of 1 process" in text and "peak RSS" not in text


def test_a_file_of_another_kind_names_the_command_that_reads_it(anyone):
    result = anyone.run(f"""cp {TESTS}/stored/1/mallocs.heap r.heap
        cp {TESTS}/stored/1/lseeks.data r.data
        memprof trace --input r.heap; memprof heap --load r.data; memprof view r.data -o r.html
        memprof analyze r.heap""", 1)
    assert "'memprof heap --load r.heap'" in result.notes[3]
    assert ["'memprof heap --load r.heap'" in result.notes[0],
            *("'memprof trace --input r.data'" in note for note in result.notes[1:3])] == [True] * 3


def test_a_saved_snapshot_is_recognized_and_not_overwritten(anyone):
    result = anyone.run(f"""cp {TESTS}/stored/1/planted.snapshot s; cp s copy
        memprof trace --input s; memprof heap --load s; memprof analyze s
        memprof snapshot --load copy -o s; echo $?; cmp s copy""")
    assert ["'memprof snapshot --load s'" in note for note in result.notes[:3]] == [True] * 3
    assert result.out == "2\n" and "would overwrite the saved snapshot s" in result.notes[3]


@pytest.mark.parametrize("words, hint", [
    ("heap --leak", "'--leaks'"), ("kmemleak", "'memprof heap'"),
    ("top -p $$", "'memprof mem-window -p PID'")])
def test_a_near_miss_gets_a_hint(anyone, words, hint):
    assert hint in anyone.run(f"memprof {words}", 2).err


def test_expr_lists_the_fields_of_its_events(host):
    assert "\n  len " in host.run("memprof expr -e syscalls:sys_enter_mmap help").out


STEPPER = f"""{BUILD_PLUGIN} {TESTS}/scenario/step_plugin.c -o stepper.so
    stepper="memprof --plugin stepper.so stepper"
    memprof page-faults -g --record data -o live -- workload faults 20
"""


def test_a_step_that_is_shown_gives_the_results_of_its_command(sanitized):
    result = sanitized.run(STEPPER + """for form in text json csv; do
            part alone.$form; memprof page-faults -g --input data --format $form
            part step.$form; $stepper --shown --format $form page-faults +g ++input data
        done""")
    *records, outcome = result.records("step.json")
    assert records == result.records("alone.json") and outcome["nr_records"] == len(records) > 20
    assert result.part("step.text").startswith(result.part("alone.text"))
    assert result.part("step.csv").count(",page-faults,") == len(records)


def test_a_step_ends_when_its_caller_has_enough_and_its_stacks_last(sanitized):
    result = sanitized.run(STEPPER + """
        part alone; memprof page-faults -g --input data --format json
        part step; $stepper --enough 9 --format json page-faults +g ++input data""")
    [outcome] = result.records("step")
    assert outcome["nr_records"] == 9 and outcome["stack"] == result.records("alone")[8]["stack"]


def test_the_caller_of_a_step_that_fails_gets_the_message_and_goes_on(sanitized):
    result = sanitized.run(STEPPER + "$stepper --format json page-faults ++input none", 1)
    assert result.records()[0]["nr_records"] == 0
    assert len([note for note in result.notes if "none" in note]) == 1
