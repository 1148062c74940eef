"""Every form of debug and unwind information gives the same functions, lines and inlined frames.

Two answers are known beforehand: the lines that the programs' comments mark, and what
llvm-symbolizer says of each byte of code.
"""

import re
import shutil
import subprocess

import pytest

from machines import BUILD, TESTS, built
from stacks import LSEEK, functions, trace

SOURCES = TESTS / "workloads" / "formats"
MARKS = f"{LSEEK}/(int)fd==-1/"
PERF = "part perf\n" + trace("./app", "--user-callchain=dwarf", MARKS)
HEAP = "part heap; memprof trace -e 'heap/size==4242/' -g --format json -- ./app\n"
SHOP = ["Shelf::fill", "store<Shelf>", "complain", "take_order", "shop::pack", "shop::serve",
        "main"]


def marked(names, pattern):
    lines = {name: (path.name, number) for path in SOURCES.glob(pattern)
             for number, line in enumerate(path.read_text().splitlines(), 1)
             for name in re.findall(r"/[*/] at (\S+)", line)}
    return [(name, *lines[name]) for name in names]


def own_frames(record):
    """Those in the test's sources. The compiler's suffixes, such as .cold, are left out."""
    assert not record["stack_cut"]
    return [(re.sub(r"\.(cold|isra|constprop|llvm|lto_priv).*", "", frame["function"]),
             frame["file"].split("/")[-1], frame["line"])
            for frame in record["stack"] if str(SOURCES) in frame.get("file", "")]


def cxx(compiler, flags="", link="", after=""):
    """'after' changes only how the information is stored, so 'plain' is the reference."""
    return (f"{compiler} -xc++ -g -O2 -fno-exceptions {flags} -c {SOURCES}/shop.cc "
            f"{SOURCES}/orders.cc && {compiler} -g -O2 {flags} {link} shop.o orders.o -o app && "
            f"cp app plain && {after or ':'} || exit\n")


def compressed(kind, file="app"):
    return f"objcopy --compress-debug-sections={kind} {file}"


def packed(tool):
    return f"{tool} -e app -o app.dwp && rm *.dwo"


def dwz(flags):
    return f"cp app other && dwz {flags} -m shared -M $PWD/shared app other && test -s shared"


KEEP_DEBUG = "objcopy --only-keep-debug app app.debug"
LINK_DEBUG = "strip app && objcopy --add-gnu-debuglink=app.debug app"
SECTIONS = "-DWITH_UNUSED -ffunction-sections -Wl,--gc-sections"
DEBUG_FRAME = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
LINKERS = ["bfd", "gold", "lld"]
FORMS = {
    **{f"gcc DWARF {n}": cxx("gcc", f"-gdwarf-{n}") for n in (2, 3, 4, 5)},
    **{f"clang DWARF {n}": cxx("clang", f"-gdwarf-{n}") for n in (2, 4, 5)},
    **{f"{cc} {name}": cxx(cc, flags) for cc in ("gcc", "clang") for name, flags in {
        "64-bit DWARF": "-gdwarf64",
        "type units": "-gdwarf-4 -fdebug-types-section",
        "split 4": "-gdwarf-4 -gsplit-dwarf",
        "split 5 with type units": "-gdwarf-5 -gsplit-dwarf -fdebug-types-section",
        ".debug_frame": DEBUG_FRAME,
    }.items()},
    "clang split within the object file": cxx("clang", "-gsplit-dwarf=single"),
    "gcc -g1": cxx("gcc", "-g0 -g1"),
    "gcc LTO": cxx("gcc", "-flto"),
    "clang LTO": cxx("clang", "-flto", "-fuse-ld=lld"),
    "clang thin LTO": cxx("clang", "-flto=thin", "-fuse-ld=lld"),
    "clang 64-bit .debug_frame": cxx("clang", f"-gdwarf64 {DEBUG_FRAME}"),
    "clang sections for blocks": cxx("clang", "-fbasic-block-sections=all", "-fuse-ld=lld"),
    **{kind: cxx("gcc", after=compressed(kind)) for kind in ("zlib", "zlib-gnu", "zstd")},
    "debug link": cxx("gcc", after=f"{KEEP_DEBUG} && {LINK_DEBUG}"),
    "zstd debug link": cxx(
        "gcc", after=f"{KEEP_DEBUG} && {compressed('zstd', 'app.debug')} && {LINK_DEBUG}"),
    "zstd split": cxx("gcc", "-gsplit-dwarf", after=compressed("zstd", "shop.dwo")),
    "gcc dwp 4": cxx("gcc", "-gdwarf-4 -gsplit-dwarf", after=packed("dwp")),
    # Neither dwp 2.40 nor llvm-dwp 14 can pack gcc's DWARF 5.
    "clang llvm-dwp 4": cxx("clang", "-gdwarf-4 -gsplit-dwarf", after=packed("llvm-dwp")),
    "clang llvm-dwp 5": cxx("clang", "-gdwarf-5 -gsplit-dwarf", after=packed("llvm-dwp")),
    "compressed dwp and debug link": cxx("gcc", "-gdwarf-4 -gsplit-dwarf", after=" && ".join(
        [packed("dwp"), compressed("zlib", "app.dwp"), KEEP_DEBUG, LINK_DEBUG])),
    "dwz": cxx("gcc", after=dwz("")),
    "dwz 5": cxx("gcc", after=dwz("--dwarf-5")),
    "no .debug_aranges": cxx("gcc", after="objcopy -R .debug_aranges app"),
    "no .eh_frame_hdr": cxx("gcc", link="-Wl,--no-eh-frame-hdr"),
    ".debug_frame in a program with gaps": cxx("gcc", DEBUG_FRAME, "-Wl,-z,max-page-size=2097152"),
    "static": cxx("gcc", link="-static"),
    "static-pie": cxx("gcc", link="-static-pie"),
    **{f"gc-sections {ld} {cc} {n}": cxx(cc, f"-gdwarf-{n} {SECTIONS}", f"-fuse-ld={ld}")
       for ld in LINKERS for cc, n in (("gcc", 4), ("clang", 5))},
    **{f"gc-sections {ld} .debug_frame": cxx("gcc", f"{SECTIONS} {DEBUG_FRAME}", f"-fuse-ld={ld}")
       for ld in LINKERS},
    "gc-sections with tombstone -1": cxx("gcc", SECTIONS, "-fuse-ld=lld -Wl,-z,"
                                         "dead-reloc-in-nonalloc=.debug_*=0xffffffffffffffff"),
}


def ask_both(symbols, reference="plain"):
    """For each byte of the functions whose symbols match. 'plain' has the symbols of 'app'."""
    return f"""
        addresses() {{
            nm -S $1 | grep -E ' [tTW] .*({symbols})' | while read -r start size _; do
                seq $((0x$start)) $((0x$start + 0x$size - 1)); done | xargs printf '%#x\\n'
        }}
        part ours; addresses plain | {built(BUILD / "drivers" / "symbolize")} app
        part llvm; addresses {reference} | llvm-symbolizer -e {reference}
        """


def places(text):
    """For each address, the file and line of each frame."""
    return [[re.sub(r".*/|(?<=\d):\d+$", "", place) for place in answer.splitlines()[1::2]]
            for answer in text.strip().split("\n\n")]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_c_and_cxx(host, form):
    has_heap = not form.startswith("static")
    # llvm-symbolizer 14 takes the lines of discarded code, and misses inlined calls in some .dwo
    # files. So it gets the same code without those.
    script, reference = FORMS[form] + PERF + HEAP * has_heap, "plain"
    if re.search("gc-sections|split-dwarf", FORMS[form]):
        build = FORMS[form].split(" && cp app plain")[0]
        simple = re.sub("-gsplit-dwarf(=single)?|-DWITH_UNUSED", "", build)
        script += f"mkdir simple; (cd simple; {simple})"
        reference = "simple/app"
    result = host.run(script + ask_both(r"serve|take_order|complain|_twin|\bmain$", reference))
    expected = marked(SHOP, "*.cc")
    if form == "gcc -g1":  # which describes no namespaces
        expected[4] = ("pack", *expected[4][1:])
    for part in ["perf"] + ["heap"] * has_heap:
        assert own_frames(result.records(part)[0]) == expected, part
    ours = places(result.part("ours"))
    assert len(ours) > 100 and ours == places(result.part("llvm"))
    assert not result.notes


@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_merged_functions_have_a_name_and_a_line_that_belong_together(host, compiler, linker):
    link = f"-no-pie -fuse-ld={linker} -Wl,--icf=all"
    result = host.run(cxx(compiler, "-fno-pie -ffunction-sections", link) +
                      ask_both("_twin") + "part starts; nm app | grep _twin | cut -c-16 | uniq")
    assert len(result.part("starts").split()) == 1
    for name, place in (answer.split("\n") for answer in result.part("ours").strip().split("\n\n")):
        path, line = place.split(":")
        with open(path) as source:
            assert f" {name}(" in "".join(source.readlines()[int(line) - 4:int(line)])
    assert len(result.notes) == 1 and "merged identical functions" in result.notes[0]


def test_a_debug_file_is_matched_by_all_of_a_long_build_id(host):
    """mold's --build-id=sha256 gives 32 bytes. The other build differs only in the last."""
    name_main = f"echo $main | {built(BUILD / 'drivers' / 'symbolize')} app"
    result = host.run(f"""
        echo 'int main(void) {{ return 0; }}' >app.c
        gcc -g app.c -o app -Wl,--build-id=0x{"ab" * 32}
        gcc -g app.c -o other -Wl,--build-id=0x{"ab" * 31}cd
        main=$(nm app | grep ' main$' | cut -c-16)
        {KEEP_DEBUG} && {LINK_DEBUG}
        part same; {name_main}
        part other; objcopy --only-keep-debug other app.debug; {name_main}
        """)
    assert places(result.part("same")) == [["app.c:1"]]
    assert places(result.part("other")) == [["??:0"]]


def test_gold_leaves_discarded_functions_at_their_offsets(host):
    """The whole .text of a unit goes, and main() stays in .text.startup."""
    unused = "".join(f"void unused{i}(void) {{ inlined(); inlined(); }}\n" for i in range(300))
    result = host.run(f"""cat >app.c <<'END'
long lseek(int, long, int);
int main(void) {{ return !lseek(-1, 0, 0); }}
volatile int sink;
static inline void inlined(void) {{ sink = sink * 3 + 1; }}
{unused}
END
gcc -g -O2 -fno-ipa-icf -fuse-ld=gold -Wl,--gc-sections app.c -o app; cp app plain
""" + ask_both("\\bmain$"))
    assert set(result.part("ours").split()[::2]) == {"main"}
    assert {place for answer in places(result.part("ours")) for place in answer} == {"app.c:2"}


@pytest.mark.parametrize("build, missing", [
    (cxx("gcc", "-gsplit-dwarf", after="rm *.dwo"), "app.dwp"),
    (cxx("gcc", "-O1 -gdwarf-4 -gsplit-dwarf", after="dwp -e app -o old") +
     cxx("gcc", "-gdwarf-4 -gsplit-dwarf", after="rm *.dwo; mv old app.dwp"), "app.dwp"),
    (cxx("gcc", after=dwz("") + " && rm shared"), "shared"),
    (cxx("gcc", after=dwz("--dwarf-5") + " && rm shared"), "shared"),
    (cxx("clang", "-gdwarf-5 -mllvm -minimize-addr-in-v5=Form"), "plain -g"),
], ids=["no dwo", "dwp of another build", "dwz", "dwz 5", "unknown form"])
def test_a_missing_part_gives_no_line_and_one_note(sanitized, build, missing):
    result = sanitized.run(build + PERF)
    own = [frame for frame in result.records("perf")[0]["stack"]
           if frame["module"].endswith("/app")]
    assert own[0]["function"] == "complain" and not any("line" in frame for frame in own)
    assert len(result.notes) == 1 and result.notes[0].endswith(missing)


def test_mini_debug_info_has_the_functions(host):
    result = host.run(cxx("gcc", after=f"""{KEEP_DEBUG}; strip -g app.debug; xz app.debug
        strip app; objcopy --add-section .gnu_debugdata=app.debug.xz app""") + PERF + HEAP)
    for part in "perf", "heap":
        assert {"complain", "shop::serve", "main"} <= set(functions(result.records(part)[0]))


def test_heap_unwinds_a_library_that_was_loaded_by_a_relative_path(host):
    result = host.run(f"""mkdir lib
        gcc -xc++ -g -O2 -fno-exceptions {DEBUG_FRAME} -shared -fPIC -Dmain=shop_main \\
            {SOURCES}/shop.cc {SOURCES}/orders.cc -o shop.so
        echo 'int chdir(const char *), shop_main(int, char **) asm("_Z9shop_mainiPPc");
            int main(void) {{ return chdir("lib") || shop_main(1, 0); }}' |
            gcc -xc - -xnone ./shop.so -o app
        """ + HEAP)
    assert own_frames(result.records("heap")[0])[:-1] == marked(SHOP[:-1], "*.cc")


def test_a_caller_that_a_frame_pointer_skips_is_marked_as_missing(host):
    """orders.cc has no unwind table, and leaves the frame pointer of its caller alone."""
    result = host.run(f"""
        gcc -xc++ -O2 -fno-exceptions {DEBUG_FRAME} -fomit-frame-pointer -c {SOURCES}/orders.cc
        gcc -xc++ -O0 -fno-exceptions -c {SOURCES}/shop.cc; gcc shop.o orders.o -o app
        """ + PERF + HEAP)
    for part in "perf", "heap":
        record = result.records(part)[0]
        assert record["stack_cut"] and "shop::serve" not in functions(record), part


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize("split", ["off", "unpacked", "packed"])
@pytest.mark.slow
def test_rust(host, split):
    need("rustc")
    if subprocess.run(["rustc", "-C", f"split-debuginfo={split}", "--print=cfg"],
                      capture_output=True).returncode:
        pytest.skip("this rustc cannot split its debug information")
    result = host.run(f"rustc -g -O -C split-debuginfo={split} {SOURCES}/shop.rs -o app\n" +
                      "cp app plain\n" + PERF + HEAP + ask_both("4shop", "app"))
    for part in "perf", "heap":
        assert own_frames(result.records(part)[0]) == marked(
            ["shop::fill", "shop::serve", "shop::main"], "*.rs")
    assert places(result.part("ours")) == places(result.part("llvm"))


@pytest.mark.parametrize("mode, link", [
    ("exe", ""), ("pie", ""), ("pie", "-linkmode=external -extldflags=-fuse-ld=lld")])
@pytest.mark.slow
def test_go_with_and_without_symbols(host, mode, link):
    result = host.run(f"""
        GOCACHE={BUILD}/go-cache go build -buildmode={mode} -ldflags='{link}' -o app \\
            {SOURCES}/shop.go || exit
        cp app plain; {PERF.replace("perf", "symbols", 1)} strip app; {PERF}
        part short; {trace("./app", "-g", MARKS)}""" + ask_both(r"main\.|runtime\.mallocgc$"))
    for part in "symbols", "perf", "short":
        record = result.records(part)[0]
        assert own_frames(record) == marked(
            [f"main.{name}" for name in ("seek", "fill", "pack", "serve", "main")], "*.go"), part
        assert functions(record)[-2] == "runtime.main"
    assert places(result.part("ours")) == places(result.part("llvm"))
    assert result.part("ours").split("\n")[0] == result.part("llvm").split("\n")[0]


MOVED = f"cc -D_GNU_SOURCE -g -O2 {SOURCES}/moved.c"


@pytest.mark.parametrize("build", [
    *(f"{MOVED} -fuse-ld={linker} -o app" for linker in LINKERS),
    f"{MOVED} -shared -fPIC -o moved.so; cc ./moved.so -o app"], ids=LINKERS + ["library"])
@pytest.mark.slow
def test_code_that_was_moved_to_anonymous_memory(sanitized, build):
    follow = f"memprof trace -e '{MARKS}' -g --format json"
    again = "release; await_ready; eventually test -s out; release; wait; cat out; rm out *_target"
    result = sanitized.run(f"""{build}
        hold {follow} -o out -- ./app; {again}
        hold memprof trace -e 'heap/size==4242/' -g --format json -o out -- ./app; {again}
        hold ./app; attach {follow} -o out --record r.data -p $target; {again}
        memprof trace --input r.data --format json""")
    assert [functions(record)[-2:] for record in result.records()] == [["moved_work", "main"]] * 4


def test_a_jit_in_the_place_of_an_unloaded_library_does_not_get_its_names(host):
    result = host.run(f"""
        echo 'long lseek(int, long, int); long gone(void) {{ return lseek(-1, 0, 0) + 1; }}' |
            cc -xc -g -shared -fPIC - -o gone.so
        cc -xc - -o app <<'END'
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
long model(long (*call)(int, long, int)) {{ return call(-1, 0, 0) + 1; }}
int main(void) {{
    void *library = dlopen("./gone.so", RTLD_NOW);
    char *code = dlsym(library, "gone");
    dlclose(library);
    mmap(code - (uintptr_t)code % getpagesize(), getpagesize(), PROT_READ | PROT_WRITE | PROT_EXEC,
         MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, model, 128);
    __builtin___clear_cache(code, code + 128);
    ((typeof(model) *)code)(lseek);
    return read(STDIN_FILENO, &(char){{ 0 }}, 1);
}}
END
        eventually test -s out | {trace("./app", "--user-callchain=dwarf -o out", MARKS)}
        part perf; cat out""")
    frame = [frame for frame in result.records("perf")[0]["stack"] if not frame.get("kernel")][1]
    assert (frame["function"], frame["module"]) == (None, "[jit]")
    assert len(result.notes) == 1 and "ran generated code" in result.notes[0]


@pytest.mark.slow
def test_java_lists_its_code_when_it_exits(host):
    need("javac")
    result = host.run("""cat >Spin.java <<'END'
class Spin {
    static long sum;
    static void leaf() { for (int i = 0; i < 20000; i++) sum += i * sum + 1; }
    public static void main(String[] arguments) { for (int i = 0; i < 20000; i++) leaf(); }
}
END
        javac -J-XX:TieredStopAtLevel=1 Spin.java
        echo 'echo $$ >>ids; exec java -Xbatch -XX:-Inline -XX:+UnlockDiagnosticVMOptions \\
            -XX:+DumpPerfMapAtExit Spin' >run
        memprof profile --cpu-clock --top 1 -- sh run
        part early; memprof profile --cpu-clock --format json -o /dev/null -- sh run
        for id in $(cat ids); do rm /tmp/perf-$id.map; done""")
    assert re.search(r"Spin.leaf\(\) +\[jit\]", result.part())
    assert len(result.notes) == 1 and "after the frames were printed" in result.notes[0]
