"""Times adapters: what one adds to a step, and a whole few-step render at the real model's size.

    python bench/few_steps.py overhead SLICE
    python bench/few_steps.py make SLICE FULL
    python bench/few_steps.py render SLICE FULL

SLICE is an int4 bundle with two blocks of the real width. `make` writes FULL, 12 GB with
the real depth and width and random int4 weights; only its vocabulary is that of SLICE. `render`
compares 4 steps of it with the 40 of `qwen-image-mnn`, which are derived from a step of SLICE.
Every adapter has rank 64, and covers all layers.
"""

import argparse
import json
import math
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from compare_image import PROMPT, STEPS, run_minnow, run_peer
from programs import run_json, run_text

ROOT = Path(__file__).resolve().parents[1]
WIDTH, INNER, RANK = 4096, 12288, 64
SLICE_BLOCKS, BLOCKS, ENCODER_LAYERS, VOCABULARY = 2, 32, 36, 1024
BASE_STEPS = 40

Shapes = dict[str, tuple[int, ...]]


def write_tensors(path: Path, shapes: Shapes, spreads: dict[str, float]) -> None:
    """A bf16 safetensors file. Vectors are 1, and a matrix with no spread is a hole in the file."""
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            if len(shape) > 1 and name not in spreads:
                file.seek(2 * math.prod(shape), 1)
                continue
            values = np.ones(shape, np.float32)
            if name in spreads:
                values = random.standard_normal(shape, np.float32) * np.float32(spreads[name])
            file.write((values.view("<u4") >> 16).astype("<u2").tobytes())
        file.truncate()


def transformer_matrices(blocks: int) -> Shapes:
    square = (WIDTH, WIDTH)
    shapes: Shapes = {"img_in": (WIDTH, 64), "proj_out": (64, WIDTH), "norm_out.linear": square}
    shapes |= {"txt_in.in_layer": square, "txt_in.out_layer": square}
    shapes["time_text_embed.timestep_embedder.linear_1"] = (WIDTH, 256)
    shapes["time_text_embed.timestep_embedder.linear_2"] = square
    shapes["modulation.1"] = (4 * WIDTH, WIDTH)
    for block in (f"transformer_blocks.{i}." for i in range(blocks)):
        shapes |= {f"{block}attn.to_{name}": square for name in ("q", "k", "v", "out.0")}
        shapes |= {f"{block}img_mlp.{name}": (INNER, WIDTH) for name in ("gate_layer", "proj")}
        shapes[block + "img_mlp.out"] = (WIDTH, INNER)
    return shapes


def write_adapter(path: Path, blocks: int) -> Path:
    shapes: Shapes = {}
    for name, (outputs, inputs) in transformer_matrices(blocks).items():
        shapes[name + ".lora_A.weight"] = (RANK, inputs)
        shapes[name + ".lora_B.weight"] = (outputs, RANK)
    write_tensors(path, shapes, dict.fromkeys(shapes, 0.005))
    return path


def write_part(folder: Path, shapes: Shapes, **config: object) -> None:
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {name + ".weight": shape for name, shape in shapes.items()}
    write_tensors(folder / "model.safetensors", tensors, {"model.embed_tokens.weight": 1})


def write_hollow_checkpoint(folder: Path) -> None:
    shapes = transformer_matrices(BLOCKS) | {"txt_in.text_norm": (WIDTH,)}
    for i in range(BLOCKS):
        shapes |= {f"transformer_blocks.{i}.attn.norm_{name}": (128,) for name in "qk"}
    sizes = {"num_attention_heads": 32, "num_layers": BLOCKS, "context_in_dim": WIDTH}
    write_part(folder / "transformer", shapes, **sizes)

    shapes = {"model.embed_tokens": (VOCABULARY, WIDTH), "model.norm": (WIDTH,)}
    for layer in (f"model.layers.{i}." for i in range(ENCODER_LAYERS)):
        shapes |= {f"{layer}{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
        shapes |= {f"{layer}self_attn.{name}_norm": (128,) for name in "qk"}
        shapes |= {f"{layer}self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qo"}
        shapes |= {f"{layer}self_attn.{name}_proj": (8 * 128, WIDTH) for name in "kv"}
        shapes |= {f"{layer}mlp.{name}_proj": (INNER, WIDTH) for name in ("gate", "up")}
        shapes[layer + "mlp.down_proj"] = (WIDTH, INNER)
    write_part(
        folder / "text_encoder",
        shapes,
        model_type="qwen3",
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=INNER,
        num_hidden_layers=ENCODER_LAYERS,
        num_attention_heads=32,
        num_key_value_heads=8,
        head_dim=128,
        rope_theta=5e6,
        tie_word_embeddings=True,
    )


def make(options: argparse.Namespace, scratch: Path) -> None:
    sys.path.append(str(ROOT / "tests/python"))
    from tiny_image_checkpoint import write_vae

    vae = write_vae(scratch / "vae", encoder_base=2, decoder_base=144)
    run_text([options.bin / "minnow", "convert", vae, "--out", options.full, "--force"])
    write_hollow_checkpoint(scratch)
    run_text(
        [options.bin / "minnow-random-weights", "--checkpoint", scratch, "--out", options.full]
    )
    shutil.copyfile(options.slice / "tokenizer.json", options.full / "tokenizer.json")


def common_flags(options: argparse.Namespace, bundle: Path, scratch: Path) -> list[str]:
    flags = [PROMPT, "--model-dir", str(bundle), "--threads", str(options.threads)]
    return [*flags, "--size", str(options.size), "--out", str(scratch / "out.png")]


def overhead(options: argparse.Namespace, scratch: Path) -> None:
    plain = [*common_flags(options, options.slice, scratch), "--steps", str(STEPS)]
    adapted = [*plain, "--lora", str(write_adapter(scratch / "a.safetensors", SLICE_BLOCKS))]
    program = options.bin / "minnow"
    run_minnow(program, [*adapted, "--size", "32"])  # Brings the files into memory.
    # Each adapted run lies between two plain ones, which cancels a drift in the machine's speed.
    costs = []
    before = run_minnow(program, plain)["step_s"]
    for _ in range(options.rounds):
        with_adapter, after = (run_minnow(program, flags)["step_s"] for flags in (adapted, plain))
        print(f"A step: {with_adapter:.3f} s, between {before:.3f} and {after:.3f} s without it")
        costs.append(2 * with_adapter / (before + after) - 1)
        before = after
    low, median, high = statistics.quantiles(costs)
    print(f"The adapter adds {median:.1%}; the middle half of the rounds, {low:.1%} to {high:.1%}.")


def render(options: argparse.Namespace, scratch: Path) -> None:
    peer_flags = [*common_flags(options, options.slice, scratch), "--steps", str(STEPS)]
    flags = [*common_flags(options, options.full, scratch), "--sigmas", "1,0.84,0.64,0.37"]
    flags += ["--lora", str(write_adapter(scratch / "a.safetensors", BLOCKS))]
    peer_steps = [run_peer(peer_flags)["step_s"]]
    start = time.perf_counter()
    stats = run_json([options.bin / "minnow", "image", *flags])["stats"]
    seconds = time.perf_counter() - start
    peer_steps.append(run_peer(peer_flags)["step_s"])
    peer = statistics.mean(peer_steps) * BLOCKS / SLICE_BLOCKS * BASE_STEPS
    print(json.dumps(stats))
    print(f"Minnow, start to finish: {seconds:.1f} s, in {stats['peak_rss_mb']:.0f} MB.")
    print("The peer's step of the slice: {:.1f} s before, and {:.1f} s after.".format(*peer_steps))
    print(
        f"Its {BASE_STEPS} steps alone (derived): {peer:.0f} s, {peer / seconds:.1f} times as long."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    actions = {"overhead": overhead, "make": make, "render": render}
    add = parser.add_argument
    add("action", choices=actions)
    add("slice", metavar="SLICE", type=Path)
    add("full", metavar="FULL", type=Path, nargs="?")
    add("--threads", type=int, default=2, help="for both engines (default: 2)")
    add("--size", type=int, default=512, help="each side of a render (default: 512)")
    add("--rounds", type=int, default=21, help="of `overhead` (default: 21)")
    add("--bin", type=Path, default=ROOT / "build/release/bin", help="Minnow's programs")
    options = parser.parse_args()
    if options.action != "overhead" and options.full is None:
        parser.error(f"{options.action} needs FULL")
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")
    with tempfile.TemporaryDirectory(prefix="minnow-few-steps-") as scratch:
        actions[options.action](options, Path(scratch))


if __name__ == "__main__":
    main()
