"""Install one conda-forge package: `conda.py SPEC DRAFT FINAL DOWNLOADS`.

This is a program of its own because rattler needs an event loop, which a notebook already runs,
and because its native threads cannot otherwise be stopped by Ctrl-C or a time limit.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(spec: str, draft: Path, final: Path, downloads: Path) -> None:
    """Fill `draft` with a prefix that works once it is renamed to `final`."""
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        draft,
        alternative_target_prefix=final,
        cache_dir=downloads / "packages",
        execute_link_scripts=False,
        show_progress=False,
    )


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], *map(Path, sys.argv[2:])))
    except Exception as error:  # rattler's errors share no base class.
        sys.exit(" ".join(str(error).split()))
