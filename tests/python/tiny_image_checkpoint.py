"""A Qwen-Image 2.1 checkpoint with random weights, laid out as diffusers saves one."""

import json
import shutil

import numpy as np
from safetensors.numpy import save_file
from tiny_models import tiny_checkpoint

TEXT_WIDTH = 64
HEADS = 2
BLOCKS = 2
MULTIPLES = [1, 2, 4, 8, 8]


class Part:
    def __init__(self):
        self.random = np.random.default_rng(1)
        self.tensors = {}

    def add(self, name, shape, spread, mean=0):
        self.tensors[name] = mean + self.random.standard_normal(shape, np.float32) * float(spread)

    def matrix(self, name, *shape):
        self.add(name + ".weight", shape, np.prod(shape[1:]) ** -0.5)

    def conv(self, name, outputs, inputs, side):
        self.matrix(name, outputs, inputs, side, side)
        self.add(name + ".bias", outputs, 0.1)

    def residuals(self, name, count, outputs, inputs):
        for block in (f"{name}.resnets.{i}" for i in range(count)):
            if inputs != outputs:
                self.conv(block + ".conv_shortcut", outputs, inputs, 1)
            for half in "12":
                self.add(f"{block}.norm{half}.gamma", (inputs, 1, 1, 1), 0.2, 1)
                self.conv(f"{block}.conv{half}", outputs, inputs, 3)
                inputs = outputs

    def middle(self, name, width):
        self.residuals(name + ".mid_block", 2, width, width)
        attention = name + ".mid_block.attentions.0"
        self.add(attention + ".norm.gamma", (width, 1, 1), 0.2, 1)
        self.conv(attention + ".to_qkv", 3 * width, width, 1)
        self.conv(attention + ".proj", width, width, 1)

    def save(self, folder, **config):
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(config))
        save_file(self.tensors, folder / "diffusion_pytorch_model.safetensors")
        return folder


def write_vae(folder, encoder_base=2, decoder_base=4):
    """The real model's bases are 96 and 144."""
    part = Part()
    width = encoder_base
    part.conv("encoder.conv_in", width, 4, 3)
    for stage, multiple in enumerate(MULTIPLES):
        name = f"encoder.down_blocks.{stage}"
        part.residuals(name, 2, encoder_base * multiple, width)
        width = encoder_base * multiple
        if stage < 4:
            part.conv(name + ".downsampler.resample.1", width, width, 3)
    part.middle("encoder", width)
    part.add("encoder.norm_out.gamma", (width, 1, 1, 1), 0.2, 1)
    part.conv("encoder.conv_out", 128, width, 3)
    part.conv("quant_conv", 128, 128, 1)

    width = decoder_base * MULTIPLES[-1]
    part.conv("post_quant_conv", 64, 64, 1)
    part.conv("decoder.conv_in", width, 64, 3)
    part.middle("decoder", width)
    for stage, multiple in enumerate(reversed(MULTIPLES)):
        name = f"decoder.up_blocks.{stage}"
        part.residuals(name, 3, decoder_base * multiple, width)
        width = decoder_base * multiple
        if stage < 4:
            part.conv(name + ".upsampler.resample.1", width, width, 3)
    part.add("decoder.norm_out.gamma", (width, 1, 1, 1), 0.2, 1)
    part.conv("decoder.conv_out", 4, width, 3)
    return part.save(
        folder,
        _class_name="AutoencoderKLQwenImage21",
        base_dim=encoder_base,
        decoder_base_dim=decoder_base,
        dim_mult=MULTIPLES,
        temperal_downsample=[False, True, True, True],
        latents_mean=[0.25] * 64,
        latents_std=[1.5] * 64,
    )


def write_transformer(folder):
    part = Part()
    width = HEADS * 128
    part.matrix("img_in", width, 64)
    part.add("txt_in.text_norm.weight", TEXT_WIDTH, 0.2)
    part.matrix("txt_in.in_layer", width, TEXT_WIDTH)
    part.matrix("txt_in.out_layer", width, width)
    part.matrix("time_text_embed.timestep_embedder.linear_1", width, 256)
    part.matrix("time_text_embed.timestep_embedder.linear_2", width, width)
    part.add("modulation.1.weight", (4 * width, width), 0.3)
    for block in (f"transformer_blocks.{i}." for i in range(BLOCKS)):
        for name in ("to_q", "to_k", "to_v", "to_out.0"):
            part.matrix(f"{block}attn.{name}", width, width)
        for name in "qk":
            part.add(f"{block}attn.norm_{name}.weight", 128, 0.2, 1)
        part.matrix(block + "img_mlp.gate_layer", 2 * width, width)
        part.matrix(block + "img_mlp.proj", 2 * width, width)
        part.matrix(block + "img_mlp.out", width, 2 * width)
    part.matrix("norm_out.linear", width, width)
    part.matrix("proj_out", 64, width)
    return part.save(
        folder,
        _class_name="QwenImage21Transformer2DModel",
        num_attention_heads=HEADS,
        num_layers=BLOCKS,
        context_in_dim=TEXT_WIDTH,
        mlp_ratio=2,
    )


def write_pipeline(bin_dir, folder, **encoder_settings):
    write_vae(folder / "vae")
    write_transformer(folder / "transformer")
    patch = {"model_type": "qwen3_vl", "rope_theta": 5e6}
    settings = {"family": "qwen3", "width": TEXT_WIDTH, "head_size": 128, "config_patch": patch}
    encoder = tiny_checkpoint(bin_dir, folder / "text_encoder", **settings, **encoder_settings)
    (folder / "processor").mkdir()
    shutil.move(encoder / "tokenizer.json", folder / "processor")
    return folder
