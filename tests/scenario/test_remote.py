"""push= and pull=, on loopback, files and pipes."""

import pytest

LSEEK = "syscalls:sys_enter_lseek"


def offsets(result, part=None):
    return [record["offset"] for record in result.records(part)]


def is_connected(port):
    """The listener's end of a connection has an inode once it has been accepted."""
    return f"grep -qE ':{port:04X} [0-9A-F:]+ 01 ([^ ]+ +){{5}}[1-9]' /proc/net/tcp"


def test_pulled_events_have_their_names_and_join_the_order(sanitized, free_port):
    result = sanitized.run(f"""hold stacks gated 1000
        attach memprof trace -e '{LSEEK}/offset%2==0/stack/push={free_port}/' -p $target -o pushed
        attach memprof trace --order --format json -p $target \\
            -e '{LSEEK}/offset>0/pull={free_port}/alias=far/,{LSEEK}/offset%2==1/'
        eventually {is_connected(free_port)}; sleep 0.2
        release; await_ready; eventually grep -q 0x000003e6 pushed; sleep 0.5; release; wait""")
    records = result.records()
    assert sorted(offsets(result)) == list(range(1, 1000))
    # A stall of the machine can outlast the time that records are held, and is then reported.
    assert offsets(result) == list(range(1, 1000)) or "too late" in result.err
    assert [record["event"] for record in sorted(records, key=lambda r: r["offset"])[:2]] == [
        LSEEK, "far"]
    far = next(record for record in records if record["event"] == "far")
    assert (far["comm"], far["stack"][-1]["function"]) == ("stacks", "main")


def test_a_listening_receiver_outlives_its_peers_and_their_nonsense(sanitized, free_port):
    push = f"memprof trace -e '{LSEEK}//push=127.0.0.1:{free_port}/' -o /dev/null"
    # A wildcard address is on every interface, so this one has only its own loopback.
    result = sanitized.run(f"""cat >inside <<'END'
        ip link set lo up
        memprof trace -e '*//pull=0.0.0.0:{free_port}/' -N 5 --format json --duration 60 &
        for i in $(seq 600); do ss -Hltn | grep -q :{free_port} && break; sleep 0.05; done
        {push} -- workload syscalls 2
        bash -c 'exec 5<>/dev/tcp/127.0.0.1/{free_port}; echo "GET / HTTP/1.0 and more" >&5
            cat <&5'
        {push} -- workload syscalls 3
        wait
END
        unshare --net sh inside""")
    assert offsets(result) == [0, 1, 0, 1, 2] and "perf.data" in result.notes[0]


def test_standard_io_and_files_carry_the_stream(machine):
    result = machine.run(f"""
        memprof trace -e '{LSEEK}//push=-/' -- sh -c 'echo noise; workload syscalls 3' |
            memprof trace -e '{LSEEK}//pull=-/' --format json
        part files
        memprof trace -e '{LSEEK}/offset%2==0/push="./a"/,{LSEEK}/offset%2==1/push=b/' \\
            -o /dev/null -- workload syscalls 100
        memprof trace -e '*//pull=a/,*//pull=b/' --order --format json""")
    assert offsets(result) == [0, 1, 2]
    assert offsets(result, "files") == list(range(100))


def test_a_profilers_rows_are_pushed_and_replayed(host):
    result = host.run("""
        memprof trace -e 'mem-window/-i 60000/push=rows/' --format json -- workload faults 1000
        part pulled; memprof trace -e 'mem-window/minor_faults>=1000/pull=rows/' --format json
        part replayed; memprof trace -e mem-window --input rows --format json
        part csv; memprof trace -e 'mem-window//pull=rows/' --format csv""")
    assert result.records() and result.part() == result.part("pulled") == result.part("replayed")
    assert ",minor_faults," in result.part("csv").splitlines()[0]


def test_a_replay_waits_for_its_peer_and_a_closed_pipe_ends_the_run(host):
    result = host.run(f"""
        memprof trace -e {LSEEK} --record r.data -o /dev/null --stats - -- workload syscalls 100000
        memprof trace --input r.data -e '{LSEEK}//push=-/' |
            (sleep 0.5; memprof trace -e '*//pull=-/' -o /dev/null --stats -)
        hold workload gated 0; memprof trace -e '{LSEEK}//push=-/' -p $target | head -c 8 >/dev/null
        memprof trace -e '{LSEEK}/-N 2 --filter offset>4/pull=r.data/' --format json""")
    recorded, pulled, *chosen = result.records()
    assert recorded["delivered"] == pulled["delivered"] > 50000
    assert [record["offset"] for record in chosen] == [5, 6]


@pytest.mark.parametrize("fate", ["STOP", "KILL"])
@pytest.mark.slow
def test_a_slow_or_dead_peer_costs_counted_loss(host, free_port, fate):
    result = host.run(f"""hold stacks gated 400000
        attach memprof trace -e '{LSEEK}//push={free_port}/' -p $target -o /dev/null --stats sent
        sender=$profiler
        attach memprof trace -e '*//pull={free_port}/' -o /dev/null --stats received
        eventually {is_connected(free_port)}; sleep 0.2; kill -{fate} $profiler
        release; await_ready; sleep 1; kill -CONT $profiler; sleep 0.5; release; wait
        cat sent received""")
    sent, *received = result.records()
    assert sent["delivered"] + sent["lost"] == 400000 and sent["not_pushed"] > 100000
    assert sent["memprof_peak_rss_bytes"] < 150e6 and "did not reach" in result.err
    if fate == "STOP":
        assert received[0]["delivered"] + received[0]["lost"] == 400000
