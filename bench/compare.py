"""Compares Minnow with its peers on the same models and threads, alternating between them.

    python bench/compare.py MODEL... [--release PROGRAM] [--ik-bench PROGRAM] [--page FILE]

A MODEL is a bundle's folder. A chat bundle is compared with the `mnn` wheel, and an image bundle
with `qwen-image-mnn`. GGUF files that follow a chat bundle are the same model for llama.cpp and
ik_llama.cpp. MINNOW_ISA chooses Minnow's kernels.

It needs Linux, a built Minnow, and the packages of scripts/requirements/test.txt.
"""

import argparse
import json
import tempfile
from pathlib import Path

from compare_chat import compare_chat
from compare_image import compare_image
from figures import Result
from programs import measure_machine
from report import chart, markdown, update_page, write_whole

ROOT = Path(__file__).resolve().parents[1]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def is_image_bundle(folder: Path) -> bool:
    return any(folder.glob("dit*.mnn"))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", metavar="MODEL", type=existing, nargs="+", help="a bundle, or a GGUF file of it")
    add("--threads", type=positive, default=2, help="for every engine (default: 2)")
    add("-p", type=positive, default=256, help="tokens of prompt (default: 256)")
    add("-n", type=positive, default=32, help="tokens decoded after it (default: 32)")
    add("--long", type=positive, metavar="N", help="also time Minnow with a prompt of N tokens")
    add("--size", type=positive, default=512, help="each side of a render (default: 512)")
    add("--rounds", type=positive, default=3, help="turns that Minnow takes (default: 3)")
    add("--llama-bench", type=existing, metavar="PROGRAM", help="llama.cpp's llama-bench")
    add("--ik-bench", type=existing, metavar="PROGRAM", help="ik_llama.cpp's llama-bench")
    add("--release", type=existing, metavar="PROGRAM", help="the minnow of the last release")
    add("--kl-text", type=existing, metavar="FILE", help="quote each engine's KL on this text")
    add("--checkpoint", type=existing, metavar="DIR", help="for KL; else the bundle's own weights")
    add("--exact-gguf", type=existing, metavar="FILE", help="unquantised, for the GGUF files' KL")
    add("--mnn-bench", type=existing, metavar="PROGRAM", help="MNN's llm_bench")
    add("--page", type=Path, metavar="FILE", help="put the tables and a chart in this page")
    add("--json", type=Path, metavar="FILE", help="write every sample here")
    add("--bin", type=Path, default=ROOT / "build/release/bin", help="Minnow's programs")
    options = parser.parse_args()
    for program in ["minnow", "minnow-machine"]:
        if not (options.bin / program).is_file():
            parser.error(f"{options.bin / program} is missing; ./test builds it")
    for output in filter(None, [options.page, options.json]):
        if not output.parent.is_dir():
            parser.error(f"the folder of {output} does not exist")

    reads_gguf = options.llama_bench or options.ik_bench
    options.bundles = []  # Each with its GGUF files.
    for model in options.models:
        if model.is_dir():
            options.bundles.append((model, []))
        elif model.suffix == ".gguf" and options.bundles and reads_gguf:
            options.bundles[-1][1].append(model)
        else:
            parser.error(
                f"{model} must be a folder, or a .gguf after one, with --llama-bench or --ik-bench"
            )
    return options


def compare(bundle: Path, ggufs: list[Path], options: argparse.Namespace) -> Result:
    with tempfile.TemporaryDirectory(prefix="minnow-compare-") as scratch:
        if is_image_bundle(bundle):
            return compare_image(bundle, options, Path(scratch))
        return compare_chat(bundle, ggufs, options, Path(scratch))


def main() -> None:
    options = parse_options()
    machine = measure_machine(options.bin, options.threads)
    results = [compare(bundle, ggufs, options) for bundle, ggufs in options.bundles]
    table = markdown(machine, results, options)
    print(table)
    if options.json:
        samples = {result.model: result.samples.values for result in results}
        record = json.dumps({"version": 1, "machine": machine, "samples": samples}, indent=2)
        write_whole(options.json, f"{record}\n".encode())
    if options.page:
        update_page(options.page, machine["isa"], table, chart(machine, results))


if __name__ == "__main__":
    main()
