"""Checks the syntax of each source of a configured build, with that source's own flags.

scripts/check_separately.py build/separate
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def passes(entry: dict[str, str]) -> bool:
    command = ["ccache", *shlex.split(entry["command"]), "-fsyntax-only"]
    env = {**os.environ, "CCACHE_BASEDIR": str(ROOT), "CCACHE_NOHASHDIR": "1"}
    return subprocess.run(command, cwd=entry["directory"], env=env, check=False).returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    # These targets make the generated headers, and compile nothing.
    targets = subprocess.check_output(["ninja", "-C", build, "-t", "targets", "all"], text=True)
    names = [line.split(":")[0] for line in targets.splitlines()]
    generators = [name for name in names if name.startswith("cmake_object_order_depends_target_")]
    subprocess.run(["ninja", "--quiet", "-C", build, *generators], check=True)

    entries = json.loads((build / "compile_commands.json").read_text())
    # Generated sources, and the kernels, are units of their own in every build.
    alone = (str(build), str(ROOT / "src" / "kernels"))
    entries = [entry for entry in entries if not entry["file"].startswith(alone)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = [*pool.map(passes, entries)].count(False)
    print(f"{failures} of {len(entries)} sources do not compile alone")
    return 1 if failures or not entries else 0


if __name__ == "__main__":
    sys.exit(main())
