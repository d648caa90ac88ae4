"""Times a chat bundle in Minnow and in each of its peers, in alternating rounds."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from figures import (
    IMAGE_SIDE,
    KL_TOKENS,
    KL_WINDOW,
    MEASURES,
    MINNOW,
    RELEASE,
    SHORT_PROMPT,
    Figures,
    Result,
    Samples,
)
from native_peers import gguf_divergences, time_ik_llama, time_llama_cpp, time_mnn
from PIL import Image
from programs import measure_machine, run_json
from vocabulary import with_full_vocabulary

HERE = Path(__file__).resolve().parent


def prompt_ids(count: int) -> list[int]:
    """Ordinary tokens that every vocabulary has."""
    return [10 + i % 200 for i in range(count)]


def bring_into_memory(folder: Path) -> None:
    """Some systems drop cached files that lie idle, which would make a warm start a cold one."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 24):
                pass


class Minnow:
    """Starts a fresh process for each figure, with a cache folder that holds only this bundle."""

    def __init__(
        self, program: Path, options: argparse.Namespace, bundle: Path, home: Path
    ) -> None:
        self.program = program
        self.options = options
        self.bundle = bundle
        self.home = home

    def run(self, command: str, *flags: Any) -> Any:
        shared = ["--threads", self.options.threads, "--quiet"]
        words = [self.program, command, self.bundle, *shared, *flags]
        return run_json(words, {**os.environ, "MINNOW_HOME": str(self.home)})

    def first_token(self) -> Figures:
        ids = ",".join(map(str, prompt_ids(SHORT_PROMPT)))
        start = time.perf_counter()
        self.run(
            "run", "--prompt-ids", ids, "--max-tokens", 1, "--temperature", 0, "--draft", "off"
        )
        return {"first_token_s": time.perf_counter() - start}

    def text(self, prompt_tokens: int) -> Figures:
        result = self.run("bench", "-p", prompt_tokens, "-n", self.options.n, "--repeat", 1)
        return {key: result[key] for key in MEASURES if key in result}

    def image(self) -> Figures:
        result = self.run("bench", "-p", 0, "-n", 0, "--repeat", 1, "--image-size", IMAGE_SIDE)
        return {"image_s": result["image_s"]}

    def divergence(self) -> float:
        """The mean KL of the default precision from the checkpoint, or else from high precision."""
        checkpoint = self.options.checkpoint
        reference = ["--against", checkpoint] if checkpoint else ["--exact-reference"]
        text = ["--text", self.options.kl_text, "--max-tokens", KL_TOKENS, "--window", KL_WINDOW]
        return float(self.run("eval", *text, *reference)["kl"])

    def packed_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.home.rglob("*.packed"))


class Wheel:
    """The `mnn` wheel, which loads slowly and so stays alive from round to round."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.name = f"mnn {metadata.version('mnn')} wheel"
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
def start_wheel(bundle: Path, threads: int) -> Iterator[Wheel]:
    command = [sys.executable, str(HERE / "mnn_peer.py"), str(bundle / "config.json"), str(threads)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Wheel(process)


def measure_images(minnow: Minnow, wheel: Wheel, samples: Samples, picture: Path) -> None:
    Image.effect_noise((IMAGE_SIDE, IMAGE_SIDE), 64).convert("RGB").save(picture)
    wheel.ask(path=str(picture), side=IMAGE_SIDE)  # Minnow's own benchmark warms up too.
    for _ in range(minnow.options.rounds):
        samples.add(MINNOW, minnow.image())
        samples.add(wheel.name, wheel.ask(path=str(picture), side=IMAGE_SIDE))


def measure_long_chat(name: str, minnow: Minnow) -> str:
    """Times the long prompt between two short ones."""
    short, long = minnow.options.p, minnow.options.long
    before, after_long, after = minnow.text(short), minnow.text(long), minnow.text(short)
    prefill, decode = (
        f"{after_long[key]:.1f} tokens/s ({2 * after_long[key] / (before[key] + after[key]):.0%})"
        for key in ["prefill_tok_s", "decode_tok_s"]
    )
    return (
        f"With a prompt of {long:,} tokens, {name} prefills at {prefill} and decodes at {decode}; "
        f"the shares are of the speeds at {short} just before and after."
    )


def measure_divergences(minnows: dict[str, Minnow], ggufs: list[Path], scratch: Path) -> str:
    options = minnows[MINNOW].options
    compared = minnows if options.checkpoint else [MINNOW]
    found = {name: minnows[name].divergence() for name in compared}
    if ggufs and options.exact_gguf:
        found |= gguf_divergences(ggufs, options, scratch)
    source = "the unquantised model" if options.checkpoint else "`--precision high`"
    listed = "; ".join(f"{name}, {kl:.4f}" for name, kl in found.items())
    return f"The mean KL from {source}, over {KL_TOKENS:,} tokens: {listed}."


def time_native_peers(
    bundle: Path, ggufs: list[Path], options: argparse.Namespace, scratch: Path
) -> Iterator[tuple[str, Figures]]:
    if options.mnn_bench:
        yield "MNN llm_bench", time_mnn(bundle, options, scratch)
    for gguf in ggufs:
        if options.llama_bench:
            yield f"llama.cpp {gguf.stem}", time_llama_cpp(gguf, options)
        if options.ik_bench:
            yield f"ik_llama.cpp {gguf.stem}", time_ik_llama(gguf, options)


def compare_chat(
    bundle: Path, ggufs: list[Path], options: argparse.Namespace, scratch: Path
) -> Result:
    samples, bandwidths = Samples(), []
    minnow = Minnow(options.bin / "minnow", options, bundle, scratch / "home")
    architecture = minnow.run("show")["architecture"]
    bundle = minnow.bundle = with_full_vocabulary(bundle, architecture["vocabulary"], scratch)
    minnow.first_token()  # Packs the weights.
    packed_gb = minnow.packed_bytes() / 1e9
    minnows = {MINNOW: minnow}
    if options.release:
        minnows[RELEASE] = Minnow(options.release, options, bundle, scratch / "release-home")

    bring_into_memory(bundle)
    start = time.perf_counter()
    with start_wheel(bundle, options.threads) as wheel:
        wheel.ask(ids=prompt_ids(SHORT_PROMPT), steps=0)
        samples.add(wheel.name, {"first_token_s": time.perf_counter() - start})
        wheel.ask(ids=prompt_ids(SHORT_PROMPT), steps=2)
        for _ in range(options.rounds):
            for name, engine in minnows.items():
                engine.first_token()  # So that the next start is warm.
                samples.add(name, engine.first_token() | engine.text(options.p))
            bandwidths.append(measure_machine(options.bin, options.threads)["bandwidth_gb_s"])
            samples.add(wheel.name, wheel.ask(ids=prompt_ids(options.p), steps=options.n))
            for name, figures in time_native_peers(bundle, ggufs, options, scratch):
                samples.add(name, figures)
        if architecture["vision"]:
            measure_images(minnow, wheel, samples, scratch / "picture.png")

    rate = samples.medians(MINNOW)["decode_tok_s"] * packed_gb
    bandwidth = statistics.median(bandwidths)
    remarks = [
        f"Decoding reads {packed_gb:.2f} GB of weights at {rate:.1f} GB/s, which is "
        f"{rate / bandwidth:.0%} of the {bandwidth:.1f} GB/s measured in the same rounds."
    ]
    if options.long:
        remarks += [measure_long_chat(name, engine) for name, engine in minnows.items()]
    if options.kl_text:
        remarks.append(measure_divergences(minnows, ggufs, scratch))
    return Result(bundle.name, samples, remarks)
