"""The `fedtrail` program. Commands import the library when they run, so that help is quick."""

import io
import signal
import sys
from typing import Annotated

import typer

import fedtrail
from fedtrail.cli import audit, exchange, lineage, members, services, tasks
from fedtrail.cli.terminal import note, on_ending, show, show_log
from fedtrail.errors import FedtrailError
from fedtrail.support import plugins

app = typer.Typer(
    help="Train and exchange models so that an auditor can recompute them, bit for bit.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in plugins.names("fedtrail.commands"):  # Such as `demo` and `detect`.
    if isinstance(commands := plugins.load("fedtrail.commands", name), typer.Typer):
        app.add_typer(commands)
for module in (audit, lineage, exchange, services, members, tasks):
    app.add_typer(module.app)


def _show_version(asked: bool) -> None:
    if asked:
        show(f"fedtrail {fedtrail.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Typer takes the program's own options from a callback."""


def main() -> None:
    """Run one command, and turn a user's mistake into a message and an exit status."""
    show_log()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwinding, as on Ctrl-C, stops the services and removes drafts.
    on_ending(signal.default_int_handler)
    try:
        app()
    except SystemExit as end:
        if end.code == 130:  # Typer's silent answer to Ctrl-C.
            note("fedtrail: Interrupted. It is safe to run the command again.")
        raise
    except FedtrailError as error:
        note(f"fedtrail: {error}")
        sys.exit(error.exit_status)
    except MemoryError:
        note("fedtrail: There is not enough memory for this. Free some, or use a smaller input.")
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"fedtrail: {place}{error.strerror or error}")
        sys.exit(2 if isinstance(error, FileNotFoundError | IsADirectoryError) else 1)
