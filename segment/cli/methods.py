"""The methods that a command can run, and how each one's result is saved and shown."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from segment.fields import merge_groups
from segment.io.folder import ResultFolder
from segment.options import OutputOptions

# The engine loads only when an image is processed, so a process that just hands out work is light.
if TYPE_CHECKING:
    from segment.results.cutout import Cutout
    from segment.results.segmentation import Segmentation

Report: TypeAlias = dict[str, Any]
"""What --json prints, apart from the input's name."""


class Destination(NamedTuple):
    """Where one result goes: into files, and perhaps a window."""

    folder: ResultFolder
    outputs: OutputOptions
    settings: dict[str, Any]  # For the manifest
    window_title: str | None  # None for no window


class Delivery(NamedTuple):
    report: Report
    open_window: Callable[[], None] | None = None  # To call once the report is printed


class Method(NamedTuple):
    function: str  # As module:name. It takes the pixels and the options.
    ending: str  # Of the names of its result folders
    deliver: Callable[[Any, Destination], Delivery]  # It takes what the function gives.

    @property
    def is_loaded(self) -> bool:
        return self.function.partition(":")[0] in sys.modules

    def load(self) -> Callable[..., object]:
        function: Callable[..., object] = resolve_name(self.function)
        return function


def _deliver_labels(result: Segmentation, destination: Destination) -> Delivery:
    """Their window changes nothing, so the files and the report do not wait for it."""
    from segment.results.files import save_result

    if destination.outputs.merge:
        result = result.merge(merge_groups(destination.outputs.merge))
    report = save_result(result, destination.folder, destination.outputs, destination.settings)
    if destination.window_title is None:
        return Delivery(report)
    return Delivery(report, partial(result.show, destination.window_title))


def _deliver_cutout(first: Cutout, destination: Destination) -> Delivery:
    """The user changes it in its window, which saves on demand and when it closes."""
    from segment.results.cutout import save_cutout

    def save(cutout: Cutout) -> Report:
        edits = {} if cutout is first else {"edited": True}
        return save_cutout(cutout, destination.folder, destination.settings | edits)

    last = first if destination.window_title is None else first.show(destination.window_title, save)
    return Delivery(save(last))


KMEANS = Method("segment.api.image:cluster_image", "", _deliver_labels)
REGIONS = Method("segment.api.regions:split_image", "-regions", _deliver_labels)
CUT = Method("segment.api.cutout:cut_image", "-cut", _deliver_cutout)
