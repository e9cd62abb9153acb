"""Writes reference.md from the docstrings: python docs/write_reference.py"""

import inspect
import re
from pathlib import Path

import segment
from segment import estimators, matlab

FUNCTIONS = "segment_image cut_out palette segment_regions superpixels fit_images load_model kmeans"
INTRODUCTION = """# Reference

This page is made from the docstrings, which `help()` shows too. A keyword is described where it
first appears, and listed after that. [The library](library.md) is the guide.
"""


def public_objects():
    first = FUNCTIONS.split()
    for name in first + sorted(set(segment.__all__) - {*first, "__version__"}, key=str.swapcase):
        yield name, getattr(segment, name)
    for module in estimators, matlab:
        for name, value in vars(module).items():
            if name[0] != "_" and getattr(value, "__module__", "") == module.__name__:
                yield f"{module.__name__.removeprefix('segment.')}.{name}", value


def members(cls):
    """Those that the class itself documents."""
    for name, value in vars(cls).items():
        function = getattr(value, "fget", None) or getattr(value, "func", value)
        if name[0] != "_" and inspect.isfunction(function) and function.__doc__:
            yield name, function, function is value


def call_of(name, function):
    """With the arguments that go by position."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    listed = [
        "*" * (p.kind is p.VAR_POSITIONAL) + p.name for p in parameters if p.kind < p.KEYWORD_ONLY
    ]
    return f"{name}({', '.join(listed + ['...'] * (len(listed) < len(parameters)))})"


def entries(section):
    for head, body in re.findall(r"^(\S.*)\n((?: +.*\n)*)", section + "\n", re.MULTILINE):
        name, _, kind = head.partition(" : ")
        yield name, kind, " ".join(body.split())


def described(value, seen):
    summary, *parts = re.split(r"\n\n(\w+)\n-+\n", inspect.cleandoc(value.__doc__))
    yield summary
    for title, section in zip(parts[::2], parts[1::2], strict=True):
        if title == "Returns":
            yield " ".join(f"Gives `{name}`. {text}".strip() for name, _, text in entries(section))
        elif title in ("Parameters", "Attributes"):
            yield from tabled(title, list(entries(section)), seen)


def tabled(title, rows, seen):
    if new := [row for row in rows if row not in seen]:
        lines = [f"| `{name}` | {kind} | {text} |" for name, kind, text in new]
        yield "\n".join([f"| {title} | Type | Meaning |", "|---|---|---|", *lines])
    if repeated := [f"`{row[0]}`" for row in rows if row in seen]:
        yield f"As above: {', '.join(repeated)}."
    seen.update(rows)


def page():
    parts, seen = [], set()
    for name, value in public_objects():
        is_class = inspect.isclass(value)
        parts += [f"## `{name if is_class else call_of(name, value)}`", *described(value, seen)]
        for member, function, is_method in members(value) if is_class else ():
            parts.append(f"### `{call_of(member, function) if is_method else member}`")
            parts += described(function, seen)
    return INTRODUCTION + "\n" + "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), "utf-8")
