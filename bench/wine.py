"""Compares the Windows command under Wine with the Linux one, in prefill and in decoding.

    python3 bench/wine.py BUNDLE [--package ZIP] [--threads 2] [--rounds 5]

It needs Debian's wine and wine64, and the archive that `scripts/package windows` makes. The two
commands alternate within each round, so that a drift in the machine's speed reaches both.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from programs import run_json

BUILD = Path(__file__).resolve().parents[1] / "build"


def print_table(results: dict[str, list[Any]]) -> None:
    print("| Tokens/s | Linux | Wine | Ratio | Range of ratios |\n|---|---|---|---|---|")
    for name, key in [("Prefill", "prefill_tok_s"), ("Decode", "decode_tok_s")]:
        linux, wine = ([result[key] for result in results[side]] for side in ["linux", "wine"])
        ratios = [second / first for first, second in zip(linux, wine, strict=True)]
        rates = f"{statistics.median(linux):.1f} | {statistics.median(wine):.1f}"
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {rates} | {statistics.median(ratios):.2f} | {spread} |")
    for side, (first, *_) in results.items():
        print(f"\n{side}: {first['isa']}, {first['threads']} threads", end="")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--linux", type=Path, default=BUILD / "release/bin/minnow")
    parser.add_argument("--package", type=Path, help="default: the newest in build/packages")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompt-tokens", type=int, default=256)
    parser.add_argument("--decode-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    archives = sorted(BUILD.glob("packages/*windows*.zip"), key=os.path.getmtime)
    package = options.package or (archives[-1] if archives else sys.exit("no package was found"))

    words = ["bench", options.bundle.resolve(), "--threads", options.threads, "--repeat", 3, "-q"]
    words += ["-p", options.prompt_tokens, "-n", options.decode_tokens]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with zipfile.ZipFile(package) as archive:
            archive.extractall(folder)
        [program] = folder.glob("*/bin/minnow.exe")
        (folder / "prefix").mkdir()
        env = {**os.environ, "WINEPREFIX": str(folder / "prefix"), "WINEDEBUG": "-all"}
        env["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe="
        commands: dict[str, list[Any]] = {"linux": [options.linux], "wine": ["wine", program]}
        results: dict[str, list[Any]] = {side: [] for side in commands}
        # Wine's services start once, and not beside each measurement.
        subprocess.run(["wineserver", "--persistent=600"], env=env, check=True)
        try:
            subprocess.run(["wineboot", "--init"], env=env, stdout=subprocess.DEVNULL, check=True)
            for _ in range(options.rounds):
                for side, command in commands.items():
                    home = {"MINNOW_HOME": str(folder / side)}
                    results[side].append(run_json([*command, *words], env | home))
        finally:
            subprocess.run(["wineserver", "--kill"], env=env, check=False)
    print_table(results)


if __name__ == "__main__":
    main()
