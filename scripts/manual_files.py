"""Writes man pages, and completions for bash, fish and zsh, from the help of a built command.

scripts/manual_files.py build/release/bin/minnow SHARE_FOLDER
"""

import argparse
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

# Lists the downloaded models, without the network.
MODELS = "minnow list --offline --quiet 2>/dev/null | cut -d' ' -f1 | grep /"
ROW = re.compile(r"  (\S+(?: \S+)?)(?:\s{2,}(.*))?")


@dataclass
class Entry:
    """An option, or an argument, whose name is then its `value`."""

    section: str
    flags: list[str]
    value: str
    text: str

    @property
    def choices(self) -> list[str]:
        words = self.value.split("|")
        return words if len(words) > 1 and all(word.islower() for word in words) else []

    @property
    def needs_value(self) -> bool:
        return bool(self.value) and not self.value.startswith("[")

    @property
    def takes_path(self) -> bool:
        return self.value.startswith(("FILE", "DIR", "MODEL"))


@dataclass
class Command:
    name: str
    summary: str
    usage: str = ""
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def options(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.flags]

    @property
    def takes_model(self) -> bool:
        return any(re.search("MODEL|owner/name", one.value + one.text) for one in self.entries)


def output_of(program: Path, *words: str) -> str:
    return subprocess.check_output([program, *words], text=True)


def read_command(program: Path, name: str, summary: str) -> Command:
    command = Command(name, summary)
    section = ""
    for line in output_of(program, name, "--help").splitlines()[1:]:
        if line.startswith("Usage: "):
            command.usage = line.removeprefix("Usage: ")
        elif line.startswith("    ") and command.entries and not command.notes:
            command.entries[-1].text = f"{command.entries[-1].text} {line.strip()}".strip()
        elif (row := ROW.fullmatch(line.rstrip())) and not section.startswith("Example"):
            first, _, rest = row[1].partition(" ")
            flags, value = (first.split(","), rest) if first.startswith("-") else ([], row[1])
            command.entries.append(Entry(section, flags, value, row[2] or ""))
        elif line.startswith("  -"):
            raise SystemExit(f"cannot read this line of `minnow {name} --help`: {line}")
        elif line.endswith(":") and not line.startswith(" "):
            section = line[:-1]
        elif line.strip():
            command.notes.append(line)
    return command


def read_commands(program: Path) -> list[Command]:
    table = output_of(program, "--help").split("Commands:\n")[1].split("\n\n")[0]
    return [read_command(program, *line.split(maxsplit=1)) for line in table.splitlines()]


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def man_page(name: str, summary: str, usage: str, version: str, body: list[str]) -> str:
    head = [f'.TH {name.upper()} 1 "" "{version}" "Minnow"', ".SH NAME", f"{name} \\- {summary}"]
    return "\n".join([*head, ".SH SYNOPSIS", roff(usage), *body, ""])


def main_page(commands: list[Command], version: str) -> str:
    body = [
        ".SH DESCRIPTION",
        "Minnow runs chat, vision and text-to-picture models on your own device.",
        "A model is a folder, or a name on the Hugging Face hub, which is then downloaded.",
        ".SH COMMANDS",
    ]
    for command in commands:
        body += [".TP", f".BR minnow-{command.name} (1)", roff(command.summary)]
    example = 'minnow run HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"'
    body += [".SH EXAMPLE", roff(example), ".SH SEE ALSO"]
    body += ["The manual is in /usr/share/doc/minnow/docs. Start with tutorial.md."]
    summary = "run language and picture models on this device"
    return man_page("minnow", summary, "minnow COMMAND [OPTIONS]", version, body)


def command_page(command: Command, version: str) -> str:
    body: list[str] = []
    section = None
    for entry in command.entries:
        if entry.section != section:
            section = entry.section
            body.append(f'.SH "{section.upper()}"')
        flags = f"\\fB{roff(', '.join(entry.flags))}\\fR " if entry.flags else ""
        body += [".TP", f"{flags}\\fI{roff(entry.value)}\\fR", roff(entry.text)]
    if command.notes:
        body.append(".SH NOTES")
    for note in command.notes:
        # An indented line is an example, and any other is part of a paragraph.
        body += [".IP", roff(note.strip()), ".PP"] if note.startswith(" ") else [roff(note)]
    body += [".SH SEE ALSO", ".BR minnow (1)"]
    return man_page(f"minnow-{command.name}", command.summary, command.usage, version, body)


def bash(commands: list[Command]) -> str:
    values, flags = [], []
    for command in commands:
        for option in filter(lambda option: option.needs_value, command.options):
            action = f"words='{' '.join(option.choices)}'"
            if not option.choices:
                action = "compopt -o default" if option.takes_path else ":"
            pattern = " | ".join(f"{command.name}:{flag}" for flag in option.flags)
            values.append(f"      {pattern}) {action} ;;")
        names = " ".join(flag for option in command.options for flag in option.flags)
        flags.append(f"      {command.name}) words='{names}' ;;")
    takers = " | ".join(f"{command.name}:*" for command in commands if command.takes_model)
    return "\n".join(
        [
            "_minnow() {",
            "  local typed=${COMP_WORDS[COMP_CWORD]} words=",
            "  if ((COMP_CWORD == 1)); then",
            f"    words='{' '.join(command.name for command in commands)} --help --version'",
            "  elif [[ $typed == -* ]]; then",
            "    case ${COMP_WORDS[1]} in",
            *flags,
            "    esac",
            "  else",
            "    case ${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD - 1]} in",
            *values,
            f"      {takers}) words=$({MODELS}); compopt -o default ;;",
            "      *) compopt -o default ;;",
            "    esac",
            "  fi",
            "  COMPREPLY=()",
            "  local - word",
            "  set -f",
            '  for word in $words; do [[ $word != "$typed"* ]] || COMPREPLY+=("$word"); done',
            "}",
            "complete -F _minnow minnow",
            "",
        ]
    )


def fish(commands: list[Command]) -> str:
    def quoted(text: str) -> str:
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    lines = []
    for command in commands:
        start = "complete -c minnow -n"
        lines.append(
            f"{start} __fish_use_subcommand -fa {command.name} -d {quoted(command.summary)}"
        )
        start += f" '__fish_seen_subcommand_from {command.name}'"
        if command.takes_model:
            lines.append(f"{start} -a {quoted(f'({MODELS})')}")
        for option in command.options:
            words = [f"-l {f[2:]}" if f[1] == "-" else f"-s {f[1:]}" for f in option.flags]
            if option.choices:
                words.append(f"-xa {quoted(' '.join(option.choices))}")
            elif option.needs_value:
                words.append("-r" if option.takes_path else "-x")
            lines.append(f"{start} {' '.join(words)} -d {quoted(option.text)}")
    return "\n".join([*lines, ""])


def zsh(commands: list[Command]) -> str:
    def quoted(text: str) -> str:
        return "'" + text.replace("'", "'\\''") + "'"

    def specification(option: Entry, flag: str) -> str:
        text = re.sub(r"([\[\]:\\])", r"\\\1", option.text)
        action = "_files" if option.takes_path else " "
        action = f"({' '.join(option.choices)})" if option.choices else action
        return quoted(f"*{flag}[{text}]" + (f":value:{action}" if option.needs_value else ""))

    names = " ".join(quoted(f"{command.name}:{command.summary}") for command in commands)
    lines = [
        "#compdef minnow",
        f'_minnow_models() {{ compadd -- ${{(f)"$({MODELS})"}}; _files; }}',
        "if ((CURRENT == 2)); then",
        f"  local -a names=({names})",
        "  _describe command names",
        "  return",
        "fi",
        "shift words",
        "((CURRENT--))",
        "case $words[1] in",
    ]
    for command in commands:
        words = [specification(option, flag) for option in command.options for flag in option.flags]
        words.append(f"'*:argument:{'_minnow_models' if command.takes_model else '_files'}'")
        lines.append(f"  {command.name}) _arguments " + " \\\n    ".join(words) + " ;;")
    return "\n".join([*lines, "esac", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path)
    parser.add_argument("share", type=Path)
    arguments = parser.parse_args()
    program = arguments.program.resolve()
    commands = read_commands(program)
    version = output_of(program, "--version").strip()
    files = {
        "man/man1/minnow.1": main_page(commands, version),
        **{f"man/man1/minnow-{one.name}.1": command_page(one, version) for one in commands},
        "bash-completion/completions/minnow": bash(commands),
        "fish/vendor_completions.d/minnow.fish": fish(commands),
        "zsh/vendor-completions/_minnow": zsh(commands),
    }
    for name, text in files.items():
        path = arguments.share / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


if __name__ == "__main__":
    main()
