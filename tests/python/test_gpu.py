"""The `minnow` command on the GPU back ends that MINNOW_TEST_BACKENDS names."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import pytest
from conversion import relative_error
from editing import oval_mask, photo
from gguf_files import Stored, Type, from_checkpoint
from picture_files import pixels, psnr
from serving import Server
from test_conformance import check_cases, check_logits, load, run
from test_families import load_family
from test_gguf import WIDE, logits_of, quantised
from test_memory_limits import in_group
from test_picture_conformance import check_picture_cases
from tiny_adapters import random_pairs, write_adapter
from tiny_encoders import tiny_bert
from tiny_models import tiny_checkpoint

HIGH = ["--precision", "high"]


@pytest.fixture(params=["opencl", "vulkan"])
def backend(request):
    if request.param not in os.environ.get("MINNOW_TEST_BACKENDS", ""):
        pytest.skip("MINNOW_TEST_BACKENDS does not name it")
    return request.param


def selected_device(minnow, backend, env=None):
    devices = minnow.json("devices", env=env)["devices"]
    [device] = [each for each in devices if each["backend"] == backend and each["selected"]]
    return device


def ops_on_cpu(minnow, bundle, backend):
    return set(
        re.findall(r"(\w+) runs on the cpu", minnow("show", bundle, "--backend", backend).stdout)
    )


def test_without_drivers_each_back_end_is_listed_with_the_reason(minnow, no_gpu):
    survey = minnow.json("devices", env=no_gpu)
    assert [device["backend"] for device in survey["devices"]] == ["cpu"]
    assert sorted(survey["unavailable"]) == ["opencl", "vulkan"]
    text = minnow("devices", env=no_gpu).stdout
    assert all(reason in text for reason in survey["unavailable"].values())


def test_a_software_device_is_used_by_the_flag_but_not_by_a_bundle(
    minnow, backend, text_bundle, tmp_path
):
    device = selected_device(minnow, backend)
    shown = minnow.json("show", text_bundle, "--backend", backend)
    assert (shown["backend"], shown["isa"], shown["unfused"]) == (backend, device["name"], [])

    config = shutil.copytree(text_bundle, tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"backend_type": backend}))
    done = minnow("show", config, "--json")
    emulated = device["kind"] == "software"
    assert json.loads(done.stdout)["backend"] == ("cpu" if emulated else backend)
    assert ("only emulates a GPU; running on the CPU" in done.stderr) == emulated


@pytest.mark.parametrize("name", ["llama32-tiny-v34", "qwen3-tiny-q8", "qwen35-tiny-v36"])
def test_logits_and_greedy_ids(minnow, shared, tmp_path, backend, name):
    folder, expected = load(shared, name)
    flags = ["--backend", backend, "--draft", "off"]
    check_cases(minnow, tmp_path, folder, expected["cases"][:1], *flags)
    assert ops_on_cpu(minnow, folder, backend) <= {"Ints"}


@pytest.mark.parametrize("name", ["lfm2-moe", "gemma4-moe", "gpt-oss"])
def test_short_convolutions_and_experts(minnow, shared, tmp_path, backend, name):
    folder, expected = load_family(shared, name)
    flags = ["--backend", backend, "--draft", "off"]
    check_cases(minnow, tmp_path, folder, expected["cases"][1:2], *flags)
    assert ops_on_cpu(minnow, folder, backend) <= {"Ints"}


def test_a_photo(minnow, shared, tmp_path, backend):
    folder, expected = load(shared, "qwen35-tiny-v36")
    case = expected["image_cases"][0]
    question = case["prompt_text"].split("<|vision_end|>")[1].split("<|im_end|>")[0]
    flags = ["--image", folder / case["image"], "--backend", backend, *HIGH]
    result, logits = run(minnow, tmp_path, folder, 2, question, *flags)
    check_logits(logits, case)
    assert result["ids"] == case["greedy_ids_hf_positions"][:2]


def test_the_prompt_cache_is_refused(minnow, text_bundle, tmp_path, backend):
    flags = ["--backend", backend, "--prompt-cache", tmp_path]
    assert "works only on the CPU" in minnow("run", text_bundle, "Hi", *flags, expect=1).stderr


def test_drafting_changes_no_bit(minnow, shared, tmp_path, backend):
    folder, expected = load(shared, "qwen35-mtp-tiny")
    case = expected["cases"][0]
    flags = [12, "--prompt-ids", ",".join(map(str, case["prompt_ids"])), "--backend", backend]
    _, plain = run(minnow, tmp_path, folder, *flags, *HIGH, "--draft", "off")
    check_logits(plain, case)
    drafting = ["--draft", "mtp", "--draft-depth", 15]
    result, drafted = run(minnow, tmp_path, folder, *flags, *HIGH, *drafting)
    assert result["ids"] == case["greedy_ids"][:12]
    assert 0 < result["stats"]["accepted"] < result["stats"]["drafted"]
    np.testing.assert_array_equal(drafted, plain)


def test_named_variants_reply_alike_alone_and_batched(minnow, text_bundle, backend):
    variants = {"opencl": "gemv-images gemm-halves", "vulkan": "gemv-dots-64x8x2 gemm-dots"}
    env = {"MINNOW_GPU_VARIANTS": variants[backend]}
    flags = ["--backend", backend, "--chunk", 40, "--draft", "off", "--parallel", 4]
    prompts = ["Hi", "A minnow swims. " * 3, "Upstream, " * 9, "The fish. " * 12]
    with Server(minnow, text_bundle, *flags, env=env) as server:

        def reply(prompt, **fields):
            # A salt of its own keeps each request from any cached prefix.
            return server.chat(prompt, cache_salt=os.urandom(8).hex(), **fields)["choices"][0]

        alone = [reply(prompt, logprobs=True) for prompt in prompts]
        with ThreadPoolExecutor(len(prompts)) as clients:
            assert list(clients.map(lambda each: reply(each, logprobs=True), prompts)) == alone
        # Without logprobs, the device chooses the tokens.
        assert [reply(each)["message"] for each in prompts] == [each["message"] for each in alone]


def test_an_unknown_variant_is_refused(minnow, text_bundle, backend):
    env = {"MINNOW_GPU_VARIANTS": "fastest"}
    done = minnow("run", text_bundle, "Hi", "--backend", backend, env=env, expect=1)
    assert all(word in done.stderr for word in ["MINNOW_GPU_VARIANTS", "'fastest'", "gemm-dots"])


def test_a_picture(minnow, shared, tmp_path, backend):
    bundle = shared / "images" / "qwen-image-tiny-int4"
    case = json.loads((bundle / "expected/case.json").read_text())
    flags = [case["prompt"], "--model-dir", bundle, "--out", tmp_path / "out.png", *HIGH]
    for name in ["seed", "steps", "height", "width"]:
        flags += [f"--{name}", case[name]]
    assert minnow.json("image", *flags, "--backend", backend)["stats"]["backend"] == backend
    assert psnr(pixels(tmp_path / "out.png"), pixels(bundle / "expected/image.png")) >= 50
    on_cpu = ops_on_cpu(minnow, bundle, backend)
    assert "Gather" in on_cpu  # Of the text encoder's embeddings.
    assert not {"Linear", "MatMul", "Attention", "Conv2d"} & on_cpu


def test_an_adapter_and_the_step_cache(minnow, shared, tmp_path, backend):
    pairs = random_pairs(shared / "images/qwen-image-tiny-hf")
    flags = ["a fox", "--model", shared / "images/qwen-image-tiny-int4", "--size", 64, *HIGH]
    flags += ["--lora", write_adapter(tmp_path / "a.safetensors", pairs)]
    flags += ["--steps", 3, "--step-cache", 1000]
    for name in ("cpu", backend):
        minnow("image", *flags, "--backend", name, "--out", tmp_path / f"{name}.png")
    assert psnr(pixels(tmp_path / f"{backend}.png"), pixels(tmp_path / "cpu.png")) >= 50


def test_painting_in_with_a_reference(minnow, editing_bundle, tmp_path, backend):
    flags = ["a fox", "--model", editing_bundle, "--steps", 2, *HIGH]
    for flag, picture in {
        "init-image": photo(),
        "mask": oval_mask(),
        "image": photo(seed=2),
    }.items():
        picture.save(tmp_path / f"{flag}.png")
        flags += [f"--{flag}", tmp_path / f"{flag}.png"]
    for name in ("cpu", backend):
        minnow("image", *flags, "--backend", name, "--out", tmp_path / f"{name}.png")
    assert psnr(pixels(tmp_path / f"{backend}.png"), pixels(tmp_path / "cpu.png")) >= 50


def test_a_real_model_answers(minnow, shared, tmp_path, backend):
    folder, expected = load(shared, "smollm2-135m-q4")
    case = expected["cases"][1]
    flags = ["--prompt-ids", ",".join(map(str, case["prompt_ids"])), "--backend", backend, *HIGH]
    result, logits = run(minnow, tmp_path, folder, 3, *flags, "--draft", "off")
    check_logits(logits, case)
    assert (result["stats"]["backend"], result["ids"]) == (backend, case["greedy_ids"][:3])


def test_a_gemma_pictures_rows_see_each_other(minnow, shared, tmp_path, backend):
    check_picture_cases(minnow, shared / "families" / "gemma3", tmp_path, "--backend", backend)


def test_embeddings_are_the_cpus(minnow, tmp_path, backend):
    arguments = ["embed", tiny_bert(tmp_path / "bert"), "The fish.", "a b " * 40, *HIGH]
    on_device = minnow.json(*arguments, "--backend", backend)["embeddings"]
    np.testing.assert_allclose(on_device, minnow.json(*arguments)["embeddings"], atol=1e-4)


def test_gguf_types_give_the_cpus_logits(minnow, bin_dir, tmp_path, backend):
    wide = from_checkpoint(tiny_checkpoint(bin_dir, tmp_path / "source", **WIDE))
    # In the last file, a gate and its other factor have different types.
    for types in (["Q4_K"], ["Q5_1"], ["Q6_K"], ["IQ4_XS"], ["Q4_0", "Q5_K", "Q8_0"]):
        path = quantised(wide, *types)[0].save(tmp_path / f"{types[0]}.gguf")
        on_device = logits_of(minnow, path, *HIGH, "--backend", backend)
        assert relative_error(on_device, logits_of(minnow, path, *HIGH)) < 5e-3, types


def test_gguf_weights_count_at_their_size_on_the_device(minnow, bin_dir, tmp_path, backend):
    wide = from_checkpoint(tiny_checkpoint(bin_dir, tmp_path / "source", **WIDE))
    bits = {"Q4_0": 4.5, "Q4_1": 5, "Q5_0": 8.5, "Q5_1": 9, "Q8_0": 8.5, "Q4_K": 6, "Q5_K": 10}
    bits |= {"Q6_K": 10, "IQ4_NL": 8.5, "IQ4_XS": 9}
    sizes = [tensor.size for tensor in wide.tensors.values() if tensor.ndim > 1]
    # The matrices take the types in turn, so no two neighbours have the same.
    for types in (list(bits), list(bits)[::-1]):
        path = quantised(wide, *types)[0].save(tmp_path / f"{types[0]}.gguf")
        expected = sum(size * bits[name] / 8 for size, name in zip(sizes, cycle(types)))
        memory = minnow.json("show", path, "--backend", backend)["memory"]
        assert memory["weight_bytes"] == memory["active_weight_bytes"] == expected


@pytest.fixture
def large_gguf(backend, bin_dir, tmp_path):
    """It takes 311 MB in its file, and 566 MB on a device."""
    if backend != "opencl":
        pytest.skip("one driver is enough for a file this large")
    inner = 2304 * 256
    model = from_checkpoint(tiny_checkpoint(bin_dir, tmp_path / "source", **WIDE))
    model.keys["{}.feed_forward_length"] = inner
    for name, rows in {"gate": inner, "up": inner, "down": 256}.items():
        groups = np.zeros((inner, 176), np.uint8).reshape(rows, -1)
        model.tensors[f"blk.0.ffn_{name}.weight"] = Stored(groups, Type.Q5_K)
    path = model.save(tmp_path / "large.gguf")
    yield path
    path.unlink()


def test_the_server_unloads_a_model_whose_weights_fill_the_device(minnow, backend, large_gguf):
    env = {"POCL_MEMORY_LIMIT": "1"}
    if selected_device(minnow, backend, env)["memory_bytes"] != 1 << 30:
        pytest.skip("only PoCL's memory can be limited")
    flags = ["--backend", backend, "--chunk", 1]
    with Server(minnow, large_gguf, large_gguf, *flags, env=env) as server:
        for name in ("large-2", "large"):
            assert server.post("/api/generate", {"model": name}).status == 200
            [loaded] = server.get("/api/ps").json["models"]
            assert loaded["minnow"]["id"] == name
            assert loaded["size_vram"] > 566_000_000


def test_weights_in_shared_memory_must_fit_the_hosts_limit(minnow, backend, large_gguf, tmp_path):
    if selected_device(minnow, backend)["kind"] != "software":
        pytest.skip("hardware may have memory of its own, or map the weights")
    done = in_group(minnow, tmp_path)("run", large_gguf, "Hi", "--backend", backend, expect=1)
    assert "out of memory: loading the weights needs" in done.stderr
