"""The line editor of builds that have no libedit, typed at a terminal."""

import pexpect
import pyte
import pytest

LEFT, RIGHT, UP, DOWN, DELETE = "\x1b[D", "\x1b[C", "\x1b[A", "\x1b[B", "\x1b[3~"
COLUMNS = 20


class Editor:
    def __init__(self, binary):
        self.terminal = pexpect.spawn(
            str(binary), env={"TERM": "xterm"}, encoding="utf-8", dimensions=(24, COLUMNS)
        )
        self.terminal.delaybeforesend = None
        self.screen = pyte.Screen(COLUMNS, 24)
        self.wait_for(">>> ")

    def wait_for(self, pattern):
        self.terminal.expect(pattern)
        pyte.Stream(self.screen).feed(self.terminal.before + self.terminal.after)
        return self.terminal.match

    def type(self, keys, kind="message"):
        self.terminal.send(keys)
        return bytes.fromhex(self.wait_for(rf"{kind}=(\w*);\s+\S*>>> ")[1]).decode()

    def rows(self):
        return [row.rstrip() for row in self.screen.display]


@pytest.fixture
def editor(bin_dir):
    editor = Editor(bin_dir / "editor_driver")
    yield editor
    editor.terminal.close(force=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"aé鱼🦦{LEFT}{LEFT}\x7f{DELETE}x{RIGHT}!", "ax🦦!"),
        ("two\x01one \x05 three", "one two three"),
        ("one two  \x17\x1b[1;5Dand \x1b[1;5C\x0b", "and one"),
        (f"gone!{LEFT}{LEFT}\x15\x04", "!"),
        ("a\x1b\rb", "a\nb"),
        ("\x1b[200~a\r\nb\rc\x1b[201~d", "a\nb\ncd"),
        ("a\x1b[15~\x1bOPb", "ab"),
        ("/se\tk", "/set top-k"),
    ],
)
def test_keys(editor, keys, message):
    assert editor.type(keys + "\r") == message


def test_ctrl_d_on_an_empty_line_ends_the_input(editor):
    editor.terminal.send("\x04")
    editor.terminal.expect(pexpect.EOF)
    assert editor.terminal.wait() == 0


def test_history_keeps_the_unsent_line(editor):
    editor.type("one\r")
    editor.type("two\r")
    assert editor.type(f"{UP * 5}!\r") == "one!"
    assert editor.type(f"new{UP}{UP}{DOWN * 3}\r") == "new"


def test_ctrl_c_gives_up_the_line(editor):
    assert editor.type("lost\x03", "interrupted") == ""
    assert editor.type("next\r") == "next"


def test_a_wrapped_line_is_redrawn_in_place(editor):
    editor.type(f"{'鱼' * 9}abcdefghijklmnopqrstuvwxyz\x01{RIGHT}{DELETE}-\x05\x7f\x7f\r")
    assert editor.rows()[:3] == [f">>> 鱼-{'鱼' * 6}", "鱼abcdefghijklmnopq", "rstuvwx"]


def test_tab_lists_the_choices(editor):
    assert editor.type("/set top-\t\r") == "/set top-"
    assert editor.rows()[:3] == [">>> /set top-", "top-k  top-p", ">>> /set top-"]
