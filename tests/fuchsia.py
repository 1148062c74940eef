"""Reads the Fuchsia trace format strictly, by the bit ranges that its specification gives."""

import struct
from collections import defaultdict, namedtuple

Slice = namedtuple("Slice", "pid tid path start end")


def bits(word, low, high):
    return word >> low & (1 << high - low + 1) - 1


def records(data):
    assert data[:8] == bytes.fromhex("1000044678541600") and len(data) % 8 == 0
    at = 8
    while at < len(data):
        size = bits(struct.unpack_from("<Q", data, at)[0], 4, 15)
        assert size
        yield struct.unpack_from(f"<{size}Q", data, at)
        at += size * 8


def read(data):
    """The slices, nested as a viewer would by the file's order, and the names of objects."""
    strings, threads, names, slices = {0: ""}, {}, {}, []
    stacks, clocks = defaultdict(list), defaultdict(int)
    for header, *words in records(data):
        kind = bits(header, 0, 3)
        if kind == 1:
            assert words == [10**9] and not bits(header, 16, 63)
        elif kind == 2:
            size, stream = bits(header, 32, 46), struct.pack(f"<{len(words)}Q", *words)
            assert bits(header, 16, 30) and not bits(header, 31, 31) and not bits(header, 47, 63)
            assert size <= 32000 and stream[size:] == bytes(-size % 8)
            strings[bits(header, 16, 30)] = stream[:size].decode()
        elif kind == 3:
            assert bits(header, 16, 23) and not bits(header, 24, 63) and len(words) == 2
            threads[bits(header, 16, 23)] = tuple(words)
        elif kind == 7:
            assert not bits(header, 44, 63) and len(words) == 1 + 2 * bits(header, 40, 43)
            owner = None
            if bits(header, 40, 43):
                argument, owner = words[1:]
                assert (bits(argument, 0, 3), bits(argument, 4, 15)) == (8, 2)
                assert strings[bits(argument, 16, 31)] == "process" and not bits(argument, 32, 63)
            what = {1: "process", 2: "thread"}[bits(header, 16, 23)]
            names[what, words[0], owner] = strings[bits(header, 24, 39)]
        else:
            assert kind == 4 and not bits(header, 20, 23) and bits(header, 32, 47) in strings
            [time], thread = words, threads[bits(header, 24, 31)]
            name, stack = strings[bits(header, 48, 63)], stacks[thread]
            assert time >= clocks[thread]
            clocks[thread] = time
            if bits(header, 16, 19) == 2:
                stack.append((name, time))
                continue
            assert bits(header, 16, 19) == 3 and stack[-1][0] == name
            path = tuple(name for name, _ in stack)
            slices.append(Slice(*thread, path, stack.pop()[1], time))
    assert not any(stacks.values())
    return slices, names
