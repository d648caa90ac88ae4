"""Gives a tiny text bundle the tower and the tokens of a family that takes pictures.

The towers learn nothing, so that their rows show what they were fed: one that takes tiles returns
its pixels as they are, and Gemma 4's returns a fixed mix of each token's patches and positions.
"""

import json
import shutil

import numpy as np
from mnn_graphs import GraphWriter
from tiny_models import patch_keys

SIDE = 32  # Of a tile.
WIDTH = 64  # Of the text bundle.
TILE_ROWS = 3 * SIDE * SIDE // WIDTH
MEAN, STD = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.3, 0.4])
GEMMA4_MIX = np.random.default_rng(0).uniform(-0.01, 0.01, (9 * 770, WIDTH))


def labels(pattern, count):
    return [pattern.format(r + 1, c + 1) for r in range(count) for c in range(count)]


def framed(start, pad, end):
    return {"vision_start": start, "image_pad": pad, "vision_end": end}


FAKE = "<fake_token_around_image>"
# For each family: the tower's first input, keys (a string stands for its id), and further tokens.
FAMILIES = {
    "smolvlm": (
        "pixel_values",
        framed(FAKE, "<image>", FAKE) | {"image_size_unit": SIDE, "image_max_size": 4 * SIDE},
        ["<global-img>", *labels("<row_{}_col_{}>", 6)],
    ),
    "lfm2_vl": (
        "pixel_values",
        framed("<|image_start|>", "<image>", "<|image_end|>")
        | {"image_size_unit": SIDE, "image_max_size": 10 * SIDE},
        ["<|img_thumbnail|>", *labels("<|img_row_{}_col_{}|>", 10)],
    ),
    "gemma3": (
        "input_images",
        framed("<start_of_image>", "<image_soft_token>", "<end_of_image>") | {"image_size": SIDE},
        [],
    ),
    "gemma4": ("input_patches", framed("<|image>", "<|image|>", "<image|>"), []),
    "internvl": ("input_images", {"image_size": SIDE}, ["<img>", "</img>", "<IMG_CONTEXT>"]),
    "fastvlm": ("input_images", framed(-200, -200, -200) | {"image_size": SIDE}, []),
    "unknown": ("input_images", {"image_size": SIDE}, []),
}


def write_tower(folder, input_name):
    g = GraphWriter()

    def declare(name, dims, data_type="Float"):
        tensor = g.op("Input", [], "Input", dims=dims, data_type=data_type, format="NCHW")
        g.names[tensor] = g.ops[-1]["name"] = name
        return tensor

    if input_name == "input_patches":
        patches = declare(input_name, [1, -1, 768])
        positions = declare("image_position_ids", [1, -1, 2], "Int32")
        x = g.op("Concat", [patches, g.op("Cast", [positions], "Cast", to="Float")], "Axis", axis=2)
        x = g.op("MatMul", [g.op("Reshape", [x, [-1, 9 * 770]], "Reshape"), GEMMA4_MIX], "MatMul")
    else:
        x = declare(input_name, [1, 3, -1, -1])
    rows = g.op("Reshape", [x, [-1, 1, WIDTH]], "Reshape")
    g.names[rows] = "image_embeds"
    g.save(folder, rows).path.rename(folder / "visual.mnn")


def add_tower(text_bundle, folder, family):
    """Copies the bundle, whose vocabulary must have room for 104 more tokens, to `folder`."""
    input_name, keys, tokens = FAMILIES[family]
    shutil.copytree(text_bundle, folder)
    checkpoint = text_bundle.with_name(text_bundle.name + "-checkpoint")
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_text())
    added = tokenizer["added_tokens"]
    for token in dict.fromkeys([*(v for v in keys.values() if isinstance(v, str)), *tokens]):
        added.append(added[0] | {"id": added[-1]["id"] + 1, "content": token})
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    ids = {token["content"]: token["id"] for token in added}
    patch_keys(folder / "config.json", tokenizer_file="tokenizer.json")
    patch_keys(
        folder / "llm_config.json",
        is_visual=True,
        image_mean=(255 * MEAN).tolist(),
        image_norm=(1 / (255 * STD)).tolist(),
        **{key: ids.get(value, value) for key, value in keys.items()},
    )
    write_tower(folder, input_name)
    return folder
