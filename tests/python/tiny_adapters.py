"""LoRA files with random weights for a Qwen-Image checkpoint, and the checkpoint that they make."""

import json
import shutil

import numpy as np
from numpy_model import read_tensors
from safetensors.numpy import save_file

ENDINGS = {
    "peft": (".lora_A.weight", ".lora_B.weight"),
    "peft-default": (".lora_A.default.weight", ".lora_B.default.weight"),
    "lightning": (".lora.down.weight", ".lora.up.weight"),
    "comfy": (".lora_down.weight", ".lora_up.weight"),
    "fun-acc": (".lora_down", ".lora_up"),
}


def random_pairs(checkpoint, seed=0, rank=4, size=0.2, only=""):
    """(A, B) for each matrix whose name holds `only`. B·A is `size` times the matrix's size."""
    random = np.random.default_rng(seed)
    pairs = {}
    for name, weight in sorted(read_tensors(checkpoint / "transformer").items()):
        if weight.ndim != 2 or only not in name:
            continue
        down = random.standard_normal((rank, weight.shape[1])) / np.sqrt(rank)
        # Some rows are far larger than others, so each gets an update of its own size.
        up = random.standard_normal((len(weight), rank)) * weight.std(1, keepdims=True) * size
        pairs[name.removesuffix(".weight")] = (down.astype("f4"), up.astype("f4"))
    return pairs


def adapter_tensors(pairs, style="peft", prefix="transformer.", alpha=None):
    tensors = {}
    for module, pair in pairs.items():
        for ending, matrix in zip(ENDINGS[style], pair, strict=True):
            tensors[prefix + module + ending] = matrix
        if alpha is not None:
            tensors[f"{prefix}{module}.alpha"] = np.array(alpha)
    return tensors


def write_adapter(path, pairs, settings=None, **naming):
    """`settings` are PEFT's, and go in the metadata as diffusers puts them there."""
    stored = {f"transformer.{key}": value for key, value in (settings or {}).items()}
    metadata = {"lora_adapter_metadata": json.dumps(stored)} if settings else None
    save_file(adapter_tensors(pairs, **naming), path, metadata)
    return path


def copy_checkpoint(checkpoint, folder):
    """A copy that can be changed, even of a read-only one."""
    for file in filter(lambda path: path.is_file(), checkpoint.rglob("*")):
        copy = folder / file.relative_to(checkpoint)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return folder


def merged_checkpoint(checkpoint, folder, *scaled_pairs):
    """A copy with each (pairs, scale) added to its weights."""
    tensors = read_tensors(checkpoint / "transformer")
    for pairs, scale in scaled_pairs:
        for module, (down, up) in pairs.items():
            tensors[module + ".weight"] += scale * (up.astype(float) @ down)
    file = copy_checkpoint(checkpoint, folder) / "transformer/diffusion_pytorch_model.safetensors"
    save_file({name: values.astype("f4") for name, values in tensors.items()}, file)
    return folder
