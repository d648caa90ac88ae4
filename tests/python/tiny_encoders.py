"""Tiny BERTs with random weights, as sentence-transformers saves them, and their arithmetic.

It needs only NumPy, so that the tests of the installed package can use it too.

    folder = tiny_bert(tmp_path / "model", pooling="mean", dense=16)
    folder = tiny_bert(tmp_path / "judge", kind="xlm-roberta", labels=1)
"""

import json
import math
import string

import numpy as np

WIDTH, HEADS, LAYERS, POSITIONS = 64, 4, 2, 160
SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
LETTERS = string.ascii_lowercase + string.digits
VOCABULARY = [*SPECIAL, *LETTERS, *(f"##{c}" for c in LETTERS), *".,?:[]", "fish", "the"]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def write_tensors(folder, tensors):
    header, data = {}, b""
    for name, tensor in tensors.items():
        span = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": span}
        data += tensor.tobytes()
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


class Weights(dict):
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def draw(self, name, *shape, mean=0.0, spread=0.5):
        self[name] = self.rng.normal(mean, spread, shape).astype(np.float32)

    def linear(self, name, outputs, inputs=WIDTH):
        self.draw(f"{name}.weight", outputs, inputs, spread=inputs**-0.5)
        self.draw(f"{name}.bias", outputs, spread=0.1)

    def norm(self, name):
        self.draw(f"{name}.weight", WIDTH, mean=1, spread=0.1)
        self.draw(f"{name}.bias", WIDTH, spread=0.1)


def write_tokenizer(folder, is_bert):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    processor = {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 2]}
    if not is_bert:
        processor |= {"type": "RobertaProcessing", "trim_offsets": True, "add_prefix_space": False}
    cleaning = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
    tokenizer = {
        "added_tokens": [
            {"id": i, "content": text, "special": True, **flags} for i, text in enumerate(SPECIAL)
        ],
        "normalizer": {"type": "BertNormalizer", **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": processor,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {text: i for i, text in enumerate(VOCABULARY)},
        },
    }
    write_json(folder / "tokenizer.json", tokenizer)
    write_json(folder / "tokenizer_config.json", {"model_max_length": 1e30})


def add_modules(folder, pooling, dense=0, normalize=True, **pooling_keys):
    """Makes any checkpoint an embedding model. `dense` is the width that a Dense module gives."""
    kinds = ["Transformer", "Pooling", *["Dense"] * bool(dense), *["Normalize"] * normalize]
    modules = [
        {"path": f"{i}_{kind}" if i else "", "type": f"sentence_transformers.models.{kind}"}
        for i, kind in enumerate(kinds)
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode": pooling, **pooling_keys})
    if dense:
        write_json(folder / "2_Dense/config.json", {"in_features": WIDTH, "out_features": dense})
        weights = Weights(seed=2)
        weights.linear("linear", dense)
        write_tensors(folder / "2_Dense", weights)
    return folder


def tiny_bert(folder, kind="bert", labels=0, pooling="mean", seed=1, **module_options):
    """With `labels` it is a cross-encoder, and otherwise an embedding model."""
    is_bert = kind == "bert"
    types = 2 if is_bert else 1
    weights = Weights(seed)
    trunk = ("bert." if is_bert else "roberta.") if labels else ""
    for table, rows in [("word", len(VOCABULARY)), ("position", POSITIONS), ("token_type", types)]:
        weights.draw(f"{trunk}embeddings.{table}_embeddings.weight", rows, WIDTH)
    weights.norm(f"{trunk}embeddings.LayerNorm")
    for layer in (f"{trunk}encoder.layer.{i}" for i in range(LAYERS)):
        for part in ["self.query", "self.key", "self.value", "output.dense"]:
            weights.linear(f"{layer}.attention.{part}", WIDTH)
        weights.norm(f"{layer}.attention.output.LayerNorm")
        weights.linear(f"{layer}.intermediate.dense", 2 * WIDTH)
        weights.linear(f"{layer}.output.dense", WIDTH, 2 * WIDTH)
        weights.norm(f"{layer}.output.LayerNorm")
    if labels:
        weights.linear("bert.pooler.dense" if is_bert else "classifier.dense", WIDTH)
        weights.linear("classifier" if is_bert else "classifier.out_proj", labels)
    name = "Bert" if is_bert else "XLMRoberta"
    config = {
        "model_type": kind,
        "architectures": [name + ("ForSequenceClassification" if labels else "Model")],
        "id2label": {str(i): f"LABEL_{i}" for i in range(labels or 1)},
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_hidden_layers": LAYERS,
        "intermediate_size": 2 * WIDTH,
        "max_position_embeddings": POSITIONS,
        "type_vocab_size": types,
        "vocab_size": len(VOCABULARY),
        "pad_token_id": 1,
    }
    write_json(folder / "config.json", config)
    write_tensors(folder, weights)
    write_tokenizer(folder, is_bert)
    return folder if labels else add_modules(folder, pooling, **module_options)


def bert_states(weights, ids):
    """The last layer's state of each token, for a BERT that tiny_bert() made to embed."""

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    tables = {"word": ids, "position": np.arange(len(ids)), "token_type": 0}
    x = sum(weights[f"embeddings.{name}_embeddings.weight"][at] for name, at in tables.items())
    x = norm(x, "embeddings.LayerNorm")
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        q, k, v = (
            linear(x, f"{layer}.attention.self.{part}").reshape(len(ids), HEADS, -1).swapaxes(0, 1)
            for part in ["query", "key", "value"]
        )
        scores = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS))
        mixed = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x += linear(mixed, f"{layer}.attention.output.dense")
        x = norm(x, f"{layer}.attention.output.LayerNorm")
        inner = linear(x, f"{layer}.intermediate.dense")
        inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        x = norm(x + linear(inner, f"{layer}.output.dense"), f"{layer}.output.LayerNorm")
    return x
