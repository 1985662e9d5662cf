"""The command line. Even the parser is imported late, so that the overview appears at once."""

import atexit
import gc
import sys
from collections.abc import Sequence

from gapfit import __version__

ABOUT = "Keeps models working when inputs go missing."
COMMANDS = {
    "profile": "Say where a table's gaps are, and what they go with.",
    "fit": "Compare the ways to handle gaps, and save the best model.",
    "predict": "Predict for each row of a table, gaps and all.",
    "fill": "Fill a table's gaps.",
    "analyse": "Fit a regression to a table with gaps, by multiple imputation.",
    "pca": "Model normal operation, or whole batches, by PCA.",
    "pls": "Model targets from sensors by PLS.",
    "monitor": "Judge each row of readings, allowing for lost sensors.",
    "ampute": "Hide some of a table's values on purpose.",
    "precompile": "Compile the numerical code now, as when building an image.",
}
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # Python's default is 700 or 2,000. These are a few MB.


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one sentence and exit code 2."""
    if arguments is None:
        _spare_the_collector()
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if arguments in ([], ["--help"], ["-h"]):
        commands = "".join(f"  {name:12}{about}\n" for name, about in COMMANDS.items())
        more = "gapfit COMMAND --help gives its options, and gapfit --version the version."
        sys.stdout.write(f"Usage: gapfit COMMAND\n\n{ABOUT}\n\nCommands:\n{commands}\n{more}\n")
    elif arguments == ["--version"]:
        sys.stdout.write(f"{__version__}\n")
    else:
        from gapfit.cli.app import run

        run(arguments)


def _spare_the_collector() -> None:
    """The libraries' objects live to the end, yet searching them took a fifth of a short run."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
