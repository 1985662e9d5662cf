"""The model of `gapfit fill`: opening a saved one, or fitting one that does without the label."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any, Literal

from gapfit.chunks.files import Source
from gapfit.chunks.samples import Sample
from gapfit.diagnose.labels import conditions_on, likely_labels
from gapfit.errors import GapfitError, listed
from gapfit.impute.imputer import GapImputer
from gapfit.notices import Code, collected_notices
from gapfit.numerics.arrays import Indices
from gapfit.rules.rules import Rules
from gapfit.tables.frames import as_table
from gapfit.tables.names import respelt
from gapfit.tables.time_search import are_in_order, best_time, named_time, possible_times, steps_in
from gapfit.tables.times import TimeFormat


@dataclass(frozen=True)
class NewImputer:
    """How to fit one. With `ordered` at "auto", a time or a group has the order tried.

    `rules` is a TOML file. The columns to `use` are not taken for labels, whatever they look like.
    """

    method: str = "auto"
    ordered: bool | Literal["auto"] = "auto"
    time: Sequence[str] = ()
    group: str | None = None
    drop: Sequence[str] = ()
    rules: Path | None = None
    target: str | None = None
    use: Sequence[str] = ()


def opened(path: Path, draws: int | None) -> Any:
    from gapfit.latent.estimator import LatentEstimator
    from gapfit.store.archive import load

    model = load(path)
    if not isinstance(model, GapImputer | LatentEstimator):
        raise GapfitError(
            f"{path} fills nothing here: make a model with gapfit fill --save, pca or pls."
        )
    if draws and not isinstance(model, GapImputer):
        raise GapfitError(f"{path} makes no draws: use a model from gapfit fill --save, or none.")
    return model


def labels_in(source: Source) -> dict[str, str]:
    """The columns that look like labels, each with the reason, by all the file's rows."""
    columns, names = source.survey.columns, source.inputs

    def levels(name: str) -> Collection[object]:
        return columns[name].tails.values.keys() or columns[name].spellings.usual.keys()

    return likely_labels(names, levels, not (columns[names[-1]].gaps or columns[names[-1]].kept))


def guarded_labels(source: Source, new: NewImputer, rules: Rules) -> dict[str, str]:
    """Those of the likely labels that the user has given no other job."""
    if new.target is not None:
        return {}
    computed = Rules(derived=rules.derived, limits=rules.limits).columns
    taken = {*new.time, new.group, *new.drop, *new.use, *respelt(computed, source.names)}
    return {name: why for name, why in labels_in(source).items() if name not in taken}


def time_in(
    source: Source, new: NewImputer, labels: Collection[str]
) -> tuple[TimeFormat | None, bool]:
    """The time that is named or found, and whether the rows may be in some order of time.

    A file that is sorted by a column that many rows share, such as the year, has only that order.
    """
    # One chunk may not show the form: its times may be empty, or all of one day.
    last = [source.parsed.chunk(source.count - 1).table] if source.count > 1 else []
    ends = as_table(source.joined([source.first.table, *last]))
    if new.time:
        return named_time(ends, new.time, new.group), True
    asides = {*source.names} - {*source.inputs}
    if not (formats := possible_times(ends, {new.group, new.target, *new.drop, *labels, *asides})):
        return None, False
    steps = reduce(add, source.map(partial(_steps, formats, new.group), "Looking for the time"))
    rows = sum(source.lengths)
    return best_time(formats, steps, rows), bool(are_in_order(steps, rows).any())


def _steps(formats: list[TimeFormat], group: str | None, frame: Any, _: int) -> Indices:
    return steps_in(formats, group, as_table(frame))


def fitted(
    source: Source,
    new: NewImputer,
    rules: Rules,
    labels: Sequence[str],
    time: TimeFormat | None,
) -> GapImputer:
    """The first of any `labels` is the imputer's target, and it never sees the others."""
    target, unseen = next(iter(labels), new.target), labels[1:]
    names = [name for name in source.inputs if name not in (*new.drop, *unseen)]
    if dropped := [name for name in respelt(rules.columns, source.names) if name in new.drop]:
        raise GapfitError(
            f"The rules in {new.rules} name {listed(dropped)}: take those rules out, or leave out "
            "--drop."
        )
    rules, table = _without(rules, [target, *unseen], source.names), source.for_fitting(names)
    if labels and rules.find:
        # What is taken for a label may be a question that others follow from, such as "smokes".
        sample = as_table(Sample.of(table, GapImputer.budget).frame)
        follow = conditions_on(labels[0], sample)
        given = dict(zip(respelt([*rules.only_if], names), rules.only_if.values(), strict=True))
        rules = Rules(**rules.by_kind() | {"only_if": follow | given}, find=True)
    columns = None if time is None else time.columns if time.columns[1:] else time.columns[0]
    imputer = GapImputer(new.method, new.ordered, columns, new.group, rules=rules, target=target)
    with collected_notices(Code.RULE_BROKEN):  # The summary has them, for all the rows.
        imputer.fit(table)
    imputer.conventions_ = source.parsed.conventions(imputer.schema_)
    return imputer


def _without(rules: Rules, unfilled: Collection[str | None], names: list[str]) -> Rules:
    """Less those on the fills of columns that get none. A run with --draws saves such rules."""
    spelt = dict(zip(rules.columns, respelt(rules.columns, names), strict=True))
    kinds = {
        kind: {name: rule for name, rule in each.items() if spelt[name] not in unfilled}
        for kind, each in rules.by_kind().items()
    }
    return Rules(**kinds, find=rules.find)
