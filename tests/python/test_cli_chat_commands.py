"""The chat's commands, completion, wrapping and full context, typed at a terminal."""

import json
import re

import pytest
from PIL import Image
from test_cli_chat import cold_reply, start  # noqa: F401

# ruff: noqa: F811

SAVED_BY_THE_FIRST_RELEASE = {
    "format": "minnow-chat",
    "version": 1,
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where is Oslo?"},
        {"role": "assistant", "content": "In Norway.", "reasoning_content": "North."},
    ],
}


def reply_shown(chat, line):
    shown = chat.say(line).partition("\x1b[?2004l")[2]
    return shown.replace("\r", "").strip("\n")


def favouring(biases):
    """Flags that make the tiny model, whose ids are bytes, write these characters."""
    return [
        word for text, bias in biases.items() for word in ["--logit-bias", f"{ord(text)}={bias}"]
    ]


@pytest.mark.parametrize(
    ("encoding", "line_end", "flags"),
    [
        ("utf-8", "\n", []),
        ("utf-8-sig", "\r\n", []),
        ("utf-16", "\r\n", []),
        ("cp1252", "\r", ["--encoding", "windows-1252"]),
    ],
)
def test_a_file_goes_with_the_next_message(start, tmp_path, encoding, line_end, flags):
    (tmp_path / "my notes.md").write_text("Café\n```\ncode\n```\n", encoding, newline=line_end)
    (tmp_path / "b.txt").write_text("Thé")
    chat = start(*flags)
    assert re.search(r"\d+ tokens", chat.say("/file 'my notes.md'"))
    for line in ["/file b.txt", "Sum up", "More"]:
        chat.say(line)
    assert chat.texts("user") == [
        "my notes.md:\n````\nCafé\n```\ncode\n```\n````\n\nb.txt:\n```\nThé\n```\n\nSum up",
        "More",
    ]


def test_a_file_that_cannot_be_used_is_refused(start, tmp_path):
    chat = start("--context", 200)
    for name, data, words in [
        ("a.pdf", b"%PDF-1.7\n", "a PDF"),
        ("latin.txt", b"caf\xe9", "not UTF-8"),
        ("empty.txt", b"\n", "empty"),
        ("long.txt", b"x y " * 200, "context holds 200"),
    ]:
        (tmp_path / name).write_bytes(data)
        assert re.search(f"error:.*{name}.*{words}", chat.say(f"/file {name}"))
    assert re.search("error:.*absent", chat.say("/file absent"))
    assert "error:" in chat.say("/file .")
    chat.say("Hi")
    assert chat.texts("user") == ["Hi"]


def test_a_picture_given_as_a_file_is_a_picture(start, vision_bundle, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "red.png")
    chat = start("--thinking", "off", model=vision_bundle)
    chat.say("/file red.png")
    chat.say("What?")
    assert [part["type"] for part in chat.texts("user")[0]] == ["image_url", "text"]


def test_the_system_message_can_be_shown_changed_and_removed(start, cold_reply):
    chat = start()
    assert "no system message" in chat.say("/system")
    for line in ["Hi", "/system Be brief.", '/set system "Be kind."', "More"]:
        chat.say(line)
    assert "Be kind." in chat.say("/system")
    *asked, answer = chat.messages()
    assert asked[0] == {"role": "system", "content": "Be kind."}
    assert (len(asked), answer["content"]) == (4, cold_reply(asked))
    chat.say("/system off")
    assert chat.messages() == [*asked[1:], answer]


def test_set_does_what_the_flags_do(start, minnow, text_bundle):
    chat = start()
    for line in [
        "temperature 1.5",
        "--top-k=9",
        "parameter seed 7",
        "max_tokens = 12",
        "min_p 0.9",
    ]:
        assert "error:" not in chat.say(f"/set {line}")
    chat.say("/set min_p default")
    for line in ["temperature hot", "top_p 2", "repeat_penalty 0", "colour red", "wrap 3", "seed"]:
        assert "error:" in chat.say(f"/set {line}")
    assert re.search(r"temperature +1\.5 .*top_k +9 ", chat.say("/set"), re.DOTALL)
    chat.say("Hi")
    flags = ["--temperature", 1.5, "--top-k", 9, "--seed", 7, "--max-tokens", 12, "--ignore-eos"]
    assert chat.texts("assistant") == [minnow.json("run", text_bundle, "Hi", *flags)["text"]]


def test_undo_takes_back_one_thing_at_a_time(start, cold_reply, tmp_path):
    (tmp_path / "a.txt").write_text("text")
    chat = start("--system", "Be brief.")
    assert "nothing to undo" in chat.say("/undo")
    for line in ["One", "Two", "/file a.txt", "/undo", "/undo", "Three"]:
        chat.say(line)
    *asked, answer = chat.messages()
    assert chat.texts("user") == ["One", "Three"]
    assert answer["content"] == cold_reply(asked)
    chat.say("/undo")
    chat.say("/undo")
    assert chat.messages() == asked[:1]


def test_stats_count_the_tokens(start, minnow, text_bundle):
    chat = start("--context", 300)
    assert "0 of 300 tokens" in chat.say("/stats")
    chat.say("Hi")
    prompt = len(minnow.json("run", text_bundle, "Hi", "--max-tokens", 1)["prompt_ids"])
    pattern = rf"{prompt + 8} of 300 tokens.*Last prompt +{prompt} tokens.*Last reply +8 tokens"
    assert re.search(pattern, chat.say("/stats"), re.DOTALL)
    chat.say("/set stats on")
    assert "tokens/s" in chat.say("More")


def test_tab_completes_commands_settings_and_paths(start, tmp_path):
    (tmp_path / "my docs").mkdir()
    (tmp_path / "my docs" / "résumé.txt").write_text("text")
    chat = start()
    assert "Set when_full to drop" in chat.say("/se\twh\tdr\t")
    assert "my docs/résumé.txt" in chat.say("/fi\tmy\t\t")
    assert re.search("/system +/set +/stats +/save", chat.say("/s\t"))
    chat.say("Hi")
    assert chat.texts("user")[0].startswith("résumé.txt:")


def test_lines_break_between_words_only_on_the_screen(start):
    flags = ["--max-tokens", 300, "--temperature", 9, "--seed", 1]
    chat = start(*flags, *favouring({"a": 100, "b": 100, " ": 95}), "--top-k", 3)
    chat.terminal.setwinsize(24, 30)
    lines = reply_shown(chat, "Hi").split("\n")
    (text,) = chat.texts("assistant")
    assert len(text) == 300 and "\n" not in text
    assert " ".join(lines).split() == text.split()
    assert all(len(line) <= 30 for line in lines)
    for line, following in zip(lines, lines[1:], strict=False):
        gap = re.search(re.escape(line) + "( +)" + re.escape(following), text)[1]
        assert len(line + gap + following.split()[0]) > 30
    chat.say("/set wrap off")
    assert "\n" not in reply_shown(chat, "More")


def test_a_leading_space_is_trimmed_only_on_the_screen(start, minnow, text_bundle):
    flags = ["--max-tokens", 2, "--presence-penalty", 100, *favouring({" ": 100, "a": 50})]
    chat = start(*flags)
    assert reply_shown(chat, "Hi") == "a"
    assert chat.texts("assistant") == [" a"]
    assert minnow("run", text_bundle, "Hi", "--temperature", 0, *flags).stdout == " a\n"


def fill(chat):
    """Talks until the chat offers to drop turns, and returns how many."""
    for turn in range(20):
        if offer := re.search(r"Drop the oldest (\d+) turn", chat.say(f"Message {turn}")):
            return int(offer[1])
    raise AssertionError("the context never filled")


def test_a_full_context_offers_to_drop_the_oldest_turns(start, cold_reply):
    chat = start("--context", 250, "--system", "Be brief.")
    dropped = fill(chat)
    assert f"dropped the oldest {dropped} turn" in chat.say("y")
    system, *turns, answer = chat.messages()
    assert turns[0]["content"] == "Message 0"
    assert answer["content"] == cold_reply([system, *turns[2 * dropped :]])
    assert f"reads the last {len(turns) // 2 + 1 - dropped}" in chat.say("/stats")

    fill(chat)
    chat.say("always")
    shown = "".join(chat.say("And more") for _ in range(6))
    assert "dropped the oldest" in shown
    assert "Drop the" not in shown and "error:" not in shown


@pytest.mark.parametrize("answer", ["n\r", "\x03"])
def test_nothing_is_dropped_without_a_yes(start, answer):
    chat = start("--context", 250)
    chat.say("x" * 120)
    assert "Drop the oldest 1 turn?" in chat.say("y" * 150)
    assert "dropped" not in chat.keys(answer)
    assert chat.texts("user") == ["x" * 120, "y" * 150]
    assert len(chat.texts("assistant")) == 1
    chat.say("/retry")
    assert "dropped" in chat.say("")
    assert len(chat.texts("assistant")) == 2


def test_a_chat_of_the_first_release_goes_on(start, cold_reply, tmp_path):
    path = tmp_path / "old.json"
    path.write_text(json.dumps(SAVED_BY_THE_FIRST_RELEASE, indent=2))
    chat = start("--resume", "old.json")
    assert re.search("You: Where is Oslo.*Reply: In Norway", chat.terminal.before, re.DOTALL)
    chat.say("And Bergen?")
    assert "Saved 5 messages to old.json" in chat.say("/save")
    *asked, answer = json.loads(path.read_text())["messages"]
    assert asked[:3] == SAVED_BY_THE_FIRST_RELEASE["messages"]
    assert answer["content"] == cold_reply(asked)


def test_a_saved_chat_brings_its_settings_but_flags_win(start, minnow, text_bundle, tmp_path):
    first = start()
    for line in ["/set top_k 5", "/set max_tokens 3", "Hi", "/save chat.json"]:
        first.say(line)
    later = start("--resume", "chat.json")
    assert re.search(r"top_k +5 .*max_tokens +8 ", later.say("/set"), re.DOTALL)

    path = tmp_path / "chat.json"
    assert "needs a terminal" in minnow("run", text_bundle, "--resume", path, expect=2).stderr
    path.write_text(json.dumps({**SAVED_BY_THE_FIRST_RELEASE, "settings": {"top_k": "many"}}))
    assert re.search("error:.*chat.json.*top_k", later.say("/load chat.json"))
    assert later.messages() == first.messages()
