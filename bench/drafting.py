"""Measures how much each drafter speeds up decoding, alternating with plain decoding in one run.

    python bench/drafting.py MODEL [--draft auto --draft SMALL_MODEL] [--task edit-code]

It needs a built Minnow, and fails if any drafter changes a reply.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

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

TASKS = {
    "edit-code": f"Rename the variable `totals` to `spent` in this code.\n\n```python\n{CODE}```",
    "edit-text": f"Correct the spelling mistakes in this text, and change nothing else.\n\n{TEXT}",
    "chat-story": "Tell me a short story about a lighthouse keeper.",
    "chat-advice": "I have trouble falling asleep. What could I try?",
}


def reply(options: argparse.Namespace, task: str, draft: str) -> Any:
    command = [options.minnow, "run", options.model, TASKS[task], "--draft", draft, "--quiet"]
    command += ["--max-tokens", options.tokens, "--temperature", options.temperature, "--seed", 1]
    return run_json([*command, *(["--threads", options.threads] if options.threads else [])])


def measure(options: argparse.Namespace, task: str) -> None:
    """Prints a row for each drafter. Speed-ups are taken within a round, then over rounds."""
    drafts = ["off", *(options.draft or ["auto"])]
    replies: dict[str, list[Any]] = {draft: [] for draft in drafts}
    for number in range(options.rounds):
        for draft in reversed(drafts) if number % 2 else drafts:
            replies[draft].append(reply(options, task, draft))
    ids = replies["off"][0]["ids"]
    plain = [each["stats"]["decode_s"] for each in replies["off"]]
    for draft, runs in replies.items():
        if any(each["ids"] != ids for each in runs):
            sys.exit(f"--draft {draft} changed the reply to {task}")
        stats = [each["stats"] for each in runs]
        gains = [base / each["decode_s"] for base, each in zip(plain, stats, strict=True)]
        rate = statistics.median((len(ids) - 1) / each["decode_s"] for each in stats)
        print(
            f"| {task} | {Path(draft).name} | {len(ids)} | {rate:.1f} "
            f"| {statistics.median(gains):.2f} ({min(gains):.2f} to {max(gains):.2f}) "
            f"| {stats[0]['accepted']} of {stats[0]['drafted']} |",
            flush=True,
        )


def main() -> None:
    built = Path(__file__).resolve().parents[1] / "build" / "release" / "bin" / "minnow"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--draft", action="append", help="repeatable; auto by default")
    parser.add_argument("--task", action="append", choices=TASKS, help="repeatable; all by default")
    parser.add_argument("--tokens", type=int, default=160, help="the most in a reply")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--minnow", type=Path, default=built)
    options = parser.parse_args()
    print("| Task | Drafter | Tokens | Tokens/s | Speed-up, median (range) | Accepted |")
    print("|---|---|---|---|---|---|")
    for task in options.task or TASKS:
        measure(options, task)


if __name__ == "__main__":
    main()
