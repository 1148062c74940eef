"""snapshot finds the blocks and the free memory that each allocator says it has."""

import json
import shutil

import pytest

from machines import TESTS

COMPILE = f"cc -D_GNU_SOURCE -O1 -pthread -s -o built {TESTS}/workloads/fragments.c"
JEMALLOC = "env LD_PRELOAD=libjemalloc.so.2"
# What the C and C++ libraries allocate for themselves
LIBRARY_BLOCKS, LIBRARY_BYTES = 12, 4096
EXCEPTION_POOL = 81920


class Snapshot:
    """Of a program that prints a line of JSON, waits for a line, and may print another."""

    def __init__(self, machine, command, before=""):
        result = machine.run(f"""set -e
            {before}
            mkfifo in out
            {command} <in >out &
            exec 3>in 4<out
            read -r line <&4
            memprof snapshot -p $! --format json
            part own; echo "$line"; echo >&3
            part after; cat <&4""")
        self.rows = result.records()
        self.own = json.loads(result.part("own"))
        self.after = result.part("after")
        [self.summary] = self.of("summary")

    def of(self, kind):
        return [row for row in self.rows if row["event"] == f"snapshot-{kind}"]

    def total(self, field, **where):
        return sum(row[field] for row in self.of("arena") if where.items() <= row.items())

    def check_live(self, more_bytes=0):
        assert not self.of("problem")
        assert 0 <= self.summary["live_count"] - self.own["count"] <= LIBRARY_BLOCKS
        assert 0 <= self.summary["live_bytes"] - self.own["bytes"] <= LIBRARY_BYTES + more_bytes

    def check_forecast(self):
        assert self.summary["releasable_bytes"] == pytest.approx(int(self.after), rel=0.1,
                                                                 abs=4096 * 64)


@pytest.mark.parametrize("mode", ["sparse", "fast", "pinned", "dense", "threads", "mapped",
                                  "sbrk", "scattered"])
def test_glibc_blocks_and_forecast_are_the_programs_own(host, mode):
    taken = Snapshot(host, f"fragments {mode}")
    taken.check_live()
    taken.check_forecast()
    assert taken.summary["free_bytes"] - taken.total("cached_bytes") == taken.own["free"]
    assert (int(taken.after) > 2 << 20) == (mode in ("sparse", "fast", "threads"))


def test_live_bytes_agree_with_mallinfo(host):
    taken = Snapshot(host, "fragments pinned")
    assert taken.summary["live_bytes"] == pytest.approx(taken.own["used"], rel=0.01)
    # The blocks that are left pin all that was freed between them.
    assert taken.of("pin")[0]["pinned_bytes"] == pytest.approx(taken.own["free"], rel=0.1)


def test_a_block_that_pins_two_pages_counts_once(host):
    result = host.run("hold ailing holes 32; memprof snapshot -p $target --free --format json")
    pin = next(row for row in result.records() if row["event"] == "snapshot-pin")
    assert (pin["count"], pin["bytes"]) == (1024, 1024 * 24)


@pytest.mark.slow
def test_glibc_on_arm64(arm64):
    for mode in ("threads 5000", "mapped"):
        taken = Snapshot(arm64, f"fragments {mode}")
        taken.check_live()
        taken.check_forecast()


@pytest.mark.parametrize("flags", ["-static", "-static-pie", "-no-pie"])
def test_stripped_programs(host, flags):
    Snapshot(host, "./built threads", f"{COMPILE} {flags}").check_live()


def test_an_overflow_gives_a_partial_result_that_says_where(host):
    taken = Snapshot(host, "fragments overflow")
    [problem] = taken.of("problem")
    assert f"stopped at {taken.own['damaged']:#x}" in problem["text"]
    assert taken.summary["live_count"] == taken.own["count"] - 1


@pytest.mark.parametrize("mode, blocks", [("busy", 2001), ("busy-threads", 6003)])
@pytest.mark.slow
def test_a_thread_inside_malloc_gives_the_right_total_or_a_doubt(host, mode, blocks):
    rows = host.run(f"""hold fragments {mode} 2000
        for i in 1 2 3 4 5 6; do memprof snapshot -p $target --format json; done
        kill $target""").records()
    summaries = [row for row in rows if row["event"] == "snapshot-summary"]
    assert len(summaries) == 6
    for summary in summaries:
        assert summary["problems"] or abs(summary["live_count"] - blocks) <= LIBRARY_BLOCKS


@pytest.mark.parametrize("mode", ["sparse", "threads", "mapped"])
def test_jemalloc_blocks_and_forecast_are_the_programs_own(host, mode):
    # Otherwise jemalloc returns free pages by itself as time passes.
    taken = Snapshot(host, f"{JEMALLOC} MALLOC_CONF=dirty_decay_ms:-1 fragments {mode}")
    assert taken.summary["allocator"] == "jemalloc"
    taken.check_live(EXCEPTION_POOL)
    if mode != "mapped":
        taken.check_forecast()
        assert taken.total("cached_bytes") > 0


@pytest.mark.slow
def test_jemalloc_that_is_linked_in(host):
    taken = Snapshot(host, "./built threads", f"{COMPILE} -l:libjemalloc_pic.a -lm")
    assert taken.summary["allocator"] == "jemalloc"
    taken.check_live()


def test_blocks_in_a_cache_that_the_program_made_are_free(host):
    unused, used = (Snapshot(host, f"./built {count}", """cat >a.c <<END
        #include <jemalloc/jemalloc.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            unsigned int cache;
            size_t size = sizeof(cache);
            for (int i = 0; i < atoi(argv[1]); i++) {
                mallctl("tcache.create", &cache, &size, NULL, 0);
                dallocx(mallocx(2048, MALLOCX_TCACHE(cache)), MALLOCX_TCACHE(cache));
            }
            return write(1, "0\\n", 2) + read(0, &cache, 1);
        }
END
        cc a.c -o built -ljemalloc""").summary for count in (0, 3))
    assert used["allocator"] == "jemalloc" and used["live_bytes"] == unused["live_bytes"]


@pytest.mark.slow
def test_live_bytes_agree_with_redis(host):
    result = host.run("""set -e
        ln -s "$(command -v redis-check-rdb)" redis-server
        ./redis-server --port 0 --unixsocket sock --save '' --logfile log \\
            --enable-debug-command yes &
        eventually redis-cli -s sock ping >/dev/null
        redis-cli -s sock debug populate 100000 key 400 >/dev/null
        redis-cli -s sock info memory
        part snapshot; memprof snapshot -p $! --format json
        redis-cli -s sock shutdown""")
    [summary] = [row for row in result.records("snapshot") if row["event"] == "snapshot-summary"]
    used = int(result.part().split("used_memory:")[1].split()[0])
    assert summary["live_bytes"] == pytest.approx(used, rel=0.01)


def test_pymalloc_blocks_are_those_that_python_counts(host):
    taken = Snapshot(host, "/usr/bin/python3 -S -u a.py", """cat >a.py <<END
import os, sys
kept = [str(i) * (i % 40) for i in range(100000)]
del kept[::3]
print(sys.getallocatedblocks())
os.read(0, 1)
END""")
    assert not taken.of("problem")
    assert taken.total("live_count", allocator="pymalloc") == pytest.approx(taken.own, rel=0.01)


def test_data_that_looks_like_a_mapped_chunk_is_no_block(host):
    """False headers are in the program's own mapping, and in an arena of pymalloc."""
    taken = Snapshot(host, "/usr/bin/python3 -S -u a.py", """cat >a.py <<END
import ctypes, mmap, os, struct, sys
own = mmap.mmap(-1, 1 << 24, mmap.MAP_PRIVATE)
for page, size in enumerate([4096, 4096, 1 << 23, 37 * 4096]):
    struct.pack_into("QQ", own, page * 4096, 0, size + 2)
large = bytearray(1 << 20)
kept = [bytes(400) for i in range(10000)]
page = next(at for text in kept[5000:] if (at := id(text) + 384 & -4096) >= id(text) + 32)
ctypes.memmove(page, struct.pack("QQ", 0, 33 * 4096 + 2), 16)
print(sys.getallocatedblocks())
os.read(0, 1)
END""")
    assert not taken.of("problem")
    assert taken.total("live_count", allocator="pymalloc") == pytest.approx(taken.own, rel=0.02)


@pytest.mark.parametrize("name, build, command", [
    ("tcmalloc", "", "env LD_PRELOAD=libtcmalloc_minimal.so.4 fragments dense"),
    ("mimalloc", "", "env LD_PRELOAD=libmimalloc.so fragments dense"),
    ("musl", "musl-gcc -o built a.c", "./built"),
    ("an unknown allocator", "musl-gcc -static -s -o built a.c", "./built")])
def test_another_allocator_is_named(host, name, build, command):
    result = host.run(f"""cat >a.c <<END
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) {{ return write(1, "\\n", 1) + read(0, malloc(1), 1); }}
END
        {build}
        hold {command}
        memprof snapshot -p $target""", status=None)
    assert result.status and name in result.err and "memprof heap" in result.err
    assert not result.out


MANAGED = {
    "V8": ("node a.js", """cat >a.js <<END
        const kept = Array.from({length: 50}, () => new Array(131072).fill(1.5));
        console.log(0); process.stdin.once("data", () => process.exit(kept.length - 50));
END"""),
    "JVM": ("java -Xmx200m A.java", """cat >A.java <<END
        class A { static byte[] kept = new byte[50 << 20];
            public static void main(String[] a) throws Exception {
                java.util.Arrays.fill(kept, (byte)1); System.out.println(0); System.in.read(); } }
END"""),
    "Go": ("./a", """cat >a.go <<END
        package main
        import "os"
        var kept = make([]byte, 50 << 20)
        func main() { for i := range kept { kept[i] = 1 }
            os.Stdout.WriteString("0\\n"); os.Stdin.Read(kept[:1]) }
END
        GOCACHE=$PWD/cache go build -ldflags=-s a.go"""),
}


@pytest.mark.parametrize("runtime", MANAGED)
@pytest.mark.slow
def test_a_managed_heap_is_shown_apart(host, runtime):
    if runtime == "JVM" and not shutil.which("javac"):
        pytest.skip("there is no JDK")
    taken = Snapshot(host, *MANAGED[runtime])
    [heap] = taken.of("managed")
    assert heap["runtime"] == runtime and 50 << 20 <= heap["bytes"] <= 200 << 20
    assert taken.summary["leaked_bytes"] <= taken.summary["live_bytes"] / 4
    assert taken.summary["live_bytes"] < 200 << 20
