"""Marking the functions that kernels may call."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

HELPERS: set[Callable[..., Any]] = set()


def inline(function: Function) -> Function:
    """Let kernels call `function`, at no cost for the call."""
    HELPERS.add(function)
    return function
