"""The entry point: picks the command, and turns failures into one line and an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name

import click

from segment.cli.console import Console
from segment.cli.flags import flag_of
from segment.cli.images import images
from segment.errors import OptionError, SegmentError
from segment.notices import listening

_COMMANDS = {  # Only the one that runs is imported.
    "compile": "segment.cli.compile:compile_kernels",
    "fit": "segment.cli.fit:fit",
    "regions": "segment.cli.images:regions",
    "table": "segment.cli.table:table",
}
_FAILED, _WRONG_USAGE, _INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str]) -> int:
    command, name = images, "segment"
    if arguments and arguments[0] in _COMMANDS:
        command = resolve_name(_COMMANDS[arguments[0]])
        name, arguments = f"segment {arguments[0]}", arguments[1:]
    console = Console()
    try:
        with (
            listening(console.listener),
            command.make_context(name, [*arguments], obj=console) as context,
        ):
            return int(command.invoke(context))
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return _WRONG_USAGE
    except click.UsageError as error:
        problem, status = f"{error.format_message()} See {name} --help.", _WRONG_USAGE
    except OptionError as error:
        problem, status = f"{flag_of(error.option)} {error.problem}", _WRONG_USAGE
    except SegmentError as error:
        problem, status = str(error), _FAILED
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except OSError as error:
        problem, status = str(error), _FAILED
    except MemoryError:
        problem, status = "not enough memory; try a smaller input", _FAILED
    except KeyboardInterrupt:
        problem, status = "interrupted; no file is half-written", _INTERRUPTED
    finally:
        console.close()
    console.error(problem)
    return status


def run() -> None:
    # Nothing here multiplies large matrices, and starting BLAS threads only delays the imports.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so collecting them is wasted.
    gc.set_threshold(200_000)
    sys.setswitchinterval(2e-4)  # So that the thread that decodes a photo is not held up by them.
    finished: list[int] = []
    atexit.register(_exit_at_once, finished)  # The first to be registered runs last.
    finished.append(main(sys.argv[1:]))
    sys.exit(finished[0])


def _exit_at_once(finished: list[int]) -> None:
    """Freeing every module would take as long as fitting a small photo."""
    with suppress(OSError, AttributeError):  # A stream may be closed, or absent.
        for status in finished:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
