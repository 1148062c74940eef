"""Takes a perf.data with Intel PT apart, and puts it together with changes."""

import struct
from dataclasses import dataclass

MMAP, COMM, EXIT, FORK, MMAP2, AUX, SWITCH_CPU_WIDE = 1, 3, 4, 7, 10, 11, 15
AUXTRACE_INFO, AUXTRACE = 70, 71
PSB = b"\x02\x82" * 8
# pt_record's clock: the counter at 1 s, and 2 ticks to a nanosecond.
FIRST_TSC = 2 ** 56 + 10 ** 9


@dataclass
class Block:
    packets: bytes
    offset: int = 0
    cpu: int = 0
    tid: int = -1
    reference: int = FIRST_TSC

    def pack(self):
        padded = self.packets + bytes(-len(self.packets) % 8)
        return struct.pack("<IHHQQQIiiI", AUXTRACE, 0, 48, len(padded), self.offset,
                           self.reference, max(self.cpu, 0), self.tid, self.cpu, 0) + padded


def record(kind, body, tid=0, time_ns=0, cpu=0, misc=2):
    body += bytes(-len(body) % 8) + struct.pack("<iiQQQ", tid, tid, time_ns, cpu, 2)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def mapping(pid, start, size, path, offset=0, time_ns=0):
    return record(MMAP, struct.pack("<iiQQQ", pid, pid, start, size, offset) + path.encode()
                  + b"\0", pid, time_ns)


class Recording:
    def __init__(self, path):
        data = path.read_bytes()
        self.attr = data[struct.unpack_from("<Q", data, 24)[0]:][:48]
        at, size = struct.unpack_from("<QQ", data, 40)
        self.head, self.tail, self.end = data[:at], data[at + size:], at + size
        self.records, self.blocks = [], []
        while at < self.end:
            kind, _, size = struct.unpack_from("<IHH", data, at)
            if kind == AUXTRACE:
                length, offset, counter, _, tid, cpu = struct.unpack_from("<QQQIii", data, at + 8)
                self.blocks.append(Block(data[at + size:][:length], offset, cpu, tid, counter))
                size += length
            else:
                self.records.append(data[at:at + size])
            at += size

    def packets(self):
        """All of a recording with one ring."""
        joined = b""
        for block in self.blocks:
            joined = joined[:block.offset] + block.packets
        return joined

    def without(self, *kinds):
        self.records = [one for one in self.records if one[0] not in kinds]
        return self

    def info(self):
        return struct.unpack_from("<17Q", next(r for r in self.records if r[0] == AUXTRACE_INFO),
                                  16)

    def set_info(self, index, value):
        self.records = [one[:16 + 8 * index] + struct.pack("<Q", value) + one[24 + 8 * index:]
                        if one[0] == AUXTRACE_INFO else one for one in self.records]

    def save(self, path):
        data = b"".join(self.records + [block.pack() for block in self.blocks])
        head, tail = bytearray(self.head), bytearray(self.tail)
        struct.pack_into("<Q", head, 48, len(data))
        for at in range(0, 16 * bin(int.from_bytes(head[72:104], "little")).count("1"), 16):
            moved = struct.unpack_from("<Q", tail, at)[0] + len(head) + len(data) - self.end
            struct.pack_into("<Q", tail, at, moved)
        path.write_bytes(head + data + tail)
        return path


def tsc(time_ns):
    return b"\x19" + (FIRST_TSC + 2 * (time_ns - 10 ** 9)).to_bytes(8, "little")[:7]


def with_ip(opcode):
    return lambda ip: bytes([opcode | 6 << 5]) + struct.pack("<Q", ip)


tip, enable, fup = with_ip(0x0d), with_ip(0x11), with_ip(0x1d)
DISABLE, OVERFLOW, MODE_64, PSB_END = b"\x01", b"\x02\xf3", b"\x99\x01", b"\x02\x23"


def core_file(segments):
    """What /proc/kcore is like, with code at some addresses."""
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack(
        "<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, len(segments), 0, 0, 0)
    at = len(header) + 56 * len(segments)
    for address, code in segments.items():
        header += struct.pack("<IIQQQQQQ", 1, 5, at, address, 0, len(code), len(code), 1)
        at += len(code)
    return header + b"".join(segments.values())
