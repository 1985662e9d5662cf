"""gapfit fit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from gapfit.cli.measures import show_measures
from gapfit.cli.options import (
    Column,
    Columns,
    Json,
    Output,
    Reading,
    Report,
    Streaming,
    Use,
    as_input,
)
from gapfit.cli.printing import progress_bar, say, say_all, say_json, say_table
from gapfit.errors import counted, figure

if TYPE_CHECKING:
    from gapfit.outages.calibration import OutageCalibration
    from gapfit.predict.comparison import Comparison

_WORST_SHOWN = 5  # Outages. The JSON has all.
_STAGE_SHARES = {  # Of the time, roughly as on real tables.
    "Tuning the learners": 4,
    "Comparing strategies": 19,
    "Fitting the folds": 1,
    "Preparing for outages": 44,
    "Rehearsing outages": 24,
    "Fitting the choice": 8,
}


def fit(
    data: Path,
    /,
    *,
    target: Annotated[str, Parameter(metavar="COL")],
    output: Output,
    strategy: Literal["auto", "mean", "learn", "mark", "pattern", "native", "multiple"] = "auto",
    effort: Literal["quick", "normal", "thorough"] = "normal",
    task: Literal["classification", "regression"] | None = None,
    drop: Columns = (),
    use: Use = (),
    group: Column = None,
    time: Column = None,
    report: Report = None,
    json: Json = False,
    reading: Reading = Reading(),
    streaming: Streaming = Streaming(),
) -> None:
    """Compare the ways to handle a table's gaps, and save the best model.

    Parameters
    ----------
    data
        A CSV, TSV, Parquet or xlsx file, or a Parquet folder.
    target
        The column to predict.
    output
        The model file to write, such as model.gapfit.
    strategy
        How to handle missing numbers. auto blends the best.
    effort
        How much to spend on tuning, comparing and preparing for outages.
    task
        Whether the target is classes or a number. The default is judged from its values.
    drop
        A column to leave out. May be repeated.
    group
        A column whose rows with one value are held out together, such as a patient's id.
    time
        A column of dates or numbers. Models are tested on later rows than they were trained on.
    """
    from gapfit.jobs.fit import fit_file, in_words
    from gapfit.jobs.measures import input_sentences

    with progress_bar(_STAGE_SHARES):
        summary, model = fit_file(
            as_input(data, reading, streaming),
            output,
            target,
            strategy=strategy,
            effort=effort,
            task=task,
            drop=drop,
            use=use,
            group=group,
            time=time,
            report=report,
        )
    if json:
        say_json(summary)
        return
    say_all(*summary.sentences(), *input_sentences(model, bool(time), bool(group)))
    if model.comparison_:
        _show(model.comparison_)
    say("Chose this blend:" if len(summary.blend) > 1 else "Chose:")
    say_all(*(f"  {member.weight:4.0%}  {in_words(member)}" for member in summary.blend))
    if model.calibration_:
        _show_outages(model.calibration_)
    show_measures(model)
    say(f"Saved the model to {output}.")


def _show(comparison: "Comparison") -> None:
    say()
    folds = counted(comparison.folds, "fold")
    say(f"{comparison.metric.capitalize()} in {folds} of {comparison.rows:,} rows:")
    say_table(
        ["strategy", "learner", "loss", "std error", "complete", "incomplete", "seconds", "tied"],
        (
            [
                score.strategy,
                score.learner,
                figure(score.loss),
                figure(score.std_error, 2),
                figure(score.loss_complete),
                figure(score.loss_incomplete),
                f"{score.seconds:.1f}",
                "best" if score is comparison.scores[0] else "yes" if score.tied else "no",
            ]
            for score in comparison.scores
        ),
        alignment="<<>>>>>>",
    )


def _show_outages(calibration: "OutageCalibration") -> None:
    from gapfit.learners.metrics import readable

    metric, intact = readable(calibration.expected_loss.metric, calibration.expected_loss.intact)
    say()
    say(f"The worst outages, rehearsed on held-out rows. Intact, the {metric} is {figure(intact)}:")
    rows = ([o.lost, figure(o.loss), f"{o.ratio:.2f}"] for o in calibration.worst[:_WORST_SHOWN])
    say_table(["lost", metric, "ratio"], rows, alignment="<>>")
