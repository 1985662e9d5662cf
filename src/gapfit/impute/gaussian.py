"""The Gaussian method, for encoded tables whose columns hold numbers or the codes of levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.gaussian import Gaussian, draw, fit_gaussian
from gapfit.numerics.scaling import Scaling

_MOST_LEVELS = 64
_COVARIANCE_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Layout:
    """How a table spreads into the Gaussian's variables.

    Variable v is column `sources[v]` itself if `codes[v]` is −1, and else says whether that column
    has this code. Each column's commonest level, code 0, needs no variable. If a column has too
    many levels, code 0 gets one, and the rare ones go without.
    """

    levels: Indices
    sources: Indices
    codes: Indices

    @classmethod
    def of(cls, levels: Indices) -> "Layout":
        def codes_for(count: int) -> range:
            if count == 0:
                return range(-1, 0)
            return range(1, count) if 1 < count <= _MOST_LEVELS else range(min(count, _MOST_LEVELS))

        codes = [codes_for(count) for count in levels]
        sources = np.repeat(np.arange(len(levels)), [len(own) for own in codes])
        return cls(levels, sources, np.array([code for own in codes for code in own], np.intp))

    @cached_property
    def is_plain(self) -> bool:
        return not self.levels.any()

    def spread(self, x: Floats) -> Floats:
        """The variables. A negative code, for an unseen level, counts as a gap."""
        if self.is_plain:
            return x
        variables = x[:, self.sources]
        marked = variables[:, self.codes >= 0]
        is_level = marked == self.codes[self.codes >= 0]
        variables[:, self.codes >= 0] = np.where(marked >= 0, is_level, np.nan)
        return variables

    def variables_of(self, number_columns: Indices) -> Indices:
        return np.searchsorted(self.sources, number_columns)

    def by_column(self, slopes: Floats) -> Floats:
        """For each column, the largest size of slope among its variables."""
        starts = self.variables_of(np.arange(len(self.levels)))
        return np.maximum.reduceat(np.abs(slopes), starts, axis=1)

    def chances(self, means: Floats, column: int) -> Floats:
        """The chance of each of a column's levels, roughly, from the variables' means."""
        own = np.flatnonzero(self.sources == column)
        chances = np.zeros((len(means), self.codes[own].max() + 1))
        chances[:, self.codes[own]] = means[:, own]
        if self.codes[own[0]] != 0:
            chances[:, 0] = 1 - chances.sum(axis=1)
        return np.maximum(chances, 1e-9)

    def with_numbers(self, x: Floats, variables: Floats) -> Floats:
        """The table with its number columns taken from the variables."""
        if self.is_plain:
            return variables
        out = x.copy()
        out[:, self.levels == 0] = variables[:, self.codes < 0]
        return out


@dataclass(frozen=True, eq=False)
class TableGaussian:
    """One joint Gaussian over a table's numbers and the indicators of its levels.

    `extrapolated` marks the variables whose mean is far from that of their observed cells, as when
    a question is put to adults only.
    """

    layout: Layout
    model: Gaussian
    extrapolated: Mask

    @classmethod
    def fit(cls, x: Floats, levels: Indices, rng: np.random.Generator) -> "TableGaussian":
        layout = Layout.of(levels)
        variables, indicators = layout.spread(x), layout.codes >= 0
        model = fit_gaussian(variables, rng, layout.sources, indicators)
        extrapolated = indicators.copy()
        shares = Scaling.of(variables[:, indicators]).mean
        extrapolated[indicators] = np.abs(model.scaling.mean[indicators] - shares) > 0.05
        return cls(layout, model, extrapolated)

    def fill_numbers(self, x: Floats) -> Floats:
        """A copy of x with conditional means in the gaps of its number columns."""
        return self.layout.with_numbers(x, self.model.fill(self.layout.spread(x)))

    def draw_numbers(self, x: Floats, deviations: Floats) -> Floats:
        """Likewise with random values, given rows from `model.sample`."""
        return self.layout.with_numbers(x, draw(self.model, self.layout.spread(x), deviations))

    def fill(self, x: Floats) -> Floats:
        """A copy of x with conditional means for numbers, and the likeliest code for levels."""
        variables = self.layout.spread(x)
        means = self.model.fill(variables)
        out = self.layout.with_numbers(x, means)
        for column in np.flatnonzero(self.layout.levels):
            own = np.flatnonzero(self.layout.sources == column)
            gaps = np.flatnonzero(np.isnan(x[:, column]))
            step = _COVARIANCE_CELLS // (len(own) + 64) ** 2
            for start in range(0, len(gaps), step):
                rows = gaps[start : start + step]
                out[rows, column] = self._likeliest(variables[rows], means[rows][:, own], own)
        return out

    def slopes(self, lost: Indices) -> Floats:
        """For each lost number column, how much its fill leans on every column."""
        return self.layout.by_column(self.model.slopes(self.layout.variables_of(lost)))

    def _likeliest(self, variables: Floats, means: Floats, own: Indices) -> Indices:
        """The code d with the largest P(d) · N(d | the row) / N(d), over one column's indicators.

        By Bayes' rule the ratio is the likelihood of the row's observed cells given the level, so
        this is linear discriminant analysis. Taking the largest conditional mean instead would
        seldom pick a level that lies between two others. That is done only where the ratio cannot
        help: with two levels, or when N(d) is an extrapolation.
        """
        codes, corners = self.layout.codes[own], np.eye(len(own))
        if codes[0] != 0:
            codes, corners = np.append(0, codes), np.vstack([np.zeros(len(own)), corners])

        def chances(shares: Floats) -> Floats:
            rest = 1 - shares.sum(axis=-1, keepdims=True)
            return np.where(corners.any(axis=1), shares @ corners.T, rest)

        if len(codes) <= 2 or self.extrapolated[own].any():
            return np.asarray(codes[np.argmax(chances(means), axis=1)])
        shares = self.model.scaling.mean[own]
        nothing = np.full((1, variables.shape[1]), np.nan)
        before = _distances(corners, shares[None], self.model.fill_covariance(nothing, own))
        after = _distances(corners, means, self.model.fill_covariance(variables, own))
        score = np.log(np.maximum(chances(shares), 1e-12)) + (before - after) / 2
        return np.asarray(codes[np.argmax(score, axis=1)])


def _distances(points: Floats, means: Floats, covariances: Floats) -> Floats:
    """The squared Mahalanobis distance of each point under each row's mean and covariance."""
    offsets = points.T - means[:, :, None]
    distances: Floats = np.sum(offsets * np.linalg.solve(covariances, offsets), axis=1)
    return distances
