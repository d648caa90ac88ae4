"""Answer a question from the text and Markdown files of a folder.

    python ask_folder.py FOLDER "How do I set the port?"

An embedding model finds the passages that are near the question, a reranker picks the best of
those, and a chat model answers from them.
"""

import argparse
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import minnow
import numpy as np

PASSAGE_CHARACTERS = 600
CANDIDATES = 20
SOURCES = 3


class Passage(NamedTuple):
    file: Path
    text: str


def passages_in(folder: Path) -> Iterator[Passage]:
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() not in (".md", ".txt") or not file.is_file():
            continue
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            print(f"skipped {file}, which is not UTF-8", file=sys.stderr)
            continue
        for paragraph in text.split("\n\n"):
            for piece in textwrap.wrap(paragraph, PASSAGE_CHARACTERS):
                yield Passage(file, piece)


def nearest(embedder: minnow.Embedder, question: str, passages: list[Passage]) -> list[Passage]:
    def vectors(texts: list[str], role: str) -> np.ndarray:
        # Some models have a prompt for each role. A dense passage may be a little too long.
        prompt = embedder.info["prompts"].get(role)
        return embedder.embed(texts, prompt=prompt, normalize=True, truncate=True)

    documents = vectors([passage.text for passage in passages], "document")
    cosines = documents @ vectors([question], "query")[0]
    return [passages[i] for i in np.argsort(-cosines)[:CANDIDATES]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("question")
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--reranker", default="cross-encoder/ms-marco-MiniLM-L6-v2")
    parser.add_argument("--chat", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    options = parser.parse_args()

    passages = list(passages_in(options.folder))
    if not passages:
        sys.exit(f"{options.folder} has no .md or .txt file with any text")
    candidates = nearest(minnow.Embedder(options.embedder), options.question, passages)
    ranking = minnow.Reranker(options.reranker).rerank(
        options.question, [passage.text for passage in candidates], top_n=SOURCES, truncate=True
    )

    notes = "\n\n".join(entry.document for entry in ranking)
    prompt = f"{notes}\n\nAnswer from the text above. {options.question}"
    for delta in minnow.Model(options.chat).stream(prompt, temperature=0, max_tokens=200):
        print(delta.text, end="", flush=True)
    files = dict.fromkeys(str(candidates[entry.position].file) for entry in ranking)
    print(f"\n\nSources: {', '.join(files)}")


if __name__ == "__main__":
    main()
