"""bench/compare.py on tiny models. It checks the report, and no speed."""

import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

from PIL import Image

COMPARE = Path(__file__).resolve().parents[2] / "bench" / "compare.py"
LLAMA_BENCH = """#!/bin/sh
echo '[{"n_prompt": 8, "n_gen": 0, "avg_ts": 40.0}, {"n_prompt": 0, "n_gen": 2, "avg_ts": 10.0}]'
"""


def compare(*words):
    command = [sys.executable, COMPARE, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def test_the_page_gets_each_peers_ratio_and_keeps_its_other_text(bin_dir, text_bundle, tmp_path):
    program, gguf, page, record = (tmp_path / name for name in ["b", "q.gguf", "p.md", "r.json"])
    program.write_text(LLAMA_BENCH)
    program.chmod(0o755)
    gguf.touch()
    isa = json.loads(subprocess.check_output([bin_dir / "minnow-machine", "--json"]))["isa"]
    page.write_text(f"Before\n\n<!-- compare.py: {isa} -->\nStale\n<!-- end -->\n\nAfter\n")

    flags = ["-p", 8, "-n", 2, "--rounds", 1, "--long", 32, "--bin", bin_dir]
    flags += ["--llama-bench", program, "--page", page, "--json", record]
    flags += ["--ik-bench", program, "--release", bin_dir / "minnow", "--kl-text", COMPARE]
    done = compare(text_bundle, gguf, *flags)
    assert done.returncode == 0, done.stderr

    text = page.read_text()
    assert text.startswith("Before\n") and text.endswith("\nAfter\n") and "Stale" not in text
    ours = statistics.median(
        json.loads(record.read_text())["samples"]["model"]["Minnow"]["decode_tok_s"]
    )
    assert f"| Decode, tokens/s | {ours:,.1f} | llama.cpp q | 10.0 | {ours / 10:.2f} |" in text
    assert "| ik_llama.cpp q | 40.0 |" in text and "| Minnow's last release |" in text
    assert re.search(r"high`,\sover\s[\d,]+\stokens:\sMinnow,\s0\.\d*[1-9]", text)
    assert "mnn 3.6.1 wheel" in text
    assert Image.open(tmp_path / f"p-{isa}.png").format == "PNG"


def test_a_gguf_file_without_its_program_is_refused_at_once(bin_dir, text_bundle, tmp_path):
    (tmp_path / "q.gguf").touch()
    done = compare(text_bundle, tmp_path / "q.gguf", "--bin", bin_dir)
    assert done.returncode == 2
    assert "--llama-bench" in done.stderr.splitlines()[-1]
