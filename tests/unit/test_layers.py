"""The check of includes that make lint runs."""

import shutil

from machines import TESTS
from setup.layers import faults


def test_only_includes_against_the_table_are_faults(tmp_path):
    (tmp_path / "Documentation").mkdir()
    shutil.copy(TESTS.parent / "Documentation" / "architecture.md", tmp_path / "Documentation")
    sound = {"profilers/a/a.c": "expr/expr.h", "profilers/a/b.c": "profilers/a/a.h",
             "expr/a.y": "core/base/buf.h"}
    wrong = {"profilers/b.c": "profilers/a/a.h", "expr/b.l": "events/decode.h",
             "core/base/c.h": "core/run/run.h", "plugins/d.c": "core/base/buf.h",
             "events/e.c": "events/../core/run/run.h"}
    for source, header in {**sound, **wrong}.items():
        (tmp_path / source).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / source).write_text(f'#include <memprof/error.h>\n#include "{header}"\n')
    assert {line.split(": ")[0] for line in faults(tmp_path)} == {f"{name}:2" for name in wrong}
