"""Measures how much each drafter speeds up decoding, in rounds that alternate with a baseline.

    python bench/drafting.py MODEL [--draft auto --draft SMALL_MODEL] [--task edit-code]
    python bench/drafting.py MODEL --everyday --against OLD_MINNOW [--temperature 0.8]

The baseline is `--draft off`, or another Minnow program with its own defaults. It needs a built
Minnow, and fails if any drafter changes a reply. To compare drafted with drafted, start
`llama-server -m MODEL.gguf -md SMALL.gguf` and give its address.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from programs import run_json

CODE = '''def summarise_orders(orders, minimum=0):
    """Return the total spent by each customer, largest first."""
    totals = {}
    for order in orders:
        if order["status"] == "cancelled":
            continue
        amount = order["price"] * order["quantity"]
        if amount < minimum:
            continue
        name = order["customer"].strip().lower()
        totals[name] = totals.get(name, 0) + amount
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    return [(name, round(total, 2)) for name, total in ranked]
'''

TEXT = (
    "The village library will be closed from Monday to Thursday while the roof is repared. Books "
    "that are due during those days can be returned the following week without a fine. The reading "
    "group will meet in the school hall insted, at the usual time, and the children's story hour "
    "moves to Saturday morning. We are sorry for any trouble this may cause, and we hope to "
    "welcome you back to a warmer and drier bilding. If you have questions, please ask at the "
    "front desk."
)

EVERYDAY = {
    "chat-science": "Why is the sky blue?",
    "chat-advice": "I have trouble falling asleep. What could I try?",
    "chat-recipe": "How do I make a simple tomato sauce?",
    "chat-email": "Write a short email to my landlord about a leaking tap.",
    "chat-compare": "What is the difference between a virus and a bacterium?",
    "chat-code": "Write a Python function that checks whether a number is prime.",
}

TASKS = {
    "edit-code": f"Rename the variable `totals` to `spent` in this code.\n\n```python\n{CODE}```",
    "edit-text": f"Correct the spelling mistakes in this text, and change nothing else.\n\n{TEXT}",
    "chat-story": "Tell me a short story about a lighthouse keeper.",
    **EVERYDAY,
}


@dataclass
class Reply:
    tokens: int
    seconds: float  # For all tokens but the first.
    accepted: int
    drafted: int
    ids: list[int] | None = None


@dataclass
class Contender:
    name: str
    ask: Callable[[str, int], Reply]  # From a question and the most tokens.
    replies: dict[str, list[Reply]] = field(default_factory=dict)  # By task, one for each round.

    def rates(self, tasks: list[str]) -> list[float]:
        """Tokens a second over all these tasks, in each round."""
        return [
            sum(each.tokens - 1 for each in replies) / sum(each.seconds for each in replies)
            for replies in zip(*(self.replies[task] for task in tasks), strict=True)
        ]


def minnow(
    options: argparse.Namespace, program: Path, draft: str | None, home: str | None = None
) -> Callable[[str, int], Reply]:
    flags: list[Any] = ["--quiet", "--seed", 1]
    for flag, value in [
        ("--draft", draft),
        ("--temperature", options.temperature),
        ("--threads", options.threads),
    ]:
        flags += [] if value is None else [flag, value]
    env = {**os.environ, "MINNOW_HOME": home} if home else None

    def ask(question: str, tokens: int) -> Reply:
        command = [program, "run", options.model, question, "--max-tokens", tokens, *flags]
        reply = run_json(command, env)
        ids, stats = reply["ids"], reply["stats"]
        return Reply(len(ids), stats["decode_s"], stats["accepted"], stats["drafted"], ids)

    return ask


def llama_server(options: argparse.Namespace) -> Callable[[str, int], Reply]:
    def ask(question: str, tokens: int) -> Reply:
        body = {
            "messages": [{"role": "user", "content": question}],
            "max_tokens": tokens,
            "temperature": options.temperature or 0,
            "seed": 1,
        }
        url = f"{options.llama_server}/v1/chat/completions"
        request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urlopen(request) as response:
            timings = json.load(response)["timings"]
        counts = timings.get("draft_n_accepted", 0), timings.get("draft_n", 0)
        return Reply(timings["predicted_n"], timings["predicted_ms"] / 1000, *counts)

    return ask


def report(title: str, tasks: list[str], contenders: list[Contender]) -> None:
    """Prints a row for each contender. Speed-ups are taken within a round, then over rounds."""
    baseline = contenders[0].rates(tasks)
    for contender in contenders:
        rates = contender.rates(tasks)
        gains = [rate / base for rate, base in zip(rates, baseline, strict=True)]
        firsts = [contender.replies[task][0] for task in tasks]
        tokens = sum(each.tokens for each in firsts)
        accepted = sum(each.accepted for each in firsts)
        drafted = sum(each.drafted for each in firsts)
        print(
            f"| {title} | {contender.name} | {tokens} | {statistics.median(rates):.1f} "
            f"| {statistics.median(gains):.2f} ({min(gains):.2f} to {max(gains):.2f}) "
            f"| {accepted} of {drafted} |",
            flush=True,
        )


def parse_options() -> argparse.Namespace:
    built = Path(__file__).resolve().parents[1] / "build" / "release" / "bin" / "minnow"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--draft", action="append", help="repeatable; auto by default")
    parser.add_argument("--task", action="append", choices=TASKS, help="repeatable; all by default")
    parser.add_argument("--everyday", action="store_true", help="only the everyday questions")
    parser.add_argument("--tokens", type=int, default=160, help="the most in a reply")
    parser.add_argument("--temperature", type=float, help="by default the model's own sampling")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--minnow", type=Path, default=built)
    parser.add_argument("--against", type=Path, help="another Minnow program, as the baseline")
    parser.add_argument("--against-home", help="its MINNOW_HOME, to keep the two caches apart")
    parser.add_argument("--against-draft", help="its --draft, to compare drafted with drafted")
    parser.add_argument("--llama-server", metavar="URL", help="llama.cpp's, to time as well")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    tasks = options.task or [*(EVERYDAY if options.everyday else TASKS)]
    baseline = plain = Contender("off", minnow(options, options.minnow, "off"))
    if options.against:
        ask = minnow(options, options.against, options.against_draft, options.against_home)
        baseline = Contender(options.against.name, ask)
    drafters = [
        Contender(Path(draft).name, minnow(options, options.minnow, draft))
        for draft in options.draft or ["auto"]
    ]
    peers = [Contender("llama.cpp", llama_server(options))] if options.llama_server else []
    contenders = [baseline, *drafters, *peers]
    for contender in contenders:
        contender.ask("Hi", 2)  # This downloads, converts and packs.

    print("| Task | Drafter | Tokens | Tokens/s | Speed-up, median (range) | Accepted |")
    print("|---|---|---|---|---|---|")
    for task in tasks:
        for number in range(options.rounds):
            for contender in reversed(contenders) if number % 2 else contenders:
                reply = contender.ask(TASKS[task], options.tokens)
                contender.replies.setdefault(task, []).append(reply)
        # Another program may round or draw otherwise, so its replies are no reference.
        wanted = plain.replies.get(task) or [plain.ask(TASKS[task], options.tokens)]
        for drafter in drafters:
            if any(each.ids != wanted[0].ids for each in drafter.replies[task]):
                sys.exit(f"--draft {drafter.name} changed the reply to {task}")
        report(task, [task], contenders)
    if len(tasks) > 1:
        report("all", tasks, contenders)


if __name__ == "__main__":
    main()
