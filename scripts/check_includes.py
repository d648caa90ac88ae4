"""Checks that each folder includes only the layers below it, as docs/architecture.md lists them,
and that only the systems' folders in src/base/os know which system they are on."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each layer may include, besides itself and base. A layer names only those before it.
LAYERS = {
    "base": "",
    "graph": "",
    "kernels": "",
    "text": "",
    "image": "",
    "hub": "",
    "formats/gguf": "graph",
    "formats/mnn": "graph",
    "formats/safetensors": "graph",
    "compile": "graph",
    "runtime": "graph compile",
    "backends/cpu": "graph compile runtime kernels",
    "backends/gpu": "graph compile runtime backends/cpu",
    "backends/opencl": "backends/gpu",
    "backends/vulkan": "backends/gpu",
    "llm": "graph compile runtime text image",
    "vision": "graph compile runtime text image llm",
    "embed": "graph compile runtime text",
    "load": "graph compile runtime text formats/gguf formats/mnn formats/safetensors llm vision "
    "embed",
    "diffusion": "graph compile runtime text image vision formats/mnn formats/safetensors",
    "convert": "graph runtime kernels text formats/mnn backends/cpu llm vision load diffusion",
    "tune": "llm",
    "engine": "runtime text image hub backends/cpu backends/gpu backends/opencl backends/vulkan "
    "llm embed load diffusion convert tune",
    "capi": "engine",
    "server": "engine",
    "cli": "engine server",
}
GENERATED = {"kernels.inc"}  # The build writes these beside the target that includes them.
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')

SYSTEM_FOLDER = re.compile(r"base/os/(posix|linux|macos|windows)/")
# The standard library's headers have no ending. These are the others that every system has.
PORTABLE_HEADER = re.compile(
    r"(?!csignal)\w+|(asio|boost|CL|CLI|curl|flatbuffers|fmt|mbedtls|minnow|nlohmann|openssl|vips"
    r"|vulkan|webp)/.*|(arm_neon|cpuid|histedit|immintrin|jpeglib|lcms2|pcre2|png|sodium|turbojpeg"
    r"|utf8proc)\.h"
)
SYSTEM_TEST = re.compile(
    r"\s*#\s*(el)?if.*\b(_WIN\d+|_MSC_VER|__has_include"
    r"|__(linux|unix|APPLE|MACH|ANDROID|BIONIC|GLIBC|MINGW\d+)(__)?)\b"
)
# What compiles on Linux with no system header, and is missing or wrong elsewhere.
UNPORTABLE = {
    r"\bgetenv\(": "environment()",
    r'environment\("HOME"\)': "os::home_folder()",
    r"\b(fopen|std::rename)\(": "base/files.h",
    r"\.native\(\)": "string()",
    r"\b(gmtime|localtime)_r\(": "os::format_time()",
    r"\bmemmem\(": "find_in_linear_time()",
    r"\bM_(PI|SQRT1_2|SQRT2|LN2)\b": "<numbers>",
    r"\b(fs|filesystem)::(copy\w*|create_directory\w*|current_path|proximate|read_symlink|relative"
    r"|remove_all|rename|resize_file)\(": "base/files.h, or add it to windows/std_filesystem.cpp",
}


def layer_of(name: str) -> str | None:
    return next((layer for layer in LAYERS if name.startswith(f"{layer}/")), None)


def faults_in(path: Path, layer: str) -> Iterator[str]:
    allowed = {layer, "base", *LAYERS[layer].split()}
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not (found := INCLUDE.match(line)):
            continue
        bracket, name = found.groups()
        target = layer_of(name)
        is_foreign = name in GENERATED or (bracket == "<" and target is None)
        if not is_foreign and (target not in allowed or ".." in name):
            yield f"{number}: {layer} may not include {name}"


def system_faults_in(path: Path) -> Iterator[str]:
    # A raw string may hold any program's text.
    text = re.sub(
        r'R"(\w*)\(.*?\)\1"',
        lambda raw: "\n" * raw[0].count("\n"),
        path.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    for number, line in enumerate(text.splitlines(), 1):
        if found := INCLUDE.match(line):
            bracket, name = found.groups()
            is_foreign = bracket == "<" and layer_of(name) is None
            if SYSTEM_FOLDER.match(name) or (is_foreign and not PORTABLE_HEADER.fullmatch(name)):
                yield f"{number}: {name} is not on every system; go through base/os"
        if SYSTEM_TEST.match(line):
            yield f"{number}: this tests for a system; go through base/os"
        for pattern, instead in UNPORTABLE.items():
            if found := re.search(pattern, line.partition("//")[0]):
                yield f"{number}: {found[0]} is not portable; use {instead}"


def faults(root: Path) -> Iterator[str]:
    for top in (root / "src", root / "apps"):
        for path in sorted([*top.rglob("*.h"), *top.rglob("*.cpp")]):
            name = path.relative_to(top).as_posix()
            layer = layer_of(name)
            found = (
                [*faults_in(path, layer)] if layer else ["1: its folder is not among the layers"]
            )
            if not SYSTEM_FOLDER.match(name):
                found += system_faults_in(path)
            yield from (f"{path.relative_to(root)}:{fault}" for fault in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the checkout")
    if found := list(faults(parser.parse_args().root)):
        sys.exit("\n".join([*found, "The rules are in scripts/check_includes.py."]))


if __name__ == "__main__":
    main()
