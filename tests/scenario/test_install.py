"""memprof as a stranger gets it: from the package, and from a clone."""

import filecmp
import functools
import math
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from machines import BUILD, SANITIZED, TESTS, json_lines

CHECKOUT = TESTS.parent
NOBODY = 65534
# An outer make must not hand its variables or its job server to those that run here.
ENVIRONMENT = {name: value for name, value in os.environ.items()
               if name in ("PATH", "LINUX_SOURCE", "TMPDIR")}

USE = """set -e
    memprof mem-window --format json -- ./heaps mallocs 5000 >windows
    memprof heap --leaks --format json --save run.heap -- ./heaps mallocs 5000 >leaks
    memprof view run.heap -o run.html
    memprof mem-window -i 10 -o run -- ./heaps mallocs 5000 >/dev/null
    memprof analyze run -o report >/dev/null 2>notes
    pt_flame --help >flame
"""


def run(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, env=ENVIRONMENT, timeout=900,
                          **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout


def check_use(folder):
    assert re.search(r'"minor_faults": ?[1-9]', (folder / "windows").read_text())
    assert [(row["stack"][0]["function"], row["fields"]["bytes"])
            for row in json_lines((folder / "leaks").read_text())] == [("leak_here", 5000)]
    assert "Dygraph" in (folder / "run.html").read_text()
    assert "Usage: memprof pt_flame" in (folder / "flame").read_text()


def names_in(relations):
    """For each comma-separated relation, the packages that would satisfy it."""
    return [re.findall(r"(?:^|\|) *([^ :(|]+)", relation)
            for relation in relations.split(",") if relation.strip()]


def with_dependencies(relations):
    """Installed packages that satisfy the relations, and all that those depend on."""
    architectures = ("all", run("dpkg", "--print-architecture").strip())
    installed = {}
    for line in run("dpkg-query", "-W", "-f", "${db:Status-Status}\t${Architecture}\t"
                    "${Package}\t${Provides}\t${Pre-Depends},${Depends}\n").splitlines():
        status, architecture, name, provides, depends = line.split("\t")
        if status == "installed" and architecture in architectures:
            installed[name] = f"{name}:{architecture}", depends
            for alias, in names_in(provides):
                installed.setdefault(alias, installed[name])
    chosen, wanted = set(), names_in(relations)
    while wanted:
        name, depends = next(installed[name] for name in wanted.pop() if name in installed)
        if name not in chosen:
            chosen.add(name)
            wanted += names_in(depends)
    return sorted(chosen)


def make_root(root, packages):
    """Those packages alone, copied from this machine: stricter and faster than debootstrap."""
    for folder in ("usr/bin", "usr/lib", "usr/lib64", "usr/sbin", "proc", "sys", "dev", "tmp",
                   "var/lib/dpkg/info", "var/lib/dpkg/updates"):
        (root / folder).mkdir(parents=True)
    for link in ("bin", "lib", "lib64", "sbin"):
        (root / link).symlink_to(f"usr/{link}")
    # Were dpkg not told who else owns /lib, it would remove that link along with memprof.
    lists = [path for package in packages for name in (package, package.partition(":")[0])
             for path in Path("/var/lib/dpkg/info").glob(f"{name}.list")]
    shutil.copy("/var/lib/dpkg/info/format", root / "var/lib/dpkg/info")
    for path in [*map(str, lists), *run("dpkg-query", "-L", *packages).splitlines()]:
        if path.startswith("/") and os.path.isfile(path) and not path.startswith("/usr/share/"):
            copy = root / path[1:]
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(copy):
                shutil.copy(path, copy, follow_symlinks=False)
    (root / "var/lib/dpkg/status").write_text(run("dpkg-query", "-s", *packages))


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="the package is for Debian")
@pytest.mark.slow
def test_the_package_in_a_clean_root(host, tmp_path):
    run("make", "-o", "all", "deb", f"DEB_FOLDER={tmp_path}", cwd=CHECKOUT)
    package, = tmp_path.glob("memprof_*.deb")
    depends, recommends = (run("dpkg-deb", "-f", package, field).strip()
                           for field in ("Depends", "Recommends"))
    assert all(name in recommends and name not in depends
               for name in ("libcairo2", "libmicrohttpd12"))
    root = tmp_path / "root"
    make_root(root, with_dependencies(depends))
    # The package's scripts may count on a shell and on rm, which every Debian has.
    shutil.copy("/bin/sh", root / "bin")
    shutil.copy("/bin/rm", root / "bin")
    # The machine's own dpkg may be set to leave documents out.
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--path-include=*"]
    run(*dpkg, "--install", package)
    for path in ("usr/share/man/man1/memprof-heap.1.gz", "usr/share/man/man1/pt_flame.1.gz",
                 "usr/share/zsh/vendor-completions/_memprof", "lib/systemd/system/memprof.service",
                 "usr/share/bash-completion/completions/memprof", "etc/default/memprof",
                 "lib/systemd/system/memprof-oom@.service",
                 "usr/share/doc/memprof/Documentation/heap.md"):
        assert (root / path).is_file()
    assert sorted(os.listdir(root / "usr/lib/memprof")) == sorted(
        [*os.listdir(BUILD / "lib/memprof"), "plugins"])
    assert not (root / "etc/systemd").exists()

    shutil.copy(BUILD / "workloads/heaps", root / "tmp")
    run("unshare", "--mount", "sh", "-ec", """
        for folder in proc sys dev; do mount --rbind /$folder "$1/$folder"; done
        exec chroot "$1" /bin/sh -c "cd /tmp; $2" """, "sh", root, USE)
    check_use(root / "tmp")
    assert "cairo" in (root / "tmp/notes").read_text(), "without Recommends, a note says so"

    run(*dpkg, "--purge", "memprof")
    assert not list(root.rglob("*memprof*"))


@pytest.fixture
def home():
    """A folder of an ordinary user's, who has no way into pytest's."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def reuse_objects(clone):
    """Gives the clone the objects whose sources and headers it has too, byte for byte.

    The clone still compiles every source that needs a generated file. The objects are the sanitized
    ones, since LTO would compile the plain ones again. Returns the flags that link them.
    """
    flags = ""

    @functools.cache
    def changed_at(name):
        ours, theirs = CHECKOUT / name, clone / name
        is_same = ours.exists() and theirs.exists() and filecmp.cmp(ours, theirs, shallow=False)
        return ours.stat().st_mtime if is_same else math.inf

    for path in (SANITIZED / "objects").rglob("*.o"):
        if path.name.endswith(".bpf.o") or not path.with_suffix(".d").exists():
            continue
        inputs = re.split(r"(?<!\\)\n", path.with_suffix(".d").read_text())[0].split()[1:]
        if all(changed_at(name) <= path.stat().st_mtime for name in ["Makefile", *inputs]
               if not name.startswith(("\\", "/usr/", "build/linux/"))):
            copy = clone / "build" / path.relative_to(SANITIZED)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            flags = "-fsanitize=address,undefined"
    return flags


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is no git checkout")
@pytest.mark.slow
def test_a_clone_built_and_installed_by_an_ordinary_user(host, home):
    clone, stage, moved = home / "clone", home / "the stage", home / "moved[1]"
    run("git", "clone", "--quiet", "--depth=1", CHECKOUT.as_uri(), clone)
    # This build has unpacked the whole of Linux's source already, which takes ten seconds.
    source = [f"LINUX_SOURCE={home}/linux.tar.xz"] if (BUILD / "linux").exists() else []
    if source:
        run("tar", "-cf", home / "linux.tar.xz", "-I", "xz -0", "-C", BUILD, "linux/tools",
            "linux/scripts")
    flags = f"CFLAGS=-O0 {reuse_objects(clone)}"
    run("chown", "-R", f"{NOBODY}:{NOBODY}", home)

    def make(*arguments):
        return run("make", flags, "DPKG_DEB_COMPRESSOR_TYPE=none", *source, *arguments,
                   cwd=clone, user=NOBODY, group=NOBODY, extra_groups=[])

    where = f"DESTDIR={stage}", "PREFIX=/opt/r&d"
    make("install", "deb", *where)
    assert list(clone.glob("build/memprof_*.deb"))
    assert run("git", "-c", "safe.directory=*", "status", "--porcelain", cwd=clone,
               user=NOBODY) == ""
    prefix = stage / "opt/r&d"
    unit = (prefix / "lib/systemd/system/memprof.service").read_text()
    assert 'ExecStart="/opt/r&d/bin/memprof" ' in unit and "=-/opt/r&d/etc/default/memprof" in unit
    shutil.copytree(prefix, moved, symlinks=True)
    make("uninstall", *where)
    assert not [path for path in stage.rglob("*") if not path.is_dir()]
    shutil.rmtree(clone)
    shutil.copy(BUILD / "workloads/heaps", home)

    out = run("sh", "-c", f"""PATH={shlex.quote(str(moved))}/bin:$PATH
        export PKG_CONFIG_PATH={shlex.quote(str(moved))}/share/pkgconfig
        {USE}
        eval "cc -shared -fPIC $(pkg-config --cflags memprof) -o mapped.so" \\
            '"$PKG_CONFIG_PATH/../doc/memprof/plugins/example.c"'
        eval "mv mapped.so $(pkg-config --variable=plugindir memprof)"
        memprof mapped --format json -- ./heaps mallocs 1""", cwd=home)
    check_use(home)
    assert list(home.glob("report/figures/*.pdf"))
    assert re.search(r'"calls": ?[1-9]', out)
