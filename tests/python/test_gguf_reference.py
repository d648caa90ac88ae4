"""GGUF files of each family against transformers, and of SmolLM2 against llama.cpp."""

import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conversion import PROMPT, continue_prompt, relative_error, run_exactly
from gguf_files import from_checkpoint
from test_convert_reference import error_from, transformers_logits
from test_families_reference import CONFIGS, GEMMA, LONGROPE, QWEN3_MOE, SIZES, make, without
from tokenizers import Tokenizer

__all__ = ["make"]

pytestmark = pytest.mark.reference

TEXT = Path(__file__).parents[2] / "LICENSE"
WINDOW = 512

# GGUF has no key for Gemma's scale of the scores, and is given all that transformers would assume.
STATED = {"rms_norm_eps": 1e-5, "rope_theta": 2e4}
FAMILIES = {
    "gemma2": CONFIGS["gemma2"] | {"query_pre_attn_scalar": 32, "final_logit_softcapping": 3.0},
    "gemma3": GEMMA | {"query_pre_attn_scalar": 32},
    "lfm2": SIZES
    | {
        "model_type": "lfm2",
        "block_auto_adjust_ff_dim": False,
        "conv_L_cache": 3,
        "layer_types": ["conv", "full_attention", "conv"],
    },
    "mistral": CONFIGS["mistral-whole"],
    "mixtral": SIZES | {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2},
    "phi3": CONFIGS["phi3"],
    "phi3-longrope": LONGROPE,
    "qwen3_moe": without(QWEN3_MOE, "mlp_only_layers"),
    "smollm3": SIZES | {"model_type": "smollm3", "num_hidden_layers": 5},
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family(minnow, make, name):
    source = make(STATED | FAMILIES[name])
    path = from_checkpoint(source).save(source.with_suffix(".gguf"))
    assert error_from(source, *continue_prompt(minnow, path)) < 1e-4


def test_ollamas_gemma3_has_no_cap(minnow, make):
    source = make(STATED | FAMILIES["gemma3"])
    model = from_checkpoint(source)
    model.keys["{}.rope.global.freq_base"] = model.keys.pop("{}.rope.freq_base")
    model.keys["{}.rope.local.freq_base"] = model.keys.pop("{}.rope.freq_base_swa")
    model.keys["{}.final_logit_softcapping"] = 1.0
    path = model.save(source.with_suffix(".gguf"))
    assert error_from(source, *continue_prompt(minnow, path)) < 1e-4


def test_ollamas_lfm2_misstates_its_inner_size(minnow, make):
    source = make(STATED | FAMILIES["lfm2"])
    model = from_checkpoint(source)
    model.keys["{}.feed_forward_length"] *= 2
    path = model.save(source.with_suffix(".gguf"))
    assert error_from(source, *continue_prompt(minnow, path)) < 1e-4


def test_longrope_follows_the_context(minnow, make):
    source = make(STATED | LONGROPE)
    path = from_checkpoint(source).save(source.with_suffix(".gguf"))
    ids = PROMPT * 2
    reply, logits = run_exactly(
        minnow, path, "--prompt-ids", ",".join(map(str, ids)), "--context", 128
    )
    expected = transformers_logits(source, ids + reply["ids"][:-1])
    assert relative_error(logits, expected[-len(logits) :]) < 1e-4


def test_fused_experts_are_the_same_model(minnow, make):
    source = make(STATED | FAMILIES["qwen3_moe"])
    model = from_checkpoint(source)
    for layer in range(3):
        halves = [model.tensors.pop(f"blk.{layer}.ffn_{n}_exps.weight") for n in ("gate", "up")]
        model.tensors[f"blk.{layer}.ffn_gate_up_exps.weight"] = np.concatenate(halves, axis=1)
    path = model.save(source.with_suffix(".gguf"))
    assert error_from(source, *continue_prompt(minnow, path)) < 1e-4


def llama_cpp(program, *words):
    done = subprocess.run([f"llama-{program}", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def checkpoint():
    from huggingface_hub import snapshot_download

    if not shutil.which("llama-perplexity"):
        pytest.skip("llama.cpp's programs are not on the PATH; conda-forge has them")
    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    return Path(source)


@pytest.fixture(scope="module")
def windows(checkpoint):
    """The text of each of the windows into which llama-perplexity cuts the whole."""
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    ids = tokenizer.encode(TEXT.read_text()).ids
    runs = [ids[end - WINDOW : end] for end in range(WINDOW, len(ids), WINDOW)]
    texts = tokenizer.decode_batch(runs)
    assert [tokenizer.encode(text).ids for text in texts] == runs
    return texts


@pytest.fixture(scope="module")
def smollm2(checkpoint, tmp_path_factory):
    model = from_checkpoint(checkpoint, "smollm")
    model.tensors = {n: t.astype(np.float16) if t.ndim > 1 else t for n, t in model.tensors.items()}
    return model.save(tmp_path_factory.mktemp("smollm2") / "F16.gguf")


def test_smollm2s_ids_are_llama_cpps(minnow, smollm2, tmp_path):
    text = tmp_path / "text"
    text.write_text(TEXT.read_text() + "<|im_start|> naïve 你好 🙂  12345\t\n\n I'LL x<|im_end|>.")
    theirs = llama_cpp("tokenize", "-m", smollm2, "-f", text, "--ids", "--no-escape").stdout
    assert minnow.json("tokenize", smollm2, stdin=text.read_bytes())["ids"] == json.loads(theirs)


# Where a row is no multiple of 256, llama-quantize turns the K types into Q5_0, Q5_1 and Q8_0, and
# IQ4_XS into IQ4_NL. So these files have every quantised type between them.
@pytest.mark.parametrize("quant", ["Q4_0", "Q4_1", "Q4_K_M", "Q5_K_M", "IQ4_XS"])
def test_smollm2s_perplexity_is_llama_cpps(minnow, smollm2, windows, tmp_path, quant):
    path = tmp_path / f"{quant}.gguf"
    llama_cpp("quantize", smollm2, path, quant, 2)
    done = llama_cpp("perplexity", "-m", path, "-f", TEXT, "-c", WINDOW, "-t", 2)
    theirs = float(re.search(r"PPL = ([\d.]+)", done.stdout + done.stderr)[1])

    def cost(text, tokens):
        result = minnow.json("eval", path, "--text", "-", "--max-tokens", tokens, stdin=text)
        return tokens * math.log(result["perplexity"])

    # llama.cpp scores only the second half of each window.
    costs = [cost(text, WINDOW - 1) - cost(text, WINDOW // 2) for text in windows]
    ours = math.exp(np.mean(costs) / (WINDOW // 2 - 1))
    print(f"{quant}: {ours:.4f} against {theirs:.4f}")
    assert ours == pytest.approx(theirs, rel=0.01)
    path.unlink()
