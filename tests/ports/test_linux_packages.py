"""The wheel and the .deb, each installed in a minimal Debian 12 with no compiler. Needs root."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from picture_files import pixels, psnr, smooth_picture

COMMON = Path(__file__).parents[2] / "scripts/common.sh"
INSTALL = ["apt-get", "install", "-qqy", "--no-install-recommends"]


class Root:
    def __init__(self, path):
        self.path = path

    def __call__(self, *words):
        """Runs a command in /work, with none of this machine's environment but its proxies."""
        env = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
        env |= {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
        env |= {"DEBIAN_FRONTEND": "noninteractive"}
        enter = ["unshare", "--mount-proc", f"--root={self.path}", "--wd=/work"]
        done = subprocess.run(
            [*enter, *map(str, words)], env=env, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def minimal_debian(tmp_path_factory):
    path = tmp_path_factory.mktemp("debian") / "root"
    ask = ["bash", "-c", 'source "$0" && debian_mirror', COMMON]
    mirror = subprocess.check_output(ask, text=True).strip()
    command = ["debootstrap", "--variant=minbase", "bookworm", path, mirror]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    shutil.copy("/etc/hosts", path / "etc")
    yield path
    shutil.rmtree(path)


@pytest.fixture
def root(minimal_debian, tmp_path, vision_bundle, image_bundle):
    path = tmp_path / "root"
    subprocess.run(["cp", "-a", minimal_debian, path], check=True)
    shutil.copytree(vision_bundle, path / "work/chat 模型")
    shutil.copytree(image_bundle, path / "work/painter")
    smooth_picture().save(path / "work/photo.jpg")
    yield Root(path)
    shutil.rmtree(path)


def check_chat_and_render(root, command, bin_dir, tmp_path):
    """Both come out as from the build that the other tests check."""
    assert not root("sh", "-c", "command -v cc gcc c++ g++ clang as ld || true")

    def on_host(*words):
        env = {**os.environ, "MINNOW_HOME": str(tmp_path / "home")}
        program = [bin_dir / "minnow", *map(str, words)]
        return subprocess.check_output(program, cwd=root.path / "work", env=env, input=b"")

    chat = ["run", "chat 模型", "你好", "--image", "photo.jpg", "--temperature", 0]
    chat += ["--ignore-eos", "--max-tokens", 8, "--json"]
    assert json.loads(root(command, *chat))["ids"] == json.loads(on_host(*chat))["ids"]
    render = ["image", "an otter", "--model", "painter", "--size", 64, "--steps", 2, "--seed", 1]
    root(command, *render, "--out", "packaged.png")
    on_host(*render, "--out", "host.png")
    assert psnr(pixels(root.path / "work/packaged.png"), pixels(root.path / "work/host.png")) > 60


def test_wheel(root, find_package, bin_dir, tmp_path):
    wheel = find_package("*manylinux*.whl")
    download = [sys.executable, "-m", "pip", "download", "-q", "--dest", root.path / "work/wheels"]
    subprocess.run([*download, wheel], check=True)
    root("apt-get", "update", "-qq")
    root(*INSTALL, "python3-venv")
    root("python3", "-m", "venv", "venv")
    root("venv/bin/pip", "install", "--no-compile", "--no-index", "--find-links=wheels", "minnow")
    check_chat_and_render(root, "venv/bin/minnow", bin_dir, tmp_path)
    script = "import minnow; model = minnow.Model('chat 模型'); "
    script += "print(len(model.chat('Hi', max_tokens=3, ignore_eos=True).ids))"
    assert root("venv/bin/python", "-c", script) == "3\n"

    with zipfile.ZipFile(wheel) as files:
        names = files.namelist()
        [sources] = (name for name in names if name.endswith("/libraries/SOURCES.txt"))
        origins = re.findall(r"^(\S+): \S+ \S+$", files.read(sources).decode(), re.M)
    bundled = [name for name in names if re.match(r"minnow\.libs/.", name)]
    assert len(origins) == len(bundled) > 0
    assert any(name.endswith("/libraries/libcurl4.txt") for name in names)


def test_deb(root, find_package, bin_dir, tmp_path):
    shutil.copy(find_package("*.deb"), root.path / "work/minnow.deb")
    root("apt-get", "update", "-qq")
    root(*INSTALL, "./minnow.deb")
    check_chat_and_render(root, "minnow", bin_dir, tmp_path)

    def completions(*words):
        script = '. /usr/share/bash-completion/completions/minnow; COMP_WORDS=(minnow "$@"); '
        script += 'COMP_CWORD=$#; _minnow; echo "${COMPREPLY[@]}"'
        return root("bash", "-c", script, "bash", *words).split()

    assert completions("con") == ["convert"]
    assert completions("run", "--temp") == ["--temperature"]
    assert completions("run", "--kv", "f") == ["f32", "f16"]
    share = root.path / "usr/share"
    subprocess.run(["zsh", "-n", share / "zsh/vendor-completions/_minnow"], check=True)
    script = (
        f"source {share}/fish/vendor_completions.d/minnow.fish; complete -C 'minnow run --temp'"
    )
    assert subprocess.check_output(["fish", "--no-config", "-c", script]).startswith(
        b"--temperature"
    )

    for command in set(completions("")) - {"--help", "--version"}:
        path = share / f"man/man1/minnow-{command}.1.gz"
        page = subprocess.run(["man", "--warnings", "-l", path], capture_output=True, text=True)
        assert (page.returncode, page.stderr) == (0, "")
        flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)", root("minnow", command, "--help"), re.M)
        assert flags and [flag for flag in flags if flag not in page.stdout] == []

    root("dpkg", "--purge", "minnow")
    assert not (root.path / "usr/bin/minnow").exists()
