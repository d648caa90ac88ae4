"""These tests use Minnow as installed by .ci/targets/packaging, from outside the checkout."""

import os
import subprocess
from pathlib import Path

import pytest
from editing import write_editing_pipeline
from tiny_models import tiny_bundle, tiny_image_bundle

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "release" / "bin"


@pytest.fixture(scope="session", autouse=True)
def _elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    os.environ["MINNOW_HOME"] = str(folder / "home")
    os.chdir(folder)


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def chat_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat") / "模型 é"
    return tiny_bundle(BIN, folder, family="qwen3_5", tower=True)


@pytest.fixture(scope="session")
def image_bundle(tmp_path_factory):
    return tiny_image_bundle(BIN, tmp_path_factory.mktemp("image") / "model")


@pytest.fixture(scope="session")
def editing_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editing")
    source = write_editing_pipeline(BIN, folder / "source")
    subprocess.run([BIN / "minnow", "convert", source, "--out", folder / "model"], check=True)
    return folder / "model"
