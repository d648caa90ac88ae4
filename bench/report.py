"""Turns compare.py's results into Markdown and a chart, and puts them into a page of the docs."""

import argparse
import io
import re
import textwrap
from pathlib import Path
from typing import Any

from figures import MEASURES, SHORT_PROMPT, Result

CHARTED = {"prefill_tok_s": "#1f77b4", "decode_tok_s": "#2ca02c", "step_s": "#d9822b"}


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def markdown(machine: Any, results: list[Result], options: argparse.Namespace) -> str:
    method = (
        f"{machine['cpu']}, `{machine['isa']}`, {machine['threads']} threads. Its ceilings: "
        f"{machine['bandwidth_gb_s']:.1f} GB/s from memory, {machine['fp32_gflops']:.0f} GFLOPS in "
        f"fp32 and {machine['int8_gops']:.0f} GOPS in int8. Chat is a prompt of {options.p} tokens "
        f"and then {options.n} more. A start lasts from launch to the first token after a prompt "
        f"of {SHORT_PROMPT}. Medians of {options.rounds} rounds."
    )
    lines = [wrapped(method)]
    for result in results:
        head = f"| {result.model} | Minnow | Peer | Its figure | Times better |"
        lines += ["", head, "|---|---:|---|---:|---:|"]
        for row in result.samples.rows():
            label, unit, decimals = MEASURES[row.key]
            lines.append(
                f"| {label}, {unit} | {row.ours:,.{decimals}f} | {row.peer} "
                f"| {row.theirs:,.{decimals}f} | {row.times_better:.2f} |"
            )
        lines += ["", wrapped(" ".join(result.remarks))]
    return "\n".join(lines)


def chart(machine: Any, results: list[Result]) -> bytes:
    """A PNG with a bar for each speed, as a multiple of the peer's."""
    from matplotlib.figure import Figure

    bars = [
        (f"{result.model}, {MEASURES[row.key].label.lower()} / {row.peer}", row)
        for result in results
        for row in result.samples.rows()
        if row.key in CHARTED
    ]
    figure = Figure(figsize=(9, 1.1 + 0.28 * len(bars)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(
        range(len(bars)),
        [row.times_better for _, row in bars],
        tick_label=[label for label, _ in bars],
        color=[CHARTED[row.key] for _, row in bars],
    )
    axes.bar_label(drawn, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(x=0.12, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Times as fast as the peer")
    figure.suptitle(f"Minnow on {machine['cpu']}: {machine['isa']}, {machine['threads']} threads")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    return picture.getvalue()


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)


def update_page(page: Path, isa: str, table: str, picture: bytes) -> None:
    """Replaces the page's marked section for `isa`, or adds one at its end."""
    chart_path = page.with_name(f"{page.stem}-{isa}.png")
    begin, end = f"<!-- compare.py: {isa} -->", "<!-- end -->"
    section = f"{begin}\n![Speed beside each peer]({chart_path.name})\n\n{table}\n{end}"
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    text, found = re.subn(f"{re.escape(begin)}.*?{end}", lambda _: section, text, flags=re.DOTALL)
    write_whole(chart_path, picture)
    write_whole(page, (text if found else f"{text}\n{section}\n").encode())
