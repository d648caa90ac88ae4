"""A checkpoint's forward pass in NumPy and float64, sharing nothing with the converter."""

import json
import struct

import numpy as np


def read_tensors(folder):
    tensors = {}
    for path in folder.glob("*.safetensors"):
        data = path.read_bytes()
        start = 8 + struct.unpack_from("<Q", data)[0]
        for name, entry in json.loads(data[8:start]).items():
            if name == "__metadata__":
                continue
            raw = data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]]
            if entry["dtype"] == "BF16":
                values = (np.frombuffer(raw, "<u2").astype("<u4") << 16).view("<f4")
            else:
                values = np.frombuffer(raw, {"F16": "<f2", "F32": "<f4"}[entry["dtype"]])
            short = name.removeprefix("model.").removeprefix("language_model.")
            tensors[short] = values.astype(np.float64).reshape(entry["shape"])
    return tensors


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x * sigmoid(x)


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def rotary(config):
    """The frequency of each pair, and the factor on cosines and sines."""
    rope = {**config, **(config.get("rope_scaling") or config.get("rope_parameters") or {})}
    size = int(config["head_dim"] * rope.get("partial_rotary_factor", 1))
    plain = rope["rope_theta"] ** (-np.arange(0, size, 2) / size)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return plain, 1
    slow = plain / rope["factor"]
    if kind == "linear":
        return slow, 1
    turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    if kind == "llama3":
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        return kept * plain + (1 - kept) * slow, 1
    assert kind == "yarn"
    first, last = max((turns >= 32).sum() - 1, 0), (turns > 1).sum()
    kept = np.interp(np.arange(size // 2), [first, last], [1, 0])
    return kept * plain + (1 - kept) * slow, 1 + 0.1 * np.log(rope["factor"])


class NumpyModel:
    def __init__(self, folder):
        config = json.loads((folder / "config.json").read_text())
        self.config = config.get("text_config", config)
        self.hybrid = config["model_type"].startswith("qwen3_5")
        self.tensors = read_tensors(folder)
        self.windows = {}  # Of the attention layers that slide, by their names.

    def rounded(self, bits, block):
        """Rounds each matrix to the nearest of a block's evenly spread levels, and returns self."""
        for name, matrix in self.tensors.items():
            if matrix.ndim == 2 and matrix.shape[1] % block == 0:
                blocks = matrix.reshape(-1, block)
                low = blocks.min(1, keepdims=True)
                step = (blocks.max(1, keepdims=True) - low) / (2**bits - 1)
                levels = np.round((blocks - low) / step)
                self.tensors[name] = (low + step * levels).reshape(matrix.shape)
        return self

    def linear(self, x, name):
        return x @ self.tensors[name + ".weight"].T + self.tensors.get(name + ".bias", 0)

    def norm(self, x, name):
        from_one = self.hybrid and not name.endswith("linear_attn.norm")
        size = np.sqrt((x * x).mean(-1, keepdims=True) + self.config["rms_norm_eps"])
        return x / size * (self.tensors[name + ".weight"] + from_one)

    def rotate(self, x):
        frequencies, amplitude = rotary(self.config)
        pairs = len(frequencies)
        turn = amplitude * np.exp(1j * np.arange(len(x))[:, None, None] * frequencies)
        turned = (x[..., :pairs] + 1j * x[..., pairs : 2 * pairs]) * turn
        return np.concatenate([turned.real, turned.imag, x[..., 2 * pairs :]], -1)

    def attention(self, x, name):
        rows, heads, size = len(x), self.config["num_attention_heads"], self.config["head_dim"]
        q = self.linear(x, name + "q_proj").reshape(rows, heads, -1)
        q, gate = q[..., :size], sigmoid(q[..., size:]) if self.hybrid else 1
        k, v = (
            self.linear(x, name + part).reshape(rows, -1, size) for part in ("k_proj", "v_proj")
        )
        if name + "q_norm.weight" in self.tensors:
            q, k = self.norm(q, name + "q_norm"), self.norm(k, name + "k_norm")
        k, v = (np.repeat(part, heads // part.shape[1], 1) for part in (self.rotate(k), v))
        scores = np.einsum("qhd,khd->hqk", self.rotate(q), k) / np.sqrt(size)
        seen = np.tri(rows, dtype=bool) & ~np.tri(rows, k=-self.windows.get(name, rows), dtype=bool)
        shares = np.exp(log_softmax(np.where(seen, scores, -np.inf)))
        mixed = np.einsum("hqk,khd->qhd", shares, v) * gate
        return self.linear(mixed.reshape(rows, -1), name + "o_proj")

    def delta_net(self, x, name):
        rows, heads = len(x), self.config["linear_num_value_heads"]
        key_heads, size = self.config["linear_num_key_heads"], self.config["linear_key_head_dim"]
        taps = self.tensors[name + "conv1d.weight"][:, 0].T
        raw = np.pad(self.linear(x, name + "in_proj_qkv"), [(len(taps) - 1, 0), (0, 0)])
        mixed = silu(sum(tap * raw[i : i + rows] for i, tap in enumerate(taps)))
        q, k, v = np.split(mixed, [key_heads * size, 2 * key_heads * size], 1)
        q, k = (np.repeat(p.reshape(rows, -1, size), heads // key_heads, 1) for p in (q, k))
        q, k = (p / np.sqrt((p * p).sum(-1, keepdims=True) + 1e-6) for p in (q, k))
        v = v.reshape(rows, heads, -1)
        time = np.logaddexp(0, self.linear(x, name + "in_proj_a") + self.tensors[name + "dt_bias"])
        decay = np.exp(-np.exp(self.tensors[name + "A_log"]) * time)
        beta = sigmoid(self.linear(x, name + "in_proj_b"))
        state, out = np.zeros((heads, size, v.shape[-1])), np.zeros_like(v)
        for t in range(rows):
            state *= decay[t, :, None, None]
            change = beta[t, :, None] * (v[t] - np.einsum("hk,hkv->hv", k[t], state))
            state += k[t, :, :, None] * change[:, None]
            out[t] = np.einsum("hk,hkv->hv", q[t], state) / np.sqrt(size)
        gated = self.norm(out, name + "norm").reshape(rows, -1)
        return self.linear(gated * silu(self.linear(x, name + "in_proj_z")), name + "out_proj")

    def layer(self, x, name):
        normed = self.norm(x, name + "input_layernorm")
        if name + "linear_attn.A_log" in self.tensors:
            x = x + self.delta_net(normed, name + "linear_attn.")
        else:
            x = x + self.attention(normed, name + "self_attn.")
        normed = self.norm(x, name + "post_attention_layernorm")
        gate, up = (self.linear(normed, name + part) for part in ("mlp.gate_proj", "mlp.up_proj"))
        return x + self.linear(silu(gate) * up, name + "mlp.down_proj")

    def logits(self, ids):
        """[len(ids), vocabulary]."""
        x = self.tensors["embed_tokens.weight"][ids]
        for i in range(self.config["num_hidden_layers"]):
            x = self.layer(x, f"layers.{i}.")
        output = "embed_tokens" if self.config["tie_word_embeddings"] else "lm_head"
        return self.linear(self.norm(x, "norm"), output)
