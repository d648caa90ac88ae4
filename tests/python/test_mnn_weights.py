"""Each way in which an .mnn file stores weights and constants."""

import struct

import numpy as np
import pytest
from mnn_graphs import SCHEMA, Driver, GraphWriter

ROWS, COLUMNS, BLOCK = 8, 96, 32
BLOCKS = ROWS * COLUMNS // BLOCK


@pytest.fixture
def driver(bin_dir, tmp_path):
    return Driver(bin_dir, tmp_path)


@pytest.fixture
def g():
    return GraphWriter()


def quantise(g, table, convention="symmetric", half_scales=False, wide_dims=False):
    """Random weights: their values, the table's fields, the buffer and the scales."""
    bits = max(1, (len(table) - 1).bit_length())
    indexes = g.random.integers(0, len(table), (BLOCKS, BLOCK), dtype=np.uint8)
    stream = np.packbits(np.unpackbits(indexes.reshape(-1, 1), axis=1)[:, 8 - bits :])
    header = struct.pack("<BIIB" if wide_dims else "<BHHB", 2, ROWS, COLUMNS, len(table) % 256)
    pairs = (g.normal(BLOCKS, 2) / 16).astype(np.float16 if half_scales else np.float32)
    offset, scale = np.split(pairs.astype(np.float64), 2, axis=1)
    min_level, read_type, origin = {
        "symmetric": (0, 0, 0),
        "exporter": (1, BLOCKS, 0),
        "narrow": (1, 0, 0),
        "converter": (table[0], BLOCKS, table[0]),
        "old": (0, BLOCKS, -128),
    }[convention]
    if convention == "symmetric":
        offset, pairs = 0, pairs[:, 1]
    values = (np.array(table)[indexes] - origin) * scale + offset
    fields = {"encoding": "Indexed", "quant_scale": 1, "shape_int32": wide_dims}
    fields |= {"min_level": min_level, "read_type": read_type, "max_or_bits": bits}
    fields["scale_storage"] = "Fp16" if half_scales else "Fp32"
    buffer = header + np.array(table, np.int8).tobytes() + stream.tobytes()
    return values.reshape(ROWS, COLUMNS), fields, buffer, pairs


def signed(bits):
    return list(range(-(1 << bits - 1), 1 << bits - 1))


def linear(g, folder, schema=SCHEMA, **fields):
    """Saves a layer whose input is the identity, so that it gives its weights, transposed."""
    x = g.convert(g.feed(np.eye(COLUMNS)[:, :, None, None], free=[0]), "NC4HW4")
    common = {"output_count": ROWS, "input_count": COLUMNS}
    return g.save(folder, g.op("Convolution", [x], "Convolution", common=common, **fields), schema)


def stored(g, external, encoded, buffer, scales, bias):
    if external:
        record = g.external(buffer, scales.tobytes(), bias.tobytes(), b"")
        return {"encoded": encoded, "external": record}
    half = scales.dtype == np.float16
    scales = {"alpha_fp16": scales.view(np.uint16)} if half else {"alpha": scales}
    return {"encoded": encoded | scales | {"buffer": np.frombuffer(buffer, np.int8)}, "bias": bias}


def check_layer(g, driver, folder, external, values, *parts):
    bias = g.normal(ROWS)
    linear(g, folder, **stored(g, external, *parts, bias))
    expected = (values.T + bias)[:, :, None, None]
    driver.check(g, [expected])
    return expected


@pytest.mark.parametrize("bits", range(1, 9))
@pytest.mark.parametrize("convention", ["symmetric", "exporter", "converter"])
def test_every_width(bits, convention, g, driver, tmp_path):
    parts = quantise(g, signed(bits), convention)
    expected = check_layer(g, driver, tmp_path, bits % 2 == 0, *parts)
    np.testing.assert_allclose(g.run_in_mnn()[0], expected, atol=1e-4)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"table": signed(4), "convention": "narrow"},
        {"table": signed(8), "convention": "old"},
        {"table": signed(4), "convention": "exporter", "half_scales": True},
        {"table": signed(8), "wide_dims": True, "half_scales": True},
        {"table": [-100, -3, 0, 5, 90]},
        {"table": [-7, -2, 1], "convention": "converter"},
    ],
)
def test_variants(external, options, g, driver, tmp_path):
    check_layer(g, driver, tmp_path, external, *quantise(g, **options))
    driver.check_survives_damage(g)


@pytest.mark.parametrize("external", [False, True])
def test_half_weights(external, g, driver, tmp_path):
    values = g.normal(ROWS, COLUMNS).astype(np.float16)
    parts = ({"encoding": "Half"}, values.tobytes(), np.zeros(0, np.float32))
    check_layer(g, driver, tmp_path, external, values.astype(np.float64), *parts)


def test_blocks_that_span_the_rows_of_a_deconvolution(g, driver, tmp_path):
    values, *parts = quantise(g, signed(8))
    common = {"output_count": ROWS, "input_count": COLUMNS}
    fields = stored(g, False, *parts, np.zeros(ROWS, np.float32))
    x = g.feed(np.eye(COLUMNS)[:, :, None, None], format="NC4HW4")
    g.save(tmp_path, g.op("Deconvolution", [x], "Convolution", common=common, **fields))
    driver.check(g, [values.reshape(COLUMNS, ROWS, 1, 1)])


def test_offsets_beyond_four_gibibytes(g, driver, tmp_path):
    values, encoded, buffer, scales = quantise(g, signed(4), "exporter")
    offset = (1 << 32) + 12345
    linear(g, tmp_path, encoded=encoded, external=[offset, len(buffer), scales.nbytes, 0, 0])
    weights = tmp_path / "graph.mnn.weight"
    with weights.open("wb") as sparse:
        sparse.seek(offset)
        sparse.write(buffer + scales.tobytes())
    driver.check(g, [values.T[:, :, None, None]])
    weights.unlink()


def test_constants_of_every_type(g, driver, tmp_path):
    floats = np.array([1.5, -2.0, 0.15625], np.float32)
    half, bfloat = floats.astype(np.float16), (floats.view(np.uint32) >> 16).astype(np.uint16)
    cases = [
        ({"data_type": "Half", "uint8s": half.view(np.uint8)}, floats),
        ({"data_type": "Bfloat16", "uint8s": bfloat.view(np.uint8)}, floats),
        ({"external": g.external(floats.tobytes())}, floats),
        ({"float32s": floats, "format": "NC4HW4", "dims": [1, 3]}, floats[None]),
        ({"data_type": "Int8", "int8s": [-5, 0, 7]}, [-5, 0, 7]),
        ({"data_type": "Uint8", "uint8s": [250, 0, 7]}, [250, 0, 7]),
        ({"data_type": "Bool", "int32s": [1, 0, 1]}, [1, 0, 1]),
        ({"data_type": "Int64", "int64s": [2**62, -1, 3]}, [2**31 - 1, -1, 3]),
        ({"dims": [1]}, [0.0]),
    ]
    outputs = [g.op("Const", [], "Blob", **({"dims": [3]} | fields)) for fields, _ in cases]
    driver.check(g.save(tmp_path, outputs), [np.array(values) for _, values in cases])


def test_a_short_or_missing_weight_file_is_named(g, driver, tmp_path):
    linear(g, tmp_path, external=g.external(g.normal(ROWS, COLUMNS).tobytes(), b""))
    weights, size = tmp_path / "graph.mnn.weight", len(g.weights)
    weights.write_bytes(g.weights[:-1])
    assert f"{weights} should have at least {size} bytes but has {size - 1}" in driver.refusal(g)
    weights.unlink()
    assert f"the weight file {weights} is missing" in driver.refusal(g)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoding": "Sparse"}, "sparse and raw int8 weights (encoding 2) are not supported"),
        ({"scale_storage": 2}, "scale storage 2 is not supported"),
        ({"quant_scale": 0.5}, "an extra scale of 0.5"),
        ({"shape_int32": True}, "weights"),
    ],
)
def test_other_encodings_are_refused(change, message, g, driver, tmp_path):
    _, encoded, *parts = quantise(g, signed(4))
    linear(g, tmp_path, **stored(g, True, encoded | change, *parts, g.normal(ROWS)))
    assert message in driver.refusal(g)


def test_a_field_from_a_later_version_is_refused(g, driver, tmp_path):
    later = tmp_path / "later.fbs"
    last_field = "scale_storage:ScaleStorage;"
    later.write_text(SCHEMA.read_text().replace(last_field, last_field + " novelty:int;"))
    _, encoded, *parts = quantise(g, signed(4))
    linear(g, tmp_path, later, **stored(g, True, encoded | {"novelty": 1}, *parts, g.normal(ROWS)))
    assert "field 16 is set in a table that has only 16 known fields" in driver.refusal(g)
