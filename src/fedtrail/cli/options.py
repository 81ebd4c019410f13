"""Options that several commands take."""

from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Agree without being asked.")]
AllowRecalled = Annotated[
    bool, typer.Option("--allow-recalled", help="Take a recalled model, to investigate it.")
]
Version = Annotated[str | None, typer.Option(help="By default, the next number.")]
Readers = Annotated[
    list[str] | None,
    typer.Option("--to", metavar="MEMBER", help="Who can read it; by default, today's members."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over this Dask cluster.")
]
CodeOption = Annotated[
    str | None,
    typer.Option(
        "--code", metavar="FILE.py[:NAME]", help="Your own job, in place of a built-in one."
    ),
]
Rpc = Annotated[
    str | None, typer.Option(metavar="URL", help="A node of a chain, to read with no home.")
]
Registry = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="The deployment's registry on that chain.")
]
TaskNumber = Annotated[int, typer.Argument(metavar="TASK", help="The task's number.")]
