"""Runs the programs that the benchmarks time."""

import json
import subprocess
import sys
from typing import Any


def run_json(command: list[Any], env: dict[str, str] | None = None) -> Any:
    words = [*map(str, command), "--json"]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words[:3])} failed with exit code {done.returncode}")
    return json.loads(done.stdout)
