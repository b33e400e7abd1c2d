#!/usr/bin/env python3
"""from_help.py BINARY SHARE: writes manual pages and shell completions under SHARE.

They are made from what --help prints, so they cannot disagree with the program.
"""
import dataclasses
import pathlib
import re
import shlex
import subprocess
import sys

OPTION_LINE = re.compile(r" {1,6}(-\S+(?: [^a-z ]\S*| \S+\|\S+| \S+(?=  ))*)(?: +(.*))?")
CHOICES = re.compile(r"((?:[a-z][\w-]*, )*[a-z][\w-]* or [a-z][\w-]*)(?:$|[,:;]| \()")

MANUAL_END = r""".SH ENVIRONMENT
.TP
.B TRUESTACK_CACHE_DIR
Where analysis is cached; by default under \fB$XDG_CACHE_HOME\fR.
.TP
.BR TRUESTACK_PUSH_TENANT ", " TRUESTACK_PUSH_CREDENTIALS
The tenant, and USER:PASSWORD or a bearer token, for \fBrecord \-\-push\fR.
.SH EXIT STATUS
0 when done, 1 on failure and 2 on bad usage.
A launched command's own failure is reported, and is not truestack's.
.SH SEE ALSO
"""


@dataclasses.dataclass
class Option:
    names: list[str]
    value: str
    text: str

    @property
    def choices(self) -> list[str]:
        if re.fullmatch(r"[a-z-]+(\|[a-z-]+)+", self.value):
            return self.value.split("|")
        listed = CHOICES.match(self.text)
        return re.split(", | or ", listed[1]) if listed and self.value else []


@dataclasses.dataclass
class Command:
    name: str
    summary: str
    help: str

    @property
    def options(self) -> list[Option]:
        found = [Option(["--help"], "", "show this command's help")]
        for match in filter(None, map(OPTION_LINE.fullmatch, self.help.splitlines())):
            words = match[1].replace(", -", " -").split()
            names = [word for word in words if re.fullmatch(r"--?\w[\w-]*", word)]
            values = [word for word in words if not word.startswith("-")]
            if names:
                found.append(Option(names, values[0] if values else "", match[2] or ""))
        return found

    @property
    def actions(self) -> list[str]:
        """The words such as `add` in `truestack cache add`."""
        usage = self.help.split("\n\n")[0]
        return sorted(set(re.findall(rf"(?:truestack {self.name}|\|) ([a-z]+)\b", usage)))


def roff(text: str) -> str:
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")


def manual_body(help_text: str) -> str:
    """Usage and examples keep their lines, options become a list, and prose is filled."""
    out, section = [], ""
    for paragraph in help_text.strip().split("\n\n"):
        lines = paragraph.splitlines()
        heading = "DESCRIPTION" if section == "SYNOPSIS" else ""
        if lines[0].lower().startswith("usage: "):
            heading, lines = "SYNOPSIS", [re.sub("^([Uu]sage: | {7})", "", line) for line in lines]
        elif len(lines) > 1 and re.fullmatch(r"\w[^.]{,60}:", lines[0]):
            heading = lines.pop(0)[:-1].upper()
        section = heading or section
        out.append(f".SH {roff(heading)}" if heading else ".PP")
        if OPTION_LINE.fullmatch(lines[0]):
            for line in lines:
                option = OPTION_LINE.fullmatch(line)
                out += ([".TP", rf"\fB{roff(option[1])}\fR", roff(option[2] or "")] if option
                        else [roff(line.strip())])
        elif section == "SYNOPSIS" or any(line.startswith(" ") for line in lines):
            out += [".nf", *map(roff, lines), ".fi"]
        else:
            out += map(roff, lines)
    return "\n".join(out) + "\n"


def manual(name: str, summary: str, version: str, body: str) -> str:
    return (f'.TH {name.upper()} 1 "" "{version}" "truestack manual"\n.nh\n.ad l\n'
            f".SH NAME\n{name} \\- {summary}\n{body}")


def bash(commands: list[Command]) -> str:
    values, words = "", ""
    for command in commands:
        for option in filter(lambda option: option.value, command.options):
            pattern = "|".join(f"{command.name}:{name}" for name in option.names)
            known = ("$(cd /proc && echo [0-9]*)" if option.value.startswith("PID")
                     else " ".join(option.choices))
            values += f'\t{pattern}) words="{known}" ;;\n'
        names = " ".join(name for option in command.options for name in option.names)
        words += f'\t{command.name}:*:-*) words="{names}" ;;\n'
        if command.actions:
            words += f'\t{command.name}:2:*) words="{" ".join(command.actions)}" ;;\n'
    return f"""_truestack() {{
\tlocal current=${{COMP_WORDS[COMP_CWORD]}} words= i
\tfor ((i = 2; i < COMP_CWORD; i++)); do
\t\t[[ ${{COMP_WORDS[i]}} == -- ]] || continue
\t\tdeclare -F _command_offset >/dev/null && _command_offset $((i + 1))
\t\treturn
\tdone
\tcase ${{COMP_WORDS[1]}}:$COMP_CWORD:$current in
\t*:1:*) words="{" ".join(command.name for command in commands)} --help --version" ;;
{words}\tesac
\tcase ${{COMP_WORDS[1]}}:${{COMP_WORDS[COMP_CWORD - 1]}} in
{values}\tesac
\tmapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -o bashdefault -F _truestack truestack
"""


def zsh_specs(command: Command) -> list[str]:
    specs = [f"1:action:({' '.join(command.actions)})"] if command.actions else []
    for option in command.options:
        text = re.sub(r"[][:\\]", r"\\\g<0>", option.text)
        action = (f"({' '.join(option.choices)})" if option.choices
                  else "_pids" if option.value.startswith("PID") else "_files")
        value = f":value:{action}" if option.value else ""
        specs += [f"*{name}[{text}]{value}" for name in option.names]
    return specs + ["*:file:_files"]


def zsh(commands: list[Command]) -> str:
    names = shlex.join(f"{command.name}:{command.summary}" for command in commands)
    cases = "".join(f"{command.name}) _arguments -S {shlex.join(zsh_specs(command))} ;;\n"
                    for command in commands)
    return f"""#compdef truestack
local -a subcommands=({names})
((CURRENT == 2)) && {{ _describe command subcommands; return }}
shift words
((CURRENT--))
case $words[1] in
{cases}esac
"""


def fish(commands: list[Command]) -> str:
    lines = []
    for command in commands:
        lines.append(["-f", "-n", "__fish_use_subcommand", "-a", command.name,
                      "-d", command.summary])
        inside = ["-n", f"test (commandline -opc)[2..2] = {command.name} 2>/dev/null"]
        lines += [[*inside, "-a", action] for action in command.actions]
        for option in command.options:
            names = [word for name in option.names
                     for word in ("-l" if name.startswith("--") else "-s", name.lstrip("-"))]
            value = (["-x", "-a", " ".join(option.choices)] if option.choices
                     else ["-r"] if option.value else [])
            lines.append([*inside, *names, *value, "-d", option.text])
    return "".join(f"complete -c truestack {shlex.join(line)}\n" for line in lines)


def main(binary: pathlib.Path, share: pathlib.Path) -> None:
    def ask(*words: str) -> str:
        return subprocess.check_output([binary.resolve(), *words], encoding="utf-8")

    overview, version = ask("--help"), ask("--version").strip()
    commands = [Command(name, summary, ask(name, "--help"))
                for name, summary in re.findall(r"^  (?!truestack)(\w+) +(.*)", overview, re.M)]
    pages = ",\n".join(rf"\fBtruestack\-{command.name}\fR(1)" for command in commands)
    files = {
        "man/man1/truestack.1": manual(
            "truestack", "show kernel, native and script frames in one stack", version,
            manual_body(overview.split("\n\n", 1)[1]) + MANUAL_END + pages + "\n"),
        "bash-completion/completions/truestack": bash(commands),
        "zsh/site-functions/_truestack": zsh(commands),
        "fish/vendor_completions.d/truestack.fish": fish(commands),
    }
    for command in commands:
        files[f"man/man1/truestack-{command.name}.1"] = manual(
            f"truestack-{command.name}", command.summary, version,
            manual_body(command.help) + ".SH SEE ALSO\n\\fBtruestack\\fR(1)\n")
    for name, text in files.items():
        (share / name).parent.mkdir(parents=True, exist_ok=True)
        (share / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*map(pathlib.Path, sys.argv[1:]))
