"""How a result came about, for the methods that have steps to show."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from segment.arrays import Array
from segment.data.pixels import Pixels
from segment.view.content import Candidate, Curve


class History(ABC):
    @property
    @abstractmethod
    def curve(self) -> Curve:
        """A value for each frame."""

    @abstractmethod
    def frame_maker(self, pixels: Pixels, step: int, threads: int) -> Callable[[int], Array]:
        """A function from a frame's number to its labels, at every `step`-th row and column."""

    @property
    def has_candidates(self) -> bool:
        return False

    def candidates(self, pixels: Pixels, step: int) -> list[Candidate]:
        """The results that this one was chosen from."""
        return []
