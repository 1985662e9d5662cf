"""An analysis model, written as a formula: its family, its outcome and its design matrix.

formulaic parses the text and evaluates its terms, which are Python expressions. It comes with the
extra gapfit[stats], and is imported late.
"""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gapfit.errors import GapfitError, Option, listed
from gapfit.numerics.arrays import Floats, Indices
from gapfit.tables.cells import Labels, as_level, spelling
from gapfit.tables.frames import FrameTable, Table
from gapfit.tables.names import position_of

FAMILIES = ("gaussian", "binomial", "poisson", "cox")

_QUOTED = re.compile(r"`([^`]*)`|\bQ\(\s*(?:'([^']*)'|\"([^\"]*)\")\s*\)")


@dataclass(frozen=True, eq=False)
class ModelMatrices:
    """A formula's numbers in the `rows` of a table that have them all.

    `outcome` and a Cox model's `event` have the shape (rows,), and `design` (rows, coefficients).
    `terms` gives each term's places among the coefficients' `names`. `spec` is formulaic's.
    """

    outcome: Floats
    event: Floats | None
    design: Floats
    names: list[str]
    terms: dict[str, list[int]]
    rows: Indices
    spec: Any


@dataclass(frozen=True, eq=False)
class Expression:
    """One factor of a formula, such as ``np.log(wage)``, and the `columns` that it reads."""

    text: str
    columns: tuple[str, ...]

    def evaluate(self, data: Mapping[str, Any], state: dict[str, Any]) -> Any:
        """`state` keeps what the first call learns, such as a spline's knots."""
        if self.text in self.columns:
            return data[self.text]
        from formulaic.transforms import TRANSFORMS
        from formulaic.utils.layered_mapping import LayeredMapping
        from formulaic.utils.stateful_transforms import stateful_eval

        names = LayeredMapping(LayeredMapping(data, name="data"), _functions(), TRANSFORMS)
        with _explained(self.text):
            return stateful_eval(self.text, names, None, state, None)


@dataclass(frozen=True, eq=False)
class Formula:
    """``outcome ~ terms``, or ``Surv(time, event) ~ terms``. Each term is a product of factors.

    A Cox model's `outcome` is its time. Of a binary outcome's two values, the later counts as 1.
    """

    text: str
    family: str
    outcome: Expression
    event: Expression | None
    terms: tuple[tuple[Expression, ...], ...]
    right_side: Any

    @classmethod
    def of(cls, text: str, table: Table, family: str | None = None) -> "Formula":
        """Without a `family`, Surv() means Cox, two values binomial, and all else Gaussian."""
        formulaic, names = _formulaic(), table.names
        if family not in (None, *FAMILIES):
            raise GapfitError(f"There is no family {family!r}: choose {listed(FAMILIES)}.")
        if not isinstance(text, str) or "~" not in text:
            raise GapfitError(f"A formula is a text such as 'y ~ x + z', not {text!r}.")
        with _explained(text):
            parsed = formulaic.Formula(text.partition("~")[0] + "~ 1")
            left = [factor.expr for term in parsed.lhs for factor in term.factors]
        if len(left) != 1:
            raise GapfitError(f"The formula {text!r} must have one outcome before its ~.")
        outcome, *event = (_expression(part, names) for part in _survival_parts(left[0]))
        taken = {name for part in (outcome, *event) for name in part.columns}
        others = {"__formulaic_variables_available__": [n for n in names if n not in taken]}
        with _explained(text):
            right = formulaic.Formula(text, _context=others).rhs
        if not isinstance(right, formulaic.SimpleFormula):
            raise GapfitError(
                f"The formula {text!r} has a |: name clusters with {Option('group')}."
            )
        factors = ([f.expr for f in t.factors if f.eval_method.value != "literal"] for t in right)
        terms = tuple(tuple(_expression(f, names) for f in term) for term in factors if term)
        if family is not None and (family == "cox") != bool(event):
            raise GapfitError("The family 'cox', and no other, takes 'Surv(time, event) ~ ...'.")
        values = _numbers(outcome, columns_of(table, outcome.columns))
        values = values[np.isfinite(values)]
        family = "cox" if event else _family(family, outcome.text, values)
        return cls(text, family, outcome, next(iter(event), None), terms, right)

    @property
    def outcome_columns(self) -> list[str]:
        return [*dict.fromkeys(self.outcome.columns + (self.event.columns if self.event else ()))]

    @property
    def covariates(self) -> list[str]:
        """The columns that the terms read."""
        return [*dict.fromkeys(name for term in self.terms for f in term for name in f.columns)]

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(self.outcome_columns + self.covariates)]

    def check_observed(self, table: Table) -> None:
        data = columns_of(table, self.columns)
        if empty := [name for name, values in data.items() if values.isna().all()]:
            raise GapfitError(f"There is no value in {listed(empty)}: leave it out of the formula.")

    def response(self, table: Table) -> tuple[Floats, Floats | None]:
        """Each row's outcome and, for a Cox model, its event as 0 or 1. A gap gives NaN."""
        data = columns_of(table, self.outcome_columns)
        outcome = _numbers(self.outcome, data)
        if self.event is not None:
            return outcome, _binary(self.event.text, _numbers(self.event, data))
        return _binary(self.outcome.text, outcome) if self.family == "binomial" else outcome, None

    def matrices(self, table: Table, like: ModelMatrices | None = None) -> ModelMatrices:
        """Rows with a gap are left out. Knots and levels are those of `like`, if it is given."""
        import pandas as pd

        outcome, event = self.response(table)
        frame = pd.DataFrame(columns_of(table, self.covariates), index=range(len(table)))
        is_known = np.isfinite(outcome if event is None else outcome + event)
        frame = frame[is_known & frame.notna().all(axis=1)]
        if like is None:
            for name in frame.select_dtypes("category"):
                frame[name] = frame[name].cat.remove_unused_categories()
        with _explained(self.text):
            source = self.right_side if like is None else like.spec
            matrix = source.get_model_matrix(frame, context=_functions(), na_action="ignore")
        spec, design = matrix.model_spec, np.asarray(matrix, np.float64)
        # A Cox model's baseline hazard takes the intercept's place.
        kept = [k for k, n in enumerate(spec.column_names) if event is None or n != "Intercept"]
        places = {
            str(t): [kept.index(k) for k in ks if k in kept] for t, ks in spec.term_indices.items()
        }
        is_finite = np.isfinite(design).all(axis=1)
        rows = frame.index.to_numpy()[is_finite]
        return ModelMatrices(
            outcome[rows],
            None if event is None else event[rows],
            design[is_finite][:, kept],
            [spec.column_names[k] for k in kept],
            {term: found for term, found in places.items() if found},
            rows,
            spec,
        )


def columns_of(table: Table, names: Sequence[str]) -> dict[str, Any]:
    """As pandas series: numbers, or categories in their declared order or else sorted."""
    import pandas as pd

    columns = {}
    for name in names:
        cells = table.cells(position := table.names.index(name))
        if isinstance(cells, Labels):
            levels = ordered_levels(table, position, cells.values)
            places = {spelling(level): k for k, level in enumerate(levels)}
            codes = np.nan_to_num(cells.mapped(places[spelling(v)] for v in cells.values), nan=-1)
            cells = pd.Categorical.from_codes(codes.astype(int), levels)
        columns[name] = pd.Series(cells)
    return columns


def ordered_levels(table: Table, position: int, values: Sequence[Any]) -> list[Any]:
    """A column's distinct `values` in the order of its type, or else sorted."""
    levels = {spelling(value): as_level(value) for value in values}
    declared = table.declared_levels(position) if isinstance(table, FrameTable) else []
    ranks = {spelling(level): k for k, level in enumerate(declared)}
    return sorted(
        levels.values(), key=lambda v: (ranks.get(spelling(v), len(ranks)), isinstance(v, str), v)
    )


def _formulaic() -> Any:
    try:
        import formulaic
    except ImportError:
        raise GapfitError("A formula needs formulaic: pip install 'gapfit[stats]'.") from None
    return formulaic


@cache
def _functions() -> dict[str, Any]:
    """In place of formulaic's own. A draw may lie beyond the values that set a spline's knots."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_transform

    def bs(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
        options.setdefault("extrapolation", "extend")
        spline: Any = TRANSFORMS["bs"]
        return spline(x, *arguments, _state=_state, **options)

    return {"bs": stateful_transform(bs)}


@contextmanager
def _explained(text: str) -> Iterator[None]:
    """A term may raise anything. Where it has no value, as the log of zero, its row is left out."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    except GapfitError:
        raise
    except Exception as error:
        reason = str(error).strip().split("\n")[0]
        raise GapfitError(f"Cannot use {text!r} as a formula: {reason}") from error


def _survival_parts(text: str) -> list[str]:
    """The two arguments of Surv(), or else the text itself."""
    if not re.match(r"Surv\s*\(", text):
        return [text]
    inside, depth = text[text.index("(") + 1 : text.rindex(")")], 0
    for place, character in enumerate(_QUOTED.sub(lambda match: "_" * len(match[0]), inside)):
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            parts = inside[:place].strip(), inside[place + 1 :].strip()
            return [part[1:-1] if re.fullmatch("`[^`]*`", part) else part for part in parts]
    raise GapfitError(f"Write {text!r} as Surv(time, event).")


def _expression(text: str, names: list[str]) -> Expression:
    from formulaic.transforms import TRANSFORMS

    if text in names:
        return Expression(text, (text,))
    read = ["".join(match.groups("")) for match in _QUOTED.finditer(text)]
    try:
        nodes = [*ast.walk(ast.parse(_QUOTED.sub("(0)", text), mode="eval"))]
    except SyntaxError:
        nodes, read = [], [text]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    plain = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    read += [name for name in plain if name in names or name not in TRANSFORMS]
    for name in read or [text]:
        if name not in names:
            near = names[position_of(name, names, "such", "The formula's table")]
            raise GapfitError(f"The formula has {name!r}: spell it as the table does, {near!r}.")
    return Expression(text, tuple(dict.fromkeys(read)))


def _numbers(expression: Expression, data: Mapping[str, Any]) -> Floats:
    """An outcome's values, with NaN where a column has a gap. Two levels count as 0 and 1."""
    import pandas as pd

    found = expression.evaluate(data, {})
    values = pd.Series(getattr(found, "__wrapped__", found))
    if not pd.api.types.is_numeric_dtype(values):
        levels = values.astype("category").cat
        if len(levels.categories) > 2:
            raise GapfitError(
                f"The outcome {expression.text!r} has the levels {listed(levels.categories, 4)}: "
                "it must be numbers, or have two levels."
            )
        values = levels.codes
    gaps = np.any([data[name].isna() for name in expression.columns], axis=0)
    return np.where(gaps, np.nan, values.to_numpy(np.float64))


def _binary(name: str, values: Floats) -> Floats:
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > 2:
        raise GapfitError(f"{name!r} must have two values, not {len(distinct):,}.")
    if np.isin(distinct, (0, 1)).all():
        return values
    return np.where(np.isnan(values), np.nan, values == distinct[-1])


def _family(given: str | None, name: str, values: Floats) -> str:
    if given == "poisson" and (values < 0).any():
        raise GapfitError(f"The family 'poisson' is for counts, but {name!r} goes below zero.")
    return given or ("binomial" if len(np.unique(values)) == 2 else "gaussian")
