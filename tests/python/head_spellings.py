"""Rewrites an MTP head's graph in the ways that another exporter might have written it."""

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


class Head:
    def __init__(self, path):
        self.path = path
        self.schema = _complete_schema(path.parent / "complete.fbs")
        self._flatc("--json", "--strict-json", "--raw-binary", self.schema, "--", path)
        self.net = json.loads(path.with_suffix(".json").read_text())
        self.names = self.net["tensor_names"]
        self.ops = self.net["ops"]

    def _flatc(self, *args):
        subprocess.run(["flatc", "--no-warnings", "-o", self.path.parent, *args], check=True)

    def save(self):
        self.net["tensor_count"] = len(self.names)
        self.path.with_suffix(".json").write_text(json.dumps(self.net))
        self._flatc("-b", self.schema, self.path.with_suffix(".json"))
        self.path.with_suffix(".bin").replace(self.path)

    def of_type(self, op_type):
        return [op for op in self.ops if op.get("type") == op_type]

    def maker(self, name):
        return next(op for op in self.ops if self.names.index(name) in op["outputs"])

    def insert(self, before, op_type, inputs, table=None, /, outputs=1, **fields):
        made = list(range(len(self.names), len(self.names) + outputs))
        self.names += [f"added{tensor}" for tensor in made]
        op = {"type": op_type, "name": self.names[-1], "inputs": inputs, "outputs": made}
        if table:
            op |= {"parameters_type": table, "parameters": fields}
        self.ops.insert(self.ops.index(before), op)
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


def meaningless_names(head):
    for number, op in enumerate(head.of_type("Input")):
        head.rename(head.names[op["outputs"][0]], f"arg{number}")
    head.rename("logits", "out")


def misleading_names(head):
    head.rename("input_embed", "was_embed")
    head.rename("hidden_states", "inputs_embeds")
    head.rename("was_embed", "previous_hidden")


def inputs_reversed(head):
    inputs = head.of_type("Input")
    head.ops[:] = inputs[::-1] + [op for op in head.ops if op not in inputs]


def hidden_first(head):
    """Joins the two the other way round, and puts the halves back for the matrix."""
    matrix = head.ops.index(head.of_type("Convolution")[0])
    join = next(
        op
        for op in reversed(head.ops[:matrix])
        if op.get("type") == "Concat" and op["parameters"].get("axis") in (2, -1)
    )
    swapped = head.insert(join, "Concat", join["inputs"][::-1], "Axis", axis=2)
    join["inputs"] = head.insert(join, "Slice", [swapped], "Split", outputs=2, axis=2)[::-1]


def batch_first(head):
    for name in ("input_embed", "hidden_states"):
        width = head.maker(name)["parameters"]["dims"][-1]
        head.redeclare(name, [1, -1, width], [-1, 1, width])


def positions_flat(head):
    head.redeclare("position_ids", [-1], [1, -1], copies=3)


def positions_in_one_row(head):
    head.redeclare("position_ids", [1, -1], [1, -1], copies=3)


def positions_of_rank_three(head):
    head.redeclare("position_ids", [3, 1, -1], [3, -1])


def _fix_first_row(head, row):
    blob = {"dims": [1], "data_type": "Int32", "int32s": [row], "format": "NCHW"}
    head.maker("logits_index").update(type="Const", parameters_type="Blob", parameters=blob)


def always_every_row(head):
    _fix_first_row(head, 0)


def always_the_last_row(head):
    _fix_first_row(head, -1)


def no_mask(head):
    head.ops.remove(head.maker("attention_mask"))
    for op in head.of_type("Attention"):
        del op["inputs"][3:]


def second_output(head):
    head.net["output_names"].insert(0, head.names[head.of_type("LayerNorm")[-1]["outputs"][0]])


SPELLINGS = [
    [meaningless_names],
    [misleading_names],
    [inputs_reversed],
    [hidden_first],
    [hidden_first, meaningless_names],
    [batch_first],
    [positions_flat],
    [positions_in_one_row],
    [positions_of_rank_three],
    [always_every_row],
    [always_the_last_row],
    [no_mask],
    [second_output, inputs_reversed, no_mask, always_every_row, meaningless_names],
]


def respell(path, edits):
    head = Head(path)
    for edit in edits:
        edit(head)
    head.save()
