"""Making, reading and comparing pictures' files."""

import base64
import io
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image


def pixels(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


def psnr(first, second):
    assert first.shape == second.shape
    return 10 * np.log10(255**2 / max(np.mean((first.astype(float) - second) ** 2), 1e-10))


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def saved(image, kind, **options):
    """The bytes of a file."""
    if kind == "HEIC":
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "a.png"), Path(folder, "a.heic")
            image.save(source, **options)
            subprocess.run(["vips", "heifsave", source, result, "--Q", "90"], check=True)
            return result.read_bytes()
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def smooth_picture(size=(128, 96), seed=1):
    """Gradients of many colours, which lossy formats keep well."""
    noise = np.random.default_rng(seed).integers(40, 216, (3, 4, 3), np.uint8)
    return Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC)


def image_part(data):
    url = "data:image/*;base64," + base64.b64encode(data).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def stored_settings(file):
    with Image.open(file) as picture:
        if picture.format == "PNG":
            return picture.text
        description = ElementTree.fromstring(picture.info["xmp"])[0][0]
    return {entry.tag.split("}")[1]: entry.text for entry in description}
