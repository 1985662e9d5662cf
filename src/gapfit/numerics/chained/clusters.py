"""Random effects of clusters: an intercept for each or, with repeated measures, one an occasion.

Each `redraw` is a Gibbs sweep over the slopes, the covariance and the effects, given the residuals
of the `rows` that have a value. The effects then serve as offsets in a regression of single rows.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import invwishart

from gapfit.numerics.arrays import Floats, Indices, draw_categories

_RATIOS = np.geomspace(1e-4, 1e4, 400)  # Of the variance between clusters to that within them.
_COVARIANCE_STEPS = 4  # Of data augmentation. They are cheap beside the rest of a sweep.
_LEFT_TO_ROWS = 0.95  # Of the covariance's least eigenvalue. The effects need what remains.


def are_occasions(clusters: Indices, codes: Indices) -> bool:
    """Whether the clusters share most of these values, as visits, and none has one twice.

    >>> are_occasions(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 0]))
    True
    """
    is_full = 2 * len(codes) > len(np.unique(clusters)) * len(np.unique(codes))
    return is_full and len(np.unique(np.column_stack([clusters, codes]), axis=0)) == len(codes)


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's cluster, numbered from 0, and its `occasions` if it is a repeated measure."""

    codes: Indices
    occasions: Indices | None = None

    @classmethod
    def of(cls, units: Floats) -> "Clusters":
        """A row whose unit is NaN is a cluster of its own."""
        return cls(np.unique(units, return_inverse=True, equal_nan=False)[1])

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    @cached_property
    def first_rows(self) -> Indices:
        return np.unique(self.codes, return_index=True)[1]

    def sums(self, values: Floats) -> Floats:
        """Over the last axis: from (..., rows) to (..., clusters)."""
        return np.asarray((self._members @ values.T).T)

    @cached_property
    def _members(self) -> csr_array:
        rows = np.arange(len(self.codes))
        return csr_array((np.ones(len(rows)), (self.codes, rows)), (len(self.sizes), len(rows)))


def ratio_likelihood(residuals: Floats, codes: Indices) -> tuple[Floats, Floats, Floats]:
    """A grid of variance ratios, their log likelihoods, and the sums of squares under each."""
    counts = np.bincount(codes)
    sizes, which = np.unique(counts[counts > 0], return_inverse=True)
    between = np.bincount(which, np.bincount(codes, residuals)[counts > 0] ** 2) / sizes
    inflation = 1 + _RATIOS[:, None] * sizes
    squares = max(residuals @ residuals - between.sum(), 0) + (1 / inflation) @ between + 1e-300
    logs = -(len(residuals) * np.log(squares) + np.log(inflation) @ np.bincount(which)) / 2
    return _RATIOS, logs, squares


@dataclass(frozen=True, eq=False)
class RandomIntercepts:
    """`ratio` is their variance over that of the rows. `offsets` has an entry for every row."""

    clusters: Clusters
    ratio: float = 0.3
    offsets: Floats = field(default_factory=lambda: np.zeros(0))

    def redraw(
        self, design: Floats, y: Floats, rows: Indices, penalties: Floats, rng: np.random.Generator
    ) -> "RandomIntercepts":
        codes, count = self.clusters.codes[rows], len(self.clusters.sizes)
        both = np.vstack([design, np.ones(len(y)), y - y.mean()])
        sums, sizes = Clusters(codes).sums(both), np.bincount(codes, minlength=count)
        shares = self.ratio / (1 + self.ratio * sizes[: sums.shape[1]])
        gram = both @ both.T - (sums * shares) @ sums.T
        residuals = both[-1] - _drawn_slopes(gram, len(y), penalties, rng) @ both[:-1]
        ratios, logs, squares = ratio_likelihood(residuals, codes)
        # A half-Cauchy prior on the ratio of deviations, which the grid takes in equal logs.
        chances = np.exp(logs - logs.max()) * np.sqrt(ratios) / (1 + ratios)
        (k,) = draw_categories(chances[None], rng.random())
        variances = ratios[k] / (1 + ratios[k] * sizes)
        noise = np.sqrt(variances * squares[k] / rng.chisquare(len(y))) * rng.standard_normal(count)
        effects = variances * np.bincount(codes, residuals, count) + noise
        return RandomIntercepts(self.clusters, ratios[k], effects[self.clusters.codes])


@dataclass(frozen=True, eq=False)
class RepeatedMeasures:
    """An unstructured `covariance` of the occasions, but for a factor, as in an MMRM."""

    clusters: Clusters
    covariance: Floats | None = None
    offsets: Floats = field(default_factory=lambda: np.zeros(0))

    def redraw(
        self, design: Floats, y: Floats, rows: Indices, penalties: Floats, rng: np.random.Generator
    ) -> "RepeatedMeasures":
        codes, occasions = self.clusters.codes, self.clusters.occasions
        assert occasions is not None
        shape = count, width = len(self.clusters.sizes), int(occasions.max()) + 1
        is_seen, both = np.zeros(shape, bool), np.zeros((*shape, len(design) + 2))
        is_seen[cells := (codes[rows], occasions[rows])] = True
        both[cells] = np.vstack([design, np.ones(len(y)), y - y.mean()]).T
        patterns, which = np.unique(is_seen, axis=0, return_inverse=True)
        pairs, identity = patterns[:, :, None] & patterns[:, None], np.eye(width)

        def precisions(covariance: Floats) -> Floats:
            """For each cluster, of its observed occasions, with zeros elsewhere."""
            return np.asarray((np.linalg.inv(np.where(pairs, covariance, identity)) * pairs)[which])

        def conditional(prior: Floats, noise: float) -> Floats:
            """Effects of this covariance, given the residuals, by conditioning on a prior draw."""
            effects = rng.standard_normal(shape) @ np.linalg.cholesky(prior).T
            errors = residuals - effects - np.sqrt(noise) * rng.standard_normal(shape)
            weighted = precisions(prior + noise * identity) @ errors[..., None]
            return np.asarray(effects + weighted[..., 0] @ prior)

        covariance = (identity + 1) / 2 if self.covariance is None else self.covariance
        weighted = precisions(covariance / np.trace(covariance) * width) @ both
        gram = both.reshape(count * width, -1).T @ weighted.reshape(count * width, -1)
        residuals = both[..., -1] - both[..., :-1] @ _drawn_slopes(gram, len(y), penalties, rng)
        variance = np.mean(residuals[is_seen] ** 2) + 1e-300
        covariance = covariance * (variance if self.covariance is None else 1)
        for _ in range(_COVARIANCE_STEPS):
            whole = conditional(covariance, 0)
            scatter = whole.T @ whole + 0.1 * variance * identity
            covariance = invwishart.rvs(count + 1, scatter, random_state=rng)
        noise = _LEFT_TO_ROWS * np.linalg.eigvalsh(covariance)[0]
        effects = conditional(covariance - noise * identity, noise)
        return RepeatedMeasures(self.clusters, covariance, effects[codes, occasions])


def _drawn_slopes(gram: Floats, rows: int, penalties: Floats, rng: np.random.Generator) -> Floats:
    """From their posterior, given the weighted products of the design, a 1 and the response."""
    lower = np.linalg.cholesky(gram[:-1, :-1] + np.diag(np.append(penalties, 1e-6)))
    half = np.linalg.solve(lower, gram[:-1, -1])
    variance = max(gram[-1, -1] - half @ half, 0) / rng.chisquare(max(rows - len(half), 1))
    return np.linalg.solve(lower.T, half + np.sqrt(variance) * rng.standard_normal(len(half)))
