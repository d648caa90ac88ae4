"""Compares two Minnow programs at decoding after a long prompt, in alternating rounds.

    python bench/long_chat.py BUNDLE --against OLD_MINNOW --threads 2 [--tokens 4096] [--rounds 5]

Each serves the bundle without drafts, and reads the prompt once. The clock runs at the client, from
a reply's first token to its last.
"""

import argparse
import http.client
import json
import random
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

from concurrency import PRINTING_TOKEN, ROOT
from programs import serving

REPLY_TOKENS = 48


def decoding_rate(address: str, prompt: list[int]) -> float:
    body = {"prompt": prompt, "max_tokens": REPLY_TOKENS, "temperature": 0, "stream": True}
    body["logit_bias"] = {PRINTING_TOKEN: 100}
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(body))
        events = (line for line in connection.getresponse() if line.startswith(b"data: {"))
        times = [time.perf_counter() for _ in events]
    if len(times) < REPLY_TOKENS:
        sys.exit(f"a reply streamed {len(times)} events for {REPLY_TOKENS} tokens")
    return (REPLY_TOKENS - 1) / (times[REPLY_TOKENS - 1] - times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--minnow", type=Path, default=ROOT / "build/release/bin/minnow")
    parser.add_argument("--against", type=Path, required=True, help="another Minnow program")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    prompt = random.Random(1).choices(range(20, 256), k=options.tokens)
    with (
        serving(options.minnow, options.bundle, 1, options.threads) as ours,
        serving(options.against, options.bundle, 1, options.threads) as theirs,
    ):
        # The first round reads the prompt.
        rounds = [
            (decoding_rate(ours, prompt), decoding_rate(theirs, prompt))
            for _ in range(options.rounds + 1)
        ][1:]
    new, old = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    print(f"{new:.1f} tokens/s against {old:.1f}: {new / old:.2f} times as fast")


if __name__ == "__main__":
    main()
