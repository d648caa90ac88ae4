"""Embedding models and rerankers."""

import json
import os
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._call import Call, OnProgress, model_name, to_json


class Ranked(NamedTuple):
    position: int  # In the documents that were given.
    score: float
    document: str


class _Encoder:
    _TASK: ClassVar[str]

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        backend: Literal["cpu", "opencl", "vulkan"] | None = None,
        threads: int | None = None,
        precision: Literal["high", "low"] | None = None,
        context: int | None = None,
        offline: bool = False,
        on_progress: OnProgress = None,
    ) -> None:
        options = to_json(
            {
                "task": self._TASK,
                "backend": backend,
                "threads": threads,
                "precision": precision,
                "context": context,
                "offline": offline,
            }
        )
        path = model_name(name)
        self._encoder = Call(
            lambda hooks: _native.Encoder(path, options, hooks), on_progress
        ).wait()
        self.info: dict[str, Any] = json.loads(self._encoder.describe())


class Embedder(_Encoder):
    """Text to vectors. Any number of threads may share one."""

    _TASK = "embed"

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        dimensions: int | None = None,
        normalize: bool = False,
        truncate: bool = False,
        on_progress: OnProgress = None,
    ) -> NDArray[np.float32]:
        """A row for each text, or one vector for a string.

        A text that is too long raises ContextFullError, unless `truncate` is set.
        """
        request = to_json(
            {
                "texts": [texts] if isinstance(texts, str) else list(texts),
                "prompt": prompt,
                "prompt_name": prompt_name,
                "dimensions": dimensions,
                "normalize": normalize,
                "truncate": truncate,
            }
        )
        vectors = Call(lambda hooks: self._encoder.embed(request, hooks), on_progress).wait()
        return vectors.reshape(-1) if isinstance(texts, str) else vectors


class Reranker(_Encoder):
    """Scores how well documents answer a query. Any number of threads may share one."""

    _TASK = "rerank"

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        top_n: int | None = None,
        prompt: str | None = None,
        prompt_name: str | None = None,
        truncate: bool = False,
        on_progress: OnProgress = None,
    ) -> list[Ranked]:
        """Best first."""
        texts = [documents] if isinstance(documents, str) else list(documents)
        request = to_json(
            {
                "query": query,
                "documents": texts,
                "top_n": top_n,
                "prompt": prompt,
                "prompt_name": prompt_name,
                "truncate": truncate,
            }
        )
        ranking = Call(lambda hooks: self._encoder.rerank(request, hooks), on_progress).wait()
        return [
            Ranked(result["index"], result["relevance_score"], texts[result["index"]])
            for result in json.loads(ranking)["results"]
        ]
