"""`fedtrail task` and `fedtrail run`."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fedtrail.cli.options import AsJson, CodeOption, TaskNumber, Yes
from fedtrail.cli.reading import with_read_options
from fedtrail.cli.terminal import (
    confirm,
    note,
    show,
    show_json,
    show_line,
    show_rows,
    timestamp_log,
)
from fedtrail.trajectories.options import ReadOptions

if TYPE_CHECKING:
    from fedtrail.protocol.tasks import Task

app = typer.Typer()
task = typer.Typer(help="Open, join and follow tasks.", no_args_is_help=True)
app.add_typer(task, name="task", rich_help_panel="Run a consortium")

Data = Annotated[Path | None, typer.Option(help="This member's own data. It never leaves.")]
_NAMES_SHOWN = 12
_UNWIND_SECONDS = 1.0


@task.command("open")
@with_read_options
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
    *,
    reading: ReadOptions,
) -> None:
    """As an issuer, freeze a task's terms and share its first model. Prints its number."""
    from fedtrail.consortium.tasks import open_from_file
    from fedtrail.home import Home
    from fedtrail.jobs.code import explaining
    from fedtrail.peers import in_swarm

    with explaining(code), in_swarm(Home.default()) as actor:
        opened = open_from_file(actor, terms, code=code, data=data, start=start, options=reading)
    if not opened.terms.policy.auditors:
        note("The terms name no auditor, so nobody will be able to recompute the areas' fusions.")
    note(f"Its members now run `fedtrail task join {opened.id}`, and you `fedtrail run issuer`.")
    show(str(opened.id))


@task.command()
def join(
    number: TaskNumber,
    yes: Yes = False,
    small_groups: Annotated[
        bool, typer.Option("--allow-small-groups", help="Consent to groups of under five vehicles.")
    ] = False,
) -> None:
    """Show a task's terms and who will be able to read what you send, and sign up to them."""
    from fedtrail.home import Home
    from fedtrail.peers import in_swarm
    from fedtrail.roles.consent import join_task, positions_of, readers_of_uploads

    with in_swarm(Home.default()) as actor:
        found = actor.ledger.task(number)
        readers = {m for p in positions_of(actor, found) for m in readers_of_uploads(found, p)}
        _show_terms(found)
        others = map(found.members.name, sorted(readers - {actor.member.id}))
        show_line(f"What you send can be read by: {', '.join(others) or 'nobody else'}.")
        if yes or confirm("Join?"):
            actor.chain.sync()
            join_task(actor, found, small_groups=small_groups)
            note("Keep `fedtrail run` going for each of your roles until the task ends.")


@task.command()
def status(
    number: Annotated[int | None, typer.Argument(metavar="[TASK]", help="By default, all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say where a task stands, whom it is waiting for, and until when."""
    from fedtrail.consortium.status import status
    from fedtrail.home import Home

    with Home.default().chain() as chain:
        if number is None:
            rows = [status(found, chain.now()) for found in chain.ledger.tasks.values()]
            show_rows(rows, ("task", "name", "job", "issuer", "status", "round", "rounds"), as_json)
        elif as_json:
            show_json(status(chain.ledger.task(number), chain.now()))
        else:
            for line in _status_lines(status(chain.ledger.task(number), chain.now())):
                show_line(line)


@task.command()
def watch(number: TaskNumber) -> None:
    """Follow a task until it ends. Exits 1 if it ends cancelled or with no model."""
    from fedtrail.consortium.status import status
    from fedtrail.home import Home
    from fedtrail.roles.loop import persist

    with Home.default().chain() as chain:
        found, shown = chain.ledger.task(number), list[str]()
        while True:
            lines = _status_lines(facts := status(found, chain.now()))
            for line in (line for line in lines if line not in shown):
                show_line(line)
            if found.ended:
                raise typer.Exit(int(facts["status"] not in ("reached", "exhausted")))
            shown = lines
            chain.wait()
            persist(chain.refresh)


@task.command()
def cancel(number: TaskNumber) -> None:
    """As its issuer or the operator, end a task."""
    from fedtrail.home import Home
    from fedtrail.roles.issuer import cancel_task

    with Home.default().actor() as actor:
        cancel_task(actor, actor.ledger.task(number))
    show(f"Task {number} is cancelled.")


@task.command()
@with_read_options
def result(
    number: TaskNumber,
    out: Annotated[Path, typer.Option(help="The model's file or, with --data, the labels'.")],
    data: Annotated[Path | None, typer.Option(help="Label these tracks with a clustering.")] = None,
    code: CodeOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a task's last signed-off model, or a participant's own cluster labels."""
    from fedtrail import peers
    from fedtrail.consortium.tasks import write_labels, write_model
    from fedtrail.home import Home
    from fedtrail.jobs.code import explaining

    with explaining(code), (home := Home.default()).actor() as actor:
        found = actor.ledger.task(number)
        peers.connect(home, actor.ledger)
        if data:
            write_labels(actor, found, data, out, code, reading)
        else:
            write_model(actor, found, out)
    if not found.ended:
        note(f"Task {number} is still running; this is its model so far.")
    show(str(out))


@app.command(rich_help_panel="Run a consortium")
@with_read_options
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
    reading: ReadOptions,
) -> None:
    """Serve the tasks that this member has joined. Safe to stop and start at any moment."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    from fedtrail.consortium.membership import parse_roles
    from fedtrail.consortium.serving import Equipment, serve
    from fedtrail.home import Home

    timestamp_log()
    equipment = Equipment(code=code, data=data, device=device, options=reading)
    serve(Home.default(), parse_roles([role]), equipment, only)


def _stop(*_: object) -> None:
    """Unwind, but wait for no thread that is still fetching: a role has nothing to save.

    It is not a KeyboardInterrupt, which some trainers catch and answer with a half-trained model.
    """
    os.write(2, b"Stopped.\n")  # The signal may have come in the middle of a print.
    timer = threading.Timer(_UNWIND_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()
    sys.exit(0)


def _show_terms(found: "Task") -> None:
    terms, policy, name = found.terms, found.terms.policy, found.members.name
    title = f" {policy.name!r}" if policy.name else ""
    job = f", for the job {policy.job!r}" if policy.job else ""
    show_line(f"Task {found.id}{title}{job}, issued by {name(found.issuer)}.")
    show_line(
        f"At most {terms.rounds} rounds, {terms.deadlines.update} s an update, δ = {policy.delta}."
    )
    if policy.settings:
        show_line(f"Settings: {policy.settings}")
    for number, area in enumerate(terms.areas):
        members = _some(list(map(name, area.participants)))
        show_line(
            f"  {terms.area_name(number)}: server {name(area.server)}; participants {members}"
        )


def _status_lines(facts: dict[str, Any]) -> list[str]:
    lines = []
    for past in facts["history"]:
        score = "" if past["score"] is None else f", score {past['score']:.4f}"
        lines.append(f"round {past['round']}: {past['outcome'].replace('_', ' ')}{score}")
    lines.append(
        f"task {facts['task']}: {facts['status']}, round {facts['round']} of {facts['rounds']}"
    )
    for wait in facts["waiting"]:
        who = f" from {_some(wait['members'])}, until" if wait["members"] else ", since"
        lines.append(f"  waiting for {wait['for']}{who} {wait['until']}")
    return lines


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
