"""GE's allocator on several streams. It prints the log, and knows the true totals.

The totals come from the allocator's own lists of spans, and not from the lines.
"""

import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Dict, List, Optional, Set, Tuple

PAGE = 65536
EXTENT = 32 * PAGE
TYPES = {"conv": "Conv2D", "bn": "BatchNorm", "relu": "Relu", "matmul": "MatMulV2", "add": "Add"}

Totals = Dict[str, int]


@dataclass(eq=False)
class Block:
    address: int
    size: int
    birth: int
    node: str
    beliefs: List[Set[int]]  # for each stream, those that it believes to hold the block
    is_lent: bool = False


@dataclass
class Stream:
    number: int
    extents: Dict[int, int] = field(default_factory=dict)
    spans: List[Tuple[int, int, int]] = field(default_factory=list)  # free: extent, start, size
    borrowed: List[Block] = field(default_factory=list)
    unreported: List[Tuple[Block, int]] = field(default_factory=list)


class Simulator:
    """Each line is 7 µs after the last, and the first is at time 0."""

    def __init__(self, nr_streams: int = 3, seed: int = 1, pid: int = 4100,
                 most_extents: int = 1) -> None:
        self.random, self.pid, self.most_extents = random.Random(seed), pid, most_extents
        self.streams = [Stream(number) for number in range(nr_streams)]
        self.lines: List[str] = []
        self.live: List[Block] = []
        self.held: List[Tuple[Block, int]] = []
        self.top = 0x12c000200000
        self.nr_blocks = self.nr_reused = self.peak = 0
        self.truth: Dict[int, Tuple[List[Totals], List[int]]] = {}  # by microsecond
        self.second = (-1, "")

    def say(self, message: str, kernel: Optional[str] = None) -> None:
        second, us = divmod(7 * len(self.lines), 1000000)
        if second != self.second[0]:
            clock = datetime(2026, 3, 2, 23, 59, 59) + timedelta(seconds=second)
            self.second = (second, f"{clock:%Y-%m-%d-%H:%M:%S}")
        header = "" if kernel is None else f"[KernelTrace][{kernel}]"
        self.lines.append(
            f"[INFO] GE({self.pid},python3.9):{self.second[1]}.{us // 1000:03}.{us % 1000:03} "
            f"[memory_kernel.cc:385]{self.pid + 33} Execute:{header}{message}")

    def note_truth(self) -> None:
        def born(stream: Stream, is_lent: bool) -> int:
            return sum(block.size for block in self.live
                       if block.birth == stream.number and block.is_lent == is_lent)

        self.truth[7 * (len(self.lines) - 1)] = ([
            {"used": born(stream, False), "lent": born(stream, True),
             "free": sum(size for _, _, size in stream.spans),
             "borrowed": sum(block.size for block in stream.borrowed)}
            for stream in self.streams], sorted(block.address for block in self.live))

    def expand(self, stream: Stream, size: int) -> None:
        self.say(f"[MEM]Expand memory pool at stream {0xa100 + stream.number:#x}, address "
                 f"{self.top:#x}, size {size}, block 0xb100. allocator addr 0xc100")
        stream.extents[self.top] = size
        stream.spans.append((self.top, self.top, size))
        self.top += size
        self.peak = max(self.peak, sum(sum(each.extents.values()) for each in self.streams))

    def take(self, stream: Stream, size: int) -> Tuple[int, int, int]:
        """The address, the size and the birth stream."""
        if not any(span[2] >= size for span in stream.spans):
            fitting = [block for block in stream.borrowed if block.size >= size]
            if fitting and len(stream.extents) >= self.most_extents:
                block = min(fitting, key=lambda each: each.size)
                stream.borrowed.remove(block)
                self.live.remove(block)
                self.nr_reused += 1
                return block.address, block.size, block.birth
            self.expand(stream, max(size, EXTENT))
        span = min((span for span in stream.spans if span[2] >= size), key=lambda each: each[2])
        stream.spans.remove(span)
        if span[2] > size:
            stream.spans.append((span[0], span[1], span[2] - size))
        return span[1] + span[2] - size, size, stream.number

    def allocate(self, stream: Stream, node: str) -> None:
        request = int(2 ** self.random.uniform(16, 21.5))
        address, size, birth = self.take(stream, -(-request // PAGE) * PAGE)
        block = Block(address, size, birth, node, [{stream.number} for _ in self.streams])
        kernel, tail = self.random.choice([
            ("AllocMemHbm", f"{size}, tensor size {request}, index 0"),
            ("AllocBatchHbm", f"{request}, index 0")])
        self.say(f"node_type[{TYPES[node.split('/')[1].split('_')[0]]}]", f"InferShape_{node}_7")
        self.say(f"[MEM]Alloc memory at stream {stream.number}, block 0xd100, "
                 f"address {address:#x}, size {tail}", f"{kernel}_{node}_40")
        self.say("", f"{kernel}_{node}_40")
        self.nr_blocks += 1
        self.live.append(block)
        self.held.append((block, stream.number))
        reader = self.random.randrange(len(self.streams))
        if reader != stream.number:
            self.say(f"[MEM]Memory wandering from stream {stream.number} to {reader}, "
                     f"address {address:#x}", f"AccessMemCrossStream_{node}_52")
            for belief in block.beliefs:
                belief.add(reader)
            self.held.append((block, reader))

    def give_back(self, block: Block) -> None:
        self.say(f"[MEM]Recycle memory at stream {block.birth}, address {block.address:#x}", "")
        self.live.remove(block)
        stream, start, size = self.streams[block.birth], block.address, block.size
        extent = max(each for each in stream.extents if each <= start)
        for span in [span for span in stream.spans if span[0] == extent]:
            if span[1] + span[2] == start or span[1] == start + size:
                stream.spans.remove(span)
                start, size = min(start, span[1]), size + span[2]
        stream.spans.append((extent, start, size))

    def recycle(self, block: Block, stream: Stream) -> None:
        for each in self.streams:
            each.unreported = [entry for entry in each.unreported if entry[0] is not block]
        if stream.number == block.birth:
            self.give_back(block)
        else:
            self.say(f"[MEM]Borrow-recycle memory at stream {stream.number}, "
                     f"address {block.address:#x}, birth stream {block.birth}", "")
            block.is_lent = True
            stream.borrowed.append(block)

    def free(self, block: Block, number: int) -> None:
        kernel, stream = f"FreeMemHbm_{block.node}_41", self.streams[number]
        for _ in range(self.random.choice([1, 1, 2])):  # a tensor shared within the stream
            self.say(f"[MEM]Free memory at stream {number}, address {block.address:#x}", kernel)
        block.beliefs[number].discard(number)
        if block.beliefs[number]:
            self.say(f"[MEM]Local-recycle memory at stream {number}, "
                     f"address {block.address:#x}, birth stream {block.birth}", "")
            stream.unreported += [(block, each.number) for each in self.streams if each != stream]
        else:
            self.recycle(block, stream)
        self.say("", kernel)

    def signal(self, source: Stream, target: Stream, node: str) -> None:
        event = source.number * len(self.streams) + target.number
        notices = [block for block, to in source.unreported if to == target.number]
        migrants = [block for block in source.borrowed if block.birth == target.number]
        source.unreported = [entry for entry in source.unreported if entry[1] != target.number]
        source.borrowed = [block for block in source.borrowed if block not in migrants]
        cargo = [("recycling", block) for block in notices]
        cargo += [("migration", block) for block in migrants]
        send, wait = f"SendEvents_{node}_45", f"WaitEvents_{node}_50"
        for kind, block in cargo:
            self.say(f"[MEM]Send memory {kind} event from stream {source.number}, "
                     f"event id {event}, address {block.address:#x}", send)
        self.say(f"Sent event {event} RT event 0xe100 from stream {source.number}", send)
        self.say(f"Waited event {event} RT event 0xe100 at stream {target.number}", wait)
        for kind, block in cargo:
            self.say(f"[MEM]Wait memory {kind} event at stream {target.number}, "
                     f"event id {event}, address {block.address:#x}", wait)
            block.beliefs[target.number] &= block.beliefs[source.number]
            if kind == "migration" or not block.beliefs[target.number]:
                self.recycle(block, target)

    def run(self, nr_nodes: int, notes_truth: bool = False) -> "Simulator":
        self.say("[KernelTrace] Start model tracing.")
        for stream in self.streams:
            self.say(f"Get rts stream {0xa100 + stream.number:#x} from logical stream "
                     f"{stream.number}, rts stream_id: 2", "SplitRtStreams_3")
        for index in range(nr_nodes):
            node = f"layer{index // 5}/{list(TYPES)[index % 5]}_{index % 3}"
            self.allocate(self.random.choice(self.streams), node)
            while len(self.held) > min(index, 2 * (nr_nodes - 1 - index), 60):
                self.free(*self.held.pop(self.random.randrange(len(self.held))))
            if index % 2:
                source, target = self.random.sample(self.streams, 2)
                self.signal(source, target, node)
            if notes_truth:
                self.note_truth()
        self.end_run()
        return self

    def end_run(self) -> None:
        for block in list(self.live):
            self.give_back(block)
        for stream in self.streams:
            for address in stream.extents:
                self.say(f"[MEM]Shrink memory pool at stream {0xa100 + stream.number:#x}, "
                         f"address {address:#x}, block 0xb100")
        self.streams = [Stream(stream.number) for stream in self.streams]
        self.say("", "LastWaitEvents_99")
        self.say("[KernelTrace] End model tracing.")

    def text(self) -> str:
        return "\n".join(self.lines) + "\n"
