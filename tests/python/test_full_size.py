"""Qwen3.5-2B's own graphs and published settings, with random weights. It writes 2.6 GB."""

import json
import shutil
import subprocess
import sys

import pytest
from conversion import draw_triangle

pytestmark = pytest.mark.reference

END_OF_TEXT = 248044  # The first of the model's added tokens.
SPARE_BEFORE_THINK = 3


def give_real_ids(path):
    """Pads a small tokenizer.txt, so that its added tokens get the ids that the settings name."""
    magic, _, _, sizes, *lines = path.read_text().splitlines()
    count, merge_count = map(int, sizes.split())
    tokens, merges = lines[:count], lines[count:]
    first, think = tokens.index("<|endoftext|>"), tokens.index("<think>")
    spare = [f"<|spare{number}|>" for number in range(SPARE_BEFORE_THINK)]
    added = tokens[first:think] + spare + tokens[think:]
    tokens = tokens[:first] + [f"w{number}" for number in range(first, END_OF_TEXT)] + added
    ids = [*range(END_OF_TEXT, len(tokens)), tokens.index("<|im_end|>")]
    header = [magic, f"{len(added)} 1 0", " ".join(map(str, ids)), f"{len(tokens)} {merge_count}"]
    path.write_text("\n".join(header + tokens + merges) + "\n")


@pytest.fixture(scope="module")
def bundle(shared, tmp_path_factory):
    root = tmp_path_factory.mktemp("full-size")
    folder = root / "Qwen3.5-2B-MNN"
    skeleton = shared / "bundles" / "skeletons" / "qwen35-2b-shape"
    subprocess.run(
        [sys.executable, shared / "tools/fill_skeleton.py", skeleton, folder], check=True
    )
    for file in (shared / "generations" / "qwen35-published-settings").iterdir():
        shutil.copyfile(file, folder / file.name)
    give_real_ids(folder / "tokenizer.txt")
    yield folder
    shutil.rmtree(root)


@pytest.fixture
def reply(minnow, bundle):
    def run(*arguments):
        home = {"MINNOW_HOME": str(bundle.parent / "home")}
        done = minnow("run", bundle, *arguments, "--seed", 1, "--json", "--quiet", env=home)
        assert done.stderr == ""
        return json.loads(done.stdout)

    return run


def test_text(reply):
    result = reply("Hello", "--max-tokens", 8)
    assert result["prompt_text"].endswith("<think>\n")
    assert len(result["ids"]) == 8


def test_a_photo(reply, tmp_path):
    photo = draw_triangle(tmp_path / "photo.jpg", 320, 256)
    result = reply("What is this?", "--image", photo, "--max-tokens", 2)
    assert result["prompt_ids"].count(248056) == 10 * 8


def test_a_schema(reply, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text(json.dumps({"enum": ["yes", "no"]}))
    result = reply("Is it?", "--schema", schema, "--thinking-budget", 4, "--max-tokens", 32)
    assert json.loads(result["text"]) in ("yes", "no")
