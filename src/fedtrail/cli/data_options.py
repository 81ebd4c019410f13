"""Giving a command the options for reading data, which a dataclass declares."""

import functools
import inspect
import tomllib
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import msgspec
import typer

from fedtrail.errors import InputError
from fedtrail.support.files import read_small

Command = Callable[..., None]

_SAVED = inspect.Parameter(
    "read_options",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        Path | None,
        typer.Option(
            help="A TOML file of reading options. Those given here replace those in it.",
            rich_help_panel="Reading",
        ),
    ],
)


def with_options(*classes: type[Any]) -> Callable[[Command], Command]:
    """Replace a command's keyword-only parameter `options` with these dataclasses' fields.

    The command gets a list with an instance of each. Put this below `@app.command()`.
    """
    shared = {
        field.name: inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=Annotated[
                hints[field.name],
                typer.Option(help=field.metadata.get("help"), rich_help_panel="Reading"),
            ],
        )
        for form in classes
        for hints in [get_type_hints(form)]
        for field in fields(form)
    }
    added = [*shared.values(), _SAVED] if shared else []

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in shared}
            if path := arguments.pop(_SAVED.name, None):
                saved = _saved(path, shared)
                given |= {
                    name: saved[name] for name in saved if given[name] == shared[name].default
                }
            options = [form(**{f.name: given[f.name] for f in fields(form)}) for form in classes]
            command(**arguments, options=options)

        signature = inspect.signature(command, eval_str=True)
        own = [p for p in signature.parameters.values() if p.name != "options"]
        run.__dict__["__signature__"] = signature.replace(parameters=[*own, *added])
        run.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return run

    return decorate


def _saved(path: Path, known: dict[str, inspect.Parameter]) -> dict[str, Any]:
    try:
        saved = tomllib.loads(read_small(path))
        if unknown := sorted(saved.keys() - known.keys()):
            raise ValueError(f"there is no option {unknown[0]!r}")
        return {name: msgspec.convert(saved[name], known[name].annotation) for name in saved}
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as options ({error}). Correct it.") from None
