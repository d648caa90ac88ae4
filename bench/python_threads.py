"""Measures how the total decoding speed of one minnow.Model grows with the threads that share it.

    python bench/python_threads.py BUNDLE --threads 2 [--callers 1 4] [--tokens 64] [--rounds 3]

It needs the Python package: `pip install .`. Each caller has a prompt of its own, which is cached
beforehand, and nothing is drafted. The clock runs from the first call to the last reply.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import minnow
from rate_table import print_rates


def total_rate(model: minnow.Model, callers: int, tokens: int) -> float:
    def generate(caller: int) -> int:
        prompt = f"Tell me about the number {caller}."
        return len(model.chat(prompt, max_tokens=tokens, temperature=0, ignore_eos=True).ids)

    with ThreadPoolExecutor(callers) as threads:
        start = time.perf_counter()
        generated = sum(threads.map(generate, range(callers)))
        return generated / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--threads", type=int, help="of the model")
    parser.add_argument("--callers", type=int, nargs="+", default=[1, 4], help="Python's threads")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    model = minnow.Model(options.bundle, threads=options.threads, draft="off")
    total_rate(model, max(options.callers), 1)  # Brings in the weights, and caches the prompts.
    print_rates(
        "Python threads",
        options.callers,
        options.rounds,
        lambda callers: total_rate(model, callers, options.tokens),
    )


if __name__ == "__main__":
    main()
