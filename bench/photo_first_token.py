"""Times the first token about a picture of one tile, in Minnow and in transformers by turns.

    python bench/photo_first_token.py CHECKPOINT --threads 2 [--rounds 5]

CHECKPOINT is a folder of SmolVLM. Both have the model loaded, and get a new picture each round.
Minnow's time is that of a request to its server, so it includes decoding the PNG. transformers runs
in float32, with its processor told not to split the picture.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from concurrency import ROOT
from photo_gap import ask_about_photo
from PIL import Image
from programs import serving


def load_in_transformers(checkpoint: Path) -> tuple[int, Callable[[int], float]]:
    """A tile's side, and a function from a picture's shade to the seconds until the first token."""
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        checkpoint, dtype=torch.float32
    )
    side = model.config.vision_config.image_size
    processor = transformers.AutoProcessor.from_pretrained(checkpoint)
    chat = [{"role": "user", "content": [{"type": "image"}]}]

    def first_token(shade: int) -> float:
        picture = Image.new("RGB", (side, side), (shade, 90, 160))
        start = time.perf_counter()
        inputs = processor(
            text=processor.apply_chat_template(chat, add_generation_prompt=True),
            images=[picture],
            do_resize=False,
            do_image_splitting=False,
            return_tensors="pt",
        )
        with torch.inference_mode():
            model(**inputs, logits_to_keep=1).logits.argmax()
        return time.perf_counter() - start

    return side, first_token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--minnow", type=Path, default=ROOT / "build/release/bin/minnow")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    side, in_transformers = load_in_transformers(options.checkpoint)
    with serving(options.minnow, options.checkpoint, 1, options.threads) as address:
        # The first round brings in the weights.
        rounds = [
            (ask_about_photo(address, [side, side], shade), in_transformers(shade))
            for shade in range(options.rounds + 1)
        ][1:]
    ours, theirs = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    print(f"Minnow {ours:.2f} s, transformers {theirs:.2f} s: {theirs / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
