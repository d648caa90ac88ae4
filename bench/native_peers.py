"""Drives the benchmark programs of llama.cpp, ik_llama.cpp and MNN, which the user has built."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from figures import KL_TOKENS, KL_WINDOW, Figures
from programs import run_text


def run_llama_bench(program: Path, gguf: Path, threads: int, *flags: Any) -> Any:
    command = [program, "-m", gguf, "-t", threads, "-ngl", 0, "-r", 1, "-o", "json"]
    return json.loads(run_text([*command, *flags]))


def time_llama_cpp(gguf: Path, options: argparse.Namespace) -> Figures:
    """Its decoding starts from an empty context, which slightly favours it."""
    sizes = ["-p", options.p, "-n", options.n]
    return {
        "prefill_tok_s" if test["n_prompt"] else "decode_tok_s": test["avg_ts"]
        for test in run_llama_bench(options.llama_bench, gguf, options.threads, *sizes)
    }


def time_ik_llama(gguf: Path, options: argparse.Namespace) -> Figures:
    """It repacks the weights as it loads them, and decodes after the prompt, as Minnow does."""
    flags = ["-rtr", 1, "-p", options.p, "-n", 0, "-gp", f"{options.p},{options.n}"]
    return {
        "decode_tok_s" if test["n_gen"] else "prefill_tok_s": test["avg_ts"]
        for test in run_llama_bench(options.ik_bench, gguf, options.threads, *flags)
    }


def gguf_divergences(ggufs: list[Path], options: argparse.Namespace, scratch: Path) -> Figures:
    """The mean KL of each file from the unquantised one, by the files' stems.

    It uses the llama-perplexity beside a peer's benchmark, which scores the second half of each
    window.
    """
    program = (options.llama_bench or options.ik_bench).with_name("llama-perplexity")
    command = [program, "-t", options.threads, "-f", options.kl_text, "-c", KL_WINDOW]
    command += ["--chunks", KL_TOKENS // KL_WINDOW, "--kl-divergence-base", scratch / "logits"]
    run_text([*command, "-m", options.exact_gguf])
    divergences = {}
    for gguf in ggufs:
        output = run_text([*command, "-m", gguf, "--kl-divergence"])
        mean = re.search(r"Mean\s+KLD:\s+([\d.]+)", output)
        if not mean:
            sys.exit(f"{program} printed no KL:\n{output}")
        divergences[gguf.stem] = float(mean[1])
    return divergences


def time_mnn(bundle: Path, options: argparse.Namespace, scratch: Path) -> Figures:
    """It leaves files in its working folder, and prints both speeds in one cell of a table."""
    command = [options.mnn_bench, "-m", bundle / "config.json", "-t", options.threads]
    command += ["-p", options.p, "-n", options.n, "-rep", 1, "-kv", "true"]
    output = run_text(command, cwd=scratch)
    speeds = re.search(r"([\d.]+) ± [\d.]+<br>([\d.]+) ± ", output)
    if not speeds:
        sys.exit(f"{options.mnn_bench} printed no speeds:\n{output}")
    return {"prefill_tok_s": float(speeds[1]), "decode_tok_s": float(speeds[2])}
