"""Chat models."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._call import Call, Delta, OnProgress, model_name, to_json
from ._messages import Messages, Picture, Pixels, separate
from .reply import Reply, parse_reply


class Stream:
    """An iterator over a reply's pieces. Closing or dropping it stops the model."""

    def __init__(self, call: Call[str]) -> None:
        self._call = call
        self._deltas = call.deltas()

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Delta:
        return next(self._deltas)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def cancel(self) -> None:
        """Asks the model to stop; any thread may. The iteration then ends by itself."""
        self._call.cancel()

    def close(self) -> None:
        self._deltas.close()

    @property
    def reply(self) -> Reply:
        """The whole reply, waiting for the rest if need be; after a stop, what there was."""
        for _ in self:
            pass
        if not hasattr(self._call, "result"):
            raise RuntimeError("the stream failed, or was closed before it began")
        return parse_reply(self._call.result)


class Model:
    """A chat model, which any number of threads may share. Their replies are made together.

    `name` is a bundle's or checkpoint's folder, a GGUF file, or a hub name, which is downloaded.
    Each call is given the whole chat, and only what is new since earlier calls is run.
    """

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        backend: Literal["cpu", "opencl", "vulkan"] | None = None,
        threads: int | None = None,
        precision: Literal["high", "low"] | None = None,
        context: int | None = None,
        kv: Literal["f32", "f16", "int8"] | None = None,
        repairs: bool | None = None,
        rope_scaling: str | None = None,
        image_pixels: int | None = None,
        draft: str | os.PathLike[str] | None = None,
        draft_depth: int | None = None,
        prompt_cache: str | os.PathLike[str] | None = None,
        prompt_cache_mb: int | None = None,
        offline: bool = False,
        on_progress: OnProgress = None,
    ) -> None:
        options = to_json(
            {
                "backend": backend,
                "threads": threads,
                "precision": precision,
                "context": context,
                "kv": kv,
                "repairs": repairs,
                "rope_scaling": rope_scaling,
                "image_pixels": image_pixels,
                "draft": draft,
                "draft_depth": draft_depth,
                "prompt_cache": prompt_cache,
                "prompt_cache_mb": prompt_cache_mb,
                "offline": offline,
            }
        )
        path = model_name(name)
        self._model = Call(lambda hooks: _native.Model(path, options, hooks), on_progress).wait()
        self._idle = [Call(lambda hooks: _native.Chat(self._model, hooks), on_progress).wait()]

    @property
    def info(self) -> dict[str, Any]:
        """The context, whether it sees pictures, the back end in use, and so on."""
        facts: dict[str, Any] = json.loads(self._model.describe())
        return facts

    def tokenize(self, text: str) -> list[int]:
        return self._model.tokenize(text)

    def stream(
        self,
        messages: Messages,
        *,
        images: Sequence[Picture] = (),
        on_progress: OnProgress = None,
        **options: Any,
    ) -> Stream:
        """`messages` is a user's text, or a list of OpenAI-style messages.

        A picture, in `images` or as a part of a message, is a Pillow image, a uint8 array, a file's
        bytes or a Path. `options` are the keys of a chat request: max_tokens, temperature, top_k,
        top_p, min_p, repeat_penalty, presence_penalty, frequency_penalty, seed, stop, ignore_eos,
        logit_bias, logprobs, top_logprobs, continue_final_message, thinking, thinking_budget,
        cache_salt, schema, tools and tool_choice.
        """
        chat, pixels = separate(messages, images)
        return self._start({"messages": chat, **options}, pixels, on_progress)

    def chat(
        self,
        messages: Messages,
        *,
        images: Sequence[Picture] = (),
        on_progress: OnProgress = None,
        **options: Any,
    ) -> Reply:
        """As stream(), but waits for the whole reply."""
        return self.stream(messages, images=images, on_progress=on_progress, **options).reply

    def complete(self, prompt: str, *, on_progress: OnProgress = None, **options: Any) -> Reply:
        """Continues raw text, with no chat template."""
        return self._start({"prompt": prompt, **options}, [], on_progress).reply

    def _start(
        self, request: Mapping[str, Any], pixels: list[Pixels], on_progress: OnProgress
    ) -> Stream:
        text = to_json(request)

        def answer(hooks: _native.Callbacks) -> str:
            try:
                chat = self._idle.pop()
            except IndexError:  # Other threads have them all.
                chat = _native.Chat(self._model, hooks)
            try:
                return chat.reply(text, pixels, hooks)
            finally:
                self._idle.append(chat)

        return Stream(Call(answer, on_progress))
