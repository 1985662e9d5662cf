"""The command line. Commands import the library late, so that help appears at once."""

import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from gapfit import __version__
from gapfit.cli.ampute import ampute
from gapfit.cli.fill import fill
from gapfit.cli.fit import fit
from gapfit.cli.monitor import monitor
from gapfit.cli.pca import pca
from gapfit.cli.pls import pls
from gapfit.cli.predict import predict
from gapfit.cli.printing import tell
from gapfit.cli.profile import profile
from gapfit.errors import GapfitError, GapfitWarning

app = App(
    name="gapfit",
    help="Keeps models working when inputs go missing.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(profile, sort_key=0)
app.command(fit, sort_key=1)
app.command(predict, sort_key=2)
app.command(fill, sort_key=3)
app.command(pca, sort_key=4)
app.command(pls, sort_key=5)
app.command(monitor, sort_key=6)
app.command(ampute, sort_key=7)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one sentence and exit code 2."""
    # Ended by an exception, a command clears away its unfinished output.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with warnings.catch_warnings():
        warnings.simplefilter("always", GapfitWarning)
        warnings.showwarning = lambda message, *_: tell(f"Warning: {message}")
        try:
            app(arguments, exit_on_error=False, print_error=False)
        except CycloptsError as error:
            _stop(f"{error} See --help.")
        except GapfitError as error:
            _stop(str(error))
        except BrokenPipeError:
            sys.exit(141)
        except OSError as error:
            _stop(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except KeyboardInterrupt:
            sys.exit(130)


def _stop(message: str) -> NoReturn:
    tell(f"Error: {message}")
    sys.exit(2)
