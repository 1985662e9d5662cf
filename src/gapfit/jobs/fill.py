"""The work of `gapfit fill`: fitting an imputer to a file or opening one, and writing its fills."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from math import inf, isnan
from operator import add
from pathlib import Path
from typing import Any

from gapfit.chunks.files import Source
from gapfit.errors import GapfitError, check_level
from gapfit.impute.audit import AUDITED_ROWS, audit
from gapfit.impute.imputer import GapImputer
from gapfit.jobs.absent_rows import with_absent_rows
from gapfit.jobs.fill_chunks import FillChunk, FillCounts
from gapfit.jobs.fill_model import NewImputer, fitted, guarded_labels, labels_in, opened, time_in
from gapfit.jobs.fill_summary import FilledColumn, FillSummary, KeptCells, Label, LeftEmpty
from gapfit.jobs.inputs import Input, Needs
from gapfit.jobs.long import fill_long, is_long
from gapfit.jobs.order import ChunkOrder
from gapfit.jobs.rule_files import check_rules_destination, read_rules, write_rules
from gapfit.jobs.summaries import counts_of, last_chunk_sentences
from gapfit.notices import Code, collected_notices, warn
from gapfit.numerics import sweep
from gapfit.rules.rules import Rules
from gapfit.tables.frames import as_table
from gapfit.tables.names import folded, position_of

_MOST_DRAWS = 1000  # Analyses use tens. A larger number is likelier a slip that fills the disk.
_NO_BETTER = 0.95  # An RSD so near 1 is within the noise of the mean's.
_MOSTLY = 0.75  # A judgement: where so many cells are blank, a blank may well mean "none".
_TOLD_APART = ("only_if", "leave", "limits")  # Kinds of rule that the summary gives with counts.
_ONLY_FOR_DRAWS = ("spikes", "discrete")
# They tie a row to others in any chunk. For rows in time, the chunks' overlaps serve the last.
_ACROSS_ROWS = ("constant_in_group", "increasing")


def fill_file(
    data: Input,
    output: Path,
    imputer: Path | NewImputer,
    *,
    every: str | None,
    level: float | None,
    draws: int | None,
    formula: str | None,
    family: str | None,
    mask: Path | None,
    save_to: Path | None,
    rules_to: Path | None,
    report: Path | None,
) -> FillSummary:
    """Fill by the model in a file, or by a new one."""
    if draws is not None and not 1 <= draws <= _MOST_DRAWS:
        raise GapfitError(f"--draws must be from 1 to {_MOST_DRAWS:,}, not {draws}.")
    check_level(0.9 if level is None else level)
    saved, new = (imputer, NewImputer()) if isinstance(imputer, Path) else (None, imputer)
    whole_for = data.check_outputs([output, mask], save_to, report, [saved, new.rules])
    model: Any = opened(saved, draws) if saved else None
    if rules_to:
        check_rules_destination(
            rules_to, [data.path, saved, output, mask, save_to, report], new.rules
        )
        if saved and not isinstance(model, GapImputer):
            raise GapfitError(
                f"{saved} has no rules: use a model from gapfit fill --save, or none."
            )
    rules = read_rules(new.rules) if new.rules else getattr(model, "rules_", Rules())
    data = replace(data, options=replace(data.options, limits=_limit_words(rules, new.target)))
    across = [*_ACROSS_ROWS[: 1 if model and model.ordered_ else 2]]
    if getattr(model, "group_model_", None):  # It carries its traits from chunk to chunk.
        across.remove("constant_in_group")
    if tied := [kind for kind in across if any(getattr(rules, kind).values())]:
        whole_for = f"A rule under {tied[0]}"
    unused = [new.group, new.target, *new.drop]
    needs = Needs(model, [*new.time, *unused, *new.use], unused, copied=new.drop)
    whole_for = "--draws" if draws else "--every" if every is not None else whole_for
    with (
        data.open(needs, output, whole_for, for_fills=True) as source,
        sweep.if_small(inf if saved else sum(source.lengths)),
    ):
        guarded = {} if saved or draws else guarded_labels(source, new, rules)
        time, is_sorted = (model.time_format_, True) if saved else time_in(source, new, guarded)
        group = _group_of(model) if saved else new.group
        if every is not None and is_long(source.parsed):
            raise GapfitError("--every adds no rows to a long export, whose samples are its rows.")
        source, absent, added = with_absent_rows(source, time, group, every)
        if new.ordered == "auto" and added is not None and added.any():
            new = replace(new, ordered=True)  # An added row has only its neighbours to go on.
        elif new.ordered == "auto" and (formula or (draws and group and not new.time)):
            new = replace(new, ordered=False)  # An analysis takes its groups for clusters.
        elif new.ordered == "auto" and not (is_sorted or group):
            new = replace(new, ordered=False)
        model = model or fitted(source, new, rules, [*guarded], time)
        is_imputer, is_ordered = isinstance(model, GapImputer), model.ordered_
        rules = model.rules_ if is_imputer else rules
        order = ChunkOrder.of(model, source, may_read_whole=not data.asks_for_chunks)
        source = order.source
        job = FillChunk(
            model,
            rules,
            level,
            _bounded(model, rules, source),
            draws,
            bool(mask),
            added,
            formula,
            family,
        )
        tables = [*filter(None, (output, mask))]
        with collected_notices(Code.GAPS_LEFT, Code.TIMES_LEFT):  # The summary has them.
            if is_long(source.parsed):
                counts = fill_long(order, job, tables)
            else:
                counts = reduce(add, order.write(job, tables, "Filling"))

        columns, drifted = _quality(model, source, counts, is_saved=saved is not None)
        if counts.unobserved_rows and not is_ordered:
            warn(Code.TYPICAL_VALUES, count=counts.unobserved_rows)
        surveyed, labels = source.survey.columns, [*_labels(model, source, new, guarded)]
        summary = FillSummary(
            *counts_of(source, output),
            columns=columns,
            kept=[
                KeptCells(name, found.kept, dict(found.kept_words))
                for name, found in surveyed.items()
                if found.kept and name in model.schema_.used_names
            ],
            censored={name: found.censored for name, found in surveyed.items() if found.censored},
            left_empty=[_left_empty(model, rules, c, labels, new) for c in columns if c.left],
            rules=_rules_kept(rules, columns, bool(draws)),
            broken_rules=sorted(counts.broken.values(), key=lambda b: (b.column, b.rule)),
            labels=labels,
            sampling=None if saved else model.sampling_,
            ordered=is_ordered,
            only_earlier_rows=is_ordered and not is_imputer,
            time=next(iter(model.time_columns_), None),
            time_columns=model.time_columns_,
            absent=None if is_long(source.parsed) else absent,
            group=model.group if is_imputer else None,
            no_better_than_the_mean=[
                c.column for c in columns if c.filled and (c.rsd or 0) >= _NO_BETTER
            ],
            mostly_fills=[c.column for c in columns if _is_mostly_fills(c, source)],
            drifted=drifted,
            level=level,
            draws=draws,
            saved_model=str(saved) if saved else None,
            mask=str(mask) if mask else None,
            model=str(save_to) if save_to else None,
            rules_file=str(rules_to) if rules_to else None,
        )
        if save_to:
            from gapfit.store.archive import save

            save(model, save_to)
        if rules_to:
            write_rules(rules, rules_to)
        if report:
            _write_report(model, source, summary, report)
    return summary


def _group_of(model: Any) -> str | None:
    group = getattr(model, "group", None)
    return None if group is None else str(model.schema_.names_of(group)[0])


def _limit_words(rules: Rules, target: str | None) -> dict[str, frozenset[str]]:
    """For each column whose limits are to be filled, the words that stand for one."""
    return {
        name: frozenset(() if words is True else words)
        for name, words in rules.limits.items()
        if words and (target is None or folded(name) != folded(target))
    }


def _bounded(model: Any, rules: Rules, source: Source) -> list[str]:
    """The columns of numbers that have gaps to fill."""
    used = model.schema_.used
    left = getattr(model, "unfilled_", [False] * len(used))
    numbers = {c.name for c, is_left in zip(used, left, strict=True) if not (c.levels or is_left)}
    numbers -= rules.leave.keys()
    return [name for name in source.names if name in numbers and source.survey.columns[name].gaps]


def _is_mostly_fills(column: FilledColumn, source: Source) -> bool:
    gaps = column.filled - source.survey.columns[column.column].censored
    return gaps > _MOSTLY * sum(source.lengths)


def _labels(
    model: Any, source: Source, new: NewImputer, guarded: dict[str, str]
) -> Iterator[Label]:
    """Those that an imputer does without or, if there are none, those that it uses unasked."""
    if not isinstance(model, GapImputer):
        return
    if guarded:
        yield from (Label(name, why, used=False) for name, why in guarded.items())
    elif model.target is not None:
        names = model.schema_.names
        yield Label(names[position_of(model.target, names)], None, used=False)
    else:
        used = {*model.schema_.used_names} - {*model.time_columns_, model.group, *new.use}
        yield from (Label(n, why, used=True) for n, why in labels_in(source).items() if n in used)


def _left_empty(
    model: Any, rules: Rules, column: FilledColumn, labels: list[Label], new: NewImputer
) -> LeftEmpty:
    name, schema = column.column, model.schema_
    if by_rule := LeftEmpty.by_rule(rules, name, column.left):
        return by_rule
    if any(label.column == name and not label.used for label in labels):
        why = "is the label"
    elif name in new.drop:
        why = "is under --drop"
    elif name in model.set_aside_:
        why = f"is set aside ({model.set_aside_[name]})"
    elif name not in schema.names:
        why = "is not among the model's columns"
    elif isinstance(model, GapImputer):
        why = "holds times or groups, which are never invented"
    else:
        why = "cannot be estimated from the other readings there"
    return LeftEmpty(name, column.left, f"{name!r} {why}.", None)


def _rules_kept(rules: Rules, columns: list[FilledColumn], for_draws: bool) -> list[str]:
    """Those of the columns with fills. Formulas come first, then the emptiest columns' rules."""
    passed = _TOLD_APART + (() if for_draws else _ONLY_FOR_DRAWS)
    rules = Rules(
        **{kind: each for kind, each in rules.by_kind().items() if kind not in passed}, find=False
    )
    names = [c.column for c in sorted(columns, key=lambda c: -c.filled) if c.filled]
    formulas, rules.derived = Rules(derived=rules.derived).sentences(names), {}
    named = {*rules.columns}
    return formulas + [text for name in names if name in named for text in rules.sentences([name])]


def _quality(
    model: Any, source: Source, counts: FillCounts, is_saved: bool
) -> tuple[list[FilledColumn], list[str]]:
    """Each column with gaps, and those that have drifted.

    A saved model's RSD is measured on this table. A new one's comes from its fit.
    """
    is_imputer, names = isinstance(model, GapImputer), model.schema_.used_names
    methods = dict.fromkeys(names, type(model).__name__.lower())
    rsd, coverage, drifted = dict[str, float](), dict[str, float](), list[str]()
    if is_imputer:
        methods, rsd = (dict(zip(names, model.quality_[k], strict=True)) for k in ("method", "rsd"))
    if is_saved:
        has_intervals = getattr(model, "calibration_", None) is not None
        found = audit(model, source.tail(AUDITED_ROWS), has_intervals, model.ordered_)
        rsd, coverage, drifted = dict(found.rsd), dict(found.coverage), list(found.drifted)
    if drifted:
        warn(Code.DRIFTED, drifted, coverage=coverage[drifted[0]])

    def column(name: str, filled: int, gaps: int) -> FilledColumn:
        if not filled:
            return FilledColumn(name, 0, gaps, None, None, None, [])
        error, covered = (
            None if (x := found.get(name)) is None or isnan(x) else x for found in (rsd, coverage)
        )
        leans_on = model.leans_on(name) if is_imputer else []
        return FilledColumn(
            name, filled, gaps - filled, methods.get(name), error, covered, leans_on
        )

    gaps = [source.survey.columns[name].gaps for name in source.names]
    each = zip(source.names, counts.cells.tolist(), gaps, strict=True)
    return [column(name, filled, count) for name, filled, count in each if count], drifted


def _write_report(model: Any, source: Source, summary: FillSummary, path: Path) -> None:
    from gapfit.report.longest_gaps import longest_gaps
    from gapfit.report.page import Section
    from gapfit.report.tables import fill_page

    last = source.parsed.chunk(source.count - 1)
    columns = [vars(c) | {"leans_on": ", ".join(c.leans_on) or None} for c in summary.columns]
    gaps = []
    if summary.ordered:
        with collected_notices():  # Filling has given them.
            fills = model.fill_with_bounds(last.table, 0.9)
        table, time, group = as_table(last.table), model.time_format_, _group_of(model)
        times = time and time.read(table)
        names = [c.column for c in summary.columns if c.filled]
        is_dated = bool(time and time.is_dated)
        gaps = longest_gaps(names, last.values, fills, times, is_dated, group)
    sentences = summary.sentences() + summary.cautions() + last_chunk_sentences(source)
    lists = [Section(each.heading, each.remark, each.points) for each in summary.lists(brief=False)]
    fill_page(source.path.name, sentences, lists, columns, last.values, gaps).write(path)
