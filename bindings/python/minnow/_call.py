"""Runs the engine on a thread of its own, so that the caller's thread can hear Ctrl-C."""

import atexit
import json
import os
import queue
import threading
import warnings
from collections.abc import Callable, Generator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from . import _native
from .errors import from_status

T = TypeVar("T")


class Progress(NamedTuple):
    task: str
    done: int
    total: int


class Delta(NamedTuple):
    """The next piece of a reply. One of the two is empty."""

    text: str
    reasoning: str


OnProgress = Callable[[Progress], object] | None


def to_json(arguments: Mapping[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
            return value.tolist()
        raise TypeError(f"{type(value).__name__} cannot be an argument")

    return json.dumps(arguments, default=plain)


def model_name(name: str | os.PathLike[str]) -> str:
    text = os.fspath(name)
    if "\0" in text:
        raise from_status(1, "a model's name cannot hold a zero byte")
    return text


class Call(Generic[T]):
    """One call of the engine. Its callbacks and warnings are replayed on the caller's thread."""

    def __init__(self, work: Callable[[_native.Callbacks], T], on_progress: OnProgress) -> None:
        self._work = work
        self._on_progress = on_progress
        self._cancel = _native.Cancel()
        self._events: queue.SimpleQueue[Progress | Delta | str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="minnow", daemon=True)
        self._error: BaseException | None = None
        self.result: T

    def _run(self) -> None:
        put = self._events.put
        try:
            self.result = self._work(
                _native.Callbacks(
                    self._cancel,
                    lambda task, done, total: put(Progress(task, done, total)),
                    put,
                    lambda text, thinks: put(Delta("", text) if thinks else Delta(text, "")),
                )
            )
        except BaseException as error:
            self._error = error
        finally:
            put(None)

    def cancel(self) -> None:
        self._cancel.request()

    def _stop(self) -> None:
        self.cancel()
        if self._thread.is_alive():
            self._thread.join()

    def deltas(self) -> Generator[Delta, None, None]:
        """Starts the work. Leaving early, in any way, stops it and waits until it has stopped."""
        # The engine must not call back into an interpreter that is shutting down.
        atexit.register(self._stop)
        try:
            self._thread.start()
            while (event := self._events.get()) is not None:
                if isinstance(event, Delta):
                    yield event
                elif isinstance(event, str):
                    warnings.warn(event, RuntimeWarning, stacklevel=4)
                elif self._on_progress is not None:
                    self._on_progress(event)
        finally:
            self._stop()
            atexit.unregister(self._stop)
        if self._error is not None:
            raise self._error

    def wait(self) -> T:
        for _ in self.deltas():
            pass
        return self.result
