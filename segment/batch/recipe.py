"""One image from file to result folder: the task that a run hands to its executor."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from segment.fields import merge_groups
from segment.io.folder import ResultFolder, stamp
from segment.options import ImageOptions, OutputOptions, RegionOptions, thread_count

# The engine loads only when an image is processed, so a process that just hands out work is light.
if TYPE_CHECKING:
    from segment.data.pixels import Pixels
    from segment.methods.cut.options import CutOptions
    from segment.methods.cut.result import Cutout
    from segment.model.model import Model
    from segment.result.segmentation import Segmentation


class Method(NamedTuple):
    function: str  # As module:name. It takes the pixels and the options.
    ending: str  # Of the names of its result folders
    saver: str = "segment.result.files:save_result"  # It fills a folder, and gives the report.

    @property
    def is_loaded(self) -> bool:
        return self.function.partition(":")[0] in sys.modules

    def load(self) -> Callable[[Pixels, Any], Segmentation | Cutout]:
        function: Callable[[Pixels, Any], Segmentation | Cutout] = resolve_name(self.function)
        return function


KMEANS = Method("segment.methods.image:cluster_image", "")
REGIONS = Method("segment.methods.regions.api:split_image", "-regions")
CUT = Method("segment.methods.cut.api:cut_image", "-cut", "segment.methods.cut.result:save_cutout")


@dataclass(frozen=True)
class Recipe:
    """What to do with every image of a run."""

    method: Method
    options: ImageOptions | RegionOptions | CutOptions
    outputs: OutputOptions
    model: Model | None = None
    resume: bool = False

    @property
    def option_files(self) -> dict[str, Path]:
        """The options that name a file to read, which not every method has."""
        named = {name: getattr(self.options, name, None) for name in ("mask", "marks")}
        return {name: Path(path) for name, path in named.items() if path is not None}

    def settings(self) -> dict[str, Any]:
        """All that the files depend on, as it reads back from a manifest."""
        settings = {
            field.name: getattr(group, field.name)
            for group in (self.options, self.outputs)
            for field in fields(group)
            if field.name != "threads"
        }
        for name, path in self.option_files.items():
            settings[name] = [path.name, *stamp(path)]
        if self.model:
            import hashlib

            from segment.model.file import to_json

            settings["model"] = hashlib.sha256(to_json(self.model).encode()).hexdigest()
        return dict(json.loads(json.dumps(settings)))

    def segment(self, path: Path) -> Segmentation | Cutout:
        from segment.data.loading import load_pixels

        options, threads = self.options, thread_count(self.options.threads)
        if self.model:
            from segment.model.model import apply_model, reading_for

            pixels = load_pixels(path, reading_for(self.model, options), threads)
            return apply_model(self.model, pixels, options.min_size, threads)
        if self.method.is_loaded:
            return self.method.load()(load_pixels(path, options, threads), options)
        # Decoding hardly needs the GIL, so the engine is imported meanwhile.
        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(copy_context().run, load_pixels, path, options, threads)
            import_module("llvmlite.binding")
            function = self.method.load()
        return function(reading.result(), options)

    def process(self, source: Path, folder: Path) -> dict[str, Any]:
        """Fill `folder` from `source`, and give the report."""
        report = self.resume and ResultFolder(folder, source).finished_report(self.settings())
        return report or self.fill(source, folder)[0]

    def fill(self, source: Path, folder: Path) -> tuple[dict[str, Any], Segmentation | Cutout]:
        """Do the work in any case, and give the report and the result."""
        # The input and the mask are stamped before they are read, as they may change during a fit.
        results, settings = ResultFolder(folder, source), self.settings()
        result = self.segment(source)
        if self.outputs.merge:
            result = cast("Segmentation", result).merge(merge_groups(self.outputs.merge))
        save = resolve_name(self.method.saver)
        return save(result, results, self.outputs, settings), result

    def edit(self, source: Path, folder: Path) -> dict[str, Any]:
        """Let the user change a cut-out in its window, which saves on demand and when it closes."""
        results, settings = ResultFolder(folder, source), self.settings()
        first = cast("Cutout", self.segment(source))

        def save(cutout: Cutout) -> dict[str, Any]:
            made_by = settings if cutout is first else settings | {"edited": True}
            return dict(resolve_name(self.method.saver)(cutout, results, self.outputs, made_by))

        return save(first.show(source.name, save))
