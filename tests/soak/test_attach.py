"""A target is attached to again and again, and memprof is killed now and then."""

import random
import shutil

import pytest

from live import SECONDS

PYTHON = """import hashlib, select, sys, threading
def work():
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        parts = [bytes([i % 256]) * (600 + i) for i in range(200)]
        exec("parts += [str(i).encode() for i in range(200)]", {"parts": parts})
        digests.add(hashlib.md5(b"".join(parts)).hexdigest())
digests, threads = set(), [threading.Thread(target=work) for _ in range(2)]
[thread.start() for thread in threads]
print("ready", flush=True)
[thread.join() for thread in threads]
print("sound" if len(digests) == 1 else digests)
"""
# Each cycle that is not killed must succeed. One that is killed dies at a random step of attaching
# or detaching, or at a random time. Without --foreground, timeout would kill itself too, and the
# next cycle could begin before memprof has died.
CYCLES = """run() {{
        $1 memprof heap --leaks $2 -p $target --duration 0.01 -o /dev/null 3>&- 4<&-
    }}
    steps=$(run "kill_at 0" "")
    for cycle in {cycles}; do
        sample=; [ $((${{cycle#?}} % 2)) = 0 ] || sample="--sample 4K"
        case $cycle in
        s*) run "kill_at $((${{cycle#s}} * steps / 1000 + 1))" "$sample" >/dev/null ;;
        t*) run "timeout --foreground -s KILL 0.0$((${{cycle#t}} / 10 + 1))" "$sample" ;;
        *) run "" "$sample" || exit ;;
        esac
    done
"""


def cycles(count):
    kinds = ["c"] * (count - count // 10) + ["s", "s", "t"] * count
    words = [f"{kind}{random.randrange(1000)}" for kind in kinds[:count]]
    random.shuffle(words)
    return CYCLES.format(cycles=" ".join(words))


def check(result):
    assert result.out == "sound\n", result.err
    # The hectic program forks, so it may have a child at any moment.
    assert not [note for note in result.notes if "lost" not in note and "--inherit" not in note]


def rounds():
    """Each script has a time limit, so the long form takes several."""
    return [50] * 20 if SECONDS else [30]


def test_a_hectic_program(host):
    for count in rounds():
        check(host.run(f"hold allocating hectic 1; {cycles(count)} release; cat <&4"))


def test_python(host):
    for count in rounds() if SECONDS else [10]:
        check(host.run(f"""cat >main.py <<'END'\n{PYTHON}END
            hold python3 main.py; {cycles(count)} release; cat <&4"""))


def test_redis(host):
    if not shutil.which("redis-check-rdb"):
        pytest.skip("redis-tools is not installed")
    for count in rounds() if SECONDS else [10]:
        check(host.run(f"""ln -s $(which redis-check-rdb) redis-server
            ./redis-server --port 0 --unixsocket socket --save '' >/dev/null & target=$!
            ask() {{ redis-cli -s socket "$@"; }}; eventually ask ping >/dev/null
            (batches=0; until [ -e enough ]; do
                redis-benchmark -s socket -q -c 2 -n 2000 rpush list item >/dev/null || exit
                batches=$((batches + 1)); sleep 0.02
            done; echo $((batches * 2000)) >expected) & load=$!
            {cycles(count)} touch enough; wait $load
            [ "$(ask llen list)" = "$(cat expected)" ] && echo sound"""))


def test_on_arm64(arm64):
    for count in [10] * 6 if SECONDS else [2]:
        steps = " ".join(f"s{random.randrange(1000)} c{i}" for i in range(count))
        script = CYCLES.format(cycles=steps)
        check(arm64.run(f"hold allocating hectic 1; {script} release; cat <&4"))


@pytest.mark.parametrize("mode", ["busy", "idle"])
def test_death_at_each_step_of_a_first_attach(host, mode):
    result = host.run(f"""try() {{
            rm -f to_target from_target; hold allocating {mode} 1
            [ {mode} = busy ] || {{ release; await_ready; }}
            kill_at $1 memprof heap --summary -p $target --duration 0.01 -o /dev/null 3>&- 4<&-
            memprof heap --summary -p $target --duration 0.01 -o /dev/null 3>&- 4<&- || exit
            release; cat <&4 >>verdicts
        }}
        steps=$(try 0); stride={1 if SECONDS else 9}
        for step in $(seq $(({random.randrange(9)} % stride + 1)) $stride $steps); do
            try $step >/dev/null; echo $step
        done | wc -l; part verdicts; cat verdicts""")
    assert int(result.part()) > 5
    assert result.part("verdicts") == "sound\n" * (int(result.part()) + 1)
