"""Image models."""

import os
import threading
from collections.abc import Sequence
from typing import Literal

from PIL import Image

from . import _native
from ._call import Call, OnProgress, model_name, to_json
from ._messages import Picture, listed_pixels

Name = str | os.PathLike[str]
Adapters = Name | Sequence[Name | tuple[Name, float]]


def _adapters(lora: Adapters | None) -> list[object] | None:
    if lora is None:
        return None
    if isinstance(lora, str | os.PathLike):
        return [os.fspath(lora)]
    return [
        {"name": os.fspath(one[0]), "strength": one[1]}
        if isinstance(one, tuple)
        else os.fspath(one)
        for one in lora
    ]


class Painter:
    """Makes and edits pictures. With no `name`, it downloads the published Qwen-Image 2.1.

    `lora` has adapters' files or hub names, each alone or with its strength. `fast` loads a
    published few-step adapter. Both apply to every render that does not choose among them.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] = "",
        *,
        quant: Literal["fp16", "int8", "int4"] | None = None,
        backend: Literal["cpu", "opencl", "vulkan"] | None = None,
        threads: int | None = None,
        precision: Literal["high", "low"] | None = None,
        offline: bool = False,
        lora: Adapters | None = None,
        fast: bool | int | None = None,
        on_progress: OnProgress = None,
    ) -> None:
        options = to_json(
            {
                "quant": quant,
                "backend": backend,
                "threads": threads,
                "precision": precision,
                "offline": offline,
                "lora": _adapters(lora),
                "fast": fast,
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
        width: int | None = None,
        height: int | None = None,
        steps: int | None = None,
        seed: int = 0,
        negative_prompt: str = "",
        guidance: float = 1.0,
        lora: Adapters | None = None,
        fast: bool | int | None = None,
        sigmas: Sequence[float] | None = None,
        step_cache: float = 0.0,
        images: Sequence[Picture | str] = (),
        reference_size: int | None = None,
        init_image: Picture | str | None = None,
        strength: float | None = None,
        mask: Picture | str | None = None,
        keep_unmasked: bool = False,
        on_progress: OnProgress = None,
    ) -> Image.Image:
        """An RGBA picture, its sides rounded down to multiples of 32. Threads take turns.

        `images` are references for an edit. `init_image` is a picture to start from, of which
        `strength` changes; `mask` limits that to its transparent or else white part. A side that is
        not given follows those pictures, or else is 1024.
        """
        pixels = listed_pixels(images)
        places = {}
        for key, picture in (("init_image", init_image), ("mask", mask)):
            if picture is not None:
                places[key] = len(pixels)
                pixels += listed_pixels([picture])
        request = to_json(
            {
                "prompt": prompt,
                "width": width,
                "height": height,
                "steps": steps,
                "seed": str(seed),
                "negative_prompt": negative_prompt,
                "guidance": guidance,
                "lora": _adapters(lora),
                "fast": fast,
                "sigmas": None if sigmas is None else [float(level) for level in sigmas],
                "step_cache": step_cache,
                "reference_size": reference_size,
                "strength": strength,
                "keep_unmasked": keep_unmasked,
                **places,
            }
        )
        with self._turn:
            return Image.fromarray(
                Call(lambda hooks: self._painter.render(request, pixels, hooks), on_progress).wait()
            )
