"""The chat, typed at a terminal. What it holds is read back with /save."""

import json
import re
import signal
from pathlib import Path

import pexpect
import pytest
from PIL import Image

GREEDY = ["--temperature", "0", "--max-tokens", "8", "--ignore-eos", "--threads", "1"]
# Bracketed paste is switched on just before each prompt, and a reply cannot hold an escape.
PROMPT = r"\x1b\[\?2004h[>.]{3} "


class Chat:
    def __init__(self, minnow, bundle, folder, flags, env):
        self.folder = folder
        self.terminal = pexpect.spawn(
            str(minnow.binary),
            ["run", str(bundle), *GREEDY, *map(str, flags)],
            env={**minnow.env, "TERM": "xterm", "NO_COLOR": "", **env},
            cwd=folder,
            encoding="utf-8",
            timeout=120,
        )
        self.terminal.delaybeforesend = None
        self.terminal.expect(PROMPT)

    def keys(self, keys):
        """Types, and returns what is shown before the next prompt."""
        self.terminal.send(keys)
        self.terminal.expect(PROMPT)
        return self.terminal.before

    def say(self, line):
        return self.keys(line + "\r")

    def messages(self):
        assert "Saved" in self.say("/save! peek.json")
        return json.loads((self.folder / "peek.json").read_text())["messages"]

    def texts(self, role):
        return [message["content"] for message in self.messages() if message["role"] == role]

    def exit_code(self, keys):
        self.terminal.send(keys)
        self.terminal.expect(pexpect.EOF)
        return self.terminal.wait()


@pytest.fixture
def start(minnow, text_bundle, tmp_path):
    chats = []

    def start(*flags, model=text_bundle, env=None):
        chats.append(Chat(minnow, model, tmp_path, flags, env or {}))
        return chats[-1]

    yield start
    for chat in chats:
        chat.terminal.close(force=True)


@pytest.fixture
def cold_reply(minnow, text_bundle):
    def cold_reply(messages):
        flags = ["--messages", "-", *GREEDY]
        return minnow.json("run", text_bundle, *flags, stdin=json.dumps(messages))["text"]

    return cold_reply


def test_only_the_main_thread_takes_the_terminals_signals(start):
    """The line editor's handler crashes on any other."""
    chat = start("--threads", 2)
    chat.say("Hi")
    masks = {
        int(status.parent.name): int(re.search(r"SigBlk:\s+(\w+)", status.read_text())[1], 16)
        for status in Path(f"/proc/{chat.terminal.pid}/task").glob("*/status")
    }
    assert len(masks) > 1
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTSTP, signal.SIGWINCH):
        takers = [thread for thread, mask in masks.items() if not mask >> (number - 1) & 1]
        assert takers == [chat.terminal.pid]


def test_later_turns_equal_cold_runs(start, cold_reply):
    chat = start("--system", "Be brief.")
    for line in ["Name a fruit", "Another", "/retry", "List both"]:
        chat.say(line)
    messages = chat.messages()
    assert [m["role"] for m in messages] == ["system", *["user", "assistant"] * 3]
    for turn in [2, 4, 6]:
        assert messages[turn]["content"] == cold_reply(messages[:turn])
    assert chat.exit_code("/exit\r") == 0


def test_clear_keeps_only_the_system_message(start, cold_reply):
    chat = start("--system", "Be brief.")
    for line in ["My locker code is 7391", "/clear", "What is my locker code?"]:
        chat.say(line)
    *asked, answer = chat.messages()
    assert [m["content"] for m in asked] == ["Be brief.", "What is my locker code?"]
    assert answer["content"] == cold_reply(asked)
    assert chat.exit_code("\x04") == 0


def test_retry_draws_again_even_with_a_seed(start):
    chat = start("--temperature", 2, "--seed", 1)
    assert "nothing to answer" in chat.say("/retry")
    chat.say("Hi")
    first = chat.texts("assistant")
    chat.say("/retry")
    assert chat.texts("user") == ["Hi"]
    assert chat.texts("assistant") != first


def test_editing_works_on_characters_with_no_locale(start):
    chat = start(env={"LC_ALL": "C"})
    chat.say("é模型🦦\x7f\x1b[D!")
    chat.say("\x1b[A again")
    assert chat.texts("user") == ["é模!型", "é模!型 again"]


def test_messages_of_several_lines(start):
    chat = start()
    for line in ['"""', "  one", "", '/two"""', "three\\", "four", "five\x1b\rsix"]:
        chat.say(line)
    chat.say("\x1b[200~seven\r\teight\x1b[201~!")
    assert chat.texts("user") == ["  one\n\n/two", "three\nfour", "five\nsix", "seven\n\teight!"]


def test_commands_are_told_from_text(start):
    chat = start()
    assert re.search("/retry.*/save FILE.*Ctrl-C", chat.say("/help"), re.DOTALL)
    assert "/help lists them" in chat.say("/claer")
    assert "usage: /save FILE" in chat.say("/save")
    chat.say("   ")
    chat.say("/usr/bin is what?")
    assert chat.texts("user") == ["/usr/bin is what?"]


def test_ctrl_c_stops_the_reply_and_keeps_the_chat(start):
    chat = start("--max-tokens", 100000)
    chat.terminal.send("Go on\r")
    chat.terminal.expect(r"\x1b\[\?2004l[\s\S]{40}")
    assert "Stopped" in chat.keys("\x03")
    assert chat.texts("user") == ["Go on"]
    assert chat.texts("assistant")[0]
    assert chat.exit_code("/exit\r") == 0


def test_a_turn_that_does_not_fit_loses_nothing(start, cold_reply):
    chat = start("--context", 200)
    chat.say("Hi")
    assert "200" in chat.say("x y " * 200)
    assert chat.texts("user") == ["Hi", "x y " * 200]
    chat.say("Shorter")
    messages = chat.messages()
    assert chat.texts("user") == ["Hi", "Shorter"]
    assert messages[-1]["content"] == cold_reply(messages[:-1])


def test_a_failed_load_or_save_loses_nothing(start, tmp_path):
    chat = start()
    chat.say("Hi")
    before = chat.messages()
    for contents in ['[{"role": "user", "con', '[{"role": "user", "content": 5}]', "{}"]:
        (tmp_path / "bad.json").write_text(contents)
        assert re.search("error:.*bad.json", chat.say("/load bad.json"))
    assert re.search("error:.*absent.json", chat.say("/load absent.json"))
    assert re.search("error:.*nowhere", chat.say("/save nowhere/chat.json"))
    assert "not a saved chat" in chat.say("/save bad.json")
    assert (tmp_path / "bad.json").read_text() == "{}"
    assert chat.messages() == before


def test_save_replaces_only_this_chats_own_file(start, tmp_path):
    path = tmp_path / "chat.json"
    first = start()
    for line in ["Hi", "/save chat.json", "More", "/save ./chat.json"]:
        assert "error:" not in first.say(line)
    kept = path.read_text()
    assert len(json.loads(kept)["messages"]) == 4
    assert path.stat().st_mode & 0o777 == 0o600

    second = start()
    assert "holds another chat" in second.say("/save chat.json")
    second.say("/load chat.json")
    second.say("/clear")
    assert "holds another chat" in second.say("/save chat.json")
    assert path.read_text() == kept

    third = start()
    third.say("/load chat.json")
    third.say("Again")
    assert "Saved 6" in third.say("/save chat.json")
    assert "has changed" in first.say("/save chat.json")
    assert "Saved 4" in first.say("/save! chat.json")


def test_a_plain_array_can_be_loaded_and_answered(start, cold_reply, tmp_path):
    asked = [{"role": "user", "content": "Où?"}]
    (tmp_path / "my chat.json").write_text(json.dumps(asked, ensure_ascii=False), "utf-16")
    chat = start()
    chat.say("/load 'my chat.json'")
    chat.say("/retry")
    assert chat.messages() == [*asked, {"role": "assistant", "content": cold_reply(asked)}]


def test_a_saved_chat_holds_its_pictures(start, vision_bundle, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "red one.png")
    Image.new("RGB", (2, 2000)).save(tmp_path / "thread.png")
    chat = start("--thinking", "off", model=vision_bundle)
    assert "error:" in chat.say("/image thread.png")
    for line in [r"/image red\ one.png", "What is it?", "/save kept.json", "And so?"]:
        assert "error:" not in chat.say(line)
    (tmp_path / "red one.png").unlink()

    saved = json.loads((tmp_path / "kept.json").read_text())
    assert (saved["format"], saved["version"]) == ("minnow-chat", 1)
    picture, _ = saved["messages"][0]["content"]
    assert picture["image_url"]["url"].startswith("data:image/png;base64,")
    later = start("--thinking", "off", model=vision_bundle)
    later.say("/load kept.json")
    later.say("And so?")
    assert later.messages() == chat.messages()


def test_reasoning_is_dimmed_and_the_reply_has_no_control_characters(start, vision_bundle):
    flags = ["--thinking", "on", "--thinking-budget", 5, "--max-tokens", 300, "--temperature", 9]
    chat = start(*flags, "--seed", 1, model=vision_bundle)
    shown = chat.say("Hi").partition("\x1b[?2004l")[2]
    controls = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"
    assert "\x1b[2m" in shown
    assert re.search(controls, chat.texts("assistant")[0])
    assert not re.search(controls, re.sub(r"\x1b\[(2m|0m|K)", "", shown))
