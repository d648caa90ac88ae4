"""GGUF files: their types, the families' layouts, split files, and what is refused."""

import copy
import struct
import subprocess

import gguf
import numpy as np
import pytest
from conversion import LLAMA3_ROPE, MODELS, PROMPT, continue_prompt, relative_error
from gguf_files import TYPES, Model, Stored, from_checkpoint, random_tensor
from numpy_model import NumpyModel
from one_answer import check_batches, check_drafts_and_chunks
from serving import CHAT, Server, chat_body
from tiny_models import tiny_checkpoint

IDS = ["--prompt-ids", ",".join(map(str, PROMPT))]
WIDE = {"width": 256, "inner": 512, "head_size": 64, "layers": 1}  # Rows hold whole groups.


@pytest.fixture(scope="module")
def source(bin_dir, tmp_path_factory):
    return tiny_checkpoint(bin_dir, tmp_path_factory.mktemp("llama"))


@pytest.fixture
def model(source):
    return from_checkpoint(source)


@pytest.fixture(scope="module")
def wide(bin_dir, tmp_path_factory):
    return from_checkpoint(tiny_checkpoint(bin_dir, tmp_path_factory.mktemp("wide"), **WIDE))


def quantised(model, *types):
    """With random matrices, which take the types in turn; and the same in F32."""
    model, twin = copy.deepcopy(model), copy.deepcopy(model)
    rng = np.random.default_rng(1)
    matrices = [name for name, tensor in model.tensors.items() if tensor.ndim > 1]
    for number, name in enumerate(matrices):
        stored = random_tensor(rng, model.tensors[name].shape, types[number % len(types)])
        model.tensors[name], twin.tensors[name] = stored, stored.values()
    return model, twin


def logits_of(minnow, path, *flags):
    out = path.with_suffix(".npy")
    minnow("run", path, *IDS, "--max-tokens", 1, "--threads", 1, "--logits", out, *flags)
    return np.load(out)


@pytest.mark.parametrize("name", TYPES)
def test_weights_are_those_of_the_gguf_package(bin_dir, tmp_path, name):
    # A row is longer than the pieces in which it is read.
    stored = random_tensor(np.random.default_rng(2), (5, 2304), name)
    path = Model("llama", tensors={"a": np.ones(3), "w": stored}).save(tmp_path / "a.gguf")
    done = subprocess.run([bin_dir / "gguf_driver", path, "w"], capture_output=True, check=True)
    for read in np.frombuffer(done.stdout, np.float32).reshape(3, 5, 2304):
        assert np.array_equal(read, stored.values())


@pytest.mark.parametrize("types", [[name] for name in TYPES[1:]] + [TYPES[3:]], ids="+".join)
def test_each_type_runs_with_its_own_values(minnow, wide, tmp_path, types):
    model, twin = quantised(wide, *types)
    expected = logits_of(minnow, twin.save(tmp_path / "twin.gguf"), "--precision", "high")
    path = model.save(tmp_path / "model.gguf")
    assert relative_error(logits_of(minnow, path, "--precision", "high"), expected) < 2e-5
    assert relative_error(logits_of(minnow, path), expected) < 0.05  # Activations are rounded.


@pytest.mark.parametrize("name", MODELS)
def test_a_family_gives_its_checkpoints_logits(minnow, bin_dir, tmp_path, name):
    source = tiny_checkpoint(bin_dir, tmp_path / "source", **MODELS[name])
    reply, logits = continue_prompt(minnow, from_checkpoint(source).save(tmp_path / "a.gguf"))
    expected = NumpyModel(source).logits(PROMPT + reply["ids"][:-1])
    assert relative_error(logits, expected[len(PROMPT) - 1 :]) < 1e-4


def test_reordered_heads_give_one_answer_and_the_head_drafts(minnow, bin_dir, tmp_path):
    settings = {"family": "qwen3_5", "head": True, "value_heads": 6}
    source = tiny_checkpoint(bin_dir, tmp_path / "source", **settings)
    path = from_checkpoint(source).save(tmp_path / "a.gguf")
    reply, logits = continue_prompt(minnow, path, "--draft", "mtp", "--draft-depth", 2, tokens=8)
    expected = NumpyModel(source).logits(PROMPT + reply["ids"][:-1])
    assert relative_error(logits, expected[len(PROMPT) - 1 :]) < 1e-4
    assert reply["stats"]["drafted"] > 0
    assert check_drafts_and_chunks(minnow, tmp_path, path, PROMPT, path)["accepted"] > 0
    check_batches(minnow, path, PROMPT)


def test_a_flag_restores_llama3s_scaling_to_a_file_that_lacks_it(minnow, bin_dir, tmp_path):
    scaling = {**LLAMA3_ROPE, "original_max_position_embeddings": 8192}
    source = tiny_checkpoint(bin_dir, tmp_path / "source", config_patch={"rope_scaling": scaling})
    model = from_checkpoint(source)
    expected = continue_prompt(minnow, model.save(tmp_path / "a.gguf"))[1]
    del model.tensors["rope_freqs.weight"]
    path = model.save(tmp_path / "b.gguf")
    assert relative_error(continue_prompt(minnow, path)[1], expected) > 1e-4
    scaled = continue_prompt(minnow, path, "--rope-scaling", "llama3:8")[1]
    assert relative_error(scaled, expected) < 1e-5


def test_fused_matrices_are_the_same_model(minnow, wide, tmp_path):
    model, _ = quantised(wide, "Q4_K")
    expected = logits_of(minnow, model.save(tmp_path / "apart.gguf"))
    for fused, parts in {"attn_qkv": "attn_q attn_k attn_v", "ffn_up": "ffn_gate ffn_up"}.items():
        rows = [model.tensors.pop(f"blk.0.{part}.weight").data for part in parts.split()]
        stored = Stored(np.concatenate(rows), gguf.GGMLQuantizationType.Q4_K)
        model.tensors[f"blk.0.{fused}.weight"] = stored
    assert np.array_equal(logits_of(minnow, model.save(tmp_path / "fused.gguf")), expected)


def test_a_warm_start_maps_the_packed_file_and_nothing_else_is_stored(minnow, wide, tmp_path):
    path = quantised(wide, "Q4_K", "Q6_K")[0].save(tmp_path / "a.gguf")
    home = tmp_path / "home"

    def run():
        words = ["run", path, *IDS, "--max-tokens", 4, "--temperature", 0]
        ids = minnow.json(*words, env={"MINNOW_HOME": str(home)})["ids"]
        files = [file for file in home.rglob("*") if file.is_file() and file.stat().st_size > 999]
        return ids, {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}

    ids, files = run()
    assert [file.suffix for file in files] == [".packed"]
    assert run() == (ids, files)
    quantised(wide, "Q6_K", "Q4_K")[0].save(path)
    other_ids, other_files = run()
    assert other_ids != ids and len(other_files) == 1


def test_a_split_model_opens_by_any_file_or_its_folder(minnow, model, tmp_path):
    expected = logits_of(minnow, model.save(tmp_path / "whole.gguf", alignment=256))
    folder = tmp_path / "split"
    folder.mkdir()
    model.save(folder / "m.gguf", split_max_tensors=8, small_first_shard=True)
    parts = sorted(folder.iterdir())
    assert len(parts) == 4
    (folder / "mmproj-m.gguf").write_bytes(b"GGUF")
    for path in (parts[0], parts[2], folder):
        assert np.array_equal(logits_of(minnow, path), expected)
    assert list(minnow.json("show", parts[1])["files"]) == [part.name for part in parts]

    parts[2].write_bytes(parts[0].read_bytes())
    assert f"{parts[2]}: its header says" in minnow("show", folder, expect=1).stderr
    parts[2].unlink()
    assert f"{parts[2]}: the file is missing" in minnow("show", folder, expect=1).stderr
    parts[0].rename(folder / "other.gguf")
    assert "one of a model's 4 files" in minnow("show", folder / "other.gguf", expect=1).stderr
    assert f"{parts[0].name}, other.gguf" in minnow("show", folder, expect=1).stderr


def test_every_command_takes_a_file_with_no_ending(minnow, model, source, tmp_path):
    blob = model.save(tmp_path / "sha256-0123")
    assert minnow.json("tokenize", blob, "the end") == minnow.json("tokenize", source, "the end")
    shown = minnow.json("show", blob)
    assert list(shown["files"]) == [blob.name] and shown["architecture"]["model_type"] == "llama"
    chats = [minnow.json("run", one, "Hi", "--max-tokens", 1) for one in (blob, source)]
    assert chats[0]["prompt_ids"] == chats[1]["prompt_ids"]
    words = ["--text", "-", "--against", source, "--precision", "high"]
    assert minnow.json("eval", blob, *words, stdin="the text " * 9)["kl"] < 1e-6
    assert "tokens/s" in minnow("bench", blob, "-p", 4, "-n", 2, "--repeat", 1).stdout
    assert "a chat model" in minnow("embed", blob, "Hi", expect=1).stderr
    assert "runs as it is" in minnow("convert", blob, "--out", tmp_path / "out", expect=1).stderr


def test_the_server_names_files_and_follows_a_change(minnow, model, tmp_path):
    def reply_of(path):
        return minnow.json("run", path, "Hi", "--temperature", 0, "--max-tokens", 8)["text"]

    def served(name):
        answer = server.post(CHAT, chat_body(model=name)).json
        return answer["choices"][0]["message"]["content"]

    first = model.save(tmp_path / "first.gguf")
    model.tensors["output_norm.weight"] *= -1
    second = model.save(tmp_path / "second.Q8_0.gguf")
    with Server(minnow, first, second) as server:
        listed = server.get("/v1/models").json["data"]
        assert [entry["id"] for entry in listed] == ["first", "second.Q8_0"]
        assert served("first") == reply_of(first) != reply_of(second) == served("second.Q8_0")
        model.save(tmp_path / "new").replace(first)
        assert served("first") == reply_of(second)


def test_sampling_is_the_files_or_else_llama_cpps(minnow, model, tmp_path):
    model.keys |= {"general.sampling.temp": 0.5, "general.sampling.top_k": 20}
    settings = minnow.json("show", model.save(tmp_path / "a.gguf"))["settings"]
    assert settings["temperature"] == {"value": "0.5", "origin": "bundle"}
    assert settings["top_k"]["value"] == "20"
    assert settings["top_p"] == {"value": "0.95", "origin": "default"}


@pytest.mark.parametrize("name", ["Q2_K", "Q3_K", "IQ2_XXS", "IQ3_S", "TQ1_0", "MXFP4", "I8"])
def test_another_type_is_refused_by_name(minnow, wide, tmp_path, name):
    kind = gguf.GGMLQuantizationType[name]
    model = copy.deepcopy(wide)
    shape = gguf.quant_shape_to_byte_shape((512, 256), kind)
    model.tensors["blk.0.ffn_up.weight"] = Stored(np.zeros(shape, np.uint8), kind)
    message = minnow("run", model.save(tmp_path / "a.gguf"), "Hi", expect=1).stderr
    assert f"'blk.0.ffn_up.weight' has the type {name}," in message and "Q4_K" in message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"architecture": "mamba"}, "its architecture is mamba"),
        ({"architecture": "clip"}, "a vision tower"),
        ({"general.type": "adapter"}, "an adapter"),
        ({"tokenizer.ggml.model": "rwkv"}, "'tokenizer.ggml.model' is \"rwkv\""),
        ({"tokenizer.ggml.pre": "novel"}, "'tokenizer.ggml.pre' is \"novel\""),
        ({"tokenizer.ggml.token_type": [1, 1]}, "has 2 items for 320 tokens"),
        ({"tokenizer.ggml.merges": ["no such"]}, "not in the vocabulary"),
        ({"{}.block_count": None}, "'llama.block_count' is missing"),
        ({"{}.block_count": 3}, "'blk.2.attn_norm.weight' is missing"),
        ({"{}.block_count": 1}, "has no place in the model"),
        ({"{}.block_count": 2**30}, "'llama.block_count'"),
        ({"{}.feed_forward_length": 64}, "is [128, 64], but the file's settings need [64, 64]"),
        ({"{}.attention.head_count_kv": 3}, "does not divide"),
        ({"{}.attention.head_count_kv": [2, 0]}, "a.gguf"),
        ({"{}.rope.freq_base": float("nan")}, "'llama.rope.freq_base' must be a number"),
        ({"{}.rope.scaling.type": "dynamic"}, "RoPE scaling may be"),
        ({"{}.rope.scaling_beta": 0.1}, "'llama.rope.scaling_beta'"),
        ({"architecture": "gemma3", "dense.0.weight": np.ones(2)}, "EmbeddingGemma"),
        ({"blk.1.ffn_up_shexp.weight": np.ones(2)}, "'blk.1.ffn_up_shexp.weight' has no place"),
        ({"output_norm.weight": np.full(64, np.inf)}, "not finite"),
    ],
)
def test_a_model_that_cannot_run_says_why(minnow, model, tmp_path, changes, words):
    for key, value in changes.items():
        if key == "architecture":
            model.architecture = value
        elif value is None:
            del model.keys[key]
        else:
            (model.tensors if key.endswith(".weight") else model.keys)[key] = value
    message = minnow("run", model.save(tmp_path / "a.gguf"), "Hi", expect=1).stderr
    assert words in message and message.count("a.gguf") == 1


def test_a_damaged_file_is_named(minnow, model, wide, tmp_path):
    path = model.save(tmp_path / "a.gguf")
    whole = path.read_bytes()
    for data, words in [
        (b"", "truncated"),
        (whole[:999], "truncated"),
        (whole[:-40], "truncated"),
        (b"<html>Not found</html>", "does not start as a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"GGUF\1\0\0\0" + whole[8:], "version 1"),
        (b"GGUF\0\0\0\3" + whole[8:], "big-endian"),
        (whole[:8] + struct.pack("<Q", 2**62) + whole[16:], "more than 65536 tensors"),
        (whole[:16] + struct.pack("<Q", 2**62) + whole[24:], "the limit is 4096"),
    ]:
        path.write_bytes(data)
        message = minnow("run", path, "Hi", expect=1).stderr
        assert words in message and "a.gguf" in message

    model, _ = quantised(wide, "Q4_K")
    model.tensors["blk.0.attn_v.weight"].data[3, :2] = 0xFF
    assert "not finite" in minnow("run", model.save(path), "Hi", expect=1).stderr
