"""Holds 32 MiB, and uses 8 MiB of that for each line of its input. It answers each line."""

import sys

MIB = 1 << 20

archive = b"a" * (24 * MIB)
bestsellers = bytearray(b"b") * (8 * MIB)
print("ready", flush=True)
for _ in sys.stdin:
    for offset in range(0, len(bestsellers), 4096):
        bestsellers[offset] = 0
    print("ready", flush=True)
