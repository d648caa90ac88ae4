"""Tiny bundles that lack what MNN's exporter leaves out: RoPE scaling and the trained length."""

import json

from graph_editing import EditedGraph
from tiny_models import patch_keys, tiny_checkpoint


def add_token(checkpoint, text):
    path = checkpoint / "tokenizer.json"
    tokens = json.loads(path.read_text())["added_tokens"]
    added = {**tokens[0], "id": tokens[-1]["id"] + 1, "content": text}
    patch_keys(path, added_tokens=[*tokens, added])


def tiny_converted(minnow, bin_dir, folder, token=None, **settings):
    """An unquantised bundle. Its checkpoint is at that path plus -checkpoint."""
    checkpoint = tiny_checkpoint(bin_dir, folder.with_name(f"{folder.name}-checkpoint"), **settings)
    if token:
        add_token(checkpoint, token)
    minnow("convert", checkpoint, "--out", folder, "--bits", 16, "--threads", 1)
    return folder


def tiny_export(minnow, bin_dir, folder, **settings):
    """The same, with none of the marks and keys that tell that Minnow converted it."""
    tiny_converted(minnow, bin_dir, folder, **settings)
    graph = EditedGraph(folder / "llm.mnn")
    graph.net["biz_code"] = "MNNTest"
    graph.save()
    patch_keys(folder / "llm_config.json", max_position_embeddings=None)
    return folder
