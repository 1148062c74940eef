"""str() reads a string from the traced process when the event happens."""

import pytest

OPEN = "syscalls:sys_enter_openat"
OURS = f"{OPEN}/(int)dfd==-1"
JSON = "--format json"
# What 'seeded paths 3' opens. The last three are too long, NULL, and on a page that is not present.
PATHS = ["none-1", *["none-2"] * 2, *["none-3"] * 3, "", "x" * 4095, None, None, None]


@pytest.mark.parametrize("name", ["sanitized", "linux_5_10", "arm64"])
def test_a_path_is_a_key(request, name):
    result = request.getfixturevalue(name).run(f"""
        memprof top -e '{OURS}/key=str(filename)/' {JSON} -i 1h -- seeded paths 3
        part trace; memprof trace -e '{OURS}/key=str(filename)/' {JSON} -- seeded paths 3""")
    assert {row["key"]: row["count"] for row in result.records()} == {
        path: PATHS.count(path) for path in PATHS}
    assert [row["key"] for row in result.records("trace")] == PATHS
    assert {row["dfd"] for row in result.records("trace")} == {2**64 - 1}


def test_a_constant_that_is_not_loaded_comes_from_the_file(sanitized):
    result = sanitized.run(f"""
        memprof top -e '{OURS}/key=str(filename)/' {JSON} -i 1h -- seeded constant 3""")
    assert [(row["key"], row["count"]) for row in result.records()] == [("none-constant", 3)]
    assert not result.notes


def test_a_filter_does_not_drop_unread_strings_in_silence(sanitized):
    result = sanitized.run(f"""
        memprof stat -e '{OURS} && str(filename) ~ "*"/' {JSON} -- seeded paths 3""")
    assert result.total("count") == 8 and "could not read some strings" in result.notes[0]


def test_filters_printing_and_nesting(sanitized):
    result = sanitized.run(f"""
        memprof trace -e '{OURS}/exec=printf("<%.6s|%.3s>\\n", str(filename), str(filename+5))/' \\
            --no-pushdown -- seeded paths 3
        part filter; memprof stat -e '{OPEN}/str(filename) ~ "none-[23]"/' {JSON} -- seeded paths 3
        part nested; memprof top -e 'trace/-e {OPEN}/key=str(filename)/' {JSON} -- seeded paths 3
        part namespace; unshare --pid --fork --mount-proc \\
            memprof expr -e '{OURS}/' 'str(filename)' {JSON} -- seeded paths 3
        part text; memprof trace -e '{OPEN}//key=str(filename)/' -- cat "$(printf 'a\\tb')" || :
        part moved; memprof trace -e 'sched:sched_process_exec//key=pid-old_pid/' {JSON} \\
            -- /bin/true""")
    assert result.part().count("<none-3|3>\n") == 3 and result.part().count("<n/a|n/a>\n") == 2
    assert result.total("count", "filter") == 5
    assert result.total("count", "nested", key="none-3") == 3
    assert [row["value"] for row in result.records("namespace")] == PATHS
    assert f"{OPEN}: key=a\\tb " in result.part("text")
    assert [(row["key"], row["filename"]) for row in result.records("moved")] == [
        ("0", "/bin/true")]


def test_a_string_is_never_that_of_another_event(host):
    """A small ring loses strings and samples apart, and all paths are at one address."""
    result = host.run(f"""
        memprof trace -e '{OURS}/key=str(filename)/' -m 1 {JSON} --stats stats -- seeded paths 200
        part stats; cat stats""")
    opened = [row for row in result.records() if row["event"] == OPEN]
    assert [row for row in opened
            if row["mode"] and row["key"] not in (None, f"none-{row['mode']}")] == []
    assert any(row["key"] for row in opened)
    assert len(opened) + result.records("stats")[0]["lost"] >= 20105


@pytest.mark.parametrize("command, message", [
    ("top --input data -k 'str(filename)'", "cannot work on a recording"),
    (f"top -e {OPEN} -k 'str(filename)' --record more -- true", "do not keep the strings"),
    ("top -e faults -k 'str(addr)' -- true", "str() works on tracepoints"),
    ("top -e uprobe:malloc@c -k 'str(arg1)' -- true", "path=arg1:string"),
    (f"top -e {OPEN} -k 'str(_time)' -- true", "cannot compute the address"),
])
def test_where_it_cannot_work(sanitized, command, message):
    assert message in sanitized.run(
        f"memprof trace -e {OPEN} --record data -o out -- true; memprof {command}", status=2).err


def test_without_bpf(host):
    result = host.run(f"""setpriv --bounding-set -bpf,-sys_admin \\
        memprof top -e {OPEN} -k 'str(filename)' -- true""", status=1)
    assert "str() reads the process with BPF, which needs root" in result.err
