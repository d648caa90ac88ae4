"""The default context, and that no flag or key is dropped in silence."""

import shutil

import pytest
from conversion import draw_triangle
from serving import Server
from tiny_exports import tiny_export
from tiny_models import patch_keys, tiny_bundle


def ids(count):
    return ["--prompt-ids", ",".join(["7"] * count)]


def test_only_the_flag_goes_beyond_the_trained_length(minnow, bin_dir, tmp_path):
    bundle = tiny_bundle(bin_dir, tmp_path / "model", config_patch={"max_position_embeddings": 64})
    for model in (bundle, f"{bundle}-checkpoint"):
        shown = minnow.json("show", model)
        assert (shown["memory"]["context"], shown["architecture"]["trained_length"]) == (64, 64)
    assert "the context holds 64" in minnow("run", bundle, *ids(70), expect=1).stderr
    reply = minnow.json("run", bundle, *ids(60), "--ignore-eos")
    assert (len(reply["ids"]), reply["finish_reason"]) == (4, "length")

    beyond = minnow("run", bundle, *ids(70), "--context", 100, "--max-tokens", 3)
    assert beyond.stderr.count("passed the 64 tokens that this model was trained on") == 1
    with Server(minnow, bundle) as server:
        assert server.get("/v1/models").json["data"][0]["max_input_tokens"] == 63
        assert server.post("/v1/completions", {"prompt": [7] * 70}).status == 400


@pytest.mark.parametrize(
    ("settings", "base", "length"),
    [
        pytest.param({}, 5e5, 8192, id="Llama 3.0"),
        pytest.param({"token": "<|eom_id|>"}, 5e5, 131072, id="Llama 3.2"),
        pytest.param({"token": "<empty_output>"}, 1.3e5, 8192, id="SmolLM2"),
        pytest.param({"family": "qwen2"}, 1e6, 32768, id="Qwen2.5"),
        pytest.param({"family": "qwen3"}, 5e6, None, id="Qwen3 for long texts"),
    ],
)
def test_an_exports_family_gives_its_length(minnow, bin_dir, tmp_path, settings, base, length):
    patch = {"rope_theta": base}
    bundle = tiny_export(minnow, bin_dir, tmp_path / "model", config_patch=patch, **settings)
    for _ in ("with its type", "as older exporters write it"):
        shown = minnow.json("show", bundle)
        assert shown["architecture"]["trained_length"] == length
        assert shown["memory"]["context"] == (length or 131072)
        patch_keys(bundle / "llm_config.json", model_type=None)


ENGINE_FLAGS = ["--backend cpu", "--precision high", "--no-fusion"]
CHAT_FLAGS = ["--context 100", "--kv f32", "--chunk 8", "--no-repairs", "--rope-scaling none"]


@pytest.mark.parametrize(
    "line",
    ["convert m --out o", "tokenize m hi", "pull a/b", "rm a/b", "list", "devices", "image a"],
)
def test_a_flag_that_would_do_nothing_is_refused_by_name(minnow, line):
    usage = minnow(line.split()[0], "--help").stdout
    for flag in CHAT_FLAGS + ([] if line.startswith("image") else ENGINE_FLAGS):
        name = flag.split()[0]
        refusal = minnow(*line.split(), *flag.split(), "--offline", expect=2).stderr
        assert f"{name}: it has no effect" in refusal
        assert f"  {name} " not in usage


def test_show_refuses_chat_flags_for_an_image_model(minnow, image_bundle):
    for flag in CHAT_FLAGS:
        refusal = minnow("show", image_bundle, *flag.split(), expect=2).stderr
        assert f"{flag.split()[0]}: it has no effect" in refusal


@pytest.fixture
def bundle(vision_bundle, tmp_path):
    return shutil.copytree(vision_bundle, tmp_path / "model")


@pytest.mark.parametrize("thinks", [True, False])
def test_a_thinking_switch_at_the_top_takes_effect(minnow, bundle, thinks):
    stored = {"context": {"enable_thinking": not thinks}}
    patch_keys(bundle / "config.json", jinja=stored, enable_thinking=thinks)
    prompt = minnow.json("run", bundle, "Hi", "--max-tokens", 1)["prompt_text"]
    assert prompt.endswith("<think>\n") == thinks


def test_an_added_limit_on_pixels_is_the_budget(minnow, bundle, tmp_path):
    question = ["Hi", "--image", draw_triangle(tmp_path / "large.png", 1024, 1024)]

    def prompt_length():
        return len(minnow.json("run", bundle, *question, "--max-tokens", 1)["prompt_ids"])

    patch_keys(bundle / "llm_config.json", image_max_pixels=None)
    usual = prompt_length()
    patch_keys(bundle / "config.json", image_max_pixels=1024 * 1024)
    assert prompt_length() - usual == 32 * 32 - 27 * 27


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"max_all_tokens": 100}, "'max_all_tokens' is ignored: use --context"),
        ({"image_size": 420}, "'image_size' is ignored: use --image-pixels"),
        ({"chat_template": "Hi"}, "'chat_template' is ignored: it belongs inside 'jinja'"),
        ({"jinja": {"chat_template": "Hi"}}, "'jinja.chat_template' is ignored: llm_config.json"),
        ({"prompt_template": "Q: %s"}, "'prompt_template' is ignored: the model's Jinja"),
        ({"jinja": {"enable_thinking": True}}, "'jinja.enable_thinking' is ignored"),
    ],
)
def test_an_added_key_that_has_no_effect_is_named(minnow, bundle, keys, warning):
    patch_keys(bundle / "llm_config.json", image_size=None)
    patch_keys(bundle / "config.json", **keys)
    assert f"config.json: {warning}" in minnow("run", bundle, "Hi", "--max-tokens", 1).stderr
