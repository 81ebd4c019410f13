"""Tables of results, and their places in docs/performance.md."""

import os
import platform
import re
from pathlib import Path

import psutil

from benchmarks.measuring import require
from fedtrail.support.files import write_file


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.0995 else f"{seconds:.3g} s"


def size(count):
    if count >= 1e9:
        return f"{count / 1e9:.3g} GB"
    return f"{count / 1e6:.3g} MB" if count >= 1e6 else f"{count / 1e3:.3g} kB"


def ratio(numerator, denominator):
    return f"{numerator / denominator:.3g}×"


def cells(cost):
    return duration(cost.seconds), size(cost.peak)


def line(row):
    return f"| {' | '.join(map(str, row))} |"


def table(rows):
    """Markdown for a header and the rows after it."""
    header, *body = rows
    return "\n".join(map(line, [header, ["---"] * len(header), *body]))


def machine():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return (
        f"{os.cpu_count()} cores ({named[1] if named else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def rewrite(page, section, text):
    """Put `text` between the section's marks, and leave the rest of the page as it is."""
    start, end = f"<!-- benchmark {section} -->\n", "<!-- end -->"
    before, _, rest = page.read_text().partition(start)
    _, found, after = rest.partition(end)
    require(found, f"{page} has no marks for the section {section}")
    write_file(page, f"{before}{start}{text}\n{end}{after}".encode())
