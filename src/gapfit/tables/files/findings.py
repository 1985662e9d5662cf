"""What reading a file has turned up."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from gapfit.errors import GapfitError, counted, warn


@dataclass(frozen=True)
class Doubt:
    """Something in `columns` that can be read in two ways. If `grave`, no model may use them."""

    columns: tuple[str, ...]
    message: str
    grave: bool = True


@dataclass
class Findings:
    """`gaps` counts the cells of each token that was taken as a gap without being declared."""

    gaps: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)

    def report(
        self, where: object, used: Collection[str] | None = None, strict: bool = False
    ) -> None:
        """Warn of all that concerns the `used` columns. If `strict`, stop at a grave doubt."""
        doubts = [d for d in self.doubts if used is None or any(c in used for c in d.columns)]
        if strict and (grave := [doubt for doubt in doubts if doubt.grave]):
            raise GapfitError(grave[0].message)
        if counts := [f"{t[:60]!r} ({counted(n, 'cell')})" for t, n in self.gaps.most_common()]:
            warn(f"Read as gaps in {where}: {', '.join(counts)}.")
        for message in (*self.notes, *(doubt.message for doubt in doubts)):
            warn(message)
