"""The entry point, and how errors end a command."""

import atexit
import gc
import io
import logging
import os
import sys

from ..core.errors import RskgError
from .output import print_note


def main(arguments: list[str] | None = None) -> None:
    # Imports and large graphs make millions of objects that live on; the default would rescan them often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and would walk them all once more on the way out
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("rskg")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    try:
        _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(1)
    except RskgError as error:
        print_note(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        print_note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
        sys.exit(2)


def _run(arguments: list[str]) -> None:
    from .commands import app  # here, so that Ctrl-C during the imports is caught too

    try:
        app(arguments, prog_name="rskg", obj=arguments)
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            # Or Python would try again on the way out, and print a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise
