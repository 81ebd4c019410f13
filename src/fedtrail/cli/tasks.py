"""`fedtrail task` and `fedtrail run`."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedtrail.cli import parts
from fedtrail.cli.data_options import with_options
from fedtrail.cli.options import AllowRecalled, AsJson, CodeOption, TaskNumber, Yes
from fedtrail.cli.terminal import (
    asking,
    note,
    on_ending,
    show,
    show_json,
    show_log,
    show_rows,
    timestamp_log,
)
from fedtrail.jobs.installed import installed_job, job_names

app = typer.Typer()
task = typer.Typer(help="Open, join and follow tasks.", no_args_is_help=True)
app.add_typer(task, name="task", rich_help_panel="Run a consortium")

Data = Annotated[Path | None, typer.Option(help="This member's own data. It never leaves.")]
_UNWIND_SECONDS = 1.0
_JOBS = filter(None, map(installed_job, job_names()))
_with_job_options = with_options(*dict.fromkeys(job.options for job in _JOBS if job.options))


@task.command("open")
@_with_job_options
def open_(
    terms: Annotated[Path, typer.Argument(help="The terms, in TOML.")],
    code: CodeOption = None,
    data: Data = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="MODEL", help="Start from a safetensors file, task:N or a release."
        ),
    ] = None,
    allow_recalled: AllowRecalled = False,
    *,
    options: list[object],
) -> None:
    """As an issuer, freeze a task's terms and share its first model. Prints its number."""
    number = parts.Tasks().open_task(
        terms, code=code, data=data, start=start, options=options, allow_recalled=allow_recalled
    )
    show(str(number))


@task.command()
def join(
    number: TaskNumber,
    yes: Yes = False,
    small_groups: Annotated[
        bool, typer.Option("--allow-small-groups", help="Consent to groups of under five vehicles.")
    ] = False,
    allow_recalled: AllowRecalled = False,
) -> None:
    """Show a task's terms and who will be able to read what you send, and sign up to them."""
    parts.Tasks().join_task(
        number,
        small_groups=small_groups,
        allow_recalled=allow_recalled,
        show=show,
        confirm=asking(yes),
    )


@task.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the tasks."""
    rows = parts.Queries().status()
    show_rows(rows, ("task", "name", "job", "issuer", "status", "round", "rounds"), as_json)
    for fault in next((row["faults"] for row in rows if row["faults"]), []):
        note(fault)


@task.command()
def status(
    number: Annotated[int | None, typer.Argument(metavar="[TASK]", help="By default, all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say where a task stands, whom it is waiting for, and until when."""
    from fedtrail.member.status import status_lines

    if number is None:
        return list_(as_json)
    (facts,) = parts.Queries().status(number)
    show_json(facts) if as_json else show(*status_lines(facts))


@task.command()
def watch(number: TaskNumber) -> None:
    """Follow a task until it ends. Exits 1 if it ends cancelled or with no model."""
    from fedtrail.member.status import status_lines

    shown: list[str] = []
    for facts in parts.Queries().watch(number):
        lines = status_lines(facts)
        for line in (line for line in lines if line not in shown):
            show(line)
        shown = lines
    raise typer.Exit(int(facts["status"] not in ("reached", "exhausted")))


@task.command()
def cancel(number: TaskNumber, yes: Yes = False) -> None:
    """As its issuer or the operator, end a task for good."""
    parts.Tasks().cancel_task(number, confirm=asking(yes))
    show(f"Task {number} is cancelled.")


@task.command()
@_with_job_options
def result(
    number: TaskNumber,
    out: Annotated[Path, typer.Option(help="The model's file or, with --data, the labels'.")],
    data: Annotated[Path | None, typer.Option(help="Label these tracks with a clustering.")] = None,
    code: CodeOption = None,
    allow_recalled: AllowRecalled = False,
    *,
    options: list[object],
) -> None:
    """Write a task's last signed-off model, or a participant's own cluster labels."""
    parts.Tasks().result(
        number, out, data=data, code=code, options=options, allow_recalled=allow_recalled
    )
    show(str(out))


@app.command(rich_help_panel="Run a consortium")
@_with_job_options
def run(
    role: Annotated[
        Literal["participant", "area-server", "global-server", "issuer", "auditor"],
        typer.Argument(
            metavar="ROLE", help="participant, area-server, global-server, issuer or auditor."
        ),
    ],
    code: CodeOption = None,
    data: Data = None,
    only: Annotated[
        int | None, typer.Option("--task", help="Serve only this task; exit when it ends.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="Where to train; by default, a GPU if there is one.")
    ] = None,
    *,
    options: list[object],
) -> None:
    """Serve the tasks that this member has joined. Safe to stop and start at any moment."""
    signal.signal(signal.SIGINT, _stop)
    on_ending(_stop)
    _start_log()
    parts.Tasks().run(
        role, task=only, code=code, data=data, device=device, options=options, start_log=_start_log
    )


def _start_log() -> None:
    show_log()
    timestamp_log()


def _stop(*_: object) -> None:
    """Unwind, but wait for no thread that is still fetching: a role has nothing to save.

    It is not a KeyboardInterrupt, which some trainers catch and answer with a half-trained model.
    """
    os.write(2, b"Stopped.\n")  # The signal may have come in the middle of a print.
    timer = threading.Timer(_UNWIND_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()
    sys.exit(0)
