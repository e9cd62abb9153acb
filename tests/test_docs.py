"""The manual's examples run, and print what it says that they print."""

import doctest
import os
import re
import runpy
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
from stand_ins import write_stand_ins

from segment import options
from segment.cutout.hints import CutOptions, CutOutputs
from segment.plot import viewer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
assert len(PAGES) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(run, page, monkeypatch):
    shutil.copytree(ROOT / "sample_images", "sample_images")
    shutil.copytree(ROOT / "docs/pictures", "docs/pictures")
    if page.name in ("recipes.md", "volumes.md"):
        write_stand_ins()
    monkeypatch.setattr(viewer, "show", lambda content, view, *_: viewer.figure_png(content, view))
    text = page.read_text("utf-8")
    for kind, block in re.findall(r"```(console|python)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(block, {})
        for command, printed in re.findall(
            r"^\$ segment (.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE
        ):
            finished = run(*shlex.split(command))
            assert finished.status == 0, finished.err
            assert doctest.OutputChecker().check_output(
                printed or "...", finished.out.replace(os.sep, "/"), doctest.ELLIPSIS
            )
    assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0

    for target, _, anchor in re.findall(r"\]\(([^)#]*)(#([^)]*))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    groups = (
        options.ImageOptions,
        options.RegionOptions,
        options.TableOptions,
        options.OutputOptions,
        CutOptions,
        CutOutputs,
    )
    flags = {
        flag
        for group in groups
        for field in fields(group)
        for flag in field.metadata["flag"].split("/")
    }
    assert [flag for flag in flags if not re.search(rf"[ `]{flag}\b", manual)] == []


def test_the_reference_is_that_of_the_docstrings():
    page = runpy.run_path(str(ROOT / "docs/write_reference.py"))["page"]()
    assert page == (ROOT / "docs/reference.md").read_text("utf-8"), "run docs/write_reference.py"
