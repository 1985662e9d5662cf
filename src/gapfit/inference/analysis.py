"""One analysis, held the same over completed tables: its knots, levels, coefficients and groups."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from gapfit.errors import GapfitError, Option, listed
from gapfit.impute.formula import Formula, ModelMatrices, columns_of
from gapfit.inference.models import Clustering, Fit, Rows, fit_model, independent_columns
from gapfit.notices import Code, warn
from gapfit.numerics.arrays import Indices, Mask
from gapfit.numerics.chained.clusters import are_occasions
from gapfit.tables.cells import spelling
from gapfit.tables.frames import Table

INTERCEPT = "Intercept"
FEW_GROUPS = 30  # The usual rule of thumb for cluster-robust errors.

_FEW_LEVELS = 20  # Fewer may nearly all differ by chance, in a small table.
_MODELS = {
    "gaussian": "linear regression",
    "binomial": "logistic regression",
    "poisson": "Poisson regression",
    "cox": "Cox regression",
}
_R_IDIOMS = {
    r"\(\s*[\w +]+\|": "For a random intercept, name the clusters with {group} instead.",
    r"\bfactor\(": "For factor(x), write C(x).",
    r"\([^()]*\^": "Write a power as I(x**2).",
    r"\b(ns|rcs|s)\(": "Write a spline as bs(x, df=4).",
    r"\b(offset|strata)\(": "Offsets and strata need a model of your own, and gapfit.pool.",
}
_WHOLE_LEVEL = re.compile(r"(\[(?:\w\.)?-?\d+)\.0\]")  # Every column of numbers is read as floats.


@dataclass(frozen=True, eq=False)
class Analysis:
    """The design is always `like` that of the first completed table, in its `kept` columns.

    `groups` has a code for each of the table's rows, or −1 where the column `group` has a gap.
    """

    formula: Formula
    like: ModelMatrices
    kept: Mask
    group: str | None
    groups: Indices | None
    clustering: Clustering

    @classmethod
    def of(cls, formula: Formula, completed: Table, group: str | None) -> "Analysis":
        """Warn of the rows and the coefficients that it must do without."""
        groups, clustering = None, Clustering.NONE
        if group is not None:
            groups = completed.labels(completed.names.index(group)).codes
            clustering = _clustering(formula, completed, groups)
        needed = dict.fromkeys([*formula.columns, *filter(None, [group])])
        gaps = {name: completed.gaps(completed.names.index(name)) for name in needed}
        incomplete = np.any([*gaps.values()], axis=0)
        names = [name for name in needed if gaps[name].any()]
        if incomplete.all():
            raise GapfitError(
                f"Every row has a gap in {listed(names)} that cannot be drawn: leave such a column "
                "out of the formula."
            )
        if names:
            warn(Code.ROWS_NOT_ANALYSED, names, incomplete.sum())
        like = formula.matrices(completed)
        if not len(like.rows):
            raise GapfitError(f"The formula {formula.text!r} has no finite value in any row.")
        used = like.design if groups is None else like.design[groups[like.rows] >= 0]
        if undefined := np.sum(~incomplete) - len(used):
            warn(Code.TERM_UNDEFINED, count=undefined)
        kept = independent_columns(used, centred=formula.family == "cox")
        analysis = cls(formula, like, kept, group, groups, clustering)
        # A category of which one level is left has no coefficient at all.
        empty = [term for term in analysis.columns_by_term if term not in like.terms]
        if left_out := [*empty, *compress(analysis.names, ~kept)]:
            warn(Code.COLLINEAR_TERMS, terms=listed(left_out))
        return analysis

    @cached_property
    def names(self) -> list[str]:
        """Of the coefficients, those that are not kept included."""
        return [_WHOLE_LEVEL.sub(r"\1]", name) for name in self.like.names]

    @property
    def columns_by_term(self) -> dict[str, set[str]]:
        """The table's columns that each term reads, under formulaic's name for the term."""
        terms = [t for t in self.formula.right_side if t.degree]
        return {
            str(term): {name for factor in factors for name in factor.columns}
            for term, factors in zip(terms, self.formula.terms, strict=True)
        }

    @property
    def model(self) -> str:
        """In words."""
        clusters = f" {self.clustering.value} by {self.group}" if self.group is not None else ""
        return _MODELS[self.formula.family] + clusters

    def event(self, table: Table) -> str | None:
        """What counts as 1, in a binary outcome or a Cox model's event."""
        formula = self.formula
        if formula.family not in ("binomial", "cox"):
            return None
        expression = formula.event or formula.outcome
        if expression.text not in expression.columns:
            return expression.text
        outcome, event = formula.response(table)
        values = columns_of(table, expression.columns)[expression.text]
        ones = values[(outcome if event is None else event) == 1]
        return f"{expression.text} = {spelling(ones.iloc[0])}" if len(ones) else None

    def fit(self, table: Table) -> Fit:
        """A coefficient that is not kept is NaN."""
        return fit_model(self.rows_of(table), self.formula.family, self.clustering).among(self.kept)

    def rows_of(self, table: Table) -> Rows:
        """Those that have every value."""
        matrices = self.formula.matrices(table, self.like)
        used, groups = np.ones(len(matrices.rows), bool), None
        if self.groups is not None:
            used = self.groups[matrices.rows] >= 0
            groups = np.unique(self.groups[matrices.rows][used], return_inverse=True)[1]
        event = None if matrices.event is None else matrices.event[used]
        return Rows(matrices.outcome[used], matrices.design[used][:, self.kept], event, groups)

    def with_robust_errors(self) -> "Analysis":
        return replace(self, clustering=Clustering.ROBUST)

    def positions(self, name: str) -> list[int]:
        """Of a term's coefficients, of one coefficient, or of all those that a column enters."""
        wanted = _unspaced(name)
        for term, positions in self.like.terms.items():
            if _unspaced(term) == wanted:
                return positions
        if found := [j for j, known in enumerate(self.names) if _unspaced(known) == wanted]:
            return found
        terms = [term for term in self.like.terms if term != "1"]
        reading = [term for term, columns in self.columns_by_term.items() if name in columns]
        if found := [j for term in reading for j in self.like.terms.get(term, [])]:
            return found
        raise GapfitError(f"The formula has no term {name!r}: it has {listed(terms, 20)}.")


def _clustering(formula: Formula, table: Table, groups: Indices) -> Clustering:
    """Measures are repeated if the groups share a covariate's values, and none has one twice.

    Visits seldom vary and correlate alike, as a random intercept's own errors would assume.
    """
    if formula.family != "gaussian":
        return Clustering.ROBUST
    count, rows = int(groups.max()) + 1, groups >= 0
    for name in formula.covariates if count >= FEW_GROUPS else ():
        if are_occasions(groups[rows], table.labels(table.names.index(name)).codes[rows]):
            return Clustering.REPEATED
    return Clustering.MIXED


def parse_formula(text: str, table: Table, family: str | None) -> Formula:
    """Its terms are tried on the table before anything is drawn. R's idioms get their remedy."""
    try:
        formula = Formula.of(text, table, family)
        formula.check_observed(table)
        data = columns_of(table, formula.columns)
        for factor in (factor for term in formula.terms for factor in term):
            if factor.text in data:
                _check_levels(factor.text, data[factor.text])
            is_known = np.all([data[name].notna() for name in factor.columns], axis=0)
            if is_known.any():
                factor.evaluate({name: data[name][is_known] for name in factor.columns}, {})
    except GapfitError as error:
        remedies = [words for idiom, words in _R_IDIOMS.items() if re.search(idiom, str(text))]
        if not remedies:
            raise
        advice = " ".join(remedies).format(group=Option("group"))
        raise GapfitError(f"{str(error).rstrip('.')}. {advice}") from error
    return formula


def _check_levels(name: str, values: Any) -> None:
    if values.dtype == "category" and values.nunique() > max(values.count() / 2, _FEW_LEVELS):
        raise GapfitError(
            f"{name!r} has {values.nunique():,} different values that are not numbers, as ids and "
            "dates do: leave it out of the formula, or derive numbers from it."
        )


def _unspaced(term: str) -> str:
    """Formulaic respaces a term's code, and drops the backticks around a name."""
    return re.sub(r"[\s`]", "", term).replace('"', "'")
