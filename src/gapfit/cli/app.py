"""Parsing and running a command. Each imports the library late, so that its help is quick."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from gapfit import __version__
from gapfit.cli import ABOUT, COMMANDS
from gapfit.cli.printing import tell
from gapfit.errors import GapfitError, GapfitWarning, as_command

app = App(
    name="gapfit",
    help=ABOUT,
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for name in COMMANDS:
    app.command(f"gapfit.cli.{name}:{name}", name=name)


def run(arguments: Sequence[str]) -> None:
    for stream in (sys.stdout, sys.stderr):  # A pipe may be set to an encoding of few characters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # polars does not read the usual limit on threads, and reads its own when it is imported.
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(threads):
        os.environ.setdefault("POLARS_MAX_THREADS", threads)
    # Ended by an exception, a command clears away its unfinished output.
    if threading.current_thread() is threading.main_thread():
        for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As it is under nohup.
                signal.signal(number, lambda number, _: sys.exit(128 + number))
    with warnings.catch_warnings(), as_command():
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
