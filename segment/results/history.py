"""How a result came about, for the methods that have steps to show."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from segment.arrays import Array
from segment.image.grid import View
from segment.image.pixels import Pixels
from segment.plot.content import Curve


class Candidate(NamedTuple):
    """One of the results that a result was chosen from."""

    caption: str
    picture: Callable[[Pixels, View], Array]  # RGB for any part of the image
    is_chosen: bool
    curve: Array | None = None  # The inertia at each iteration


class History(ABC):
    @property
    @abstractmethod
    def curve(self) -> Curve:
        """A value for each frame."""

    @abstractmethod
    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        """A function from a frame's number to its labels within `view`."""

    @property
    def candidates(self) -> list[Candidate]:
        return []
