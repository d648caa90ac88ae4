"""Faulty exports give their models' own logits by default, or say that they cannot."""

import json
import shutil

import numpy as np
import pytest
from export_weights import export_weights, listed_ops
from graph_editing import EditedGraph
from numpy_model import read_tensors
from tiny_exports import tiny_export
from tiny_models import patch_keys

PROMPT = np.random.default_rng(2).integers(10, 250, 200).tolist()
TOLERANCE = 0.006


def logits(minnow, tmp_path, bundle, *args, ids=PROMPT):
    path = tmp_path / "logits.npy"
    prompt = ["--prompt-ids", ",".join(map(str, ids))] if ids else []
    minnow(
        "run", bundle, *prompt, "--precision", "high", "--max-tokens", 1, "--logits", path, *args
    )
    return np.load(path)[0]


def assert_repaired(minnow, tmp_path, bundle, expected, *args, **prompt):
    assert np.abs(logits(minnow, tmp_path, bundle, *args, **prompt) - expected).max() < TOLERANCE
    as_stored = logits(minnow, tmp_path, bundle, *args, "--no-repairs", **prompt)
    assert np.abs(as_stored - expected).max() > 3 * TOLERANCE


def writable_copy(shared, tmp_path, name):
    source = shared / "families" / name
    folder = shutil.copytree(source, tmp_path / name, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    return folder


def sizes_of(weights, head_size):
    def heads(name):
        return len(weights[f"layers.0.self_attn.{name}_proj.weight"]) // head_size

    vocabulary, width = weights["embed_tokens.weight"].shape
    return {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": len(weights["layers.0.mlp.up_proj.weight"]),
        "num_hidden_layers": sum(name.endswith("q_proj.weight") for name in weights),
        "num_attention_heads": heads("q"),
        "num_key_value_heads": heads("k"),
        "head_dim": head_size,
        "pad_token_id": 0,
        "tie_word_embeddings": True,
    }


def original(model_type, weights, head_size, **config):
    """The model in transformers, with these weights."""
    import torch
    import transformers

    settings = transformers.AutoConfig.for_model(
        model_type, **sizes_of(weights, head_size), **config
    )
    model = transformers.AutoModelForCausalLM.from_config(settings).eval()
    tensors = {name: torch.tensor(values) for name, values in weights.items()}
    assert not model.model.load_state_dict(tensors, strict=False).missing_keys
    return model


def last_logits(model, ids=PROMPT):
    import torch

    with torch.no_grad():
        return model(torch.tensor([ids]), logits_to_keep=1).logits[0, -1].numpy()


def plain_rope(base):
    return {"rope_type": "default", "rope_theta": base}


@pytest.mark.reference
def test_smollm3_has_no_rope_in_every_fourth_layer(minnow, shared, tmp_path):
    bundle = shared / "families" / "smollm3"
    model = original("smollm3", export_weights(bundle), 32, rope_parameters=plain_rope(5e6))
    assert_repaired(minnow, tmp_path, bundle, last_logits(model))


@pytest.mark.reference
def test_gemma3_has_its_own_base_in_sliding_layers(minnow, shared, tmp_path):
    bundle = shared / "families" / "gemma3-text-v32"
    weights = {
        name: values - 1 if "norm" in name else values
        for name, values in export_weights(bundle).items()
    }
    layers = ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention"]
    model = original(
        "gemma3_text", weights, 64, layer_types=layers, sliding_window=16, query_pre_attn_scalar=64
    )
    model.model.embed_tokens.embed_scale.fill_(11.3125)  # The square root of 128, as a bfloat16.
    assert_repaired(minnow, tmp_path, bundle, last_logits(model))


@pytest.mark.reference
def test_gemma4_pairs_channels_and_projects_scaled_embeddings(minnow, shared, tmp_path):
    bundle = shared / "families" / "gemma4-v36"
    weights = export_weights(bundle)
    for op in listed_ops(bundle):
        for part in ("q_norm", "k_norm"):
            if op["type"] == "RoPE" and part in op["main"]:
                layer = op["name"].split("/")[1]
                weights[f"{layer}.self_attn.{part}.weight"] = np.float32(op["main"][part]["gamma"])
    table = np.fromfile(bundle / "ple_embeddings_bf16.bin", np.uint16).astype(np.uint32) << 16
    weights["embed_tokens_per_layer.weight"] = table.view(np.float32).reshape(-1, 128)
    model = original(
        "gemma4_text",
        weights,
        32,
        global_head_dim=64,
        layer_types=["sliding_attention", "full_attention"] * 2,
        sliding_window=16,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
        hidden_size_per_layer_input=32,
        vocab_size_per_layer_input=len(weights["embed_tokens_per_layer.weight"]),
        final_logit_softcapping=30.0,
    )
    model.model.embed_tokens.embed_scale.fill_(11.3125)
    assert_repaired(minnow, tmp_path, bundle, last_logits(model))


@pytest.mark.reference
def test_a_published_size_of_gemma3_regains_its_windows_and_scaling(minnow, bin_dir, tmp_path):
    """Qwen3's layers stand in for Gemma's, under the attention and the RoPE of Gemma 3 4B."""
    import transformers

    shape = {"width": 2560, "layers": 34, "inner": 32, "heads": 1, "kv_heads": 1, "head_size": 32}
    base = {"rope_theta": 1e6, "rms_norm_eps": 1e-6}
    bundle = tiny_export(
        minnow, bin_dir, tmp_path / "model", family="qwen3", tied=True, config_patch=base, **shape
    )
    patch_keys(bundle / "llm_config.json", model_type="gemma3_text")
    tensors = read_tensors(tmp_path / "model-checkpoint")
    weights = {name.removeprefix("model."): np.float32(values) for name, values in tensors.items()}
    gemma = transformers.Gemma3TextConfig(num_hidden_layers=34, head_dim=32)
    gemma.rope_parameters["full_attention"] |= {"rope_type": "linear", "factor": 8.0}
    rotary = transformers.models.gemma3.modeling_gemma3.Gemma3RotaryEmbedding(gemma)
    windows = {"layer_types": gemma.layer_types, "use_sliding_window": True, "sliding_window": 1024}
    model = original("qwen3", weights, 32, **windows)
    for layer, kind in zip(model.model.layers, gemma.layer_types, strict=True):

        def with_gemmas_angles(_, args, keys, kind=kind):
            return args, keys | {"position_embeddings": rotary(args[0], keys["position_ids"], kind)}

        layer.self_attn.scaling = gemma.query_pre_attn_scalar**-0.5
        layer.register_forward_pre_hook(with_gemmas_angles, with_kwargs=True)
    ids = PROMPT * 6
    assert_repaired(minnow, tmp_path, bundle, last_logits(model, ids), ids=ids)


def float_constants(graph):
    blobs = (op["parameters"] for op in graph.of_type("Const"))
    return [blob for blob in blobs if "float32s" in blob and "dims" in blob]


@pytest.mark.reference
def test_gpt_oss_ends_its_ramp_between_channels(minnow, shared, tmp_path):
    import transformers

    rotary = transformers.models.gpt_oss.modeling_gpt_oss.GptOssRotaryEmbedding
    mended = writable_copy(shared, tmp_path, "gpt-oss")
    graph = EditedGraph(mended / "llm.mnn")
    [stored] = (b for b in float_constants(graph) if b["dims"] == [16] and b["float32s"][0] == 1)
    stored["float32s"] = rotary(transformers.GptOssConfig(head_dim=32)).inv_freq.tolist()
    graph.save()
    expected = logits(minnow, tmp_path, mended, "--no-repairs")
    assert np.array_equal(logits(minnow, tmp_path, mended), expected)
    assert_repaired(minnow, tmp_path, shared / "families" / "gpt-oss", expected)


@pytest.mark.reference
def test_qwen3_vl_interleaves_the_axes_of_pictures(minnow, shared, tmp_path):
    import torch
    import transformers

    rope = {**plain_rope(5e6), "mrope_section": [6, 5, 5]}
    rotary = transformers.models.qwen3_vl.modeling_qwen3_vl.Qwen3VLTextRotaryEmbedding(
        transformers.Qwen3VLTextConfig(head_dim=32, rope_parameters=rope)
    )
    mended = writable_copy(shared, tmp_path, "qwen3-vl-v33")
    graph = EditedGraph(mended / "llm.mnn")
    sections = [blob for blob in float_constants(graph) if blob["dims"] in ([1, 6], [1, 5])]
    for axis, section in enumerate(sections):
        # The angles of a step along this axis alone.
        cosines, sines = rotary(torch.zeros(1), torch.eye(3)[axis].reshape(3, 1, 1))
        section.update(dims=[1, 16], float32s=torch.atan2(sines, cosines)[0, 0, :16].tolist())
    [join] = (op for op in graph.of_type("Concat") if op["name"] == "/rotary/Concat_output_0")
    first_two = graph.insert(join, "BinaryOp", join["inputs"][:2], "Binary", kind="Add")
    join.update(type="BinaryOp", parameters_type="Binary", parameters={"kind": "Add"})
    join["inputs"] = [first_two, join["inputs"][2]]
    graph.save()
    question = ["What is this?", "--image", mended / "image.png"]
    expected = logits(minnow, tmp_path, mended, *question, "--no-repairs", ids=None)
    bundle = shared / "families" / "qwen3-vl-v33"
    assert_repaired(minnow, tmp_path, bundle, expected, *question, ids=None)


def test_gemma3_regains_the_one_in_its_head_norms(minnow, shared, tmp_path):
    broken = writable_copy(shared, tmp_path, "gemma3")
    stored = np.memmap(broken / "llm.mnn.weight", np.uint8)
    for op in listed_ops(broken):
        if op["type"] == "LayerNorm" and "/self_attn/" in op["name"]:
            start, size = op["main"]["external"][:2]
            stored[start : start + size].view(np.float32)[:] -= 1
    stored.flush()
    expected = logits(minnow, tmp_path, shared / "families" / "gemma3", "--no-repairs")
    assert_repaired(minnow, tmp_path, broken, expected)


def test_only_faulty_exports_are_repaired_or_warned_of(minnow, shared, tmp_path):
    changed, warned = set(), set()
    for bundle in (shared / "families").iterdir():
        if not bundle.is_dir() or "cases" not in json.loads((bundle / "expected.json").read_text()):
            continue
        if "cannot be repaired" in minnow("show", bundle).stderr:
            warned.add(bundle.name)
        pair = [logits(minnow, tmp_path, bundle, *flags) for flags in ([], ["--no-repairs"])]
        if not np.array_equal(*pair):
            changed.add(bundle.name)
    assert changed == {
        "gemma3-text-v32",
        "gemma4",
        "gemma4-moe",
        "gemma4-v36",
        "gpt-oss",
        "smollm3",
    }
    assert warned == {"gemma2", "gemma3-v32", "minicpm", "phi3"}


def test_a_repair_is_listed_and_a_converted_model_is_left_alone(minnow, bin_dir, tmp_path):
    bundle = tiny_export(minnow, bin_dir, tmp_path / "model", layers=4)
    patch_keys(bundle / "llm_config.json", model_type="smollm3")
    assert "took RoPE out of every fourth layer" in minnow("show", bundle).stdout
    assert "took RoPE" not in minnow("show", bundle, "--no-repairs").stdout
    converted = tmp_path / "converted"
    minnow("convert", tmp_path / "model-checkpoint", "--out", converted, "--bits", 16)
    patch_keys(converted / "llm_config.json", model_type="smollm3")
    assert "took RoPE" not in minnow("show", converted).stdout


def test_a_fault_past_repair_names_a_checkpoint(minnow, bin_dir, tmp_path):
    bundle = tiny_export(minnow, bin_dir, tmp_path / "model", family="qwen3")
    patch_keys(bundle / "llm_config.json", model_type="gemma3_text")
    warning = minnow("run", bundle, "Hi", "--max-tokens", 1).stderr
    assert "lacks Gemma 3's sliding window" in warning
    assert "google/gemma-3-4b-it" in warning


def test_a_published_size_of_gemma2_regains_its_window_and_cap(minnow, bin_dir, tmp_path):
    shape = {"width": 2304, "layers": 26, "inner": 32, "heads": 1, "kv_heads": 1}
    bundle = tiny_export(minnow, bin_dir, tmp_path / "model", **shape)
    patch_keys(bundle / "llm_config.json", model_type="gemma2")
    shown = minnow("show", bundle)
    assert "window of 4096 tokens" in shown.stdout and "restored the cap" in shown.stdout
    assert "cannot be repaired" not in shown.stderr
