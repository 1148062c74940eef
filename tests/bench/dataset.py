"""How fast dataset makes its tables."""

import json
import random
from functools import partial
from pathlib import Path

from harness import MEMPROF, Figures, Report, race, run

METRICS = ("cycles instructions llc_loads llc_load_misses llc_stores llc_store_misses dtlb_loads "
           "dtlb_stores dtlb_misses itlb_load_misses minor_faults major_faults samples anon_faults "
           "file_faults write_faults instruction_faults mmap_calls munmap_calls mprotect_calls "
           "brk_calls mmap_bytes").split()


def make_data_set(root: Path, programs: int, windows: int = 65) -> None:
    numbers = random.Random(1)
    for variant in ("O0", "O1", "O2", "O3"):
        manifest = ""
        for program in range(programs):
            folder = root / "bcc" / variant / f"p{program}"
            folder.mkdir(parents=True)
            (folder / "run_metadata.jsonl").write_text('{"run_id": "r"}\n')
            (folder / "window_metrics.jsonl").write_text("".join(
                json.dumps({"window_id": n, "start_ns": n * 10**9, "end_ns": (n + 1) * 10**9,
                            "pid": n + 1, **{name: numbers.getrandbits(24) for name in METRICS}})
                + "\n" for n in range(windows)))
            manifest += json.dumps({"program": folder.name, "output_dir": str(folder)}) + "\n"
        (root / f"manifest_bcc_{variant}.jsonl").write_text(manifest)


def make_tables(root: Path) -> Figures:
    scaled = str(root / "run_features_zscore.csv")
    return run([MEMPROF, "dataset", "freeze", str(root)],
               [MEMPROF, "dataset", "features", str(root), "-o", str(root)],
               [MEMPROF, "dataset", "pairs", scaled, "-o", str(root / "pairs.csv")],
               [MEMPROF, "dataset", "anchors", scaled, "-o", str(root / "anchor_set.csv")])


def dataset(report: Report, scratch: Path, programs: int = 145) -> None:
    make_data_set(scratch / "usual", programs)
    make_data_set(scratch / "large", 10 * programs)
    result = race({name: partial(make_tables, scratch / name) for name in ("usual", "large")}, 3)
    report.section("dataset: freeze, features, pairs and anchors")
    report.show(f"{programs} programs, 4 variants, 65 windows",
                result.median("usual", "wall_s"), "s")
    report.at_most("ten times the programs", result.ratio("large", "usual", "wall_s"), 12, "x")


BENCHMARKS = [dataset]
