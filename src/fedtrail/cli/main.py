"""The `fedtrail` program. Commands import the library when they run, so that help is quick."""

import io
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

import fedtrail
from fedtrail.cli.terminal import note, on_ending, show, show_log
from fedtrail.errors import FedtrailError
from fedtrail.support import plugins

_GROUP = "fedtrail.commands"
_MODULES = ("audit", "lineage", "exchange", "services", "members", "tasks")


def program(command: str | None = None) -> typer.Typer:
    """The program with all its commands, or with only the module of a built-in `command`.

    The latter starts sooner, since it does not search the installed packages for plug-ins.
    """
    app = typer.Typer(
        help="Train and exchange models so that an auditor can recompute them, bit for bit.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    own = []
    for module in _MODULES:
        own.append(commands := import_module(f"fedtrail.cli.{module}").app)
        names = [c.name or c.callback.__name__ for c in commands.registered_commands if c.callback]
        if command in (*names, *(group.name for group in commands.registered_groups)):
            app.add_typer(commands)
            return app
    offered = (plugins.load(_GROUP, name) for name in plugins.names(_GROUP))  # Such as `detect`.
    for commands in (*offered, *own):
        if isinstance(commands, typer.Typer):
            app.add_typer(commands)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        show(f"fedtrail {fedtrail.__version__}")
        raise typer.Exit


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
        program(sys.argv[1] if sys.argv[1:] else None)()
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
