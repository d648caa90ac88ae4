"""What a conversion does to the folder that it is written to."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from conversion import MODELS, continue_prompt, edit_json, files_of
from tiny_image_checkpoint import write_pipeline, write_vae
from tiny_models import tiny_checkpoint

QUICK = ["--fast", "--threads", 1]


@pytest.fixture
def make(bin_dir, tmp_path):
    return lambda name="source", **settings: tiny_checkpoint(bin_dir, tmp_path / name, **settings)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def convert(minnow, out):
    def run(source, *flags, to=out, expect=0):
        return minnow("convert", source, "--out", to, *QUICK, *flags, expect=expect).stderr

    return run


def kept_copies(messages):
    return [Path(name).read_text() for name in re.findall(r"one is kept as (.*)", messages)]


def test_another_models_bundle_is_replaced_only_by_force(make, convert, out, tmp_path):
    convert(make("old", **MODELS["qwen3_5"], tied=False), "--mtp")
    edit_json(out / "config.json", system_prompt="Be brief.")
    (out / "context.json").write_text('{"enable_thinking": true}')
    (out / "tokenizer.txt").write_text("an older export's")
    (out / "yolo.mnn").write_text("the user's own")
    before = files_of(out)
    source = make()
    assert "another model's bundle" in convert(source, expect=1)
    assert files_of(out) == before

    copies = kept_copies(convert(source, "--force"))
    assert copies == [before[name].decode() for name in ("config.json", "context.json")]
    convert(source, to=tmp_path / "fresh")
    assert files_of(out) == files_of(tmp_path / "fresh") | {"yolo.mnn": before["yolo.mnn"]}


def test_the_same_shape_is_not_the_same_model(make, convert, out):
    source = make(family="qwen3_5", head=True)
    sibling = make("sibling", family="qwen3_5", head=True, seed=2)
    convert(source)
    assert "--force" in convert(sibling, expect=1)
    assert "would not fit" in convert(sibling, "--mtp-only", expect=1)
    convert(source, "--mtp-only")
    (out / "conversion.json").unlink()
    assert "may be another model's" in convert(source, expect=1)
    assert "its own mtp" in convert(sibling, "--mtp-only", expect=1)


@pytest.mark.parametrize("name", ["config.json", "context.json", "mtp.mnn", "dit.mnn"])
def test_a_file_that_would_be_lost_or_mixed_in_stops_it(make, convert, out, name):
    out.mkdir()
    (out / name).write_text("{}")
    assert "--force" in convert(make(), expect=1)
    assert files_of(out) == {name: b"{}"}


def test_not_even_force_writes_over_a_checkpoint(make, convert):
    source = make()
    before = files_of(source)
    assert "a checkpoint's folder" in convert(source, "--force", to=source, expect=1)
    assert files_of(source) == before


def test_converting_the_same_model_again_keeps_its_edits(minnow, make, convert, out):
    source = make()
    convert(source)
    mine = "// Mine.\n" + (out / "config.json").read_text().replace("{", '{"topK": 7,', 1)
    (out / "config.json").write_text(mine)
    edit_json(out / "llm_config.json", jinja={"chat_template": "{{ greeting }}"})
    (out / "context.json").write_text('{"greeting": "Ahoy"}')

    assert "warning" not in convert(source, "--bits", 8)
    assert (out / "config.json").read_text() == mine
    assert minnow.json("run", out, "Hi", "--max-tokens", 1)["prompt_text"].endswith("Ahoy")
    convert(source, "--bits", 8, to=out.with_name("fresh"))
    exact = [continue_prompt(minnow, path, tokens=1)[1] for path in (out, out.with_name("fresh"))]
    assert np.array_equal(*exact)

    edit_json(source / "generation_config.json", do_sample=True, temperature=0.3, top_k=20)
    convert(source)
    settings = json.loads((out / "config.json").read_text())
    assert (settings["temperature"], settings["topK"]) == (0.3, 7)


def test_a_graph_that_the_same_model_no_longer_has_goes(make, convert, out):
    source = make(**MODELS["qwen3_5"])
    convert(source)
    edit_json(source / "config.json", vision_config=None)
    assert "model.visual.blocks" in convert(source)
    assert list(out.glob("visual*")) == []


def test_another_image_model_is_replaced_only_by_force(minnow, bin_dir, make, convert, out):
    source = write_pipeline(bin_dir, out.with_name("pipeline"))
    convert(source)
    convert(source, "--bits", 8)
    shutil.rmtree(source / "vae")
    write_vae(source / "vae", decoder_base=2)
    assert "another model's bundle" in convert(source, expect=1)
    assert "--force" in convert(make(), expect=1)
    convert(make(), "--force")
    assert not (out / "tokenizer.json").exists()
    minnow("run", out, "Hi", "--max-tokens", 1)
    assert "--force" in convert(source / "vae", expect=1)


def modes_in(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


@pytest.mark.parametrize(("hidden", "mode"), [("model.safetensors", 0o640), (".", 0o700)])
def test_private_weights_stay_private(make, convert, out, hidden, mode):
    source = make()
    source.chmod(0o755)
    (source / "model.safetensors").chmod(0o644)
    previous = os.umask(0o002)
    try:
        convert(source)
        assert modes_in(out) == {0o644}
        (source / hidden).chmod(mode)
        convert(source)
        convert(source, to=out.with_name("new"))
    finally:
        os.umask(previous)
    assert modes_in(out) == modes_in(out.with_name("new")) == {0o600}
    assert stat.S_IMODE(out.with_name("new").stat().st_mode) == 0o700
