"""What a model answered."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Stats:
    prompt_tokens: int
    cached_tokens: int
    drafted: int
    accepted: int
    prefill_s: float
    decode_s: float


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    ids: list[int]
    finish_reason: str
    """One of "stop", "length", "tool_calls" and "cancelled"."""
    stats: Stats

    def __str__(self) -> str:
        return self.text

    @property
    def message(self) -> dict[str, Any]:
        """The reply as a message, to append to the chat."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {"type": "function", "function": vars(call).copy()} for call in self.tool_calls
            ]
        return message


def parse_reply(text: str) -> Reply:
    fields = json.loads(text)
    fields["tool_calls"] = [ToolCall(**call) for call in fields["tool_calls"]]
    fields["stats"] = Stats(**fields["stats"])
    return Reply(**fields)
