"""memprof usage --live, under tmux."""

import re

import pytest

# The pane runs an interactive shell. "see" waits for a screen, and prints it as the part NAME.
TMUX = r"""
    export LC_ALL=C.UTF-8 SHELL=/bin/sh PS1='prompt> '
    t() { tmux -S "$PWD/socket" "$@" 3>&- 4<&-; }
    tmux -S "$PWD/socket" -f /dev/null -D 3>&- 4<&- >/dev/null 2>&1 &
    eventually test -S socket
    t new-session -d -x 80 -y 24 'exec sh -i'
    trap 'status=$?; [ $status = 0 ] || t capture-pane -p >&2; t kill-server; exit $status' EXIT
    shows() {
        t capture-pane -p >screen
        for pattern; do grep -Eq -- "$pattern" screen || return 1; done
    }
    see() { name=$1; shift; eventually shows "$@"; part "$name"; cat screen; }
    press() { t send-keys "$@"; }
    enter() { t send-keys -l -- "$1"; press Enter; }
    is_restored() {
        [ "$(t display -p '#{alternate_on}#{cursor_flag}#{keypad_cursor_flag}')" = 010 ] &&
            [ "$(stty -g <"$(t display -p '#{pane_tty}')")" = "$(cat modes)" ]
    }
    # The shell around memprof keeps its pid, and its exit status.
    live() {
        rm -f pid; echo "echo \$\$ >pid; ulimit -c 0; exec memprof usage --live $*" >start
        enter 'clear; sh start; echo "status $?"'
    }
    eventually shows prompt
    stty -g <"$(t display -p '#{pane_tty}')" >modes
    """
KEYS = "'^q quit'"


def lines(result, part):
    return result.part(part).splitlines()


def column(result, part, index):
    """The words at that place in the rows."""
    return [line.split()[index] for line in lines(result, part)[3:-1] if line]


@pytest.mark.slow
def test_sorting_searching_and_opening(sanitized):
    result = sanitized.run(f"""{TMUX}
        cp "$(command -v sleep)" napper; ./napper 1000 & small=$!
        eventually has_line napper /proc/$small/comm
        hold hoard anonymous 24 mapped 4 table then anonymous 40
        live -i 3600000 -p $target,$small
        see first napper {KEYS}; press q; eventually shows 'status 0'
        live -i 100 -p $target,$small
        eventually shows ' 0 +0 .*hoard'
        release; await_ready
        see grown '[+](39|4[0-2])[.].M .*hoard' {KEYS}
        press r; see reversed 'RSS\\^'
        press / N A P; see found '1 of 2 match' 'Search: NAP'
        press x; see nothing 'Nothing matches'
        press Escape; eventually shows 'Processes: 2,' {KEYS}
        press '>'; see by-anon ANONv
        press Enter; see parts "Process $target" 'Esc back'
        kill $target; see ended 'has ended; these are its last' table
        press Escape; eventually shows 'Processes: 1,'
        kill $small; see gone 'the target has ended' 'status 0'; is_restored""")
    assert [column(result, "first", index) for index in range(2, 7)] == [["n/a", "n/a"]] * 5
    assert column(result, "grown", -1) == column(result, "by-anon", -1) == ["hoard", "napper"]
    assert 66 <= float(column(result, "grown", 1)[0].rstrip("M")) < 74
    assert column(result, "reversed", -1) == ["napper", "hoard"]
    assert column(result, "found", -1) == ["napper"]
    assert re.search(r"^anonymous +64\.\dM", result.part("parts"), re.M)
    assert re.search(r"^(file|shmem) +4\.00M .*/table$", result.part("parts"), re.M)


@pytest.mark.parametrize("action, status", [
    ("press q", 0), ("press C-c", 0), ("kill -TERM $(cat pid)", 0), ("kill -HUP $(cat pid)", 0),
    ("press 'C-\\'", 131), ("kill -SEGV $(cat pid)", 139),
    (f"press C-z; eventually is_restored; eventually shows Stopped; t resize-window -x 120 -y 30;"
     f"""enter 'fg; echo "status $?"'; eventually shows ' CGROUP' {KEYS}; press q""", 0)],
    ids=["q", "int", "term", "hup", "quit", "crash", "suspend"])
def test_the_terminal_is_restored(anyone, action, status):
    anyone.run(f"""{TMUX}
        live -p $$; eventually shows {KEYS}
        if is_restored; then exit 1; fi
        {action}
        eventually shows 'status {status}$'; is_restored""")


def test_it_ends_with_its_terminal_even_if_it_ignores_sighup(anyone):
    anyone.run(f"""{TMUX}
        t new-window -d 'exec sh -i'; enter "trap '' HUP"
        live -p $$; eventually shows {KEYS}
        t kill-pane
        has_ended() {{ ! grep -q '^State:.[^Z]' /proc/$(cat pid)/status; }}
        eventually has_ended""")


@pytest.mark.parametrize("locale, word", [("C.UTF-8", "日"), ("C", r"\xe6\x97\xa5")])
def test_names_stay_text_at_any_size(anyone, locale, word):
    result = anyone.run(f"""{TMUX}
        name=$(printf '\\033[2J\\377\\n\\346\\227\\245%%s'); cp "$(command -v hoard)" "$name"
        hold "./$name" anonymous 1
        enter 'export LC_ALL={locale}'; live -p $target; eventually shows {KEYS}
        t resize-window -x 2 -y 2; press End Tab Tab
        t resize-window -x 40 -y 6; see narrow 'GROWTH +NAME' '^q quit.*[.]$'
        t resize-window -x 110 -y 30; see wide SWAP 'Tab cgroups'
        press Enter; see parts 'Esc back'""")
    assert len(lines(result, "narrow")) == 6 and lines(result, "wide")[29].startswith("q quit")
    assert r"\x1b[2J\xff\n" + word + "%s" in result.part("parts")
    assert r" \x1b[2J\xff\n" + word[:4] in result.part("wide")


@pytest.mark.slow
def test_many_processes_and_scrolling(anyone):
    """They are born within a few clock ticks, so their pids and times of birth differ little."""
    result = anyone.run(f"""{TMUX}
        hold sh -c 'for i in $(seq 299); do sleep 1000 & done; echo; wait'
        live -p $target --inherit; eventually shows 'Processes: 300,'
        press '<'; see top 'PID\\^' {KEYS}
        press End; eventually shows "^ *$(pgrep -P $target | sort -n | tail -1) "
        part pids; echo $target; pgrep -P $target""")
    assert column(result, "top", 0) == sorted(lines(result, "pids"), key=int)[:20]


@pytest.mark.slow
def test_why_runs_on_the_selected_process(host):
    """why ends early when its target does."""
    result = host.run(f"""{TMUX}
        hold hoard anonymous 24
        live -p $target,$$; eventually shows {KEYS}
        press w; see why "Watching process $target" "Process $target .hoard"; is_restored
        # why shows its progress once it has measured the target.
        eventually shows 'watching [(]'; kill $target; see report 'Press Enter to return'
        press Enter; eventually shows 'Processes: 1,' {KEYS}
        press q; eventually shows 'status 0'; is_restored""")
    assert "memprof: " not in result.part("report")
    # The terminal has broken no word in two.
    assert ("If memory grows, page faults are sampled. If threads wait for memory, "
            "their stalls are traced.") in " ".join(result.part("why").split())


@pytest.mark.parametrize("command, message", [
    ("usage --live -p $$", "needs a terminal"), ("usage --live -- true", "give it with -p"),
    ("usage --live --format json -p $$", "only draws"),
    ("trace -e usage/--live/ -p $$", "cannot be nested")])
def test_refusals(anyone, command, message):
    assert message in anyone.run(f"memprof {command}", 2).err


@pytest.mark.parametrize("term", ["dumb", "unheard-of"])
def test_a_terminal_that_cannot_be_drawn_on(anyone, term):
    anyone.run(f"""{TMUX}
        enter 'export TERM={term}'; live -p $$
        eventually shows "cannot draw on .* '{term}'" 'status 1'; is_restored""")


def test_cgroups_and_the_machine(cgroup_v2):
    stall = "[0-9.]+%"
    result = cgroup_v2.run(f"""{TMUX}
        new_cgroup app 100; new_cgroup app/db; new_cgroup other
        hold in_cgroup app/db hoard anonymous 20 closed 8 /disk/table then anonymous 30
        live --cgroups app --search-time 100
        eventually shows 'Cgroups: 2' ' 0 .*/app/db$'
        release; await_ready
        see cgroups '100M +[+](29|3[0-2])[.].M .* {stall} +/app/db$' {KEYS}
        press / d b Enter Enter; see parts '^Cgroup /app/db' 'Esc back'
        press Enter; eventually shows "^Process $target"
        press BSpace BSpace Tab; see processes 'Processes: 1,' '{stall} +hoard' {KEYS}
        press q; eventually shows 'status 0'
        live; see machine ' 0 .*hoard' memprof {KEYS}
        press Tab; see all 'Cgroups: 3' 'none .*/other$'""")
    assert sorted(column(result, "cgroups", -1)) == ["/app", "/app/db"]
    assert re.search(r"^page-cache +8\.00M .*/disk/table$", result.part("parts"), re.M)
    assert column(result, "machine", -1)[0] == "hoard" and "kthreadd" not in result.part("machine")
