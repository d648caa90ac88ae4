"""What the archives hold, and what their programs need of a system."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WINDOWS_OWN = {"advapi32", "bcrypt", "crypt32", "iphlpapi", "kernel32", "msvcrt", "mswsock"}
WINDOWS_OWN |= {"ntdll", "psapi", "secur32", "shell32", "user32", "ws2_32"}


@pytest.mark.parametrize("port", ["windows", "android", "macos"])
def test_licences_are_included(unpack, port):
    package = unpack(f"*{port}*")
    assert "Apache License" in (package / "LICENSE.txt").read_text()
    assert "minnow" in (package / "README.txt").read_text()
    names = {path.stem for path in (package / "licences").iterdir()}
    assert {
        "curl",
        "pcre2",
        "libjpeg-turbo",
        "libwebp",
        "libjs-katex",
        "libjs-marked",
        "common-licenses",
    } <= names


def test_windows_needs_only_its_own_libraries(wine):
    programs = [*(wine.package / "bin").iterdir()]
    assert {program.suffix for program in programs} == {".exe", ".dll"}
    for program in programs:
        headers = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", program], text=True)
        needed = set(re.findall(r"dll name: (\S+)\.dll", headers.lower()))
        assert "kernel32" in needed
        assert {name for name in needed if not name.startswith("api-ms-win-")} <= WINDOWS_OWN


def test_windows_library_serves_the_c_example(wine, folder, vision_bundle):
    package = wine.package
    flags = [f"-I{package}/include", f"-L{package}/lib", "-lminnow", "-o", "chat.exe"]
    subprocess.run(["x86_64-w64-mingw32-gcc-posix", EXAMPLES / "chat.c", *flags], check=True)
    # A plain `main` gets its arguments in the system's code page.
    (folder / "model").symlink_to(vision_bundle)
    env = wine.env | {"WINEPATH": f"Z:{package}/bin"}
    done = subprocess.run(["wine", "chat.exe", "model"], env=env, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()


def test_android_command_is_static_and_fits_any_page_size(termux):
    headers = subprocess.check_output(["readelf", "-hlW", termux.package / "bin/minnow"], text=True)
    assert re.search(r"Type:\s+DYN", headers) and "AArch64" in headers
    assert "INTERP" not in headers
    alignments = [int(line.split()[-1], 16) for line in headers.splitlines() if " LOAD " in line]
    assert min(alignments) >= 16384


def test_macos_programs_are_signed_and_need_only_the_system(unpack):
    load_library, code_signature, arm64 = 0xC, 0x1D, 0x100000C
    package = unpack("*macos*.tar.gz")
    for program in [package / "bin/minnow", package / "lib/libminnow.dylib"]:
        data = program.read_bytes()
        magic, processor, _, _, count = struct.unpack_from("<5I", data)
        assert (magic, processor) == (0xFEEDFACF, arm64)
        at, kinds, libraries = 32, set(), set()
        for _ in range(count):
            kind, size, name = struct.unpack_from("<3I", data, at)
            kinds.add(kind)
            if kind == load_library:
                libraries.add(data[at + name : at + size].rstrip(b"\0").decode())
            at += size
        assert code_signature in kinds
        assert libraries == {"/usr/lib/libSystem.B.dylib", "/usr/lib/libiconv.2.dylib"}
