"""Checks that each folder includes only the layers below it, as docs/architecture.md lists them."""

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


def faults(root: Path) -> Iterator[str]:
    for top in (root / "src", root / "apps"):
        for path in sorted([*top.rglob("*.h"), *top.rglob("*.cpp")]):
            layer = layer_of(path.relative_to(top).as_posix())
            found = faults_in(path, layer) if layer else ["1: its folder is not among the layers"]
            yield from (f"{path.relative_to(root)}:{fault}" for fault in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the checkout")
    if found := list(faults(parser.parse_args().root)):
        sys.exit("\n".join([*found, "The layers are in scripts/check_includes.py."]))


if __name__ == "__main__":
    main()
