"""Writes docs/performance.md from the figures in bench/results/figures.toml."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import tomllib
from report import write_whole

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "bench/results"
PAGE = ROOT / "docs/performance.md"
NOTICE = "<!-- bench/performance_page.py writes this page from bench/results/figures.toml. -->"

Table = Sequence[Sequence[str]]


class Section(NamedTuple):
    title: str
    method: str
    machine: str | None = None
    commands: Sequence[str] = ()
    tables: Sequence[Table] = ()
    include: str | None = None
    notes: str = ""


def markdown_table(table: Table) -> str:
    header, *rows = table
    for row in rows:
        if len(row) != len(header):
            sys.exit(f"the row {row} does not fit the header {header}")
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def included(name: str) -> str:
    """The tables of compare.py without its markers, and with its charts as seen from the page."""
    text = re.sub(r"<!--.*?-->\n", "", (RESULTS / name).read_text(encoding="utf-8"))
    return re.sub(r"\]\((\S+\.png)\)", r"](../bench/results/\1)", text)


def blocks_of(section: Section, machines: dict[str, str]) -> Iterator[str]:
    yield f"## {section.title}"
    if section.machine:
        yield f"Machine: {machines[section.machine]}."
    if section.commands:
        yield "\n".join(["```sh", *section.commands, "```"])
    yield section.method
    yield from map(markdown_table, section.tables)
    if section.include:
        yield included(section.include)
    yield section.notes


def render() -> str:
    figures = tomllib.loads((RESULTS / "figures.toml").read_text(encoding="utf-8"))
    blocks = [NOTICE, "# Performance", figures["introduction"]]
    for section in figures["sections"]:
        blocks += blocks_of(Section(**section), figures["machines"])
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only check that the page is current")
    if not parser.parse_args().check:
        write_whole(PAGE, render().encode())
    elif PAGE.read_text(encoding="utf-8") != render():
        sys.exit("docs/performance.md is out of date; run: python3 bench/performance_page.py")


if __name__ == "__main__":
    main()
