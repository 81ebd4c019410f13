"""`fedtrail demo` and `fedtrail simulate`."""

import shlex
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedtrail.cli.audit import show_audit
from fedtrail.cli.data_options import with_options
from fedtrail.cli.options import Scheduler
from fedtrail.cli.terminal import note, show
from fedtrail.errors import FedtrailError, InputError
from fedtrail.trajectories.options import ReadOptions

app = typer.Typer()


@app.command(rich_help_panel="Try it")
def demo(
    cheat: Annotated[
        bool, typer.Option("--cheat", help="Have the global server alter a fusion.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="A new folder; by default fedtrail-demo.")
    ] = None,
) -> None:
    """Run both jobs on simulated traffic, on a real chain and Kubo, and audit them."""
    from fedtrail.support.files import require_vacant

    names = (Path("fedtrail-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
    require_vacant(out := out or next(name for name in names if not name.exists()))
    from fedtrail.demo.run import run_demo

    audits = run_demo(out, cheat=cheat)
    for job, audit in audits.items():
        show("", f"{job}: {out / job / 'report.html'}")
        show_audit(audit)
    note("", "To repeat an audit, with nothing running:", f"  {_audit_command(out / 'detection')}")
    expected = {"detection": "fail" if cheat else "pass", "clustering": "pass"}
    if {job: audit.verdict for job, audit in audits.items()} != expected:
        raise FedtrailError("An audit did not end as it should have; its findings are above.")
    if cheat:
        show("", "The global server cheated, and the audit caught it.")


@app.command(rich_help_panel="Try it")
@with_options(ReadOptions)
def simulate(
    area: Annotated[
        list[str],
        typer.Option(metavar="NAME=FILE", help="An area's tracks. The first is the target."),
    ],
    out: Annotated[Path, typer.Option(help="The run folder; new or empty.")],
    job: Annotated[
        Literal["detection", "clustering"], typer.Option(help="What to train.")
    ] = "detection",
    participants: Annotated[int, typer.Option(min=1, help="Participants in each area.")] = 3,
    rounds: Annotated[int, typer.Option(min=1, help="The most rounds to train.")] = 10,
    k: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Clusters; chosen if left out.")
    ] = None,
    delta: Annotated[
        float, typer.Option(min=0, max=1, help="The other areas' weight together.")
    ] = 0.5,
    theta: Annotated[float | None, typer.Option(help="Stop once the score reaches this.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Seeds the split and the training.")
    ] = 0,
    architecture: Annotated[
        str | None, typer.Option(help="The detector's network; lstm is the paper's.")
    ] = None,
    scheduler: Scheduler = None,
    *,
    options: list[ReadOptions],
) -> None:
    """Run a job on your own files, on a throwaway chain and Kubo node."""
    from fedtrail.support.files import require_vacant

    files, detecting = _area_files(area), job == "detection"
    if (k is not None and detecting) or (architecture and not detecting):
        raise InputError("--k goes with --job clustering, and --architecture with detection.")
    require_vacant(out)
    from fedtrail.demo.simulation import simulate_files
    from fedtrail.protocol.terms import Policy, weighting
    from fedtrail.trajectories.simulation import RunSetup

    settings = {"architecture": architecture} if architecture else {}
    policy = Policy(job=job, seed=seed, k=k, settings=settings, **weighting(detecting, delta))
    setup = RunSetup(participants=participants, rounds=rounds, policy=policy, theta=theta)
    audit = simulate_files(files, options[0], setup, out, scheduler)
    show(f"{job}: {out / 'report.html'}")
    show_audit(audit)
    if audit.verdict != "pass":
        raise typer.Exit(1)


def _area_files(given: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for text in given:
        name, _, file = text.partition("=")
        if not name or not file:
            raise InputError(f"--area {text} must read NAME=FILE, such as north=north.csv.")
        if name in files:
            raise InputError(f"Two areas are named {name}. Give each its own name.")
        files[name] = Path(file).expanduser()
    return files


def _audit_command(run: Path) -> str:
    from fedtrail.simulation import folders

    files = (folders.BUNDLE, folders.CHECKPOINT, folders.AUDITOR_KEY)
    bundle, trust, key = (shlex.quote(str(run / file)) for file in files)
    return f"fedtrail audit {bundle} --trust {trust} --key {key}"
