"""`fedtrail task` and `fedtrail run`."""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedtrail.cli.options import AllowRecalled, AsJson, CodeOption, TaskNumber, Yes
from fedtrail.cli.reading import with_read_options
from fedtrail.cli.terminal import (
    confirm,
    note,
    on_ending,
    show,
    show_json,
    show_log,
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
    allow_recalled: AllowRecalled = False,
    *,
    reading: ReadOptions,
) -> None:
    """As an issuer, freeze a task's terms and share its first model. Prints its number."""
    from fedtrail.consortium.tasks import open_from_file
    from fedtrail.home import Home
    from fedtrail.jobs.code import explaining
    from fedtrail.peers import in_swarm

    with explaining(code), in_swarm(Home.default()) as actor:
        opened = open_from_file(
            actor,
            terms,
            code=code,
            data=data,
            start=start,
            options=reading,
            allow_recalled=allow_recalled,
        )
    note(f"Its servers and participants now run `fedtrail task join {opened.id}`.")
    _show_commands(opened, opened.issuer)
    show(str(opened.id))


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
    from fedtrail.consortium.starting import check_start, start_line
    from fedtrail.consortium.status import terms_lines
    from fedtrail.home import Home
    from fedtrail.peers import in_swarm
    from fedtrail.roles.consent import join_task, places_to_join
    from fedtrail.roles.places import readers_of

    with in_swarm(Home.default()) as actor:
        found = actor.ledger.task(number)
        places = places_to_join(actor, found)
        readers = {m for place in places for m in readers_of(found, place)} - {actor.member.id}
        others = (found.members.name(m) for m in sorted(readers) if not found.members.is_revoked(m))
        show(*terms_lines(found), start_line(actor.ledger, found))
        show(f"What you send can be read by: {', '.join(others) or 'nobody else'}.")
        check_start(actor, found, allow_recalled=allow_recalled)
        confirm("Join?", yes)
        actor.chain.sync()
        join_task(actor, found, small_groups=small_groups)
        _show_commands(found, actor.member.id)


@task.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the tasks."""
    from fedtrail.consortium.status import LiveStatus
    from fedtrail.home import Home

    with Home.default().chain() as chain:
        rows = [LiveStatus(chain, found).read() for found in chain.ledger.tasks.values()]
    show_rows(rows, ("task", "name", "job", "issuer", "status", "round", "rounds"), as_json)
    for fault in next((row["faults"] for row in rows if row["faults"]), []):
        note(fault)


@task.command()
def status(
    number: Annotated[int | None, typer.Argument(metavar="[TASK]", help="By default, all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say where a task stands, whom it is waiting for, and until when."""
    from fedtrail.consortium.status import LiveStatus, status_lines
    from fedtrail.home import Home

    if number is None:
        return list_(as_json)
    with Home.default().chain() as chain:
        facts = LiveStatus(chain, chain.ledger.task(number)).read()
    if as_json:
        return show_json(facts)
    for line in status_lines(facts):
        show(line)


@task.command()
def watch(number: TaskNumber) -> None:
    """Follow a task until it ends. Exits 1 if it ends cancelled or with no model."""
    from fedtrail.consortium.status import LiveStatus, status_lines
    from fedtrail.home import Home
    from fedtrail.roles.loop import persist

    with Home.default().chain() as chain:
        found, shown = chain.ledger.task(number), list[str]()
        live = LiveStatus(chain, found)
        while True:
            lines = status_lines(facts := persist(live.read))
            for line in (line for line in lines if line not in shown):
                show(line)
            if found.ended:
                raise typer.Exit(int(facts["status"] not in ("reached", "exhausted")))
            shown = lines
            chain.wait()
            persist(chain.refresh)


@task.command()
def cancel(number: TaskNumber, yes: Yes = False) -> None:
    """As its issuer or the operator, end a task for good."""
    from fedtrail.home import Home
    from fedtrail.roles.issuer import cancel_task

    with Home.default().actor() as actor:
        found = actor.ledger.task(number)
        confirm(f"Cancel task {number} for good?", yes or found.ended)
        cancel_task(actor, found)
    show(f"Task {number} is cancelled.")


@task.command()
@with_read_options
def result(
    number: TaskNumber,
    out: Annotated[Path, typer.Option(help="The model's file or, with --data, the labels'.")],
    data: Annotated[Path | None, typer.Option(help="Label these tracks with a clustering.")] = None,
    code: CodeOption = None,
    allow_recalled: AllowRecalled = False,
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
            write_labels(actor, found, data, out, code, reading, allow_recalled=allow_recalled)
        else:
            write_model(actor, found, out, allow_recalled=allow_recalled)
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
    signal.signal(signal.SIGINT, _stop)
    on_ending(_stop)
    from fedtrail.consortium.membership import parse_roles
    from fedtrail.consortium.serving import Equipment, Service
    from fedtrail.home import Home

    _start_log()
    equipment = Equipment(code=code, data=data, device=device, options=reading)
    Service(Home.default(), parse_roles([role]), equipment, _start_log).run(only)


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


def _show_commands(found: "Task", member: int) -> None:
    from fedtrail.jobs.code import BUILT_IN
    from fedtrail.protocol.members import Role
    from fedtrail.roles.places import roles_of

    own = ("" if found.terms.policy.job in BUILT_IN else "--code FILE.py ") + "--data PATH"
    options = {Role.PARTICIPANT: f" {own}", Role.ISSUER: f" [{own}]"}
    auditor = Role.AUDITOR * (member in found.terms.policy.auditors)
    note("Keep these running until the task ends:")
    for role in roles_of(found, member, joined=True) | Role(auditor):
        note(f"  fedtrail run {role.labels[0]} --task {found.id}{options.get(role, '')}")
