"""Each live profiler, as a user would leave it running."""

import os

# make soak sets this. Without it, the tests have their short form.
SECONDS = int(os.environ.get("SOAK_SECONDS", 0))
MMAP = "syscalls:sys_enter_mmap"

PROFILERS = {
    "mem-window": "mem-window -i 250 -o folder",
    "mem-window-threads": "mem-window -i 250 --per-tid --emit-events -o folder",
    "prometheus": "mem-window -i 250 --prometheus 0 --prometheus-expiry 1",
    "heap": "heap --save out.heap --flame-graph out.folded",
    "heap-growth": "heap --growth -i 1000",
    "llc-hotspot": "llc-hotspot -i 1000",
    "bp-watch": "bp-watch jobs_done -g",
    "pt-flame": "pt-flame --method sampled --flame-graph out.svg",
    "trace": f"trace -e {MMAP} -g --record out.data",
    "dwarf": f"trace -e {MMAP} --user-callchain=dwarf",
    "uprobe": "trace -e uprobe:job@churn --order",
    "page-faults": "page-faults --flame-graph out.pb.gz",
    "profile": "profile -i 1000",
    "task-state": "task-state -i 1000",
    "stat": f"stat -e minor-faults,{MMAP}",
    "top": f"top -e {MMAP} --max-keys 500",
    "multi-trace": f"multi-trace -e {MMAP} -e syscalls:sys_exit_mmap -i 1000",
    "usage": "usage -i 250",
    "why": "why --duration 0",
}
# These take -p PID in place of a program.
ATTACHED = {
    "snapshot": "snapshot -i 1000 --flame-graph out.folded",
    "heap-attached": "heap --growth -i 1000 --sample 4K",
}
# These watch the cgroup /box, in a guest. why is not among them, since it ends at an OOM kill.
IN_CONTAINER = {
    "stalls": "stalls -i 1000 --than 1ms -g",
    "oom": "oom --history 5s --reports reports",
    "usage": "usage -i 1000",
}
