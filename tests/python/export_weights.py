"""Reads the weights of an export, by the names in the llm.mnn.json that MNN's exporter leaves."""

import json
import re

import numpy as np

MATRIX = re.compile(r"/(.+)/Linear")
NORM = re.compile(r"/(?:blocks\.(\d+)/)?(.*norm)(?:_(\d+))?/Mul_1_output_0")
LAYER_SCALAR = re.compile(r"/blocks\.(\d+)/Mul_1_output_0")


def dequantised(stored, layer):
    shape = layer["common"]["outputCount"], layer["common"]["inputCount"]
    coding = layer["quanParameter"]
    start, size, scales_size = layer["external"][:3]
    count = shape[0] * shape[1] * coding["aMaxOrBits"] // 8
    levels = np.frombuffer(stored, np.uint8, count, start + size - count)
    if coding["aMaxOrBits"] == 4:
        levels = np.stack([levels >> 4, levels & 15], axis=1)
    kind = np.float16 if coding.get("scaleStorage") == "FP16" else np.float32
    pairs = np.frombuffer(stored[start + size : start + size + scales_size], kind)
    offsets, scales = pairs.astype(np.float32).reshape(-1, 2, 1).transpose(1, 0, 2)
    signed = levels.astype(np.float32) - 2 ** (coding["aMaxOrBits"] - 1)
    return (signed.reshape(len(scales), -1) * scales + offsets).reshape(shape)


def gain_name(op_name):
    if op_name == "hidden_states" or op_name.startswith("/norm/"):
        return "norm.weight"
    if found := LAYER_SCALAR.fullmatch(op_name):
        return f"layers.{found[1]}.layer_scalar"
    found = NORM.fullmatch(op_name)
    if found is None:
        return None
    name = f"self_attn.{found[2]}" if found[2] in ("q_norm", "k_norm") else found[2]
    if name == "per_layer_projection_norm":
        return f"{name}.weight"
    return f"layers.{found[1] or found[3] or 0}.{name.replace('/', '.')}.weight"


def listed_ops(folder):
    return json.loads((folder / "llm.mnn.json").read_text())["oplists"]


def export_weights(folder):
    """By their names in transformers' base model, whose embeddings are the output matrix."""
    stored = (folder / "llm.mnn.weight").read_bytes()
    ops = listed_ops(folder)
    constants = {op["outputIndexes"][0]: op["main"] for op in ops if op["type"] == "Const"}
    weights = {}
    for op in ops:
        if op["type"] == "Convolution":
            name = MATRIX.fullmatch(op["name"])[1].replace("/", ".")
            weights[f"{name}.weight"] = dequantised(stored, op["main"])
        elif (name := gain_name(op["name"])) and op["type"] == "LayerNorm":
            start, size = op["main"]["external"][:2]
            weights[name] = np.frombuffer(stored, np.float32, size // 4, start)
        elif name and op["type"] == "BinaryOp" and op["inputIndexes"][1] in constants:
            weights[name] = np.float32(constants[op["inputIndexes"][1]]["float32s"])
    weights["embed_tokens.weight"] = weights.pop("lm.lm_head.weight")
    return weights
