"""`owner/name:QUANT`, against a hub on loopback."""

from pathlib import Path

import huggingface_hub
import pytest
from conversion import files_of
from gguf_files import from_checkpoint
from mock_hub import MockHub

NAME = "owner/model-GGUF"
SINGLE = ["m-Q2_K.gguf", "m-Q4_0.gguf", "m-imat-Q4_0.gguf", "m.q4_k_m.gguf", "m-UD-Q5_K_XL.gguf"]


@pytest.fixture(scope="module")
def files(text_bundle, tmp_path_factory):
    model = from_checkpoint(Path(f"{text_bundle}-checkpoint"))
    folder = tmp_path_factory.mktemp("quants")
    for name in SINGLE:
        model.keys["general.name"] = name
        model.save(folder / name)
    split = tmp_path_factory.mktemp("split")
    model.save(split / "m-Q8_0.gguf", split_max_tensors=12)
    parts = {f"Q8_0/{name}": data for name, data in files_of(split).items()}
    return files_of(folder) | parts | {"mmproj-m-F16.gguf": b"GGUF", "config.json": b"{}"}


@pytest.fixture
def hub(files):
    hub = MockHub()
    hub.publish(NAME, files)
    yield hub
    hub.close()


@pytest.fixture
def run(minnow, hub, tmp_path):
    return lambda *words, **options: minnow(*words, env=hub.environment(tmp_path), **options)


def shown_files(run, name, *flags):
    return run("show", name, *flags).stdout.partition("\n")[0].rpartition("/")[2]


def listed(run):
    return sorted(word for word in run("list").stdout.split() if word.startswith("owner/"))


@pytest.mark.parametrize(
    ("ending", "fetched"),
    [
        ("", ["m.q4_k_m.gguf"]),
        (":latest", ["m.q4_k_m.gguf"]),
        (":q4_0", ["m-Q4_0.gguf"]),
        (":Q4_0@main", ["m-Q4_0.gguf"]),
        ("@main:Q4_0", ["m-Q4_0.gguf"]),
        (":m-imat-Q4_0.gguf", ["m-imat-Q4_0.gguf"]),
        (":UD-Q5_K_XL", ["m-UD-Q5_K_XL.gguf"]),
        (":Q5_K_XL", ["m-UD-Q5_K_XL.gguf"]),
        (":Q8_0", [f"Q8_0/m-Q8_0-0000{part}-of-00002.gguf" for part in (1, 2)]),
    ],
)
def test_only_the_chosen_files_are_fetched(run, hub, ending, fetched):
    words = ["run", NAME + ending, "Hi", "--max-tokens", 2, "--temperature", 0]
    reply = run(*words).stdout
    assert sorted(hub.sent) == fetched
    hub.requests.clear()
    assert run(*words).stdout == reply
    assert hub.requests == []


@pytest.mark.parametrize(("quant", "words"), [("Q6_K", "no GGUF file"), ("Q2_K", "does not read")])
def test_a_refusal_lists_what_there_is(run, hub, quant, words):
    message = run("run", f"{NAME}:{quant}", "Hi", expect=1).stderr
    assert words in message and not hub.sent
    offer = message.partition("choose one of ")[2]
    labels = [entry.split()[0] for entry in offer.split(", ")]
    assert labels == ["Q4_K_M", "Q4_0", "m-imat-Q4_0.gguf", "Q8_0", "UD-Q5_K_XL"]


def test_each_is_listed_and_removed_by_itself(run, hub, tmp_path):
    run("pull", f"{NAME}:Q8_0")
    assert "Q8_0" in shown_files(run, NAME, "--offline")
    run("pull", f"{NAME}:Q4_0")
    assert listed(run) == [f"{NAME}:Q4_0", f"{NAME}:Q8_0"]
    run("rm", f"{NAME}:q8_0")
    assert listed(run) == [f"{NAME}:Q4_0"]
    assert len(list(tmp_path.glob("hf/hub/*/blobs/*"))) == 1
    run("rm", f"{NAME}:Q8_0", expect=1)
    run("show", f"{NAME}:Q8_0", "--offline", expect=1)
    assert shown_files(run, NAME, "--offline") == "m-Q4_0.gguf"
    run("rm", f"{NAME}:Q4_0")
    assert list(tmp_path.glob("hf/hub/models--*")) == []


def test_a_later_commit_takes_no_name_from_an_earlier_file(run, hub, files):
    run("pull", f"{NAME}:Q4_0")
    hub.publish(NAME, files | {"README.md": b"New"})
    run("pull", f"{NAME}:Q4_K_M")
    assert listed(run) == [f"{NAME}:Q4_0", f"{NAME}:Q4_K_M"]
    assert shown_files(run, f"{NAME}:Q4_0", "--offline") == "m-Q4_0.gguf"


def test_a_checkpoint_wins_unless_a_quant_is_named(run, hub, files, text_bundle):
    checkpoint = files_of(Path(f"{text_bundle}-checkpoint"))
    hub.publish("owner/both", files | checkpoint)
    run("pull", "owner/both:Q4_0")
    assert listed(run) == ["owner/both:Q4_0"]
    run("tokenize", "owner/both", "Hi")
    assert set(hub.sent) == {"m-Q4_0.gguf", *checkpoint}
    hub.publish("owner/plain", checkpoint)
    assert "no GGUF files" in run("pull", "owner/plain:Q4_0", expect=1).stderr


def test_what_another_program_downloaded_is_used(run, hub, tmp_path):
    cache = tmp_path / "hf" / "hub"
    huggingface_hub.hf_hub_download(NAME, "m-Q4_0.gguf", cache_dir=cache, endpoint=hub.url)
    assert listed(run) == [f"{NAME}:Q4_0"]
    assert shown_files(run, NAME, "--offline") == "m-Q4_0.gguf"
    run("rm", f"{NAME}:Q4_0")
    assert list(cache.glob("*/blobs/*")) == []
