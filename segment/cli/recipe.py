"""One image from file to result folder: the task that a run hands to its executor."""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segment.cli.methods import Delivery, Destination, Method, Report
from segment.io.folder import ResultFolder, stamp
from segment.options import ImageOptions, OutputOptions, RegionOptions, thread_count

if TYPE_CHECKING:
    from segment.cutout.hints import CutOptions
    from segment.results.clustering import Model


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

    def segment(self, path: Path) -> object:
        from segment.image.loading import load_pixels

        options, threads = self.options, thread_count(self.options.threads)
        if self.model:
            from segment.results.clustering import apply_model, reading_for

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

    def process(self, source: Path, folder: Path) -> Report:
        """Fill `folder` from `source`, unless the run resumes and that is done."""
        report = self.resume and ResultFolder(folder, source).finished_report(self.settings())
        return report or self.deliver(source, folder).report

    def deliver(self, source: Path, folder: Path, window_title: str | None = None) -> Delivery:
        """Do the work in any case."""
        # The input and the mask are stamped before they are read, as they may change during a fit.
        results, settings = ResultFolder(folder, source), self.settings()
        destination = Destination(results, self.outputs, settings, window_title)
        return self.method.deliver(self.segment(source), destination)
