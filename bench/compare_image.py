"""Times an image bundle in `minnow image` and in the `qwen-image-mnn` command, alternating."""

import argparse
import itertools
import os
import re
import statistics
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
from figures import MINNOW, Figures, Result, Samples
from PIL import Image
from programs import run_json

PROMPT = "a red panda riding a blue bicycle"
STEPS = 3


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


def compare_image(bundle: Path, options: argparse.Namespace, scratch: Path) -> Result:
    """Each run of the peer, which is slow, lies between two of Minnow's."""
    program, peer = options.bin / "minnow", f"qwen-image-mnn {metadata.version('qwen-image-mnn')}"
    flags = [PROMPT, "--model-dir", str(bundle), "--threads", str(options.threads)]
    flags += ["--size", str(options.size), "--steps", str(STEPS)]
    our_picture, their_picture = scratch / "minnow.png", scratch / "peer.png"
    our_flags = [*flags, "--out", str(our_picture)]
    run_minnow(program, [*our_flags, "--size", "32"])  # Brings the files into memory.
    samples = Samples()
    samples.add(MINNOW, run_minnow(program, our_flags))
    for _ in range(max(1, options.rounds - 1)):
        samples.add(peer, run_peer([*flags, "--out", str(their_picture)]))
        samples.add(MINNOW, run_minnow(program, our_flags))
    ours = samples.medians(MINNOW)
    remark = (
        f"At {options.size} px the first step costs {ours['first_step_s'] / ours['step_s']:.2f} "
        f"later steps, and the two pictures agree to {psnr(our_picture, their_picture):.1f} dB."
    )
    return Result(bundle.name, samples, [remark])
