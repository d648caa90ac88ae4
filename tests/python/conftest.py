"""Fixtures shared by the tests that drive the built programs."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from editing import write_editing_pipeline
from tiny_models import tiny_bundle, tiny_image_bundle

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def bin_dir():
    return Path(os.environ.get("MINNOW_BUILD", ROOT / "build" / "release")) / "bin"


@pytest.fixture(scope="session")
def shared():
    """The conformance data. Tests that use it skip without it, except in CI."""
    folder = Path(os.environ.get("MINNOW_SHARED", ROOT.parent / "shared"))
    if (folder / "bundles").is_dir():
        return folder
    if os.environ.get("MINNOW_REQUIRE_SHARED"):
        pytest.fail(f"{folder} is required but missing")
    pytest.skip("the conformance data is absent")


class Minnow:
    """Runs the `minnow` command with a private MINNOW_HOME."""

    def __init__(self, binary, home):
        self.binary = binary
        self.home = home
        self.env = {**os.environ, "MINNOW_HOME": str(home)}

    def __call__(self, *args, stdin=b"", env=None, expect=0):
        """Returns the finished process, its output as text. `expect` is the exit code, or None."""
        done = subprocess.run(
            [self.binary, *map(str, args)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            env={**self.env, **(env or {})},
            capture_output=True,
            timeout=900,
            check=False,
        )
        done.stdout = done.stdout.decode()
        done.stderr = done.stderr.decode(errors="replace")
        assert expect is None or done.returncode == expect, done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)


@pytest.fixture(scope="session")
def minnow(bin_dir, tmp_path_factory):
    return Minnow(bin_dir / "minnow", tmp_path_factory.mktemp("minnow-home"))


@pytest.fixture(scope="session")
def text_bundle(bin_dir, tmp_path_factory):
    """A tiny Llama."""
    return tiny_bundle(bin_dir, tmp_path_factory.mktemp("text") / "model")


@pytest.fixture(scope="session")
def checkpoint(text_bundle):
    """What `text_bundle` was converted from."""
    return Path(f"{text_bundle}-checkpoint")


@pytest.fixture(scope="session")
def vision_bundle(bin_dir, tmp_path_factory):
    """A tiny Qwen3.5, which can think and see."""
    folder = tmp_path_factory.mktemp("vision") / "model"
    return tiny_bundle(bin_dir, folder, family="qwen3_5", tower=True)


@pytest.fixture(scope="session")
def vision_driver(bin_dir):
    """Runs tests/vision/driver, perhaps on a Pillow image, and returns its output as int32."""

    def run(*args, image=None):
        command = [bin_dir / "vision_driver", *map(str, [*args, *(image.size if image else ())])]
        done = subprocess.run(
            command, input=image.tobytes() if image else b"", capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr.decode()
        return np.frombuffer(done.stdout, np.int32)

    return run


@pytest.fixture(scope="session")
def image_bundle(bin_dir, tmp_path_factory):
    """A tiny Qwen-Image."""
    return tiny_image_bundle(bin_dir, tmp_path_factory.mktemp("image") / "model")


@pytest.fixture(scope="session")
def editing_bundle(minnow, bin_dir, tmp_path_factory):
    """One with the VAE's encoder and a vision tower. Its checkpoint is beside it, as `source`."""
    folder = tmp_path_factory.mktemp("editing")
    minnow("convert", write_editing_pipeline(bin_dir, folder / "source"), "--out", folder / "model")
    return folder / "model"


@pytest.fixture(scope="session")
def no_gpu(tmp_path_factory):
    """An environment in which the OpenCL and Vulkan loaders find no driver."""
    empty = tmp_path_factory.mktemp("no-drivers")
    return {"OCL_ICD_VENDORS": str(empty), "VK_ICD_FILENAMES": str(empty / "none.json")}
