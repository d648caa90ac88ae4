"""Runs a static, single-threaded Linux program under Bochs, on a Sapphire Rapids with no system.

    run_bare.py BOCHS_ROOT PROGRAM [ARGUMENT...]

BOCHS_ROOT holds Debian 13's Bochs and its libraries, unpacked. boot.s starts the program.
"""

import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

# The first three are also in boot.s.
PAGE_TABLES = 0x200000
START = 0x203000
HEAP = 0x1000000
STACK = 0x3FF000
# Bochs loads an image rightly only within one of its blocks of memory.
BLOCK = 0x800000
# Memory that brk gives is never given back, so it is always fresh and zero.
ENVIRONMENT = ["GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x40000000"]
CONFIGURATION = """
cpu: model=sapphire_rapids, ips=200000000, reset_on_triple_fault=0
memory: guest=256, host=256, block_size={block}
romimage: file={root}/usr/share/bochs/BIOS-bochs-legacy, options=fastboot
vgaromimage: file={root}/usr/share/bochs/VGABIOS-lgpl-latest
floppya: 1_44=floppy, status=inserted
boot: floppy
optramimage1: file=low, address={low:#x}
optramimage2: file=high, address={high:#x}
port_e9_hack: enabled=1
display_library: term
sound: driver=dummy
speaker: enabled=0
log: log
panic: action=fatal
"""


def lay_out(program: bytes, arguments: list[str]) -> bytes:
    """Memory below the heap: a map of the first gigabyte, the first stack, and the program."""
    memory = bytearray(HEAP)

    def put(address: int, *words: int) -> None:
        struct.pack_into(f"<{len(words)}Q", memory, address, *words)

    put(PAGE_TABLES, PAGE_TABLES + 0x1003)
    put(PAGE_TABLES + 0x1000, PAGE_TABLES + 0x2003)
    put(PAGE_TABLES + 0x2000, *(page << 21 | 0x83 for page in range(512)))

    entry, table = struct.unpack_from("<QQ", program, 24)
    [count] = struct.unpack_from("<H", program, 56)
    segments = [struct.unpack_from("<IIQQQQQ", program, table + 56 * i) for i in range(count)]
    loaded = [segment for segment in segments if segment[0] == 1]
    for _, _, offset, address, _, stored, size in loaded:
        assert STACK < address <= HEAP - size, "the program is too large, or is not static"
        memory[address : address + stored] = program[offset : offset + stored]

    pointers, at = [], START + 16
    for text in (word.encode() + b"\0" for word in [*arguments, *ENVIRONMENT]):
        memory[at : at + len(text)] = text
        pointers.append(at)
        at += len(text)
    pointers.insert(len(arguments), 0)
    # AT_PHDR, AT_PHNUM, AT_PAGESZ and AT_RANDOM.
    auxiliary = [3, loaded[0][3] + table, 5, count, 6, 4096, 25, START, 0, 0]
    put(STACK, len(arguments), *pointers, 0, *auxiliary)
    put(START, entry, STACK)
    return bytes(memory)


def main() -> int:
    root, program = (Path(word).resolve() for word in sys.argv[1:3])
    libraries = root / "usr/lib/x86_64-linux-gnu"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for command in (
            ["as", Path(__file__).resolve().with_name("boot.s"), "-o", "boot.o"],
            ["ld", "-Ttext=0x7C00", "-e", "0x7C00", "--oformat=binary", "boot.o", "-o", "floppy"],
        ):
            subprocess.run(command, cwd=folder, check=True)
        os.truncate(folder / "floppy", 1440 * 1024)
        memory = lay_out(program.read_bytes(), sys.argv[2:])
        (folder / "low").write_bytes(memory[PAGE_TABLES:BLOCK])
        (folder / "high").write_bytes(memory[BLOCK:])
        settings = CONFIGURATION.format(root=root, block=BLOCK // 1024, low=PAGE_TABLES, high=BLOCK)
        (folder / "bochsrc").write_text(settings)
        loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
        done = subprocess.run(
            [*loader, root / "usr/bin/bochs-bin", "-q", "-f", "bochsrc"],
            cwd=folder,
            env={"TERM": "vt100", "LTDL_LIBRARY_PATH": str(libraries / "bochs/plugins")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=1200,
            check=False,
        )
        output = done.stdout.decode(errors="replace")
        print(output[max(output.find("Running main()"), 0) :])
        if "\nexit " not in output and (folder / "log").exists():
            print((folder / "log").read_text(errors="replace")[-4000:])
        return 0 if "\nexit 0\n" in output else 1


if __name__ == "__main__":
    sys.exit(main())
