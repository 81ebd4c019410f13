"""The docs' links and commands hold. `python -m tests.test_docs` rewrites the command reference."""

import re
import shlex
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
import typer

from fedtrail.cli.main import program

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])
REFERENCE = ROOT / "docs" / "commands.md"
PREFACE = """# Commands

Results go to stdout, progress and warnings to stderr. The exit status is 0 for done or pass, 1 for
failed, 2 for wrong usage or unreadable input, and 3 for an incomplete audit.

| Variable | Sets |
| --- | --- |
| `FEDTRAIL_HOME` | a member's keys and services; by default, the platform's data folder |
| `FEDTRAIL_PASSWORD` | the key's password, in place of the prompt |
| `FEDTRAIL_CACHE` | where downloaded programs are kept; by default, the platform's cache folder |
| `FEDTRAIL_IPFS`, `FEDTRAIL_IPFS_TOKEN` | a Kubo node to use in place of the home's own |
| `FEDTRAIL_WEBSOCKET` | the node's WebSocket address, if it is not the HTTP one |
"""


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(program())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


def reads_tracks(parameter):
    return getattr(parameter, "rich_help_panel", None) == "Reading"


def choices_in(hint):
    inner = [choice for part in get_args(hint) for choice in choices_in(part)]
    return [f"`{hint}`"] if isinstance(hint, str) else inner


def table(command, parameters):
    hints = get_type_hints(command.callback)
    lines = ["| Argument | Meaning |", "| --- | --- |"]
    for p in parameters:
        name = p.opts[0] if p.opts[0].startswith("-") else (p.metavar or p.name).upper()
        choices = choices_in(hints[p.name]) if p.opts[0].startswith("-") else None
        notes = [p.help or "", "One of " + ", ".join(choices) + "." if choices else ""]
        if p.required and p.opts[0].startswith("-"):
            notes.append("Required.")
        elif p.default is not None and p.default is not False:
            notes.append(f"Default: `{p.default}`.")
        lines.append(f"| `{name}` | {' '.join(filter(None, notes))} |")
    return "\n".join(lines)


def reference():
    parts, reading = [PREFACE.strip()], ""
    for path, command in commands():
        parts += [f"## fedtrail {' '.join(path)}", " ".join(command.help.split())]
        if own := [p for p in command.params if not reads_tracks(p)]:
            parts.append(table(command, own))
        if len(own) < len(command.params):
            reading = table(command, filter(reads_tracks, command.params))
            parts.append("It also takes the [reading options](#reading-options).")
    parts += ["## Reading options", "[Files](files.md) says when they are needed.", reading]
    return "\n\n".join(parts) + "\n"


def test_command_reference_is_current():
    assert REFERENCE.read_text() == reference()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_exists_with_its_options(page):
    known = dict(commands())
    blocks = "\n".join(re.findall(r"```(?:sh|bash|console)\n(.*?)```", page.read_text(), re.DOTALL))
    for line in re.findall(r"\bfedtrail ([a-z][^\n|&;)>]*)", blocks.replace("\\\n", " ")):
        words = shlex.split(line, comments=True)
        command = known.get(tuple(words[:2])) or known[words[0],]
        options = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line


if __name__ == "__main__":
    REFERENCE.write_text(reference())
