"""Writing a palette for other programs: as CSS custom properties, and in GIMP's format."""

import re
from collections.abc import Sequence


def css_text(codes: Sequence[str], names: Sequence[str]) -> str:
    """Return a style sheet with a custom property for each "#rrggbb" code, numbered from 1."""
    lines = [
        f"  --color-{number}: {code}; /* {re.sub('[*<>]', ' ', name)} */"
        for number, (code, name) in enumerate(zip(codes, names, strict=True), 1)
    ]
    return "\n".join([":root {", *lines, "}\n"])


def gpl_text(codes: Sequence[str], names: Sequence[str]) -> str:
    """Return a GIMP palette, which Inkscape and Krita read too."""
    lines = [
        "{:3} {:3} {:3}\t{}".format(*bytes.fromhex(code[1:]), name)
        for code, name in zip(codes, names, strict=True)
    ]
    return "\n".join(["GIMP Palette", "Name: palette", "Columns: 0", "#", *lines, ""])
