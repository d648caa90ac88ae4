"""Graphs of one op each that the MNN wheel can run. A case takes a writer and returns outputs."""

from functools import partial

import numpy as np

END = 1 << 30
CASES = {}


def add(name, function, *args, **options):
    CASES[name] = lambda g: function(g, *args, **options)


def case(function):
    add(function.__name__, function)


def simple(g, op_type, shapes, constants=(), table=None, free=(), **fields):
    """Random inputs of the given shapes, then constants."""
    inputs = [g.x(*shape, free=free) for shape in shapes]
    return g.op(op_type, inputs + [g.const(values) for values in constants], table, **fields)


def add_simple(name, *args, **options):
    add(name, simple, *args, **options)


# ---- Shapes

add_simple("reshape_dims", "Reshape", [(5, 4, 6)], [], "Reshape", free=[0], dims=[0, -1, 3])
add_simple("reshape_input", "Reshape", [(5, 4, 6)], [[-1, 0, 2]], "Reshape", free=[0])
add_simple("squeeze_all", "Squeeze", [(1, 3, 1, 2)], [], "Squeeze")
add_simple("squeeze_axes", "Squeeze", [(1, 3, 1, 2)], [], "Squeeze", axes=[-2])
add_simple("unsqueeze", "Unsqueeze", [(3, 2)], [], "Squeeze", axes=[0, -1])
add_simple("unsqueeze_input", "Unsqueeze", [(3, 2)], [[1]], "Squeeze")
add_simple("expand_dims", "ExpandDims", [(3, 2)], [], "ExpandDims", axis=-1)
add_simple("flatten", "Flatten", [(2, 3, 4, 5)], [], "Flatten", free=[0], axis=2)
add_simple("flatten_range", "Flatten", [(2, 3, 4, 5)], [], "Flatten", axis=1, end_axis=3)
add_simple("permute", "Permute", [(2, 3, 4)], [], "Permute", free=[1], order=[2, 0, 1])
add_simple("transpose", "Transpose", [(2, 3, 4)], [[1, 0, 2]])
add_simple("broadcast_both_ways", "BroadcastTo", [(3, 1)], [[2, 1, 4]], free=[0])
add_simple("tile", "Tile", [(2, 3, 2)], [[2, 1, 3]], free=[0])
add_simple("rank", "Rank", [(2, 3, 4)])
add_simple("size", "Size", [(2, 3, 4)], free=[1])
add_simple("zeros_like", "ZerosLike", [(2, 3)], free=[1])
add_simple("identity", "Identity", [(2, 3), (4,)], outputs=2)
add_simple(
    "shape_range", "Shape", [(2, 3, 4)], [], "ShapeRange", free=[1], has_start=True, start=-2
)


@case
def shape_of_packed(g):
    x = g.packed(2, 3, 4, 5)
    return [g.op("Shape", [x]), g.op("Shape", [x], default_format="NCHW")]


@case
def convert_formats(g):
    last = g.convert(g.packed(2, 3, 4, 5), "NHWC")
    first = g.convert(g.x(2, 3, 4, 5, format="NHWC"), "NCHW")
    return [last, first, g.convert(g.x(3, 4), "NHWC")]


@case
def reshape_packed_channels_last(g):
    return g.op("Reshape", [g.packed(1, 6, 2, 2), [1, 3, 2, 4]], "Reshape", order="NHWC")


@case
def fill_and_ranges(g):
    shape = g.op("Shape", [g.x(3, 5, free=[1])])
    count = g.op("GatherV2", [shape, g.const(1)])
    return [
        g.op("Fill", [shape, g.const(2.5)]),
        g.op("Range", [g.const(1), count, g.const(2)]),
        g.op("Range", [g.const(2.0), g.const(-1.0), g.const(-0.75)]),
    ]


@case
def shape_from_data(g):
    return g.op("Reshape", [g.x(4, 6), g.feed([8, 3])], "Reshape")


# ---- Slices

onnx = partial(add_simple, table="StridedSlice", from_type=1, free=[0])
onnx("slice_to_end", "StridedSlice", [(5, 6)], [[-2, 1], [END, -1], [0, 1]])
onnx("slice_steps", "StridedSlice", [(7, 6)], [[1, 0], [100, 5], [0, -1], [3, 2]])
onnx("slice_backwards", "StridedSlice", [(7, 6)], [[-1], [-END], [0], [-2]])
tensorflow = partial(add_simple, table="StridedSlice", free=[0])
BOUNDS = [[1, 2, 1], [3, 3, -1], [1, 1, 2]]
tensorflow("slice_masks", "StridedSlice", [(4, 5, 6)], BOUNDS, begin_mask=1, end_mask=4)
tensorflow("slice_shrink", "StridedSlice", [(4, 5, 6)], BOUNDS, shrink_mask=2)
tensorflow("slice_new_axis", "StridedSlice", [(4, 5, 6)], BOUNDS, new_axis_mask=1)
tensorflow("slice_ellipsis", "StridedSlice", [(4, 2, 3, 5, 6)], BOUNDS, ellipsis_mask=2)
tensorflow("slice_assign", "StridedSlice", [(4, 5, 6)], [*BOUNDS, np.arange(4.0).reshape(2, 1, 2)])
add_simple("slice_by_size", "SliceTf", [(5, 6)], [[1, 2], [-1, 3]], free=[0])
split = partial(add_simple, op_type="Slice", shapes=[(2, 9)], table="Split", axis=-1, outputs=3)
split("split_sizes", points=[2, -1, 4], source="Onnx")
split("split_input", constants=[[1, 3, 5]], source="Onnx")
split("split_equal", source="Onnx", free=[1])
split("split_caffe", points=[2, 3])
add_simple("concat", "Concat", [(2, 3), (2, 0), (2, 4)], [], "Axis", free=[0], axis=-1)
add_simple("pack", "Pack", [(2, 3), (2, 3)], [], "Stack", free=[0], axis=1)
add_simple("unpack", "Unpack", [(2, 3, 4)], [], "Axis", axis=1, outputs=3)
add_simple("pad_value", "Padding", [(2, 3, 4)], [[0, 1, 2, 0, 0, 0], 1.5], free=[1])
for kind in ("Constant", "Reflect", "Symmetric", "Edge"):
    add_simple(f"pad_{kind}", "Padding", [(2, 4, 5)], [[0, 0, 1, 2, 3, 1]], "Pad", [1], kind=kind)


# ---- Indices


def indexed(g, op_type, shape, indices, *more, table=None, **fields):
    return g.op(op_type, [g.x(*shape), g.feed(indices), *more], table, **fields)


add("gather", indexed, "GatherV2", (3, 4, 2), [[3, 0], [1, 1]], [1])
add("gather_table", indexed, "Gather", (3, 4, 2), [1, 0, 1], table="Axis", axis=-1)
add_simple("one_hot", "OneHot", [], [[[0, 3], [2, 1]], 4, 2.5, -1.0], "OneHot")
add_simple("one_hot_first", "OneHot", [], [[[0, 3], [2, 1]], 5, 1, 0], "OneHot", axis=0)
add("gather_nd", indexed, "GatherND", (3, 4, 2), [[[2, 3]], [[0, 1]]])
add("gather_elements", indexed, "GatherElements", (2, 4), [[3, 0, 1], [2, 2, 0]], [1])
for kind in (-1, "Add"):
    updates = np.arange(4.0).reshape(2, 2)
    arguments = ("ScatterElements", (2, 4), [[3, 0], [2, 1]], updates, [1])
    add(f"scatter_elements_{kind}", indexed, *arguments, table="Binary", kind=kind)
add_simple("top_k", "TopKV2", [(3, 9)], [[4]], free=[0], outputs=2)
add_simple("bottom_k", "TopKV2", [(6, 3)], [[2], [0]], "TopK", largest=False, outputs=2)
add_simple("arg_max", "ArgMax", [(3, 5, 2)], [], "ArgMax", axis=1)
add_simple("arg_min", "ArgMin", [(3, 5)], [], "ArgMax", axis=-1)


@case
def scatter_nd(g):
    inputs = [g.feed([[2], [0]]), g.x(2, 3), [4, 3]]
    return [
        g.op("ScatterNd", inputs),
        g.op("ScatterNd", [*inputs, g.x(4, 3)], "Binary", kind="Add"),
    ]


@case
def where(g):
    return g.op("Where", [g.feed([[0, 1, 0], [1, 1, 0]])], "Extra")


# ---- Arithmetic


@case
def unary_functions(g):
    x = g.feed(g.random.uniform(0.1, 0.9, (3, 8)))
    wide = g.feed(g.random.uniform(-3, 3, (3, 8)))
    kinds = "Abs Neg Floor Ceil Square Exp Sin Cos Atan Softplus Sinh Asinh Sign Round Cosh Erf "
    kinds += "Erfc Expm1 Sigmoid Tanh HardSwish GeluTanh GeluErf Silu"
    narrow = "Sqrt Rsqrt Log Tan Asin Acos Reciprocal Log1p Atanh"
    return [
        *(g.op("UnaryOp", [wide], "Unary", kind=kind) for kind in kinds.split()),
        *(g.op("UnaryOp", [x], "Unary", kind=kind) for kind in narrow.split()),
        g.op("UnaryOp", [g.feed([1.5, 4.0])], "Unary", kind="Acosh"),
        g.op("Sigmoid", [wide]),
        g.op("TanH", [wide]),
    ]


ARITHMETIC = "Add Sub Mul RealDiv Min Max FloorDiv Mod SquaredDifference "
COMPARISONS = "Greater GreaterEqual Less LessEqual Equal NotEqual "


@case
def float_binary_functions(g):
    a, b = g.x(3, 1, 4, free=[0]), g.x(2, 4)
    results = [g.binary(kind, a, b) for kind in (ARITHMETIC + "FloorMod Atan2").split()]
    results.append(g.binary("MulSilu", a, g.x(3, 1, 4, free=[0])))
    return [*results, g.binary("Pow", a, [2.0]), g.binary("Add", a, b, activation=1)]


@case
def integer_binary_functions(g):
    a, b = g.feed([[-7], [7], [0], [2]]), g.feed([2, -3, 7])
    kinds = (ARITHMETIC + COMPARISONS + "BitAnd BitOr BitXor Xor").split()
    shifts = [g.binary(kind, g.feed([5, 64]), [2]) for kind in ("ShiftLeft", "ShiftRight")]
    return [*(g.binary(kind, a, b) for kind in kinds), *shifts, g.binary("Or", a, [0, 1])]


@case
def casts(g):
    floats, integers = g.feed([-2.7, 0.0, 0.4, 3.9]), g.feed([0, 3, -1])
    pairs = [(floats, "Int32"), (floats, "Bool"), (integers, "Float"), (integers, "Bool")]
    results = [g.op("Cast", [x], "Cast", to=to) for x, to in pairs]
    return [*results, g.op("CastLike", [integers, floats])]


@case
def select(g):
    return g.op("Select", [g.feed([[1, 0, 1], [0, 0, 1]]), g.x(2, 3), g.const(0.5)])


@case
def activations(g):
    x = g.packed(2, 3, 2, 2)
    return [
        g.op("ReLU", [x], "Relu"),
        g.op("ReLU", [x], "Relu", slope=0.1),
        g.op("ReLU6", [x], "Clamp", low=-0.5, high=0.25),
        g.op("PReLU", [x], "PRelu", unused_count=3, slope=[0.1, 0.2, 0.3]),
    ]


@case
def reductions(g):
    x, flags = g.x(3, 4, 5, free=[0]), g.feed([[1, 0, 1], [1, 0, 0]])
    reduce = partial(g.op, "Reduction")
    kinds = ["Sum", "Mean", "Max", "Min", "Product"]
    return [
        *(reduce([x], "Reduction", kind=kind, axes=[a]) for kind in kinds for a in (0, -1)),
        reduce([x, [0, 2]], "Reduction", kind="Mean", keep_dims=True),
        reduce([x], "Reduction", kind="Max"),
        *(reduce([flags], "Reduction", kind=kind, axes=[0]) for kind in ("Any", "All", "Sum")),
    ]


for kind in ("Product", "Sum", "Max", "Sub"):
    add_simple(f"eltwise_{kind}", "Eltwise", [(2, 4)] * 3, [], "Eltwise", kind=kind)
for flags in ((False, False), (True, False), (False, True), (True, True)):
    fields = dict(zip(("exclusive", "reverse"), flags, strict=True))
    add_simple(f"cum_sum_{flags}", "CumSum", [(2, 4, 3)], [1], "CumSum", **fields)
add_simple("softmax", "Softmax", [(2, 5, 3)], [], "Axis", free=[1], axis=1)
add_simple("matmul_batches", "MatMul", [(2, 1, 3, 4), (5, 4, 2)], [], "MatMul")
add_simple("matmul_vector", "MatMul", [(3, 4), (4,)], [], "MatMul")
both = {"transpose_a": True, "transpose_b": True}
add_simple("matmul_bias", "MatMul", [(4, 3), (5, 4), (5,)], [], "MatMul", **both)
add_simple("batch_matmul", "BatchMatMul", [(2, 4, 3), (2, 5, 4)], [], "BatchMatMul", **both)


# ---- Norms


def norm_fields(g, size, **fields):
    return {"epsilon": 1e-3, "gamma": g.normal(size), "beta": g.normal(size)} | fields


def layer_norm(g, shape, size, **fields):
    return g.op("LayerNorm", [g.x(*shape, free=[0])], "LayerNorm", **norm_fields(g, size, **fields))


add("layer_norm", layer_norm, (3, 2, 8), 8, axis=[-1])
add("rms_norm", layer_norm, (3, 2, 8), 8, axis=[-1], rms=True)
add("norm_two_axes", layer_norm, (3, 2, 8), 16, axis=[-2, -1])
add("norm_middle_axis", layer_norm, (3, 8, 2), 8, axis=[1])
add_simple("norm_groups", "LayerNorm", [(2, 6, 5)], [], "LayerNorm", group=3, epsilon=1e-3)


@case
def packed_add_and_norm(g):
    inputs = [g.packed(3, 8, 1, 1, free=[0]) for _ in range(2)]
    fields = norm_fields(g, 8, axis=[-1], rms=True, default_format="NC4HW4")
    return g.op("LayerNorm", inputs, "LayerNorm", outputs=2, **fields)


@case
def external_norm_and_scale(g):
    def pair(size):
        return g.external(g.normal(size).tobytes(), g.normal(size).tobytes())

    norm = g.op("LayerNorm", [g.x(2, 8)], "LayerNorm", axis=[-1], epsilon=1e-3, external=pair(8))
    return [norm, g.op("Scale", [g.packed(2, 3, 2, 2)], "Scale", channels=3, external=pair(3))]


# ---- Pictures


def convolution(g, op_type="Convolution", inputs=4, outputs=6, **common):
    common = {"kernel_y": 3, "kernel_x": 2, "output_count": outputs, "input_count": inputs} | common
    count = inputs * outputs // common.get("group", 1) * common["kernel_y"] * common["kernel_x"]
    x = g.packed(2, inputs, 7, 8, free=[2, 3])
    fields = {"common": common, "weight": g.normal(count), "bias": g.normal(outputs)}
    return g.op(op_type, [x], "Convolution", **fields)


STRIDES = {"stride_y": 2, "stride_x": 3}
add("conv_pointwise", convolution, kernel_y=1, kernel_x=1, relu=True)
add("conv_pads", convolution, pads=[1, 0, 2, 1], relu6=True, **STRIDES)
add("conv_dilated", convolution, pad_y=2, pad_x=1, dilate_y=2, dilate_x=3)
add("conv_same", convolution, pad_mode="Same", **STRIDES)
add("conv_valid", convolution, pad_mode="Valid", **STRIDES)
add("conv_depthwise", convolution, "ConvolutionDepthwise", 6, group=6, pad_y=1)
add("deconv", convolution, "Deconvolution", pads=[1, 0, 1, 0], out_pads=[1, 0], **STRIDES)
add("deconv_same", convolution, "Deconvolution", pad_mode="Same", stride_y=2, stride_x=2)
add("deconv_depthwise", convolution, "DeconvolutionDepthwise", 6, group=6, stride_y=2)
add("im2col", convolution, "Im2Col", pad_y=1, **STRIDES)


@case
def conv_weights_as_inputs(g):
    x, common = g.packed(1, 3, 5, 5), {"kernel_y": 3, "kernel_x": 3, "output_count": 4}
    return [
        g.op("Convolution", [x, weights, g.normal(4)], "Convolution", common=common)
        for weights in (g.normal(4, 3, 3, 3), g.x(4, 3, 3, 3))
    ]


def pool(g, **fields):
    x = g.packed(2, 3, 8, 9, free=[2, 3])
    fields = {"kernel_y": 3, "kernel_x": 2, "stride_y": 2, "stride_x": 2} | fields
    return [g.op("Pooling", [x], "Pool", kind=kind, **fields) for kind in ("Max", "Mean")]


add("pool_global", pool, is_global=True)
add("pool_round_down", pool, pad_y=1, round_up=False)
add("pool_round_up", pool, pad_y=1)
add("pool_pads", pool, pads=[1, 0, 1, 1], round_up=False)
add("pool_same", pool, pad_mode="Same")
add("pool_valid", pool, pad_mode="Valid")


def interp(g, *constants, **fields):
    return g.op("Interp", [g.packed(2, 3, 4, 6, free=[2, 3]), *constants], "Interp", **fields)


for kind in ("NearestFloor", "NearestRound", "Bilinear", "Cubic"):
    for grid in ("AlignCorners", "HalfPixel", "Asymmetric"):
        # MNN's cubic filter takes the wrong pixels left of the first centre, so it only shrinks.
        size = [3, 5] if (kind, grid) == ("Cubic", "HalfPixel") else [9, 5]
        add(f"resize_{kind}_{grid}", interp, [2, 3, *size], kind=kind, grid=grid)
add("resize_scales", interp, [1.0, 1.0, 2.0, 1.5], kind="Bilinear", grid="TorchHalfPixel")
add("resize_from_data", lambda g: interp(g, g.feed([2, 3, 5, 9]), kind="Bilinear"))
add("resize_to_one", interp, [1, 3], kind="Bilinear", grid="TorchHalfPixel")
add("resize_table_scales", interp, kind="NearestFloor", height_scale=2.0, width_scale=0.75)
add("resize_table_size", interp, kind="Bilinear", half_pixel=True, output_height=5, output_width=7)
for order in ("Dcr", "Crd"):
    blocks = partial(add_simple, table="DepthSpace", free=[2], block=2, order=order)
    blocks(f"depth_to_space_{order}", "DepthToSpace", [(2, 12, 3, 2)])
    blocks(f"space_to_depth_{order}", "SpaceToDepth", [(2, 3, 4, 6)])


# ---- Transformers


def attention(g, *more, **fields):
    g.rows = 5 if fields.get("kv_cache", True) else 0
    inputs = [g.x(1, 5, heads, 16, free=[1]) for heads in (4, 2, 2)]
    return g.op("Attention", inputs + [make(g) for make in more], "Attention", **fields)


add("attention_cached", attention, lambda g: g.const(0.0))
add("attention_without_mask", attention, kv_cache=False)
add("attention_masked", attention, lambda g: g.x(1, 5, 5, free=[1, 2]), kv_cache=False)


def rope(g, rotated, norms):
    q, k = (g.packed(5, heads * 16, 1, 1, free=[0]) for heads in (4, 2))
    angles = np.tile(g.normal(5, (rotated or 16) // 2), 2)
    tables = [g.feed(table, free=[0]) for table in (np.cos(angles), np.sin(angles))]
    fields = {"rotated": rotated, "heads": 4, "kv_heads": 2, "head_size": 16}
    fields |= {name: {"gamma": g.normal(16), "epsilon": 1e-3, "rms": True} for name in norms}
    return g.op("RoPE", [q, k, *tables], "Rope", outputs=2, **fields)


add("rope", rope, 0, [])
add("rope_partial_with_norms", rope, 8, ["q_norm", "k_norm"])


@case
def angles_from_two_tables(g):
    """How exporters after 3.6.1 find the cosines of RoPE."""
    positions = g.binary(
        "Min", g.binary("Max", g.feed([0, 5, 2047, 2048, 9000], free=[0]), [0]), [6143]
    )
    high = g.binary("RealDiv", positions, [2048])
    low = g.binary("Sub", positions, g.binary("Mul", high, [2048]))
    coarse, fine = (
        g.op("GatherV2", [g.normal(3, 2), high]),
        g.op("GatherV2", [g.normal(2048, 2), low]),
    )
    return g.binary("Mul", coarse, fine)


def delta_rule(g, packed, gates=None, **fields):
    """Four value heads over two key heads. `gates` replaces the decays and strengths."""
    g.rows = 6
    qkv = g.packed(6, 128, 1, 1, free=[0]) if packed else g.x(1, 128, 6, free=[2])
    weights = g.normal(128, 1, 4)
    gates = gates or (-g.random.uniform(0, 1, (1, 6, 4)), g.random.uniform(0, 1, (1, 6, 4)))
    inputs = [qkv, *(g.feed(gate, free=[1]) for gate in gates), weights]
    fields |= {"key_heads": 2, "value_heads": 4, "key_size": 16, "value_size": 16}
    fields = {"kind": "gated_delta_rule", "normalise": True} | fields
    return g.op("LinearAttention", inputs, "LinearAttention", **fields)


add("linear_attention", delta_rule, False)
add("linear_attention_packed", delta_rule, True)


# ---- Subgraphs


def branch(g, threshold):
    x = g.x(3, 2)
    g.subgraph("then", ["Float"], lambda s, y: [s.binary("Add", y, [1.0])])
    g.subgraph("else", ["Float"], lambda s, y: [s.binary("Mul", y, y)])
    aliases = {
        "input_aliases": [{"names": []}, {"names": ["then/t0", "else/t0"]}],
        "output_aliases": [{"names": ["then/t2", "else/t1"]}],
    }
    condition = g.binary("Greater", g.op("Rank", [x]), g.const(threshold))
    return g.op("If", [condition, x], "If", then_graph="then", else_graph="else", **aliases)


add("if_true", branch, 1)
add("if_false", branch, 2)


@case
def loop(g):
    def body(s, step, condition, x):
        grown = s.binary("Add", x, s.op("Cast", [step], "Cast", to="Float"))
        goes_on = s.binary("Mul", condition, s.binary("Less", step, s.const(2)))
        return [goes_on, grown, s.binary("Mul", grown, x)]

    g.subgraph("body", ["Int32", "Int32", "Float"], body)
    return g.op("While", [g.const(5), g.const(1), g.x(2, 3)], "While", body_graph="body", outputs=2)


@case
def experts(g):
    for expert in range(4):
        g.subgraph(
            f"/expert/7_{expert}",
            ["Float"],
            lambda s, x: [s.op("MatMul", [x, s.normal(8, 8)], "MatMul")],
        )
    choices = g.feed([[0, 3], [3, 1], [1, 0]], free=[0])  # Expert 2 gets no row.
    values = {"num_experts": 4, "top_k": 2, "layer_id": 7}
    attributes = [{"key": key, "integer": value} for key, value in values.items()]
    inputs = [g.x(3, 8, free=[0]), g.x(3, 2, free=[0]), choices]
    return g.op("MoE", inputs, "Extra", attributes=attributes)
