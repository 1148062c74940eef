"""Checks each #include against the table of folders in Documentation/architecture.md."""

import re
import sys
from pathlib import Path
from typing import Iterator, Optional

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"(.*)"|<(memprof/.*)>)')
Table = dict[str, list[str]]


def read_table(text: str) -> Table:
    """What each folder may use. Those of the tests, which may use anything, are left out."""
    rows = re.findall(r"^\| `(\S+/)` \|.*\| (\S[^|]*) \|$", text, re.M)
    return {folder: re.findall(r"`(\S+)`", uses) for folder, uses in rows}


def reach(table: Table, folder: str) -> set[str]:
    return {folder}.union(*(reach(table, used) for used in table.get(folder, [])))


def layer_of(table: Table, path: str) -> str:
    return max((folder for folder in table if path.startswith(folder)), key=len)


def fault(table: Table, source: str, header: str) -> Optional[str]:
    layer = layer_of(table, source)
    if "/" not in header:
        return None
    if ".." in header or not any(map(header.startswith, reach(table, layer))):
        return f"{layer} may not use {header}"
    if (layer in ("profilers/", "plugins/") and header.startswith(layer)
            and header.split("/")[1] != source.split("/")[1]):
        return f"one of {layer} may not include another: {header}"
    return None


def faults(root: Path) -> Iterator[str]:
    table = read_table((root / "Documentation" / "architecture.md").read_text())
    if not table:
        yield "Documentation/architecture.md has no table of folders"
    for path in sorted({path for folder in table for path in (root / folder).rglob("*.[chly]")}):
        source = str(path.relative_to(root))
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            cause = match and fault(table, source, match[1] or f"include/{match[2]}")
            if cause:
                yield f"{source}:{number}: {cause}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or None)
