"""Snapshots of a threaded program that allocates all the time."""

from live import SECONDS

BATCH = 50
BLOCKS = 4 * 500 + 5
# On a busy machine, threads with so low a priority can wait long for a CPU on which to stop.
SNAP = "memprof snapshot --format json --max-pause 60"


def test_many_snapshots(host):
    """The program checks its own blocks. Each of its threads may be inside malloc()."""
    nr_partial = nr_wrong = 0
    for _ in range(1000 // BATCH if SECONDS else 1):
        result = host.run(f"""set -e; hold nice -n 15 snapped churns 500
            {SNAP} -p $target
            for _ in $(seq 2 {BATCH if SECONDS else 5}); do
                {SNAP} -p $target --summary
            done; release; wait $target""")
        summaries = [row for row in result.records() if row["event"] == "snapshot-summary"]
        assert len(summaries) == (BATCH if SECONDS else 5)
        for row in summaries:
            nr_partial += bool(row["problems"])
            is_wrong = abs(row["live_count"] - BLOCKS) > 12 or row["leaked_count"] > 4
            nr_wrong += is_wrong
            assert row["problems"] or not is_wrong, row
    print(f"{nr_partial} snapshots said that they were partial, and {nr_wrong} of those were wrong")
    assert not SECONDS or nr_partial < 100
