#!/usr/bin/env python3
"""Static cycle estimates for the Arm 4-bit kernels. These are not timings.

Traces one product under qemu, and gives llvm-mca the instructions that ran, in order. Run
.ci/targets/cross first, which builds the program and installs the tools.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PANEL_COLUMNS = 16
# Each instruction set's product instruction, and the multiply-adds in one.
PRODUCTS = {
    "dotprod": ("sdot v{}.4s, v30.16b, v31.4b[0]", 16),
    "i8mm": ("smmla v{}.4s, v30.16b, v31.16b", 32),
}
# The share of the first core's peak that the GEMM loop must reach.
GEMM_FLOORS = {"dotprod": 0.70, "i8mm": 0.55}
TILE_FUNCTIONS = re.compile(r"add_packed_group|add_decoded_piece")
# d8-d15 are saved once a call, as the ABI requires; a spilt vector is a whole q register.
SPILL = re.compile(r"(?:ld|st)\w*\s+(?:q\d|\{).*\[(?:sp|x29)\b")


@dataclass(frozen=True)
class Case:
    name: str
    isa: str
    rows: int
    depth: int = 1024
    panels: int = 1


CASES = [
    Case("GEMV, 1 row", "dotprod", 1, depth=256, panels=8),
    *(Case("4 rows", isa, 4, depth=256, panels=8) for isa in PRODUCTS),
    *(Case("GEMM", isa, 18) for isa in PRODUCTS),
]


def output_of(command: list[str], stdin: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        command, input=stdin, env=env, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr[-2000:]}")
    return done.stdout


def for_mca(text: str) -> str:
    """Gives branches a label, and makes calls plain branches, since their bodies follow."""
    text = re.sub(r"0x[0-9a-f]+ <.*", "target", text.split("//")[0]).strip()
    return re.sub(r"^bl(r?)\b", r"b\1", text)


def disassemble(program: Path) -> dict[int, str]:
    """The tile functions' instructions, by address."""
    command = ["llvm-objdump-22", "-dC", "--no-show-raw-insn", "--mattr=+all", str(program)]
    code = {}
    in_tile = False
    for line in output_of(command).splitlines():
        if start := re.match(r"[0-9a-f]+ <(.*)>:$", line):
            in_tile = bool(TILE_FUNCTIONS.search(start[1]))
        elif in_tile and (found := re.match(r"\s*([0-9a-f]+):\s+(.*)", line)):
            code[int(found[1], 16)] = for_mca(found[2])
    return code


def trace(build: Path, code: dict[int, str], case: Case) -> list[str]:
    libraries = build / "sysroot/usr/lib/aarch64-linux-gnu"
    # Each instruction becomes a block of its own; qemu 8.1 renamed the setting.
    stepping = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "trace"
        command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "max"]
        command += ["-E", f"LD_LIBRARY_PATH={libraries}", "-d", "exec,nochain", "-D", str(log)]
        command += ["-dfilter", f"{min(code):#x}..{max(code):#x}"]
        command += map(str, [build / "bin/minnow-arm-loops", case.rows, case.depth, case.panels])
        output_of(command, env={**os.environ, **stepping, "MINNOW_ISA": case.isa})
        addresses = re.findall(r"\[[0-9a-f]+/([0-9a-f]+)/", log.read_text())
    return [code[at] for address in addresses if (at := int(address, 16)) in code]


def cycles(lines: list[str], core: str) -> int:
    command = ["llvm-mca-22", "-mtriple=aarch64", f"-mcpu={core}", "-mattr=+i8mm", "-iterations=1"]
    command += ["-all-views=false", "-summary-view"]
    report = output_of(command, "\n".join(["target:", *lines]))
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0])


def peak(isa: str, core: str) -> float:
    """Multiply-adds a cycle, for a long run of independent product instructions."""
    text, products = PRODUCTS[isa]
    count = 4800
    return round(count / cycles([text.format(i % 24) for i in range(count)], core), 1) * products


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build/aarch64")
    parser.add_argument("--cores", nargs="+", default=["cortex-a725", "cortex-x4", "cortex-a520"])
    parser.add_argument("--check", action="store_true", help="fail on a spill or a slow GEMM loop")
    options = parser.parse_args()

    code = disassemble(options.build / "bin/minnow-arm-loops")
    peaks = {(isa, core): peak(isa, core) for isa in PRODUCTS for core in options.cores}
    print("| Loop | Set | Instructions per 1,024 | Spills |", " | ".join(options.cores), "|")
    print("|---|---|" + "---:|" * (2 + len(options.cores)))
    faults = []
    for case in CASES:
        ran = trace(options.build, code, case)
        products = case.rows * case.depth * case.panels * PANEL_COLUMNS
        spills = sum(bool(SPILL.match(text)) for text in ran)
        cells = [case.name, case.isa, f"{1024 * len(ran) / products:.0f}", str(spills)]
        shares = []
        for core in options.cores:
            rate = products / cycles(ran, core)
            shares.append(rate / peaks[case.isa, core])
            cells.append(f"{1024 / rate:.1f} ({shares[-1]:.0%})")
        print("|", " | ".join(cells), "|", flush=True)
        if spills or (case.name == "GEMM" and shares[0] < GEMM_FLOORS[case.isa]):
            faults.append(f"{case.name} with {case.isa}")
    for isa in PRODUCTS:
        cells = [f"{1024 / peaks[isa, core]:.1f}" for core in options.cores]
        print(f"| Peak | {isa} | {1024 // PRODUCTS[isa][1]} | |", " | ".join(cells), "|")
    if options.check and faults:
        sys.exit("spills, or too far from the peak: " + "; ".join(faults))


if __name__ == "__main__":
    main()
