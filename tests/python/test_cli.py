"""The command line as a script or a user at a shell meets it."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

GREEDY = ["--temperature", 0, "--max-tokens", 6, "--ignore-eos", "--threads", 1]
ENDLESS = ["--max-tokens", "100000", "--ignore-eos", "--threads", "1"]


@pytest.fixture
def reply(minnow, text_bundle):
    """The JSON of a short greedy reply."""
    return lambda *args, model=text_bundle, **options: minnow.json(
        "run", model, *GREEDY, *args, **options
    )


@pytest.fixture
def own_bundle(text_bundle, tmp_path):
    return shutil.copytree(text_bundle, tmp_path / "模型 é")


def test_version_and_help(minnow):
    assert re.fullmatch(r"minnow \d+\.\d+\.\d+\n", minnow("--version").stdout)
    commands = re.findall(r"^  (\w+)  +[A-Z]", minnow("--help").stdout, re.MULTILINE)
    assert {"run", "tokenize", "show", "bench", "convert", "eval", "pull"} <= set(commands)
    for command in commands:
        assert f"Usage: minnow {command}" in minnow(command, "--help").stdout
    assert minnow("help", "run").stdout == minnow("run", "-h").stdout


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "no command"),
        ("frobnicate", "frobnicate"),
        ("run", "MODEL"),
        ("run m", "no prompt"),
        ("run m hi --temprature 1", "--temprature"),
        ("run m two words", "quotes"),
        ("run m hi --temperature", "--temperature"),
        ("run m hi --temperature -1", "--temperature"),
        ("run m hi --temperature nan", "--temperature"),
        ("run m hi --top-p 1.5", "from 0 to 1"),
        ("run m hi --threads 0", "--threads"),
        ("run m hi --max-tokens 1.5", "whole number"),
        ("run m hi --seed 99999999999999999999", "--seed"),
        ("run m hi --precision medium", "high|low"),
        ("run m hi --rope-scaling yarn:4", "llama3"),
        ("run m --prompt-ids 1,x", '"x"'),
        ("run m hi --prompt-ids 1", "cannot go with"),
        ("run m hi --raw --system be", "cannot go with"),
        ("bench m --repeat 0", "--repeat"),
        ("convert m", "--out"),
        ("convert m --out o --bits 9", "9"),
        ("eval m", "--text"),
    ],
)
def test_wrong_usage_exits_2_and_says_what(minnow, line, named):
    done = minnow(*line.split(), expect=2)
    assert named in done.stderr
    assert done.stdout == ""


def test_json_is_one_object_and_the_stream_is_its_text(minnow, text_bundle, reply):
    result = reply("Hello there")
    keys = ["text", "reasoning", "prompt_text", "prompt_ids", "ids", "finish_reason", "stats"]
    assert list(result) == keys
    stats = {"load_s", "prefill_s", "decode_s", "cached_tokens", "drafted", "accepted"}
    assert set(result["stats"]) >= stats | {"backend", "isa"}
    assert (len(result["ids"]), result["finish_reason"]) == (6, "length")
    assert "Hello there" in result["prompt_text"]
    done = minnow("run", text_bundle, "Hello there", "--quiet", *GREEDY)
    assert done.stdout.removesuffix("\n") == result["text"].removesuffix("\n") != ""
    assert done.stderr == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_piped_input_joins_the_prompt(reply, encoding):
    piped = reply("Sum it up.", stdin="café\r\nau lait\r\n".encode(encoding))
    assert piped["prompt_ids"] == reply("café\nau lait\n\nSum it up.")["prompt_ids"]


def test_raw_text_and_ids_are_taken_as_they_are(minnow, text_bundle, reply):
    raw = reply("--raw", stdin="a\r\nb\n")
    assert raw["prompt_text"].endswith("a\r\nb\n")
    ids = minnow.json("tokenize", text_bundle, stdin="a\r\nb\n")["ids"]
    assert raw["prompt_ids"][-len(ids) :] == ids
    assert minnow("tokenize", text_bundle, "a\r\nb\n").stdout.split() == list(map(str, ids))
    assert reply("--prompt-ids", ",".join(map(str, raw["prompt_ids"])))["ids"] == raw["ids"]


@pytest.mark.parametrize("text", ["[a, b]", "%%", "{}", "list", "- item", "-5 + 3", "{{ 7*7 }}"])
def test_odd_text_stays_text(reply, text):
    assert reply(text, "--system", text)["prompt_text"].count(text) == 2


def test_a_prompt_that_looks_like_an_option(minnow, text_bundle):
    done = minnow("run", text_bundle, *GREEDY, "--json", "--", "--help me")
    assert "--help me" in json.loads(done.stdout)["prompt_text"]


def test_an_empty_value_does_not_swallow_the_next_word(reply):
    assert reply("--stop=", "Hi")["ids"] == reply("Hi")["ids"]


def test_a_prompt_that_looks_like_an_empty_option(minnow, text_bundle):
    done = minnow("run", text_bundle, *GREEDY, "--json", "--", "--seed=")
    assert "--seed=" in json.loads(done.stdout)["prompt_text"]


def test_tool_calls_reach_a_template_that_has_no_place_for_them(reply, own_bundle, tmp_path):
    config = json.loads((own_bundle / "llm_config.json").read_text())
    config["jinja"] = {"chat_template": "{% for m in messages %}[{{ m.content }}]{% endfor %}"}
    (own_bundle / "llm_config.json").write_text(json.dumps(config))
    call = {"id": "1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "When?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "noon"},
    ]
    (tmp_path / "m.json").write_text(json.dumps(messages))
    prompt = reply("--messages", tmp_path / "m.json", model=own_bundle)["prompt_text"]
    assert re.fullmatch(r"\[When\?\]\[.*clock.*\]\[.*noon.*\]", prompt, re.DOTALL)


def test_thinking_on_a_model_that_cannot_draws_a_warning(minnow, text_bundle, vision_bundle):
    for model, warns in [(text_bundle, True), (vision_bundle, False)]:
        done = minnow("run", model, "Hi", *GREEDY, "--thinking", "on")
        assert ("has no effect" in done.stderr) == warns


def test_stop_text_ends_the_reply(reply):
    whole = reply("Hi", "--max-tokens", 20)["text"]
    stop = whole[len(whole) // 2 :][:2]
    stopped = reply("Hi", "--max-tokens", 20, "--stop", "never seen", "--stop", stop)
    assert (stopped["text"], stopped["finish_reason"]) == (whole.split(stop)[0], "stop")


def test_a_seed_repeats_and_another_differs(reply):
    first, again, other = (reply("Hi", "--temperature", 2, "--seed", s)["ids"] for s in [1, 1, 2])
    assert first == again != other


def test_logits_are_those_that_chose_each_token(minnow, text_bundle, reply, tmp_path):
    ids = reply("Hi", "--logits", tmp_path / "out.npy")["ids"]
    logits = np.load(tmp_path / "out.npy")
    vocabulary = minnow.json("show", text_bundle)["architecture"]["vocabulary"]
    assert (logits.dtype, logits.shape) == (np.float32, (6, vocabulary))
    assert logits.argmax(axis=1).tolist() == ids


def test_a_failed_run_keeps_an_older_logits_file(minnow, text_bundle, tmp_path):
    old = tmp_path / "out.npy"
    old.write_text("earlier")
    ids = ",".join(["5"] * 33)
    done = minnow(
        "run", text_bundle, "--prompt-ids", ids, "--context", 20, "--logits", old, expect=1
    )
    assert "33" in done.stderr and "20" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_saved_chat_of_version_1_opens_whole(minnow, vision_bundle):
    sample = Path(__file__).parent / "samples" / "chat-v1.json"
    flags = ["--messages", sample, "--max-tokens", 1]
    prompt = minnow.json("run", vision_bundle, "And its colour?", *flags)["prompt_text"]
    for part in ["Sé brève.", "<|vision_start|>", "What is this?", "A minnow. 🐟", "its colour?"]:
        assert part in prompt


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_messages_from_a_file_or_a_pipe(reply, tmp_path, encoding):
    messages = [{"role": "system", "content": "Sé brève."}, {"role": "user", "content": "Hi"}]
    data = json.dumps(messages, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    (tmp_path / "chat.json").write_bytes(data)
    expected = reply("Hi", "--system", "Sé brève.")["prompt_ids"]
    assert reply("--messages", tmp_path / "chat.json")["prompt_ids"] == expected
    assert reply("--messages", "-", stdin=data)["prompt_ids"] == expected


@pytest.mark.parametrize(
    ("contents", "named"),
    [
        ("", "not valid JSON"),
        ("[]", "messages"),
        ('"hi"', "expected"),
        ('{"messages": {}}', "expected"),
        ("[1]", "messages[0]"),
        ('[{"role": "user", "text": "Hi"}]', '"content"'),
        ('[{"role": "user", "content": 5}]', "content"),
        ('{"format": "minnow-chat", "version": 2, "messages": []}', "version 2"),
        ('[{"role": "user", "content": [{"type": "image_url"}]}]', "messages[0].content[0]"),
        ('[{"role": "user", "content": [{"type": "image", "image": "no.png"}]}]', "no.png"),
        ('[{"role": "user", "content": [{"image_url": "https://a.invalid/"}]}]', "not fetched"),
    ],
)
def test_bad_messages_are_refused_by_name(minnow, text_bundle, tmp_path, contents, named):
    (tmp_path / "chat.json").write_text(contents)
    done = minnow("run", text_bundle, "--messages", tmp_path / "chat.json", "--json", expect=1)
    assert "chat.json" in done.stderr and named in done.stderr
    assert done.stdout == ""


def test_pictures_by_flag_and_in_messages(reply, vision_bundle, tmp_path):
    red, yellow = tmp_path / "red é.png", tmp_path / "yellow.webp"
    Image.new("RGB", (64, 64), "red").save(red)
    Image.new("RGB", (64, 64), "yellow").save(yellow)

    def logits(*args):
        reply(*args, "--logits", tmp_path / "out.npy", model=vision_bundle)
        return np.load(tmp_path / "out.npy")

    parts = [
        {"type": "image_url", "image_url": {"url": red.as_uri()}},
        {"type": "image", "image": yellow.name},
        {"type": "text", "text": "Compare"},
    ]
    (tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": parts}]))
    by_flag = logits("--image", red, "--image", yellow, "Compare")
    assert np.array_equal(by_flag, logits("--messages", tmp_path / "chat.json"))
    assert not np.array_equal(by_flag, logits("--image", yellow, "--image", red, "Compare"))


def test_the_pixel_budget_limits_a_pictures_tokens(reply, vision_bundle, tmp_path):
    Image.new("RGB", (640, 480), "green").save(tmp_path / "photo.jpg")
    flags = ["--image", tmp_path / "photo.jpg", "Hi", "--image-pixels"]
    small, large = (reply(*flags, n, model=vision_bundle)["prompt_ids"] for n in [70000, 400000])
    assert len(large) > len(small) + 200


def test_pictures_that_cannot_be_used(minnow, text_bundle, vision_bundle, tmp_path):
    good, cut = tmp_path / "good.png", tmp_path / "cut.png"
    Image.new("RGB", (64, 64)).save(good)
    cut.write_bytes(good.read_bytes()[:50])
    assert "cut.png" in minnow("run", vision_bundle, "--image", cut, "Hi", expect=1).stderr
    assert "--image" in minnow("run", vision_bundle, "Hi", stdin=good.read_bytes(), expect=1).stderr
    refusal = minnow("run", text_bundle, "--image", good, "Hi", expect=1).stderr
    assert re.search("picture|image", refusal)


def test_reasoning_stays_out_of_a_pipe(minnow, reply, vision_bundle):
    flags = ["Hi", "--thinking", "on", "--thinking-budget", 4, "--max-tokens", 16]
    result = reply(*flags, model=vision_bundle)
    assert result["reasoning"] and result["text"]
    done = minnow("run", vision_bundle, *GREEDY, *flags)
    assert done.stdout.strip() == result["text"].strip()
    assert reply("Hi", "--thinking", "off", model=vision_bundle)["reasoning"] == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bundle_as_windows_would_save_it(reply, own_bundle, encoding):
    config = own_bundle / "config.json"
    config.write_bytes(config.read_text().replace("\n", "\r\n").encode(encoding))
    assert reply("Hi", model=config)["ids"] == reply("Hi")["ids"]


@pytest.mark.parametrize("damage", ["missing", "empty", "cut"])
@pytest.mark.parametrize("pattern", ["llm_config.json", "llm.mnn", "llm.mnn.weight", "tokenizer.*"])
def test_a_damaged_bundle_is_refused_by_name(minnow, own_bundle, pattern, damage):
    path = next(own_bundle.glob(pattern))
    if damage == "missing":
        path.unlink()
    else:
        os.truncate(path, path.stat().st_size // 2 if damage == "cut" else 0)
    assert path.name in minnow("run", own_bundle, "Hi", *GREEDY, expect=1).stderr


def test_a_missing_model_is_named(minnow, tmp_path):
    assert "nowhere" in minnow("run", tmp_path / "nowhere", "Hi", expect=1).stderr
    assert str(tmp_path) in minnow("run", tmp_path, "Hi", expect=1).stderr


def test_an_absent_back_end_fails_as_a_flag_and_falls_back_from_the_bundle(
    minnow, own_bundle, no_gpu
):
    refused = minnow("run", own_bundle, "Hi", "--backend", "opencl", env=no_gpu, expect=1)
    assert "opencl" in refused.stderr
    config = own_bundle / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"backend_type": "opencl"}))
    done = minnow("run", own_bundle, "Hi", *GREEDY, "--json", env=no_gpu)
    assert "opencl" in done.stderr
    assert json.loads(done.stdout)["stats"]["backend"] == "cpu"


def test_show_tells_where_each_setting_came_from(minnow, own_bundle):
    config = own_bundle / "config.json"
    keys = {"max_new_tokens": 77, "temprature": 0.2}
    config.write_text(json.dumps(json.loads(config.read_text()) | keys))
    done = minnow("show", own_bundle, "--context", 300)
    assert "temprature" in done.stderr
    assert re.search(r"context +300 +flag", done.stdout)
    assert re.search(r"max.tokens +77 +bundle", done.stdout)
    files = minnow.json("show", own_bundle)["files"]
    assert files == {path.name: path.stat().st_size for path in own_bundle.iterdir()}


def test_bench_reports_every_figure(minnow, vision_bundle):
    flags = ["-p", 8, "-n", 4, "--repeat", 2, "--threads", 1, "--verify", 3, "--profile"]
    result = minnow.json("bench", vision_bundle, *flags, "--image-size", 64)
    for key in ["prefill_tok_s", "decode_tok_s", "load_s", "peak_rss_mb", "verify_cost", "image_s"]:
        assert result[key] > 0
    assert (result["backend"], result["threads"]) == ("cpu", 1)
    assert result["profile"]["decode"][0]["calls"] % 4 == 0
    assert "tokens/s" in minnow("bench", vision_bundle, *flags).stdout
    assert "10" in minnow("bench", vision_bundle, *flags, "--context", 10, expect=1).stderr


def start_endless_reply(minnow, bundle, **streams):
    command = [minnow.binary, "run", bundle, "Hi", *ENDLESS]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **streams}
    return subprocess.Popen(command, env=minnow.env, stderr=subprocess.PIPE, **streams)


def test_ctrl_c_exits_130(minnow, text_bundle):
    with start_endless_reply(minnow, text_bundle) as process:
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130


def test_a_closed_pipe_ends_the_reply_quietly(minnow, text_bundle):
    with start_endless_reply(minnow, text_bundle) as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait(timeout=60)) == (b"", 1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
def test_a_full_disk_is_an_error(minnow, text_bundle):
    with (
        open("/dev/full", "wb") as full,
        start_endless_reply(minnow, text_bundle, stdout=full) as p,
    ):
        assert b"standard output: cannot write: No space" in p.stderr.read()
    assert p.returncode == 1
