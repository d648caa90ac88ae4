"""Compares `minnow image` with the `qwen-image-mnn` command, alternating between them in one run.

    python bench/compare_image.py BUNDLE... --threads 2 [--size 512] [--json FILE]

It needs Linux, a built Minnow, and the packages qwen-image-mnn, numpy and pillow.
"""

import argparse
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from programs import run_json

PROMPT = "a red panda riding a blue bicycle"
MEASURES = {
    "step_s": "A later step, s",
    "first_done_s": "Start to the end of the first step, s",
    "peak_rss_mb": "Peak memory, MB",
}

Figures = dict[str, float]


def run_minnow(program: Path, flags: list[str]) -> Figures:
    stats = run_json([program, "image", *flags, "--quiet"])["stats"]
    first, *later = stats["step_s"]
    return {
        "step_s": statistics.median(later),
        "first_step_s": first,
        "first_done_s": stats["load_s"] + stats["encode_s"] + first,
        "peak_rss_mb": stats["peak_rss_mb"],
    }


def run_peer(flags: list[str]) -> Figures:
    """Its times come from its own counter, which has tenths of a second."""
    command = [sys.executable, "-m", "qwen_image_mnn.cli", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"qwen-image-mnn failed with exit code {os.waitstatus_to_exitcode(status)}")
    ends = [float(seconds) for seconds in re.findall(r"step \d+/\d+ +([\d.]+)s", output)]
    return {
        "step_s": statistics.median(b - a for a, b in itertools.pairwise(ends)),
        "first_done_s": ends[0],
        "peak_rss_mb": usage.ru_maxrss * 1024 / 1e6,
    }


def psnr(first: Path, second: Path) -> float:
    difference = np.asarray(Image.open(first), float) - np.asarray(Image.open(second), float)
    return float(10 * np.log10(255**2 / max(float(np.mean(difference**2)), 1e-10)))


def medians(runs: list[Figures]) -> Figures:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def compare(bundle: Path, options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    flags = [PROMPT, "--model-dir", str(bundle), "--threads", str(options.threads)]
    flags += ["--size", str(options.size), "--steps", str(options.steps)]
    our_picture, their_picture = scratch / "minnow.png", scratch / "peer.png"
    our_flags = [*flags, "--out", str(our_picture)]
    run_minnow(options.program, [*our_flags, "--size", "32"])  # Brings the files into memory.
    ours, theirs = [run_minnow(options.program, our_flags)], []
    for _ in range(options.rounds):
        theirs.append(run_peer([*flags, "--out", str(their_picture)]))
        ours.append(run_minnow(options.program, our_flags))
        print(bundle.name, "minnow", ours[-1], "peer", theirs[-1], file=sys.stderr)
    return {
        "bundle": bundle.name,
        "isa": run_json([options.program, "show", bundle])["isa"],
        "minnow": medians(ours),
        "peer": medians(theirs),
        "psnr_db": psnr(our_picture, their_picture),
        "samples": {"minnow": ours, "peer": theirs},
    }


def markdown(report: dict[str, Any]) -> str:
    lines = [
        f"Threads: {report['threads']}. {report['size']} px, {report['steps']} steps. Medians; "
        f"runs of the peer: {report['rounds']}, each between two of Minnow's."
    ]
    for result in report["bundles"]:
        ours, theirs = result["minnow"], result["peer"]
        head = f"{result['bundle']} ({result['isa']}) | Minnow | qwen-image-mnn"
        lines += ["", f"| {head} {report['peer_version']} | Times better |", "|---|---:|---:|---:|"]
        for key, label in MEASURES.items():
            ratio = theirs[key] / ours[key]
            lines.append(f"| {label} | {ours[key]:.2f} | {theirs[key]:.1f} | {ratio:.2f} |")
        first = ours["first_step_s"] / ours["step_s"]
        lines.append(f"| The first step, in later steps | {first:.2f} | | |")
        lines.append(f"| PSNR against the peer's picture, dB | {result['psnr_db']:.1f} | | |")
    return "\n".join(lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    built = Path(__file__).resolve().parents[1] / "build/release/bin/minnow"
    add = parser.add_argument
    add("bundles", metavar="BUNDLE", type=Path, nargs="+", help="an image bundle's folder")
    add("--threads", type=int, default=2, help="for both engines (default: 2)")
    add("--size", type=int, default=512, help="each side in pixels (default: 512)")
    add("--steps", type=int, default=3, help="at least 2 (default: 3)")
    add("--rounds", type=int, default=1, help="runs of the peer (default: 1)")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    add("--program", type=Path, default=built, help="the minnow command")
    options = parser.parse_args()
    if options.steps < 2 or options.rounds < 1:
        parser.error("it takes at least 2 steps and 1 round")
    if not options.program.is_file():
        parser.error(f"{options.program} is missing; ./test builds it")
    return options


def main() -> None:
    options = parse_options()
    report = {"version": 1, "peer_version": metadata.version("qwen-image-mnn")}
    report |= {key: getattr(options, key) for key in ["threads", "size", "steps", "rounds"]}
    with tempfile.TemporaryDirectory(prefix="minnow-compare-") as scratch:
        report["bundles"] = [
            compare(bundle.resolve(), options, Path(scratch)) for bundle in options.bundles
        ]
    print(markdown(report))
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
