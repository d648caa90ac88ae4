"""Takes the pictures out of messages, which leaves plain JSON."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from . import _native
from .errors import MinnowError, from_status

Pixels = NDArray[np.uint8]
Picture = Image.Image | Pixels | bytes | os.PathLike[str]
_PICTURE_TYPES = (Image.Image, np.ndarray, bytes, os.PathLike)
Messages = str | Sequence[Mapping[str, Any]]


def _from_pillow(picture: Image.Image) -> Pixels:
    upright = ImageOps.exif_transpose(picture) or picture
    if profile := picture.info.get("icc_profile"):
        # The engine applies the profile, so that the colours are those of the same file by path.
        if upright.mode == "P" or "transparency" in upright.info:
            upright = upright.convert("RGBA")
        file = io.BytesIO()
        upright.save(file, "TIFF", icc_profile=profile, compression="raw")
        return _native.decode_image(file.getvalue())
    if upright.mode.startswith("I;16"):  # Pillow's own conversion clips these at 255.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGBA"))


def to_pixels(picture: Picture) -> Pixels:
    if isinstance(picture, Image.Image):
        return _from_pillow(picture)
    if isinstance(picture, bytes):
        return _native.decode_image(picture)
    if isinstance(picture, os.PathLike):
        try:
            return _native.decode_image(Path(picture).read_bytes())
        except MinnowError as error:
            raise from_status(error.status, f"{os.fspath(picture)}: {error}") from None
    if picture.dtype != np.uint8 or picture.ndim not in (2, 3):
        raise from_status(
            1,
            "a picture must be uint8 [height, width, channels], "
            f"not {picture.dtype} {picture.shape}",
        )
    pixels = np.atleast_3d(picture)
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels)


def listed_pixels(images: Sequence[Picture | str]) -> list[Pixels]:
    """A string is a path."""
    if isinstance(images, (str, *_PICTURE_TYPES)):
        raise TypeError("images must be a list of pictures")
    return [to_pixels(Path(image) if isinstance(image, str) else image) for image in images]


def separate(messages: Messages, images: Sequence[Picture]) -> tuple[list[Any], list[Pixels]]:
    """`images` go before the text of the last message. The caller's objects are not changed."""
    chat: list[Any] = (
        [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)
    )
    if isinstance(images, (str, *_PICTURE_TYPES)):
        raise TypeError("images must be a list of pictures")
    if images and chat:
        content = chat[-1].get("content") or []
        parts = [content] if isinstance(content, str) else content
        chat[-1] = {
            **chat[-1],
            "content": [*(Path(p) if isinstance(p, str) else p for p in images), *parts],
        }
    pixels: list[Pixels] = []

    def plain(part: Any) -> Any:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        picture = part.get("image") if isinstance(part, Mapping) else part
        if not isinstance(picture, _PICTURE_TYPES):
            return part
        pixels.append(to_pixels(picture))
        return {"type": "image", "image": len(pixels) - 1}

    for index, message in enumerate(chat):
        if isinstance(message, Mapping) and isinstance(message.get("content"), list | tuple):
            chat[index] = {**message, "content": [plain(part) for part in message["content"]]}
    return chat, pixels
