"""One image from file to result folder: the task that a run hands to its executor."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, fields
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segment.options import ImageOptions, OutputOptions, RegionOptions, thread_count
from segment.output.folder import ResultFolder, stamp

# The engine loads only when an image is processed, so a process that just hands out work is light.
if TYPE_CHECKING:
    from segment.image.model import Model
    from segment.image.pixels import Pixels
    from segment.image.result import Segmentation


@dataclass(frozen=True)
class Recipe:
    """What to do with every image of a run."""

    options: ImageOptions | RegionOptions
    outputs: OutputOptions
    model: Model | None = None
    resume: bool = False

    def describe(self) -> dict[str, Any]:
        """All that the files depend on, as it reads back from a manifest."""
        settings = {
            field.name: getattr(group, field.name)
            for group in (self.options, self.outputs)
            for field in fields(group)
            if field.name != "threads"
        }
        if self.options.mask is not None:
            settings["mask"] = [Path(self.options.mask).name, *stamp(Path(self.options.mask))]
        if self.model:
            from segment.image.model_file import to_json

            settings["model"] = hashlib.sha256(to_json(self.model).encode()).hexdigest()
        return dict(json.loads(json.dumps(settings)))

    def segment(self, path: Path) -> Segmentation:
        from segment.image.loading import load_pixels

        options, threads = self.options, thread_count(self.options.threads)
        pixels = _while_the_engine_loads(partial(load_pixels, path, options, threads))
        if isinstance(options, RegionOptions):
            from segment.regions.api import split_pixels

            return split_pixels(pixels, options)
        if self.model:
            return self.model.apply(pixels, threads=threads, min_size=options.min_size)
        from segment.image.api import cluster_pixels

        return cluster_pixels(pixels, options)

    def save(self, result: Segmentation, folder: ResultFolder) -> dict[str, Any]:
        from segment.output.files import files_of, report_of

        report = report_of(result)
        files = files_of(result, report["clusters"], self.outputs, folder.source.name)
        folder.write(files, self.describe(), report, thread_count(self.options.threads))
        return report

    def process(self, folder: ResultFolder) -> dict[str, Any]:
        """Fill `folder` from its source, and give the report."""
        report = folder.finished_report(self.describe()) if self.resume else None
        return report or self.save(self.segment(folder.source), folder)


def _while_the_engine_loads(read: Callable[[], Pixels]) -> Pixels:
    """Decoding a large photo takes about as long as importing numba, and hardly needs the GIL."""
    if "numba" in sys.modules:
        return read()
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(copy_context().run, read)
        import_module("segment.image.api")
        return reading.result()
