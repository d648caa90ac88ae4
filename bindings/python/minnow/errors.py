"""What Minnow raises."""


class MinnowError(Exception):
    """Its message names the cause; `status` is the C API's code."""

    status: int = 0


class InvalidArgumentError(MinnowError, ValueError):
    pass


class NotFoundError(MinnowError, FileNotFoundError):
    pass


class ContextFullError(MinnowError, ValueError):
    """The prompt is longer than the model's context."""


_BY_STATUS: dict[int, type[MinnowError]] = {
    1: InvalidArgumentError,
    4: NotFoundError,
    7: ContextFullError,
}


def from_status(status: int, message: str) -> MinnowError:
    error = _BY_STATUS.get(status, MinnowError)(message)
    error.status = status
    return error
