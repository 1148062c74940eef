"""What memprof writes destroys nothing of the user's, and reaches no other user."""

import base64
import gzip
import re

import pytest

THEIRS = "setpriv --reuid 65534 --regid 65534 --clear-groups"
LSEEK = "syscalls:sys_enter_lseek"
# The command, with {} for a path; and what reads that file.
RECORDERS = [
    ("heap --save {} -o /dev/null", "heap --summary --load"),
    (f"trace -e {LSEEK} --record {{}} -o /dev/null", "trace --input"),
    (f"trace -e '{LSEEK}//push={{}}/' -o /dev/null", "trace --input"),
]


@pytest.mark.parametrize("output", [
    "heap -o", "heap --save", "heap --stats", "page-faults --record", "pt-flame --flame-graph"])
@pytest.mark.parametrize("setup, name, program", [
    ("cp /bin/true x.svg", "x.svg", "./x.svg"),
    ("cp /bin/true x.svg; ln x.svg link", "x.svg", "./link"),
    ("echo 'exit 0' >x.svg", "x.svg", "sh x.svg"),
    ("echo data >x.svg", "x.svg", "sh -c 'wc <x.svg'"),
    ("echo data >x.svg", "./x.svg", "dd if=x.svg"),
    ("echo data >x.svg", "x.svg", "cat <x.svg"),
    ("echo pass >x.py; ln x.py x.svg", "x.svg", "python3 -m x"),
    ("printf '#!/bin/sh\\n' >x.svg; chmod +x x.svg", "x.svg", "true"),
])
def test_no_output_replaces_the_program_its_script_or_its_input(host, output, setup, name, program):
    result = host.run(f"""{setup}; cp x.svg copy
        memprof {output} {name} -- {program}; echo $?; cmp x.svg copy""")
    assert result.out == "2\n" and "choose another name" in result.notes[-1]


@pytest.mark.parametrize("command, reader", RECORDERS)
def test_an_earlier_recording_is_kept(sanitized, command, reader):
    result = sanitized.run(f"""set -e
        memprof {command.format("r")} -- workload syscalls 2; cp r first
        memprof {command.format("r")} -- no-such-program 2>/dev/null || cmp r first
        memprof {command.format("r")} -- workload syscalls 3; cmp r.old first
        ! cmp -s r first; memprof {reader} r.old --format json""")
    assert result.records()


@pytest.mark.parametrize("command, _", RECORDERS)
def test_text_does_not_replace_a_recording(host, command, _):
    result = host.run(f"""memprof {command.format("r")} -- true; cp r copy
        memprof page-faults -o r -- true; echo $?; cmp r copy""")
    assert result.out == "2\n" and "would overwrite the recording r" in result.notes[-1]


@pytest.mark.parametrize("command, name", [
    *((f"{command.format('out')} -- true", "out") for command, _ in RECORDERS),
    ("llc-hotspot --record out -- true", "out"),
    ("mem-window -o out -- true", "out/window_metrics.jsonl"),
    ("view -o out.html", "out.html"),
    ("mem-window -o run -- true; memprof analyze run -o out --figures none", "out/report.html"),
])
def test_recordings_and_pages_are_private(host, command, name):
    result = host.run(f"""umask 0; mkdir plain sudo
        (cd plain; memprof {command}) >/dev/null
        (cd sudo; export SUDO_UID=65534 SUDO_GID=65533; memprof {command}) >/dev/null
        stat -c '%a %u %g' plain/{name} sudo/{name}""")
    assert result.out.splitlines() == ["600 0 0", "600 65534 65533"]


def test_a_page_that_was_public_becomes_private(anyone):
    assert anyone.run("echo >a.html; memprof view -o a.html; stat -c %a a.html").out == "600\n"


def attached(page):
    return gzip.decompress(base64.b64decode(
        re.search(r'application/gzip">"r"\n(.*)</script>', page)[1])).decode()


def test_a_page_has_arguments_only_if_asked(anyone):
    result = anyone.run("""memprof heap --save r -o /dev/null -- heaps mallocs 10 --password=hunter2
        memprof view r; part asked; memprof view r --show-arguments""")
    assert '"heaps"' in attached(result.part()) and "hunter2" not in attached(result.part())
    assert "--password=hunter2" in attached(result.part("asked"))


def test_a_page_has_only_the_lines_of_a_log_that_it_shows(sanitized):
    result = sanitized.run(r"""printf '%s\r\n' 'APP(7):2026-03-02-09:15:07.120.045 token=hunter2' \
        '[KernelTrace] Start model tracing.' 'hunter2' '[MEM]x' >r; printf hunter2 >>r
        memprof view r""")
    assert [line.strip() for line in attached(result.out).splitlines()] == [
        "2026-03-02-09:15:07.120.045", "[KernelTrace] Start model tracing.", "", "[MEM]x", ""]


@pytest.mark.parametrize("user, nr_records", [(THEIRS, 0), ("", 5)])
@pytest.mark.parametrize("address", ["{port}", "unix:socket"])
def test_a_local_listener_serves_only_its_user(sanitized, free_port, address, user, nr_records):
    address = address.format(port=free_port)
    result = sanitized.run(f"""hold stacks gated 5
        attach memprof trace -e '{LSEEK}//push={address}/' -p $target -o /dev/null 2>notes
        sender=$profiler
        attach {user} memprof trace -e '*//pull={address}/' --format json >rows 2>>notes
        eventually sh -c 'grep -q "another user" notes ||
            ss -Htxp state established | grep -q "pid='$sender',"'
        sleep 0.3; release; await_ready; release; wait $sender
        has_all() {{ [ $(wc -l <rows) -ge {nr_records} ]; }}
        {"eventually has_all" if nr_records else "sleep 0.3"}; interrupt; cat rows; cat notes >&2
        test ! -e socket""")
    assert len(result.records()) == nr_records


def test_a_local_listener_takes_records_only_from_its_user(host, free_port):
    # A wildcard address is on every interface, so this one has only its own loopback.
    result = host.run(f"""cat >inside <<'END'
        ip link set lo up
        memprof trace -e '*//pull=0.0.0.0:{free_port}/' -N 3 --format json --duration 60 &
        for i in $(seq 600); do ss -Hltn | grep -q :{free_port} && break; sleep 0.05; done
        for user in '{THEIRS}:2' ':3'; do
            memprof trace -e {LSEEK} --record - -- workload syscalls ${{user#*:}} >stream
            ${{user%:*}} bash -c 'cat stream - >/dev/tcp/127.0.0.1/{free_port}' < <(sleep 1)
        done
        wait
END
        unshare --net bash inside""")
    assert [record["offset"] for record in result.records()] == [0, 1, 2]
    assert "another user" in result.err
