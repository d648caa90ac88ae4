"""A tiny image model that can edit, and pictures to give it."""

import json

import numpy as np
from PIL import Image, ImageDraw
from safetensors.numpy import load_file, save_file
from tiny_image_checkpoint import TEXT_WIDTH, Part, write_pipeline

TOWER_WIDTH = 32
LEAST_PIXELS = 64 * 64


def add_tower(source):
    """Makes the text encoder of a pipeline from `write_pipeline` a whole Qwen3-VL."""
    part = Part()

    def linear(name, *shape):
        part.matrix(name, *shape)
        part.add(name + ".bias", shape[0], 0.1)

    def norm(name, width):
        part.add(name + ".weight", width, 0.2, 1)
        part.add(name + ".bias", width, 0.1)

    def mlp(name, inputs, inner, outputs):
        linear(name + ".linear_fc1", inner, inputs)
        linear(name + ".linear_fc2", outputs, inner)

    width, joined = TOWER_WIDTH, 4 * TOWER_WIDTH
    linear("patch_embed.proj", width, 3, 2, 16, 16)
    part.add("pos_embed.weight", (16, width), 0.5)
    norm("blocks.0.norm1", width)
    norm("blocks.0.norm2", width)
    linear("blocks.0.attn.qkv", 3 * width, width)
    linear("blocks.0.attn.proj", width, width)
    mlp("blocks.0.mlp", width, 48, width)
    for merger, normed in [("merger", width), ("deepstack_merger_list.0", joined)]:
        norm(merger + ".norm", normed)
        mlp(merger, joined, joined, TEXT_WIDTH)

    weights = source / "text_encoder" / "model.safetensors"
    tensors = {f"model.visual.{name}": tensor for name, tensor in part.tensors.items()}
    for name, tensor in load_file(weights).items():
        tensors[name.replace("model.", "model.language_model.", 1)] = tensor
    save_file(tensors, weights)
    path = source / "text_encoder" / "config.json"
    tower = {"depth": 1, "hidden_size": width, "intermediate_size": 48, "num_heads": 2}
    tower |= {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]}
    text = json.loads(path.read_text())
    path.write_text(
        json.dumps({"model_type": "qwen3_vl", "text_config": text, "vision_config": tower})
    )
    processor = source / "processor" / "preprocessor_config.json"
    processor.write_text(json.dumps({"min_pixels": LEAST_PIXELS}))
    return source


def write_editing_pipeline(bin_dir, folder):
    return add_tower(write_pipeline(bin_dir, folder, dtype="F32"))


def photo(size=(96, 64), seed=1, mode="RGB"):
    """Smooth colours with some grain; with alpha, it runs from clear to opaque."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(20, 236, (4, 5, 3), np.uint8))
    colours = np.asarray(coarse.resize(size, Image.Resampling.BICUBIC)).astype(int)
    colours += random.integers(-12, 13, colours.shape)
    alpha = np.broadcast_to(np.linspace(-100, 400, size[0]), size[::-1])
    picture = Image.fromarray(np.dstack([colours, alpha]).clip(0, 255).astype(np.uint8))
    return picture.convert(mode)


def oval_mask(size=(96, 64)):
    """White on black, off the middle, with edges that follow no latent pixel's."""
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).ellipse([0.1 * size[0], 0.15 * size[1], 0.7 * size[0], size[1]], fill=255)
    return mask


def as_holes(mask, picture):
    """The mask in OpenAI's form: the picture, transparent where it is to be painted."""
    holed = picture.convert("RGBA")
    holed.putalpha(mask.point(lambda value: 255 - value))
    return holed
