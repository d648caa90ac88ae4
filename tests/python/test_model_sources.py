"""Models and texts that are not what they seem, and what a download says before it starts."""

import shutil
from pathlib import Path

import pytest
from conversion import files_of
from mock_hub import MockHub
from serving import Server

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture
def hub(text_bundle, image_bundle):
    hub = MockHub()
    hub.publish("models/chat", files_of(text_bundle))
    hub.publish("owner/painter", files_of(image_bundle))
    yield hub
    hub.close()


@pytest.fixture
def env(hub, tmp_path):
    return hub.environment(tmp_path)


def test_an_image_models_size_and_licence_are_stated_once(minnow, hub, env):
    messages = minnow("pull", "owner/painter", env=env).stderr
    assert f"downloading {hub.sent.total() / 1e6:.1f} MB of owner/painter" in messages
    assert messages.count("research only") == 1
    for command in ["pull", "show"]:
        assert minnow(command, "owner/painter", "--quiet", env=env).stderr == ""


def test_the_server_states_them_too(minnow, env):
    with Server(minnow, "owner/painter", env=env) as server:
        assert server.log.count("research only") == 1


@pytest.mark.parametrize("words", [["run", "Hi"], ["tokenize", "Hi"], ["bench"], ["tune"]])
def test_an_image_model_is_refused_before_it_is_fetched(minnow, hub, env, words):
    done = minnow(words[0], "owner/painter", *words[1:], env=env, expect=1)
    assert "is an image model" in done.stderr
    assert not hub.sent


def test_other_downloads_in_vain_are_refused_before_the_weights(minnow, hub, env, tmp_path):
    done = minnow("convert", "models/chat", "--out", tmp_path / "out", env=env, expect=1)
    assert "a bundle already" in done.stderr
    assert not hub.sent
    weights = "transformer/diffusion_pytorch_model.safetensors"
    index = b'{"_class_name": "FluxPipeline"}'
    hub.publish("owner/flux", {"model_index.json": index, weights: bytes(20_000)})
    words = ["image", "a", "--model", "owner/flux", "--out", tmp_path / "out.png"]
    assert "FluxPipeline" in minnow(*words, env=env, expect=1).stderr
    assert hub.sent[weights] == 0


def test_a_mistyped_path_is_not_sent_to_the_hub(minnow, hub, env, tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path)
    for words in (["run", "models/chat", "Hi"], ["image", "a", "--model", "models/chat"]):
        assert "no such file or folder in models/" in minnow(*words, env=env, expect=1).stderr
    assert hub.requests == []
    ids = minnow.json("tokenize", "models/chat@main", "Hi", env=env)
    assert minnow.json("tokenize", "models/chat", "Hi", env=env) == ids


def test_a_checkpoints_supplements_are_fetched_but_not_missed(minnow, hub, env, checkpoint):
    extra = {"added_tokens.json": b"{}", "additional_chat_templates/rag.jinja": b"Hi"}
    hub.publish("owner/source", files_of(checkpoint) | extra)
    folder = Path(minnow("pull", "owner/source", env=env).stdout.strip())
    for name in extra:
        (folder / name).unlink()
    minnow("tokenize", "owner/source", "Hi", "--offline", env=env)


@pytest.mark.parametrize(
    ("files", "given", "words"),
    [
        ({"model.onnx": b"\b"}, "model.onnx", "an ONNX model"),
        ({"pytorch_model.bin": b"PK\3\4", "config.json": b"{}"}, "config.json", "PyTorch"),
        ({"adapter_config.json": b"{}", "adapter_model.safetensors": b""}, "", "an adapter"),
        ({"model.safetensors": b""}, "model.safetensors", "give the whole folder"),
        ({"model.safetensors": b""}, "", "no config.json"),
        ({"model.zip": b"PK\3\4"}, "model.zip", "an archive"),
    ],
)
def test_another_format_is_named(minnow, tmp_path, files, given, words):
    folder = tmp_path / "model"
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    assert words in minnow("run", folder / given, "Hi", expect=1).stderr
    assert words in minnow("convert", folder / given, "--out", tmp_path / "out", expect=1).stderr


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_pointer_in_a_checkpoint_is_named(minnow, checkpoint, tmp_path, name):
    source = shutil.copytree(checkpoint, tmp_path / "source")
    (source / name).write_text(POINTER)
    message = minnow("run", source, "Hi", expect=1).stderr
    assert name in message and "Git LFS pointer" in message


@pytest.mark.parametrize(
    ("text", "encoding"), [("„Viel Spaß“, sagte Jürgen.", "cp1252"), ("春天到了。花开了。", "gbk")]
)
def test_text_is_decoded_only_as_it_is_named(
    minnow, text_bundle, checkpoint, tmp_path, text, encoding
):
    def convert(path, *flags, **options):
        out = path.with_suffix(".out")
        done = minnow("convert", checkpoint, "-o", out, "--calibration", path, *flags, **options)
        return files_of(out) if done.returncode == 0 else done.stderr

    def evaluate(path, *flags, **options):
        done = minnow("eval", text_bundle, "--text", path, *flags, **options)
        return done.stdout or done.stderr

    def tokenize(path, *flags, **options):
        done = minnow("tokenize", text_bundle, *flags, stdin=path.read_bytes(), **options)
        return done.stdout or done.stderr

    for name in ("utf-8", "utf-16", encoding):
        (tmp_path / name).write_text(text, encoding=name)
    for command in (convert, evaluate, tokenize):
        expected = command(tmp_path / "utf-8")
        assert "--encoding" in command(tmp_path / encoding, expect=1)
        assert command(tmp_path / encoding, "--encoding", encoding) == expected
        assert command(tmp_path / "utf-16") == expected


def test_tokenize_takes_any_utf8(minnow, text_bundle):
    assert minnow.json("tokenize", text_bundle, stdin=b"\0\r\1")["ids"] == [0, 13, 1]


def test_flags_that_would_do_nothing_are_refused(minnow, checkpoint, tmp_path):
    for flags in (["--block", 32], ["--scales", "fp16"], ["--encoding", "gbk"]):
        done = minnow("convert", checkpoint, "-o", tmp_path / "out", "--bits", 16, *flags, expect=2)
        assert flags[0] in done.stderr
    for flags in (["--precision", "low"], ["--kv", "int8"]):
        done = minnow("eval", checkpoint, "--text", "-", *flags, stdin="Some text.", expect=2)
        assert flags[0] in done.stderr
