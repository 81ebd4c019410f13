"""Writing a table whose text stays text, in a terminal and in a spreadsheet."""

import re
from collections.abc import Callable
from pathlib import Path

import polars as pl

from fedtrail.support.files import write_file
from fedtrail.support.text import printable

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
# Signs and digits alone, such as -7 or its namesake -7#2, can call nothing.
_HARMLESS = re.compile(r"[+\-][0-9.\-@#/:]*([0-9][eE][+\-]?[0-9]+)?")


def write_csv(path: Path, table: pl.DataFrame) -> None:
    """Write `table`, with its text made `printable`.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    write_file(path, respelled(table, _for_spreadsheets).write_csv().encode())


def respelled(table: pl.DataFrame, spell: Callable[[str], str]) -> pl.DataFrame:
    """`table` with `spell` applied to its text. Values of a column that differ stay different."""
    for name, kind in table.schema.items():
        if kind not in (pl.String, pl.Categorical, pl.Enum):
            continue
        column = table[name].cast(pl.String)
        values = column.unique().drop_nulls().to_list()
        changed = {value: new for value in values if (new := spell(value)) != value}
        taken = set(values) - changed.keys()
        for value in sorted(changed):
            while changed[value] in taken:
                changed[value] += "'"
            taken.add(changed[value])
        table = table.with_columns(column.replace(changed) if changed else column)
    return table


def _for_spreadsheets(text: str) -> str:
    text = printable(text)
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
