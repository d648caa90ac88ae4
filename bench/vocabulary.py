"""Gives a bundle with random weights a tokenizer of its real size, which a start has to load."""

import base64
import random
from pathlib import Path

TIKTOKEN, MERGES = "430 1", "430 3"
LETTERS = "abcdefghijklmnopqrstuvwxyz"
LONGEST_TOKEN = 16


def new_merges(count: int, taken: set[str]) -> list[tuple[str, str]]:
    """Pairs of earlier tokens, each of which joins into a token that is not taken."""
    chance = random.Random(0)
    tokens = list(LETTERS)
    merges: list[tuple[str, str]] = []
    while len(merges) < count:
        left, right = chance.choice(tokens), chance.choice(tokens[:2000])
        if len(left + right) <= LONGEST_TOKEN and left + right not in taken:
            taken.add(left + right)
            tokens.append(left + right)
            merges.append((left, right))
    return merges


def grown(lines: list[str], size: int) -> list[str]:
    """The lines of a tokenizer.txt, with more tokens after those that it has."""
    head, count = lines[:3], int(lines[3].split()[0])
    tokens, rules = lines[4 : 4 + count], lines[4 + count :]
    if lines[0] == TIKTOKEN:
        taken = {base64.b64decode(token).decode("latin-1") for token in tokens}
        added = (left + right for left, right in new_merges(size - count, taken))
        return [*head, str(size), *tokens, *(base64.b64encode(t.encode()).decode() for t in added)]
    merges = new_merges(size - count, set(tokens))
    tokens += [left + right for left, right in merges]
    rules += [f"{left} {right}" for left, right in merges]
    return [*head, f"{size} {len(rules)}", *tokens, *rules]


def with_full_vocabulary(bundle: Path, size: int, scratch: Path) -> Path:
    """The bundle itself, or links to its files beside a tokenizer grown to `size` tokens."""
    stored = bundle / "tokenizer.txt"
    if not stored.is_file():
        return bundle
    lines = stored.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    if lines[0] not in (TIKTOKEN, MERGES) or 2 * int(lines[3].split()[0]) > size:
        return bundle
    folder = scratch / bundle.name
    folder.mkdir()
    for file in bundle.iterdir():
        if file != stored:
            (folder / file.name).symlink_to(file)
    (folder / stored.name).write_text("\n".join(grown(lines, size)) + "\n", encoding="utf-8")
    return folder
