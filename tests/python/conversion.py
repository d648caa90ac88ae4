"""What the tests of `minnow convert` share."""

import json
import subprocess
import sys

import numpy as np

PROMPT = [(37 * i * i + 11 * i) % 280 for i in range(45)]

_SCALED = {"factor": 8.0, "original_max_position_embeddings": 512}
LLAMA3_ROPE = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **_SCALED}

# Settings for tiny_checkpoint() that between them take every path through the converter.
MODELS = {
    "llama": {},
    "llama3": {"config_patch": {"rope_scaling": LLAMA3_ROPE}, "dtype": "F16", "shards": 3},
    "llama-linear": {
        "config_patch": {"rope_scaling": {"type": "linear", "factor": 4.0}},
        "tied": False,
        "kv_heads": 4,
    },
    "qwen2": {"family": "qwen2", "dtype": "F32", "width": 96, "inner": 144, "vocabulary": 333},
    "qwen3-yarn": {
        "family": "qwen3",
        "tied": False,
        "config_patch": {
            "rope_theta": None,
            "rope_parameters": {"rope_type": "yarn", "rope_theta": 50000.0, **_SCALED},
        },
    },
    "qwen3_5-text": {"family": "qwen3_5", "tied": False, "value_heads": 2},
    "qwen3_5": {"family": "qwen3_5", "layers": 3, "tower": True, "head": True},
}

_RUN_IN_MNN = """
import json, sys, MNN.llm, numpy as np
config, prompt, followers, out = json.loads(sys.argv[1])
model = MNN.llm.create(config)
model.load()
ids = model.tokenizer_encode(prompt) if isinstance(prompt, str) else prompt
steps = [ids] + [[token] for token in followers]
np.save(out, [np.array(model.forward(step).read()).ravel() for step in steps])
"""


def run_exactly(minnow, bundle, *args, tokens=4):
    """Greedy decoding at high precision: the reply's JSON, and the logits of each token."""
    path = bundle.parent / "logits.npy"
    flags = ["--precision", "high", "--temperature", 0, "--ignore-eos", "--threads", 1]
    reply = minnow.json("run", bundle, *args, *flags, "--max-tokens", tokens, "--logits", path)
    return reply, np.load(path)


def continue_prompt(minnow, bundle, *args, **options):
    return run_exactly(minnow, bundle, "--prompt-ids", ",".join(map(str, PROMPT)), *args, **options)


def mnn_logits(bundle, prompt, followers=(), memory="normal"):
    """MNN's logits after `prompt` (ids or text) and after each of `followers`."""
    path = bundle.parent / "mnn.npy"
    # The tower's settings are read only from the file.
    exact = {"precision": "high", "memory": memory, "thread_num": 1, "backend_type": "cpu"}
    config = bundle / "exact.json"
    stored = json.loads((bundle / "config.json").read_text())
    config.write_text(json.dumps({**stored, **exact, "mllm": exact}))
    job = json.dumps([str(config), prompt, list(followers), str(path)])
    # In a process of its own, since a bundle that MNN dislikes crashes it.
    subprocess.run([sys.executable, "-c", _RUN_IN_MNN, job], check=True, timeout=300)
    return np.load(path)


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def files_of(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def relative_error(actual, expected):
    """The worst row's distance, as a share of that row's length."""
    assert actual.shape == expected.shape
    return (np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


def draw_triangle(path, width, height):
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", (width, height), "white")
    corners = [(width // 3, 20), (width - 25, height - 30), (15, height - 60)]
    ImageDraw.Draw(picture).polygon(corners, fill="green")
    picture.save(path)
    return path
