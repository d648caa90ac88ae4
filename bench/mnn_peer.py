"""Keeps one bundle loaded in the `mnn` wheel, and times what compare.py asks for.

Usage: mnn_peer.py CONFIG THREADS. Each line of input is a JSON request, answered by one of output.
"""

import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def load(config: Path, threads: int) -> Any:
    """Loads the bundle with its own settings, but for the thread count."""
    import MNN.llm  # It prints as it is imported, so main() must have moved standard output.

    vision = json.loads(config.read_bytes()).get("mllm", {})
    model = MNN.llm.create(str(config))
    model.set_config({"thread_num": threads, "mllm": {**vision, "thread_num": threads}})
    model.load()
    return model


def next_token(model: Any, ids: list[int]) -> int:
    logits = model.forward(ids)
    return int(np.asarray(logits.read()).argmax())


def time_text(model: Any, ids: list[int], steps: int) -> dict[str, float]:
    model.reset()
    start = time.perf_counter()
    token = next_token(model, ids)
    first = time.perf_counter()
    for _ in range(steps):
        token = next_token(model, [token])
    return {
        "prefill_tok_s": len(ids) / (first - start),
        "decode_tok_s": steps / (time.perf_counter() - first),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
    }


def time_image(model: Any, path: str, side: int) -> dict[str, float]:
    """The wheel runs its vision tower while it tokenizes."""
    model.reset()
    start = time.perf_counter()
    ids = model.tokenizer_encode(f"<img>{path}<hw>{side},{side}</hw></img>")
    seconds = time.perf_counter() - start
    next_token(model, ids)  # Uses up the embedding, which would otherwise stay queued.
    return {"image_s": seconds}


def main() -> None:
    # The library prints to standard output, so the answers get a descriptor of their own.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answers:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        model = load(Path(sys.argv[1]), int(sys.argv[2]))
        for line in sys.stdin:
            request = json.loads(line)
            measure = time_image if "path" in request else time_text
            print(json.dumps(measure(model, **request)), file=answers, flush=True)


if __name__ == "__main__":
    main()
