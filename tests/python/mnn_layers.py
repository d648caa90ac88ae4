"""Short convolutions and mixtures of experts as MNN's exporter writes them, with random weights.

Run as a program, it replaces every MLP of a converted bundle, for bench/experts.py:

    python mnn_layers.py BUNDLE EXPERTS CHOSEN INNER     # 0 experts make one dense MLP
"""

import itertools
import json
import struct
import sys
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from graph_editing import EditedGraph
from mnn_graphs import GraphWriter, plain

END = 2**30


class Layer:
    """A matrix of 4 bits in the weight file of `g`, whose outputs are about as large as inputs."""

    def __init__(self, g, outputs, inputs, bias=False):
        self.shape = (outputs, inputs)
        self.block = 64 if inputs % 64 == 0 else 16
        self.stream = g.random.bytes(outputs * inputs // 2)
        scales = g.random.uniform(0.15, 0.3, outputs * inputs // self.block) / np.sqrt(inputs)
        self.pairs = np.stack([0.5 * scales, scales], axis=1).astype(np.float16)
        self.bias = g.normal(outputs) if bias else np.zeros(0, np.float32)
        header = struct.pack("<BHHB16b", 2, outputs, inputs, 16, *range(-8, 8))
        self.record = g.external(header + self.stream, self.pairs.tobytes(), self.bias.tobytes())

    @cached_property
    def weights(self):
        packed = np.frombuffer(self.stream, np.uint8)
        levels = np.stack([packed >> 4, packed & 15], axis=1).reshape(-1, self.block)
        offsets, scales = np.split(self.pairs.astype(np.float64), 2, axis=1)
        return ((levels - 8.0) * scales + offsets).reshape(self.shape)

    def __call__(self, x):
        return x @ self.weights.T + (self.bias if self.bias.size else 0)

    @property
    def fields(self):
        encoded = {"encoding": "Indexed", "quant_scale": 1, "max_or_bits": 4, "min_level": 1}
        encoded |= {"read_type": len(self.pairs), "scale_storage": "Fp16"}
        return {
            "common": {"output_count": self.shape[0]},
            "encoded": encoded,
            "external": self.record,
        }

    def on_packed(self, s, x):
        """Adds the layer to the graph `s`, on a tensor [rows, inputs, 1, 1] tagged NC4HW4."""
        return s.op("Convolution", [x], "Convolution", **self.fields)

    def on_rows(self, s, x):
        """The same on a tensor [rows, inputs]."""
        return as_rows(s, self.on_packed(s, as_packed(s, x, self.shape[1])), self.shape[0])


def reshape(s, x, *dims):
    return s.op("Reshape", [x], "Reshape", dims=list(dims), order="NCHW")


def as_packed(s, x, width):
    return s.convert(reshape(s, x, -1, width, 1, 1), "NC4HW4")


def as_rows(s, x, width):
    return reshape(s, s.convert(x, "NCHW"), -1, width)


def columns(s, x, start, end, step=1):
    return s.op("StridedSlice", [x, [start], [end], [1], [step]], "StridedSlice", from_type=1)


def unary(s, kind, x):
    return s.op("UnaryOp", [x], "Unary", kind=kind)


class Expert:
    """An MLP in one of the FORMS. add_to() writes its ops, and calling it gives NumPy's result."""

    FORMS = ("three_matrices", "fused", "halves", "gelu", "clamped", "ungated")

    def __init__(self, g, form, width, inner):
        self.form, self.inner = form, inner
        sizes = {"three_matrices": [inner] * 2, "fused": [inner] * 2, "ungated": [inner]}
        self.first = [
            Layer(g, size, width, form == "clamped") for size in sizes.get(form, [2 * inner])
        ]
        self.last = Layer(g, width, inner, form == "clamped")

    def add_to(self, s, x):
        if self.form == "fused":
            inputs = [as_packed(s, x, self.last.shape[0])]
            parts = [layer.fields for layer in self.first]
            hidden = s.op("FusedLinear", inputs, "FusedLinear", parts=parts, gated=True)
            return as_rows(s, self.last.on_packed(s, hidden), self.last.shape[0])
        y, *others = (layer.on_rows(s, x) for layer in self.first)
        mul, add = partial(s.binary, "Mul"), partial(s.binary, "Add")
        if self.form == "three_matrices":
            hidden = mul(unary(s, "Silu", y), others[0])
        elif self.form == "ungated":
            hidden = unary(s, "Square", s.binary("Max", y, 0.0))
        elif self.form == "clamped":
            up = s.op("ReLU6", [columns(s, y, 1, END, 2)], "Clamp", low=-1, high=1)
            gate = s.binary("Min", columns(s, y, 0, END, 2), 1.0)
            hidden = mul(add(up, 1.0), mul(gate, unary(s, "Sigmoid", mul(gate, 1.702))))
        else:
            up, gate = columns(s, y, self.inner, END), columns(s, y, 0, self.inner)
            if self.form == "halves":
                hidden = mul(up, unary(s, "Silu", gate))
            else:
                curve = mul(0.797885, add(gate, mul(0.044715, mul(gate, unary(s, "Square", gate)))))
                hidden = mul(up, mul(0.5, mul(gate, add(1.0, unary(s, "Tanh", curve)))))
        return self.last.on_rows(s, hidden)

    def __call__(self, x):
        y = np.concatenate([layer(x) for layer in self.first], axis=-1)
        gate, up = y[..., : self.inner], y[..., self.inner :]
        if self.form == "ungated":
            return self.last(np.maximum(y, 0) ** 2)
        if self.form == "clamped":
            gate, up = np.minimum(y[..., ::2], 1), np.clip(y[..., 1::2], -1, 1)
            return self.last((up + 1) * gate / (1 + np.exp(-1.702 * gate)))
        if self.form == "gelu":
            return self.last(up * gate * (1 + np.tanh(0.797885 * (gate + 0.044715 * gate**3))) / 2)
        return self.last(up * gate / (1 + np.exp(-gate)))


def mixture(g, experts, x, weights, choices, top_k):
    """Adds a MoE op, and a subgraph for each expert."""
    layer = len(g.subgraphs)
    for number, expert in enumerate(experts):
        g.subgraph(f"/expert/{layer}_{number}", ["Float"], lambda s, y, e=expert: [e.add_to(s, y)])
    values = {"num_experts": len(experts), "top_k": top_k, "layer_id": layer}
    attributes = [{"key": key, "integer": value} for key, value in values.items()]
    return g.op("MoE", [x, weights, choices], "Extra", attributes=attributes)


def short_conv(g, x, taps, output_format="NHWC"):
    """`taps` is [channels, 1, K]."""
    fields = {"key_heads": 1, "value_heads": 1, "key_size": len(taps), "value_size": len(taps)}
    fields |= {"kind": "short_conv", "default_format": output_format}
    unused = g.const(0.0)
    return g.op("LinearAttention", [x, unused, unused, taps], "LinearAttention", **fields)


# ---- Blocks, which take an MLP's place: each goes from rows [rows, width] to rows.


def dense_block(g, x, width, inner):
    return Expert(g, "three_matrices", width, inner).add_to(g, x)


def experts_block(g, x, width, count=6, chosen=2, inner=48, form="halves"):
    """The router picks by a biased sigmoid, as LFM2's does."""
    scores = unary(g, "Sigmoid", Layer(g, count, width).on_rows(g, x))
    biased = g.binary("Add", scores, g.normal(count) / 100)
    _, choices = g.op("TopKV2", [biased, [chosen]], outputs=2)
    weights = g.op("GatherElements", [scores, choices, [1]])
    experts = [Expert(g, form, width, inner) for _ in range(count)]
    return mixture(g, experts, x, weights, choices, chosen)


def conv_block(g, x, width, taps=3):
    mixed = Layer(g, 3 * width, width).on_packed(g, as_packed(g, x, width))
    y = short_conv(g, mixed, g.normal(width, 1, taps), "NC4HW4")
    return as_rows(g, Layer(g, width, width).on_packed(g, y), width)


def replace_mlps(bundle, blocks):
    """Puts one block in the place of each MLP of a bundle that `minnow convert` wrote."""
    graph = EditedGraph(bundle / "llm.mnn")
    layers = graph.of_type("Convolution")
    gates, downs = (
        [op for op in layers if key in op["name"]] for key in ("gate_proj", "down_proj")
    )
    g = GraphWriter()
    g.names = graph.names
    g.weights = bytearray((bundle / "llm.mnn.weight").read_bytes())
    for block, gate, down in zip(blocks, gates, downs, strict=False):
        width = down["parameters"]["common"]["output_count"]
        as_packed(g, block(g, as_rows(g, gate["inputs"][0], width), width), width)
        g.ops[-1]["outputs"] = down["outputs"]
        place = graph.ops.index(down)
        graph.ops[place : place + 1] = json.loads(json.dumps(g.ops, default=plain))
        g.ops = []
    graph.net["subgraphs"] = json.loads(json.dumps(g.subgraphs, default=plain))
    graph.save()
    (bundle / "llm.mnn.weight").write_bytes(g.weights)
    return bundle


if __name__ == "__main__":
    count, chosen, inner = map(int, sys.argv[2:])
    sparse = partial(experts_block, count=count, chosen=chosen, inner=inner)
    replace_mlps(
        Path(sys.argv[1]),
        itertools.repeat(sparse if count else partial(dense_block, inner=chosen * inner)),
    )
