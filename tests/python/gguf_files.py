"""GGUF files for tests, written with PyPI's `gguf` in the layout of llama.cpp's converter.

model = from_checkpoint(folder)    # Its `keys` and `tensors` may be edited.
model.save(tmp_path / "a.gguf")
"""

import json
from dataclasses import dataclass, field

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy_model import read_tensors, rotary

# The places of the fp16 factors in a group, and the size that keeps its weights near 0.1.
FACTORS = {
    "Q4_0": {0: 2e-2},
    "Q4_1": {0: 1e-2, 2: 5e-2},
    "Q5_0": {0: 1e-2},
    "Q5_1": {0: 5e-3, 2: 5e-2},
    "Q8_0": {0: 1e-3},
    "Q4_K": {0: 2e-4, 2: 1e-3},
    "Q5_K": {0: 1e-4, 2: 1e-3},
    "Q6_K": {208: 5e-5},
    "IQ4_NL": {0: 1e-3},
    "IQ4_XS": {0: 5e-5},
}
TYPES = ["F32", "F16", "BF16", *FACTORS]

ARCHITECTURES = {
    "gemma3_text": "gemma3",
    "mistral": "llama",
    "mixtral": "llama",
    "qwen3_5": "qwen35",
    "qwen3_5_text": "qwen35",
    "qwen3_moe": "qwen3moe",
    "qwen3_vl": "qwen3vl",
}
SETTINGS = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "norm_eps": "attention.layer_norm_rms_epsilon",
    "layer_norm_eps": "attention.layer_norm_epsilon",
    "sliding_window": "attention.sliding_window",
    "sliding_window_pattern": "attention.sliding_window_pattern",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "rope_local_base_freq": "rope.freq_base_swa",
    "num_experts": "expert_count",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "conv_L_cache": "shortconv.l_cache",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "linear_key_head_dim": "ssm.state_size",
    "linear_num_key_heads": "ssm.group_count",
    "linear_num_value_heads": "ssm.time_step_rank",
}
HEAD_NAMES = {
    "fc.weight": "eh_proj.weight",
    "pre_fc_norm_embedding.weight": "enorm.weight",
    "pre_fc_norm_hidden.weight": "hnorm.weight",
    "norm.weight": "shared_head.norm.weight",
}


@dataclass
class Stored:
    """A tensor's bytes, a row of the array for each of its own."""

    data: np.ndarray
    type: Type

    def values(self):
        return gguf.dequantize(self.data, self.type)


def random_tensor(rng, shape, name):
    """Every bit of a quantised one is drawn, so every level and step occurs."""
    kind = Type[name]
    if name not in FACTORS:
        data = gguf.quantize(rng.normal(0, 0.1, shape).astype(np.float32), kind)
        return Stored(data.view(np.uint8), kind)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    groups = rng.integers(0, 256, (np.prod(shape) // weights, size), np.uint8)
    for place, scale in FACTORS[name].items():
        factors = rng.normal(0, scale, (len(groups), 1)).astype(np.float16)
        groups[:, place : place + 2] = factors.view(np.uint8)
    return Stored(groups.reshape(*shape[:-1], -1), kind)


@dataclass
class Model:
    architecture: str
    keys: dict = field(default_factory=dict)  # "{}" stands for the architecture.
    tensors: dict = field(default_factory=dict)  # An array of floats, or a Stored.

    def save(self, path, alignment=None, **options):
        """`options` are those of GGUFWriter."""
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        if alignment:
            writer.add_custom_alignment(alignment)
        for key, value in self.keys.items():
            kind = gguf.GGUFValueType.get_type(value)
            if kind == gguf.GGUFValueType.INT32 and value >= 0:
                kind = gguf.GGUFValueType.UINT32
            writer.add_key_value(key.format(self.architecture), value, kind)
        for name, tensor in self.tensors.items():
            if isinstance(tensor, Stored):
                writer.add_tensor(name, tensor.data, raw_dtype=tensor.type)
            else:
                kind = np.float16 if tensor.dtype == np.float16 else np.float32
                writer.add_tensor(name, np.ascontiguousarray(tensor, kind))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def byte_level_keys(tokenizer, size, splitter):
    """From the contents of a tokenizer.json."""
    tokens = [f"[PAD{number}]" for number in range(size)]
    types = [gguf.TokenType.UNUSED] * size
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], types[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType(4)
    keys = {"model": "gpt2", "pre": splitter, "tokens": tokens, "token_type": [*map(int, types)]}
    if merges := tokenizer["model"].get("merges"):
        keys["merges"] = [pair if isinstance(pair, str) else " ".join(pair) for pair in merges]
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def tokenizer_keys(folder, size, splitter):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    keys = byte_level_keys(tokenizer, size, splitter)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    for role in ("bos", "eos"):
        if token := settings.get(f"{role}_token"):
            keys[f"tokenizer.ggml.{role}_token_id"] = keys["tokenizer.ggml.tokens"].index(token)
    keys["tokenizer.ggml.add_bos_token"] = "Template" in json.dumps(tokenizer["post_processor"])
    if "chat_template" in settings:
        keys["tokenizer.chat_template"] = settings["chat_template"]
    return keys


def dealt(tensor, runs, size, axis=0):
    """Reads an axis as `runs` runs of pieces of `size`, and takes a piece from each in turn."""
    moved = np.moveaxis(tensor, axis, 0)
    pieces = moved.reshape(runs, -1, size, *moved.shape[1:]).swapaxes(0, 1)
    return np.moveaxis(pieces.reshape(moved.shape), 0, axis)


def with_adjacent_pairs(tensor, heads):
    return np.concatenate([dealt(head, 2, 1) for head in np.split(tensor, heads)])


def in_delta_layout(name, tensor, config):
    runs, size = config["linear_num_key_heads"], config["linear_value_head_dim"]
    if "conv1d" in name or "in_proj_qkv" in name:
        keys = 2 * runs * config["linear_key_head_dim"]
        return np.concatenate([tensor[:keys], dealt(tensor[keys:], runs, size)])
    if "in_proj_z" in name or "out_proj" in name:
        return dealt(tensor, runs, size, axis=int("out_proj" in name))
    if name.endswith("norm.weight"):
        return tensor
    return dealt(-np.exp(tensor) if "A_log" in name else tensor, runs, 1)


def in_gguf_layout(name, tensor, architecture, config):
    if tensor.ndim == 3 and "conv" in name:
        tensor = tensor[:, 0]
    if "linear_attn" in name:
        return in_delta_layout(name, tensor, config)
    if architecture in ("gemma2", "gemma3", "qwen35") and name.endswith("norm.weight"):
        return tensor + 1
    if architecture in ("llama", "smollm3") and ("q_proj" in name or "k_proj" in name):
        return with_adjacent_pairs(tensor, len(tensor) // config["head_dim"])
    return tensor


def add_rotary(model, config):
    rope = {**config, **(config.get("rope_scaling") or config.get("rope_parameters") or {})}
    size = int(config["head_dim"] * rope.get("partial_rotary_factor", 1))
    model.keys |= {"{}.rope.dimension_count": size, "{}.rope.freq_base": float(rope["rope_theta"])}
    kind = rope.get("rope_type", rope.get("type"))
    if original := rope.get("original_max_position_embeddings"):
        model.keys["{}.rope.scaling.original_context_length"] = original
    if kind in ("linear", "yarn"):
        model.keys |= {"{}.rope.scaling.type": kind, "{}.rope.scaling.factor": rope["factor"]}
    elif kind == "llama3":
        plain = rope["rope_theta"] ** (-np.arange(0, size, 2) / size)
        model.tensors["rope_freqs.weight"] = plain / rotary(config)[0]
    elif kind == "longrope":
        growth = np.log(config["max_position_embeddings"] / original) / np.log(original)
        model.keys["{}.rope.scaling.attn_factor"] = float(np.sqrt(1 + growth))
        for length in ("long", "short"):
            model.tensors[f"rope_factors_{length}.weight"] = np.array(rope[f"{length}_factor"])


def add_tensors(model, folder, config):
    layers = config["num_hidden_layers"]
    number = next(n for n, name in gguf.MODEL_ARCH_NAMES.items() if name == model.architecture)
    names = gguf.get_tensor_name_map(number, layers + 1)
    experts = {}
    for name, tensor in read_tensors(folder).items():
        if name.startswith(("visual.", "pooler.")) or name.endswith("position_ids"):
            continue
        if name.startswith("mtp."):
            rest = name.removeprefix("mtp.").removeprefix("layers.0.")
            name = f"layers.{layers}.{HEAD_NAMES.get(rest, rest)}"
            model.keys |= {"{}.block_count": layers + 1, "{}.nextn_predict_layers": 1}
        if ".experts." in name:
            _, layer, _, _, expert, part, _ = name.split(".")
            part = {"w1": "gate", "w3": "up", "w2": "down"}.get(part, part.removesuffix("_proj"))
            experts.setdefault(f"blk.{layer}.ffn_{part}_exps.weight", {})[int(expert)] = tensor
            continue
        known = name.replace("dt_bias", "dt_proj.bias")
        endings = (".weight", ".bias")
        stored = names.get_name(f"model.{known}", endings) or names.get_name(known, endings)
        assert stored, name
        model.tensors[stored] = in_gguf_layout(name, tensor, model.architecture, config)
    for name, stack in experts.items():
        model.tensors[name] = np.stack([stack[number] for number in sorted(stack)])


def from_checkpoint(folder, splitter="gpt-2"):
    """In F32. The config must state what it needs, in the older spelling or that of tiny_models."""
    whole = json.loads((folder / "config.json").read_text())
    config = {"head_dim": None, **whole.get("text_config", whole)}
    config["head_dim"] = (
        config["head_dim"] or config["hidden_size"] // config["num_attention_heads"]
    )
    model = Model(ARCHITECTURES.get(whole["model_type"], whole["model_type"]))
    for key, stored in SETTINGS.items():
        if config.get(key) is not None:
            model.keys["{}." + stored] = config[key]
    model.keys["{}.attention.value_length"] = config["head_dim"]
    kinds = config.get("layer_types", [])
    if model.architecture == "qwen35":
        size = config["linear_num_value_heads"] * config["linear_value_head_dim"]
        model.keys["{}.ssm.inner_size"] = size
        model.keys["{}.full_attention_interval"] = config["full_attention_interval"]
    if model.architecture == "lfm2":
        heads = config["num_key_value_heads"]
        model.keys["{}.attention.head_count_kv"] = [heads * (kind != "conv") for kind in kinds]
    if model.architecture != "bert":
        add_rotary(model, config)
    add_tensors(model, folder, config)
    model.keys |= tokenizer_keys(folder, config["vocab_size"], splitter)
    return model
