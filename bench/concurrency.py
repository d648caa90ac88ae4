"""Measures how the total decoding speed of `minnow serve` grows with concurrent chats.

    python bench/concurrency.py BUNDLE --threads 2 [--chats 1 4] [--tokens 32] [--rounds 3]

Each chat has a prompt of its own, and nothing is drafted. The clock runs at the clients, from the
moment when the last chat gets its first token until the first chat ends.
"""

import argparse
import http.client
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from programs import serving
from rate_table import print_rates

ROOT = Path(__file__).resolve().parents[1]
PRINTING_TOKEN = 70  # An ordinary token in any vocabulary, so that each step sends an event.


def token_times(address: str, chat: int, tokens: int) -> list[float]:
    body = {
        "messages": [{"role": "user", "content": f"Tell me about the number {chat}."}],
        "max_tokens": tokens,
        "temperature": 0,
        "logit_bias": {PRINTING_TOKEN: 100},
        "stream": True,
    }
    times = []
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        for line in connection.getresponse():
            if line.startswith(b"data: {"):
                delta = json.loads(line.removeprefix(b"data: "))["choices"][0]["delta"]
                if delta.get("content") or delta.get("reasoning_content"):
                    times.append(time.perf_counter())
    if len(times) != tokens:
        sys.exit(f"a chat streamed {len(times)} tokens instead of {tokens}")
    return times


def total_rate(address: str, chats: int, tokens: int) -> float:
    with ThreadPoolExecutor(chats) as threads:
        streams = list(threads.map(lambda chat: token_times(address, chat, tokens), range(chats)))
    start, end = max(times[0] for times in streams), min(times[-1] for times in streams)
    spans = [[moment for moment in times if start <= moment <= end] for times in streams]
    if min(map(len, spans)) < 2:
        sys.exit("the chats hardly overlapped; raise --tokens")
    return sum((len(span) - 1) / (span[-1] - span[0]) for span in spans)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--minnow", type=Path, default=ROOT / "build/release/bin/minnow")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--chats", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with serving(options.minnow, options.bundle, max(options.chats), options.threads) as address:
        for chat in range(max(options.chats)):  # Brings in the weights, and caches the prompts.
            token_times(address, chat, 1)
        print_rates(
            "Chats",
            options.chats,
            options.rounds,
            lambda chats: total_rate(address, chats, options.tokens),
        )


if __name__ == "__main__":
    main()
