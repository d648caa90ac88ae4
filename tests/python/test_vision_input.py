"""The vision tower's inputs against transformers, and its outputs against MNN's."""

import numpy as np
import pytest
from PIL import Image


@pytest.mark.parametrize("mode", ["high", "plain", "low"])
@pytest.mark.parametrize("name", ["qwen35-tiny-v34", "qwen35-tiny-v36"])
def test_embeddings_match_mnn(vision_driver, shared, name, mode):
    bundle = shared / "bundles" / name
    image = Image.open(bundle / "image.png").convert("RGB")
    expected = np.load(bundle / "image_embeds.npy")
    rows = (
        vision_driver("encode", bundle, mode, 0, image=image)
        .view(np.float32)
        .reshape(expected.shape)
    )
    if mode == "low":
        assert np.linalg.norm(rows - expected) < 0.02 * np.linalg.norm(expected)
    else:
        np.testing.assert_allclose(rows, expected, atol=1e-3)


@pytest.mark.reference
@pytest.mark.parametrize(
    ("side", "least", "most"), [(16, 65536, 16777216), (16, 65536, 786432), (14, 3136, 786432)]
)
def test_grids_match_transformers(vision_driver, side, least, most):
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

    rng = np.random.default_rng(0)
    sizes = [(80, 112), (144, 176), (33, 1000), (4032, 3024), (1, 1), (300, 9), (2, 400)]
    sizes += [(side * k, side * (k + 2)) for k in range(1, 200)]
    sizes += np.exp(rng.uniform(3.8, 9, (3000, 2))).astype(int).tolist()
    grids = vision_driver("grids", side, least, most, *np.ravel(sizes)).reshape(-1, 2)
    expected = [smart_resize(height, width, 2 * side, least, most) for width, height in sizes]
    np.testing.assert_array_equal(grids * 2 * side, expected)


@pytest.mark.reference
@pytest.mark.parametrize("side", [14, 16])
@pytest.mark.parametrize("size", [(1, 1), (300, 9), (80, 112), (333, 250), (900, 1300)])
def test_inputs_match_transformers(vision_driver, side, size):
    import torch
    from transformers import vision_utils
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

    least, most = 65536, 150000
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8))
    processor = Qwen2VLImageProcessorPil(
        size={"shortest_edge": least, "longest_edge": most},
        patch_size=side,
        image_mean=[0.5] * 3,
        image_std=[0.5] * 3,
    )
    expected = processor(image, return_tensors="pt")
    grid = expected["image_grid_thw"]
    count = len(expected["pixel_values"])
    lengths = [count * 6 * side * side, 2 * count, 4 * count, 4 * count, count // 4]
    output = vision_driver("inputs", side, least, most, image=image)
    patches, positions, cells, weights, order, masks = np.split(output, np.cumsum(lengths))

    np.testing.assert_allclose(
        patches.view(np.float32), expected["pixel_values"].ravel(), atol=1e-6
    )
    np.testing.assert_array_equal(
        positions, vision_utils.get_vision_position_ids(grid, 2).T.ravel()
    )

    # On a cell's edge either neighbour may get the zero weight, so compare what is blended.
    table = torch.rand(12 * 12).numpy()
    indices, shares = vision_utils.get_vision_interpolation_indices_and_weights(
        grid, 12, align_corners=True, spatial_merge_size=2
    )
    blended = (table[cells] * weights.view(np.float32)).reshape(4, count).sum(0)
    np.testing.assert_allclose(blended, (table[indices] * shares.numpy()).sum(1), atol=1e-5)

    window_order, ends = vision_utils.get_vision_window_index(grid, 2, 8 * side, side)
    np.testing.assert_array_equal(order, window_order)
    window = np.searchsorted(ends, np.arange(count), side="right")
    everything, windowed = masks.reshape(2, count, count) == 0
    assert everything.all()
    np.testing.assert_array_equal(windowed, window[:, None] == window)
