"""Random tables, saved in the ways that people and programs save them."""

import csv
import gzip
import io
from datetime import datetime, timedelta

import polars as pl

from gapfit.tables.nulls import nulled

WORDS = ["plain", "a, b", 'say "hi"', "two\nlines", "Zürich", "None", "=1+1", "x;y", "it's"]


def random_table(rng):
    rows = rng.integers(12, 60)
    size = rng.normal(size=rows)
    columns = {
        "at": [datetime(2024, 3, 13) + timedelta(hours=7 * i) for i in range(rows)],
        "count": rng.integers(10**3, 10**7, rows),
        "size (m²)": (2000 * size).round(2),
        "ratio": (size + rng.random(rows)).round(4),
        "note": ["plain", *rng.choice(WORDS, rows - 1)],
        "ok": rng.random(rows) < 0.5,
        "code": [f"0{n}" for n in rng.integers(0, 5, rows)],
    }
    gaps = rng.random((len(columns), rows)) < 0.15
    gaps[0] = gaps[:, :4] = False
    pairs = zip(pl.DataFrame(columns), gaps, strict=True)
    return pl.DataFrame([nulled(column, hidden) for column, hidden in pairs])


def saved(table, rng, folder):
    """The file's path, its rows of text, its tokens for a gap, and a reader of such files."""

    def pick(*options):
        return options[rng.integers(len(options))]

    separator, mark = pick(",", ";", "\t", "|", " "), pick(".", ",")
    grouping = pick("", "", "\xa0", "." if mark == "," else ",")
    moment = pick("%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S")
    number_gap, text_gap = pick("", "NA", "#N/A", "?", "Bad", "I/O Timeout"), pick("", "NA")
    if separator == " ":
        number_gap, text_gap = number_gap or "NaN", "NA"

    def spelt(name, value):
        if value is None:
            return number_gap if table.schema[name].is_numeric() else text_gap
        if name in ("count", "size (m²)", "ratio"):
            shape = {"count": ",d", "size (m²)": ",.2f", "ratio": ".4f"}[name]
            return format(value, shape).translate({ord(","): grouping, ord("."): mark})
        return value.strftime(moment) if name == "at" else str(value)

    rows = [table.columns, *([spelt(*cell) for cell in row.items()] for row in table.to_dicts())]
    if rng.random() < 0.3 and separator != " ":
        rows.insert(1, ["", "-", "m²", "%", "", "", ""])
    if rng.random() < 0.3 and separator != " ":
        rows = [[*row, "", ""] for row in rows]
    if rng.random() < 0.3:
        rows.insert(0, ["Report of the week"])
    encoding, line_end = pick("utf-8", "utf-8-sig", "utf-16", "cp1252"), pick("\n", "\r\n", "\r")
    quoting, text = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), ""
    for row in rows:
        csv.writer(line := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
        text += line.getvalue()[:-2] + line_end
    path = folder / pick("t.txt", "t.txt", "t.txt.gz")
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(text.encode(encoding)))

    def split(other):
        content = io.StringIO(other.read_bytes().decode(encoding), newline="")
        return list(csv.reader(content, delimiter=separator))

    return path, rows, {number_gap, text_gap}, split
