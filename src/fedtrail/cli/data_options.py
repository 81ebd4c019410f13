"""Giving a command the options for reading data, which a dataclass declares."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any, get_type_hints

import typer

Command = Callable[..., None]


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

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in shared}
            options = [form(**{f.name: given[f.name] for f in fields(form)}) for form in classes]
            command(**arguments, options=options)

        signature = inspect.signature(command, eval_str=True)
        own = [p for p in signature.parameters.values() if p.name != "options"]
        run.__dict__["__signature__"] = signature.replace(parameters=[*own, *shared.values()])
        run.__annotations__ = {p.name: p.annotation for p in (*own, *shared.values())}
        return run

    return decorate
