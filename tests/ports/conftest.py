"""These tests use the packages that scripts/package has made. Choose among them with -k."""

import os
import shutil
from pathlib import Path

import pytest
from emulators import Termux, Wine
from tiny_models import tiny_bundle, tiny_image_bundle

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = Path(os.environ.get("MINNOW_PACKAGES", ROOT / "build/packages")).resolve()


@pytest.fixture(scope="session")
def bin_dir():
    """The host's build, which makes the tiny models and is the reference for what it wrote."""
    return Path(os.environ.get("MINNOW_BUILD", ROOT / "build/release")).resolve() / "bin"


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("MINNOW_SHARED", ROOT.parent / "shared")).resolve()
    if not (folder / "bundles").is_dir():
        assert not os.environ.get("MINNOW_REQUIRE_SHARED"), f"{folder} is required but missing"
        pytest.skip("the conformance data is absent")
    return folder


@pytest.fixture(scope="session")
def find_package():
    def find(pattern):
        found = sorted(PACKAGES.glob(pattern), key=os.path.getmtime)
        assert found, f"scripts/package has not made {PACKAGES / pattern}"
        return found[-1]

    return find


@pytest.fixture(scope="session")
def unpack(find_package, tmp_path_factory):
    def unpack_archive(pattern):
        folder = tmp_path_factory.mktemp("unpacked") / "程序 files"
        shutil.unpack_archive(find_package(pattern), folder)
        [top] = folder.iterdir()
        return top

    return unpack_archive


@pytest.fixture(scope="session")
def wine(unpack, tmp_path_factory):
    emulator = Wine(unpack("*windows*.zip"), tmp_path_factory.mktemp("wine"))
    yield emulator
    emulator.close()


@pytest.fixture(scope="session")
def termux(unpack, tmp_path_factory):
    return Termux(unpack("*android*.tar.gz"), tmp_path_factory.mktemp("termux"))


@pytest.fixture(params=["windows", "android"])
def minnow(request):
    emulator = request.getfixturevalue({"windows": "wine", "android": "termux"}[request.param])
    yield emulator
    emulator.check()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with an awkward name."""
    path = tmp_path / "我的 files é"
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture(scope="session")
def vision_bundle(bin_dir, tmp_path_factory):
    path = tmp_path_factory.mktemp("vision") / "模型 one"
    return tiny_bundle(bin_dir, path, family="qwen3_5", tower=True)


@pytest.fixture(scope="session")
def image_bundle(bin_dir, tmp_path_factory):
    return tiny_image_bundle(bin_dir, tmp_path_factory.mktemp("image") / "画家 two")
