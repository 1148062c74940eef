"""Whatever a thread is called, it stays text."""

import csv
import io

import pytest

# As printf(1) reads it; in JSON; in text; in CSV.
NAMES = [
    ("a) S 1 (b", "a) S 1 (b", "a) S 1 (b", "a) S 1 (b"),
    ("x\\ny", "x\ny", "x\\ny", "x\ny"),
    ("\\377\\376", "\ufffd\ufffd", "\\xff\\xfe", "\\xff\\xfe"),
    ('a,"b', 'a,"b', 'a,"b', 'a,"b'),
    ("</script>", "</script>", "</script>", "</script>"),
    ("=1+1", "=1+1", "=1+1", "'=1+1"),
    ("$(id)", "$(id)", "$(id)", "$(id)"),
    ("\\033[2J", "\x1b[2J", "\\x1b[2J", "\\x1b[2J"),
    ("压缩", "压缩", "压缩", "压缩"),
]
PROGRAM = "threads named 10 " + " ".join(f"\"$(printf '{name[0]}')\"" for name in NAMES)
COMMANDS = ["trace -e syscalls:sys_enter_lseek", "mem-window --per-tid"]


def things(records, name):
    return sum(int(record.get("mprotect_calls", 1)) for record in records if record["comm"] == name)


@pytest.mark.parametrize("command", COMMANDS)
def test_json(machine, command):
    result = machine.run(f"memprof {command} --format json -- {PROGRAM}")
    assert [things(result.records(), name[1]) for name in NAMES] == [10] * len(NAMES)
    assert "</" not in result.out and "\x1b" not in result.out


@pytest.mark.parametrize("command", COMMANDS)
def test_csv(machine, command):
    result = machine.run(f"memprof {command} --format csv -- {PROGRAM}")
    rows = list(csv.DictReader(io.StringIO(result.out), strict=True))
    assert [things(rows, name[3]) for name in NAMES] == [10] * len(NAMES)
    assert all(None not in row and None not in row.values() for row in rows)


@pytest.mark.parametrize("command, lines", zip(COMMANDS, [10, 1]))
def test_text(machine, command, lines):
    one_window = "-i 60000" if "mem-window" in command else ""
    result = machine.run(f"memprof {command} {one_window} -- {PROGRAM}")
    assert [result.out.count(f" {name[2]} ") for name in NAMES] == [lines] * len(NAMES)
    assert "\x1b" not in result.out


def test_a_name_within_a_tracepoints_fields(machine):
    result = machine.run(f"memprof trace -e task:task_rename -- {PROGRAM}")
    assert [result.out.count(f"newcomm={name[2]} ") for name in NAMES] == [1] * len(NAMES)


def test_a_name_from_proc(anyone):
    result = anyone.run("""
        hold workload gated 1 'a) S 1 (b'; release; await_ready
        memprof mem-window -p $target --duration 0.05 --format json""")
    assert [row["comm"] for row in result.records()] == ["a) S 1 (b"]
