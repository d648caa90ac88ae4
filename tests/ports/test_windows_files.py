"""Shares, long paths, links and file times, which mingw's own libraries get wrong."""

import json
import os
import re
import shutil
import signal
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from conversion import files_of
from mock_hub import MockHub, blob_name
from picture_files import smooth_picture
from serving import CHAT, PATIENCE_S, Server, chat_body
from test_storage import on_disk
from tiny_adapters import random_pairs, write_adapter
from tiny_image_checkpoint import write_pipeline
from tiny_models import tiny_checkpoint

NAME = "owner/tiny-MNN"
GREEDY = ["Hi", "--temperature", 0, "--ignore-eos", "--max-tokens", 4]
TOP = "far away"


class Place:
    """A folder with an awkward Windows path, and a command that keeps its files there."""

    def __init__(self, wine, on_host, plain, typed):
        self.wine, self.on_host, self.plain, self.typed = wine, on_host, plain, typed
        self.env = {"HF_HOME": self / "hf", "HF_HUB_CACHE": "", "MINNOW_HOME": self / "new/home"}
        self.names_given = set()

    def __truediv__(self, name):
        return self.typed + "\\" + name.replace("/", "\\")

    def json(self, *args):
        done = self.wine(*args, "--json", env=self.env | {"WINEDEBUG": "-all,trace+file"})
        calls = r"(?:CreateFileW|CreateDirectoryW|DeleteFileW|FindFirstFileExW|etFileAttributesW)"
        self.names_given |= set(re.findall(rf'{calls} L"([^"]*{TOP})', done.stderr))
        return json.loads(done.stdout)

    def listed(self):
        stored = self.json("list")
        return stored["models"] + stored.get("others", [])


@pytest.fixture(params=["share", "verbatim-share", "verbatim-drive", "long"])
def place(request, wine, folder):
    """Wine takes a long path in any form, where Windows needs its prefix. So each is checked."""
    inner = [TOP, *["深" + "x" * 69] * 4] if request.param == "long" else [TOP]
    on_host = folder.joinpath(*inner)
    on_host.mkdir(parents=True)
    share = Path(wine.env["WINEPREFIX"]) / "dosdevices/unc/nas/models"
    share.parent.mkdir(parents=True, exist_ok=True)
    share.symlink_to(folder)
    drive = "Z:" + str(on_host).replace("/", "\\")
    typed = {
        "share": rf"\\nas\models\{TOP}",
        "verbatim-share": rf"\\?\UNC\nas\models\{TOP}",
        "verbatim-drive": rf"\\?\{drive}",
        "long": drive,
    }[request.param]
    made = Place(wine, on_host, drive, typed)
    yield made
    share.unlink()
    assert made.names_given
    assert {name for name in made.names_given if not name.startswith(r"\\\\?\\")} == set()


@pytest.fixture
def hub(vision_bundle):
    with closing(MockHub()) as mock:
        mock.files = {str(name): data for name, data in files_of(vision_bundle).items()}
        mock.first = mock.publish(NAME, mock.files)
        yield mock


@pytest.fixture(scope="module")
def checkpoint(bin_dir, tmp_path_factory):
    return tiny_checkpoint(bin_dir, tmp_path_factory.mktemp("checkpoint") / "tiny")


@contextmanager
def serving(wine, *args, **options):
    with Server(wine, *args, **options) as server:
        try:
            yield server
        finally:
            server.process.send_signal(signal.SIGINT)  # Wine turns this into Ctrl-C.
            server.process.wait(PATIENCE_S)


def test_the_caches_may_be_anywhere(place, hub, folder, wine, vision_bundle):
    place.env = hub.environment(folder) | place.env
    expected = wine.json("run", vision_bundle, *GREEDY)["ids"]
    assert place.json("run", NAME, *GREEDY)["ids"] == expected
    [model] = place.listed()
    assert (model["name"], model["complete"]) == (NAME, True)
    assert model["packed_bytes"] > 0
    assert model["bytes"] == on_disk(place.on_host)
    assert place.json("rm", NAME)["bytes"] == pytest.approx(model["bytes"], abs=4096)
    assert on_disk(place.on_host) == 0


def test_a_checkpoint_is_let_go_anywhere(place, hub, folder, checkpoint):
    place.env = hub.environment(folder) | place.env
    hub.publish("owner/checkpoint", files_of(checkpoint))
    place.json("pull", "owner/checkpoint", "--checkpoint", "drop")
    assert list((place.on_host / "hf").rglob("*.safetensors")) == []
    assert len(place.json("run", "owner/checkpoint", *GREEDY, "--offline")["ids"]) == 4


def test_a_checkpoint_may_be_anywhere(place, checkpoint):
    shutil.copytree(checkpoint, place.on_host / "model")
    words = ["Hello " * 20, "--max-tokens", 1, "--prompt-cache", place / "states"]
    place.json("run", place / "model", *words)
    assert place.json("rm", "--orphans")["bytes"] == 0
    model, states = place.listed()
    assert (model["kind"], states["kind"]) == ("local_model", "prompt_cache")
    assert model["converted_bytes"] > 0 and model["packed_bytes"] > 0
    assert place.json("rm", place / "model")["bytes"] == model["bytes"]

    place.json("convert", place / "model", "--out", place / "not/yet/there")
    assert "llm.mnn" in os.listdir(place.on_host / "not/yet/there")
    assert os.listdir(place.on_host / "not/yet") == ["there"]


def test_a_photo_and_a_served_model_may_be_anywhere(place, wine, folder, vision_bundle):
    shutil.copytree(vision_bundle, place.on_host / "model")
    smooth_picture((64, 64)).save(place.on_host / "photo.png")
    urls = [place / "photo.png", "file:///" + place.plain.replace("\\", "/") + "/photo.png"]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    (place.on_host / "chat.json").write_text(json.dumps([{"role": "user", "content": parts}]))
    words = ["--messages", place.plain + r"\chat.json", "--max-tokens", 1]
    assert place.json("run", place / "model", *words)["prompt_text"].count("vision_start") == 2

    with serving(wine, place / "model", env=place.env) as server:
        assert [model["id"] for model in server.get("/v1/models").json["data"]] == ["model"]
        (place.on_host / "model/llm.mnn").write_bytes(b"damaged")
        error = server.post(CHAT, chat_body()).error
        assert "llm.mnn" in error and "\\" not in error


def test_clients_see_no_folder_of_an_adapter(wine, bin_dir, folder):
    source = write_pipeline(bin_dir, folder / "source")
    (folder / "loras").mkdir()
    write_adapter(folder / "loras/style.safetensors", random_pairs(source))
    with serving(wine, source, "--lora", r"loras\style.safetensors") as server:
        for asked, shown in [
            (r"\\nas\Smith\other", "other"),
            (r"\\?\C:\Smith\other", "other"),
            (r"\\d+\\w", r"\\d+\\w"),
        ]:
            body = {"prompt": "x", "lora": asked}
            error = server.post("/v1/images/generations", body).error
            assert f'"{shown}" is not' in error and error.endswith("those are style")


def link_as_python_does(repository, commit, files, link):
    (repository / "blobs").mkdir(parents=True)
    (repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    for name, data in files.items():
        blob = repository / "blobs" / blob_name(data)
        blob.write_bytes(data)
        link(blob, repository / "snapshots" / commit / name)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_blobs_stay_while_a_revision_links_to_them(wine, hub, folder, link):
    env = hub.environment(folder)
    repository = folder / "hf/hub/models--owner--tiny-MNN"
    link_as_python_does(repository, hub.first, hub.files, link)
    newer = hub.files | {"config.json": hub.files["config.json"] + b"\n"}
    second = hub.publish(NAME, newer)
    wine("pull", NAME, env=env)
    assert set(hub.sent) == {"config.json"}
    assert files_of(repository / "snapshots" / hub.first) == hub.files
    assert files_of(repository / "snapshots" / second) == newer
    assert wine.json("list", env=env)["total_bytes"] == on_disk(folder)
    assert wine.json("rm", "--orphans", env=env)["bytes"] == 0

    before = on_disk(folder)
    freed = wine.json("rm", f"{NAME}@{second}", env=env)["bytes"]
    assert files_of(repository / "snapshots" / hub.first) == hub.files
    assert freed == pytest.approx(before - on_disk(folder), abs=4096)


def test_a_revision_takes_its_own_blobs_with_it(wine, hub, folder):
    """The links are hard ones, since Wine would delete a symbolic one's target in its place."""
    env = hub.environment(folder)
    repository = folder / "hf/hub/models--owner--tiny-MNN"
    link_as_python_does(repository, hub.first, hub.files, os.link)
    hub.publish(NAME, hub.files | {"config.json": hub.files["config.json"] + b"\n"})
    wine("pull", NAME, env=env)
    wine("rm", f"{NAME}@{hub.first}", env=env)
    shared = {blob_name(data) for name, data in hub.files.items() if name != "config.json"}
    assert set(os.listdir(repository / "blobs")) == shared
    before = on_disk(folder)
    assert wine.json("rm", NAME, env=env)["bytes"] == pytest.approx(before, abs=4096)
    assert not repository.exists()


def test_tensors_that_a_copy_shares_are_not_counted_as_freed(wine, folder, checkpoint):
    env = {"MINNOW_HOME": str(folder / "home")}
    for name in ["one", "two"]:
        wine("run", shutil.copytree(checkpoint, folder / name), *GREEDY, env=env)
    assert [path.stat().st_nlink for path in folder.glob("home/**/*.tensors")] == [2, 2]
    for name in ["one", "two"]:
        before = on_disk(folder)
        assert wine.json("rm", name, env=env)["bytes"] == before - on_disk(folder)


def test_a_prompts_pages_are_dated_in_their_order(wine, folder, vision_bundle):
    """The oldest goes first when room is needed, and a page is no use without those before it."""
    wine("run", vision_bundle, "Hello " * 200, "--max-tokens", 1, "--prompt-cache", "states")
    pages = [path.stat().st_mtime_ns for path in folder.glob("states/*/*.page")]
    assert len(set(pages)) == len(pages) > 4


def test_a_device_is_written_directly(wine, folder, vision_bundle):
    wine("run", vision_bundle, *GREEDY, "--logits", "NUL")
    assert os.listdir(folder) == []
