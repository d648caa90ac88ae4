"""Drives the benchmark programs of llama.cpp and MNN, which the user has built."""

import argparse
import json
import re
import sys
from pathlib import Path

from figures import Figures
from programs import run_text


def time_llama_cpp(gguf: Path, options: argparse.Namespace) -> Figures:
    """Its decoding starts from an empty context, which slightly favours it."""
    command = [options.llama_bench, "-m", gguf, "-t", options.threads, "-ngl", 0]
    command += ["-p", options.p, "-n", options.n, "-r", 1, "-o", "json"]
    return {
        "prefill_tok_s" if test["n_prompt"] else "decode_tok_s": test["avg_ts"]
        for test in json.loads(run_text(command))
    }


def time_mnn(bundle: Path, options: argparse.Namespace, scratch: Path) -> Figures:
    """It leaves files in its working folder, and prints both speeds in one cell of a table."""
    command = [options.mnn_bench, "-m", bundle / "config.json", "-t", options.threads]
    command += ["-p", options.p, "-n", options.n, "-rep", 1, "-kv", "true"]
    output = run_text(command, cwd=scratch)
    speeds = re.search(r"([\d.]+) ± [\d.]+<br>([\d.]+) ± ", output)
    if not speeds:
        sys.exit(f"{options.mnn_bench} printed no speeds:\n{output}")
    return {"prefill_tok_s": float(speeds[1]), "decode_tok_s": float(speeds[2])}
