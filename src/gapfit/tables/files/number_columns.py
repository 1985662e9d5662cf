"""Whether a column of text holds numbers, and which of its cells are then gaps."""

import re
from dataclasses import dataclass

import polars as pl

from gapfit.errors import listed
from gapfit.tables.files import numbers, words
from gapfit.tables.files.findings import Doubt
from gapfit.tables.files.numbers import Mark

_FEW_NUMBERS, _MOST_WORDS = 10, 30
_LETTER = re.compile("[A-Z]{1,2}")
_LIMIT = "^[<>≤≥]"
_NUMBER = r"[-+]?[\d.,' ]*\d"
_DRESSED_NUMBER = (
    r"^[<>≤≥][^$€£]*$|"  # <0.05, <LOD
    rf"^([~≈($€£¥]|(?i:approx|about|ca)\b)\W*{_NUMBER}\D*$"  # (12), $12
    rf"|^{_NUMBER}( ?[%°€$£]\D*|\s[^\d\s]\S{{0,7}}|[kmcµ]?[gmsl])$"  # 5%, 12 kg
)
_COULD_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


@dataclass(frozen=True, eq=False)
class Readings:
    """A column's `text`, the `numbers` in it, tidied, and the distinct values of the `rest`.

    `is_plain` says that all the numbers are written as programs write them.
    """

    name: str
    text: pl.Series
    numbers: pl.Series
    rest: pl.Series
    is_plain: bool

    @classmethod
    def of(cls, name: str, text: pl.Series) -> "Readings":
        is_plain = text.cast(pl.Float64, strict=False).is_not_nan().fill_null(False)
        odd = text.filter(~is_plain).drop_nulls().unique(maintain_order=True)
        is_number = numbers.tidied(odd).str.contains(numbers.ANY_NUMBER)
        written = pl.concat([text.filter(is_plain), numbers.tidied(odd.filter(is_number))])
        return cls(name, text, written, odd.filter(~is_number), not is_number.any())

    @property
    def statuses(self) -> set[str]:
        """The words that stand among measurements here, and so are gaps in other columns too."""
        is_sure = (
            self.numbers.n_unique() > _FEW_NUMBERS if 0 < len(self.rest) <= _MOST_WORDS else False
        )
        words_here = (
            self.rest
            if is_sure
            else self.rest.filter(self._is_status(self.rest) & self._is_measured)
        )
        return {word for word in words_here if not _LETTER.fullmatch(word)}

    def judge(self, statuses: set[str], is_expected: bool) -> bool | Doubt:
        """Whether all the rest can be taken for gaps. A model may expect numbers here."""
        strays = self.rest.filter(~self.rest.str.contains(words.AMONG_NUMBERS))
        is_status = self._is_status(strays)
        is_limit = strays.str.contains(_LIMIT)
        if len(dressed := strays.filter((strays.str.contains(r"\d") & ~is_status) | is_limit)):
            return self._judge_dressed(dressed, len(strays), is_expected)
        if len(strays) > _MOST_WORDS:
            return False
        if is_expected or strays.is_empty():
            return True
        count = self.numbers.n_unique()
        unknown = strays.filter(~is_status & ~strays.is_in(statuses))
        if not count:  # A sensor that never came back, or else a column of events.
            is_dead = len(self.rest) == 1 and self.text.count() > 1 and is_status.all()
            return is_dead or strays.is_in(statuses).all()
        if unknown.is_empty() or self._outweighs(unknown):
            return True
        if len(strays) > _FEW_NUMBERS or 2 * count < len(strays):
            return False
        message = (
            f"Column {self.name!r} has a few numbers and {listed(strays)}, so it is read as "
            f"categories. If that is a gap, say --missing {f'{self.name}={strays[0]}'!r}."
        )
        return Doubt((self.name,), message, grave=False)

    def _outweighs(self, unknown: pl.Series) -> bool:
        """Whether the numbers are measurements beside these words, and not labels like them."""
        count = self.numbers.n_unique()
        if count <= _MOST_WORDS and any(map(_LETTER.fullmatch, unknown)):
            return False  # Chromosomes 22 and X, or sizes 42 and L.
        return self._is_measured and count >= min(2 * len(unknown), _FEW_NUMBERS + 1)

    @staticmethod
    def _is_status(values: pl.Series) -> pl.Series:
        return values.str.contains(words.STATUS)

    def marks(self, in_a_sheet: bool) -> set[Mark]:
        """The decimal marks that fit: both if it has none, or if each could set off thousands."""
        if not self.is_plain:
            return numbers.marks_that_fit(self.numbers.unique())
        pointed = self.numbers.filter(self.numbers.str.contains(".", literal=True))
        is_open = all(
            part.str.contains(_COULD_BE_THOUSANDS).all() for part in (pointed[:1], pointed)
        )
        if in_a_sheet and len(pointed):  # A sheet's real numbers never end in a needless zero.
            is_open = is_open and pointed.str.ends_with("0").any()
        return set(numbers.MARKS) if is_open else {"."}

    @property
    def _is_measured(self) -> bool:
        """Whether the numbers are too many, or too fine, to be the labels of categories."""
        has_fractions = self.numbers.str.contains(r"[.,]\d*[1-9]").any()
        return has_fractions or self.numbers.n_unique() > _FEW_NUMBERS

    def _judge_dressed(self, odd: pl.Series, strays: int, is_expected: bool) -> bool | Doubt:
        """Ids and labels such as "3+" are plainly text. A limit or a unit among numbers is not."""
        dressed = odd.filter(odd.str.contains(_DRESSED_NUMBER))
        count = self.numbers.n_unique() + len(dressed)
        is_fine = (
            count > _FEW_NUMBERS or self._is_measured or dressed.str.contains(r"\d[.,]\d").any()
        )
        is_mostly_numbers = count >= 2 * (strays - len(dressed))
        is_grave = is_expected or (is_mostly_numbers and is_fine)
        if not (is_grave or (is_mostly_numbers and len(dressed))):
            return False
        if not len(dressed):
            message = f"Column {self.name!r} should hold numbers, but holds {listed(odd, 3)}"
            return Doubt(
                (self.name,), f"{message}: correct them, or make them gaps with --missing."
            )
        cause = f"Column {self.name!r} holds {listed(dressed, 3)}"
        if not is_grave:
            return Doubt((self.name,), f"{cause}, so it is read as categories.", grave=False)
        return Doubt(
            (self.name,),
            f"{cause}. A limit, or a number with a unit, is neither a gap nor a plain reading: "
            "write plain numbers, make such cells gaps with --missing, or --drop the column.",
        )
