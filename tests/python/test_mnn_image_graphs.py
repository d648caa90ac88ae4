"""The graphs of the image bundles reproduce the tensors that MNN recorded for them."""

import numpy as np
import pytest
from mnn_graphs import Driver

# Each graph's output, and the free axes of its inputs.
GRAPHS = {
    "text_encoder": ("hidden", {"input_ids": ".T", "attn_bias": "..TT", "cos": "T.", "sin": "T."}),
    "dit": (
        "sample",
        {"txt_joint": ".T.", "lat_joint": ".T.", "target_mask": ".T.", "attn_bias": "..TT"}
        | {"timestep": ".", "cos": "T.", "sin": "T."},
    ),
    "vae_decoder": ("image", {"latents": "..HW"}),
    "vae_encoder": ("moments", {"image": "..HW"}),
}


def relative_error(driver, mode, path, recorded):
    output, inputs = GRAPHS[path.stem]
    feeds = {}
    for name, axes in inputs.items():
        array = np.load(recorded / f"{path.stem}.{name}.npy")
        shape = [str(n) if a == "." else f"{a}={n}" for a, n in zip(axes, array.shape, strict=True)]
        feeds[name] = (array, ",".join(shape))
    (result,) = driver.run_file(mode, path, feeds)
    expected = np.load(recorded / f"{path.stem}.{output}.npy")
    assert result.shape == expected.shape
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("mode", ["plain", "fused"])
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("variant", ["fp16", "int8", "int4"])
def test_graph_matches_its_recorded_tensors(variant, graph, mode, shared, bin_dir, tmp_path):
    bundle = shared / "images" / f"qwen-image-tiny-{variant}"
    driver = Driver(bin_dir, tmp_path)
    assert relative_error(driver, mode, bundle / f"{graph}.mnn", bundle / "expected") < 1e-4


@pytest.mark.parametrize("mode", ["plain", "fused"])
@pytest.mark.parametrize("graph", ["text_encoder", "dit"])
def test_other_spelling_matches(graph, mode, shared, bin_dir, tmp_path):
    """These graphs round the attention scale differently, so they match the recording less well."""
    bundle = shared / "images" / "qwen-image-tiny-fp16"
    path = tmp_path / f"{graph}.mnn"
    path.symlink_to(shared / "images" / "qwen-image-tiny-alt" / path.name)
    (tmp_path / f"{graph}.mnn.weight").symlink_to(bundle / f"{graph}.mnn.weight")
    assert relative_error(Driver(bin_dir, tmp_path), mode, path, bundle / "expected") < 3e-3
