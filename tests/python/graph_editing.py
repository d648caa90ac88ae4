"""Edits a .mnn file in place. Floats inside it are rounded to six decimals, as exporters do."""

import json
import re
import subprocess

from mnn_graphs import SCHEMA


def _complete_schema(path):
    """flatc cannot print a table that the schema leaves out, so each gets an empty one."""
    text = SCHEMA.read_text()
    union = re.search(r"union Parameters \{(.*?)\}", text, re.S)
    known = {int(number): name for name, number in re.findall(r"(\w+) = (\d+)", union[1])}
    members = [known.get(number, f"Other{number}") for number in range(1, max(known) + 1)]
    tables = "".join(f"table {name} {{}}\n" for name in members if name not in known.values())
    path.write_text(text.replace(union[0], f"{tables}union Parameters {{{', '.join(members)}}}"))
    return path


class EditedGraph:
    def __init__(self, path):
        self.path = path
        self.schema = _complete_schema(path.parent / "complete.fbs")
        self._flatc("--json", "--strict-json", "--raw-binary", self.schema, "--", path)
        self.net = json.loads(path.with_suffix(".json").read_text())
        self.names = self.net["tensor_names"]
        self.ops = self.net["ops"]

    def _flatc(self, *args):
        subprocess.run(["flatc", "--no-warnings", "-o", self.path.parent, *args], check=True)

    def save(self, *flags):
        self.net["tensor_count"] = len(self.names)
        self.path.with_suffix(".json").write_text(json.dumps(self.net))
        self._flatc("-b", *flags, self.schema, self.path.with_suffix(".json"))
        self.path.with_suffix(".bin").replace(self.path)

    def of_type(self, op_type):
        return [op for op in self.ops if op.get("type") == op_type]

    def maker(self, name):
        return next(op for op in self.ops if self.names.index(name) in op["outputs"])

    def insert(self, before, op_type, inputs, table=None, /, outputs=1, **fields):
        """Adds an op ahead of the op `before`, or else at the end."""
        made = list(range(len(self.names), len(self.names) + outputs))
        self.names += [f"added{tensor}" for tensor in made]
        op = {"type": op_type, "name": self.names[-1], "inputs": inputs, "outputs": made}
        if table:
            op |= {"parameters_type": table, "parameters": fields}
        self.ops.insert(self.ops.index(before) if before else len(self.ops), op)
        return made[0] if outputs == 1 else made

    def redeclare(self, name, dims, to_old_dims, copies=1):
        """Gives an input another shape, from which ops make the one that the graph expects."""
        old = self.maker(name)
        new = self.insert(old, "Input", [], "Input", **{**old["parameters"], "dims": dims})
        self.names[old["outputs"][0]], self.names[new] = f"old_{name}", name
        shaped = self.insert(old, "Reshape", [new], "Reshape", dims=to_old_dims)
        old.update(type="Concat", inputs=[shaped] * copies, parameters_type="Axis", parameters={})

    def rename(self, old, new):
        self.names[self.names.index(old)] = new
        outputs = self.net["output_names"]
        outputs[:] = [new if name == old else name for name in outputs]

    def change_schema(self, old, new):
        """The graph is then saved as an MNN with that schema would write it."""
        text = self.schema.read_text()
        assert text.count(old) == 1
        self.schema.write_text(text.replace(old, new))

    def ints(self, before, values, dims=None):
        dims = [len(values)] if dims is None else dims
        blob = {"dims": dims, "data_type": "Int32", "int32s": values, "format": "NCHW"}
        return self.insert(before, "Const", [], "Blob", **blob)
