"""Writing a text file as it was read, with some cells changed and some columns or rows added."""

from dataclasses import replace

import numpy as np
import polars as pl

from gapfit.io.block import Block
from gapfit.io.output_column import OutputColumn
from gapfit.io.records import Dialect
from gapfit.io.text import TextFile
from gapfit.numerics.arrays import Indices, Mask


def spliced_text(columns: list[OutputColumn], file: TextFile, number: int, dialect: Dialect) -> str:
    """One block of the file, with all that stands above the first and below the last."""
    layout, chunk = file.layout, columns[0].chunk
    added = [column for column in columns if column.plan is None]
    changed = {c.plan.position: c for c in columns if c.plan and c.is_changed.any()}
    is_touched = np.full(len(chunk.table), bool(added))
    for column in changed.values():
        is_touched |= column.is_changed

    def records(start: int, stop: int, tabular: list[int]) -> pl.Series:
        return _converted(file.records(start, stop), file.dialect, dialect, tabular).alias("")

    parts = [records(file.borders[number], file.borders[number + 1], chunk.block.places.tolist())]
    if len(places := chunk.block.places[is_touched]):
        cells = {
            j: (
                c.is_changed[is_touched],
                c.text.filter(is_touched),
                c.needs_quotes(file.quoting_habits).filter(is_touched),
            )
            for j, c in changed.items()
        }
        old, new = parts[0].gather(places), [_text(column) for column in added]
        parts[0].scatter(places, _spliced(old, dialect, layout.width, cells, new))
    if number == 0:
        head = records(0, file.borders[0], [layout.names_row or 0])
        parts.insert(0, _with_new_names(head, file, columns, dialect) if added else head)
    if number == len(file) - 1:
        parts.append(records(file.borders[-1], file.text.size, []))
    return str(pl.concat(parts).str.join("").item())


def with_new_records(
    file: TextFile, block: Block, models: Indices, before: Indices, cells: dict[int, pl.Series]
) -> TextFile:
    """A file of one `block`, with a record put `before` each of some data rows.

    Each is a copy of the data row in `models`, with these `cells` by position. A null is a gap.
    """
    (start, stop), dialect, width = file.borders, file.dialect, file.layout.width
    old = file.records(start, stop).alias("")
    is_ended = old[-1].endswith(("\n", "\r"))
    old = old if is_ended else old.scatter(len(old) - 1, old[-1] + dialect.line_end)
    copies = old.gather(block.places[models])
    if block.remarks is not None:  # What follows a row's last cell is about that row alone.
        fields = dialect.raw_fields(copies).list.head(width).list.join("")
        copies = fields.str.strip_suffix(dialect.separator) + dialect.line_end
    everywhere, habits = np.ones(len(models), bool), file.quoting_habits
    changes = {
        j: (everywhere, text, text.is_not_null() & habits.get(j, False))
        for j, text in cells.items()
    }
    new = _spliced(copies, dialect, width, changes, []).alias("")
    places = np.r_[block.places[0], block.places + 1][before]
    order = np.insert(np.arange(len(old)), places, len(old) + np.arange(len(new)))
    text = str(pl.concat([old, new]).gather(order).str.join("").item())
    body = (text if is_ended else text.removesuffix(dialect.line_end)).encode()
    content = file.text.read(0, start) + body + file.text.read(stop, file.text.size)
    utf8 = replace(file.text, content=content, size=len(content))
    return replace(file, text=utf8, borders=[start, start + len(body)])


def _text(column: OutputColumn) -> pl.Series:
    return column.text.cast(pl.String).str.replace(r"\.0$", "")


def _with_new_names(
    records: pl.Series, file: TextFile, columns: list[OutputColumn], dialect: Dialect
) -> pl.Series:
    layout = file.layout
    names = [pl.Series([column.name]) for column in columns if column.plan is None]
    if layout.header is None or layout.names_row is None:
        given = {column.plan.position: column.name for column in columns if column.plan}
        row = pl.Series([given.get(j, "") for j in range(layout.width)] + [n[0] for n in names])
        line = pl.select(dialect.quoted(pl.lit(row)).str.join(dialect.separator) + dialect.line_end)
        return pl.concat([records.alias(""), line.to_series().alias("")])
    written = layout.above[layout.names_row]
    # R leaves out the first name, and NumPy puts a # before it.
    shift = (written[0] == "#" != layout.header[0]) - (layout.header[1:] == written)
    old = records.gather([layout.names_row])
    return records.scatter(
        layout.names_row, _spliced(old, dialect, layout.width + shift, {}, names)
    )


def _spliced(
    records: pl.Series,
    dialect: Dialect,
    width: int,
    changes: dict[int, tuple[Mask, pl.Series, pl.Series]],
    added: list[pl.Series],
) -> pl.Series:
    """`changes` has, by position, which cells change, the new text, and where it is quoted."""
    gap, fields = dialect.separator, pl.lit(dialect.raw_fields(records))
    rewritten = width if added else max(changes) + 1

    def field(text: pl.Series, old: pl.Expr | None, quotes: pl.Series | bool = False) -> pl.Expr:
        cell = dialect.quoted(pl.lit(text), quotes)
        if not dialect.is_spaced:
            return cell + gap
        if old is None:
            return gap + cell
        # It ends where the old one did, if there is room, so that aligned columns stay so.
        cell = old.str.extract(r"^([ \t]?)") + cell
        spare = old.str.replace_all("(?s).", " ").str.slice(cell.str.len_chars())
        return pl.when(old.str.contains(r"^[ \t]{2}")).then(spare + cell).otherwise(cell)

    parts = []
    for j in range(rewritten):
        part = fields.list.get(j, null_on_oob=True).fill_null(gap)
        if j in changes:
            is_changed, text, quotes = changes[j]
            part = pl.when(pl.Series(is_changed)).then(field(text, part, quotes)).otherwise(part)
        parts.append(part)
    parts += [*(field(text, None) for text in added), fields.list.slice(rewritten).list.join("")]
    line = pl.concat_str(parts) if dialect.is_spaced else pl.concat_str(parts).str.strip_suffix(gap)
    ending = records.str.extract(r"([ \t]*[\r\n]*)$" if dialect.is_spaced else r"([\r\n]*)$")
    return pl.select(line + pl.lit(ending)).to_series()


def _converted(records: pl.Series, old: Dialect, new: Dialect, tabular: list[int]) -> pl.Series:
    """With another separator. Between spaces, only the `tabular` records are more than one cell."""
    if old.separator == new.separator or records.is_empty():
        return records
    cells = old.raw_fields(records).list.eval(new.quoted(old.cell(pl.element())))
    lines = cells.list.join(new.separator)
    if old.is_spaced:
        prose = pl.select(new.quoted(pl.lit(records.str.strip_chars_end()))).to_series()
        lines = prose.scatter(tabular, lines.gather(tabular))
    return lines + new.line_end
