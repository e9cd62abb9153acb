"""The work on one image, from its file to its result folder. A run hands this to its workers."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from segment.io.folder import ResultFolder, stamp
from segment.io.suffixes import is_stored_name
from segment.keywords import merge_groups
from segment.options import ImageOptions, OutputOptions, PaletteOptions, RegionOptions, thread_count

# The engine is imported only to process an image, so the process that hands out work stays small.
if TYPE_CHECKING:
    from segment.results.cutout import Cutout
    from segment.results.segmentation import Saver, Segmentation

Report: TypeAlias = dict[str, Any]
"""The report on one image: what --json prints, apart from the input's name."""

EDITED = {"edited": True}
"""What a result's settings gain when it is changed by hand in a window."""


class Destination(NamedTuple):
    """Where one result goes: its folder, the files wanted, and perhaps a window."""

    folder: ResultFolder
    outputs: Any  # `OutputOptions`, or `CutOutputs` for a cut-out
    settings: dict[str, Any]  # To record in the manifest
    window_title: str | None  # None for no window
    saver: Saver | None = None  # Saves another fit that is made in the window


class SavedResult(NamedTuple):
    """The report on a result whose files are written."""

    report: Report
    open_window: Callable[[], None] | None = None  # To call once the report is printed


class Method(NamedTuple):
    """A segmentation method that a command can run. Its module is imported on first use."""

    function: str  # As module:name. It is called with the pixels and the options.
    folder_suffix: str  # Added to the names of its result folders
    save: Callable[[Any, Destination], SavedResult]  # It is called with the function's result.
    takes_chunks: bool = False

    @property
    def is_loaded(self) -> bool:
        return self.function.partition(":")[0] in sys.modules

    def load(self) -> Callable[..., object]:
        function: Callable[..., object] = resolve_name(self.function)
        return function


def _save_labels(result: Segmentation, destination: Destination) -> SavedResult:
    """Save a segmentation. Its window opens afterwards, so the files are there without one."""
    from segment.results.segmentation import save_result, show_result

    if destination.outputs.merge:
        result = result.merge(merge_groups(destination.outputs.merge))
    report = save_result(result, destination.folder, destination.outputs, destination.settings)
    if destination.window_title is None:
        return SavedResult(report)
    _, outputs, _, title, saver = destination
    return SavedResult(report, partial(show_result, result, title or "", outputs, saver))


def _save_cutout(first: Cutout, destination: Destination) -> SavedResult:
    """Save a cut-out. The user edits it in its window, so any window opens first."""
    from segment.results.cutout import save_cutout

    def save(cutout: Cutout) -> Report:
        edits = {} if cutout is first else EDITED
        return save_cutout(
            cutout, destination.folder, destination.outputs, destination.settings | edits
        )

    last = first if destination.window_title is None else first.show(destination.window_title, save)
    return SavedResult(save(last))


KMEANS = Method("segment.api.image:cluster_image", "", _save_labels, takes_chunks=True)
REGIONS = Method("segment.api.regions:split_image", "-regions", _save_labels)
PALETTE = Method("segment.api.palettes:palette_of", "-palette", _save_labels)
CUT = Method("segment.api.cutout:cut_image", "-cut", _save_cutout)


if TYPE_CHECKING:
    from segment.cutout.hints import CutOptions, CutOutputs
    from segment.results.clustering import Model


@dataclass(frozen=True)
class ImageTask:
    """What to do with each image of a run. It is pickled and sent to the workers."""

    method: Method
    options: ImageOptions | RegionOptions | PaletteOptions | CutOptions
    outputs: OutputOptions | CutOutputs
    model: Model | None = None
    resume: bool = False
    joined: tuple[Path, ...] = ()  # Files that are one image, for which the first one stands
    edited: frozenset[Path] = frozenset()  # The inputs that were finished in this run's window

    @property
    def picture(self) -> str | None:
        """The file of each result that a run on many inputs gathers, if there is one."""
        if not isinstance(self.outputs, OutputOptions):
            return "cutout.png"
        if not self.outputs.overlay:
            return None
        is_selection = self.outputs.select and not self.outputs.objects
        return "selection-overlay.png" if is_selection else "overlay.png"

    @property
    def option_files(self) -> dict[str, Path]:
        """The files that the options name, by option: the mask and the marks, if given."""
        named = {name: getattr(self.options, name, None) for name in ("mask", "marks")}
        return {name: Path(path) for name, path in named.items() if path is not None}

    @property
    def is_semantic(self) -> bool:
        """Whether the options or the model need the pretrained network."""
        groups = self.model.space.groups if self.model else ()
        is_asked: bool = getattr(self.options, "semantic", False)
        return is_asked or any(group.option == "semantic" for group in groups)

    def settings(self) -> dict[str, Any]:
        """Return everything that the output depends on, in the form that a manifest stores."""
        settings = {
            field.name: getattr(group, field.name)
            for group in (self.options, self.outputs)
            for field in fields(group)
            if field.name != "threads"
        }
        for name, path in self.option_files.items():
            settings[name] = [path.name, *stamp(path)]
        if self.joined:
            settings["joined"] = [[path.name, *stamp(path)] for path in self.joined]
        if self.model:
            import hashlib

            from segment.model.file import to_json

            settings["model"] = hashlib.sha256(to_json(self.model).encode()).hexdigest()
        return dict(json.loads(json.dumps(settings)))

    def segment(self, path: Path, has_window: bool = False) -> object:
        """Read the image at `path`, and return the method's result for it."""
        from segment.image.chunks import image_of

        options, threads = self.options, thread_count(self.options.threads)
        source = self.joined if path.absolute() in self.joined else path
        read = partial(image_of, source, threads=threads, whole_for=self._whole_for(has_window))
        if self.model:
            from segment.results.clustering import apply_model, reading_for

            image = read(reading_for(self.model, options))
            return apply_model(self.model, image, options.min_size, threads)
        if self.method.is_loaded or is_stored_name(path):  # Ctrl-C could not end another thread.
            return self.method.load()(read(options), options)
        # Decoding hardly needs the GIL, so the engine is imported meanwhile.
        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(copy_context().run, read, options)
            import_module("llvmlite.binding")
            function = self.method.load()
        return function(reading.result(), options)

    def _whole_for(self, has_window: bool) -> str | None:
        """Return the command or flag that needs the whole image in memory, if any does."""
        if not (self.method.takes_chunks and isinstance(self.outputs, OutputOptions)):
            return f"segment {self.method.folder_suffix.lstrip('-')}"
        is_given = {
            "show": has_window,
            "min_size": self.options.min_size > 1,
            "marks": "marks" in self.option_files,
        }
        name = next(filter(is_given.get, is_given), self.outputs.needing_whole_image)
        return name and f"--{name.replace('_', '-')}"

    def process(self, source: Path, folder: Path) -> Report:
        """Fill `folder` from `source` and return the report. With `resume`, skip finished work."""
        results, settings = ResultFolder(folder, source), self.settings()
        report = (self.resume or source in self.edited) and (
            results.finished_report(settings) or results.finished_report(settings | EDITED)
        )
        return report or self.save(source, folder).report

    def save(
        self,
        source: Path,
        folder: Path,
        window_title: str | None = None,
        on_refit_saved: Callable[[ImageTask, Report], None] = lambda task, report: None,
    ) -> SavedResult:
        """Segment `source` and write the result into `folder`, whatever is there already.

        If a window saves another fit, `on_refit_saved` gets the task that would make it again.
        """
        # The input and the mask are stamped before they are read, as they may change during a fit.
        results, settings = ResultFolder(folder, source), self.settings()

        def save_refit(result: Segmentation, options: ImageOptions, view: str) -> None:
            assert isinstance(self.outputs, OutputOptions)
            task = replace(self, options=options, outputs=replace(self.outputs, view=view))
            stamps = {name: settings[name] for name in self.option_files}
            destination = Destination(results, task.outputs, task.settings() | stamps, None)
            on_refit_saved(task, self.method.save(result, destination).report)

        destination = Destination(results, self.outputs, settings, window_title, save_refit)
        return self.method.save(self.segment(source, window_title is not None), destination)
