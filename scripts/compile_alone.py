"""Check that each of the product's sources compiles alone, without the others of its folder.

    compile_alone.py BUILD_FOLDER

It takes the flags of that build's joined units, and makes no code.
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
COMPILER = ["env", f"CCACHE_BASEDIR={ROOT}", "ccache", "clang++-22", "-fsyntax-only", "-w"]


def commands_of(build: Path) -> list[list[str]]:
    commands = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit.name == "joined.cpp" and unit.relative_to(build).parts[0] in ("src", "apps"):
            words = shlex.split(entry["command"])
            flags = words[1 : words.index("-o")]
            commands += [[*COMPILER, *flags, "-c", str(source)] for source in included_by(unit)]
    return commands


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        codes = list(pool.map(lambda words: subprocess.call(words, cwd=build), commands_of(build)))
    print(f"{codes.count(0)} of {len(codes)} sources compile alone")
    return 0 if codes and not any(codes) else 1


if __name__ == "__main__":
    sys.exit(main())
