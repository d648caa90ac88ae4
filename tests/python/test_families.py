"""Runs the chat bundles of every other family against the results in their expected.json."""

import json

import pytest
from one_answer import check_batches, check_drafts_and_chunks
from test_conformance import check_cases, check_prompts

NAMES = """
    ernie gemma2 gemma3 gemma3-text-v32 gemma3-v32 gemma4 gemma4-moe gemma4-v36 glm4 gpt-oss hunyuan
    lfm2 lfm2-moe lfm2-vl llama-v30 minicpm phi2 phi3 qwen2-v30 qwen2-v31 qwen2-vl qwen25-vl
    qwen3-moe qwen3-moe-v32 qwen3-reranker qwen3-vl qwen3-vl-moe qwen3-vl-v33 qwen35-moe smollm3
    smolvlm
"""
FAMILIES = NAMES.split()


def load_family(shared, name):
    folder = shared / "families" / name
    return folder, json.loads((folder / "expected.json").read_text())


@pytest.fixture(params=FAMILIES)
def family(shared, request):
    return load_family(shared, request.param)


def test_every_chat_bundle_is_listed(shared):
    names = [path.parent.name for path in (shared / "families").glob("*/expected.json")]
    chat = [name for name in names if "cases" in load_family(shared, name)[1]]
    assert sorted(chat) == sorted(FAMILIES)


def test_logits_and_greedy_ids(minnow, family, tmp_path):
    folder, expected = family
    check_cases(minnow, tmp_path, folder, expected["cases"], "--threads", 1)
    check_cases(minnow, tmp_path, folder, expected["cases"][1:2], "--threads", 1, "--no-fusion")


def test_token_ids_and_prompt_text(minnow, family, tmp_path):
    check_prompts(minnow, tmp_path, *family)


def test_drafts_chunks_and_batches_change_no_bit(minnow, family, tmp_path):
    folder, expected = family
    prompt_ids = expected["cases"][2]["prompt_ids"]
    stats = check_drafts_and_chunks(minnow, tmp_path, folder, prompt_ids, folder, "--no-repairs")
    assert stats["accepted"] > 0
    check_batches(minnow, folder, prompt_ids, "--no-repairs")
