"""The map from clusters to the ids that users see, and the names of those: for marks and merges."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from segment.arrays import Array, consecutive_ids, frozen
from segment.errors import InputError, OptionError
from segment.keywords import require_name

Groups: TypeAlias = Mapping[str, int | Sequence[int]]


class Classes(NamedTuple):
    """The id of each cluster, and the names of ids. Clusters that share an id form a class."""

    ids: Array  # Of each cluster. They may repeat, and leave gaps.
    names: Mapping[int, str]  # Of the ids that were given one

    @classmethod
    @lru_cache(maxsize=8)
    def plain(cls, n_clusters: int) -> Self:
        """Return the classes in which each cluster has an id of its own, and none has a name."""
        return cls(frozen(consecutive_ids(n_clusters)), {})

    @classmethod
    def of(cls, ids: Array, names: Mapping[int, str]) -> Self:
        return cls(ids.astype(np.min_scalar_type(int(ids.max()))), names)

    @property
    def used(self) -> Array:
        """The different ids, in order."""
        return np.flatnonzero(np.bincount(self.ids))

    @property
    def highest(self) -> int:
        return int(self.ids.max())

    @property
    def is_plain(self) -> bool:
        return not self.names and np.array_equal(self.ids, consecutive_ids(len(self.ids)))

    def named(self, words: Array) -> Array:
        """Return `words`, one for each id from 1, with any given name in place of its word."""
        if not self.names:
            return words
        return np.array([self.names.get(n, word) for n, word in enumerate(words.tolist(), 1)])


class Merge(NamedTuple):
    """The map from the old ids of a result or a model to its merged ones."""

    lookup: Array  # The new id for 0 and for each old one
    sources: Array  # For each new id from 1, the old one whose random colour it keeps
    classes: Classes

    @classmethod
    def of(cls, classes: Classes, groups: Groups) -> Self:
        """Return the merge in which each group takes its lowest id.

        If the old ids had no gaps, the new ones are renumbered to have none either.
        """
        members, used = _members(groups, classes), classes.used
        lookup = np.zeros(classes.highest + 1, np.int64)
        lookup[used] = used
        for ids in members.values():
            lookup[ids] = min(ids)
        kept = np.flatnonzero(np.bincount(lookup[used]))
        sources = kept if len(used) == classes.highest else np.arange(1, kept[-1] + 1)
        lookup = np.searchsorted(sources, lookup) + (lookup > 0)
        names = {int(lookup[old]): name for old, name in classes.names.items()}
        names |= {int(lookup[ids[0]]): name for name, ids in members.items()}
        merged = Classes.of(lookup[classes.ids], names)
        return cls(lookup.astype(merged.ids.dtype), sources, merged)

    def averaged(self, rows: Array, sizes: Array) -> Array:
        """Return the (new ids, n) means of the (old ids, n) `rows`, weighted by `sizes`."""
        weights = sizes + 1e-9  # So that ids with no pixels have a mean too
        sums = np.column_stack([self.summed(column * weights) for column in rows.T])
        return np.asarray(sums / np.maximum(self.summed(weights), 1e-9)[:, None])

    def summed(self, numbers: Array) -> Array:
        """Return the (new ids,) sums of the (old ids,) `numbers`."""
        return np.bincount(self.lookup[1:], numbers)[1:]


def listed_ids(ids: Array) -> str:
    """Return the end of a message that starts "the ids", such as "run from 1 to 5"."""
    return f"run from 1 to {len(ids)}" if len(ids) == ids[-1] else f"are {', '.join(map(str, ids))}"


def _members(groups: Groups, classes: Classes) -> dict[str, list[int]]:
    """Return the ids of each name, after checking that each exists and is in one group."""
    if not isinstance(groups, Mapping):
        raise OptionError("merge", f"takes names and ids, as in {{'crop': [2, 3]}}, not {groups!r}")
    members, owners, used = {}, dict[int, str](), classes.used
    for name, listed in groups.items():
        require_name(name)
        ids = list(listed) if np.iterable(listed) else [listed]
        if not ids or not all(isinstance(n, Integral) and not isinstance(n, bool) for n in ids):
            raise OptionError("merge", f"takes one or more ids for {name!r}, not {listed!r}")
        members[name] = [int(number) for number in ids]
        for number in members[name]:
            if number not in used:
                raise InputError(f"cannot merge id {number}: the ids {listed_ids(used)}")
            if owners.setdefault(number, name) != name:
                raise OptionError("merge", f"has id {number} in {owners[number]!r} and in {name!r}")
    return members
