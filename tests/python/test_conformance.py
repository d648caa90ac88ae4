"""Runs bundles made by MNN's own exporters against the results in their expected.json."""

import json
import shutil

import numpy as np
import pytest

BUNDLES = [
    "smollm2-135m-q4",
    "llama32-tiny-v34",
    "llama32-tiny-v36",
    "qwen3-tiny-q8",
    "qwen35-tiny-v34",
    "qwen35-tiny-v36",
    "qwen35-mtp-tiny",
]
RANDOM_BUNDLES = [name for name in BUNDLES if name not in ("smollm2-135m-q4", "qwen35-mtp-tiny")]
# Graphs as other exporters write them, each with the bundle whose files it replaces.
GENERATIONS = {
    "llama-flat-logits": "llama32-tiny-v34",
    "llama-later-fields": "llama32-tiny-v36",
    "qwen35-pixels": "qwen35-tiny-v36",
}
OLD_EXPORTS = ["qwen2-v30", "llama-v30", "qwen2-v31", "gemma3-v32"]
# The expected values follow the graph as it is stored.
GREEDY = ["--temperature", 0, "--ignore-eos", "--no-repairs"]


def load(shared, name):
    folder = shared / "bundles" / name
    return folder, json.loads((folder / "expected.json").read_text())


@pytest.fixture
def export(shared, tmp_path):
    """Gives the folder and the expected results of a bundle of any generation or family."""

    def find(name):
        if name in BUNDLES:
            return load(shared, name)
        folder = shared / "families" / name
        if name in GENERATIONS:
            folder = tmp_path / name
            folder.mkdir()
            for layer in (shared / "bundles" / GENERATIONS[name], shared / "generations" / name):
                for file in layer.iterdir():
                    shutil.copyfile(file, folder / file.name)
        return folder, json.loads((folder / "expected.json").read_text())

    return find


def run(minnow, tmp_path, folder, tokens, *args):
    """Returns a greedy run's result and the logits of its tokens."""
    path = tmp_path / "logits.npy"
    result = minnow.json("run", folder, *GREEDY, "--max-tokens", tokens, "--logits", path, *args)
    return result, np.load(path)


def run_case(minnow, tmp_path, folder, case, *args):
    ids = ",".join(map(str, case["prompt_ids"]))
    return run(minnow, tmp_path, folder, len(case["greedy_ids"]), "--prompt-ids", ids, *args)


def tolerance(case):
    """MNN and transformers differ by 0.0013 on short prompts, and by 0.009 at 600 tokens."""
    return 0.0015 + 1.5e-5 * len(case["prompt_ids"])


def check_logits(logits, case):
    if "last_logits" in case:
        found, wanted = logits[0], case["last_logits"]
    else:
        found = logits[0][[token for token, _ in case["top_logits"]]]
        wanted = [logit for _, logit in case["top_logits"]]
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance(case), err_msg=case["name"])


def check_cases(minnow, tmp_path, folder, cases, *args):
    assert cases
    for case in cases:
        result, logits = run_case(minnow, tmp_path, folder, case, "--precision", "high", *args)
        check_logits(logits, case)
        assert result["ids"] == case["greedy_ids"], case["name"]
        best_two = np.sort(logits, axis=1)[:, -2:]
        margins = best_two[:, 1] - best_two[:, 0]
        np.testing.assert_allclose(margins, case["margins"], rtol=0, atol=2 * tolerance(case))


def test_every_bundle_is_listed(shared):
    found = [path.parent.name for path in (shared / "bundles").glob("*/expected.json")]
    assert sorted(found) == sorted(BUNDLES)


@pytest.mark.parametrize("name", [*BUNDLES, *GENERATIONS])
def test_logits_and_greedy_ids(minnow, export, tmp_path, name):
    folder, expected = export(name)
    check_cases(minnow, tmp_path, folder, expected["cases"])


@pytest.mark.parametrize("name", ["llama-flat-logits", "qwen2-v30", "llama-v30"])
def test_flat_logits_are_drafted_for(minnow, export, tmp_path, name):
    folder, expected = export(name)
    case = expected["cases"][2]
    flags = ["--precision", "high", "--draft", folder, "--draft-depth", 3]
    result, _ = run_case(minnow, tmp_path, folder, case, *flags)
    assert result["ids"] == case["greedy_ids"]
    assert result["stats"]["accepted"] > 0


@pytest.mark.parametrize("name", [*RANDOM_BUNDLES, "qwen2-v30"])
def test_without_fusions(minnow, export, tmp_path, name):
    folder, expected = export(name)
    check_cases(minnow, tmp_path, folder, expected["cases"][:3], "--no-fusion")


@pytest.mark.parametrize("name", RANDOM_BUNDLES)
def test_default_precision_is_no_further_off_than_mnns(minnow, shared, tmp_path, name):
    folder, expected = load(shared, name)
    for case in expected["cases"]:
        found = run_case(minnow, tmp_path, folder, case)[1][0].astype(np.float64)
        wanted = np.array(case["last_logits"])
        cosine = found @ wanted / np.linalg.norm(found) / np.linalg.norm(wanted)
        assert cosine >= case["mnn_low_memory"]["cosine_min"], case["name"]


def check_prompts(minnow, tmp_path, folder, expected):
    for sample in expected.get("tokenizer", []):
        assert minnow.json("tokenize", folder, stdin=sample["text"])["ids"] == sample["ids"]
    chats = expected.get("chats", expected["cases"])
    for chat in chats:
        path = tmp_path / "messages.json"
        path.write_text(json.dumps(chat["messages"]))
        result = minnow.json("run", folder, "--messages", path, "--max-tokens", 1)
        assert result["prompt_text"] == chat["prompt_text"]
        ids = minnow.json("tokenize", folder, stdin=chat["prompt_text"])["ids"]
        assert result["prompt_ids"] == chat.get("prompt_ids", ids)


@pytest.mark.parametrize("name", BUNDLES)
def test_token_ids_and_prompt_text(minnow, export, tmp_path, name):
    check_prompts(minnow, tmp_path, *export(name))


@pytest.mark.parametrize("name", [*BUNDLES, *GENERATIONS, *OLD_EXPORTS])
def test_exporters_own_keys_draw_no_warning(minnow, export, name):
    warnings = minnow("show", export(name)[0]).stderr.splitlines()
    # test_repairs.py checks which exports have a fault in their graph.
    assert [line for line in warnings if "cannot be repaired" not in line] == []


@pytest.mark.parametrize("name", ["llama32-tiny-v34", "llama32-tiny-v36", "llama-flat-logits"])
def test_llamas_scaling_is_restored_by_default(minnow, export, tmp_path, name):
    folder, expected = export(name)
    case = expected["cases"][3]
    path = tmp_path / "logits.npy"

    def logits(*flags):
        prompt = ["--prompt-ids", ",".join(map(str, case["prompt_ids"])), "--max-tokens", 1]
        minnow("run", folder, *prompt, "--precision", "high", "--logits", path, *flags)
        return np.load(path)

    check_logits(logits("--rope-scaling", "none"), case)
    repaired = logits()
    np.testing.assert_array_equal(repaired, logits("--rope-scaling", "llama3:32"))
    assert np.abs(repaired[0] - case["last_logits"]).max() > 1


def test_an_exported_smollm2_keeps_to_its_trained_length(minnow, shared):
    assert minnow.json("show", shared / "bundles" / "smollm2-135m-q4")["memory"]["context"] == 8192


@pytest.mark.parametrize("name", ["llama32-tiny-v34", "llama32-tiny-v36"])
@pytest.mark.parametrize("route", [["Hi"], ["--raw", "Hi"], ["--raw", "<|begin_of_text|>Hi"]])
def test_exactly_one_bos(minnow, shared, name, route):
    folder = shared / "bundles" / name
    [bos] = minnow.json("tokenize", folder, "<|begin_of_text|>")["ids"]
    ids = minnow.json("run", folder, *route, "--max-tokens", 1)["prompt_ids"]
    assert (ids[0], ids.count(bos)) == (bos, 1)


@pytest.mark.parametrize("name", ["qwen35-tiny-v34", "qwen35-tiny-v36", "qwen35-pixels"])
def test_images(minnow, export, tmp_path, name):
    folder, expected = export(name)
    assert expected["image_cases"]
    for case in expected["image_cases"]:
        question = case["prompt_text"].split("<|vision_end|>")[1].split("<|im_end|>")[0]
        wanted = case["greedy_ids_hf_positions"]
        args = [question, "--image", folder / case["image"], "--precision", "high"]
        result, logits = run(minnow, tmp_path, folder, len(wanted), *args)
        assert result["prompt_text"] == case["prompt_text"]
        assert result["prompt_ids"] == case["prompt_ids"]
        check_logits(logits, case)
        assert result["ids"] == wanted


def test_a_trained_model_ends_its_replies(minnow, shared):
    folder, expected = load(shared, "qwen35-mtp-tiny")
    for case in expected["cases"]:
        if len(case["messages"]) == 1:
            result = minnow.json("run", folder, case["messages"][0]["content"], "--temperature", 0)
            assert (result["text"], result["finish_reason"]) == (case["reply_text"], "stop")
