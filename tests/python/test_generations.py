"""Generated bundles, rewritten as older and newer releases of MNN's exporter write them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conversion import continue_prompt, draw_triangle, relative_error, run_exactly
from graph_editing import EditedGraph
from mnn_graphs import SCHEMA, Driver, GraphWriter
from serving import Server
from tiny_models import patch_keys, tiny_bundle

WIDTH = 64
LFS_POINTER = (
    f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 1176647702\n"
)


def edited(source, folder, edit=None, file="llm.mnn"):
    """A copy of the bundle. With no edit, its floats are only rounded like the edited ones'."""
    shutil.copytree(source, folder)
    graph = EditedGraph(folder / file)
    if edit:
        edit(graph)
    graph.save("--force-defaults")
    return folder


def take_last_row(graph, make_cut):
    """Replaces the slice from `logits_index` by make_cut's, and flattens the logits."""
    index = graph.maker("logits_index")
    [cut] = [op for op in graph.ops if index["outputs"][0] in op.get("inputs", [])]
    graph.ops.remove(index)
    row = make_cut(cut, cut["inputs"][0])
    flat = {"parameters_type": "Reshape", "parameters": {"dims": [1, 1, WIDTH]}}
    cut.update(type="Reshape", inputs=[row], **flat)
    graph.rename("logits", "last_logits")
    inputs = graph.maker("last_logits")["outputs"]
    graph.names[graph.insert(None, "Reshape", inputs, "Reshape", dims=[-1])] = "logits"
    graph.net["output_names"] = ["logits"]


def by_slice(graph):
    def make_cut(before, x):
        x = graph.insert(before, "Reshape", [x], "Reshape", dims=[1, -1, WIDTH])
        bounds = [graph.ints(before, [value]) for value in (-1, 1 << 30, 1, 1)]
        return graph.insert(before, "StridedSlice", [x, *bounds], "StridedSlice", from_type=1)

    take_last_row(graph, make_cut)


def by_gather(graph):
    """As 3.0.0 converts x[-1]: the index is (rows - 1) mod rows."""

    def make_cut(before, x):
        def binary(kind, a, b):
            return graph.insert(before, "BinaryOp", [a, b], "Binary", kind=kind)

        zero, minus_one = (graph.ints(before, [value], dims=[]) for value in (0, -1))
        x = graph.insert(before, "Reshape", [x], "Reshape", dims=[-1, WIDTH])
        rows = graph.insert(before, "GatherV2", [graph.insert(before, "Shape", [x]), zero, zero])
        index = binary("Mod", binary("Add", minus_one, rows), rows)
        return graph.insert(before, "GatherV2", [x, index, zero])

    take_last_row(graph, make_cut)


@pytest.fixture(scope="module")
def plain(text_bundle, tmp_path_factory):
    return edited(text_bundle, tmp_path_factory.mktemp("plain") / "plain")


@pytest.fixture(scope="module", params=[by_slice, by_gather])
def flat(request, text_bundle, tmp_path_factory):
    return edited(text_bundle, tmp_path_factory.mktemp("flat") / "flat", request.param)


def test_flat_logits_are_drafted_for(minnow, plain, flat):
    wanted, wanted_logits = continue_prompt(minnow, plain, "--draft", "off", tokens=12)
    reply, logits = continue_prompt(minnow, flat, "--draft", plain, "--draft-depth", 3, tokens=12)
    assert reply["ids"] == wanted["ids"]
    assert reply["stats"]["accepted"] >= 6
    assert relative_error(logits, wanted_logits) < 1e-5


def test_flat_logits_are_evaluated(minnow, plain, flat):
    text = ["--text", Path(__file__).parents[2] / "LICENSE", "--max-tokens", 100]
    result = minnow.json("eval", flat, "--against", plain, *text, "--precision", "high")
    assert (result["tokens"], result["top1"]) == (100, 1)
    assert result["kl"] < 1e-6


def test_flat_logits_are_batched(minnow, plain, flat):
    prompts = ["Hi", "Tell me of the sea.", "One, two, three", "Why?"]
    with Server(minnow, plain, flat, "--precision", "high", "--draft", "off") as server:

        def complete(model, prompt):
            body = {"model": model, "prompt": prompt, "temperature": 0, "ignore_eos": True}
            return [
                choice["text"] for choice in server.post("/v1/completions", body).json["choices"]
            ]

        together = complete("flat", prompts)
        assert server.metric("passes_total") < server.metric("generated_tokens_total")
        assert together == [complete("plain", prompt)[0] for prompt in prompts]


ATTENTION_END = "scale_or_softcap:float;"


def adding(op_type, old, new, **fields):
    def edit(graph):
        graph.change_schema(old, new)
        assert graph.of_type(op_type)
        for op in graph.of_type(op_type):
            op["parameters"] |= fields

    return edit


@pytest.mark.parametrize(
    ("op_type", "old", "new", "field", "value", "named"),
    [
        ("Attention", ATTENTION_END, ATTENTION_END + " softcap:float;", "softcap", 50, "'softcap'"),
        ("Attention", ATTENTION_END, "softcap:float;", "softcap", 50, "'softcap'"),
        ("LayerNorm", "rms:bool;", "rms:bool; a:bool; b:bool;", "b", True, "field 8"),
        ("LayerNorm", "rms:bool;", "rms:bool; a:bool; b:long;", "b", 1 << 60, "field 8"),
        ("BinaryOp", "activation:int;", "activation:int; a:short;", "a", 256, "field 3"),
    ],
)
def test_a_later_field_is_accepted_until_it_is_set(
    minnow, text_bundle, plain, tmp_path, op_type, old, new, field, value, named
):
    zero = edited(text_bundle, tmp_path / "zero", adding(op_type, old, new, **{field: 0}))
    np.testing.assert_array_equal(
        continue_prompt(minnow, zero)[1], continue_prompt(minnow, plain)[1]
    )
    used = edited(text_bundle, tmp_path / "used", adding(op_type, old, new, **{field: value}))
    for command in (["show", used], ["run", used, "Hi"]):
        refusal = minnow(*command, expect=1).stderr
        assert named in refusal
        assert f"({op_type}, op type" in refusal


@pytest.mark.parametrize("field", ["interleaved", "norm_after"])
def test_ropes_later_fields_are_refused_by_name(bin_dir, tmp_path, field):
    later = tmp_path / "later.fbs"
    end = "k_norm:LayerNorm;"
    later.write_text(SCHEMA.read_text().replace(end, end + " interleaved:bool; norm_after:bool;"))
    g = GraphWriter()
    inputs = [g.x(3, 8) for _ in range(4)]
    sizes = {"heads": 1, "kv_heads": 1, "head_size": 8}
    g.save(tmp_path, g.op("RoPE", inputs, "Rope", outputs=2, **sizes, **{field: True}), later)
    assert f"'{field}'" in Driver(bin_dir, tmp_path).refusal(g)


@pytest.mark.parametrize("value", [0, 1])
def test_a_later_kind_of_table_is_accepted_until_it_is_set(minnow, text_bundle, tmp_path, value):
    def edit(graph):
        graph.change_schema("union Parameters {", "table Later { a:int; }\nunion Parameters {")
        graph.change_schema("Rope, FusedLinear}", "Rope, FusedLinear, Later}")
        reader = graph.of_type("LayerNorm")[0]
        reader["inputs"] = [graph.insert(reader, "Identity", reader["inputs"], "Later", a=value)]

    done = minnow("show", edited(text_bundle, tmp_path / "later", edit), expect=value)
    assert ("field 0 is set" in done.stderr) == bool(value)


def test_indexed_linear_is_refused_by_name(minnow, text_bundle, tmp_path):
    def edit(graph):
        graph.of_type("Convolution")[0]["type"] = 309

    refusal = minnow("run", edited(text_bundle, tmp_path / "moe", edit), "Hi", expect=1).stderr
    assert "(IndexedLinear, op type 309): this op is not supported" in refusal


def cut_patches_in_the_graph(graph):
    old = graph.maker("patches")
    declared = {**old["parameters"], "dims": [-1, 3, -1, -1]}
    pixels = graph.insert(old, "Input", [], "Input", **declared)
    graph.names[pixels] = "pixel_values"
    shape = graph.insert(old, "Shape", [pixels])

    def groups(axis):
        extent = graph.insert(old, "GatherV2", [shape, graph.ints(old, [axis])])
        return graph.insert(old, "BinaryOp", [extent, graph.ints(old, [32])], "Binary", kind="Div")

    inside = graph.ints(old, [2, 16])
    parts = [graph.ints(old, [1, 2, 3]), groups(2), inside, groups(3), inside]
    cut = graph.insert(
        old, "Reshape", [pixels, graph.insert(old, "Concat", parts, "Axis")], "Reshape"
    )
    moved = graph.insert(old, "Permute", [cut], "Permute", order=[0, 3, 6, 4, 7, 2, 1, 5, 8])
    old.update(type="Reshape", inputs=[moved], parameters_type="Reshape")
    old["parameters"] = {"dims": [-1, 1536]}


@pytest.fixture
def pixel_bundle(vision_bundle, tmp_path):
    folder = edited(vision_bundle, tmp_path / "pixels", cut_patches_in_the_graph, "visual.mnn")
    sizes = {"patch_size": 16, "spatial_merge_size": 2, "temporal_patch_size": 2}
    processor = {"version": 2, "input_layout": "pixels", **sizes}
    patch_keys(folder / "llm_config.json", vision_merge_size=2, vision_processor=processor)
    return folder


def test_a_tower_that_takes_pixels_sees_the_same(minnow, vision_bundle, pixel_bundle, tmp_path):
    patches = edited(vision_bundle, tmp_path / "patches", file="visual.mnn")
    for size in [(224, 320), (500, 130)]:
        question = ["What is it?", "--image", draw_triangle(tmp_path / "triangle.png", *size)]
        wanted = run_exactly(minnow, patches, *question)[1]
        assert relative_error(run_exactly(minnow, pixel_bundle, *question)[1], wanted) < 1e-5
    assert minnow("show", pixel_bundle).stderr == ""


def unknown_op(folder):
    graph = EditedGraph(folder / "visual.mnn")
    graph.of_type("LayerNorm")[-1]["type"] = "GridSample"
    graph.save()


TOWER_FAULTS = {
    "visual.mnn.weight": lambda folder: (folder / "visual.mnn.weight").unlink(),
    "Git LFS": lambda folder: (folder / "visual.mnn").write_text(LFS_POINTER),
    "GridSample": unknown_op,
    "image_pad": lambda folder: patch_keys(folder / "llm_config.json", image_pad=None),
    "spatial_merge_size": lambda folder: patch_keys(
        folder / "llm_config.json", vision_processor={"spatial_merge_size": 3}
    ),
}


@pytest.mark.parametrize("named", TOWER_FAULTS)
def test_pictures_that_a_run_refuses_are_not_promised(minnow, pixel_bundle, tmp_path, named):
    assert minnow.json("show", pixel_bundle)["architecture"]["vision"]
    TOWER_FAULTS[named](pixel_bundle)
    shown = minnow.json("show", pixel_bundle)["architecture"]
    assert not shown["vision"]
    assert named in shown["vision_fault"]
    picture = draw_triangle(tmp_path / "triangle.png", 128, 128)
    assert named in minnow("run", pixel_bundle, "Hi", "--image", picture, expect=1).stderr
    with Server(minnow, pixel_bundle) as server:
        assert not server.get("/v1/models").json["data"][0]["minnow"]["vision"]
        assert server.chat()["usage"]["completion_tokens"] > 0


def test_a_git_lfs_pointer_is_named_in_place_of_any_file(minnow, bin_dir, tmp_path):
    settings = {"family": "qwen3_5", "tied": False, "tower": True, "head": True}
    bundle = tiny_bundle(bin_dir, tmp_path / "model", **settings)
    picture = draw_triangle(tmp_path / "triangle.png", 128, 128)
    # A run does not read the record of the conversion.
    files = [file for file in bundle.iterdir() if file.name != "conversion.json"]
    assert {"llm.mnn.weight", "embeddings_bf16.bin", "visual.mnn"} <= {file.name for file in files}
    for file in files:
        contents = file.read_bytes()
        file.write_text(LFS_POINTER)
        # A head only adds speed, so the reply goes on without it.
        code = 0 if file.name.startswith("mtp") else 1
        said = minnow(
            "run", bundle, "Hi", "--image", picture, "--max-tokens", 1, expect=code
        ).stderr
        assert f"{file.name}: this is a Git LFS pointer" in said
        file.write_bytes(contents)


def test_a_git_lfs_pointer_is_named_in_an_image_bundle(minnow, image_bundle, tmp_path):
    bundle = shutil.copytree(image_bundle, tmp_path / "model")
    for name in ("dit.mnn", "text_encoder.mnn.weight", "vae_config.json", "tokenizer.json"):
        (bundle / name).write_text(LFS_POINTER)
        flags = ["--model", bundle, "--size", 32, "--steps", 1, "--out", tmp_path / "out.png"]
        assert f"{name}: this is a Git LFS" in minnow("image", "A fox", *flags, expect=1).stderr
        shutil.copyfile(image_bundle / name, bundle / name)
