"""The entry point: picks the command, and turns failures into one line and an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name

import click

from segment.cli.console import Console, print_any_name
from segment.cli.flags import flag_of
from segment.cli.images import images
from segment.errors import OptionError
from segment.notices import listening
from segment.tasks import as_failure

_COMMANDS = {  # Only the one that runs is imported.
    "compile": "segment.cli.compile:compile_kernels",
    "cut": "segment.cli.cut:cut",
    "fit": "segment.cli.fit:fit",
    "regions": "segment.cli.images:regions",
    "table": "segment.cli.table:table",
}
_FAILED, _WRONG_USAGE, _INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str]) -> int:
    if sys.platform == "win32":  # Its shells leave wildcards to the program.
        arguments = [name for argument in arguments for name in _expanded(argument)]
    command, name = images, "segment"
    if arguments and arguments[0] in _COMMANDS:
        command = resolve_name(_COMMANDS[arguments[0]])
        name, arguments = f"segment {arguments[0]}", arguments[1:]
    console = Console()
    try:
        if command is images:
            _refuse_near_miss(arguments[:1])
        with (
            listening(console.listener),
            command.make_context(name, [*arguments], obj=console) as context,
        ):
            if command is images:  # Options may have come first.
                _refuse_near_miss(context.params["inputs"][:1])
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
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILED
    except Exception as error:
        problem, status = str(as_failure(error)), _FAILED
    except KeyboardInterrupt:
        problem, status = "interrupted; no file is half-written", _INTERRUPTED
    finally:
        console.close()
    console.error(problem)
    return status


def _expanded(argument: str) -> list[str]:
    """Only * and ? are wildcards on Windows, where names often have brackets."""
    import glob

    is_pattern = "*" in argument or "?" in argument
    matches = glob.glob(argument.replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
    return sorted(matches) or [argument]


def _refuse_near_miss(words: Sequence[object]) -> None:
    for word in map(str, words):
        if word.isalpha() and not os.path.lexists(word):
            from difflib import get_close_matches

            for meant in get_close_matches(word.lower(), _COMMANDS, 1):
                raise click.UsageError(
                    f"There is no file {word!r}. Did you mean to start with 'segment {meant}'?"
                )


def run() -> None:
    print_any_name()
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
