"""How much memory and time a source may take to read, given its size on disk.

Compression, repeat counts and shared text let a few bytes stand for any amount of data. So each
step charges its cost to a `Budget` before it does the work. A cost is in bytes of memory; time
counts too, at the rate of `SECOND`. The costs below are rounded from measurements.
"""

import math

import polars as pl

from fedtrail.errors import InputError

MIN_BUDGET = 450_000_000  # With the program itself, this keeps a small source under 1 GB.
BUDGET_PER_BYTE = 2_000  # A fleet that is parked 95% of the time needs up to 900.

SECOND = 75_000_000
BYTE = 2  # Of text, which is copied as it is parsed.
CELL = 16
ROW = 250  # From a table's row to a track's point.
TRACK = 3_000
OBJECT = 120  # A value that Python handles on its own, as in JSON, XML or a file's first rows.
CALL = SECOND // 2_000  # Opening a file, or a few calls of polars.


class OverBudgetError(InputError):
    """A source holds far more than its size suggests."""


class Budget:
    """What one source may still cost, over all its files."""

    def __init__(self, stored: float = math.inf) -> None:
        self.stored = stored  # Bytes on disk. A data frame is the caller's own, and has no limit.
        self._spent = self._repeated = 0.0

    @property
    def limit(self) -> float:
        """The most that the source may cost."""
        return max(MIN_BUDGET, BUDGET_PER_BYTE * self.stored)

    @property
    def left(self) -> float:
        """What is not spent yet."""
        return self.limit - self._spent

    def spend(self, cost: float, what: str) -> None:
        """Charge a cost. Raises OverBudgetError, which names `what` there is too much of."""
        self._spent += cost
        if self.left < 0:
            raise OverBudgetError(
                f"holds too much for its size ({what}). Reading it would pass the limit of "
                f"{self.limit / 1e6:,.0f} MB for {self.stored:,.0f} bytes on disk. If you trust "
                "it, save it as plain CSV, with only the columns that you need."
            )

    def spend_on_repeats(self, cost: float) -> None:
        """Charge for rows that only repeat others. A larger source may not have more of those."""
        self._repeated += cost
        if self._repeated > MIN_BUDGET:
            raise OverBudgetError(
                "holds the same rows over and over, too many to read. Remove the repeats; or, if "
                "you trust it, save it as plain CSV."
            )

    def spend_on_text(self, frame: pl.DataFrame, cost: int = BYTE) -> None:
        """Charge for each byte in the cells. Cells can share one text, until they are parsed."""
        sizes = (
            pl.col(pl.String).str.len_bytes(),
            pl.col(pl.Binary).bin.size(),
            (pl.selectors.categorical() | pl.selectors.enum()).cat.len_bytes(),
        )
        sums = frame.select(size.cast(pl.Int64).sum() for size in sizes)
        size = sum(column.item() for column in sums)
        self.spend(size * cost, f"{size:,} bytes of text in its cells")
        # Unicode's normal forms spell one character with up to 18.
        text = pl.col(pl.String).str
        sums = frame.select((text.len_bytes() - text.len_chars()).cast(pl.Int64).sum())
        self.spend(sum(c.item() for c in sums) * 16, f"{size:,} bytes of text in its cells")
