"""Chat, embeddings and text to picture from MNN model bundles, on your own device."""

from . import _native
from ._call import Delta, Progress
from .chat import Model, Stream
from .encoders import Embedder, Ranked, Reranker
from .errors import ContextFullError, InvalidArgumentError, MinnowError, NotFoundError
from .painter import Painter
from .reply import Reply, Stats, TokenScore, ToolCall

__version__ = _native.version()

__all__ = [
    "ContextFullError",
    "Delta",
    "Embedder",
    "InvalidArgumentError",
    "MinnowError",
    "Model",
    "NotFoundError",
    "Painter",
    "Progress",
    "Ranked",
    "Reply",
    "Reranker",
    "Stats",
    "Stream",
    "TokenScore",
    "ToolCall",
]
