"""Runs each libFuzzer target of this folder.

'make fuzz' sets FUZZ_SECONDS, and builds all of memprof with the coverage that guides the fuzzer.
The corpus then grows in build/fuzz, where an input that fails is kept too. 'make test' has only
the sanitized build, on which each target runs its seeds and two seconds of mutations.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from machines import BUILD, SANITIZED, built

HERE = Path(__file__).parent
SECONDS = int(os.environ.get("FUZZ_SECONDS", 0))
# Inputs that once failed. In this one, a damaged size ends a heap inside a chunk's header.
FOUND = {"allocators": ["2700064a01a20606060627000afd260101070000dd00dd010600"]}


def write_seeds(name, corpus):
    """A target without a .seeds file writes its own seeds into the folder that FUZZ_SEEDS names."""
    corpus.mkdir(parents=True, exist_ok=True)
    if (HERE / f"{name}.seeds").exists():
        subprocess.run(["split", "-l", "1", HERE / f"{name}.seeds", corpus / "seed-"], check=True)
    for number, digits in enumerate(FOUND.get(name, [])):
        (corpus / f"found-{number}").write_bytes(bytes.fromhex(digits))
    if name == "elf":
        for workload in "watched", "cache":
            shutil.copy(BUILD / "workloads" / workload, corpus)
        if SECONDS:
            subprocess.run([HERE / "elf_seeds", corpus], check=True)


@pytest.mark.parametrize("name", sorted(path.stem for path in HERE.glob("*.c")))
def test_fuzzer(name, tmp_path):
    folder = BUILD / "fuzz" if SECONDS else tmp_path
    program = folder / "fuzzers" / name if SECONDS else built(SANITIZED / "fuzzers" / name)
    corpus = folder / "corpus" / name
    write_seeds(name, corpus)
    # libFuzzer stops once the next whole second has passed.
    # The time limit for one input is a test of speed, which belongs to the long form.
    options = ["-timeout=5"] if SECONDS else ["-seed=1"]
    done = subprocess.run(
        [program, f"-max_total_time={SECONDS or 1}", *options, "-close_fd_mask=2", "-verbosity=0",
         "-print_funcs=0", "-print_final_stats=1", f"-artifact_prefix={folder}/", corpus],
        env={**os.environ, "FUZZ_SEEDS": corpus}, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    print(name, *(line for line in done.stderr.splitlines() if line.startswith("stat::")))
