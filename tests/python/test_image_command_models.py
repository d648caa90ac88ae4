"""How `minnow image` finds its model, against a hub on loopback."""

import shutil

import pytest
from mock_hub import MockHub
from PIL import Image
from tiny_models import tiny_image_bundle

PUBLISHED = "yunfengwang/Qwen-Image-2.1-MNN-"
VARIANTS = ["fp16", "int8", "int4"]


@pytest.fixture(scope="module")
def bundles(bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    return {name: tiny_image_bundle(bin_dir, folder / name, i) for i, name in enumerate(VARIANTS)}


@pytest.fixture
def hub(bundles):
    hub = MockHub()
    for variant, folder in bundles.items():
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        hub.publish(PUBLISHED + variant, files | {"vae_encoder.mnn": b"not opened"})
    yield hub
    hub.close()


class User:
    """Has a home folder of their own, and the mock as their hub."""

    def __init__(self, minnow, bundles, hub, home):
        self.minnow = minnow
        self.out = home / "out.png"
        self.peer_cache = home / ".cache/qwen-image-mnn"
        self.env = {"HOME": str(home), "HF_HOME": str(home / "hf"), "HF_ENDPOINT": hub.url}
        unset = ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "QWEN_IMAGE_MNN_HOME", "QWEN_IMAGE_MNN_ENDPOINT"]
        self.env |= dict.fromkeys(unset, "")
        self.variants = {
            minnow.json("show", folder)["model_fingerprint"]: name
            for name, folder in bundles.items()
        }

    def run(self, *flags, expect=0):
        small = ["--size", 32, "--steps", 1, "--out", self.out]
        return self.minnow("image", "a", *small, *flags, env=self.env, expect=expect).stderr

    def variant_used(self):
        with Image.open(self.out) as picture:
            return self.variants[picture.text["model_fingerprint"]]


@pytest.fixture
def user(minnow, bundles, hub, tmp_path):
    return User(minnow, bundles, hub, tmp_path)


def test_first_use_states_size_and_licence_and_then_needs_no_network(user, hub):
    messages = user.run("--quiet")
    assert f"downloading 0.6 MB of {PUBLISHED}int8" in messages
    assert "research only" in messages
    assert user.variant_used() == "int8"
    assert hub.sent["vae_encoder.mnn"] > 0
    hub.requests.clear()
    assert user.run("--quiet") == ""
    assert hub.requests == []


def test_references_are_refused_before_a_published_bundle_is_downloaded(user, hub, tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "a.png")
    for flags in ([], ["--model", PUBLISHED + "int4"]):
        assert "minnow convert" in user.run("--image", tmp_path / "a.png", *flags, expect=1)
    assert hub.requests == []


def test_a_variant_that_is_there_is_preferred_to_a_download(user, hub):
    user.run("--quant", "fp16")
    hub.requests.clear()
    user.run()
    assert (user.variant_used(), hub.requests) == ("fp16", [])
    user.run("--quant", "int4")
    assert user.variant_used() == "int4"


@pytest.mark.parametrize("flag", ["--model", "--repo"])
def test_a_named_model(user, flag):
    messages = user.run(flag, PUBLISHED + "int4", "--quant", "fp16")
    assert "research only" in messages
    assert "fp16 was asked for, but this bundle has fp32 weights" in messages
    assert user.variant_used() == "int4"


def test_show_states_the_licence_before_it_downloads_too(minnow, user):
    assert "research only" in minnow("show", PUBLISHED + "int4", env=user.env).stderr


def test_a_chat_model_is_refused_before_it_is_downloaded(user, hub):
    hub.publish("some/chat", {"config.json": b"{}", "llm.mnn": b"graph"})
    assert "not an image model" in user.run("--model", "some/chat", expect=1)
    assert not hub.sent


def test_offline_with_no_model(user, hub):
    assert PUBLISHED + "int8" in user.run("--offline", expect=1)
    assert hub.requests == []


def test_the_other_commands_cache_is_reused(user, hub, bundles, tmp_path):
    shutil.copytree(bundles["fp16"], user.peer_cache / "fp16")
    user.run()
    assert user.variant_used() == "fp16"
    shutil.copytree(bundles["int4"], tmp_path / "elsewhere/int4")
    user.env["QWEN_IMAGE_MNN_HOME"] = str(tmp_path / "elsewhere")
    user.run()
    assert (user.variant_used(), hub.requests) == ("int4", [])


@pytest.mark.parametrize("cut", [False, True])
def test_that_cache_is_passed_over_unless_whole(user, bundles, cut):
    weights = shutil.copytree(bundles["int4"], user.peer_cache / "int4") / "dit.mnn.weight"
    data = weights.read_bytes()
    weights.unlink()
    if cut:
        weights.write_bytes(data[:-1])
    messages = user.run()
    assert "is not whole" in messages and "dit.mnn.weight" in messages
    assert user.variant_used() == "int8"


def test_the_other_commands_mirror_gets_no_token(user, hub):
    other = MockHub()
    user.env |= {
        "QWEN_IMAGE_MNN_ENDPOINT": hub.url,
        "HF_ENDPOINT": other.url,
        "HF_TOKEN": "made-up",
    }
    user.run()
    other.close()
    assert hub.requests and other.requests == []
    assert all("Authorization" not in headers for _, _, headers in hub.requests)
