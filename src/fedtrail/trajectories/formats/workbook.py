"""Excel and OpenDocument workbooks."""

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.formats.decoder import DecoderProcess
from fedtrail.trajectories.formats.header import known_header, likely_header
from fedtrail.trajectories.formats.table import HEAD_ROWS, NoTracksError, Table, table_of
from fedtrail.trajectories.formats.unpacking import DAMAGE
from fedtrail.trajectories.options import ReadOptions

MIN_MEMORY = 700_000_000  # Freed before tracks are built, so it is more than the least budget.
MEMORY_PER_BYTE = 250  # Of the file. A full sheet takes far less; a nearly empty one can take more.


def parse(content: bytes, options: ReadOptions, decoder: DecoderProcess) -> Table:
    """The table on the chosen sheet, or on the only sheet that names positions."""
    # A sheet is loaded as one dense block, so one far cell or repeat count can claim all memory.
    name, body, headed = decoder.run(
        _sheet,
        content,
        options,
        memory=max(MIN_MEMORY, MEMORY_PER_BYTE * len(content)),
        refusal="has a sheet that spans more than a workbook of its size may, or is damaged. "
        "Delete any stray cells far from the table, or save it as CSV.",
    )
    return table_of(f"workbook, sheet {name}", body, headed=headed)


def _sheet(content: bytes, options: ReadOptions) -> tuple[str, pl.DataFrame, bool]:
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise InputError(
                f"has no sheet {options.sheet!r} (found: {', '.join(book.sheet_names)}). "
                "Name one with --sheet."
            )
        loaded = (
            book.load_sheet(name, header_row=None, dtypes="string")
            for name in book.sheet_names
            if options.sheet in (None, name)
        )
        sheets = {s.name: s.to_polars() for s in loaded if options.sheet or s.visible == "visible"}
    except (fastexcel.FastExcelError, *DAMAGE) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"is not a readable workbook ({cause}). Save it again.") from None
    heads = {
        name: [[(cell or "").strip() for cell in row] for row in cells.head(HEAD_ROWS).rows()]
        for name, cells in sheets.items()
    }
    headers = {n: h for n, rows in heads.items() if (h := known_header(rows, options))} or {
        name: header for name, rows in heads.items() if (header := likely_header(rows))
    }
    if not headers:
        raise NoTracksError("has no rows. Export it again.")
    if len(headers) > 1:
        raise InputError(
            f"has several sheets with tables ({', '.join(headers)}). Name one with --sheet."
        )
    ((name, header),) = headers.items()
    body = sheets[name].slice(header.start)
    if empty := [index for index, column in enumerate(body) if not column.count()]:
        # As text, fastexcel gives nothing for OpenDocument's times of day, which are durations.
        again = book.load_sheet(name, header_row=None, dtypes="duration", use_columns=empty)
        body = body.with_columns(c for c in again.to_polars().slice(header.start) if c.count())
    body.columns = header.names
    return name, body.filter(pl.any_horizontal(pl.all().is_not_null())), header.headed
