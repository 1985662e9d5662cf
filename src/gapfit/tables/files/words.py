"""The words that people and programs write for a gap."""

from collections.abc import Collection

import polars as pl

# A spreadsheet's error, in any language: #DIV/0!, #NOM?, #¡VALOR!, #Н/Д. A colour or a tag is none.
_ERROR = (
    r"#[^\s\p{Ll}]+[!?]|#\p{Lu}{1,2}/\p{Lu}{1,2}|#(NV|BRAK|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI)|Err:\d+"
)
AMONG_TEXT = rf"^(NA|N/A|n/a|NaN|nan|NULL|null|<NA>|\\N|\?|[-–—.]|{_ERROR})$"
AMONG_NUMBERS = (
    rf"^((?i:n\.?/?[ad]\.?|[-+]?nan|nat|null|none|nil|missing)|[-–—.?*]+|#\D+)$|{AMONG_TEXT}"
)

STATUS = (
    r"(?i)\b(bad|time ?out|err(or)?|fail(ed|ure)?|fault|off ?line|invalid|shutdown|i/o|comms?"
    r"|no (good )?(data|value|sample)|out ?(of )?range|(over|under) ?(range|flow)|not connected)\b"
)
"""Any word among measurements is a gap. These are one even among a few whole numbers."""


def gaps_among_text(
    values: pl.Series, levels: Collection[str], statuses: Collection[str]
) -> pl.Series:
    """Which of a text column's distinct values mark a gap.

    A model's `levels` decide where there are any, so that a row reads the same in every file.
    `statuses` are the words that are gaps among the file's measurements.
    """
    known, marks = pl.Series(list(levels), dtype=pl.String), values.str.contains(AMONG_TEXT)
    others = known if levels else values.filter(~marks)
    if len(others) and others.str.contains(r"^([A-Z]{2}|EMEA|APAC|LATAM)$").all():
        marks &= values != "NA"  # Beside "EU" or "ZA" it is North America, or Namibia.
    if not others.str.contains("(?i)^good$").any():  # A valve is Open, Closed or Bad.
        marks |= values.is_in(list(statuses)) & values.str.contains(STATUS) if statuses else False
    if "+" in others:
        marks &= values != "-"
    return marks & ~values.is_in(known.implode())
