"""make bench [ONLY=NAME...] [ROUNDS=N] [WORKLOAD=PROGRAM]"""

import os
import sys
import tempfile
from pathlib import Path

import tracing
import window
from harness import BUILD, Report


def main() -> int:
    benchmarks = {function.__name__: function
                  for module in (window, tracing) for function in module.BENCHMARKS}
    names = sys.argv[1:] or list(benchmarks)
    if os.geteuid() != 0 or not set(names) <= set(benchmarks):
        print(f"Run it as root. The benchmarks are: {' '.join(benchmarks)}", file=sys.stderr)
        return 2
    report = Report()
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        for name in names:
            benchmarks[name](report, Path(scratch))
    for line in report.missed:
        print(f"MISSED {line}")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
