"""Rewrites an MTP head's graph in the ways that another exporter might have written it."""

from graph_editing import EditedGraph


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
    head = EditedGraph(path)
    for edit in edits:
        edit(head)
    head.save()
