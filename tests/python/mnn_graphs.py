"""Writes small .mnn graphs, and runs them in Minnow and in the MNN wheel."""

import json
import subprocess
from pathlib import Path

import numpy as np

SCHEMA = Path(__file__).resolve().parents[2] / "src" / "formats" / "mnn" / "schema.fbs"


def plain(value):
    return value.ravel().tolist() if isinstance(value, np.ndarray) else value.item()


class GraphWriter:
    """A graph under construction. Tensors are their numbers."""

    def __init__(self):
        self.ops = []
        self.names = []
        self.subgraphs = []
        self.feeds = {}  # Each input's array, and its shape as the driver takes it.
        self.weights = bytearray()
        self.rows = 0  # The length of the pass, if the graph is stateful.
        self.random = np.random.default_rng(0)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def op(self, op_type, inputs, table=None, /, outputs=1, default_format="NHWC", **fields):
        """An input that is not a tensor's number becomes a constant."""
        inputs = [x if isinstance(x, int) else self.const(x) for x in inputs]
        made = list(range(len(self.names), len(self.names) + outputs))
        self.names += [f"t{tensor}" for tensor in made]
        op = {"type": op_type, "name": f"t{made[0]}", "inputs": inputs, "outputs": made}
        op["default_format"] = default_format
        if table:
            op |= {"parameters_type": table, "parameters": fields}
        self.ops.append(op)
        return made[0] if outputs == 1 else made

    def const(self, values, format="NCHW"):
        values = np.asarray(values)
        if values.dtype.kind == "f":
            data = {"float32s": values.astype(np.float32)}
        else:
            data = {"data_type": "Int32", "int32s": values}
        return self.op("Const", [], "Blob", dims=list(values.shape), format=format, **data)

    def feed(self, array, format="NCHW", free=()):
        """An input. Minnow sees the axes in `free` as symbols, one for each extent."""
        array = np.asarray(array)
        floats = array.dtype.kind == "f"
        array = array.astype(np.float32 if floats else np.int32)
        kind = "Float" if floats else "Int32"
        tensor = self.op(
            "Input", [], "Input", dims=list(array.shape), data_type=kind, format=format
        )
        shape = [f"s{n}={n}" if axis in free else str(n) for axis, n in enumerate(array.shape)]
        self.feeds[self.names[tensor]] = (array, ",".join(shape))
        return tensor

    def x(self, *shape, **options):
        return self.feed(self.normal(*shape), **options)

    def convert(self, x, to):
        return self.op("ConvertTensor", [x], "Convert", to=to)

    def packed(self, *shape, **options):
        return self.convert(self.x(*shape, **options), "NC4HW4")

    def binary(self, kind, a, b, **fields):
        return self.op("BinaryOp", [a, b], "Binary", kind=kind, **fields)

    def external(self, *parts):
        """Appends the parts to the weight file, at an odd offset."""
        self.weights += b"\xff" * (1 + len(self.weights) % 2)
        record = [len(self.weights), *map(len, parts)]
        self.weights += b"".join(parts)
        return record

    def subgraph(self, name, input_types, body):
        """`body` takes a writer and its inputs, and returns its outputs."""
        inner = GraphWriter()
        inner.random = self.random
        inputs = [inner.op("Input", [], "Input", data_type=t, format="NCHW") for t in input_types]
        outputs = body(inner, *inputs)
        graph = {"name": name, "inputs": inputs, "outputs": outputs, "ops": inner.ops}
        self.subgraphs.append(graph | {"tensor_names": [f"{name}/{n}" for n in inner.names]})

    def save(self, folder, outputs, schema=SCHEMA):
        outputs = [outputs] if isinstance(outputs, int) else outputs
        self.outputs = [self.names[tensor] for tensor in outputs]
        net = {"ops": self.ops, "tensor_names": self.names, "output_names": self.outputs}
        net |= {"source": "Onnx", "biz_code": "test", "subgraphs": self.subgraphs}
        (folder / "graph.json").write_text(json.dumps(net, default=plain))
        subprocess.run(["flatc", "-b", "-o", folder, schema, folder / "graph.json"], check=True)
        self.path = (folder / "graph.bin").rename(folder / "graph.mnn")
        if self.weights:
            (folder / "graph.mnn.weight").write_bytes(self.weights)
        return self

    def run_in_mnn(self):
        import MNN

        formats = {
            op["name"]: op["parameters"]["format"] for op in self.ops if op["type"] == "Input"
        }
        module = MNN.nn.load_module_from_file(str(self.path), list(self.feeds), self.outputs)
        inputs = []
        for name, (array, _) in self.feeds.items():
            kind = MNN.expr.float if array.dtype == np.float32 else MNN.expr.int
            layout = getattr(MNN.expr, formats[name])
            inputs.append(MNN.expr.const(array.ravel().tolist(), array.shape, layout, kind))
        results = []
        for result in module.forward(inputs):
            if result.data_format == MNN.expr.NC4HW4:
                result = MNN.expr.convert(result, MNN.expr.NCHW)
            results.append(np.array(result.read_as_tuple()).reshape(result.shape))
        return results


class Driver:
    """Runs graphs in Minnow."""

    def __init__(self, bin_dir, folder):
        self.program = bin_dir / "graph_driver"
        self.folder = folder

    def call(self, mode, path, feeds, rows=0):
        command = [self.program, mode, path, self.folder, str(rows)]
        for number, (name, (array, shape)) in enumerate(feeds.items()):
            array.tofile(self.folder / f"in{number}")
            command += [name, shape]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    def run_file(self, mode, path, feeds, rows=0):
        done = self.call(mode, path, feeds, rows)
        assert done.returncode == 0, done.stderr
        lines = [line.split() for line in done.stdout.splitlines()]
        return [
            np.fromfile(self.folder / f"out{number}", kind).reshape([int(n) for n in shape])
            for number, (kind, *shape) in enumerate(lines)
        ]

    def check(self, graph, expected, tolerance=1e-5):
        """Minnow gives the `expected` arrays, with fusions and without."""
        for mode in ("plain", "fused"):
            results = self.run_file(mode, graph.path, graph.feeds, graph.rows)
            for result, wanted in zip(results, expected, strict=True):
                assert result.shape == wanted.shape
                assert (result.dtype.kind == "f") == (wanted.dtype.kind == "f")
                np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)

    def check_survives_damage(self, graph):
        """Each damaged copy runs or is refused. Both must happen, or the test saw too little."""
        done = self.call("mutate", graph.path, graph.feeds, graph.rows)
        assert done.returncode == 0, done.stderr
        ran, copies = map(int, done.stdout.split())
        assert 0 < ran < copies

    def refusal(self, graph):
        done = self.call("fused", graph.path, graph.feeds, graph.rows)
        assert done.returncode == 1
        return done.stderr
