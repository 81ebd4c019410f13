"""Cells as text and as numbers, however a spreadsheet or a person spelled them."""

from collections.abc import Iterable

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.options import DecimalMark

_NOTHING = ["", "nan", "na", "n/a", "#n/a", "null", "none", "nil", "nat", "-", "--", "?", "\\n"]
_ONLY_DECIMAL = r"""(?x) ^[-+]? (
      [\d{other}]* {mark} (\d{{1,2}} | \d{{4,}})             # not three digits after the mark
    | (0? | \d{{4,}} | \d+ ({other}\d{{3}})+) {mark} \d+      # no group of thousands before it
    | \d+ ({other}\d{{3}}){{2,}}                             # the other mark twice
) ([eE][-+]?\d+)? $"""
_EVIDENCE: dict[DecimalMark, str] = {
    "point": _ONLY_DECIMAL.format(mark=r"\.", other=","),
    "comma": _ONLY_DECIMAL.format(mark=",", other=r"\."),
}
_SUFFIX = r"^(.*\d)([a-zμ]+)$"


def as_text(column: pl.Series) -> pl.Series:
    """Any column as text; whole numbers that a frame stored as floats lose their `.0`."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(column.name, [None if v is None else str(v) for v in column], pl.String)
    return column.cast(pl.String)


def is_missing(column: pl.Series) -> pl.Series:
    """Where a cell is empty, or one of the usual words for nothing."""
    return as_text(column).str.strip_chars().str.to_lowercase().is_in(_NOTHING).fill_null(True)


def mostly(flags: pl.Series) -> bool:
    """Whether more than half of the flags are true."""
    return flags.sum() > len(flags) / 2


def decimal_mark(*columns: pl.Series) -> DecimalMark | None:
    """The decimal mark that more cells prove, if any cell proves one."""
    texts = [column for column in columns if column.dtype == pl.String]
    cells = pl.concat([pl.Series([], dtype=pl.String), *texts])
    proofs = {mark: int(cells.str.contains(p).sum()) for mark, p in _EVIDENCE.items()}
    return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None


def unit_in_cells(column: pl.Series, known: Iterable[str]) -> str | None:
    """The known unit that follows the numbers of a column, as in `12.5 ft`."""
    if column.dtype != pl.String:
        return None
    units = set(_tidy(column).str.to_lowercase().str.extract(_SUFFIX, 2)) & set(known)
    return units.pop() if len(units) == 1 else None


def parse_numbers(
    column: pl.Series, mark: DecimalMark | None, unit: str | None = None
) -> pl.Series:
    """A column as floats, null where a cell is no finite number.

    `mark` is the file's decimal mark, if known. `unit` may follow a number.
    """
    if column.dtype.is_numeric():
        values = column.cast(pl.Float64)
    else:
        text = as_text(column)
        values = _plain(text, mark)
        if values.null_count() > text.null_count():
            if mark is None and (mark := decimal_mark(text)):
                values = _plain(text, mark)
            odd = values.is_null().arg_true()
            values = values.scatter(odd, _spelled(text.gather(odd), mark, unit))
    finite = values.is_finite()
    return values if finite.all() else values.set(~finite.fill_null(True), None)


def _plain(text: pl.Series, mark: DecimalMark | None) -> pl.Series:
    """The cells that need nothing but a cast, which is many times quicker than `_spelled`."""
    if text.head(100).str.contains(r"^ | $").any():
        text = text.str.strip_chars()
    if mark == "comma":
        text = text.str.replace_many([".", ","], ["?", "."])
    return text.cast(pl.Float64, strict=False)


def _spelled(column: pl.Series, mark: DecimalMark | None, unit: str | None) -> pl.Series:
    text = _tidy(column)
    if unit:
        text = text.str.to_lowercase().str.strip_suffix(unit)
    text = text.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^(.*\d)-$", "-$1")
    mark = mark or decimal_mark(text)
    if mark is None and len(doubtful := text.filter(text.str.contains(r"^[-+]?\d+,\d{3}$"))):
        raise InputError(
            f"has {doubtful[0]!r} in column {column.name!r}, where the comma may mark decimals or "
            "thousands. Give --decimal comma or --decimal point."
        )
    group = r"\." if mark == "comma" else ","
    grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([.,]\d*)?$")
    text = text.str.replace_all(group, "").zip_with(grouped.fill_null(False), text)
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _tidy(text: pl.Series) -> pl.Series:
    plain = text.str.normalize("NFKC").str.replace_all(r"[\s'’\x00]", "")
    return plain.str.replace(r"^[−–]", "-")
