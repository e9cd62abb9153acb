"""Clustering a table: the best fit, how it matches the classes, and what the other starts found."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from segment.arrays import Array
from segment.cluster.rows import Fit, fit_rows
from segment.io.writing import Writer, csv_writer
from segment.options import ClusterOptions
from segment.table.columns import Table, class_order

if TYPE_CHECKING:
    from segment.table.matching import Match


@dataclass
class Partition:
    """One partition of the rows, whatever its numbering, and how many starts found it."""

    inertia: float
    accuracy: float | None
    n_starts: int = 0


class TableClustering:
    """The k-means fit of a table's rows, with a tally of the partitions that its starts found."""

    def __init__(self, table: Table, options: ClusterOptions) -> None:
        self.table = table
        if table.classes is not None:
            self._class_names = np.array(sorted(set(table.classes) - {""}, key=class_order), object)
            codes = {name: code for code, name in enumerate(self._class_names)}
            self.class_codes = np.array([codes.get(name, -1) for name in table.classes])
        # A cluster is recognised by the sum of its rows' random tags, which is exact in float64.
        self._tags = np.random.default_rng(0).integers(1 << 26, size=len(table.values))
        self._outcomes: dict[bytes, Partition] = {}
        self.fit = fit_rows(table.values, options, observe=self._count_partition)
        self.sizes = np.bincount(self.fit.labels, minlength=len(self.fit.centers))
        self.match = self._match(self.fit.labels)

    @property
    def outcomes(self) -> list[Partition]:
        """The distinct partitions that the starts found, the commonest first."""
        return sorted(self._outcomes.values(), key=lambda seen: (-seen.n_starts, seen.inertia))

    def report(self) -> dict[str, Any]:
        """Return a summary of the fit that can be written as JSON."""
        report = {
            "rows": len(self.table.values),
            "skipped": len(self.table.is_whole) - len(self.table.values),
            "columns": self.table.names,
            "n_iter": self.fit.n_iter,
            "converged": self.fit.converged,
            "inertia": self.fit.inertia,
            "sizes": self.sizes.tolist(),
            "outcomes": len(self._outcomes),
        }
        if self.match:
            report["accuracy"], report["baseline"] = self.match.accuracy, self.match.baseline
            report["classes"] = self.match.classes.tolist()
            report["confusion"] = self.match.confusion.tolist()
        return report

    def files(self) -> dict[str, Writer]:
        """Return a writer for each output file, by name."""
        labels = np.full(len(self.table.is_whole), None)
        labels[self.table.is_whole] = self.fit.labels + 1
        centers = (self.fit.centers * self.fit.scale).tolist()
        clusters = enumerate(zip(self.sizes.tolist(), centers, strict=True), 1)
        files = {
            "labels.csv": csv_writer(["row", "cluster"], enumerate(labels, 1)),
            "centers.csv": csv_writer(
                ["cluster", "size", *self.table.names],
                ([number, size, *center] for number, (size, center) in clusters),
            ),
        }
        if match := self.match:
            header = ["class", *(f"cluster {label + 1}" for label in match.clusters)]
            rows = (
                [name, *counts] for name, counts in zip(match.classes, match.confusion, strict=True)
            )
            files["confusion.csv"] = csv_writer(header, rows)
        return files

    def _count_partition(self, fit: Fit) -> None:
        sums = np.bincount(fit.labels, self._tags)
        key = np.sort(sums[sums > 0]).tobytes()
        if key not in self._outcomes:
            match = self._match(fit.labels)
            self._outcomes[key] = Partition(fit.inertia, match.accuracy if match else None)
        outcome = self._outcomes[key]
        outcome.n_starts += 1
        outcome.inertia = min(outcome.inertia, fit.inertia)

    def _match(self, labels: Array) -> Match | None:
        """Return the match of (rows,) labels to the known classes, or None if there are none."""
        if self.table.classes is None:
            return None
        from segment.table.matching import match_classes  # SciPy takes long to load.

        known = self.class_codes >= 0
        match = match_classes(self.class_codes[known], labels[known])
        return replace(match, classes=self._class_names[match.classes])
