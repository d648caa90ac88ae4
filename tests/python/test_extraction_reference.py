"""A few cases of bench/extraction.py, on real weights."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.reference


def test_constraints_lose_no_value_that_the_model_gets_right_freely(minnow, tmp_path):
    from huggingface_hub import snapshot_download

    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    minnow("convert", source, "--fast", "--out", tmp_path / "bundle")
    script = Path(__file__).parents[2] / "bench" / "extraction.py"
    command = [sys.executable, script, tmp_path / "bundle", "--minnow", minnow.binary]
    done = subprocess.run(
        [*command, "--cases", "12"], env=minnow.env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    rows = re.findall(r"^\| (\w+) \| (\d+) \|", done.stdout, re.MULTILINE)
    right = {way: int(count) for way, count in rows}
    assert right["free"] > 0
    assert min(right["schema"], right["tool"]) >= 12  # Of 24.
