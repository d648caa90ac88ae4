"""Compares a mixture of experts with a dense model whose tokens read as many bytes.

    build/venv/bin/python bench/experts.py [--threads 2]

It needs the programs that ./test builds. It generates both models, with random weights, in a
temporary folder: about 4.5 GB with the packed copies. The default is six layers of the shape of
Qwen3-30B-A3B, since a much smaller dense model would stay in the processor's cache.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from programs import run_json, run_text

ROOT = Path(__file__).resolve().parents[1]


def generate(options: argparse.Namespace, folder: Path) -> dict[str, Path]:
    """The two models share all but their MLPs."""
    shape = {"family": "qwen3", "width": options.width, "layers": options.layers, "fast": True}
    shape |= {"heads": options.width // 128, "kv_heads": 2, "head_size": 128}
    run_text([options.programs / "make_tiny_model", "bundle", folder / "base", json.dumps(shape)])
    models = {}
    for name, count in (("Dense", 0), (f"{options.experts} experts", options.experts)):
        models[name] = shutil.copytree(folder / "base", folder / str(count))
        editor = [sys.executable, ROOT / "tests" / "python" / "mnn_layers.py"]
        run_text([*editor, models[name], count, options.chosen, options.inner])
    return models


def compare(options: argparse.Namespace, models: dict[str, Path], home: Path) -> None:
    """Alternates the models. A first round packs their weights, and is not counted."""
    minnow = options.programs / "minnow"
    env = {**os.environ, "MINNOW_HOME": str(home)}
    flags = ["-p", options.prompt_tokens, "-n", options.tokens, "--repeat", 3, "--quiet"]
    flags += ["--threads", options.threads] if options.threads else []
    runs: dict[str, list[Any]] = {name: [] for name in models}
    for _ in range(options.rounds + 1):
        for name, model in models.items():
            runs[name].append(run_json([minnow, "bench", model, *flags], env))

    print("| Model | Weights, MB | Read by a token, MB | Load, s | Prefill | Decode | Of dense |")
    print("|---|---|---|---|---|---|---|")
    for name, (_, *counted) in runs.items():
        memory = run_json([minnow, "show", models[name]], env)["memory"]
        load, prefill, decode = (
            statistics.median(run[key] for run in counted)
            for key in ("load_s", "prefill_tok_s", "decode_tok_s")
        )
        pairs = zip(counted, runs["Dense"][1:], strict=True)
        shares = [run["decode_tok_s"] / dense["decode_tok_s"] for run, dense in pairs]
        print(
            f"| {name} | {memory['weight_bytes'] / 1e6:.0f} "
            f"| {memory['active_weight_bytes'] / 1e6:.1f} | {load:.2f} | {prefill:.0f} "
            f"| {decode:.1f} | {statistics.median(shares):.2f} "
            f"({min(shares):.2f} to {max(shares):.2f}) |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    sizes = {"experts": 128, "chosen": 8, "width": 2048, "inner": 768, "layers": 6}
    for name, default in (sizes | {"prompt-tokens": 128, "tokens": 64, "rounds": 5}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--programs", type=Path, default=ROOT / "build" / "release" / "bin")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(options, generate(options, Path(folder)), Path(folder) / "home")


if __name__ == "__main__":
    main()
