"""Each family's checkpoints, run as they are, against transformers.

The matrices are drawn from a grid of 16 values that the quantiser can hold exactly, so the logits
of an ordinary quantised run must be those of transformers.
"""

import json
import shutil

import numpy as np
import pytest
from conversion import (
    PROMPT,
    continue_prompt,
    draw_triangle,
    mnn_logits,
    relative_error,
    run_exactly,
)
from test_convert_reference import error_from, transformers_logits
from tiny_models import tiny_checkpoint

pytestmark = pytest.mark.reference

SIZES = {
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "pad_token_id": 288,
    "bos_token_id": 288,
    "eos_token_id": 290,
}
LINEAR = {"rope_type": "linear", "factor": 8.0}
GEMMA = {
    **SIZES,
    "model_type": "gemma3_text",
    "head_dim": 32,
    "query_pre_attn_scalar": 20,
    "sliding_window": 7,
    "sliding_window_pattern": 2,
    "rope_theta": 2e5,
    "rope_local_base_freq": 300.0,
    "rope_scaling": LINEAR,
}
LONGROPE = {
    **SIZES,
    "model_type": "phi3",
    "partial_rotary_factor": 0.75,
    "original_max_position_embeddings": 64,
    "rope_scaling": {
        "type": "longrope",
        "short_factor": [1.0, 1.1, 1.3, 1.5, 2.0, 2.5],
        "long_factor": [1.2, 2.0, 4.0, 9.0, 20.0, 40.0],
    },
    "tie_word_embeddings": True,
}
SIGLIP = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
QWEN3_VL = {
    "model_type": "qwen3_vl",
    "tie_word_embeddings": True,
    "image_token_id": 293,
    "vision_start_token_id": 291,
    "vision_end_token_id": 292,
    "text_config": {
        **SIZES,
        "head_dim": 32,
        "rope_scaling": {
            "rope_type": "default",
            "mrope_interleaved": True,
            "mrope_section": [8, 4, 4],
        },
    },
    "vision_config": {
        "depth": 3,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_heads": 2,
        "num_position_embeddings": 36,
        "out_hidden_size": 64,
        "deepstack_visual_indexes": [0, 2],
    },
}
LFM2 = {
    **SIZES,
    "model_type": "lfm2",
    "block_ff_dim": 160,
    "block_multiple_of": 32,
    "full_attn_idxs": [1],
}
QWEN3_MOE = {
    **SIZES,
    "model_type": "qwen3_moe",
    "head_dim": 32,
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 48,
    "norm_topk_prob": True,
    "mlp_only_layers": [1],
}


def without(config, *keys):
    return {key: value for key, value in config.items() if key not in keys}


# In the older spelling, and leaving out what has its default, as published configs do.
CONFIGS = {
    "gemma2": {
        **SIZES,
        "model_type": "gemma2",
        "head_dim": 32,
        "query_pre_attn_scalar": 20,
        "sliding_window": 7,
        "attn_logit_softcapping": 0.5,
    },
    "gemma3-text": GEMMA,
    "gemma3-capped": {**GEMMA, "tie_word_embeddings": False, "final_logit_softcapping": 3.0},
    "gemma3": {
        "model_type": "gemma3",
        "mm_tokens_per_image": 4,
        "image_token_index": 293,
        "boi_token_index": 291,
        "eoi_token_index": 292,
        "text_config": without(
            GEMMA, "num_attention_heads", "query_pre_attn_scalar", "rope_theta", "head_dim"
        ),
        "vision_config": {**SIGLIP, "vision_use_head": False},
    },
    "mistral": {**SIZES, "model_type": "mistral", "sliding_window": 9, "head_dim": 32},
    "mistral-whole": {**SIZES, "model_type": "mistral", "sliding_window": None},
    "phi3": {**SIZES, "model_type": "phi3", "sliding_window": 11},
    "phi3-longrope": LONGROPE,
    "idefics3": {
        "model_type": "idefics3",
        "image_token_id": 293,
        "pad_token_id": 288,
        "text_config": {**SIZES, "model_type": "llama", "rope_theta": 1e5},
        "vision_config": SIGLIP,
    },
    "qwen3_vl": QWEN3_VL,
    "lfm2": LFM2,
    "lfm2-biased": {
        **LFM2,
        "conv_bias": True,
        "conv_L_cache": 4,
        "block_auto_adjust_ff_dim": False,
        "tie_embedding": False,
    },
    "qwen3_moe": QWEN3_MOE,
    "qwen3_moe-sparse": {
        **without(QWEN3_MOE, "head_dim", "norm_topk_prob", "mlp_only_layers"),
        "decoder_sparse_step": 2,
        "tie_word_embeddings": True,
    },
}
CONFIGS["smolvlm"] = {**CONFIGS["idefics3"], "model_type": "smolvlm"}


def fill_randomly(model):
    import torch

    torch.manual_seed(1)
    for name, tensor in model.named_parameters():
        if tensor.dim() == 1:
            tensor.data = (0 if "bias" in name else 0.8) + 0.2 * torch.randn(tensor.shape)
        else:
            # Each run of 16 has every level, so that any block has the lowest and the highest.
            levels = torch.rand(tensor.numel() // 16, 16).argsort()
            tensor.data = ((levels - 7.5) / 32).reshape(tensor.shape)


@pytest.fixture(scope="module")
def make(bin_dir, tmp_path_factory):
    """Saves a model of that config, with the tokenizer of the tiny Qwen3.5."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

    donor = tiny_checkpoint(bin_dir, tmp_path_factory.mktemp("donor"), family="qwen3_5")

    def save(config, newer=False):
        folder = tmp_path_factory.mktemp("family") / "model"
        skipped = shutil.ignore_patterns("*.safetensors")
        shutil.copytree(donor, folder, ignore=skipped)
        (folder / "config.json").write_text(json.dumps(config))
        loader = AutoModelForImageTextToText if "text_config" in config else AutoModelForCausalLM
        model = loader.from_config(AutoConfig.from_pretrained(folder))
        fill_randomly(model)
        # The newer form also has the names that the tensors have in memory, and is sharded.
        options = {"max_shard_size": "200KB", "save_original_format": False} if newer else {}
        model.save_pretrained(folder, **options)
        if not newer:
            (folder / "config.json").write_text(json.dumps(config))
        return folder

    return save


@pytest.mark.parametrize("newer", [False, True], ids=["older", "newer"])
@pytest.mark.parametrize("name", CONFIGS)
def test_text(minnow, make, name, newer):
    source = make(CONFIGS[name], newer)
    result = continue_prompt(minnow, source)
    assert error_from(source, *result, multimodal="text_config" in CONFIGS[name]) < 1e-4


@pytest.mark.parametrize("name", ["gemma3-text", "lfm2", "qwen3_moe"])
def test_chunks_and_drafts_change_no_logit(minnow, make, name):
    source = make(CONFIGS[name])
    _, plain = continue_prompt(minnow, source, "--draft", "off", tokens=12)
    flags = ["--chunk", 5, "--draft", source, "--draft-depth", 3]
    assert np.array_equal(continue_prompt(minnow, source, *flags, tokens=12)[1], plain)


def test_longrope_shares_no_stored_state_between_its_two_sets(minnow, make, tmp_path):
    words = ["run", make(LONGROPE), "--prompt-ids", ",".join(map(str, PROMPT)), "--max-tokens", 1]

    def cached_tokens(*flags):
        return minnow.json(*words, "--prompt-cache", tmp_path, *flags)["stats"]["cached_tokens"]

    assert cached_tokens() == 0
    assert cached_tokens("--context", 128) == 0
    assert cached_tokens("--context", 120) > 0


def test_longrope_follows_the_context(minnow, make):
    source = make(LONGROPE)
    ids = PROMPT * 2
    words = ["--prompt-ids", ",".join(map(str, ids))]
    refusal = minnow("run", source, *words, expect=1).stderr
    assert "--context" in refusal and "trained" not in refusal
    reply, logits = run_exactly(minnow, source, *words, "--context", 128)
    expected = transformers_logits(source, ids + reply["ids"][:-1])
    assert relative_error(logits, expected[-len(logits) :]) < 1e-4


def test_a_picture_reaches_qwen3_vls_first_layers(minnow, make, tmp_path):
    import torch
    from PIL import Image

    source = make(QWEN3_VL)
    picture = draw_triangle(tmp_path / "triangle.png", 224, 320)
    reply, logits = run_exactly(minnow, source, "What is it?", "--image", picture)

    pixels = np.asarray(Image.open(picture), np.float32) / 127.5 - 1
    frames = np.stack([pixels, pixels]).reshape(2, 10, 2, 16, 7, 2, 16, 3)
    ids = reply["prompt_ids"] + reply["ids"][:-1]
    expected = transformers_logits(
        source,
        ids,
        multimodal=True,
        pixel_values=torch.tensor(frames.transpose(1, 4, 2, 5, 7, 0, 3, 6).reshape(280, 1536)),
        image_grid_thw=torch.tensor([[1, 20, 14]]),
        mm_token_type_ids=(torch.tensor([ids]) == QWEN3_VL["image_token_id"]).int(),
    )
    assert relative_error(logits, expected[-len(logits) :]) < 1e-4


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("gemma3-text", "a sliding window"),
        ("mistral", "a sliding window"),
        ("phi3-longrope", "longrope"),
        ("qwen3_vl", "deepstack"),
        ("qwen3_moe", "a mixture of experts"),
    ],
)
def test_what_a_bundle_cannot_hold_is_refused_by_name(minnow, make, tmp_path, name, named):
    refusal = minnow("convert", make(CONFIGS[name]), "--out", tmp_path / "out", expect=1).stderr
    assert named in refusal and "minnow run" in refusal
    assert not (tmp_path / "out").exists()


WRITABLE = {
    "lfm2": LFM2,
    "mistral": CONFIGS["mistral-whole"],
    "phi3": without(CONFIGS["phi3"], "sliding_window"),
}


@pytest.mark.parametrize("name", WRITABLE)
def test_the_rest_converts(minnow, make, tmp_path, name):
    source = make(WRITABLE[name])
    minnow("convert", source, "--out", tmp_path / "out", "--bits", 16)
    reply, logits = continue_prompt(minnow, tmp_path / "out")
    assert error_from(source, reply, logits) < 1e-4
    assert relative_error(mnn_logits(tmp_path / "out", PROMPT, reply["ids"][:-1]), logits) < 1e-3


def turns(before, after, opening):
    return (
        f"{{{{ bos_token }}}}{{% for m in messages %}}{before}{{{{ m.content | trim }}}}{after}"
        f"{{% endfor %}}{{% if add_generation_prompt %}}{opening}{{% endif %}}"
    )


@pytest.mark.parametrize("name", ["gemma3-text", "mistral", "phi3"])
def test_a_familys_own_kind_of_tokenizer(minnow, make, name):
    from tokenizer_files import train_with_byte_fallback
    from tokenizers import AddedToken, normalizers, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    marks = normalizers.Replace(" ", "▁")
    normalizer, splitter, tags, template = {
        "gemma3-text": (
            marks,
            pre_tokenizers.Split(" ", "merged_with_previous"),
            ["<start_of_turn>", "<end_of_turn>", "<image_soft_token>"],
            turns("<start_of_turn>{{ m.role }}\n", "<end_of_turn>\n", "<start_of_turn>model\n"),
        ),
        "mistral": (
            None,
            pre_tokenizers.Metaspace(prepend_scheme="first", split=False),
            ["[INST]", "[/INST]"],
            turns("[INST] ", "[/INST]", ""),
        ),
        "phi3": (
            normalizers.Sequence([normalizers.Prepend("▁"), marks]),
            None,
            ["<|user|>", "<|assistant|>", "<|end|>"],
            turns("<|{{ m.role }}|>\n", "<|end|>\n", "<|assistant|>\n"),
        ),
    }[name]
    core = train_with_byte_fallback(normalizer, splitter)
    core.add_special_tokens([AddedToken(t, rstrip=name == "phi3", normalized=False) for t in tags])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template
    )
    # Gemma's small models have no embedding for their tokenizer's last token.
    size = len(tokenizer) - (name == "gemma3-text")
    source = make({**CONFIGS[name], "vocab_size": size})
    tokenizer.save_pretrained(source)

    question = "Why is  the sky blue? 🦦"
    reply, logits = run_exactly(minnow, source, question)
    messages = [{"role": "user", "content": question}]
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert reply["prompt_ids"] == ids
    expected = transformers_logits(source, ids + reply["ids"][:-1])
    assert relative_error(logits, expected[-len(logits) :]) < 1e-4
