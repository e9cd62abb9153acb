"""A rectangle of pixels."""

from typing import Any, NamedTuple, Self


class Box(NamedTuple):
    """As in Pillow: the right column and the bottom row lie just outside."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def filling(cls, shape: tuple[int, ...]) -> Self:
        height, width = shape
        return cls(0, 0, width, height)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def view(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def holds(self, x: Any, y: Any) -> Any:
        return (self.left <= x) & (x < self.right) & (self.top <= y) & (y < self.bottom)

    def widened(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def clipped_to(self, frame: "Box") -> "Box":
        left, right = (min(max(x, frame.left), frame.right) for x in (self.left, self.right))
        top, bottom = (min(max(y, frame.top), frame.bottom) for y in (self.top, self.bottom))
        return Box(left, top, right, bottom)

    def relative_to(self, frame: "Box") -> "Box":
        """Measured from the top left corner of `frame`."""
        x, y = frame.left, frame.top
        return Box(self.left - x, self.top - y, self.right - x, self.bottom - y)

    def __str__(self) -> str:
        return ",".join(map(str, self))
