"""Reading and comparing the pictures that `minnow image` writes."""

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
