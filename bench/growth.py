"""CPU time and peak memory of `minnow` as one input grows, on tiny generated models.

    growth.py BUILD_FOLDER

Tiny models leave in view the work around the model, which a real one would hide. It needs GNU
time, Pillow, and the build's make_tiny_model.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

ROUNDS = 3
REPLY = ["--max-tokens", 1, "--temperature", 0]
SENTENCE = "A minnow swims upstream. "  # 20 tokens of the tiny vocabulary.


def as_file(name: str, value: Any) -> str:
    Path(name).write_text(json.dumps(value))
    return name


def prompt(tokens: int) -> list[Any]:
    chat = [{"role": "user", "content": SENTENCE * (tokens // 20)}]
    return ["run", "qwen", "--messages", as_file("prompt.json", chat), *REPLY]


def chat(turns: int) -> list[Any]:
    messages = [{"role": ("user", "assistant")[i % 2], "content": SENTENCE} for i in range(turns)]
    return ["run", "qwen", "Go on.", "--messages", as_file("chat.json", messages), *REPLY]


def tokenizing(kilobytes: int) -> list[Any]:
    Path("input").write_text(SENTENCE * (kilobytes * 1000 // len(SENTENCE)))
    return ["tokenize", "qwen"]


def schema(count: int) -> list[Any]:
    kinds = [
        {"type": "string", "maxLength": 8},
        {"type": "integer", "minimum": 0, "maximum": 99},
        {"enum": ["low", "high"]},
        {"type": "string", "format": "date"},
    ]
    properties = {f"field_{i}": kinds[i % len(kinds)] for i in range(count)}
    file = as_file("schema.json", {"properties": properties, "required": list(properties)})
    return ["run", "qwen", "Hi", "--schema", file, "--max-tokens", 20 * count, "--seed", 1]


def photo(megapixels: int) -> list[Any]:
    height = round((megapixels * 750_000) ** 0.5)
    Image.radial_gradient("L").convert("RGB").resize((height * 4 // 3, height)).save("photo.jpg")
    return ["run", "qwen", "What?", "--image", "photo.jpg", *REPLY]


def render(kilopixels: int) -> list[Any]:
    width = 256 if kilopixels <= 64 else 1024
    size = ["--width", width, "--height", kilopixels * 1024 // width]
    return ["image", "an otter", "--model", "painter", "--steps", 2, *size]


# What grows, with its least and its usual size.
JOBS: list[tuple[str, Callable[[int], list[Any]], int, int]] = [
    ("Prompt, tokens", prompt, 20, 1000),
    ("Chat, messages", chat, 2, 40),
    ("Text to tokenize, kB", tokenizing, 1, 1000),
    ("Schema and its reply, properties", schema, 1, 20),
    ("Photo, megapixels", photo, 1, 12),
    ("Picture to render, 1,024 pixels", render, 8, 64),
]


def measure(minnow: Path, words: list[Any]) -> str:
    """The least of several runs. A child of this process would inherit its peak memory."""
    command = ["time", "-o", "peak", "-f", "%M", str(minnow), *map(str, words), "--threads=1", "-q"]
    seconds = []
    for _ in range(ROUNDS):
        with open("input") as given:
            process = subprocess.Popen(command, stdin=given, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"failed: {' '.join(command)}")
        seconds.append(usage.ru_utime + usage.ru_stime)
    return f"{1000 * min(seconds):,.0f} ms, {int(Path('peak').read_text()) * 1024 / 1e6:,.0f} MB"


def main() -> None:
    programs = Path(sys.argv[1]).resolve() / "bin"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MINNOW_HOME"] = folder
        qwen = json.dumps({"family": "qwen3_5", "tower": True})
        subprocess.run([programs / "make_tiny_model", "bundle", "qwen", qwen], check=True)
        subprocess.run([programs / "make_tiny_model", "image", "painter", "{}"], check=True)
        print("| Input | Least | Usual | Ten times |\n|---|---|---|---|")
        for name, job, least, usual in JOBS:
            cells = [name]
            for size in (least, usual, 10 * usual):
                Path("input").write_text("")
                cells.append(f"{size:,}: {measure(programs / 'minnow', job(size))}")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
