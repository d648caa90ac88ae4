"""Run clang-tidy on C++ sources, skipping those that passed before with the same inputs.

    tidy.py BUILD_FOLDER [SOURCE...]

With no SOURCE it checks every file of the project that the build compiles.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-22"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "minnow-tidy"
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


@cache
def included_by(path: Path) -> list[Path]:
    folders = [path.parent, ROOT, *(ROOT / name for name in ("src", "tests", "apps", "include"))]
    names = INCLUDE.findall(path.read_text())
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


@cache
def checker_version() -> bytes:
    return subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout


def fingerprint(build: Path, command: str) -> str:
    """Covers the flags, the checks, the checker, and every file that the compiler would read."""
    words = shlex.split(command)
    del words[words.index("-o") : words.index("-o") + 2]
    rule = subprocess.run([*words, "-M"], cwd=build, capture_output=True, text=True, check=True)
    read = [build / name for name in shlex.split(rule.stdout.replace("\\\n", " "))[1:]]
    digest = hashlib.sha256(checker_version() + command.replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", *read]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def check(build: Path, source: Path, command: str) -> bool:
    stamp = PASSED / fingerprint(build, command)
    if stamp.exists():
        return True
    done = subprocess.run(
        [TIDY, "--quiet", "-p", build, "--extra-arg=-Wno-unknown-warning-option", source],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    wanted = {Path(name).resolve() for name in sys.argv[2:]}
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    sources = [
        path
        for path in commands
        if (path.name == "joined.cpp" or not path.is_relative_to(build))
        and (not wanted or not wanted.isdisjoint([path, *included_by(path)]))
    ]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("JOBS") or os.cpu_count() or 1)) as pool:
        results = list(pool.map(lambda path: check(build, path, commands[path]), sources))
    print(f"clang-tidy: {results.count(False)} of {len(results)} files have findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
