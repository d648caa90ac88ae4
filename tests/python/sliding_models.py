"""Tiny bundles whose layers have sliding windows, spelled as MNN's exporter spells Gemma 3's."""

from graph_editing import EditedGraph
from tiny_models import patch_keys, tiny_bundle


def slides(layer):
    return layer % 6 != 5


def tiny_sliding_bundle(bin_dir, folder, window, **settings):
    """A Llama in which five layers of six have the window. Its checkpoint knows nothing of that."""
    tiny_bundle(bin_dir, folder, layers=6, **settings)
    graph = EditedGraph(folder / "llm.mnn")
    mask = graph.maker("attention_mask")
    mask["parameters"]["dims"] = [2, 1, 1, -1, -1]
    for layer, op in enumerate(graph.of_type("Attention")):
        index = graph.ints(op, [int(slides(layer))], dims=[])
        op["inputs"][3] = graph.insert(op, "GatherV2", [mask["outputs"][0], index])
    graph.save()
    patch_keys(folder / "llm_config.json", attention_type="mix", sliding_window=window)
    return folder
