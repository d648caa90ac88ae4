"""Each op of the .mnn format, against the MNN wheel or, where that lacks it or errs, NumPy."""

import math

import numpy as np
import pytest
from mnn_cases import CASES, COMPARISONS, delta_rule, interp, norm_fields
from mnn_graphs import Driver, GraphWriter

# MNN approximates exp and tanh, which these cases use.
APPROXIMATE = ("unary", "float_binary", "softmax", "attention", "linear_attention")


@pytest.fixture
def driver(bin_dir, tmp_path):
    return Driver(bin_dir, tmp_path)


@pytest.fixture
def g():
    return GraphWriter()


@pytest.mark.parametrize("name", CASES)
def test_op_matches_mnn_and_survives_damage(name, g, driver, tmp_path):
    g.save(tmp_path, CASES[name](g))
    driver.check(g, g.run_in_mnn(), 1e-3 if name.startswith(APPROXIMATE) else 2e-5)
    driver.check_survives_damage(g)


def fed(g, index):
    return list(g.feeds.values())[index][0].astype(np.float64)


def silu(x):
    return x / (1 + np.exp(-x))


def rms_norm(x, fields):
    scale = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + fields["epsilon"])
    return x * scale * fields["gamma"] + fields["beta"]


def attend(q, k, v, sinks=None, causal=False):
    """[batch, rows, heads, size] each."""
    scores = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(q.shape[-1]))
    scores = np.tril(scores) if causal else scores
    total = scores.sum(-1, keepdims=True) + (0 if sinks is None else np.exp(sinks)[:, None, None])
    return np.einsum("bhqk,bkhd->bqhd", scores / total, v).reshape(*q.shape[:2], -1)


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("has_norm", [False, True])
def test_fused_linear(gated, has_norm, g, driver, tmp_path):
    inputs = [g.packed(3, 8, 1, 1, free=[0]) for _ in range(1 + has_norm)]
    weights = [g.normal(rows, 8) for rows in ([6, 6] if gated else [6, 4, 2])]
    norm = norm_fields(g, 8, axis=[-1], rms=True)
    parts = [
        {"common": {"output_count": len(w)}, "external": g.external(w.tobytes(), b"")}
        for w in weights
    ]
    total = sum(fed(g, i) for i in range(len(inputs))).reshape(3, 8)
    expected = [(rms_norm(total, norm) if has_norm else total) @ w.T for w in weights]
    expected = ([silu(expected[0]) * expected[1]] if gated else expected) + [total] * has_norm
    fields = {"parts": parts, "gated": gated, "has_norm": has_norm, "norm": norm}
    g.save(tmp_path, g.op("FusedLinear", inputs, "FusedLinear", outputs=len(expected), **fields))
    driver.check(g, [y[:, :, None, None] for y in expected])
    driver.check_survives_damage(g)


def test_gated_rms_norm(g, driver, tmp_path):
    norm = norm_fields(g, 4, rms=True)
    inputs = [g.packed(6, 4, 1, 1), g.packed(2, 12, 1, 1)]
    g.save(tmp_path, g.op("GatedRMSNorm", inputs, "LayerNorm", **norm))
    normed = rms_norm(fed(g, 0).reshape(6, 4), norm).reshape(2, 12, 1, 1)
    driver.check(g, [normed * silu(fed(g, 1))])


def test_folded_gates_equal_gates_computed_outside(g, driver, tmp_path):
    a, b, bias, coefficient = g.normal(1, 6, 4), g.normal(1, 6, 4), g.normal(4), -abs(g.normal(4))
    unfolded, folded = GraphWriter(), GraphWriter()
    gates = (coefficient * np.logaddexp(0, a + bias), 1 / (1 + np.exp(-b)))
    expected = unfolded.save(tmp_path, delta_rule(unfolded, True, gates)).run_in_mnn()
    fields = {"gate_fold": True, "gate_coefficient": coefficient, "gate_bias": bias}
    driver.check(folded.save(tmp_path, delta_rule(folded, True, (a, b), **fields)), expected, 1e-3)


def test_attention_with_sinks_and_a_shared_cache(g, driver, tmp_path):
    g.rows = 5
    q, k, v, later_q, unread = (g.x(1, 5, 2, 8, free=[1]) for _ in range(5))
    sinks = g.normal(2)
    first = g.op("Attention", [q, k, v, g.const(0.0), sinks], "Attention", layer_index=3)
    later = g.op("Attention", [later_q, unread, unread], "Attention", shared_layer_index=3)
    keys, values = fed(g, 1), fed(g, 2)
    expected = [
        attend(fed(g, 0), keys, values, sinks, True),
        attend(fed(g, 3), keys, values, None, True),
    ]
    driver.check(g.save(tmp_path, [first, later]), expected)


def test_diffusion_attention(g, driver, tmp_path):
    own = g.op("FmhaV2", [g.x(2, 5, 48, free=[1])], "Fmha", heads=2)
    cross = g.op("Fmhca", [g.x(2, 5, 16, free=[1]), g.x(2, 3, 32)], "Fmhca", heads=2)
    qkv = np.moveaxis(fed(g, 0).reshape(2, 5, 2, 3, 8), 3, 0)
    kv = np.moveaxis(fed(g, 2).reshape(2, 3, 2, 2, 8), 3, 0)
    expected = [attend(*qkv), attend(fed(g, 1).reshape(2, 5, 2, 8), *kv)]
    driver.check(g.save(tmp_path, [own, cross]), expected)


def test_split_gelu(g, driver, tmp_path):
    g.save(tmp_path, g.op("SplitGeLU", [g.x(2, 3, 8), g.x(8)]))
    left, right = np.split(fed(g, 0) + fed(g, 1), 2, axis=-1)
    driver.check(g, [left * right * (1 + np.vectorize(math.erf)(right / math.sqrt(2))) / 2])


def test_group_norm(g, driver, tmp_path):
    fields = norm_fields(g, 6, group=3, swish=1)
    inputs = [g.x(2, 6, 3, 4, free=[2]), g.x(2, 6)]
    g.save(tmp_path, g.op("GroupNorm", inputs, "GroupNorm", **fields))
    x = (fed(g, 0) + fed(g, 1)[:, :, None, None]).reshape(2, 3, -1)
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + fields["epsilon"])
    x = x.reshape(2, 6, 3, 4) * fields["gamma"][:, None, None] + fields["beta"][:, None, None]
    driver.check(g, [silu(x)])


def test_grouped_convolution(g, driver, tmp_path):
    weights = g.normal(2, 3, 2, 2)
    common = {"kernel_x": 2, "group": 2, "output_count": 6}
    x = g.packed(1, 4, 3, 5)
    g.save(tmp_path, g.op("Convolution", [x], "Convolution", common=common, weight=weights))
    windows = np.lib.stride_tricks.sliding_window_view(fed(g, 0).reshape(2, 2, 3, 5), 2, axis=3)
    driver.check(g, [np.einsum("gcyxk,gock->goyx", windows, weights).reshape(1, 6, 3, 4)])


def test_sums_of_magnitudes_and_squares(g, driver, tmp_path):
    x = g.x(3, 4)
    kinds = ("SumOfAbs", "SumOfSquares")
    g.save(tmp_path, [g.op("Reduction", [x], "Reduction", kind=kind, axes=[1]) for kind in kinds])
    driver.check(g, [abs(fed(g, 0)).sum(1), (fed(g, 0) ** 2).sum(1)])


def test_float_comparisons_and_select_broadcast(g, driver, tmp_path):
    a, b = g.feed([[-1.5], [0.0], [2.0]], free=[0]), g.feed([2.0, -1.5, 0.5, 0.0])
    tests = [g.binary(kind, a, b) for kind in COMPARISONS.split()]
    g.save(tmp_path, [*tests, g.op("Select", [tests[0], a, b])])
    x, y = fed(g, 0), fed(g, 1)
    expected = [test.astype(int) for test in (x > y, x >= y, x < y, x <= y, x == y, x != y)]
    driver.check(g, [*expected, np.maximum(x, y)])


def test_negative_padding_crops(g, driver, tmp_path):
    g.save(tmp_path, g.op("Padding", [g.x(4, 5, free=[0]), [-1, 2, 0, -2]]))
    driver.check(g, [np.pad(fed(g, 0)[1:, :-2], [(0, 2), (0, 0)])])


def test_scales_that_give_no_whole_size_are_refused(g, driver, tmp_path):
    inputs = [g.packed(1, 1, 4, 5, free=[3]), [1.0, 1.0, 1.5, 1.5]]
    g.save(tmp_path, g.op("Interp", inputs, "Interp", kind="Bilinear"))
    assert "number of elements" in driver.refusal(g)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: g.op("GridSample", [g.x(2)]), "node 't1' (GridSample, op type 604): this op is"),
        (lambda g: g.op(9999, [g.x(2)]), "node 't1' (op type 9999): this op is not supported"),
        (lambda g: g.op("UnaryOp", [g.x(2)], "Unary", kind="ErfInv"), "function 27 is not"),
        (lambda g: delta_rule(g, False, kind="mamba"), "type 'mamba' is not supported"),
        (lambda g: g.op("If", [g.feed(1)], "If"), "condition must be known"),
        (lambda g: interp(g, [2, 6, 4, 6], kind="Bilinear"), "only height and width"),
        (lambda g: g.op("Softmax", [g.x(2)]), "its parameters are missing"),
        (lambda g: g.binary("Add", g.x(2), 2), "'t2' is needed, but no earlier op produces it"),
    ],
)
def test_refusals_name_the_file_and_the_cause(build, message, g, driver, tmp_path):
    output = build(g)
    g.names.append("t2")
    refusal = driver.refusal(g.save(tmp_path, output))
    assert refusal.startswith(str(g.path))
    assert message in refusal


def test_endless_subgraphs_are_refused(g, driver, tmp_path):
    def call_self(s, *_):
        return [s.op("If", [s.const(1)], "If", then_graph="self", else_graph="self")]

    g.subgraph("self", [], call_self)
    assert "may nest 8 deep" in driver.refusal(g.save(tmp_path, call_self(g)))


def test_endless_loops_are_refused(g, driver, tmp_path):
    g.subgraph("body", ["Int32", "Int32", "Float"], lambda s, step, condition, x: [condition, x])
    loop = g.op("While", [g.const(2**31 - 1), g.const(1), g.x(2)], "While", body_graph="body")
    assert "unroll to 1048576 ops" in driver.refusal(g.save(tmp_path, loop))


def test_loops_that_would_fill_the_memory_are_refused(g, driver, tmp_path):
    def body(s, step, condition, x):
        return [condition, s.binary("Add", x, step)]

    g.subgraph("body", ["Int32", "Int32", "Int32"], body)
    start = g.const(np.arange(4096))
    loop = g.op("While", [g.const(100_000), g.const(1), start], "While", body_graph="body")
    assert "more than 512 MiB" in driver.refusal(g.save(tmp_path, loop))
