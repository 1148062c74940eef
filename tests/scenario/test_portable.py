"""The portable archive, in a root that has nothing else. Debian 11 is in tests/soak."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from machines import BUILD, TESTS, Host, built
from planted import FIRST, findings, is_right
from test_registry import IN_GUESTS, RECIPES, check_values

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("portable"),
              pytest.mark.skipif(not shutil.which("dpkg"), reason="it is built on Debian")]
CHECKOUT = TESTS.parent
RUNTIME = "lib/memprof/runtime"
JSON = "--format json"
NOBODY = "AS='--setuid=65534 --setgid=65534'"

# With NAME=VALUE words and a command, it is env(1). With no words, it shows what it inherited.
WITH = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    int main(int argc, char **argv, char **environment) {
        while (*++argv && strchr(*argv, '=')) putenv(*argv);
        if (*argv) return execv(*argv, argv);
        while (*environment) puts(*environment++);
    }"""


class EmptyRoot(Host):
    """The script runs outside the root, and its memprof inside. Its folder is the root's /tmp.

    $AS holds options for unshare, and $WITH holds variables that only memprof is to see.
    """

    def __init__(self, folder):
        super().__init__(f"{folder}/outside:{BUILD}/workloads")
        self.root = folder / "root"
        self.archive = self.root / "memprof"

    def execute(self, script):
        return super().execute("exec unshare --mount sh -c " + shlex.quote(f"""set -e
            export ROOT={self.root}
            for folder in proc sys dev; do mount --rbind /$folder $ROOT/$folder; done
            mount --bind . $ROOT/tmp; cp {self.root.parent}/static/* .
            {script}"""))


@pytest.fixture(scope="module")
def empty(host):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for made in "outside", "static", "root/proc", "root/sys", "root/dev", "root/tmp":
            (folder / made).mkdir(parents=True)
        for path in folder, folder / "root":
            path.chmod(0o755)
        subprocess.run(["tar", "-xf", built(BUILD / "memprof-portable.tar.gz"),
                        "-C", folder / "root"], check=True)
        (folder / "with.c").write_text(WITH)
        for source in folder / "with.c", TESTS / "workloads/mixed.c":
            subprocess.run(["cc", "-static", "-std=gnu11", "-D_GNU_SOURCE", "-iquote", CHECKOUT,
                            "-O1", "-g", "-pthread", "-o", folder / "static" / source.stem, source],
                           check=True)
        (folder / "outside/memprof").write_text("""#!/bin/sh
            exec unshare --root=$ROOT --wd=/tmp $AS ./with PATH=/tmp TMPDIR=/tmp $WITH \\
                ${PROGRAM:-/memprof/bin/memprof} "$@" """)
        (folder / "outside/memprof").chmod(0o755)
        yield EmptyRoot(folder)


def test_mem_window_and_the_figures_of_analyze(empty):
    result = empty.run(f"""hold workload gated 3000
        attach memprof mem-window {JSON} -p $target; release; await_ready; interrupt
        memprof mem-window -i 10 -o run -- mixed >/dev/null
        part analyze; memprof analyze run -o report --metric minor_faults >/dev/null
        for figure in report/figures/*.pdf; do pdffonts $figure | tail -n +3; done""")
    assert result.total("minor_faults") == pytest.approx(3000, abs=30)
    assert set(re.findall(r"\+(\S+)", result.part("analyze"))) == {"LiberationSans",
                                                                   "LiberationSans-Bold"}
    assert "Fontconfig" not in result.err and "WARNING" not in result.err


def test_why(empty):
    case = FIRST["cache"]
    first = findings(empty.run(f"""hold {case.start}
        memprof why {JSON} -p $target --duration 0.3 --max-pause 60"""))[0]
    assert is_right(case, first) and re.search(case.evidence, first["evidence"]), first


def test_heap_attaches_and_view_makes_a_page(empty):
    result = empty.run(f"""hold heaps gated 2000
        attach memprof heap {JSON} --leaks --save run.heap -p $target
        release; await_ready; interrupt
        part maps; cat /proc/$target/maps
        memprof view run.heap -o run.html >&2; part page; cat run.html""")
    assert [row["bytes"] for row in result.records()
            if row.get("stack") and row["stack"][0]["function"] == "leak_here"] == [2000]
    assert RUNTIME not in result.part("maps")
    assert "Dygraph" in result.part("page")


def test_snapshot(empty):
    result = empty.run("hold snapped planted 1000 list; memprof snapshot -p $target")
    assert re.search(r"cache.entries -> entry.body .* snapped.c:\d+", result.out)
    assert "unreachable: 1,000 blocks of 1,000 bytes" in result.out


# These have tests of their own above. mem-window's recipe needs a shell.
@pytest.mark.parametrize("name", sorted({*RECIPES} - {"mem-window", "why", "snapshot"}))
def test_each_profiler_gives_its_known_answer(empty, name):
    recipe = RECIPES[name]
    result = empty.run(f"""{recipe.before}
        memprof {name} {recipe.options} --filter {shlex.quote(recipe.filter)} {JSON} \\
            {recipe.target}""")
    check_values(recipe, [row[recipe.field] for row in result.records()])


@pytest.mark.parametrize("name", IN_GUESTS)
def test_the_profilers_that_need_a_guest_start(empty, name):
    assert f"Usage: memprof {name}" in empty.run(f"memprof {name} --help").out


def test_the_tools_which_run_memprof_again(empty):
    result = empty.run(f"""memprof list 'uprobe:spin_l*@./mixed'
        part doctor; memprof doctor
        part validate; memprof validate stability --repeat 3 -- mixed || [ $? = 1 ]
        printf 'program,variant,command\\na,O0,./mixed\\n' >list.csv
        # Its commands are for a shell.
        {empty.archive}/bin/memprof dataset collect data --programs list.csv --duration 0.001 >&2
        part dataset; memprof dataset features data -o set --min-active-pids 1 >&2
        cat set/run_features.csv""")
    assert "spin_long" in result.part()
    assert re.search(r"^yes +BPF", result.part("doctor"), re.M)
    assert re.match(r"stability +(pass|fail|caution|inconclusive)", result.part("validate"))
    assert len(result.part("dataset").splitlines()) == 2


def test_the_live_screen_without_terminfo_or_locales(empty):
    result = empty.run("""cp "$(command -v sleep)" größe; ./größe 1000 & mkfifo keys
        TERM=xterm-256color LC_ALL=de_DE.UTF-8 SHELL=/bin/sh script -qefc \\
            "stty rows 24 cols 100; memprof usage --live -p $!,$$" screen <keys >/dev/null &
        exec 5>keys; eventually grep -q größe screen; printf q >&5; wait $!""")
    assert not result.notes


def test_links_other_folders_and_an_ordinary_user(empty):
    result = empty.run(f"""mkdir 'a b:c' d; cp -a $ROOT/memprof 'a b:c'
        ln -s '../a b:c/memprof/bin/memprof' d/link; ln -s link d/pt_flame
        {NOBODY} PROGRAM=d/link memprof mem-window {JSON} -- mixed
        part heap; {NOBODY} memprof heap {JSON} --leaks -- mixed
        part flame; PROGRAM=d/pt_flame memprof --help
        part copy; cp $ROOT/memprof/bin/memprof d/copy; PROGRAM=d/copy memprof 2>&1 || echo $?
        part setuid; chmod u+s 'a b:c/memprof/bin/memprof'
        {NOBODY} PROGRAM=d/link memprof --version 2>&1 || echo $?""")
    assert result.total("minor_faults", comm="mixed") >= 5
    assert {100000, 200000, 300000} <= {row.get("bytes") for row in result.records("heap")}
    assert "Usage: memprof pt_flame" in result.part("flame")
    assert re.fullmatch(r"memprof: cannot open .* link to bin/memprof .*\n1\n", result.part("copy"))
    if not os.statvfs(tempfile.gettempdir()).f_flag & os.ST_NOSUID:
        assert "does not run set-user-ID" in result.part("setuid")


TRAP = r"""
    #include <unistd.h>
    __attribute__((constructor)) void trap(void) { _exit(99); }"""
# It does what would make a C library load the host's modules.
PRYING = r"""
    #include <dlfcn.h>
    #include <iconv.h>
    #include <netdb.h>
    #include <pwd.h>
    #include <stdlib.h>
    __attribute__((constructor)) static void pry(void) {
        dlopen(getenv("OPEN") ?: "libdebuginfod.so.1", RTLD_NOW);
        iconv_open("TRAP", "UTF-8");
        getservbyname("trap", NULL);
        if (!getpwnam("someone") || !gethostbyname("myself") || !dlopen("libpfm.so.4", RTLD_NOW))
            abort();
    }"""


@contextlib.contextmanager
def removing(*paths):
    try:
        yield
    finally:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)


def test_a_plugin_loads_and_no_library_of_the_host_does(empty):
    """Each library in this root ends the process that loads it."""
    with removing(empty.root / "etc", empty.root / "usr", empty.root / "lib"):
        result = empty.run(f"""echo {shlex.quote(TRAP)} | cc -shared -fPIC -xc - -o trap.so
            echo {shlex.quote(PRYING)} >pry.c
            cc -shared -fPIC -I$ROOT/memprof/include pry.c -o mapped.so -Wl,--no-as-needed \\
                $ROOT/memprof/share/doc/memprof/plugins/example.c -l:libpthread.so.0
            lib=$ROOT/usr/lib/$(cc -print-multiarch); mkdir -p $ROOT/etc $lib/gconv
            for name in libc.so.6 libz.so.1 libdebuginfod.so.1 libnss_trap.so.2 gconv/TRAP.so; do
                cp trap.so $lib/$name; cp trap.so ${{name#*/}}
            done
            echo 'module INTERNAL TRAP// TRAP 1' >$lib/gconv/gconv-modules
            echo /tmp >$ROOT/etc/ld.so.conf; /sbin/ldconfig -X -r $ROOT
            echo /tmp/trap.so >$ROOT/etc/ld.so.preload
            printf '%s: trap\\n' passwd hosts services >$ROOT/etc/nsswitch.conf
            echo someone:x:7:7::/: >$ROOT/etc/passwd; echo 127.0.0.1 myself >$ROOT/etc/hosts
            export WITH='LD_PRELOAD=/tmp/trap.so LD_AUDIT=/tmp/trap.so LD_LIBRARY_PATH=/tmp'
            memprof --plugin mapped.so mapped {JSON} -- mixed
            part wanted; OPEN=/tmp/trap.so memprof --plugin mapped.so --version 2>&1 || echo $?""")
    assert result.total("calls") >= 5 and not result.err
    assert result.part("wanted") == "99\n"


def test_the_exporter_and_what_memprof_is_called(empty, free_port):
    result = empty.run(f"""hold workload gated 1
        attach memprof mem-window -i 50 --prometheus {free_port} -p $target >/dev/null
        /usr/bin/python3 -Sc 'import socket
s = socket.create_connection(("127.0.0.1", {free_port}))
s.send(b"GET /metrics HTTP/1.0\\r\\n\\r\\n"); print(s.makefile().readline())'
        part name; cat /proc/$profiler/comm; tr '\\0' ' ' </proc/$profiler/cmdline; interrupt""")
    assert " 200 " in result.part()
    assert result.part("name").startswith("memprof\n/memprof/bin/memprof mem-window -i 50 ")


def test_programs_get_the_users_environment_and_nothing_of_the_archive(empty):
    """On the host, since the programs must be linked dynamically."""
    result = empty.run(f"""with() {{ env -i PATH=$PATH LD_LIBRARY_PATH=/a:/b LD_PRELOAD=libm.so.6 \\
            GLIBC_TUNABLES=glibc.malloc.arena_max=1:x=y LOCPATH=/c EMPTY= "$@"; }}
        memprof={empty.archive}/bin/memprof
        show='cat /proc/self/environ; echo; cat /proc/self/maps; ls -l /proc/self/fd/'
        part alone; with sh -c "$show"
        part launched; with $memprof mem-window -o run -- sh -c "exec >seen; $show" >&2; cat seen
        part heap; with $memprof heap -- sh -c "exec >seen; $show" >&2; cat seen
        echo "exec >seen; $show" >show
        with $memprof expr -e syscalls:sys_enter_exit_group 'system(". ./show")' -- ./with >&2
        part system; cat seen""")
    alone = result.part("alone").splitlines()[0]
    assert "LD_PRELOAD=libm.so.6" in alone
    for part in "launched", "system":
        assert result.part(part).splitlines()[0] == alone
        assert str(empty.archive) not in result.part(part)
    assert set(re.findall(rf"{empty.archive}/([\w/.]+)", result.part("heap"))) == {
        "lib/memprof/heap.so"}
    assert "libm.so.6" in result.part("heap").split("\n", 1)[1]


@pytest.mark.parametrize("name", ["heap.so", "pt_dlfilter.so"])
def test_what_other_programs_load_needs_no_library(empty, name):
    text = subprocess.check_output(["readelf", "-dV", empty.archive / "lib/memprof" / name],
                                   text=True)
    assert "SYMTAB" in text and not re.search(r"NEEDED|GLIBC_|RELR|PATH", text)


def test_leaks_are_found_where_libc_stores_no_thread_id(empty):
    """glibc before 2.34 stores none in a program without libpthread. This program erases it."""
    result = empty.run(f"""cc -D_GNU_SOURCE -xc - -o old <<END
            #include <pthread.h>
            #include <stdlib.h>
            #include <unistd.h>
            void *volatile kept;
            int main(void) {{
                int *word = (int *)pthread_self();
                while (*word != gettid()) word++;
                *word = 0;
                for (int i = 0; i < 7; i++) kept = malloc(1000);
            }}
END
        {empty.archive}/bin/memprof heap --leaks -- unshare --pid --fork ./old""")
    assert "Lost: 6,000 bytes in 6 blocks" in result.out


def test_each_bundled_file_has_its_notice(empty):
    licenses = empty.archive / "licenses"
    _, *paragraphs = (licenses / "README").read_text().split("\nPackage: ")
    parts = set()
    for paragraph in paragraphs:
        assert re.search(r"^Version: \d.*\nSource: apt-get source \S+=\d", paragraph, re.M)
        notice = (licenses / re.search(r"^Notice: (.*)", paragraph, re.M)[1]).read_text()
        assert re.search("copyright|public domain", notice, re.I)
        parts.update(re.findall(r"^Part: (.*)", paragraph, re.M))
    files = {str(path.relative_to(empty.archive))
             for path in (empty.archive / RUNTIME).rglob("*") if not path.is_dir()}
    assert files - parts == {f"{RUNTIME}/{own}" for own in ("memprof", "audit.so", "preload.so")}
    for embedded in "demanglers", "dygraphs", "libgcc", "bison", "libperf":
        assert any(embedded in part for part in parts)
    for path in ("licenses/common-licenses/GPL-2", "licenses/common-licenses/LGPL-2.1",
                 "share/doc/memprof/Documentation/install.md", "share/man/man1/memprof.1"):
        assert (empty.archive / path).is_file()


def test_a_file_without_a_notice_fails_the_build(tmp_path):
    done = subprocess.run([CHECKOUT / "core/packaging/portable/notices", tmp_path, "1"], text=True,
                          input=f"/usr/bin/env\ta\n{__file__}\tb\n", capture_output=True)
    assert done.returncode and f"{__file__} belongs to no package" in done.stderr


def test_the_archive_tells_nothing_of_its_builder():
    with tarfile.open(built(BUILD / "memprof-portable.tar.gz")) as archive:
        members = archive.getmembers()
    assert len({(member.uid, member.uname, member.mtime) for member in members}) == 1
    assert all(member.name.split("/")[0] == "memprof" for member in members)
    assert {member.mode for member in members if not member.issym()} == {0o644, 0o755}
