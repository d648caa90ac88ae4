import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import minnow
import numpy as np
import pytest
from colour_profiles import PROPHOTO, in_srgb
from editing import oval_mask, photo
from minnow._messages import to_pixels
from picture_files import psnr, smooth_picture
from PIL import Image

GREEDY = {"temperature": 0, "max_tokens": 16, "ignore_eos": True}
ENDLESS = {"max_tokens": 10**6, "ignore_eos": True}


def command(*args):
    program = Path(sys.executable).with_name("minnow")
    done = subprocess.run(
        [program, *args], stdin=subprocess.DEVNULL, capture_output=True, check=True
    )
    return done.stdout.decode()


@pytest.fixture(scope="module")
def model(chat_bundle):
    return minnow.Model(chat_bundle)


def test_a_reply_equals_that_of_the_installed_command(model, chat_bundle):
    flags = ["--temperature", "0", "--max-tokens", "16", "--ignore-eos", "--json"]
    expected = json.loads(command("run", chat_bundle, "Hi 🦦", *flags))
    stream = model.stream("Hi 🦦", **GREEDY)
    assert "".join(delta.text for delta in stream) == expected["text"]
    assert stream.reply.ids == expected["ids"]
    assert minnow.__version__ in command("--version")


def test_a_later_turn_runs_only_what_is_new(model):
    messages = [{"role": "user", "content": "x" * 300}]
    messages += [model.chat(messages, **GREEDY).message, {"role": "user", "content": "More"}]
    assert model.chat(messages, **GREEDY).stats.cached_tokens > 300


def test_the_command_shares_its_prompt_cache(chat_bundle, tmp_path):
    command("run", chat_bundle, "x" * 300, "--max-tokens", "1", "--prompt-cache", tmp_path)
    model = minnow.Model(chat_bundle, prompt_cache=tmp_path, prompt_cache_mb=10)
    assert model.chat("x" * 300, **GREEDY).stats.cached_tokens > 240


def test_every_form_of_a_picture_gives_one_reply(model, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 3), dtype=np.uint8)
    path = tmp_path / "photo.png"
    Image.fromarray(pixels).save(path)
    forms = [
        pixels,
        np.asfortranarray(pixels),
        Image.open(path),
        path,
        str(path),
        path.read_bytes(),
    ]
    replies = [model.chat("What?", images=[form], **GREEDY).ids for form in forms]
    parts = [{"type": "image", "image": pixels}, "What?"]
    replies.append(model.chat([{"role": "user", "content": parts}], **GREEDY).ids)
    assert all(ids == replies[0] for ids in replies)
    assert replies[0] != model.chat("What?", images=[255 - pixels], **GREEDY).ids


def test_a_pillow_pictures_colour_profile_is_applied(tmp_path):
    source, path = smooth_picture(), tmp_path / "wide.png"
    source.save(path, icc_profile=PROPHOTO)
    np.testing.assert_array_equal(to_pixels(Image.open(path)), to_pixels(path))
    assert psnr(to_pixels(path), np.asarray(in_srgb(source, PROPHOTO))) > 40


def test_schemas_and_tools_bind_the_answer(model):
    schema = {
        "type": "object",
        "properties": {"n": {"enum": [1, 2]}},
        "required": ["n"],
        "additionalProperties": False,
    }
    assert json.loads(model.chat("A poem", schema=schema).text)["n"] in (1, 2)
    tools = [{"type": "function", "function": {"name": "count", "parameters": schema}}]
    reply = model.chat("A poem", tools=tools, tool_choice="count")
    assert [call.name for call in reply.tool_calls] == ["count"]
    assert reply.tool_calls[0].arguments["n"] in (1, 2)
    assert model.chat([{"role": "user", "content": "A"}, reply.message], tools=tools, **GREEDY).ids


def test_a_biased_reply_has_its_tokens_scores(model):
    reply = model.chat("Hi", logit_bias={70: 100}, top_logprobs=2, **GREEDY)
    assert reply.ids == [70] * 16
    assert "".join(score.token for score in reply.logprobs) == reply.text
    for score in reply.logprobs:
        best, second = score.top_logprobs
        assert 0 > best.logprob >= max(second.logprob, score.logprob)
    assert model.chat("Hi", **GREEDY).logprobs is None


def test_mistakes_raise_and_name_their_cause(model, chat_bundle):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        minnow.Model("/nowhere/at/all")
    with pytest.raises(ValueError, match="temprature"):
        model.chat("Hi", temprature=1)
    with pytest.raises(ValueError, match="uint8"):
        model.chat("Hi", images=[np.zeros((8, 8, 3))])
    with pytest.raises(minnow.ContextFullError, match="too long"):
        minnow.Model(chat_bundle, context=16).chat("x" * 100)


def test_leaving_a_stream_stops_the_model(model):
    with model.stream("Hi", **ENDLESS) as stream:
        next(stream)
    assert stream.reply.finish_reason == "cancelled"
    for _ in model.stream("Hi", **ENDLESS):
        break
    assert not [thread for thread in threading.enumerate() if thread.name == "minnow"]


def test_threads_share_a_model(model):
    prompts = ["a", "b", "c", "d"]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda prompt: model.chat(prompt, **GREEDY).ids, prompts))
    assert together == [model.chat(prompt, **GREEDY).ids for prompt in prompts]


def test_ctrl_c_interrupts_and_an_open_stream_lets_python_exit(chat_bundle):
    script = f"""
import minnow, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
model = minnow.Model(sys.argv[1])
try:
    model.chat("Hi", on_progress=lambda now: now.done or print("started", flush=True), **{ENDLESS})
except KeyboardInterrupt:
    stream = model.stream("Hi", **{ENDLESS})
    next(stream)
    print("interrupted")
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, chat_bundle], stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"started\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=120)[0] == b"interrupted\n"
    assert child.returncode == 0


def test_a_picture_equals_that_of_the_installed_command(image_bundle):
    command(
        "image",
        "a fish",
        "--model",
        image_bundle,
        "--size",
        "64",
        "--steps",
        "2",
        "--seed",
        "5",
        "--out",
        "fish.png",
    )
    seen = []
    painter = minnow.Painter(image_bundle)
    picture = painter.render(
        "a fish", width=64, height=64, steps=2, seed=5, on_progress=seen.append
    )
    assert np.array_equal(picture, Image.open("fish.png"))
    assert minnow.Progress("Denoising", 2, 2) in seen
    with pytest.raises(minnow.InvalidArgumentError, match="negative_prompt .* guidance"):
        painter.render("a fish", negative_prompt="a net")


def test_adapters_and_schedules_are_those_of_the_command(image_bundle, tmp_path):
    random = np.random.default_rng(0)
    pair = random.standard_normal((2, 64), np.float32), random.standard_normal((32, 2), np.float32)
    header = json.dumps(
        {
            "img_in.lora_down": {"dtype": "F32", "shape": [2, 64], "data_offsets": [0, 512]},
            "img_in.lora_up": {"dtype": "F32", "shape": [32, 2], "data_offsets": [512, 768]},
        }
    ).encode()
    file = tmp_path / "ink.safetensors"
    file.write_bytes(len(header).to_bytes(8, "little") + header + b"".join(map(bytes, pair)))
    painter = minnow.Painter(image_bundle, lora=[(file, 0.5)])
    for request, flags in [
        ({"sigmas": [1, 0.5]}, ["--sigmas", "1,0.5", "--lora", f"{file}:0.5"]),
        ({"steps": 2, "lora": "ink:2"}, ["--steps", "2", "--lora", f"{file}:2"]),
        ({"steps": 4, "lora": [], "step_cache": 9}, ["--steps", "4", "--step-cache", "9"]),
    ]:
        command("image", "a fish", "--model", image_bundle, "--size", "32", "-o", "a.png", *flags)
        picture = painter.render("a fish", width=32, height=32, **request)
        assert np.array_equal(picture, Image.open("a.png"))
    with pytest.raises(minnow.InvalidArgumentError, match="opens no file"):
        painter.render("a fish", lora=tmp_path / "other.safetensors")


def test_edits_are_the_commands(editing_bundle):
    start, mask, other = photo((131, 87), mode="RGBA"), oval_mask((131, 87)), photo((50, 90), 2)
    for name, picture in {"start.png": start, "mask.png": mask, "other.png": other}.items():
        picture.save(name)
    words = ["image", "a fish", "--model", editing_bundle, "--steps", "3", "--out", "edit.png"]
    painter = minnow.Painter(editing_bundle)
    for request, flags in [
        ({"init_image": start, "strength": 0.4}, "--init-image start.png --strength 0.4"),
        (
            {"init_image": "start.png", "mask": np.asarray(mask), "images": [other]},
            "--init-image start.png --mask mask.png --image other.png",
        ),
        (
            {"images": [start, "other.png"], "width": 64, "reference_size": 96},
            "--image start.png --image other.png --width 64 --reference-size 96",
        ),
    ]:
        command(*words, *flags.split())
        assert np.array_equal(painter.render("a fish", steps=3, **request), Image.open("edit.png"))
    with pytest.raises(minnow.InvalidArgumentError, match="mask has no effect without init_image"):
        painter.render("a fish", mask=mask)


def test_the_example_chats_and_paints(examples, chat_bundle, image_bundle):
    script = examples / "chat_and_paint.py"
    subprocess.run([sys.executable, script, chat_bundle, image_bundle, "out.png", "32"], check=True)
    assert Image.open("out.png").size == (32, 32)


def test_a_cache_salt_keeps_callers_apart(model):
    def cached(salt):
        return model.chat("A secret. " * 20, cache_salt=salt, **GREEDY).stats.cached_tokens

    assert cached("ada") == 0
    assert cached("ada") > 20
    assert cached("ben") == 0


def test_a_forked_child_can_load_its_own_model(chat_bundle, image_bundle):
    # Replies start and end all the while, so that some forks come while the engine holds a lock.
    program = f"""
import os, signal, sys, threading, minnow
model = minnow.Model(sys.argv[1])
painter = minnow.Painter(sys.argv[2])
expected = model.chat("Hi", **{GREEDY}).ids
other = minnow.Model(sys.argv[1])
def keep_replying():
    while True:
        other.chat("Hi", max_tokens=2)
threading.Thread(target=keep_replying, daemon=True).start()
for _ in range(40):
    if os.fork() == 0:
        signal.alarm(60)
        del model, painter  # This frees the parent's.
        os._exit(minnow.Model(sys.argv[1]).chat("Hi", **{GREEDY}).ids != expected)
    if os.wait()[1] != 0:
        os._exit(1)
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program, chat_bundle, image_bundle], check=True)
