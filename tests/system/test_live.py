"""`profctl top` on a terminal, which is tmux."""
import os
import re
import shlex
import signal
import tempfile
from pathlib import Path

import pytest

import made_profiles as made
from harness import PROFCTL, need, run, wait_for
from native import burner

COLOUR = re.compile(r"\x1b\[(\d+;)*([349][0-8]|10[0-7])[;m]")


class Terminal:
    def __init__(self, folder):
        self.command = [need("tmux"), "-u", "-S", f"{folder}/tmux", "-f", "/dev/null"]

    def tmux(self, *arguments, **options):
        return run(*self.command, *arguments, **options).stdout

    def start(self, *arguments, **environment):
        """The shell stays, to say how profctl ended and whether it put the terminal back."""
        # A file's whole path could push the rest of the title off the screen.
        folder = next((word.parent for word in arguments if isinstance(word, Path)), "/")
        arguments = [word.name if isinstance(word, Path) else word for word in arguments]
        settings = {"TERM": "screen-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **environment}
        top = shlex.join(map(str, ["env", *map("=".join, settings.items()), PROFCTL, "top", *arguments]))
        script = (f'was=$(stty -g); {top}; '
                  'echo "status $? $([ "$was" = "$(stty -g)" ] && echo restored)"; read _')
        self.tmux("new-session", "-d", "-c", folder, "-x", 100, "-y", 24, "sh", "-c", script)
        return self

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def expect(self, pattern, *keys):
        """Presses `keys`, and returns the screen once it matches."""
        for key in keys:
            self.tmux("send-keys", key)
        try:
            return wait_for(lambda: re.search(pattern, self.screen(), re.S), repr(pattern)).string
        except pytest.fail.Exception:
            print(self.screen())
            raise


@pytest.fixture
def terminal():
    with tempfile.TemporaryDirectory() as folder:
        started = Terminal(folder)
        yield started
        started.tmux("kill-server", check=False)


@pytest.fixture
def shop(tmp_path):
    return made.shop().save(tmp_path / "shop.pprof")


def test_rows_sort_and_quitting_restores_the_terminal(terminal, shop):
    screen = terminal.start("-i", shop).expect(r"of 4 cores.*SELF↓.*parse.*render.*vfs_write.*Scavenge.*quit")
    assert re.search(r"25.0% +30.0% +0.25 .* parse +/srv/app.js:40", screen)
    terminal.expect(r"TOTAL↓.*main.*serve.*parse", "s")
    terminal.expect(r"TOTAL↑.*escape.*serve.*main", "r")
    terminal.expect(r"FUNCTION↑.*escape.*main.*parse.*Scavenge.*serve", "s")
    terminal.expect("Reverse the order", "?")
    terminal.expect("status 0 restored", "q", "q")


def test_the_filter_takes_any_letter_and_can_be_cleared(terminal, shop):
    terminal.start("-i", shop).expect("quit")
    terminal.expect("No row matches", "/", "WRITq")
    assert "parse" not in terminal.expect(r"vfs_write.* write.*2 of 8 rows.*quit", "BSpace", "Enter")
    terminal.expect("parse", "Escape")


def test_a_function_opens_into_callers_and_callees_that_open_in_turn(terminal, shop):
    terminal.start("-i", shop).expect("quit")
    terminal.expect(r"Callers\s+30.0%[^\n]*serve.*Function\s+25.0% +30.0%[^\n]*parse.*"
                    r"Callees\s+5.0%[^\n]*escape", "Enter")
    terminal.expect(r"calls of escape.*Callers\s+5.0%[^\n]*parse[^\n]*\s+5.0%[^\n]*render", "End", "Enter")
    terminal.expect(r"by function.*Scavenge", "Left", "Left")


def test_groupings_switch_and_open_into_their_functions(terminal, shop):
    terminal.start("-i", shop).expect("quit")
    terminal.expect(r"by module.*60.0%[^\n]*app.js", "g", "g")
    terminal.expect(r"by process.*100.0%[^\n]*app", "g")
    terminal.expect(r"by line.*parse", "G", "G")


def test_a_fleet_s_process_opens_without_its_namesakes_on_other_hosts(terminal, tmp_path):
    fleet = made.Recording(1).add(["parse"], 60, pid=7, host="east").add(["render"], 40, pid=7, host="west")
    terminal.start("-i", fleet.save(tmp_path / "fleet.pprof"), "--by", "process").expect("east.*west.*quit")
    assert "render" not in terminal.expect("pid 7 · host east · by function.*parse.*quit", "Enter")


def test_resizing_redraws_and_keeps_the_cursor_in_sight(terminal, tmp_path):
    recording = made.Recording(1)
    for rank in range(100):
        recording.add([f"rank{rank}"], 200 - rank)
    terminal.start("-i", recording.save(tmp_path / "many.pprof"), LINES="24", COLUMNS="80").expect("quit")
    terminal.expect("rank99", "End")
    for columns, lines, pattern in ((40, 8, r"\d  rank99"), (2, 2, r"\A.?…\n.?…\n\Z"),
                                    (140, 50, r"rank60.*█ *\S* +rank99.*quit")):
        terminal.tmux("resize-window", "-x", columns, "-y", lines)
        terminal.expect(pattern)
    terminal.expect("status 0 restored", "C-c")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color_leaves_out_all_colour(terminal, shop, no_color):
    terminal.start("-i", shop, NO_COLOR=no_color).expect("quit")
    assert bool(COLOUR.search(terminal.screen("-e"))) == (not no_color)


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_hostile_names_take_one_line_each_and_control_nothing(terminal, tmp_path, locale):
    terminal.start("-i", made.hostile().save(tmp_path / "hostile.pprof"), LC_ALL=locale)
    screen = terminal.expect(r"wide字+ ?…\n[^\n]*main.*quit")
    for name in made.HOSTILE_NAMES[:6] + ["漢字の関数🔥", "?]0;owned??[2J", "two?lines"]:
        assert name in screen
    assert len(re.findall(r"^ +\d+\.\d% ", screen, re.M)) == len(made.HOSTILE_NAMES) + 1
    assert "owned" not in terminal.tmux("display-message", "-p", "#{pane_title}")


def test_n_limits_the_rows(terminal, shop):
    assert "vfs_write" not in terminal.start("-i", shop, "-n", 2).expect("parse.*render.*quit")


def test_an_empty_selection_of_a_file_is_explained(terminal, shop):
    terminal.start("-i", shop, "--comm", "nobody").expect("no samples.*status 1")


def test_an_unknown_terminal_is_a_clear_error(terminal, shop):
    terminal.start("-i", shop, TERM="no-such-terminal").expect("no-such-terminal.*--once.*status 1 restored")


def test_it_follows_a_daemon_that_goes_away_comes_back_and_hangs(terminal, daemon, spawn, tmp_path):
    def burn(name):
        return spawn(burner(tmp_path / name, name), 600)

    first = burn("first_burner")
    terminal.start(PROFD_SOCKET=str(daemon.socket)).expect("quit")
    terminal.expect("first_burner.*filter: _burner", "/", "_burner", "Enter")
    terminal.expect("by process", "g", "g", "g")
    terminal.expect(r"first_burner.*1 of \d+ rows", "/", "first_burner", "Enter")
    terminal.expect(rf"pid {first.pid} · by function.*first_burner", "Enter")
    terminal.expect("by function.*filter: _burner", "Left", "G", "G", "G", "/", "_burner", "Enter")
    terminal.expect("first_burner")
    first.kill()
    daemon.stop()
    terminal.expect(r"Not up to date.*cannot\s+reach.*first_burner")
    daemon.start()
    burn("second_burner")
    assert "Not up to date" not in terminal.expect("second_burner")
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        terminal.expect("by line.*Loading", "g")
        terminal.expect("status 0 restored", "q")
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
