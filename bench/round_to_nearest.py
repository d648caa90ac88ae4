#!/usr/bin/env python3
"""Makes the baseline for the quantiser: a bundle rounded as MNN's exporter rounds by default.

It copies a Llama bundle that `minnow convert` wrote with its default format (4 bits, block 64, fp32
scales), and replaces each matrix with the checkpoint's, rounded to nearest.
"""

import argparse
import json
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

BLOCK = 64
TOP_LEVEL = 15
ZERO_LEVEL = 8
MATRIX_HEADER_BYTES = 22
LAYER_TENSORS = (
    "input_layernorm",
    *(f"self_attn.{part}_proj" for part in "qkvo"),
    "post_attention_layernorm",
    *(f"mlp.{part}_proj" for part in ("gate", "up", "down")),
)


def stored_names(checkpoint: Path) -> Iterator[str]:
    """The tensors in the order of the weight file."""
    config = json.loads((checkpoint / "config.json").read_text(encoding="utf-8"))
    for layer in range(config["num_hidden_layers"]):
        yield from (f"model.layers.{layer}.{name}.weight" for name in LAYER_TENSORS)
    yield "model.norm.weight"
    yield "model.embed_tokens.weight" if config["tie_word_embeddings"] else "lm_head.weight"


def write_matrix(bfloats: bytes, out: BinaryIO, in_layer: bool) -> None:
    def narrow(values: NDArray[np.floating]) -> NDArray[np.float32]:
        """The exporter computes in bfloat16 within the layers, and otherwise in float32."""
        bits = values.astype("<f4").view("<u4")
        if in_layer:
            bits = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        return np.asarray(bits, "<u4").view(np.float32)

    blocks = (np.frombuffer(bfloats, "<u2").astype("<u4") << 16).view("<f4").reshape(-1, BLOCK)
    low = blocks.min(1, keepdims=True)
    step = narrow(narrow(blocks.max(1, keepdims=True) - low) / TOP_LEVEL)
    places = narrow(narrow(blocks - low) / np.where(step > 0, step, 1))
    levels = np.round(places).clip(0, TOP_LEVEL).astype(np.uint8).ravel()
    out.seek(MATRIX_HEADER_BYTES, 1)
    out.write((levels[0::2] << 4 | levels[1::2]).tobytes())
    out.write(np.hstack([narrow(low + ZERO_LEVEL * step), step]).tobytes())


def rewrite(checkpoint: Path, weights: Path) -> None:
    size = weights.stat().st_size
    with (checkpoint / "model.safetensors").open("rb") as source, weights.open("r+b") as out:
        header = json.loads(source.read(struct.unpack("<Q", source.read(8))[0]))
        data_start = source.tell()
        for name in stored_names(checkpoint):
            tensor = header[name]
            if tensor["dtype"] != "BF16":
                raise SystemExit(f"{name} is {tensor['dtype']}, not BF16")
            if len(tensor["shape"]) == 1:
                out.seek(8 * tensor["shape"][0], 1)  # A norm: fp32 gains and biases.
                continue
            start, end = tensor["data_offsets"]
            source.seek(data_start + start)
            write_matrix(source.read(end - start), out, ".layers." in name)
        if out.tell() != size:
            raise SystemExit(f"{weights} is useless: the bundle was not in the default format")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a folder with one bf16 model.safetensors")
    parser.add_argument("bundle", type=Path, help="its conversion")
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    args = parser.parse_args()
    shutil.copytree(args.bundle, args.out)
    rewrite(args.checkpoint, args.out / "llm.mnn.weight")


if __name__ == "__main__":
    main()
