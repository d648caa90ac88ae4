"""Compares the speed and the accuracy of embedding with ONNX Runtime's, on all-MiniLM-L6-v2.

    pip install onnxruntime tokenizers huggingface_hub
    python bench/embedding.py --threads 2 [--sentences 1000] [--rounds 3]

The sentences come from the language reference that Python carries. Each engine's time runs from
texts to vectors of unit length. Minnow's includes one request to its server. ONNX Runtime gets
batches sorted by length, so that it pads little, and the batch size that suits it best.
"""

import argparse
import base64
import http.client
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from programs import serving
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[1]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
ONNX_FILES = {"fp32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
BATCH_SIZES = (8, 32, 128)

Embed = Callable[[list[str]], np.ndarray]


def sentences(count: int) -> list[str]:
    prose = " ".join(" ".join(topics.values()).split())
    found = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][^.|=]{20,250}\.(?= )", prose)))
    if len(found) < count:
        sys.exit(f"there are only {len(found)} sentences")
    return found[:count]


def embed_with_minnow(address: str, texts: list[str]) -> np.ndarray:
    with closing(http.client.HTTPConnection(address)) as connection:
        body = {"input": texts, "encoding_format": "base64"}
        connection.request("POST", "/v1/embeddings", json.dumps(body))
        data = json.load(connection.getresponse())["data"]
    return np.stack([np.frombuffer(base64.b64decode(item["embedding"]), "<f4") for item in data])


class OnnxEmbedder:
    def __init__(self, file: str, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(
            hf_hub_download(ONNX_MODEL, file), options, providers=["CPUExecutionProvider"]
        )
        self.tokenizer = Tokenizer.from_file(hf_hub_download(ONNX_MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def embed(self, texts: list[str], batch_size: int) -> np.ndarray:
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch(texts)]
        order = np.argsort([len(ids) for ids in tokens])
        sums = []
        for first in range(0, len(texts), batch_size):
            batch = [tokens[i] for i in order[first : first + batch_size]]
            ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch], np.int64)
            mask = np.sign(ids)  # Only padding has the id 0.
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            [states] = self.session.run(None, inputs)
            sums.append((mask[:, None].astype(np.float32) @ states)[:, 0])
        vectors = np.concatenate(sums)[np.argsort(order)]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def seconds_of(embed: Embed, texts: list[str]) -> float:
    time.sleep(0.2)  # The threads of the engine that ran before spin for a while.
    start = time.perf_counter()
    embed(texts)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minnow", type=Path, default=ROOT / "build/release/bin/minnow")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    texts = sentences(options.sentences)

    with serving(options.minnow, Path(MODEL), 1, options.threads) as address:
        engines: dict[str, Embed] = {}
        for name, file in ONNX_FILES.items():
            peer = OnnxEmbedder(file, options.threads)
            sized = {size: partial(peer.embed, batch_size=size) for size in BATCH_SIZES}
            trials = {size: seconds_of(embed, texts[::2]) for size, embed in sized.items()}
            best = min(trials, key=trials.__getitem__)
            engines[f"ONNX Runtime, {name}, batches of {best}"] = sized[best]
        engines["Minnow"] = partial(embed_with_minnow, address)
        vectors = {name: embed(texts) for name, embed in engines.items()}
        rounds = [
            {name: seconds_of(embed, texts) for name, embed in engines.items()}
            for _ in range(options.rounds)
        ]

    tokens = sum(len(encoding) for encoding in peer.tokenizer.encode_batch(texts))
    print(f"{len(texts)} sentences, {tokens} tokens; ONNX Runtime {onnxruntime.__version__}\n")
    print("| Engine | Median, s | Over Minnow's | Least cosine with fp32 | Mean cosine |")
    print("|---|---|---|---|---|")
    medians = {name: statistics.median(times[name] for times in rounds) for name in engines}
    exact = next(iter(vectors.values()))
    for name, median in medians.items():
        cosines = (vectors[name] * exact).sum(axis=1)
        print(
            f"| {name} | {median:.2f} | {median / medians['Minnow']:.2f} "
            f"| {cosines.min():.4f} | {cosines.mean():.4f} |"
        )


if __name__ == "__main__":
    main()
