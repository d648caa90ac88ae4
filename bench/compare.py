"""Compares Minnow's speed and memory with the `mnn` wheel's, alternating between them in one run.

    python bench/compare.py BUNDLE... --threads 2 [--image] [--json FILE]

It needs Linux, a built Minnow, and the packages mnn, numpy and pillow.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from programs import run_json

HERE = Path(__file__).resolve().parent
SHORT_PROMPT = 16
IMAGE_SIDE = 416

Figures = dict[str, float]


class Measure(NamedTuple):
    key: str
    label: str
    decimals: int
    more_is_better: bool


MEASURES = [
    Measure("prefill_tok_s", "Prefill, tokens/s", 1, True),
    Measure("decode_tok_s", "Decode, tokens/s", 1, True),
    Measure(
        "first_token_s", f"Warm start to first token of a {SHORT_PROMPT}-token prompt, s", 2, False
    ),
    Measure("peak_rss_mb", "Peak memory, MB", 0, False),
    Measure("image_s", f"Encoding a {IMAGE_SIDE} x {IMAGE_SIDE} picture, s", 2, False),
]


def prompt_ids(count: int) -> list[int]:
    """Ordinary tokens that every vocabulary has."""
    return [10 + i % 200 for i in range(count)]


class Minnow:
    """Starts a fresh process for each figure, with a cache folder that holds only this bundle."""

    def __init__(self, options: argparse.Namespace, bundle: Path, home: Path) -> None:
        self.options = options
        self.bundle = bundle
        self.home = home

    def run(self, command: str, *flags: Any) -> Any:
        shared = ["--threads", self.options.threads, "--quiet"]
        words = [self.options.bin / "minnow", command, self.bundle, *shared, *flags]
        return run_json(words, {**os.environ, "MINNOW_HOME": str(self.home)})

    def first_token(self) -> Figures:
        ids = ",".join(map(str, prompt_ids(SHORT_PROMPT)))
        start = time.perf_counter()
        self.run("run", "--prompt-ids", ids, "--max-tokens", 1, "--temperature", 0)
        return {"first_token_s": time.perf_counter() - start}

    def text(self) -> Figures:
        result = self.run("bench", "-p", self.options.p, "-n", self.options.n, "--repeat", 1)
        return {measure.key: result[measure.key] for measure in MEASURES if measure.key in result}

    def image(self) -> Figures:
        result = self.run("bench", "-p", 0, "-n", 0, "--repeat", 1, "--image-size", IMAGE_SIDE)
        return {"image_s": result["image_s"]}

    def packed_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.home.rglob("*") if path.is_file())


class Peer:
    """The wheel, which loads slowly and so stays alive from round to round."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def ask(self, **request: Any) -> Figures:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"the mnn wheel stopped with exit code {self.process.wait()}")
        figures: Figures = json.loads(answer)
        return figures


@contextmanager
def start_peer(bundle: Path, threads: int) -> Iterator[Peer]:
    command = [sys.executable, str(HERE / "mnn_peer.py"), str(bundle / "config.json"), str(threads)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Peer(process)


class Samples:
    """Every figure measured, by engine and by key."""

    def __init__(self) -> None:
        self.values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, engine: str, figures: Figures) -> None:
        print(engine, {key: round(value, 2) for key, value in figures.items()}, file=sys.stderr)
        for key, value in figures.items():
            self.values[engine][key].append(value)

    def medians(self, engine: str) -> Figures:
        return {key: statistics.median(values) for key, values in self.values[engine].items()}


def measure_bandwidth(options: argparse.Namespace) -> Figures:
    machine = run_json([options.bin / "minnow-machine", "--threads", options.threads])
    return {"bandwidth_gb_s": machine["bandwidth_gb_s"]}


def measure_images(minnow: Minnow, peer: Peer, samples: Samples, picture: Path) -> None:
    Image.effect_noise((IMAGE_SIDE, IMAGE_SIDE), 64).convert("RGB").save(picture)
    peer.ask(path=str(picture), side=IMAGE_SIDE)  # Minnow's own benchmark warms up too.
    for _ in range(minnow.options.rounds):
        samples.add("minnow", minnow.image())
        samples.add("mnn", peer.ask(path=str(picture), side=IMAGE_SIDE))


def compare(bundle: Path, options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    samples = Samples()
    minnow = Minnow(options, bundle, scratch / "home")
    minnow.first_token()  # Packs the weights, and brings the files into memory for both.
    packed_bytes = minnow.packed_bytes()
    facts = minnow.run("show")

    start = time.perf_counter()
    with start_peer(bundle, options.threads) as peer:
        peer.ask(ids=prompt_ids(SHORT_PROMPT), steps=0)
        samples.add("mnn", {"first_token_s": time.perf_counter() - start})
        peer.ask(ids=prompt_ids(SHORT_PROMPT), steps=2)
        for _ in range(options.rounds):
            samples.add("minnow", minnow.first_token() | minnow.text())
            samples.add("machine", measure_bandwidth(options))
            samples.add("mnn", peer.ask(ids=prompt_ids(options.p), steps=options.n))
        if options.image and facts["architecture"]["vision"]:
            measure_images(minnow, peer, samples, scratch / "picture.png")

    ours = samples.medians("minnow")
    bandwidth = samples.medians("machine")["bandwidth_gb_s"]
    return {
        "bundle": bundle.name,
        "isa": facts["isa"],
        "minnow": ours,
        "mnn": samples.medians("mnn"),
        "packed_bytes": packed_bytes,
        "bandwidth_gb_s": bandwidth,
        "bandwidth_share": ours["decode_tok_s"] * packed_bytes / (bandwidth * 1e9),
        "samples": samples.values,
    }


def markdown(report: dict[str, Any]) -> str:
    lines = [
        f"Threads: {report['threads']}. A prompt of {report['prompt_tokens']} tokens, then "
        f"{report['decode_tokens']} more. Medians of {report['rounds']} alternating rounds; "
        "the wheel's start is timed once."
    ]
    for result in report["bundles"]:
        head = f"{result['bundle']} ({result['isa']}) | Minnow | mnn {report['mnn_version']}"
        lines += ["", f"| {head} | Times better |", "|---|---:|---:|---:|"]
        for key, label, decimals, more_is_better in MEASURES:
            if key in result["minnow"]:
                ours, theirs = result["minnow"][key], result["mnn"][key]
                ratio = ours / theirs if more_is_better else theirs / ours
                lines.append(
                    f"| {label} | {ours:.{decimals}f} | {theirs:.{decimals}f} | {ratio:.2f} |"
                )
        lines.append(
            f"| Packed weights read in decoding, as a share of {result['bandwidth_gb_s']:.1f} GB/s "
            f"| {result['bandwidth_share']:.0%} | | |"
        )
    return "\n".join(lines)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("bundles", metavar="BUNDLE", type=Path, nargs="+", help="a bundle's folder")
    add("--threads", type=positive, default=2, help="for both engines (default: 2)")
    add("-p", type=positive, default=256, help="tokens of prompt (default: 256)")
    add("-n", type=positive, default=32, help="tokens decoded after it (default: 32)")
    add("--rounds", type=positive, default=3, help="turns that each engine takes (default: 3)")
    add("--image", action="store_true", help="also time the vision tower, where there is one")
    add("--json", type=Path, metavar="FILE", help="write every figure here, not after the table")
    add("--bin", type=Path, default=HERE.parent / "build/release/bin", help="Minnow's programs")
    options = parser.parse_args()
    for program in ["minnow", "minnow-machine"]:
        if not (options.bin / program).is_file():
            parser.error(f"{options.bin / program} is missing; ./test builds it")
    return options


def main() -> None:
    options = parse_options()
    results: list[dict[str, Any]] = []
    report = {
        "version": 1,
        "mnn_version": metadata.version("mnn"),
        "threads": options.threads,
        "prompt_tokens": options.p,
        "decode_tokens": options.n,
        "rounds": options.rounds,
        "bundles": results,
    }
    for bundle in options.bundles:
        with tempfile.TemporaryDirectory(prefix="minnow-compare-") as scratch:
            results.append(compare(bundle.resolve(), options, Path(scratch)))
    print(markdown(report))
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")
    else:
        print(f"\n```json\n{json.dumps(report)}\n```")


if __name__ == "__main__":
    main()
