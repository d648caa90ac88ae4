"""Runs the command of an unpacked archive as its own system would, as far as an emulator can."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

ALLOWED_CALLS = set(
    re.sub("#.*", "", Path(__file__).with_name("android_calls.txt").read_text()).split()
)


class Emulator:
    """`binary` is a script that becomes the emulator, so a signal to it reaches the command."""

    def __init__(self, package, folder):
        self.package = package
        self.folder = folder
        self.binary = folder / "minnow"
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HF_", "MINNOW_", "SSL_CERT", "CURL_CA", "REQUESTS_CA"))
        }
        self.env |= {"LC_ALL": "C.UTF-8", "HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hf")}
        self.env["MINNOW_HOME"] = str(folder / "家 home")

    def write_script(self, command):
        self.binary.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.binary.chmod(0o755)

    def __call__(self, *args, stdin=b"", env=None, expect=0):
        """As the `minnow` fixture of tests/python."""
        done = subprocess.run(
            [self.binary, *map(str, args)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            env={**self.env, **(env or {})},
            capture_output=True,
            timeout=1800,
            check=False,
        )
        done.stdout = done.stdout.decode()
        done.stderr = done.stderr.decode(errors="replace")
        assert done.returncode == expect, done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def start(self, *args, env=None):
        return subprocess.Popen(
            [self.binary, *map(str, args)],
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
        )

    def check(self):
        """Called after each test."""

    def close(self):
        pass


class Wine(Emulator):
    def __init__(self, package, folder):
        super().__init__(package, folder)
        prefix = folder / "wine"
        prefix.mkdir()
        self.env |= {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all"}
        self.env["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe="
        self.write_script("wine " + shlex.quote(str(package / "bin/minnow.exe")))
        # Wine's services outlive the program that starts them, and would keep its pipes open.
        quiet = {"env": self.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(["wineserver", "--persistent=300"], check=True, **quiet)
        subprocess.run(["wineboot", "--init"], check=True, timeout=900, **quiet)

    def close(self):
        subprocess.run(["wineserver", "--kill"], env=self.env, check=False)


class Termux(Emulator):
    """A Cortex-A76 with Termux's environment. Every run is traced, and is refused hard links."""

    REFUSAL = "#include <errno.h>\nint linkat() { errno = EACCES; return -1; }"

    def __init__(self, package, folder):
        super().__init__(package, folder)
        self.traces = folder / "traces"
        self.traces.mkdir()
        refusal = folder / "refuse_links.so"
        compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", refusal]
        subprocess.run(compiler, input=self.REFUSAL, text=True, check=True)
        self.env |= {"ANDROID_ROOT": "/system", "PREFIX": str(folder / "usr")}
        self.write_script(
            f"env LD_PRELOAD={shlex.quote(str(refusal))} qemu-aarch64 -cpu cortex-a76 -strace "
            f"-D {shlex.quote(str(self.traces))}/$$ {shlex.quote(str(package / 'bin/minnow'))}"
        )

    def take_calls(self):
        """The system calls made since this was last asked."""
        calls = set()
        for trace in self.traces.iterdir():
            # Threads write into each other's lines, but each call starts with the process's id.
            pattern = rf"{trace.name} (\w+(?=\()|Unknown syscall \d+)"
            found = set(re.findall(pattern, trace.read_text(errors="replace")))
            trace.unlink()
            assert "set_tid_address" in found, "the trace is not as expected"
            calls |= found
        return calls

    def check(self):
        assert self.take_calls() - ALLOWED_CALLS == set()
