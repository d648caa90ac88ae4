"""`minnow convert` from diffusers checkpoints, checked by running the graphs in MNN itself."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy_model import log_softmax, read_tensors, silu
from PIL import Image
from tiny_image_checkpoint import BLOCKS, HEADS, TEXT_WIDTH, write_pipeline, write_vae

GRAPHS = {
    "text_encoder": (["input_ids", "cos", "sin", "attn_bias"], "hidden"),
    "dit": (
        ["lat_joint", "txt_joint", "timestep", "target_mask", "cos", "sin", "attn_bias"],
        "sample",
    ),
    "vae_decoder": (["latents"], "image"),
    "vae_encoder": (["image"], "moments"),
}

_RUN_IN_MNN = """
import sys, MNN, numpy as np
graph, inputs, output, result = sys.argv[1:]
inputs = dict(np.load(inputs))
manager = MNN.nn.create_runtime_manager(({"precision": "high", "backend": 0, "numThread": 1},))
module = MNN.nn.load_module_from_file(graph, list(inputs), [output], runtime_manager=manager)
kind = lambda x: MNN.expr.int if x.dtype == np.int32 else MNN.expr.float
values = [MNN.expr.const(x, x.shape, MNN.expr.NCHW, kind(x)) for x in inputs.values()]
outputs = module.forward(values)
np.save(result, np.array(outputs[0].read()))
"""


def run_in_mnn(bundle, graph, inputs):
    given, result = bundle.parent / "inputs.npz", bundle.parent / "result.npy"
    np.savez(given, **inputs)
    arguments = [bundle / f"{graph}.mnn", given, GRAPHS[graph][1], result]
    subprocess.run([sys.executable, "-c", _RUN_IN_MNN, *arguments], check=True, timeout=300)
    return np.load(result)


def error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def psnr(first, second):
    a, b = (np.asarray(Image.open(path), float) for path in (first, second))
    assert a.shape == b.shape
    assert a.std() > 20
    return 10 * np.log10(255**2 / max(np.mean((a - b) ** 2), 1e-9))


def numpy_transformer(folder, inputs):
    tensors = read_tensors(folder)
    on_picture = inputs["target_mask"][0] > 0
    turn = (inputs["cos"] + 1j * inputs["sin"])[:, None]

    def linear(x, name):
        return x @ tensors[name + ".weight"].T

    def rms(x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)

    def modulated(x, scale):
        return rms(x - x.mean(-1, keepdims=True)) * (1 + scale)

    def heads(x, block, name):
        x = linear(x, f"{block}attn.to_{name}").reshape(len(x), HEADS, 128)
        if name == "v":
            return x
        return ((rms(x) * tensors[f"{block}attn.norm_{name}.weight"]).view(complex) * turn).view(
            float
        )

    text = rms(inputs["txt_joint"][0]) * (1 + tensors["txt_in.text_norm.weight"])
    text = linear(text, "txt_in.in_layer")
    text = 0.5 * text * (1 + np.tanh(np.sqrt(2 / np.pi) * (text + 0.044715 * text**3)))
    picture = linear(inputs["lat_joint"][0], "img_in")
    x = np.where(on_picture, picture, linear(text, "txt_in.out_layer"))

    angles = on_picture * 1000.0 * inputs["timestep"] * 10000 ** (-np.arange(128) / 128)
    time = np.hstack([np.cos(angles), np.sin(angles)])
    for layer in "12":
        time = silu(linear(time, "time_text_embed.timestep_embedder.linear_" + layer))
    scale1, gate1, scale2, gate2 = np.split(linear(time, "modulation.1"), 4, 1)
    for block in (f"transformer_blocks.{i}." for i in range(BLOCKS)):
        q, k, v = (heads(modulated(x, scale1), block, name) for name in "qkv")
        scores = np.einsum("qhd,khd->hqk", q, k) / np.sqrt(128) + inputs["attn_bias"][0]
        mixed = np.einsum("hqk,khd->qhd", np.exp(log_softmax(scores)), v).reshape(x.shape)
        x = x + np.tanh(gate1) * linear(mixed, block + "attn.to_out.0")
        gate, up = (
            linear(modulated(x, scale2), block + "img_mlp." + n) for n in ("gate_layer", "proj")
        )
        x = x + np.tanh(gate2) * linear(silu(gate) * up, block + "img_mlp.out")
    return linear(modulated(x, linear(time, "norm_out.linear")), "proj_out")[None]


@pytest.fixture(scope="module")
def source(bin_dir, tmp_path_factory):
    return write_pipeline(bin_dir, tmp_path_factory.mktemp("pipeline") / "source")


def test_the_transformer_is_the_models(minnow, source, tmp_path):
    minnow("convert", source / "transformer", "--out", tmp_path / "bundle", "--bits", 16)
    random = np.random.default_rng(2)
    on_picture = (np.arange(21) >= 5)[None, :, None]
    angles = random.uniform(-3, 3, (21, 64))
    inputs = {
        "lat_joint": random.standard_normal((1, 21, 64)) * on_picture,
        "txt_joint": random.standard_normal((1, 21, TEXT_WIDTH)) * ~on_picture,
        "timestep": np.array([0.7]),
        "target_mask": on_picture,
        "cos": np.cos(angles),
        "sin": np.sin(angles),
        "attn_bias": np.where(on_picture | np.tri(21, dtype=bool), 0, -np.inf)[None],
    }
    inputs = {name: values.astype(np.float32) for name, values in inputs.items()}
    expected = numpy_transformer(source / "transformer", inputs)
    # The weights are fp32, so each loses 2^-11 as a half.
    assert error(run_in_mnn(tmp_path / "bundle", "dit", inputs), expected) < 3e-3


@pytest.mark.parametrize(
    ("bits", "least", "most"), [(16, 0, 3e-3), (8, 1e-3, 0.04), (4, 0.03, 0.6)]
)
def test_both_hosts_render_a_conversion_alike(minnow, source, tmp_path, bits, least, most):
    bundle = tmp_path / "bundle"
    errors = minnow.json("convert", source, "--out", bundle, "--bits", bits)["errors"]
    assert errors.keys() == {f"{graph}.mnn" for graph in GRAPHS}
    assert least <= errors["dit.mnn"] < most
    assert least <= errors["text_encoder.mnn"] < most
    assert max(errors["vae_decoder.mnn"], errors["vae_encoder.mnn"]) < 1e-5

    ours, theirs = tmp_path / "ours.png", tmp_path / "theirs.png"
    flags = ["a fox", "--model-dir", bundle, "--height", "64", "--width", "96", "--steps", "2"]
    flags += ["--threads", "1", "--precision", "high", "--quiet"]
    assert minnow("image", *flags, "--out", ours).stderr == ""
    tool = [sys.executable, "-c", "from qwen_image_mnn.cli import main; main()"]
    subprocess.run([*tool, *flags, "--out", theirs], check=True, timeout=300)
    assert psnr(ours, theirs) > 50


def test_a_lone_vae_replaces_that_of_a_bundle(minnow, source, tmp_path):
    bundle = tmp_path / "bundle"
    minnow("convert", source, "--out", bundle)
    before = {path.name: path.read_bytes() for path in bundle.iterdir()}
    write_vae(tmp_path / "other" / "vae", encoder_base=3, decoder_base=2)
    assert "no transformer folder" in minnow("convert", tmp_path / "other", "--out", bundle).stderr
    changed = {path.name for path in bundle.iterdir() if path.read_bytes() != before.get(path.name)}
    assert changed == {"vae_config.json", "vae_decoder.mnn", "vae_encoder.mnn"}


@pytest.mark.parametrize(
    ("file", "change", "reason"),
    [
        ("model_index.json", {"_class_name": "FluxPipeline"}, "FluxPipeline"),
        ("model_index.json", {"sample_sigmas": [0.5, 1]}, "sample_sigmas"),
        ("transformer/sampling_config.json", {"sample_sigmas": [1000, 500]}, "sample_sigmas"),
        ("vae/config.json", {"_class_name": "AutoencoderKL"}, "AutoencoderKL"),
        ("vae/config.json", {"dim_mult": [1, 2]}, "dim_mult"),
        ("vae/config.json", {"latents_std": [1]}, "latents_std"),
        ("transformer/config.json", {"num_layers": 3}, "transformer_blocks.2.attn.to_q.weight"),
        ("transformer/config.json", {"num_layers": 1}, "transformer_blocks.1."),
        ("transformer/config.json", {"attention_head_dim": 64}, "attention_head_dim"),
        ("text_encoder/config.json", {"rope_theta": 1e4}, "rope_theta"),
    ],
)
def test_refusals_write_nothing(minnow, source, tmp_path, file, change, reason):
    path = shutil.copytree(source, tmp_path / "source") / file
    stored = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(stored | change))
    done = minnow("convert", tmp_path / "source", "--out", tmp_path / "bundle", expect=1)
    assert reason in done.stderr
    assert [entry.name for entry in tmp_path.iterdir()] == ["source"]


def test_graphs_match_the_recorded_tensors(minnow, shared, tmp_path):
    images = shared / "images"
    minnow("convert", images / "qwen-image-tiny-hf", "--out", tmp_path / "bundle", "--bits", 16)
    recorded = images / "qwen-image-tiny-fp16" / "expected"
    for graph, (names, output) in GRAPHS.items():
        inputs = {name: np.load(recorded / f"{graph}.{name}.npy") for name in names}
        expected = np.load(recorded / f"{graph}.{output}.npy")
        # The recorded transformer is 1.6e-2 from its source: its time frequencies were truncated.
        bound = 2e-2 if graph == "dit" else 2e-4
        assert error(run_in_mnn(tmp_path / "bundle", graph, inputs), expected) < bound, graph
