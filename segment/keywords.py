"""Pointing from a keyword that a function lacks to the one that was meant."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from segment.errors import KeywordError

Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")

_COUNTS = "n_clusters", "n_regions", "n", "K"
# What the command, scikit-learn and scikit-image call the same things
_ALIASES = {
    **dict.fromkeys(("k", "n_segments", *_COUNTS), _COUNTS),
    **dict.fromkeys(("seed", "random_state"), ("rng",)),
    **dict.fromkeys(("n_jobs", "workers"), ("threads",)),
    "range": ("value_range",),
}


def suggesting(function: Callable[Parameters, Value]) -> Callable[Parameters, Value]:
    code = function.__code__
    known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Value:
        for name in keywords:
            if name not in known:
                from difflib import get_close_matches

                meant = [other for other in _ALIASES.get(name, ()) if other in known]
                meant += get_close_matches(name, known, 1, 0.7)
                hint = f"did you mean {meant[0]}=?" if meant else f"see help({function.__name__})"
                raise KeywordError(f"{function.__name__}() has no keyword {name!r}; {hint}")
        return function(*arguments, **keywords)

    return checked
