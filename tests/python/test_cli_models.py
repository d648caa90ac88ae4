"""From a checkpoint or a hub name to a reply: pull, list, rm, convert and eval."""

import json
from pathlib import Path

import pytest
from mock_hub import MockHub

GREEDY = ["Hi", "--temperature", 0, "--max-tokens", 6, "--ignore-eos", "--threads", 1]
TEXT = "The café opens at nine.\nIt closes at five.\n" * 4


@pytest.fixture
def hub(text_bundle, checkpoint):
    hub = MockHub()
    for name, folder in [("owner/bundle", text_bundle), ("owner/checkpoint", checkpoint)]:
        hub.publish(name, {path.name: path.read_bytes() for path in sorted(folder.iterdir())})
    yield hub
    hub.close()


@pytest.fixture
def env(hub, tmp_path):
    return hub.environment(tmp_path)


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("kind", ["bundle", "checkpoint"])
def test_a_name_is_fetched_once_and_rm_leaves_nothing(minnow, hub, env, request, tmp_path, kind):
    name = f"owner/{kind}"
    local = request.getfixturevalue("text_bundle" if kind == "bundle" else "checkpoint")
    expected = minnow.json("run", local, *GREEDY)["ids"]
    assert minnow.json("run", name, *GREEDY, env=env)["ids"] == expected
    hub.requests.clear()
    assert minnow.json("run", name, *GREEDY, env=env)["ids"] == expected
    assert hub.requests == []

    assert stored_bytes(tmp_path / "home") > 0
    assert minnow.json("rm", name, env=env)["bytes"] > 0
    assert stored_bytes(tmp_path / "home") == 0
    assert list(tmp_path.rglob("models--*/blobs/*")) == []
    assert name in minnow("rm", name, env=env, expect=1).stderr


def test_pull_lists_and_mends(minnow, env, text_bundle):
    assert minnow.json("list", env=env) == {"models": []}
    folder = Path(minnow("pull", "owner/bundle", env=env).stdout.strip())
    (listed,) = minnow.json("list", env=env)["models"]
    assert (listed["name"], listed["path"]) == ("owner/bundle", str(folder))
    assert listed["complete"]
    assert minnow("list", env=env).stdout.startswith("owner/bundle ")

    weights = folder / "llm.mnn.weight"
    weights.write_bytes(bytes(weights.stat().st_size))
    minnow("pull", "owner/bundle", env=env)
    assert weights.read_bytes() == (text_bundle / weights.name).read_bytes()


@pytest.mark.parametrize(
    ("keys", "named"),
    [({"model_type": "mamba"}, "mamba"), ({"quantization_config": {}}, "quantization_config")],
)
def test_what_cannot_be_converted_is_refused_before_its_weights_come(
    minnow, hub, env, checkpoint, keys, named
):
    files = {path.name: path.read_bytes() for path in checkpoint.iterdir()}
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | keys).encode()
    hub.publish("owner/other", files)
    for _ in range(2):
        assert named in minnow("run", "owner/other", "Hi", env=env, expect=1).stderr
    assert hub.sent["model.safetensors"] == 0

    assert named in minnow("pull", "owner/other", env=env).stderr
    assert hub.sent == {name: len(data) for name, data in files.items()}


def test_offline_and_wrong_names_ask_nothing_of_the_hub(minnow, hub, env, text_bundle, no_gpu):
    assert "offline" in minnow("run", "owner/bundle", "Hi", "--offline", env=env, expect=1).stderr
    minnow("run", "owner/bundle", "Hi", "--backend", "vulkan", env=env | no_gpu, expect=1)
    minnow("run", "./absent", "Hi", env=env, expect=1)
    assert "owner/name" in minnow("rm", text_bundle, env=env, expect=1).stderr
    assert text_bundle.is_dir()
    assert hub.requests == []


def test_a_checkpoint_tokenizes_without_being_converted(minnow, checkpoint, text_bundle, tmp_path):
    ids = minnow.json("tokenize", checkpoint, TEXT, env={"MINNOW_HOME": str(tmp_path)})
    assert ids == minnow.json("tokenize", text_bundle, TEXT)
    assert stored_bytes(tmp_path) == 0


def test_more_bits_come_closer_to_the_checkpoint(minnow, checkpoint, text_bundle, tmp_path):
    out = tmp_path / "模型 é"
    flags = ["--quant_bit", 8, "--quant_block", 32, "--fast"]
    assert minnow.json("convert", checkpoint, "--out", out, *flags)["bytes"] == stored_bytes(out)
    shape = minnow.json("show", out)["architecture"]
    assert (shape["weight_bits"], shape["weight_block"]) == (8, 32)

    (tmp_path / "text").write_text(TEXT)
    itself, eight, four = (
        minnow.json("eval", model, "--text", tmp_path / "text", "--against", checkpoint)
        for model in [checkpoint, out, text_bundle]
    )
    assert itself["top1"] == 1
    assert itself["kl"] == 0 < eight["kl"] < four["kl"]
    assert four["reference_perplexity"] == itself["perplexity"]


def test_eval_reads_text_as_windows_saves_it(minnow, text_bundle, tmp_path):
    (tmp_path / "unix").write_text(TEXT)
    (tmp_path / "windows").write_text(TEXT, encoding="utf-16", newline="\r\n")
    unix, windows = (minnow("eval", text_bundle, "--text", path) for path in tmp_path.iterdir())
    assert "Perplexity" in unix.stdout
    assert unix.stdout == windows.stdout
