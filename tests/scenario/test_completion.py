"""What is made from the descriptors: completion in real shells, help, and the man pages."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from machines import TESTS, TIMEOUT_S, eventually

CHECKOUT = TESTS.parent
PACKAGING = CHECKOUT / "core" / "packaging"

# Ctrl-T saves the line as it stands, and clears it.
START_UP = {
    "bash": f"""
        . /usr/share/bash-completion/bash_completion; . {PACKAGING}/completion.bash
        save() {{ printf '%s\\n' "$READLINE_LINE" >>lines; READLINE_LINE=; }}
        bind -x '"\\C-t": save'; PS1='ready> '""",
    "zsh": f"""
        mkdir functions; cp {PACKAGING}/completion.zsh functions/_memprof
        fpath=($PWD/functions $fpath); autoload compinit; compinit -u -D; bindkey -e
        save() {{ print -r -- $BUFFER >>lines; BUFFER=; }}
        zle -N save; bindkey '^T' save; PS1='ready> '""",
}
SHELLS = {"bash": ["bash", "--noprofile", "--rcfile", ".zshrc", "-i"], "zsh": ["zsh", "-d", "-i"]}

# Tab is pressed at the "|", and adds what follows it.
LINES = [
    "memprof mem-w|indow", "memprof help llc|-hotspot", "memprof --vers|ion",
    "memprof heap --lea|ks", "memprof heap --leaks --form|at", "memprof trace --format js|on",
    "memprof trace --format=c|sv", "memprof llc-hotspot --by cach|eline",
    "memprof trace --user-callchain=|dwarf", "memprof heap --load some|.heap",
    "memprof heap --load=some|.heap", "memprof view some|.heap", "memprof trace -go some|.heap",
    r"memprof view two|\ words", "memprof trace --symfs s|ub/", "pt_flame --only|-stacks",
    "memprof mem-window --filter major_f|aults", "memprof trace -e task-cl|ock",
    "memprof trace -e cpu-clock,mem-w|indow", "memprof trace -e kret|probe:",
    "memprof heap --leaks -- pt_fl|ame", "memprof heap -p1 -- memprof doc|tor",
    "memprof heap --comm needle-in|-hay", "memprof heap -p 1,{pid}|",
    "memprof --plugin mapp|ed.so", "memprof --plugin mapped.so mapp|ed",
    "memprof --plugin mapped.so mapped --mi|n",
    "memprof analyze --metric minor_faults,maj|or_faults", "memprof validate stab|ility",
    "memprof validate overhead stab|ility", "memprof validate overhead stability --dur|ation",
    "memprof dataset collect --programs some|.heap", "memprof dataset pairs --co|st",
    # Nothing: these are refused, or no shell could be trusted with the name.
    "memprof pt-flame --inter|", "memprof mem-window --call-g|", "memprof view --dura|",
    "memprof heap --comm needle-o|", "memprof nonesuch --|",
    "memprof validate overhead --dur|", "memprof $(touch harm) --|",
]
AS_ROOT = ["memprof trace -e syscal|ls:", "memprof trace -e syscalls:sys_enter_munm|ap",
           "memprof trace -e cs,sched:sched_switc|h", "memprof list sched:sched_switc|h"]


def type_into(shell, folder, programs, keys):
    """Returns all that the terminal showed."""
    (folder / ".zshrc").write_text(START_UP[shell])
    terminal, line = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", *SHELLS[shell]], cwd=folder, stdin=line, stdout=line, stderr=line,
        env={"PATH": f"{programs}:{folder}/bin:/usr/bin:/bin", "HOME": folder, "TERM": "vt100"})
    os.close(line)
    shown = b""
    try:
        for awaited, answer in ((b"ready> ", keys + "echo all''done\n"), (b"alldone", "")):
            while awaited not in shown:
                assert select.select([terminal], [], [], TIMEOUT_S)[0], shown
                shown += os.read(terminal, 65536)
            os.write(terminal, answer.encode())
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
    return shown.decode()


@pytest.fixture
def needles(tmp_path):
    """Two processes, of which one has a name that a shell would run."""
    processes = []
    for name in ("needle-in-hay", "needle-o$(id)"):
        (tmp_path / name).symlink_to("/bin/sleep")
        processes.append(subprocess.Popen([tmp_path / name, "600"]))
        # Popen() returns during the exec, before the kernel has renamed the process.
        eventually(lambda: Path(f"/proc/{processes[-1].pid}/comm").read_text() == f"{name}\n")
    yield processes
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.slow
def test_tab_completes(anyone, tmp_path, needles, shell):
    for folder in ("bin", "sub"):
        (tmp_path / folder).mkdir()
    for file in ("some.heap", "two words"):
        (tmp_path / file).touch()
    (tmp_path / "bin" / "pt_flame").symlink_to(f"{anyone.programs}/memprof")
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{CHECKOUT}/include",
                    CHECKOUT / "plugins/example.c", "-o", tmp_path / "mapped.so"], check=True)
    cases = [line.format(pid=needles[0].pid).split("|")
             for line in LINES + (AS_ROOT if os.geteuid() == 0 else [])]
    keys = "".join(f"{typed}\t\x14" for typed, _ in cases)
    shown = type_into(shell, tmp_path, anyone.programs, keys)
    lines = (tmp_path / "lines").read_text().splitlines()
    assert [line.rstrip() for line in lines] == list(map("".join, cases)), shown
    assert not (tmp_path / "harm").exists()


def test_an_id_comes_with_its_name(anyone, needles):
    out = anyone.run("memprof --complete heap -p ''").out
    assert f"\n{needles[0].pid}\tneedle-in-hay\n" in out


def offered(anyone, words):
    return re.findall(r"^(\S+)\t", anyone.run(f"memprof --complete {words}").out, re.M)


def test_a_verb_has_its_own_options(anyone, tmp_path):
    (tmp_path / "pet.c").write_text(r"""
        #include <memprof/profiler.h>
        static const struct mp_option options[] = {
            { "loud", .help = ".a \\fB 'quoted'" }, { "fast", .help = "Quickly" }, { 0 } };
        static const struct mp_verb verbs[] = {
            { "bark", "Make noise", "FILE", "loud" }, { "run", "Move" }, { 0 } };
        static int pet_main(const struct mp_command *command) { return 0; }
        static const struct mp_profiler pet = { MP_INTERFACE_VERSION, 0, "pet", .main = pet_main,
            .summary = "A pet", .options = options, .max_operands = 2, .verbs = verbs };
        MP_REGISTER(pet);""")
    plugin = f"--plugin {tmp_path}/pet.so"
    result = anyone.run(f"""cc -shared -fPIC -I{CHECKOUT}/include {tmp_path}/pet.c -o {plugin[9:]}
        memprof {plugin} pet -h; part bark; memprof {plugin} help pet bark
        part page; memprof {plugin} --man pages && man -l pages/memprof-pet.1""")
    assert offered(anyone, f"{plugin} pet ''") == ["bark", "run"]
    assert offered(anyone, f"{plugin} pet bark --") == ["--help", "--plugin", "--loud"]
    assert "--fast" in offered(anyone, f"{plugin} pet run --")
    assert re.search(r"^  bark +Make noise$", result.part(), re.M) and "--fast" in result.part()
    assert "pet bark FILE" in result.part("bark") and "--fast" not in result.part("bark")
    assert "Make noise.  Options: --loud." in result.part("page")
    assert ".a \\fB 'quoted'" in result.part("page")


# What each command needs, and the options that it refuses only with that, or only without Intel PT.
NEEDS = {"bp-watch": "0x1000", "expr": "-e cs 1", "multi-trace": "-e cs -e faults",
         "snapshot": "-i 100", "stat": "-e cs", "top": "-e cs", "trace": "-e cs"}
REFUSED_HERE = {"heap": {"--record", "--cpus"}, "pt-flame": {"--cpus", "--overwrite"},
                "snapshot": {"--interval"},  # NEEDS gives it already
                **dict.fromkeys(["trace", "expr", "page-faults"], {"--interval"})}
COMMON = {"--cpus": "0", "--interval": "100", "--overwrite": "", "--call-graph": "",
          "--flame-graph": "f.svg", "--record": "r.data", "--exit-N": "1", "--format": "json"}


@pytest.mark.slow
def test_no_common_option_is_offered_and_refused(host):
    script = []
    for command in offered(host, "''"):
        options = set(offered(host, f"{command} --")) - REFUSED_HERE.get(command, set())
        if "--explain" in options:
            script += [f"memprof {command} {NEEDS.get(command, '')} {option} {COMMON[option]} "
                       f"--explain -- true >/dev/null || echo {command} {option}"
                       for option in options & set(COMMON)]
    assert len(script) > 80
    assert host.run("\n".join(script)).out == ""


def test_the_pages_have_what_help_has(anyone, tmp_path):
    commands = offered(anyone, "''")
    result = anyone.run(f"""memprof --man {tmp_path}; cd {tmp_path}
        groff -man -Tutf8 -P-cbou -ww memprof.1
        for command in {" ".join(commands)}; do
            part $command; groff -man -Tutf8 -P-cbou -ww -rLL=999n memprof-$command.1
            part "help $command"; memprof $command --help
        done""")
    assert result.err == ""
    assert "mem-window" in commands
    for command in commands:
        assert re.search(rf"^ +{command}\b", result.part(), re.M)
        page, help = result.part(command), result.part(f"help {command}")
        for text in re.findall(r"--[a-z][\w-]*", help) + re.findall(r"^  (memprof .*)", help, re.M):
            assert text in page or text == "--help"
