"""Where the table stands among a file's rows: titles, names and units above, and totals below."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gapfit.errors import GapfitError
from gapfit.numerics.arrays import Mask
from gapfit.tables.files import numbers, words
from gapfit.tables.files.dates import DATE_LIKE

Row: TypeAlias = list[str]

HEAD_ROWS = 200
_MOST_CELLS_JUDGED = 400
_MOST_DETAILS, _MOST_UNITS = 40, 6
_UNIT = re.compile(
    r"[\[(].*[\])]|.{0,6}[%°º/²³^$€£].{0,8}|(?i:[kmcµμun]?(g|m|s|l|pa|w|wh|v|a|hz|j|mol|bar[ag]?)"
    r"|[thkcf]|min|sec|deg ?[cf]|pp[mb]|psi[ag]?|rpm|ph|lbs?|ft|in|usd|eur|gbp|m3"
    r"|(year|yr|day|month|unit)s?)"
)
_TIME_NAME = re.compile(r"(?i)time|date|zeit|datum")


@dataclass(frozen=True)
class Top:
    """The table starts at row `start`. Its names are in row `header`, if it has any."""

    header: int | None
    start: int
    width: int


def find_top(rows: list[Row], header_row: int | None) -> Top:
    """Judge from a file's first rows. `header_row` counts from one, and zero says there is none."""
    widths = Counter(len(row) for row in rows[_surely_data(rows)] if filled(row))
    overall = Counter(map(len, rows))
    width = max(widths or overall, key=lambda w: (widths[w], overall[w], w))
    head = _Head.of(rows, width)
    if header_row:
        if (header := header_row - 1) >= len(rows):
            raise GapfitError(
                f"The names cannot be in row {header_row} of {len(rows)}: check --header."
            )
        return Top(header, head.below_units(header), max(width, filled_width(rows[header])))
    found = head.header()
    if header_row == 0 or found is None:
        return Top(None, head.first_data_row(), width)
    return Top(
        found,
        head.below_units(found),
        max(width, filled_width(rows[found]) - (rows[found][0] == "#")),
    )


def _surely_data(rows: list[Row]) -> slice:
    """The later rows, after any comments."""
    first = next((i for i, row in enumerate(rows) if not "".join(row[:1]).startswith("# ")), 0)
    return slice(min(first + max((len(rows) - first) // 3, 1), len(rows) - 1), None)


def filled(row: Row) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]


def filled_width(row: Row) -> int:
    return max((j + 1 for j, cell in enumerate(row) if cell.strip()), default=0)


def is_note(row: Row) -> bool:
    """Whether a row holds just a sentence, or the fence around a block of code."""
    cells = filled(row)
    is_sentence = len(cells) == 1 and re.search(r"[^\W\d]{3}.*[\s:]|^```|^#", cells[0])
    return bool(is_sentence and row[0].strip() and not re.search(DATE_LIKE, cells[0]))


@dataclass(frozen=True, eq=False)
class _Head:
    """The first rows, and their `cells`, cut or padded to one width.

    A cell is a value (a number or a date), a word, or a gap.
    """

    rows: list[Row]
    width: int
    cells: NDArray[Any]
    is_value: Mask
    is_word: Mask
    is_date: Mask

    @classmethod
    def of(cls, rows: list[Row], width: int) -> "_Head":
        judged = min(width, _MOST_CELLS_JUDGED)
        flat = [cell for row in rows for cell in (row[:judged] + [""] * judged)[:judged]]
        text = numbers.tidied(pl.Series(flat, dtype=pl.String)).str.strip_chars()
        is_number, is_date, is_gap = (
            text.str.contains(kind).to_numpy().reshape(-1, judged)
            for kind in (numbers.ANY_NUMBER, DATE_LIKE, f"^$|{words.AMONG_NUMBERS}")
        )
        # Over a column of numbers, a date is a name.
        is_value = is_number | (is_date & (is_date.sum(axis=0) >= is_number.sum(axis=0)))
        cells = text.to_numpy().reshape(-1, judged)
        return cls(rows, width, cells, is_value, ~is_value & ~is_gap, is_date & is_value)

    @cached_property
    def _later(self) -> slice:
        return _surely_data(self.rows)

    @cached_property
    def _typed(self) -> Mask:
        """The columns of numbers or dates."""
        values, others = (own[self._later].sum(axis=0) for own in (self.is_value, self.is_word))
        return np.asarray(values > others)

    @cached_property
    def _is_undated(self) -> Mask:
        """The rows with a word where the data has its dates."""
        dated = self._typed & self.is_date[self._later].any(axis=0)
        return np.asarray(self.is_word[:, dated].any(axis=1))

    @cached_property
    def _is_full(self) -> Mask:
        """The rows that span the table. A title has a cell or two, or else a whole sentence."""
        used = np.count_nonzero((self.cells[self._later] != "").any(axis=0))
        counts = np.sum(self.cells != "", axis=1)
        # The column of row labels may have no name, and R does not even leave room for one.
        is_filled = (2 * counts > used) | ((counts > 0) & (used == 2) & (self.cells[:, -1] != ""))
        least, most = self.width - (self.width > 2), 1.5 * self.width
        fits = np.array([len(r) >= least and filled_width(r) <= most for r in self.rows])
        return np.asarray(is_filled & fits)

    def first_data_row(self) -> int:
        has_only_values = self.is_value.any(axis=1) & ~self.is_word.any(axis=1)
        is_wide = [len(row) >= self.width for row in self.rows]
        return int(np.argmax(self._is_full | (has_only_values & np.array(is_wide))))

    def header(self) -> int | None:
        first = int(np.argmax(self._is_full))
        if not self._typed.any():
            return first
        wordy, valued = (own[:, self._typed].sum(axis=1) for own in (self.is_word, self.is_value))
        is_names = self._is_full & (wordy > 0) & (wordy >= valued)
        is_data = self._is_full & (valued > wordy) & ~self._is_undated
        if (below_details := self._below_details(is_names)) is not None:
            return below_details
        if is_data[first]:
            return first if self._has_new_words(first) or self._is_numbering(first) else None
        above = np.flatnonzero(is_names[: np.argmax(is_data) if is_data.any() else None]).tolist()
        return max(above, key=self._merit_as_names, default=first)

    def _merit_as_names(self, row: int) -> tuple[int, bool, bool]:
        """Names all differ. The groups above them, and the units below, repeat or leave blanks."""
        own = self.cells[row, ~self.is_value[row]].tolist()
        names_the_time = bool(self._is_undated[row] and any(map(_TIME_NAME.search, own)))
        # A title can fill a narrow table's row. It reads as a phrase, and no unit follows it.
        is_title = self.width <= 4 and " " in "".join(own) and not self._has_units(row + 1)
        return len({*own} - {""}), names_the_time, not (is_title or self._has_units(row))

    def below_units(self, header: int) -> int:
        """The first row after the header, and after any units or descriptions."""
        rows = range(header + 1, min(header + _MOST_UNITS, len(self.rows) - 1))
        return next((row for row in rows if not self._is_no_data(row)), max(rows.stop, rows.start))

    def _below_details(self, is_names: Mask) -> int | None:
        """Over a narrow table, details such as "Rows,120" pass for rows. An empty row ends them."""
        for row in np.flatnonzero(is_names[:_MOST_DETAILS]).tolist():
            is_apart = row > 0 and not filled(self.rows[row - 1]) and not self._has_units(row)
            if self.width <= 3 and is_apart and self._has_new_words(row):
                return row if not self.is_value[:row, 0].any() else None
        return None

    def _has_new_words(self, row: int) -> bool:
        """Whether a fair share of the typed columns have words here that are no status."""
        own = self.cells[row, self._typed & self.is_word[row]].tolist()
        if 4 * len(own) < self._typed.sum() or any(re.search(words.STATUS, word) for word in own):
            return False
        return not {*own} & {*self.cells[row + 1 :, self._typed].ravel()}

    def _has_units(self, row: int) -> bool:
        own = self.cells[row : row + 1, self._typed][self.is_word[row : row + 1, self._typed]]
        return any(len(word) > 1 or not word.isalpha() for word in filter(_UNIT.fullmatch, own))

    def _is_no_data(self, row: int) -> bool:
        """Words over the numbers may also be a first row of limits or statuses."""
        cells, own = self.cells[row], self.cells[row, self._typed & self.is_word[row]].tolist()
        if self._is_undated[row]:
            return True
        if not own or self.is_value[row].any():
            return {*cells} - {""} == {"-"}  # Ratios and counts have a dash for a unit.
        if any(word.startswith(("<", ">")) for word in own):
            return False
        has_labels = (self.is_word[row] & ~self._typed).any()
        is_varied = not has_labels and len({*own}) > 1 and self._has_new_words(row)
        return is_varied or any(map(_UNIT.fullmatch, own))

    def _is_numbering(self, row: int) -> bool:
        """Wavelengths, years or 0, 1, 2: they run in order, and are unlike the values below."""
        text = pl.Series(self.cells[row:].ravel(), dtype=pl.String).str.replace(",", ".")
        values = text.cast(pl.Float64, strict=False).to_numpy().reshape(-1, self.cells.shape[1])
        values = values[:, ~np.isnan(values[0]) & self._typed]
        own, steps = values[0], np.diff(values[0])
        are_years = len(own) > 0 and (np.abs(own - 2000) <= 100).all() and (steps == 1).all()
        if not (are_years or (len(steps) and ((steps > 0).all() or (steps < 0).all()))):
            return False
        if are_years and len(steps) and not (np.diff(values[1:2]) == 1).all():
            return True
        has_words = (self.is_word[row] & self._typed).any()
        if has_words or len(values) == 1 or np.array_equal(own, np.arange(len(own))):
            return True
        least, most = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
        margin = (most - least) * max(0.5, 10 / len(values))
        is_unlike = np.mean((own < least - margin) | (own > most + margin)) > 0.5
        return bool(is_unlike or (len(steps) > 4 and np.allclose(steps, steps[0])))
