"""scripts/check_includes.py, on small trees."""

import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize(
    ("file", "header", "fault"),
    [
        ("apps/cli/run.cpp", '"engine/engine.h"', None),
        ("src/llm/model.h", "<fmt/format.h>", None),
        ("apps/server/call.h", '"llm/model.h"', "server may not include llm/model.h"),
        ("src/capi/chat.cpp", "<text/tools.h>", "capi may not include text/tools.h"),
        ("src/llm/draft/mtp.cpp", '"formats/mnn/importer.h"', "llm may not include formats/"),
        ("src/llm/model.cpp", '"llm/../load/source.h"', "llm may not include llm/../load/"),
        ("src/audio/wave.h", "<vector>", "its folder is not among the layers"),
    ],
)
def test_only_lower_layers_may_be_included(tmp_path, file, header, fault):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {header}\n")
    command = [sys.executable, ROOT / "scripts/check_includes.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == (1 if fault else 0)
    assert done.stderr.startswith(f"{file}:1: {fault}") if fault else not done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "#include <unistd.h>",
        "#include <sys/stat.h>",
        "#include <csignal>",
        '#include "base/os/windows/win32.h"',
        "#ifdef _WIN32",
        "#elif defined(__aarch64__) && defined(__APPLE__)",
        'const char* key = std::getenv("KEY");',
        "take(path.native());",
        "take(fs::read_symlink(path));",
    ],
)
def test_only_a_systems_folder_may_know_the_system(tmp_path, line):
    files = ["apps/cli/run.cpp", "src/base/os/file.h", "src/base/os/posix/file.cpp"]
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).write_text(f"#if defined(__x86_64__)\n{line}\n")
    command = [sys.executable, ROOT / "scripts/check_includes.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert [file for file in files if f"{file}:2:" in done.stderr] == files[:2]
    assert done.returncode == 1
    assert ":1:" not in done.stderr
