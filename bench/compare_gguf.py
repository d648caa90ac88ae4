"""Compares Minnow with llama.cpp and ik_llama.cpp on the very same GGUF files, alternating.

    python bench/compare_gguf.py FILE.gguf... --llama-bench PROGRAM --ik-bench PROGRAM

Nothing is drafted. It prints each engine's median and range, and Minnow's ratio to the faster peer.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from compare import ROOT, existing, positive
from figures import Figures
from native_peers import time_ik_llama, time_llama_cpp
from programs import run_json

MEASURES = {"prefill_tok_s": "Prefill", "decode_tok_s": "Decoding"}

Timer = Callable[[Path, argparse.Namespace], Figures]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("files", metavar="FILE", type=existing, nargs="+", help="a GGUF file")
    add("--llama-bench", type=existing, metavar="PROGRAM", help="llama.cpp's llama-bench")
    add("--ik-bench", type=existing, metavar="PROGRAM", help="ik_llama.cpp's llama-bench")
    add("--minnow", type=existing, default=str(ROOT / "build/release/bin/minnow"))
    add("--threads", type=positive, default=2, help="for every engine (default: 2)")
    add("-p", type=positive, default=256, help="tokens of prompt (default: 256)")
    add("-n", type=positive, default=32, help="tokens decoded after it (default: 32)")
    add("--rounds", type=positive, default=3, help="turns that each engine takes (default: 3)")
    options = parser.parse_args()
    if not options.llama_bench and not options.ik_bench:
        parser.error("give --llama-bench, --ik-bench or both")
    return options


def time_minnow(file: Path, options: argparse.Namespace) -> Figures:
    command = [options.minnow, "bench", file, "-p", options.p, "-n", options.n, "--repeat", 1]
    result = run_json([*command, "--threads", options.threads])
    return {measure: result[measure] for measure in MEASURES}


def compare(file: Path, timers: dict[str, Timer], options: argparse.Namespace) -> None:
    samples: dict[str, list[Figures]] = {engine: [] for engine in timers}
    # A home with no tuned profile, which takes the packed weights away with it.
    with tempfile.TemporaryDirectory(prefix="minnow-compare-") as home:
        os.environ["MINNOW_HOME"] = home
        run_json([options.minnow, "bench", file, "-p", 1, "-n", 0, "--repeat", 1])
        for _ in range(options.rounds):
            for engine, timer in timers.items():
                samples[engine].append(timer(file, options))
    for measure, name in MEASURES.items():
        rates = [[figures[measure] for figures in samples[engine]] for engine in timers]
        cells = [f"{statistics.median(r):.1f} ({min(r):.1f} to {max(r):.1f})" for r in rates]
        ours, *theirs = map(statistics.median, rates)
        print(f"| {file.name} | {name} | {' | '.join(cells)} | {ours / max(theirs):.2f} |")


def main() -> None:
    options = parse_options()
    timers: dict[str, Timer] = {"Minnow": time_minnow}
    if options.llama_bench:
        timers["llama.cpp"] = time_llama_cpp
    if options.ik_bench:
        timers["ik_llama.cpp"] = time_ik_llama
    print(f"| File | Tokens/s | {' | '.join(timers)} | Ratio |\n|{'---|' * (len(timers) + 3)}")
    for file in options.files:
        compare(file, timers, options)


if __name__ == "__main__":
    main()
