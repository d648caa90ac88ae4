"""Check that each of the product's sources compiles alone, without the others of its folder.

    compile_alone.py BUILD_FOLDER [CHANGED_FILE...]

It takes the flags of that build's joined units, and makes no code. With CHANGED_FILEs, it checks
only the sources that read one of them.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy import ROOT, included_by

# It parses in less time than g++ does.
COMPILER = ["env", f"CCACHE_BASEDIR={ROOT}", "ccache", "clang++-22", "-fsyntax-only"]
# These find a helper that only a neighbour defines, or that only a neighbour uses.
WARNINGS = ["-Wno-everything", "-Werror=undefined-inline", "-Werror=undefined-internal"]
WARNINGS += ["-Werror=unused-function"]


def files_read_by(source: Path) -> set[Path]:
    found, pending = {source}, [source]
    while pending:
        new = set(included_by(pending.pop())) - found
        found |= new
        pending += new
    return found


def commands_of(build: Path, changed: set[Path]) -> list[list[str]]:
    commands = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit.name == "joined.cpp" and unit.relative_to(build).parts[0] in ("src", "apps"):
            words = shlex.split(entry["command"])
            flags = [word for word in words[1 : words.index("-o")] if not word.startswith("-W")]
            commands += [
                [*COMPILER, *WARNINGS, *flags, "-c", str(source)]
                for source in included_by(unit)
                if not changed or changed & files_read_by(source)
            ]
    return commands


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    commands = commands_of(build, {Path(name).resolve() for name in sys.argv[2:]})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        codes = list(pool.map(lambda words: subprocess.call(words, cwd=build), commands))
    print(f"{codes.count(0)} of {len(codes)} sources compile alone")
    return 1 if any(codes) else 0


if __name__ == "__main__":
    sys.exit(main())
