"""Writes `perf script` text for made-up programs, whose answers are known by construction."""

import re
import zlib
from collections import namedtuple

START_NS = 5 * 10**9 - 20  # so that a second ends within each trace
Branch = namedtuple("Branch", "time flags source target tid")
Place = namedtuple("Place", "address name offset")


def place(text):
    """`name+offset`, `name` for its entry, or 0. The kernel's functions begin with k_."""
    if text == "0":
        return Place(0, "[unknown]", None)
    name, offset = re.fullmatch(r"(.*?)(?:\+(\d+))?", text).groups("0")
    start = zlib.crc32(name.encode()) << 12 | (0xffff << 48 if name.startswith("k_") else 0)
    return Place(start + int(offset), name, int(offset))


def parse(story, tid=7):
    """Steps are `TIME FLAGS: SOURCE > TARGET`, or `TIME overflow` or `TIME error`."""
    steps = re.findall(r"(\d+) ([a-z ]*[a-z])(?:: (.*) > (.*))?$", story, re.M)
    return [Branch(int(time), flags, source and place(source), target and place(target), tid)
            for time, flags, source, target in steps]


def text_of(branches, layout="{tid:6} [001] {time}:   {flags:22} {source} => {target}",
            symbol="{address:16x} {name}{offset}", words=None):
    def show(at):
        offset = "" if at.offset is None else f"+{at.offset % 2**64:#x}"
        return symbol.format(address=at.address, name=at.name, offset=offset)

    def line(branch):
        time = "%d.%09d" % divmod(START_NS + branch.time, 10**9)
        if not branch.source:
            reason = "Overflow packet" if branch.flags == "overflow" else "Lost trace data"
            return (f" instruction trace error type 1 time {time} cpu 1 pid {branch.tid} "
                    f"tid {branch.tid} ip 0x1 code 7: {reason}")
        return layout.format(tid=branch.tid, time=time, source=show(branch.source),
                             target=show(branch.target),
                             flags=(words or {}).get(branch.flags, branch.flags))

    return "".join(line(branch) + "\n" for branch in branches)
