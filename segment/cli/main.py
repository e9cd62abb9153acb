"""The entry point. It picks the command, and turns a failure into one line and an exit status.

All that is slow to import is imported within functions, where Ctrl-C is already handled.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

_COMMANDS = {  # Each is imported when it is run.
    "compile": "segment.cli.commands:compile_kernels",
    "cut": "segment.cli.cut:cut",
    "fit": "segment.cli.commands:fit",
    "palette": "segment.cli.commands:palette",
    "regions": "segment.cli.commands:regions",
    "table": "segment.cli.table:table",
}
_FAILED, _WRONG_USAGE, _INTERRUPTED = 1, 2, 130
_INTERRUPTION = "interrupted; no file is half-written"
_interrupts: list[int] = []  # The signals that `run` has received


def main(arguments: Sequence[str]) -> int:
    """Run the command that `arguments` name, and return its exit status."""
    from pkgutil import resolve_name

    import click

    from segment.cli.commands import images
    from segment.cli.console import Console
    from segment.cli.flags import flag_of
    from segment.errors import OptionError
    from segment.notices import listening
    from segment.tasks import as_failure

    if sys.platform == "win32":  # Windows shells leave wildcards to the program.
        arguments = [name for argument in arguments for name in _expanded(argument)]
    command, name = images, "segment"
    if arguments and arguments[0] in _COMMANDS:
        command = resolve_name(_COMMANDS[arguments[0]])
        name, arguments = f"segment {arguments[0]}", arguments[1:]
    console = Console()
    try:
        if command is images:
            _refuse_misspelt_command(arguments[:1])
        with (
            listening(console.listener),
            command.make_context(name, [*arguments], obj=console) as context,
        ):
            if command is images:  # Options may have come first.
                _refuse_misspelt_command(context.params["inputs"][:1])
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
    except (Exception, KeyboardInterrupt) as error:
        # A compiled module that is interrupted as it loads raises an ImportError instead.
        if isinstance(error, KeyboardInterrupt) or _interrupts:
            problem, status = _INTERRUPTION, _INTERRUPTED
        else:
            problem, status = str(as_failure(error)), _FAILED
    finally:
        console.close()
    console.error(problem)
    return status


def _expanded(argument: str) -> list[str]:
    """Return the files that match a wildcard pattern, or else the argument itself.

    Only * and ? are wildcards, because names on Windows often have brackets.
    """
    import glob

    is_pattern = "*" in argument or "?" in argument
    matches = glob.glob(argument.replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
    return sorted(matches) or [argument]


def _refuse_misspelt_command(words: Sequence[object]) -> None:
    """Raise a usage error if a word names no file but resembles a command."""
    for word in map(str, words):
        if word.isalpha() and not os.path.lexists(word):
            from difflib import get_close_matches

            import click

            for meant in get_close_matches(word.lower(), _COMMANDS, 1):
                raise click.UsageError(
                    f"There is no file {word!r}. Did you mean to start with 'segment {meant}'?"
                )


def run() -> None:
    """Run the `segment` program on `sys.argv`, and exit."""
    # Nothing here multiplies large matrices, and starting BLAS threads only delays the imports.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so collecting them is wasted.
    gc.set_threshold(200_000)
    sys.setswitchinterval(2e-4)  # Imports then do not hold up the thread that decodes the photo.
    finished: list[int] = []
    atexit.register(_exit_at_once, finished)  # The first to be registered runs last.
    try:
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # As it is for a background job
            signal.signal(signal.SIGINT, _interrupt)
        from segment.cli.console import configure_encoding

        configure_encoding()
        status = main(sys.argv[1:])
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except (Exception, KeyboardInterrupt):
        if not _interrupts:
            raise
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print(f"segment: error: {_INTERRUPTION}", file=sys.stderr)
        status = _INTERRUPTED
    finished.append(status)
    sys.exit(status)


def _interrupt(number: int, _: object) -> None:
    _interrupts.append(number)
    raise KeyboardInterrupt


def _exit_at_once(finished: list[int]) -> None:
    """Exit without freeing the modules, which would take as long as fitting a small photo."""
    with suppress(OSError, AttributeError):  # A stream may be closed, or absent.
        for status in finished:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
