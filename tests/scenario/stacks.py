"""What the tests of stacks and names share."""

from machines import TESTS

LSEEK = "syscalls:sys_enter_lseek"
SOURCE = TESTS / "workloads" / "stacks.c"


def build(output, flags="", source=SOURCE):
    return f"cc -D_GNU_SOURCE -g -O2 -pthread -iquote {TESTS.parent} {flags} {source} -o {output}\n"


def trace(program, options="-g", selector=LSEEK):
    return f"memprof trace -e '{selector}' --format json {options} -- {program}\n"


def functions(record):
    """The user frames' names from the innermost, without those of the workloads' plumbing."""
    return [frame["function"] for frame in record["stack"]
            if not frame.get("kernel") and frame["function"] not in ("mark", "run_mode")]
