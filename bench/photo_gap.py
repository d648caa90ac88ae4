"""Measures how long a stream of `minnow serve` waits while another client's photo is encoded.

    python bench/photo_gap.py BUNDLE --threads 2 [--size 1024 768] [--rounds 3]

A gap is the time between two of the stream's tokens, at the client. The photo is encoded first, and
then its rows are read like any prompt's, in passes that the stream shares; the server's count of
prefilled tokens tells the two apart.
"""

import argparse
import base64
import http.client
import io
import json
import re
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

from concurrency import PRINTING_TOKEN, ROOT
from PIL import Image
from programs import serving

USUAL_GAPS = 16


def fetch(address: str, path: str, body: object = None) -> str:
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        response = connection.getresponse()
        text = response.read().decode()
    if response.status != 200:
        sys.exit(f"{path}: {text}")
    return text


def prefilled_tokens(address: str) -> int:
    counts = re.findall(r"^\w*prefilled_tokens\S* (\d+)$", fetch(address, "/metrics"), re.MULTILINE)
    return sum(map(int, counts))


def ask_about_photo(address: str, size: list[int], shade: int) -> float:
    """Returns the seconds until the first token. Each shade is new to the server's caches."""
    file = io.BytesIO()
    Image.new("RGB", (size[0], size[1]), (shade, 90, 160)).save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    start = time.perf_counter()
    fetch(address, "/v1/chat/completions", {"messages": messages, "max_tokens": 1})
    return time.perf_counter() - start


def stream_gaps(connection: http.client.HTTPConnection) -> Iterator[float]:
    body = {
        "messages": [{"role": "user", "content": "Tell me a long story."}],
        "max_tokens": 1 << 20,
        "temperature": 0,
        "logit_bias": {PRINTING_TOKEN: 100},
        "chat_template_kwargs": {"enable_thinking": False},
        "stream": True,
    }
    connection.request("POST", "/v1/chat/completions", json.dumps(body))
    previous = None
    for line in connection.getresponse():
        if line.startswith(b"data: {") and json.loads(line[6:])["choices"][0]["delta"].get(
            "content"
        ):
            now = time.perf_counter()
            if previous is not None:
                yield now - previous
            previous = now
    sys.exit("the stream ended before the photo was answered")


def measure(address: str, size: list[int], shade: int) -> list[float]:
    """The usual gap, the longest in each phase, and the photo's time to its first token."""
    with closing(http.client.HTTPConnection(address)) as connection, ThreadPoolExecutor() as other:
        gaps = stream_gaps(connection)
        usual = statistics.median(islice(gaps, USUAL_GAPS))
        before = prefilled_tokens(address)
        answer = other.submit(ask_about_photo, address, size, shade)
        encoding = []
        while prefilled_tokens(address) == before and not answer.done():
            encoding.append(next(gaps))
        # A pass is counted just after its token is sent, so the last two gaps may be of reading.
        encoding, reading = encoding[:-2], encoding[-2:]
        while not answer.done():
            reading.append(next(gaps))
        seconds = answer.result()
    if not encoding:
        sys.exit("the stream hardly advanced during the encoding; raise --size if that was brief")
    return [usual, max(encoding), max(reading), seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--minnow", type=Path, default=ROOT / "build/release/bin/minnow")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--size", type=int, nargs=2, default=[1024, 768])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with serving(options.minnow, options.bundle, 2, options.threads) as address:
        ask_about_photo(address, [64, 64], 0)  # Brings in the weights of both graphs.
        print(
            f"Alone, the photo is answered in {ask_about_photo(address, options.size, 1):.1f} s.\n"
        )
        print("| Usual gap, ms | Longest in encoding | Ratio | Longest in reading | Photo, s |")
        print("|---|---|---|---|---|")
        for shade in range(2, 2 + options.rounds):
            usual, encoding, reading, seconds = measure(address, options.size, shade)
            gaps = f"{usual * 1e3:.0f} | {encoding * 1e3:.0f} | {encoding / usual:.1f}"
            print(f"| {gaps} | {reading * 1e3:.0f} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
