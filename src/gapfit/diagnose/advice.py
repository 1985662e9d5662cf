"""From the findings to a verdict and a recommendation."""

from collections.abc import Sequence

from gapfit.diagnose.findings import Finding
from gapfit.diagnose.little import McarTest
from gapfit.errors import listed

CAVEAT = (
    "No test on the observed values can rule out that a value is missing because of what it is "
    "(MNAR), as when high earners decline to give their income. Ask whoever collected the data."
)
_UNLIKELY = 0.01


def verdict(findings: Sequence[Finding], test: McarTest | None) -> str:
    result = "Little's test needs more numbers than this table has."
    if test is not None:
        p = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.2g}"
        result = f"Little's test, which sees only the columns of numbers, gives {p}."
    if any(finding.kind in ("cause", "target") for finding in findings):
        return f"The gaps are not pure accidents: they go with other values (not MCAR). {result}"
    if test is not None and test.p_value < _UNLIKELY:
        return f"Rows with gaps may differ from the rest, though no one column stands out. {result}"
    return f"No value was found that the gaps go with, so they may be accidents (MCAR). {result}"


def recommendation(findings: Sequence[Finding], target: str | None, empty: Sequence[str]) -> str:
    def columns(kind: str) -> list[str]:
        return [finding.column for finding in findings if finding.kind == kind]

    steps = []
    if telling := columns("target"):
        steps.append(
            f"Do not fill {listed(telling, 3)} before predicting {target}, since the gap itself is "
            "a clue: `gapfit fit` uses it."
        )
    elif target is not None:
        steps.append(
            f"To predict {target}, run `gapfit fit`, which finds the best way with these gaps."
        )
    if columns("cause") or telling:
        steps.append("Do not drop the incomplete rows, which can bias the results.")
    by_time = " --ordered" if columns("outages") else ""
    because = ", if the rows are in time order" if by_time else ""
    steps.append(
        f"To complete the table, run `gapfit fill{by_time}`{because}. For statistics with honest "
        "errors, add `--draws 20`."
    )
    if empty:
        steps.append(f"Nothing can fill {listed(empty, 3)}, which is empty throughout.")
    return " ".join(steps)
