"""Times a chat model and an image model on each GPU back end that has a real device.

    python bench/gpu.py BUILD_FOLDER LLAMA SLICE

LLAMA is a 4-bit bundle of Llama-3.2-3B's shape, and SLICE an int4 image bundle of two blocks. Each
back end is timed with the variants that its trials choose, and then with the plain kernels.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from programs import run_json

PLAIN = "gemv-256x32x2"


def time_backend(options: argparse.Namespace, backend: str, env: dict[str, str]) -> list[str]:
    minnow = options.build / "bin" / "minnow"
    chat = [minnow, "bench", options.llama, "--backend", backend, "--repeat", options.repeat]
    rates = run_json([*chat, "-p", options.prompt, "-n", options.tokens], env)
    image = [minnow, "image", "a red panda", "--model", options.slice, "--backend", backend]
    image += ["--size", options.size, "--steps", 4, "--out", Path(env["MINNOW_HOME"]) / "out.png"]
    first, *later = run_json([*image, "--quiet"], env)["stats"]["step_s"]
    return [
        f"{rates['prefill_tok_s']:,.0f}",
        f"{rates['decode_tok_s']:,.0f}",
        f"{first:.3f}",
        f"{statistics.median(later):.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("build", "llama", "slice"):
        parser.add_argument(name, type=Path)
    for name, default in {"prompt": 512, "tokens": 64, "repeat": 5, "size": 512}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--software", action="store_true", help="take emulated devices too")
    options = parser.parse_args()

    kinds = {"discrete", "integrated", *(["software"] if options.software else [])}
    found = run_json([options.build / "bin" / "minnow", "devices"])["devices"]
    devices = [device for device in found if device["selected"] and device["kind"] in kinds]
    if not devices:
        sys.exit("there is no GPU; see `minnow devices`")
    print("| Device | Kernels | Prefill, tokens/s | Decode, tokens/s | First step, s | Later, s |")
    print("|---|---|---:|---:|---:|---:|")
    for device in devices:
        # A new home makes the trials run again.
        with tempfile.TemporaryDirectory() as home:
            for named in ("", PLAIN):
                env = {**os.environ, "MINNOW_HOME": home, "MINNOW_GPU_VARIANTS": named}
                figures = time_backend(options, device["backend"], env)
                chosen = next(Path(home).glob("gpu/*/variants")).read_text().splitlines()[-1]
                cells = [f"{device['name']}, {device['backend']}", named or chosen, *figures]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
