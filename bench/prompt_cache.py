"""Times the first token of a long prompt in a new process, with and without `--prompt-cache`.

    python bench/prompt_cache.py BUNDLE --threads 2 [--tokens 2000] [--rounds 5]

A time runs from the start of the process to its answer of one token. The stored state is in the
system's file cache. "Another ending" has 16 new tokens after the stored ones.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from concurrency import ROOT
from programs import run_json

NEW_TOKENS = 16


def first_token_seconds(command: list[object], ids: list[int], *flags: object) -> float:
    words = [*map(str, [*command, *flags]), "--json", "--prompt-ids", ",".join(map(str, ids))]
    start = time.perf_counter()
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        answer = process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.communicate()
    if process.returncode != 0 or not answer:
        sys.exit(f"{words[0]} failed with exit code {process.returncode}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--minnow", type=Path, default=ROOT / "build/release/bin/minnow")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    command = [
        options.minnow,
        "run",
        options.bundle,
        "--threads",
        options.threads,
        "--max-tokens",
        1,
    ]
    run_json([*command, "Hi"])  # It packs the weights.
    draw = random.Random(1)
    ids = draw.choices(range(256), k=options.tokens)
    times: dict[str, list[float]] = {"No cache": [], "Cached": [], "Another ending": []}
    with tempfile.TemporaryDirectory() as folder:
        cache = ["--prompt-cache", folder]
        print(f"{'Storing':16}{first_token_seconds(command, ids, *cache):7.2f} s")
        for _ in range(options.rounds):
            longer = ids + draw.choices(range(256), k=NEW_TOKENS)
            times["No cache"].append(first_token_seconds(command, ids))
            times["Cached"].append(first_token_seconds(command, ids, *cache))
            times["Another ending"].append(first_token_seconds(command, longer, *cache))
    plain = statistics.median(times["No cache"])
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name:16}{median:7.2f} s {plain / median:6.1f} times")


if __name__ == "__main__":
    main()
