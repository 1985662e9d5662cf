"""The Cholesky factor, its solve and its inverse, for a `Matrix` of `lanes` in compiled code.

Each works on the leading k×k block. The factor's diagonal holds 1 / L_ii, which spares the
substitutions their divisions.
"""

from gapfit.numerics.compiling import inlined
from gapfit.numerics.lanes import Matrix, at_least, load, splat, sqrt, store

LEAST_PIVOT = 1e-13
"""A floor on L_ii² keeps a singular direction from spoiling the others. This is some hundreds of
rounding errors, in a matrix of standardised columns."""


@inlined("contract")
def factorise(a: Matrix, k: int) -> None:
    """Overwrite the lower triangle with its Cholesky factor L."""
    for i in range(k):
        for j in range(i + 1):
            rest = load(a, i, j)
            for m in range(j):
                rest -= load(a, i, m) * load(a, j, m)
            if i == j:
                store(a, i, i, splat(1.0) / sqrt(at_least(rest, splat(LEAST_PIVOT))))
            else:
                store(a, i, j, rest * load(a, j, j))


@inlined("contract")
def substitute(factor: Matrix, k: int, sides: Matrix, row: int) -> None:
    """Overwrite b = sides[row, :k] with (LLᵀ)⁻¹ b."""
    for i in range(k):
        rest = load(sides, row, i)
        for m in range(i):
            rest -= load(factor, i, m) * load(sides, row, m)
        store(sides, row, i, rest * load(factor, i, i))
    for i in range(k - 1, -1, -1):
        rest = load(sides, row, i)
        for m in range(k - 1, i, -1):
            rest -= load(factor, m, i) * load(sides, row, m)
        store(sides, row, i, rest * load(factor, i, i))


@inlined("contract")
def invert(factor: Matrix, k: int, inverse: Matrix) -> None:
    """Write (LLᵀ)⁻¹, from the last row up (Takahashi's recurrence)."""
    for i in range(k - 1, -1, -1):
        diagonal = pivot = load(factor, i, i)
        for j in range(i + 1, k):
            total = splat(0.0)
            for m in range(i + 1, k):
                total -= load(factor, m, i) * load(inverse, j, m)
            total *= pivot
            store(inverse, i, j, total)
            store(inverse, j, i, total)
            diagonal -= load(factor, j, i) * total
        store(inverse, i, i, diagonal * pivot)
