"""What a model answered."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class TokenScore:
    """A token's log probability, before any temperature, penalty, bias or constraint."""

    token: str
    logprob: float
    bytes: list[int]
    top_logprobs: list["TokenScore"] = field(default_factory=list)
    """The likeliest tokens in its place, in falling order."""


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
    logprobs: list[TokenScore] | None = None
    """If they were asked for: one for each of `ids` but an end token."""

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


def _parse_score(fields: dict[str, Any]) -> TokenScore:
    others = [_parse_score(other) for other in fields.pop("top_logprobs", [])]
    return TokenScore(**fields, top_logprobs=others)


def parse_reply(text: str) -> Reply:
    fields = json.loads(text)
    fields["tool_calls"] = [ToolCall(**call) for call in fields["tool_calls"]]
    fields["stats"] = Stats(**fields["stats"])
    if "logprobs" in fields:
        fields["logprobs"] = [_parse_score(score) for score in fields["logprobs"]]
    return Reply(**fields)
