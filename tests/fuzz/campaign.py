"""Runs the fuzzers for scripts/fuzz, and prints their totals and findings.

All that it keeps is in the build folder, under fuzz/TARGET: the corpus, the latest log, a line for
each run, and each finding's input.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

BUILD = Path(os.environ["MINNOW_BUILD"])
# Inputs that once were findings.
REGRESSIONS = Path(__file__).parent / "regressions"
# Targets write a file or two for each input.
MEMORY_FOLDER = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
ASAN_OPTIONS = "allocator_may_return_null=1:quarantine_size_mb=32:malloc_context_size=2"


def write_seeds(target, corpus):
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=MEMORY_FOLDER) as scratch:
        for number, parts in enumerate(seeds.MAKERS[target](BUILD / "bin", Path(scratch))):
            (corpus / f"seed-{number}").write_bytes(seeds.joined(parts))


def run(target, home, seconds, seed):
    """Returns whether it found nothing."""
    if not (home / "corpus").is_dir():
        write_seeds(target, home / "corpus")
    command = [BUILD / "bin" / "fuzz_parsers", f"--target={target}", f"--cpu-seconds={seconds}"]
    command += [f"-seed={seed}", f"-artifact_prefix={home}/finding-", "-print_final_stats=1"]
    # libFuzzer's own measures of slowness go by the wall clock.
    command += ["-timeout=0", "-report_slow_units=1000000", home / "corpus"]
    command += REGRESSIONS.glob(target)
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory(dir=MEMORY_FOLDER) as scratch,
        (home / "log").open("w") as log,
    ):
        env = {"ASAN_OPTIONS": ASAN_OPTIONS, "UBSAN_OPTIONS": "print_stacktrace=1"}
        env |= {**os.environ, "TMPDIR": scratch}
        process = subprocess.Popen(command, env=env, cwd=scratch, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    text = (home / "log").read_text(errors="replace")
    inputs = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", text)[-1:]))
    with (home / "runs").open("a") as runs:
        print(time.monotonic() - started, usage.ru_utime + usage.ru_stime, inputs, file=runs)
    if status != 0:
        progress = re.compile(r"#\d|INFO|\tNEW_FUNC")
        report = [line[:300] for line in text.splitlines() if not progress.match(line)]
        print(f"== {target} failed", *report[:60], sep="\n", flush=True)
    return status == 0


def print_totals(folder):
    print(f"{'target':12} {'runs':>5} {'wall s':>7} {'CPU s':>7} {'inputs':>10}")
    for path in sorted(folder.glob("*/runs")):
        runs = [map(float, line.split()) for line in path.read_text().splitlines()]
        wall, cpu, inputs = map(sum, zip(*runs, strict=True))
        print(f"{path.parent.name:12} {len(runs):5} {wall:7.0f} {cpu:7.0f} {inputs:10.0f}")
    for finding in sorted(folder.glob("*/finding-*")):
        print(finding)


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("seconds", type=int, help="of CPU time for each target; 0 only reports")
    parser.add_argument("targets", nargs="*", help=f"by default all: {', '.join(seeds.MAKERS)}")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at a time")
    parser.add_argument("--seed", type=int, default=0, help="by default a random one")
    parser.add_argument("--folder", type=Path, default=BUILD / "fuzz", help="for what it keeps")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(seeds.MAKERS):
        parser.error(f"there is no target {unknown.pop()}")
    folder = options.folder.resolve()
    targets = (options.targets or seeds.MAKERS) if options.seconds else []
    with ThreadPoolExecutor(options.jobs) as pool:
        clean = list(pool.map(lambda t: run(t, folder / t, options.seconds, options.seed), targets))
    print_totals(folder)
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
