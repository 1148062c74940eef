"""make bench [ONLY=NAME...] [ROUNDS=N] [WORKLOAD=PROGRAM]"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

from harness import BUILD, Report


def main() -> int:
    modules = [importlib.import_module(path.stem)
               for path in sorted(Path(__file__).parent.glob("*.py"))]
    benchmarks = {function.__name__: function
                  for module in modules for function in getattr(module, "BENCHMARKS", ())}
    names = sys.argv[1:] or list(benchmarks)
    if os.geteuid() != 0 or not set(names) <= set(benchmarks):
        print(f"Run it as root. The benchmarks are: {' '.join(benchmarks)}", file=sys.stderr)
        return 2
    report = Report()
    for name in names:
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            benchmarks[name](report, Path(scratch))
    for line in report.missed:
        print(f"MISSED {line}")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
