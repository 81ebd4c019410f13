"""The cache of downloaded programs, in which a folder is either complete or absent."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import platformdirs

from fedtrail.devnet.processes import cause
from fedtrail.errors import FedtrailError
from fedtrail.support.locks import locked

INSTALL_LIMIT_S = 900

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """Where downloaded programs are kept: FEDTRAIL_CACHE, or the platform's cache folder."""
    chosen = os.environ.get("FEDTRAIL_CACHE") or platformdirs.user_cache_dir("fedtrail")
    return Path(chosen).expanduser().absolute()


def install_once(folder: Path, label: str, install: Callable[[Path, Path], None]) -> None:
    """Unless `folder` exists, `install(draft, downloads)` fills a draft that becomes it."""
    with locked(folder.with_name(f"{folder.name}.lock"), f"installing {label}", INSTALL_LIMIT_S):
        if folder.is_dir():
            return
        log.info("Installing %s into %s (once)", label, folder.parent)
        prefix = f".{folder.name}.part-"
        for abandoned in folder.parent.glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(
            prefix=prefix, dir=folder.parent, ignore_cleanup_errors=True
        ) as scratch:
            draft = Path(scratch, "program")
            draft.mkdir()
            install(draft, Path(scratch, "downloads"))
            draft.rename(folder)


def run_installer(
    command: Sequence[str | Path], label: str, source: str, env: Mapping[str, str] | None = None
) -> None:
    """Run a package client, and turn its failure into one message."""
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=INSTALL_LIMIT_S,
        )
    except subprocess.TimeoutExpired:
        reason = f"no result after {INSTALL_LIMIT_S} s"
    else:
        if done.returncode == 0:
            return
        reason = cause(done.stderr)
    raise FedtrailError(
        f"{label} could not be installed from {source} ({reason}). Check the connection and the "
        "free disk space and try again, or put the program on PATH."
    )
