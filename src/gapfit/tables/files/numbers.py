"""Numbers as people write them: either decimal mark, and thousands set apart."""

from typing import Literal, TypeAlias

import polars as pl

Mark: TypeAlias = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")

_GROUPINGS = {".": [",", " ", "['’]"], ",": [r"\.", " ", "['’]"]}
_LAKHS = r"[1-9]\d?(,\d\d)+,\d{3}"  # As India groups digits.


def _pattern(mark: Mark) -> str:
    wholes = [r"\d+", *(rf"[1-9]\d{{0,2}}({gap}\d{{3}})+" for gap in _GROUPINGS[mark])]
    whole = "|".join([*wholes, _LAKHS] if mark == "." else wholes)
    return rf"^[-+]?(({whole})(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?$".replace(r"\,", ",")


PATTERNS = {mark: _pattern(mark) for mark in MARKS}
ANY_NUMBER = "|".join([*PATTERNS.values(), r"^[-+]?(?i:inf|infinity|∞)$"])


def tidied(text: pl.Series) -> pl.Series:
    """With plain digits, spaces and minus signs."""
    return text.str.normalize("NFKC").str.replace("−", "-", literal=True)


def marks_that_fit(numbers: pl.Series) -> set[Mark]:
    """The decimal marks under which all these tidied texts are numbers.

    >>> [sorted(marks_that_fit(pl.Series([text]))) for text in ("1.234,5", "0.125", "1,234")]
    [[','], ['.'], [',', '.']]
    """
    finite = numbers.filter(numbers.str.contains(r"\d"))
    return {mark for mark in MARKS if finite.str.contains(PATTERNS[mark]).all()}


def plain(numbers: pl.Series, mark: Mark) -> pl.Series:
    """Tidied texts, as a program writes numbers."""
    grouping = r"[, '’]" if mark == "." else r"[. '’]"
    return numbers.str.replace_all(grouping, "").str.replace_many({",": ".", "∞": "inf"})


def narrowest(text: pl.Series) -> pl.Series:
    """Plain numbers as floats or integers. Leading zeros, or very many digits, mark a code."""
    present = text.drop_nulls()
    if present.is_empty() or present.str.contains(r"[.eEiI]").any():
        return text.cast(pl.Float64)
    integers = text.cast(pl.Int64, strict=False)
    is_code = integers.null_count() > text.null_count() or present.str.contains(r"^0\d").any()
    return text if is_code else integers
