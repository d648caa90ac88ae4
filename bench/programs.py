"""Runs the programs that the benchmarks time."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def run_text(command: list[Any], env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    words = [*map(str, command)]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env, cwd=cwd, text=True
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(words[:3])} failed with exit code {done.returncode}")
    return done.stdout


def run_json(command: list[Any], env: dict[str, str] | None = None) -> Any:
    return json.loads(run_text([*command, "--json"], env))


@contextmanager
def serving(minnow: Path, bundle: Path, chats: int, threads: int | None) -> Iterator[str]:
    """Yields the address of a server that drafts nothing."""
    command = [minnow, "serve", bundle, "--port", 0, "--draft", "off"]
    command += ["--parallel", chats, "--quiet", "--json"]
    command += ["--threads", threads] if threads else []
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            line = process.stdout.readline() or sys.exit("the server did not start")
            yield json.loads(line)["url"].removeprefix("http://")
        finally:
            process.terminate()


def measure_machine(programs: Path, threads: int) -> Any:
    """The processor's name, its memory bandwidth and its multiply-add peaks."""
    return run_json([programs / "minnow-machine", "--threads", threads])
