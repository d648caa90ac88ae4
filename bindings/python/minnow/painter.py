"""Image models."""

import os
import threading
from typing import Literal

from PIL import Image

from . import _native
from ._call import Call, OnProgress, model_name, to_json


class Painter:
    """Text to picture. With no `name`, the published Qwen-Image 2.1, which is downloaded."""

    def __init__(
        self,
        name: str | os.PathLike[str] = "",
        *,
        quant: Literal["fp16", "int8", "int4"] | None = None,
        backend: Literal["cpu", "opencl", "vulkan"] | None = None,
        threads: int | None = None,
        precision: Literal["high", "low"] | None = None,
        offline: bool = False,
        on_progress: OnProgress = None,
    ) -> None:
        options = to_json(
            {
                "quant": quant,
                "backend": backend,
                "threads": threads,
                "precision": precision,
                "offline": offline,
            }
        )
        path = model_name(name)
        self._painter = Call(
            lambda hooks: _native.Painter(path, options, hooks), on_progress
        ).wait()
        self._turn = threading.Lock()

    def render(
        self,
        prompt: str,
        *,
        width: int = 1024,
        height: int = 1024,
        steps: int = 40,
        seed: int = 0,
        negative_prompt: str = "",
        guidance: float = 1.0,
        on_progress: OnProgress = None,
    ) -> Image.Image:
        """An RGBA picture, its sides rounded down to multiples of 32. Threads take turns."""
        request = to_json(
            {
                "prompt": prompt,
                "width": width,
                "height": height,
                "steps": steps,
                "seed": str(seed),
                "negative_prompt": negative_prompt,
                "guidance": guidance,
            }
        )
        with self._turn:
            return Image.fromarray(
                Call(lambda hooks: self._painter.render(request, hooks), on_progress).wait()
            )
