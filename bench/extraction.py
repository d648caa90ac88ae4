"""Counts the values that a model extracts rightly when free, and loses when it is constrained.

    python bench/extraction.py BUNDLE [--threads 2] [--cases 5] [--answers answers.jsonl]

Each case of extractions.json is put to `minnow serve` in four ways, at temperature 0: freely, with
a schema, with json_object, and as a call of a named tool. The user's message is always the same.
Exits with 1 if a value is lost.
"""

import argparse
import http.client
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import serving

ROOT = Path(__file__).resolve().parents[1]
CASES = json.loads(Path(__file__).with_name("extractions.json").read_text("utf-8"))["cases"]
WAYS = ["free", "schema", "json_object", "tool"]
TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
MAX_TOKENS = 96


def schema_of(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        properties = {key: schema_of(one) for key, one in value.items()}
        return {"type": "object", "properties": properties, "required": list(value)}
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0])}
    return {"type": TYPES[type(value)]}


def request_for(case: dict[str, Any], way: str) -> dict[str, Any]:
    prompt = f"Extract as JSON ({', '.join(case['values'])}).\n\n{case['text']}"
    schema = schema_of(case["values"])
    tool = {"name": "record", "description": "Records the facts of a text.", "parameters": schema}
    constraints: dict[str, dict[str, Any]] = {
        "free": {},
        "schema": {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "facts", "schema": schema},
            }
        },
        "json_object": {"response_format": {"type": "json_object"}},
        "tool": {
            "tools": [{"type": "function", "function": tool}],
            "tool_choice": {"type": "function", "function": {"name": "record"}},
        },
    }
    messages = [{"role": "user", "content": prompt}]
    return {"messages": messages, "temperature": 0, "max_tokens": MAX_TOKENS, **constraints[way]}


def ask(address: str, body: dict[str, Any]) -> str:
    """The arguments of the reply's call, or else its text."""
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        reply = json.load(connection.getresponse())
    if "error" in reply:
        sys.exit(reply["error"]["message"])
    message = reply["choices"][0]["message"]
    calls = message.get("tool_calls")
    return str(calls[0]["function"]["arguments"] if calls else message["content"])


def plain(value: Any) -> Any:
    """Case does not matter, nor whether a number is in quotes."""
    return [*map(plain, value)] if isinstance(value, list) else str(value).casefold()


def right_keys(answer: str, values: dict[str, Any]) -> set[str]:
    """Those that have their value in the answer's first JSON object, at any depth."""
    found: set[str] = set()

    def note(members: dict[str, Any]) -> dict[str, Any]:
        for name, value in members.items():
            key = name.casefold()
            if key in values and plain(value) == plain(values[key]):
                found.add(key)
        return members

    try:
        json.JSONDecoder(object_hook=note).raw_decode(answer, answer.index("{"))
    except ValueError:
        return set()
    return found


@dataclass
class Outcome:
    case: dict[str, Any]
    answers: dict[str, str]  # By way.

    def right(self, way: str) -> set[str]:
        return right_keys(self.answers[way], self.case["values"])

    def lost(self, way: str) -> set[str]:
        return self.right("free") - self.right(way)


def extract(address: str, case: dict[str, Any]) -> Outcome:
    return Outcome(case, {way: ask(address, request_for(case, way)) for way in WAYS})


def report(outcomes: list[Outcome]) -> None:
    total = sum(len(outcome.case["values"]) for outcome in outcomes)
    print(f"| Way | Right, of {total} values | Lost |\n|---|--:|--:|")
    for way in WAYS:
        right = sum(len(outcome.right(way)) for outcome in outcomes)
        print(f"| {way} | {right} | {sum(len(outcome.lost(way)) for outcome in outcomes)} |")
    for outcome in outcomes:
        for way in filter(outcome.lost, WAYS):
            print(f"\n{way} lost {sorted(outcome.lost(way))} of {outcome.case['text']!r}:")
            print(outcome.answers[way])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--minnow", type=Path, default=ROOT / "build/release/bin/minnow")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--chats", type=int, default=8, help="how many run at once")
    parser.add_argument("--cases", type=int, help="take only the first so many")
    parser.add_argument("--answers", type=Path, help="a file for every answer, as JSON lines")
    options = parser.parse_args()

    outcomes = []
    with (
        serving(options.minnow, options.bundle, options.chats, options.threads) as address,
        ThreadPoolExecutor(options.chats) as threads,
    ):
        for outcome in threads.map(lambda case: extract(address, case), CASES[: options.cases]):
            outcomes.append(outcome)
            if options.answers:
                options.answers.write_text("".join(json.dumps(vars(o)) + "\n" for o in outcomes))
    report(outcomes)
    sys.exit(any(outcome.lost(way) for outcome in outcomes for way in WAYS))


if __name__ == "__main__":
    main()
